"""Regression trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError

# What the kernel's 64-bit node has room for.
INDEX_BITS = 24
MAX_INDEX = 2**INDEX_BITS - 1
MAX_FEATURES = 2**15


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees end to end, each in breadth-first order.

    That order needs no pointers: the children of a tree's k-th split, counting from 0, are its
    nodes 2k + 1 and 2k + 2. A row goes left when its feature is at most the split's value.
    """

    sizes: NDArray[np.int32]  # Nodes in each tree.
    weights: Floats  # What each tree's leaves are multiplied by.
    feature: NDArray[np.int32]  # -1 at a leaf.
    value: Floats  # A split's threshold, or a leaf's prediction.
    missing_left: NDArray[np.uint8]

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        return cls(
            sizes=np.concatenate([np.empty(0, np.int32), *(part.sizes for part in parts)]),
            weights=np.concatenate([np.empty(0), *(part.weights for part in parts)]),
            feature=np.concatenate([np.empty(0, np.int32), *(part.feature for part in parts)]),
            value=np.concatenate([np.empty(0), *(part.value for part in parts)]),
            missing_left=np.concatenate(
                [np.empty(0, np.uint8), *(part.missing_left for part in parts)]
            ),
        )

    def roots(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes, dtype=np.int64) - self.sizes

    def left_children(self) -> NDArray[np.int64]:
        """Each node's left child, counted from its tree's root. A leaf's is the leaf itself."""
        is_split = self.feature >= 0
        earlier_splits: NDArray[np.int64] = np.cumsum(is_split) - is_split
        earlier_splits -= earlier_splits[self.roots()].repeat(self.sizes)
        return np.where(is_split, 2 * earlier_splits + 1, self._positions())

    def leaf_scores(self) -> Floats:
        """What each node adds to the score of a row that ends there, and zero at a split."""
        return np.where(self.feature < 0, self.value, 0) * self.weights.repeat(self.sizes)

    def depth(self) -> int:
        """The most splits on any path."""
        left = self.left_children() + self.roots().repeat(self.sizes)
        level, depth = self.roots(), 0
        while len(splits := level[self.feature[level] >= 0]):
            level, depth = np.concatenate([left[splits], left[splits] + 1]), depth + 1
        return depth

    def validate(self, width: int) -> None:
        """Establish what the kernel assumes: every walk stays in its tree and ends at a leaf."""
        nodes = len(self.feature)
        if (
            len(self.weights) != len(self.sizes)
            or not nodes == len(self.value) == len(self.missing_left) == self.sizes.sum()
            or (self.sizes < 1).any()
        ):
            raise InputError("The trees' arrays differ in length.")
        if ((self.feature < -1) | (self.feature >= width)).any():
            raise InputError("A tree splits on a feature that the model does not have.")
        is_split = self.feature >= 0
        if (
            width > MAX_FEATURES
            or (self.sizes > MAX_INDEX).any()
            or (np.bincount(self.feature[is_split]) > MAX_INDEX).any()
        ):
            raise InputError(
                f"A model has at most {MAX_FEATURES:,} features, and {MAX_INDEX:,} nodes in a tree "
                "or splits on a feature. Use fewer covariates or larger leaves."
            )
        splits_per_tree = np.add.reduceat(is_split, self.roots(), dtype=np.int64)
        points_back = is_split & (self.left_children() <= self._positions())
        if (2 * splits_per_tree + 1 != self.sizes).any() or points_back.any():
            raise InputError("The nodes do not form trees.")
        with np.errstate(all="ignore"):
            is_finite = np.isfinite(self.leaf_scores()).all()
        if not is_finite or np.isnan(self.value).any():
            raise InputError("A tree holds a value that is not a number.")

    def _positions(self) -> NDArray[np.int64]:
        return np.arange(len(self.feature)) - self.roots().repeat(self.sizes)
