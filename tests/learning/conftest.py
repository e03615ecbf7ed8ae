from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor

import mlstrat_sql as mls


@pytest.fixture(scope="session")
def customers():
    """Every kind of covariate, each with NULLs."""
    rows = 400
    random = np.random.default_rng(0)
    visits = random.poisson(3, rows)
    city = random.choice(["Oslo", "Zürich", "Lima", ""], rows)
    cents = random.integers(0, 10**5, rows)
    covariates = pl.DataFrame(
        {
            "visits": visits,
            "ratio": random.choice([-np.inf, -0.0, 0.0, 0.1, 0.7, np.inf, np.nan], rows),
            "balance": pl.Series([Decimal(int(c)) / 100 for c in cents], dtype=pl.Decimal(12, 2)),
            "member": random.random(rows) < 0.5,
            "city": city,
            "joined": pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date),
            "seen": pl.Series(random.integers(16e14, 17e14, rows)).cast(pl.Datetime("us", "UTC")),
            "waited": pl.Series(random.integers(0, 10**12, rows)).cast(pl.Duration("us")),
            "woke": pl.Series(random.integers(0, 86_400, rows) * 10**9).cast(pl.Time),
        }
    )
    gappy = covariates.select(
        pl.when(pl.Series(random.random(rows) > 0.05)).then(name) for name in covariates.columns
    )
    return gappy.with_columns(
        blank=pl.lit(None, pl.Int32),
        user_id=pl.int_range(rows),
        spend=2 * visits + 6 * (city == "Oslo") + cents / 20_000 + random.normal(size=rows),
    )


@pytest.fixture(scope="session")
def small_forest():
    return RandomForestRegressor(20, max_features=0.5)


@pytest.fixture(scope="session")
def model(customers, small_forest):
    return mls.fit(customers, unit="user_id", outcome="spend", learner=small_forest)
