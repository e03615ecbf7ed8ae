"""The compiled loop that adds a model's terms."""

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.runtime import compiled, on_all_cores
from mlstrat_sql.learning.terms import Terms

BLOCK = 16_384  # Rows for one thread.
ROWS = 256  # Rows whose factors stay in the cache.
CELLS = 2**22  # Rows times factors, which bounds the memory whatever a model holds.


def add_terms(terms: Terms, features: Floats, scores: Floats) -> None:
    """A unit's terms are added in their order, so its score does not depend on its batch."""
    features = np.ascontiguousarray(features, dtype=np.float64)
    factors = terms.factors
    shapes = np.column_stack([factors.lower, factors.upper, factors.centre, factors.filler])
    listed = factors.source, shapes, terms.first, terms.second, terms.coefficient

    def add_block(start: int) -> None:
        _add(features, start, *listed, scores[start : start + BLOCK])

    on_all_cores(add_block, range(0, len(scores), BLOCK))


@compiled
def _add(
    features: Floats,
    start: int,
    source: NDArray[np.int32],
    shapes: Floats,
    first: NDArray[np.int32],
    second: NDArray[np.int32],
    coefficient: Floats,
    scores: Floats,
) -> None:
    rows = max(min(ROWS, CELLS // (len(source) + 1)), 1)
    factors = np.ones((len(source) + 1, rows))  # The last stays 1, for the terms of one factor.
    for offset in range(0, len(scores), rows):
        block = scores[offset : offset + rows]
        for index in range(len(source)):
            lower, upper, centre, filler = shapes[index]
            values, factor = features[source[index]][start + offset :], factors[index]
            for row in range(len(block)):
                held = min(max(values[row], lower), upper) - centre
                factor[row] = held if abs(values[row]) < np.inf else filler
        for term in range(len(coefficient)):
            left, right = factors[first[term]], factors[second[term]]
            for row in range(len(block)):
                block[row] += coefficient[term] * left[row] * right[row]
