"""Test for an effect by redrawing the assignment."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mlstrat_sql.adjustment.indicators import with_numeric_covariates
from mlstrat_sql.engines.in_process import query_frames
from mlstrat_sql.operations.columns import Covariates, Names, Ratios, plain, study_arguments
from mlstrat_sql.sql.render import evaluate, render
from mlstrat_sql.tables import Source, TableLike, WarehouseSource, open_table

DRAWS_PER_QUERY = 500_000  # So that memory does not grow with metrics times draws.


def randomization_test(
    data: TableLike,
    *,
    unit: str,
    metrics: Names = (),
    arm: str = "arm",
    control: str | int | bool = "control",
    block: str | None = "block",
    score: str | None = None,
    covariates: Covariates = (),
    cluster: str | None = None,
    missing: str = "error",
    statistic: str = "studentized",
    alternative: str = "two-sided",
    draws: int = 9999,
    alpha: float = 0.05,
    seed: str | int = 0,
    ratios: Ratios | None = None,
    cap: float | None = None,
    correction: str | None = None,
) -> pl.DataFrame:
    """Fisher's test of no effect on any unit, and the interval for a constant effect.

    It is exact where the design allows at most 200,000 assignments, and otherwise takes `draws`
    of them at random. `statistic` is `studentized` or `difference`; `alternative` is `two-sided`,
    `greater` or `less`. `correction` may also be `westfall_young`, which allows for how the metrics
    move together. The other arguments are those of `analyze`.
    """
    options: dict[str, Any] = {
        "statistic": statistic,
        "alternative": alternative,
        "draws": draws,
        "alpha": alpha,
        "seed": plain(seed),
        "correction": correction,
    }
    evaluate("test_settings", **options)  # Refuses bad options before the table is read.
    source = open_table(data)
    columns, study = study_arguments(
        source,
        unit=unit,
        metrics=metrics,
        arm=arm,
        block=block,
        score=score,
        covariates=covariates,
        cluster=cluster,
        ratios=ratios,
    )
    study |= {"control": plain(control), "missing": missing, "cap": cap}
    return with_numeric_covariates(partial(_tested, options), source, columns, study)


def _tested(
    options: Mapping[str, Any], source: Source, columns: Sequence[str], study: Mapping[str, Any]
) -> pl.DataFrame:
    settings = evaluate("test_settings", **options)
    if isinstance(source, WarehouseSource) and source.engine.dialect != "duckdb":
        # The kernel would need every unit on the client, so a server draws in its own SQL.
        return source.query("randomization_test", columns, **study, **options)
    prepared = Prepared(prepared_rows(source, columns, study))
    tests = prepared.tests
    answers, batch, metric_count = [], [], tests["metric"].max()
    for number, test in enumerate(tests.iter_rows(named=True), 1):
        batch.append(prepared.draws(test, settings))
        may_cut = test["metric"] == metric_count or not settings["shares_draws"]
        if number == tests.height or (may_cut and sum(map(len, batch)) >= DRAWS_PER_QUERY):
            answers.append(prepared.step("answers", pl.concat(batch), settings))
            batch = []
    results = render("randomization_results", "mlstrat_answers", settings, "true")
    return query_frames(results, mlstrat_answers=pl.concat(answers))


def prepared_rows(source: Source, columns: Sequence[str], study: Mapping[str, Any]) -> pl.DataFrame:
    return source.query("randomization_units", columns, **study)


class Prepared:
    """The test's first stage: a row of `tests` for each comparison and metric, and their units."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.tests = rows.drop_nulls("metric").sort("comparison", "metric")
        self._units = rows[: -self.tests.height]

    def draws(self, test: dict[str, Any], settings: dict[str, Any]) -> pl.DataFrame:
        """What the macro draw_steps gives for one test, from the compiled kernel."""
        from mlstrat_sql.kernels.draws import TERMS, Blocks, enumerate_draws, observed, sample_draws

        comparisons, own = self._units["comparison"], test["comparison"]
        units = self._units[
            comparisons.search_sorted(own) : comparisons.search_sorted(own, "right")
        ]
        blocks = Blocks.of(
            y=units[f"y{test['metric']}"].to_numpy(),
            z=units[f"z{test['metric']}"].to_numpy(),
            treated=units["treated"].to_numpy(),
            share=units["share"].to_numpy(),
            is_first=units["place_in_block"].to_numpy() == 1,
        )
        seed = int.from_bytes(hashlib.sha256(settings["seed"].encode()).digest()[:8], "little")
        drawn = (
            enumerate_draws(blocks)
            if test["is_exact"]
            else sample_draws(blocks, settings["draws"], seed)
        )
        return (
            pl.DataFrame(np.vstack([observed(blocks), drawn]), schema=TERMS, orient="row")
            .with_row_index("draw")
            .with_columns(comparison=test["comparison"], metric=test["metric"])
        )

    def step(self, name: str, draws: pl.DataFrame, settings: dict[str, Any]) -> pl.DataFrame:
        """The rows of a step that follows from these draws."""
        sql = render("randomization_step", name, "mlstrat_tests", "mlstrat_draws", settings)
        return query_frames(sql, mlstrat_tests=self.tests, mlstrat_draws=draws)
