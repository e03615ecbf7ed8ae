"""Ranking and assigning, against pandas with stochatreat."""

from functools import partial

import numpy as np
import polars as pl
from stochatreat import stochatreat

import mlstrat_sql as mls

PEER = "pandas rank + stochatreat"
IN_SQL = (
    "CREATE OR REPLACE TEMP TABLE plan AS FROM mlstrat_assign('cohort', unit := 'id', seed := 1)"
)


def with_stochatreat(cohort):
    blocks = (cohort["score"].rank(method="first").astype("int64") - 1) // 4
    return stochatreat(cohort.assign(block=blocks), ["block"], 2, idx_col="id", random_state=1)


def jobs():
    random = np.random.RandomState(0)
    for name, units, ids, target in [
        ("2M units", 2_000_000, pl.col("id"), 2),
        ("500k units with text ids", 500_000, pl.format("user-{}", "id"), None),
        ("1,000 units", 1_000, pl.col("id"), None),
    ]:
        cohort = pl.DataFrame({"id": random.permutation(units), "score": random.normal(size=units)})
        cohort = cohort.with_columns(id=ids)
        peer = partial(with_stochatreat, cohort.to_pandas())
        yield (
            f"Assign {name}, from Python",
            PEER,
            peer,
            partial(mls.assign, cohort, unit="id", seed=1),
            target,
        )
        warehouse = mls.connect()
        warehouse.connection.from_arrow(cohort.to_arrow()).create("cohort")
        yield f"Assign {name}, from SQL", PEER, peer, partial(warehouse.sql, IN_SQL), target
