import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls


@pytest.fixture
def engine():
    return "duckdb"


def test_enroll_stratifies_on_bins(project):
    users = pl.DataFrame({"id": range(30), "age": [i * 7 % 11 for i in range(30)]})
    design = {"unit": "id", "seed": 1, "score": None, "bins": {"age": 3}}
    project.load(cohort=users)
    project.model("plan", "enroll", "cohort", **design)
    project.dbt("build")
    expected = mls.assign(users, **design)
    assert expected["block"].max() == 3
    assert_frame_equal(project.read("plan").sort("id")[expected.columns], expected)
