import pytest
from leftovers import COHORT
from servers import ENGINES, create_table

import mlstrat_sql as mls


@pytest.fixture(params=ENGINES[:2])
def location(request, tmp_path):
    if request.param == "duckdb":
        return str(tmp_path / "shop.duckdb")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def warehouse(location):
    """With the table `cohort`."""
    with mls.connect(location) as connected:
        create_table(connected, "cohort", COHORT)
        yield connected


@pytest.fixture(scope="session")
def model():
    return mls.fit(COHORT, unit="id", outcome="y", learner="ols")
