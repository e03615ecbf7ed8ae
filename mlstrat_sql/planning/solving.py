"""Finds the detectable effect, or the size of the cohort, that gives a wanted power."""

from collections.abc import Sequence
from math import ceil, copysign, inf, sqrt

from mlstrat_sql.errors import InputError
from mlstrat_sql.planning.rehearsal import Rehearsal

MOST_UNITS = 10**12
FIRST_GUESS = 1000
CLOSE_ENOUGH = 0.02  # Of the size or the effect, which is about the rehearsals' own error.
MOST_TRIALS = 12
# The first guesses at a size trust that the variance falls as one over it. The rest must gain.
TRUSTED_GUESSES, MOST_GUESSES = 4, 60


def detectable_effect(
    rehearsal: Rehearsal, units: int, arm: int, power: float, start: float = 0.0
) -> float:
    """The smallest effect with the sign of `start`. It is infinite if none is possible."""
    sign = copysign(1, start)
    size, room = abs(start), rehearsal.room(sign)
    for _ in range(MOST_TRIALS):
        found = rehearsal.runs(units, arm, sign * size).detectable(power, sign)
        if abs(found - size) <= 3 * CLOSE_ENOUGH * size or min(found, size) >= room:
            break
        size = min(found, room)
    return sign * (found if found <= room else inf)


def needed_units(rehearsal: Rehearsal, arms: Sequence[int], effect: float, power: float) -> int:
    """The fewest units, in whole blocks, with which each of the arms has the power."""
    step: int = rehearsal.design["block_size"] or rehearsal.design["cycle"]
    sign = copysign(1, effect)
    # These count steps. The first is too few, and the second is enough.
    low, high = ceil(rehearsal.fewest_units / step) - 1, inf
    guess = max(FIRST_GUESS // step, low + 1)
    for tried in range(1, MOST_GUESSES + 1):
        width = high / max(low, 1)
        runs = [rehearsal.runs(guess * step, arm, effect) for arm in arms]
        factor = (max(run.detectable(power, sign) for run in runs) / effect) ** 2
        low, high = (low, guess) if factor < 1 else (guess, high)
        if high - low <= max(1, CLOSE_ENOUGH * low) or 1 - CLOSE_ENOUGH <= factor < 1:
            break
        factor = 4 if factor == inf else min(factor, MOST_UNITS)
        guess = ceil(guess * factor * (1 + CLOSE_ENOUGH / 2))
        is_slow = tried > TRUSTED_GUESSES and high / max(low, 1) >= sqrt(width)
        if high == inf:
            guess = max(guess, 2 * low) if is_slow else guess
        elif is_slow or not low < guess < high:
            guess = max(round(sqrt(low * high)), low + 1)
        if guess * step > MOST_UNITS:
            raise InputError(
                f"An effect of {effect:g} would take more than {MOST_UNITS:,} units to detect. "
                "Give the effect in the outcome's own units, or give a lift."
            )
    return int(high) * step
