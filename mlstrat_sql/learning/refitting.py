"""Fits for loops: on a feature matrix, with no table to read and no R² to estimate.

A matrix has one row for each feature and one column for each unit. Results depend on the order of
the units, so callers put them in an order that the table's row order cannot affect.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.runtime import on_all_cores
from mlstrat_sql.learning.covariates import describe, encode
from mlstrat_sql.learning.learners import fitting, require_learner, train_untested
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.training import one_openmp_thread

FEWEST_ROWS = 10  # From fewer, the mean is all that is learned.


def feature_matrix(columns: Sequence[pl.Series]) -> Floats:
    """Covariates of any kind, encoded as `fit` encodes them. No outcome plays a part."""
    return encode(describe(columns), columns)


def fit_predictors(
    learner: Any,
    features: Floats,
    outcome: Floats,
    training_sets: Sequence[ArrayLike],
    *,
    seed: int = 0,
    degree: int = 1,
) -> list[Predictor]:
    """A fit on each set of units, given as positions or a mask. The fits share the cores."""
    require_learner(learner, degree)

    def fit_on(units: ArrayLike) -> Predictor:
        # A learner cuts its own tuning folds by position.
        chosen = np.random.RandomState(seed).permutation(np.arange(len(outcome))[np.asarray(units)])
        seen, target = features.take(chosen, axis=1), outcome[chosen].astype(np.float64)
        if len(target) < FEWEST_ROWS or np.ptp(target) == 0 or np.isnan(seen).all():
            return Predictor.constant(float(target.mean()) if len(target) else 0.0, len(features))
        with one_openmp_thread():
            return train_untested(learner, seen, target, seed, degree)

    with fitting(learner):
        return on_all_cores(fit_on, training_sets)


def out_of_fold(
    learner: Any,
    features: Floats,
    outcome: Floats,
    folds: ArrayLike,
    *,
    seed: int = 0,
    degree: int = 1,
) -> Floats:
    """Each unit's prediction by a fit that saw no outcome of its fold.

    `folds` has a label for each unit. A unit whose outcome is NaN is predicted but teaches nothing.
    """
    labels, known = np.asarray(folds), ~np.isnan(outcome)
    members = [labels == label for label in np.unique(labels)]
    others = [known & ~fold for fold in members]
    predictors = fit_predictors(learner, features, outcome, others, seed=seed, degree=degree)
    predictions = np.empty(len(outcome))
    for fold, predictor in zip(members, predictors, strict=True):
        predictions[fold] = predictor.predict(features.compress(fold, axis=1))
    return predictions
