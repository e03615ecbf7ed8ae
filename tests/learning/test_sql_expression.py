"""to_sql and to_dbt give the scores of predict, to the last bit."""

import re
import time
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pytest
from servers import create_table
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import mlstrat_sql as mls
from mlstrat_sql.learning.expression import MAX_DEPTH

pytestmark = pytest.mark.codegen  # A large expression must get through code generation.

ODD_NAME = 'it\'s "a" `b` {{ c }}'
ODD_LEVELS = ["it's", "a\\", "{% endmacro %}", "{{ x }} {#", "${x}", "é😀", "a\nb", "", "A ", "a"]


@pytest.fixture(scope="module")
def people(customers):
    """Every kind of covariate that SQL takes, with awkward names and values."""
    random, rows = np.random.default_rng(1), len(customers)
    level = random.integers(0, len(ODD_LEVELS), rows)
    digits = random.integers(0, 2**62, rows)
    return customers.drop("waited", "woke").with_columns(
        pl.Series(ODD_NAME, ODD_LEVELS).gather(level),
        pl.Series("x0", [Decimal(int(d)).scaleb(-18) for d in digits], pl.Decimal(38, 18)),
        pl.Series("term", random.normal(size=rows), pl.Float32),
        pl.Series("born", random.integers(-1e15, 1e15, rows)).cast(pl.Datetime("us")),
        spend=pl.col("spend") + level + digits / 1e18,
    )


@pytest.fixture(scope="module")
def models(people):
    learners = ["ridge", "auto", "boosting", ExtraTreesRegressor(3, max_depth=12)]
    fit = partial(mls.fit, people, unit="user_id", outcome="spend")
    curved = fit(learner="ridge", degree=2, covariates=["visits", "ratio", "city", "born"])
    return [*(fit(learner=name) for name in learners), curved]


def scores(warehouse, model, frame):
    engine = warehouse.engine
    with engine.dropping(engine.upload(frame.with_columns(place=pl.int_range(pl.len())))) as table:
        score = model.to_sql(dialect=engine.dialect)
        return engine.query(f"select {score} as score, place from {table}").sort("place")["score"]


def assert_same_bits(found, model, frame):
    assert found.dtype == pl.Float64
    assert found.to_list() == model.predict(frame).to_list()


def test_every_learner_and_kind_of_covariate(any_warehouse, models, people):
    unseen = people.head(20).with_columns(city=pl.lit("oslo"), visits=None, term=float("nan"))
    cohort = pl.concat([people, unseen.cast(people.schema)])
    for model in models:
        assert_same_bits(scores(any_warehouse, model, cohort), model, cohort)


def chain(depth):
    """A tree in which every split sets one row apart, and the rows that it was fitted on."""
    x = np.arange(depth + 1.0)
    tree = DecisionTreeRegressor().fit(x[:, None] / 10, 4.0**x)
    assert tree.get_depth() == depth
    return tree, x / 10


def test_the_deepest_tree_and_values_beside_its_thresholds(any_warehouse):
    tree, x = chain(MAX_DEPTH)
    model = mls.Model.from_sklearn(tree, "x")
    written = np.array(re.findall(r"[<>]=? (\S+) then", model.to_sql()), float)
    cuts = np.concatenate([tree.tree_.threshold, written])
    values = np.concatenate([x, cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    found = scores(any_warehouse, model, pl.DataFrame({"x": values}))
    assert found.to_list() == tree.predict(values[:, None]).tolist()


def test_splits_at_the_infinities_and_a_model_with_no_inputs(any_warehouse):
    frame = pl.DataFrame(
        {"x": [-np.inf, -1e40, 1e40, np.inf, None] * 40, "y": [0, 9, 2, 7, 4] * 40}
    )
    model = mls.fit(frame.with_row_index(), unit="index", outcome="y", learner="boosting")
    constant = mls.Model.from_sklearn(DecisionTreeRegressor().fit([[0], [1]], [0.1, 0.1]), "x")
    assert model.predict(frame).n_unique() == 5
    for each in (model, constant):
        assert_same_bits(scores(any_warehouse, each, frame), each, frame)


def test_what_predict_refuses_sql_refuses(any_warehouse, models, people):
    for name, wrong in [("visits", pl.String), ("joined", pl.Int32), ("city", pl.Int32)]:
        cohort = people.with_columns(pl.col("user_id").cast(wrong).alias(name))
        with pytest.raises(mls.InputError, match=f"{name} held .* when the model was fitted"):
            scores(any_warehouse, models[0], cohort)
    line = mls.Model.from_sklearn(LinearRegression().fit([[0], [3]], [0, 1]), "x")
    complete = pl.DataFrame({"x": [0.1, 7.0]})
    assert_same_bits(scores(any_warehouse, line, complete), line, complete)
    with pytest.raises(mls.InputError, match="no finite score where x is NULL"):
        scores(any_warehouse, line, pl.DataFrame({"x": [1.0, None]}))


def test_an_alias_picks_the_table_in_a_join(any_warehouse, models, people):
    create_table(any_warehouse, "people", people)
    score = models[0].to_sql(any_warehouse.engine.dialect, alias="a")
    query = (
        f"select {score} as score from people a join people b on b.user_id = 0 order by a.user_id"
    )
    assert_same_bits(any_warehouse.sql(query)["score"], models[0], people)


def test_a_large_model_is_refused_at_once_and_the_settings_it_names_fit():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(3000, 3)), ["a", "b", "c"])
    frame = frame.with_columns(
        y=(pl.col("a") * 3).sin() * pl.col("b") + pl.col("c")
    ).with_row_index()
    large = mls.fit(frame, unit="index", outcome="y", learner=RandomForestRegressor(12))
    started = time.process_time()
    with pytest.raises(mls.InputError, match="tree nodes, and SQL takes at most 32,000") as refusal:
        large.to_dbt("score")
    assert time.process_time() - started < 0.5

    named = re.findall(r"learner='(\w+)'", str(refusal.value))
    settings = {name: int(n) for name, n in re.findall(r"(\w+)=(\d+)", str(refusal.value))}
    assert (len(named), len(settings)) == (2, 3)
    with mls.connect() as warehouse:
        for learner in [*named, RandomForestRegressor(**settings)]:
            model = mls.fit(frame, unit="index", outcome="y", learner=learner)
            assert_same_bits(scores(warehouse, model, frame), model, frame)


def test_other_refusals(model, models):
    wide = LinearRegression().fit(np.random.default_rng(0).normal(size=(3, 1001)), [0, 1, 2])
    for message, attempt in {
        "33 splits deep": mls.Model.from_sklearn(chain(MAX_DEPTH + 1)[0], "x").to_sql,
        "uses 1,001 covariates": mls.Model.from_sklearn(wide, [*map(str, range(1001))]).to_sql,
        "waited holds durations": model.to_sql,
        "Did you mean postgres": lambda: models[0].to_sql("postgresql"),
        "cannot name a dbt macro": lambda: models[0].to_dbt("my score"),
    }.items():
        with pytest.raises(mls.InputError, match=message):
            attempt()
