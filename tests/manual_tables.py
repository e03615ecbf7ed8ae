"""The tables that the manual's examples may assume: a small shop with one experiment."""

import numpy as np
import polars as pl

import mlstrat_sql as mls

USERS = 400
SHOP = {"unit": "user_id", "time": "ordered_at", "values": ["spend"]}


def shop():
    """The tables by name, and the model that scored them."""
    random = np.random.default_rng(1)
    habit = random.gamma(2.0, 1.0, USERS)
    users = pl.DataFrame(
        {
            "user_id": np.arange(1, USERS + 1),
            "country": random.choice(["DE", "FR", "US"], USERS),
            "store_id": np.arange(USERS) % 40,
            "has_app": random.random(USERS) < habit / (2 + habit),
        }
    )
    buyer = np.arange(1, USERS + 1).repeat(random.poisson(8 * habit))
    age = random.integers(1, 150 * 86_400, len(buyer)).astype("timedelta64[s]")
    orders = pl.DataFrame(
        {
            "user_id": buyer,
            "ordered_at": np.datetime64("2026-03-29", "us") - age,
            "spend": random.gamma(4, 2, len(buyer)).round(2),
        }
    )
    history = mls.unit_table(users, orders, **SHOP, as_of="2026-02-01", lookback=90, horizon=28)
    cohort = mls.unit_table(users, orders, **SHOP, as_of="2026-03-01", lookback=90)
    model = mls.fit(history, unit="user_id", outcome="spend", learner="ridge")
    plan = mls.assign(cohort, unit="user_id", score=model, seed="checkout")

    exposed = pl.Series(random.random(USERS) < 0.8)
    received = exposed & (plan["arm"] == "treatment")
    measured = mls.unit_table(users[["user_id"]], orders, **SHOP, as_of="2026-03-01", horizon=28)
    outcomes = measured.select(
        "user_id",
        spend=pl.col("spend") + 3 * received.cast(int),
        orders="events",
        visits=pl.col("events") + pl.Series(1 + random.poisson(3, USERS)),
        exposed=exposed,
        received=received,
    )
    tables = {
        "users": users,
        "orders": orders,
        "history": history,
        "cohort": cohort,
        "scored": cohort.with_columns(model.predict(cohort)),
        "plan": plan,
        "outcomes": outcomes,
        "orders_by_user": outcomes,
        "results": plan.join(outcomes, on="user_id"),
    }
    return tables, model
