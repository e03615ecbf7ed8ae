"""A quick version of benchmarks/accuracy.py: seeded experiments with a known effect."""

import numpy as np
import polars as pl
import pytest
from simulation import EFFECTS, Population, in_batches, main_job

import mlstrat_sql as mls

POPULATIONS = {"normal": Population.normal, "revenue": Population.revenue}
EQUAL, NINETY_TEN = (2, 2), (2, 18)


@pytest.mark.parametrize("outcome", POPULATIONS)
@pytest.mark.parametrize("cell", [EQUAL, NINETY_TEN])
@pytest.mark.parametrize("effect", EFFECTS)
def test_intervals_cover_at_200_units(outcome, cell, effect):
    population = POPULATIONS[outcome]()
    runs = in_batches(mls.analyze, population, population.treated(effect), 200, cell, 6000)
    assert 0.94 <= runs["covers"].mean() <= (0.97 if cell == EQUAL else 1)
    assert runs["lift_covers"].mean() >= 0.94
    assert abs(runs["error"].mean()) < 3.3 * runs["error"].std() / np.sqrt(6000)


@pytest.mark.parametrize("cell", [EQUAL, NINETY_TEN])
def test_cuped_covers_on_revenue(cell):
    population = Population.revenue()
    runs = in_batches(
        mls.analyze, population, population.treated("varying"), 200, cell, 2000, adjusted=True
    )
    assert 0.94 <= runs["covers"].mean() <= (0.97 if cell == EQUAL else 1)


def test_blocks_with_one_treated_unit_cover_on_revenue():
    population = Population.revenue()
    runs = in_batches(mls.analyze, population, population.treated("varying"), 200, (1, 9), 2000)
    assert runs["covers"].mean() >= 0.94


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


def test_only_the_population_estimand_covers_an_effect_that_follows_the_score():
    population = Population.normal()
    treated = population.outcome + 1.5 * population.score
    default, sample = (
        in_batches(mls.analyze, population, treated, 200, EQUAL, 3000, estimand=estimand)[
            "covers"
        ].mean()
        for estimand in ("population", "sample")
    )
    assert sample < 0.9 < 0.94 <= default


@pytest.mark.parametrize("cell", [EQUAL, NINETY_TEN])
def test_the_randomization_test_holds_its_level_on_revenue(cell):
    population = Population.revenue()
    runs = in_batches(
        mls.randomization_test,
        population,
        population.treated("constant"),
        200,
        cell,
        2000,
        draws=199,
    )
    assert 0.935 < runs["covers"].mean() < 0.965  # Exact, so three standard errors either way.


def test_studentizing_holds_the_level_when_the_small_arm_is_noisier():
    population = Population.normal()
    noise = np.random.RandomState(3).normal(size=len(population.outcome))
    treated = population.outcome + 2 * (noise - noise.mean())
    studentized, plain = (
        (
            in_batches(
                mls.randomization_test,
                population,
                treated,
                400,
                (2, 6),
                1000,
                draws=199,
                statistic=name,
            )["p_value"]
            <= 0.05
        ).mean()
        for name in ("studentized", "difference")
    )
    assert studentized < 0.065 < 0.12 < plain


def test_the_main_job_cuts_the_variance_on_cdnow(shared_data):
    population = Population.cdnow(shared_data)
    runs = main_job(population, 1600, (1, 1), "constant", 150)
    complete = 4 * population.outcome.var() / 1600
    assert 0.45 < (runs["std_error"] ** 2).mean() / complete < 0.7
    assert (runs["error"] ** 2).mean() / complete < 0.8
