import duckdb
import learned_oracles as oracle
import numpy as np
import polars as pl
import pytest
from learned_oracles import names, trial
from polars.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import mlstrat_sql as mls
from mlstrat_sql.adjustment import mlrate

STUDY = {"unit": "id", "metrics": "y", "covariates": names(6), "method": "mlrate"}
ESTIMATE = ["effect", "std_error"]


def test_it_is_cuped_on_the_out_of_fold_prediction():
    frame = trial(200)
    x, folds = frame[names(6)].to_numpy(), oracle.folds_by_block(frame)
    y, predicted = (
        oracle.less_group_means(frame["y"].to_numpy(), frame["arm"].to_numpy()),
        np.zeros(200),
    )
    for fold in range(5):
        scores = LinearRegression().fit(x[folds != fold], y[folds != fold]).predict(x)
        predicted[folds == fold] = (scores - scores.mean())[folds == fold]
    expected = mls.analyze(frame.with_columns(g=predicted), unit="id", metrics="y", covariates="g")
    result = mls.analyze(frame, **STUDY, learner=LinearRegression())
    assert_frame_equal(result, expected.with_columns(method=pl.lit("mlrate")))


def test_it_agrees_with_cluster_experiments():
    """The two cut different folds, so they agree only to a small part of a standard error."""
    pytest.importorskip("cluster_experiments")
    from mlrate import with_cluster_experiments

    frame = trial(4000, score=None)
    effect, error = with_cluster_experiments(frame.to_pandas(), names(6), LinearRegression())
    result = mls.analyze(frame, **STUDY, block=None, learner=LinearRegression())
    assert result["effect"].item() == pytest.approx(effect, abs=0.1 * error)
    assert result["std_error"].item() == pytest.approx(error, rel=0.005)


def test_folds_of_units_are_biased_in_blocks_and_ours_are_not():
    frame = trial(2000, effect=5).with_columns(
        y=pl.col("score") + pl.col("noise") + 5 * (pl.col("arm") == "treatment")
    )
    tree = DecisionTreeRegressor(min_samples_leaf=2)
    x, y, folds = frame[["score"]].to_numpy(), frame["y"].to_numpy(), frame["id"].to_numpy() % 5
    predicted = np.zeros(2000)
    for fold in range(5):
        fit = tree.fit(x[folds != fold], y[folds != fold])
        predicted[folds == fold] = fit.predict(x[folds == fold])
    # The paper's regression, on the arm and the prediction.
    treated = (frame["arm"] == "treatment").to_numpy()
    naive = LinearRegression().fit(np.column_stack([treated, predicted]), y).coef_[0]
    effect, error = mls.analyze(frame, **STUDY | {"covariates": "score"}, learner=tree)[
        ESTIMATE
    ].row(0)
    assert abs(effect - 5) < 2 * error
    assert abs(naive - 5) > 4 * error


def test_the_default_learner_finds_what_no_line_can():
    frame = trial(2500, width=3).with_columns(
        y=3 * pl.col("x1").abs() + pl.col("noise") + (pl.col("arm") != "control")
    )
    study = STUDY | {"covariates": names(3)}
    effect, error = mls.analyze(frame, **study)[ESTIMATE].row(0)
    assert abs(effect - 1) < 3 * error
    assert error < 0.6 * mls.analyze(frame, **study | {"method": "cuped"})["std_error"].item()


def test_a_large_table_trains_on_the_same_sample_wherever_it_is(monkeypatch):
    monkeypatch.setattr(mlrate, "MOST_ROWS", 300)
    frame, tree = trial(1200), DecisionTreeRegressor(max_depth=5, max_features=4)
    result = mls.analyze(frame, **STUDY, learner=tree)
    with duckdb.connect() as connection:
        table = connection.from_arrow(frame.reverse().to_arrow())
        assert_frame_equal(mls.analyze(table, **STUDY, learner=tree), result, rel_tol=1e-10)
    sampled = int(result["notes"].str.extract(r"a sample of (\d+) rows").item())
    assert 250 < sampled < 350
    assert result["n"].item() == 600
    assert result["variance_ratio"].item() < 0.6


def test_a_model_that_learns_nothing_adjusts_for_nothing():
    frame = trial(200)
    result = mls.analyze(frame, **STUDY, learner=DecisionTreeRegressor(min_samples_leaf=500))
    assert_frame_equal(result[ESTIMATE], mls.analyze(frame, unit="id", metrics="y")[ESTIMATE])
    assert "collinear: the prediction." in result["notes"].item()


def test_a_covariate_joined_in_with_outcomes_that_were_then_filled_is_refused():
    bought = pl.col("y") > 11
    frame = trial(200).with_columns(x4=pl.when(bought).then("x4"), y=pl.col("y") * bought)
    with pytest.raises(mls.InputError, match="x4 is NULL wherever y is zero"):
        mls.analyze(frame, **STUDY)


def test_a_column_that_the_arm_fixes_is_left_out():
    """With unequal shares, the column probability tells a tree the arm."""
    frame = trial(400, weights=[3, 1])
    study = STUDY | {"learner": DecisionTreeRegressor(min_samples_leaf=5)}
    result = mls.analyze(frame, **study | {"covariates": [*names(6), "probability"]})
    assert_frame_equal(result[ESTIMATE], mls.analyze(frame, **study)[ESTIMATE])
    assert result["notes"].item() == "Left out as fixed by the arm: probability."
    alone = mls.analyze(frame, **study | {"covariates": "probability"})
    assert_frame_equal(alone[ESTIMATE], mls.analyze(frame, unit="id", metrics="y")[ESTIMATE])
