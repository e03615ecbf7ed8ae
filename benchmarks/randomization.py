"""The default randomization test, against SciPy's.

SciPy has the lighter job: the plain difference, without blocks and without an interval.
"""

from functools import partial

import numpy as np
import polars as pl
from scipy import stats

import mlstrat_sql as mls

PEER = "SciPy `permutation_test`"
IN_SQL = "FROM mlstrat_randomization_test('results', unit := 'id', metrics := 'y')"


def results(units):
    random = np.random.RandomState(0)
    cohort = pl.DataFrame({"id": random.permutation(units), "score": random.normal(size=units)})
    plan = mls.assign(cohort, unit="id", seed=1)
    return plan.with_columns(y=pl.col("score") + random.normal(size=units))


def with_scipy(frame):
    arms = [frame.filter(arm=arm)["y"].to_numpy() for arm in ("treatment", "control")]
    return stats.permutation_test(
        arms,
        lambda treated, control, axis: treated.mean(axis) - control.mean(axis),
        n_resamples=9999,
        vectorized=True,
        batch=max(1, 1_000_000 // frame.height),
        rng=0,
    )


def jobs():
    for name, units, block, target in [
        ("200k units in blocks of 4", 200_000, "block", 75),
        ("64k units without blocks", 64_000, None, 10),
        ("1,000 units in blocks of 4", 1_000, "block", None),
    ]:
        frame = results(units)
        ours = partial(mls.randomization_test, frame, unit="id", metrics="y", block=block)
        yield f"Test {name}, from Python", PEER, partial(with_scipy, frame), ours, target
    for name, units, target in [("20k", 20_000, 2), ("1,000", 1_000, None)]:
        frame, warehouse = results(units), mls.connect()
        warehouse.connection.from_arrow(frame.to_arrow()).create("results")
        ours = partial(warehouse.sql, IN_SQL)
        yield (
            f"Test {name} units in blocks of 4, in plain SQL",
            PEER,
            partial(with_scipy, frame),
            ours,
            target,
        )
