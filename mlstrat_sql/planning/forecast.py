"""What the default `analyze` would report for one arm, in thousands of runs at once.

No effect is ever estimated here. The query would take minutes over so many runs, so this follows
docs/methods.md closely enough to forecast it, and the tests compare the two run by run.
Every array has a row for each unit and a column for each run.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mlstrat_sql.arrays import Floats, Integers


class Terms(NamedTuple):
    """For each run, the estimate, the parts of its variance and their degrees of freedom."""

    effect: Floats
    separate: Floats
    pooled: Floats
    heterogeneity: Floats
    df: Floats

    @property
    def std_error(self) -> Floats:
        variance: Floats = np.maximum(self.separate, self.pooled) + self.heterogeneity.clip(0)
        return np.sqrt(variance)


class Comparison:
    """One arm against the control, in blocks that hold every arm."""

    def __init__(self, block: Integers, arm: Integers, control: int, treatment: int) -> None:
        self._all_units, share = len(block), np.bincount(block) / len(block)
        self.places = np.flatnonzero((arm == control) | (arm == treatment))
        self.treated = arm[self.places] == treatment
        block, units = block[self.places], np.arange(len(self.places))
        self._cell = 2 * block + self.treated
        sizes = np.bincount(self._cell).astype(np.float64)
        n, n0, n1 = sizes[self._cell], sizes[::2], sizes[1::2]
        self._means = sparse.csr_array((1 / n, (self._cell, units)))
        self._weight, self._share = share[block] / n, share
        self._contrast = np.where(self.treated, self._weight, -self._weight)
        self._sides = [~self.treated, self.treated]

        # Deviations have a row for each unit, from its cell, then one for each small block.
        self._small = small = np.minimum(n0, n1) == 1
        between = share[small] ** 2 * small.sum() / max(small.sum() - 1, 1)
        spread, pooled_df = share**2 * (1 / n0 + 1 / n1), n0 + n1 - 2
        own = np.where(small[block], 0, share[block] ** 2 / (n * (n - 1)).clip(1))
        pooled = (spread / pooled_df.clip(1))[block]
        self._separate = np.append(own, between)
        self._pooled = np.append(pooled, between * (pooled_df[small] == 0))
        self._noise = np.append(own * (1 / share[block] - 1), 0 * between)
        self._leverage_scale = np.append(n / (n - 1).clip(1), np.ones(small.sum()))

        large_df, small_df = pooled_df[~small].sum(), max(small.sum() - 1, small.any())
        evenness = np.sum(own**2 * (n - 1) / n)
        within_df = spread[~small].sum() ** 2 / evenness if evenness else 0
        self.df, self._effective_df = large_df + small_df, within_df + small_df
        pools_arms = within_df < min(large_df / 2, 1000)
        fit_weights = np.where(small[block], 0, pooled) if pools_arms else own
        self._fit_weights = np.append(fit_weights, between)

    def terms(
        self,
        outcome: Floats,
        base: Floats | None,
        people: Floats | None,
        score: Floats | None,
        covariates: list[Floats],
    ) -> Terms:
        """From totals. `base` divides the outcome and `people` the rest; None stands for ones."""
        y = self._per(outcome, base)
        x = [self._per(covariate, people) for covariate in covariates]
        if score is not None and len(self._share) > 1 and len(y) >= 12:
            y = y - self._score_part(y, self._per(score, people))
        elif score is not None and len(self._share) == 1 and self.df >= 10:
            x.append(self._per(score, people))
        y, leverage, imbalance, used = self._adjusted(y, x)
        effect, df_factor = self._contrast @ y, np.ones(y.shape[1])
        if base is not None:
            y, df_factor = self._evened(y, base)
        deviations, differences = self._deviations(y)
        squares = (deviations / (1 - leverage)) ** 2
        cost = (self.df + imbalance) / (self.df + used)
        large = self._share * ~self._small
        spread = large @ (differences - self._share @ differences) ** 2 - self._noise @ squares
        df = np.minimum(
            self._effective_df, self._welch_df(squares) if len(self._share) == 1 else np.inf
        )
        return Terms(
            effect=effect,
            separate=self._separate @ squares * cost,
            pooled=self._pooled @ squares * cost,
            heterogeneity=spread / self._all_units,
            df=np.maximum(df * df_factor * (1 - used / self.df), 1),
        )

    def _arm_means(self, values: Floats, weights: Floats) -> Floats:
        """Each unit's arm's weighted mean."""
        sides = np.array([weights * side / (weights @ side) for side in self._sides])
        means: Floats = (sides @ values)[self.treated.astype(np.intp)]
        return means

    def _per(self, totals: Floats, base: Floats | None) -> Floats:
        """Values whose mean in each arm is its ratio, with that ratio's spread to first order."""
        if base is None:
            return totals
        size = self._arm_means(base, self._weight)
        ratio = _divided(self._arm_means(totals, self._weight), size)
        return ratio + _divided(totals - ratio * base, size)

    def _score_part(self, y: Floats, score: Floats) -> Floats:
        centred = score - self._arm_means(score, np.ones(len(y)))
        spread = np.sum(centred**2, axis=0)
        return score * _divided(np.sum(centred * y, axis=0), spread * (spread > 1e-10))

    def _deviations(self, values: Floats) -> tuple[Floats, Floats]:
        """With each block's difference."""
        means = self._means @ values
        differences = means[1::2] - means[::2]
        deviations = values - means[self._cell]
        if self._small.any():
            small, share = differences[self._small], self._share[self._small]
            centre = share @ small / share.sum() if len(small) > 1 else self._share @ differences
            deviations = np.vstack([deviations, small - centre])
        return deviations, differences

    def _adjusted(self, y: Floats, x: list[Floats]) -> tuple[Floats, Floats, Floats, Floats]:
        """The outcome less its fit, the leverages, the imbalance, and the columns in use."""
        if not x:
            return y, np.zeros(1), np.zeros(1), np.zeros(1)
        # Runs come first here, so that matmul takes them one by one.
        deviations = np.stack([self._deviations(column)[0].T for column in x], axis=1)
        weighted = deviations * self._fit_weights
        gram = weighted @ deviations.mT
        inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
        slopes = inverse @ (weighted @ self._deviations(y)[0].T[..., None])
        gaps = np.transpose([self._contrast @ column for column in x])
        leverage = np.sum(inverse @ weighted * deviations, axis=1) * self._leverage_scale
        return (
            y - sum(column * slope for column, slope in zip(x, slopes[..., 0].T, strict=True)),
            leverage.T.clip(0, 0.99),
            np.einsum("ri,rij,rj->r", gaps, inverse, gaps),
            np.einsum("rij,rji->r", inverse, gram),
        )

    def _evened(self, y: Floats, base: Floats) -> tuple[Floats, Floats]:
        """Large clusters' residuals enlarged, and the factor by which they shrink the df."""
        even = self._weight[:, None]
        held = even * _divided(base, self._arm_means(base, self._weight))
        excess = (held - even).clip(0, 0.99)
        evened = y + (y - self._arm_means(y, self._weight)) * excess / (1 - excess)
        return evened, np.minimum(self._concentrated_df(held) / self._concentrated_df(even), 1)

    def _concentrated_df(self, shares: Floats) -> Floats:
        """Satterthwaite's, for each arm's effective number of units."""
        squares = np.array(self._sides) @ shares**2
        evenness = np.sum(squares**3, axis=0)
        return _divided(squares.sum(axis=0) ** 2, evenness)

    def _welch_df(self, squares: Floats) -> Floats:
        units = len(self.treated)
        parts = [(self._separate[:units] * side) @ squares[:units] for side in self._sides]
        counts = [max(side.sum() - 1, 1) for side in self._sides]
        evenness = parts[0] ** 2 / counts[0] + parts[1] ** 2 / counts[1]
        return _divided((parts[0] + parts[1]) ** 2, evenness)


def _divided(top: Floats, bottom: Floats) -> Floats:
    """Zero where the bottom is."""
    return top / np.where(bottom == 0, np.inf, bottom)
