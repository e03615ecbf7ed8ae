"""The operations on a pretest table as table functions, for a DuckDB connection that has Python.

DuckDB has no table functions in Python. So a scalar one takes the rows as one list and gives the
result as another, and a table macro with the operation's own arguments unnests that.
"""

import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mlstrat_sql.engines.duckdb_models import called_from_sql, listed_rows, register_functions
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations import power
from mlstrat_sql.sql.render import render

Operation = Callable[..., pl.DataFrame]

SQL_TYPES = {pl.String: "VARCHAR", pl.Int64: "BIGINT", pl.Float64: "DOUBLE"}


def register_planning_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Give this connection the functions. Nothing is written to its database."""
    offered = {_power: (power.power, power.RESULT)}
    register_functions(
        connection,
        {function: _list_type(result) for function, (_, result) in offered.items()},
        "".join(_macro(operation) for operation, _ in offered.values()),
    )


def _power(key: Any, arguments: Any, rows: Any) -> Any:
    return _called(power.power, key, arguments, rows)


def _called(operation: Operation, key: Any, arguments: Any, rows: Any) -> Any:
    with called_from_sql(key):
        given = arguments[0].as_py(maps_as_pydicts="strict")
        for role in ("unit", "outcome"):
            if not isinstance(given[role], str):
                name = operation.__name__
                raise InputError(f"mlstrat_{name} needs a column's name, as {role} := 'column'.")
        # SQL reads 0.8 as a decimal.
        options = {k: float(v) if isinstance(v, Decimal) else v for k, v in given.items()}
        return pa.array([operation(listed_rows(rows), **options).to_dicts()])


def _macro(operation: Operation) -> str:
    _, *parameters = inspect.signature(operation).parameters.values()
    keywords = ", ".join(f'"{p.name}" := {_literal(p.default)}' for p in parameters)
    packed = ", ".join(f'"{p.name}" := "{p.name}"' for p in parameters)
    return f"""
CREATE OR REPLACE TEMP MACRO mlstrat_{operation.__name__}(pretest, {keywords}) AS TABLE
    SELECT unnest(mlstrat_result, max_depth := 2) FROM (
        SELECT _mlstrat_{operation.__name__}_{{key}}(
            '{{key}}', struct_pack({packed}), mlstrat_rows
        ) AS mlstrat_result
        FROM (SELECT list(mlstrat_row) AS mlstrat_rows FROM query_table(pretest) AS mlstrat_row)
    );"""


def _literal(value: object) -> str:
    if value is None or value is inspect.Parameter.empty:
        return "NULL"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return render("literal", value) if isinstance(value, str) else str(value)


def _list_type(result: Mapping[str, Any]) -> str:
    fields = ", ".join(f'"{name}" {SQL_TYPES[kind]}' for name, kind in result.items())
    return f"STRUCT({fields})[]"
