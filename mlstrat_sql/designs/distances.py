"""How far apart two units are, for each design that matches them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import Covariate, describe, encode
from mlstrat_sql.learning.model import Model
from mlstrat_sql.series import unnamed

SINGULAR = 1e-10  # The least eigenvalue of a correlation matrix that counts as zero.
MOST_LEVELS = 1000
MOST_CELLS = 200_000_000  # Units times features.
LEAVES_AT_ONCE = 2**21  # Units times trees, which bounds the memory that proximity takes.


class Space(NamedTuple):
    """`points` place the units, a row each. `costs` gives a matrix for any few of them."""

    points: Floats
    costs: Callable[[Integers], Floats]


def averaging(cluster: Integers) -> Any:
    """A sparse matrix that takes the rows of members to the means of their clusters."""
    shares = 1 / np.bincount(cluster)[cluster]
    return sparse.csr_array((shares, (cluster, np.arange(len(cluster)))))


def coordinates(columns: Sequence[pl.Series]) -> Floats:
    """A row of numbers for each unit. Text becomes indicators, and a NULL takes the mean."""
    covariates = [_with_every_level(*pair) for pair in zip(describe(columns), columns, strict=True)]
    if (width := sum(covariate.width for covariate in covariates)) * len(columns[0]) > MOST_CELLS:
        raise InputError(
            f"{len(columns[0]):,} units with {width:,} numbers each are too many to match. "
            "Match on fewer columns, or rank on a model of them."
        )
    parts = [np.empty((0, len(columns[0])))]
    for covariate, column in zip(covariates, columns, strict=True):
        values = encode([covariate], [column])
        if (np.abs(values) > 1e100).any():
            raise InputError(
                f"{column.name} is infinite or beyond 1e100 in some rows, which leaves no distance "
                "to match on. Replace those values."
            )
        if covariate.kind == "text" and values.any(axis=0).all():
            values = values[1:]  # The other indicators imply this one.
        parts.append(np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values))
    return np.vstack(parts).T


def _with_every_level(covariate: Covariate, column: pl.Series) -> Covariate:
    """A model may pool the rarer texts, but to matching they would all look alike."""
    if covariate.kind != "text":
        return covariate
    texts = unnamed(column).cast(pl.String)
    repeated = texts.filter(texts.is_duplicated()).unique().sort(nulls_last=True)
    if len(repeated) > MOST_LEVELS:
        raise InputError(
            f"{column.name} has {len(repeated):,} values that repeat, and matching takes "
            f"{MOST_LEVELS:,}. Give it as within instead, or leave it out."
        )
    return replace(covariate, levels=tuple(repeated))


def whitened(points: Floats) -> Floats:
    """Points whose Euclidean distance is the Mahalanobis distance of the given ones.

    Where the covariance is singular they are only standardised. So they are where there is just
    one point more than columns, since all Mahalanobis distances are then equal.
    """
    spread = points.std(axis=0)
    varies = spread > 1e-13 * np.abs(points).max(axis=0)
    if not varies.any():
        return np.zeros((len(points), 1))
    standard = (points - points.mean(axis=0))[:, varies] / spread[varies]
    if standard.shape[1] < len(points) - 1:
        scales, axes = np.linalg.eigh(standard.T @ standard / len(points))
        if scales[0] > SINGULAR:
            # The symmetric root is the one that no choice of signs or axes can change.
            standard = standard @ (axes / np.sqrt(scales) @ axes.T)
    return np.asarray(standard.round(9))


def mahalanobis(points: Floats) -> Space:
    placed = whitened(points)
    return Space(placed, lambda units: squareform(pdist(placed[units])))


def kmeans(points: Floats) -> Space:
    """In blocks of one size, the squared distances of pairs add up to the k-means objective."""
    placed = np.column_stack([points - points.mean(axis=0), np.zeros(len(points))])
    placed /= np.abs(placed).max() or 1
    return Space(placed, lambda units: squareform(pdist(placed[units], "sqeuclidean")))


def proximity(model: Model, columns: Sequence[pl.Series], scores: Floats, means: Any) -> Space:
    """The number of trees that part two units, or its mean over the members of two clusters.

    Many pairs share no leaf, so the gap between their scores breaks ties.
    """
    if not model.has_trees:
        raise InputError(
            f"Proximity is measured in trees, and this {model.learner} model has none. "
            "Fit it with learner='forest'."
        )
    points = (means @ scores)[:, None] / (np.ptp(scores) or 1)

    def costs(units: Integers) -> Floats:
        shares = means[units]
        members = np.unique(shares.indices)
        shares, apart = shares[:, members], np.zeros((len(units), len(units)))
        trees = model.leaves([column.gather(members) for column in columns])
        while leaves := list(islice(trees, LEAVES_AT_ONCE // len(members) + 1)):
            in_leaf = shares @ _indicators(np.column_stack(leaves))
            apart += len(leaves) - (in_leaf @ in_leaf.T).toarray()
        apart += np.abs(points[units] - points[units].T) / 100
        return apart

    return Space(points, costs)


def _indicators(leaves: Integers) -> Any:
    """A sparse matrix with a row for each of those of `leaves`, and a column for each one met."""
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    columns = np.unique(leaves.ravel(), return_inverse=True)[1]
    return sparse.csr_array((np.ones(leaves.size), columns, starts))
