"""Cuts a set of units into blocks of one size, whose members lie close together."""

from collections.abc import Iterator

import numpy as np
import rustworkx

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.designs.distances import Space
from mlstrat_sql.kernels.blocks import exchange, nearest_neighbours
from mlstrat_sql.kernels.runtime import on_all_cores

MOST_MATCHED_EXACTLY = 500  # Units in the cohort. The time grows with their cube.
LARGEST_BLOCK = 1000
CELL = 2048  # Units that are compared with each other, all against all.
MOST_STARTS, PAIRS_SEARCHED = 64, 2**23  # A small cohort can afford more than one start.
COST_LEVELS = 2**32


def match(space: Space, groups: list[Integers], size: int) -> Integers:
    """The block of each unit of `space`. No block spans two `groups`, which list their units.

    One block in each group takes its leftovers.
    """
    is_exact = size == 2 and len(space.points) <= MOST_MATCHED_EXACTLY

    def blocks_in(cell: Integers) -> Integers:
        if len(cell) < 2 * size:
            return np.zeros(len(cell), np.int64)
        costs = _whole(space.costs(cell))
        if is_exact:
            return _optimal_pairs(costs)
        starts = min(MOST_STARTS, PAIRS_SEARCHED // (len(cell) * len(space.points)))
        return _searched(costs, size, starts)

    cells = [cell for group in groups for cell in _cells(space.points, group, size)]
    blocks, formed = np.empty(len(space.points), np.int64), 0
    for cell, block in zip(cells, on_all_cores(blocks_in, cells), strict=True):
        blocks[cell] = formed + block
        formed += len(cell)
    return blocks


def _cells(points: Floats, units: Integers, size: int) -> Iterator[Integers]:
    """Halves the units along their widest coordinate until each part is small, as a k-d tree does.

    Cuts fall between whole blocks, so only one cell has leftovers.
    """
    if len(units) <= CELL:
        yield units
        return
    own = points[units]
    ordered = units[np.argsort(own[:, own.var(axis=0).round(9).argmax()], kind="stable")]
    for half in np.split(ordered, [len(units) // size // 2 * size]):
        yield from _cells(points, half, size)


def _whole(costs: Floats) -> Integers:
    np.fill_diagonal(costs, 0)
    costs *= COST_LEVELS / (costs.max() or 1)
    whole = np.rint(costs, out=costs).astype(np.int64)
    return np.minimum(whole, whole.T)


def _searched(costs: Integers, size: int, starts: int) -> Integers:
    """The best of several searches. In the first, the remotest units choose first."""
    # Unlike NumPy's newer generators, RandomState promises the same stream in every release.
    random = np.random.RandomState(0)
    orders = [np.argsort(-costs.sum(axis=1), kind="stable")]
    orders += [random.permutation(len(costs)) for _ in range(starts - 1)]
    found = [nearest_neighbours(costs, size, order) for order in orders]
    totals = [exchange(costs, block) for block in found]
    return found[np.argmin(totals)]


def _optimal_pairs(costs: Integers) -> Integers:
    """Edmonds' algorithm. Of an odd number, the unit that it leaves out joins its nearest pair."""
    closeness = (COST_LEVELS + 1 - costs).astype(np.float64)
    np.fill_diagonal(closeness, 0)  # Which stands for no edge.
    graph = rustworkx.PyGraph.from_adjacency_matrix(closeness)
    matched = rustworkx.max_weight_matching(graph, max_cardinality=True, weight_fn=int)
    pairs = np.array(sorted(map(sorted, matched)))
    block = np.full(len(costs), -1)
    block[pairs] = np.arange(len(pairs))[:, None]
    for unit in np.flatnonzero(block < 0):
        block[unit] = costs[unit, pairs].sum(axis=1).argmin()
    return block
