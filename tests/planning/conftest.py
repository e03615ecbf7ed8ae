import numpy as np
import pytest
from promised_power import baskets, conversion, normal, people


@pytest.fixture(scope="session")
def history():
    """y has a variance of 1.74, of which `habit` explains 1 and `wealth` 0.25."""
    random = np.random.RandomState(0)
    rows = people(random, 20_000)
    basket = baskets(random, rows)
    return rows.with_columns(
        y=normal(random, rows)["y"],
        bought=conversion(random, rows)["y"] == 1,
        revenue=basket["y"],
        orders=basket["orders"],
    )


@pytest.fixture
def brief(monkeypatch):
    """Few runs, for tests in which Monte Carlo error plays no part."""
    monkeypatch.setattr("mlstrat_sql.planning.rehearsal.MOST_RUNS", 400)
    monkeypatch.setattr("mlstrat_sql.planning.cohorts.SHUFFLED_CELLS", 50_000)
