"""One run of a subcommand: opens its tables and calls the library."""

import inspect
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

import duckdb
import polars as pl

import mlstrat_sql as mls
from mlstrat_cli import display
from mlstrat_cli.delivery import Delivery
from mlstrat_cli.flags import PLACES, TABLE_ARGUMENTS
from mlstrat_cli.parser import spelled
from mlstrat_sql.designs.arm_models import Scorer, load_scorer
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.stores import store_for
from mlstrat_sql.experiments.tables import find_table
from mlstrat_sql.files import FORMATS, delimited, excel, json_records
from mlstrat_sql.files.reading import Reading
from mlstrat_sql.tables import Source, WarehouseSource, open_table
from mlstrat_sql.tables.files import FileSource, is_file
from mlstrat_sql.tables.joined import JoinedSource

# Options that would silently spoil a file that does not need them, and the formats that heed them.
FOR_ONE_FILE = {
    "skip_rows": (delimited, excel),
    "header_row": (delimited, excel),
    "encoding": (delimited, json_records),
}
_CONTENTS = """SELECT table_name FROM information_schema.tables UNION ALL
    SELECT function_name FROM duckdb_functions() WHERE NOT internal"""


class Job(ExitStack):
    """`arguments` go to the operation, and `places` say where tables come from and go."""

    def __init__(
        self,
        given: dict[str, Any],
        readings: dict[str | None, dict[str, Any]],
        writes_a_table: bool,
    ) -> None:
        super().__init__()
        self.places = {name: given.pop(name) for name in PLACES if name in given}
        self.arguments, self._readings = given, readings
        self._warehouse: mls.Warehouse | None = None
        self.out = Delivery(self.places, lambda: self.warehouse, writes_a_table)

    @property
    def warehouse(self) -> mls.Warehouse:
        return self._warehouse or self.connect(writes="into" in self.places)

    def connect(
        self, target: str | None = None, *, writes: bool, creates: bool = False
    ) -> mls.Warehouse:
        """Readers leave a DuckDB file open to other readers, and a mistyped name makes no file."""
        target = self.places["db"] if target is None else target
        exists = is_file(target.removeprefix("duckdb://"))
        may_be_new = creates or "into" in self.places
        is_address = ":" in target or "=" in target
        if not (exists or (writes and may_be_new) or is_address or _format(target)):
            raise InputError(f"There is no database {target}.")
        self.enter_context(no_new_database_on_failure(target, unless_it_holds_tables=True))
        self._warehouse = self.enter_context(mls.connect(target, read_only=exists and not writes))
        return self._warehouse

    def run(self, operation: str) -> Any:
        """The operation of that name, or with --experiment, the experiment's."""
        if "experiment" in self.places:
            return self._run_stored(operation)
        function, arguments = getattr(mls, operation), self._opened()
        if next(iter(inspect.signature(function).parameters)) not in arguments:
            raise InputError("Give a table, or a stored --experiment.")
        if "outcomes" in arguments:
            plan, outcomes = arguments.pop("data"), arguments.pop("outcomes")
            arguments["data"] = joined = JoinedSource(plan, outcomes, arguments)
            if joined.note and operation != "report":  # Which says it itself.
                self.out.tell(joined.note)
        return function(**arguments)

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
            return source.passed_on().with_columns(model.predict(source))
        scored = self.enter_context(source.scored(model))
        return WarehouseSource(source.engine, scored, [*source.columns, "score"])

    def designed(self) -> pl.DataFrame:
        """The units in each arm."""
        warehouse = self.connect(writes=True, creates=True)
        if is_file(self.arguments.get("model", "")):
            self.rank_on_model()
        name = self.arguments["name"]
        is_new = name not in warehouse.experiments()["name"]
        self.out.tell(f"Designing {name}..." if is_new else f"{name} exists, and nobody is moved.")
        experiment = warehouse.design(**self._opened())
        if is_new and experiment.model is not None:
            self.out.tell(f"{display.model_summary(experiment.model)}\n")
        arms = open_table(experiment.assignments).frame(["arm"])["arm"]
        return arms.value_counts(name="units").sort("arm")

    def enrolled(self) -> int:
        experiment = self.connect(writes=True).experiment(self.arguments["name"])
        return experiment.enroll(self._opened()["cohort"])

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

    def _run_stored(self, operation: str) -> Any:
        experiment = self.warehouse.experiment(self.places["experiment"])
        design, method = experiment.design, getattr(experiment, operation)
        if settled := [
            name for name in self.arguments if name in (*design.analysis, "arms", "weights")
        ]:
            flags = " and ".join(map(spelled, settled))
            raise InputError(f"The stored design supplies {flags}. Leave that out.")
        arguments = self._opened({"unit": design.unit, "cluster": design.cluster})
        outcomes = [arguments.pop(name) for name in ("data", "outcomes") if name in arguments]
        if len(outcomes) > 1:
            raise InputError("The stored experiment is the plan. Give only the table of outcomes.")
        return method(next(iter(outcomes), None), **arguments)

    def _opened(self, roles: dict[str, Any] | None = None) -> dict[str, Any]:
        """The arguments, with a table in place of each table's name."""
        given = self.arguments | self.places
        texts = {name: given[name] for name in TABLE_ARGUMENTS if name in given}
        for option, formats in FOR_ONE_FILE.items():
            heeding = sorted({text for text in texts.values() if _format(text) in formats})
            if option in self._readings[None] and len(heeding) > 1:
                raise InputError(
                    f"Say which file {spelled(option)} is for, by putting "
                    f"{' or '.join(f'{file}=' for file in heeding)} before its value."
                )
        tables = {name: self._table(text) for name, text in texts.items()}
        files = [table for table in tables.values() if isinstance(table, FileSource)]
        for file in files:
            file.settle(self.arguments | (roles or {}))
        options = self._readings.values()
        for name in (n for own in options for n in (*own.get("text", ()), *own.get("codes", ()))):
            if files and not any(file.named(name) for file in files):
                files[0].column(name)
        return self.arguments | tables

    def _table(self, text: str) -> Source:
        if is_file(text) and (Path(text).suffix or "db" not in self.places):
            return FileSource(text, Reading(**self._readings[None] | self._readings[text]))
        if _format(text):
            raise InputError(f"There is no file {text}.")
        if "db" not in self.places:
            raise InputError(f"There is no file {text}. For a table in a database, give --db.")
        return find_table(store_for(self.warehouse.engine), text)

    def _model(self, text: str) -> Scorer:
        if "db" in self.places and not is_file(text):
            return self.warehouse.load_model(text)
        return load_scorer(text)


@contextmanager
def no_new_database_on_failure(target: str, *, unless_it_holds_tables: bool) -> Iterator[None]:
    """Removes a DuckDB file that the failed work made, once that has closed it."""
    path = target.removeprefix("duckdb://")
    was_there = os.path.lexists(os.path.expanduser(path))  # noqa: PTH111
    try:
        yield
    except BaseException:
        if not was_there and is_file(path):
            # Opening it fails if another process has made it meanwhile, and still works in it.
            with suppress(duckdb.Error):
                with duckdb.connect(path) as connection:
                    holds_something = connection.sql(_CONTENTS).fetchall()
                if not (unless_it_holds_tables and holds_something):
                    Path(path).expanduser().unlink()
        raise


def _format(text: str) -> ModuleType | None:
    """The format that a file's name implies. A URL names no file."""
    return None if "://" in text else FORMATS.get(Path(text).suffix.lower())
