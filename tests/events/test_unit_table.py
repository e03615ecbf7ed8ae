import datetime as dt
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
import pytest
from events.shop import ARGUMENTS, CUTOFF, DAY, assert_same, expected, shop
from plain_sql import as_sql

import mlstrat_sql as mls

USERS, ORDERS = shop()
WINDOWS = {"lookback": 45, "horizon": 14}
ORACLE = expected(USERS, ORDERS, **WINDOWS)


@pytest.mark.parametrize(
    "windows", [WINDOWS, {"lookback": 7}, {"lookback": 365}, {"horizon": 1}], ids=str
)
def test_totals_match_the_oracle_and_units_keep_their_columns_and_order(windows):
    result = USERS.mlstrat.unit_table(ORDERS, **ARGUMENTS, **windows)
    oracle = expected(USERS, ORDERS, **windows)
    assert result.equals(USERS.hstack(oracle.drop("id")))


def test_nothing_from_the_cutoff_on_reaches_a_feature():
    later = pl.col("at") >= CUTOFF
    poisoned = ORDERS.with_columns(spend=pl.when(later).then(np.nan).otherwise("spend"))
    for orders in (poisoned, ORDERS.filter(~later)):
        result = mls.unit_table(USERS, orders, **ARGUMENTS, lookback=45)
        assert_same(result, ORACLE.drop("events", "spend"))


def test_sums_do_not_depend_on_row_order_or_threads():
    users, orders = shop(users=5, orders=300_000)
    first, second = (
        mls.unit_table(
            users, orders.sample(fraction=1, shuffle=True, seed=seed), **ARGUMENTS, **WINDOWS
        )
        for seed in range(2)
    )
    assert first.equals(second)


def test_without_events_everything_is_zero_and_recency_is_the_lookback():
    result = mls.unit_table(USERS, ORDERS.clear(), **ARGUMENTS, lookback=5, horizon=5)
    assert result.drop("id", "plan").unique().rows() == [(0, 0.0, 5.0, 0, 0.0)]


@pytest.mark.parametrize(
    "as_of",
    [
        CUTOFF,
        CUTOFF.date(),
        np.datetime64("2020-03-25T00:00:00.000000000"),
        dt.datetime(2020, 3, 24, 20, tzinfo=ZoneInfo("America/New_York")),
        "2020-03-25 00:00",
        "2020-03-25T00:00:00.000Z",
        "2020-03-25 05:30:00+0530",
    ],
    ids=str,
)
def test_every_spelling_of_a_moment_is_the_same_cutoff(as_of):
    assert_same(mls.unit_table(USERS, ORDERS, **ARGUMENTS | {"as_of": as_of}, **WINDOWS), ORACLE)


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_times_of_any_precision(unit):
    orders = ORDERS.cast({"at": pl.Datetime(unit)})
    if unit == "ns":  # Short of the next microsecond, and so still before the cut-off.
        orders = orders.with_columns(pl.col("at") + pl.duration(nanoseconds=999))
    result = mls.unit_table(USERS, orders, **ARGUMENTS, **WINDOWS)
    oracle = expected(USERS, orders, **WINDOWS)
    assert_same(result.drop("recency_pre"), oracle.drop("recency_pre"))


def test_waves_without_a_full_horizon_are_left_out_whole():
    users = USERS.with_columns(assigned_at=pl.lit(CUTOFF) + pl.duration(days=pl.col("id") % 3))
    arguments = ARGUMENTS | {"as_of": "assigned_at", "horizon": 14}
    result = mls.unit_table(users, ORDERS, **arguments, through=CUTOFF + 15 * DAY)
    assert_same(
        result, expected(users.filter(pl.col("id") % 3 < 2), ORDERS, "assigned_at", horizon=14)
    )

    now = dt.datetime.now(dt.UTC)
    recent = pl.DataFrame({"id": [1, 2], "assigned_at": [now - 13.99 * DAY, now - 14.01 * DAY]})
    assert mls.unit_table(recent, ORDERS, **arguments)["id"].to_list() == [2]


