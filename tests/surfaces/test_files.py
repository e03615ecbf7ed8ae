import json
from datetime import UTC, date, datetime, time

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_sql import read_table, write_table

FORMATS = [".csv", ".tsv", ".parquet", ".jsonl", ".json", ".xlsx", ".dta"]
CLEAN = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "spend": [1234.5, None, -0.25],
        "day": [date(2026, 1, 31), date(2026, 2, 3), date(2026, 3, 4)],
        "city": ["Zürich", "Paris, TX", "Zürich"],
    }
)
ROWS = '1,1234.5,2026-01-31,Zürich\n2,,2026-02-03,"Paris, TX"\n3,-0.25,2026-03-04,Zürich\n'
CSV = f"id,spend,day,city\n{ROWS}"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", suffix=".csv"):
        (path := tmp_path / f"rows [1]{suffix}").write_bytes(text.encode(encoding))
        return path

    return save


def arms(table):
    return mls.assign(table, unit="id", seed=1, score=None)["arm"].to_list()


def with_dates(*days):
    text = CSV
    for iso, day in zip(CLEAN["day"].cast(str), days, strict=True):
        text = text.replace(iso, day)
    return text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        f"Spend by user\nExported,2026-04-01\n\n{CSV}",
        f"Spend by user,,,\n,,,\nwho,,what,\n{CSV},,,\n  \n",
        f" id , spend,day ,city\n\n{ROWS}".replace(',"Paris, TX"', ', "Paris, TX" '),
        CSV.replace("\n", ",\n"),
        CSV.replace("\n3", "\nid,spend,day,city\n3"),
        *(CSV.replace(",,", f",{marker},") for marker in ("NA", "#N/A", "NULL", ".", "nan")),
        CSV.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
        CSV.replace("-0.25", "\u22122.5E-1"),
        "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1, 2], CSV.splitlines(), strict=True)),
        "sep=;\nid;spend;day;city\n1;1.234,5;31.01.2026;Zürich\n2;;03.02.2026;Paris, TX\n"
        "3;-0,25;04.03.2026;Zürich",
        with_dates("31/01/2026", "03/02/2026", "04/03/2026"),
        with_dates("1/31/26", "2/3/26", "3/4/26"),
        with_dates("31 Jan 2026", '"February 3, 2026"', "04mar2026"),
        with_dates("2026/01/31", "3-Feb-26", "2026-3-4"),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved, text):
    assert_frame_equal(read_table(saved(text)), CLEAN)


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        ("x;y\n1.234;a\n5;b", "x is '1.234' in row 2.*--decimal", {"decimal": ","}, [1234, 5]),
        ("x;y\n1,234;a\n5;b", "--decimal", {"decimal": ","}, [1.234, 5]),
        ('x,y\n"1,234",a\n5,b', "--decimal", {"decimal": "."}, [1234, 5]),
        ('x,y\n"1,2",a\n5,b', "--text x", {"text": "X"}, ["1,2", "5"]),
        ("x\n01/02/2026", "--date-order", {"date_order": "mdy"}, [date(2026, 1, 2)]),
        ("x\n1\n2.5\nlost", "'lost' in row 4, but is a number", {"na": "lost"}, [1, 2.5, None]),
        ("x\n1\n2\n3+", "--text x", {"text": ["x"]}, ["1", "2", "3+"]),
        ("x\n2026-02-30\n2026-02-03", "a date", {"skip_rows": 2}, [date(2026, 2, 3)]),
        ("x\n12e3\n45", "a number or a code", {"decimal": "."}, [12000, 45]),
        ("x\n1.23457E+11\n45", "has rounded", {"decimal": "."}, [123457000000, 45]),
        ("x,y\na,1\nb,2\nTotal,3", "Row 4.*--skip-rows -1", {"skip_rows": -1}, ["a", "b"]),
        ("x,y\na,1\nb,2\nTotal,3", "--text x", {"text": "x"}, ["a", "b", "Total"]),
        ("x,y\n1,1\n2,2\n\nSource: CRM,", "a note", {"skip_rows": [-1]}, [1, 2]),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "Row 4 has 2 fields", {"skip_rows": 4}, [1, 4]),
        ("x,y,z\n1,2,\n4,5,\n7,8,5,", "Row 4 has 4 fields", {"skip_rows": 4}, [1, 4]),
        ("1,2\nx,y\n3,4", "--header-row", {"header_row": 2}, [3]),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_option_that_settles_it(
    saved, text, message, options, values
):
    with pytest.raises(mls.InputError, match=message):
        read_table(saved(text))
    assert read_table(saved(text), **options)["x"].to_list() == values


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(saved, encoding):
    with pytest.raises(mls.InputError, match=r"not UTF-8.*--encoding"):
        read_table(saved(CSV, encoding))
    assert_frame_equal(read_table(saved(CSV, encoding), encoding=encoding), CLEAN)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ('x,y\n1,"a\n2,b\n3,c', ".csv", "quote in row 2"),
        ("x,x\n1,2", ".csv", "2 columns named x"),
        ("\n", ".csv", "empty"),
        ('{"x": 1}\n{"x": ', ".jsonl", "Line 2 is not JSON"),
        ('{"x": 1}\n{"x": 2}\n{"x": "two"}', ".jsonl", "'two' in row 3"),
        ("x\n1", ".xls", "not a known kind"),
        *((text, s, "damaged") for s in (".xlsx", ".dta", ".parquet") for text in ("", CSV)),
    ],
)
def test_a_broken_file_is_refused(saved, text, suffix, message):
    with pytest.raises(mls.InputError, match=message):
        read_table(saved(text, suffix=suffix))


