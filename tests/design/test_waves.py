import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls
from mlstrat_sql.engines.duckdb import DuckDB

USERS = pl.DataFrame({"id": range(400), "score": np.random.RandomState(0).normal(size=400)})


def enroll(sizes, users=USERS, enrolled=None, **design):
    """The assignments after the cohort has grown by each of these sizes."""
    engine = DuckDB(duckdb.connect())
    for count in np.cumsum(sizes):
        earlier = None if enrolled is None else engine.upload(enrolled)
        arguments = {"unit": "id", "seed": 1} | design
        wave = engine.query(
            engine.render("next_wave", engine.upload(users[:count]), earlier, **arguments)
        )
        enrolled = wave if enrolled is None else pl.concat([enrolled, wave])
    return enrolled.sort("id")


def test_each_full_wave_is_assigned_as_its_own_cohort():
    enrolled = enroll([41, 0, 20])
    first, second = (mls.assign(rows, unit="id", seed=1) for rows in (USERS[:41], USERS[41:61]))
    expected = pl.concat([first, second.with_columns(pl.col("block") + 10)])
    assert_frame_equal(enrolled[expected.columns], expected)
    assert enrolled["wave"].to_list() == [1] * 41 + [2] * 20


@pytest.mark.parametrize("sizes", [[8, 1, 2, 3, 9, 1], [1, 1, 12, 3], [3, 1], [0, 2, 2, 1]])
@pytest.mark.parametrize("design", [{}, {"n_blocks": 3}, {"block_size": 2}, {"block_size": 40}])
def test_tiny_waves_can_be_analysed_with_the_rest(sizes, design):
    enrolled = enroll(sizes, **design).with_columns(y=pl.col("score") ** 2)
    result = mls.analyze(enrolled, unit="id", metrics="y").row(0, named=True)
    assert result["n"] + result["n_control"] == sum(sizes)
    assert result["std_error"] > 0


def test_trickling_units_fill_shuffled_blocks():
    arms = (enroll([1, 3, 2, 2] * 18)["arm"] == "treatment").to_numpy().reshape(-1, 4)
    assert (arms.sum(axis=1) == 2).all()
    splits = np.unique(arms, axis=0, return_counts=True)[1]
    assert len(splits) == 6
    assert stats.chisquare(splits).pvalue > 0.001


def test_a_new_member_takes_its_clusters_arm():
    users = USERS.with_columns(
        school=pl.when(pl.col("id") < 50).then(pl.col("id") % 10).otherwise(pl.col("id") % 19)
    )
    enrolled = enroll([40, 10, 50], users, cluster="school")
    assert enrolled.height == 100
    assert enrolled.n_unique(["school", "block", "arm"]) == 19
    assert set(enrolled.filter(pl.col("school") >= 10)["block"]) == {3, 4}


def test_a_wave_cannot_change_the_shares():
    with pytest.raises(mls.InputError, match="Earlier waves gave the arm control a share"):
        enroll([60], enrolled=enroll([20]), weights=[3, 1])
