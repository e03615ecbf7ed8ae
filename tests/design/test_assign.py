from collections import Counter

import duckdb
import numpy as np
import oracles
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import mlstrat_sql as mls
from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.sql.render import render


def cohort(count, seed=0):
    scores = np.random.RandomState(seed).normal(size=count)
    return pl.DataFrame({"id": np.arange(count), "score": scores})


def treated(plan):
    return (plan["arm"] == "treatment").to_numpy()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 5), st.sampled_from([*"aaaabbcd", None])), min_size=1, max_size=60
    ),
    weights=st.sampled_from([(1, 1), (3, 1), (2, 3), (1, 1, 1), (1, 2, 4)]),
    cycles=st.integers(1, 3),
    seed=st.text(max_size=5, alphabet="aé'\\:7").filter(bool),
)
def test_follows_the_documented_rule(rows, weights, cycles, seed):
    scores, groups = zip(*rows, strict=True)
    frame = pl.DataFrame({"id": range(len(rows)), "score": scores, "g": groups})
    arms, size = dict(zip("ABC", weights, strict=False)), cycles * sum(weights)
    plan = mls.assign(frame, unit="id", seed=seed, arms=arms, block_size=size, within="g")
    expected = oracles.assign(list(range(len(rows))), scores, groups, seed, arms, size)
    assert plan.select("block", "arm").rows() == [expected[unit] for unit in range(len(rows))]
    if len(rows) >= sum(weights):
        result = mls.analyze(
            plan.with_columns(y="id"), unit="id", metrics="y", control="A", score="score"
        )
        assert result["n"].sum() + result["n_control"][0] == len(rows)


def test_blocks_follow_the_score_and_the_middle_one_takes_the_leftovers(surface):
    plan = surface.assign(cohort(23), unit="id", seed=1).sort("score")
    assert plan.columns == ["id", "score", "block", "arm", "probability"]
    assert plan["block"].to_list() == [1] * 4 + [2] * 4 + [3] * 7 + [4] * 4 + [5] * 4


@pytest.mark.parametrize(
    ("arms", "size"),
    [
        (["a", "b", "c"], 6),
        ({"a": 9, "b": 1}, 20),
        ({"a": 90, "b": 10}, 20),
        ({"a": 50, "b": 50}, 4),
        ({"a": 2, "b": 3}, 5),
    ],
)
def test_the_default_block_gives_every_arm_its_share_and_two_units(surface, arms, size):
    plan = surface.assign(cohort(600), unit="id", seed=1, arms=arms)
    cells = plan.group_by("block", "arm", "probability").len()
    assert cells.height == 600 // size * len(arms)
    assert cells["len"].min() == 2
    np.testing.assert_allclose(cells["len"], cells["probability"] * size)


def test_weights_may_stand_beside_the_arms(surface):
    beside = surface.assign(cohort(50), unit="id", seed=1, arms=["a", "b"], weights=[9, 1])
    mapped = mls.assign(cohort(50), unit="id", seed=1, arms={"a": 9, "b": 1})
    assert_frame_equal(beside.sort("id"), mapped)


@pytest.mark.parametrize(("count", "strata"), [(103, 10), (100, 10), (9, 4), (50, 1)])
def test_strata_are_those_of_ntile(surface, count, strata):
    plan = surface.assign(cohort(count), unit="id", seed=1, n_blocks=strata)
    expected = duckdb.sql(f"SELECT ntile({strata}) OVER (ORDER BY score) FROM plan ORDER BY score")
    assert plan.sort("score").select("block").rows() == expected.fetchall()
    gaps = plan.group_by("block").agg(
        gap=2 * (pl.col("arm") == "control").sum().cast(int) - pl.len()
    )
    assert gaps["gap"].abs().max() <= 1


def test_without_a_score_each_group_is_one_block(surface):
    frame = pl.DataFrame({"id": range(41), "g": ["a"] * 30 + [None] * 9 + ["b"] * 2})
    complete = surface.assign(frame, unit="id", seed=1, score=None)
    assert set(complete["block"]) == {1}
    assert treated(complete).sum() in (20, 21)
    assert complete["score"].is_null().all()
    classical = surface.assign(frame, unit="id", seed=1, score=None, within="g")
    assert classical.n_unique(["g", "block"]) == classical["block"].n_unique() == 3
    counts = dict(classical.filter(treated(classical)).group_by("g").len().rows())
    assert counts in ({"a": 15, "b": 1, None: 4}, {"a": 15, "b": 1, None: 5})


def test_clusters_are_ranked_on_their_mean_score_and_randomized_whole(surface):
    people = cohort(400).with_columns(school=pl.col("id") ** 2 % 83)
    plan = surface.assign(people, unit="id", seed=1, cluster="school")
    schools = people.group_by("school").agg(pl.col("score").mean())
    expected = mls.assign(schools, unit="school", seed=1).select("school", "block", "arm")
    assert_frame_equal(plan.select(expected.columns).unique(), expected, check_row_order=False)
    assert plan["cluster"].equals(plan["school"])
    assert plan.height == 400


def test_a_clusters_scores_are_added_in_ascending_order_whatever_its_size():
    random = np.random.RandomState(0)
    school = random.permutation(np.repeat(np.arange(200), np.arange(200) % 20 + 1))
    scores = random.normal(size=len(school)) * 10.0 ** random.randint(-8, 8, len(school))
    rows = render("ranked_within", "people", "school", "score")
    totals = query_frames(
        f"select {render('ranked_sum', 'score')} from {rows} group by school order by school",
        people=pl.DataFrame({"school": school, "score": scores}),
    )
    expected = [np.sort(scores[school == each]).cumsum()[-1] for each in range(200)]
    assert totals.to_series().to_list() == expected


