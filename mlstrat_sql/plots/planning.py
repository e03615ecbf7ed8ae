"""Charts for choosing a size and a design."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.plots.chart import COLOURS, MUTED, Chart, canvas, label, result_of


def power_curve(result: pl.DataFrame) -> Chart:
    """From `power` with a list of `n`: the power for its effect, or else the detectable effect."""
    result = result_of("power", result, "design", "arm", "n", "mde", "power", "effect")
    if result.group_by("design").agg(pl.col("n").n_unique())["n"].max() == 1:
        raise InputError("A curve takes several sizes. Give power a list, as n=[500, 1000, 2000].")
    is_power = result["effect"].n_unique() == 1 and result["effect"].is_finite().all()
    if result.n_unique(["design", "n", "mde"]) == result.n_unique(["design", "n"]):
        result = result.filter(arm=result["arm"][0])  # Arms of one size share a line.
    lines = result.partition_by("design", "arm")
    with canvas([2.9]) as (figure, [axes]):
        marks, names = [], []
        for line, style in _styled(lines):
            points = line.sort("n")["n", "power" if is_power else "mde"]
            marks += axes.plot(*points, marker="o", markersize=4, **style)
            arm = f", {label(line['arm'][0], 14)}" if result["arm"].n_unique() > 1 else ""
            names.append(label(line["design"][0]) + arm)
        axes.legend(marks, names)
        sizes = result["n"].unique().sort().to_list()
        if sizes[-1] >= 8 * sizes[0]:
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(sizes[:: -(-len(sizes) // 5)])
        axes.xaxis.set_major_formatter("{x:,.0f}")
        if is_power:
            axes.yaxis.set_major_formatter("{x:.0%}")
            axes.set(ylim=(0, 1.03), title=f"Power for an effect of {result['effect'][0]:.3g}")
        else:
            axes.set_ylim(bottom=0)
            axes.set_title(f"Effect detected with {result['power'][0]:.0%} power")
        axes.set_xlabel("Units in all arms")
        axes.grid(axis="y")
    return Chart(figure, f"{axes.get_title('left')}, by the size of the experiment")


def designs(result: pl.DataFrame) -> Chart:
    """Aufenanger's Figure 1: how each design's estimates fall around the true effect."""
    operation = "compare_designs with detail='distribution'"
    lines = result_of(operation, result, "design", "estimate", "density").partition_by("design")
    with canvas([3.0 + 0.22 * (len(lines) // 2)]) as (figure, [axes]):
        marks = [
            axes.plot(*line.sort("estimate")["estimate", "density"], **style)[0]
            for line, style in _styled(lines)
        ]
        names = [label(line["design"][0]) for line in lines]
        figure.legend(marks, names, loc="outside lower center", ncols=2)
        axes.set(yticks=[], xlabel="Estimate less the true effect")
        axes.set_ylim(bottom=0)
        axes.set_title("Where each design's estimates fall")
        axes.spines["left"].set_visible(False)
    return Chart(figure, "The distribution of each design's estimates. Narrower is better.")


def _styled(lines: list[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, dict[str, Any]]]:
    """Complete randomization is the grey yardstick."""
    styles = cycle((colour, dashes) for dashes in ("-", "-.", ":") for colour in COLOURS)
    greys = cycle((MUTED, dashes) for dashes in ("--", ":", "-."))
    for line in lines:
        colour, dashes = next(greys if line["design"][0] == "complete" else styles)
        yield line, {"color": colour, "linestyle": dashes, "linewidth": 1.8}
