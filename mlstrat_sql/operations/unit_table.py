"""Turn a table of events into one row for each unit."""

import datetime
from collections.abc import Sequence
from typing import Any

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Columns, Names
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import TableLike, open_table


def unit_table(
    units: TableLike,
    events: TableLike,
    *,
    unit: str,
    time: str,
    values: Names = (),
    as_of: str | datetime.date,
    lookback: int | None = None,
    horizon: int | None = None,
    through: str | datetime.date | None = None,
    prefix: str = "",
) -> Any:
    """The units, as the same kind of table, with totals of their events around a cut-off.

    The `lookback` days strictly before `as_of` give `events_pre`, each value's sum as
    `<value>_pre`, `recency_pre` and shorter windows. The `horizon` days from `as_of` on give
    `events` and `<value>`. No events means zero. `prefix` goes before each of these names.

    `as_of` is a date, a timestamp, either as ISO text, or a column of the units. Times without a
    zone are read as UTC, and a day is 24 hours. Units whose horizon ends after `through` (by
    default, now) are left out.
    """
    own, other = open_table(units), open_table(events)
    unit_columns, event_columns = Columns(own), Columns(other)
    in_units, in_events = " This is the table of units.", " This is the table of events."
    event_columns.one(unit, in_events)
    if as_of is not None and evaluate("zoned_text", str(as_of)) is None:
        advice = " As a time, as_of is written 2026-03-01 or 2026-03-01 09:30:00+01:00."
        as_of = unit_columns.one(str(as_of), advice) or as_of
    arguments: dict[str, Any] = {
        "unit": unit_columns.one(unit, in_units),
        "time": event_columns.one(time, in_events),
        "values": event_columns.several(values),
        "as_of": as_of,
        "lookback": lookback,
        "horizon": horizon,
        "through": through,
        "prefix": prefix,
    }
    # Some engines reject a table with two columns of one name before the macro's guard can speak.
    if taken := own.named(*evaluate("windows", **arguments)["names"]):
        raise InputError(min(taken) + evaluate("taken_column_message"))
    return own.extend("unit_table", unit_columns.used, other, event_columns.used, **arguments)


def horizon_columns(columns: Sequence[str]) -> list[str]:
    """In a table that `unit_table` made, the columns that were measured from the cut-off on."""
    names = set(columns)
    prefixes = tuple(
        prefix
        for prefix in (name.removesuffix("recency_pre") for name in columns)
        if {f"{prefix}recency_pre", f"{prefix}events_pre", f"{prefix}events"} <= names
    )
    return [name for name in columns if name.startswith(prefixes) and f"{name}_pre" in names]
