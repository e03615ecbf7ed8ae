"""What `auto` saves: python benchmarks/default_learner.py DATA_FOLDER [real] [wide]

`real` compares it with the paper's forest, and the whole default with CUPED on a baseline metric.
`wide` compares it with the forest on generated tables of many weak covariates.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import real_outcomes

import mlstrat_sql as mls
from mlstrat_sql.learning.notes import ModelWarning

SPLITS, TRAINING_ROWS, MOST_TEST_ROWS = 10, 400, 5000
BLOCK = 4
COHORTS = {96: 1000, 1600: 60}  # Of each size, in each split.
DRAWS = 8  # For each cohort, of the part of the error that has no closed form.


def draw_cohorts(random, rows, size):
    """Without replacement, since a unit and its copy would make a perfect block."""
    return np.array([random.choice(rows, size, replace=False) for _ in range(COHORTS[size])])


def in_blocks(cohorts, score, size=BLOCK):
    """Units by cohort and block. A cohort comes in random order, which breaks ties."""
    ranked = np.take_along_axis(cohorts, score[cohorts].argsort(axis=1, kind="stable"), axis=1)
    return ranked.reshape(len(cohorts), -1, size)


def design_variance(outcomes):
    """The exact variance of the difference in means, when half of each block is treated."""
    return 4 * outcomes.var(axis=2, ddof=1).mean() / outcomes[0].size


def adjusted_errors(y, x, treated):
    """The difference in means less a slope on x, which is fitted within arms as `analyze` does."""

    def centred(values):
        means = [values.mean(axis=(1, 2), where=arm, keepdims=True) for arm in (treated, ~treated)]
        return values - np.where(treated, *means), (means[0] - means[1]).ravel()

    (y_within, y_difference), (x_within, x_difference) = centred(y), centred(x)
    return y_difference - slopes(y_within, x_within) * x_difference


def slopes(y, x):
    return (x * y).sum(axis=(1, 2)) / (x * x).sum(axis=(1, 2)).clip(1e-300)


def adjusted_mse(random, y, x):
    """Exact for a slope that ignores the arms, plus the simulated cost of fitting within them."""
    x = x - x.mean(axis=(1, 2), keepdims=True)
    residuals = y - slopes(y, x)[:, None, None] * x
    excess = 0
    for _ in range(DRAWS):
        treated = random.random(y.shape).argsort(axis=2) % 2 == 0
        plain = 2 * np.where(treated, residuals, -residuals).mean(axis=(1, 2))
        excess += np.mean(adjusted_errors(y, x, treated) ** 2 - plain**2) / DRAWS
    return design_variance(residuals) + excess


def forest_scores(history, rest):
    return mls.fit(history, unit="unit", outcome="y", learner="forest").predict(rest).to_numpy()


def compare(history, rest, baseline, random):
    """One split's variances and errors, in units of the unseen outcomes' variance."""
    y = (rest["y"] / rest["y"].std()).to_numpy()
    model = mls.fit(history, unit="unit", outcome="y")
    scores = {"auto": model.predict(rest).to_numpy(), "forest": forest_scores(history, rest)}
    cohorts = draw_cohorts(random, len(y), 96)
    found = {name: design_variance(y[in_blocks(cohorts, s)]) for name, s in scores.items()}
    found["complete"] = design_variance(y[cohorts[:, None]])
    found["r2"] = model.r2
    found["unseen_r2"] = 1 - np.mean((y - scores["auto"] / rest["y"].std()) ** 2)
    for size in COHORTS:
        if baseline and size <= len(y):
            x = rest[baseline].cast(float).fill_null(strategy="mean").to_numpy()
            cohorts = draw_cohorts(random, len(y), size)
            blocked, whole = in_blocks(cohorts, scores["auto"]), cohorts[:, None]
            found[f"default_{size}"] = adjusted_mse(random, y[blocked], scores["auto"][blocked])
            found[f"cuped_{size}"] = adjusted_mse(random, y[whole], x[whole])
    return found


def split(table, seed):
    random = np.random.default_rng(seed)
    while True:
        rows = table.rows[random.permutation(len(table.rows))[: TRAINING_ROWS + MOST_TEST_ROWS]]
        if rows["y"][:TRAINING_ROWS].n_unique() > 1:  # Or fit would refuse.
            return rows[:TRAINING_ROWS], rows[TRAINING_ROWS:]


def over_splits(table):
    random = np.random.default_rng(SPLITS)
    return pl.DataFrame([compare(*split(table, s), table.baseline, random) for s in range(SPLITS)])


def ratio(splits, ours, theirs):
    """Of the means over splits, with its standard error."""
    if ours not in splits.columns:
        return ""
    value = splits[ours].mean() / splits[theirs].mean()
    error = (splits[ours] - value * splits[theirs]).std() / splits[theirs].mean()
    return f"{value:.3f} ± {error / len(splits) ** 0.5:.3f}"


def real(folder):
    groups = {
        "data folder": real_outcomes.from_folder(folder),
        "development": real_outcomes.from_rdatasets(real_outcomes.DEVELOPMENT),
        "held out": real_outcomes.from_rdatasets(real_outcomes.HELD_OUT),
    }
    print(
        "| table | forest / complete | auto / forest | r2 | unseen R² | default / CUPED, 96 "
        "| default / CUPED, 1,600 |\n|---|---|---|---|---|---|---|"
    )
    for group, tables in groups.items():
        ratios = []
        for table in tables:
            splits = over_splits(table)
            means = splits.mean().row(0, named=True)
            ratios.append(means["auto"] / means["forest"])
            cells = [
                f"{means['forest'] / means['complete']:.2f}",
                ratio(splits, "auto", "forest"),
                f"{means['r2']:.2f} | {means['unseen_r2']:.2f}",
                *(ratio(splits, f"default_{size}", f"cuped_{size}") for size in COHORTS),
            ]
            print(f"| {table.name} | {' | '.join(cells)} |", flush=True)
        mean = np.exp(np.log(ratios).mean())
        print(f"| **{group}: geometric mean** | | {mean:.3f}, at most {max(ratios):.3f} | | | | |")


def wide_tables(random, rows, width=1476):
    """In each, the covariates explain half of the outcome's variance."""
    x = random.normal(size=(rows, width))
    yield "independent, each with a small slope", x, x @ random.normal(size=width)
    traits = random.normal(size=(rows, 10))
    answers = 1.0 * (traits @ random.normal(size=(10, width)) / 10 + x > 0.5)
    yield "yes-or-no answers that reflect ten traits", answers, traits.sum(axis=1)
    steps = (x[:, :20] > 0.5).sum(axis=1) + (x[:, 20:30] * x[:, 30:40] > 0).sum(axis=1) / 2
    yield "40 that act by steps and in pairs, and the rest noise", np.exp(x), steps


def wide_splits(training_rows=658):
    random = np.random.default_rng(0)
    for name, x, signal in wide_tables(random, training_rows + MOST_TEST_ROWS):
        y = signal / signal.std() + random.normal(size=len(x))
        rows = pl.DataFrame(x).with_columns(y=y).with_row_index("unit")
        yield name, rows[:training_rows], rows[training_rows:]


def wide():
    print("\n| covariates | forest / complete | auto / forest |\n|---|---|---|")
    for name, history, rest in wide_splits():
        found = compare(history, rest, None, np.random.default_rng(0))
        ratios = found["forest"] / found["complete"], found["auto"] / found["forest"]
        print(f"| {name} | {ratios[0]:.2f} | {ratios[1]:.3f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ModelWarning)
    folder, *parts = sys.argv[1:]
    if not parts or "real" in parts:
        real(Path(folder))
    if not parts or "wide" in parts:
        wide()
