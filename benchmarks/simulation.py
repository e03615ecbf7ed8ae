"""Seeded experiments with a known effect, for the tests and for accuracy.py."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import mlstrat_sql as mls

# The mean of treated outcomes, as a function of untreated ones and their standard deviation.
EFFECTS = {
    "constant": lambda y, sd: y + 0.2 * sd,
    "varying": lambda y, sd: 1.3 * y,
}


@dataclass
class Population:
    outcome: np.ndarray
    score: np.ndarray
    baseline: np.ndarray

    @classmethod
    def normal(cls):
        score, baseline, noise = np.random.RandomState(0).normal(size=(3, 200_000))
        return cls(3 + score + baseline / 2 + noise * 0.7, score, baseline + score)

    @classmethod
    def revenue(cls):
        """Most buy nothing, and a few buy a lot."""
        random = np.random.RandomState(0)
        habit, wealth = random.normal(size=(2, 200_000))

        def spend():
            buys = random.random(len(habit)) < 1 / (1 + np.exp(1 - 1.5 * habit))
            return buys * np.exp(
                3 + 0.6 * habit + 0.5 * wealth + 0.5 * random.normal(size=len(habit))
            )

        return cls(spend(), np.exp(0.6 * habit) / (1 + np.exp(1 - 1.5 * habit)), spend())

    @classmethod
    def cdnow(cls, folder):
        """One half of the customers, scored by the default model of the other half."""
        customers = pl.read_csv(folder / "cdnow_customers.csv").drop("orders_next")
        history, rest = customers.gather_every(2), customers.gather_every(2, offset=1)
        model = mls.fit(history, unit="unit_id", outcome="spend_next")
        return cls(
            *(c.to_numpy() for c in (rest["spend_next"], model.predict(rest), rest["spend_pre"]))
        )

    def treated(self, effect):
        return EFFECTS[effect](self.outcome, self.outcome.std())


def main_job(population, units, weights, effect, runs):
    """assign and analyze on a fresh sample for each run, with errors about the true effect."""
    random, treated = np.random.RandomState(1), population.treated(effect)
    results = []
    for run in range(runs):
        drawn = random.randint(len(treated), size=units)
        cohort = pl.DataFrame({"id": np.arange(units), "score": population.score[drawn]})
        plan = mls.assign(cohort, unit="id", seed=run, weights=weights)
        y = np.where(plan["arm"] == "treatment", treated[drawn], population.outcome[drawn])
        results.append(mls.analyze(plan.with_columns(y=y), unit="id", metrics="y", score="score"))
    return _judged(pl.concat(results), population, treated)


def in_batches(operation, population, treated, units, cell, runs, adjusted=False, **options):
    """Many runs in one call, a metric for each, on blocks of (treated, control) = `cell` units."""
    random, size, batch = np.random.RandomState(2), sum(cell), 40 if adjusted else 200
    is_treated = np.arange(units) % size < cell[0]
    design = pl.DataFrame(
        {
            "id": np.arange(units),
            "block": np.arange(units) // size,
            "arm": np.where(is_treated, "treatment", "control"),
        }
    )
    metrics, covariates = ([f"{prefix}{run}" for run in range(batch)] for prefix in "yx")
    results = []
    for seed in range(runs // batch):
        drawn = random.randint(len(treated), size=(batch, units))
        drawn = np.take_along_axis(
            drawn, population.score[drawn].argsort(axis=1, kind="stable"), axis=1
        )
        shuffle = (design["block"].to_numpy() + random.random(drawn.shape)).argsort(axis=1)
        drawn = np.take_along_axis(drawn, shuffle, axis=1)
        y = np.where(is_treated, treated[drawn], population.outcome[drawn])
        columns = dict(zip(metrics + covariates, [*y, *population.baseline[drawn]], strict=True))
        results.append(
            operation(
                design.with_columns(**columns),
                unit="id",
                metrics=metrics,
                covariates=dict(zip(metrics, covariates, strict=True)) if adjusted else (),
                seed=seed,
                **options,
            ).with_columns(sample_effect=(treated - population.outcome)[drawn].mean(axis=1))
        )
    return _judged(pl.concat(results), population, treated)


def _judged(results, population, treated):
    """A run without an interval counts as a miss."""
    effect = np.mean(treated - population.outcome)
    judged = {
        "error": pl.col("effect") - effect,
        "covers": pl.lit(effect).is_between("ci_lower", "ci_upper").fill_null(False),
    }
    if "sample_effect" in results.columns:
        judged["covers_sample"] = pl.col("sample_effect").is_between("ci_lower", "ci_upper")
    if "lift" in results.columns:
        lift = pl.lit(effect / population.outcome.mean())
        judged["lift_covers"] = lift.is_between("lift_ci_lower", "lift_ci_upper").fill_null(False)
    return results.with_columns(**judged)
