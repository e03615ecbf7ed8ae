"""The documented design and statistics, written again without SQL, for tests to compare with."""

import hashlib
import itertools
from collections import defaultdict
from fractions import Fraction

import numpy as np
import polars as pl
from scipy import stats


def keys(seed, unit):
    digest = hashlib.md5(f"{seed}:{unit}".encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 4, int.from_bytes(digest[8:], "little") >> 4


def assign(units, scores, groups, seed, weights, size):
    """Each unit's block and arm, for blocks of a fixed size and weights in lowest terms."""
    tickets = [
        (Fraction(2 * ticket + 1, weight), number, arm)
        for number, (arm, weight) in enumerate(weights.items())
        for ticket in range(weight)
    ]
    cycle = [arm for _, _, arm in sorted(tickets)]
    key = {unit: keys(seed, unit) for unit in units}
    members = defaultdict(list)
    for _, _, unit, group in sorted(zip(scores, map(key.get, units), units, groups, strict=True)):
        members[group].append(unit)

    hands, block, middle, pool = [], {}, None, []
    for ranked in sorted(members.values(), key=lambda g: (len(g) < size, min(map(key.get, g)))):
        count, left = divmod(len(ranked), size)
        if count == 0:
            pool.append(ranked)
        for index in range(count):
            taken = size + (left if index == count // 2 else 0)
            hands.append(ranked[:taken])
            block.update(dict.fromkeys(ranked[:taken], len(hands)))
            ranked = ranked[taken:]
            middle = len(hands) if index == count // 2 else middle
    pooled = [unit for group in pool for unit in group]
    block.update(dict.fromkeys(pooled, middle if middle and len(pooled) < size else len(hands) + 1))

    dealt = [unit for hand in hands + pool for unit in sorted(hand, key=lambda u: key[u][1])]
    start = min(key.values())[0]
    return {u: (block[u], cycle[(place - start) % len(cycle)]) for place, u in enumerate(dealt)}


def experiment(sizes, seed=0, effect=0.5):
    """Blocks with the given (treated, control) counts, and an effect that varies between them."""
    random = np.random.RandomState(seed)
    block = np.repeat(np.arange(len(sizes)), [sum(size) for size in sizes])
    treated = np.concatenate([random.permutation([1] * n1 + [0] * n0) for n1, n0 in sizes])
    level = random.normal(size=len(sizes))[block]
    x1, x2, noise, jitter = random.normal(size=(4, len(block)))
    return pl.DataFrame(
        {
            "id": random.permutation(len(block)),
            "block": block,
            "arm": np.where(treated, "treatment", "control"),
            "score": level + jitter / 2,
            "x1": x1 + level,
            "x2": x2,
            "y": 10 + level + jitter / 2 + x1 - x2 / 2 + noise + treated * effect * (1 + 3 * level),
        }
    )


class Blocked:
    """D and C of the methods page, for the columns of a matrix."""

    def __init__(self, frame):
        self.treated = (frame["arm"] == "treatment").to_numpy()
        self.blocks = [(frame["block"] == b).to_numpy() for b in frame["block"].unique().sort()]
        self.sizes = np.array([rows.sum() for rows in self.blocks])
        self.shares = self.sizes / len(frame)
        self.cells = [(rows & self.treated, rows & ~self.treated) for rows in self.blocks]
        self.small = np.array([min(t.sum(), c.sum()) == 1 for t, c in self.cells])

    def differences(self, values):
        return np.array([values[t].mean(0) - values[c].mean(0) for t, c in self.cells])

    def effect(self, values):
        return self.shares @ self.differences(values)

    def within(self, values):
        """c_b for each block, zero for the small ones."""
        zero = np.zeros((values.shape[1],) * 2)
        return np.array(
            [
                zero + (0 if small else sum(np.cov(values[r].T) / r.sum() for r in cell))
                for cell, small in zip(self.cells, self.small, strict=True)
            ]
        )

    def variance_parts(self, values):
        large = np.tensordot(self.shares**2, self.within(values), 1)
        if not self.small.any():
            return large, 0 * large
        sizes, differences = self.sizes[self.small], self.differences(values)[self.small]
        total = sizes.sum()
        spread = differences - sizes @ differences / total
        if len(set(sizes)) == 1:
            weights = np.full(len(sizes), 1 / (len(sizes) * (len(sizes) - 1)))
        else:
            h = sizes**2 / (total - 2 * sizes)
            weights = h / (total + h.sum())
        return large, (total / self.sizes.sum()) ** 2 * (spread.T * weights) @ spread

    def variance(self, values):
        return sum(self.variance_parts(values))

    def heterogeneity(self, y):
        between = self.shares @ (self.differences(y) - self.effect(y)) ** 2
        noise = (self.shares * (1 - self.shares)) @ self.within(y[:, None])[:, 0, 0]
        return max(0, between - noise) / self.sizes.sum()


def brute_force_test(frame, y, statistic="studentized", alternative="two-sided"):
    """The exact p-value, by trying every assignment. It takes equal small blocks or large ones."""
    design = Blocked(frame)
    choices = [
        itertools.combinations(np.flatnonzero(rows), cell[0].sum())
        for rows, cell in zip(design.blocks, design.cells, strict=True)
    ]
    picks = np.array([np.concatenate(pick) for pick in itertools.product(*choices)])
    assignments = np.zeros((len(picks) + 1, len(y)), bool)
    assignments[0] = design.treated
    np.put_along_axis(assignments[1:], picks, True, axis=1)

    differences, variances = [], []
    for rows in design.blocks:
        values = np.broadcast_to(y[rows], (len(assignments), rows.sum()))
        arms = [
            values[m].reshape(len(values), -1)
            for m in (assignments[:, rows], ~assignments[:, rows])
        ]
        differences.append(arms[0].mean(1) - arms[1].mean(1))
        if not design.small.any():
            variances.append(sum(arm.var(1, ddof=1) / arm.shape[1] for arm in arms))
    values = design.shares @ differences
    if statistic == "studentized":
        variance = design.shares**2 @ variances if variances else np.var(differences, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.nan_to_num(values / np.sqrt(variance), posinf=1e9, neginf=-1e9)
    values = {"two-sided": abs(values), "greater": values, "less": -values}[alternative]
    return np.mean(values[1:] >= values[0] - 1e-9 * max(1, abs(values[0])))


def interval(effect, variance, df):
    margin = stats.t.isf(0.025, df) * np.sqrt(variance)
    return {
        "effect": effect,
        "std_error": np.sqrt(variance),
        "df": df,
        "ci_lower": effect - margin,
        "ci_upper": effect + margin,
        "p_value": 2 * stats.t.sf(abs(effect) / np.sqrt(variance), df),
    }