def test_a_title_that_passes_for_the_header_is_pointed_out(saved):
    with pytest.raises(mls.InputError, match=r"Choose from: Made by, Ann.*--header-row 3"):
        arms(saved("Made by,Ann\n\nid,x\n1,2\n3,4"))


def test_other_columns_show_which_mark_is_decimal(saved):
    assert read_table(saved("x;y\n1.234;0,5"))["x"].item() == 1234
    assert read_table(saved("x;y\n1.234;0.5"))["x"].item() == 1.234
    assert read_table(saved("x,y\n1.234,a"))["x"].item() == 1.234


def test_times_and_zones(saved):
    text = (
        "local,zoned,clock,share\n1/31/2026 12:05 AM,2026-01-31T09:30:00.25+01:00,09:30,12.5%\n"
        "2/1/2026 1:05:09 PM,2026-01-31 09:30:00-05,,50%"
    )
    assert read_table(saved(text)).to_dict(as_series=False) == {
        "local": [datetime(2026, 1, 31, 0, 5), datetime(2026, 2, 1, 13, 5, 9)],
        "zoned": [
            datetime(2026, 1, 31, 8, 30, 0, 250_000, UTC),
            datetime(2026, 1, 31, 14, 30, tzinfo=UTC),
        ],
        "clock": [time(9, 30), None],
        "share": [0.125, 0.5],
    }


def test_na_is_missing_in_text_but_not_among_country_codes(saved):
    table = read_table(saved("plan,country\nfree,NO\nNA,NA\nfree,NO\nplus,SE"))
    assert table.row(1) == (None, "NA")


def test_an_arm_that_is_typed_two_ways_is_refused(saved):
    text = experiment([(2, 2)] * 5).write_csv().replace("control", "Control", 1)
    with pytest.raises(mls.InputError, match="arm has both 'Control' and 'control'"):
        mls.analyze(saved(text), unit="id", metrics="y")


@pytest.mark.parametrize(
    ("operation", "method"),
    [(mls.analyze, {}), (mls.analyze, {"method": "lasso"}), (mls.randomization_test, {})],
)
def test_arms_are_read_as_carefully_beside_a_text_covariate(saved, operation, method):
    rows = experiment([(2, 2)] * 40).with_columns(town=pl.Series(["Ely", "Rye"] * 80))
    path = saved(rows.write_csv().replace("control", "Control", 1))
    with pytest.raises(mls.InputError, match="arm has both 'Control' and 'control'"):
        operation(path, unit="id", metrics="y", covariates="town", **method)


