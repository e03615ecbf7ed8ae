"""A generated shop, and unit_table worked out one event at a time."""

import datetime as dt
import functools
import operator

import numpy as np
import polars as pl

DAY, TICK = dt.timedelta(days=1), dt.timedelta(microseconds=1)
# Clocks went forward in New York on 8 March 2020, and in Berlin on 29 March.
CUTOFF = dt.datetime(2020, 3, 25)
ARGUMENTS = {"unit": "id", "time": "at", "values": ["spend"], "as_of": "2020-03-25"}


def shop(users=40, orders=1500, seed=0):
    """Spending spans many magnitudes, so that the order of a sum shows in its last bits."""
    random = np.random.default_rng(seed)
    edges = [
        CUTOFF + days * DAY - early * TICK for days in (-45, -30, -7, 0, 14) for early in (0, 1)
    ]
    skipped_hours = [dt.datetime(2020, 3, 8, 2, 30), dt.datetime(2020, 3, 29, 2, 30)]
    times = [
        *edges,
        *skipped_hours,
        *(CUTOFF + days * DAY for days in random.uniform(-60, 30, orders)),
    ]
    ids = random.integers(3, users + 5, len(times))
    ids[:12] = range(3, 15)
    events = pl.DataFrame(
        {
            "id": ids,
            "at": times,
            "spend": random.normal(size=len(times)) * 10.0 ** random.integers(-4, 9, len(times)),
        }
    )
    row = pl.int_range(pl.len())
    return pl.DataFrame({"id": random.permutation(users), "plan": "free"}), events.with_columns(
        id=pl.when(row % 50 != 49).then("id"), spend=pl.when(row % 20 != 19).then("spend")
    )


def in_utc(moment):
    if not isinstance(moment, dt.datetime):
        moment = dt.datetime.combine(moment, dt.time())
    return moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC)


def expected(units, events, as_of=CUTOFF, lookback=None, horizon=None, values=("spend",)):
    """The ids and the added columns."""
    spans = {}
    if lookback:
        spans["_pre"] = (-lookback, 0)
        spans |= {f"_{days}d_pre": (-days, 0) for days in (7, 30, 90) if days < lookback}
    if horizon:
        spans[""] = (0, horizon)
    history = events.rows(named=True)
    rows = []
    for unit in units.rows(named=True):
        cutoff = in_utc(unit[as_of] if isinstance(as_of, str) else as_of)
        own = [(in_utc(e["at"]) - cutoff, e) for e in history if e["id"] == unit["id"]]
        row = {"id": unit["id"]}
        for suffix, (start, end) in spans.items():
            inside = [(gap, event) for gap, event in own if start * DAY <= gap < end * DAY]
            row[f"events{suffix}"] = len(inside)
            for name in values:
                amounts = sorted(float(event[name] or 0) for _, event in inside)
                row[f"{name}{suffix}"] = functools.reduce(operator.add, amounts, 0.0)
            if suffix == "_pre":
                row["recency_pre"] = min([-gap / DAY for gap, _ in inside], default=float(lookback))
        rows.append(row)
    return pl.DataFrame(rows)


def assert_same(result, oracle):
    """To the last bit, in any row order."""
    assert result.columns[-(oracle.width - 1) :] == oracle.columns[1:]
    assert repr(result[oracle.columns].sort("id").rows()) == repr(oracle.sort("id").rows())
