"""The connection behind a DuckDB relation, which does not give it out."""

import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from mlstrat_sql.engines.arrow import in_batches
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.engines.duckdb import RELATIONS, AnyDuckDB, DuckDB, Result
from mlstrat_sql.errors import InputError
from mlstrat_sql.interrupts import live_instances

_TELLING_REFERENCES = 7  # More than another thread would add meanwhile.


class DuckDBRelation(AnyDuckDB):
    """SQL sees the rows as `view`."""

    shared = RELATIONS

    def __init__(self, rows: duckdb.DuckDBPyRelation) -> None:
        self._rows = rows
        self.view = unique_name("table")

    @property
    def backend(self) -> Any:
        raise InputError("A DuckDB relation cannot be mixed with Ibis. Use one kind of table.")

    def snapshot(self, sql: str) -> str:
        """A relation hears Ctrl-C while it inserts its rows, but not while it runs a statement."""
        name = super().snapshot(f"FROM ({sql}) LIMIT 0")
        try:
            self._executed(lambda: self._rows.query(self.view, sql).insert_into(name))
        except BaseException:
            self.drop(name)
            raise
        return name

    def upload(self, frame: pl.DataFrame) -> str:
        import pyarrow.parquet as pq

        with tempfile.TemporaryDirectory() as folder:
            pq.write_table(in_batches(frame), path := Path(folder, "rows.parquet"))
            return self.snapshot(f"FROM read_parquet({self.literal(str(path))})")

    @contextmanager
    def viewed(self) -> Iterator[None]:
        """Running any SQL on a relation leaves its view behind."""
        try:
            with self.shared.lock:
                self._run("SELECT 1")
            yield
        finally:
            with self.shared.lock, suppress(duckdb.Error):
                self._run(f"DROP VIEW {self.view}")

    def _executed(self, statement: Callable[[], Result]) -> Result:
        with self.shared.lock, self.viewed():
            return super()._executed(statement)

    def _stop(self) -> None:
        """Only the connection can stop it. Each relation holds a reference to its own, which shows
        which that is without a call that could disturb another thread's."""
        connections = [*{duckdb.default_connection(), *live_instances(duckdb.DuckDBPyConnection)}]
        before = list(map(sys.getrefcount, connections))
        with suppress(duckdb.Error):
            derived = [self._rows.set_alias(self.view) for _ in range(_TELLING_REFERENCES)]
            after = list(map(sys.getrefcount, connections))
            for connection, then, now in zip(connections, before, after, strict=True):
                if now - then == len(derived):
                    DuckDB(connection)._stop()

    def _handed_over(self, name: str, database: tuple[str, str] | None = None) -> Any:
        """DuckDB keeps a Python variable that SQL has read while any relation or view needs it."""
        with self.shared.lock, self.viewed():
            mlstrat_result = self._run(f"FROM {name}")
            try:
                result = self._rows.query(self.view, "FROM mlstrat_result")
            except duckdb.CatalogException:  # This connection may not read variables.
                return mlstrat_result
        weakref.finalize(mlstrat_result, self.shared.released.add, name)
        return result

    def _run(self, sql: str) -> duckdb.DuckDBPyRelation | None:
        return self._rows.query(self.view, sql)
