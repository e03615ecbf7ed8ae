"""Scores, assigns and analyses a large cohort on a server, with the client's peak memory.

    python benchmarks/scale.py spark 10000000
    python benchmarks/scale.py postgresql://user@127.0.0.1/scratch 1000000

`spark` starts a local cluster with two worker processes. The table `mlstrat_scale` is created
and dropped.
"""

import os
import resource
import sys
import tempfile
import time

import ibis
import numpy as np
import polars as pl

import mlstrat_sql as mls

EFFECT = 0.01
COHORT = """
CREATE TABLE mlstrat_scale AS
SELECT id, x, x * x + random() AS untreated FROM (SELECT id, sin(id) AS x FROM {ids}) AS t
"""


def spark_cluster(folder):
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(
        SPARK_HOME=pyspark.__path__[0],
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.executor.memory": "4g",
        "spark.sql.shuffle.partitions": "8",
        "spark.sql.warehouse.dir": folder,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,4096]").config(map=settings).getOrCreate()
    )
    session.sparkContext.setLogLevel("ERROR")
    return ibis.pyspark.connect(session)


def timed(name, work):
    start = time.perf_counter()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{name}: {time.perf_counter() - start:.0f} s, client's peak so far {peak:.0f} MB",
        flush=True,
    )
    return result


def main(target, units, folder):
    x = np.linspace(-1, 1, 5000)
    model = mls.fit(pl.DataFrame({"id": range(5000), "x": x, "y": x * x}), unit="id", outcome="y")
    on_spark = target == "spark"
    warehouse = mls.connect(spark_cluster(folder) if on_spark else target)
    ids = f"range(0, {units}, 1, 8)" if on_spark else f"generate_series(0, {units - 1}) AS id"
    timed("create", lambda: warehouse.sql(COHORT.format(ids=ids)))
    try:
        cohort = warehouse.table("mlstrat_scale")
        plan = timed("score and assign", lambda: mls.assign(cohort, unit="id", seed=1, score=model))
        results = plan.mutate(y=plan.untreated + (plan.arm == "treatment").ifelse(EFFECT, 0))
        effects = timed(
            "analyze", lambda: mls.analyze(results, unit="id", metrics="y", score="score")
        )
        print(
            effects.select("effect", "ci_lower", "ci_upper", "n", "n_control", "blocks").row(
                0, named=True
            )
        )
    finally:
        warehouse.sql("DROP TABLE mlstrat_scale")
        warehouse.engine.backend.disconnect()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(sys.argv[2]), scratch)