def test_a_prefix_lets_a_second_table_of_events_follow():
    first = mls.unit_table(USERS, ORDERS, **ARGUMENTS, lookback=7)
    second = mls.unit_table(first, ORDERS, **ARGUMENTS | {"values": []}, lookback=7, prefix="web_")
    assert second.columns[first.width :] == ["web_events_pre", "web_recency_pre"]
    assert second["web_events_pre"].equals(first["events_pre"])


KINDS = ["polars", "lazy", "pandas", "arrow", "ibis", "relation", "path"]


@pytest.mark.parametrize(
    ("units_kind", "events_kind"),
    [(kind, kind) for kind in KINDS]
    + [("polars", "ibis"), ("pandas", "relation"), ("ibis", "lazy"), ("relation", "arrow")],
)
def test_the_result_is_the_kind_of_table_that_the_units_are(units_kind, events_kind, tmp_path):
    connection = duckdb.connect()

    def as_kind(frame, kind, name):
        frame.write_parquet(path := tmp_path / f"{name}.parquet")
        connection.execute(f"CREATE TABLE {name} AS FROM '{path}'")
        return {
            "polars": lambda: frame,
            "lazy": frame.lazy,
            "pandas": frame.to_pandas,
            "arrow": frame.to_arrow,
            "ibis": lambda: mls.connect(connection).table(name),
            "relation": lambda: connection.table(name),
            "path": lambda: path,
        }[kind]()

    # The tables have the names of steps in the query, which must not hide them.
    units, events = as_kind(USERS, units_kind, "totals"), as_kind(ORDERS, events_kind, "input")
    result = mls.unit_table(units, events, **ARGUMENTS, **WINDOWS)
    assert isinstance(result, pl.DataFrame if units_kind == "path" else type(units))
    assert_same(mls.tables.open_table(result).frame(ORACLE.columns), ORACLE)


@pytest.mark.parametrize(
    "as_of", ["'2020-03-25'", "DATE '2020-03-25'", "TIMESTAMPTZ '2020-03-25 00:00:00Z'", "'joined'"]
)
def test_the_duckdb_macro_needs_no_python(plain_sql, as_of):
    connection = plain_sql.connection
    connection.execute("SET TimeZone = 'Asia/Kolkata'")
    connection.register("units", USERS.with_columns(joined=CUTOFF).to_arrow())
    connection.register("events", ORDERS.to_arrow())
    result = connection.sql(f"""
        FROM mlstrat_unit_table('units', 'events', unit := 'id', "time" := 'at',
            "values" := ['spend'], as_of := {as_of}, lookback := 45, horizon := 14)
    """).pl()
    assert_same(result, ORACLE)


@pytest.mark.parametrize(
    "arguments",
    [
        WINDOWS,
        {"values": ["it's", 'b"'], "as_of": "a column", "lookback": 36500, "prefix": "p "},
        {"values": None, "horizon": 3, "through": "2020-01-01T10:00:00.25+02:00"},
    ],
)
def test_duckdb_writes_the_same_sql_as_jinja(plain_sql, arguments):
    arguments = ARGUMENTS | arguments
    keywords = ", ".join(f'"{name}" := {as_sql(value)}' for name, value in arguments.items())
    written = plain_sql.connection.sql(f"SELECT mlstrat_unit_table_sql('a b', 'c', {keywords})")
    assert written.fetchone()[0].strip() == mls.to_sql("unit_table", "a b", "c", **arguments)


def test_three_dates_give_a_pretest_a_cohort_and_outcomes():
    users, orders = shop(users=200, orders=5000)
    orders = orders.with_columns(spend=pl.col("id").cast(pl.Float64))

    def table(units, as_of, **windows):
        return mls.unit_table(units, orders, **ARGUMENTS | {"as_of": as_of}, **windows)

    pretest = table(users, CUTOFF - 14 * DAY, **WINDOWS)
    model = mls.fit(pretest, unit="id", outcome="spend", learner="ols")
    cohort = table(users, CUTOFF, lookback=45)
    assert model.covariates == cohort.columns[1:]
    plan = mls.assign(cohort, unit="id", score=model, seed="three dates")
    results = table(plan, CUTOFF, horizon=14)
    effects = mls.analyze(
        results, unit="id", metrics="spend", score="score", covariates="spend_pre"
    )
    assert effects["ci_lower"].item() < 0 < effects["ci_upper"].item()
    assert effects["variance_ratio"].item() < 0.8
