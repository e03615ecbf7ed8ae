"""The arguments of `power` that the macros do not check."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real

from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import Names, default_control, plain
from mlstrat_sql.operations.pretest import other_columns
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source

MOST_SIZES = 50


def require_targets(effect: object, lift: object, power: object, alpha: float) -> None:
    evaluate("level", alpha)
    if not (isinstance(power, Real) and 0.5 <= float(power) <= 0.99):
        raise InputError(f"power must be a number from 0.5 to 0.99, not {power}. For 80% give 0.8.")
    if effect is not None and lift is not None:
        raise InputError("Give effect, in the outcome's units, or lift, but not both.")
    for name, value in (("effect", effect), ("lift", lift)):
        if value is not None and not (isinstance(value, Real) and isfinite(value) and value != 0):
            raise InputError(f"{name} must be one number other than zero, not {value!r}.")


def sizes(n: object, most: int) -> list[int | None]:
    if n is None:
        return []
    listed = plain(n) if isinstance(plain(n), list | tuple | range) else [plain(n)]
    if not 1 <= len(listed) <= MOST_SIZES:
        raise InputError(f"n must list from 1 to {MOST_SIZES} sizes, not {len(listed):,}.")
    return [evaluate("whole_number", "n", plain(size), 1, most) for size in listed]


def require_size(size: int, cluster_size: float, fewest: int) -> None:
    if round(size / cluster_size) < fewest:
        clusters = f", which is {fewest:,} clusters. n counts people" if cluster_size > 1 else ""
        raise InputError(
            f"n is {size:,}, and this design and its analysis take at least "
            f"{round(fewest * cluster_size):,} units{clusters}. Give a larger n."
        )


def column_names(argument: str, names: Names) -> list[str]:
    listed: list[str] = evaluate("name_list", argument, plain(names))
    if argument == "adjust_for":
        evaluate("covariate_lists", [argument], listed)  # Refuses more than the analysis takes.
    return listed


def outcome_columns(outcome: str, ratios: Mapping[str, Sequence[str]] | None) -> Sequence[str]:
    """The outcome's column, or its numerator and denominator."""
    if not ratios:
        return [outcome]
    parts = ratios.get(outcome) if isinstance(ratios, Mapping) else None
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise InputError(
            f"ratios must give the outcome's columns: {{{outcome!r}: [numerator, denominator]}}."
        )
    return parts


def model_inputs(source: Source, covariates: Names | None, roles: list[str | None]) -> list[str]:
    if covariates is None:
        names = other_columns(source, roles)
    else:
        names = [source.column(name) for name in column_names("covariates", covariates)]
    if not names:
        raise InputError(
            "There are no covariates to learn a score from. Give some, or set score to None."
        )
    return names


def require_known_earlier(outcomes: Sequence[str], earlier: Sequence[str | None]) -> None:
    for name in outcomes:
        if name in earlier:
            raise InputError(
                f"{name} is part of the outcome, so it is not known before assignment. Use its "
                "value from an earlier period, under another name."
            )


def control_place(arms: list[str], control: object) -> int:
    if control is None:
        return arms.index(default_control(arms))
    return arms.index(evaluate("one_of", "control", evaluate("as_text", plain(control)), arms))


def effect_of_lift(lift: float, mean: float) -> float:
    if mean == 0:
        raise InputError("The outcome's mean is zero, so it has no lift. Give an effect.")
    return lift * mean
