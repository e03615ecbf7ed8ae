"""Sums randomization draws: the compiled form of macros/analysis/randomization/draws.sql.

A draw is a row of TERMS, added up over the blocks. Blocks with few splits are bundled into tables
of all their combinations, so one lookup draws several blocks. Larger blocks are shuffled.
"""

from math import comb
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.kernels.runtime import compiled, on_all_cores

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

TERMS = ["dy", "dz", "cyy", "cyz", "czz"]
MOST_LISTED = 1024  # Splits of one block.
MOST_BUNDLED = 256  # Entries of one table. Four of them fit the first-level cache.
# The work is cut up the same way on any number of cores, so a seed gives the same sums.
BLOCKS_PER_TASK = 2048
TASKS_AT_ONCE = 16
SHUFFLED_UNITS_PER_TASK = 1 << 24


class Blocks(NamedTuple):
    """Units in block order, and for each block the size `k` of its smaller arm."""

    values: Floats  # y and z for each unit.
    in_smaller_arm: NDArray[np.bool_]
    start: Integers
    n: Integers
    k: Integers
    signed_share: Floats  # Negative where the smaller arm is the control.

    @classmethod
    def of(
        cls, y: Floats, z: Floats, treated: Integers, share: Floats, is_first: NDArray[np.bool_]
    ) -> Self:
        start = np.flatnonzero(is_first)
        n = np.diff(start, append=len(y))
        n1 = np.add.reduceat(treated.astype(np.int64), start)
        treated_is_smaller = 2 * n1 <= n
        return cls(
            np.column_stack([y, z]),
            np.repeat(treated_is_smaller, n) == treated,
            start,
            n,
            np.minimum(n1, n - n1),
            np.where(treated_is_smaller, share[start], -share[start]),
        )


def enumerate_draws(blocks: Blocks) -> Floats:
    """Every assignment that the design allows."""
    splits = _count_splits(blocks)
    table = np.empty((int(splits.prod()), len(TERMS)))
    _fill_bundle(blocks, np.arange(len(splits)), splits, table, np.empty_like(table))
    return table


