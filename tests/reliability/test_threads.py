"""Calls that overlap give what they give alone."""

import gc
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import duckdb
from leftovers import COHORT, temporary
from threadpoolctl import threadpool_info, threadpool_limits

import mlstrat_sql as mls
from mlstrat_sql.threads import ONE_BLAS_THREAD, OWN_WARNING_FILTERS

FIRST_CALLS = """
import threading, warnings
from concurrent.futures import ThreadPoolExecutor
import polars as pl
import mlstrat_sql as mls

rows = pl.select(id=pl.int_range(200)).with_columns(x=pl.col("id").sin(), y=pl.col("id") % 7)

def job(seed):
    model = mls.fit(rows, unit="id", outcome="y", learner="boosting")
    plan = mls.assign(rows, unit="id", seed=seed, score=model)
    test = mls.randomization_test(plan, unit="id", metrics="y", draws=99)
    with mls.connect() as warehouse:
        assert warehouse.design("a", cohort=rows, unit="id", score=model).enroll(rows) == 0
    return model.to_bytes(), plan["arm"].to_list(), test["p_value"].item()

with ThreadPoolExecutor(3) as pool:
    together = list(pool.map(job, [0, 1, 0]))
assert together == [job(0), job(1), together[0]]
"""


def together(job, count=4):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(job, range(count)))


def arms(plan):
    return plan.sort("id")["arm"].to_list()


def test_threads_share_a_warehouse_and_a_model(warehouse, model):
    def job(seed):
        plan = mls.assign(warehouse.table("cohort"), unit="id", seed=seed, score=model)
        experiment = warehouse.design(f"e{seed}", cohort="cohort", unit="id", score=model)
        shared = warehouse.design("shared", cohort=COHORT[:20], unit="id", score="x")
        own = [warehouse.sql(f"SELECT count(*) + {seed} FROM cohort").item() for _ in range(20)]
        assert own == [60 + seed] * 20
        dealt = arms(plan.to_polars()), arms(experiment.assignments.to_polars())
        return dealt, shared.enroll("cohort")

    def alone(seed):
        return arms(mls.assign(COHORT, unit="id", seed=seed, score=model))

    dealt, enrolled = zip(*together(job), strict=True)
    assert list(dealt) == [(alone(seed), alone(f"e{seed}")) for seed in range(4)]
    assert sorted(enrolled) == [0, 0, 0, 40]
    gc.collect()
    assert temporary(warehouse) == []


def test_threads_share_a_relation():
    cohort = duckdb.connect().from_arrow(COHORT.to_arrow())
    plans = together(lambda seed: mls.assign(cohort, unit="id", seed=seed, score="x"))
    expected = (mls.assign(COHORT, unit="id", seed=seed, score="x") for seed in range(4))
    assert [arms(plan.pl()) for plan in plans] == list(map(arms, expected))


def test_first_calls_race():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FIRST_CALLS], check=True, timeout=600)


def test_settings_hold_until_the_last_thread_leaves():
    def state():
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return blas, len(warnings.filters)

    entered, may_leave = threading.Event(), threading.Event()

    def first():
        with ONE_BLAS_THREAD, OWN_WARNING_FILTERS:
            entered.set()
            may_leave.wait()

    with ONE_BLAS_THREAD:  # Loads the libraries.
        pass
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before, leaving = state(), pool.submit(first)
        entered.wait()
        with ONE_BLAS_THREAD, OWN_WARNING_FILTERS:
            warnings.filterwarnings("ignore", "only this")
            may_leave.set()
            leaving.result()
            assert state() == ({1}, before[1] + 1)
        assert state() == before
