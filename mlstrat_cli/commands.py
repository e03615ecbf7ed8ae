"""The subcommands. Each lists its flags, which `flags.py` describes."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mlstrat_cli import values
from mlstrat_cli.flags import READING
from mlstrat_cli.parser import CHECK_FAILED, Program

if TYPE_CHECKING:
    from mlstrat_cli.job import Job

main = Program(
    "mlstrat",
    help="Design and analyse experiments that are stratified on a learned score.\n\n"
    "A table is a CSV, TSV, Parquet, JSON Lines, Excel or Stata file, or a name in --db. "
    "To begin, run `mlstrat demo`.",
    epilog="Exit codes: 0 done, 1 failed, 2 input refused, 3 a check failed, 130 interrupted.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="mlstrat-sql")(main)

TABLES = f"db {' '.join(READING)}"
SUMMARY = "format output overwrite"
ROWS = "format output into overwrite"

LEARNING = "outcome covariates learner degree"
BLOCKS = "score arms weights block_size n_blocks within cluster bins"
DESIGN = f"{BLOCKS} match blocking"
STUDY = "unit metrics arm control block score covariates cluster missing"
ANALYSIS = (
    f"{STUDY} ratios method learner estimand alpha cap correction exposed received by "
    "score_quantiles anytime planned_units seed"
)

NEEDED: dict[str, Any] = {"required": True}
OPTIONAL: dict[str, Any] = {"required": False}
INPUTS = {"help": "What to predict from. By default, all other columns.", "read": values.names}
MODEL_PLACES: dict[str, Any] = {
    "covariates": INPUTS,
    "output": {"help": "The file to save the model in."},
    "into": {"metavar": "NAME", "help": "Or its name in a DuckDB --db."},
}
STUDIED: dict[str, Any] = {
    "score": {"help": "The score, to adjust for.", "default": None},
    "learner": {"help": "For the learned methods.", "default": None},
}


@main.subcommand("[file]", "")
def demo(job: "Job") -> None:
    """Run the whole job on a generated shop, in a new DuckDB file.

    Examples:
        mlstrat demo
    """
    from mlstrat_cli.job import no_new_database_on_failure
    from mlstrat_sql.demo import run_demo

    file = job.arguments.get("file", "mlstrat_demo.duckdb")
    job.enter_context(no_new_database_on_failure(file, unless_it_holds_tables=False))
    for paragraph in job.enter_context(closing(run_demo(Path(file)))):
        click.echo(f"{paragraph}\n")


@main.subcommand(
    "units events", f"unit time values as_of lookback horizon through prefix {ROWS} {TABLES}"
)
def unit_table(job: "Job") -> None:
    """Total each unit's events before and after a cut-off.

    Examples:
        mlstrat unit-table users.csv orders.csv --unit user_id --time ordered_at \\
          --values spend --as-of 2026-02-01 --lookback 90 --horizon 28 -o pretest.csv
    """
    job.out.rows(job.run("unit_table"))


@main.subcommand(
    "pretest",
    f"unit {LEARNING} n effect lift power alpha adjust_for ratios {BLOCKS} control seed "
    f"{SUMMARY} {TABLES}",
    covariates=INPUTS,
    score={"help": "A column to rank on, none, or auto to learn one.", "default": "auto"},
    control={"default": None},
)
def power(job: "Job") -> None:
    """Find the effect that a size detects, or the size for an effect.

    Examples:
        mlstrat power history.csv --unit user_id --outcome spend --n 2000,8000
        mlstrat power history.csv --unit user_id --outcome spend --lift 0.05
    """
    job.out.tell("Rehearsing the experiment on the pretest...")
    job.out.summary(job.run("power"))


@main.subcommand(
    "pretest",
    "unit outcome covariates n strata designs baseline treatment effects block_size splits draws "
    f"training_rows detail seed {SUMMARY} {TABLES}",
    covariates=INPUTS,
    n={"metavar": "N", "help": "Units in a cohort.", "default": 32, "read": int, "repeats": False},
    draws={"default": 1000},
    block_size={"default": 4},
)
def compare_designs(job: "Job") -> None:
    """Compare designs on cohorts drawn from a pretest table.

    Examples:
        mlstrat compare-designs history.csv --unit user_id --outcome spend \\
          --designs complete,classical,mahalanobis --strata country --splits 10
    """
    job.out.tell("Comparing the designs...")
    job.out.summary(job.run("compare_designs"))


@main.subcommand("pretest", f"unit {LEARNING} seed output into overwrite {TABLES}", **MODEL_PLACES)
def fit(job: "Job") -> None:
    """Learn to predict the outcome from a pretest table.

    Examples:
        mlstrat fit history.csv --unit user_id --outcome spend -o shop.model
    """
    job.out.model(lambda: job.run("fit"))


@main.subcommand(
    "pretest",
    f"unit {LEARNING} treatment self_selected seed output overwrite {TABLES}",
    treatment=NEEDED,
    **MODEL_PLACES,
)
def fit_arms(job: "Job") -> None:
    """Learn one model for each arm of an earlier experiment.

    Examples:
        mlstrat fit-arms results.csv --unit user_id --outcome spend --treatment arm \\
          --covariates spend_pre,country -o arms.model
    """
    job.out.model(lambda: job.run("fit_arms"))


@main.subcommand("table", f"model unit {ROWS} {TABLES}", model=NEEDED, unit=OPTIONAL)
def predict(job: "Job") -> None:
    """Add a model's score to a table.

    Examples:
        mlstrat predict cohort.csv --model spend.model -o predicted.csv
    """
    job.out.rows(job.predicted())


@main.subcommand(
    "cohort",
    f"unit seed model {DESIGN} {ROWS} {TABLES}",
    seed={"help": "Give each experiment its own.", "default": None, **NEEDED},
)
def assign(job: "Job") -> None:
    """Rank a cohort, cut it into blocks and randomize within each.

    Examples:
        mlstrat assign cohort.csv --unit user_id --seed checkout \\
          --model spend.model -o assigned.csv
        mlstrat assign users --db shop.duckdb --unit user_id --seed banner \\
          --score none --within country --arms old=9,new=1 --into banner
    """
    job.rank_on_model()
    job.out.rows(job.run("assign"))


@main.subcommand(
    "[data]",
    f"{STUDY} arms weights alpha outcomes experiment {SUMMARY} {TABLES}",
    alpha={"help": "The chance that a check fails by accident.", "default": 0.001},
    **STUDIED,
)
def check(job: "Job") -> None:
    """Look for faults that would make the results wrong.

    It exits with 3 if a check fails.

    Examples:
        mlstrat check results.csv --unit user_id --metrics spend --score score
        mlstrat check --db shop.duckdb --experiment checkout
    """
    findings = job.run("check")
    job.out.summary(findings, ["status", "check", "subject", "arm", "detail"])
    _stop_if_failed(job, findings)


@main.subcommand("[data]", f"{ANALYSIS} outcomes experiment {SUMMARY} {TABLES}", **STUDIED)
def analyze(job: "Job") -> None:
    """Estimate each arm's effect, with its interval and lift.

    Examples:
        mlstrat analyze results.csv --unit user_id --metrics spend --score score
        mlstrat analyze plan.csv --outcomes outcomes.csv --unit user_id \\
          --metrics spend --score score
        mlstrat analyze outcomes.csv --db shop.duckdb --experiment checkout \\
          --metrics spend --ratios basket=spend/orders --format json
    """
    job.out.summary(job.run("analyze"))


@main.subcommand(
    "[data]",
    f"{STUDY} ratios statistic alternative draws alpha cap correction seed outcomes experiment "
    f"{SUMMARY} {TABLES}",
    correction={"help": "For many tests: holm, benjamini_hochberg or westfall_young."},
    **STUDIED,
)
def randomization_test(job: "Job") -> None:
    """Test for an effect by redrawing the assignment.

    Examples:
        mlstrat randomization-test results.csv --unit user_id --metrics spend
    """
    job.out.summary(job.run("randomization_test"))


@main.subcommand(
    "[data]",
    f"path title {ANALYSIS} balance arms weights pretest outcome outcomes experiment {TABLES}",
    outcome={"help": "The pretest's outcome, for a design report.", **OPTIONAL},
    **STUDIED,
)
def report(job: "Job") -> None:
    """Write the answer, its charts and its checks as one HTML page.

    Without metrics it reports on the design. It exits with 3 if a check fails.

    Examples:
        mlstrat report results.csv --unit user_id --metrics spend -o readout.html
        mlstrat report --db shop.duckdb --experiment checkout -o design.html
    """
    job.out.tell("Analysing and drawing...")
    written = job.run("report")
    job.out.say(written.summary)
    job.out.tell(f"Wrote {job.arguments['path']}.")
    _stop_if_failed(job, written.checks)


@main.subcommand(
    "name",
    f"cohort unit pretest {LEARNING} treatment model seed {DESIGN} {TABLES}",
    db=NEEDED,
    outcome=OPTIONAL,
    covariates=INPUTS | {"help": "What to predict from. By default, all that both tables have."},
    seed={"help": "By default, the experiment's name.", "default": None},
)
def design(job: "Job") -> None:
    """Store an experiment, and assign its first wave.

    Running it again changes nothing.

    Examples:
        mlstrat design pricing --db shop.duckdb --cohort cohort.csv --unit user_id \\
          --pretest history.csv --outcome spend
    """
    job.out.summary(job.designed())


@main.subcommand("name cohort", TABLES, db=NEEDED)
def enroll(job: "Job") -> None:
    """Assign a stored experiment's new units, as one wave.

    Examples:
        mlstrat enroll checkout cohort --db shop.duckdb
    """
    click.echo(f"Enrolled {job.enrolled():,} new units.")


@main.subcommand("name", f"db {SUMMARY}", db=NEEDED)
def assignments(job: "Job") -> None:
    """Print or export a stored experiment's assignments.

    Examples:
        mlstrat assignments checkout --db shop.duckdb -o checkout.xlsx
    """
    job.out.rows(job.warehouse.experiment(job.arguments["name"]).assignments)


@main.subcommand("", f"db {SUMMARY}", db=NEEDED)
def experiments(job: "Job") -> None:
    """List the stored experiments.

    Examples:
        mlstrat experiments --db shop.duckdb
    """
    job.out.summary(job.warehouse.experiments(), ["name", "units", "waves", "created_at"])


@main.subcommand("name", "db yes", db=NEEDED, yes=NEEDED)
def drop_experiment(job: "Job") -> None:
    """Delete a stored experiment and its assignments, for good.

    Examples:
        mlstrat drop-experiment checkout --db shop.duckdb --yes
    """
    job.connect(writes=True).drop_experiment(job.arguments["name"])
    job.out.tell(f"Dropped the experiment {job.arguments['name']}.")


@main.subcommand("file [query]", f"script read_only {SUMMARY}")
def sql(job: "Job") -> None:
    """Run SQL on a DuckDB file, with all the functions in place.

    Without a query or --script, it reads standard input.

    Examples:
        mlstrat sql shop.duckdb "SELECT arm, count(*) FROM plan GROUP BY arm"
    """
    script = job.script(sys.stdin)
    warehouse = job.connect(
        job.arguments["file"], writes=not job.places.get("read_only"), creates=True
    )
    if (result := warehouse.sql(script)).width or "output" in job.places:
        job.out.query(result)


@main.subcommand("file", "")
def install(job: "Job") -> None:
    """Save the SQL operations in a DuckDB file, for any client.

    Examples:
        mlstrat install shop.duckdb
    """
    job.connect(job.arguments["file"], writes=True, creates=True).install()
    click.echo(f"Installed the mlstrat_ macros in {job.arguments['file']}.")


def _stop_if_failed(job: "Job", findings: Any) -> None:
    if failed := findings.filter(status="fail")["check"].unique(maintain_order=True).to_list():
        job.out.tell(f"Failed: {', '.join(failed)}.")
        raise click.exceptions.Exit(CHECK_FAILED)
