"""Every example in the README and in docs/ runs as it is written.

A page's blocks run in order, in a folder of their own. They may assume the tables of
manual_tables.py: as polars frames, as tables for SQL blocks and in shop.duckdb, and as CSV files.
They may also assume `mls`, `pl`, `Path`, `wh`, the `model` (spend_model in SQL, and the file
spend.model) and, unless the
page designs it, the stored experiment checkout (`exp`).

    <!-- setup: some Python -->    runs unseen, for what else a page needs
    <!-- not run: the reason -->   before a block that cannot run here

A block that names a server is never run. dbt models are checked against the macros' signatures.
Installation, dbt and benchmark commands are left to their own tests.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jinja2
import polars as pl
import pytest
from click.testing import CliRunner
from manual_tables import shop
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_cli import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(
    r"<!-- setup:\s*(?P<setup>.*?)-->|(?P<not_run><!-- not run: [^\n]+ -->\s*)?"
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```",
    re.DOTALL | re.MULTILINE,
)
TESTED_ELSEWHERE = re.compile(r"pip install|^dbt |benchmarks/|pytest", re.MULTILINE)
NAMES_A_SERVER = re.compile(r"://|SparkSession|ibis\.\w+\.connect")
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def _no_database_from_outside(monkeypatch):
    monkeypatch.delenv("MLSTRAT_DB", raising=False)


@pytest.fixture(scope="module")
def given():
    return shop()


class Session:
    """What a reader of one page has open."""

    def __init__(self, text, tables, model):
        self.names = {"mls": mls, "pl": pl, "Path": Path, "model": model, **tables}
        warehouse = self._open()
        for name, frame in tables.items():
            frame.write_csv(f"{name}.csv")
            warehouse.connection.register("frame", frame)
            warehouse.sql(f"CREATE TABLE given.{name} AS FROM frame")
            if not re.search(f"CREATE TABLE {name} |--into {name}\\b", text):
                warehouse.sql(f"CREATE TABLE {name} AS FROM frame")
        Path("macros").mkdir()
        warehouse.save_model("spend_model", model)
        model.save("spend.model")
        if re.search(r"exp\b|experiment", text) and not re.search(r"design\W+checkout", text):
            self.names["exp"] = warehouse.design(
                "checkout", cohort="cohort", unit="user_id", score=model
            )
            table = warehouse.experiments()["assignments"].item()
            warehouse.sql(f"UPDATE mlstrat.{table} SET assigned_at = '2026-03-01 00:00:00+00'")

    def _open(self):
        self.warehouse = self.names["wh"] = warehouse = mls.connect("shop.duckdb")
        # The tables are also further down the search path, so that a page can create its own plan.
        warehouse.sql("CREATE SCHEMA IF NOT EXISTS given; SET search_path = 'main,given'")
        if "checkout" in warehouse.experiments()["name"]:
            self.names["exp"] = warehouse.experiment("checkout")
        return warehouse

    def run(self, language, code):
        if language == "jinja" or (language == "sql" and "{{" in code):
            check_dbt_model(code)
        elif language == "python":
            exec(code, self.names)
        elif language == "sql":
            return self.warehouse.sql(code)
        elif language == "sh" and not TESTED_ELSEWHERE.search(code):
            self.warehouse.close()  # DuckDB lets no one else in while a writer holds the file.
            run_shell(code)
            self._open()
        return None


def run_shell(code):
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", " ").split("\n")]
    commands = list(filter(None, lines))
    if any(words[0] != "mlstrat" or set(words) & {*"<>|", "&&", "||"} for words in commands):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-ec", code], check=True, env=os.environ | {"PATH": path})
        return
    for words in commands:  # In this process, which has loaded the libraries already.
        result = CliRunner().invoke(main, words[1:])
        assert result.exit_code == 0, f"{shlex.join(words)}\n{result.output}"


def check_dbt_model(code):
    macros = "".join(path.read_text("utf-8") for path in ROOT.glob("macros/**/*.sql"))
    for call in jinja2.Environment().parse(code).find_all(jinja2.nodes.Call):
        if getattr(getattr(call.node, "node", None), "name", None) == "mlstrat":
            signature = re.search(rf"macro {call.node.attr}\((.*?)\) -?%}}", macros, re.DOTALL)
            assert {word.key for word in call.kwargs} <= set(re.findall(r"\w+", signature[1]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    session = Session(text, *given)
    for block in BLOCK.finditer(text):
        try:
            if block["setup"]:
                session.run("python", block["setup"])
            elif not (block["not_run"] or NAMES_A_SERVER.search(block["code"])):
                session.run(block["language"], block["code"])
            elif block["language"] == "python":
                compile(block["code"], page.name, "exec")
        except Exception as error:
            error.add_note(f"In {page.name}, line {text.count(chr(10), 0, block.start()) + 1}")
            raise
    session.warehouse.close()


def test_the_readme_does_the_same_job_in_python_and_sql(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "README.md").read_text("utf-8")
    first = {block["language"]: block["code"] for block in reversed(list(BLOCK.finditer(text)))}
    session = Session(text, *given)
    session.run("python", first["python"])
    effects = session.run("sql", first["sql"])
    assert_frame_equal(
        session.run("sql", "FROM plan"), session.names["plan"], check_row_order=False
    )
    expected = mls.analyze(
        session.names["results"], unit="user_id", metrics="spend", score="score", missing="zero"
    )
    assert_frame_equal(effects, expected)
    session.warehouse.close()


def test_a_dbt_model_with_an_unknown_argument_is_caught():
    with pytest.raises(AssertionError):
        check_dbt_model("{{ mlstrat.analyze(ref('results'), unit='id', metric='spend') }}")
