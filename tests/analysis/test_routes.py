"""CUPED reads the units again only where it must, and the route never shows in the result."""

import numpy as np
import polars as pl
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls


def bounded(sizes):
    """With covariates in a short range, a few thousand units leave none with leverage."""
    frame = experiment(sizes)
    return frame.with_columns(pl.col("x1", "x2", "score").sign(), took=pl.col("arm") != "control")


@pytest.mark.parametrize(
    "sizes",
    [
        [(2, 2)] * 4000,
        [(1, 1)] * 30_000,
        [(1, 2), (3, 1), (4, 4), (2, 5)] * 5000,
        [(700, 19_000)],
    ],
    ids=["fours", "pairs", "mixed", "one block"],
)
def test_moments_give_what_the_units_give(sizes):
    """Take-up and a unit with leverage in another metric's fit each force the second pass."""
    frame = bounded(sizes).with_columns(other="y", far=(pl.col("id") == 0) * 1.0)
    study = {"unit": "id", "score": "score", "metrics": "y", "covariates": {"y": ["x1", "x2"]}}
    alone = mls.analyze(frame, **study)
    assert_frame_equal(
        mls.analyze(frame, **study, received="took")[alone.columns], alone, rel_tol=1e-9
    )
    both = study | {"metrics": ["y", "other"], "covariates": {"y": ["x1", "x2"], "other": "far"}}
    assert_frame_equal(mls.analyze(frame, **both)[:1], alone, rel_tol=1e-9)


@pytest.mark.parametrize("outlier", [1, 100])
def test_leverage_is_skipped_only_where_no_unit_has_any(outlier):
    n = 4000
    frame = bounded([(n, n)]).with_columns(x1=pl.when(id=0).then(outlier).otherwise("x1"))
    arms = [frame.filter(arm=arm)["x1", "y"].to_numpy() for arm in ("treatment", "control")]
    gap = arms[0][:, 0].mean() - arms[1][:, 0].mean()
    x, y = np.stack([arm - arm.mean(0) for arm in arms]).transpose(2, 0, 1)
    residuals, squares, df = y - x * np.sum(x * y) / np.sum(x * x), np.sum(x * x), 2 * n - 2
    cost = df + gap**2 * n * (n - 1) / squares
    plain = residuals.var(1, ddof=1).sum() / n * cost / (df - 1)
    left_out = (residuals / (1 - x * x / squares * n / (n - 1))).var(1, ddof=1).sum() / n
    row = mls.analyze(frame, unit="id", metrics="y", covariates="x1", block=None)
    expected = plain if outlier == 1 else left_out * cost / (df + 1)
    assert row["std_error"].item() ** 2 == pytest.approx(expected, rel=1e-9)


def test_a_close_fit_keeps_the_digits_of_its_residuals():
    frame = bounded([(4000, 4000)])
    study = {"unit": "id", "metrics": "y", "covariates": "x1", "block": None}
    loose, close = (
        mls.analyze(frame.with_columns(pl.col("y") + slope * pl.col("x1")), **study)
        for slope in (0, 1e8)
    )
    assert close["std_error"].item() == pytest.approx(loose["std_error"].item(), rel=1e-6)


def test_covariates_that_all_but_coincide_keep_them_too():
    frame = bounded([(4000, 4000)]).with_columns(pl.col("y") + 100 * pl.col("x2"))
    study = {"unit": "id", "metrics": "y", "covariates": ["x1", "x2"], "estimand": "sample"}
    apart, close = (
        mls.analyze(frame.with_columns(x2=share * pl.col("x1") + pl.col("x2")), **study)
        for share in (0, 3000)
    )
    assert close["std_error"].item() == pytest.approx(apart["std_error"].item(), rel=1e-7)


@pytest.mark.parametrize(("units", "stretch"), [(300_000, (8 / 300_000) ** 0.5), (330_000, 0)])
def test_the_stretch_stops_where_it_cannot_reach_half_a_percent(units, stretch):
    ids = pl.int_range(units)
    frame = pl.select(id=ids, arm=ids % 2, y=(ids == 0) * 1000 + ids % 3 + ids % 2)
    row = mls.analyze(frame, unit="id", metrics="y", control=0, block=None).row(0, named=True)
    margin = stats.t.isf(0.025, row["df"]) * row["std_error"]
    assert row["ci_upper"] - row["effect"] == pytest.approx(margin * (1 + stretch), rel=1e-6)
