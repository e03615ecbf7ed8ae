"""Measure every method's bias, coverage and variance, and write the tables of docs/accuracy.md."""

import argparse
import itertools
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import simulated_methods as call
from accuracy_tables import write_tables
from simulation import COVARIATES, EFFECTS, SHARES, Design, Population, main_job

import mlstrat_sql as mls
from mlstrat_sql.progress import progress

ROOT = Path(__file__).parents[1]
CELLS = ROOT / ".accuracy_cache"
OUTCOMES = ["normal", "revenue", "CDNOW", "earnings"]
SCENARIOS = list(itertools.product(OUTCOMES, EFFECTS))
WHOLE_JOB_PARTS, RUNS_IN_A_PART = {32: 3, 1600: 20}, 100


class Method(NamedTuple):
    """A round is one run of each scenario. Costlier methods get fewer rounds in each design."""

    call: Callable
    rounds: dict[int, int]  # By the number of units.
    rounds_in_a_call: int = 5


def adjusted(method, covariates=COVARIATES, **options):
    return partial(call.average_effect, method=method, covariates=covariates, **options)


LEARNED_ROUNDS = {32: 10, 200: 10, 2000: 10}
READOUT_ROUNDS, FEW_ROUNDS = {200: 40, 2000: 20}, {200: 15, 2000: 30}
METHODS = {
    "difference": Method(call.average_effect, {32: 600, 200: 600, 2000: 400}, 8),
    "cuped": Method(adjusted("cuped", 1), {32: 50, 200: 50, 2000: 30}),
    "lin": Method(adjusted("lin", 1), {32: 60, 200: 60, 2000: 40}),
    "lasso": Method(adjusted("lasso"), LEARNED_ROUNDS, 1),
    "lasso_ols": Method(adjusted("lasso_ols"), LEARNED_ROUNDS, 1),
    "cross_estimation": Method(adjusted("cross_estimation"), LEARNED_ROUNDS | {2000: 5}, 1),
    "mlrate": Method(adjusted("mlrate", learner="ridge"), dict.fromkeys(LEARNED_ROUNDS, 5), 1),
    "randomization_test": Method(call.randomization, {32: 20, 200: 40, 2000: 20}),
    "ratios": Method(call.ratio, READOUT_ROUNDS),
    "attrition": Method(call.attrition, READOUT_ROUNDS),
    "exposed": Method(partial(call.subset, argument="exposed"), READOUT_ROUNDS),
    "by": Method(partial(call.subset, argument="by"), FEW_ROUNDS),
    "received": Method(call.compliers, FEW_ROUNDS),
    "cap": Method(call.capped, FEW_ROUNDS),
    "anytime": Method(call.anytime, {2000: 5}),
}


@cache
def scenario(folder, outcome, effect):
    return population(folder, outcome).under(effect)


@cache
def population(folder, outcome):
    is_real = outcome in ("CDNOW", "earnings")
    return getattr(Population, outcome.lower())(*[folder] * is_real)


def attempt(method, design, runs, random):
    """One refused metric refuses its whole call, so the runs are then tried one by one."""
    try:
        results = method.call(design, runs, random)
    except mls.InputError as refusal:
        if len(runs) == 1:
            return pl.DataFrame({"refusal": [str(refusal)]})
        return pl.concat([attempt(method, design, [run], random) for run in runs], how="diagonal")
    return results.select("^(error|covers|lift_covers|ci_lower|ci_upper)$")


def method_cell(folder, name, units, is_blocked, shares, times):
    method, design = METHODS[name], Design(units, SHARES[shares], is_blocked)
    random = np.random.default_rng(zlib.crc32(f"{name} {design}".encode()))
    labels = pl.DataFrame(SCENARIOS * method.rounds_in_a_call, ["outcome", "effect"], orient="row")
    scenarios = [scenario(folder, *label) for label in labels.iter_rows()]
    arms = design.is_treated.sum(), units - design.is_treated.sum()
    labels = labels.with_columns(
        pl.Series("plain_error", [each.plain_error(*arms) for each in scenarios]),
        method=pl.lit(name),
        units=units,
        is_blocked=is_blocked,
        shares=pl.lit(shares),
    )
    batches = []
    for _ in range(times * method.rounds[units] // method.rounds_in_a_call):
        batches.append(
            labels.hstack(attempt(method, design, design.draw(scenarios, random), random))
        )
        if "refusal" in batches[0].columns and batches[0]["refusal"].count() > len(labels) / 2:
            break  # The design is too small for the method, and each refusal takes a call.
    return pl.concat(batches, how="diagonal")


def whole_job_cell(folder, units, part, times):
    customers = Population.cdnow(folder, learner="auto")
    scenarios = {effect: customers.under(effect) for effect in EFFECTS}
    errors = {name: each.plain_error(units / 2, units / 2) for name, each in scenarios.items()}
    runs = times * RUNS_IN_A_PART
    return main_job(scenarios, units, range(part * runs, (part + 1) * runs)).select(
        "error",
        "covers",
        effect="metric",
        plain_error=pl.col("metric").replace_strict(errors),
        method=pl.lit("whole job"),
        units=units,
    )


def cells(folder):
    for name, method in METHODS.items():
        for units, is_blocked, shares in itertools.product(method.rounds, (True, False), SHARES):
            label = f"{name}-{units}-{'blocked' if is_blocked else 'plain'}-{shares[:2]}"
            yield label, partial(method_cell, folder, name, units, is_blocked, shares)
    for units, parts in WHOLE_JOB_PARTS.items():
        for part in range(parts):
            yield f"job-{units}-{part}", partial(whole_job_cell, folder, units, part)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with cdnow_customers.csv, lalonde_cps_psid.csv")
    parser.add_argument("--resume", action="store_true", help=f"keep the cells in {CELLS.name}")
    parser.add_argument("--only", nargs="+", default=["*"], help="cells to run, such as 'lin-*'")
    parser.add_argument("--times", type=int, default=1, help="multiply the number of runs")
    arguments = parser.parse_args()

    CELLS.mkdir(exist_ok=True)
    stored = {CELLS / f"{label}.parquet": run for label, run in cells(arguments.folder)}
    due = [
        path
        for path in stored
        if any(path.match(f"{pattern}.parquet") for pattern in arguments.only)
        and not (arguments.resume and path.exists())
    ]
    for path in due:
        path.unlink(missing_ok=True)  # Else an interrupted run would resume on stale cells.
    for path in progress(due, "Cells", len(due)):
        stored[path](arguments.times).write_parquet(path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    if missing := sum(not path.exists() for path in stored):
        raise SystemExit(f"{missing} cells are still missing. Run again with --resume.")
    runs = pl.concat(map(pl.read_parquet, stored), how="diagonal_relaxed")
    write_tables(runs, ROOT / "docs" / "accuracy.md")


if __name__ == "__main__":
    main()
