"""Choosing the members by the size of the table, and weighing them."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls
from sklearn import config_context

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.runtime import on_all_cores
from mlstrat_sql.learning.auto import ensembles, lines
from mlstrat_sql.learning.auto.folds import FOLDS, Folds, Member
from mlstrat_sql.learning.auto.tail import tail
from mlstrat_sql.learning.expression import MAX_NODES
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.training import Ranks

# From either size, trees are grown on histograms.
MANY_ROWS, MANY_CELLS = 5000, 2_000_000

PULL = 30  # Towards equal weights: the precision of a prior on each.

RIDGE, LASSO, CORRECTION = range(3)  # The members' places. Any others follow.


def blend(features: Floats, outcome: Floats, seed: int) -> Member:
    """The outcome is standardised, and the rows are in random order."""
    folds = Folds.of(len(outcome))
    predictors, predictions = zip(*_members(features, outcome, folds, seed), strict=True)
    columns, target = np.column_stack(predictions), outcome[folds.tested]
    columns[:, CORRECTION] += columns[:, LASSO]  # It is weighed together with what it corrects.
    weights = _weights(columns, target)
    weights[LASSO] += weights[CORRECTION]
    held_out = np.empty(len(target))
    for part in range(FOLDS):  # For an honest R², the weights must not see a row's outcome either.
        unseen = np.arange(len(target)) % FOLDS == part
        held_out[unseen] = columns[unseen] @ _weights(columns[~unseen], target[~unseen])
    beyond = tail(features, outcome, folds)
    return Member(
        Predictor.weighted([*predictors, beyond.predictor], np.append(weights, 1)),
        held_out + beyond.held_out,
    )


def _members(features: Floats, outcome: Floats, folds: Folds, seed: int) -> list[Member]:
    """The more rows there are, the less a second ensemble adds, and the more it costs."""
    ranks = Ranks.of(features)
    if len(outcome) < MANY_ROWS and features.size < MANY_CELLS:
        boosting, nodes = ensembles.extra_boosting, MAX_NODES // 3
        others = [ensembles.extra_boosting, ensembles.forest]
    elif len(folds) > 1:
        boosting, nodes = ensembles.histogram_boosting, MAX_NODES // 2
        others = [ensembles.histogram_boosting]
    else:
        boosting, nodes, others = ensembles.histogram_boosting, MAX_NODES // 4, []

    def corrected_lasso() -> list[Member]:
        lasso, fits = lines.bent_lasso(features, outcome, folds)
        residuals = np.array([outcome - fit.predict(features) for fit in fits])
        return [lasso, boosting(ranks, residuals, folds, nodes, seed)]

    def ridge() -> list[Member]:
        return [lines.ridge(features, outcome, folds).member]

    def trees_alone() -> list[Member]:
        outcomes = np.tile(outcome, (len(folds), 1))
        return [ensemble(ranks, outcomes, folds, nodes, seed) for ensemble in others]

    parts = on_all_cores(_unchecked, [ridge, corrected_lasso, trees_alone])
    return [member for part in parts for member in part]


def _unchecked(job: Callable[[], list[Member]]) -> list[Member]:
    """Checking a small tree's settings takes longer than growing it."""
    with config_context(skip_parameter_validation=True):
        return job()


def _weights(columns: Floats, target: Floats) -> Floats:
    """Non-negative least squares, drawn towards equal weights where the rows say little."""
    count = columns.shape[1]
    pull = np.sqrt(PULL * np.mean((columns.mean(axis=1) - target) ** 2))
    design = np.vstack([columns, pull * np.eye(count)])
    weights: Floats = nnls(design, np.append(target, np.full(count, pull / count)))[0]
    return weights