def test_segments_that_are_one_number_stay_apart_beside_a_text_covariate(saved):
    versions, towns = ["1.1"] * 80 + ["1.10"] * 80, ["Ely", "Rye"] * 80
    rows = experiment([(2, 2)] * 40).with_columns(app=pl.Series(versions), town=pl.Series(towns))
    path = saved(rows.write_csv())
    result = mls.analyze(path, unit="id", metrics="y", covariates="town", by="app")
    assert result["segment"].to_list() == [None, "1.1", "1.10"]


def test_an_interval_is_refused_in_parquet_and_read_from_arrow(tmp_path):
    rows = duckdb.sql("SELECT range AS id, to_days(range::INT) AS wait FROM range(4)")
    rows.write_parquet(str(path := tmp_path / "rows.parquet"))
    with pytest.raises(mls.InputError, match="wait is an INTERVAL"):
        read_table(path)
    plan = mls.assign(rows.to_arrow_table(), unit="id", seed=1, score=None, match="wait")
    assert plan.num_rows == 4


def test_an_accent_that_is_stored_two_ways_is_one_arm(saved):
    text = experiment([(2, 2)] * 5).write_csv().replace("treatment", "trait\u00e9")
    result = mls.analyze(saved(text.replace("\u00e9", "e\u0301", 1)), unit="id", metrics="y")
    assert result.select("arm", "n").rows() == [("trait\u00e9", 10)]


def test_yes_and_no_are_a_metric_or_the_names_of_arms(saved):
    clean = experiment([(2, 2)] * 5).with_columns(y=pl.col("y") > pl.col("y").median())
    text = clean.write_csv()
    for old, new in {"true": "Yes", "false": "no", "control": "No", "treatment": "Yes"}.items():
        text = text.replace(old, new)
    result = mls.analyze(saved(text), unit="id", metrics="y", control="No")
    expected = mls.analyze(clean, unit="id", metrics="y")
    assert_frame_equal(result, expected.with_columns(arm=pl.lit("Yes")))


def test_events_find_their_units_when_only_one_file_has_text_ids(saved):
    def counts(events):
        units, events = saved("who\n007\nA7\n12"), saved(f"who,at\n{events}", suffix=".txt")
        table = mls.unit_table(
            units, events, unit="who", time="at", as_of="2026-02-01", lookback=60
        )
        return table["events_pre"].to_list()

    assert counts("12,2026-01-02") == [0, 0, 1]
    with pytest.raises(mls.InputError, match="has 7 where the other table has 007"):
        counts("12,2026-01-02\n7,2026-01-02")


def test_a_thousands_point_is_not_passed_on_to_become_a_decimal_one(saved):
    with pytest.raises(mls.InputError, match="--decimal"):
        arms(saved("id;x\n1;1.234\n2;900"))


def test_a_doubt_stops_only_the_calls_that_use_its_column(saved):
    path = saved("id,y,x\n" + "".join(f"{n},{n % 7},{n}\n" for n in range(20)) + "20,1,lost\n")
    with pytest.warns(UserWarning, match="x is kept as text"):
        assert mls.assign(path, unit="id", seed=1, score="y")["x"][-1] == "lost"
    events = pl.DataFrame({"id": [1], "at": [date(2026, 1, 2)]})
    with pytest.raises(mls.InputError, match="x is 'lost'"):
        mls.unit_table(path, events, unit="id", time="at", as_of="2026-02-01", lookback=60)
    with pytest.raises(mls.InputError, match="x is 'lost' in row 22"):
        mls.fit(path, unit="id", outcome="y", learner="ols")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "ids",
    [
        [f"{n:03}" for n in range(12)] + ["7"],
        [str(10**20 + n) for n in range(12)],
        [2**62 + n for n in range(12)],
        [2**40 + n for n in range(12)],
        [f"+47123456{n}" for n in range(12)],
        [f"1.{n}" for n in range(1, 13)],
        [f"{n}e3" for n in range(1, 13)],
        [*map(str, range(12)), "A7"],
        [date(2026, 1, n) for n in range(1, 13)],
        ["NA", "NULL", "=1+1", "'=2", "@x(1)", "-Nx3", "true", 'a"b', "a,b;c", "x\ny", "é", "#N/A"],
    ],
    ids=lambda ids: str(ids[-1]),
)
def test_an_id_keeps_its_arm_and_its_spelling_in_every_format(tmp_path, suffix, ids):
    cohort = pl.DataFrame({"id": ids, "x": 1.5})
    write_table(cohort, path := tmp_path / f"cohort{suffix}")
    plan = mls.assign(path, unit="id", seed=1, score=None)
    assert plan["id"].cast(str).to_list() == cohort["id"].cast(str).to_list()
    assert plan["arm"].to_list() == arms(cohort)


