"""Rewrites the tables of docs/paper.md: python benchmarks/paper.py DATA_FOLDER [KEEP_FOLDER]

The data folder has the files that its manifest.json describes. Finished simulations are kept in
the second folder, if there is one, so that a run can resume.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import mlstrat_sql as mls
from mlstrat_sql.lab import simulation, splits, tables
from mlstrat_sql.operations.pretest import read_pretest

PAGE = Path(__file__).parents[1] / "docs" / "paper.md"
NAMES = {
    "lalonde_cps_psid": "CPS and PSID",
    "opt_periodontal": "OPT",
    "balsakhi": "Balsakhi",
    "actg175": "ACTG 175",
    "cdnow_customers": "CDNOW",
    "progresa_enrolment": "Progresa",
    "star_grade1": "STAR",
    "brazil_fin_ed": "Brazil",
    "hillstrom_email": "Hillstrom",
    "lalonde_nsw": "NSW",
}
# Spend is zero for 99% of Hillstrom's customers, and so in most whole cohorts.
OUTCOMES = {"hillstrom_email": "visit"}
TRAINING_ROWS = {32: 398, 96: 334}  # As in the paper's data sets of 430 rows.
BINS = [4, 2, 3, 2]  # The paper's first two strata columns give 8 strata, three 24 and four 48.
LINEAR = ["mls_lasso", "mls_ridge", "mls_elastic_net"]
OURS = ["cuped", "mls_auto", "default"]


class DataSet:
    def __init__(self, folder, name, keep):
        self.name, self._keep = name, keep
        self._entry = entry = json.loads((folder / "manifest.json").read_text())[name]
        self.outcome, self.covariates = OUTCOMES.get(name, entry["outcome"]), entry["covariates"]
        path, y = folder / entry["file"], pl.col(self.outcome)
        is_csv = path.suffix == ".csv"
        rows = pl.read_csv(path, infer_schema_length=None) if is_csv else pl.read_parquet(path)
        rows = rows.drop_nulls(self.outcome).cast(
            dict.fromkeys(entry["categorical_covariates"], pl.String)
        )
        self.untreated = self.experiment = rows
        if arm := entry["treatment"]:
            self.experiment = rows.with_columns(took=pl.col(arm) != entry["control_value"])
            self.untreated = self.experiment.filter(~pl.col("took"))
            if self.untreated.height < 1000:  # Too few, so all arms serve, each less its mean.
                self.untreated = rows.with_columns(y - y.mean().over(arm))

    def simulated(self, n, designs, *, strata=2, label="", **options):
        """The splits, which for one `n` and `label` are the same whatever the designs."""
        columns = zip(self._entry["stratification"][:strata], BINS, strict=False)
        arguments = {
            "strata": {c: k if self.untreated[c].dtype.is_numeric() else None for c, k in columns},
            "baseline": self._entry["baseline_outcome"],
            "training_rows": TRAINING_ROWS[n],
        }
        table = self.experiment if "treatment" in options else self.untreated
        return self._kept(
            f"{n}{label} {' '.join(designs)} {strata}",
            lambda: mls.compare_designs(
                table, **self._roles(), n=n, designs=designs, detail="splits", **arguments | options
            ),
        )

    def leaked(self):
        """The paper's forest where the cohorts are among its training rows, which is a mistake."""

        def run():
            source, random = mls.tables.open_table(self.untreated), np.random.RandomState(0)
            pretest = read_pretest(source, **self._roles(), treatment=None, seed=0)
            twins, most = splits.own_twins(pretest), TRAINING_ROWS[32]
            rounds = [
                splits.Round(np.r_[np.ravel([c.untreated for c in cohorts]), rows][:most], cohorts)
                for rows, cohorts in splits.draw_rounds(pretest, twins, 32, 50, most, random)
            ]
            settings = simulation.Settings(["complete", "mls_forest"], {}, None, 4, 1000, 0)
            runs = list(simulation.simulate(pretest, rounds, settings))
            return tables.by_split(runs, ["mls_forest"]).with_columns(design=pl.lit("leaked"))

        return self._kept("leaked", run)

    def _roles(self):
        return {"unit": "unit_id", "outcome": self.outcome, "covariates": self.covariates}

    def _kept(self, job, run):
        if not (path := self._keep / f"{self.name} {job}.parquet").exists():
            print(path.stem, file=sys.stderr, flush=True)
            run().write_parquet(path)
        return pl.read_parquet(path)


