"""DuckDB files work within a bound, and other connections keep their settings."""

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
# A list cannot spill to disk.
GATHER = "SELECT len(list(range)) FROM range(8000000)"

SPILL = """
import os
from mlstrat_sql.engines.in_process import scratch

with scratch() as connection:
    connection.execute("SET memory_limit = '30MB'")
    connection.execute("CREATE TEMP TABLE big AS SELECT random() FROM range(6000000)")
    assert os.listdir(os.environ["TMPDIR"])
"""


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr("mlstrat_sql.engines.duckdb_file.MEMORY_LIMIT", "48MiB")


@pytest.mark.usefixtures("small_limit")
def test_only_a_file_that_the_product_opens_first_is_bounded(tmp_path):
    own = duckdb.connect(tmp_path / "own.duckdb")
    default = own.sql(LIMIT).fetchone()[0]
    targets = (own, tmp_path / "own.duckdb", ":memory:", tmp_path / "new.duckdb")
    limits = [mls.connect(target).sql(LIMIT).item() for target in targets]
    assert limits == [default, default, default, "48.0 MiB"]


@pytest.mark.usefixtures("small_limit")
def test_the_default_bound_gives_way_and_the_users_does_not(tmp_path):
    with mls.connect(tmp_path / "shop.duckdb") as warehouse:
        with pytest.raises(duckdb.OutOfMemoryException):
            warehouse.connection.execute(GATHER)
        warehouse.sql("CREATE TABLE sizes (size BIGINT)")
        script = f"INSERT INTO sizes VALUES (1); INSERT INTO sizes {GATHER}; FROM sizes ORDER BY 1"
        assert warehouse.sql(script)["size"].to_list() == [1, 8_000_000]
        assert warehouse.sql(LIMIT).item() == "48.0 MiB"
        with pytest.raises(duckdb.OutOfMemoryException):
            warehouse.sql(f"SET memory_limit = '50MiB'; {GATHER}")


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
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SPILL], env=environment, check=True)
    assert list(tmp_path.iterdir()) == []
