"""Blocks with few splits, bundled into tables of their combinations: one lookup draws several."""

import numpy as np

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.kernels.draws.streams import random_bits
from mlstrat_sql.kernels.draws.terms import Blocks, add_terms, block_sums, plus
from mlstrat_sql.kernels.runtime import compiled

MOST_LISTED = 1024  # Splits of one block.
MOST_BUNDLED = 256  # Entries of one table. Four of them fit the first-level cache.
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


@compiled
def _list_splits(values: Floats, k: int, share: float, out: Floats) -> None:
    n, whole = len(values), block_sums(values)
    members = np.arange(k)
    out[:] = 0.0
    for split in range(len(out)):
        part = (0.0, 0.0, 0.0, 0.0, 0.0)
        for unit in members:
            part = plus(part, values[unit, 0], values[unit, 1])
        add_terms(out, split, part, whole, n, k, share)
        last = k - 1
        while last > 0 and members[last] == n - k + last:
            last -= 1
        members[last] += 1
        for later in range(last + 1, k):
            members[later] = members[later - 1] + 1


@compiled
def fill_bundle(
    blocks: Blocks, bundle: Integers, splits: Integers, table: Floats, scratch: Floats
) -> None:
    """Every combination of these blocks' splits."""
    table[0] = 0.0
    entries = 1
    for b in bundle:
        values = blocks.values[blocks.start[b] : blocks.start[b] + blocks.n[b]]
        _list_splits(values, blocks.k[b], blocks.signed_share[b], scratch[: splits[b]])
        for split in range(splits[b] - 1, -1, -1):  # Split 0 overwrites the entries so far.
            for entry in range(entries):
                for term in range(5):
                    table[split * entries + entry, term] = table[entry, term] + scratch[split, term]
        entries *= splits[b]


@compiled
def draw_listed(
    blocks: Blocks, listed: Integers, splits: Integers, draws: int, key: np.uint64
) -> Floats:
    """Four tables at a time, each pair indexed from one half of a random number."""
    out = np.zeros((draws, 5))
    tables, scratch = np.zeros((4, MOST_LISTED, 5)), np.empty((MOST_LISTED, 5))
    sizes = np.empty(4, np.uint64)
    end = 0
    while end < len(listed):
        stream = random_bits(key, listed[end])
        for table in range(4):
            first, entries = end, 1
            while end < len(listed) and (
                end == first or entries * splits[listed[end]] <= MOST_BUNDLED
            ):
                entries *= splits[listed[end]]
                end += 1
            fill_bundle(blocks, listed[first:end], splits, tables[table], scratch)
            sizes[table] = entries
        size_a, size_b, size_c, size_d = sizes[0], sizes[1], sizes[2], sizes[3]
        for draw in range(draws):
            bits = random_bits(stream, draw)
            high, low = (bits >> _HALF) * size_a, (bits & _LOW) * size_c
            a, b = high >> _HALF, ((high & _LOW) * size_b) >> _HALF
            c, d = low >> _HALF, ((low & _LOW) * size_d) >> _HALF
            for term in range(5):
                out[draw, term] += (tables[0, a, term] + tables[1, b, term]) + (
                    tables[2, c, term] + tables[3, d, term]
                )
    return out
