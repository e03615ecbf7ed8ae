"""What a split of a block adds to a draw."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.kernels.runtime import compiled

TERMS = ["dy", "dz", "cyy", "cyz", "czz"]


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


Sums = tuple[float, float, float, float, float]


@compiled
def plus(sums: Sums, y: float, z: float) -> Sums:
    return sums[0] + y, sums[1] + z, sums[2] + y * y, sums[3] + y * z, sums[4] + z * z


@compiled
def block_sums(values: Floats) -> Sums:
    sums = (0.0, 0.0, 0.0, 0.0, 0.0)
    for unit in range(len(values)):
        sums = plus(sums, values[unit, 0], values[unit, 1])
    return sums


@compiled
def add_terms(out: Floats, row: int, part: Sums, whole: Sums, n: int, k: int, share: float) -> None:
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
                part = plus(part, blocks.values[unit, 0], blocks.values[unit, 1])
        whole = block_sums(blocks.values[start : start + n])
        add_terms(out, 0, part, whole, n, blocks.k[b], blocks.signed_share[b])
    return out
