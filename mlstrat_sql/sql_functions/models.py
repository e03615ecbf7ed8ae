"""mlstrat_fit and mlstrat_predict, for a DuckDB connection that has Python."""

from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from mlstrat_sql.engines.arrow import without_intervals
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.fit import fit
from mlstrat_sql.sql_functions.model_store import ModelStore
from mlstrat_sql.sql_functions.registry import (
    called_from_sql,
    fields_of,
    listed_rows,
    register_functions,
)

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


def register_model_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Give this connection the two functions. Nothing is written to its database."""
    register_functions(connection, {_fit: "VARCHAR", _predict: "DOUBLE"}, MACROS)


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


def _score(model: Model, rows: Any) -> Any:
    fields = fields_of(rows)
    by_folded_name = {name.lower(): array for name, array in fields.items()}  # As SQL matches.
    columns = []
    for name in model.covariates:
        array = fields.get(name, by_folded_name.get(name.lower()))
        if array is None:
            raise InputError(f"The model needs a column {name}. {nearest(name, list(fields))}")
        columns.append(pl.Series(name, without_intervals(array)))
    return model.score_columns(columns)
