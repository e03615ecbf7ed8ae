import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls
from mlstrat_sql import plots


def texts(chart):
    return [node.text for node in ElementTree.fromstring(chart.svg).findall(".//{*}text")]


def test_matplotlib_loads_only_to_draw():
    code = (
        "import sys, mlstrat_sql.plots, mlstrat_sql.reporting; print('matplotlib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_effects_draws_each_interval_and_marks_an_open_end(results):
    found = mls.analyze(results, unit="id", metrics=["spend", "visits"], by="country")
    spend, _ = plots.effects(found).figure.axes
    drawn = np.ravel([lines.get_segments()[0][:, 0] for lines in spend.collections])
    assert drawn == pytest.approx(found[:3]["ci_lower", "ci_upper"].to_numpy().ravel())
    names = [tick.get_text() for tick in spend.get_yticklabels()]
    assert names == ["treatment", "country = DE", "country = FR"]

    unbounded = plots.effects(found[:1].with_columns(ci_upper=np.inf)).figure.axes[0]
    assert ">" in [line.get_marker() for line in unbounded.lines]
    assert np.isfinite(unbounded.get_xlim()).all()


@pytest.mark.parametrize("statistic", ["studentized", "difference"])
def test_the_coloured_tails_hold_the_p_value(results, statistic):
    small = results.filter(pl.col("block") <= 4)
    study = {"unit": "id", "metrics": "visits", "statistic": statistic}
    everything, tails = plots.randomization(small, **study).figure.axes[0].patches
    assert everything.get_data().values.sum() == 6**4
    p = mls.randomization_test(small, **study)["p_value"].item()
    assert tails.get_data().values.sum() / 6**4 == pytest.approx(p)


def test_the_tails_of_random_draws_hold_the_p_value_too(results):
    study = {"unit": "id", "metrics": "visits", "draws": 199}
    everything, tails = plots.randomization(results, **study).figure.axes[0].patches
    share = tails.get_data().values.sum() / everything.get_data().values.sum()
    assert share == pytest.approx(mls.randomization_test(results, **study)["p_value"].item())


@pytest.mark.parametrize(
    ("y", "statistic", "shown"),
    [
        ([1, 3, 5, 9], "difference", "5"),
        ([1, 3, 5, 9], "studentized", "2.24"),  # 5 / sqrt(2 / 2 + 8 / 2)
        ([1, 1, 5, 5], "studentized", "inf"),
    ],
)
def test_the_observed_statistic_is_marked(y, statistic, shown):
    rows = pl.DataFrame({"id": range(4), "arm": ["control"] * 2 + ["new"] * 2, "y": y})
    chart = plots.randomization(rows, unit="id", metrics="y", block=None, statistic=statistic)
    assert chart.figure.axes[0].texts[0].get_text() == f"observed {shown}"


def test_score_against_outcome_takes_means_in_tenths(results):
    line = plots.score_against_outcome(results, outcome="spend").figure.axes[0].lines[0]
    tenths = results.sort("score")["score", "spend"].to_numpy().reshape(10, 40, 2).mean(axis=1)
    assert line.get_xydata().astype(float) == pytest.approx(tenths)


def test_balance_puts_a_failure_first(results):
    moved = results.with_columns(late=pl.col("noise") + (pl.col("arm") == "treatment"))
    findings = mls.check(moved, unit="id", covariates=["past", "country", "late"])
    axes = plots.balance(findings).figure.axes[0]
    assert axes.get_yticklabels()[0].get_text() == "late"
    expected = findings.filter(check="balance", subject="late")["value"].item()
    assert axes.collections[0].get_offsets()[0, 0] == pytest.approx(expected)


def test_the_power_curve_shows_what_was_solved_for(results):
    study = {"unit": "id", "outcome": "spend", "score": "past", "n": [40, 80]}
    for extra, column in (({}, "mde"), ({"effect": 0.5}, "power")):
        found = mls.power(results, **study, **extra)
        line = plots.power_curve(found).figure.axes[0].lines[0]
        assert list(line.get_ydata()) == found.filter(design="ranked")[column].to_list()


def test_names_stay_text_in_charts_and_displays(results, tmp_path):
    names = ["<b>&\"'", "$a_{$ 価格", "nul\x01"]
    renamed = results.rename(dict(zip(["past", "noise", "visits"], names, strict=True)))
    model = mls.fit(renamed, unit="id", outcome="spend", covariates=names, learner="ols")
    chart = plots.importances(model)
    assert {*names[:2], "nul "} <= set(texts(chart))
    assert "&lt;b&gt;" in model._repr_html_()
    assert "<b>" not in model._repr_html_()
    chart.save(tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plots.effects, "the result of analyze"),
        (plots.designs, "detail='distribution'"),
        (plots.importances, "takes a Model"),
        (lambda rows: plots.score_against_outcome(rows, outcome="country"), "country is text"),
        (lambda rows: plots.balance(mls.check(rows, unit="id")), "Give check some covariates"),
    ],
)
def test_the_wrong_table_is_refused(results, draw, message):
    with pytest.raises(mls.InputError, match=message):
        draw(results)
