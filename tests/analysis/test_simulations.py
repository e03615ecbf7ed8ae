"""A quick version of benchmarks/accuracy.py, and what the obvious alternatives would cost."""

from functools import cache

import numpy as np
import polars as pl
import pytest
import simulated_methods as call
from scipy import stats
from simulation import SHARES, Design, Population, Scenario, judged, main_job, repeated

import mlstrat_sql as mls

normal, revenue = cache(Population.normal), cache(Population.revenue)


def coverage(method, design, scenario, runs, /, **options):
    return repeated(method, design, scenario, runs, **options)["covers"].mean()


def following_the_score(slope):
    return Scenario(normal(), normal().outcome + 0.5 + slope * normal().score)


@pytest.mark.parametrize("shares", SHARES)
def test_intervals_cover_a_doubled_revenue_at_200_units(shares):
    design = Design(200, SHARES[shares])
    runs = repeated(call.average_effect, design, revenue().under("skewed"), 1500, batch=100)
    assert runs["covers"].mean() >= 0.94
    assert runs["lift_covers"].mean() >= 0.94
    assert abs(runs["error"].mean()) < 3.3 * runs["error"].std() / np.sqrt(len(runs))


def test_intervals_are_no_wider_than_they_must_be_on_normal_outcomes():
    covered = coverage(call.average_effect, Design(200), normal().under("varying"), 1000, batch=100)
    assert 0.93 < covered < 0.97  # Three standard errors either way.


@pytest.mark.parametrize("block", [(2, 2), (1, 1)])
def test_a_doubled_skewed_outcome_is_covered_at_32_units_with_no_loss_of_power(block):
    runs = repeated(call.average_effect, Design(32, block), revenue().under("skewed"), 1000, 100)
    margin = stats.t.isf(0.025, runs["df"]) * runs["std_error"]
    assert (runs["error"].abs() <= margin).mean() < 0.93 <= runs["covers"].mean()
    excludes_zero = (runs["ci_lower"] > 0) | (runs["ci_upper"] < 0)
    assert excludes_zero.equals(runs["p_value"] < 0.05)


@pytest.mark.parametrize("shares", SHARES)
def test_cuped_covers_on_revenue(shares):
    design, scenario = Design(200, SHARES[shares]), revenue().under("skewed")
    assert coverage(call.average_effect, design, scenario, 300, covariates=1) >= 0.94


def test_blocks_with_one_treated_unit_cover_on_revenue():
    design = Design(200, (1, 9))
    assert coverage(call.average_effect, design, revenue().under("skewed"), 500) >= 0.94


@pytest.mark.parametrize(("clusters", "weights"), [(40, (1, 1)), (200, (1, 1)), (200, (9, 1))])
def test_clusters_of_very_unequal_size_hold_the_level(clusters, weights):
    random, metrics, p_values = np.random.RandomState(0), [f"y{run}" for run in range(50)], []
    for seed in range(30):
        school = np.repeat(
            np.arange(clusters), np.ceil(random.lognormal(1.5, 1.5, clusters)).astype(int)
        )
        cohort = pl.DataFrame({"id": np.arange(len(school)), "school": school, "score": school})
        plan = mls.assign(cohort, unit="id", seed=seed, cluster="school", weights=weights)
        y = random.normal(size=(50, clusters))[:, school] / 2 + random.normal(
            size=(50, len(school))
        )
        results = plan.with_columns(**dict(zip(metrics, y, strict=True)))
        p_values += mls.analyze(results, unit="id", metrics=metrics, cluster="school")[
            "p_value"
        ].to_list()
    rate = np.mean(np.array(p_values) < 0.05)
    assert (0.03 if weights == (1, 1) else 0) < rate < 0.06


def test_ignoring_the_blocks_throws_their_gain_away():
    blocked, ignored = (
        repeated(call.average_effect, Design(200), normal().under("constant"), 500, block=block)
        for block in ("block", None)
    )
    assert 0.92 < blocked["covers"].mean() < 0.98 < ignored["covers"].mean()
    assert ignored["std_error"].mean() > 1.4 * blocked["std_error"].mean()


