"""Values that are known only when a DuckDB macro is called, and Jinja's operations on them.

Whatever is known earlier stays an ordinary Python value.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from mlstrat_sql.sql.package import ENVIRONMENT

_CONTEXT = ENVIRONMENT.from_string("").new_context()


@dataclass(frozen=True)
class Sql:
    """A DuckDB expression."""

    code: str


@dataclass(frozen=True)
class Text:
    """Pieces to be joined, kept apart so that neighbouring constants merge."""

    pieces: tuple[Any, ...]


def is_known(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(is_known, value))
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    return not isinstance(value, Sql | Text)


def code(value: Any) -> str:
    """The DuckDB expression for any value."""
    match value:
        case Sql():
            return value.code
        case Text():
            return f"concat({', '.join(map(code, value.pieces))})"
        case None:
            return "NULL"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case list() | tuple() | range():
            return f"[{', '.join(map(code, value))}]"
        case dict():
            return (
                "{" + ", ".join(f"{code(key)}: {code(item)}" for key, item in value.items()) + "}"
            )
    return repr(value)


def call(template: str, *values: Any) -> Sql:
    return Sql(template.format(*map(code, values)))


def concatenate(values: list[Any]) -> Any:
    pieces: list[Any] = []
    for value in values:
        for piece in value.pieces if isinstance(value, Text) else [value]:
            if not isinstance(piece, Sql):
                piece = str(piece)
                if pieces and isinstance(pieces[-1], str):
                    piece = pieces.pop() + piece
            pieces.append(piece)
    return Text(tuple(pieces)) if not is_known(pieces) else "".join(pieces)


def extend(first: Any, second: Any) -> Any:
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    if first == [] or second == []:
        return second if first == [] else first
    return call("list_concat({}, {})", first, second)


def choose(condition: Sql, then: Any, otherwise: Any) -> Any:
    if then == otherwise:
        return then
    if isinstance(then, dict) and isinstance(otherwise, dict):
        return {key: choose(condition, then[key], otherwise[key]) for key in then}
    return call("CASE WHEN {} THEN {} ELSE {} END", condition, then, otherwise)


# An argument may have any type, and every branch of a CASE must bind, so these cast with TRY_CAST.
_AS_MAP = "TRY_CAST({0} AS MAP(VARCHAR, VARCHAR))"
_IS_MAP = "regexp_matches(typeof({0}), '(?s)^(MAP|STRUCT).*[)]$')"
_WHOLE = "U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)"

FILTERS = {
    "string": "coalesce(CAST({0} AS VARCHAR), 'NULL')",
    "int": "coalesce(TRY_CAST({0} AS BIGINT), 0)",
    "float": "coalesce(TRY_CAST({0} AS DOUBLE), 0)",
    "lower": "lower({0})",
    "replace": "replace({0}, {1}, {2})",
    "list": "{0}",
    "length": "len({0})",
    "join": "array_to_string({0}, {1})",
    "min": "list_min({0})",
    "max": "list_max({0})",
    "sum": "CAST(list_sum({0}) AS BIGINT)",
    "map string": "list_transform(TRY_CAST({0} AS VARCHAR[]), "
    "lambda s: coalesce(s, error('mlstrat: A list of names or numbers holds NULL. Remove it.')))",
    "map lower": "list_transform({0}, lambda s: lower(s))",
}

TESTS = {
    "none": "({0} IS NULL)",
    "string": "({0} IS NOT NULL AND typeof({0}) = 'VARCHAR')",
    "boolean": "(typeof({0}) = 'BOOLEAN')",
    "integer": f"({{0}} IS NOT NULL AND regexp_full_match(typeof({{0}}), '{_WHOLE}'))",
    "float": "regexp_full_match(typeof({0}), 'FLOAT|DOUBLE|DECIMAL.*[)]')",
    "sequence": "({0} IS NOT NULL AND typeof({0}) LIKE '%]')",
    "mapping": _IS_MAP,
}

METHODS = {
    "index": "(list_position({0}, {1}) - 1)",
    "keys": f"map_keys({_AS_MAP})",
    "values": f"map_values({_AS_MAP})",
    # A list of names, whether the entry holds a list or one name.
    "get": "coalesce(TRY_CAST({0} AS MAP(VARCHAR, VARCHAR[]))[{1}], "
    f"list_filter([{_AS_MAP}[{{1}}]], lambda s: s IS NOT NULL))",
}

OPERATORS: dict[str, tuple[Callable[..., Any], str]] = {
    "eq": (operator.eq, "({} = {})"),
    "ne": (operator.ne, "({} <> {})"),
    "lt": (operator.lt, "({} < {})"),
    "lteq": (operator.le, "({} <= {})"),
    "gt": (operator.gt, "({} > {})"),
    "gteq": (operator.ge, "({} >= {})"),
    "in": (lambda one, many: one in many, "list_contains({1}, {0})"),
    "notin": (lambda one, many: one not in many, "(NOT list_contains({1}, {0}))"),
    "not": (operator.not_, "(NOT {})"),
    "and": (lambda left, right: left and right, "({} AND {})"),
    "or": (lambda left, right: left or right, "({} OR {})"),
    "+": (operator.add, "({} + {})"),
    "-": (operator.sub, "({} - {})"),
    "*": (operator.mul, "({} * {})"),
    "**": (operator.pow, "CAST(pow({}, {}) AS BIGINT)"),
    "//": (operator.floordiv, "({} // {})"),
    "%": (operator.mod, "({} % {})"),
    "range": (range, "range({}, {})"),
}


def operate(name: str, *operands: Any) -> Any:
    function, template = OPERATORS[name]
    if name == "+" and any(isinstance(operand, list) for operand in operands):
        return extend(*operands)
    return function(*operands) if is_known(operands) else call(template, *operands)


def apply_filter(name: str, value: Any, *arguments: Any) -> Any:
    if is_known([value, *arguments]) or (name == "length" and isinstance(value, list)):
        result = ENVIRONMENT.call_filter(name, value, arguments, context=_CONTEXT)
        return list(result) if isinstance(result, Iterator) else result
    return call(FILTERS[f"map {arguments[0]}" if name == "map" else name], value, *arguments)


def apply_test(name: str, value: Any) -> Any:
    return ENVIRONMENT.call_test(name, value) if is_known(value) else call(TESTS[name], value)


def attribute(value: Any, name: str) -> Any:
    return value[name] if isinstance(value, dict) else call("({})[{}]", value, name)


def item(values: Any, index: Any) -> Any:
    if isinstance(values, list) and is_known(index):
        return values[index]
    return call("({})[{} + 1]", values, index)


def loop_position(index: Any, count: Any) -> dict[str, Any]:
    return {
        "index": index,
        "index0": operate("-", index, 1),
        "first": operate("eq", index, 1),
        "last": operate("eq", index, count),
    }
