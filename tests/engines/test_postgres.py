from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

pytestmark = pytest.mark.xdist_group("postgres")

HISTORY = pl.DataFrame({"id": range(1000)}).with_columns(x=pl.col("id").sqrt(), y=pl.col("id") % 31)


@pytest.fixture
def warehouse(postgres_url):
    with mls.connect(postgres_url) as connected:
        yield connected


def test_values_cross_unchanged(warehouse):
    frame = pl.DataFrame(
        {
            'a "b" %s': [2**53 + 1, None, -1],
            "float": [0.1 + 0.2, float("nan"), float("-inf")],
            "text": ["", None, 'two\r\nlines, "quoted" \\.'],
            "decimal": pl.Series([Decimal("1.10"), None, Decimal(0)], dtype=pl.Decimal(9, 2)),
            "day": [date(1999, 12, 31), None, date(2030, 1, 1)],
            "moment": [datetime(2020, 1, 1, 0, 0, 0, 1, tzinfo=UTC), None, None],
            "time": [time(1, 2, 3), None, None],
            "wait": [timedelta(days=3, microseconds=1), None, None],
            "bytes": [b"\x00\xff", None, b""],
        }
    )
    create_table(warehouse, "kinds", frame)
    assert_frame_equal(warehouse.sql("select * from kinds"), frame, check_exact=True)


def test_scoring_streams_in_batches_and_leaves_only_the_plan(warehouse, monkeypatch):
    model, sizes = mls.fit(HISTORY, unit="id", outcome="y", learner="forest"), []
    expected = mls.assign(HISTORY, unit="id", seed=1, score=model)
    score = model.score_columns
    monkeypatch.setattr("mlstrat_sql.engines.postgres.CELLS_PER_BATCH", 600)
    monkeypatch.setattr(
        model, "score_columns", lambda columns: sizes.append(len(columns[0])) or score(columns)
    )

    plan = mls.assign(create_table(warehouse, "cohort", HISTORY), unit="id", seed=1, score=model)
    assert sizes == [300, 300, 300, 100]
    assert_frame_equal(plan.to_polars().sort("id"), expected)
    temporary = warehouse.sql(
        "select relname::text from pg_class where relpersistence = 't' and relkind = 'r'"
    )
    assert temporary["relname"].to_list() == [plan.get_name()]


def test_text_stays_text_under_the_old_rule_for_backslashes(warehouse):
    warehouse.sql("set standard_conforming_strings = off")
    arguments = {"unit": "id", "seed": "\\'; --", "score": "x", "arms": ["a\\", "'b"]}
    plan = mls.assign(create_table(warehouse, "cohort", HISTORY), **arguments)
    assert_frame_equal(plan.to_polars().sort("id"), mls.assign(HISTORY, **arguments))


def test_uuids_and_enums(warehouse):
    warehouse.sql(
        "create type size as enum ('s', 'l');"
        "create table cohort as select md5(n::text)::uuid as id, n::numeric / 7 as score,"
        " (case when n % 3 = 0 then 's' else 'l' end)::size as size "
        "from generate_series(1, 50) as n"
    )
    plan = mls.assign(warehouse.table("cohort"), unit="id", seed=1, within="size")
    expected = mls.assign(warehouse.sql("select * from cohort"), unit="id", seed=1, within="size")
    assert_frame_equal(
        warehouse.sql(f"select * from {plan.get_name()}"), expected, check_row_order=False
    )


def test_arrays_can_be_read(warehouse):
    assert warehouse.sql("select array[1, 2] as a, array['x'] as b").row(0) == ([1, 2], ["x"])


@pytest.mark.parametrize(("width", "cause"), [(1598, "at most 16"), (1016, "row is too big")])
def test_too_many_columns_are_refused(warehouse, width, cause):
    kind = "float8" if width < 1500 else "bool"
    columns = ", ".join(f"1::{kind} as x{number}" for number in range(width))
    warehouse.sql(f"create table wide as select generate_series(1, 8) as id, {columns}")
    with pytest.raises(mls.InputError, match=f"too large for PostgreSQL: .*{cause}"):
        mls.assign(warehouse.table("wide"), unit="id", seed=1, score=None)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"note": "a\0b"}, "note holds a NUL"), ({"x" * 63 + "a": 1, "x" * 63 + "b": 2}, "63 bytes")],
)
def test_what_cannot_be_stored_is_refused(warehouse, columns, cause):
    with pytest.raises(mls.InputError, match=cause):
        warehouse.design("a", cohort=pl.DataFrame({"id": [1], **columns}), unit="id", score=None)


@pytest.mark.parametrize(
    ("metrics", "options"), [(200, {"covariates": "x1"}), (100, {"missing": "attrition"})]
)
def test_many_metrics_fit_in_its_rows(warehouse, metrics, options):
    columns = {f"y{m}": pl.col("y") + m * pl.col("x2") for m in range(metrics)}
    frame = experiment([(2, 2)] * 10).with_columns(**columns)
    study = {"unit": "id", "metrics": list(columns), **options}
    result = mls.analyze(create_table(warehouse, "results", frame), **study)
    assert_frame_equal(result, mls.analyze(frame, **study), rel_tol=1e-9)
