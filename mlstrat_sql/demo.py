"""The main job in SQL, on a generated shop."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.warehouse import connect

HISTORY, COHORT = 20_000, 4_000
EFFECT = 3.0
# Marks a file as the demo's own, and so as safe to build again.
MARKER = "mlstrat_demo"

STEPS = [
    "SELECT mlstrat_fit('spend_model', 'history', unit := 'user_id', outcome := 'spend')",
    "CREATE OR REPLACE TABLE scored AS\n"
    "    SELECT *, mlstrat_predict('spend_model', c) AS score FROM cohort c",
    "CREATE OR REPLACE TABLE plan AS\n"
    "    FROM mlstrat_assign('scored', unit := 'user_id', seed := 'checkout')",
]
RUN_EXPERIMENT = f"""
CREATE OR REPLACE TABLE results AS
SELECT plan.*, untreated_spend + CASE WHEN arm = 'treatment' THEN {EFFECT} ELSE 0 END AS spend
FROM plan JOIN {MARKER} USING (user_id)
"""
READOUT = "FROM mlstrat_{}('results', unit := 'user_id', metrics := ['spend'], score := 'score')"


def run_demo(file: Path) -> Iterator[str]:
    """Build the file, and tell each step as it is done."""
    with connect(file) as warehouse:
        tables = warehouse.sql("SELECT name FROM (SHOW ALL TABLES)")["name"]
        if len(tables) and MARKER not in tables:
            raise InputError(f"{file} already holds other tables. Name a new file for the demo.")
        warehouse.connection.register("shoppers", _shoppers(HISTORY + COHORT))
        warehouse.sql(f"""
            CREATE OR REPLACE TABLE {MARKER} AS
                SELECT user_id, spend AS untreated_spend FROM shoppers WHERE user_id > {HISTORY};
            CREATE OR REPLACE TABLE history AS FROM shoppers WHERE user_id <= {HISTORY};
            CREATE OR REPLACE TABLE cohort AS
                SELECT * EXCLUDE (spend) FROM shoppers WHERE user_id > {HISTORY};
        """)
        warehouse.install()
        yield f"Built {file}: {HISTORY:,} past shoppers, and a cohort of {COHORT:,}."

        for step in STEPS:
            warehouse.sql(step)
            yield f"{step};"
        warehouse.sql(RUN_EXPERIMENT)
        yield f"-- The experiment runs. The treatment adds {EFFECT:.2f} to everyone's spend."

        readouts = {}
        for operation in ("analyze", "randomization_test"):
            query = READOUT.format(operation)
            row = readouts[operation] = warehouse.sql(query).row(0, named=True)
            yield (
                f"{query};\n-- effect {row['effect']:.2f}, 95% interval {row['ci_lower']:.2f} "
                f"to {row['ci_upper']:.2f}, p = {row['p_value']:.2g}"
            )

    ratio = readouts["analyze"]["variance_ratio"]
    needed = round(COHORT / ratio)
    yield (
        f"The variance is {ratio:.2f} of a plain A/B test's, which would need {needed:,} units to "
        f"be as precise as these {COHORT:,}.\nThe design saved {needed - COHORT:,} units."
    )


def _shoppers(count: int) -> pl.DataFrame:
    """Spending follows a habit that the covariates reveal only in part."""
    random = np.random.RandomState(0)
    habit = random.gamma(2.0, 1.0, count)
    plan = random.choice(["free", "plus", "family"], count, p=[0.6, 0.25, 0.15])
    basket = np.select([plan == "plus", plan == "family"], [9.0, 14.0], 6.0)
    orders_pre, orders = random.poisson(6 * habit), random.poisson(2 * habit)
    return pl.DataFrame(
        {
            "user_id": np.arange(1, count + 1),
            "plan": plan,
            "has_app": random.random(count) < habit / (2 + habit),
            "joined": np.datetime64("2024-01-01") + random.randint(0, 900, count),
            "orders_pre": orders_pre,
            "spend_pre": random.gamma(4 * orders_pre, basket / 4).round(2),
            "spend": random.gamma(4 * orders, basket / 4).round(2),
        }
    )
