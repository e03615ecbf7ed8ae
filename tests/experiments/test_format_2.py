"""A database with the designs that format 2 added. Every later release must carry on with it."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

FIXTURE = Path(__file__).parents[2] / "fixtures" / "experiments_format_2.duckdb.gz"


@pytest.mark.parametrize("name", ["binned", "matched", "split"])
def test_its_experiments_enrol_the_same_arms(tmp_path, read, name):
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    with mls.connect(path) as shop:
        assert shop.experiments()["format_version"].to_list() == [2, 2, 2]
        experiment = shop.experiment(name)
        assert experiment.enroll("users") == 40
        expected = shop.sql("FROM later ORDER BY id").filter(pl.col("name") == name).drop("name")
        assert_frame_equal(read(experiment)[expected.columns], expected)


def test_a_design_that_fits_format_1_is_stored_in_it(duck, users):
    duck.design("ranked", cohort=users, unit="id", score="before")
    stored = duck.experiments().row(0, named=True)
    assert stored["format_version"] == 1
    assert list(json.loads(stored["design"]))[-2:] == ["learner", "model"]
