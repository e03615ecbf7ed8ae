"""Huge blocks, where a shuffle would wait on memory at every step.

Each unit tosses a coin for the smaller arm, and a table gives the sums of eight tosses at once.
Random units then change sides until the arm has its size. Nothing tells units apart, so every split
is equally likely.
"""

import numpy as np

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.draws.streams import random_below, random_bits
from mlstrat_sql.kernels.draws.terms import add_terms, plus
from mlstrat_sql.kernels.runtime import compiled

WORD = 64  # Units that toss together.
_BYTE = np.uint64(255)


def coin(n: int, k: int) -> tuple[int, int]:
    """A chance near k/n, as heads over 2 ** digits. Each digit costs a random number for each word,
    and each unit that must change sides about as much as twenty.
    """

    def cost(digits: int) -> float:
        return digits / WORD + 20 * (k / n - (k << digits) // n / (1 << digits))

    digits = min(range(1, 17), key=cost)
    return (k << digits) // n, digits


@compiled
def _tosses(stream: np.uint64, word: int, draw: int, heads: int, digits: int) -> np.uint64:
    """Bits that are each 1 with the coin's chance, built from its lowest binary digit up."""
    word_stream, bits = random_bits(stream, word + 1), np.uint64(0)
    for digit in range(digits):
        fair = random_bits(word_stream, draw * digits + digit)
        bits = bits | fair if (heads >> digit) & 1 else bits & fair
    return bits


@compiled
def toss(
    values: Floats, first_word: int, draws: int, stream: np.uint64, heads: int, digits: int
) -> Floats:
    """For each draw, the five sums and the count of the units that came up heads."""
    out, tables = np.zeros((draws, 6)), np.zeros((8, 256, 6))
    for start in range(0, len(values), WORD):
        for place in range(WORD):
            table, entries, unit = place // 8, 1 << place % 8, start + place
            is_unit = unit < len(values)
            y, z = (values[unit, 0], values[unit, 1]) if is_unit else (0.0, 0.0)
            added = (y, z, y * y, y * z, z * z, 1.0 if is_unit else 0.0)
            for entry in range(entries):
                for term in range(6):
                    tables[table, entries + entry, term] = tables[table, entry, term] + added[term]
        for draw in range(draws):
            bits = _tosses(stream, first_word + start // WORD, draw, heads, digits)
            y = z = yy = yz = zz = count = 0.0
            for table in range(8):
                row = tables[table, (bits >> np.uint64(8 * table)) & _BYTE]
                y, z, yy, yz = y + row[0], z + row[1], yy + row[2], yz + row[3]
                zz, count = zz + row[4], count + row[5]
            for term, value in enumerate((y, z, yy, yz, zz, count)):
                out[draw, term] += value
    return out


@compiled
def settle(
    values: Floats,
    whole: tuple[float, float, float, float, float],
    k: int,
    share: float,
    tossed: Floats,
    first_draw: int,
    stream: np.uint64,
    heads: int,
    digits: int,
    out: Floats,
) -> None:
    """Bring each draw's heads to k, and add its terms."""
    n, picks = len(values), random_bits(stream, 0)
    moved, is_moved = np.empty(int(np.abs(tossed[:, 5] - k).max()), np.int64), np.zeros(n, np.bool_)
    for row in range(len(out)):
        draw, surplus = first_draw + row, int(tossed[row, 5]) - k
        pick_stream, tries, count = random_bits(picks, draw), 0, 0
        change = (0.0, 0.0, 0.0, 0.0, 0.0)
        while count < abs(surplus):
            unit = random_below(pick_stream, tries, n)
            tries += 1
            bits = _tosses(stream, unit // WORD, draw, heads, digits)
            is_heads = (bits >> np.uint64(unit % WORD)) & np.uint64(1) != 0
            if is_heads == (surplus > 0) and not is_moved[unit]:
                is_moved[unit], moved[count] = True, unit
                count += 1
        for unit in moved[:count]:
            is_moved[unit] = False
            change = plus(change, values[unit, 0], values[unit, 1])
        sign, sums = -1.0 if surplus > 0 else 1.0, tossed[row]
        part = (
            sums[0] + sign * change[0],
            sums[1] + sign * change[1],
            sums[2] + sign * change[2],
            sums[3] + sign * change[3],
            sums[4] + sign * change[4],
        )
        add_terms(out, row, part, whole, n, k, share)
