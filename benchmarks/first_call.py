"""CPU seconds of a process's first call, on 1,000 units: python benchmarks/first_call.py

Each operation runs in two new processes. The first has nothing compiled on disk, as after
installing or in every process of a read-only install. The second finds what the first left.
"""

import os
import subprocess
import sys
import tempfile

SETUP = """
import polars as pl
import mlstrat_sql as mls
rows = pl.select(id=pl.int_range(1000)).with_columns(x=pl.col("id").sin(), y=pl.col("id") % 7)
rows = rows.with_columns(y=pl.col("y") + 3 * pl.col("x"))
plan = rows.with_columns(block=pl.col("id") // 4, arm=pl.col("id") % 2)
study = dict(unit="id", metrics="y", control=0)
"""
CALLS = {
    "import": "import mlstrat_sql",
    "connect": "mls.connect()",
    "assign": "mls.assign(rows, unit='id', seed=1, score='x')",
    "assign, matched": "mls.assign(rows, unit='id', seed=1, score=None, match=['x', 'y'])",
    "analyze": "mls.analyze(plan, **study)",
    "randomization_test": "mls.randomization_test(plan, **study)",
    "fit": "mls.fit(rows, unit='id', outcome='y')",
}
TIMED = "import time\nstart = time.process_time()\n{}\nprint(time.process_time() - start)"


def main():
    print("| call | nothing compiled, s | later processes, s |\n|---|---|---|")
    for name, call in CALLS.items():
        command = [sys.executable, "-c", SETUP * (name != "import") + TIMED.format(call)]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (
                float(subprocess.check_output(command, env=environment)) for _ in range(2)
            )
        print(f"| {name} | {cold:.1f} | {warm:.1f} |", flush=True)


if __name__ == "__main__":
    main()
