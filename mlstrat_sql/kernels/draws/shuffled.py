"""Blocks with too many splits to list, and few enough units to stay in the cache."""

import numpy as np

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.kernels.draws.streams import random_below, random_bits
from mlstrat_sql.kernels.draws.terms import Blocks, add_terms, block_sums, plus
from mlstrat_sql.kernels.runtime import compiled


@compiled
def draw_shuffled(
    blocks: Blocks, large: Integers, first_draw: int, key: np.uint64, out: Floats
) -> None:
    """The first k steps of a Fisher-Yates shuffle, each draw starting where the last one ended."""
    for b in large:
        n, k = blocks.n[b], blocks.k[b]
        values = blocks.values[blocks.start[b] : blocks.start[b] + n].copy()
        whole, block_stream = block_sums(values), random_bits(key, b)
        for draw in range(len(out)):
            stream = random_bits(block_stream, first_draw + draw)
            part = (0.0, 0.0, 0.0, 0.0, 0.0)
            for step in range(k):
                pick = np.uint64(step + random_below(stream, step, n - step))
                y, z = values[pick, 0], values[pick, 1]
                values[pick, 0], values[pick, 1] = values[step, 0], values[step, 1]
                values[step, 0], values[step, 1] = y, z
                part = plus(part, y, z)
            add_terms(out, draw, part, whole, n, k, blocks.signed_share[b])
