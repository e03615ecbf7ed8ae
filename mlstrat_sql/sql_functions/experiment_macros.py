"""Reading and analysing a stored experiment by name, as DuckDB macros that need no Python."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from mlstrat_sql.errors import MARK
from mlstrat_sql.experiments.design import JOINED, Design
from mlstrat_sql.experiments.options import JOIN_OPTIONS, NO_OUTCOMES, PLAN
from mlstrat_sql.sql.compiler import compile_macro, definition
from mlstrat_sql.sql.duckdb_macros import TABLE_NAME
from mlstrat_sql.sql.render import render
from mlstrat_sql.sql.symbols import Sql, code

ANALYSES = ("analyze", "randomization_test", "check")

_FIELDS = ("assignments", "unit", "cluster", "score", "control")
_STORED = {field: f"mlstrat_experiment_lookup(name, '{field}')" for field in _FIELDS}


def lookup_macro(database: str, designs: Mapping[tuple[str, str], Design]) -> str:
    """Defines what the other macros know of each experiment, from its name and its table's.

    DuckDB writes a macro's SQL before it reads any table, so it cannot ask mlstrat.experiments.
    """
    names = f"{code([name for name, _ in designs])}::VARCHAR[]"
    entries = [
        [table, *(getattr(design, field) for field in _FIELDS[1:])]
        for (_, table), design in designs.items()
    ]
    entry = f"({code(entries)}::VARCHAR[][])[list_position({names}, name)]"
    return f"""
        CREATE OR REPLACE {"TEMP " * (database == "temp")}MACRO
        {database}.main.mlstrat_experiment_lookup(name, field) AS CASE
            WHEN list_contains({names}, name) THEN {entry}[list_position({code(_FIELDS)}, field)]
            ELSE error(concat('{MARK}There is no experiment named ', name,
                '. The table mlstrat.experiments lists them.'))
        END"""


def experiment_macros(*, temporary: bool) -> str:
    """A script that defines mlstrat_assignments, and mlstrat_experiment_<analysis>."""
    create = f"CREATE OR REPLACE {'TEMP ' if temporary else ''}MACRO"
    # DuckDB looks for the lookup while it defines them, and the first experiment may come later.
    statements = [
        lookup_macro("temp", {}),
        *(f"{create} {macro}" for macro in _macros()),
        "DROP MACRO temp.main.mlstrat_experiment_lookup",
    ]
    return ";\n".join(statements)


@cache
def _macros() -> list[str]:
    database, cluster = _quoted("current_database()"), _quoted(_STORED["cluster"])
    assignments = f"{database} || '.mlstrat.' || {_quoted(_STORED['assignments'])}"
    outcomes = f"""CASE
        WHEN outcomes IS NOT NULL THEN concat('(FROM ', {TABLE_NAME.format(name="outcomes")},
            ' UNION ALL BY NAME SELECT NULL AS wave', ', NULL AS ' || {cluster}, ' WHERE false)')
        WHEN coalesce(metrics::VARCHAR, '[]') = '[]' THEN '(FROM ' || {assignments} || ' LIMIT 0)'
        ELSE error({code(MARK + NO_OUTCOMES)}) END"""
    tables = [Sql(text) for text in (assignments, outcomes, _STORED["unit"], _STORED["cluster"])]
    return [
        f"mlstrat_assignments(name) AS TABLE FROM query('FROM ' || {assignments})",
        *(_analysis(operation, tables) for operation in ANALYSES),
    ]


def _analysis(operation: str, tables: list[Sql]) -> str:
    """The operation with its own arguments and defaults, less those that the design settles."""
    supplied = {"unit": _STORED["unit"], **dict.fromkeys(PLAN, "NULL")}
    for role, column in JOINED.items():
        is_used = f"{_STORED[role]} IS NOT NULL" if role in _STORED else "true"
        supplied[role] = f"CASE WHEN {is_used} THEN '{column}' END"
    supplied["control"] = f"coalesce(control::VARCHAR, {_STORED['control']})"

    is_check, macro = operation == "check", definition(operation)
    signature = ["outcomes := NULL" if is_check else "outcomes", "control := NULL"]
    forwarded, given = [], dict[str, Sql | None].fromkeys(JOIN_OPTIONS)
    for parameter, default in zip(macro.args[1:], macro.defaults, strict=True):
        keyword = render("quote", parameter.name)
        forwarded.append(f"{keyword} := {supplied.get(parameter.name, keyword)}")
        if parameter.name not in supplied:
            signature.append(f"{keyword} := {code(default.as_const())}")
        if parameter.name in given:
            given[parameter.name] = Sql(keyword)

    def query(macro: str, *arguments: Any) -> str:
        return f"query({compile_macro(macro, list(arguments))})"

    rows = f"mlstrat_{operation}('mlstrat_joined', {', '.join(forwarded)})"
    if is_check:
        finding = query("outcomes_finding", *tables, given["missing"])
        result = f"FROM {rows} UNION ALL BY NAME FROM {finding} WHERE outcomes IS NOT NULL"
    else:
        left_out = query("outcomes_note", *tables, given["missing"], given["anytime"])
        study = (Sql(supplied["control"]), given["metrics"], given["ratios"], given["missing"])
        failed = query("failed_checks_note", "mlstrat_joined", *tables[2:], *study)
        notes = f"trim(concat((FROM {failed}), ' ', trim(concat(notes, ' ', (FROM {left_out})))))"
        result = f"SELECT * REPLACE ({notes} AS notes) FROM {rows}"
    joined = query("join_outcomes", *tables, *given.values(), not is_check)
    return f"""
        mlstrat_experiment_{operation}(name, {", ".join(signature)}) AS TABLE
        WITH mlstrat_joined AS MATERIALIZED (FROM {joined})
        {result}"""


def _quoted(name: str) -> str:
    return f"""('"' || replace({name}, '"', '""') || '"')"""
