"""What one design does on one cohort, over the allocations that it allows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.arrays import Floats, Integers

ALPHA = 0.05
BATCH = 500  # Allocations that serve as the draws of each other's randomization tests.


class Trial(NamedTuple):
    variance: float
    errors: Floats  # Of each allocation's estimate.
    thresholds: Floats  # Each allocation's test finds every average effect above this.


def run_trial(
    block: Integers,
    treated: NDArray[np.bool_],
    outcomes: Floats,
    covariate: Floats | None,
    draws: int,
    random: np.random.RandomState,
) -> Trial:
    """Reshuffle within its blocks the arms that assign dealt, `draws` times.

    `outcomes` has the untreated and the treated outcomes as two rows with one mean. The analysis
    adjusts for `covariate` as analyze and randomization_test do for a score.
    """
    order = np.argsort(block, kind="stable")
    block = np.unique(block, return_inverse=True)[1][order]
    treated, outcomes = treated[order], (outcomes - outcomes.mean())[:, order]
    sizes, in_treatment = np.bincount(block), np.bincount(block, treated)
    weights = sizes / len(block) / np.array([in_treatment - sizes, in_treatment])
    x = None
    if covariate is not None and np.ptp(covariate) > 0:
        x = (covariate[order] - covariate.mean()) / covariate.std()

    errors, thresholds = [], []
    for batch in np.array_split(np.arange(draws), -(-draws // BATCH)):
        z = treated[np.argsort(2 * block + random.random_sample((len(batch), len(block))))]
        contrasts = np.where(z, weights[1, block], weights[0, block])
        observed = np.where(z, outcomes[1], outcomes[0])
        errors.append(estimates(z, contrasts, observed, x))
        thresholds.append(least_effects(z, contrasts, observed, x))
    drawn = np.concatenate(errors)
    variance = np.mean(drawn**2) if x is not None else exact_variance(block, treated, outcomes)
    return Trial(float(variance), drawn, np.concatenate(thresholds))


def exact_variance(block: Integers, treated: NDArray[np.bool_], outcomes: Floats) -> float:
    """Neyman's variance of the blocked difference, with both outcomes known."""
    sizes = np.bincount(block)
    share = np.bincount(block, treated) / sizes
    mixed = share[block] * outcomes[0] + (1 - share[block]) * outcomes[1]
    spread = np.bincount(block, (mixed - (np.bincount(block, mixed) / sizes)[block]) ** 2)
    return float(np.sum(spread / (sizes - 1) * sizes / (share * (1 - share))) / len(block) ** 2)


def estimates(
    z: NDArray[np.bool_], contrasts: Floats, observed: Floats, x: Floats | None
) -> Floats:
    """The estimate of analyze for each row: an allocation, its units' weights and outcomes."""
    if x is not None:
        treated_mean, control_mean = ((arm @ x / arm.sum(axis=1))[:, None] for arm in (z, ~z))
        within_arm = x - np.where(z, treated_mean, control_mean)
        spread = np.sum(within_arm**2, axis=1)
        slopes = np.sum(within_arm * observed, axis=1) / np.where(spread > 1e-10, spread, np.inf)
        observed = observed - slopes[:, None] * x
    return np.asarray(np.sum(contrasts * observed, axis=1))


def least_effects(
    z: NDArray[np.bool_], contrasts: Floats, observed: Floats, x: Floats | None
) -> Floats:
    """For each row, the effect above which Fisher's two-sided test rejects, with the right sign.

    An added effect moves every draw's difference along a line. So one pass finds where the
    observed difference overtakes each draw's, and with that the power at every effect.
    """
    columns = np.array([observed, z])
    if x is not None:
        columns -= (columns @ x / (x @ x))[..., None] * x
    start, pace = columns @ contrasts.T
    own_start, own_pace = start.diagonal()[:, None], pace.diagonal()[:, None]
    overtaken = np.full(start.shape, -np.inf)
    for side in (1, -1):
        gain = own_pace - side * pace
        crossing = np.full(start.shape, np.inf)
        np.divide(side * start - own_start, gain, out=crossing, where=gain > 1e-9)
        np.maximum(overtaken, crossing, out=overtaken)
    place = len(z) - 1 - int(ALPHA * len(z) + 1e-9)
    return np.partition(overtaken, place, axis=1)[:, place].copy()
