"""Plan an experiment's size from its pretest table."""

import zlib
from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Columns, Names, arm_labels, plain
from mlstrat_sql.operations.unit_table import horizon_columns
from mlstrat_sql.progress import progress
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source, TableLike, open_table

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
MOST_SIZES = 50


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
    from mlstrat_sql.planning.history import Learning, read_history
    from mlstrat_sql.planning.rehearsal import Rehearsal
    from mlstrat_sql.planning.solving import MOST_UNITS, detectable_effect, needed_units

    _check_targets(effect, lift, power, alpha)
    sizes = _sizes(n, MOST_UNITS)
    if score is not None and not isinstance(score, str):
        raise InputError(
            "score is a column, 'auto' or None. A model would overstate the power on rows that it "
            "was fitted on: give its learner, or its scores for other rows as a column."
        )
    source = open_table(pretest)
    columns, learns = Columns(source), score == "auto"
    outcomes = [source.column(name) for name in _measured(outcome, ratios)]
    adjusted = [source.column(name) for name in _names("adjust_for", adjust_for)]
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
        inputs = _model_inputs(source, covariates, [planned["unit"], planned["cluster"], *outcomes])
        require_learner(learner, degree)
        learning = Learning(inputs, learner, degree)
    elif covariates is not None or learner != "auto" or degree != 1:
        raise InputError(
            "covariates, learner and degree are for learning a score, so leave them out or leave "
            "out score. The analysis's covariates go in adjust_for."
        )
    _check_timing(outcomes, [ranked_on, *adjusted, *planned["within"], *planned["binned"], *inputs])
    reference = _control(planned["arms"], control)
    others = [place for place in range(len(planned["arms"])) if place != reference]

    key = zlib.crc32(str(plain(seed)).encode())
    given, random = planned | {"score": ranked_on}, np.random.default_rng(key)
    history, rows = read_history(source, given, outcomes, adjusted, learning, random)
    if lift is not None:
        effect = _absolute(lift, history.mean)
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
        _check_size(asked, people, max(design.fewest_units for design in designs.values()))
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


def _check_targets(effect: object, lift: object, power: object, alpha: float) -> None:
    evaluate("level", alpha)
    if not (isinstance(power, Real) and 0.5 <= float(power) <= 0.99):
        raise InputError(f"power must be a number from 0.5 to 0.99, not {power}. For 80% give 0.8.")
    if effect is not None and lift is not None:
        raise InputError("Give effect, in the outcome's units, or lift, but not both.")
    for name, value in (("effect", effect), ("lift", lift)):
        if value is not None and not (isinstance(value, Real) and isfinite(value) and value != 0):
            raise InputError(f"{name} must be one number other than zero, not {value!r}.")


def _sizes(n: object, most: int) -> list[int | None]:
    if n is None:
        return []
    listed = plain(n) if isinstance(plain(n), list | tuple | range) else [plain(n)]
    if not 1 <= len(listed) <= MOST_SIZES:
        raise InputError(f"n must list from 1 to {MOST_SIZES} sizes, not {len(listed):,}.")
    return [evaluate("whole_number", "n", plain(size), 1, most) for size in listed]


def _check_size(size: int, cluster_size: float, fewest: int) -> None:
    if round(size / cluster_size) < fewest:
        clusters = f", which is {fewest:,} clusters. n counts people" if cluster_size > 1 else ""
        raise InputError(
            f"n is {size:,}, and this design and its analysis take at least "
            f"{round(fewest * cluster_size):,} units{clusters}. Give a larger n."
        )


def _names(argument: str, names: Names) -> list[str]:
    listed: list[str] = evaluate("name_list", argument, plain(names))
    if argument == "adjust_for":
        evaluate("covariate_lists", [argument], listed)  # Refuses more than the analysis takes.
    return listed


def _measured(outcome: str, ratios: Mapping[str, Sequence[str]] | None) -> Sequence[str]:
    """The outcome's column, or its numerator and denominator."""
    if not ratios:
        return [outcome]
    parts = ratios.get(outcome) if isinstance(ratios, Mapping) else None
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise InputError(
            f"ratios must give the outcome's columns: {{{outcome!r}: [numerator, denominator]}}."
        )
    return parts


def _model_inputs(source: Source, covariates: Names | None, roles: list[str | None]) -> list[str]:
    if covariates is None:
        left_out = {*roles, *horizon_columns(source.columns)}
        names = [name for name in source.columns if name not in left_out]
    else:
        names = [source.column(name) for name in _names("covariates", covariates)]
    if not names:
        raise InputError(
            "There are no covariates to learn a score from. Give some, or set score to None."
        )
    return names


def _check_timing(outcomes: Sequence[str], earlier: Sequence[str | None]) -> None:
    for name in outcomes:
        if name in earlier:
            raise InputError(
                f"{name} is part of the outcome, so it is not known before assignment. Use its "
                "value from an earlier period, under another name."
            )


def _control(arms: list[str], control: object) -> int:
    """The control's place: the arm that is called so, or else the first."""
    if control is None:
        return next((place for place, arm in enumerate(arms) if arm.lower() == "control"), 0)
    return arms.index(evaluate("one_of", "control", evaluate("as_text", plain(control)), arms))


def _absolute(lift: float, mean: float) -> float:
    if mean == 0:
        raise InputError("The outcome's mean is zero, so it has no lift. Give an effect.")
    return lift * mean


def _design_name(design: Mapping[str, Any], learner: object, adjusts: bool) -> str:
    if learner is not None:
        return f"mls_{learner if isinstance(learner, str) else type(learner).__name__}"
    if design["score"] is not None:
        return "ranked"
    if design["groups"] or design["block_size"] or design["n_blocks"]:
        return "classical"
    return "complete_cuped" if adjusts else "complete"
