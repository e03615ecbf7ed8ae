"""How lists, mappings and None are written in a flag."""

import csv
from collections.abc import Sequence
from typing import Any


def names(given: Sequence[str]) -> list[str]:
    """Separated by commas, as in a CSV file, or with the flag repeated."""
    return [name for row in csv.reader(given, skipinitialspace=True) for name in row if name]


def integers(given: Sequence[str]) -> list[int]:
    return list(map(integer, names(given)))


def sizes(given: Sequence[str]) -> list[int]:
    if "000" in names(given):
        raise ValueError("Commas separate sizes, so write 10000 without one.")
    return integers(given)


def name_or_none(given: str) -> str | None:
    return None if given.lower() in ("", "none") else given


def counts(given: Sequence[str]) -> dict[str, int]:
    """age=4,income=3"""
    return {name: integer(count) for name, count in _pairs(names(given), "NAME=NUMBER").items()}


def names_or_counts(given: Sequence[str]) -> Any:
    return counts(given) if any("=" in item for item in given) else names(given)


def strata(given: Sequence[str]) -> dict[str, int | None]:
    """country,age=4"""
    items = (item.partition("=") for item in names(given))
    return {name: integer(bins) if bins else None for name, _, bins in items}


def covariates(given: Sequence[str]) -> Any:
    """a,b for all metrics, or spend=a,b for one."""
    if not any("=" in item for item in given):
        return names(given)
    return {metric: names([rest]) for metric, rest in _pairs(given, "METRIC=COLUMNS").items()}


def ratios(given: Sequence[str]) -> dict[str, list[str]]:
    """basket=spend/orders"""
    form = "NAME=NUMERATOR/DENOMINATOR"
    parts = {name: ratio.split("/") for name, ratio in _pairs(names(given), form).items()}
    if any(len(columns) != 2 for columns in parts.values()):
        raise ValueError(f"Write each as {form}.")
    return parts


def separator(given: str) -> str:
    return "\t" if given in ("tab", r"\t") else given


def _pairs(items: Sequence[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise ValueError(f"Write {item} as {form}.")
        if name in pairs:
            raise ValueError(f"{name} is given twice.")
        pairs[name] = value
    return pairs


def integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number.") from None
