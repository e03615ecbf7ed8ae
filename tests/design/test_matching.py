"""The blocks of each design that Python forms, against brute force and outside libraries."""

from itertools import combinations

import networkx
import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls
from mlstrat_sql.designs.arm_models import ArmModels
from mlstrat_sql.operations.fit_arms import fit_arms

NAMES = ["a", "b", "c"]


def cohort(count, seed=0):
    """Correlated columns on very different scales."""
    mixing = np.array([[1, 80, 0], [0, 50, 0.01], [0, 0, 0.01]])
    values = np.random.RandomState(seed).normal(size=(count, 3)) @ mixing
    return pl.DataFrame(values, schema=NAMES).with_row_index("id")


def mahalanobis(frame):
    points = frame[NAMES].to_numpy()
    return cdist(points, points, "mahalanobis", VI=np.linalg.inv(np.cov(points.T)))


def cost(distances, plan):
    block = plan["block"].to_numpy()
    return distances[np.triu(block[:, None] == block, 1)].sum()


def partitions(units, size):
    if not units:
        yield []
    for others in combinations(units[1:], size - 1) if units else ():
        rest = [unit for unit in units[1:] if unit not in others]
        yield from ([(units[0], *others), *more] for more in partitions(rest, size))


def least_cost(distances, size=2):
    return min(
        sum(distances[pair] for block in blocks for pair in combinations(block, 2))
        for blocks in partitions(list(range(len(distances))), size)
    )


def pairs(frame, **design):
    return mls.assign(frame, unit="id", seed=1, **{"score": None, "block_size": 2} | design)


@pytest.mark.parametrize("seed", range(4))
def test_pairs_have_the_least_total_mahalanobis_distance(seed):
    frame = cohort(10, seed)
    distances = mahalanobis(frame)
    assert cost(distances, pairs(frame, match=NAMES)) == pytest.approx(least_cost(distances))


def test_pairs_agree_with_another_library():
    distances = mahalanobis(frame := cohort(60))
    best = networkx.min_weight_matching(networkx.from_numpy_array(distances))
    expected = sum(distances[pair] for pair in best)
    assert cost(distances, pairs(frame, match=NAMES)) == pytest.approx(expected)


def test_a_singular_covariance_gives_euclidean_distance():
    frame = cohort(10).with_columns(c=pl.col("a") + pl.col("b"))
    points = frame[NAMES].to_numpy()
    distances = cdist(points, points, "seuclidean")
    assert cost(distances, pairs(frame, match=NAMES)) == pytest.approx(least_cost(distances))


def test_text_is_matched_as_indicators_and_null_as_the_mean():
    frame = cohort(10).with_columns(
        kind=pl.Series([*"xxxyyyzzzz"]), b=pl.when(pl.col("id") > 1).then("b"), same=1.1
    )
    points = frame.select("a", pl.col("b").fill_null(strategy="mean"), y=pl.col("kind") == "y")
    points = np.column_stack([points.to_numpy(), frame["kind"] == "x"])
    distances = cdist(points, points, "mahalanobis")
    plan = pairs(frame, match=["a", "b", "kind", "same"])
    assert cost(distances, plan) == pytest.approx(least_cost(distances))


def test_durations_and_times_are_matched_as_numbers():
    numbers = cohort(10).select("id", a=(pl.col("a") * 1e6).round(), b=(pl.col("b") * 9).round())
    frame = numbers.with_columns(
        a=pl.duration(seconds="a"), b=pl.from_epoch(pl.col("b").cast(pl.Int64)), empty=None
    )
    plan = pairs(frame, match=["a", "b", "empty"])
    assert plan["block"].equals(pairs(numbers, match=["a", "b"])["block"])


def test_nearest_neighbours_come_close_to_the_optimum(monkeypatch):
    distances = mahalanobis(frame := cohort(300))
    exact = cost(distances, pairs(frame, match=NAMES))
    monkeypatch.setattr("mlstrat_sql.designs.matching.MOST_MATCHED_EXACTLY", 0)
    assert exact < cost(distances, pairs(frame, match=NAMES)) < 1.1 * exact


def test_a_large_cohort_finds_its_twins():
    twins = pl.concat([cohort(2500)] * 2).with_columns(twin="id", id=pl.int_range(5000))
    plan = pairs(twins, match=NAMES)
    assert plan.group_by("block").len()["len"].unique().to_list() == [2]
    assert plan.n_unique(["twin", "block"]) <= 2500 + 20  # A cut between cells can part a few.


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_reaches_the_best_blocks_of_a_small_cohort(seed):
    frame = cohort(12, seed).with_columns(pl.col("b") / 50)
    points = frame["a", "b"].to_numpy()
    squared = cdist(points, points, "sqeuclidean")
    plan = pairs(frame, match=["a", "b"], blocking="kmeans", block_size=4)
    assert cost(squared, plan) == pytest.approx(least_cost(squared, 4))


def test_proximity_pairs_share_the_most_leaves():
    history = cohort(200, seed=9)[NAMES].to_numpy()
    forest = RandomForestRegressor(30, min_samples_leaf=15, max_features=1, random_state=0)
    model = mls.Model.from_sklearn(forest.fit(history, history[:, 0]), NAMES)
    leaves = forest.apply((frame := cohort(10))[NAMES].to_numpy())
    apart = (leaves[:, None] != leaves).sum(axis=2)
    plan = pairs(frame, score=model, blocking="proximity")
    assert cost(apart, plan) == least_cost(apart)
    assert plan["score"].equals(model.predict(frame))


