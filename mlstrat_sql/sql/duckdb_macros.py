"""The operations as DuckDB macros, which need no Python once they are defined."""

from functools import cache

from mlstrat_sql.sql.compiler import compile_macro, definition
from mlstrat_sql.sql.package import OPERATIONS
from mlstrat_sql.sql.render import NAME_PART, QUOTED_PART, render
from mlstrat_sql.sql.symbols import Sql, code

# What table_relation does, for a name that is known only when the macro is called.
TABLE_NAME = f"""array_to_string(list_transform(
    regexp_extract_all({{name}}, '{NAME_PART}'),
    lambda part: CASE WHEN regexp_full_match(part, '{QUOTED_PART}') THEN part
        ELSE '"' || replace(part, '"', '""') || '"' END
), '.')"""


def macro_definitions(*, temporary: bool) -> str:
    """A script that defines mlstrat_<operation>, and mlstrat_<operation>_sql for its text."""
    create = f"CREATE OR REPLACE {'TEMP ' if temporary else ''}MACRO"
    statements = []
    for operation in OPERATIONS:
        signature, forwarded, text = _compiled(operation)
        name = f"mlstrat_{operation}"
        statements += [
            f"{create} {name}_sql({signature}) AS {text};",
            f"{create} {name}({signature}) AS TABLE FROM query({name}_sql({forwarded}));",
        ]
    return "\n".join(statements)


@cache
def _compiled(operation: str) -> tuple[str, str, str]:
    """The parameters with their defaults, the same passed on, and the expression for the SQL."""
    macro = definition(operation)
    names = [render("quote", parameter.name) for parameter in macro.args]
    tables, keywords = names[: -len(macro.defaults)], names[-len(macro.defaults) :]
    defaults = (code(default.as_const()) for default in macro.defaults)
    signature = [f"{name} := {default}" for name, default in zip(keywords, defaults, strict=True)]
    forwarded = [f"{name} := {name}" for name in keywords]
    relations = [TABLE_NAME.format(name=table) for table in tables]
    text = compile_macro(operation, [*map(Sql, relations + keywords)])
    return ", ".join(tables + signature), ", ".join(tables + forwarded), text
