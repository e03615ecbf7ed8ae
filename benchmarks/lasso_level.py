"""Where the in-sample lassos hold their level: python benchmarks/lasso_level.py [repeats]

The product's fits run on unblocked experiments with a constant effect, and each run is filed by
whether `analyze` would accept it. With normal covariates and noise, the arms' means are
independent of the fitted slopes. So each run gives its interval's exact chance to cover, and a few
runs do the work of thousands.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from scipy import stats

from mlstrat_sql.adjustment.limits import FEWEST_UNITS, units_needed
from mlstrat_sql.adjustment.penalized import PATHS, ArmFit
from mlstrat_sql.adjustment.workspace import FOLDS

ARM_SIZES, WIDTHS, SIGNALS = (16, 30, 50, 100, 400), (10, 50, 200), (0, 3, 30)


def run(method, size, width, signals, seed):
    random = np.random.RandomState(seed)
    truth = (np.arange(width) < signals) / max(min(signals, width), 1) ** 0.5
    x = random.normal(size=(2, size, width))
    y = x @ truth + random.normal(size=(2, size))
    fits = []
    for own_x, own_y in zip(x, y, strict=True):
        rows = np.column_stack([np.ones(size), own_x, own_y, own_x[:, -1], own_y])
        folds = {fold: rows[fold::FOLDS] for fold in range(FOLDS)}
        fits.append(ArmFit(PATHS[method], folds, np.ones(width), size, False).slopes())
    slopes, blend = np.count_nonzero(fits, axis=1), np.mean(fits, axis=0)
    own = y - np.einsum("aij,aj->ai", x, fits)
    scale = ((size - 1) / np.maximum(size - 1 - slopes, 1))[:, None]
    errors = {"sample": own * scale**0.5, "population": own * (scale - 1) + y - x @ blend}
    variance = 2 * (1 + np.sum((truth - blend) ** 2)) / size
    critical = stats.t.ppf(0.975, max(2 * size - 2 - slopes.sum(), 1))
    row = {"method": method, "size": size, "width": width, "slopes": int(slopes.max())}
    for estimand, error in errors.items():
        half_width = critical * (error.var(axis=1, ddof=1).sum() / size) ** 0.5
        row[estimand] = 2 * stats.norm.cdf(half_width / variance**0.5) - 1
    return row


def simulate(repeats):
    settings = product(["lasso", "lasso_ols"], ARM_SIZES, WIDTHS, SIGNALS, range(repeats))
    return pl.DataFrame([run(*setting[:4], seed) for seed, setting in enumerate(settings)])


def summary(runs):
    runs = runs.unpivot(
        ["population", "sample"],
        index=["method", "size", "width", "slopes"],
        variable_name="estimand",
        value_name="coverage",
    )
    accepted = [
        size >= max(FEWEST_UNITS[method], units_needed(method, estimand, slopes, width))
        for method, size, width, slopes, estimand, _ in runs.iter_rows()
    ]
    keys = ["method", "estimand", "accepted"]
    groups = runs.with_columns(accepted=pl.Series(accepted)).group_by(keys)
    return groups.agg(pl.len().alias("runs"), pl.col("coverage").mean().round(3)).sort(keys)


if __name__ == "__main__":
    print(summary(simulate(int(sys.argv[1]) if sys.argv[1:] else 30)))
