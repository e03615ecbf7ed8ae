"""What holds for every design: its guarantees, tables, engines, waves and refusals."""

import duckdb
import numpy as np
import polars as pl
import pytest
from plain_sql import macro_call
from polars.testing import assert_frame_equal
from scipy import stats
from servers import create_table
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls
from mlstrat_sql.operations.fit_arms import fit_arms

RANDOM = np.random.RandomState(0)
USERS = pl.DataFrame(
    {
        "id": range(203),
        "x": RANDOM.normal(size=203),
        "visits": RANDOM.poisson(1, size=203),
        "region": [None, "tiny", *RANDOM.choice(["north", "south"], size=201)],
        "school": np.arange(203) % 67,
    }
)
HISTORY = USERS.with_columns(took=pl.col("x") + RANDOM.normal(size=203) > 0).with_columns(
    y=pl.col("x") + pl.col("took") * pl.col("visits") + RANDOM.normal(size=203)
)
FOREST = RandomForestRegressor(10, min_samples_leaf=5)
FIT = {"unit": "id", "outcome": "y", "covariates": ["x", "visits"], "learner": FOREST, "seed": 1}
CLASSICAL = {"score": None, "bins": {"x": 3, "visits": 2}}
MATCHED = {"score": None, "match": ["x", "visits", "region"]}
LEARNED = {
    "proximity": {"blocking": "proximity"},
    "kmeans": {"treatment": "took"},
    "propensity": {"treatment": "took", "blocking": "propensity"},
}


@pytest.fixture(scope="module")
def designs():
    return {
        "classical": CLASSICAL,
        "mahalanobis": MATCHED,
        "proximity": {"score": mls.fit(HISTORY, **FIT), "blocking": "proximity"},
        "kmeans": {"score": fit_arms(HISTORY, **FIT, treatment="took")},
        "propensity": {"score": fit_arms(HISTORY, **FIT, treatment="took", self_selected=True)},
    }


every_design = pytest.mark.parametrize("name", ["classical", "mahalanobis", *LEARNED])


def assign(cohort=USERS, **design):
    return mls.assign(cohort, **{"unit": "id", "seed": 1} | design)


def rows(table):
    source = mls.tables.open_table(table)
    return source.frame(source.columns).sort("id")


def members(plan, *by):
    return sorted(plan.sort("id").group_by(by).agg("id")["id"].to_list())


def test_bins_are_quantiles_that_keep_ties_and_nulls_together(surface):
    amounts = [0.0] * 9 + [None] * 3 + [*range(1, 16)]
    cohort = pl.DataFrame({"id": range(27), "it's": amounts, "rare": [1, 1] + [0] * 25})
    plan = surface.assign(cohort, unit="id", seed=1, score=None, bins={"it's": 4})
    assert [len(block) for block in members(plan, "block")] == [9, 3, 3, 6, 6]
    plan = surface.assign(cohort, unit="id", seed=1, score=None, bins={"rare": 2})
    assert members(plan, "block")[0] == [0, 1]


def test_bins_are_groups_like_any_other():
    by_hand = USERS.with_columns(third=((pl.col("x").rank() - 0.5) * 3 / 203).floor())
    expected = assign(by_hand, score="visits", within=["region", "third"]).drop("third")
    assert_frame_equal(assign(score="visits", within="region", bins={"X": 3}), expected)


def test_clusters_that_share_a_value_share_a_bin():
    cohort = USERS.with_columns(school=pl.col("id").sqrt().floor(), x=0.1)
    assert assign(cohort, score=None, bins={"x": 4}, cluster="school")["block"].max() == 1


def test_duckdb_writes_the_same_sql_for_bins(plain_sql):
    arguments = {"unit": "id", "seed": 1, "bins": {"a": 2, "b'": 10}, "cluster": "c", "within": "g"}
    written = plain_sql.connection.execute(f"SELECT {macro_call('assign_sql', 't', arguments)}")
    assert written.fetchone()[0].strip() == mls.to_sql("assign", "t", **arguments)


@every_design
@pytest.mark.parametrize(
    "shape",
    [{"arms": {"control": 2, "a": 1, "b": 1}, "within": "region"}, {"cluster": "school"}],
    ids=["arms", "clusters"],
)
def test_row_order_plays_no_part_and_analyze_takes_the_result(designs, name, shape):
    plan = assign(**designs[name], **shape)
    shuffled = assign(USERS.sample(fraction=1, shuffle=True, seed=1), **designs[name], **shape)
    assert_frame_equal(shuffled.sort("id"), plan, check_exact=True)
    assert plan.columns[:9] == [*USERS.columns, "score", "block", "arm", "probability"]

    results = plan.with_columns(y=HISTORY["y"])
    effects = mls.analyze(results, unit="id", metrics="y", cluster=shape.get("cluster"))
    assert effects["n"].sum() + effects["n_control"][0] == 203
    if "cluster" in shape:
        assert plan.n_unique(["school", "block", "arm"]) == 67
    else:
        assert abs((plan["arm"] == "control").sum() - 203 / 2) < 1
        large = plan.filter(pl.col("region").is_in(["north", "south"]))
        assert large.n_unique(["block", "region"]) <= large["block"].n_unique() + 1  # The pool.


def test_matched_units_have_exactly_their_probability():
    cohort = USERS[2:9]  # Two blocks of three, one with the leftover unit.
    design = MATCHED | {"arms": {"control": 2, "treatment": 1}, "block_size": 3}
    plans = [assign(cohort, **design, seed=seed) for seed in range(60)]
    assert {tuple(sorted(map(len, members(plan, "block")))) for plan in plans} == {(3, 4)}
    treated = np.array([plan["arm"] == "treatment" for plan in plans])
    for count in treated.sum(axis=0):
        assert stats.binomtest(int(count), 60, 1 / 3).pvalue > 0.005
    assert stats.binomtest(int(treated.sum()) - 120, 60, 1 / 3).pvalue > 0.005


