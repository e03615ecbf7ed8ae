"""The chart of the randomization distribution."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mlstrat_sql.adjustment.indicators import with_numeric_covariates
from mlstrat_sql.arrays import Floats
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Covariates, Names, Ratios, plain, study_arguments
from mlstrat_sql.operations.randomization_test import Prepared, prepared_rows
from mlstrat_sql.plots.chart import BLUE, FAINT, MOST_PANELS, Chart, canvas, label
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import TableLike, open_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Distribution(NamedTuple):
    metric: str
    arm: str
    observed: float
    drawn: Floats
    is_extreme: NDArray[np.bool_]
    is_studentized: bool


def randomization(
    data: TableLike,
    *,
    unit: str,
    metrics: Names = (),
    arm: str = "arm",
    control: str | int | bool = "control",
    block: str | None = "block",
    score: str | None = None,
    covariates: Covariates = (),
    cluster: str | None = None,
    missing: str = "error",
    statistic: str = "studentized",
    draws: int = 9999,
    seed: str | int = 0,
    ratios: Ratios | None = None,
    cap: float | None = None,
) -> Chart:
    """The statistic of `randomization_test` over its draws, with the observed value.

    Each metric and arm gets a panel, whose coloured tails hold the two-sided p-value. The draws
    are made in Python, so each unit's adjusted outcome is fetched.
    """
    settings = evaluate("test_settings", statistic, "two-sided", draws, 0.05, plain(seed), None)
    source = open_table(data)
    roles: dict[str, Any] = {"arm": arm, "block": block, "score": score, "cluster": cluster}
    columns, study = study_arguments(
        source, unit=unit, metrics=metrics, covariates=covariates, ratios=ratios, **roles
    )
    study |= {"control": plain(control), "missing": missing, "cap": cap}
    prepared = Prepared(with_numeric_covariates(prepared_rows, source, columns, study))
    found = list(_distributions(prepared, settings))
    with canvas([2.9 if len(found) == 1 else 2.2] * len(found)) as (figure, all_axes):
        for axes, distribution in zip(all_axes, found, strict=True):
            _draw(axes, distribution)
    shares = ", ".join(f"{np.mean(each.is_extreme):.2%}" for each in found)
    return Chart(figure, f"If treatment did nothing, the share of draws as extreme: {shares}")


def _distributions(prepared: Prepared, settings: dict[str, Any]) -> Iterator[Distribution]:
    tests = prepared.tests.sort("metric", "comparison")
    if tests.height > MOST_PANELS:
        raise InputError(
            f"A chart holds {MOST_PANELS} tests, not {tests.height}. Give fewer metrics."
        )
    for test in tests.iter_rows(named=True):
        rows = prepared.step("without_effect", prepared.draws(test, settings), settings)
        is_studentized = settings["statistic"] == "studentized" and test["can_studentize"]
        values = pl.col("observed", "drawn")
        shown = rows.select(_unbounded(values) if is_studentized else values * pl.col("scale"))
        yield Distribution(
            test["metric_name"],
            test["arm"],
            shown["observed"][0],
            shown["drawn"].to_numpy(),
            rows["is_extreme"].to_numpy(),
            is_studentized,
        )


def _unbounded(statistic: pl.Expr) -> pl.Expr:
    """The difference over its standard error, which the test keeps between -1 and 1."""
    rest = 1 - statistic**2
    return statistic / (rest * (rest > 1e-10)).abs().sqrt()


def _draw(axes: "Axes", distribution: Distribution) -> None:
    metric, arm, observed, drawn, is_extreme, is_studentized = distribution
    # Without any spread within the arms, a statistic is infinite. It is drawn at the edge.
    values = np.append(drawn, observed)
    reach = 1.08 * np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    bins = int(np.clip(30 * reach / (np.abs(drawn).clip(0, reach).max() or reach), 30, 150))
    edges = np.linspace(-reach, reach, 2 * bins)
    parts = (drawn, drawn[is_extreme])
    counts = [np.histogram(part.clip(-reach, reach), edges)[0] for part in parts]
    for count, colour in zip(counts, (FAINT, BLUE), strict=True):
        axes.stairs(count, edges, fill=True, color=colour)
    place = float(np.clip(observed, -reach, reach))
    axes.axvline(place, color=BLUE, linewidth=2)
    axes.annotate(
        f"observed {observed:.3g}".replace("-", "\N{MINUS SIGN}"),
        (place, 1),
        xycoords=axes.get_xaxis_transform(),
        xytext=(-5 if place > 0 else 5, -2),
        textcoords="offset points",
        ha="right" if place > 0 else "left",
        va="top",
        color=BLUE,
    )
    axes.set(yticks=[], ylim=(0, 1.2 * counts[0].max()))
    axes.set_xlabel("Difference over its standard error" if is_studentized else "Difference")
    axes.spines["left"].set_visible(False)
    axes.set_title(f"If {label(arm, 14)} did nothing to {label(metric, 18)}")
