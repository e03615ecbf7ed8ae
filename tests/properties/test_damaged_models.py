"""A damaged or hostile model is refused, or works as any other does."""

import contextlib
import os
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from properties.cases import TIMES
from properties.model_damage import Parts, damaged

import mlstrat_sql as mls

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = {version: Parts(version).rows()[:70] for version in (1, 2)}


def as_numbers(rows):
    return rows.with_columns(pl.col(pl.Duration, pl.Time).to_physical())


def use(model, rows, reached):
    """Everything that can be done with a model. Each step may be refused."""
    assert mls.Model.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()
    assert "<script>" not in model._repr_html_()
    model.importances, repr(model)
    with contextlib.suppress(mls.InputError):
        assert "{{ 1 }}" not in model.to_dbt("score")
    scores = model.predict(rows)
    assert scores.is_finite().all()
    reached["scored"] += 1
    # The kernel against an engine's reading of the same trees.
    in_sql = duckdb.from_arrow(rows.to_arrow()).query("t", f"SELECT {model.to_sql()} FROM t")
    assert in_sql.pl().to_series().to_list() == scores.to_list()
    reached["in SQL"] += 1


def use_damaged_models():
    reached = Counter()
    for seed in range(200 * TIMES):
        version, data = damaged(seed)
        try:
            use(mls.Model.from_bytes(data), as_numbers(ROWS[version]), reached)
        except mls.InputError:
            reached["refused"] += 1
        except Exception as error:
            error.add_note(f"damaged({seed})")
            raise
    assert min(reached[step] for step in ("refused", "scored", "in SQL")) > 20 * TIMES


def test_any_change_is_refused_or_harmless(tmp_path):
    """In a process whose kernels are compiled afresh, to check every index."""
    script = "from properties.test_damaged_models import *; use_damaged_models()"
    subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)},
        timeout=300 * TIMES,
        check=True,
    )


def test_the_models_of_both_arms_are_checked_like_any_other(tmp_path):
    sound, reached = Parts(1).to_bytes(), Counter()
    for seed in range(100 * TIMES):
        random = np.random.RandomState(seed)
        models = [[sound, damaged(seed)[1], b""][n] for n in random.choice([0, 0, 0, 1, 2], 3)]
        lengths = [len(data) if random.rand() < 0.9 else 2**64 - 1 for data in models]
        data = b"MLSARMS\0" + struct.pack("<3Q", *lengths) + b"".join(models)
        (tmp_path / "arms").write_bytes(data if random.rand() < 0.9 else data[: random.randint(40)])
        try:
            loaded = mls.ArmModels.load(tmp_path / "arms")
        except mls.InputError:
            reached["refused"] += 1
        else:
            assert loaded.treated.to_bytes() == mls.Model.from_bytes(models[1]).to_bytes()
            reached["loaded"] += 1
    assert min(reached["refused"], reached["loaded"]) > 10 * TIMES


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE {} SET model = model[:-2]",
        "UPDATE {} SET model = 'MLSARMS\\x00'::BLOB || model",
        "ALTER TABLE {0} DROP model; ALTER TABLE {0} ADD model BLOB",
        "ALTER TABLE {0} DROP model; ALTER TABLE {0} ADD model BIGINT DEFAULT 1000000000000",
        "ALTER TABLE {0} DROP model; ALTER TABLE {0} ADD model TEXT DEFAULT repeat('MLSTRAT', 9)",
    ],
)
def test_a_model_that_was_edited_in_a_database_is_refused(edit):
    with mls.connect() as warehouse:
        warehouse.save_model("m", mls.Model.from_bytes(Parts(1).to_bytes()))
        cohort = ROWS[1].with_row_index("unit")
        warehouse.design("e", cohort=cohort[:8], unit="unit", model="m")
        for table in ("mlstrat.models", "mlstrat.experiments"):
            warehouse.sql(edit.format(table))
        for attempt in (
            lambda: warehouse.load_model("m"),
            lambda: warehouse.sql("SELECT mlstrat_predict('m', t) FROM range(1) t"),
            lambda: warehouse.experiment("e").enroll(cohort),
        ):
            with pytest.raises(mls.InputError, match=r"is damaged|is not a saved model"):
                attempt()
