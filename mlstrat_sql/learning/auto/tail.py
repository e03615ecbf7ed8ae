"""The score beyond the pretest's range, where every member of the blend is flat.

A cohort's biggest spenders often lie there, and carry much of its variance. So one trend goes on:
that of the covariate which best predicts the outcome by itself, such as its earlier value.
"""

import numpy as np

from mlstrat_sql.learning.auto.lines import SMALLEST_SCALE, ordinary_range
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.terms import Factors, Terms
from mlstrat_sql.learning.trees import Floats

LEAST_CORRELATION = 0.3
FEWEST_VALUES = 10
REACH = 10  # Lengths of the ordinary range. What lies further out is taken for a placeholder.


def tail(features: Floats, outcome: Floats) -> Predictor:
    """What to add to the blend. It is zero within the covariate's ordinary range."""
    steady = outcome.clip(*ordinary_range(np.sort(outcome)))
    trends = [_trend(values, steady) for values in features]
    source = int(np.argmax([correlation for correlation, _ in trends]))
    correlation, slope = trends[source]
    if correlation < LEAST_CORRELATION:
        return Predictor.constant(0.0, len(features))
    known = np.sort(features[source, np.isfinite(features[source])])
    lower, upper = ordinary_range(known)
    bottom, top = lower - REACH * (upper - lower), upper + REACH * (upper - lower)
    below_and_above = Factors(
        source=np.full(2, source, np.int32),
        lower=np.array([bottom, upper]),
        upper=np.array([lower, top]),
        centre=np.array([lower, upper]),
        filler=np.zeros(2),
    )
    trusted = np.array([bottom <= known[0], known[-1] <= top])
    terms = Terms.of(below_and_above, np.arange(2), np.full(2, -1), slope * trusted)
    return Predictor.constant(0.0, len(features), terms=terms)


def _trend(values: Floats, outcome: Floats) -> tuple[float, float]:
    """The strength and the slope of a line through the ordinary values."""
    known = np.isfinite(values)
    ordered = np.sort(values[known])
    if known.mean() < 0.5 or np.count_nonzero(np.diff(ordered)) + 1 < FEWEST_VALUES:
        return 0.0, 0.0
    x, y = values[known].clip(*ordinary_range(ordered)), outcome[known]
    if min(x.std(), y.std()) < SMALLEST_SCALE:
        return 0.0, 0.0
    slope = np.mean((x - x.mean()) * (y - y.mean())) / x.var()
    return float(abs(slope) * x.std() / y.std()), float(slope)
