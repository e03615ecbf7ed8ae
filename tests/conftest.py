import gc
import os
from pathlib import Path

import duckdb
import pytest
from plain_sql import PlainSql

import mlstrat_sql as mls

os.environ["DO_NOT_TRACK"] = "1"

pytest_plugins = ["servers"]

ROOT = Path(__file__).parents[1]


def pytest_collection_finish():
    """The libraries' objects live to the end, so spare the collector from scanning them."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def shared_data():
    """Real experiments, kept outside the repository because most state no licence."""
    folder = Path(os.environ.get("MLSTRAT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"The real data sets are not in {folder}; set MLSTRAT_DATA to their folder.")
    return folder


@pytest.fixture(scope="session")
def installed_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("installed") / "warehouse.duckdb"
    with mls.connect(path) as warehouse:
        warehouse.install()
    return path


@pytest.fixture
def plain_sql(installed_file):
    """The installed macros, through a read-only connection that the product never saw."""
    with duckdb.connect(installed_file, read_only=True) as connection:
        connection.execute("SET autoinstall_known_extensions = false")
        yield PlainSql(connection)


@pytest.fixture(params=["python", "sql"])
def surface(request):
    """assign, analyze and randomization_test on polars frames, through each surface."""
    return mls if request.param == "python" else request.getfixturevalue("plain_sql")
