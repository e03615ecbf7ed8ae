"""A linear learner on the features, their squares and their products."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.estimators import Learned
from mlstrat_sql.learning.terms import Factors, Terms
from mlstrat_sql.learning.training import beyond_rounding, known_means, train_linear

LineMaker = Callable[[int, int], Any]  # An estimator for so many features and rows.

MAX_FEATURES = 5000  # Of more, even counting the products would take gigabytes.
MAX_PRODUCTS = 10_000
MAX_CELLS = 50_000_000  # Rows times products.
_FEWER = "List fewer covariates, or use learner='auto', whose trees find interactions."


def train_second_order(estimator: LineMaker, features: Floats, outcome: Floats) -> Learned:
    """Products are of centred features, so that no feature's origin or unit matters."""
    width = len(features)
    factors = _centred(features)
    values = factors.values(features)
    first, second = _informative_pairs(values, factors.centre)
    spreads = values.std(axis=1)
    scales = 1 / (spreads[first] * spreads[second])
    products = values[first] * values[second] * scales[:, None]
    design = np.vstack([features, products])
    line, gains = train_linear(estimator(*design.shape), design, outcome, scale=True)
    assert gains is not None
    predictor = replace(
        line,
        slopes=line.slopes[:width],
        fallbacks=line.fallbacks[:width],
        terms=Terms.of(factors, first, second, line.slopes[width:] * scales),
    )
    halves = np.bincount(np.append(first, second), np.tile(gains[width:] / 2, 2), width)
    return Learned(predictor, gains[:width] + halves)


def require_few_products(features: Floats) -> None:
    factors = _centred(features)
    _informative_pairs(factors.values(features), factors.centre)


def _centred(features: Floats) -> Factors:
    width = len(features)
    unbounded = np.full(width, np.inf)
    source = np.arange(width, dtype=np.int32)
    return Factors(source, -unbounded, unbounded, known_means(features), np.zeros(width))


def _informative_pairs(
    values: Floats, centres: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pairs of rows whose product is not itself a line in the two.

    It is one for two-valued rows that lack one of their four combinations: an indicator with
    itself, or with another of the same text.
    """
    width, rows = values.shape
    if width > MAX_FEATURES:
        raise InputError(
            f"degree=2 takes at most {MAX_FEATURES:,} features, not {width:,}. {_FEWER}"
        )
    lowest, highest = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    varies = beyond_rounding(values.std(axis=1), centres)
    two_valued = ((values == lowest) | (values == highest)).all(axis=1)
    informative = np.triu(np.outer(varies, varies))
    high = (values == highest)[two_valued].astype(np.float64)
    both, each = high @ high.T, high.sum(axis=1)
    informative[np.ix_(two_valued, two_valued)] &= (
        (both > 0)
        & (both < np.minimum.outer(each, each))
        & (np.add.outer(each, each) - both < rows)
    )
    count = int(informative.sum())
    if count > MAX_PRODUCTS or count * rows > MAX_CELLS:
        raise InputError(
            f"degree=2 would add {count:,} squares and products to each of {rows:,} rows. It takes "
            f"at most {MAX_PRODUCTS:,}, and {MAX_CELLS:,} values in all. {_FEWER}"
        )
    first, second = np.nonzero(informative)
    return first, second
