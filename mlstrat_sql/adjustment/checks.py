"""Refuses bad input before anything is fitted, in the words of the macros' own guard.

The guard takes only a few numeric covariates. So the engine first looks through all of them, and
the guard is shown those that it may object to.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import polars as pl

from mlstrat_sql.adjustment.features import MOST_IN_SQL, Encoding
from mlstrat_sql.engines import Engine
from mlstrat_sql.errors import InputError
from mlstrat_sql.sql.render import evaluate

# A covariate's NULLs are put down to chance in fewer rows, or where they are likelier than this.
FEWEST_ZEROS, LEAST_CHANCE = 10, 0.001


def checked_covariates(arguments: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each metric's covariates, once all the arguments have been checked."""
    given = arguments["covariates"]
    is_mapping = isinstance(given, Mapping)
    study = evaluate("learned_study", arguments, dict.fromkeys(given) if is_mapping else [])
    lists = {metric: given.get(metric, []) if is_mapping else given for metric in study["metrics"]}
    for names in dict.fromkeys(map(tuple, lists.values())):
        evaluate("name_list", "covariates", names)
        for start in range(0, len(names), MOST_IN_SQL):
            evaluate("learned_study", arguments, names[start : start + MOST_IN_SQL])
    if arguments["score"] is None and not any(lists.values()):
        raise InputError(
            f"The method {arguments['method']} has nothing to adjust for. "
            "Give covariates or a score."
        )
    return lists


def guarded_design(
    engine: Engine,
    rows: str,
    columns: Sequence[str],
    arguments: Mapping[str, Any],
    lists: Mapping[str, Sequence[str]],
    encoding: Encoding,
) -> pl.DataFrame:
    """The result of the macro learned_design. `columns` are all that it reads but covariates."""
    suspects = {}
    for metric, names in lists.items():
        found = [name for name in names if name in encoding.unusable]
        if arguments["missing"] != "error" and not found:
            is_missing = f"{_raw(engine, arguments, metric)} is null"
            found = list(_null_wherever(engine, rows, names, is_missing))
        suspects[metric] = found[:MOST_IN_SQL]
    items = {name: f"t.{engine.quote(name)}" for name in columns}
    for name in chain(*suspects.values()):
        column = f"t.{engine.quote(name)}"
        is_known = f"case when {column} is not null then 1 end as {engine.quote(name)}"
        items[name] = column if name in encoding.unusable else is_known
    relation = f"(select {', '.join(items.values())} from {rows} as t)"
    study = evaluate("learned_study", arguments, suspects)
    return engine.query(engine.render("learned_design", relation, study))


def refuse_joined_and_filled(
    engine: Engine, rows: str, arguments: Mapping[str, Any], metric: str, names: Sequence[str]
) -> None:
    """The guard's rule for a metric whose NULLs were already made zeros. A line gains little from
    such a covariate, but a tree finds its NULLs, and with them takes the effect out."""
    if arguments["arm"] == evaluate("stored_arm"):  # Its covariates are its cohort's.
        return
    is_zero = f"coalesce({engine.render('number', _raw(engine, arguments, metric))}, 0) = 0"
    chances = _null_wherever(engine, rows, names, is_zero, FEWEST_ZEROS)
    if joined := [name for name, chance in chances.items() if chance < LEAST_CHANCE]:
        raise InputError(
            f"{joined[0]} is NULL wherever {metric} is zero, so it seems to have been joined in "
            "with the outcomes, and would bias the effect. Take it from the cohort; if it is from "
            "there, fill in its NULLs."
        )


def _raw(engine: Engine, arguments: Mapping[str, Any], metric: str) -> str:
    """A metric's column, or a ratio's numerator."""
    return f"t.{engine.quote((arguments['ratios'] or {}).get(metric, [metric])[0])}"


def _null_wherever(
    engine: Engine, rows: str, names: Sequence[str], condition: str, fewest: int = 1
) -> dict[str, float]:
    """The covariates that are NULL in all the rows, `fewest` or more, that meet a condition. Each
    has the chance of that by coincidence, and the least comes first."""
    if not names:
        return {}
    found = engine.query(engine.render("learned_null_wherever", rows, names, condition)).rows()
    chances = [(share**count, names[place]) for place, count, share in found if count >= fewest]
    return {name: chance for chance, name in sorted(chances)}
