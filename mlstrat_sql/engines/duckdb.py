"""A user's DuckDB connection."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import polars as pl

from mlstrat_sql.engines.arrow import as_frame, in_batches
from mlstrat_sql.engines.base import Engine, Shared, log, refusals, unique_name
from mlstrat_sql.interrupts import interruptible

if TYPE_CHECKING:
    from mlstrat_sql.learning.model import Model

Result = TypeVar("Result")

CELLS_PER_BATCH = 2**22  # Of the covariates that are brought to Python to be scored.
# Arrow has no such integers, so they cross as text.
_WIDE_INTEGERS: dict[str, Any] = {"HUGEINT": pl.Int128, "UHUGEINT": pl.UInt128}
# A relation does not tell which connection it is on, so all count as one.
RELATIONS = Shared()


class AnyDuckDB(Engine):
    dialect = "duckdb"

    @abstractmethod
    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        """A query comes back lazy; any other statement has run."""

    def query(self, sql: str) -> pl.DataFrame:
        log(sql)
        return self._executed(lambda: self._to_polars(self._run(sql)))

    def snapshot(self, sql: str) -> str:
        with self._new_table() as name:
            self.query(f"CREATE TEMP TABLE {name} AS {sql}")
            return name

    def drop(self, name: str) -> None:
        # A failed transaction takes no statement, and its rollback drops the table.
        with suppress(duckdb.TransactionException):
            self.query(f"DROP TABLE IF EXISTS {name}")

    @contextmanager
    def scored(self, relation: str, model: "Model", covariates: Sequence[str]) -> Iterator[str]:
        row = unique_name("row")
        inputs = ", ".join(map(self.quote, [row, *covariates]))
        empty = f"SELECT *, NULL::DOUBLE AS score FROM {relation} LIMIT 0"
        numbered = f"SELECT *, row_number() OVER () AS {row} FROM {relation}"
        with self.dropping(self.snapshot(empty)) as scored:
            with self.dropping(self.snapshot(numbered)) as cohort:
                count = self.query(f"SELECT count(*) FROM {cohort}").item()
                step = CELLS_PER_BATCH // (len(covariates) + 1)
                for done in range(0, count, step):
                    batch = f"(FROM {cohort} WHERE {row} > {done} AND {row} <= {done + step})"
                    numbers, *columns = self.query(f"SELECT {inputs} FROM {batch}")
                    scores = pl.DataFrame({row: numbers, "score": model.score_columns(columns)})
                    with self.dropping(self.upload(scores)) as uploaded:
                        self.query(
                            f"INSERT INTO {scored} SELECT * EXCLUDE ({row}) "
                            f"FROM {batch} JOIN {uploaded} USING ({row})"
                        )
            yield scored

    def in_transaction(self) -> bool:
        """Outside a transaction, each statement has an id of its own."""
        try:
            with self.shared.lock:
                return len({self.query("SELECT txid_current()").item() for _ in range(2)}) == 1
        except duckdb.TransactionException:  # One that has failed.
            return True

    def _executed(self, statement: Callable[[], Result]) -> Result:
        with self.shared.lock, interruptible(self._stop), refusals():
            return statement()

    @abstractmethod
    def _stop(self) -> None:
        """After Ctrl-C, DuckDB's own threads carry on with the statement."""

    def _unread(self, tables: set[str]) -> set[str]:
        here = self.query("SELECT table_name FROM duckdb_tables() WHERE temporary").to_series()
        if not (tables := tables.intersection(here)):
            return tables
        views = self.query("SELECT sql FROM duckdb_views() WHERE NOT internal").to_series()
        return {name for name in tables if not views.str.contains(name).any()}

    def _released(self) -> set[str]:
        return super()._released() | RELATIONS.released.copy()

    def _forget(self, names: set[str]) -> None:
        super()._forget(names)
        RELATIONS.released -= names

    def _to_polars(self, rows: duckdb.DuckDBPyRelation | None) -> pl.DataFrame:
        if rows is None:
            return pl.DataFrame()
        kinds = zip(rows.columns, map(str, rows.types), strict=True)
        wide = {name: _WIDE_INTEGERS[kind] for name, kind in kinds if kind in _WIDE_INTEGERS}
        if wide:
            texts = (f"{name}::VARCHAR AS {name}" for name in map(self.quote, wide))
            rows = rows.project(f"* REPLACE ({', '.join(texts)})")
        elif len(set(rows.columns)) < len(rows.columns):
            rows = rows.project("*")  # Which tells equal names apart.
        frame = as_frame(rows.to_arrow_table())
        return frame.with_columns(frame[name].cast(dtype) for name, dtype in wide.items())


class DuckDB(AnyDuckDB):
    def __init__(self, connection: duckdb.DuckDBPyConnection, backend: Any = None) -> None:
        self.connection, self.shared = connection, Shared.by(connection)
        self._backend = backend

    @property
    def backend(self) -> Any:
        with self.shared.lock:
            if self._backend is None:
                self._backend = self._new_backend()
            return self._backend

    def upload(self, frame: pl.DataFrame) -> str:
        view = unique_name("frame")
        with self.shared.lock:
            try:
                self.connection.register(view, in_batches(frame))
                return self.snapshot(f"FROM {view}")
            finally:
                with suppress(duckdb.TransactionException):
                    self.connection.unregister(view)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """A new one, unless one is open."""
        with self.shared.lock:
            if self.in_transaction():
                yield
                return
            try:
                self.query("BEGIN")
                yield
                self.query("COMMIT")
            except BaseException:
                with suppress(duckdb.TransactionException):  # A failed commit has already ended it.
                    self.connection.rollback()
                raise

    def _stop(self) -> None:
        self.connection.interrupt()
        self.shared.workers.interrupt()
        with suppress(duckdb.Error):
            self.connection.execute("SELECT 1").fetchall()  # Waits until they have stopped.

    def _new_backend(self) -> Any:
        import ibis

        from mlstrat_sql.engines.ibis_objects import taking_turns

        # Ibis changes these on a connection that it adopts, which would change the user's queries.
        settings = self.connection.execute(
            "SELECT name, value FROM duckdb_settings() "
            "WHERE name IN ('TimeZone', 'python_enable_replacements')"
        ).fetchall()
        backend = ibis.duckdb.from_connection(self.connection)
        for name, value in settings:
            self.connection.execute(f"SET {name} = {self.literal(value)}")
        return taking_turns(backend, self.shared.lock)

    def _handed_over(self, name: str, database: tuple[str, str] | None = None) -> Any:
        return super()._handed_over(name, ("temp", "main"))

    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        return self.connection.sql(sql)
