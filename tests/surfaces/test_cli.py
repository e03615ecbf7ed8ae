import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb


def mlstrat(*arguments, **options):
    command = [Path(sys.executable).with_name("mlstrat"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_the_demo_runs_twice_and_its_file_works_without_python(tmp_path):
    first, second = (mlstrat("demo", cwd=tmp_path) for _ in range(2))
    assert (first.returncode, first.stderr, first.stdout) == (0, "", second.stdout)
    saved = int(re.search(r"saved ([\d,]+) units", first.stdout)[1].replace(",", ""))
    with duckdb.connect(tmp_path / "mlstrat_demo.duckdb", read_only=True) as connection:
        lower, upper, ratio = connection.sql(
            "SELECT ci_lower, ci_upper, variance_ratio FROM mlstrat_analyze("
            "'results', unit := 'user_id', metrics := 'spend', score := 'score')"
        ).fetchone()
        rebuilt = connection.sql("""
            SELECT user_id, spend FROM mlstrat_unit_table('users', 'orders', unit := 'user_id',
                "time" := 'ordered_at', "values" := 'spend', as_of := '2026-03-01', horizon := 28)
            INTERSECT SELECT user_id, spend FROM results
        """)
        assert len(rebuilt) == 4000
    assert 0 < lower < 3 < upper
    assert saved == round(4000 / ratio) - 4000 > 0


def test_install_and_sql_and_their_refusals(tmp_path):
    file = tmp_path / "shop.duckdb"
    script = "CREATE TABLE history AS SELECT range AS id, 1 AS score FROM range(8); SELECT 7 AS n"
    assert mlstrat("sql", file, "--format", "csv", input=script).stdout == "n\n7\n"
    assert mlstrat("install", file).returncode == 0
    query = "FROM mlstrat_assign('history', unit := '{}', seed := 1)"
    with duckdb.connect(file) as connection:
        assert len(connection.sql(query.format("id"))) == 8
        assert "open in another process" in mlstrat("install", file).stderr
    assert len(json.loads(mlstrat("sql", file, query.format("id"), "--format", "json").stdout)) == 8

    refused = mlstrat("sql", file, query.format("score"))
    assert (refused.returncode, refused.stdout) == (2, "")
    assert (
        refused.stderr
        == "score repeats in 7 of 8 rows (for example 1). Aggregate to one row per unit first.\n"
    )
    assert "already holds other tables" in mlstrat("demo", file).stderr
