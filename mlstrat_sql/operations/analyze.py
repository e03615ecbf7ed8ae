"""Estimate effects under the design that assigned the units."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from mlstrat_sql.adjustment.indicators import with_numeric_covariates
from mlstrat_sql.operations.columns import (
    Columns,
    Covariates,
    Names,
    Ratios,
    plain,
    study_arguments,
)
from mlstrat_sql.tables import Source, TableLike, open_table

LEARNED_METHODS = ("lasso", "lasso_ols", "cross_estimation", "mlrate")


def analyze(
    data: TableLike,
    *,
    unit: str,
    metrics: Names = (),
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
    ratios: Ratios | None = None,
    cap: float | None = None,
    exposed: str | None = None,
    received: str | None = None,
    by: Names = (),
    score_quantiles: int | None = None,
    correction: str | None = None,
    anytime: bool = False,
    planned_units: int | None = None,
    learner: Any = None,
) -> pl.DataFrame:
    """The effect of each arm on each metric, with its interval, p-value and lift.

    `block=None` declares an unblocked experiment. `score` and `covariates` (a list, or a list for
    each metric) reduce the variance, and must have been measured before assignment. A NULL metric
    is an error unless `missing` is `zero` or `attrition`. `estimand="sample"` gives the textbook
    variance for the enrolled units; the default also covers the population that they came from.

    `method` is `auto`, `difference`, `cuped` or `lin`, or for any number of covariates `lasso`,
    `lasso_ols`, `cross_estimation` or `mlrate`. The last two take a `learner`.

    `ratios` maps names to a numerator and a denominator, and `cap` is the quantile at which to cap
    outliers. `exposed`, `by` and `score_quantiles` add rows for those units alone. `received` marks
    who took the treatment, for the complier effect. `correction` is `holm` or `benjamini_hochberg`.
    With `anytime`, the result may be read after every wave; it is tightest near `planned_units`.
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
        ratios=ratios,
    )
    readouts = Columns(source)
    study |= {
        "exposed": readouts.one(exposed),
        "received": readouts.one(received),
        "by": readouts.several(by),
    }
    study |= {
        "control": plain(control),
        "method": method,
        "missing": missing,
        "estimand": estimand,
        "alpha": alpha,
        "seed": plain(seed),
        "cap": cap,
        "score_quantiles": plain(score_quantiles),
        "correction": correction,
        "anytime": plain(anytime),
        "planned_units": plain(planned_units),
        "learner": learner,
    }
    columns += readouts.used
    if method in LEARNED_METHODS:
        from mlstrat_sql.adjustment.methods import analyze_learned  # It loads scikit-learn.

        return analyze_learned(source, columns, {"ratios": None} | study)
    return with_numeric_covariates(_in_sql, source, columns, study)


def _in_sql(source: Source, columns: Sequence[str], study: Mapping[str, Any]) -> pl.DataFrame:
    return source.query("analyze", columns, **study)
