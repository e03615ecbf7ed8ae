"""A connection, with the product's SQL functions in place where the engine can have them."""

import os
import re
from types import TracebackType
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import duckdb
import polars as pl

from mlstrat_sql.engines import Engine, engine_of, unsupported
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.engines.duckdb_file import open_database
from mlstrat_sql.errors import InputError, hide_passwords, nearest, without_passwords
from mlstrat_sql.experiments.catalog import Catalog
from mlstrat_sql.learning.model import Model
from mlstrat_sql.sql.duckdb_macros import macro_definitions
from mlstrat_sql.sql_functions.experiment_macros import experiment_macros
from mlstrat_sql.sql_functions.experiments import register_experiment_functions
from mlstrat_sql.sql_functions.model_store import load_model, save_model
from mlstrat_sql.sql_functions.models import register_model_functions
from mlstrat_sql.sql_functions.planning import register_planning_functions
from mlstrat_sql.sql_functions.registry import remove_functions

# A URL, well formed or not, or a list of libpq settings. DuckDB would make a file of that name.
_SERVER = re.compile(
    r"://|^(postgres|postgresql|pyspark):|^\w\w+:[^/\\]*@|(^|\s)(host|dbname|user|password) *="
)
_EXCERPT = re.compile(r"\n+LINE \d+:.*\n *\^")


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
    from mlstrat_sql.engines.ibis_objects import taking_turns

    engine = engine_of(_backend_at(location))
    if engine.dialect == "spark":  # The whole process shares a session, so it is not ours to stop.
        return Warehouse(engine)
    taking_turns(engine.backend, engine.shared.lock)
    return Warehouse(engine, owned=True)


def _backend_at(url: str) -> Any:
    """No message here repeats the URL, which may hold a password."""
    import ibis

    form = "Give a URL such as postgresql://user:password@host/shop, percent-encoding the password."
    if not (scheme := re.match(r"([\w+]+)://", url)):
        raise InputError(f"This looks like a server's address, but is not a URL. {form}")
    if scheme[1] not in ("postgres", "postgresql", "pyspark"):
        raise unsupported(scheme[1])
    try:
        if not _is_cut_short(url):
            return ibis.connect(url)
    except ValueError:
        pass
    except Exception as error:
        hide_passwords(error)
        # The drivers' frames hold the password, and some tools print the arguments of each.
        raise error.with_traceback(None) from None
    raise InputError(f"The URL cannot be read. {form}")


def _is_cut_short(url: str) -> bool:
    """A bare /, ? or # in a password ends the host early, and its errors would show the parts."""
    parts = urlsplit(url)
    keys = (key for key, _ in parse_qsl(parts.query, keep_blank_values=True))
    return ":" in parts.netloc and "@" in "".join([parts.path, parts.fragment, *keys])


class Warehouse(Catalog):
    """Made by `connect`, which writes nothing to the database."""

    def __init__(self, engine: Engine, *, owned: bool = False) -> None:
        super().__init__(engine)
        self._owned = owned
        if isinstance(engine, DuckDB):
            with engine.shared.lock:
                self._define_macros(temporary=True)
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
        self.engine.keep(named_in=text)
        try:
            return self.engine.query(text)
        except Exception as error:
            if without_passwords(text) != text:  # An excerpt may start or end inside a password.
                error.args = tuple(_EXCERPT.sub("", str(part)) for part in error.args)
            raise

    def table(self, name: str, *, database: str | None = None) -> Any:
        """An Ibis table. `database` is its schema, where that is not the current one."""
        from ibis.common.exceptions import TableNotFound

        self.engine.keep(named_in=name)
        try:
            return self.engine.table(name, database)
        except TableNotFound:
            known = self.engine.table_names(database)
            raise InputError(f"There is no table {name}. {nearest(name, known)}") from None

    def install(self) -> None:
        """Save the macros in the database. All but models and writes then run without Python."""
        self._define_macros(temporary=False)

    def save_model(self, name: str, model: Model) -> None:
        """Store a model for mlstrat_predict, in place of any other of that name."""
        save_model(self.connection, name, model)

    def load_model(self, name: str) -> Model:
        return load_model(self.connection, name)

    def close(self) -> None:
        """Close a connection that `connect` opened. One that was handed in stays open."""
        engine = self.engine
        with engine.shared.lock:
            if isinstance(engine, DuckDB):
                # Any statement would cut short a stream on a connection that stays open.
                if self._owned:
                    remove_functions(engine.connection)
                    engine.connection.close()
            elif self._owned:
                engine.backend.disconnect()
            else:
                engine.tidy()

    def _define_macros(self, *, temporary: bool) -> None:
        connection = self.connection
        with self.engine.shared.lock:
            connection.execute(macro_definitions(temporary=temporary))
            connection.execute(experiment_macros(temporary=temporary))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()
