"""A connection, with the product's SQL functions in place where the engine can have them."""

import os
import re
from types import TracebackType
from typing import Any, Self

import duckdb
import polars as pl

from mlstrat_sql.engines import Engine, engine_of, unsupported
from mlstrat_sql.engines.duckdb import DuckDB, open_database
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.experiments.catalog import Catalog
from mlstrat_sql.learning.model import Model
from mlstrat_sql.sql.duckdb_macros import macro_definitions
from mlstrat_sql.sql_functions.experiment_macros import experiment_macros
from mlstrat_sql.sql_functions.experiments import register_experiment_functions
from mlstrat_sql.sql_functions.model_store import load_model, save_model
from mlstrat_sql.sql_functions.models import register_model_functions
from mlstrat_sql.sql_functions.planning import register_planning_functions

# A URL, well formed or not, or a list of libpq settings. DuckDB would make a file of that name.
_SERVER = re.compile(r"://|^(postgres|postgresql|pyspark):|(^|\s)(host|dbname|user|password) *=")


def connect(target: Any = ":memory:", *, read_only: bool = False) -> "Warehouse":
    """Open a DuckDB path or an Ibis URL, or wrap a DuckDB connection or an Ibis backend."""
    if isinstance(target, str | os.PathLike):
        location = os.fspath(target).removeprefix("duckdb://")
        if not _SERVER.search(location):
            return Warehouse(DuckDB(open_database(location or ":memory:", read_only)), owned=True)
    if read_only:
        raise InputError("read_only is for a DuckDB path. Elsewhere, use a role that cannot write.")
    if isinstance(target, duckdb.DuckDBPyConnection):
        return Warehouse(DuckDB(target))
    if not isinstance(target, str | os.PathLike):
        return Warehouse(engine_of(target))
    # A Spark session is shared by the whole process, so it is not ours to stop.
    return Warehouse(engine_of(_backend_at(location)), owned=not location.startswith("pyspark"))


def _backend_at(url: str) -> Any:
    """No message here repeats the URL, which may hold a password."""
    import ibis

    form = "Give a URL such as postgresql://user:password@host/shop, percent-encoding the password."
    if not (scheme := re.match(r"([\w+]+)://", url)):
        raise InputError(f"This looks like a server's address, but is not a URL. {form}")
    if scheme[1] not in ("postgres", "postgresql", "pyspark"):
        raise unsupported(scheme[1])
    try:
        return ibis.connect(url)
    except ValueError:
        raise InputError(f"The URL cannot be read. {form}") from None


class Warehouse(Catalog):
    """Made by `connect`, which writes nothing to the database."""

    def __init__(self, engine: Engine, *, owned: bool = False) -> None:
        super().__init__(engine)
        self._owned = owned
        if isinstance(engine, DuckDB):
            engine.connection.execute(macro_definitions(temporary=True))
            engine.connection.execute(experiment_macros(temporary=True))
            register_model_functions(engine.connection)
            register_planning_functions(engine.connection)
            register_experiment_functions(engine.connection)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """The DuckDB connection."""
        if not isinstance(self.engine, DuckDB):
            raise InputError(
                "Only DuckDB has SQL functions and named models. On other engines, call the "
                "operations on Ibis tables, and keep models with save() or in an experiment."
            )
        return self.engine.connection

    def sql(self, text: str) -> pl.DataFrame:
        """Run SQL at once, and return what its last statement gives."""
        return self.engine.query(text)

    def table(self, name: str, *, database: str | None = None) -> Any:
        """An Ibis table. `database` is its schema, where that is not the current one."""
        from ibis.common.exceptions import TableNotFound

        try:
            return self.engine.backend.table(name, database=database)
        except TableNotFound:
            known = self.engine.backend.list_tables(database=database)
            raise InputError(f"There is no table {name}. {nearest(name, known)}") from None

    def install(self) -> None:
        """Save the macros in the database. All but models and writes then run without Python."""
        self.connection.execute(macro_definitions(temporary=False))
        self.connection.execute(experiment_macros(temporary=False))

    def save_model(self, name: str, model: Model) -> None:
        """Store a model for mlstrat_predict, in place of any other of that name."""
        save_model(self.connection, name, model)

    def load_model(self, name: str) -> Model:
        return load_model(self.connection, name)

    def close(self) -> None:
        """Close a connection that `connect` opened. One that was handed in stays open."""
        if not self._owned:
            return
        if isinstance(self.engine, DuckDB):
            self.engine.connection.close()
        else:
            self.engine.backend.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()
