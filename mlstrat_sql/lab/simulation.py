"""Assigns every cohort under every design, and runs the trials."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mlstrat_sql.arrays import Floats
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.kernels.runtime import CORES
from mlstrat_sql.lab.contenders import CONTENDERS, Choices, Contender
from mlstrat_sql.lab.models import Models
from mlstrat_sql.lab.splits import Round, Twins
from mlstrat_sql.lab.trial import Trial, run_trial
from mlstrat_sql.learning.covariates import describe, encode
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.assign import assign
from mlstrat_sql.operations.pretest import Pretest
from mlstrat_sql.threads import ONE_BLAS_THREAD


class Settings(NamedTuple):
    designs: Sequence[str]
    strata: Mapping[str, int | None]
    baseline: str | None
    block_size: int
    draws: int
    seed: int


class Result(NamedTuple):
    """Of one design on one cohort."""

    trial: Trial
    squared_error: float | None  # Of the score, where that predicts the untreated outcome.
    note: str


class Split(NamedTuple):
    fit: int
    training_rows: int
    squared_error: float  # Of the training rows' mean.
    results: dict[str, Result]


def simulate(pretest: Pretest, rounds: Sequence[Round], settings: Settings) -> Iterator[Split]:
    columns = [pretest.rows[name] for name in pretest.covariates]
    covariates = describe(columns)
    features = encode(covariates, columns)
    outcome = pretest.rows[pretest.outcome].cast(pl.Float64).to_numpy()
    given = settings.strata, settings.baseline, settings.block_size
    number = 0
    for first in range(0, len(rounds), CORES):
        batch = rounds[first : first + CORES]
        training = [round.training for round in batch]
        models = Models(pretest, covariates, features, outcome, training, settings.seed)
        for place, round in enumerate(batch):
            choices = Choices(models, place, *given)
            contenders = {name: CONTENDERS[name](choices) for name in settings.designs}
            known = outcome[models.untreated(place)]
            for cohort in round.cohorts:
                with ONE_BLAS_THREAD:
                    results = dict(_results(models, cohort, contenders, settings, number))
                error = np.mean((outcome[cohort.untreated] - known.mean()) ** 2)
                yield Split(first + place, len(known), float(error), results)
                number += 1


def _results(
    models: Models,
    cohort: Twins,
    contenders: Mapping[str, Contender],
    settings: Settings,
    number: int,
) -> Iterator[tuple[str, Result]]:
    unit = unique_name("unit")
    units = models.pretest.rows[cohort.untreated].with_row_index(unit)
    y0, y1 = models.outcome[cohort.untreated], models.outcome[cohort.treated]
    outcomes = np.array([y0, y1 - np.mean(y1 - y0)])
    for name, (arguments, adjusts_for, note) in contenders.items():
        plan = assign(units, unit=unit, seed=f"{settings.seed}:{number}", **arguments)
        trial = run_trial(
            plan["block"].to_numpy(),
            (plan["arm"] == "treatment").to_numpy(),
            outcomes,
            None if adjusts_for is None else _centred(plan[adjusts_for]),
            settings.draws,
            np.random.RandomState([settings.seed, number]),
        )
        error = None
        if isinstance(arguments["score"], Model):
            error = float(np.mean((plan["score"].to_numpy() - y0) ** 2))
        yield name, Result(trial, error, note)


def _centred(column: pl.Series) -> Floats:
    """As in analyze, a NULL takes the mean."""
    values = column.cast(pl.Float64).to_numpy()
    known = np.isfinite(values)
    return np.where(known, values - values[known].sum() / max(known.sum(), 1), 0)
