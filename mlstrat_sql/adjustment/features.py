"""Covariates of any kind as numeric SQL expressions, from summaries that the engine makes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from mlstrat_sql.engines import Engine
from mlstrat_sql.learning.covariates import TEXT_TYPES

MOST_IN_SQL = 30  # Covariates of one metric, in the macros.
MOST_LEVELS = 100
NAMES_IN_A_NOTE = 10


@dataclass(frozen=True)
class Feature:
    """A number or a time, or the indicator of one `level` of a text. `sql` reads the rows as t."""

    covariate: str
    sql: str
    mean: float
    spread: float
    level: str | None = None
    copies: int = 0

    @property
    def label(self) -> str:
        return self.covariate if self.level is None else f"{self.covariate} = {self.level}"

    @property
    def filled(self) -> str:
        """NULL takes the mean. Its own indicator would carry the effect of a joined covariate."""
        return f"coalesce({self.sql}, {double(self.mean)})"

    @property
    def standardised(self) -> str:
        return f"coalesce(({self.sql} - {double(self.mean)}) / {double(self.spread)}, 0)"


@dataclass
class Encoding:
    """Each covariate's features, of which a constant has none. Texts have their commonest first."""

    features: dict[str, list[Feature]]
    distinct_texts: dict[str, int] = field(default_factory=dict)
    unusable: list[str] = field(default_factory=list)  # The guard will refuse these.

    def commonest(self, names: Sequence[str], indicators: int) -> list[Feature]:
        """These covariates' features, with only as many indicators. Each text keeps its first."""
        features = [feature for name in names for feature in self.features[name]]
        firsts = {self.features[name][0] for name in names if self.features[name]}
        levels = [feature for feature in features if feature.level is not None]
        levels.sort(key=lambda feature: (feature not in firsts, -feature.copies))
        dropped = set(levels[max(indicators, 0) :]) - firsts
        return [feature for feature in features if feature not in dropped]

    def pooling_note(self, names: Sequence[str], kept: Sequence[Feature]) -> str:
        """One value needs no indicator, since it is what the others are compared with."""
        pooled = (
            name
            for name in names
            if self.distinct_texts.get(name, 0) > 1 + sum(each.covariate == name for each in kept)
        )
        return listed("The rarer values of these texts count as one", pooled)


def is_text(dtype: pl.DataType) -> bool:
    return dtype in TEXT_TYPES


def is_time(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Date | pl.Datetime)


def encode(engine: Engine, rows: str, schema: pl.Schema, counted: str = "true") -> Encoding:
    """The features of the columns in `schema`. Only the rows that are `counted` shape them."""
    encoding = Encoding({name: [] for name in schema})
    texts = [name for name, dtype in schema.items() if is_text(dtype)]
    numbers = [
        {
            "name": name,
            "is_time": is_time(dtype),
            "is_typed": dtype.is_integer() or dtype.is_float(),
        }
        for name, dtype in schema.items()
        if not is_text(dtype)
    ]
    if numbers:
        _add_numbers(encoding, engine, rows, numbers, counted)
    if texts:
        _add_texts(encoding, engine, rows, texts, counted)
    return encoding


def _add_numbers(
    encoding: Encoding, engine: Engine, rows: str, numbers: list[dict[str, Any]], counted: str
) -> None:
    profile = engine.query(engine.render("learned_number_profile", rows, numbers, counted))
    for place, faults, varies, mean, spread in profile.sort("place").iter_rows():
        covariate = numbers[place]
        name = covariate["name"]
        if faults and not covariate["is_time"]:
            encoding.unusable.append(name)
        if varies and spread > 0:
            spread = rounded(spread)
            sql = engine.render("learned_number", covariate)
            encoding.features[name] = [Feature(name, sql, round(mean / spread, 7) * spread, spread)]


def _add_texts(
    encoding: Encoding, engine: Engine, rows: str, names: list[str], counted: str
) -> None:
    sql = engine.render("learned_level_profile", rows, names, counted, MOST_LEVELS)
    for place, level, copies, known, levels, _ in (
        engine.query(sql).sort("place", "level_rank").iter_rows()
    ):
        name, share = names[place], copies / known
        encoding.distinct_texts[name] = levels
        # A text that occurs once can teach nothing, and the second of two repeats the first.
        if 1 < copies < known and not (levels == 2 and encoding.features[name]):
            indicator = engine.render("learned_indicator", name, level)
            spread = (share * (1 - share)) ** 0.5
            encoding.features[name].append(Feature(name, indicator, share, spread, level, copies))


def rounded(total: float) -> float:
    """An engine's sums differ in their last bits from run to run, which could change a tree."""
    return float(f"{total:.7g}")


def double(value: float) -> str:
    """Without an exponent, engines would read a decimal."""
    return f"({value:.17e})"


def listed(what: str, names: Iterable[str]) -> str:
    """A sentence for the notes, or nothing if there are no names."""
    if not (distinct := list(dict.fromkeys(names))):
        return ""
    more = len(distinct) - NAMES_IN_A_NOTE
    return f"{what}: {', '.join(distinct[:NAMES_IN_A_NOTE])}{f' and {more:,} more' * (more > 0)}."
