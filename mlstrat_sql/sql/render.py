"""Renders the macros in plain Jinja, with the few parts of dbt's context that they use."""

import re
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NoReturn

from mlstrat_sql.errors import MARK, InputError, nearest
from mlstrat_sql.sql.package import ENVIRONMENT, OPERATIONS, dispatch, macro_sources

# The parts of a table's name lie between dots, unless they are in double quotes.
QUOTED_PART = '"(?:[^"]|"")+"'
NAME_PART = f"{QUOTED_PART}|[^.]+"
_UNSPEAKABLE = re.compile(r"[\0\ud800-\udfff]")


def evaluate(macro: str, /, *arguments: object, dialect: str = "duckdb", **keywords: object) -> Any:
    """The value that a macro of the package returns."""
    return getattr(_package(dialect), macro)(*arguments, **keywords)


def render(macro: str, /, *arguments: object, **keywords: Any) -> str:
    """The SQL that a macro of the package writes."""
    sql = str(evaluate(macro, *arguments, **keywords)).strip()
    if found := _UNSPEAKABLE.search(sql):
        raise InputError(
            f"SQL cannot spell the character {found[0]!r}, which is in a name, label, seed or "
            f"category (near {sql[max(found.start() - 20, 0) : found.end()]!r}). Remove it."
        )
    return sql


def to_sql(operation: str, /, *tables: str, dialect: str = "duckdb", **arguments: object) -> str:
    """The plain SQL of an operation on the table of this name, or the two of `unit_table`."""
    if operation not in OPERATIONS:
        raise InputError(f"There is no SQL operation {operation}. {nearest(operation, OPERATIONS)}")
    relations = (table_relation(table, dialect) for table in tables)
    return render(operation, *relations, dialect=dialect, **arguments)


def table_relation(name: str, dialect: str) -> str:
    """A table's name, such as shop.users, with every part quoted so that it can only be a name."""
    parts = [
        part[1:-1].replace('""', '"') if re.fullmatch(QUOTED_PART, part) else part
        for part in re.findall(NAME_PART, name)
    ]
    if not parts:
        raise InputError(f"{name!r} is not the name of a table.")
    return ".".join(render("quote", part, dialect=dialect) for part in parts)


class _ReturnError(Exception):
    """Carries a value out of a macro, which is how dbt's return() works."""


def _return(value: object) -> NoReturn:
    raise _ReturnError(value)


def _refuse(message: str) -> NoReturn:
    raise InputError(message.removeprefix(MARK))


class _Package:
    """The `mlstrat` namespace. A macro is compiled when it is first called."""

    def __init__(self, dialect: str) -> None:
        self._context = {
            "mlstrat": self,
            "return": _return,
            "exceptions": SimpleNamespace(raise_compiler_error=_refuse),
            "adapter": SimpleNamespace(
                dispatch=lambda name, _package: getattr(self, dispatch(name, dialect))
            ),
        }

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in macro_sources():
            raise AttributeError(name)
        template = ENVIRONMENT.from_string(macro_sources()[name], globals=self._context)
        macro = getattr(template.module, name)

        def call(*arguments: object, **keywords: object) -> Any:
            try:
                return macro(*arguments, **keywords)
            except _ReturnError as returned:
                return returned.args[0]

        setattr(self, name, call)
        return call


_package = cache(_Package)
