"""The learned estimators written again from docs/estimators.md, on rows, with scikit-learn."""

from collections import defaultdict

import numpy as np
import polars as pl
from oracles import keys
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge

import mlstrat_sql as mls

LINEAR = ["lasso", "lasso_ols", "cross_estimation"]
METHODS = [{"method": method} for method in LINEAR] + [{"method": "mlrate", "learner": "ridge"}]


def trial(units, width=6, seed=0, effect=1.0, **design):
    """y is `effect` for the treated, x0 + 2 x1 - x2, and noise of variance one."""
    random = np.random.RandomState(seed)
    x = random.normal(size=(units, width))
    cohort = pl.DataFrame(x, schema=names(width)).with_columns(
        id=pl.Series(random.permutation(units)),
        score=pl.col("x0"),
        school=pl.Series(random.randint(0, units // 5, units)),
        noise=pl.Series(random.normal(size=units)),
    )
    if design.get("score", "score") is None:
        cohort = cohort.drop("score")
    plan = mls.assign(cohort, unit="id", seed=seed, **design)
    signal = pl.col("x0") + 2 * pl.col("x1") - pl.col("x2")
    return plan.with_columns(
        y=10 + signal + pl.col("noise") + effect * (pl.col("arm") != "control")
    )


def names(width):
    return [f"x{place}" for place in range(width)]


def folds_by_arm(frame, seed=0):
    dealt, folds = defaultdict(int), {}
    for unit, arm in sorted(
        frame.select("id", "arm").rows(), key=lambda r: keys(f"{seed}:fold", r[0])
    ):
        folds[unit], dealt[arm] = dealt[arm] % 5, dealt[arm] + 1
    return np.array([folds[unit] for unit in frame["id"]])


def folds_by_block(frame):
    return (frame["block"].rank("dense").to_numpy() - 1) % 5


def line(learner, x, y, penalty):
    """Intercept and slopes."""
    slopes = np.zeros(x.shape[1])
    if penalty is not None and learner == "ridge":
        slopes = Ridge(10 * x.size * penalty**2).fit(x, y).coef_
    elif penalty is not None:
        share = 0.5 if learner == "elastic_net" else 1
        slopes = ElasticNet(penalty / share, l1_ratio=share, tol=1e-8).fit(x, y).coef_
    if learner == "lasso_ols" and slopes.any():
        slopes[slopes != 0] = LinearRegression().fit(x[:, slopes != 0], y).coef_
    return y.mean() - x.mean(axis=0) @ slopes, slopes


def tuned_slopes(learner, x, y, folds, scale):
    """For standardised x. `scale` is the outcome's standard deviation in the whole arm."""

    def error(penalty):
        total = 0
        for fold in np.unique(folds):
            out = folds == fold
            intercept, slopes = line(learner, x[~out], y[~out] / scale, penalty)
            total += np.sum((y[out] / scale - intercept - x[out] @ slopes) ** 2)
        return round(total, 7)

    return (
        scale * line(learner, x, y / scale, min([None, *np.geomspace(1, 0.001, 25)], key=error))[1]
    )


def less_group_means(values, groups):
    return values - np.array([values[groups == group].mean(axis=0) for group in groups])


def blocked_difference(frame, values):
    """The effect and its textbook standard error, for blocks of one size."""
    cells = frame.with_columns(r=values).group_by("block", "arm")
    cells = cells.agg(mean=pl.col("r").mean(), variance=pl.col("r").var() / pl.len())
    means = dict(cells.group_by("arm").agg(pl.col("mean").mean()).rows())
    error = cells["variance"].sum() ** 0.5 / frame["block"].n_unique()
    return means["treatment"] - means["control"], error
