import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls


@pytest.fixture(scope="session")
def users():
    random = np.random.RandomState(0)
    past, noise = random.normal(size=(2, 800))
    country = random.choice(["DE", "FR"], 800)
    return pl.DataFrame({"id": range(800), "past": past, "country": country, "noise": noise})


@pytest.fixture(scope="session")
def results(users):
    """The treatment adds 1 to `spend`, and nothing to `visits`."""
    plan = mls.assign(users[:400], unit="id", score="past", seed=2)
    spend = 10 + 2 * pl.col("past") + pl.col("noise") + (pl.col("arm") == "treatment")
    return plan.with_columns(spend=spend, visits=5 + pl.col("noise").reverse())


@pytest.fixture(autouse=True)
def few_rehearsals(monkeypatch):
    monkeypatch.setattr("mlstrat_sql.planning.rehearsal.MOST_RUNS", 600)
