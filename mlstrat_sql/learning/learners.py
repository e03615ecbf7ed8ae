"""The learners, and how well each predicts rows that it has not seen."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, LinearRegression

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.kernels.runtime import CORES, on_all_cores
from mlstrat_sql.learning.auto.blend import blend
from mlstrat_sql.learning.estimators import LINEAR_MODELS, Learned, require_storable
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.ridge import ShortlistedRidge
from mlstrat_sql.learning.second_order import LineMaker, require_few_products, train_second_order
from mlstrat_sql.learning.training import (
    one_openmp_thread,
    train_linear,
    train_trees,
    train_trees_on_ranks,
)
from mlstrat_sql.threads import ONE_BLAS_THREAD, OWN_WARNING_FILTERS

Trainer = Callable[[Floats, Floats, int], Learned]  # Of features, the outcome and a seed.

FOLDS = 5
ENOUGH_HELD_OUT = 20_000  # Rows; further folds would hardly change the estimate of R².

# One fit keeps the cores busy, and two would take twice the memory.
_ONE_FIT_AT_A_TIME = threading.Lock()


class Trained(NamedTuple):
    learner: str
    learned: Learned
    r2: float
    held_out: Floats  # On any scale, and NaN for a row that no fit held out.


def require_learner(learner: Any, degree: int = 1) -> None:
    if not isinstance(learner, str):
        require_storable(learner)
    elif learner not in NAMES:
        raise InputError(f"There is no learner {learner!r}. {nearest(learner, NAMES)}")
    if isinstance(degree, bool) or not isinstance(degree, Integral) or degree not in (1, 2):
        raise InputError(f"degree is 1 or 2, not {degree!r}.")
    if degree == 2 and not (isinstance(learner, str) and learner in LINES):
        raise InputError(
            f"degree=2 is for the learners {', '.join(LINES)}. Name one of them, or leave degree "
            "out: trees find interactions themselves."
        )


def train(learner: Any, features: Floats, outcome: Floats, seed: int, degree: int = 1) -> Trained:
    """The units must come in random order, because folds are cut by position."""
    with fitting(learner):
        if not isinstance(learner, str):
            trainer = partial(_users_own, learner)
            learned, held_out = _cross_validated(trainer, features, outcome, seed)
            return Trained(type(learner).__name__, learned, _r2(outcome, held_out), held_out)
        if degree == 2:  # Or a fold, which is smaller, might pass and delay the refusal.
            require_few_products(features)
        return _built_in(learner, degree, features, outcome, seed)


def train_untested(
    learner: Any, features: Floats, outcome: Floats, seed: int, degree: int
) -> Predictor:
    """The predictor of `train`, without the work that only its R² takes. Call it in `fitting`."""
    if not isinstance(learner, str):
        return _users_own(learner, features, outcome, seed).predictor
    centre, spread = float(outcome.mean()), float(outcome.std())
    learned = _trainer(learner, degree)(features, (outcome - centre) / spread, seed)
    return learned.predictor.rescaled(spread, centre)


@contextmanager
def fitting(learner: Any) -> Iterator[None]:
    with _ONE_FIT_AT_A_TIME, ONE_BLAS_THREAD, OWN_WARNING_FILTERS:
        if isinstance(learner, str):
            # A path's weakest penalties may not converge; cross-validation judges them as they are.
            warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _built_in(name: str, degree: int, features: Floats, outcome: Floats, seed: int) -> Trained:
    # scikit-learn's tolerances are absolute, so it gets an outcome of unit variance.
    centre, spread = float(outcome.mean()), float(outcome.std())
    standard = (outcome - centre) / spread
    if name == "auto":
        (predictor, held_out), gains = blend(features, standard, seed), None
        held_out = np.pad(held_out, (0, len(outcome) - len(held_out)), constant_values=np.nan)
    elif name == "forest":
        forest = _papers_forest(features, seed).set_params(oob_score=True)
        predictor, gains = train_trees_on_ranks(forest, features, standard)
        held_out = forest.oob_prediction_
    else:
        trainer = _trainer(name, degree)
        (predictor, gains), held_out = _cross_validated(trainer, features, standard, seed)
    learned = Learned(predictor.rescaled(spread, centre), gains)
    return Trained(name, learned, _r2(standard, held_out), held_out)


def _trainer(name: str, degree: int) -> Trainer:
    return partial(_line, LINES[name], degree) if name in LINES else OTHERS[name]


def _auto(features: Floats, outcome: Floats, seed: int) -> Learned:
    return Learned(blend(features, outcome, seed).predictor, None)


def _papers_forest(features: Floats, seed: int) -> RandomForestRegressor:
    """The regression defaults of R's randomForest, with fewer trees where each is large."""
    return RandomForestRegressor(
        n_estimators=min(max(2_000_000 // features.shape[1], 100), 500),
        max_features=max(len(features) // 3, 1),
        min_samples_split=6,
        n_jobs=CORES,
        random_state=seed,
    )


def _forest(features: Floats, outcome: Floats, seed: int) -> Learned:
    return train_trees_on_ranks(_papers_forest(features, seed), features, outcome)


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


def _line(
    estimator: LineMaker, degree: int, features: Floats, outcome: Floats, seed: int
) -> Learned:
    if degree == 2:
        return train_second_order(estimator, features, outcome)
    return train_linear(estimator(*features.shape), features, outcome, scale=True)


def _elastic_net(l1_ratio: float, width: int, rows: int) -> ElasticNetCV:
    # On standardised data, a penalty of 1 / l1_ratio sets every slope to zero.
    weakest = 0.01 if width > rows else min(0.001, 0.1 / rows**0.5)
    alphas = np.geomspace(1, weakest, 30) / l1_ratio
    return ElasticNetCV(l1_ratio=l1_ratio, alphas=alphas, cv=FOLDS, tol=1e-3)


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
        with one_openmp_thread():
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


OTHERS: dict[str, Trainer] = {"auto": _auto, "forest": _forest, "boosting": _boosting}
LINES: dict[str, LineMaker] = {
    "lasso": partial(_elastic_net, 1.0),
    "ridge": lambda width, rows: ShortlistedRidge(alphas=rows * np.geomspace(1e-6, 1e3, 28)),
    "elastic_net": partial(_elastic_net, 0.5),
    "ols": lambda width, rows: LinearRegression(),
}
NAMES = [*OTHERS, *LINES]
