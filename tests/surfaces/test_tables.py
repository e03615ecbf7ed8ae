import logging
from concurrent.futures import ThreadPoolExecutor

import duckdb
import ibis
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

RESULTS = experiment([(2, 2)] * 30).with_columns(
    pl.col("id") + 2**60, kind=pl.col("block").mod(3).cast(str)
)
COHORT = RESULTS.select("id", "x1", "kind")
FIT = {"unit": "id", "outcome": "y", "covariates": ["x1", "kind"], "learner": "ridge"}


def in_duckdb(frame):
    connection = duckdb.connect()
    connection.execute("CREATE TABLE rows AS FROM frame")
    return connection


def as_file(suffix, write):
    def save(frame, folder):
        write(frame, path := folder / f"rows [1]{suffix}")
        return path

    return save


KINDS = {
    "polars": (lambda frame, _: frame, pl.DataFrame, lambda table: table),
    "lazy": (lambda frame, _: frame.lazy(), pl.LazyFrame, pl.LazyFrame.collect),
    "pandas": (lambda frame, _: frame.to_pandas(), pd.DataFrame, pl.from_pandas),
    "arrow": (lambda frame, _: frame.to_arrow(), pa.Table, pl.from_arrow),
    "relation": (
        lambda frame, _: in_duckdb(frame).table("rows"),
        duckdb.DuckDBPyRelation,
        lambda t: t.pl(),
    ),
    "ibis": (
        lambda frame, _: mls.connect(in_duckdb(frame)).table("rows"),
        ibis.Table,
        lambda t: t.to_polars(),
    ),
    "memtable": (
        lambda frame, _: ibis.memtable(frame),
        ibis.Table,
        lambda table: table.to_polars(),
    ),
    "parquet": (as_file(".parquet", pl.DataFrame.write_parquet), pl.DataFrame, lambda table: table),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_results(kind, tmp_path):
    make, returned, to_polars = KINDS[kind]
    model = mls.fit(make(RESULTS, tmp_path), **FIT)
    for score in (model, "x1"):
        plan = mls.assign(make(COHORT, tmp_path), unit="id", seed=1, score=score, within="kind")
        expected = mls.assign(
            COHORT,
            unit="id",
            seed=1,
            score=mls.fit(RESULTS, **FIT) if score is model else score,
            within="kind",
        )
        assert isinstance(plan, returned)
        assert_frame_equal(
            to_polars(plan), expected, check_row_order=kind not in ("relation", "ibis", "memtable")
        )
    for operation in (mls.analyze, mls.randomization_test):
        arguments = {"unit": "id", "metrics": "y", "score": "score"}
        assert_frame_equal(
            operation(make(RESULTS, tmp_path), **arguments), operation(RESULTS, **arguments)
        )
    with pytest.raises(mls.InputError, match=r"^id repeats in 120 of 240 rows .* first\.$"):
        mls.assign(make(pl.concat([COHORT, COHORT]), tmp_path), unit="id", seed=1, score=model)


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "07", "70"],
        ["0x64", "100", "0x1", "2"],
        ["'t Hart", "a", "Jones'", "#1"],
        [str(10**20 + step) for step in range(4)],
    ],
)
def test_ids_in_a_csv_file_stay_apart(ids, tmp_path):
    frame = pl.DataFrame({"id": ids, "score": [1.5, 2, 3, 4]})
    path = as_file(".csv", pl.DataFrame.write_csv)(frame, tmp_path)
    assert_frame_equal(
        mls.assign(str(path), unit="id", seed=1), mls.assign(frame, unit="id", seed=1)
    )


def test_a_csv_file_as_people_save_it_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "saved.csv"
    path.write_bytes('\ufeffid; score\r\n a ; 1.5\n;\r\n  \r\n"b\n \nc"; 2 \r\n'.encode())
    clean = pl.DataFrame({"id": ["a", "b\n \nc"], "score": [1.5, 2]})
    assert_frame_equal(mls.assign(path, unit="id", seed=1), mls.assign(clean, unit="id", seed=1))
    path.write_bytes("id,score\né,1\n".encode("cp1252"))
    with pytest.raises(mls.InputError, match="not UTF-8"):
        mls.assign(path, unit="id", seed=1)


