import pytest
from servers import create_table

import mlstrat_sql as mls
from mlstrat_sql import plots
from mlstrat_sql.reporting import report
from mlstrat_sql.tables import open_table


def test_the_sums_behind_the_charts_agree(any_warehouse, results):
    table = create_table(any_warehouse, "results", results)

    def sums(rows):
        lines = plots.score_against_outcome(rows, outcome="spend", arm="arm").figure.axes[0].lines
        roles = {"arm": "arm", "block": "block", "cluster": "country"}
        sizes = open_table(rows).query("arm_sizes", list(roles.values()), **roles)
        power = mls.power(rows, unit="id", outcome="spend", score="past", within="country", n=40)
        return [*lines[0].get_ydata(), *lines[1].get_xdata(), *power["mde"]], sorted(sizes.rows())

    (found, sizes), (expected, expected_sizes) = sums(table), sums(results)
    assert found == pytest.approx(expected)
    assert sizes == expected_sizes == [("control", 200, 2, 100), ("treatment", 200, 2, 100)]


def test_a_report_from_postgres_is_the_same_and_omits_the_password(postgres_url, results):
    study = {"unit": "id", "metrics": "spend", "score": "score"}
    with mls.connect(postgres_url.replace("postgres@", "postgres:hunter2@")) as warehouse:
        written = report(create_table(warehouse, "results", results), **study)
    assert written.summary == report(results, **study).summary
    assert written.html.count("<svg") == 4
    assert "hunter2" not in written.html
