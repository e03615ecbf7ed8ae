"""The product runs where it can write neither beside its code nor in a home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from leftovers import COHORT
from servers import create_table

import mlstrat_sql as mls

ROOT = Path(__file__).parents[2]
PROGRAM = """
import os, pathlib
import mlstrat_sql as mls

assert pathlib.Path(mls.__file__).parents[1] == pathlib.Path.cwd()
assert not any(os.access(folder, os.W_OK) for folder in (".", "mlstrat_sql/kernels"))
warehouse = mls.connect("shop.duckdb", read_only=True)
cohort = warehouse.table("cohort")
model = mls.fit(cohort, unit="id", outcome="y", learner="boosting")
plan = mls.assign(cohort, unit="id", seed=1, score=model)
print(mls.analyze(plan, unit="id", metrics="y")["n"].item())
warehouse.sql("SET memory_limit = '30MB'")
warehouse.sql("CREATE TEMP TABLE spilled AS SELECT random() FROM range(6000000)")
"""


def test_a_read_only_install_and_database(tmp_path):
    # Root obeys permissions only without this capability.
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    if as_user and not shutil.which("setpriv"):
        pytest.skip("Root could write everywhere, and setpriv is not installed.")
    for folder in ("mlstrat_sql", "macros"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    with mls.connect(tmp_path / "shop.duckdb") as warehouse:
        create_table(warehouse, "cohort", COHORT)
    folders = [tmp_path, *filter(Path.is_dir, tmp_path.rglob("*"))]
    try:
        for folder in folders:
            folder.chmod(0o555)
        output = subprocess.check_output(
            [*as_user, sys.executable, "-c", PROGRAM],
            cwd=tmp_path,
            env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
        )
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert int(output) == 30
