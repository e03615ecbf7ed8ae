"""Columns of every type, at fitting and at scoring."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls
from mlstrat_sql.learning.covariates import describe, encode

RESPELLINGS = [
    pl.col("visits").cast(pl.Float32),
    pl.col("visits").cast(pl.UInt8),
    pl.col("ratio").fill_nan(None),
    pl.col("ratio").fill_null(float("nan")),
    pl.col("balance").cast(pl.Decimal(38, 20)),
    pl.col("balance").cast(pl.String).cast(pl.Float64),
    pl.col("member").cast(pl.Int64),
    pl.col("city").cast(pl.Categorical),
    pl.col("city").cast(pl.Enum(["Zürich", "unused", "Oslo", "", "Lima"])),
    pl.col("joined").cast(pl.Datetime("ms")),
    pl.col("seen").dt.convert_time_zone("Asia/Kathmandu").dt.cast_time_unit("ns"),
    pl.col("seen").dt.replace_time_zone(None),
    pl.col("waited").dt.cast_time_unit("ns"),
    pl.col("blank").cast(pl.String),
]


@pytest.fixture(scope="module")
def line(customers):
    return mls.fit(customers, unit="user_id", outcome="spend", learner="ols")


@pytest.mark.parametrize("respelling", RESPELLINGS, ids=str)
def test_equal_values_of_another_type_change_nothing(customers, line, respelling):
    respelled = customers.with_columns(respelling)
    refitted = mls.fit(respelled, unit="user_id", outcome="spend", learner="ols")
    assert refitted.to_bytes() == line.to_bytes()
    assert line.predict(respelled).equals(line.predict(customers))


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.LazyFrame])
def test_every_kind_of_table_gives_the_same_model(customers, line, convert):
    table = convert(customers)
    refitted = mls.fit(table, unit="user_id", outcome="spend", learner="ols")
    assert refitted.to_bytes() == line.to_bytes()
    assert line.predict(table).equals(line.predict(customers), check_names=True)


def test_values_become_the_documented_numbers():
    columns = [
        pl.Series("day", ["1969-12-31", None]).str.to_date(),
        pl.Series("instant", ["1970-01-01T01:00:01.5+01:00", None]).str.to_datetime(
            time_zone="UTC"
        ),
        pl.Series("price", [Decimal("0.10"), None]),
        pl.Series("flag", [True, None]),
    ]
    expected = [[value, np.nan] for value in (-86_400, 1.5, 0.1, 1)]
    np.testing.assert_array_equal(encode(describe(columns), columns), expected)


def test_text_has_an_indicator_for_each_repeated_value_and_for_null():
    covariates = describe([pl.Series("city", ["b", "a", None, "once", "a", None, "b"])])
    features = encode(covariates, [pl.Series(["a", "b", None, "once", "unseen"])])
    np.testing.assert_array_equal(features, np.eye(3, 5))


def test_text_keeps_only_its_commonest_values():
    column = pl.Series("zip", [str(code) for code in range(3000)] * 2 + ["999"])
    (alone,) = describe([column])
    assert alone.width == 100
    assert "999" in alone.levels
    assert sum(covariate.width for covariate in describe([column] * 50)) == 2000


@pytest.mark.parametrize("name", ["visits", "city", "seen"])
@pytest.mark.parametrize("nothing", [pl.lit(None), pl.lit(None, pl.String), pl.lit(float("nan"))])
def test_a_column_of_nulls_is_scored_whatever_its_type(customers, model, name, nothing):
    typed = customers.with_columns(pl.lit(None, customers.schema[name]).alias(name))
    assert model.predict(customers.with_columns(nothing.alias(name))).equals(model.predict(typed))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("visits").cast(pl.String), r"visits held numbers.*is String here \(for example '"),
        (pl.col("city").str.len_chars(), "city held text"),
        (pl.col("joined").cast(pl.Int32), "joined held dates or timestamps"),
        (pl.concat_list("visits"), "visits held numbers.*List"),
    ],
)
def test_a_column_of_another_kind_is_refused(customers, model, change, message):
    with pytest.raises(mls.InputError, match=message):
        model.predict(customers.with_columns(change))
    with pytest.raises(mls.InputError, match=message):
        customers.lazy().with_columns(change).select(model.expr()).collect()


def test_a_missing_column_is_refused(customers, model):
    with pytest.raises(mls.InputError, match="Did you mean visit"):
        model.predict(customers.rename({"visits": "visit"}))


def test_names_are_never_patterns(customers, model, small_forest):
    odd = {"visits": "^a$", "city": "*", "balance": "a", "member": 'it\'s "a.b" c', "seen": "^.*$"}
    renamed = pl.DataFrame(
        [column.alias(odd.get(column.name, column.name)) for column in customers]
    )
    refitted = mls.fit(renamed, unit="user_id", outcome="spend", learner=small_forest)
    assert refitted.predict(renamed).equals(model.predict(customers))
    assert (
        renamed.lazy().select(refitted.expr()).collect()["score"].equals(model.predict(customers))
    )


def test_a_score_does_not_depend_on_its_batch(customers, model, line):
    for scorer in (model, line):
        scores = scorer.predict(customers)
        singly = [customers.slice(row, 1).select(scorer.expr()).item() for row in range(40)]
        assert singly == scores[:40].to_list()
        many = pl.concat([customers] * 30).lazy().with_columns(scorer.expr())
        for engine in ("in-memory", "streaming"):
            assert many.collect(engine=engine)["score"].equals(pl.concat([scores] * 30))
        assert scorer.predict(customers.clear()).to_list() == []
