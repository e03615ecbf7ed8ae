"""DuckDB works within the limit that it is given."""

import os
import subprocess
import sys

import duckdb
import pytest
from leftovers import COHORT
from polars.testing import assert_frame_equal
from servers import create_table

import mlstrat_sql as mls

LIMIT = "SELECT current_setting('memory_limit')"

SPILL = """
import os
from mlstrat_sql.engines.in_process import scratch

with scratch() as connection:
    connection.execute("CREATE TEMP TABLE big AS SELECT random() FROM range(6000000)")
    assert os.listdir(os.environ["TMPDIR"])
"""

# Each of these would take over 2 GB if it held units times draws, or rows times trees.
PRODUCTS = """
import re, numpy as np, polars as pl, mlstrat_sql as mls
from pathlib import Path
from sklearn.ensemble import ExtraTreesRegressor

row = pl.int_range(500_000)
rows = pl.select(id=row, block=row // 4, arm=row % 2, y=row.sin())
study = dict(unit="id", metrics="y", control=0)
mls.randomization_test(rows[:100_000], **study)
mls.randomization_test(rows[:100_000], **study, block=None)
with mls.connect() as warehouse:
    warehouse.sql("SET threads = 2")
    warehouse.connection.from_arrow(rows[:2000].to_arrow()).create("few")
    warehouse.sql(mls.to_sql("randomization_test", "few", **study, block=None, draws=15_000))
forest = ExtraTreesRegressor(1000, max_depth=1).fit(np.eye(2)[:, :1], [0, 1])
mls.Model.from_sklearn(forest, ["y"]).predict(rows)
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


def test_the_limit_is_for_databases_that_the_product_opens(tmp_path, monkeypatch):
    own = duckdb.connect()
    default = own.sql(LIMIT).fetchone()[0]
    assert mls.connect(tmp_path / "first.duckdb").sql(LIMIT).item() == default
    monkeypatch.setenv("MLSTRAT_MEMORY_LIMIT", "48MiB")
    targets = (own, ":memory:", tmp_path / "second.duckdb")
    limits = [mls.connect(target).sql(LIMIT).item() for target in targets]
    assert limits == [default, "48.0 MiB", "48.0 MiB"]
    monkeypatch.setenv("MLSTRAT_MEMORY_LIMIT", "plenty")
    with pytest.raises(mls.InputError, match="MLSTRAT_MEMORY_LIMIT is plenty"):
        mls.connect()


@pytest.fixture
def cramped(tmp_path, monkeypatch):
    monkeypatch.setenv("MLSTRAT_MEMORY_LIMIT", "200MB")
    with mls.connect(tmp_path / "shop.duckdb") as warehouse:
        warehouse.sql("SET threads = 2")
        yield warehouse


def test_design_and_analysis_spill_what_does_not_fit(cramped):
    """The cohort alone is larger than the limit."""
    result = cramped.sql("""
        CREATE VIEW cohort AS
        SELECT range AS id, sin(range) AS score, repeat('x', 200) || range AS note
        FROM range(1000000);
        CREATE TEMP TABLE results AS
        SELECT *, score + cos(7 * id) + (arm = 'treatment')::INT AS y
        FROM mlstrat_assign('cohort', unit := 'id', seed := 1);
        FROM mlstrat_analyze('results', unit := 'id', metrics := 'y', score := 'score')""")
    assert result.select("effect", "n").row(0) == pytest.approx((1, 500_000), abs=0.01)


def test_an_analysis_larger_than_the_limit_spills(cramped):
    """The columns that it reads take 200 MB, and it keeps more than one copy."""
    result = cramped.sql("""
        CREATE VIEW results AS
        SELECT range AS id, id // 4 AS block, if(id % 2 = 0, 'control', 'new') AS arm,
            sin(id) AS x, x + cos(7 * id) + id % 2 AS y
        FROM range(4200000);
        FROM mlstrat_analyze('results', unit := 'id', metrics := 'y', covariates := 'x')""")
    assert result.select("effect", "n").row(0) == pytest.approx((1, 2_100_000), abs=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_draws_and_scores_hold_no_product_of_two_sizes():
    kilobytes = subprocess.check_output([sys.executable, "-c", PRODUCTS]).split()[-1]
    assert int(kilobytes) < 1_800_000


def test_duckdb_scores_in_batches(model, monkeypatch):
    expected, sizes = mls.assign(COHORT, unit="id", seed=1, score=model), []
    score = model.score_columns
    monkeypatch.setattr("mlstrat_sql.engines.duckdb.CELLS_PER_BATCH", 50)
    monkeypatch.setattr(
        model, "score_columns", lambda columns: sizes.append(len(columns[0])) or score(columns)
    )
    cohort = create_table(mls.connect(), "cohort", COHORT)
    plan = mls.assign(cohort, unit="id", seed=1, score=model)
    assert sizes == [25, 25, 10]
    assert_frame_equal(plan.to_polars().sort("id"), expected)


def test_what_frames_spill_goes_with_the_process(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "MLSTRAT_MEMORY_LIMIT": "30MB"}
    subprocess.run([sys.executable, "-c", SPILL], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
