"""Plan an experiment's size from its pretest table."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Columns, Names, arm_labels, plain
from mlstrat_sql.planning import arguments
from mlstrat_sql.progress import progress
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import TableLike, open_table

RESULT = {
    "design": pl.String,
    "arm": pl.String,
    "n": pl.Int64,
    "std_error": pl.Float64,
    "mde": pl.Float64,
    "power": pl.Float64,
    "effect": pl.Float64,
    "mde_lift": pl.Float64,
    "clusters": pl.Int64,
    "notes": pl.String,
}


def power(
    pretest: TableLike,
    *,
    unit: str,
    outcome: str,
    n: int | Sequence[int] | None = None,
    effect: float | None = None,
    lift: float | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    covariates: Names | None = None,
    learner: Any = "auto",
    degree: int = 1,
    score: str | None = "auto",
    adjust_for: Names = (),
    ratios: Mapping[str, Sequence[str]] | None = None,
    arms: Sequence[str | int] | Mapping[Any, int] = ("control", "treatment"),
    weights: Sequence[int] | None = None,
    control: str | int | bool | None = None,
    block_size: int | None = None,
    n_blocks: int | None = None,
    within: Names = (),
    cluster: str | None = None,
    bins: Mapping[str, int] | None = None,
    seed: str | int = 0,
) -> pl.DataFrame:
    """What `assign` and `analyze` would detect, beside complete randomization.

    Give `n`, the units in all arms, for the detectable effect; an `effect` or a `lift` for the
    size that it takes; or both for the power. A list of `n` gives a curve.

    `score` is learned from `covariates` by `learner`, or is a column, or None. `adjust_for` has
    the covariates of `analyze`. `outcome` may be a name in `ratios`. The other arguments are
    those of `assign` and `analyze`.
    """
    from mlstrat_sql.learning.learners import require_learner
    from mlstrat_sql.planning.reading import Learning, read_history
    from mlstrat_sql.planning.rehearsal import Rehearsal
    from mlstrat_sql.planning.solving import MOST_UNITS, detectable_effect, needed_units

    arguments.require_targets(effect, lift, power, alpha)
    sizes = arguments.sizes(n, MOST_UNITS)
    if score is not None and not isinstance(score, str):
        raise InputError(
            "score is a column, 'auto' or None. A model would overstate the power on rows that it "
            "was fitted on: give its learner, or its scores for other rows as a column."
        )
    source = open_table(pretest)
    columns, learns = Columns(source), score == "auto"
    outcomes = [source.column(name) for name in arguments.outcome_columns(outcome, ratios)]
    adjusted = [source.column(name) for name in arguments.column_names("adjust_for", adjust_for)]
    shared = {"unit": columns.one(unit), "seed": plain(seed), "cluster": columns.one(cluster)}
    shared |= {"arms": arm_labels(arms), "weights": plain(weights)}
    blocks: dict[str, Any] = {
        "block_size": block_size,
        "n_blocks": n_blocks,
        "within": columns.several(within),
    }
    if isinstance(bins, Mapping):
        bins = {source.column(name): count for name, count in bins.items()}
    ranked_on = None if learns else columns.one(score)
    planned = evaluate(
        "design", **shared, **blocks, bins=bins, score="score" if learns else ranked_on
    )
    complete = evaluate("design", **shared, score=None, block_size=None, n_blocks=None, within=[])
    learning, inputs = None, []
    if learns:
        inputs = arguments.model_inputs(
            source, covariates, [planned["unit"], planned["cluster"], *outcomes]
        )
        require_learner(learner, degree)
        learning = Learning(inputs, learner, degree)
    elif covariates is not None or learner != "auto" or degree != 1:
        raise InputError(
            "covariates, learner and degree are for learning a score, so leave them out or leave "
            "out score. The analysis's covariates go in adjust_for."
        )
    arguments.require_known_earlier(
        outcomes, [ranked_on, *adjusted, *planned["within"], *planned["binned"], *inputs]
    )
    reference = arguments.control_place(planned["arms"], control)
    others = [place for place in range(len(planned["arms"])) if place != reference]

    key = zlib.crc32(str(plain(seed)).encode())
    given, random = planned | {"score": ranked_on}, np.random.default_rng(key)
    history, rows = read_history(source, given, outcomes, adjusted, learning, random)
    if lift is not None:
        effect = arguments.effect_of_lift(lift, history.mean)
    settings: dict[str, Any] = {"control": reference, "alpha": alpha, "seed": [key, 1]}
    name = _design_name(planned, learner if learns else None, bool(adjusted))
    designs = {name: Rehearsal(history, planned, adjusts=True, **settings)}
    designs.setdefault("complete", Rehearsal(history, complete, adjusts=False, **settings))
    if effect is not None and abs(effect) > designs[name].room(effect):
        raise InputError(
            f"{outcome} is 0 or 1 with a mean of {history.mean:.3g}, so it cannot change by "
            f"{effect:g}. Give 0.02 for two percentage points."
        )

    people = history.cluster_size
    wanted = sizes or [None if effect is not None else rows]
    for asked in filter(None, wanted):
        arguments.require_size(
            asked, people, max(design.fewest_units for design in designs.values())
        )
    results = []
    for size, name in progress([(s, d) for s in wanted for d in designs], "Rehearsing"):
        rehearsal = designs[name]
        if size is None:
            assert effect is not None
            units = needed_units(rehearsal, others, effect, power)
        else:
            units = round(size / people)
        for arm in others:
            mde = detectable_effect(rehearsal, units, arm, power, effect or 0.0)
            runs = rehearsal.runs(units, arm, effect or 0.0)
            results.append(
                {
                    "design": name,
                    "arm": planned["arms"][arm],
                    "n": size or round(units * people),
                    "std_error": runs.std_error,
                    "mde": mde,
                    "power": power if effect is None else runs.power(effect),
                    "effect": effect or mde,
                    "mde_lift": mde / history.mean if history.mean else None,
                    "clusters": None if cluster is None else units,
                }
            )
    return pl.DataFrame(results, schema=RESULT).with_columns(notes=pl.lit(history.notes))


def _design_name(design: Mapping[str, Any], learner: object, adjusts: bool) -> str:
    if learner is not None:
        return f"mls_{learner if isinstance(learner, str) else type(learner).__name__}"
    if design["score"] is not None:
        return "ranked"
    if design["groups"] or design["block_size"] or design["n_blocks"]:
        return "classical"
    return "complete_cuped" if adjusts else "complete"
