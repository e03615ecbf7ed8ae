"""The pretest table, as the units or clusters that a rehearsal draws from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.notes import LEAK_R2

FEWEST_DF = 10  # Left over by a fit, to tell how much it leaves unexplained.
NOTABLE_DOUBT = 0.05


@dataclass(frozen=True)
class History:
    """One entry for each unit or cluster, which holds its members' totals."""

    outcome: Floats
    base: Floats  # What the outcome is divided by: a ratio's denominator, or else the people.
    people: Floats
    score: Floats
    covariates: Floats  # A row for each.
    binned: Floats  # Likewise.
    group: Integers
    is_binary: bool
    is_plain_mean: bool

    @cached_property
    def mean(self) -> float:
        return float(self.outcome.sum() / self.base.sum())

    @property
    def cluster_size(self) -> float:
        return float(self.people.mean())

    @cached_property
    def gaps(self) -> Floats:
        return self.outcome - self.mean * self.base

    @cached_property
    def variance_in_groups(self) -> float:
        left, df = self._unexplained(self.group, [])
        return float(left @ left / max(df, 1))

    @cached_property
    def unfitting(self) -> Floats:
        """Added to the outcome, this takes away what the covariates explain by chance.

        Every cohort is drawn from these units, so its slopes tend to those that fit them best.
        """
        if not len(self.covariates):
            return np.zeros_like(self.outcome)
        group = np.where(np.bincount(self.group)[self.group] > 1, self.group + 1, 0)
        before, df_before = self._unexplained(group, [self.score])
        left, df = self._unexplained(group, [self.score, *self.covariates])
        if df < FEWEST_DF:
            raise InputError(
                f"The pretest table's {len(left):,} units or clusters are too few to tell what the "
                f"{len(self.covariates)} columns of adjust_for explain. It takes at least "
                f"{len(left) + FEWEST_DF - df:,}. Use more history, or fewer columns."
            )
        fitted, chance = before - left, left @ left * (df_before / df - 1)
        kept = 1 - chance / (fitted @ fitted) if fitted @ fitted > chance else 0
        change: Floats = left * (np.sqrt(df_before / df) - 1) + fitted * (np.sqrt(kept) - 1)
        return change

    @property
    def notes(self) -> str:
        """Why a forecast from this history may not come true."""
        gaps, notes = self.gaps, []
        kurtosis = np.mean((gaps / gaps.std()) ** 4)
        free = len(gaps) - len(self.covariates)
        if (doubt := np.sqrt(max(kurtosis - 1, 0) / max(free, 1)) / 2) > NOTABLE_DOUBT:
            notes.append(
                f"The pretest gives the outcome's spread only to about {doubt:.0%}, and so the "
                f"detectable effect too, and the size to {2 * doubt:.0%}."
            )
        known = [self.people, self.score, *self.covariates, *self.binned]
        fits = (self._unexplained(group, known) for group in (0 * self.group, self.group))
        if any(
            df >= FEWEST_DF and left @ left / df < (1 - LEAK_R2) * gaps.var() for left, df in fits
        ):
            notes.append(
                "The outcome is predicted almost perfectly. If a covariate was measured along "
                "with it, these figures are far too good: leave that covariate out."
            )
        return " ".join(notes)

    def _unexplained(self, group: Integers, columns: Sequence[Floats]) -> tuple[Floats, int]:
        """The residuals about the groups' means and a fit on the columns, and their df."""
        sizes = np.bincount(group)
        table = np.array([self.gaps, *columns])
        table -= [np.bincount(group, row)[group] / sizes[group] for row in table]
        gaps, known = table[0], table[1:].T
        slopes, _, rank, _ = np.linalg.lstsq(known, gaps)
        return gaps - known @ slopes, int(len(gaps) - np.count_nonzero(sizes) - rank)
