"""lasso, lasso_ols and cross_estimation, against fits on the rows themselves."""

import duckdb
import learned_oracles as oracle
import numpy as np
import polars as pl
import pytest
from learned_oracles import LINEAR, names, trial
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_sql.adjustment import cross_products
from mlstrat_sql.engines.duckdb_relation import DuckDBRelation

STUDY = {"unit": "id", "metrics": "y", "covariates": names(6)}


@pytest.mark.parametrize("method", ["lasso", "lasso_ols"])
def test_bloniarz_estimate_and_variance(method):
    frame = trial(300, score=None, arms={"control": 2, "treatment": 1}).with_columns(
        y=pl.col("y") + pl.col("x3") * (pl.col("arm") == "treatment")
    )
    x, y, folds = frame[names(6)].to_numpy(), frame["y"].to_numpy(), oracle.folds_by_arm(frame)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    means, variance = [], 0
    for arm in ("control", "treatment"):
        own = (frame["arm"] == arm).to_numpy()
        slopes = oracle.tuned_slopes(method, x[own], y[own], folds[own], y[own].std())
        residuals = y[own] - x[own] @ slopes
        means.append(residuals.mean())
        variance += residuals.var() / (own.sum() - np.count_nonzero(slopes) - 1)
    result = mls.analyze(frame, **STUDY, block=None, method=method, estimand="sample")
    assert result["effect"].item() == pytest.approx(means[1] - means[0], abs=1e-4)
    assert result["std_error"].item() == pytest.approx(variance**0.5, rel=1e-4)
    assert result["method"].item() == method


@pytest.mark.parametrize("learner", ["lasso", "ridge", "elastic_net"])
def test_cross_estimation_in_blocks(learner):
    frame = trial(120, block_size=6, arms={"control": 2, "treatment": 1})
    x, y, folds = frame[names(6)].to_numpy(), frame["y"].to_numpy(), oracle.folds_by_block(frame)
    blocks, arms = frame["block"].to_numpy(), frame["arm"].to_numpy()
    within_x = oracle.less_group_means(x, blocks)
    within_y = oracle.less_group_means(oracle.less_group_means(y, arms), blocks)
    spreads, residuals = x.std(axis=0), y.copy()
    for arm, weight in (("treatment", 2 / 3), ("control", 1 / 3)):
        scale = within_y[arms == arm].std()
        for fold in range(5):
            seen = (arms == arm) & (folds != fold)
            fit = (learner, within_x[seen] / spreads, within_y[seen], folds[seen], scale)
            residuals[folds == fold] -= (
                weight * x[folds == fold] / spreads @ oracle.tuned_slopes(*fit)
            )
    result = mls.analyze(
        frame, **STUDY, method="cross_estimation", learner=learner, estimand="sample"
    )
    expected = oracle.blocked_difference(frame, residuals)
    assert result.select("effect", "std_error").row(0) == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("method", LINEAR)
def test_a_warehouse_sends_sums_and_no_rows(method, monkeypatch):
    frame, heights = trial(2000), []
    query = DuckDBRelation.query

    def counted(engine, sql):
        heights.append((rows := query(engine, sql)).height)
        return rows

    monkeypatch.setattr(DuckDBRelation, "query", counted)
    monkeypatch.setattr(cross_products, "PRODUCTS_PER_QUERY", 40)
    with duckdb.connect() as connection:
        table = connection.from_arrow(frame.reverse().to_arrow())
        result = mls.analyze(table, **STUDY, score="score", method=method)
        assert connection.sql("FROM duckdb_tables()").fetchall() == []
    assert max(heights) == 10  # Five folds of two arms.
    assert_frame_equal(result, mls.analyze(frame, **STUDY, score="score", method=method))


def test_slopes_ignore_what_differs_only_between_blocks():
    frame = trial(400, n_blocks=8)
    shifted = frame.with_columns(y=pl.col("y") + 50 * pl.col("block") ** 2)
    plain, confounded = (
        mls.analyze(each, **STUDY, method="cross_estimation").select("effect", "std_error")
        for each in (frame, shifted)
    )
    assert_frame_equal(confounded, plain)


def test_the_score_takes_out_a_heavy_tail_that_blocks_leave():
    frame = trial(200).with_columns(score=(3 * pl.col("score")).exp())
    frame = frame.with_columns(y=pl.col("score") + pl.col("noise") + (pl.col("arm") == "treatment"))
    study = STUDY | {"covariates": "x4", "method": "cross_estimation"}
    assert mls.analyze(frame, **study)["std_error"].item() > 2
    assert mls.analyze(frame, **study, score="score")["std_error"].item() < 0.25


@pytest.mark.parametrize("method", ["lasso", "cross_estimation"])
def test_more_covariates_than_units(method):
    frame = trial(240, width=1500, score=None)
    result = mls.analyze(frame, **STUDY | {"covariates": names(1500)}, method=method)
    assert abs(result["effect"].item() - 1) < 3 * result["std_error"].item()
    assert result["variance_ratio"].item() < 0.3  # The true slopes would give 1/7.


def test_lasso_ols_with_50_covariates_on_32_units_covers_too_little_and_is_refused():
    from lasso_level import run

    assert np.mean([run("lasso_ols", 16, 50, 30, seed)["sample"] for seed in range(40)]) < 0.88
    study = STUDY | {"covariates": names(50), "block": None}
    frame = trial(32, width=50, score=None)
    for method in ("lasso", "lasso_ols"):
        with pytest.raises(mls.InputError, match=r"20 units .* has 16\. Use cross_estimation"):
            mls.analyze(frame, **study, method=method)
    assert mls.analyze(frame, **study, method="cross_estimation")["std_error"].item() > 0


@pytest.mark.parametrize(("method", "estimand"), [("lasso_ols", "population"), ("lasso", "sample")])
def test_many_selected_slopes_are_refused(method, estimand):
    frame = trial(120, width=20).with_columns(y=pl.col("y") + pl.sum_horizontal(names(20)))
    with pytest.raises(mls.InputError, match=r"selected \d+ of 20 columns .* Use cross_estimation"):
        mls.analyze(frame, **STUDY | {"covariates": names(20)}, method=method, estimand=estimand)


def test_too_large_a_table_is_refused_before_its_products_are_summed(monkeypatch):
    monkeypatch.setattr(cross_products, "MOST_CELLS_ON_CLIENT", 100)
    monkeypatch.setattr(cross_products, "MOST_FEATURES_IN_ENGINE", 5)
    with pytest.raises(mls.InputError, match=r"6 columns, .* at most 5\. .* mlrate"):
        mls.analyze(trial(100), **STUDY, method="lasso")
