"""One run of a subcommand: opens its tables, calls the library and delivers the result."""

import inspect
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TextIO

import click
import polars as pl

import mlstrat_sql as mls
from mlstrat_cli import display
from mlstrat_cli.flags import PLACES, READING
from mlstrat_cli.parser import spelled
from mlstrat_sql.designs.arm_models import Scorer, load_scorer
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.stores import store_for
from mlstrat_sql.experiments.tables import find_table
from mlstrat_sql.files import FORMATS, format_of
from mlstrat_sql.files.reading import Reading
from mlstrat_sql.sql.render import table_relation
from mlstrat_sql.tables import Source, WarehouseSource, open_table
from mlstrat_sql.tables.file_io import require_free, write_table
from mlstrat_sql.tables.files import FileSource

TABLE_ARGUMENTS = ("units", "events", "pretest", "cohort", "data", "table")
PREVIEW_ROWS, QUERY_ROWS, QUERY_DIGITS = 10, 100, 10


class Job(ExitStack):
    """`arguments` go to the operation, and `places` say where tables come from and go."""

    def __init__(self, given: dict[str, Any], writes_a_table: bool) -> None:
        super().__init__()
        self.places = {name: given.pop(name) for name in PLACES if name in given}
        self._reading = Reading(**{name: given.pop(name) for name in READING if name in given})
        self.arguments = given
        self._warehouse: mls.Warehouse | None = None
        self._overwrites = self.places.get("overwrite", False)
        if self.places.get("output", "").lower().endswith(f".{self.places.get('format')}"):
            del self.places["format"]
        if len(ways := [name for name in ("format", "output", "into") if name in self.places]) > 1:
            raise InputError(
                f"{' and '.join(map(spelled, ways))} each say where the result goes. Give one."
            )
        if "output" in self.places:
            require_free(self.places["output"], self._overwrites)
            if writes_a_table:
                format_of(Path(self.places["output"]))

    def say(self, text: str) -> None:
        click.echo("\n".join(map(display.paragraph, text.split("\n"))))

    def tell(self, message: str) -> None:
        """Progress and remarks, which stay out of a piped result."""
        click.echo(message, err=True)

    @property
    def warehouse(self) -> mls.Warehouse:
        return self._warehouse or self.connect(writes="into" in self.places)

    def connect(
        self, target: str | None = None, *, writes: bool, creates: bool = False
    ) -> mls.Warehouse:
        """Readers leave a DuckDB file open to other readers, and a mistyped name makes no file."""
        target = self.places["db"] if target is None else target
        is_file = os.path.isfile(os.path.expanduser(target.removeprefix("duckdb://")))  # noqa: PTH111, PTH113
        may_be_new = creates or "into" in self.places
        if not (is_file or (writes and may_be_new) or ":" in target or "=" in target):
            raise InputError(f"There is no database {target}.")
        self._warehouse = self.enter_context(mls.connect(target, read_only=is_file and not writes))
        return self._warehouse

    def run(self, operation: str) -> Any:
        """The operation of that name, or with --experiment, the experiment's."""
        if "experiment" in self.places:
            return self._run_stored(operation)
        function, arguments = getattr(mls, operation), self._opened()
        if next(iter(inspect.signature(function).parameters)) not in arguments:
            raise InputError("Give a table, or a stored --experiment.")
        return function(**arguments)

    def fit(self, operation: str) -> None:
        output, name = self.places.get("output"), self.places.get("into")
        if output and Path(output).suffix.lower() in FORMATS:
            raise InputError(f"{output} would pass for a table. Name it such as spend.model.")
        if name and not self._overwrites and self._has_model(name):
            raise InputError(f"There is already a model {name}. Replace it with --overwrite.")
        self.tell(f"Fitting {self.arguments['outcome']}...")
        model = self.run(operation)
        if output:
            model.save(output)
        elif name:
            self.warehouse.save_model(name, model)
        click.echo(display.model_summary(model))
        place = output or name
        self.tell(f"Saved the model as {place}." if place else "To keep the model, give --output.")

    def rank_on_model(self) -> None:
        if "model" in self.arguments:
            if "score" in self.arguments:
                raise InputError("--model and --score each say what units are ranked on. Give one.")
            self.arguments["score"] = self._model(self.arguments.pop("model"))

    def predicted(self) -> Any:
        model, source = self._model(self.arguments["model"]), self._opened()["table"]
        if not isinstance(model, mls.Model):
            raise InputError("These are the models of two arms. Give them to assign.")
        if source.named("score"):
            raise InputError("The table already has a column named score. Rename or drop it.")
        if isinstance(source, FileSource):
            return source.rows.with_columns(model.predict(source))
        scored = self.enter_context(source.scored(model))
        return WarehouseSource(source.engine, scored, [*source.columns, "score"])

    def designed(self) -> pl.DataFrame:
        """The units in each arm."""
        warehouse = self.connect(writes=True, creates=True)
        if Path(self.arguments.get("model", "")).is_file():
            self.rank_on_model()
        name = self.arguments["name"]
        is_new = name not in warehouse.experiments()["name"]
        self.tell(f"Designing {name}..." if is_new else f"{name} exists, and nobody is moved.")
        experiment = warehouse.design(**self._opened())
        if is_new and experiment.model is not None:
            self.tell(f"{display.model_summary(experiment.model)}\n")
        arms = open_table(experiment.assignments).frame(["arm"])["arm"]
        return arms.value_counts(name="units").sort("arm")

    def enrolled(self) -> int:
        experiment = self.connect(writes=True).experiment(self.arguments["name"])
        return experiment.enroll(self._opened(experiment.design.assignment)["cohort"])

    def script(self, piped: TextIO) -> str:
        query, path = self.arguments.get("query"), self.places.get("script")
        if query is not None and path is not None:
            raise InputError("Give a query or --script, but not both.")
        if query is None and path is None and piped.isatty():
            raise InputError("Give a query, a --script, or SQL on standard input.")
        try:
            if path is not None:
                return Path(path).read_text("utf-8-sig")
            return piped.read().removeprefix("\ufeff") if query is None else str(query)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except UnicodeError:
            raise InputError("The script is not UTF-8 text. Save it as UTF-8.") from None

    def deliver(self, frame: pl.DataFrame, shown: Sequence[str] = ()) -> None:
        """A summary. As a table it has the `shown` columns, or else all that hold something."""
        if not self._exported(frame):
            click.echo(display.summary(frame.select(shown) if shown else frame))

    def deliver_query(self, frame: pl.DataFrame) -> None:
        if not self._exported(frame):
            click.echo(display.rows(frame, QUERY_ROWS, QUERY_DIGITS))

    def deliver_rows(self, table: Any) -> None:
        source = open_table(table)
        if "into" in self.places:
            self._create(self.places["into"], source)
        elif not self._exported(frame := source.frame(source.columns)):
            click.echo(display.rows(frame, PREVIEW_ROWS))
            self.tell("Nothing was saved. To keep these rows, give --output.")

    def _exported(self, frame: pl.DataFrame) -> bool:
        if "output" in self.places:
            write_table(frame, self.places["output"], overwrite=self._overwrites)
            self.tell(f"Wrote {display.counted(frame.height, 'row')} to {self.places['output']}.")
        elif (name := self.places.get("format", "table")) != "table":
            click.echo(FORMATS[f".{name}"].write(frame, f".{name}"), nl=False)
        else:
            return False
        return True

    def _create(self, name: str, source: Source) -> None:
        engine = self.warehouse.engine
        target, start = table_relation(name, engine.dialect), "CREATE TABLE"
        if self._has_table(name):
            if not self._overwrites or engine.dialect == "spark":
                replace = "drop it" if engine.dialect == "spark" else "replace it with --overwrite"
                raise InputError(
                    f"The table {name} already exists. Choose another name, or {replace}."
                )
            # PostgreSQL runs the two statements in one transaction.
            is_duckdb = engine.dialect == "duckdb"
            start = "CREATE OR REPLACE TABLE" if is_duckdb else f"DROP TABLE {target}; {start}"
        with source.placed_on(engine, source.columns) as rows:
            engine.query(f"{start} {target} AS SELECT * FROM {rows} AS t")
        count = engine.query(f"SELECT count(*) FROM {target}").item()
        self.tell(f"Wrote {display.counted(count, 'row')} to the table {name}.")

    def _run_stored(self, operation: str) -> Any:
        experiment = self.warehouse.experiment(self.places["experiment"])
        design, method = experiment.design, getattr(experiment, operation)
        if settled := [
            name for name in self.arguments if name in (*design.analysis, "arms", "weights")
        ]:
            flags = " and ".join(map(spelled, settled))
            raise InputError(f"The stored design supplies {flags}. Leave that out.")
        arguments = self._opened({"unit": design.unit, "cluster": design.cluster})
        return method(arguments.pop("data", None), **arguments)

    def _opened(self, roles: dict[str, Any] | None = None) -> dict[str, Any]:
        """The arguments, with a table in place of each table's name."""
        given = {name: self.arguments[name] for name in TABLE_ARGUMENTS if name in self.arguments}
        tables = {name: self._table(text) for name, text in given.items()}
        files = [table for table in tables.values() if isinstance(table, FileSource)]
        for file in files:
            file.settle(self.arguments | (roles or {}))
        for name in (*self._reading.text, *self._reading.codes):
            if files and not any(file.named(name) for file in files):
                files[0].column(name)
        return self.arguments | tables

    def _table(self, text: str) -> Source:
        is_file = os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
        if is_file and (Path(text).suffix or "db" not in self.places):
            return FileSource(text, self._reading)
        if "db" not in self.places:
            raise InputError(f"There is no file {text}. For a table in a database, give --db.")
        return find_table(store_for(self.warehouse.engine), text)

    def _model(self, text: str) -> Scorer:
        if "db" in self.places and not Path(text).is_file():
            return self.warehouse.load_model(text)
        return load_scorer(text)

    def _has_model(self, name: str) -> bool:
        with suppress(InputError):
            return self.warehouse.load_model(name) is not None
        return False

    def _has_table(self, name: str) -> bool:
        store = store_for(self.warehouse.engine)
        with suppress(*store.missing_table_errors):
            return bool(store.column_types(table_relation(name, store.engine.dialect)))
        return False
