"""Turns the simulated splits into the tables that compare_designs returns."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.lab.simulation import Split
from mlstrat_sql.lab.splits import ENOUGH_FITS
from mlstrat_sql.learning.notes import LEAK_R2

TARGET_POWER = 0.7
MANY_TIES = 0.05
STEPS = "With so few values of the outcome, power moves in steps: go by variance_ratio."
BINS, REACH = 81, 4  # Out to this many standard errors of complete randomization.


def by_split(splits: Sequence[Split], designs: Sequence[str]) -> pl.DataFrame:
    """A row for each design and split, at the effect that complete randomization needs."""
    complete = [split.results["complete"].trial for split in splits]
    if not (rounding := 1e-9 * _standard_error(splits)):
        raise InputError("The outcome is constant in every cohort. Raise n, or choose another.")
    thresholds = np.concatenate([trial.thresholds for trial in complete])
    effect = float(np.quantile(thresholds, TARGET_POWER, method="inverted_cdf"))
    # With few values, many tests turn at that very effect. The part that gives the target counts.
    tied = np.mean(np.abs(thresholds - effect) <= rounding)
    short = TARGET_POWER - np.mean(thresholds < effect - rounding)
    part = short / tied if effect > rounding and math.isfinite(effect) else 1.0
    caveat = STEPS if tied > MANY_TIES and effect > rounding else ""
    rows = [
        {
            "design": name,
            "split": number,
            "fit": split.fit + 1,
            "variance": result.trial.variance,
            "complete_variance": complete[number - 1].variance,
            "power": part * np.mean(result.trial.thresholds <= effect + rounding)
            + (1 - part) * np.mean(result.trial.thresholds < effect - rounding),
            "squared_error": split.squared_error if name == "complete" else result.squared_error,
            "complete_squared_error": split.squared_error,
            "effect": effect if effect > rounding else 0.0,
            "training_rows": split.training_rows,
            "notes": f"{result.note} {caveat}".strip(),
        }
        for name in designs
        for number, split in enumerate(splits, 1)
        for result in [split.results[name]]
    ]
    return with_wins(pl.DataFrame(rows, schema_overrides={"squared_error": pl.Float64}))


def with_wins(table: pl.DataFrame) -> pl.DataFrame:
    """Each design's part of each split's win, which those that tie share."""
    least = pl.col("variance").min().over("split")
    bests = {
        "variance_wins": pl.col("variance") - least <= 1e-12 * pl.col("complete_variance").mean(),
        "power_wins": pl.col("power") == pl.col("power").max().over("split"),
    }
    return table.with_columns(**{key: won / won.sum().over("split") for key, won in bests.items()})


def summary(splits: pl.DataFrame) -> pl.DataFrame:
    """A row for each design. Splits that share a fit share its luck, so errors count fits."""
    together = "fit" if splits["fit"].n_unique() >= ENOUGH_FITS else "split"
    ratios = {
        "variance_ratio": ("variance", "complete_variance"),
        "power": ("power", "one"),
        "variance_wins": ("variance_wins", "one"),
        "power_wins": ("power_wins", "one"),
        "prediction_error": ("squared_error", "complete_squared_error"),
    }
    rows = []
    for own in splits.with_columns(one=1).partition_by("design", maintain_order=True):
        row = {"design": own["design"][0]}
        group = own[together].to_numpy() - 1
        for name, pair in ratios.items():
            above, below = (np.bincount(group, own[column].to_numpy()) for column in pair)
            row[name] = ratio = above.sum() / below.sum()
            spread = np.std(above - ratio * below, ddof=1) if len(above) > 1 else np.nan
            row[f"{name}_se"] = spread / below.mean() / len(above) ** 0.5
        row |= {"effect": own["effect"][0], "training_rows": own["training_rows"].min()}
        rows.append(row | {"notes": _notes(own)})
    return pl.DataFrame(rows).fill_nan(None)


def distributions(splits: Sequence[Split], designs: Sequence[str]) -> pl.DataFrame:
    """The density of each design's estimates where there is no effect, on one grid."""
    edges = np.linspace(-REACH, REACH, BINS + 1) * _standard_error(splits)
    centres = (edges[1:] + edges[:-1]) / 2
    parts = []
    for name in designs:
        errors = np.concatenate([split.results[name].trial.errors for split in splits])
        density = np.histogram(errors, edges)[0] / len(errors) / np.diff(edges)
        parts.append(pl.DataFrame({"design": name, "estimate": centres, "density": density}))
    return pl.concat(parts)


def _standard_error(splits: Sequence[Split]) -> float:
    return float(np.mean([split.results["complete"].trial.variance for split in splits]) ** 0.5)


def _notes(own: pl.DataFrame) -> str:
    note, count = Counter(own["notes"]).most_common(1)[0]
    if note and count < own.height:
        note = f"{note.removesuffix('.')} in {count} of {own.height} splits."
    unexplained, total = own["squared_error", "complete_squared_error"].mean().row(0)
    variance, complete = own["variance", "complete_variance"].mean().row(0)
    if unexplained is not None and unexplained < (1 - LEAK_R2) * total:
        note += " The score all but equals the outcome. Is a covariate measured too late?"
    elif variance < (1 - LEAK_R2) * complete:
        note += " Next to no variance is left. Is a covariate measured too late?"
    if own["effect"][0] == 0:
        note += " The outcome is constant in most cohorts, where any effect is found. Raise n."
    return str(note).strip()
