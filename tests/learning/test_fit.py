import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.metrics import r2_score

import mlstrat_sql as mls

pytestmark = pytest.mark.filterwarnings("ignore::mlstrat_sql.learning.notes.ModelWarning")

LEARNERS = ["auto", "forest", "boosting", "lasso", "ridge", "elastic_net", "ols"]


def fit(table, **options):
    return mls.fit(table, **{"unit": "user_id", "outcome": "spend", **options})


def history(spend, **covariates):
    return pl.DataFrame({**covariates, "spend": spend}).with_row_index("user_id")


@pytest.mark.parametrize(
    "learner",
    [*LEARNERS, ensemble.GradientBoostingRegressor(n_estimators=40), linear_model.Ridge()],
    ids=str,
)
def test_each_learner_predicts_new_rows_and_ignores_row_order(customers, learner):
    seen, unseen = customers[:250], customers[250:]
    covariates = None if isinstance(learner, str) else ["visits", "ratio", "balance", "city"]
    model = fit(seen, learner=learner, covariates=covariates)
    achieved = r2_score(unseen["spend"], model.predict(unseen))
    assert achieved > 0.7
    assert model.r2 == pytest.approx(achieved, abs=0.12)
    assert model.importances["covariate"][:3].to_list() == ["visits", "city", "balance"]
    assert model.importances["importance"].sum() == pytest.approx(1)
    shuffled = seen.sample(fraction=1, shuffle=True, seed=1).with_columns(user_id=pl.int_range(250))
    assert fit(shuffled, learner=learner, covariates=covariates).to_bytes() == model.to_bytes()


@pytest.mark.parametrize("learner", ["forest", "boosting", "ols", tree.DecisionTreeRegressor()])
def test_r2_gives_no_credit_for_memorising_noise(learner):
    random = np.random.default_rng(0)
    noise = {f"x{index}": random.normal(size=200) for index in range(30)}
    assert fit(history(random.normal(size=200), **noise), learner=learner).r2 < 0.03


def test_the_forest_is_scikit_learns_with_the_papers_settings(customers):
    """Only the order of training rows differs, so the two agree as two seeds would."""
    table = customers.select("user_id", "spend", pl.col("visits", "balance", "member").cast(float))
    x = table.drop("user_id", "spend").to_numpy()
    peer = ensemble.RandomForestRegressor(
        500, max_features=1, min_samples_split=6, oob_score=True, random_state=0
    ).fit(x, table["spend"])
    model = fit(table, learner="forest")
    assert np.corrcoef(model.predict(table), peer.predict(x))[0, 1] > 0.998
    assert model.r2 == pytest.approx(peer.oob_score_, abs=0.02)


def test_ols_is_least_squares_with_an_indicator_for_nulls():
    random = np.random.default_rng(0)
    x, epoch, spend = random.normal(size=(3, 200))
    gaps = random.random(200) < 0.2
    table = history(spend, x=np.where(gaps, np.nan, x), epoch=1e9 + epoch, same=np.full(200, 0.1))
    design = np.c_[np.ones(200), np.where(gaps, 0, x), gaps, table["epoch"] - 1e9]
    expected = design @ np.linalg.lstsq(design, spend)[0]
    np.testing.assert_allclose(fit(table, learner="ols").predict(table), expected, atol=1e-7)


def test_a_users_estimator_keeps_its_settings_and_stays_unfitted():
    x, z, spend = np.random.default_rng(0).normal(size=(3, 100))
    ridge, table = linear_model.Ridge(50), history(spend, x=x, z=100 * z)
    scores = fit(table, learner=ridge).predict(table)
    assert not hasattr(ridge, "coef_")
    matrix = np.c_[x, 100 * z]
    np.testing.assert_allclose(scores, ridge.fit(matrix, spend).predict(matrix), atol=1e-12)


@pytest.mark.parametrize(
    "learner", ["boosting", "lasso", ensemble.GradientBoostingRegressor(learning_rate=0.5)], ids=str
)
def test_a_null_can_be_the_signal(learner):
    x = np.random.default_rng(0).normal(size=200)
    gaps = np.arange(200) % 4 == 0
    table = history(10.0 * gaps, x=np.where(gaps, np.nan, x))
    np.testing.assert_allclose(fit(table, learner=learner).predict(table), 10 * gaps, atol=0.1)


@pytest.mark.parametrize("learner", ["forest", "boosting"])
def test_trees_see_every_difference_at_any_scale(learner):
    values = [-np.inf, -1e90, 0, 1e-12, 1.7e9, 1.7e9 + 1, 1e90, np.inf, np.nan]
    steps = np.tile([0, 5, 1, 6, 2, 7, 3, 8, 4], 30)
    table = history(1e-10 * steps, x=np.tile(values, 30))
    np.testing.assert_allclose(1e10 * fit(table, learner=learner).predict(table), steps, atol=0.1)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_smallest_table_with_a_column_of_one_value(learner):
    table = history(np.arange(10.0), x=np.arange(10), rare=[1.0] + [None] * 9)
    scores = fit(table, learner=learner).predict(table)
    assert scores[9] > scores[0]