def test_a_late_fraction_in_a_csv_file_is_not_rounded(tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("id,score\n" + "".join(f"{i},1\n" for i in range(40_000)) + "-1,1.5\n")
    assert mls.assign(path, unit="id", seed=1)["score"][-1] == 1.5


def test_uuids_and_the_widest_integers_keep_their_arms():
    warehouse = mls.connect()
    for ids in ("md5(range::varchar)::uuid", "md5_number(range::varchar)"):
        rows = warehouse.sql(
            f"CREATE OR REPLACE TABLE t AS SELECT {ids} AS id, range "
            f"AS score FROM range(40); FROM t"
        )
        as_text = warehouse.sql("SELECT id::varchar AS id, score FROM t")
        assert rows["id"].cast(str).equals(as_text["id"])
        expected = mls.assign(as_text, unit="id", seed=1)["arm"].to_list()
        assert mls.assign(rows, unit="id", seed=1)["arm"].to_list() == expected
    uuids = warehouse.connection.sql(
        "SELECT md5(range::varchar)::uuid AS id, range AS score FROM range(40)"
    )
    expected = mls.assign(uuids.pl(), unit="id", seed=1)["arm"].to_list()
    assert mls.assign(uuids.df(), unit="id", seed=1)["arm"].tolist() == expected


def test_arms_are_spelled_as_the_analysis_spells_its_control():
    for arms in ([False, True], {0.0: 1, 0.5: 1}, pl.Series(["a", "b"])):
        plan = mls.assign(COHORT, unit="id", seed=1, score="x1", arms=arms)
        assert (
            mls.analyze(plan, unit="id", metrics="x1", control=next(iter(arms)))["n"].item() == 60
        )
    for arms in (pd.Series({"a": 9, "b": 1}), ["a", None]):
        with pytest.raises(mls.InputError):
            mls.assign(COHORT, unit="id", seed=1, score="x1", arms=arms)


def test_a_frame_keeps_its_types_order_and_index():
    frame = COHORT.with_columns(
        pl.col("kind").cast(pl.Enum(["2", "1", "0"])), nested=pl.struct("x1")
    )
    plan = mls.assign(frame, unit="id", seed=1, score="x1", within="kind")
    assert_frame_equal(plan[frame.columns], frame)
    indexed = COHORT.to_pandas().set_axis([5] * 60 + list(range(60, 0, -1)))
    result = mls.assign(indexed, unit="id", seed=1, score="x1", within="kind")
    assert result.index.equals(indexed.index)
    assert result["arm"].tolist() == plan["arm"].to_list()
    assert "arm" not in indexed


def test_a_plan_in_the_warehouse_does_not_move_when_its_cohort_grows():
    warehouse = mls.connect(in_duckdb(COHORT))
    plan = mls.assign(warehouse.table("rows"), unit="id", seed=1, score="x1")
    before = plan.to_polars()
    warehouse.sql("INSERT INTO rows SELECT id + 1000, x1 + 0.01, kind FROM rows")
    assert_frame_equal(plan.to_polars(), before, check_row_order=False)
    assert plan.join(warehouse.table("rows"), "id").count().execute() == 120


def test_an_analysis_leaves_nothing_in_the_warehouse():
    connection = in_duckdb(RESULTS)
    mls.analyze(connection.table("rows"), unit="id", metrics="y")
    with pytest.raises(mls.InputError):
        mls.analyze(connection.table("rows"), unit="block", metrics="y")
    assert connection.sql("SHOW TABLES").fetchall() == [("rows",)]


def test_wrapping_a_connection_keeps_its_settings():
    connection = in_duckdb(COHORT)
    connection.execute("SET TimeZone = 'Asia/Tokyo'")
    with (
        mls.connect(connection) as warehouse,
        pytest.raises(mls.InputError, match="Did you mean rows"),
    ):
        warehouse.table("row")
    assert connection.sql(
        "SELECT current_setting('TimeZone'), count(*) FROM COHORT"
    ).fetchone() == ("Asia/Tokyo", 120)


def test_connect_takes_a_url_or_a_backend(tmp_path):
    with mls.connect(f"duckdb://{tmp_path}/shop.duckdb") as warehouse:
        warehouse.sql("CREATE TABLE users AS SELECT range AS id FROM range(8)")
    backend = ibis.duckdb.connect(tmp_path / "shop.duckdb")
    assert (
        mls.connect(backend)
        .sql("FROM mlstrat_assign('users', unit := 'id', seed := 1, score := NULL)")
        .height
        == 8
    )
    with pytest.raises(mls.InputError, match="Cannot connect to oracle") as refusal:
        mls.connect("oracle://me:secret@localhost/db")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "target",
    [
        "postgresql://me:secret#x@127.0.0.1/db",
        "postgresql:/me:secret@127.0.0.1",
        "dbname=db password=secret",
    ],
)
def test_a_mistyped_address_shows_no_password_and_makes_no_file(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mls.InputError, match="Give a URL") as refusal:
        mls.connect(target)
    assert "secret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_read_only_is_not_ignored():
    with pytest.raises(mls.InputError, match="read_only is for a DuckDB path"):
        mls.connect(duckdb.connect(), read_only=True)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_the_polars_namespace(convert):
    model = convert(RESULTS).mlstrat.fit(**FIT)
    plan = convert(COHORT).with_columns(model.expr()).mlstrat.assign(unit="id", seed=1)
    assert_frame_equal(plan, convert(mls.assign(COHORT, unit="id", seed=1, score=model)))
    for name in ("analyze", "randomization_test"):
        result = getattr(convert(RESULTS).mlstrat, name)(unit="id", metrics="y")
        assert_frame_equal(result, getattr(mls, name)(RESULTS, unit="id", metrics="y"))


def test_threads_do_not_see_each_others_frames():
    def effect(scale):
        return (
            mls.analyze(RESULTS.with_columns(pl.col("y") * scale), unit="id", metrics="y")[
                "effect"
            ].item()
            / scale
        )

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(effect, range(1, 17))) == pytest.approx([effect(1)] * 16)


def test_the_sql_that_runs_is_logged(caplog):
    with caplog.at_level(logging.DEBUG, "mlstrat_sql"):
        result = mls.analyze(RESULTS, unit="id", metrics="y")
    connection = duckdb.connect()
    connection.register("mlstrat_table", RESULTS)
    assert_frame_equal(connection.sql(caplog.messages[-1]).pl(), result)


def test_a_table_s_file_is_not_taken_for_a_database(tmp_path):
    (tmp_path / "plan.csv").write_text("id\n1\n")
    with pytest.raises(mls.InputError, match="is a table, not a database"):
        mls.connect(tmp_path / "plan.csv")
