"""The default CUPED analysis, input checks included, against two libraries that have none."""

from functools import partial

import numpy as np
import polars as pl
import tea_tasting
from cluster_experiments import ClusteredOLSAnalysis

import mlstrat_sql as mls


def results(units, metrics, skew=0.0):
    """Shuffled rows in blocks of 4. Each metric y<i> follows its own covariate x<i>."""
    random = np.random.RandomState(0)
    cohort = pl.DataFrame({"id": random.permutation(units), "score": random.normal(size=units)})
    plan = mls.assign(cohort, unit="id", seed=1)
    columns = {}
    for i in range(metrics):
        x = random.lognormal(sigma=skew, size=units) if skew else random.normal(size=units)
        columns |= {f"x{i}": x, f"y{i}": x + cohort["score"] + random.normal(size=units)}
    return plan.with_columns(**columns)


def blocked(name, frame, target=None):
    peer = ClusteredOLSAnalysis(
        cluster_cols=["block"],
        target_col="y0",
        treatment_col="arm",
        treatment="treatment",
        covariates=["x0"],
    )
    return (
        f"Blocked CUPED, {name}",
        "cluster-experiments, clustered on the block",
        partial(peer.get_inference_results, frame.to_pandas(), 0.05),
        partial(mls.analyze, frame, unit="id", metrics="y0", covariates="x0"),
        target,
    )


def unblocked(name, frame, metrics, target=None):
    warehouse = mls.connect()
    warehouse.connection.from_arrow(frame.to_arrow()).create("results")
    table, covariates = warehouse.table("results"), {f"y{i}": f"x{i}" for i in range(metrics)}
    means = {y: tea_tasting.Mean(y, x) for y, x in covariates.items()}
    return (
        f"Unblocked CUPED in DuckDB, {name}",
        "tea-tasting",
        partial(tea_tasting.Experiment(means, variant="arm").analyze, table),
        partial(mls.analyze, table, unit="id", metrics=[*means], covariates=covariates, block=None),
        target,
    )


def jobs():
    yield blocked("2M units", results(2_000_000, 1), 10)
    yield blocked("2M units, skewed covariate", results(2_000_000, 1, skew=1.5))
    yield blocked("1,000 units", results(1_000, 1))
    yield unblocked("10 metrics, 3M units", results(3_000_000, 10), 10, 1)
    yield unblocked("10 metrics, 3M units, skewed", results(3_000_000, 10, skew=1.5), 10)
    yield unblocked("1 metric, 1,000 units", results(1_000, 1), 1)
