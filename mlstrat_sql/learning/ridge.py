"""scikit-learn's cross-validated ridge, spared the penalties that cannot win."""

from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from mlstrat_sql.arrays import Floats

ROWS_AT_ONCE = 4096
NEAR_TIE = 1e-8  # Far beyond rounding, so that scikit-learn still makes every close choice.


class ShortlistedRidge(RidgeCV):  # type: ignore[misc]
    """The same fit. RidgeCV multiplies the whole design by a square matrix for every penalty."""

    alphas: Floats

    def fit(self, design: Floats, outcome: Floats) -> Any:
        if len(design) > 2 * design.shape[1]:
            errors = _left_out_errors(design, outcome, self.alphas)
            self.alphas = self.alphas[errors <= errors.min() * (1 + NEAR_TIE)]
        return super().fit(design, outcome)


def _left_out_errors(design: Floats, outcome: Floats, penalties: Floats) -> Floats:
    """Each penalty's sum of squared leave-one-out errors, from one rotation of a centred design."""
    outcome = outcome - outcome.mean()
    variances, axes = np.linalg.eigh(design.T @ design)
    shrinkage = 1 / (variances[:, None] + penalties)
    slopes = (outcome @ design @ axes)[:, None] * shrinkage
    errors = np.zeros(len(penalties))
    for start in range(0, len(design), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        rotated = design[rows] @ axes
        leverage = rotated**2 @ shrinkage + 1 / len(design)
        errors += (((outcome[rows, None] - rotated @ slopes) / (1 - leverage)) ** 2).sum(axis=0)
    return errors
