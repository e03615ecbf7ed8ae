"""Fitting one scikit-learn estimator on features that it would refuse or misread as they are.

Each function adapts the features, fits, and folds the adaptation back into the stored arrays, so
that scoring needs no such step. Features come with one row for each feature.
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.estimators import Learned, export
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.trees import Trees

LARGEST = 1e30  # Stands in for infinity; sums of it still fit in float32.

# Finding the libraries takes longer than a small fit.
_OPENMP = ThreadpoolController().select(user_api="openmp")


def one_openmp_thread() -> AbstractContextManager[None]:
    """Unlike the limit on BLAS, this one holds only for the calling thread."""
    limit: AbstractContextManager[None] = _OPENMP.limit(limits=1)
    return limit


def known_means(features: Floats) -> Floats:
    """Each feature's mean over its finite values, or zero if it has none."""
    known = np.isfinite(features)
    means: Floats = np.sum(features, axis=1, where=known) / known.sum(axis=1).clip(1)
    return means


def beyond_rounding(spreads: Floats, centres: Floats) -> NDArray[np.bool_]:
    """A constant's spread is rounding error, which scaling would blow up into a feature."""
    return spreads > 1e-13 * np.abs(centres)


def train_linear(estimator: Any, features: Floats, outcome: Floats, *, scale: bool) -> Learned:
    """A missing or infinite value takes its feature's mean, and an indicator of its own."""
    known = np.isfinite(features)
    means = known_means(features)
    gappy = np.flatnonzero(~known.all(axis=1))
    design = np.vstack([np.where(known, features, means[:, None]), ~known[gappy]])
    centres, spreads = design.mean(axis=1), design.std(axis=1)
    varies = beyond_rounding(spreads, centres)
    shifts, factors = np.zeros(len(design)), np.ones(len(design))
    if scale:
        shifts, factors = centres, np.divide(1, spreads, out=np.zeros(len(design)), where=varies)
        design -= shifts[:, None]
        design *= factors[:, None]
    line = export(estimator.fit(design.T, outcome)).predictor
    coefficients = line.slopes * factors
    width = len(features)
    fallbacks = coefficients[:width] * means
    fallbacks[gappy] += coefficients[width:]
    explained = (coefficients * spreads) ** 2
    explained[gappy] += explained[width:]
    intercept = line.intercept - float(np.sum(coefficients * shifts))
    predictor = Predictor(intercept, coefficients[:width], fallbacks, Trees.join([]))
    return Learned(predictor, explained[:width])


def train_trees(estimator: Any, features: Floats, outcome: Floats, **options: Any) -> Learned:
    """Where the estimator cannot take a feature's NULLs, they stand in as its largest value."""
    missing = np.isnan(features)
    rows, gaps = len(outcome), missing.sum(axis=1)
    if isinstance(estimator, HistGradientBoostingRegressor):
        design = features.copy()
        # Binning fails on a feature that has no value left in the rows that it samples.
        filled = rows - gaps < min(max(30, rows / 2000), rows / 2)
    else:
        design = features.clip(-LARGEST, LARGEST)
        filled = (gaps > 0) & (not get_tags(estimator).input_tags.allow_nan)
    fills = np.max(design, axis=1, where=~missing, initial=0) + 1
    np.copyto(design, fills[:, None], where=missing & filled[:, None])
    predictor, gains = export(estimator.fit(design.T, outcome, **options))
    trees = predictor.trees
    rerouted = (trees.feature >= 0) & filled[trees.feature]
    missing_left = np.where(rerouted, fills[trees.feature] <= trees.value, trees.missing_left)
    return Learned(replace(predictor, trees=replace(trees, missing_left=missing_left)), gains)


class Ranks(NamedTuple):
    """Splits depend only on order, and ranks keep all of it.

    Given the values, scikit-learn's forests would round timestamps to two minutes, take anything
    within 1e-7 for equal, and refuse infinities.
    """

    values: Floats
    boundaries: list[Floats]  # For each feature, the threshold after each rank.

    @classmethod
    def of(cls, features: Floats) -> "Ranks":
        ranks = cls(np.full(features.shape, np.nan), [])
        for values, feature_ranks in zip(features, ranks.values, strict=True):
            known = ~np.isnan(values)
            distinct, feature_ranks[known] = np.unique(values[known], return_inverse=True)
            ranks.boundaries.append(_between(distinct))
        return ranks

    def restored(self, trees: Trees) -> Trees:
        """Trees that were grown on the ranks, with thresholds for the features themselves."""
        counts = np.array([len(between) for between in self.boundaries])
        splits = np.flatnonzero(trees.feature >= 0)
        feature = trees.feature[splits]
        last_rank_left = np.minimum(trees.value[splits], counts[feature] - 1).astype(np.int64)
        starts, value = counts.cumsum() - counts, trees.value.copy()
        value[splits] = np.concatenate(self.boundaries)[starts[feature] + last_rank_left]
        return replace(trees, value=value)


def train_trees_on_ranks(estimator: Any, features: Floats, outcome: Floats) -> Learned:
    ranks = Ranks.of(features)
    predictor, gains = train_trees(estimator, ranks.values, outcome)
    return Learned(replace(predictor, trees=ranks.restored(predictor.trees)), gains)


def _between(distinct: Floats) -> Floats:
    """A threshold after each sorted value: halfway to the next, and infinity after the last."""
    lower, upper = distinct[:-1], distinct[1:]
    halfway = lower.clip(-LARGEST, LARGEST) / 2 + upper.clip(-LARGEST, LARGEST) / 2
    return np.append(np.where((lower <= halfway) & (halfway < upper), halfway, lower), np.inf)
