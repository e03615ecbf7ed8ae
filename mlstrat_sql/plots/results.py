"""Charts of an experiment: its effects and its balance."""

from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.plots.chart import (
    BLUE,
    INK,
    MOST_PANELS,
    MUTED,
    PALE,
    RED,
    Chart,
    canvas,
    label,
    name_rows,
    result_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS, MOST_COVARIATES = 200, 15


def effects(results: pl.DataFrame) -> Chart:
    """The effects and intervals from `analyze` or `randomization_test`, a panel for each metric."""
    results = result_of("analyze", results, "metric", "arm", "effect", "ci_lower", "ci_upper")
    panels = results.partition_by("metric", maintain_order=True)
    if len(panels) > MOST_PANELS or results.height > MOST_ROWS:
        raise InputError(
            f"A chart holds {MOST_PANELS} metrics and {MOST_ROWS} rows, not {len(panels)} and "
            f"{results.height:,}. Filter the result first."
        )
    with canvas([1.0 + 0.32 * panel.height for panel in panels]) as (figure, all_axes):
        for axes, panel in zip(all_axes, panels, strict=True):
            _draw_intervals(axes, panel.to_dicts())
            axes.set_title(f"Effect on {label(panel['metric'][0])}")
    names = ", ".join(panel["metric"][0] for panel in panels)
    return Chart(figure, f"The effects on {names}, with their intervals")


def _draw_intervals(axes: "Axes", rows: list[dict[str, Any]]) -> None:
    values = [row[key] for row in rows for key in ("effect", "ci_lower", "ci_upper")]
    finite = [0, *(value for value in values if value is not None and isfinite(value))]
    margin = 0.1 * (max(finite) - min(finite)) or 1
    left, right = min(finite) - margin, max(finite) + margin
    axes.axvline(0, color=INK, linewidth=1)
    for place, row in enumerate(rows):
        lower, upper = row["ci_lower"], row["ci_upper"]
        has_interval = lower is not None and upper is not None
        colour = BLUE if has_interval and not lower <= 0 <= upper else MUTED
        if has_interval:
            axes.hlines(place, max(lower, left), min(upper, right), colour, linewidth=2.5)
            for limit, edge, arrow in ((lower, left, "<"), (upper, right, ">")):
                if not isfinite(limit):
                    axes.plot(edge, place, arrow, color=colour, clip_on=False)
        if row["effect"] is not None:
            axes.plot(row["effect"], place, "o", color=colour, markersize=9, markeredgecolor="w")
    axes.set_xlim(left, right)
    several_arms = len({row["arm"] for row in rows}) > 1
    name_rows(axes, [_row_name(row, several_arms) for row in rows])


def _row_name(row: dict[str, Any], several_arms: bool) -> str:
    if (part := subset_name(row)) is None:
        return label(row["arm"])
    return f"{label(row['arm'], 10)}: {label(part, 20)}" if several_arms else label(part)


def subset_name(row: dict[str, Any]) -> str | None:
    """The units that a row of `analyze` is about, unless it is about them all."""
    among, segment = row.get("among", "all"), row.get("segment")
    if segment is not None:
        return f"{among} = {segment}"
    return {"all": None, "exposed": "the exposed"}.get(among, f"{among} is NULL")


def balance(findings: pl.DataFrame) -> Chart:
    """From the result of `check`, each covariate's difference from the control, largest first.

    The bars span what chance gives 19 times in 20 under the design.
    """
    findings = result_of("check", findings, "check", "subject", "arm", "value", "std_error")
    rows = findings.filter(check="balance").drop_nulls("value")
    if rows.is_empty():
        raise InputError("No covariate was compared. Give check some covariates, or a score.")
    # A failure comes first, however small it is.
    rows = rows.sort(pl.col("status") == "pass", -pl.col("value").abs(), "subject", "arm")
    shown, several_arms = rows.head(MOST_COVARIATES), rows["arm"].n_unique() > 1
    places, chance = np.arange(shown.height), 1.96 * shown["std_error"].fill_null(0).to_numpy()
    with canvas([1.0 + 0.25 * shown.height]) as (figure, [axes]):
        axes.barh(places, 2 * chance, 0.62, -chance, color=PALE)
        axes.axvline(0, color=INK, linewidth=1)
        colours = [BLUE if status == "pass" else RED for status in shown["status"]]
        axes.scatter(shown["value"], places, color=colours, edgecolors="w", s=55, zorder=3)
        name_rows(
            axes,
            [
                f"{label(arm, 10)}: {label(subject, 20)}" if several_arms else label(subject)
                for subject, arm in shown["subject", "arm"].rows()
            ],
        )
        reach = 1.1 * max(chance.max(), np.abs(shown["value"].to_numpy()).max()) or 1
        axes.set(xlim=(-reach, reach), xlabel="Difference, in standard deviations")
        axes.grid(False)
        part = f": the worst {shown.height} of {rows.height}" if shown.height < rows.height else ""
        axes.set_title(f"Balance{part}")
    return Chart(figure, "How far the arms differ from the control in each covariate")
