"""Every flag, once, under the name of its Python argument.

A default here is only shown in the help: a flag that is not given is not passed on. The tests
compare names and defaults with the Python signatures.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlstrat_cli import values


@dataclass(frozen=True)
class Flag:
    """`read` takes the text of the flag or, with `repeats`, of each time that it is given."""

    metavar: str
    help: str
    default: Any = None
    read: Callable[[Any], Any] = str
    repeats: bool = False
    required: bool = False
    short: str | None = None


def column(help: str, default: str | None = None) -> Flag:
    return Flag("COLUMN", help, default)


def several(metavar: str, help: str, read: Callable[[Any], Any] = values.names) -> Flag:
    return Flag(metavar, help, read=read, repeats=True)


def integer(help: str, default: int | None = None) -> Flag:
    return Flag("N", help, default, int)


def number(help: str, default: float | None = None) -> Flag:
    return Flag("X", help, default, float)


def word(help: str, default: str | None = None) -> Flag:
    return Flag("NAME", help, default)


def switch(help: str) -> Flag:
    return Flag("", help, read=bool)


ARGUMENTS = {
    "unit": Flag("COLUMN", "The units' ids.", required=True),
    "seed": Flag("TEXT", "Fixes every random choice.", 0),
    "cohort": Flag("TABLE", "The units to assign.", required=True),
    "pretest": Flag("TABLE", "An earlier period's units, with their outcome."),
    # Events
    "time": Flag("COLUMN", "When each event happened.", required=True),
    "values": several("COLUMNS", "The events' amounts, to be summed."),
    "as_of": Flag("DATE", "The cut-off, or the units' column that holds it.", required=True),
    "lookback": integer("Days before the cut-off, for covariates."),
    "horizon": integer("Days from the cut-off on, for outcomes."),
    "through": Flag("DATE", "The end of the events' record. By default, now."),
    "prefix": Flag("TEXT", "Goes before each added column's name."),
    # Learning
    "outcome": Flag("COLUMN", "What is to be predicted.", required=True),
    "covariates": several(
        "COLUMNS", "Known before assignment. spend=a,b is for one metric.", values.covariates
    ),
    "learner": word("auto, forest, boosting, lasso, ridge, elastic_net or ols.", "auto"),
    "degree": integer("2 adds squares and products to a linear learner.", 1),
    "treatment": column("Marks the pretest's treated units."),
    "self_selected": switch("Units chose their treatment, so model that too."),
    "model": Flag("MODEL", "A file from `mlstrat fit`, or a model's name in --db."),
    # Design
    "score": Flag("COLUMN", "What units are ranked on, or none.", "score", values.name_or_none),
    "arms": several("NAMES", "Such as a,b,c or old=9,new=1.", values.names_or_counts),
    "weights": several("N,N", "The arms' shares, as whole numbers.", values.integers),
    "block_size": integer("Units in a block. 2 gives pairs."),
    "n_blocks": integer("Cut this many quantile strata instead."),
    "within": several("COLUMNS", "Groups that are blocked separately."),
    "cluster": column("Groups of units that are randomized whole."),
    "bins": several("COLUMN=N", "Also block within N quantile bins.", values.counts),
    "match": several("COLUMNS", "Match on these instead of ranking."),
    "blocking": word("rank, mahalanobis, proximity, kmeans or propensity.", "auto"),
    # Analysis
    "metrics": several("COLUMNS", "The outcomes to compare."),
    "ratios": several("NAME=A/B", "A ratio metric, such as basket=spend/orders.", values.ratios),
    "arm": column("Each unit's arm.", "arm"),
    "control": word("The arm that the others are compared with.", "control"),
    "block": Flag("COLUMN", "Each unit's block, or none.", "block", values.name_or_none),
    "method": word("difference, cuped, lin, lasso, lasso_ols, cross_estimation or mlrate.", "auto"),
    "missing": word("What an empty outcome means: zero or attrition.", "error"),
    "estimand": word("population or sample.", "population"),
    "alpha": number("0.05 gives 95% intervals.", 0.05),
    "cap": number("Cap outliers at this quantile, such as 0.99."),
    "exposed": column("Also estimate among the units that this marks."),
    "received": column("Marks who took the treatment, for the complier effect."),
    "by": several("COLUMNS", "Also estimate in each of these segments."),
    "score_quantiles": integer("Also estimate in this many bands of the score."),
    "correction": word("For many tests: holm or benjamini_hochberg."),
    "anytime": switch("Intervals that may be read after every wave."),
    "planned_units": integer("The size at which those are tightest."),
    "statistic": word("studentized or difference.", "studentized"),
    "alternative": word("two-sided, greater or less.", "two-sided"),
    "draws": integer("Assignments to draw.", 9999),
    "title": Flag("TEXT", "The page's heading."),
    "balance": several("COLUMNS", "More columns to compare between the arms."),
    "path": Flag("FILE", "The HTML file to write.", required=True, short="-o"),
    # Planning
    "n": several("N,N", "Units in all arms. Several give a curve.", values.sizes),
    "effect": number("The effect to detect, in the outcome's units."),
    "lift": number("The same as a share of the mean, such as 0.05."),
    "power": number("The chance of detecting it.", 0.8),
    "adjust_for": several("COLUMNS", "The covariates of the analysis."),
    "strata": several("COLUMNS", "For the classical design. age=4 cuts bins.", values.strata),
    "designs": several("NAMES", "Such as complete,mahalanobis,mls_auto."),
    "splits": integer("Cohorts to draw from the pretest.", 50),
    "baseline": column("The outcome's earlier value, for a design that ranks on it."),
    "effects": word("constant or matched.", "constant"),
    "training_rows": integer("Rows that each model learns from."),
    "detail": word("summary, splits or distribution.", "summary"),
}

READING = {
    "sheet": word("The sheet of a workbook."),
    "encoding": word("Such as cp1252 or utf-16.", "utf-8"),
    "separator": Flag("CHAR", "Such as ';' or tab.", read=values.separator),
    "header_row": Flag("N", "The row that names the columns, from 1.", read=values.integer),
    "skip_rows": several("N,N", "Rows to leave out. -1 is the last.", values.integers),
    "decimal": Flag("MARK", "A point or a comma."),
    "date_order": word("dmy, mdy or ymd."),
    "na": several("TEXT", "Another spelling of a missing value.", list),
    "text": several("COLUMNS", "Keep these as they are written."),
    "codes": several("COLUMNS", "Read the numbers behind Stata's labels."),
}

PLACES = {
    "db": Flag("DB", "A DuckDB file, or a PostgreSQL or Spark URL. Also MLSTRAT_DB."),
    "experiment": word("A stored experiment in --db, which supplies the design."),
    "outcomes": Flag("TABLE", "Join the metrics from here, by the unit."),
    "format": Flag("table|csv|json", "How the result is printed.", "table"),
    "output": Flag("FILE", "Write .csv, .parquet, .xlsx, .dta or .jsonl instead.", short="-o"),
    "into": Flag("TABLE", "Write a table in --db instead."),
    "overwrite": switch("Replace what is already there."),
    "script": Flag("FILE", "Run this file of SQL."),
    "read_only": switch("Open a DuckDB file without writing to it."),
    "yes": switch("Confirm. Nothing is deleted without it."),
}

TABLE_ARGUMENTS = ("units", "events", "pretest", "cohort", "data", "table", "outcomes")
SECTIONS = {
    "Options": ARGUMENTS,
    "Database and output": PLACES,
    "If a file is ambiguous (FILE=VALUE is for that file alone)": READING,
}
FLAGS = ARGUMENTS | READING | PLACES
