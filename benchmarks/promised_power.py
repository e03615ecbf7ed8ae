"""What `power` promises, beside what `assign` and `analyze` then deliver.

    python benchmarks/promised_power.py [--cohorts 100] [--data FOLDER] [word ...]

Each cohort is new and is assigned once. Its outcomes are drawn 25 times, as 25 metrics, with the
promised effect added to the treated. Words pick the cases whose names contain one of them.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

import mlstrat_sql as mls

METRICS = 25
ASSIGN = ("arms", "weights", "block_size", "n_blocks", "within", "cluster")


def people(random, count):
    """What is known beforehand. Schools hold from 2 to about 100 people, 12 on average."""
    habit, wealth, noise = random.normal(size=(3, count))
    sizes = 2 + np.exp(random.normal(2, 0.8, count)).astype(int).clip(0, 100)
    school = np.repeat(np.arange(count), sizes)[:count]
    return pl.DataFrame(
        {
            "id": np.arange(count),
            "habit": habit,
            "wealth": wealth,
            "baseline": wealth + 0.5 * noise,
            "expected_spend": np.exp(0.6 * habit) / (1 + np.exp(1 - 1.5 * habit)),
            "region": np.digitize(wealth, [-1, 0, 0.5, 1.5]),
            "school": school,
            "school_level": random.normal(size=count)[school],
        }
    )


def pupils(random, count):
    """Whole schools, as many as hold `count` people on average."""
    rows = people(random, 3 * count + 500)
    return rows.filter(pl.col("school") < round(count / 11.6))


def happens(random, log_odds):
    return (log_odds > pl.Series(random.logistic(size=len(log_odds)))).cast(float)


def normal(random, rows):
    return {"y": 3 + rows["habit"] + rows["wealth"] / 2 + 0.7 * random.normal(size=rows.height)}


def revenue(random, rows):
    """Most buy nothing, and a few buy a lot."""
    noise = 0.5 * random.normal(size=rows.height)
    spend = np.exp(3 + 0.6 * rows["habit"] + 0.5 * rows["wealth"] + noise)
    return {"y": spend * happens(random, 1.5 * rows["habit"] - 1)}


def conversion(random, rows):
    return {"y": happens(random, rows["habit"] - 3.5)}


def marks(random, rows):
    teacher = 0.4 * random.normal(size=rows.height)[rows["school"].to_numpy()]
    return {"y": normal(random, rows)["y"] + rows["school_level"] + teacher}


def baskets(random, rows):
    orders = random.poisson(np.exp(0.5 * rows["habit"].to_numpy()))
    price = np.exp(3 + 0.3 * rows["wealth"] + 0.3 * random.normal(size=rows.height))
    return {"y": price * orders, "orders": pl.Series(orders)}


@dataclass
class Case:
    outcomes: Callable
    n: int
    options: dict = field(default_factory=dict)
    cohort: Callable = people
    pretest: pl.DataFrame | None = None

    def history(self):
        if self.pretest is not None:
            return self.pretest
        random = np.random.RandomState(0)
        rows = self.cohort(random, 4000 if "learner" in self.options else 200_000)
        return rows.with_columns(**self.outcomes(random, rows))


def generated_cases():
    habit, spend = {"score": "habit"}, {"score": "expected_spend"}
    schools = {"score": "school_level", "cluster": "school"}
    learned = {"learner": "auto", "covariates": ["habit", "baseline", "region"]}
    return {
        "normal, 32": Case(normal, 32, habit),
        "normal, 32, pairs": Case(normal, 32, habit | {"block_size": 2}),
        "normal, 96, a covariate": Case(normal, 96, habit | {"adjust_for": ["baseline"]}),
        "normal, 200, learned score": Case(normal, 200, learned),
        "normal, 203, 3 arms, in regions": Case(
            normal,
            203,
            habit | {"arms": {"control": 2, "b": 1, "treatment": 1}, "within": "region"},
        ),
        "revenue, 32": Case(revenue, 32, spend),
        "revenue, 200, complete": Case(revenue, 200, {"score": None}),
        "revenue, 200, 90/10": Case(revenue, 200, spend | {"weights": [9, 1]}),
        "revenue, 400, a covariate": Case(revenue, 400, spend | {"adjust_for": ["baseline"]}),
        "revenue, 8,000, 90/10": Case(revenue, 8000, spend | {"weights": [9, 1]}),
        "conversion, 2,000": Case(conversion, 2000, habit),
        "24 uneven clusters": Case(marks, 278, schools, pupils),
        "ratio, 400": Case(baskets, 400, habit | {"ratios": {"ratio": ["y", "orders"]}}),
    }


def real_cases(folder):
    """CDNOW's customers, scored by their earlier spend. Sets of 10 neighbours share a score, so
    that a customer's outcome can be drawn again from the set."""
    customers = pl.read_csv(folder / "cdnow_customers.csv").sort("spend_pre", "unit_id")
    customers = customers.with_row_index("id").select(
        "id", y="spend_next", past=pl.col("spend_pre").mean().over(pl.col("id") // 10)
    )
    spend = customers["y"].to_numpy()

    def cohort(random, count):
        return customers[random.choice(len(spend), count, replace=False)].drop("y")

    def outcomes(random, rows):
        drawn = rows["id"].to_numpy() // 10 * 10 + random.randint(10, size=rows.height)
        return {"y": pl.Series(spend[drawn])}

    return {
        f"CDNOW, {n:,}, {name}": Case(
            outcomes, n, {"score": "past", "weights": weights}, cohort, customers
        )
        for n, name, weights in [
            (96, "50/50", None),
            (1600, "50/50", None),
            (2000, "90/10", [9, 1]),
        ]
    }


def delivered(case, cohorts):
    """The promise, and for each cohort the share of its runs that found the effect."""
    options, history = case.options, case.history()
    outcome = "ratio" if "ratios" in options else "y"
    promise = mls.power(history, unit="id", outcome=outcome, n=case.n, **options)
    promise = promise.filter(arm="treatment").row(0, named=True)
    score, effect, rate = options.get("score"), promise["mde"], history["y"].mean()
    if "learner" in options:
        score = mls.fit(history, unit="id", outcome="y", **options)
    # Traits that neither the design nor the analysis reads are drawn afresh, which lessens noise.
    unseen = ["wealth"] * (not options.keys() & {"adjust_for", "within", "learner"})
    unseen += ["habit"] * (score is None)
    random, shares = np.random.RandomState(1), []
    for seed in range(cohorts):
        design = {name: options[name] for name in ASSIGN if name in options}
        plan = mls.assign(case.cohort(random, case.n), unit="id", seed=seed, score=score, **design)
        treated, columns = plan["arm"] == "treatment", {}
        for run in range(METRICS):
            plan = plan.with_columns(
                pl.Series(name, random.normal(size=len(plan))) for name in unseen
            )
            drawn = case.outcomes(random, plan)
            change = effect * drawn.get("orders", 1)
            if case.outcomes is conversion:
                change = (1 - drawn["y"]) * (random.random(plan.height) < effect / (1 - rate))
            drawn["y"] += treated.cast(float) * change
            columns |= {f"{name}{run}": values for name, values in drawn.items()}
        metrics = {"metrics": [f"y{run}" for run in range(METRICS)]}
        if "ratios" in options:
            metrics = {"ratios": {f"r{run}": [f"y{run}", f"orders{run}"] for run in range(METRICS)}}
        found = mls.analyze(
            plan.with_columns(**columns),
            unit="id",
            score=None if score is None else "score",
            covariates=options.get("adjust_for", ()),
            cluster=options.get("cluster"),
            **metrics,
        ).filter(arm="treatment")
        shares.append((found["p_value"] < 0.05).sum() / METRICS)
    return promise, np.array(shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cohorts", type=int, default=100)
    parser.add_argument("--data", type=Path, help="the folder of cdnow_customers.csv")
    given = parser.parse_args()
    print("| outcome, units, design | promised, % | delivered, % | its error |\n|---|---|---|---|")
    for name, case in (generated_cases() | (real_cases(given.data) if given.data else {})).items():
        if not given.words or any(word in name for word in given.words):
            promise, shares = delivered(case, given.cohorts)
            error = shares.std(ddof=1) / len(shares) ** 0.5
            figures = (100 * promise["power"], 100 * shares.mean(), 100 * error)
            print("| {} | {:.0f} | {:.1f} | {:.1f} |".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
