"""Stored models against scikit-learn's own predictions."""

import numpy as np
import polars as pl
import pytest
from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, tree
from sklearn.base import clone

import mlstrat_sql as mls

NAMES = ["a", "b", "c", "d"]
TAKE_NULLS = [
    tree.DecisionTreeRegressor(random_state=0),
    tree.DecisionTreeRegressor(max_leaf_nodes=40, random_state=0),
    ensemble.RandomForestRegressor(10, max_features=2, random_state=0),
    ensemble.ExtraTreesRegressor(10, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=10, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=10, loss="quantile", quantile=0.8),
]
REFUSE_NULLS = [
    ensemble.GradientBoostingRegressor(n_estimators=10, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=10, loss="huber", init="zero", random_state=0),
    linear_model.LinearRegression(),
    linear_model.Ridge(30, fit_intercept=False),
    linear_model.Lasso(0.1),
    linear_model.LassoLarsIC(),
    linear_model.HuberRegressor(),
    linear_model.SGDRegressor(random_state=0),
]


def sample(rows, seed, null_share=0.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4)).round(1 + seed)  # Finer values fall on coarser midpoints.
    y = x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=rows)
    gaps = random.random(x.shape) < null_share
    gaps[:, 3] &= seed > 0  # One column has its first NULL after training.
    return np.where(gaps, np.nan, x), y + 3 * gaps[:, 1]


def frame(x):
    return pl.DataFrame(x, schema=NAMES, orient="row")


def assert_same_predictions(estimator, x):
    scores = mls.Model.from_sklearn(estimator, NAMES).predict(frame(x))
    np.testing.assert_allclose(scores, estimator.predict(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("estimator", TAKE_NULLS + REFUSE_NULLS, ids=repr)
def test_predictions_agree(estimator):
    assert_same_predictions(clone(estimator).fit(*sample(600, 0)), sample(5000, 1)[0])


@pytest.mark.parametrize("estimator", TAKE_NULLS, ids=repr)
def test_nulls_take_the_same_branch(estimator):
    assert_same_predictions(clone(estimator).fit(*sample(600, 0, 0.2)), sample(5000, 1, 0.2)[0])


def test_forests_round_to_float32_at_every_threshold():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4)) * [1, 1e-3, 1e9, 1]
    forest = ensemble.ExtraTreesRegressor(2, bootstrap=True, random_state=0)
    forest.fit(x, random.normal(size=300))
    probes = []
    for member in forest.estimators_:
        # A row that reaches each split, moved to the edges of the threshold's float32 neighbours.
        reaching = member.decision_path(x).toarray().argmax(axis=0)
        for node in np.flatnonzero(member.tree_.feature >= 0):
            threshold = member.tree_.threshold[node]
            near = np.float32(threshold)
            edges = [(float(near) + float(np.nextafter(near, to))) / 2 for to in (-np.inf, np.inf)]
            for centre in [threshold, float(near), *edges]:
                for value in (np.nextafter(centre, -np.inf), centre, np.nextafter(centre, np.inf)):
                    probes.append(x[reaching[node]].copy())
                    probes[-1][member.tree_.feature[node]] = value
    assert_same_predictions(forest, np.array(probes))


def test_histogram_boosting_compares_doubles():
    x = np.tile(1 + np.arange(40)[:, None] * 1e-12, (10, 4))
    x[:20] = np.inf
    x[20:40] = -np.inf
    boosting = ensemble.HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=2)
    boosting.fit(x, np.sin(np.arange(400) % 40))
    midpoints = (x[40:-1] + x[41:]) / 2
    assert len(set(boosting.predict(x))) > 20
    assert_same_predictions(boosting, np.vstack([x, midpoints, np.nextafter(midpoints, 2)]))


@pytest.mark.parametrize("rows", [1, 31, 32, 33, 2048, 2049])
def test_any_number_of_rows_reaches_the_bottom_of_a_deep_tree(rows):
    x = np.tile(np.arange(60.0)[:, None], 4)
    chain = tree.DecisionTreeRegressor().fit(x, 3.0 ** np.arange(60) / 3.0**30)
    assert chain.get_depth() > 32
    assert_same_predictions(chain, x[np.random.default_rng(0).integers(60, size=rows)])


def test_a_tree_that_never_splits():
    x, y = sample(50, 0)
    assert_same_predictions(tree.DecisionTreeRegressor(min_samples_split=99).fit(x, y), x)


def test_importances_are_scikit_learns():
    estimator = tree.DecisionTreeRegressor(max_depth=5).fit(*sample(600, 0))
    shares = mls.Model.from_sklearn(estimator, NAMES).importances.sort("covariate")
    np.testing.assert_allclose(shares["importance"], estimator.feature_importances_, atol=1e-12)


class Doubled(linear_model.Ridge):
    def predict(self, x):
        return 2 * super().predict(x)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (neighbors.KNeighborsRegressor(), "cannot be stored as arrays"),
        (ensemble.RandomForestClassifier(2), "cannot be stored as arrays"),
        (linear_model.PoissonRegressor(), "no link function"),
        (pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()), "Pipeline"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, loss="poisson"), "log link"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=[0]), "categ"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=linear_model.Ridge()), "init"),
        (Doubled(), "does not predict what"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_exact_form_is_refused(estimator, message):
    x, y = sample(100, 0)
    with pytest.raises(mls.InputError, match=message):
        mls.Model.from_sklearn(estimator.fit(np.abs(x).round(), np.abs(y).round()), NAMES)


def test_from_sklearn_checks_its_arguments():
    x, y = sample(100, 0)
    named = linear_model.Ridge().fit(frame(x), y)
    for estimator, names, message in [
        (linear_model.Ridge(), NAMES, "not fitted"),
        (linear_model.Ridge().fit(x, np.c_[y, y]), NAMES, "several outcomes"),
        (tree.DecisionTreeRegressor().fit(x, np.c_[y, y]), NAMES, "several outcomes"),
        (named, NAMES[:3], "has 4 inputs"),
        (named, NAMES[::-1], "has d where the estimator was fitted on a"),
    ]:
        with pytest.raises(mls.InputError, match=message):
            mls.Model.from_sklearn(estimator, names)


def test_a_line_fitted_elsewhere_does_not_guess_at_nulls():
    x, y = sample(100, 0)
    model = mls.Model.from_sklearn(linear_model.Ridge().fit(x, y), NAMES)
    x[[5, 9], 2] = np.nan
    with pytest.raises(mls.InputError, match=r"2 of 100 rows \(for example where c is NULL\)"):
        model.predict(frame(x))
