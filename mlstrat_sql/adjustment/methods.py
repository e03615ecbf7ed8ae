"""The learned methods, from a call's arguments to its result."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import polars as pl

from mlstrat_sql.adjustment import checks, limits
from mlstrat_sql.adjustment.cross_products import FEW_FEATURES, MOST_CELLS_ON_CLIENT
from mlstrat_sql.adjustment.features import Encoding, encode, listed
from mlstrat_sql.adjustment.linear import predict_linearly
from mlstrat_sql.adjustment.mlrate import predict_out_of_fold
from mlstrat_sql.adjustment.outcomes import outcome_sql
from mlstrat_sql.adjustment.workspace import FOLDS, Prediction, Workspace
from mlstrat_sql.learning.learners import require_learner
from mlstrat_sql.operations.columns import WAVE_COLUMNS
from mlstrat_sql.sql.render import evaluate
from mlstrat_sql.tables import Source, WarehouseSource, open_table, with_roles

MOST_INDICATORS = 200  # Of one metric, or with many texts this many for each:
INDICATORS_PER_TEXT = 3


def analyze_learned(
    source: Source, columns: Sequence[str], arguments: Mapping[str, Any]
) -> pl.DataFrame:
    """`arguments` are those of the macro analyze, which reads these `columns` of the source."""
    lists = checks.checked_covariates(arguments)
    study = evaluate("learned_study", arguments, [])
    predict = _predictor(arguments)
    method, score = arguments["method"], [study["score"]] if study["score"] else []
    covariates = list(dict.fromkeys(name for names in lists.values() for name in names))
    columns = list(dict.fromkeys(columns))
    others = _design_columns(source, study)

    with ExitStack() as tables:
        source = _brought_near(with_roles(source, arguments), columns)
        engine, rows = tables.enter_context(source.staged(columns))
        founder = "true"
        if study["cluster"] is not None and source.named(*WAVE_COLUMNS):
            outcomes = [each["name"] for each in study["inputs"]] + study["readouts"]["flags"]
            role = evaluate("wave_role", study["arm"], outcomes, covariates + score)
            dated = engine.render("learned_founders", rows, columns, study["cluster"], role)
            rows = tables.enter_context(engine.dropping(engine.snapshot(dated)))
            founder = "t.mlstrat_is_founder"
        schema = WarehouseSource(engine, rows, columns).schema([*covariates, *score])
        encoding = encode(engine, rows, schema, founder)
        design = checks.guarded_design(engine, rows, others, arguments, lists, encoding)
        design = design.sort("arm")
        arms, pooled = design["arm"].to_list(), design.row(0, named=True)
        sizes = dict(zip(arms, design["units"], strict=True))
        limits.require_units(method, sizes, "units" if study["cluster"] is None else "clusters")
        if method == "mlrate":
            for metric, names in lists.items():
                varied = [name for name in names if encoding.features[name]]
                checks.refuse_joined_and_filled(engine, rows, arguments, metric, varied)

        layout = {key: arguments[key] for key in ("unit", "arm", "block", "cluster", "seed")}
        layout |= {"rows": rows, "founder": founder, "arms": arms}
        folds = engine.snapshot(engine.render("learned_folds", layout, FOLDS))
        workspace = Workspace(
            engine,
            layout,
            folds=tables.enter_context(engine.dropping(folds)),
            units=int(design["units"].sum()),
            blocks=pooled["blocks"],
            score=study["score"],
            is_local=not isinstance(source, WarehouseSource),
            tables=tables,
        )
        predictions = {}
        for number, (metric, names) in enumerate(lists.items(), 1):
            outcome = outcome_sql(engine, study, number, pooled)
            names = [name for name in names if name not in score] + score
            predictions[metric] = _predicted(predict, workspace, metric, outcome, names, encoding)
        return _analysed(workspace, others, arguments, predictions)


def _predictor(arguments: Mapping[str, Any]) -> Callable[..., Prediction]:
    method, learner = arguments["method"], arguments["learner"]
    if method == "mlrate":
        require_learner(learner := "auto" if learner is None else learner)
        seed = zlib.crc32(str(arguments["seed"]).encode())
        return partial(predict_out_of_fold, learner=learner, seed=seed)
    path = method
    if method == "cross_estimation":
        learner = "lasso" if learner is None else learner
        path = evaluate("one_of", "learner", learner, ["lasso", "ridge", "elastic_net"])
    return partial(predict_linearly, method=method, path=path, estimand=arguments["estimand"])


def _design_columns(source: Source, study: Mapping[str, Any]) -> list[str]:
    """The columns that the macros read when there are no covariates."""
    names = [
        *(study[role] for role in ("unit", "arm", "block", "cluster", "score")),
        *(each["name"] for each in study["inputs"]),
        *study["readouts"]["flags"],
        *study["readouts"]["by"],
        *source.named("cluster"),
    ]
    return list(dict.fromkeys(filter(None, names)))


def _brought_near(source: Source, columns: Sequence[str]) -> Source:
    """A wide table with few rows comes to the client, since servers limit a row's width."""
    is_on_server = isinstance(source, WarehouseSource) and source.engine.dialect != "duckdb"
    if not is_on_server or len(columns) <= FEW_FEATURES:
        return source
    cells = source.query("learned_row_count", []).item() * len(columns)
    return open_table(source.frame(columns)) if cells <= MOST_CELLS_ON_CLIENT else source


def _predicted(
    predict: Callable[..., Prediction],
    workspace: Workspace,
    metric: str,
    outcome: str,
    names: Sequence[str],
    encoding: Encoding,
) -> Prediction:
    texts = sum(name in encoding.distinct_texts for name in names)
    features = encoding.commonest(names, max(MOST_INDICATORS, INDICATORS_PER_TEXT * texts))
    prediction = predict(workspace, metric, outcome, features) if features else Prediction()
    idle = [name for name in names if not encoding.features[name]]
    notes = [
        listed("Left out as constant, all NULL or text that never repeats", idle),
        encoding.pooling_note([name for name in names if encoding.features[name]], features),
        prediction.note,
    ]
    return prediction._replace(note=" ".join(filter(None, notes)))


def _analysed(
    workspace: Workspace,
    columns: Sequence[str],
    arguments: Mapping[str, Any],
    predictions: Mapping[str, Prediction],
) -> pl.DataFrame:
    arms, as_covariate = workspace.layout["arms"], arguments["method"] == "mlrate"
    made = [each for each in predictions.values() if each.columns]
    relation = workspace.engine.render("learned_rows", workspace.layout, columns, made)
    learned = {
        "method": arguments["method"],
        "arms": arms,
        "notes": {metric: each.note for metric, each in predictions.items()},
        "slopes": {metric: each.slopes or [0] * len(arms) for metric, each in predictions.items()},
        "predictions": None
        if as_covariate
        else {m: each.columns or ["mlstrat_zero"] * len(arms) for m, each in predictions.items()},
    }
    covariates = {m: each.columns for m, each in predictions.items()} if as_covariate else []
    sql = workspace.engine.render(
        "analyze_learned", f"({relation})", learned, **{**arguments, "covariates": covariates}
    )
    notes = pl.col("notes").str.replace_all("mlstrat_g_[0-9a-f]{32}", "the prediction")
    return workspace.engine.query(sql).with_columns(notes)
