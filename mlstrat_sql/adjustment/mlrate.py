"""The out-of-fold prediction of any learner, which becomes the one covariate (Guo et al.)."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlstrat_sql.adjustment.features import Feature, listed
from mlstrat_sql.adjustment.limits import require_observed
from mlstrat_sql.adjustment.workspace import FOLDS, Prediction, Workspace
from mlstrat_sql.arrays import Floats
from mlstrat_sql.engines.base import unique_name
from mlstrat_sql.learning.covariates import Covariate
from mlstrat_sql.learning.model import Model
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.refitting import fit_predictors
from mlstrat_sql.learning.storage import Contents

MOST_ROWS, MOST_CELLS = 250_000, 25_000_000  # Past either, the models learn from a sample.
ROWS_TO_CENTRE_ON = 10_000


def predict_out_of_fold(
    workspace: Workspace,
    metric: str,
    outcome: str,
    features: Sequence[Feature],
    *,
    learner: Any,
    seed: int,
) -> Prediction:
    engine, layout = workspace.engine, workspace.layout
    filled = [feature.filled for feature in features]
    units = engine.render("learned_units", layout, workspace.folds, [], outcome)
    observed = workspace.query("learned_weights", f"({units}) as units")
    require_observed("mlrate", metric, layout["arms"], observed)
    share = min(1, min(MOST_ROWS, MOST_CELLS // len(filled)) / float(observed["weights"].sum()))
    sample = workspace.query(
        "learned_training_rows", layout, workspace.folds, filled, outcome, share
    ).sort("sample_key")

    names = sample.columns[: len(filled)]
    matrix, folds = sample.select(names).to_numpy().T, sample["fold"].to_numpy()
    arms = sample["arm"].to_numpy()
    if copies := list(compress(features, _is_fixed_by_arm(matrix, arms))):
        # A model would learn each arm's own curve from these, and with it the effect's variance.
        others = [feature for feature in features if feature not in copies]
        made = (
            predict_out_of_fold(workspace, metric, outcome, others, learner=learner, seed=seed)
            if others
            else Prediction()
        )
        note = listed("Left out as fixed by the arm", (feature.label for feature in copies))
        return made._replace(note=f"{note} {made.note}".strip())
    target = _less_arm_means(sample["y"].to_numpy(), arms)
    if features[-1].covariate == workspace.score:
        # The estimator takes the score's line out first, and must not meet it again.
        score = _less_arm_means(matrix[-1], arms)
        target = target - score * np.sum(score * target) / (np.sum(score * score) or 1)
    training_sets = [folds != fold for fold in range(FOLDS)]
    predictors = fit_predictors(learner, matrix, target, training_sets, seed=seed)

    covariates = tuple(Covariate(name, "number") for name in names)
    column, parts = unique_name("g"), []
    for fold, fitted in enumerate(predictors):
        predictor = _centred(fitted, matrix[:, :ROWS_TO_CENTRE_ON], float(target.std()))
        model = Model(Contents.of("mlrate", covariates, predictor, None, None))
        rows = engine.render("learned_fold_rows", layout, workspace.folds, filled, fold)
        with engine.scored(f"({rows})", model, names) as scored:
            parts.append(workspace.keep(f"select id, score as {column} from {scored} as s"))
    table = " union all ".join(f"select * from {part}" for part in parts)
    note = f"The models learned from a sample of {sample.height:,} rows." if share < 1 else ""
    return Prediction(f"({table})", layout["unit"], [column], note=note)


def _is_fixed_by_arm(features: Floats, arms: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which features differ between the arms, but within none."""
    _, firsts, places = np.unique(arms, return_index=True, return_inverse=True)
    return np.array([np.ptp(row) > 0 and (row == row[firsts][places]).all() for row in features])


def _less_arm_means(values: Floats, arms: NDArray[np.integer]) -> Floats:
    """The arm is no feature, so to a model a large effect would be noise."""
    return np.asarray(values - (np.bincount(arms, values) / np.bincount(arms).clip(1))[arms])


def _centred(predictor: Predictor, features: Floats, spread: float) -> Predictor:
    """A model's level mirrors the mean outcome of the fold that it did not see. Left in, it would
    pass for a covariate, and so would the rounding error of a model that learned nothing."""
    scores = predictor.predict(np.ascontiguousarray(features))
    if scores.std() <= 1e-9 * spread:
        return Predictor.constant(0.0, predictor.width)
    return predictor.rescaled(1.0, -float(scores.mean()))