@pytest.mark.parametrize("kind", ["lazy", "pandas", "arrow", "relation"])
def test_every_kind_of_table_comes_back_as_itself(designs, kind):
    table = {
        "lazy": USERS.lazy,
        "pandas": USERS.to_pandas,
        "arrow": USERS.to_arrow,
        "relation": lambda: duckdb.connect().from_arrow(USERS.to_arrow()),
    }[kind]()
    plan = assign(table, **designs["kmeans"])
    assert type(plan) is type(table)
    assert_frame_equal(rows(plan), assign(**designs["kmeans"]))


def test_a_files_ids_stay_text_when_it_is_matched_or_enrolled(tmp_path):
    cohort = USERS[:20].select("x", id=pl.format("1.{}", pl.col("id") + 1))  # 1.1 and 1.10.
    cohort.write_csv(path := tmp_path / "cohort.csv")
    cohort[:12].write_csv(early := tmp_path / "early.csv")
    design = {"unit": "id", "seed": 1, "score": None, "match": "x"}
    assert_frame_equal(mls.assign(path, **design), mls.assign(cohort, **design))
    with mls.connect() as warehouse:
        assert warehouse.design("trial", cohort=early, **design).enroll(path) == 8


def test_every_engine_gives_the_same_arms(any_warehouse, designs):
    design = designs["kmeans"] | {"bins": {"x": 2}, "cluster": "school"}
    plan = assign(create_table(any_warehouse, "cohort", USERS), **design)
    assert_frame_equal(rows(plan), assign(**design), check_exact=True)


@every_design
def test_a_stored_experiment_forms_each_wave_alike(designs, name, tmp_path):
    learning = {"pretest": HISTORY} | FIT | LEARNED[name] if name in LEARNED else designs[name]
    arguments = {"cohort": USERS[:100], "unit": "id", "seed": 1} | learning
    with mls.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.design("trial", **arguments)
    with mls.connect(tmp_path / "shop.duckdb") as warehouse:
        experiment = warehouse.design("trial", **arguments)
        assert [experiment.enroll(USERS[:count]) for count in (202, 203)] == [102, 1]
        stored = rows(experiment.assignments)
        effect = experiment.analyze(HISTORY["id", "y"], metrics="y").row(0, named=True)
    assert effect["n"] + effect["n_control"] == 203
    first, second = (assign(wave, **designs[name]) for wave in (USERS[:100], USERS[100:202]))
    expected = pl.concat([first, second.with_columns(pl.col("block") + first["block"].max())])
    assert_frame_equal(stored[:202][expected.columns], expected)


def test_only_new_clusters_are_matched_in_a_later_wave(designs):
    design = designs["proximity"] | {"cluster": "school"}
    with mls.connect() as warehouse:
        experiment = warehouse.design("trial", cohort=USERS[:20], unit="id", seed=1, **design)
        experiment.enroll(USERS[:150])
        experiment.enroll(USERS)
        stored = rows(experiment.assignments)
    assert stored.n_unique(["school", "block", "arm"]) == 67
    expected = assign(USERS[:150].filter(pl.col("school") >= 20), **design)
    later = stored[:150].filter(pl.col("school") >= 20)
    assert later["arm"].equals(expected["arm"])
    assert stored["score"].equals(design["score"].predict(USERS))


def test_sql_stores_a_matched_experiment():
    with mls.connect() as warehouse:
        create_table(warehouse, "users", USERS)
        warehouse.sql(
            "SELECT mlstrat_design('trial', 'users', unit := 'id', seed := 1, score := NULL, "
            "match := ['x', 'visits', 'region'], bins := {'x': 2})"
        )
        stored = warehouse.sql("FROM mlstrat_assignments('trial') ORDER BY id")
        with pytest.raises(mls.InputError, match="blocking is 'mahalanobis', not 'rank'"):
            warehouse.design("trial", cohort="users", unit="id", seed=1, score=None)
        with pytest.raises(mls.InputError, match="mahalanobis needs Python"):
            warehouse.sql("FROM mlstrat_assign('users', unit := 'id', seed := 1, match := 'x')")
    assert stored["arm"].equals(assign(**MATCHED, bins={"x": 2})["arm"])


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"bins": ["x"]}, "bins must map"),
        ({"bins": {"x": 1}}, "number of bins must be a whole number from 2"),
        ({"bins": {"region": 2}}, "region is text"),
        ({"match": "vists"}, "Did you mean visits"),
        ({"match": "x", "n_blocks": 3}, "Give block_size instead"),
        ({"match": "x", "block_size": 2000}, "at most 1,000 units"),
        ({"match": "x", "blocking": "rank"}, "does not read match"),
        ({"match": "x", "unit": "school"}, "school repeats in 136 of 203"),
        ({"match": "endless"}, "endless is infinite"),
        ({"blocking": "mahalanobis"}, "needs the columns"),
        ({"blocking": "proximity"}, "needs a forest"),
        ({"blocking": "kmeans"}, "needs predicted outcomes"),
        ({"blocking": "propensity"}, "self_selected=True"),
    ],
)
def test_a_design_that_cannot_work_is_refused(design, message):
    with pytest.raises(mls.InputError, match=message):
        assign(USERS.with_columns(endless=1 / pl.col("visits")), score=None, **design)
