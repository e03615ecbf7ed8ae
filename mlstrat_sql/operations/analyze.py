"""Estimate effects under the design that assigned the units."""

import polars as pl

from mlstrat_sql.operations.columns import Covariates, Names, plain, study_arguments
from mlstrat_sql.tables import TableLike, open_table


def analyze(
    data: TableLike,
    *,
    unit: str,
    metrics: Names,
    arm: str = "arm",
    control: str | int | bool = "control",
    block: str | None = "block",
    score: str | None = None,
    covariates: Covariates = (),
    method: str = "auto",
    cluster: str | None = None,
    missing: str = "error",
    estimand: str = "population",
    alpha: float = 0.05,
    seed: str | int = 0,
) -> pl.DataFrame:
    """The effect of each arm on each metric, with its interval, p-value and lift.

    `block=None` declares an unblocked experiment. `score` and `covariates` (a list, or a list for
    each metric) reduce the variance, and must have been measured before assignment. A NULL metric
    is an error unless `missing="zero"`. `estimand="sample"` gives the textbook variance for the
    enrolled units; the default also covers the population that they came from.
    """
    source = open_table(data)
    columns, study = study_arguments(
        source,
        unit=unit,
        metrics=metrics,
        arm=arm,
        block=block,
        score=score,
        covariates=covariates,
        cluster=cluster,
    )
    return source.query(
        "analyze",
        columns,
        **study,
        control=plain(control),
        method=method,
        missing=missing,
        estimand=estimand,
        alpha=alpha,
        seed=plain(seed),
    )
