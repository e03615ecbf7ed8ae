"""Splits a pretest into cohorts and the rows that their models may learn from."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mlstrat_sql.arrays import Integers
from mlstrat_sql.designs.distances import coordinates, whitened
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.pretest import Pretest

FEWEST_TRAINING_ROWS, MOST_TRAINING_ROWS = 20, 50_000
HELD_OUT_SHARE = 0.2
# A fit on few rows varies, so it is repeated even where one could serve all cohorts.
ENOUGH_FITS, ROWS_IN_ALL_FITS = 10, 20_000
MOST_TWINNED = 2500  # Treated units that look for a twin, among twice as many untreated.
CLOSEST_SHARE = 0.2


class Twins(NamedTuple):
    """The untreated rows that cohorts are drawn from, and the rows with their treated outcomes."""

    untreated: Integers
    treated: Integers


class Round(NamedTuple):
    """Cohorts that share their models. `training` has no unit of any of them."""

    training: Integers
    cohorts: list[Twins]


def own_twins(pretest: Pretest) -> Twins:
    """Under a constant effect, a unit's treated outcome follows from its own."""
    untreated = np.flatnonzero(~pretest.treated)
    return Twins(untreated, untreated)


def matched_twins(pretest: Pretest, n: int, random: np.random.RandomState) -> Twins:
    """The closest pairs of an untreated and a treated unit, by Mahalanobis distance."""
    treated = random.permutation(np.flatnonzero(pretest.treated))[:MOST_TWINNED]
    untreated = random.permutation(np.flatnonzero(~pretest.treated))[: 2 * MOST_TWINNED]
    if (pairs := min(len(treated), len(untreated))) < n:
        raise InputError(f"The pretest gives {pairs:,} matched pairs, fewer than n. Lower n.")
    rows = pretest.rows[np.concatenate([treated, untreated])]
    points = whitened(coordinates([rows[name] for name in pretest.covariates]))
    apart = cdist(points[: len(treated)], points[len(treated) :])
    found = []
    for unit in np.argsort(apart.min(axis=1), kind="stable")[:pairs]:
        twin = apart[unit].argmin()
        found.append((apart[unit, twin], untreated[twin], treated[unit]))
        apart[:, twin] = np.inf
    found.sort(key=lambda pair: pair[0])
    closest = np.array([pair[1:] for pair in found[: max(2 * n, int(CLOSEST_SHARE * pairs))]])
    return Twins(closest[:, 0], closest[:, 1])


def draw_rounds(
    pretest: Pretest,
    twins: Twins,
    n: int,
    splits: int,
    training_rows: int | None,
    random: np.random.RandomState,
) -> list[Round]:
    """`splits` cohorts of `n`, in few rounds, since fitting takes most of the time."""
    untreated = int((~pretest.treated).sum())
    if untreated < n + (least := training_rows or FEWEST_TRAINING_ROWS):
        raise InputError(
            f"The pretest has {untreated:,} untreated rows, too few for a cohort of {n:,} and "
            f"{least:,} to learn from. Lower n{' or training_rows' * bool(training_rows)}."
        )
    spare = untreated - least
    if training_rows is None:
        spare = min(spare, int(HELD_OUT_SHARE * untreated))
    most = training_rows or MOST_TRAINING_ROWS
    per_round = max(min(spare, len(twins.untreated)) // n, 1)
    affordable = min(ENOUGH_FITS, ROWS_IN_ALL_FITS // min(most, untreated))
    count = min(splits, max(-(-splits // per_round), affordable))

    rounds = []
    for part in np.array_split(np.arange(splits), count):
        held = random.permutation(len(twins.untreated))[: len(part) * n].reshape(-1, n)
        seen = np.ones(pretest.rows.height, np.bool_)
        seen[twins.untreated[held]] = seen[twins.treated[held]] = False
        rest = random.permutation(np.flatnonzero(seen))
        training = rest[np.cumsum(~pretest.treated[rest]) <= most]
        rounds.append(Round(training, [Twins(twins.untreated[i], twins.treated[i]) for i in held]))
    return rounds
