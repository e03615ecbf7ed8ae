"""A fitted scikit-learn regressor as arrays, for those that have an exact such form."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, linear_model, tree
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.trees import Trees
from mlstrat_sql.threads import OWN_WARNING_FILTERS

FORESTS = (ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)
TREE_MODELS = (
    *FORESTS,
    tree.DecisionTreeRegressor,
    ensemble.GradientBoostingRegressor,
    ensemble.HistGradientBoostingRegressor,
)
LINEAR_MODELS = (
    linear_model.ARDRegression,
    linear_model.BayesianRidge,
    linear_model.ElasticNet,  # Lasso is one.
    linear_model.ElasticNetCV,
    linear_model.HuberRegressor,
    linear_model.Lars,  # So are its cross-validated and lasso variants.
    linear_model.LassoCV,
    linear_model.LinearRegression,
    linear_model.OrthogonalMatchingPursuit,
    linear_model.OrthogonalMatchingPursuitCV,
    linear_model.QuantileRegressor,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.SGDRegressor,
    linear_model.TheilSenRegressor,
)


class Learned(NamedTuple):
    predictor: Predictor
    gains: Floats | None  # How much of the outcome each feature explains, on any one scale.


def require_storable(estimator: Any) -> None:
    """Refuse an estimator, fitted or not, whose predictions are not a line or a sum of trees."""
    name = type(estimator).__name__
    if isinstance(estimator, type):
        raise InputError(f"Pass an instance, such as {estimator.__name__}(), not the class.")
    if not isinstance(estimator, TREE_MODELS + LINEAR_MODELS):
        raise InputError(
            f"A {name} cannot be stored as arrays. Use a scikit-learn regression tree, forest, "
            "gradient boosting or linear regressor with no link function, or put your own "
            "predictions in a column and assign on that."
        )
    if getattr(estimator, "loss", None) in ("poisson", "gamma"):
        raise InputError(
            f"A {name} with loss={estimator.loss!r} predicts through a log link, which a stored "
            "model does not have. Use loss='squared_error'."
        )
    start = getattr(estimator, "init", None)
    if not (start is None or isinstance(start, str | DummyRegressor)):
        raise InputError(f"A {name} that starts from another model cannot be stored. Drop init.")


def export(estimator: Any) -> Learned:
    require_storable(estimator)
    name = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"This {name} is not fitted. Fit it, or pass it as learner.") from None
    width = estimator.n_features_in_
    coefficients = np.ravel(getattr(estimator, "coef_", np.zeros(width))).astype(np.float64)
    if getattr(estimator, "n_outputs_", 1) != 1 or len(coefficients) != width:
        raise InputError(f"This {name} predicts several outcomes. Fit it on one.")
    if isinstance(estimator, LINEAR_MODELS):
        intercept = float(np.ravel(estimator.intercept_)[0])
        unknown = np.where(coefficients == 0, 0.0, np.nan)
        learned = Learned(Predictor(intercept, coefficients, unknown, Trees.join([])), None)
    else:
        intercept, parts = _trees_of(estimator)
        trees = Trees.join([part for part, _ in parts])
        splits = trees.feature >= 0
        gains = np.concatenate([gains for _, gains in parts])[splits].clip(0)
        learned = Learned(
            Predictor(intercept, np.zeros(width), np.zeros(width), trees),
            np.bincount(trees.feature[splits], gains, width).astype(np.float64),
        )
    _require_agreement(estimator, learned.predictor)
    return learned


def _trees_of(estimator: Any) -> tuple[float, list[tuple[Trees, Floats]]]:
    """The intercept, and each tree with the gain at each of its nodes."""
    if isinstance(estimator, ensemble.HistGradientBoostingRegressor):
        if estimator.is_categorical_ is not None:
            raise InputError(
                "Splits on categorical_features cannot be stored. Pass the estimator to fit as "
                "learner, without them: fit encodes text itself."
            )
        parts = [_histogram_tree(stage[0].nodes) for stage in estimator._predictors]
        return estimator._baseline_prediction.item(), parts
    if isinstance(estimator, ensemble.GradientBoostingRegressor):
        start = 0.0 if estimator.init_ == "zero" else float(estimator.init_.constant_.item())
        grown = [member.tree_ for member in estimator.estimators_[:, 0]]
        return start, [exact_trees(grown, estimator.learning_rate)]
    members = estimator.estimators_ if isinstance(estimator, FORESTS) else [estimator]
    return 0.0, [exact_trees([member.tree_ for member in members], 1 / len(members))]


def exact_trees(grown: Sequence[Any], weight: float) -> tuple[Trees, Floats]:
    """The `tree_` of each regression tree, and the gain at each node."""

    def joined(name: str) -> NDArray[Any]:
        return np.concatenate([getattr(nodes, name) for nodes in grown])

    sizes = np.array([nodes.node_count for nodes in grown])
    offsets = (sizes.cumsum() - sizes).repeat(sizes)
    feature = joined("feature").clip(-1)
    left, right = joined("children_left") + offsets, joined("children_right") + offsets
    value = np.where(feature < 0, joined("value")[:, 0, 0], _float32_boundary(joined("threshold")))
    loss = joined("impurity") * joined("weighted_n_node_samples")
    trees, order = _reordered(
        sizes, weight, feature, value, joined("missing_go_to_left"), np.column_stack([left, right])
    )
    return trees, (loss - loss[left] - loss[right])[order]


def _histogram_tree(nodes: NDArray[Any]) -> tuple[Trees, Floats]:
    is_leaf = nodes["is_leaf"].astype(bool)
    value = np.where(is_leaf, nodes["value"], nodes["num_threshold"])
    feature = np.where(is_leaf, -1, nodes["feature_idx"])
    children = np.column_stack([nodes["left"], nodes["right"]])
    trees, order = _reordered(
        np.array([len(nodes)]), 1.0, feature, value, nodes["missing_go_to_left"], children
    )
    return trees, nodes["gain"][order]


def _reordered(
    sizes: NDArray[Any],
    weight: float,
    feature: NDArray[Any],
    value: Floats,
    missing_left: NDArray[Any],
    children: NDArray[Any],
) -> tuple[Trees, NDArray[Any]]:
    """Trees that lie end to end, each put in breadth-first order, and that order."""
    levels = [sizes.cumsum() - sizes]
    while len(level := levels[-1]):
        levels.append(children[level[feature[level] >= 0]].ravel())
    by_level = np.concatenate(levels)
    order = by_level[np.arange(len(sizes)).repeat(sizes)[by_level].argsort(kind="stable")]
    trees = Trees(
        sizes=sizes.astype(np.int32),
        weights=np.full(len(sizes), weight, np.float64),
        feature=feature[order].astype(np.int32),
        value=value[order],
        # scikit-learn leaves this flag uninitialised at leaves.
        missing_left=((missing_left != 0) & (feature >= 0))[order].astype(np.uint8),
    )
    return trees, order


def _float32_boundary(thresholds: Floats) -> Floats:
    """The largest doubles that are at most the thresholds once rounded to float32.

    Exact trees round their inputs before comparing. With these thresholds, comparing the unrounded
    double takes the same branch, so one kernel serves every kind of tree.
    """
    below = thresholds.astype(np.float32)
    below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
    halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
    return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def _require_agreement(estimator: Any, predictor: Predictor) -> None:
    """Catch a subclass, or a release of scikit-learn, that predicts in some other way."""
    random = np.random.default_rng(0)
    probes = random.normal(size=(predictor.width, 32))
    trees = predictor.trees
    splits = np.flatnonzero((trees.feature >= 0) & (np.abs(trees.value) < 1e30))
    if len(splits):
        for probe in probes.T:  # On thresholds, where a wrong comparison shows.
            chosen = random.choice(splits, 4 * predictor.width)
            probe[trees.feature[chosen]] = trees.value[chosen]
    with OWN_WARNING_FILTERS:
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        expected = np.ravel(estimator.predict(probes.T))
    if np.abs(predictor.predict(probes) - expected).max() > 1e-6 * np.abs(expected).max():
        raise InputError(
            f"This {type(estimator).__name__} does not predict what its trees or coefficients "
            "say, so it cannot be stored. Put its predictions in a column and assign on that."
        )
