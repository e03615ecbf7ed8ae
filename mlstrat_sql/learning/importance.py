"""How much a score depends on each covariate, for a model whose parts have no common measure."""

from collections.abc import Sequence

import numpy as np

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.predictor import Predictor

FEWEST_ROWS, MOST_ROWS = 50, 2000
CELLS_IN_ALL = 100_000_000  # Rows times features times covariates, which bounds the time.


def gains_by_swapping(predictor: Predictor, features: Floats, widths: Sequence[int]) -> Floats:
    """The mean squared change in a unit's score when it takes one covariate from another unit.

    The units are in random order. A covariate's gain goes to the first of its `widths` features.
    """
    rows = min(max(CELLS_IN_ALL // (len(features) * len(widths)), FEWEST_ROWS), MOST_ROWS)
    sample = features[:, :rows].copy()
    scores, gains = predictor.predict(sample), np.zeros(len(features))
    used = predictor.used_features()
    for stop, width in zip(np.cumsum(widths), widths, strict=True):
        own = slice(stop - width, stop)
        if used[own].any():
            sample[own] = np.roll(sample[own], 1, axis=1)
            gains[own.start] = np.mean((predictor.predict(sample) - scores) ** 2)
            sample[own] = features[own, :rows]
    return gains
