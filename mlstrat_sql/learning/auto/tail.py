"""The score beyond the pretest's range, where every member of the blend is flat.

A cohort's biggest spenders often lie there, and carry much of its variance. So one trend may go on:
that of the covariate which best predicts the outcome by itself, such as its earlier value. Each end
of the range must show that the trend has not flattened there.
"""

import numpy as np

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.auto.folds import Folds, Member
from mlstrat_sql.learning.auto.lines import SMALLEST_SCALE, ordinary_range
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.terms import Factors, Terms

LEAST_CORRELATION = 0.3
FEWEST_VALUES = 10
REACH = 10  # Lengths of the ordinary range. What lies further out is taken for a placeholder.
OUTER, OUTERMOST = 0.8, 0.9  # The quantiles from which an end's slope and its spread are taken.
FLATTENED, STRAIGHT = 0.6, 0.9  # Shares of the spread that a straight line implies.
ROWS_AT_A_BOUND = 3  # An extreme outcome that so many share is a ceiling or a floor.


def tail(features: Floats, outcome: Floats, folds: Folds) -> Member:
    """What to add to the blend. It is zero within the covariate's ordinary range."""
    steady = _steady(outcome)
    correlations = [_correlation(values, steady) for values in features]
    source = int(np.argmax(correlations))
    tested = features[:, folds.tested]
    if correlations[source] < LEAST_CORRELATION or len(np.unique(outcome)) <= 2:
        return Member(Predictor.constant(0.0, len(features)), np.zeros(tested.shape[1]))
    known = np.isfinite(features[source])
    x, y = features[source, known], outcome[known]
    lower, upper = ordinary_range(np.sort(x))
    bottom, top = lower - REACH * (upper - lower), upper + REACH * (upper - lower)
    below_and_above = Factors(
        source=np.full(2, source, np.int32),
        lower=np.array([bottom, upper]),
        upper=np.array([lower, top]),
        centre=np.array([lower, upper]),
        filler=np.zeros(2),
    )
    trusted = np.array([bottom <= x.min(), x.max() <= top])

    def fitted(x: Floats, y: Floats) -> Predictor:
        slopes = trusted * np.array([-_slope_above(-x, y), _slope_above(x, y)])
        terms = Terms.of(below_and_above, np.arange(2), np.full(2, -1), slopes)
        return Predictor.constant(0.0, len(features), terms=terms)

    inside = (lower <= x) & (x <= upper)  # The tail moves only the others, so they are held out.
    return Member(fitted(x, y), fitted(x[inside], y[inside]).predict(tested))


def _slope_above(x: Floats, y: Floats) -> float:
    """The slope beyond the largest x: that of the outer rows, and at most that of all.

    The outer slope is noisy, and stays above zero on a curve such as a logarithm. The outcome's own
    extremes tell more: under a straight line they spread at least as far as the line does.
    """
    x = _steady(x)
    overall = _slope(x, _steady(y))
    sign, overall = np.sign(overall), abs(overall)
    y = sign * y  # From here on the trend rises.
    implied = overall * (x.max() - np.quantile(x, OUTERMOST))
    if implied == 0 or np.count_nonzero(y == y.max()) >= ROWS_AT_A_BOUND:
        return 0.0
    y, outer = _steady(y), x >= np.quantile(x, OUTER)
    spread = y.max() - np.quantile(y, OUTERMOST)
    share = np.interp(spread, [FLATTENED * implied, STRAIGHT * implied], [0, 1])
    return float(sign * share * np.clip(_slope(x[outer], y[outer]), 0, overall))


def _correlation(values: Floats, outcome: Floats) -> float:
    """Its strength over the ordinary values, or zero for a covariate too sparse or too coarse."""
    known = np.isfinite(values)
    if known.mean() < 0.5 or len(np.unique(values[known])) < FEWEST_VALUES:
        return 0.0
    x, y = _steady(values[known]), outcome[known]
    return float(abs(_slope(x, y)) * x.std() / max(y.std(), SMALLEST_SCALE))


def _slope(x: Floats, y: Floats) -> float:
    if min(x.std(), y.std()) < SMALLEST_SCALE:
        return 0.0
    return float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())


def _steady(values: Floats) -> Floats:
    return values.clip(*ordinary_range(np.sort(values)))
