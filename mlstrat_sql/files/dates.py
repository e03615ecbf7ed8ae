"""Dates and times as people write them."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime

import polars as pl

from mlstrat_sql.files.grid import all_match

_CLOCK = (
    r"(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])"
    r"(?:[.,](?P<fraction>[0-9]+))?)?\s?(?P<half>[AaPp][Mm])?"
)
_ZONE = r"(?P<zone>Z|UTC|(?P<sign>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)"
_DAY = (
    r"(?P<day>[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{0,2}[- ]?[A-Za-z]{3,9}[-, 0-9]{3,9}?)"
)
_MOMENT = rf"^{_DAY}(?:(?:T|,? +){_CLOCK} ?{_ZONE}?)?$"

_CERTAIN = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d%b%Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_BY_ORDER = {
    "dmy": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y", "%d.%m.%y"),
    "mdy": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d",),
}
_FIELDS = {
    "%Y": "[0-9]{4}",
    "%y": "[0-9]{2}",
    "%m": "(0?[1-9]|1[0-2])",
    "%d": "([0 ]?[1-9]|[12][0-9]|3[01])",
    "%b": f"({'|'.join(calendar.month_abbr[1:])})",
    "%B": f"({'|'.join(calendar.month_name[1:])})",
    " ": " +",
    ".": "[.]",
}
LAST_SHORT_YEAR = 2049


def read_moments(cells: pl.Series) -> dict[str, pl.Series]:
    """For each order of day, month and year, the dates or timestamps, with NULL for other text."""
    if not cells.drop_nulls().head(100).str.contains(_MOMENT).any():
        return {}
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    texts = parts["day"].drop_nulls().unique()
    certain = _days(texts, _CERTAIN)
    uncertain = texts.filter(~texts.is_in(list(certain)))
    orders = _BY_ORDER if len(uncertain) else {"ymd": ()}
    return {
        order: _moments(parts, certain | _days(uncertain, formats))
        for order, formats in orders.items()
    }


def read_times_of_day(cells: pl.Series) -> pl.Series | None:
    if not all_match(cells, "^[0-9]{1,2}:[0-9]{2}(:[0-9.]+)?$"):
        return None
    parts = cells.str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    if parts["hour"].null_count() > cells.null_count():
        return None
    moments = parts.select(
        pl.when(pl.col("hour").is_not_null()).then(pl.datetime(1970, 1, 1) + _clock())
    )
    return moments.to_series().dt.time()


def _days(texts: pl.Series, formats: tuple[str, ...]) -> dict[str, date]:
    days: dict[str, date] = {}
    for spelling in formats:
        # Ids such as user-123 come this far too, and strptime is slow to turn down each.
        shape = re.sub("%?.", lambda part: _FIELDS.get(part[0], part[0]), spelling)
        for text in set(texts.filter(texts.str.contains(f"(?i)^{shape}$"))) - days.keys():
            with suppress(ValueError):
                day = datetime.strptime(text, spelling).date()
                is_past = "%y" in spelling and day.year > LAST_SHORT_YEAR
                days[text] = day.replace(year=day.year - 100) if is_past else day
    return days


def _moments(parts: pl.DataFrame, days: dict[str, date]) -> pl.Series:
    moment = pl.col("day").replace_strict(days, default=None, return_dtype=pl.Date)
    if parts["hour"].count():
        moment = moment.cast(pl.Datetime("us")) + _clock()
    if parts["zone"].count():
        minutes = 60 * _number("zone_hour") + _number("zone_minute")
        ahead = pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
        moment = (moment - pl.duration(minutes=ahead)).dt.replace_time_zone("UTC")
    return parts.select(moment).to_series()


def _clock() -> pl.Expr:
    half, hour = pl.col("half").str.to_lowercase(), _number("hour")
    return pl.duration(
        hours=pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")),
        minutes=_number("minute"),
        seconds=_number("second"),
        microseconds=pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0),
    )


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)
