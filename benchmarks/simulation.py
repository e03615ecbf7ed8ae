"""Seeded experiments with a known effect, for the tests and for accuracy.py."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

import mlstrat_sql as mls

COVARIATES = 8
SHARES = {"50/50": (2, 2), "90/10": (2, 18)}  # A block's treated and control units.

# Treated outcomes, from untreated ones and the score's rank, which runs from 0 to 1.
EFFECTS = {
    "constant": lambda y, rank: y + 0.2 * y.std(),
    "varying": lambda y, rank: y + (0.2 + 1.5 * (rank - 0.5)) * y.std(),
    "skewed": lambda y, rank: 2 * y,
}


@dataclass
class Population:
    outcome: np.ndarray
    score: np.ndarray
    covariates: np.ndarray  # A row for each. The first is the previous period's outcome.

    @classmethod
    def normal(cls):
        score, trait, noise, *idle = np.random.RandomState(0).normal(size=(9, 200_000))
        outcome = 3 + score + trait / 2 + noise * 0.7
        return cls(outcome, score, np.array([trait + score, score, *idle]))

    @classmethod
    def revenue(cls):
        """Most buy nothing, and a few buy a lot."""
        random = np.random.RandomState(0)
        habit, wealth, *idle = random.normal(size=(7, 200_000))
        chance = 1 / (1 + np.exp(1 - 1.5 * habit))

        def spend():
            amount = np.exp(3 + 0.6 * habit + 0.5 * wealth + 0.5 * random.normal(size=len(habit)))
            return amount * (random.random(len(habit)) < chance)

        return cls(spend(), np.exp(0.6 * habit) * chance, np.array([spend(), habit, wealth, *idle]))

    @classmethod
    def cdnow(cls, folder, learner="ols"):
        customers = pl.read_csv(folder / "cdnow_customers.csv").drop("orders_next")
        return cls._real(customers, "spend_next", "spend_pre", learner)

    @classmethod
    def earnings(cls, folder):
        people = pl.read_csv(folder / "lalonde_cps_psid.csv").drop("survey")
        return cls._real(people, "re78", "re75", "ols")

    @classmethod
    def _real(cls, table, outcome, baseline, learner):
        """One half of the table, scored by a model of the other half."""
        history, rest = table.gather_every(2), table.gather_every(2, offset=1)
        score = mls.fit(history, unit="unit_id", outcome=outcome, learner=learner).predict(rest)
        covariates = rest.select(baseline, pl.exclude("unit_id", outcome, baseline))
        return cls(rest[outcome].to_numpy(), score.to_numpy(), covariates.to_numpy().T[:COVARIATES])

    @cached_property
    def rank(self):
        return np.searchsorted(np.sort(self.score), self.score) / len(self.score)

    def under(self, effect):
        return Scenario(self, EFFECTS[effect](self.outcome, self.rank))


@dataclass
class Scenario:
    """A population, and the outcome that each member would have if treated."""

    population: Population
    treated: np.ndarray

    @cached_property
    def gains(self):
        return self.treated - self.population.outcome

    @cached_property
    def effect(self):
        return self.gains.mean()

    def plain_error(self, treated_units, control_units):
        """The standard error of the difference in means under complete randomization."""
        control = self.population.outcome
        return np.sqrt(self.treated.var() / treated_units + control.var() / control_units)


@dataclass
class Run:
    """One experiment: the members of a population that stand in the rows of a design."""

    name: str
    scenario: Scenario
    members: np.ndarray

    def outcome(self, is_treated):
        treated, control = self.scenario.treated, self.scenario.population.outcome
        return np.where(is_treated, treated[self.members], control[self.members])


@dataclass
class Design:
    """Rows with a fixed block and arm. Runs differ in who is drawn into them, so that one call
    analyses many independent experiments, a metric for each."""

    units: int
    block: tuple[int, int] = SHARES["50/50"]
    is_blocked: bool = True

    @cached_property
    def blocks(self):
        """Units that do not fill two blocks form one, as assign would have it."""
        size = sum(self.block)
        return self.units // size if self.is_blocked and self.units >= 2 * size else 1

    @cached_property
    def is_treated(self):
        size = self.units // self.blocks
        return np.arange(self.units) % size < round(size * self.block[0] / sum(self.block))

    @cached_property
    def table(self):
        row = np.arange(self.units)
        arm = np.where(self.is_treated, "treatment", "control")
        return pl.DataFrame({"id": row, "block": row * self.blocks // self.units, "arm": arm})

    def draw(self, scenarios, random):
        """A fresh sample for each scenario: ranked on the score, then shuffled within blocks."""
        runs = []
        for number, scenario in enumerate(scenarios):
            score = scenario.population.score
            drawn = random.integers(len(score), size=self.units)
            ranked = drawn[score[drawn].argsort(kind="stable")]
            members = random.permuted(ranked.reshape(self.blocks, -1), axis=1).ravel()
            runs.append(Run(f"y{number}", scenario, members))
        return runs

    def outcomes(self, runs):
        return self.table.with_columns(**{run.name: run.outcome(self.is_treated) for run in runs})

    def arguments(self, runs):
        block = "block" if self.is_blocked else None
        return {"unit": "id", "block": block, "metrics": [run.name for run in runs]}


def judged(results, truth, prefix=""):
    """Each row's error, and whether its interval holds the truth. No interval counts as a miss."""
    truth = pl.Series(np.broadcast_to(truth, len(results)))
    estimate = {"": "effect", "lift_": "lift"}.get(prefix, f"{prefix}effect")
    covers = (pl.col(f"{prefix}ci_lower") <= truth) & (pl.col(f"{prefix}ci_upper") >= truth)
    return results.with_columns(error=pl.col(estimate) - truth, covers=covers.fill_null(False))


def repeated(method, design, scenario, runs, /, batch=50, **options):
    """The judged results of a method from simulated_methods.py, in `runs` experiments."""
    random = np.random.default_rng(2)
    return pl.concat(
        method(design, design.draw([scenario] * batch, random), random, **options)
        for _ in range(runs // batch)
    )


def main_job(scenarios, units, seeds):
    """assign, then analyze with the score, on a fresh sample for each seed. `scenarios` maps a
    metric's name to its scenario, all of one population."""
    population = next(iter(scenarios.values())).population
    samples = np.random.RandomState(1).randint(len(population.score), size=(seeds.stop, units))
    results = []
    for seed in seeds:
        drawn = samples[seed]
        cohort = pl.DataFrame({"id": np.arange(units), "score": population.score[drawn]})
        plan = mls.assign(cohort, unit="id", seed=seed)
        is_treated = (plan["arm"] == "treatment").to_numpy()
        y = {name: Run(name, each, drawn).outcome(is_treated) for name, each in scenarios.items()}
        effects = mls.analyze(plan.with_columns(**y), unit="id", metrics=list(y), score="score")
        results.append(judged(effects, [each.effect for each in scenarios.values()]))
    return pl.concat(results)
