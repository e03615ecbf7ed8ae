"""Experiments in a DuckDB database."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from mlstrat_sql.designs.arm_models import Scorer
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.design import Design
from mlstrat_sql.experiments.stores.base import FORMAT_VERSION, OPEN_TRANSACTION, Record, Store
from mlstrat_sql.learning.model import Model
from mlstrat_sql.sql_functions.experiment_macros import lookup_macro
from mlstrat_sql.sql_functions.model_store import load_model

# DuckDB lets two threads append the same unit. It lets no second process write at all.
_ONE_WRITE_AT_A_TIME = threading.RLock()


class DuckDBStore(Store):
    engine: DuckDB
    text_type = "varchar"
    missing_table_errors = (duckdb.CatalogException,)
    cast_errors = (duckdb.ConversionException,)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Only the writes themselves are a transaction, which holds on to what it drops."""
        with self.engine.shared.lock:
            read_only = "database_name = current_database() AND readonly"
            if self.engine.query(f"FROM duckdb_databases() WHERE {read_only}").height:
                raise InputError(
                    f"The database {self._database()} is read-only. Open it for writing."
                )
            if self.engine.in_transaction():
                raise InputError(OPEN_TRANSACTION)
            with _ONE_WRITE_AT_A_TIME:
                yield

    def column_types(self, relation: str) -> dict[str, str]:
        try:
            columns = self.engine.query(f"DESCRIBE SELECT * FROM {relation}")
        except duckdb.IOException as error:  # DuckDB takes a name such as a.csv for a file.
            raise InputError(f"There is no such table, or its file is missing. {error}") from None
        return dict(zip(columns["column_name"], columns["column_type"], strict=True))

    def has_catalog(self) -> bool:
        place = "(database_name, schema_name, table_name)"
        wanted = "(current_database(), 'mlstrat', 'experiments')"
        return (
            self.engine.query(f"SELECT 1 FROM duckdb_tables() WHERE {place} = {wanted}").height > 0
        )

    def ibis_table(self, table: str) -> Any:
        return self.engine.table(table, (self._database(), "mlstrat"))

    def named_model(self, name: str) -> Model:
        return load_model(self.engine.connection, name)

    def create(self, record: Record, model: Scorer | None, wave: str) -> None:
        with self.engine.transaction():
            super().create(record, model, wave)
            self._update_lookup()

    def append(self, table: str, wave: str) -> int:
        with self.engine.transaction():
            return super().append(table, wave)

    def drop(self, record: Record) -> None:
        with self.engine.transaction():
            super().drop(record)
            self._update_lookup()

    def _update_lookup(self) -> None:
        rows = self.rows().sort("name").iter_rows(named=True)
        designs = {
            (row["name"], row["assignments"]): Design.from_json(row["design"])
            for row in rows
            if row["format_version"] <= FORMAT_VERSION
        }
        self.engine.query(lookup_macro(self.engine.quote(self._database()), designs))

    def _database(self) -> str:
        return str(self.engine.query("SELECT current_database()").item())

    def _schema(self) -> str:
        # In full, since mlstrat.experiments is ambiguous in a file called mlstrat.duckdb.
        return f"{self.engine.quote(self._database())}.mlstrat"
