"""A database that release 0.1 wrote. Every later release must carry on with it."""

import gzip
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

FIXTURE = Path(__file__).parents[2] / "fixtures" / "experiments_format_1.duckdb.gz"
DESIGNS = {
    "Checkout": {"pretest": "history", "outcome": "spend", "learner": "ols", "within": "region"},
    "schools": {"score": "visits", "cluster": "school", "arms": {"old": 2, "new": 1}, "seed": 7},
}
ANALYSES = {"Checkout": {}, "schools": {"cluster": "school", "control": "old"}}


@pytest.fixture
def shop(tmp_path):
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress(FIXTURE.read_bytes()))
    with mls.connect(path) as warehouse:
        yield warehouse


@pytest.mark.parametrize("name", DESIGNS)
def test_its_job_runs_on_with_the_same_arms(shop, read, name):
    listed = shop.experiments()["name", "units", "waves", "format_version"]
    assert listed.rows() == [("Checkout", 22, 2, 1), ("schools", 22, 2, 1)]
    experiment = shop.design(name, cohort="early", unit="id", **DESIGNS[name])
    assert experiment.enroll("users") == 42
    stored = read(experiment)
    expected = shop.sql("FROM later ORDER BY id").filter(pl.col("name") == name).drop("name")
    assert_frame_equal(stored[expected.columns], expected)

    joined = stored.join(shop.sql("FROM outcomes"), on="id")
    by_hand = mls.analyze(joined, unit="id", metrics="spend", score="score", **ANALYSES[name])
    assert_frame_equal(experiment.analyze("outcomes", metrics="spend"), by_hand)
    from_sql = shop.sql(
        f"FROM mlstrat_experiment_analyze('{name}', 'outcomes', metrics := 'spend')"
    )
    assert_frame_equal(from_sql, by_hand)


def test_a_newer_format_is_refused_and_left_alone(shop):
    shop.sql(
        "UPDATE mlstrat.experiments SET format_version = 3, design = '' WHERE name = 'schools'"
    )
    for call in (shop.experiment, shop.drop_experiment):
        with pytest.raises(mls.InputError, match=r"schools is in format 3.*Upgrade"):
            call("schools")
    shop.drop_experiment("Checkout")
    assert shop.experiments()["name"].to_list() == ["schools"]
