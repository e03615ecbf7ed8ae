"""The planning functions in dbt-duckdb."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mlstrat_sql import power


@pytest.fixture
def engine():
    return "duckdb"


def test_models_read_both_functions_from_the_plugin(project, monkeypatch):
    monkeypatch.setattr("mlstrat_sql.planning.rehearsal.MOST_RUNS", 400)
    x, noise = np.random.RandomState(0).normal(size=(2, 100))
    pretest = pl.DataFrame({"id": range(100), "x": x, "y": x + noise})
    project.load(history=pretest)
    project.write("models/pretest.sql", "select * from checkout.history")
    project.write(
        "models/size.sql",
        "{{ config(materialized='table') }} select * from mlstrat_power("
        "'{{ ref('pretest') }}', unit := 'id', outcome := 'y', score := 'x', n := 60)",
    )
    project.write(
        "models/lab.sql",
        "{{ config(materialized='table') }} select * from mlstrat_compare_designs("
        "'{{ ref('pretest') }}', unit := 'id', outcome := 'y', designs := 'complete', splits := 2)",
    )
    project.dbt("run")
    assert project.read("lab")["design", "variance_ratio"].rows() == [("complete", 1)]
    assert_frame_equal(
        project.read("size"), power(pretest, unit="id", outcome="y", score="x", n=60)
    )
