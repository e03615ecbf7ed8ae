"""The arguments that an experiment was created with."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from mlstrat_sql.designs.arm_models import Scorer
from mlstrat_sql.errors import InputError
from mlstrat_sql.operations.columns import arm_labels, default_control, plain
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source

# As in SQL, the letter case of these does not matter.
_COHORT_COLUMNS = ("unit", "score", "within", "cluster", "bins", "match")
_COLUMN_NAMES = (*_COHORT_COLUMNS, "outcome", "covariates", "treatment")

# The keys that format 2 added, with the values that a design in format 1 implies.
_FORMAT_2: dict[str, Any] = {
    "bins": {},
    "match": [],
    "blocking": "rank",
    "treatment": None,
    "degree": 1,
}

# What join_outcomes calls the columns of the design.
JOINED = {
    "arm": "mlstrat_stored_arm",
    **{role: f"assigned_{role}" for role in ("block", "score", "cluster")},
}


@dataclass(frozen=True)
class Design:
    """Stored as JSON, field for field. Two ways to write one design give the same fields."""

    unit: str
    seed: str
    score: str | None
    arms: list[str]
    weights: list[int]
    block_size: int | None
    n_blocks: int | None
    within: list[str]
    cluster: str | None
    cohort: str | None
    pretest: str | None
    outcome: str | None
    covariates: list[str] | None
    learner: str | None
    model: str | None
    bins: dict[str, int] = field(default_factory=dict)
    match: list[str] = field(default_factory=list)
    blocking: str = "rank"
    treatment: str | None = None
    degree: int = 1

    @classmethod
    def of(
        cls,
        assignment: dict[str, Any],
        learning: dict[str, Any] | None,
        model: str | Scorer | None,
        cohort: str | None,
        pretest: str | None,
    ) -> Self:
        """From the arguments of assign, those of fit or else a model, and the tables' names."""
        given = {key: _listed(value) for key, value in assignment.items()}
        checked = evaluate("design", **given | {"arms": arm_labels(assignment["arms"])})
        fitted: dict[str, Any] = dict.fromkeys(("outcome", "covariates", "learner"))
        if learning is not None:
            learner, names = learning["learner"], _listed(learning["covariates"])
            fitted = {
                "outcome": evaluate("column_name", "outcome", learning["outcome"]),
                "covariates": None if names is None else evaluate("name_list", "covariates", names),
                "learner": learner if isinstance(learner, str) else " ".join(repr(learner).split()),
                "treatment": evaluate("optional_column_name", "treatment", learning["treatment"]),
                "degree": plain(learning["degree"]),
            }
        if isinstance(model, Scorer):
            model = f"sha256:{hashlib.sha256(model.to_bytes()).hexdigest()}"
        checked["bins"] = dict(zip(checked["binned"], checked["bin_counts"], strict=True))
        fields = {key: checked[key] for key in assignment} | {"seed": str(assignment["seed"])}
        return cls(**fields, **fitted, model=model, cohort=cohort, pretest=pretest)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        left_out = _FORMAT_2 if self.format_version == 1 else {}
        fields = {key: value for key, value in asdict(self).items() if key not in left_out}
        return json.dumps(fields, ensure_ascii=False)

    @property
    def format_version(self) -> int:
        """The earliest format that holds this design, so that more releases can open it."""
        return 1 if all(getattr(self, key) == _FORMAT_2[key] for key in _FORMAT_2) else 2

    @property
    def has_model(self) -> bool:
        return self.learner is not None or self.model is not None

    @property
    def control(self) -> str:
        return default_control(self.arms)

    @property
    def assignment(self) -> dict[str, Any]:
        """The arguments of assign."""
        keys = ("unit", "seed", "score", "arms", "weights", "block_size", "n_blocks", "within")
        return {key: getattr(self, key) for key in (*keys, "cluster", "bins", "match", "blocking")}

    @property
    def analysis(self) -> dict[str, str | None]:
        """The arguments of analyze that the design settles, for the rows of join_outcomes."""
        unused = [role for role in ("score", "cluster") if getattr(self, role) is None]
        return {"unit": self.unit, **JOINED, **dict.fromkeys(unused)}

    @property
    def added_columns(self) -> list[str]:
        """The columns of the assignments that do not come from the cohort."""
        checked = evaluate("design", **self.assignment)
        added = ["block", "arm", "probability", "wave", "assigned_at"]
        added += ["score"] * (self.has_model or checked["adds_score"])
        return added + ["cluster"] * checked["adds_cluster"]

    def spelled_as_in(self, cohort: Source) -> Self:
        """With the cohort's spelling of its columns, all of which it must have."""
        if taken := cohort.named(*self.added_columns):
            raise InputError(
                f"The cohort already has a column named {taken[0]}, a name that the assignments "
                "keep for one of their own. Rename or drop it."
            )
        score = self.score
        if score is not None and not self.has_model:
            advice = " Give a pretest, a model or a column as score, or score=None to do without."
            score = stored_name(cohort.column(score, advice))
        return replace(
            self,
            unit=cohort.column(self.unit),
            score=score,
            within=[cohort.column(name) for name in self.within],
            cluster=self.cluster and cohort.column(self.cluster),
            bins={cohort.column(name): count for name, count in self.bins.items()},
            match=[cohort.column(name) for name in self.match],
        )

    def differences(self, other: Self) -> list[str]:
        """A phrase for each argument that `other` changes. Frames have no name to compare."""
        phrases = []
        for key, own in asdict(self).items():
            given = getattr(other, key)
            if key in ("cohort", "pretest") and None in (own, given):
                continue
            if own != given and not (key in _COLUMN_NAMES and _folded(own) == _folded(given)):
                phrases.append(f"{key} is {own!r}, not {given!r}")
        return phrases


def stored_name(column: str) -> str:
    """Every table of assignments has `score`, however the cohort spells it."""
    return "score" if column.lower() == "score" else column


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else plain(value)


def _folded(names: object) -> str:
    return repr(names).lower()
