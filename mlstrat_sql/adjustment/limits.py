"""Where a learned method would not hold its level. benchmarks/lasso_level.py has the evidence."""

import math
from collections.abc import Mapping

import polars as pl

from mlstrat_sql.errors import InputError

FEWEST_UNITS = {"lasso": 20, "lasso_ols": 20, "cross_estimation": 10, "mlrate": 10}  # In an arm.
FEWEST_FOLDS = 3  # One to predict, one to tune on and one to fit.
# The units that an arm needs for each slope that it fits in sample.
UNITS_PER_SLOPE = {
    ("lasso", "population"): 2,
    ("lasso", "sample"): 10,
    ("lasso_ols", "population"): 5,
    ("lasso_ols", "sample"): 10,
}


def require_units(method: str, units: Mapping[str, int], which: str) -> None:
    """`units` has each arm's count, and `which` says what was counted."""
    arm = min(units, key=units.__getitem__)
    if units[arm] < FEWEST_UNITS[method]:
        can_cross_fit = units[arm] >= FEWEST_UNITS["cross_estimation"]
        other = "cross_estimation" if can_cross_fit else "difference, or cuped with few covariates"
        raise InputError(
            f"The method {method} holds its level from {FEWEST_UNITS[method]} {which} in each arm, "
            f"and {arm} has {units[arm]}. Use {other}."
        )


def require_observed(method: str, metric: str, arms: list[str], counts: pl.DataFrame) -> None:
    """`counts` has the `units` that can be learned from, in each fold of each `arm` by number."""
    cells = {arm: counts.filter(arm=number)["units"].to_list() for number, arm in enumerate(arms)}
    require_units(method, {arm: sum(n) for arm, n in cells.items()}, f"units with a known {metric}")
    for arm, folds in cells.items():
        if len(folds) < FEWEST_FOLDS:
            raise InputError(
                f"The method {method} needs each arm in {FEWEST_FOLDS} folds of whole blocks, and "
                f"{metric} is known for {arm} in {len(folds)}. Use cuped."
            )


def units_needed(method: str, estimand: str, slopes: int, candidates: int) -> int:
    """Without shrinkage, a slope overfits the more, the more candidates it was picked from."""
    choice = (
        math.log(candidates / slopes) if method == "lasso_ols" and 0 < slopes < candidates else 0
    )
    return math.ceil(UNITS_PER_SLOPE[method, estimand] * slopes * (1 + choice))


def require_few_slopes(
    method: str, estimand: str, fit: str, slopes: int, candidates: int, units: int
) -> None:
    if units < (needed := units_needed(method, estimand, slopes, candidates)):
        raise InputError(
            f"The method {method} selected {slopes:,} of {candidates:,} columns for {fit}. Its "
            f"interval can then be trusted from {needed:,} units in that arm, and there are "
            f"{units:,}. Use cross_estimation."
        )
