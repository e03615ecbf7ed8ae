"""mlstrat_fit and mlstrat_predict, for a DuckDB connection that has Python."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from mlstrat_sql.engines.base import marked
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.fit import fit
from mlstrat_sql.sql_functions.model_store import ModelStore

# The rows reach fit as a value, because its own cursor would see neither temporary tables nor
# uncommitted rows. The ids tell predict when a new query has begun and must look its model up.
MACROS = """
CREATE OR REPLACE TEMP MACRO mlstrat_fit(
    name, pretest, unit := NULL, outcome := NULL, covariates := NULL, learner := 'auto',
    seed := 0, degree := 1
) AS (
    SELECT _mlstrat_fit_{key}(
        '{key}',
        current_database(),
        {{'name': name, 'unit': unit, 'outcome': outcome, 'covariates': covariates,
          'learner': learner, 'seed': seed, 'degree': degree}},
        mlstrat_rows
    )
    FROM (SELECT list(mlstrat_row) AS mlstrat_rows FROM query_table(pretest) AS mlstrat_row)
);
CREATE OR REPLACE TEMP MACRO mlstrat_predict(name, row_alias) AS _mlstrat_predict_{key}(
    '{key}', current_database(), current_query_id(), txid_current(), name::VARCHAR, row_alias
);
"""

MODELS_KEPT = 4  # Between queries.
INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


class _Context:
    """What one connection's functions need. It lives as long as that connection."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self.cursor = cursor
        self.key = uuid.uuid4().hex
        self.functions: set[Callable[..., Any]] = set()
        self._lock = threading.Lock()
        self._models: dict[tuple[str, str], tuple[str, Model]] = {}
        self._query: object = None
        self._pinned: dict[tuple[str, str], Model] = {}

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


def register_model_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Give this connection the two functions. Nothing is written to its database."""
    register_functions(connection, {_fit: "VARCHAR", _predict: "DOUBLE"}, MACROS)


def register_functions(
    connection: duckdb.DuckDBPyConnection, functions: Mapping[Callable[..., Any], str], macros: str
) -> None:
    """Add module-level functions with these result types, and the macros that call them."""
    if connection not in _BY_CONNECTION:
        context = _Context(connection.cursor())
        _BY_CONNECTION[connection] = _BY_KEY[context.key] = context
    context = _BY_CONNECTION[connection]
    options: dict[str, Any] = {
        "type": "arrow",
        "null_handling": "special",
        "side_effects": True,  # Or DuckDB may call them twice, or while it plans.
    }
    # On a cursor, to leave the caller's transaction alone. Names are shared by the database.
    for function in functions.keys() - context.functions:
        name = f"_mlstrat{function.__name__}_{context.key}"
        returns = context.cursor.type(functions[function])
        context.cursor.create_function(name, function, None, returns, **options)
        context.functions.add(function)
    try:
        connection.execute(macros.format(key=context.key))
    except duckdb.CatalogException as error:
        raise InputError(
            "The connection's open transaction cannot see new functions. "
            "Commit or roll back, then connect again."
        ) from error


def _fit(key: Any, database: Any, arguments: Any, rows: Any) -> Any:
    with called_from_sql(key) as context:
        options = arguments[0].as_py()
        name = options.pop("name")
        for role in ("unit", "outcome"):
            if not isinstance(options[role], str):
                raise InputError(f"mlstrat_fit needs a column's name, as {role} := 'column'.")
        store = ModelStore(context.cursor, database[0].as_py())
        store.require_writable(name)
        model = fit(listed_rows(rows), **options)
        store.save(name, model)
        return pa.array([f"{name}: {model}"])


def _predict(key: Any, database: Any, query: Any, transaction: Any, names: Any, rows: Any) -> Any:
    with called_from_sql(key) as context:
        if not pa.types.is_struct(rows.type):
            raise InputError(
                "mlstrat_predict takes a whole row, as in mlstrat_predict('model', c) FROM "
                "cohort c. The alias must not also be the name of a column."
            )
        rows = rows.combine_chunks()
        moment = (query[0].as_py(), transaction[0].as_py())
        scores = np.empty(len(rows))
        distinct = names.unique().to_pylist()
        for name in distinct:
            model = context.model(database[0].as_py(), name, moment)
            if len(distinct) == 1:
                return pa.array(_score(model, rows))
            chosen = names.to_numpy() == name
            scores[chosen] = _score(model, rows.filter(chosen))
        return pa.array(scores)


@contextmanager
def called_from_sql(key: Any) -> Iterator[_Context]:
    """The caller's context. Refusals get the mark that survives DuckDB's wrapping of errors."""
    with marked():
        context = _BY_KEY.get(key[0].as_py())
        if context is None:
            raise InputError("The connection is gone. Keep it until its result has been read.")
        yield context


def listed_rows(rows: Any) -> Any:
    """The Arrow table that reached a function as one list of rows."""
    columns = _fields(rows.combine_chunks().flatten())
    return pa.table({field: _plain(data) for field, data in columns.items()})


def _score(model: Model, rows: Any) -> Any:
    fields = _fields(rows)
    by_folded_name = {name.lower(): array for name, array in fields.items()}  # As SQL matches.
    columns = []
    for name in model.covariates:
        array = fields.get(name, by_folded_name.get(name.lower()))
        if array is None:
            raise InputError(f"The model needs a column {name}. {nearest(name, list(fields))}")
        columns.append(pl.Series(name, _plain(array)))
    return model.score_columns(columns)


def _fields(rows: Any) -> dict[str, Any]:
    return dict(zip(rows.type.names, rows.flatten(), strict=True))


def _plain(array: Any) -> Any:
    """Intervals, which polars cannot read, as durations. DuckDB too compares a month as 30 days."""
    if not pa.types.is_interval(array.type):
        return array
    parts = np.frombuffer(array.buffers()[1], INTERVAL)[array.offset :][: len(array)]
    days = parts["months"].astype(np.int64) * 30 + parts["days"]
    microseconds = days * 86_400_000_000 + parts["nanoseconds"] // 1000
    missing = array.is_null().to_numpy(zero_copy_only=False)
    return pa.array(microseconds, pa.duration("us"), mask=missing)