def sample_draws(blocks: Blocks, draws: int, seed: int) -> Floats:
    splits = _count_splits(blocks)
    key = np.uint64(seed)
    total = np.zeros((draws, len(TERMS)))

    listed = np.flatnonzero(splits <= MOST_LISTED)
    tasks = [listed[i : i + BLOCKS_PER_TASK] for i in range(0, len(listed), BLOCKS_PER_TASK)]
    for i in range(0, len(tasks), TASKS_AT_ONCE):
        for part in on_all_cores(
            lambda task: _draw_listed(blocks, task, splits, draws, key),
            tasks[i : i + TASKS_AT_ONCE],
        ):
            total += part

    if len(large := np.flatnonzero(splits > MOST_LISTED)):
        step = max(1, min(1024, SHUFFLED_UNITS_PER_TASK // int(blocks.k[large].sum())))
        on_all_cores(
            lambda first: _draw_shuffled(blocks, large, first, key, total[first : first + step]),
            range(0, draws, step),
        )
    return total


def _count_splits(blocks: Blocks) -> Integers:
    """Exact for every block that can be listed or enumerated, and capped beyond."""
    shapes, shape = np.unique(blocks.n * 16 + np.minimum(blocks.k, 15), return_inverse=True)
    counts = [min(comb(*divmod(int(code), 16)), 2**31) for code in shapes]
    return np.array(counts)[shape]


Sums = tuple[float, float, float, float, float]


@compiled
def _plus(sums: Sums, y: float, z: float) -> Sums:
    return sums[0] + y, sums[1] + z, sums[2] + y * y, sums[3] + y * z, sums[4] + z * z


@compiled
def _block_sums(values: Floats) -> Sums:
    sums = (0.0, 0.0, 0.0, 0.0, 0.0)
    for unit in range(len(values)):
        sums = _plus(sums, values[unit, 0], values[unit, 1])
    return sums


@compiled
def _add_terms(
    out: Floats, row: int, part: Sums, whole: Sums, n: int, k: int, share: float
) -> None:
    """Add the terms of the split whose smaller arm has the sums `part`."""
    y, z, yy, yz, zz = part
    m = n - k
    other_y, other_z = whole[0] - y, whole[1] - z
    dy, dz = share * (y / k - other_y / m), share * (z / k - other_z / m)
    out[row, 0] += dy
    out[row, 1] += dz
    if k == 1:
        out[row, 2] += dy * dy
        out[row, 3] += dy * dz
        out[row, 4] += dz * dz
        return
    own, other = share * share / (k * (k - 1)), share * share / (m * (m - 1))
    out[row, 2] += own * (yy - y * y / k) + other * (whole[2] - yy - other_y * other_y / m)
    out[row, 3] += own * (yz - y * z / k) + other * (whole[3] - yz - other_y * other_z / m)
    out[row, 4] += own * (zz - z * z / k) + other * (whole[4] - zz - other_z * other_z / m)


@compiled
def observed(blocks: Blocks) -> Floats:
    out = np.zeros((1, 5))
    for b in range(len(blocks.n)):
        start, n = blocks.start[b], blocks.n[b]
        part = (0.0, 0.0, 0.0, 0.0, 0.0)
        for unit in range(start, start + n):
            if blocks.in_smaller_arm[unit]:
                part = _plus(part, blocks.values[unit, 0], blocks.values[unit, 1])
        whole = _block_sums(blocks.values[start : start + n])
        _add_terms(out, 0, part, whole, n, blocks.k[b], blocks.signed_share[b])
    return out


@compiled
def _list_splits(values: Floats, k: int, share: float, out: Floats) -> None:
    n, whole = len(values), _block_sums(values)
    members = np.arange(k)
    out[:] = 0.0
    for split in range(len(out)):
        part = (0.0, 0.0, 0.0, 0.0, 0.0)
        for unit in members:
            part = _plus(part, values[unit, 0], values[unit, 1])
        _add_terms(out, split, part, whole, n, k, share)
        last = k - 1
        while last > 0 and members[last] == n - k + last:
            last -= 1
        members[last] += 1
        for later in range(last + 1, k):
            members[later] = members[later - 1] + 1


@compiled
def _fill_bundle(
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


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


@compiled
def _random(stream: np.uint64, position: int) -> np.uint64:
    """SplitMix64: any position of a stream, without the ones before it."""
    bits = stream + _GOLDEN * np.uint64(position + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def _draw_listed(
    blocks: Blocks, listed: Integers, splits: Integers, draws: int, key: np.uint64
) -> Floats:
    """Four tables at a time, each pair indexed from one half of a random number."""
    out = np.zeros((draws, 5))
    tables, scratch = np.zeros((4, MOST_LISTED, 5)), np.empty((MOST_LISTED, 5))
    sizes = np.empty(4, np.uint64)
    end = 0
    while end < len(listed):
        stream = _random(key, listed[end])
        for table in range(4):
            first, entries = end, 1
            while end < len(listed) and (
                end == first or entries * splits[listed[end]] <= MOST_BUNDLED
            ):
                entries *= splits[listed[end]]
                end += 1
            _fill_bundle(blocks, listed[first:end], splits, tables[table], scratch)
            sizes[table] = entries
        size_a, size_b, size_c, size_d = sizes[0], sizes[1], sizes[2], sizes[3]
        for draw in range(draws):
            bits = _random(stream, draw)
            high, low = (bits >> _HALF) * size_a, (bits & _LOW) * size_c
            a, b = high >> _HALF, ((high & _LOW) * size_b) >> _HALF
            c, d = low >> _HALF, ((low & _LOW) * size_d) >> _HALF
            for term in range(5):
                out[draw, term] += (tables[0, a, term] + tables[1, b, term]) + (
                    tables[2, c, term] + tables[3, d, term]
                )
    return out


@compiled
def _draw_shuffled(
    blocks: Blocks, large: Integers, first_draw: int, key: np.uint64, out: Floats
) -> None:
    """The first k steps of a Fisher-Yates shuffle, each draw starting where the last one ended."""
    for b in large:
        n, k = blocks.n[b], blocks.k[b]
        values = blocks.values[blocks.start[b] : blocks.start[b] + n].copy()
        whole, block_stream = _block_sums(values), _random(key, b)
        for draw in range(len(out)):
            stream = _random(block_stream, first_draw + draw)
            part = (0.0, 0.0, 0.0, 0.0, 0.0)
            for step in range(k):
                fraction = np.int64(_random(stream, step) >> np.uint64(11)) * 2.0**-53
                pick = np.uint64(step + np.int64(fraction * (n - step)))
                y, z = values[pick, 0], values[pick, 1]
                values[pick, 0], values[pick, 1] = values[step, 0], values[step, 1]
                values[step, 0], values[step, 1] = y, z
                part = _plus(part, y, z)
            _add_terms(out, draw, part, whole, n, k, blocks.signed_share[b])
