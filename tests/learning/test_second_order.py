import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import PolynomialFeatures

import mlstrat_sql as mls


def fit(table, **options):
    return mls.fit(table, unit="index", outcome="y", **{"degree": 2, **options})


@pytest.fixture(scope="module")
def curved():
    random = np.random.default_rng(0)
    a, b, c, noise = random.normal(size=(4, 400))
    city = random.choice(["Oslo", "Lima", "Pune"], 400)
    y = 2 * a * b + a**2 + 2 * b * (city == "Oslo") + noise / 2
    return pl.DataFrame({"a": a, "b": b, "c": c, "city": city, "y": y}).with_row_index()


def test_ols_is_least_squares_on_every_square_and_product_whatever_the_origin(curved):
    inputs = curved.select(
        "a", "b", "c", *((pl.col("city") == c).alias(c) for c in ("Oslo", "Lima"))
    )
    design = PolynomialFeatures(2).fit_transform(inputs.cast(float).to_numpy())
    expected = design[200:] @ np.linalg.lstsq(design[:200], curved["y"][:200])[0]
    moved = curved.with_columns(a=1e6 + pl.col("a"), b=1e-30 * pl.col("b"))
    scores = fit(moved[:200], learner="ols").predict(moved[200:])
    np.testing.assert_allclose(scores, expected, atol=1e-6)


@pytest.mark.parametrize("learner", ["lasso", "ridge", "elastic_net"])
def test_products_explain_what_a_line_cannot(curved, learner):
    seen, unseen = curved[:200], curved[200:]
    model = fit(seen, learner=learner)
    achieved = r2_score(unseen["y"], model.predict(unseen))
    assert achieved > 0.9
    assert model.r2 == pytest.approx(achieved, abs=0.05)
    assert model.importances["covariate"].to_list() == ["a", "b", "city", "c"]
    loaded = mls.Model.from_bytes(model.to_bytes())
    assert unseen.select(loaded.expr())["score"].equals(model.predict(unseen))


def test_a_constant_with_nulls_gets_no_products(curved):
    table = curved.with_columns(fee=pl.when(pl.col("c") > -1).then(0.1))
    model = fit(table, learner="ridge")
    raised = table.with_columns(pl.col("fee") * 2)
    np.testing.assert_allclose(model.predict(raised), model.predict(table))


def test_a_product_that_overflows_is_refused_by_name(curved):
    with pytest.raises(mls.InputError, match=r"where b is 1e\+200"):
        fit(curved, learner="ols").predict(curved.with_columns(b=1e200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "auto"}, "degree=2 is for the learners lasso"),
        ({"learner": Ridge()}, "degree=2 is for"),
        ({"learner": "ols", "degree": 3}, "1 or 2, not 3"),
        ({"learner": "ols", "degree": True}, "1 or 2, not True"),
    ],
)
def test_bad_arguments(curved, options, message):
    with pytest.raises(mls.InputError, match=message):
        fit(curved, **options)


def test_too_many_products_are_refused():
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 142))).rename({"column_0": "y"})
    with pytest.raises(mls.InputError, match=r"10,011 squares and products.*at most 10,000"):
        fit(wide.with_row_index(), learner="lasso")
