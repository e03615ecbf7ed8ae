"""Where a result goes: the terminal, standard output, a file or the database."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import polars as pl

from mlstrat_cli import display
from mlstrat_cli.parser import spelled
from mlstrat_sql import InputError, Model, Warehouse
from mlstrat_sql.designs.arm_models import Scorer
from mlstrat_sql.experiments.stores import store_for
from mlstrat_sql.files import FORMATS, format_of
from mlstrat_sql.reporting.numbers import counted
from mlstrat_sql.sql.render import table_relation
from mlstrat_sql.sql_functions.model_store import ModelStore
from mlstrat_sql.tables import Source, open_table
from mlstrat_sql.tables.file_io import require_free, write_table

PREVIEW_ROWS, QUERY_ROWS, QUERY_DIGITS = 10, 100, 10


class Delivery:
    """Refuses a file that cannot be written at once, before any work."""

    def __init__(
        self, places: dict[str, Any], warehouse: Callable[[], Warehouse], writes_a_table: bool
    ) -> None:
        self._places, self._warehouse = dict(places), warehouse
        self._overwrites = self._places.get("overwrite", False)
        if self._places.get("output", "").lower().endswith(f".{self._places.get('format')}"):
            del self._places["format"]
        if len(ways := [name for name in ("format", "output", "into") if name in self._places]) > 1:
            raise InputError(
                f"{' and '.join(map(spelled, ways))} each say where the result goes. Give one."
            )
        if "output" in self._places:
            output = Path(self._places["output"])
            if writes_a_table:
                format_of(output)
            elif output.suffix.lower() in (*FORMATS, ".duckdb", ".ddb", ".db"):
                raise InputError(
                    f"{output} would pass for a table or a database. Name it such as spend.model."
                )
            require_free(self._places["output"], self._overwrites)

    def say(self, text: str) -> None:
        click.echo("\n".join(map(display.paragraph, text.split("\n"))))

    def tell(self, message: str) -> None:
        """Progress and remarks, which stay out of a piped result."""
        click.echo(message, err=True)

    def summary(self, frame: pl.DataFrame, shown: Sequence[str] = ()) -> None:
        """A summary. As a table it has the `shown` columns, or else all that hold something."""
        if not self._exported(frame):
            click.echo(display.summary(frame.select(shown) if shown else frame))

    def query(self, frame: pl.DataFrame) -> None:
        if not self._exported(frame):
            click.echo(display.rows(frame, QUERY_ROWS, QUERY_DIGITS))

    def rows(self, table: Any) -> None:
        source = open_table(table)
        if "into" in self._places:
            self._create(self._places["into"], source)
        elif not self._exported(frame := source.frame(source.columns)):
            click.echo(display.rows(frame, PREVIEW_ROWS))
            self.tell("Nothing was saved. To keep these rows, give --output.")

    def model(self, fit: Callable[[], Scorer]) -> None:
        """The place is checked before the wait for `fit`."""
        output, name = self._places.get("output"), self._places.get("into")
        if name and not self._overwrites and ModelStore.of(self._warehouse().connection).has(name):
            raise InputError(f"There is already a model {name}. Replace it with --overwrite.")
        self.tell("Fitting...")
        model = fit()
        if output:
            model.save(output)
        elif name:
            assert isinstance(model, Model)
            self._warehouse().save_model(name, model)
        click.echo(display.model_summary(model))
        place = output or name
        self.tell(f"Saved the model as {place}." if place else "To keep the model, give --output.")

    def _exported(self, frame: pl.DataFrame) -> bool:
        if "output" in self._places:
            write_table(frame, self._places["output"], overwrite=self._overwrites)
            self.tell(f"Wrote {counted(frame.height, 'row')} to {self._places['output']}.")
        elif (name := self._places.get("format", "table")) != "table":
            click.echo(FORMATS[f".{name}"].write(frame, f".{name}"), nl=False)
        else:
            return False
        return True

    def _create(self, name: str, source: Source) -> None:
        engine = self._warehouse().engine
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
        self.tell(f"Wrote {counted(count, 'row')} to the table {name}.")

    def _has_table(self, name: str) -> bool:
        store = store_for(self._warehouse().engine)
        with suppress(*store.missing_table_errors):
            return bool(store.column_types(table_relation(name, store.engine.dialect)))
        return False
