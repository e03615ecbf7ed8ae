"""What a design that has been assigned will be able to detect."""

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
    rows = curve.filter(n=people).to_dicts()
    planned = [row for row in rows if row["design"] == rows[0]["design"]]
    answers = []
    for row in planned:
        lift = (
            f" ({percent(row['mde_lift'], row['mde_lift'])})" if (row["mde_lift"] or 0) > 0 else ""
        )
        answers.append(
            _detects(row, f"{number(row['mde'], row['mde'])}{lift} in {outcome}", len(planned))
        )
    ratio = (rows[0]["std_error"] / rows[-len(planned)]["std_error"]) ** 2
    basis = "Rehearsed on the pretest table, beside complete randomization."
    notes = [rows[0]["notes"]] * bool(rows[0]["notes"])
    return Outlook(answers, saving_statement(ratio, people, outcome), curve, basis, notes)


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
    planned = curve.filter(n=units, design=curve["design"][0]).to_dicts()
    scale = "standard deviations" + " of the clusters' means" * (units != people)
    answers = [
        _detects(row, f"{number(row['mde'], row['mde'])} {scale}", len(planned)) for row in planned
    ]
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


def _detects(row: dict[str, Any], effect: str, arms: int) -> Statement:
    arm = f", for {arm_phrase(row['arm'])}" * (arms > 1)
    if not isfinite(row["mde"]):
        return Statement(f"This design is too small to detect any effect reliably{arm}.")
    detail = (
        f"An effect of that size would be found {row['power']:.0%} of the time. Smaller ones "
        "would often be missed. There are no outcomes yet."
    )
    return Statement(f"This design can detect an effect of {effect}{arm}.", detail)
