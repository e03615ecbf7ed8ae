"""The blend's penalised lines: a ridge, and a lasso whose lines may bend.

Both level off beyond the values seen in training, so a wild value cannot carry a score away.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import lasso_path

from mlstrat_sql.arrays import Floats
from mlstrat_sql.learning.auto.folds import Folds, Member
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.terms import Factors, Terms

PENALTIES = 16
BENDS = np.array([0.2, 0.4, 0.6, 0.8])  # Quantiles.
MOST_BENT_FEATURES = 200  # With more, a line bends only at the first and last of them.
MOST_CELLS = 40_000_000  # Rows times factors. Boosting sees the rows beyond.
FEWEST_ROWS_LEARNED = 1000  # However wide the table is.
ROWS_PER_OUTLIER, MOST_OUTLIERS = 150, 2  # At each end of a feature.
SMALLEST_SCALE = 1e-150  # Below it, a slope could overflow.

Path = Callable[[Floats, Floats], Floats]  # From a centred design, slopes for each penalty.


class Line(NamedTuple):
    member: Member
    fits: list[Predictor]  # One for each fold.


def ridge(features: Floats, outcome: Floats, folds: Folds) -> Line:
    return _tuned(_ridge_path, features, outcome, folds, bent=False)


def bent_lasso(features: Floats, outcome: Floats, folds: Folds) -> Line:
    return _tuned(_lasso_path, features, outcome, folds, bent=True)


def ordinary_range(ordered: Floats) -> tuple[float, float]:
    """The ends of sorted values, less the few outermost."""
    outliers = min(len(ordered) // ROWS_PER_OUTLIER, MOST_OUTLIERS)
    return ordered[outliers], ordered[-1 - outliers]


def _ridge_path(design: Floats, outcome: Floats) -> Floats:
    rows, width = design.shape
    penalties = rows * np.geomspace(1e-4, 30, PENALTIES)
    tall = rows > width
    values, vectors = np.linalg.eigh(design.T @ design if tall else design @ design.T)
    rotated = vectors.T @ (design.T @ outcome if tall else outcome)
    solved: Floats = vectors @ (rotated[:, None] / (values[:, None] + penalties))
    return solved if tall else design.T @ solved


def _lasso_path(design: Floats, outcome: Floats) -> Floats:
    rows, width = design.shape
    weakest = 0.01 if width > rows else 0.04 / rows**0.5
    penalties = np.geomspace(0.5, weakest, PENALTIES)
    slopes: Floats = lasso_path(design, outcome, alphas=penalties, tol=1e-3)[1]
    return slopes


def _tuned(path: Path, features: Floats, outcome: Floats, folds: Folds, bent: bool) -> Line:
    """Each fold's fit at the one penalty that predicts the held-out rows best."""
    factors, scales = _basis(features, bent)
    slopes = np.zeros((len(folds), len(scales), PENALTIES))
    intercepts = np.zeros((len(folds), PENALTIES))
    most = max(MOST_CELLS // max(len(scales), 1), FEWEST_ROWS_LEARNED)
    predictions = []
    for fold, seen in enumerate(folds.training()):
        chosen = np.flatnonzero(seen)[-most:]
        design, target = factors.values(features.take(chosen, axis=1)), outcome[chosen]
        means = design.mean(axis=1)
        design -= means[:, None]
        design /= scales[:, None]
        if len(scales):
            slopes[fold] = path(design.T, target - target.mean()) / scales[:, None]
        intercepts[fold] = target.mean() - means @ slopes[fold]
        unseen = factors.values(features[:, folds.slices[fold]])
        predictions.append(intercepts[fold] + unseen.T @ slopes[fold])
    held_out = np.concatenate(predictions)
    best = ((held_out - outcome[folds.tested, None]) ** 2).sum(axis=0).argmin()

    def line(intercept: float, coefficients: Floats) -> Predictor:
        each = np.arange(len(coefficients))
        terms = Terms.of(factors, each, np.full_like(each, -1), coefficients)
        return Predictor.constant(float(intercept), len(features), terms=terms)

    mean = line(intercepts[:, best].mean(), slopes[:, :, best].mean(axis=0))
    fits = list(map(line, intercepts[:, best], slopes[:, :, best]))
    return Line(Member(mean, held_out[:, best]), fits)


def _basis(features: Floats, bent: bool) -> tuple[Factors, Floats]:
    """The factors, and for each the change that its penalty counts as one unit.

    An indicator is not scaled up by its rarity, so a small group's mean is shrunk the most.
    """
    listed: list[tuple[int, float, float, float, float, float]] = []
    pieces, middles = [], []
    for source, values in enumerate(features):
        known = np.sort(values[np.isfinite(values)])
        if 0 < len(known) < len(values):
            listed.append((source, 0, 0, 0, 1, 0.5))  # An indicator of the unknown values.
        lower, upper = ordinary_range(known) if len(known) else (0, 0)
        if lower == upper:
            continue
        if ((known == lower) | (known == upper)).all():
            listed.append((source, lower, upper, known.mean(), 0, (upper - lower) / 2))
            continue
        held = known.clip(lower, upper)
        listed.append((source, lower, upper, held.mean(), 0, held.std()))
        bends = held[(BENDS * len(held)).astype(int)]
        edges = np.unique([lower, *bends, upper])
        if bent and len(edges) > 2:
            pieces += [
                (source, start, stop, held.clip(start, stop).mean(), 0, stop - start)
                for start, stop in pairwise(edges)
            ]
            middle = held.clip(bends[0], bends[-1])
            spread = middle.std() if bends[0] < bends[-1] else 0  # Rather than rounding error.
            middles.append((source, bends[0], bends[-1], middle.mean(), 0, spread))
    listed += pieces if len(middles) <= MOST_BENT_FEATURES else middles
    table = np.array([entry for entry in listed if entry[-1] > SMALLEST_SCALE]).reshape(-1, 6).T
    return Factors(table[0].astype(np.int32), *table[1:5].copy()), table[5]
