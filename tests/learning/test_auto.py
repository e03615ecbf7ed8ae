"""The default learner. benchmarks/default_learner.py measures it on many more tables."""

import default_learner
import numpy as np
import polars as pl
import pytest
import real_outcomes
from sklearn.metrics import r2_score

import mlstrat_sql as mls
from mlstrat_sql.learning.auto.folds import Folds


def fit(table, **options):
    return mls.fit(table, unit="unit", outcome="y", **options)


def generated(rows, signal, width=6, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(width, rows))
    table = pl.DataFrame({f"x{index}": column for index, column in enumerate(x)})
    return table.with_columns(y=signal(x) + random.normal(size=rows)).with_row_index("unit")


def mixed(x):
    return x[0] + 2 * (x[1] > 0) * (x[2] > 0) + np.abs(x[3])


@pytest.mark.parametrize(("rows", "reached"), [(400, 0.8), (6000, 0.95), (50_000, 0.98)])
def test_at_each_size_it_nears_the_best_score_says_how_near_and_fits_in_sql(rows, reached):
    model, unseen = fit(generated(rows, mixed)), generated(20_000, mixed, seed=1)
    best = r2_score(unseen["y"], mixed(unseen.drop("unit", "y").to_numpy().T))
    achieved = r2_score(unseen["y"], model.predict(unseen))
    assert achieved > reached * best
    assert model.r2 == pytest.approx(achieved, abs=1.5 / min(rows, 10_000) ** 0.5)
    shares = dict(model.importances.rows())
    assert shares["x4"] + shares["x5"] < 0.02 < 0.08 < min(shares[f"x{i}"] for i in range(4))
    assert '"x0"' in model.to_sql()


def test_on_noise_r2_is_mostly_negative_for_all_the_tuning():
    tables = (generated(100, lambda x: 0, width=20, seed=seed) for seed in range(15))
    with pytest.warns(UserWarning, match="next to nothing"):
        assert np.median([fit(table).r2 for table in tables]) < 0


def test_a_wild_value_neither_spoils_the_line_nor_carries_a_score_away():
    history, unseen = (generated(400, lambda x: 2 * x[0], seed=seed) for seed in (0, 1))
    history[0, "x0"], history[1, "x0"] = 1e12, -1e9
    model = fit(history)
    assert r2_score(unseen["y"], model.predict(unseen)) > 0.75  # At best 0.8.
    far = model.predict(unseen.with_columns(x0=1e300, x1=-1e300))
    assert far.is_between(0, history["y"].max() + 1).all()


def test_only_the_baselines_trend_goes_on_beyond_the_pretest_and_not_for_ever():
    model = fit(history := generated(400, lambda x: 2 * x[0] + x[1] / 2))

    def score(**values):
        return model.predict(history[:1].with_columns(**values)).item()

    assert score(x0=20) - score(x0=10) == pytest.approx(20, rel=0.1)
    assert score(x0=-20) - score(x0=-10) == pytest.approx(-20, rel=0.1)
    assert score(x0=1e3) == score(x0=1e9)
    assert score(x1=20) == score(x1=10)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("outcome", "goes_on"),
    [
        pytest.param(lambda x, noise: x * np.exp(noise / 2), True, id="proportional"),
        pytest.param(lambda x, noise: -x + noise, True, id="falling"),
        pytest.param(lambda x, noise: np.log(x) + noise, False, id="logarithm"),
        pytest.param(lambda x, noise: -np.log(x) + noise, False, id="falling logarithm"),
        pytest.param(lambda x, noise: np.minimum(x + noise, 25), False, id="ceiling"),
        pytest.param(lambda x, noise: 1.0 * (x + noise > 12), False, id="rare yes"),
    ],
)
def test_a_trend_goes_on_only_where_it_has_not_flattened(outcome, goes_on, side):
    random = np.random.default_rng(0)
    x = random.lognormal(0, 1.5, 400)
    history = pl.DataFrame({"x": side * x, "y": outcome(x, random.normal(size=400))})
    model = fit(history.with_row_index("unit"))
    near, far = model.predict(pl.DataFrame({"x": side * x.max() * np.array([1, 2])}))
    expected = outcome(2 * x.max(), 0) - outcome(x.max(), 0) if goes_on else 0
    assert far - near == pytest.approx(expected, rel=0.35)


def test_many_weak_covariates_add_up():
    history, unseen = (
        generated(rows, lambda x: x.sum(axis=0) / 6, width=210, seed=rows) for rows in (150, 1000)
    )
    assert np.corrcoef(fit(history).predict(unseen), unseen["y"])[0, 1] > 0.55


@pytest.mark.filterwarnings("ignore:The model predicts next to nothing")
@pytest.mark.parametrize("rows", [10, 5000])
def test_one_buyer_and_covariates_with_hardly_a_value(rows):
    first = pl.int_range(rows) == 0
    table = pl.select(unit=pl.int_range(rows), y=first * 9.0, x=first, gappy=pl.when(first).then(1))
    assert fit(table).predict(table).is_between(-1, 9).all()


@pytest.mark.parametrize("rows", [10, 11, 404, 10_000, 12_501, 49_999, 50_000, 10**6])
def test_folds_hold_out_each_tested_row_once_and_leave_most_rows_to_learn_from(rows):
    folds = Folds.of(rows)
    times_held_out = (~folds.training()).sum(axis=0)
    assert (times_held_out == (np.arange(rows) < 10_000)).all()
    assert folds.training().mean(axis=1).min() > 0.72


def test_it_blocks_real_tables_better_than_the_papers_forest(shared_data):
    random, ratios = np.random.default_rng(1), []
    for table in real_outcomes.from_folder(shared_data):
        if table.name in ("star_grade1", "actg175", "lalonde_cps_psid"):
            rows = table.rows[random.permutation(len(table.rows))[:4000]]
            found = default_learner.compare(rows[:400], rows[400:], None, random)
            ratios.append(found["auto"] / found["forest"])
    assert len(ratios) == 3
    assert max(ratios) < 1


def test_the_benchmarks_estimator_is_that_of_analyze():
    cohort = generated(96, mixed).with_columns(score=pl.col("x0").exp())
    plan = mls.assign(cohort, unit="unit", seed=1).sort("block")
    y, score, arm = (plan[name].to_numpy().reshape(1, -1, 4) for name in ("y", "score", "arm"))
    effect = mls.analyze(plan, unit="unit", metrics="y", score="score")["effect"].item()
    assert default_learner.adjusted_errors(y, score, arm == "treatment") == pytest.approx([effect])
