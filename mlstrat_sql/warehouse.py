"""A connection with the product's SQL functions in place."""

import os
from functools import cached_property
from types import TracebackType
from typing import Any, Self

import duckdb
import polars as pl

from mlstrat_sql.engines.duckdb import literal, open_database, refusals, to_polars
from mlstrat_sql.engines.duckdb_models import load_model, register_model_functions, save_model
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.learning.model import Model
from mlstrat_sql.sql.duckdb_macros import macro_definitions

_URL = "duckdb://"


def connect(target: Any = ":memory:", *, read_only: bool = False) -> "Warehouse":
    """Open a DuckDB path or `duckdb://` URL, or wrap a DuckDB connection or Ibis backend."""
    if isinstance(target, duckdb.DuckDBPyConnection):
        return Warehouse(target)
    if isinstance(target, str | os.PathLike):
        path = os.fspath(target).removeprefix(_URL)
        engine, is_url, _ = path.partition("://")
        if not is_url:
            return Warehouse(open_database(path or ":memory:", read_only), owned=True)
    elif (engine := getattr(target, "name", type(target).__name__)) == "duckdb":
        return Warehouse(target.con, backend=target)
    raise InputError(
        f"Cannot connect to {engine}: this version runs on DuckDB only. "
        "Give a DuckDB path, URL or connection, or Ibis's DuckDB backend."
    )


class Warehouse:
    """Made by `connect`. The functions are temporary: nothing is written to the database."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, *, backend: Any = None, owned: bool = False
    ) -> None:
        self.connection = connection
        self._given_backend = backend
        self._owned = owned
        connection.execute(macro_definitions(temporary=True))
        register_model_functions(connection)

    def sql(self, text: str) -> pl.DataFrame:
        """Run a query or a script at once, and return what its last statement gives."""
        with refusals():
            relation = self.connection.sql(text)
            return pl.DataFrame() if relation is None else to_polars(relation)

    def table(self, name: str, *, database: str | None = None) -> Any:
        """An Ibis table. `database` is its schema, where that is not the current one."""
        from ibis.common.exceptions import TableNotFound

        try:
            return self._backend.table(name, database=database)
        except TableNotFound:
            known = self._backend.list_tables(database=database)
            raise InputError(f"There is no table {name}. {nearest(name, known)}") from None

    def install(self) -> None:
        """Save the macros in the database. All but fit and predict then run without Python."""
        self.connection.execute(macro_definitions(temporary=False))

    def save_model(self, name: str, model: Model) -> None:
        """Store a model for mlstrat_predict, in place of any other of that name."""
        save_model(self.connection, name, model)

    def load_model(self, name: str) -> Model:
        return load_model(self.connection, name)

    def close(self) -> None:
        """Close a connection that `connect` opened. One that was handed in stays open."""
        if self._owned:
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    @cached_property
    def _backend(self) -> Any:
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
            self.connection.execute(f"SET {name} = {literal(value)}")
        return backend
