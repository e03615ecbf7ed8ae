"""mlrate against cluster-experiments: python benchmarks/mlrate.py [units] prints both estimates.

The peer's forest has 100 trees, and settings that make it fast: all cores, a third of the
covariates at each split and leaves of 20. Both sides use five folds and no blocks.
"""

import sys
import time
from functools import partial

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls

COVARIATES = [f"x{place}" for place in range(20)]
FOREST = RandomForestRegressor(
    n_estimators=100, max_features=1 / 3, min_samples_leaf=20, n_jobs=-1, random_state=0
)


def results(units):
    """Friedman's first function, as in the MLRATE paper, and an effect of one."""
    random = np.random.RandomState(0)
    x, treated = random.uniform(size=(20, units)), random.uniform(size=units) < 0.5
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return pl.DataFrame(x.T, schema=COVARIATES).with_columns(
        id=np.arange(units),
        arm=np.where(treated, "treatment", "control"),
        y=signal + treated + 3 * random.normal(size=units),
    )


def with_cluster_experiments(frame, covariates, model):
    from cluster_experiments import MLRateHandler, OLSAnalysis

    handler = MLRateHandler(model, target_col="y", features=covariates, random_state=0)
    analysis = OLSAnalysis(
        target_col="y",
        treatment_col="arm",
        treatment="treatment",
        covariates=[handler.cupac_outcome_name],
        add_covariate_interaction=True,
    )
    result = analysis.get_inference_results(handler.add_covariates(frame), alpha=0.05)
    return result.ate, result.std_error


def with_mlstrat(frame):
    study = {"unit": "id", "metrics": "y", "block": None, "covariates": COVARIATES}
    return mls.analyze(frame, **study, method="mlrate").select("effect", "std_error").row(0)


def sides(units):
    frame = results(units)
    peer = partial(with_cluster_experiments, frame.to_pandas(), COVARIATES, FOREST)
    return peer, partial(with_mlstrat, frame)


def jobs():
    job = "mlrate on 200k units and 20 covariates"
    yield job, "cluster-experiments, 100-tree forest", *sides(200_000), 5


if __name__ == "__main__":
    peer, ours = sides(int(sys.argv[1]) if sys.argv[1:] else 200_000)
    with_mlstrat(results(3000))  # Leaves compilation out.
    for name, work in (("cluster-experiments", peer), ("mlstrat", ours)):
        start, cpu = time.perf_counter(), time.process_time()
        effect, error = work()
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"{name}: effect {effect:.4f}, error {error:.5f}, {wall:.1f} s, CPU {cpu:.1f} s")