@pytest.mark.parametrize("order", ["id", "id desc"])
def test_a_cluster_with_two_spellings_is_hashed_by_the_first_in_any_row_order(order):
    people = cohort(80).with_columns(school=pl.format("SCHOOL {}", pl.col("id") // 2))
    with duckdb.connect() as connection:
        connection.register("people", people)
        connection.execute(
            "create table mixed (id bigint, score double, school text collate nocase)"
        )
        spelled = "if(id % 2 = 0, school, lower(school))"
        connection.execute(
            f"insert into mixed select id, score, {spelled} from people order by {order}"
        )
        plan = mls.assign(connection.table("mixed"), unit="id", seed=1, cluster="school").pl()
    expected = mls.assign(people, unit="id", seed=1, cluster="school")
    assert_frame_equal(plan.sort("id")["block", "arm"], expected["block", "arm"])


@pytest.mark.parametrize("options", [{}, {"within": "g"}, {"cluster": "c"}, {"n_blocks": 7}])
def test_row_order_threads_and_surface_change_nothing(plain_sql, options):
    # Tenths tie often, and their sums depend on the order in which they are added.
    frame = cohort(150_000).with_columns(
        pl.col("score").round(1), g=pl.col("id") % 9, c=pl.col("id") % 20_011
    )
    expected = mls.assign(frame, unit="id", seed="s", **options)
    plain_sql.connection.execute("SET threads = 5; SET default_order = 'desc'")
    shuffled = frame.sample(fraction=1.0, shuffle=True, seed=1)
    assert_frame_equal(
        plain_sql.assign(shuffled, unit="id", seed="s", **options).sort("id"), expected
    )


def test_ids_above_2_to_the_53_stay_exact(surface):
    ids = [2**63 - 1 - step for step in range(40)]
    plan = surface.assign(pl.DataFrame({"id": ids, "score": 0}), unit="id", seed=1)
    expected = oracles.assign(ids, [0] * 40, [0] * 40, 1, {"control": 1, "treatment": 1}, 4)
    assert {unit: (block, arm) for unit, _, block, arm, _ in plan.rows()} == expected


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.UInt8, pl.Float64, pl.Float32, pl.Decimal(12, 2), pl.Int128]
)
def test_the_type_of_a_whole_id_does_not_change_its_arm(dtype):
    plan = mls.assign(cohort(101).cast({"id": dtype}), unit="id", seed=7)
    assert plan["arm"].equals(mls.assign(cohort(101), unit="id", seed="7")["arm"])


@pytest.mark.parametrize("tied", [False, True])
def test_all_six_splits_of_a_block_occur_equally_often(tied):
    frame = cohort(120_000).with_columns(pl.col("score") * (not tied))
    plan = mls.assign(frame, unit="id", seed="splits")
    # The order in which the block's units were ranked is where a shared key would show.
    ties = [oracles.keys("splits", unit)[0] for unit in plan["id"]]
    plan = plan.with_columns(tie=pl.Series(ties)).sort("score", "tie")
    splits = Counter(map(tuple, treated(plan).reshape(-1, 4)))
    assert len(splits) == 6
    assert stats.chisquare(list(splits.values())).pvalue > 0.001


def test_different_seeds_give_unrelated_arms():
    first, second = (treated(mls.assign(cohort(40_000), unit="id", seed=s)) for s in (1, 2))
    assert np.mean(first == second) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("count", "arms"), [(5, {"a": 1, "b": 1}), (11, {"a": 3, "b": 1})])
def test_leftovers_do_not_favour_an_arm(count, arms):
    seeds = range(300)
    in_b = np.array(
        [mls.assign(cohort(count), unit="id", seed=s, arms=arms)["arm"] == "b" for s in seeds]
    )
    share = arms["b"] / sum(arms.values())
    assert in_b.mean() == pytest.approx(share, abs=0.015)
    assert min(stats.binomtest(int(k), len(seeds), share).pvalue for k in in_b.sum(0)) > 0.001


def test_a_group_of_one_is_assigned_at_its_nominal_probability():
    frame = cohort(9).with_columns(g=pl.col("id") == 0)
    options = {"unit": "id", "arms": {"control": 3, "treatment": 1}, "within": "g"}
    over_seeds = [treated(mls.assign(frame, seed=s, **options))[0] for s in range(200)]
    alone = [
        treated(mls.assign(frame[:1].with_columns(id=i), seed=1, **options))[0] for i in range(200)
    ]
    for draws in (over_seeds, alone):
        assert stats.binomtest(int(sum(draws)), 200, 0.25).pvalue > 0.001


@pytest.mark.parametrize("size", [1, 3, 5, 7])
def test_many_odd_groups_do_not_make_the_totals_drift(surface, size):
    frame = cohort(1001 * size).with_columns(g=pl.col("id") // size)
    plan = surface.assign(frame, unit="id", seed=3, within="g")
    assert abs(2 * treated(plan).sum() - plan.height) == 1
    assert set(plan.group_by("g").agg((pl.col("arm") == "treatment").sum())["arm"]) == {
        size // 2,
        size // 2 + 1,
    }


def test_another_score_column_is_copied_to_score(surface):
    plan = surface.assign(
        cohort(8).rename({"score": "baseline"}), unit="id", seed=1, score="baseline"
    )
    assert plan["score"].equals(plan["baseline"])
