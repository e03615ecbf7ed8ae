"""Fit on 100,000 rows, then score and assign a million, beside a forest and stochatreat.

The peer's forest has the paper's settings, which are about three times as quick as scikit-learn's.
"""

import sys

import numpy as np
import pandas as pd
import polars as pl
from assignment import with_stochatreat
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls

TRAINING_ROWS, COHORT_ROWS = 100_000, 1_000_000
COVARIATES = [f"x{index}" for index in range(20)]


def friedman(rows):
    return make_friedman1(rows, len(COVARIATES), noise=1, random_state=0)


def spending(rows):
    """Skewed covariates and a skewed outcome that is mostly zero."""
    random = np.random.default_rng(0)
    z = random.normal(size=(rows, len(COVARIATES)))
    buys = z[:, 0] + z[:, 1] * (z[:, 2] > 0) + random.normal(size=rows) / 2 > 0.5
    return np.exp(z), buys * np.exp(z[:, 3:9].sum(axis=1) / 4 + random.normal(size=rows) / 3)


def job(generate):
    x, y = generate(TRAINING_ROWS + COHORT_ROWS)
    everyone = pl.DataFrame(x, COVARIATES).with_row_index("id")
    history = everyone[COHORT_ROWS:].with_columns(y=y[COHORT_ROWS:])
    cohort = everyone[:COHORT_ROWS].rechunk()
    matrix = x.astype(np.float32)  # The form that the peer works on, so that it converts nothing.
    blocks = {}

    def peer():
        forest = RandomForestRegressor(
            100, max_features=1 / 3, min_samples_split=6, n_jobs=-1, random_state=0
        ).fit(matrix[COHORT_ROWS:], y[COHORT_ROWS:])
        scores = forest.predict(matrix[:COHORT_ROWS])
        plan = with_stochatreat(pd.DataFrame({"id": np.arange(COHORT_ROWS), "score": scores}))
        blocks["peer"] = plan["id"], plan["stratum_id"]

    def ours():
        model = mls.fit(history, unit="id", outcome="y")
        plan = mls.assign(cohort, unit="id", score=model, seed=1)
        blocks["ours"] = plan["id"], plan["block"]

    name = f"Fit on 100k rows, then score and assign 1M ({generate.__name__})"
    yield name, "scikit-learn's 100-tree forest + stochatreat", peer, ours, 8
    for side, (ids, block) in blocks.items():
        within = pd.Series(y[ids.to_numpy()]).groupby(block.to_numpy()).var().mean()
        ratio = within / y[:COHORT_ROWS].var()
        print(f"{side}: {ratio:.3f} of complete randomization's variance", file=sys.stderr)


def jobs():
    yield from job(friedman)
    yield from job(spending)
