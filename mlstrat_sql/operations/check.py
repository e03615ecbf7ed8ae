"""Look for the faults that would make an experiment's results wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from mlstrat_sql.operations.columns import Covariates, Names, arm_labels, plain, study_arguments
from mlstrat_sql.tables import TableLike, open_table


def check(
    data: TableLike,
    *,
    unit: str,
    metrics: Names = (),
    arm: str = "arm",
    control: str | int | bool = "control",
    block: str | None = "block",
    score: str | None = None,
    covariates: Covariates = (),
    cluster: str | None = None,
    missing: str = "error",
    arms: Sequence[str | int] | Mapping[Any, int] | None = None,
    weights: Sequence[int] | None = None,
    alpha: float = 0.001,
) -> pl.DataFrame:
    """A row for each finding, whose `status` is pass, warn, fail or skipped.

    The table is a plan, or the results that `analyze` takes. `arms` and `weights` are those of
    `assign`; without them the shares come from the column `probability`, or else are equal.
    `alpha` is the chance that a check fails a healthy experiment, over all of its rows.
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
        "check",
        [*columns, *source.named("probability")],
        **study,
        control=plain(control),
        missing=missing,
        arms=arm_labels(arms),
        weights=plain(weights),
        alpha=alpha,
    )
