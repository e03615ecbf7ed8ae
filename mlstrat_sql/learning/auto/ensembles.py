"""The blend's trees. Each ensemble keeps within `nodes`, so that SQL can take the blend.

scikit-learn grows every tree. On small tables its own ensembles are not used: their checks take
longer than the trees, and no fold has enough rows to stop its boosting alone.

`targets` has a row for each fold: what that fold's fit is to predict.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from mlstrat_sql.arrays import Floats
from mlstrat_sql.kernels.runtime import on_all_cores
from mlstrat_sql.learning.auto.folds import Folds, Member
from mlstrat_sql.learning.estimators import exact_trees
from mlstrat_sql.learning.expression import MAX_DEPTH
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.training import Ranks, one_openmp_thread, train_trees
from mlstrat_sql.learning.trees import Trees

FOREST_TREES = 60
BOOSTED_DEPTH = 8  # What the scoring loop descends in one pass.
EXTRA_LEAVES, HISTOGRAM_LEAVES = 32, 24
MOST_EXTRA_ROUNDS = 60
PATIENCE = 6  # Rounds without a gain, after which boosting stops.


class _Grower:
    """Grows trees on one table's ranks, and stores them."""

    def __init__(self, ranks: Ranks, seed: int) -> None:
        self._ranks = ranks
        self._design = ranks.values.T.astype(np.float32)
        self._has_gaps = bool(np.isnan(self._design).any())
        self.random = np.random.RandomState(seed)

    def grow(self, tree: Any, target: Floats, weights: Floats) -> tuple[Any, Floats]:
        """The tree's nodes, and its prediction for every row."""
        tree.random_state = self.random
        # A tree allows for NaN only if it has checked its input.
        nodes = tree.fit(self._design, target, weights, check_input=self._has_gaps).tree_
        return nodes, nodes.predict(self._design)[:, 0]

    def stored(self, grown: list[Any], weight: float) -> Predictor:
        trees = self._ranks.restored(exact_trees(grown, weight)[0]) if grown else Trees.join([])
        return Predictor.constant(0.0, len(self._ranks.values), trees=trees)


def forest(ranks: Ranks, targets: Floats, folds: Folds, nodes: int, seed: int) -> Member:
    """A small random forest. Every three trees leave each row out once, so one fit serves."""
    grower = _Grower(ranks, seed)
    tree = DecisionTreeRegressor(
        max_features=0.5,
        min_samples_leaf=2,
        max_depth=MAX_DEPTH,
        max_leaf_nodes=nodes // FOREST_TREES // 2,
    )
    grown, held_out, repeats = [], np.zeros(folds.rows), FOREST_TREES // 3
    for _ in range(repeats):
        thirds = grower.random.permutation(folds.rows) % 3
        for third in range(3):
            one, fitted = grower.grow(tree, targets[0], 1.0 * (thirds != third))
            grown.append(one)
            held_out += (thirds == third) * fitted / repeats
    return Member(grower.stored(grown, 1 / len(grown)), held_out[folds.tested])


def extra_boosting(ranks: Ranks, targets: Floats, folds: Folds, nodes: int, seed: int) -> Member:
    """Boosting of trees with random thresholds, whose sum is smoother than that of exact trees."""
    grower, seen = _Grower(ranks, seed), 1.0 * folds.training()
    tree = ExtraTreeRegressor(
        min_samples_leaf=3, max_depth=BOOSTED_DEPTH, max_leaf_nodes=EXTRA_LEAVES
    )
    rate = 0.15 * max(folds.rows / 1000, 1) ** (1 / 3)  # More rows bear longer steps.
    target, fitted = folds.held_out(targets), np.zeros_like(targets)
    grown, stages, losses = [], [np.zeros_like(target)], [np.sum(target**2)]
    while len(losses) <= min(int(np.argmin(losses)) + PATIENCE, MOST_EXTRA_ROUNDS):
        for fold in range(len(folds)):
            one, step = grower.grow(tree, targets[fold] - fitted[fold], seen[fold])
            grown.append(one)
            fitted[fold] += rate * step
            nodes -= one.node_count
        if nodes < 0:
            break
        stages.append(folds.held_out(fitted))
        losses.append(np.sum((target - stages[-1]) ** 2))
    rounds = int(np.argmin(losses))
    return Member(grower.stored(grown[: rounds * len(folds)], rate / len(folds)), stages[rounds])


def histogram_boosting(
    ranks: Ranks, targets: Floats, folds: Folds, nodes: int, seed: int
) -> Member:
    """Takes the place of `extra_boosting` where that would be slow."""

    def fit(fold: int) -> Member:
        boosting = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_iter=nodes // len(folds) // (2 * HISTOGRAM_LEAVES - 1),
            max_leaf_nodes=HISTOGRAM_LEAVES,
            max_depth=BOOSTED_DEPTH,
            max_features=0.5,
            early_stopping=True,
            n_iter_no_change=PATIENCE,
            tol=1e-5,
            random_state=seed ^ fold,
        )
        seen, held = folds.training()[fold], folds.slices[fold]
        unseen = ranks.values[:, held]
        with one_openmp_thread():
            predictor, _ = train_trees(
                boosting,
                ranks.values.compress(seen, axis=1),
                targets[fold, seen],
                X_val=unseen.T,
                y_val=targets[fold, held],
            )
        restored = replace(predictor, trees=ranks.restored(predictor.trees))
        return Member(restored, predictor.predict(unseen))

    predictors, held_out = zip(*on_all_cores(fit, range(len(folds))), strict=True)
    mean = Predictor.weighted(predictors, np.full(len(folds), 1 / len(folds)))
    return Member(mean, np.concatenate(held_out))
