"""Writes the seeds: an invented shop, whose users order at a pace that their past reveals."""

from pathlib import Path

import numpy as np
import polars as pl

USERS = 400
OPENED, DAYS = np.datetime64("2025-10-01"), 212
LAST_SIGN_UP = 180
SEEDS = Path(__file__).with_name("seeds")


def shop() -> dict[str, pl.DataFrame]:
    random = np.random.RandomState(0)
    ids = np.arange(1, USERS + 1)
    signed_up = np.sort(random.randint(-250, LAST_SIGN_UP, USERS))
    plan = random.choice(["free", "plus"], USERS, p=[0.7, 0.3])
    first_day = signed_up.clip(0)
    orders_a_day = random.gamma(1.0, 0.05, USERS)
    buyer = np.repeat(np.arange(USERS), random.poisson(orders_a_day * (DAYS - first_day)))
    orders = {
        "user_id": ids[buyer],
        "ordered_on": OPENED + random.randint(first_day[buyer], DAYS),
        "spend": random.gamma(8, np.where(plan == "plus", 3.0, 2.0)[buyer]).round(2),
    }
    return {
        "users": pl.DataFrame({"user_id": ids, "signed_up": OPENED + signed_up, "plan": plan}),
        "orders": pl.DataFrame(orders).sort("ordered_on", "user_id", "spend"),
    }


if __name__ == "__main__":
    for name, frame in shop().items():
        frame.write_csv(SEEDS / f"{name}.csv")
