import pytest
from polars.testing import assert_frame_equal

import mlstrat_sql as mls
from mlstrat_sql import plots, power
from mlstrat_sql.operations.compare_designs import compare_designs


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


@pytest.mark.parametrize("detail", ["summary", "distribution", "splits"])
def test_compare_designs_in_sql_is_the_same_in_python(warehouse, detail):
    study = {"unit": "id", "outcome": "y", "covariates": ["n", "power"], "strata": {"wealth": 2}}
    study |= {"designs": ["complete", "classical"], "splits": 2, "draws": 100, "detail": detail}
    arguments = ", ".join(f"{name} := {value!r}" for name, value in study.items())
    found = warehouse.sql(f"FROM mlstrat_compare_designs('past', {arguments})")
    expected = compare_designs(warehouse.sql("FROM past"), **study)
    assert_frame_equal(found, expected, check_column_order=detail != "splits")
    if detail == "distribution":
        lines = plots.designs(found).figure.axes[0].lines
        assert list(lines[1].get_ydata()) == found.filter(design="classical")["density"].to_list()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("unit := 'id'", "outcome := 'column'"), ("unit := 'id', outcome := 'z'", "no column z")],
)
def test_a_refusal_survives_a_count(warehouse, arguments, message):
    with pytest.raises(mls.InputError, match=message):
        warehouse.sql(f"SELECT count(*) FROM mlstrat_power('past', {arguments})")
