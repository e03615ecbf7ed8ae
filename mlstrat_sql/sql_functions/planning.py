"""The operations on a pretest table as table functions, for a DuckDB connection that has Python.

DuckDB has no table functions in Python. So a scalar one takes the rows as one list and gives the
result as another, and a table macro with the operation's own arguments unnests that.
"""

import inspect
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.compare_designs import compare_designs
from mlstrat_sql.operations.power import RESULT as POWER
from mlstrat_sql.operations.power import power
from mlstrat_sql.sql.render import render
from mlstrat_sql.sql_functions.registry import called_from_sql, listed_rows, register_functions

Operation = Callable[..., pl.DataFrame]

# SQL must know a result's columns before it has run. Those of compare_designs follow `detail`.
_FIGURES = ("variance_ratio", "power", "variance_wins", "power_wins", "prediction_error")
_SETTING = ("effect", "training_rows", "notes")
_SUMMARY = (*(name + end for name in _FIGURES for end in ("", "_se")), *_SETTING)
_DETAILS = {
    "distribution": ("design", "estimate", "density", *_SUMMARY),
    "summary": ("design", *_SUMMARY),
    "splits": (
        *("design", "split", "fit", "variance", "complete_variance", "power", "squared_error"),
        *("complete_squared_error", *_SETTING, "variance_wins", "power_wins"),
    ),
}
_COMPARED = dict.fromkeys(name for names in _DETAILS.values() for name in names)
_TEXT = ("design", "arm", "notes")
_COUNTS = ("n", "clusters", "split", "fit", "training_rows")


def register_planning_functions(connection: duckdb.DuckDBPyConnection) -> None:
    """Give this connection the two functions. Nothing is written to its database."""
    cases = " ".join(f"WHEN '{key}' THEN {_literal(names)}" for key, names in _DETAILS.items())
    register_functions(
        connection,
        {_power: _list_type(POWER), _compare_designs: _list_type(_COMPARED)},
        _macro(power, "*")
        + _macro(compare_designs, f"COLUMNS(CASE detail {cases} ELSE ['design'] END)"),
    )


def _power(key: Any, arguments: Any, rows: Any) -> Any:
    return _called(power, POWER, key, arguments, rows)


def _compare_designs(key: Any, arguments: Any, rows: Any) -> Any:
    return _called(compare_designs, _COMPARED, key, arguments, rows)


def _called(operation: Operation, names: Iterable[str], key: Any, arguments: Any, rows: Any) -> Any:
    with called_from_sql(key):
        given = arguments[0].as_py(maps_as_pydicts="strict")
        for role in ("unit", "outcome"):
            if not isinstance(given[role], str):
                name = operation.__name__
                raise InputError(f"mlstrat_{name} needs a column's name, as {role} := 'column'.")
        # SQL reads 0.8 as a decimal.
        options = {k: float(v) if isinstance(v, Decimal) else v for k, v in given.items()}
        result = operation(listed_rows(rows), **options).to_dicts()
        return pa.array([[{name: row.get(name) for name in names} for row in result]])


def _macro(operation: Operation, columns: str) -> str:
    name = f"mlstrat_{operation.__name__}"
    _, *parameters = inspect.signature(operation).parameters.values()
    keywords = ", ".join(f'"{p.name}" := {_literal(p.default)}' for p in parameters)
    packed = ", ".join(f'"{p.name}" := "{p.name}"' for p in parameters)
    return f"""
CREATE OR REPLACE TEMP MACRO {name}(pretest, {keywords}) AS TABLE SELECT {columns} FROM (
    SELECT unnest(mlstrat_result, max_depth := 2) FROM (
        SELECT _{name}_{{key}}('{{key}}', struct_pack({packed}), mlstrat_rows) AS mlstrat_result
        FROM (SELECT list(mlstrat_row) AS mlstrat_rows FROM query_table(pretest) AS mlstrat_row)
    )
);"""


def _literal(value: object) -> str:
    if value is None or value is inspect.Parameter.empty:
        return "NULL"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return render("literal", value) if isinstance(value, str) else str(value)


def _list_type(names: Iterable[str]) -> str:
    types = dict.fromkeys(_TEXT, "VARCHAR") | dict.fromkeys(_COUNTS, "BIGINT")
    fields = (f'"{name}" {types.get(name, "DOUBLE")}' for name in names)
    return f"STRUCT({', '.join(fields)})[]"
