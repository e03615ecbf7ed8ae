"""Past a limit of docs/limits.md, the refusal is clear and takes little memory or time."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere RLIMIT_DATA does not cap memory.")
@pytest.mark.parametrize("surfaces", [{"python"}, {"python", "sql", "command"}], ids=len)
def test_every_limit_under_a_cap(installed_file, surfaces):
    database = [installed_file] if "sql" in surfaces else []
    # Each thread reserves memory, so their number must not follow the machine.
    threads = ["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"]
    with tempfile.TemporaryDirectory() as folder:
        child = subprocess.run(
            [sys.executable, "-m", "properties.past_limits", folder, *database],
            cwd=Path(__file__).parents[1],
            env=os.environ | dict.fromkeys(threads, "2"),
            capture_output=True,
            text=True,
            check=False,
        )
    assert child.returncode == 0, child.stderr
    refusals = json.loads(child.stdout)
    assert {surface for _, surface, _ in refusals} == surfaces
    assert [case for case in refusals if case[0] not in (case[2] or "")] == []
