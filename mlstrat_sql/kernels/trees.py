"""The compiled loop that walks rows through trees.

Each value is first replaced by its rank among its feature's thresholds. A node then fits in one
64-bit word, and a step is one addition with no branch:

    | slot: 16 bits | left child: 24 bits | MASK - the threshold's rank: 24 bits |

A rank above the threshold's carries into the child, and the right child follows the left. A leaf
is its own left child and never carries. Each feature has two slots, which differ only for a
missing value: it ranks lowest in one and highest in the other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.runtime import compiled, on_all_cores
from mlstrat_sql.learning.trees import INDEX_BITS, Trees

MASK = np.uint64(2**INDEX_BITS - 1)
CHILD_SHIFT = np.uint64(INDEX_BITS)
SLOT_SHIFT = np.uint64(2 * INDEX_BITS)

BLOCK = 2048  # Rows that pass through a tree while it is in the cache.
LANES = 32  # Rows walked side by side, so that their loads overlap.
WORDS_PER_CACHE_LINE = 8
STEPS = 8  # Levels descended before the rows that reached a leaf are set aside.


class PackedTrees(NamedTuple):
    nodes: NDArray[np.uint64]
    leaf_scores: Floats
    roots: NDArray[np.int64]
    used_features: NDArray[np.int64]
    cuts: Floats  # The sorted thresholds of each used feature, end to end.
    cut_starts: NDArray[np.int64]


def pack(trees: Trees) -> PackedTrees:
    splits = np.flatnonzero(trees.feature >= 0)
    splits = splits[np.argsort(trees.feature[splits].astype(np.uint16), kind="stable")]
    used_features, firsts = np.unique(trees.feature[splits], return_index=True)
    nodes = trees.left_children().astype(np.uint64) << CHILD_SHIFT
    cuts = [np.empty(0)]
    for position, members in enumerate(np.split(splits, firsts)[1:]):
        thresholds, ranks = np.unique(trees.value[members], return_inverse=True)
        slots = 2 * position + (trees.missing_left[members] == 0)
        nodes[members] |= slots.astype(np.uint64) << SLOT_SHIFT | MASK - ranks.astype(np.uint64)
        cuts.append(thresholds)
    return PackedTrees(
        nodes=nodes,
        leaf_scores=trees.leaf_scores(),
        roots=trees.roots(),
        used_features=used_features.astype(np.int64),
        cuts=np.concatenate(cuts),
        cut_starts=np.cumsum([len(thresholds) for thresholds in cuts]),
    )


def add_trees(packed: PackedTrees, features: Floats, scores: Floats) -> None:
    """Add every tree's weighted leaf to `scores`. `features` has one row for each feature.

    A unit's leaves are added in the order of the trees, so its score does not depend on its
    batch or on the number of threads.
    """
    features = np.ascontiguousarray(features, dtype=np.float64)

    def add_block(start: int) -> None:
        block = scores[start : start + BLOCK]
        ranks = _ranks(packed, features, start, len(block))
        _walk(packed.nodes, packed.leaf_scores, packed.roots, ranks, block)

    on_all_cores(add_block, range(0, len(scores), BLOCK))


def leaves(packed: PackedTrees, numbers: Floats, features: Floats) -> Iterator[NDArray[np.int64]]:
    """Tree by tree, the number of the leaf that each unit reaches. `numbers` has each node's."""
    units = features.shape[1]
    ranks = _ranks(packed, np.ascontiguousarray(features, dtype=np.float64), 0, units)
    for root in packed.roots[:, None]:
        reached = np.zeros(units)
        _walk(packed.nodes, numbers, root, ranks, reached)
        yield reached.astype(np.int64)


def _ranks(packed: PackedTrees, features: Floats, start: int, rows: int) -> NDArray[np.uint32]:
    ranks = np.zeros((rows, max(2 * len(packed.used_features), 1)), np.uint32)
    _rank(features, start, packed.used_features, packed.cuts, packed.cut_starts, ranks)
    return ranks


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an element to be brought into the cache. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = context.get_value_type(types.voidptr)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        read, into_level_2, as_data = (ir.IntType(32)(flag) for flag in (0, 2, 1))
        call = [address, read, into_level_2, as_data]
        form = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [pointer], form), call)

    return types.void(array, index), generate


# Indices below are unsigned because numba tests every signed index for a negative value.


@compiled
def _rank(
    features: Floats,
    start: int,
    used_features: NDArray[np.int64],
    cuts: Floats,
    cut_starts: NDArray[np.int64],
    ranks: NDArray[np.uint32],
) -> None:
    """Count the thresholds below each value, by a binary search that all rows take in step."""
    rows = len(ranks)
    below = np.empty(rows, np.uint64)
    for position in range(len(used_features)):
        values = features[used_features[position]][start : start + rows]
        thresholds = cuts[cut_starts[position] : cut_starts[position + 1]]
        below[:] = 0
        remaining = len(thresholds)
        while remaining > 1:
            half = np.uint64(remaining // 2)
            for row in range(rows):
                below[row] += half * np.uint64(thresholds[below[row] + half] < values[row])
            remaining -= remaining // 2
        for row in range(rows):
            rank = below[row] + np.uint64(thresholds[below[row]] < values[row])
            ranks[row, 2 * position] = rank  # NaN is above no threshold.
            ranks[row, 2 * position + 1] = MASK if np.isnan(values[row]) else rank


@compiled
def _walk(
    nodes: NDArray[np.uint64],
    leaf_scores: Floats,
    roots: NDArray[np.int64],
    ranks: NDArray[np.uint32],
    scores: Floats,
) -> None:
    rows = len(scores)
    width = np.uint64(ranks.shape[1])
    flat_ranks = ranks.ravel()
    reached = np.empty(rows, np.uint32)
    walking = np.empty(rows + LANES, np.uint32)
    lane_node = np.empty(LANES, np.uint64)
    lane_start = np.empty(LANES, np.uint64)
    for number, root in enumerate(roots):
        tree = nodes[root:]
        upcoming = roots[(number + 1) % len(roots)]
        for row in range(rows):
            reached[row] = 0
            walking[row] = row
        count = rows
        while count:
            for spare in range(count, count + LANES):
                walking[spare] = walking[count - 1]
            kept = np.uint64(0)
            for first in range(0, count, LANES):
                for lane in range(LANES):
                    unit = walking[np.uint64(first + lane)]
                    lane_node[lane] = reached[unit]
                    lane_start[lane] = unit * width
                for _ in range(STEPS):
                    # A forest outgrows the cache, so the next tree is fetched during this one.
                    _prefetch(nodes, upcoming)
                    _prefetch(leaf_scores, upcoming)
                    upcoming += WORDS_PER_CACHE_LINE
                    for lane in range(LANES):
                        word = tree[lane_node[lane]]
                        word += flat_ranks[lane_start[lane] + (word >> SLOT_SHIFT)]
                        lane_node[lane] = word >> CHILD_SHIFT & MASK
                for lane in range(min(LANES, count - first)):
                    unit = walking[np.uint64(first + lane)]
                    reached[unit] = lane_node[lane]
                    walking[kept] = unit
                    kept += np.uint64(tree[lane_node[lane]] & MASK != 0)
            count = int(np.int64(kept))
        tree_scores = leaf_scores[root:]
        for row in range(rows):
            scores[row] += tree_scores[reached[row]]
