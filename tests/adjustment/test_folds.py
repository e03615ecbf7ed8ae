import polars as pl
import pytest
from learned_oracles import folds_by_arm, folds_by_block, trial

from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.sql.render import render


def with_folds(frame, block="block", cluster=None, seed=0):
    layout = {"rows": "frame", "unit": "id", "arm": "arm", "block": block, "cluster": cluster}
    layout |= {"seed": seed, "arms": sorted(frame["arm"].unique())}
    folds = query_frames(render("learned_folds", layout, 5), frame=frame).select("id", "fold")
    return frame.join(folds, left_on=cluster or "id", right_on="id", maintain_order="left")


def test_small_blocks_are_dealt_whole_in_the_order_of_their_numbers():
    frame = trial(203)
    assert with_folds(frame)["fold"].to_list() == folds_by_block(frame).tolist()


@pytest.mark.parametrize("seed", [0, "other"])
def test_an_unblocked_experiment_is_dealt_arm_by_arm(seed):
    frame = trial(203, score=None, arms={"control": 3, "treatment": 1})
    assert (
        with_folds(frame, None, seed=seed)["fold"].to_list() == folds_by_arm(frame, seed).tolist()
    )


def test_each_fold_has_its_share_of_each_arm_of_a_large_block():
    cells = with_folds(trial(400, n_blocks=4)).group_by("block", "arm", "fold").len()
    assert cells["len"].to_list() == [10] * 40


@pytest.mark.parametrize("block", ["block", None])
def test_clusters_stay_whole(block):
    frame = with_folds(trial(600, cluster="school"), block, "school")
    assert frame.height == 600
    assert frame.n_unique(["school", "fold"]) == frame["school"].n_unique()
    assert frame["fold"].n_unique() == 5


def test_blocks_named_by_text_stay_whole_whatever_the_row_order():
    frame = trial(200).with_columns(pl.format("b{}", "block").alias("block"))
    folds = with_folds(frame)
    assert folds.equals(with_folds(frame.reverse()).reverse())
    assert folds.n_unique(["block", "fold"]) == 50
    assert folds["fold"].value_counts()["count"].to_list() == [40] * 5
