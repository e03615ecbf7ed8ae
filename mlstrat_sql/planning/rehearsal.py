"""Runs a planned experiment thousands of times on the history, and reads its power off the runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, sqrt
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.planning.cohorts import Cohorts
from mlstrat_sql.planning.forecast import Comparison, Terms
from mlstrat_sql.planning.history import History

MOST_RUNS, FEWEST_RUNS = 20_000, 200
FEWEST_LARGE_RUNS = 16  # Of a cohort whose runs give only its variance.
UNITS_IN_ALL = 6_000_000  # Over the runs of one rehearsal, which sets its time.
CELLS_AT_ONCE = 100_000
# A cohort beyond the first size is averaged from parts, which grow to the second.
LARGEST_WHOLE, LARGEST_PART = 3000, 30_000
PARTS_DRAWN = 32
LAYOUTS = 8  # Where groups' shares have to be rounded.


@dataclass(frozen=True)
class Runs:
    """Each run's estimate less the true effect, its standard error and its interval's half-width.

    A further constant effect moves the estimates and nothing else.
    """

    errors: Floats
    std_errors: Floats
    margins: Floats

    @property
    def std_error(self) -> float:
        return float(np.sqrt(np.mean(self.std_errors**2)))

    def power(self, effect: float) -> float:
        return float(np.mean(np.abs(effect + self.errors) > self.margins))

    def detectable(self, power: float, sign: float) -> float:
        """The size of the smallest effect with this sign that is found so often."""
        return float(np.quantile(self.margins - sign * self.errors, power, method="higher"))


class Rehearsal:
    """A design and its analysis. `arm` is a place in the design's arms."""

    def __init__(
        self,
        history: History,
        design: Mapping[str, Any],
        *,
        adjusts: bool,
        control: int,
        alpha: float,
        seed: Sequence[int],
    ) -> None:
        self.history, self.design = history, design
        self._covariates = history.covariates if adjusts else history.covariates[:0]
        self._unfitting = history.unfitting if len(self._covariates) else None
        self._control, self._alpha, self._seed = control, alpha, seed
        self._cohorts = Cohorts(history, design, np.random.default_rng(seed))
        self._known: dict[tuple[int, int, float], Runs] = {}
        if self.fewest_units > LARGEST_PART:
            raise InputError(
                f"The smallest experiment of this design has {self.fewest_units:,} units, and the "
                f"limit is {LARGEST_PART:,}. Give smaller blocks or weights, or fewer strata."
            )

    @property
    def fewest_units(self) -> int:
        """Enough for an interval, and for ten degrees of freedom for each covariate."""
        design, count = self.design, len(self._covariates)
        size = design["block_size"] or design["cycle"]
        cells = [weight * size // design["cycle"] for weight in design["weights"]]
        own = cells.pop(self._control)
        if design["block_size"]:
            df = min(own + cell - 2 if min(own, cell) > 1 else 1 for cell in cells)
            blocks = ceil(10 * count / df) + (min(own, *cells) == 1)
            return int(max(blocks * size, size, design["default_size"]))
        strata = design["n_blocks"] or 1
        cycles = ceil((10 * count + 2 * strata) / (own + min(cells))) if count else strata
        return int(max(cycles * size, design["default_size"]))

    def runs(self, units: int, arm: int, effect: float) -> Runs:
        """Only a yes-or-no outcome gets noisier or quieter with the `effect`."""
        weights = self.design["weights"]
        alike = (a for a, weight in enumerate(weights) if weight == weights[arm])
        arm = next(a for a in alike if a != self._control)
        key = (units, arm, effect if self.history.is_binary else 0.0)
        if key not in self._known:
            self._known[key] = self._rehearsed(*key)
        return self._known[key]

    def room(self, sign: float) -> float:
        """The size of the largest possible effect."""
        if not self.history.is_binary:
            return inf
        return 1 - self.history.mean if sign > 0 else self.history.mean

    def _rehearsed(self, units: int, arm: int, effect: float) -> Runs:
        random = np.random.default_rng([*self._seed, units])
        part = self._part_size(units)
        # A smaller part would thin the groups out, or pool them.
        size = max(part, min(units, self._cohorts.telling_size))
        fewest = FEWEST_RUNS if size == part else FEWEST_LARGE_RUNS
        count = min(max(UNITS_IN_ALL // size, fewest), MOST_RUNS)
        table = np.hstack(list(self._batches(size, units, count, arm, effect, random)))
        # The estimate is unbiased, so the runs' mean is the effect and some Monte Carlo error.
        table[0] -= table[0].mean()
        terms = Terms(*table) if size == part else _multiplied(Terms(*table), random)
        if size < units:
            terms = _averaged(terms, units / size, random)
        errors = terms.std_error
        margins = -stdtrit(terms.df, self._alpha / 2) * errors
        # Without a standard error, `analyze` gives no p-value.
        return Runs(terms.effect, errors, np.where(errors > 1e-9 * errors.max(), margins, inf))

    def _part_size(self, units: int) -> int:
        step, least = self.design["default_size"], 4 * self.fewest_units
        if units <= max(LARGEST_WHOLE, 2 * least):
            return units
        parts = min(ceil(units / LARGEST_WHOLE), 4)
        return int(max(min(units // parts, LARGEST_PART), least) // step * step)

    def _batches(
        self,
        units: int,
        planned: int,
        count: int,
        arm: int,
        effect: float,
        random: np.random.Generator,
    ) -> Iterator[Terms]:
        layouts = LAYOUTS if self.design["groups"] and units <= LARGEST_PART else 1
        count = ceil(count / layouts)
        at_once = max(CELLS_AT_ONCE // units, 4)
        for number in range(layouts):
            layout = self._cohorts.layout(units, (number + 0.5) / layouts, planned)
            share = layout.height / units  # The places that are left stand for all.
            block, arms = layout["block"].to_numpy(), layout["arm"].to_numpy()
            comparison = Comparison(block, arms, self._control, arm)
            for done in range(0, count, at_once):
                drawn = self._cohorts.draw(layout, min(at_once, count - done), random)
                terms = self._terms(comparison, drawn.T[comparison.places], effect, random)
                variances = (variance * share for variance in terms[1:4])
                yield Terms._make([terms.effect * sqrt(share), *variances, terms.df / share])

    def _terms(
        self, comparison: Comparison, drawn: Integers, effect: float, random: np.random.Generator
    ) -> Terms:
        history, treated = self.history, comparison.treated
        outcome = history.outcome[drawn]
        if effect:  # Everyone who could change their answer is equally likely to.
            sign = np.sign(effect)
            able = (
                history.people[drawn[treated]] - outcome[treated] if sign > 0 else outcome[treated]
            )
            chance = min(abs(effect) / self.room(sign), 1)
            outcome[treated] += sign * random.binomial(able.astype(np.int64), chance)
        if self._unfitting is not None:
            outcome += self._unfitting[drawn]
        return comparison.terms(
            outcome,
            base=None if history.is_plain_mean else history.base[drawn],
            people=history.people[drawn] if self.design["cluster"] else None,
            score=history.score[drawn] if self.design["score"] else None,
            covariates=[covariate[drawn] for covariate in self._covariates],
        )


def _multiplied(terms: Terms, random: np.random.Generator) -> Terms:
    """Many runs from the few of a large cohort, whose estimate is normal but for the part that
    goes with its variance."""
    picked = np.arange(MOST_RUNS) % len(terms.effect)
    swing = terms.separate - terms.separate.mean()
    tied = swing * (swing @ terms.effect) / (swing @ swing or inf)
    variance = terms.separate.mean()
    tied *= sqrt(variance / (np.var(terms.effect) or inf))
    normal = ndtri((random.permutation(MOST_RUNS) + 0.5) / MOST_RUNS)
    effect = tied[picked] + normal * sqrt(max(variance - tied.var(), 0))
    return Terms(effect, *(term[picked] for term in terms[1:]))


def _averaged(terms: Terms, parts: float, random: np.random.Generator) -> Terms:
    """The runs of a cohort that is `parts` times as large, each the mean of so many runs."""
    # The variance is known better from the runs' own estimates of it than from their spread.
    variance = np.mean(terms.separate)
    table = np.array([terms.effect * sqrt(variance / np.var(terms.effect)), *terms[1:]])
    drawn, centre = min(round(parts), PARTS_DRAWN), table.mean(axis=1, keepdims=True)
    picks = [random.permutation(np.arange(MOST_RUNS) % table.shape[1]) for _ in range(drawn)]
    means = sum(table[:, picked] for picked in picks) / drawn
    effect, *variances, df = centre + (means - centre) * sqrt(drawn / parts)
    separate, pooled, heterogeneity = (variance / parts for variance in variances)
    return Terms(effect, separate.clip(0), pooled, heterogeneity, df * parts)