def test_ids_that_other_programs_respell(saved, tmp_path):
    ids = pl.DataFrame({"id": range(99_995, 100_007)})
    from_r = ids.write_csv().replace("100000", "1e+05")
    assert arms(saved(from_r)) == arms(saved(ids.cast(float).write_csv())) == arms(ids)
    with pytest.raises(mls.InputError, match="could be an id as it stands or stand for 100001"):
        arms(saved(from_r.replace("100001", "100 001")))

    uuids = duckdb.sql("SELECT md5(range::varchar)::uuid AS id FROM range(12)")
    uuids.write_parquet(str(path := tmp_path / "uuids.parquet"))
    assert arms(path) == arms(uuids.pl())


@pytest.mark.parametrize("suffix", FORMATS)
def test_values_survive_being_written_and_read(tmp_path, suffix):
    frame = CLEAN.with_columns(
        score=pl.Series([0.1 + 0.2, 1 / 3, 1e-300]),
        at=pl.Series([datetime(2026, 1, 31, 9, 30, 5), None, datetime(2026, 2, 1)]),
        app=pl.Series([True, None, False]),
    )
    write_table(frame, path := tmp_path / f"rows{suffix}")
    expected = frame.cast({"app": pl.Int64}) if suffix == ".dta" else frame
    assert_frame_equal(read_table(path), expected, check_exact=True)


