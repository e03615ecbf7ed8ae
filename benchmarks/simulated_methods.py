"""How each method is called on a batch of simulated runs, and the truth that it is held to.

Each function returns the product's rows, one for each run, with `error` and `covers` added.
"""

import numpy as np
import polars as pl
from simulation import Design, judged

import mlstrat_sql as mls

LOOKS = 10


def effects(runs):
    return np.array([run.scenario.effect for run in runs])


def average_effect(design, runs, _random, covariates=0, **options):
    """analyze, on each run's first few covariates. The lift is judged too."""
    columns = {
        run.name: {
            f"{run.name}_x{number}": values[run.members]
            for number, values in enumerate(run.scenario.population.covariates[:covariates])
        }
        for run in runs
    }
    table = design.outcomes(runs).with_columns(
        **{name: values for own in columns.values() for name, values in own.items()}
    )
    names = {metric: list(own) for metric, own in columns.items()} if covariates else ()
    results = mls.analyze(table, **design.arguments(runs) | options, covariates=names)
    means = np.array([run.scenario.population.outcome.mean() for run in runs])
    lift = judged(results, effects(runs) / means, "lift_")
    return judged(results, effects(runs)).with_columns(lift_covers=lift["covers"])


def randomization(design, runs, random, **options):
    """The truth is the average effect on the enrolled units."""
    results = mls.randomization_test(
        design.outcomes(runs),
        **design.arguments(runs),
        draws=199,
        seed=int(random.integers(2**31)),
        **options,
    )
    return judged(results, [run.scenario.gains[run.members].mean() for run in runs])


def ratio(design, runs, random, **options):
    """The outcome per visit. Units with higher scores visit more, whatever their arm."""
    ranks = [run.scenario.population.rank for run in runs]
    visits = {
        f"{run.name}_visits": 1 + random.poisson(2 * rank[run.members])
        for run, rank in zip(runs, ranks, strict=True)
    }
    ratios = {f"per_{name}": [run.name, name] for run, name in zip(runs, visits, strict=True)}
    table = design.outcomes(runs).with_columns(**visits)
    results = mls.analyze(table, **design.arguments([]), ratios=ratios, **options)
    return judged(results, effects(runs) / [1 + 2 * rank.mean() for rank in ranks])


def attrition(design, runs, random):
    """90% of the lowest scores are observed, and 50% of the highest, in either arm."""
    outcomes, truths = {}, []
    for run in runs:
        chance = 0.9 - 0.4 * run.scenario.population.rank
        is_seen = random.random(design.units) < chance[run.members]
        outcomes[run.name] = np.where(is_seen, run.outcome(design.is_treated), np.nan)
        truths.append(np.average(run.scenario.gains, weights=chance))
    table = design.table.with_columns(**outcomes).fill_nan(None)
    return judged(mls.analyze(table, **design.arguments(runs), missing="attrition"), truths)


def _unlike_the_rest(design, runs, is_treated, stands_out):
    """Outcomes in which some rows lie higher, so that comparing the wrong rows would show."""
    return design.table.with_columns(
        **{run.name: run.outcome(is_treated) + stands_out * run.scenario.effect for run in runs}
    )


def subset(design, runs, random, argument):
    """The treatment reaches half of the units. `argument` is exposed or by."""
    reached = random.random(design.units) < 0.5
    table = _unlike_the_rest(design, runs, design.is_treated & reached, reached)
    results = mls.analyze(
        table.with_columns(reached=reached), **design.arguments(runs), **{argument: "reached"}
    )
    inside = pl.col("among") == "exposed" if argument == "exposed" else pl.col("segment") == "true"
    return judged(results.filter(inside), effects(runs))


def compliers(design, runs, random):
    """60% take the treatment if assigned to it, 10% always do and 30% never."""
    kind = random.random(design.units)
    took = (kind < 0.1) | (design.is_treated & (kind < 0.7))
    table = _unlike_the_rest(design, runs, took, kind < 0.7).with_columns(took=took)
    results = mls.analyze(table, **design.arguments(runs), received="took")
    return judged(results, effects(runs), "complier_")


def capped(design, runs, _random):
    """The truth is the population's effect on the outcome as the run capped it."""
    results = mls.analyze(design.outcomes(runs), **design.arguments(runs), cap=0.99)
    truths = [
        np.mean(
            np.minimum(run.scenario.treated, cap) - np.minimum(run.scenario.population.outcome, cap)
        )
        for run, cap in zip(runs, results["capped_at"].fill_null(np.inf), strict=True)
    ]
    return judged(results, truths)


def anytime(design, runs, random):
    """Units come in waves, and the interval must cover after every one of them."""
    wave = Design(design.units // LOOKS, design.block, design.is_blocked)
    table, always = None, True
    for look in range(LOOKS):
        rows = wave.outcomes(wave.draw([run.scenario for run in runs], random))
        rows = rows.with_columns(pl.col("id", "block") + look * wave.units)
        table = rows if table is None else table.vstack(rows)
        arguments = design.arguments(runs) | {"anytime": True, "planned_units": design.units}
        results = judged(mls.analyze(table, **arguments), effects(runs))
        always = results["covers"] & always
    return results.with_columns(covers=always)
