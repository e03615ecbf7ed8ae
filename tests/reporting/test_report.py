import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression

import mlstrat_sql as mls
from mlstrat_sql.engines.duckdb import DuckDB
from mlstrat_sql.reporting import report, wording
from mlstrat_sql.reporting.numbers import number

STUDY = {"unit": "id", "metrics": "spend", "score": "score"}


@pytest.fixture
def warehouse(users):
    with mls.connect() as warehouse:
        warehouse.connection.register("given", users.to_arrow())
        warehouse.sql("""
            CREATE TABLE history AS
                SELECT id, past, country, 10 + 2 * past + noise AS spend FROM given;
            CREATE TABLE users AS SELECT id, past, country FROM given WHERE id < 400
        """)
        yield warehouse


@pytest.fixture
def experiment(warehouse):
    design = {"pretest": "history", "outcome": "spend", "learner": "ols", "seed": "pinecone"}
    return warehouse.design("checkout", cohort="users", unit="id", **design)


def test_it_opens_with_what_analyze_found(results, tmp_path):
    written = report(results, **STUDY | {"metrics": ["spend", "visits"]}, path=tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text("utf-8") == written.html
    row = mls.analyze(results, **STUDY).row(0, named=True)
    spend, visits, checks, saving, caution = written.summary.split("\n")
    assert spend.startswith(f"The treatment raised spend by {row['effect']:.2f} (+")
    assert f"95% interval runs from +{row['ci_lower']:.2f} to +{row['ci_upper']:.2f}" in spend
    assert visits.startswith("There is no clear effect of the treatment on visits.")
    assert re.match("The checks passed, with 1 warning: .*score.*visits", checks)
    saved = int(re.search(r"saved ([\d,]+)", saving)[1].replace(",", ""))
    assert saved == pytest.approx(400 / row["variance_ratio"] - 400, rel=0.05)
    assert "no correction" in caution
    assert written.html.count("<svg") == 4
    assert not written.failed
    with pytest.raises(mls.InputError, match="will not replace"):
        written.save(tmp_path / "plan.csv")


def test_a_correction_takes_back_a_chance_finding(results):
    nudged = results.with_columns(pl.col("visits") + 0.3 * (pl.col("arm") == "treatment"))
    study = {"unit": "id", "metrics": ["visits", "noise", "past"]}
    p = mls.analyze(nudged, **study)["p_value"][0]
    assert "raised visits" in report(nudged, **study, alpha=2 * p).summary
    corrected = report(nudged, **study, alpha=2 * p, correction="holm").summary
    assert "given how many comparisons" in corrected.split("\n")[0]


def test_a_failed_check_comes_first_and_no_cause_is_claimed(results):
    lost = results.filter((pl.col("arm") == "control") | (pl.col("id") % 2 == 0))
    unblocked = report(lost, **STUDY, block=None)
    assert unblocked.failed
    assert unblocked.summary.startswith("Do not rely on these results")
    assert "spend is" in unblocked.summary
    assert "raised" not in unblocked.summary
    blocked = report(lost, **STUDY)
    assert blocked.effects is None
    assert "No effect can be estimated from this table. An arm is missing" in blocked.summary


def test_readouts_and_a_flat_metric_reach_the_page(results):
    rows = results.with_columns(
        flat=1, took=(pl.col("arm") == "treatment") & (pl.col("id") % 4 > 0)
    )
    options = {"ratios": {"per_visit": ["spend", "visits"]}, "by": "country"}
    html = report(rows, unit="id", metrics="flat", **options).html
    for said in ("on flat cannot be judged", "raised per_visit", "country = FR"):
        assert said in html
    compliers = report(rows, **STUDY, received="took")
    assert f"took it up: +{compliers.effects['complier_effect'].item():.2f}" in compliers.html
    gappy = rows.with_columns(spend=pl.when(pl.col("id") % 9 > 0).then("spend"))
    bounded = report(gappy, **STUDY, missing="attrition")
    assert f"who responds: {bounded.effects['lee_ci_lower'].item():+.2f} to" in bounded.html


def test_the_opening_claims_no_more_than_the_row_shows(results):
    row = mls.analyze(results, **STUDY, missing="attrition", cap=0.99).row(0, named=True)
    assert "raised" in wording.Effect(row, 0.05).statement("control", True).headline
    unequal = wording.Effect(row | {"response_difference": -0.1, "response_p_value": 0.02}, 0.05)
    statement = unequal.statement("control", True)
    assert statement.headline.startswith("With the treatment, spend is")
    assert "90% of this arm and 100% of control" in statement.detail
    assert f"the effect is from {row['lee_ci_lower']:+.2f}" in statement.detail
    assert f"{row['effect']:+.2f} in spend" in wording.remainder([unequal])[0]
    assert "capped" in "".join(wording.cautions([unequal], {"cap": 0.99}))
    uncapped = wording.Effect(row | {"capped_at": None}, 0.05)
    assert wording.cautions([uncapped], {"cap": 0.99}) == []


def test_a_stored_experiment_reports_its_design_and_then_its_results(warehouse, experiment):
    before = experiment.report()
    mde = float(
        re.match(r"This design can detect an effect of ([\d.]+) .* in spend", before.summary)[1]
    )
    assert mde == pytest.approx(2.8 * (4 / 400) ** 0.5, rel=0.1)
    assert "pinecone" in before.html
    assert "pinecone" in experiment._repr_html_()

    after = experiment.report("history", metrics="spend", covariates="past")
    expected = experiment.analyze("history", metrics="spend", covariates="past")
    assert_frame_equal(after.effects.drop("notes"), expected.drop("notes"))
    assert expected["notes"].item() in after.summary
    assert "country = DE" in after.html

    warehouse.sql("INSERT INTO history FROM history LIMIT 3")
    assert experiment.report("history", metrics="spend").summary.startswith("Do not rely")
    warehouse.sql("DROP TABLE history")
    deviations = float(re.search(r"([\d.]+) standard deviations", experiment.report().summary)[1])
    assert deviations == pytest.approx(mde / 5**0.5, rel=0.1)


def test_a_plan_is_rehearsed_with_its_own_shares(users, warehouse):
    plan = mls.assign(users, unit="id", score="past", seed=1, weights=[3, 1])
    history = warehouse.table("history")
    history = history.mutate(noise=history.spend - 2 * history.past)  # A model would explain all.
    summary = report(plan, unit="id", score="score", pretest=history, outcome="spend").summary
    mde = float(re.search(r"an effect of ([\d.]+)", summary)[1])
    assert mde == pytest.approx(2.8 * (1 / 600 + 1 / 200) ** 0.5, rel=0.1)


def test_a_few_large_clusters_are_not_taken_for_many_small_ones(users):
    history = users.select("id", "noise", school=pl.col("id") // 2)
    cohort = users.select("id", school=pl.col("id") // 40)
    plan = mls.assign(cohort, unit="id", score=None, cluster="school", seed=1)
    summary = report(plan, unit="id", cluster="school", pretest=history, outcome="noise").summary
    mde = float(re.search(r"an effect of ([\d.]+)", summary)[1])
    assert mde == pytest.approx(2.96 * (4 / 40) ** 0.5, rel=0.1)  # 20 clusters of 2.
    assert "cautious" in summary


def test_only_sums_leave_a_large_table_and_its_sql_stays_behind(results, monkeypatch):
    monkeypatch.setattr("mlstrat_sql.reporting.compose.MOST_UNITS_REDRAWN", 100)
    warehouse, fetched, query = mls.connect(), [], DuckDB.query
    warehouse.connection.register("given", results.to_arrow())
    warehouse.sql("CREATE TABLE mine AS FROM given")
    table = warehouse.table("mine")
    monkeypatch.setattr(DuckDB, "query", lambda *call: fetched.append(query(*call)) or fetched[-1])
    written = report(table.filter(table.country != "hunter2"), **STUDY)
    assert 0 < max(map(len, fetched)) <= 20
    assert "Score against outcome" in written.html
    assert "hunter2" not in written.html


def test_a_url_is_not_repeated(warehouse):
    name = '"s3://ann:hunter2@bucket/users"'
    warehouse.sql(f"CREATE TABLE {name} AS FROM users")
    experiment = warehouse.design("e", cohort=name, unit="id", score=None)
    assert "hunter2" not in experiment.report().html + experiment._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": "spent"}, "Did you mean spend"),
        ({"corection": "holm"}, "Did you mean correction"),
        ({"method": "magic"}, "method must be"),
        ({"outcome": "spend"}, "for a design report"),
        ({"path": "results.csv"}, "End the name in .html"),
        ({"path": "nowhere/a.html"}, "no folder"),
    ],
)
def test_a_refusal_leaves_the_old_file(results, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.html").write_text("old")
    with pytest.raises(mls.InputError, match=message):
        report(results, **STUDY | {"path": "a.html"} | arguments)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("value", "doubt", "text"),
    [
        (1234.567, 25, "1,235"),
        (0.012345, 0.004, "0.0123"),
        (-0.0004, 1.5, "\N{MINUS SIGN}0.0004"),
        (3e-12, None, "3.00e-12"),
        (float("inf"), float("inf"), "∞"),
    ],
)
def test_digits_follow_the_doubt_and_never_hide_a_sign(value, doubt, text):
    assert number(value, doubt) == text


def test_a_pretest_file_is_not_looked_for_by_its_name_alone(warehouse, tmp_path, monkeypatch):
    history = warehouse.sql("FROM history")
    (tmp_path / "then").mkdir()
    history.write_csv(path := tmp_path / "then" / "history.csv")
    design = {"cohort": "users", "unit": "id", "outcome": "spend", "learner": "ols"}
    experiment = warehouse.design("a", pretest=path, **design)
    monkeypatch.chdir(tmp_path)
    history.with_columns(pl.col("spend") * 1000).write_csv("history.csv")
    assert "standard deviations" in experiment.report().summary
    with pytest.raises(mls.InputError, match="no such table, or its file is missing"):
        warehouse.design("b", pretest="gone.csv", **design)


def test_a_negative_mean_has_a_detectable_effect_and_no_lift(users):
    plan = mls.assign(users[:400], unit="id", score="past", seed=1)
    history = users.with_columns(profit=pl.col("past") + pl.col("noise") - 10)
    summary = report(plan, unit="id", score="past", pretest=history, outcome="profit").summary
    assert re.search(r"detect an effect of [\d.]+ in profit", summary)


def test_a_model_without_importances_is_shown_without_them(warehouse, users):
    line = LinearRegression().fit(users.select("past").to_numpy(), users["noise"].to_numpy())
    model = mls.Model.from_sklearn(line, ["past"])
    assert "1 covariate" in model._repr_html_()
    written = warehouse.design("a", cohort="users", unit="id", score=model).report()
    assert "What the score rests on" not in written.html
