"""Charts of a score: what it rests on, and how well it predicts."""

from itertools import cycle

import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.model import Model
from mlstrat_sql.operations.columns import Columns
from mlstrat_sql.plots.chart import BLUE, COLOURS, MUTED, Chart, canvas, label, name_rows
from mlstrat_sql.tables import TableLike, open_table

BINS = 10
MOST_COVARIATES = 12


def importances(model: Model) -> Chart:
    """Each covariate's share of what the model explains. The small ones are summed."""
    if not isinstance(model, Model):
        raise InputError("This chart takes a Model, as fit returns.")
    if model.importances["importance"].has_nulls():
        raise InputError("A linear model from scikit-learn has no importances. Use one from fit.")
    rows = [(label(name), share) for name, share in model.importances.rows()]
    if len(rows) > MOST_COVARIATES:
        rest = rows[MOST_COVARIATES - 1 :]
        rows[MOST_COVARIATES - 1 :] = [(f"{len(rest):,} others", sum(share for _, share in rest))]
    names, shares = zip(*rows, strict=True)
    with canvas([0.6 + 0.25 * len(rows)]) as (figure, [axes]):
        bars = axes.barh(range(len(rows)), shares, 0.62, color=BLUE)
        axes.bar_label(bars, fmt="{:.0%}", padding=4, color=MUTED)
        name_rows(axes, names)
        axes.set(xticks=[], xlim=(0, 1.15 * max(shares) or 1), title="What the score rests on")
        axes.spines["bottom"].set_visible(False)
    return Chart(figure, "Each covariate's share of what the model explains")


def score_against_outcome(
    data: TableLike,
    *,
    outcome: str,
    score: str = "score",
    arm: str | None = None,
    control: str = "control",
    missing: str = "error",
) -> Chart:
    """The mean outcome in each tenth of the score, with two standard errors either way.

    With `arm`, each arm has a line. The means are taken where the table lives.
    """
    source = open_table(data)
    columns = Columns(source)
    names = {"score": columns.one(score), "outcome": columns.one(outcome), "arm": columns.one(arm)}
    bins = source.query("score_bins", columns.used, **names, missing=missing, bins=BINS)
    if bins.is_empty():
        raise InputError(f"{outcome} is NULL in every row, so there is nothing to draw.")
    lines = bins.sort(pl.col("arm") != control, "arm", "score").partition_by("arm")
    if len(lines) > len(COLOURS) + 1:
        raise InputError(f"A chart holds {len(COLOURS) + 1} arms, not {len(lines)}. Leave out arm.")
    with canvas([2.9]) as (figure, [axes]):
        colours = cycle([MUTED, *COLOURS] if arm else COLOURS)
        marks = [
            axes.errorbar(
                line["score"],
                line["outcome"],
                2 * line["std_error"].fill_null(0).fill_nan(0),
                fmt="o-",
                color=next(colours),
                markersize=4,
                elinewidth=0.8,
            )[0]
            for line in lines
        ]
        if arm:
            axes.legend(marks, [label(line["arm"][0]) for line in lines])
        axes.set(xlabel="Score", ylabel=f"Mean {label(outcome)}", title="Score against outcome")
        axes.locator_params(nbins=6)
        axes.grid(axis="y")
    return Chart(figure, f"The mean of {outcome} in each tenth of the score")
