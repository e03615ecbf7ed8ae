"""Coverage and variance of the default analysis: python benchmarks/accuracy.py [DATA_FOLDER]

The folder holds cdnow_customers.csv. Without it only generated outcomes are used.
"""

import itertools
import sys
from pathlib import Path

from simulation import EFFECTS, Population, in_batches, main_job

import mlstrat_sql as mls

CELLS = {"50/50": (2, 2), "90/10": (2, 18)}
RUNS = {200: 6000, 2000: 2000}
CALLS = 2000


def share(runs, column="covers"):
    return f"{100 * runs[column].mean():.1f}"


def coverage(populations):
    print(
        "| outcome | units | shares | effect | difference | its lift | CUPED | randomization test |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for (name, population), units, shares, effect in itertools.product(
        populations.items(), RUNS, CELLS, EFFECTS
    ):
        design = population, population.treated(effect), units, CELLS[shares]
        plain = in_batches(mls.analyze, *design, RUNS[units])
        adjusted = in_batches(mls.analyze, *design, 2000, adjusted=True)
        tested = in_batches(mls.randomization_test, *design, 2000, draws=199)
        figures = (
            share(plain),
            share(plain, "lift_covers"),
            share(adjusted),
            share(tested, "covers_sample"),
        )
        print(f"| {name} | {units:,} | {shares} | {effect} | {' | '.join(figures)} |", flush=True)


def whole_job(population):
    print("\n| units | shares | effect | coverage | error variance over complete randomization's |")
    print("|---|---|---|---|---|")
    for units, weights, effect in [
        (1600, (1, 1), "constant"),
        (200, (1, 1), "varying"),
        (200, (9, 1), "varying"),
    ]:
        runs = main_job(population, units, weights, effect, CALLS)
        control, treated = (units * weight / sum(weights) for weight in weights)
        complete = population.outcome.var() / control + population.treated(effect).var() / treated
        ratios = runs["error"] ** 2 / complete
        ratio = f"{ratios.mean():.2f} ± {ratios.std() / CALLS**0.5:.2f}"
        print(
            f"| {units:,} | {control / units:.0%} control | {effect} | {share(runs)} | {ratio} |",
            flush=True,
        )


if __name__ == "__main__":
    populations = {"normal": Population.normal(), "revenue": Population.revenue()}
    if len(sys.argv) > 1:
        populations["CDNOW"] = Population.cdnow(Path(sys.argv[1]))
    coverage(populations)
    whole_job(populations.get("CDNOW", populations["revenue"]))
