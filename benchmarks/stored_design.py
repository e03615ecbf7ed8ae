"""Peak memory of scoring and storing a design in a DuckDB file, with boosted trees:

MLSTRAT_MEMORY_LIMIT=2300MiB python benchmarks/stored_design.py [units]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mlstrat_sql as mls

COHORT = """CREATE TABLE users AS
    SELECT range AS user_id, sin(range) AS a, cos(3 * range) AS b, range % 97 AS c,
        (range * 7919 % 1000) / 10 AS d, 'country ' || range % 12 AS country
    FROM range({})"""
HISTORY = "SELECT *, a * b + c / 50 + sin(7 * user_id) AS spend FROM users WHERE user_id < 2000"


def main(units="50000000"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shop.duckdb")
        # In a process of its own, so that making the data does not count.
        script = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()"
        subprocess.run([sys.executable, "-c", script, path, COHORT.format(units)], check=True)
        with mls.connect(path) as warehouse:
            history = warehouse.sql(HISTORY)
            model = mls.fit(history, unit="user_id", outcome="spend", learner="boosting")
            start = time.perf_counter()
            warehouse.design("checkout", cohort="users", unit="user_id", score=model)
            seconds = time.perf_counter() - start
            stored = warehouse.experiments()["units"].item()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB.
    print(f"{stored:,} units scored and stored in {seconds:.0f} s, with a peak of {peak:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
