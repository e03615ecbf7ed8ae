import numpy as np
import polars as pl
import pytest
from plain_sql import as_sql
from servers import create_table

import mlstrat_sql as mls


@pytest.fixture(scope="session")
def users():
    random = np.random.RandomState(0)
    return pl.DataFrame(
        {
            "id": range(120),
            "before": random.normal(size=120),
            "visits": random.poisson(3, size=120),
            "region": random.choice(["north", "south"], size=120),
            "school": np.arange(120) // 5,
        }
    )


@pytest.fixture(scope="session")
def spend(users):
    noise = np.random.RandomState(1).normal(size=users.height)
    return users.select("id", spend=5 + pl.col("before") + pl.col("visits") / 2 + noise)


@pytest.fixture(scope="session")
def history(users, spend):
    return users.join(spend, on="id").with_columns(only_in_the_past=pl.col("spend") * 2)


@pytest.fixture
def duck():
    with mls.connect() as warehouse:
        yield warehouse


@pytest.fixture
def warehouse(location):
    with mls.connect(location) as warehouse:
        yield warehouse


@pytest.fixture(scope="session")
def read():
    """An experiment's assignments as a frame, in the order of their ids."""

    def read(experiment):
        source = mls.tables.open_table(experiment.assignments)
        return source.frame(source.columns).sort(experiment.design.unit)

    return read


@pytest.fixture(params=["python", "sql"])
def run(request, duck):
    """An operation of the experiment called a, through each surface."""

    def run(outcomes, operation="analyze", **arguments):
        if request.param == "python":
            return getattr(duck.experiment("a"), operation)(outcomes, **arguments)
        given = [f'"{key}" := {as_sql(value)}' for key, value in arguments.items()]
        if outcomes is not None:
            duck.sql("DROP TABLE IF EXISTS input")
            create_table(duck, "input", outcomes)
            given.insert(0, "'input'")
        return duck.sql(f"FROM mlstrat_experiment_{operation}({', '.join([repr('a'), *given])})")

    return run