def test_text_written_for_a_spreadsheet_stays_text(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2+cmd|x!A0", "007", "+4712345678"]
    frame = pl.DataFrame({"=name": texts})
    write_table(frame, tmp_path / "a.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *texts]]
    write_table(frame, tmp_path / "a.csv")
    lines = ["'=name", "'=1+1", "'@SUM(A1)", "'-2+cmd|x!A0", "007", "+4712345678"]
    assert (tmp_path / "a.csv").read_text().splitlines() == lines


def test_json_keeps_infinite_limits(tmp_path):
    frame = pl.DataFrame({"limit": [float("-inf"), 1.5, None]})
    write_table(frame, path := tmp_path / "a.json")
    assert [row["limit"] for row in json.loads(path.read_text())] == ["-Infinity", 1.5, None]
    assert_frame_equal(read_table(path), frame)


def test_a_refused_write_leaves_what_was_there(tmp_path):
    write_table(CLEAN, path := tmp_path / "plan.dta")
    with pytest.raises(mls.InputError, match="already exists"):
        write_table(CLEAN[:1], path)
    with pytest.raises(mls.InputError, match="cannot name a variable my id"):
        write_table(CLEAN.rename({"id": "my id"}), path, overwrite=True)
    with pytest.raises(mls.InputError, match="a cell cannot hold"):
        write_table(pl.DataFrame({"note": ["x" * 40_000]}), tmp_path / "long.xlsx")
    assert list(tmp_path.iterdir()) == [path]
    assert_frame_equal(read_table(path), CLEAN)
    path.chmod(0o600)
    write_table(CLEAN[:1], path, overwrite=True)
    assert (read_table(path).height, path.stat().st_mode & 0o777) == (1, 0o600)


def test_a_workbook_as_people_keep_it(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    rows = [["id", "spend", "big", "ratio"], [7, 1.234, 2**60, 1], [12, "2.5", 5, "#DIV/0!"]]
    for row in (["Survey"], [], *rows):
        sheet.append([None, *row])
    sheet["B4"].number_format = sheet["B5"].number_format = "000"
    workbook.create_sheet("Notes").append(["Ask Ann"])
    workbook.copy_worksheet(sheet).title = "Old"
    workbook.save(path := tmp_path / "survey.xlsx")
    for options, message in [
        ({}, "sheets Sheet, Old.*--sheet"),
        ({"sheet": "Sheet"}, "big is .* a spreadsheet has rounded"),
        ({"sheet": "Sheet", "decimal": ","}, "ratio is '#DIV/0!' in row 5"),
    ]:
        with pytest.raises(mls.InputError, match=message):
            read_table(path, **options)
    table = read_table(path, sheet="Sheet", text="big", na="#DIV/0!")
    assert table.drop("big").rows() == [("007", 1.234, 1), ("012", 2.5, None)]


def test_stata_value_labels(tmp_path):
    clean = experiment([(2, 2)] * 10).with_columns(
        bought=(pl.col("y") > pl.col("y").median()).cast(int), mood=pl.col("id") % 2 + 1
    )
    coded = clean.with_columns(arm=(pl.col("arm") != "control").cast(int), age=pl.col("id") + 90)
    labels = {
        "arm": {0: "control", 1: "treatment"},
        "bought": {0: "No", 1: "Yes"},
        "mood": {1: "Good", 2: "Bad"},
        "age": {99: "Refused"},
    }
    pd.DataFrame.to_stata(
        coded.to_pandas(), path := tmp_path / "a.dta", write_index=False, value_labels=labels
    )
    expected = mls.analyze(clean, unit="id", metrics="bought")
    assert_frame_equal(mls.analyze(path, unit="id", metrics="bought"), expected)
    by_code = mls.analyze(path, unit="id", metrics="bought", control=0)
    assert by_code["effect"].item() == pytest.approx(expected["effect"].item())
    for metric, message in [("mood", "--codes mood"), ("age", "99 for 'Refused'")]:
        with pytest.raises(mls.InputError, match=message):
            mls.analyze(path, unit="id", metrics=metric)
    table = read_table(path, codes="mood", na="Refused")
    assert table["mood"].equals(clean["mood"])
    assert table["age"].equals(coded["age"].replace(99, None))


def test_a_narrow_german_table_below_a_remark(tmp_path):
    path = tmp_path / "narrow.csv"
    path.write_text("Stand:;1.4.2026\n\nid;kauf\n1;WAHR\n2;FALSCH\n")
    assert mls.read_table(path).to_dict(as_series=False) == {"id": [1, 2], "kauf": [True, False]}


@pytest.mark.parametrize("stray", ["unknown", "5"])
def test_a_stray_value_among_percentages_is_reported(tmp_path, stray):
    path = tmp_path / "shares.csv"
    path.write_text(f"id,share\n1,12%\n2,{stray}\n3,5%\n4,\n")
    with pytest.raises(mls.InputError, match=f"share is '{stray}' in row 3"):
        mls.read_table(path)
    assert mls.read_table(path, na=stray)["share"].to_list() == [0.12, None, 0.05, None]


def test_ids_with_the_outline_of_a_date_stay_text(tmp_path):
    ids = ["user-123", "market-2020", "123-45-6789", "may-be"]
    (path := tmp_path / "t.csv").write_text("\n".join(["name,x", *(f"{i},1" for i in ids)]))
    assert mls.read_table(path)["name"].to_list() == ids


def test_json_keys_may_come_and_go_between_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("mlstrat_sql.files.json_records.BATCH_ROWS", 2)
    (path := tmp_path / "t.jsonl").write_text('{"a": 1}\n{}\n\n{}\n{}\n{"b": "x", "a": 2}\n')
    assert mls.read_table(path).rows() == [(1, None), *[(None, None)] * 3, (2, "x")]
