import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from mlstrat_sql.learning.refitting import feature_matrix, fit_predictors, out_of_fold


def test_out_of_fold_is_cross_val_predict():
    random = np.random.default_rng(0)
    x, folds = random.normal(size=(3, 90)), random.integers(0, 4, 90)
    y = x[0] + random.normal(size=90)
    expected = cross_val_predict(LinearRegression(), x.T, y, cv=PredefinedSplit(folds))
    np.testing.assert_allclose(out_of_fold("ols", x, y, folds), expected, atol=1e-12)


@pytest.mark.parametrize("learner", ["auto", "lasso"])
def test_a_folds_outcomes_never_reach_its_predictions(customers, learner):
    x = feature_matrix(customers[:120].drop("user_id", "spend").get_columns())
    y, folds = customers["spend"][:120].to_numpy(), np.arange(120) // 60
    honest = out_of_fold(learner, x, y, folds)
    hidden = out_of_fold(learner, x, np.where(folds == 0, np.nan, y), folds)
    assert np.corrcoef(honest, y)[0, 1] > 0.6
    assert honest[:60].tolist() == hidden[:60].tolist()


@pytest.mark.parametrize("learner", ["auto", "boosting", "ridge"])
def test_with_nothing_to_learn_the_prediction_is_the_mean(learner):
    x, y = np.random.default_rng(0).normal(size=(1, 30)), np.arange(30.0)
    for features, outcome in [(x, 0 * y), (x[:0], y), (x[:, :4], y[:4]), (0 * x, y)]:
        (predictor,) = fit_predictors(learner, features, outcome, [np.arange(len(outcome))])
        scores = predictor.predict(features)
        np.testing.assert_allclose(scores, outcome.mean(), atol=1.5)
