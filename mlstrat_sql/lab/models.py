"""The models of a few rounds, fitted side by side when a design first asks for them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mlstrat_sql.arrays import Floats, Integers
from mlstrat_sql.errors import InputError
from mlstrat_sql.learning.covariates import Covariate
from mlstrat_sql.learning.learners import LINES
from mlstrat_sql.learning.model import Model
from mlstrat_sql.learning.refitting import fit_predictors
from mlstrat_sql.learning.storage import Contents
from mlstrat_sql.operations.pretest import Pretest


@dataclass
class Models:
    pretest: Pretest
    covariates: tuple[Covariate, ...]
    features: Floats
    outcome: Floats
    training: Sequence[Integers]  # The rows of each round.
    seed: int
    first_order: set[str] = field(default_factory=set)  # Linear learners that had to do without.
    _fitted: dict[tuple[str, str], list[Model]] = field(default_factory=dict)

    def get(self, learner: str, of: str) -> list[Model]:
        """For each round, a model `of` the untreated outcome, the treated or the propensity."""
        if (learner, of) not in self._fitted:
            try:
                self._fitted[learner, of] = self._fit(learner, of, 2 if learner in LINES else 1)
            except InputError:
                if learner not in LINES:
                    raise
                self.first_order.add(learner)
                self._fitted[learner, of] = self._fit(learner, of, 1)
        return self._fitted[learner, of]

    def untreated(self, round: int) -> Integers:
        rows = self.training[round]
        return rows[~self.pretest.treated[rows]]

    def strongest(self, round: int) -> list[str]:
        """The covariates, by their correlation with the outcome in a round's training rows."""
        rows = self.untreated(round)
        x, y = np.ma.masked_invalid(self.features[:, rows]), self.outcome[rows]
        x = (x - x.mean(axis=1, keepdims=True)).filled(0)
        spread = np.linalg.norm(x, axis=1) * np.linalg.norm(y - y.mean())
        strengths = np.abs(np.sum(x * (y - y.mean()), axis=1)) / np.where(spread > 0, spread, 1)
        owners = [covariate.name for covariate in self.covariates for _ in range(covariate.width)]
        order = np.argsort(-strengths, kind="stable")
        return list(dict.fromkeys(owners[feature] for feature in order))

    def _fit(self, learner: str, of: str, degree: int) -> list[Model]:
        treated = self.pretest.treated
        target, sets = treated.astype(np.float64), self.training
        if of != "propensity":
            target, sets = self.outcome, [rows[treated[rows] == (of == "treated")] for rows in sets]
        fits = fit_predictors(learner, self.features, target, sets, seed=self.seed, degree=degree)
        return [Model(Contents.of(learner, self.covariates, fit, None, None)) for fit in fits]
