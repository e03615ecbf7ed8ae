"""The product works away from its checkout."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import mlstrat_cli, mlstrat_sql
print(mlstrat_cli.__file__, mlstrat_sql.__file__)
mlstrat_cli.main()
"""


def python(*arguments, folder):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(origin, tmp_path):
    pip, target = ["-m", "pip", "--quiet"], tmp_path / "installed"
    offline = ["--no-deps", "--no-build-isolation"]
    if origin == "wheel":
        python(*pip, "wheel", *offline, ROOT, folder=tmp_path)
        source = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("This copy of the project is not a git repository.")
    python(*pip, "install", *offline, "--target", target, source, folder=tmp_path)
    output = python("-c", PROGRAM, target, "demo", folder=tmp_path)
    assert output.split("\n")[0].count(str(target)) == 2
    assert re.search(r"version \d", python("-c", PROGRAM, target, "--version", folder=tmp_path))
    assert re.search(r"saved [1-9][\d,]* units", output)


def test_the_star_example(tmp_path):
    output = python(ROOT / "examples/star.py", folder=tmp_path)
    intervals = re.findall(r"interval ([\d.]+) to ([\d.]+)", output)
    assert len(intervals) == 2
    assert all(float(lower) < 8 < float(upper) for lower, upper in intervals)
    assert int(re.search(r"saved ([\d,]+) units", output)[1].replace(",", "")) > 1000