@pytest.mark.parametrize(
    ("method", "column"),
    [(call.average_effect, "covers"), (call.average_effect, "lift_covers"), (call.ratio, "covers")],
    ids=["effect", "lift", "ratio"],
)
def test_only_the_population_estimand_covers_an_effect_that_follows_the_score(method, column):
    default, sample = (
        repeated(method, Design(200), following_the_score(4), 300, estimand=estimand)[column].mean()
        for estimand in ("population", "sample")
    )
    assert sample < 0.88 < 0.92 < default < 0.98


def test_lin_covers_under_blocks_where_the_textbook_regression_does_not():
    design, scenario = Design(200), following_the_score(3)
    default, textbook = (
        coverage(call.average_effect, design, scenario, 200, covariates=2, method="lin", **options)
        for options in ({}, {"block": None, "estimand": "sample"})
    )
    assert textbook < 0.88 < 0.92 < default < 0.98


@pytest.mark.parametrize("block", [(2, 2), (1, 1)])
def test_attrition_keeps_the_blocks_that_dropping_would_bias(block):
    """Whole blocks are found where response is high, and so stand for the wrong units."""
    design, scenario, random = Design(2000, block), following_the_score(3), np.random.default_rng(0)
    assert coverage(call.attrition, design, scenario, 100) > 0.89

    chance = 0.9 - 0.4 * normal().rank
    dropped = []
    for run in design.draw([scenario] * 10, random):
        is_seen = random.random(design.units) < chance[run.members]
        whole = design.outcomes([run]).with_columns(is_seen=is_seen)
        whole = whole.filter(pl.col("is_seen").all().over("block"))
        dropped.append(mls.analyze(whole, **design.arguments([run])))
    truth = np.average(scenario.gains, weights=chance)
    assert judged(pl.concat(dropped), truth)["covers"].mean() <= 0.3


def test_a_covariate_that_came_with_the_outcome_is_refused_since_it_hides_the_effect():
    design, random = Design(20_000), np.random.default_rng(0)
    bought = random.random(design.units) < np.where(design.is_treated, 0.3, 0.2)
    table = design.table.with_columns(
        spend=np.where(bought, random.gamma(8, size=design.units), np.nan),
        spend_pre=np.where(bought, random.gamma(8, size=design.units), np.nan),
    ).fill_nan(None)
    arguments = {"unit": "id", "metrics": "spend", "missing": "zero"}
    assert mls.analyze(table, **arguments)["ci_lower"].item() > 0.3  # The truth is 0.8.
    with pytest.raises(mls.InputError, match="spend_pre"):
        mls.analyze(table, **arguments, covariates="spend_pre")

    indicator = table.with_columns(is_missing=pl.col("spend_pre").is_null())
    assert mls.analyze(indicator, **arguments, covariates="is_missing")["ci_upper"].item() < 0.3


@pytest.mark.parametrize("shares", SHARES)
def test_the_randomization_test_holds_its_level_on_revenue(shares):
    design, scenario = Design(200, SHARES[shares]), revenue().under("constant")
    covered = coverage(call.randomization, design, scenario, 600, batch=200)
    assert 0.923 < covered < 0.977  # Exact, so three standard errors either way.


def test_studentizing_holds_the_level_when_the_small_arm_is_noisier():
    noise = np.random.RandomState(3).normal(size=len(normal().outcome))
    scenario = Scenario(normal(), normal().outcome + 2 * (noise - noise.mean()))
    studentized, plain = (
        repeated(call.randomization, Design(400, (2, 6)), scenario, 600, 200, statistic=name)
        for name in ("studentized", "difference")
    )
    assert (studentized["p_value"] <= 0.05).mean() < 0.07 < 0.12 < (plain["p_value"] <= 0.05).mean()


def test_the_main_job_cuts_the_variance_on_cdnow(shared_data):
    scenario = Population.cdnow(shared_data, learner="auto").under("constant")
    runs = main_job({"spend": scenario}, 1600, range(80))
    complete = scenario.plain_error(800, 800) ** 2
    assert 0.45 < (runs["std_error"] ** 2).mean() / complete < 0.7
    assert (runs["error"] ** 2).mean() / complete < 0.8
