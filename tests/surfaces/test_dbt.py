"""The repository as a dbt package, built by dbt itself."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from oracles import experiment
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

RESULTS = experiment([(2, 2)] * 12)
COHORT = RESULTS.select("id", "score", g="block")
STUDY = {"unit": "id", "metrics": ["y"], "score": "score", "covariates": ["x1"]}
MODELS = {
    "plan": ("assign", "cohort", {"unit": "id", "seed": "it's", "arms": {"a": 2, "b": 1}}),
    "effects": ("analyze", "results", STUDY),
    "exact_test": ("randomization_test", "few", STUDY),
    "bad_data": ("assign", "cohort", {"unit": "g", "seed": 1}),
    "bad_argument": ("assign", "cohort", {"unit": "id", "seed": 1, "block_size": 3}),
}
TABLES = {"cohort": COHORT, "results": RESULTS, "few": RESULTS[:16]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    output = {"type": "duckdb", "path": str(folder / "shop.duckdb")}
    files = {
        "dbt_project.yml": {
            "name": "shop",
            "profile": "shop",
            "models": {"+materialized": "table"},
        },
        "profiles.yml": {"shop": {"target": "test", "outputs": {"test": output}}},
        "packages.yml": {"packages": [{"local": str(Path(__file__).parents[2])}]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "models").mkdir()
    (folder / "seeds").mkdir()
    for name, frame in TABLES.items():
        frame.write_csv(folder / "seeds" / f"{name}.csv")
    for name, (operation, table, arguments) in MODELS.items():
        keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        (folder / "models" / f"{name}.sql").write_text(
            f"{{{{ mlstrat.{operation}(ref('{table}'), {keywords}) }}}}"
        )
    return folder


def dbt(project, *arguments):
    command = [Path(sys.executable).with_name("dbt"), *arguments]
    return subprocess.run(command, cwd=project, capture_output=True, text=True, check=False).stdout


def test_dbt_builds_what_python_computes(project):
    dbt(project, "deps")
    # A bad argument stops dbt while it parses the project, before anything is built.
    assert "block_size 3 cannot be split 1:1" in dbt(project, "parse")
    (project / "models" / "bad_argument.sql").unlink()

    log = dbt(project, "build")
    assert "PASS=6 WARN=0 ERROR=1" in log
    assert "g repeats in 36 of 48 rows" in log
    with duckdb.connect(project / "shop.duckdb") as connection:
        for name in ("plan", "effects", "exact_test"):
            operation, table, arguments = MODELS[name]
            expected = getattr(mls, operation)(TABLES[table], **arguments)
            built = connection.table(name).pl()
            assert_frame_equal(built, expected, check_row_order=False, check_dtypes=False)
