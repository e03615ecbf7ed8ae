"""A plan with a separate table of outcomes, joined in memory."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.series import unnamed
from mlstrat_sql.tables import with_roles
from mlstrat_sql.tables.files import names_in
from mlstrat_sql.tables.frames import FrameSource, PolarsSource
from mlstrat_sql.tables.source import Source

MEASURED = ("metrics", "ratios", "exposed", "received")
RECORDED = ("unit", "arm", "block", "score", "cluster", "covariates", "by", "balance")
_DEFAULTS = {"arm": "arm", "block": "block", "control": "control"}
_UUID = "^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$"


class JoinedSource(FrameSource):
    """Every row of the plan. Only what `arguments` measure comes from the outcomes."""

    def __init__(self, plan: Source, outcomes: Source, arguments: Mapping[str, Any]) -> None:
        roles = _DEFAULTS | dict(arguments)
        with_roles(outcomes, roles)  # Before the plan's ids are matched to its own.
        self._plan = _fetched_once(with_roles(plan, roles, outcomes))
        self._outcomes = _fetched_once(with_roles(outcomes, roles, plan))
        wanted = names_in([roles.get(role) for role in MEASURED])
        if not wanted:
            raise InputError("Name the columns of the outcomes to compare, as metrics.")
        self._measured = list(dict.fromkeys(map(outcomes.column, wanted)))
        recorded = names_in([roles.get(role) for role in RECORDED])
        needed = outcomes.named(*plan.named(*recorded, "cluster", "wave", "probability"))
        if twice := [name for name in self._measured if name in needed]:
            raise InputError(
                f"{twice[0]} would name a column of the plan and one of the outcomes. Rename one."
            )
        advice = " Covariates and segments come from the plan, where treatment cannot reach them."
        for name in outcomes.named(*names_in([roles.get("covariates"), roles.get("by")])):
            plan.column(name, advice)
        replaced = plan.named(*self._measured)
        super().__init__([*(n for n in plan.columns if n not in replaced), *self._measured])
        self._positions, self.note = _matched(self._plan, self._outcomes, roles["unit"])

    def _series(self, name: str) -> pl.Series:
        if name in self._measured:
            values = unnamed(self._outcomes.frame([name]).to_series())
            return values.gather(self._positions).alias(name)
        return self._plan.frame([name]).to_series()

    def _with_columns(self, added: pl.DataFrame) -> Any:
        return self.frame(self.columns).hstack(added)

    def _rows(self, positions: pl.Series) -> FrameSource:
        return PolarsSource(self.frame(self.columns)[positions])


def _fetched_once(table: Source) -> Source:
    """Two queries need not give their rows in the same order."""
    return table if isinstance(table, FrameSource) else PolarsSource(table.frame(table.columns))


def _matched(plan: Source, outcomes: Source, unit: str) -> tuple[pl.Series, str]:
    """Each planned unit's row of the outcomes, and what did not match."""
    planned, measured = (unnamed(t.frame([t.column(unit)]).to_series()) for t in (plan, outcomes))
    if measured.has_nulls():
        raise InputError(
            f"{unit} is empty in {measured.null_count():,} rows of the outcomes. Remove them."
        )
    if len(measured) and planned.dtype.is_numeric() != measured.dtype.is_numeric():
        raise InputError(
            f"{unit} is a number in only one of the plan and the outcomes, so ids such as 007 and "
            "7 would not match. Give both the same type."
        )
    planned, measured = _as_text(planned), _as_text(measured)
    if len(repeated := measured.filter(measured.is_duplicated())):
        raise InputError(
            f"{unit} repeats in {len(repeated):,} of {len(measured):,} rows of the outcomes (for "
            f"example {repeated.sort()[0]}). Aggregate to one row per unit first."
        )
    rows = measured.to_frame().with_row_index("row")
    positions = planned.to_frame().join(rows, on="id", how="left", maintain_order="left")["row"]
    if not positions.count():
        raise InputError(
            f"No unit of the plan has a row in the outcomes. Check that both hold the same {unit}."
        )
    absent = planned.filter(positions.is_null()).drop_nulls()
    strangers = measured.filter(~measured.is_in(planned.implode()))
    notes = {
        "Units of the plan with no row in the outcomes": absent,
        "Outcome rows of unassigned units are left out": strangers,
    }
    return positions, " ".join(
        f"{note}: {len(ids):,} (for example {ids.sort()[0]})."
        for note, ids in notes.items()
        if len(ids)
    )


def _as_text(ids: pl.Series) -> pl.Series:
    """Text cannot round two ids into one. A UUID is the same in either letter case."""
    text = ids.cast(pl.String).alias("id")
    if ids.dtype.is_numeric():
        return text.str.replace(r"\.0+$", "")
    return text.str.to_lowercase().zip_with(text.str.contains(_UUID).fill_null(False), text)
