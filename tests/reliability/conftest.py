import pytest
from leftovers import COHORT
from servers import create_table

import mlstrat_sql as mls


@pytest.fixture
def warehouse(location):
    """With the table `cohort`."""
    with mls.connect(location) as connected:
        create_table(connected, "cohort", COHORT)
        yield connected


@pytest.fixture(scope="session")
def model():
    return mls.fit(COHORT, unit="id", outcome="y", learner="ols")
