"""The learners, and how well each predicts rows that it has not seen."""

import threading
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, LinearRegression, RidgeCV
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.kernels.runtime import CORES, on_all_cores
from mlstrat_sql.learning.estimators import LINEAR_MODELS, Learned, require_storable
from mlstrat_sql.learning.training import train_linear, train_trees, train_trees_on_ranks
from mlstrat_sql.learning.trees import Floats

Trainer = Callable[[Floats, Floats, int], Learned]  # Of features, the outcome and a seed.

FOLDS = 5
ENOUGH_HELD_OUT = 20_000  # Rows; further folds would hardly change the estimate of R².
FEWEST_ROWS_TO_COMPARE = 2000  # With fewer, chance would pick the winner.
LARGEST_AUTO_FOREST = 1_000_000  # Rows times features.

# Thread limits and warning filters belong to the process, and one fit keeps the cores busy.
_ONE_FIT_AT_A_TIME = threading.Lock()


class Trained(NamedTuple):
    learner: str
    learned: Learned
    r2: float


def require_learner(learner: Any) -> None:
    if not isinstance(learner, str):
        require_storable(learner)
    elif learner not in NAMES:
        raise InputError(f"There is no learner {learner!r}. {nearest(learner, NAMES)}")


def train(learner: Any, features: Floats, outcome: Floats, seed: int) -> Trained:
    """The units must come in random order, because folds are cut by position."""
    # How BLAS rounds depends on its number of threads.
    with _ONE_FIT_AT_A_TIME, threadpool_limits(1, user_api="blas"), warnings.catch_warnings():
        if not isinstance(learner, str):
            trainer = partial(_users_own, learner)
            learned, held_out = _cross_validated(trainer, features, outcome, seed)
            return Trained(type(learner).__name__, learned, _r2(outcome, held_out))
        # A path's weakest penalties may not converge; cross-validation judges them as they are.
        warnings.simplefilter("ignore", ConvergenceWarning)
        names = _candidates(features) if learner == "auto" else [learner]
        fits = [_built_in(name, features, outcome, seed) for name in names]
        return max(fits, key=lambda trained: trained.r2)


def _candidates(features: Floats) -> list[str]:
    if features.shape[1] < FEWEST_ROWS_TO_COMPARE:
        return ["forest"]
    return ["forest", "boosting"] if features.size <= LARGEST_AUTO_FOREST else ["boosting"]


def _built_in(name: str, features: Floats, outcome: Floats, seed: int) -> Trained:
    # scikit-learn's tolerances are absolute, so it gets an outcome of unit variance.
    centre, spread = float(outcome.mean()), float(outcome.std())
    standard = (outcome - centre) / spread
    (predictor, gains), held_out = LEARNERS[name](features, standard, seed)
    learned = Learned(predictor.rescaled(spread, centre), gains)
    return Trained(name, learned, _r2(standard, held_out))


def _forest(features: Floats, outcome: Floats, seed: int) -> tuple[Learned, Floats]:
    """The regression defaults of R's randomForest, with fewer trees where each is large."""
    forest = RandomForestRegressor(
        n_estimators=min(max(2_000_000 // len(outcome), 100), 500),
        max_features=max(len(features) // 3, 1),
        min_samples_split=6,
        oob_score=True,
        n_jobs=CORES,
        random_state=seed,
    )
    return train_trees_on_ranks(forest, features, outcome), forest.oob_prediction_


def _boosting(features: Floats, outcome: Floats, seed: int) -> Learned:
    boosting = HistGradientBoostingRegressor(
        learning_rate=0.05,
        max_iter=500,
        min_samples_leaf=min(max(len(outcome) // 20, 2), 20),
        max_features=1 / 3,
        early_stopping=True,
        n_iter_no_change=20,
        random_state=seed,
    )
    return train_trees_on_ranks(boosting, features, outcome)


def _elastic_net(l1_ratio: float, features: Floats, outcome: Floats, seed: int) -> Learned:
    # On standardised data, a penalty of 1 / l1_ratio sets every slope to zero.
    weakest = 0.01 if len(features) > len(outcome) else min(0.001, 0.1 / len(outcome) ** 0.5)
    net = ElasticNetCV(
        l1_ratio=l1_ratio,
        alphas=np.geomspace(1, weakest, 30) / l1_ratio,
        cv=FOLDS,
        tol=1e-3,
    )
    return train_linear(net, features, outcome, scale=True)


def _ridge(features: Floats, outcome: Floats, seed: int) -> Learned:
    ridge = RidgeCV(alphas=len(outcome) * np.geomspace(1e-6, 1e3, 28))
    return train_linear(ridge, features, outcome, scale=True)


def _ols(features: Floats, outcome: Floats, seed: int) -> Learned:
    return train_linear(LinearRegression(), features, outcome, scale=True)


def _users_own(template: Any, features: Floats, outcome: Floats, seed: int) -> Learned:
    estimator = clone(template)
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=seed)
    try:
        if isinstance(estimator, LINEAR_MODELS):
            return train_linear(estimator, features, outcome, scale=False)
        return train_trees(estimator, features, outcome)
    except ValueError as error:
        raise InputError(f"{type(estimator).__name__} could not be fitted: {error}") from error


def _cross_validated(
    trainer: Trainer, features: Floats, outcome: Floats, seed: int
) -> tuple[Learned, Floats]:
    """A fit on all rows, and predictions from fits that held each row out (NaN if none did)."""
    folds = np.arange(len(outcome)) % FOLDS
    needed = min(FOLDS, -(-ENOUGH_HELD_OUT * FOLDS // len(outcome)))
    held_out = np.full(len(outcome), np.nan)

    def fit_without(rows: NDArray[np.bool_]) -> Learned:
        # The fits run side by side, each on one thread whatever the machine.
        with threadpool_limits(1, user_api="openmp"):
            learned = trainer(features.compress(~rows, axis=1), outcome[~rows], seed)
        held_out[rows] = learned.predictor.predict(features.compress(rows, axis=1))
        return learned

    no_fold = -1
    fits = on_all_cores(fit_without, (folds == fold for fold in [no_fold, *range(needed)]))
    return fits[0], held_out


def _r2(outcome: Floats, held_out: Floats) -> float:
    tested = ~np.isnan(held_out)
    residual = np.sum((outcome - held_out)[tested] ** 2)
    return float(1 - residual / np.sum((outcome - outcome.mean())[tested] ** 2))


LEARNERS: dict[str, Callable[[Floats, Floats, int], tuple[Learned, Floats]]] = {
    "forest": _forest,
    "boosting": partial(_cross_validated, _boosting),
    "lasso": partial(_cross_validated, partial(_elastic_net, 1.0)),
    "ridge": partial(_cross_validated, _ridge),
    "elastic_net": partial(_cross_validated, partial(_elastic_net, 0.5)),
    "ols": partial(_cross_validated, _ols),
}
NAMES = ["auto", *LEARNERS]
