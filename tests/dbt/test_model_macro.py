"""The macro that Model.to_dbt writes, in a real project."""

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls

LEVELS = ["it's", "a\\", "{% endmacro %}", "{{ x }} {#", "${x}", "é😀", "a\nb", "", None]


@pytest.mark.codegen
def test_the_macro_gives_the_scores_of_predict(project):
    random, rows = np.random.default_rng(0), 300
    level, visits = random.integers(0, len(LEVELS), rows), random.poisson(3, rows)
    people = pl.DataFrame(
        {
            "id": range(rows),
            "it's {%": pl.Series(LEVELS).gather(level),
            "visits": pl.Series(visits).replace(2, None),
            "joined": pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date),
            "spend": 3 * level + visits + random.normal(size=rows),
        }
    )
    models = {
        name: mls.fit(people, unit="id", outcome="spend", learner=name)
        for name in ("boosting", "ridge")
    }
    project.load(people=people)
    for name, model in models.items():
        project.write(f"macros/{name}.sql", model.to_dbt(f"{name}_score"))
    jit = "current_setting('jit')" if project.engine == "postgres" else "'off'"
    project.write(
        "models/scored.sql",
        "{{ config(materialized='table') }}\n"
        "select id, {{ boosting_score('p') }} as boosting, {{ ridge_score() }} as ridge, "
        f"cast({jit} as varchar(3)) as jit from checkout.people as p",
    )
    project.dbt("run")
    scored = project.read("scored").sort("id")
    for name, model in models.items():
        assert scored[name].to_list() == model.predict(people).to_list()
    assert set(scored["jit"]) == {"off"}
