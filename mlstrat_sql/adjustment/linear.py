"""Each arm's linear prediction: in sample (Bloniarz et al.) or out of fold (Wager et al.)."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from mlstrat_sql.adjustment import cross_products
from mlstrat_sql.adjustment.cross_products import Cells
from mlstrat_sql.adjustment.features import Feature, double, listed
from mlstrat_sql.adjustment.limits import require_few_slopes, require_observed
from mlstrat_sql.adjustment.penalized import PATHS, ArmFit, centred
from mlstrat_sql.adjustment.workspace import FOLDS, Prediction, Workspace
from mlstrat_sql.arrays import Floats
from mlstrat_sql.engines.base import unique_name

NO_VARIANCE = 1e-10  # Of features whose variance over all rows is one.


def predict_linearly(
    workspace: Workspace,
    metric: str,
    outcome: str,
    features: Sequence[Feature],
    *,
    method: str,
    path: str,
    estimand: str,
) -> Prediction:
    engine, layout, width = workspace.engine, workspace.layout, len(features)
    cross_fits = method == "cross_estimation"
    is_fetched = cross_products.is_fetched(workspace, width)
    standardised = [feature.standardised for feature in features]
    sql = engine.render("learned_units", layout, workspace.folds, standardised, outcome)
    with engine.dropping(engine.snapshot(sql)) as units:
        weights = workspace.query("learned_weights", units)
        require_observed(method, metric, layout["arms"], weights)
        read = cross_products.from_rows if is_fetched else cross_products.from_sums
        cells = dict(sorted(read(workspace, units, width).items()))
        spreads = _spreads(cells, width, float(weights["weights"].sum()) / workspace.units)
        offsets_score = features[-1].covariate == workspace.score and workspace.blocks > 1

        predictions, slopes, candidates = [], [], int(np.isfinite(spreads).sum())
        for arm, label in enumerate(layout["arms"]):
            own = weights.filter(arm=arm).sum()
            # Kish's count: a few large clusters are as easy to overfit as a few units.
            count = round(own["weights"].item() ** 2 / own["squares"].item())
            rows = {fold: cell for (each, fold), cell in cells.items() if each == arm}
            fit = ArmFit(PATHS[path], rows, spreads, count, offsets_score)
            if cross_fits:
                cases = (f"when {fold} then {_line(fit.slopes(fold))}" for fold in range(FOLDS))
                predictions.append(f"case fold {' '.join(cases)} end")
            else:
                predictions.append(_line(fitted := fit.slopes()))
                slopes.append(int(np.count_nonzero(fitted)))
                what = f"{metric} in {label}"
                require_few_slopes(method, estimand, what, slopes[-1], candidates, count)
        columns = [unique_name("g") for _ in predictions]
        items = ", ".join(
            f"{sql} as {name}" for sql, name in zip(predictions, columns, strict=True)
        )
        table = workspace.keep(f"select id, {items} from {units}")

    used = {feature.covariate for feature in compress(features, spreads < np.inf)}
    used |= {features[-1].covariate} if offsets_score else set()
    left_out = (feature.covariate for feature in features if feature.covariate not in used)
    note = listed("Left out as fixed by the block, the arm or another covariate", left_out)
    return Prediction(table, layout["cluster"] or layout["unit"], columns, slopes, note)


def _spreads(cells: Cells, width: int, mean_weight: float) -> Floats:
    """What scales each feature for the penalty, or infinity if it is to be left out.

    Scaled by its spread within blocks, a feature that they all but fix would get a slope of noise.
    So the scale is at least the spread over all rows, which is one for each member of a unit.
    """
    pooled = centred(np.vstack([cell[:, : 1 + width] for cell in cells.values()]))
    covariances = pooled.T @ pooled
    variances = np.diag(covariances)
    spreads = np.where(variances > NO_VARIANCE, np.sqrt(variances), np.inf)
    is_twin = np.abs(covariances / np.outer(spreads, spreads)) > 1 - NO_VARIANCE
    return np.where(np.tril(is_twin, -1).any(axis=1), np.inf, spreads.clip(mean_weight**0.5))


def _line(slopes: Floats) -> str:
    """Without an intercept, which no difference between arms depends on."""
    terms = [f"{double(slopes[place])} * x{place}" for place in np.flatnonzero(slopes)]
    # Brackets keep a long sum within the depth that engines allow an expression.
    while len(terms) > 1:
        terms = [f"({' + '.join(terms[start : start + 16])})" for start in range(0, len(terms), 16)]
    return terms[0] if terms else "0 * weight"
