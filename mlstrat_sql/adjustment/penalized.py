"""Penalized regression of one arm's outcome, tuned by leaving out one fold at a time.

The fits see no units. A fold is any matrix whose columns have the units' cross-products: a
constant, the features, the outcome, and then the score and the outcome before they were centred in
blocks. Stacking such matrices pools their folds.
"""

import warnings
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path

from mlstrat_sql.arrays import Floats
from mlstrat_sql.threads import OWN_WARNING_FILTERS

# Of features and an outcome, scaled so that X'X holds correlations: slopes for each penalty.
Path = Callable[[Floats, Floats, Floats], Floats]

PENALTIES = 25
ROUNDING = 1e-9


def _elastic_net(l1_ratio: float, x: Floats, y: Floats, penalties: Floats) -> Floats:
    rows, width = x.shape
    with OWN_WARNING_FILTERS:
        # The weakest penalties may not converge; the held-out folds judge them as they are.
        warnings.simplefilter("ignore", ConvergenceWarning)
        slopes: Floats = enet_path(
            np.asfortranarray(x),
            y,
            l1_ratio=l1_ratio,
            alphas=penalties / (l1_ratio * rows),
            precompute=x.T @ x if rows > width else False,
            Xy=x.T @ y if rows > width else None,
            check_input=False,
        )[1]
    return np.where(np.abs(slopes) > ROUNDING, slopes, 0)


def _lasso_then_ols(x: Floats, y: Floats, penalties: Floats) -> Floats:
    selected = _elastic_net(1.0, x, y, penalties) != 0
    slopes = np.zeros(selected.shape)
    for step, columns in enumerate(selected.T):
        chosen = x[:, columns]
        # The trace of a ridge lets collinear columns share their slope.
        products = chosen.T @ chosen + ROUNDING * np.eye(columns.sum())
        slopes[columns, step] = np.linalg.solve(products, chosen.T @ y)
    return slopes


def _ridge(x: Floats, y: Floats, penalties: Floats) -> Floats:
    left, values, right = np.linalg.svd(x, full_matrices=False)
    # A ridge shrinks slowly, so its penalties span the square of the lasso's range.
    shrunk = values[:, None] / (values[:, None] ** 2 + 10 * x.shape[1] * penalties**2)
    return np.asarray(right.T @ (shrunk * (left.T @ y)[:, None]))


PATHS: dict[str, Path] = {
    "lasso": partial(_elastic_net, 1.0),
    "elastic_net": partial(_elastic_net, 0.5),
    "ridge": _ridge,
    "lasso_ols": _lasso_then_ols,
}


def centred(rows: Floats) -> Floats:
    """The columns after the constant, less their means, and scaled so that X'X is a covariance."""
    constant = rows[:, 0] / np.linalg.norm(rows[:, 0])
    deviations = rows[:, 1:] - np.outer(constant, constant @ rows[:, 1:])
    return np.asarray(deviations / np.linalg.norm(rows[:, 0]))


class ArmFit:
    """`spreads` scale the features for the penalty, and are infinite for those left out.

    With `offsets_score`, the last feature is a score that blocks have all but removed. Its slope
    then comes first, from the differences between blocks, as it does for `cuped`.
    """

    def __init__(
        self,
        path: Path,
        folds: Mapping[int, Floats],
        spreads: Floats,
        units: int,
        offsets_score: bool,
    ) -> None:
        self._path, self._folds, self._spreads = path, folds, spreads
        self._offsets_score = offsets_score
        self._outcome = len(spreads)
        self._scale = float(np.linalg.norm(centred(np.vstack([*folds.values()]))[:, self._outcome]))
        is_wide = np.isfinite(spreads).sum() > units / 2
        self._penalties = np.geomspace(1, 0.02 if is_wide else 0.001, PENALTIES)
        self._paths: dict[frozenset[int], tuple[Floats, Floats]] = {}

    def slopes(self, without: int | None = None) -> Floats:
        """From all folds, or from all but one, which then plays no part in the tuning either."""
        training = frozenset(fold for fold in self._folds if fold != without)
        errors = sum(self._errors(training - {fold}, fold) for fold in sorted(training))
        best = np.argmax(errors <= np.min(errors) * (1 + ROUNDING))
        return self._fitted(training)[1][:, best]

    def _errors(self, training: frozenset[int], fold: int) -> Floats:
        intercepts, slopes = self._fitted(training)
        rows = self._folds[fold]
        predicted = np.outer(rows[:, 0], intercepts) + rows[:, 1 : 1 + self._outcome] @ slopes
        return np.asarray(np.sum((rows[:, [1 + self._outcome]] - predicted) ** 2, axis=0))

    def _fitted(self, training: frozenset[int]) -> tuple[Floats, Floats]:
        """Intercepts and slopes for each penalty, from an infinite one down."""
        if training in self._paths:
            return self._paths[training]
        rows = np.vstack([self._folds[fold] for fold in sorted(training)])
        columns = centred(rows)
        x, (y, score, outcome) = columns[:, : self._outcome], columns[:, self._outcome :].T
        slopes = np.zeros((self._outcome, 1 + PENALTIES))
        if self._offsets_score and score @ score > ROUNDING:
            slopes[-1] = score @ outcome / (score @ score)
        rest, used = y - x[:, -1] * slopes[-1, 0], np.isfinite(self._spreads)
        if used.any() and np.linalg.norm(rest) > ROUNDING * self._scale > 0:
            spreads = self._spreads[used]
            path = self._path(x[:, used] / spreads, rest / self._scale, self._penalties)
            slopes[used, 1:] += path * self._scale / spreads[:, None]
        means = rows[:, 0] @ rows[:, 1:] / (rows[:, 0] @ rows[:, 0])
        self._paths[training] = means[self._outcome] - means[: self._outcome] @ slopes, slopes
        return self._paths[training]