def small_cohorts(data):
    papers = ["complete", "classical", "mahalanobis", "mls_forest", "proximity"]
    parts = [data.simulated(32, designs) for designs in (papers, [*LINEAR, "barrios"], OURS)]
    return pl.concat([*parts, data.leaked()])


def large_cohorts(data):
    parts = [data.simulated(96, ["complete", "classical", "mahalanobis", "mls_forest"])]
    for count in (3, 4):
        finer = data.simulated(96, ["classical"], strata=count)
        parts.append(finer.with_columns(design=pl.lit(f"classical, {count} columns")))
    return pl.concat([*parts, data.simulated(96, OURS)])


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(figures):
    return " / ".join("" if figure is None else f"{figure:.2f}" for figure in figures)


def comparison(results, designs, columns, papers):
    """A row for each data set, then their centre, their Monte Carlo errors and the paper's mean."""
    errors = [f"{column}_se" for column in columns]
    summaries = [tables.summary(by_split) for by_split in results.values()]
    values, noise = (
        np.array([[s.filter(design=d).select(names).row(0) for d in designs] for s in summaries])
        for names in (columns, errors)
    )
    rows = [[NAMES[name], *map(cell, own)] for name, own in zip(results, values, strict=True)]
    rows.append(["**mean**", *(f"**{cell(mean)}**" for mean in values.mean(axis=0))])
    rows.append(["median", *map(cell, np.median(values, axis=0))])
    rows.append(["Monte Carlo error, median", *map(cell, np.median(noise, axis=0))])
    rows.append(["Monte Carlo error, largest", *map(cell, noise.max(axis=0))])
    rows.append(["the paper's mean", *(papers.get(design, "") for design in designs)])
    return table(["data", *designs], rows)


def wins(results, papers):
    among = (own.filter(pl.col("design").is_in(list(papers))) for own in results.values())
    won = pl.concat(map(tables.with_wins, among))
    shares = [won.filter(design=d)["variance_wins", "power_wins"].mean().row(0) for d in papers]
    return table(["", *papers], [["here", *map(cell, shares)], ["the paper", *papers.values()]])


def star(data):
    papers = {"complete": "1.00 / 0.63", "classical": "0.90 / 0.66"}
    papers |= {"mahalanobis": "0.89 / 0.68", "mls_forest": "0.57 / 0.76", "two_forests": ""}
    options = {"treatment": "took", "training_rows": None}
    matched = data.simulated(32, list(papers), label=" matched", effects="matched", **options)
    constant = data.simulated(32, list(papers)[:-1], label=" constant", training_rows=None)
    rows = []
    for design, published in papers.items():
        own, same = matched.filter(design=design), constant.filter(design=design)
        low, high = np.quantile(own["variance"] / own["complete_variance"], [0.1, 0.9])
        here, plain = (
            "{:.2f} ± {:.2f} / {:.2f}".format(
                *tables.summary(part)["variance_ratio", "variance_ratio_se", "power"].row(0)
            )
            if part.height
            else ""
            for part in (own, same)
        )
        rows.append([design, published, here, f"{low:.2f} to {high:.2f}", plain])
    return table(["design", "the paper", "here", "single cohorts", "constant effect"], rows)


