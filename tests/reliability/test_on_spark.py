"""Spark is slow to do anything, so one test takes it through all."""

import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import ibis
import pytest
from click.testing import CliRunner
from leftovers import COHORT, temporary
from servers import create_table

import mlstrat_sql as mls
from mlstrat_cli import main


@pytest.mark.xdist_group("spark")
def test_leftovers_ctrl_c_and_the_command(spark_backend, spark_session):
    warehouse, context = mls.connect(spark_backend), spark_session.sparkContext
    gc.collect()
    views, blocks = temporary(warehouse), set(context._jsc.getPersistentRDDs())
    create_table(warehouse, "cohort", COHORT)

    steps = "with step as /* materialized */ (select * from cohort) select * from step"
    spark_backend.create_view("plan", warehouse.engine.result(steps))
    gc.collect()
    assert len(set(context._jsc.getPersistentRDDs()) - blocks) == 1
    assert warehouse.sql("select * from plan").height == 60
    spark_backend.drop_view("plan")
    assert temporary(warehouse) == views

    def interrupt():
        while not context.statusTracker().getActiveJobsIds():
            sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    endless = spark_backend.sql("select max(hash(id)) as id from range(100000000000000)")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            mls.assign(endless.mutate(score=ibis._.id), unit="id", seed=1)
    assert temporary(warehouse) == views

    def command(*arguments):
        result = CliRunner().invoke(main, arguments)
        return result.exit_code, result.output

    # The endless job would still hold both cores.
    count = "select count(*) as n from cohort"
    assert command("sql", "pyspark://", count, "--format", "csv") == (0, "n\n60\n")
    code, message = command("sql", "pyspark://", "select absent from cohort")
    assert (code, message.count("\n"), "`absent`" in message) == (2, 1, True)
    code, message = command("sql", "pyspark://", "select id / 0 from cohort")
    assert (code, "DIVIDE_BY_ZERO" in message, "Traceback" in message) == (1, True, False)
