"""Sums randomization draws: the compiled form of macros/analysis/randomization/draws.sql.

A draw is a row of TERMS, added up over the blocks. Each is listed, shuffled or tossed, by its size.
"""

from collections.abc import Callable, Sequence
from math import comb
from typing import TypeVar

import numpy as np

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.kernels.draws.listed import MOST_LISTED, draw_listed, fill_bundle
from mlstrat_sql.kernels.draws.shuffled import draw_shuffled
from mlstrat_sql.kernels.draws.streams import random_bits
from mlstrat_sql.kernels.draws.terms import TERMS, Blocks, block_sums, observed
from mlstrat_sql.kernels.draws.tossed import WORD, coin, settle, toss
from mlstrat_sql.kernels.runtime import on_all_cores

__all__ = ["TERMS", "Blocks", "enumerate_draws", "observed", "sample_draws"]

Task = TypeVar("Task")

# Of the smaller arm, whose units are all that a shuffle visits.
FEWEST_TOSSED = 2048
LEAST_TOSSED_SHARE = 0.04
# The work is cut up the same way on any number of cores, so a seed gives the same sums.
BLOCKS_PER_TASK = 2048
WORDS_PER_TASK = 64
SHUFFLED_UNITS_PER_TASK = 1 << 24
DRAWS_PER_TASK = 1024
TASKS_AT_ONCE = 16


def enumerate_draws(blocks: Blocks) -> Floats:
    """Every assignment that the design allows."""
    splits = _count_splits(blocks)
    table = np.empty((int(splits.prod()), len(TERMS)))
    fill_bundle(blocks, np.arange(len(splits)), splits, table, np.empty_like(table))
    return table


def sample_draws(blocks: Blocks, draws: int, seed: int) -> Floats:
    splits = _count_splits(blocks)
    key = np.uint64(seed)
    is_listed = splits <= MOST_LISTED
    is_tossed = blocks.k >= np.maximum(FEWEST_TOSSED, LEAST_TOSSED_SHARE * blocks.n)
    total = np.zeros((draws, len(TERMS)))

    listed = np.flatnonzero(is_listed)
    _add_up(
        lambda first: draw_listed(blocks, listed[first:][:BLOCKS_PER_TASK], splits, draws, key),
        range(0, len(listed), BLOCKS_PER_TASK),
        total,
    )
    if len(large := np.flatnonzero(~is_listed & ~is_tossed)):
        step = max(1, min(DRAWS_PER_TASK, SHUFFLED_UNITS_PER_TASK // int(blocks.k[large].sum())))
        on_all_cores(
            lambda first: draw_shuffled(blocks, large, first, key, total[first : first + step]),
            range(0, draws, step),
        )
    for block in np.flatnonzero(is_tossed).tolist():
        _add_tossed(blocks, block, np.uint64(random_bits(key, block)), total)
    return total


def _add_tossed(blocks: Blocks, block: int, stream: np.uint64, total: Floats) -> None:
    n, k, share = int(blocks.n[block]), int(blocks.k[block]), blocks.signed_share[block]
    values, draws = blocks.values[blocks.start[block] :][:n], len(total)
    tossing, whole, tossed = (stream, *coin(n, k)), block_sums(values), np.zeros((draws, 6))
    _add_up(
        lambda word: toss(values[word * WORD :][: WORDS_PER_TASK * WORD], word, draws, *tossing),
        range(0, -(-n // WORD), WORDS_PER_TASK),
        tossed,
    )

    def settle_from(first: int) -> None:
        rows = slice(first, first + DRAWS_PER_TASK)
        settle(values, whole, k, share, tossed[rows], first, *tossing, total[rows])

    on_all_cores(settle_from, range(0, draws, DRAWS_PER_TASK))


def _add_up(work: Callable[[Task], Floats], tasks: Sequence[Task], total: Floats) -> None:
    """A few tasks at a time, so that memory does not grow with units times draws."""
    for first in range(0, len(tasks), TASKS_AT_ONCE):
        for part in on_all_cores(work, tasks[first : first + TASKS_AT_ONCE]):
            total += part


def _count_splits(blocks: Blocks) -> Integers:
    """Exact for every block that can be listed or enumerated, and capped beyond."""
    shapes, shape = np.unique(blocks.n * 16 + np.minimum(blocks.k, 15), return_inverse=True)
    counts = [min(comb(*divmod(int(code), 16)), 2**31) for code in shapes]
    return np.array(counts)[shape]
