"""The time of matching and of compare_designs: python benchmarks/designs.py"""

import time

import numpy as np
import polars as pl

import mlstrat_sql as mls


def units(count, width):
    random = np.random.RandomState(0)
    x = random.normal(size=(count, width))
    y = x[:, 0] + np.abs(x[:, 1]) + random.normal(size=count)
    return pl.DataFrame(x).with_columns(y=y).with_row_index("id")


def match(count, width):
    table = units(count, width)
    return lambda: mls.assign(
        table, unit="id", seed=1, score=None, match=table.columns[1:-1], block_size=2
    )


def compare(count, width, **options):
    table = units(count, width)
    return lambda: mls.compare_designs(table, unit="id", outcome="y", **options)


def main():
    match(600, 2)()  # Compiles the kernels.
    jobs = {
        "Optimal pairs of 500 units, 10 columns": match(500, 10),
        "Nearest-neighbour pairs of 100,000 units, 10 columns": match(100_000, 10),
        "compare_designs, 430 rows, 7 covariates": compare(430, 7),
        "compare_designs, 430 rows, 30 covariates": compare(430, 30),
        "compare_designs, 20,000 rows, 15 covariates": compare(20_000, 15),
    }
    print("| job | seconds |\n|---|---|")
    for name, work in jobs.items():
        start = time.perf_counter()
        work()
        print(f"| {name} | {time.perf_counter() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()
