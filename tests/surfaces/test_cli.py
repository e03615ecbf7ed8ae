import contextlib
import inspect
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner
from manual_tables import SHOP, shop
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_cli import main
from mlstrat_cli.flags import PLACES, READING

STUDY = "--unit user_id --metrics spend --score score"
FUNCTIONS = {name for name in mls.__all__ if inspect.isfunction(getattr(mls, name))}
OPERATIONS = sorted(FUNCTIONS - {"connect", "read_table", "write_table", "to_sql"})


def program(*arguments, **options):
    command = [Path(sys.executable).with_name("mlstrat"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def mlstrat(line, code=0, **options):
    result = CliRunner(env={"COLUMNS": "80"}).invoke(main, shlex.split(line), **options)
    assert result.exit_code == code, result.output
    return result


def assert_prints(line, expected):
    printed = pl.read_csv(
        io.StringIO(mlstrat(f"{line} --format csv").stdout), schema=expected.schema
    )
    assert_frame_equal(printed, expected)


@pytest.fixture(scope="module")
def given():
    return shop()


@pytest.fixture
def tables(given, tmp_path, monkeypatch):
    """As CSV files in the working directory, and in shop.duckdb."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLSTRAT_DB", raising=False)
    frames, model = given
    model.save("spend.model")
    with duckdb.connect("shop.duckdb") as connection:
        for name, frame in frames.items():
            frame.write_csv(f"{name}.csv")
            connection.execute(f"CREATE TABLE {name} AS FROM frame")
    return frames


@pytest.mark.parametrize("name", [*OPERATIONS, "design"])
def test_the_flags_are_the_python_arguments(name):
    owner = mls.Warehouse if name == "design" else mls
    parameters = dict(inspect.signature(getattr(owner, name)).parameters)
    if parameters.pop("options", None):  # report passes them to analyze.
        parameters = dict(inspect.signature(mls.analyze).parameters) | parameters
    keywords = {key: p for key, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    command = main.commands[name.replace("_", "-")]
    flags = {key: flag for key, flag in command.flags.items() if key not in PLACES | READING}
    if name == "assign":
        del flags["model"]  # Python gives a model as score.
    assert flags.keys() == keywords.keys()
    positions = [p.name for p in command.params if p.param_type_name == "argument"]
    assert positions == [key for key in parameters if key not in (*keywords, "self")]
    for key, flag in flags.items():
        default = keywords[key].default
        assert flag.required == (default is inspect.Parameter.empty or key == "path"), key
        if flag.default is not None:
            assert flag.default == default, key
        else:
            assert flag.required or not default or key in ("arms", "title"), key


def test_the_flags_for_files_are_those_of_read_table():
    keywords = list(inspect.signature(mls.read_table).parameters.values())[1:]
    assert {p.name: p.default or None for p in keywords} == {
        n: f.default for n, f in READING.items()
    }


def test_help_loads_no_numeric_library_and_fits_a_terminal():
    script = """
import sys
from mlstrat_cli import main
for words in [[], *([name] for name in main.commands)]:
    main([*words, "--help"], standalone_mode=False)
assert not {"numpy", "polars", "duckdb", "pyarrow", "mlstrat_sql"} & sys.modules.keys()
"""
    text = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert text.count("Examples:\n  mlstrat ") == len(main.commands)
    assert max(map(len, text.splitlines())) <= 80


def test_the_examples_in_the_help_run(tables):
    mlstrat("design checkout --db shop.duckdb --cohort cohort --unit user_id --model spend.model")
    for name, command in main.commands.items():
        for line in command.examples.replace("\\\n", "").splitlines():
            words = line.strip().removeprefix("mlstrat ")
            # The search among learners, and the demo, are slow and are tested elsewhere.
            if "--outcome " in words and "learner" in command.flags:
                words += " --learner ols"
            if name != "demo":
                mlstrat(words)


def test_from_events_to_an_effect_in_files_as_in_python(tables):
    events = "orders.csv --unit user_id --time ordered_at --values spend --as-of"
    mlstrat(f"unit-table users.csv {events} 2026-02-01 --lookback 90 --horizon 28 -o past.parquet")
    mlstrat(f"unit-table users.csv {events} 2026-03-01 --lookback 90 -o now.dta")
    mlstrat("fit past.parquet --unit user_id --outcome spend --learner ridge -o new.model")
    mlstrat("predict now.dta --model new.model -o scored.jsonl")
    mlstrat("assign scored.jsonl --unit user_id --seed checkout -o plan.xlsx")
    mlstrat(f"unit-table plan.xlsx {events} 2026-03-01 --horizon 28 -o done.csv")
    done = mls.unit_table(tables["plan"], tables["orders"], **SHOP, as_of="2026-03-01", horizon=28)
    expected = mls.analyze(done, unit="user_id", metrics="spend", score="score")
    assert_prints(f"analyze done.csv {STUDY}", expected)


def test_lists_mappings_and_none(tables):
    expected = mls.analyze(
        tables["results"],
        unit="user_id",
        metrics=["spend", "orders", "visits"],
        block=None,
        covariates={"spend": ["spend_pre", "events_pre"], "orders": ["events_pre"]},
        ratios={"basket": ["spend", "orders"]},
        alpha=0.1,
        anytime=True,
        planned_units=800,
    )
    assert_prints(
        "analyze results --db shop.duckdb --unit user_id --metrics 'spend, orders' "
        "--metrics visits --block none --covariates spend=spend_pre,events_pre "
        "--covariates orders=events_pre "
        "--ratios basket=spend/orders --alpha 0.1 --anytime --planned-units 800",
        expected,
    )
    design = {"score": None, "arms": {"old": 3, "new": 1}, "bins": {"spend_pre": 2}}
    assert_prints(
        "assign cohort.csv --unit user_id --seed 007 --score none --arms old=3,new=1 "
        "--bins spend_pre=2",
        mls.assign(tables["cohort"], unit="user_id", seed="007", **design),
    )


def test_tables_fit_a_terminal_and_lose_no_column(tables):
    line = f"analyze results.csv {STUDY} --by country"
    text = mlstrat(line).stdout
    assert max(map(len, text.splitlines())) <= 80
    row = json.loads(mlstrat(f"{line} --format json").stdout)[1]
    assert {name for name, value in row.items() if value} - {"notes"} <= set(text.split())
    shown = next(line for line in text.splitlines() if row["segment"] in line).split()[4]
    assert float(shown) == pytest.approx(row["effect"], rel=0.03)
    odd = mlstrat("""sql :memory: "SELECT '[red]x' || chr(27) AS a, 1e-30::double AS b" """)
    assert odd.stdout.split()[-2:] == ["[red]x\\x1b", "1e-30"]


def test_json_is_valid_and_keeps_an_open_limit(tables):
    printed = mlstrat(f"randomization-test results.csv {STUDY} --alternative less --format json")
    (row,) = json.loads(printed.stdout, parse_constant=pytest.fail)
    assert float(row["ci_lower"]) == float("-inf") < row["ci_upper"]


def test_a_failed_check_has_its_own_exit_code(tables):
    results = tables["results"]
    results.filter((pl.col("arm") == "control") | (pl.col("user_id") > 200)).write_csv("lost.csv")
    failed = mlstrat(f"check lost.csv {STUDY} --format csv", code=3)
    assert "sample_ratio,fail" in failed.stdout
    assert "sample_ratio" in failed.stderr


def test_an_assignment_is_replaced_only_on_request(tables):
    for place, read in [
        ("-o arms.csv", lambda: Path("arms.csv").read_text()),
        ("--into arms", lambda: mlstrat("sql shop.duckdb 'FROM arms ORDER BY 1'").stdout),
    ]:
        line = f"assign scored --db shop.duckdb --unit user_id {place}"
        mlstrat(f"{line} --seed a")
        first = read()
        assert "already exists" in mlstrat(f"{line} --seed b", code=2).stderr
        mlstrat(f"{line} --seed b --overwrite --block-size 3", code=2)
        assert read() == first
        mlstrat(f"{line} --seed b --overwrite")
        assert read() != first


def test_a_model_in_the_database(tables, given):
    line = "fit history --db shop.duckdb --unit user_id --outcome spend --learner ridge --into m"
    assert f"{given[1].r2:.3f} out of sample" in mlstrat(line).stdout
    assert "already a model m" in mlstrat(line, code=2).stderr
    mlstrat("predict cohort --model m --into predicted", env={"MLSTRAT_DB": "shop.duckdb"})
    assert_prints("sql shop.duckdb 'FROM predicted ORDER BY 1'", tables["scored"])


def test_a_stored_experiment_from_files(tables, given):
    ids = pl.format("1.{}", "user_id").alias("person")  # 1.1 and 1.10 are two people.
    cohort, outcomes = (tables[n].with_columns(ids).drop("user_id") for n in ("cohort", "outcomes"))
    for name, frame in {"first": cohort[:300], "all": cohort, "measured": outcomes}.items():
        frame.write_csv(f"{name}.csv")
    db = "--db study.duckdb"
    mlstrat(f"design a {db} --cohort first.csv --unit person --model spend.model")
    assert mlstrat(f"enroll a all.csv {db}").stdout == "Enrolled 100 new units.\n"
    assert mlstrat(f"experiments {db}").stdout.split()[-4:-2] == ["400", "2"]
    with mls.connect() as warehouse:
        experiment = warehouse.design("a", cohort=cohort[:300], unit="person", score=given[1])
        experiment.enroll(cohort)
        expected = experiment.analyze(outcomes, metrics="spend")
    line = f"analyze measured.csv {db} --experiment a --metrics spend"
    assert_prints(line, expected)
    assert "supplies --block" in mlstrat(f"{line} --block none", code=2).stderr
    assert "Give --yes" in mlstrat(f"drop-experiment a {db}", code=2).stderr


def test_outcomes_are_joined_to_the_plan(tables):
    padded = pl.format("0{}", "user_id").alias("user_id")
    plan, outcomes = (tables[name].with_columns(padded) for name in ("plan", "outcomes"))
    plan.with_columns(spend=-1).write_csv("plan.csv")  # An earlier spend is not the outcome.
    stranger = outcomes[:1].with_columns(user_id=pl.lit("1"))
    given = pl.concat([outcomes[3:].reverse(), stranger]).with_columns(arm=pl.lit("control"))
    given.write_csv("given.csv", separator=";", decimal_comma=True)
    line = f"analyze plan.csv --outcomes given.csv {STUDY} --missing zero"
    results = plan.join(outcomes[3:], on="user_id", how="left")
    study = {"unit": "user_id", "metrics": "spend", "score": "score", "missing": "zero"}
    assert_prints(line, mls.analyze(results, **study))
    told = mlstrat(f"{line} --alpha 2", code=2).stderr
    assert "outcomes: 3 (for example 01)" in told
    assert "left out: 1 (for example 1)" in told
    assert "Rename one" in mlstrat(f"{line} --covariates spend", code=2).stderr
    assert "come from the plan" in mlstrat(f"{line} --by visits", code=2).stderr
    for faulty, message in [
        (pl.concat([outcomes, outcomes[:1]]), "repeats in 2 of 401"),
        (tables["outcomes"], "drops leading zeros"),
        (outcomes.with_columns(pl.col("user_id") + "x"), "No unit of the plan"),
        (outcomes.drop("spend"), "no column spend"),
    ]:
        faulty.write_csv("given.csv")
        assert message in mlstrat(line, code=2).stderr


def test_a_row_is_skipped_only_in_the_file_that_is_meant(tables):
    Path("summed.csv").write_text(tables["outcomes"]["user_id", "spend"].write_csv() + "Total,9")
    line = f"analyze plan.csv --outcomes summed.csv {STUDY} --skip-rows"
    assert "plan.csv= or summed.csv=" in mlstrat(f"{line} -1", code=2).stderr
    expected = mls.analyze(tables["results"], unit="user_id", metrics="spend", score="score")
    assert_prints(f"{line} summed.csv=-1", expected)


def test_the_flag_that_a_refusal_names_settles_it(tables):
    Path("de.csv").write_bytes(
        "id;größe\n1;1.234\n2;2.000\n3;900\n4;3.100\nSumme;7.234".encode("cp1252")
    )
    line = "assign de.csv --unit id --seed 1 --score größe --format csv"
    for flag in ("--encoding cp1252", "--skip-rows -1", "--decimal ,"):
        assert flag in mlstrat(line, code=2).stderr
        line += f" {flag}"
    assert mlstrat(line).stdout.splitlines()[1].startswith("1,1234,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyze results.csv --metrics spend", "Give --unit"),
        (f"analyze results.csv {STUDY} --unit id", "--unit takes one value"),
        (f"analyze results.csv {STUDY} --ratios a=b", "NAME=NUMERATOR/DENOMINATOR"),
        (f"analyze results.csv {STUDY} --text city", "no column city"),
        (f"analyze results.csv {STUDY} -o no/effects.csv", "no folder"),
        (f"analyze results.csv {STUDY} -o effects.doc", "not a known kind"),
        (f"analyze results.csv {STUDY} --experiment a", "Give --db"),
        (f"analyze results {STUDY}", "no file results. For a table in a database, give --db"),
        (f"analyze result {STUDY} --db shop.duckdb", "Did you mean results"),
        (f"analyze results {STUDY} --db shoop.duckdb", "no database shoop.duckdb"),
        (f"analyze result.csv {STUDY} --db shop.duckdb", "no file result.csv"),
        ("design a --db plan.csv --cohort scored.csv --unit user_id", "not a database"),
        ("fit history.csv --unit user_id --outcome spend -o shop.duckdb --overwrite", "a database"),
        (f"analyze results.csv {STUDY} --header-row other.csv=2", "not a whole number"),
        ("check --unit user_id", "Give a table"),
        ("power history.csv --unit user_id --outcome spend --n 10,000", "write 10000"),
        ("predict scored.csv --model spend.model", "already has a column named score"),
        ("sql shop.duckdb 'DROP TABLE plan' --read-only", "read-only"),
        ("sql shop.duckdb 'FROM nothing'", "nothing does not exist"),
        (f"analyze postgresql://me:secret@/db {STUDY}", "no file"),
        (f"analyze results.csv postgresql://me:a@secret@/db {STUDY}", "extra argument"),
        (f"analyze results {STUDY} --db 'dbname=db password=secret'", "Give a URL"),
        (f"analyze results.csv {STUDY} --alpha 'password=secret'", "not a valid float"),
    ],
)
def test_a_refusal_is_a_message_and_leaves_nothing(tables, line, message):
    before = set(Path().iterdir())
    result = mlstrat(line, code=2)
    assert message in result.stderr
    assert not re.search("secret|Traceback", result.output)
    assert (result.stdout, set(Path().iterdir())) == ("", before)


@pytest.mark.xdist_group("postgres")
def test_a_table_in_postgres(postgres_url, tables):
    db = f"--db {postgres_url}"
    mlstrat(f"sql {postgres_url} 'DROP TABLE IF EXISTS cli_cohort, cli_plan'")
    mlstrat(f"predict cohort.csv --model spend.model {db} --into cli_cohort")
    line = f"assign cli_cohort {db} --unit user_id --into cli_plan"
    mlstrat(f"{line} --seed first")
    mlstrat(f"{line} --seed checkout", code=2)
    mlstrat(f"{line} --seed checkout --overwrite")
    assert_prints(f"sql {postgres_url} 'SELECT * FROM cli_plan ORDER BY 1'", tables["plan"])
    absent = mlstrat(f"experiments --db {postgres_url.replace('@', ':secret@')}_absent", code=1)
    assert "does not exist" in absent.stderr
    assert not re.search("secret|Traceback", absent.output)
    assert "syntax error" in mlstrat(f"sql {postgres_url} 'FROM cli_plan'", code=2).stderr


def test_the_demo_runs_twice_and_its_file_works_without_python(tmp_path):
    first, second = (program("demo", cwd=tmp_path) for _ in range(2))
    assert (first.returncode, first.stderr, first.stdout) == (0, "", second.stdout)
    saved = int(re.search(r"saved ([\d,]+) units", first.stdout)[1].replace(",", ""))
    with duckdb.connect(tmp_path / "mlstrat_demo.duckdb", read_only=True) as connection:
        lower, upper, ratio = connection.sql(
            "SELECT ci_lower, ci_upper, variance_ratio FROM mlstrat_analyze("
            "'results', unit := 'user_id', metrics := 'spend', score := 'score')"
        ).fetchone()
        rebuilt = connection.sql("""
            SELECT user_id, spend FROM mlstrat_unit_table('users', 'orders', unit := 'user_id',
                "time" := 'ordered_at', "values" := 'spend', as_of := '2026-03-01', horizon := 28)
            INTERSECT SELECT user_id, spend FROM results
        """)
        assert len(rebuilt) == 4000
    assert 0 < lower < 3 < upper
    advice = first.stdout.split("\nmlstrat ")[-1].replace("\\\n", "")
    with contextlib.chdir(tmp_path):
        assert "The design saved" in mlstrat(advice).stdout
    assert saved == round(4000 / ratio) - 4000 > 0


def test_install_and_sql_and_their_refusals(tmp_path):
    file = tmp_path / "shop.duckdb"
    script = "CREATE TABLE history AS SELECT range AS id, 1 AS score FROM range(8); SELECT 7 AS n"
    assert program("sql", file, "--format", "csv", input=script).stdout == "n\n7\n"
    assert program("install", file).returncode == 0
    query = "FROM mlstrat_assign('history', unit := '{}', seed := 1)"
    with duckdb.connect(file) as connection:
        assert len(connection.sql(query.format("id"))) == 8
        assert "open in another process" in program("install", file).stderr
    assert len(json.loads(program("sql", file, query.format("id"), "--format", "json").stdout)) == 8

    refused = program("sql", file, query.format("score"))
    assert (refused.returncode, refused.stdout) == (2, "")
    assert (
        refused.stderr
        == "score repeats in 7 of 8 rows (for example 1). Aggregate to one row per unit first.\n"
    )
    assert "already holds other tables" in program("demo", file).stderr


def test_names_that_polars_would_take_for_patterns(tmp_path):
    plan, outcomes = tmp_path / "plan.csv", tmp_path / "outcomes.csv"
    arms = ("control", "treatment")
    plan.write_text("^id$,^arm$\n" + "".join(f"{n},{arms[n % 2]}\n" for n in range(8)))
    outcomes.write_text("^id$,^y$\nA7,0\n" + "".join(f"{n},{n}\n" for n in range(8)))
    roles = "--unit ^id$ --arm ^arm$ --metrics ^y$ --block none --format json"
    result = CliRunner().invoke(
        main, ["analyze", str(plan), "--outcomes", str(outcomes), *roles.split()]
    )
    assert json.loads(result.stdout)[0]["effect"] == 1


def test_a_model_that_cannot_be_read_is_not_replaced_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pl.select(id=pl.int_range(50), x=pl.int_range(50) % 7, y=pl.int_range(50)).write_csv("past.csv")
    line = "fit past.csv --db own.duckdb --unit id --outcome y --learner ols --into m"
    mlstrat(line)
    mlstrat("sql own.duckdb 'UPDATE mlstrat.models SET model = model[:-2]'")
    assert "There is already a model m" in mlstrat(line, code=2).stderr
