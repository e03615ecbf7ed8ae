"""The compiled loops that gather units into blocks of one size, from the costs of their pairs.

Costs are whole numbers, so that no rounding decides a tie and every search ends.
"""

import numpy as np

from mlstrat_sql.arrays import Integers
from mlstrat_sql.kernels.runtime import compiled


@compiled
def nearest_neighbours(costs: Integers, size: int, order: Integers) -> Integers:
    """Each unit's block. The next free unit in `order` starts a block, and draws in its nearest.

    The last block takes the leftovers.
    """
    count = len(costs)
    last = count // size - 1
    block = np.full(count, last)
    number = 0
    for first in order:
        if number == last:
            break
        if block[first] != last:
            continue
        block[first] = number
        to_members = costs[first].copy()
        for _ in range(size - 1):
            nearest = -1
            for unit in range(count):
                if block[unit] == last and (nearest < 0 or to_members[unit] < to_members[nearest]):
                    nearest = unit
            block[nearest] = number
            to_members += costs[nearest]
        number += 1
    return block


@compiled
def exchange(costs: Integers, block: Integers) -> int:
    """Swap units between blocks until no swap lowers the total cost within them, and give that."""
    count = len(costs)
    # Plain loops, since assigning an array to a row takes numba two seconds to compile.
    last = 0
    for unit in range(count):
        last = max(last, block[unit])
    to_block, at_home = np.zeros((last + 1, count), np.int64), np.empty(count, np.int64)
    for unit in range(count):
        for other in range(count):
            to_block[block[unit], other] += costs[unit, other]
    for unit in range(count):
        at_home[unit] = to_block[block[unit], unit]
    is_improving = True
    while is_improving:
        is_improving = False
        for unit in range(count):
            own, abroad = block[unit], to_block[:, unit].copy()
            partner, best = unit, 0
            for other in range(count):
                after = abroad[block[other]] + to_block[own, other] - 2 * costs[unit, other]
                gain = at_home[unit] + at_home[other] - after
                if gain > best and block[other] != own:
                    partner, best = other, gain
            if partner == unit:
                continue
            is_improving = True
            theirs = block[partner]
            block[unit], block[partner] = theirs, own
            for other in range(count):
                change = costs[partner, other] - costs[unit, other]
                to_block[own, other] += change
                to_block[theirs, other] -= change
                at_home[other] = to_block[block[other], other]
    return int(at_home.sum())
