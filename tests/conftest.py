import os
from pathlib import Path

import pytest

os.environ["DO_NOT_TRACK"] = "1"

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """Real experiments, kept outside the repository because most state no licence."""
    folder = Path(os.environ.get("MLSTRAT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"The real data sets are not in {folder}; set MLSTRAT_DATA to their folder.")
    return folder
