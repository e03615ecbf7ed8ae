"""What a design that has been assigned will be able to detect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.power import power
from mlstrat_sql.reporting.numbers import number, percent
from mlstrat_sql.reporting.wording import Statement, arm_phrase, saving_statement
from mlstrat_sql.tables import TableLike

SCALES = (0.25, 0.5, 1, 2, 4)
FEWEST_FOR_A_CURVE = 16  # Units or clusters in the smallest arm.


@dataclass(frozen=True)
class Outlook:
    answers: list[Statement]
    saving: Statement | None = None
    curve: pl.DataFrame | None = None
    basis: str = ""
    cautions: list[str] = field(default_factory=list)


def rehearsed_outlook(pretest: TableLike, arms: pl.DataFrame, /, **arguments: Any) -> Outlook:
    """From the pretest table. The arguments are those of `power`."""
    people, outcome = int(arms["people"].sum()), arguments["outcome"]
    curve = power(pretest, n=_sizes(people, arms), **arguments)
    rows = curve.filter(n=people)
    notes = [rows["notes"][0]] * bool(rows["notes"][0])
    # So many people would fill more of the pretest's clusters than the experiment has.
    is_coarser = (excess := (rows["clusters"][0] or 0) / int(arms["units"].sum())) > 1.05
    if is_coarser:
        rows = power(pretest, n=round(people / excess), **arguments)
        notes.append("The pretest's clusters are smaller than these, so the figure is cautious.")

    def in_units(row: dict[str, Any]) -> str:
        lift = row["mde_lift"] or 0
        share = f" ({percent(lift, lift)})" if lift > 0 else ""
        return f"{_rounded(row['mde'])}{share} in {outcome}"

    ratio = (rows["std_error"][0] / rows.filter(design="complete")["std_error"][0]) ** 2
    saving = saving_statement(ratio, people, outcome)
    basis = "Rehearsed on the pretest table, beside complete randomization."
    return Outlook(_answers(rows, in_units), saving, None if is_coarser else curve, basis, notes)


def assumed_outlook(r2: float | None, arms: pl.DataFrame, /, **arguments: Any) -> Outlook:
    """Without a pretest table: for a normal outcome of which the score explains `r2`."""
    units, people = int(arms["units"].sum()), int(arms["people"].sum())
    # A model's R² is of people, and says little about their clusters.
    explained = max(r2 or 0, 0) if units == people else 0
    score, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    outcome = score * explained**0.5 + noise * (1 - explained) ** 0.5
    rows = pl.DataFrame({"score": score, "y": outcome / outcome.std()}).with_row_index("id")
    try:
        curve = power(rows, unit="id", outcome="y", n=_sizes(units, arms), **arguments)
    except InputError as refusal:
        return Outlook([Statement("The detectable effect cannot be found.", str(refusal))])
    scale = "standard deviations" + " of the clusters' means" * (units != people)
    answers = _answers(curve.filter(n=units), lambda row: f"{_rounded(row['mde'])} {scale}")
    credit = (
        f"of which the score explains {explained:.0%}" if explained else "and no credit for a score"
    )
    basis = f"In {scale}, for a bell-shaped outcome {credit}."
    advice = (
        f"{basis} Give the report a pretest table and an outcome for a figure in its own units."
    )
    saving = saving_statement(1 - explained, people, "the outcome") if explained else None
    return Outlook(answers, saving, curve if units == people else None, basis, [advice])


def _sizes(size: int, arms: pl.DataFrame) -> list[int]:
    smallest = min(arms["units"], default=0)
    return [round(size * s) for s in SCALES if s >= 1 or smallest * s >= FEWEST_FOR_A_CURVE]


def _answers(rows: pl.DataFrame, size: Callable[[dict[str, Any]], str]) -> list[Statement]:
    """One for each arm of the planned design, unless they agree."""
    planned = rows.filter(design=rows["design"][0])
    agree, answers = planned["mde"].n_unique() == 1, []
    for row in planned.head(1 if agree else planned.height).to_dicts():
        arm = "" if agree else f", for {arm_phrase(row['arm'])}"
        detail = (
            f"An effect of that size would be found {row['power']:.0%} of the time. Smaller ones "
            "would often be missed."
        )
        answers.append(
            Statement(f"This design can detect an effect of {size(row)}{arm}.", detail)
            if isfinite(row["mde"])
            else Statement(f"This design is too small to detect any effect reliably{arm}.")
        )
    return answers


def _rounded(effect: float) -> str:
    return number(effect, doubt=effect)
