"""A user's DuckDB connection."""

import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import polars as pl

from mlstrat_sql.engines.base import LOG, Engine, refusals, unique_name
from mlstrat_sql.errors import InputError

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

BATCH_ROWS = 65_536
# Types that would not reach polars whole: how to send each, and what it becomes.
_DETOURS: dict[str, tuple[str, Any]] = {
    "INTERVAL": ("epoch_us({})", pl.Duration("us")),  # A month counts as 30 days.
    "HUGEINT": ("{}::VARCHAR", pl.Int128),
    "UHUGEINT": ("{}::VARCHAR", pl.UInt128),
}


def open_database(path: str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    try:
        connection = duckdb.connect(path, read_only=read_only)
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise InputError(
                f"{path} is open in another process, and DuckDB lets no one else in while a "
                "writer holds a file. Close it there, or work on a copy."
            ) from error
        raise InputError(f"{path} cannot be opened as a DuckDB database. {error}") from error
    # DuckDB opens a CSV or Parquet file as a database in memory, which would lose what is stored.
    where = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
    if Path(path).expanduser().is_file() and connection.execute(where).fetchone() == (None,):
        connection.close()
        raise InputError(f"{path} is a table, not a database. Name one such as shop.duckdb.")
    return connection


def in_batches(frame: pl.DataFrame) -> Any:
    """The frame as an Arrow table of many chunks, since DuckDB scans each on one thread."""
    seen: dict[str, str] = {}
    for name, dtype in frame.schema.items():
        if (twin := seen.setdefault(name.lower(), name)) != name:
            raise InputError(f"SQL cannot tell the columns {twin} and {name} apart. Rename one.")
        if dtype == pl.Object:
            raise InputError(f"{name} holds Python objects. Convert it to text or numbers.")
    wide = (column for column in frame if column.dtype in (pl.Int128, pl.UInt128))
    table = frame.with_columns(map(_narrowed, wide)).to_arrow()
    return table.from_batches(table.to_batches(BATCH_ROWS), table.schema)


def _narrowed(integers: pl.Series) -> pl.Series:
    """Arrow has no 128-bit integers. Those beyond 38 digits can only be ids, and go as text."""
    decimals = integers.cast(pl.Decimal(38, 0), strict=False)
    return decimals if decimals.null_count() == integers.null_count() else integers.cast(pl.String)


class _AnyDuckDB(Engine):
    dialect = "duckdb"

    @abstractmethod
    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        """A query comes back lazy; any other statement has run."""

    def query(self, sql: str) -> pl.DataFrame:
        LOG.debug("%s", sql)
        with refusals():
            rows = self._run(sql)
            return pl.DataFrame() if rows is None else self._to_polars(rows)

    def snapshot(self, sql: str) -> str:
        name = unique_name("rows")
        self.query(f"CREATE TEMP TABLE {name} AS {sql}")
        return name

    def drop(self, name: str) -> None:
        # A failed transaction takes no statement, and its rollback drops the table.
        with suppress(duckdb.TransactionException):
            self.query(f"DROP TABLE IF EXISTS {name}")

    @contextmanager
    def scored(self, relation: str, model: "Model", covariates: Sequence[str]) -> Iterator[str]:
        row = unique_name("row")
        numbered = f"SELECT *, row_number() OVER () AS {row} FROM {relation}"
        with self.dropping(self.snapshot(numbered)) as cohort:
            rows = self.query(
                f"SELECT {', '.join(map(self.quote, [row, *covariates]))} FROM {cohort}"
            )
            scores = {row: rows[row], "score": model.score_columns(rows.get_columns()[1:])}
            with self.dropping(self.upload(pl.DataFrame(scores))) as uploaded:
                yield f"(SELECT * EXCLUDE ({row}) FROM {cohort} JOIN {uploaded} USING ({row}))"

    def _to_polars(self, rows: duckdb.DuckDBPyRelation) -> pl.DataFrame:
        kinds = zip(rows.columns, map(str, rows.types), strict=True)
        if not (detours := {name: _DETOURS[kind] for name, kind in kinds if kind in _DETOURS}):
            return rows.pl()
        replaced = (
            f"{sql.format(self.quote(name))} AS {self.quote(name)}"
            for name, (sql, _) in detours.items()
        )
        frame = rows.project(f"* REPLACE ({', '.join(replaced)})").pl()
        return frame.with_columns(frame[name].cast(dtype) for name, (_, dtype) in detours.items())


class DuckDB(_AnyDuckDB):
    def __init__(self, connection: duckdb.DuckDBPyConnection, backend: Any = None) -> None:
        self.connection = connection
        self._given_backend = backend

    @cached_property
    def backend(self) -> Any:
        if self._given_backend is not None:
            return self._given_backend
        import ibis

        # Ibis changes these on a connection that it adopts, which would change the user's queries.
        settings = self.connection.execute(
            "SELECT name, value FROM duckdb_settings() "
            "WHERE name IN ('TimeZone', 'python_enable_replacements')"
        ).fetchall()
        backend = ibis.duckdb.from_connection(self.connection)
        for name, value in settings:
            self.connection.execute(f"SET {name} = {self.literal(value)}")
        return backend

    def upload(self, frame: pl.DataFrame) -> str:
        view = unique_name("frame")
        self.connection.register(view, in_batches(frame))
        try:
            return self.snapshot(f"FROM {view}")
        finally:
            self.connection.unregister(view)

    def snapshot_table(self, name: str) -> Any:
        return self.backend.table(name, database=("temp", "main"))

    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        return self.connection.sql(sql)


class DuckDBRelation(_AnyDuckDB):
    """The connection behind a relation, which does not give it out. SQL sees the rows as `view`."""

    def __init__(self, rows: duckdb.DuckDBPyRelation) -> None:
        self._rows = rows
        self.view = unique_name("table")

    @property
    def backend(self) -> Any:
        raise InputError("A DuckDB relation cannot be mixed with Ibis. Use one kind of table.")

    def query(self, sql: str) -> pl.DataFrame:
        with self.viewed():
            return super().query(sql)

    def upload(self, frame: pl.DataFrame) -> str:
        with tempfile.TemporaryDirectory() as folder:
            frame.write_parquet(path := Path(folder, "rows.parquet"))
            return self.snapshot(f"FROM read_parquet({self.literal(str(path))})")

    def snapshot_table(self, name: str) -> Any:
        with self.viewed():
            return self._run(f"FROM {name}")

    @contextmanager
    def viewed(self) -> Iterator[None]:
        """Running any SQL on a relation leaves its view behind."""
        self._run("SELECT 1")
        try:
            yield
        finally:
            with suppress(duckdb.Error):
                self._run(f"DROP VIEW {self.view}")

    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        return self._rows.query(self.view, sql)
