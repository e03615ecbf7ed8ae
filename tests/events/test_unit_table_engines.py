"""unit_table gives the oracle's bits on every engine, and refuses the same input."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from events.shop import ARGUMENTS, CUTOFF, assert_same, expected, shop
from servers import create_table

import mlstrat_sql as mls

USERS, ORDERS = shop()
WINDOWS = {"lookback": 45, "horizon": 14}


def unit_table(warehouse, users, orders, **arguments):
    engine = warehouse.engine
    with (
        engine.dropping(engine.upload(users)) as units,
        engine.dropping(engine.upload(orders)) as events,
    ):
        return engine.query(engine.render("unit_table", units, events, **ARGUMENTS | arguments))


@pytest.fixture
def set_zone(any_warehouse):
    yield lambda zone: any_warehouse.sql(f"SET TIME ZONE '{zone}'")
    any_warehouse.sql("SET TIME ZONE 'UTC'")


@pytest.mark.parametrize(
    ("zone", "time", "as_of"),
    [
        ("America/New_York", pl.Datetime("us"), pl.Datetime("us", "UTC")),
        ("Europe/Berlin", pl.Datetime("us", "UTC"), pl.Date),
        ("Pacific/Kiritimati", pl.Date, pl.Datetime("us")),
    ],
    ids=str,
)
def test_the_sessions_time_zone_plays_no_part(any_warehouse, set_zone, zone, time, as_of):
    joined = pl.lit(CUTOFF) + pl.duration(hours=pl.col("id") // 20 * 7)
    joined = joined.dt.truncate("1d") if time == pl.Date else joined
    users, orders = USERS.with_columns(joined=joined.cast(as_of)), ORDERS.cast({"at": time})
    set_zone(zone)
    stored = (
        create_table(any_warehouse, "users", users),
        create_table(any_warehouse, "orders", orders),
    )
    if any_warehouse.engine.dialect == "postgres":
        any_warehouse.sql("SET DateStyle = 'SQL, DMY'")
    for given, meant in [("joined", "joined"), ("2020-03-25", CUTOFF)]:
        result = mls.unit_table(*stored, **ARGUMENTS | {"as_of": given}, **WINDOWS)
        oracle = expected(users, orders, meant, **WINDOWS)
        assert_same(mls.tables.open_table(result).frame(oracle.columns), oracle)


@pytest.mark.codegen
def test_values_of_every_numeric_type_and_ids_of_two(any_warehouse):
    random = np.random.default_rng(1)
    long_decimals = [
        Decimal(int(digits)).scaleb(-18) for digits in random.integers(0, 2**62, len(ORDERS))
    ]
    orders = ORDERS.with_columns(
        pl.col("id").cast(pl.Float64),
        pl.Series("exact", long_decimals, pl.Decimal(38, 18)),
        single=pl.col("spend").cast(pl.Float32),
        whole=pl.col("spend").cast(pl.Int64) * 1_000_000_007,
        paid=pl.col("spend") > 0,
        nothing=pl.lit(-0.0),
    )
    values = orders.columns[3:]
    as_of = "2020-03-24T19:00:00-05:00"
    result = unit_table(any_warehouse, USERS, orders, values=values, as_of=as_of, **WINDOWS)
    assert_same(result, expected(USERS, orders, values=values, **WINDOWS))


def test_a_frame_of_units_meets_events_in_the_warehouse(any_warehouse):
    users, orders = (table.cast({"id": pl.String}) for table in (USERS, ORDERS))
    events = create_table(any_warehouse, "orders", orders)
    result = mls.unit_table(users, events, **ARGUMENTS, horizon=14)
    assert result.equals(users.hstack(expected(users, orders, horizon=14).drop("id")))


UNITS = pl.DataFrame({"id": [1, 2], "joined": CUTOFF})
EVENTS = pl.DataFrame({"id": [1, 2], "at": CUTOFF, "spend": 1.0})
BAD_TABLES = {
    "id is NULL in 1 of 2 rows": ({"id": [1, None]}, {}),
    r"id repeats in 1 of 2 rows \(for example 1\)": ({"id": [1, 1]}, {}),
    r"joined is NULL in 1 of 2 rows \(for example at id 2\)": ({"joined": [CUTOFF, None]}, {}),
    "joined is a number, text or another type": ({"joined": ["2020-01-01"] * 2}, {}),
    r"at is NULL in 1 of 2 rows \(for example at id 1\)": ({}, {"at": [None, CUTOFF]}),
    "at is a number, text or another type": ({}, {"at": [20200325] * 2}),
    "spend is text": ({}, {"spend": ["1", "2"]}),
    r"spend is NaN.* 1 of 2 rows \(for example at id 2\)": ({}, {"spend": [1.0, np.nan]}),
    "id is fractional, or too large": ({}, {"id": [1.0, 1e17]}),
    "id is of type number in the units .* but text in the events": ({}, {"id": ["01", "x"]}),
    "horizon of 14 days ends after now for all 2 units": (
        {"joined": [dt.date(2999, 1, 1)] * 2},
        {},
    ),
}


@pytest.mark.parametrize("message", BAD_TABLES)
@pytest.mark.codegen
def test_bad_tables_are_refused(any_warehouse, message):
    users, orders = (
        table.with_columns(pl.Series(*column) for column in changes.items())
        for table, changes in zip((UNITS, EVENTS), BAD_TABLES[message], strict=True)
    )
    with pytest.raises(mls.InputError, match=message):
        unit_table(any_warehouse, users, orders, as_of="joined", **WINDOWS)


def test_a_taken_name_is_refused(any_warehouse):
    users = create_table(any_warehouse, "users", UNITS.with_columns(Spend_Pre=0))
    with pytest.raises(mls.InputError, match="Spend_Pre is already a column of the units"):
        mls.unit_table(users, EVENTS, **ARGUMENTS, lookback=7)


@pytest.mark.parametrize(
    ("units", "time", "message"),
    [
        ("FROM range(2) AS t(id) WHERE false", "now()", "has no rows"),
        ("SELECT 1 AS id, 0 AS events", "now()", "events is already a column of the units"),
        ("SELECT 1 AS id", "DATE 'infinity'", "at is infinite"),
        ("SELECT 1 AS id", "'2020-03-25'", "at is a number, text"),
    ],
)
def test_the_guard_stops_a_query_that_only_counts(plain_sql, units, time, message):
    connection = plain_sql.connection
    connection.execute(f"CREATE TEMP TABLE a AS {units}")
    connection.execute(f'CREATE TEMP TABLE b AS SELECT 1 AS id, {time} AS "at", 1 AS spend')
    query = mls.to_sql("unit_table", "a", "b", **ARGUMENTS, horizon=1)
    with pytest.raises(Exception, match=f"mlstrat: .*{message}"):
        connection.execute(f"SELECT count(*) FROM ({query})")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lookback": None}, "Give lookback"),
        ({"lookback": 0}, "lookback must be a whole number"),
        ({"horizon": 1.5}, "horizon must be a whole number"),
        ({"as_of": None}, "as_of must be a date"),
        ({"as_of": "03/04/2020"}, "no column 03/04/2020.* written 2026-03-01"),
        ({"as_of": "2020-02-30"}, "as_of is not on the calendar"),
        ({"through": "yesterday"}, "through must be a date"),
        ({"through": "2020-13-01"}, "through is not on the calendar"),
        ({"values": "events"}, "two columns named events_pre"),
        ({"time": "joined"}, "no column joined.* table of events"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(mls.InputError, match=message):
        mls.unit_table(
            UNITS, EVENTS.with_columns(events=1), **ARGUMENTS | {"lookback": 7} | arguments
        )


def test_dated_events_need_a_cutoff_at_midnight(any_warehouse):
    orders = ORDERS.cast({"at": pl.Date})
    with pytest.raises(mls.InputError, match="at is a date, but as_of is not midnight"):
        unit_table(any_warehouse, USERS, orders, as_of="2020-03-25 12:00", lookback=7)


def test_ids_that_are_dates_are_not_matched_with_timestamps(any_warehouse):
    units = pl.select(day=pl.date(2026, 1, 1))
    events = pl.select(day=pl.datetime(2026, 1, 1), at=pl.date(2026, 1, 2))
    tables = create_table(any_warehouse, "days", units), create_table(any_warehouse, "logs", events)
    with pytest.raises(mls.InputError, match=r"date in the units .* but timestamp in the events"):
        mls.unit_table(*tables, unit="day", time="at", as_of="2026-02-01", lookback=90)
