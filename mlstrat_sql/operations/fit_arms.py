"""Learn both potential outcomes from a pretest table in which some units were treated."""

from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.designs.arm_models import ArmModels
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.columns import Names
from mlstrat_sql.operations.fit import as_random_state, fit
from mlstrat_sql.operations.pretest import read_pretest
from mlstrat_sql.tables import TableLike, open_table


def fit_arms(
    pretest: TableLike,
    *,
    unit: str,
    outcome: str,
    treatment: str,
    covariates: Names | None = None,
    learner: Any = "auto",
    degree: int = 1,
    self_selected: bool = False,
    seed: int | str = 0,
) -> ArmModels:
    """One model of `outcome` from the untreated units, and one from the treated.

    The column `treatment` is 0, false or 'control' for the untreated. Where units chose for
    themselves, `self_selected=True` adds a model of who did. The other arguments are those of
    `fit`. Give the result to `assign` as `score`.
    """
    if treatment is None:
        raise InputError("treatment must name the column that says which units were treated.")
    rows, outcome, names, treated = read_pretest(
        open_table(pretest),
        unit=unit,
        outcome=outcome,
        covariates=covariates,
        treatment=treatment,
        seed=as_random_state(seed),
    )
    rows = rows.with_row_index(row := unique_name("row"))
    arguments = {"covariates": names, "learner": learner, "degree": degree, "seed": seed}

    def fit_on(table: pl.DataFrame, target: str, which: str) -> Model:
        try:
            return fit(table, unit=row, outcome=target, **arguments)
        except InputError as error:
            raise InputError(f"In the model of {which}: {error}") from None

    took = rows.with_columns(pl.Series(treatment, treated.astype(np.int8)))
    return ArmModels(
        fit_on(rows.filter(~treated), outcome, "the untreated units"),
        fit_on(rows.filter(treated), outcome, "the treated units"),
        fit_on(took, treatment, "the propensity") if self_selected else None,
    )
