"""What is amiss with a fit: it is too good to be true, or of no use."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.covariates import Covariate

ROWS_EXAMINED = 10_000
LEAK_CORRELATION, LEAK_R2 = 0.99, 0.99
EXTREME_ROWS = 4  # So few rows can make a correlation by themselves.
LEAST_R2 = 0.01
CHANCE_R2_TIMES_ROWS = 8  # On pure noise, about one small table in twenty gets more.
LEAKS_NAMED = 5

_ADVICE = (
    "What is measured during or after the outcome's period will not be known at assignment: "
    "leave it out of covariates."
)


class ModelWarning(UserWarning):
    """`fit` has returned a model that should be looked at before it is used."""


def notes_on(
    outcome: str,
    covariates: Sequence[Covariate],
    features: Floats,
    target: Floats,
    r2: float,
    held_out: Floats,
) -> tuple[str, ...]:
    """The units are in random order."""
    names = [covariate.name for covariate in covariates for _ in range(covariate.width)]
    leaks = {
        name: None
        for name, values in zip(names, features[:, :ROWS_EXAMINED], strict=True)
        if _all_but_equal(values, target[:ROWS_EXAMINED])
    }
    notes = []
    if leaks:
        listed = ", ".join(list(leaks)[:LEAKS_NAMED])
        more = f" and {len(leaks) - LEAKS_NAMED:,} more" * (len(leaks) > LEAKS_NAMED)
        notes.append(
            f"{listed}{more} all but equal{'s' * (len(leaks) == 1)} the outcome {outcome}, with a "
            f"correlation beyond ±{LEAK_CORRELATION}. {_ADVICE}"
        )
    elif r2 >= LEAK_R2:
        notes.append(f"The covariates together all but equal the outcome {outcome}. {_ADVICE}")
    # One overshoot for a big spender can sink the R² of a score that ranks well.
    tested = ~np.isnan(held_out)
    in_rank = max(_rank_correlation(held_out[tested], target[tested]), 0) ** 2
    if max(r2, in_rank) < max(LEAST_R2, CHANCE_R2_TIMES_ROWS / len(target)):
        notes.append(
            f"The model predicts next to nothing of {outcome}, or no more than chance might: r2 is "
            f"{r2:.3f} on {len(target):,} rows. Blocks on its score are valid, but may save no "
            "units. Add history, or covariates such as the outcome's earlier value."
        )
    return tuple(notes)


def _all_but_equal(values: Floats, target: Floats) -> bool:
    """In rank, or on a line that does not hang on the most extreme outcomes."""
    known = np.isfinite(values)
    values, target = values[known], target[known]
    if len(target) <= EXTREME_ROWS:
        return False
    in_value, in_rank = abs(_correlation(values, target)), abs(_rank_correlation(values, target))
    if max(in_value, in_rank) <= LEAK_CORRELATION:
        return False
    distances = np.abs(target - np.median(target))
    ordinary = distances.argsort(kind="stable")[:-EXTREME_ROWS]
    if np.count_nonzero(distances) <= EXTREME_ROWS or len(ordinary) <= EXTREME_ROWS:
        return False
    return max(abs(_correlation(values[ordinary], target[ordinary])), in_rank) > LEAK_CORRELATION


def _rank_correlation(first: Floats, second: Floats) -> float:
    return _correlation(*(pl.Series(column).rank().to_numpy() for column in (first, second)))


def _correlation(first: Floats, second: Floats) -> float:
    spreads = first.std() * second.std()
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    return float(covariance / spreads) if spreads > 0 else 0.0
