"""Installing the repository with dbt deps, and the documentation that dbt shows for it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_sql.sql.package import OPERATIONS

ROOT = Path(__file__).parents[2]
USERS = pl.DataFrame({"id": range(10), "score": range(10)})


@pytest.fixture
def engine():
    return "duckdb"


def test_it_installs_from_a_git_url(project, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for folder in ("macros", "examples", "tests"):
        ignored = shutil.ignore_patterns("dbt_packages", "target", "__pycache__")
        shutil.copytree(ROOT / folder, repository / folder, ignore=ignored)
    shutil.copy(ROOT / "dbt_project.yml", repository)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in ("init", "add .", "commit -m Release", "tag v1"):
        subprocess.run([*git, *command.split()], cwd=repository, check=True, capture_output=True)

    project.install({"git": repository.as_uri(), "revision": "v1"})
    assert not Path("dbt_packages/mlstrat").is_symlink()
    project.load(cohort=USERS)
    project.model("plan", "enroll", "cohort", unit="id", seed=1)
    project.dbt("build")
    expected = mls.assign(USERS, unit="id", seed=1)
    assert_frame_equal(project.read("plan").sort("id")[expected.columns], expected)


def test_every_public_macro_is_documented_with_its_own_arguments(project):
    project.dbt("parse")
    macros = json.loads(Path("target/manifest.json").read_text())["macros"]
    tests = [name for name in macros if name.startswith("macro.mlstrat.test_")]
    tests = [name for name in tests if macros[name]["macro_sql"].startswith("{% test")]
    assert len(tests) == 3
    operations = [f"macro.mlstrat.{name}" for name in (*OPERATIONS, "enroll", "fit", "predict")]
    for macro in (macros[name] for name in operations + tests):
        signature = re.search(r"\((.*)\) -?%}", macro["macro_sql"])[1]
        parameters = re.findall(r"(?:^|, )(\w+)(?==|,|$)", signature)
        assert macro["description"]
        assert [argument["name"] for argument in macro["arguments"]] == parameters
        assert all(argument["description"] for argument in macro["arguments"])
