"""The one form that every learner is stored in: intercept + line + terms + weighted trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.terms import Terms
from mlstrat_sql.learning.trees import Trees

if TYPE_CHECKING:
    from mlstrat_sql.kernels.trees import PackedTrees


@dataclass(frozen=True, eq=False)
class Predictor:
    intercept: float
    slopes: Floats
    # What a missing or infinite feature adds in place of slope * feature; NaN if unknown.
    fallbacks: Floats
    trees: Trees
    terms: Terms = field(default_factory=Terms.join)

    @classmethod
    def constant(cls, score: float, width: int, **parts: Any) -> "Predictor":
        """A score with no slopes, to which `trees` or `terms` may add."""
        return cls(score, np.zeros(width), np.zeros(width), **{"trees": Trees.join([]), **parts})

    @classmethod
    def weighted(cls, parts: Sequence["Predictor"], weights: Floats) -> "Predictor":
        """The predictor of a weighted sum of scores."""
        kept = [part.rescaled(w, 0) for part, w in zip(parts, weights.tolist(), strict=True) if w]
        zeros = np.zeros(parts[0].width)
        return cls(
            intercept=sum((part.intercept for part in kept), 0.0),
            slopes=sum((part.slopes for part in kept), zeros),
            fallbacks=sum((part.fallbacks for part in kept), zeros),
            trees=Trees.join([part.trees for part in kept]),
            terms=Terms.join([part.terms for part in kept]),
        )

    def __post_init__(self) -> None:
        if len(self.slopes) != len(self.fallbacks):
            raise InputError("The linear part's arrays differ in length.")
        if not (np.isfinite(self.intercept) and np.isfinite(self.slopes).all()):
            raise InputError("The model has a coefficient that is not finite.")
        self.trees.validate(self.width)
        self.terms.validate(self.width)

    @property
    def width(self) -> int:
        return len(self.slopes)

    @property
    def linear_features(self) -> list[int]:
        """The features that have a slope or a fallback, in the order in which they are added."""
        return np.flatnonzero((self.slopes != 0) | (self.fallbacks != 0)).tolist()

    def used_features(self) -> NDArray[np.bool_]:
        """For each feature, whether the score depends on it."""
        used = np.zeros(self.width, np.bool_)
        used[self.linear_features] = used[self.terms.factors.source] = True
        used[self.trees.feature[self.trees.feature >= 0]] = True
        return used

    def predict(self, features: Floats) -> Floats:
        """Scores for the columns of `features`, which has one row for each feature."""
        if len(features) != self.width:
            raise ValueError(f"Expected {self.width} features, not {len(features)}.")
        scores = np.full(features.shape[1], self.intercept, dtype=np.float64)
        # Term by term, because a matrix product's rounding depends on the batch.
        with np.errstate(invalid="ignore", over="ignore"):
            for index in self.linear_features:
                values = features[index]
                terms = self.slopes[index] * values
                scores += np.where(np.isfinite(values), terms, self.fallbacks[index])
        if len(self.terms):
            from mlstrat_sql.kernels.terms import add_terms

            add_terms(self.terms, features, scores)
        if len(self.trees.sizes):
            from mlstrat_sql.kernels.trees import add_trees

            add_trees(self._packed, features, scores)
        return scores

    def leaves(self, features: Floats) -> Iterator[NDArray[np.int64]]:
        from mlstrat_sql.kernels.trees import leaves

        return leaves(self._packed, self._node_numbers, features)

    def rescaled(self, scale: float, shift: float) -> "Predictor":
        """The predictor of scale * score + shift."""
        return Predictor(
            intercept=self.intercept * scale + shift,
            slopes=self.slopes * scale,
            fallbacks=self.fallbacks * scale,
            trees=replace(self.trees, weights=self.trees.weights * scale),
            terms=self.terms.rescaled(scale),
        )

    @cached_property
    def _packed(self) -> "PackedTrees":
        from mlstrat_sql.kernels.trees import pack

        return pack(self.trees)

    @cached_property
    def _node_numbers(self) -> Floats:
        return np.arange(len(self._packed.nodes), dtype=np.float64)
