"""Gives a DuckDB connection functions that call Python, and finds their connection again."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import duckdb
import pyarrow as pa

from mlstrat_sql.engines.arrow import without_intervals
from mlstrat_sql.engines.base import Shared, marked
from mlstrat_sql.errors import InputError
from mlstrat_sql.interrupts import interruptible
from mlstrat_sql.learning.model import Model
from mlstrat_sql.sql_functions.model_store import ModelStore

MODELS_KEPT = 4  # Between queries.


class _Context:
    """What one connection's functions need. It lives as long as that connection."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.cursor, self.workers = connection.cursor(), Shared.by(connection).workers
        self.key = uuid.uuid4().hex
        self.functions: set[Callable[..., Any]] = set()
        self._lock = threading.Lock()
        self._models: dict[tuple[str, str], tuple[str, Model]] = {}
        self._query: object = None
        self._pinned: dict[tuple[str, str], Model] = {}

    def name_of(self, function: Callable[..., Any]) -> str:
        return f"_mlstrat{function.__name__}_{self.key}"

    def model(self, database: str, name: str, query: object) -> Model:
        """The latest fit when a query first asks, and the same one for the rest of that query."""
        place = (database, name)
        with self._lock:
            if query != self._query:
                self._query, self._pinned = query, {}
            if place not in self._pinned:
                store = ModelStore(self.cursor, database)
                self._models[place] = store.load(name, known=self._models.pop(place, None))
                self._pinned[place] = self._models[place][1]
                self._models = dict(list(self._models.items())[-MODELS_KEPT:])
            return self._pinned[place]


# DuckDB keeps a bare pointer to a Python function, and a stream can outlive its connection. So the
# functions are this module's own, which never die, and they find their context by its key.
_BY_CONNECTION: WeakKeyDictionary[duckdb.DuckDBPyConnection, _Context] = WeakKeyDictionary()
_BY_KEY: WeakValueDictionary[str, _Context] = WeakValueDictionary()


def register_functions(
    connection: duckdb.DuckDBPyConnection, functions: Mapping[Callable[..., Any], str], macros: str
) -> None:
    """Add module-level functions with these result types, and the macros that call them."""
    if connection not in _BY_CONNECTION:
        context = _Context(connection)
        _BY_CONNECTION[connection] = _BY_KEY[context.key] = context
    context = _BY_CONNECTION[connection]
    options: dict[str, Any] = {
        "type": "arrow",
        "null_handling": "special",
        "side_effects": True,  # Or DuckDB may call them twice, or while it plans.
    }
    # On a cursor, to leave the caller's transaction alone. Names are shared by the database.
    for function in functions.keys() - context.functions:
        name, returns = context.name_of(function), context.cursor.type(functions[function])
        context.cursor.create_function(name, function, None, returns, **options)
        context.functions.add(function)
    try:
        connection.execute(macros.format(key=context.key))
    except duckdb.CatalogException as error:
        raise InputError(
            "The connection's open transaction cannot see new functions. "
            "Commit or roll back, then connect again."
        ) from error


def remove_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Before it closes. Its macros end with it, but the functions belong to the database."""
    if context := _BY_CONNECTION.pop(connection, None):
        with suppress(duckdb.Error):  # It may be closed already.
            for function in context.functions:
                context.cursor.remove_function(context.name_of(function))


@contextmanager
def called_from_sql(key: Any) -> Iterator[_Context]:
    """The caller's context. Refusals get the mark that survives DuckDB's wrapping of errors."""
    with marked():
        context = _BY_KEY.get(key[0].as_py())
        if context is None:
            raise InputError("The connection is gone. Keep it until its result has been read.")
        with context.workers.joined(), interruptible():
            yield context


def listed_rows(rows: Any) -> Any:
    """The Arrow table that reached a function as one list of rows."""
    columns = fields_of(rows.combine_chunks().flatten())
    return pa.table({field: without_intervals(data) for field, data in columns.items()})


def fields_of(rows: Any) -> dict[str, Any]:
    return dict(zip(rows.type.names, rows.flatten(), strict=True))