def test_1500_columns():
    x = np.random.default_rng(0).normal(size=(1500, 60))
    table = history(x[700] * 3 + x[0] / 10, **{f"x{index}": row for index, row in enumerate(x)})
    for learner in ("lasso", ensemble.RandomForestRegressor(5)):
        model = fit(table, learner=learner)
        assert model.importances["covariate"][0] == "x700"
        many = pl.concat([table] * 50)  # More rows than are encoded at once.
        assert many.select(model.expr())["score"].equals(pl.concat([model.predict(table)] * 50))


def test_the_seed_matters(customers, small_forest, model):
    assert fit(customers, learner=small_forest, seed="0").to_bytes() == model.to_bytes()
    others = {fit(customers, learner=small_forest, seed=seed).to_bytes() for seed in (-1, "launch")}
    assert len(others | {model.to_bytes()}) == 3


def test_the_number_of_threads_changes_nothing(monkeypatch):
    script = """if True:
        import hashlib, numpy as np, polars as pl, mlstrat_sql as mls
        table = pl.DataFrame(np.random.default_rng(0).normal(size=(5200, 12))).with_row_index()
        table = table.with_columns(y=pl.col("column_0") + pl.col("column_1")).drop("column_0")
        autos = ("auto", 100), ("auto", 5200)
        for learner, rows in (("forest", 100), ("boosting", 600), ("ridge", 4200), *autos):
            model = mls.fit(table[:rows], unit="index", outcome="y", learner=learner)
            scores = model.predict(table).to_numpy().tobytes()
            print(hashlib.md5(model.to_bytes() + scores).hexdigest())
    """
    outputs = set()
    for threads in ("1", "3"):
        for library in ("NUMBA", "OMP", "OPENBLAS"):
            monkeypatch.setenv(f"{library}_NUM_THREADS", threads)
        outputs.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(outputs) == 1


@pytest.mark.parametrize(("name", "least"), [("cdnow_customers", 0.3), ("progresa_enrolment", 0.3)])
def test_auto_on_real_data_is_no_worse_than_the_forest(shared_data, name, least):
    about = json.loads((shared_data / "manifest.json").read_text())[name]
    table = pl.read_csv(shared_data / about["file"], infer_schema_length=None)
    table = table.select(*about["covariates"], spend=about["outcome"]).drop_nulls("spend")
    table = table.with_row_index("user_id").sample(fraction=1, shuffle=True, seed=1)
    seen, unseen = table[::2], table[1::2]
    auto, forest = (
        r2_score(unseen["spend"], fit(seen, learner=learner).predict(unseen))
        for learner in ("auto", "forest")
    )
    assert auto >= max(forest, least)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["visits", "spend"]}, "spend is the outcome"),
        ({"covariates": []}, "no covariates"),
        ({"covariates": "visit"}, "Did you mean visits"),
        ({"covariates": ["city", "city"]}, "city is in covariates 2 times"),
        ({"covariates": "blank"}, "No covariate can predict spend"),
        ({"outcome": "user_id"}, "both the unit and the outcome"),
        ({"outcome": "visits"}, "visits"),
        ({"learner": "forrest"}, "Did you mean forest"),
        ({"learner": neighbors.KNeighborsRegressor()}, "cannot be stored"),
        ({"learner": linear_model.Ridge}, r"such as Ridge\(\)"),
        ({"learner": linear_model.Ridge(-1)}, "Ridge could not be fitted.*alpha"),
        ({"seed": 0.5}, "seed is an integer or text"),
    ],
)
def test_bad_arguments(customers, options, message):
    with pytest.raises(mls.InputError, match=message):
        fit(customers, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.head(9), "has 9 rows.*at least 10"),
        (lambda t: t.with_columns(cap=1.7e308), "cap is beyond.*400 of 400 rows"),
        (lambda t: t.with_columns(spend=0), "spend is 0 in all 400 rows"),
        (lambda t: t.with_columns(user_id=pl.col("user_id") // 2), "user_id repeats"),
        (lambda t: t.with_columns(tags=pl.concat_list("city")), "tags is of type List.*leave it"),
        (lambda t: t.with_columns(address=pl.struct("city")), "address is of type Struct"),
        (lambda t: t.with_columns(pl.col("city").cast(pl.Binary)), "city is of type Binary"),
    ],
)
def test_bad_tables(customers, change, message):
    with pytest.raises(mls.InputError, match=message):
        fit(change(customers))


def test_a_pretest_whose_texts_make_too_many_features_is_sampled(monkeypatch):
    row = np.arange(3000)
    table = history(row % 50 + row % 7, city=(row % 50).astype(str))
    whole = fit(table, learner="ols")
    monkeypatch.setattr("mlstrat_sql.operations.pretest.MAX_CELLS", 51 * 1000)
    assert fit(table, learner="ols").to_bytes() == whole.to_bytes()
    monkeypatch.setattr("mlstrat_sql.operations.pretest.MAX_ENCODED", 51 * 2999)
    sampled = fit(table, learner="ols")
    assert sampled.to_bytes() == fit(table.reverse(), learner="ols").to_bytes()
    monkeypatch.undo()
    monkeypatch.setattr("mlstrat_sql.operations.pretest.MAX_ROWS", 1000)
    assert sampled.to_bytes() == fit(table, learner="ols").to_bytes() != whole.to_bytes()