def shortfall(data_sets, small):
    rows = []
    for data in data_sets:
        plenty = data.simulated(32, ["mls_auto"], label=" all rows", training_rows=None)
        plenty = plenty.with_columns(design=pl.lit("plenty"))
        found = {
            row["design"]: row
            for part in (small[data.name], plenty)
            for row in tables.summary(part).iter_rows(named=True)
        }
        ratios = [found[name]["variance_ratio"] for name in ("mls_forest", "plenty", "leaked")]
        errors = [found[name]["prediction_error"] for name in ("mls_forest", "leaked")]
        rows.append([*ratios, *np.divide(errors, found["mls_lasso"]["prediction_error"])])
    lines = [
        [NAMES[data.name], *(cell([value]) for value in row)]
        for data, row in zip(data_sets, rows, strict=True)
    ]
    lines.append(["**mean**", *(f"**{mean:.2f}**" for mean in np.mean(rows, axis=0))])
    lines.append(["median", *(f"{median:.2f}" for median in np.median(rows, axis=0))])
    lines.append(["the paper's mean", "0.50", "", "", "0.64", ""])
    header = ["data", "variance: forest", "auto on all rows", "forest that saw the cohort"]
    return table([*header, "error over lasso's: forest", "forest that saw the cohort"], lines)


def all_tables(data_sets):
    small = {data.name: small_cohorts(data) for data in data_sets}
    large = {data.name: large_cohorts(data) for data in data_sets}
    both = ["variance_ratio", "power"]
    # The means of the paper's tables over its six data sets, and its shares of wins.
    table_1 = {
        "classical": "0.82 / 0.79",
        "mahalanobis": "0.82 / 0.78",
        "mls_forest": "0.50 / 0.91",
    }
    table_2 = {"complete": "0.00 / 0.02", "classical": "0.03 / 0.05"}
    table_2 |= {"mahalanobis": "0.13 / 0.16", "mls_forest": "0.84 / 0.86"}
    strata = ["classical", "classical, 3 columns", "classical, 4 columns"]
    table_3 = dict(zip(strata, ["0.79 / 0.77", "0.80 / 0.76", "0.82 / 0.75"], strict=True))
    table_3 |= {"mahalanobis": "0.71 / 0.79", "mls_forest": "0.48 / 0.89"}
    table_4 = {"complete": "0.00 / 0.01"}
    table_4 |= dict(zip(strata, ["0.00 / 0.01", "0.01 / 0.02", "0.01 / 0.01"], strict=True))
    table_4 |= {"mahalanobis": "0.11 / 0.12", "mls_forest": "0.88 / 0.87"}
    learners = [*LINEAR, "mls_forest"]
    table_6 = dict(zip(learners, ["0.70", "0.79", "0.70", "0.44"], strict=True))
    published = ["0.69 / 0.84", "0.77 / 0.81", "0.69 / 0.84", "0.52 / 0.90"]
    table_7 = dict(zip(learners, published, strict=True))
    described = [
        [NAMES[data.name], f"`{data.outcome}`", str(len(data.covariates)), f"{rows:,}"]
        for data in data_sets
        for rows in [data.untreated.height]
    ]
    return {
        "data": table(["data", "outcome", "covariates", "rows"], described),
        "1": comparison(small, ["complete", *table_1, *OURS], both, table_1),
        "2": wins(small, table_2),
        "3": comparison(large, [*table_3, *OURS], both, table_3),
        "4": wins(large, table_4),
        "5": star(next(data for data in data_sets if data.name == "star_grade1")),
        "6": comparison(small, [*learners, "mls_auto"], ["prediction_error"], table_6),
        "7": comparison(small, [*learners, "barrios", "proximity"], both, table_7),
        "shortfall": shortfall(data_sets, small),
    }


def main(folder, keep=None):
    with tempfile.TemporaryDirectory() as scratch:
        (keep := Path(keep or scratch)).mkdir(exist_ok=True)
        found = all_tables([DataSet(Path(folder), name, keep) for name in NAMES])
    marked = re.compile(r"(<!-- table (\w+) -->\n)(?:\|.*\n)*")
    page = marked.sub(lambda match: f"{match[1]}{found[match[2]]}\n", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
