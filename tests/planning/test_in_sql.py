import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_sql import power


@pytest.fixture
def warehouse(history):
    with mls.connect() as warehouse:
        warehouse.connection.register("given", history[:300].to_arrow())
        # Columns named like the function's arguments, in a table that no other cursor sees.
        warehouse.sql("CREATE TEMP TABLE past AS SELECT *, habit AS n, wealth AS power FROM given")
        yield warehouse


def test_power_in_sql_is_power_in_python(warehouse, brief):
    found = warehouse.sql(
        """FROM mlstrat_power(
            'past', unit := 'id', outcome := 'basket', ratios := {'basket': ['revenue', 'orders']},
            n := [90, 300], lift := 0.1, power := 0.9, covariates := ['n', 'power'],
            learner := 'ridge', weights := [2, 1]
        )"""
    )
    expected = power(
        warehouse.table("past"),
        unit="id",
        outcome="basket",
        ratios={"basket": ["revenue", "orders"]},
        n=[90, 300],
        lift=0.1,
        power=0.9,
        covariates=["n", "power"],
        learner="ridge",
        weights=[2, 1],
    )
    assert_frame_equal(found, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("unit := 'id'", "outcome := 'column'"), ("unit := 'id', outcome := 'z'", "no column z")],
)
def test_a_refusal_survives_a_count(warehouse, arguments, message):
    with pytest.raises(mls.InputError, match=message):
        warehouse.sql(f"SELECT count(*) FROM mlstrat_power('past', {arguments})")
