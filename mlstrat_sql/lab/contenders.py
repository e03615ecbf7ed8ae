"""The designs that can be compared, each as the arguments of assign and of the analysis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from mlstrat_sql.designs.arm_models import ArmModels
from mlstrat_sql.lab.models import Models
from mlstrat_sql.learning.model import Model

MOST_VALUES_UNBINNED = 4
CHOSEN_STRATA = 3  # In halves, they give the paper's eight.


class Contender(NamedTuple):
    arguments: dict[str, Any]
    adjusts_for: str | None = None
    note: str = ""


@dataclass
class Choices:
    """What an analyst has to go on in one round: the arguments, and its training rows."""

    models: Models
    round: int
    strata: Mapping[str, int | None]
    baseline: str | None
    block_size: int

    def model(self, learner: str, of: str = "untreated") -> Model:
        return self.models.get(learner, of)[self.round]

    def ranked(self, learner: str, block_size: int | None = None) -> Contender:
        arguments = {"score": self.model(learner), "block_size": block_size or self.block_size}
        note = "Too many covariates for second-order terms." * (learner in self.models.first_order)
        return Contender(arguments, note=note)

    def two_forests(self, *, self_selected: bool) -> Contender:
        untreated, treated = (self.model("forest", of) for of in ("untreated", "treated"))
        propensity = self.model("forest", "propensity") if self_selected else None
        score = ArmModels(untreated, treated, propensity)
        return Contender({"score": score, "block_size": self.block_size})

    def classical(self) -> Contender:
        rows, strata = self.models.pretest.rows, self.strata
        if not strata:
            names = self.models.strongest(self.round)
            usable = [name for name in names if _is_finite(rows[name]) or _has_few(rows[name])]
            strata = dict.fromkeys(usable[:CHOSEN_STRATA])
        bins = {
            name: count or 2
            for name, count in strata.items()
            if count or (is_number(rows[name]) and not _has_few(rows[name]))
        }
        within = [name for name in strata if name not in bins]
        note = f"Strata of {', '.join(sorted(strata))}." if strata else "No column makes strata."
        return Contender({"score": None, "within": within, "bins": bins}, note=note)

    def cuped(self) -> Contender:
        rows = self.models.pretest.rows
        numbers = (name for name in self.models.strongest(self.round) if is_number(rows[name]))
        baseline = self.baseline or next(numbers, None)
        note = f"Adjusted for {baseline}." if baseline else "No covariate is a number."
        return Contender({"score": None}, baseline, note)


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype == pl.Boolean


def _is_finite(column: pl.Series) -> bool:
    return is_number(column) and column.cast(pl.Float64).is_finite().all()


def _has_few(column: pl.Series) -> bool:
    return column.n_unique() <= MOST_VALUES_UNBINNED


CONTENDERS: dict[str, Callable[[Choices], Contender]] = {
    "complete": lambda _: Contender({"score": None}),
    "cuped": Choices.cuped,
    "classical": Choices.classical,
    "mahalanobis": lambda c: Contender(
        {"score": None, "match": c.models.pretest.covariates, "block_size": 2}
    ),
    "mls_forest": lambda c: c.ranked("forest"),
    "mls_auto": lambda c: c.ranked("auto"),
    "default": lambda c: c.ranked("auto")._replace(adjusts_for="score"),
    "mls_boosting": lambda c: c.ranked("boosting"),
    "mls_lasso": lambda c: c.ranked("lasso"),
    "mls_ridge": lambda c: c.ranked("ridge"),
    "mls_elastic_net": lambda c: c.ranked("elastic_net"),
    "mls_ols": lambda c: c.ranked("ols"),
    "barrios": lambda c: c.ranked("lasso", block_size=2),
    "proximity": lambda c: Contender(
        {"score": c.model("forest"), "blocking": "proximity", "block_size": 2}
    ),
    "two_forests": lambda c: c.two_forests(self_selected=False),
    "propensity": lambda c: c.two_forests(self_selected=True),
}
USUAL = ["complete", "cuped", "classical", "mahalanobis", "mls_forest", "mls_auto", "default"]
NEED_TREATED_UNITS = ["two_forests", "propensity"]