@pytest.fixture(scope="module")
def earlier():
    """The untreated outcome follows a, the treated follows c, and b decides who is treated."""
    frame = cohort(400, seed=5).with_columns(took=pl.col("b") > 0)
    return frame.with_columns(y=pl.when("took").then(100 * pl.col("c")).otherwise("a"))


def test_two_models_block_on_both_outcomes(earlier):
    models = fit_arms(earlier, unit="id", outcome="y", treatment="took", learner="ols")
    points = (frame := cohort(12)).select("a", 100 * pl.col("c")).to_numpy()
    squared = cdist(points, points, "sqeuclidean")
    plan = mls.assign(frame, unit="id", seed=1, score=models)
    assert cost(squared, plan) == pytest.approx(least_cost(squared, 4))
    assert plan["score"].to_numpy() == pytest.approx(points.mean(axis=1))

    ranked = mls.assign(frame, unit="id", seed=1, score=models, blocking="rank")
    assert ranked.equals(mls.assign(ranked[:, :5], unit="id", seed=1))


def test_the_propensity_split_ranks_each_side_on_its_own_outcome(earlier, tmp_path):
    fit_arms(
        earlier, unit="id", outcome="y", treatment="took", learner="ols", self_selected=True
    ).save(tmp_path / "models")
    models = ArmModels.load(tmp_path / "models")
    plan = mls.assign(frame := cohort(61), unit="id", seed=1, score=models)
    likely = models.propensity.predict(frame) > 0.5
    assert (likely == (frame["b"] > 0)).mean() > 0.9
    by_hand = frame.with_columns(
        side=likely, score=pl.when(likely).then(100 * pl.col("c")).otherwise("a")
    )
    expected = mls.assign(by_hand, unit="id", seed=1, within="side")
    assert plan["block", "arm"].equals(expected["block", "arm"])


@pytest.mark.parametrize(
    ("took", "message"),
    [
        (pl.lit("T"), "every unit was treated"),
        (pl.lit("Control"), "no unit was treated"),
        (pl.when(pl.col("id") > 0).then("took"), "took is NULL in 1 of 400"),
        (pl.col("id") < 3, "model of the treated units: The pretest table has 3 rows"),
    ],
)
def test_an_unclear_treatment_is_refused(earlier, took, message):
    with pytest.raises(mls.InputError, match=message):
        fit_arms(
            earlier.with_columns(took=took), unit="id", outcome="y", treatment="took", learner="ols"
        )


def test_every_repeated_text_is_matched_on():
    cohort = pl.DataFrame({"id": range(240), "school": [f"s{i % 120}" for i in range(240)]})
    plan = mls.assign(cohort, unit="id", seed=0, score=None, match="school", block_size=2)
    assert plan.select("block", "school").n_unique() == 120


@pytest.mark.parametrize(
    ("units", "column", "design", "message"),
    [
        (8, pl.col("a").cast(pl.String), {"match": "text"}, "No two units have the same text"),
        (40, pl.col("a").cast(pl.String), {"match": ["b", "text"]}, "No two units"),
        (40, pl.format("school {}", "school"), {"match": "text", "cluster": "school"}, "clusters"),
        (8, pl.lit(None, pl.Float64), {"match": "text"}, "text is NULL in every row"),
    ],
)
def test_matching_on_nothing_is_refused(units, column, design, message):
    frame = cohort(units).with_columns(school=pl.col("id") // 4).with_columns(text=column)
    with pytest.raises(mls.InputError, match=message):
        pairs(frame, **design)


def test_a_text_may_happen_not_to_repeat_in_a_small_cohort_or_a_later_wave():
    frame = cohort(60).with_columns(town=pl.format("town {}", pl.col("id").clip(1)))
    assert pairs(frame[2:10], match=["a", "town"]).equals(pairs(frame[2:10], match="a"))
    with mls.connect() as warehouse:
        design = {"unit": "id", "score": None, "match": "town"}
        assert warehouse.design("towns", cohort=frame[:8], **design).enroll(frame) == 52


def test_proximity_is_the_same_when_trees_are_taken_a_few_at_a_time(monkeypatch):
    frame = cohort(90).with_columns(school=pl.col("id") % 20)
    forest = RandomForestRegressor(30, min_samples_leaf=5, max_features=1, random_state=0)
    model = mls.Model.from_sklearn(forest.fit(frame[NAMES].to_numpy(), frame["a"]), NAMES)
    design = {"score": model, "blocking": "proximity", "cluster": "school"}
    expected = pairs(frame, **design)
    monkeypatch.setattr("mlstrat_sql.designs.distances.LEAVES_AT_ONCE", 600)
    assert pairs(frame, **design).equals(expected)


def test_a_duration_groups_matched_units_as_its_number_does():
    frame = (
        cohort(20).with_columns(days=pl.col("id") % 2).with_columns(wait=pl.duration(days="days"))
    )
    by_duration, by_number = (pairs(frame, match="a", within=name) for name in ("wait", "days"))
    assert by_duration.equals(by_number)
