"""The main job in SQL, on a generated shop."""

import shlex
from collections.abc import Generator
from pathlib import Path

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.warehouse import connect

USERS = 4_000
EFFECT = 3.0
PRETEST, LAUNCH, DAYS = "2026-02-01", "2026-03-01", 28
# Marks a file as the demo's own, and so as safe to build again.
MARKER = "mlstrat_demo"

UNIT_TABLE = """CREATE OR REPLACE TABLE {} AS
    FROM mlstrat_unit_table('{}', 'orders', unit := 'user_id', "time" := 'ordered_at',
        "values" := ['spend'], as_of := '{}', {})"""
DESIGN = [
    UNIT_TABLE.format("history", "users", PRETEST, f"lookback := 90, horizon := {DAYS}"),
    UNIT_TABLE.format("cohort", "users", LAUNCH, "lookback := 90"),
    "SELECT mlstrat_fit('spend_model', 'history', unit := 'user_id', outcome := 'spend')",
    "CREATE OR REPLACE TABLE scored AS\n"
    "    SELECT *, mlstrat_predict('spend_model', c) AS score FROM cohort c",
    "CREATE OR REPLACE TABLE plan AS\n"
    "    FROM mlstrat_assign('scored', unit := 'user_id', seed := 'checkout')",
]
RUN_EXPERIMENT = f"""
INSERT INTO orders FROM {MARKER};
INSERT INTO orders SELECT user_id, '{LAUNCH}', {EFFECT} FROM plan WHERE arm = 'treatment'
"""
OUTCOMES = UNIT_TABLE.format("results", "plan", LAUNCH, f"horizon := {DAYS}")
READOUT = "FROM mlstrat_{}('results', unit := 'user_id', metrics := ['spend'], score := 'score')"


def run_demo(file: Path) -> Generator[str, None, None]:
    """Build the file, and tell each step as it is done."""
    with connect(file) as warehouse:
        tables = warehouse.sql("SELECT name FROM (SHOW ALL TABLES)")["name"]
        if len(tables) and MARKER not in tables:
            raise InputError(f"{file} already holds other tables. Name a new file for the demo.")
        users, orders = _shop()
        warehouse.connection.register("new_users", users)
        warehouse.connection.register("new_orders", orders)
        warehouse.sql(f"""
            CREATE OR REPLACE TABLE {MARKER} AS FROM new_orders WHERE ordered_at >= '{LAUNCH}';
            CREATE OR REPLACE TABLE orders AS FROM new_orders WHERE ordered_at < '{LAUNCH}';
            CREATE OR REPLACE TABLE users AS FROM new_users;
        """)
        warehouse.install()
        yield f"Built {file}: {USERS:,} users, and their orders until {LAUNCH}."

        for step in DESIGN:
            warehouse.sql(step)
            yield f"{step};"
        warehouse.sql(RUN_EXPERIMENT)
        yield f"-- The experiment runs. The treatment adds {EFFECT:.2f} to everyone's spend."
        warehouse.sql(OUTCOMES)
        yield f"{OUTCOMES};"

        readouts = {}
        for operation in ("analyze", "randomization_test"):
            query = READOUT.format(operation)
            row = readouts[operation] = warehouse.sql(query).row(0, named=True)
            yield (
                f"{query};\n-- effect {row['effect']:.2f}, 95% interval {row['ci_lower']:.2f} "
                f"to {row['ci_upper']:.2f}, p = {row['p_value']:.2g}"
            )

    ratio = readouts["analyze"]["variance_ratio"]
    needed = round(USERS / ratio)
    yield (
        f"The variance is {ratio:.2f} of a plain A/B test's, which would need {needed:,} units to "
        f"be as precise as these {USERS:,}.\nThe design saved {needed - USERS:,} units."
    )
    yield (
        f"For a page to share:\nmlstrat report results --db {shlex.quote(str(file))} \\\n"
        "  --unit user_id --metrics spend --score score -o demo.html"
    )


def _shop() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Users and their orders, which follow a habit that the past reveals only in part."""
    random = np.random.RandomState(0)
    habit = random.gamma(2.0, 1.0, USERS)
    plan = random.choice(["free", "plus", "family"], USERS, p=[0.6, 0.25, 0.15])
    has_app = random.random(USERS) < habit / (2 + habit)
    basket = np.select([plan == "plus", plan == "family"], [9.0, 14.0], 6.0)
    buyer = np.arange(USERS).repeat(random.poisson(11 * habit))
    end = np.datetime64(LAUNCH, "ms") + np.timedelta64(DAYS, "D")
    age = random.randint(1, 150 * 86_400, len(buyer)).astype("timedelta64[s]")
    spend = random.gamma(4, basket[buyer] / 4).round(2)
    return (
        pl.DataFrame({"user_id": np.arange(1, USERS + 1), "plan": plan, "has_app": has_app}),
        pl.DataFrame({"user_id": buyer + 1, "ordered_at": end - age, "spend": spend}),
    )
