"""Pretests with few rows for each group, or for each covariate."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls
from mlstrat_sql.planning.solving import needed_units

Y = {"unit": "id", "outcome": "y"}
BY_STORE = {"score": "x", "within": "store"}


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr("mlstrat_sql.planning.rehearsal.UNITS_IN_ALL", 300_000)
    monkeypatch.setattr("mlstrat_sql.planning.rehearsal.LAYOUTS", 1)


def shoppers(count, stores):
    """Stores differ widely, and inside each the variance is exactly 1 on average."""
    random, store = np.random.RandomState(count), np.arange(count) % stores
    x, noise = random.normal(size=(2, count))
    noise /= (
        pl.DataFrame({"s": store, "e": noise}).group_by("s").agg(pl.var("e"))["e"].mean() ** 0.5
    )
    y = 3 * np.random.RandomState(0).normal(size=stores)[store] + noise
    return pl.DataFrame({"id": range(count), "store": store, "x": x, "y": y})


@pytest.mark.parametrize(
    ("rows", "stores", "n"),
    [(24_000, 1000, 12_000), (300, 100, 2400), (500, 100, 700), (3000, 1000, 9000)],
)
def test_groups_are_credited_as_the_analysis_credits_them(rows, stores, n):
    found = mls.power(shoppers(rows, stores), **Y, **BY_STORE, n=n).row(0, named=True)
    plan = mls.assign(shoppers(n, stores), unit="id", seed=1, **BY_STORE)
    real = mls.analyze(plan, unit="id", metrics="y")["std_error"].item()
    assert found["std_error"] == pytest.approx(real, rel=0.06)
    assert found["mde"] == pytest.approx(2.8 * real, rel=0.1)


def test_groups_that_the_experiment_cannot_fill_either_stay_pooled():
    rows = shoppers(300, 100)
    found = mls.power(rows, **Y, **BY_STORE, n=100)["std_error"][0]
    assert found == pytest.approx(rows["y"].std() * 0.2, rel=0.05)


def test_groups_that_cannot_hold_the_arms_are_refused():
    with pytest.raises(mls.InputError, match="fewer than 10 units or clusters in the pretest"):
        mls.power(shoppers(300, 100), **Y, **BY_STORE, weights=[9, 1], n=2400)


@pytest.mark.parametrize("below", [7, 1.001])
def test_a_size_is_found_in_few_trials_where_the_power_jumps(below):
    tried = []

    def runs(units, arm, effect):
        tried.append(units)
        assert len(tried) < 30
        return SimpleNamespace(detectable=lambda *_: (below if units < 40_000 else 1 / 7) ** 0.5)

    rehearsal = SimpleNamespace(design={"block_size": 4}, fewest_units=4, runs=runs)
    assert 40_000 <= needed_units(rehearsal, [1], 1, 0.8) <= 40_800


def with_covariates(seed, count, slope):
    noise, *columns = np.random.RandomState(seed).normal(size=(11, count))
    covariates = {f"c{place}": column for place, column in enumerate(columns)}
    rows = pl.DataFrame({"id": range(count), "y": slope * columns[0] + noise, **covariates})
    return rows, list(covariates)


@pytest.mark.parametrize("slope", [0, 2])
def test_covariates_leave_the_unbiased_residual_variance(slope):
    rows, names = with_covariates(0, 40, slope)
    found = mls.power(rows, **Y, score=None, adjust_for=names, n=1000)["std_error"]
    _, (squares,), *_ = np.linalg.lstsq(np.c_[np.ones(40), rows[names]], rows["y"])
    variances = np.array([squares / (40 - 11), rows["y"].var()])
    assert found.to_numpy() == pytest.approx(np.sqrt(variances * 4 / 1000), rel=0.025)


def test_too_many_covariates_for_the_pretest_are_refused():
    rows, names = with_covariates(0, 20, 0)
    with pytest.raises(mls.InputError, match="takes at least 21"):
        mls.power(rows, **Y, score=None, adjust_for=names, n=1000)


@pytest.mark.parametrize(
    ("design", "leaks"),
    [({"bins": {"copy": 4}}, True), ({"within": "word"}, True), ({"bins": {"x": 20}}, False)],
)
def test_a_leak_through_the_groups_is_noted(brief, design, leaks):
    rows = shoppers(200, 10).with_columns(pl.col("y").round())
    rows = rows.with_columns(copy="y", word=pl.col("y").cast(pl.String))
    notes = mls.power(rows, **Y, score=None, **design, n=200)["notes"][0]
    assert ("almost perfectly" in notes) == leaks
