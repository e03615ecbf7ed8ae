"""Matches the column names in a call to the table's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from mlstrat_sql.errors import InputError
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source, with_roles

Names: TypeAlias = str | Sequence[str]
Covariates: TypeAlias = Names | Mapping[str, Names]
Ratios: TypeAlias = Mapping[str, Sequence[str]]

WAVE_COLUMNS = ("wave", "assigned_wave")  # Of a table, and of a stored experiment's joined rows.


class Columns:
    """Spells names as the table does, and remembers which columns the call reads."""

    def __init__(self, source: Source, *always: str) -> None:
        self._source = source
        self.used = source.named(*always)

    def one(self, name: str | None, advice: str = "") -> str | None:
        if name is None:
            return None
        self.used.append(self._source.column(name, advice))
        return self.used[-1]

    def several(self, names: Names | None) -> list[str]:
        if names is None:
            return []
        listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
        spelled = [self._source.column(name) for name in listed]
        self.used += spelled
        return spelled


def study_arguments(
    source: Source,
    *,
    unit: str,
    metrics: Names,
    arm: str,
    block: str | None,
    score: str | None,
    covariates: Covariates,
    cluster: str | None,
    ratios: Ratios | None = None,
) -> tuple[list[str], dict[str, Any]]:
    """The columns that an analysis reads, and its arguments in the table's spelling."""
    columns = Columns(source, "cluster", *WAVE_COLUMNS)
    if isinstance(ratios, Mapping):
        ratios = {str(name): columns.several(pair) for name, pair in ratios.items()}

    def metric(name: str) -> str | None:
        return name if isinstance(ratios, Mapping) and name in ratios else columns.one(name)

    arguments: dict[str, Any] = {
        "unit": columns.one(unit),
        "metrics": columns.several(metrics),
        "arm": columns.one(arm),
        "block": columns.one(block, " If the experiment was not blocked, set block=None."),
        "score": columns.one(score),
        "covariates": (
            {metric(name): columns.several(names) for name, names in covariates.items()}
            if isinstance(covariates, Mapping)
            else columns.several(covariates)
        ),
        "cluster": columns.one(cluster),
    }
    if cluster is not None and source.named("wave"):
        columns.used += source.named("assigned_at")  # See the macro with_enrolment.
    with_roles(source, {key: arguments[key] for key in ("unit", "cluster", "metrics", "block")})
    return columns.used, arguments if ratios is None else arguments | {"ratios": ratios}


def plain(value: Any) -> Any:
    """A NumPy scalar, an array or a Series as the Python value that the macros expect."""
    if hasattr(value, "to_list"):
        return value.to_list()
    return value.tolist() if hasattr(value, "tolist") else value


def arm_labels(arms: Any) -> Any:
    """The arms, named as the analysis will spell its control: False is false, and 0.0 is 0."""
    if hasattr(arms, "items") and not isinstance(arms, Mapping):
        raise InputError("A pandas Series could mean names or weights. Give arms a list or a dict.")
    if not isinstance(arms := plain(arms), Mapping | list | tuple):
        return arms
    if None in arms:
        raise InputError("An arm cannot be None. Give each a name.")
    names = [evaluate("as_text", plain(name)) for name in arms]
    if isinstance(arms, Mapping):
        return dict(zip(evaluate("name_list", "arms", names), arms.values(), strict=True))
    return names


def default_control(arms: Sequence[str]) -> str:
    """The arm that is called so, or else the first."""
    called = [arm for arm in arms if arm.lower() == "control"]
    return "control" if "control" in called else [*called, *arms][0]
