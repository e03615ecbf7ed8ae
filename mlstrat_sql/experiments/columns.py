"""Fits a cohort to an experiment's columns, by name and without changing a value."""

import re
import warnings
from collections.abc import Collection, Mapping

from mlstrat_sql.errors import InputError
from mlstrat_sql.experiments.design import stored_name
from mlstrat_sql.experiments.stores import Store
from mlstrat_sql.tables import WarehouseSource

# The names of types, on all three engines.
_NARROW_INTEGER = re.compile(r"u?(tinyint|smallint|int|integer)")
_TEXT = re.compile(
    r"(varchar|bpchar|char|character|character varying|text|string|enum)(\(.*\))?", re.S
)
_NUMBER = re.compile(r"u?(big|huge)int|float|real|double( precision)?|(decimal|numeric)(\(.*\))?")


def widened(store: Store, native: str) -> str:
    """A type with room for later waves: for larger ids, longer text and new categories."""
    if _NARROW_INTEGER.fullmatch(native.lower()):
        return "bigint"
    return store.text_type if _TEXT.fullmatch(native.lower()) else native


def as_first_recorded(store: Store, cohort: WarehouseSource) -> str:
    """A select list of all the cohort's columns, in the types in which they are stored."""
    quote = store.engine.quote
    return ", ".join(
        f"cast(t.{quote(name)} as {widened(store, native)}) as {quote(stored_name(name))}"
        for name, native in store.column_types(cohort.relation).items()
    )


def as_recorded(
    store: Store, cohort: WarehouseSource, recorded: Mapping[str, str], ids: Collection[str | None]
) -> str:
    """A select list of the `recorded` columns, in their types."""
    given = store.column_types(cohort.relation)
    items = []
    for name, stored in recorded.items():
        if cohort.named(name):
            own = cohort.column(name)
            value = _converted(store, cohort, own, widened(store, given[own]), stored, name in ids)
        else:
            warnings.warn(f"The cohort has no column {name}, so new units get NULL.", stacklevel=2)
            value = "null"
        items.append(f"cast({value} as {stored}) as {store.engine.quote(name)}")
    return ", ".join(items)


def _converted(
    store: Store, cohort: WarehouseSource, name: str, given: str, stored: str, is_id: bool
) -> str:
    """What to cast to the stored type. An engine would round or reinterpret in silence."""
    column = f"t.{store.engine.quote(name)}"

    def any_row(condition: str) -> bool:
        rows = f"select 1 as found from {cohort.relation} as t where {condition} limit 1"
        return store.engine.query(rows).height > 0

    if given.lower() == stored.lower():
        return column
    if not any_row(f"{column} is not null"):
        return "null"
    refusal = f"{name} is {given} in the cohort and {stored} in the experiment"
    # Frames hold UUIDs and JSON as text.
    kinds = {_kind(given), _kind(stored)}
    if len(kinds) > 1 and not kinds <= {_kind(store.text_type), "uuid", "json", "jsonb"}:
        raise InputError(f"{refusal}, so their values cannot be compared. Cast it to {stored}.")
    if is_id and any_row(store.engine.render("is_inexact_id", column)):
        raise InputError(
            f"{refusal}, and is fractional or too large for a float to hold exactly. "
            "Store ids as integers or text."
        )
    lossy = InputError(
        f"{refusal}, which cannot hold all its values. Cast it to {stored} first, or alter the "
        "column's type in the table of assignments."
    )
    try:
        if any_row(f"cast(cast({column} as {stored}) as {given}) is distinct from {column}"):
            raise lossy
    except store.cast_errors as error:
        raise lossy from error
    return column


def _kind(native: str) -> str:
    name = native.lower()
    if _NUMBER.fullmatch(name):
        return "number"
    return re.sub(r"\(\d+\)|_(s|ms|ns)$", "", name) if name.startswith("time") else name
