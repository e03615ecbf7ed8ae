"""Any text works as a column, table, arm, seed, category or experiment, and changes no figure."""

import re
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from plain_sql import macro_call
from polars.testing import assert_frame_equal
from properties.cases import ARMS, Case, assert_same, examples, experiment, pick, seeds
from servers import create_table

import mlstrat_sql as mls

PIECES = [
    *"'\"`\\%$?;:.,*^()[]{}#@|-/ \n\r\t",
    *["''", '""', "\\'", "\\\\", "--", "/*", "*/", "$$", "$1", "%s", "%(a)s", "{0}", "\\u0041"],
    *["{{ 1 }}", "{% x %}", "{#", "${a}", "${env:HOME}", "), a as (", "mlstrat: ", "null", "x"],
    *["e\u0301", *"İß\u017fÉΣ値\U0001f600\u202e\u00a0\u2028\x1b"],
]  # fmt: skip
LONGEST_NAME = 63  # In bytes, on PostgreSQL.

FRAME = experiment(np.random.RandomState(0), [(2, 2)] * 30).drop("school", "took", "y2")
STUDY = {"unit": "id", "metrics": ["y1"], "arm": "group", "block": "stratum", "score": "rank"}
STUDY["covariates"] = ["x1"]
CALLS = {
    "assign": {"unit": "id", "score": "rank", "within": ["region"], "bins": {"x1": 2}},
    "analyze": STUDY | {"by": ["region"], "exposed": "saw", "ratios": {"rate": ["y1", "visits"]}},
    "randomization_test": STUDY | {"draws": 99},
    "check": STUDY | {"covariates": ["x2", "region"]},
}
# Names that the product gives a meaning to, and refuses or reads where it finds them.
RESERVED = {
    "score",
    "block",
    "arm",
    "probability",
    "cluster",
    "wave",
    "assigned_at",
    "assigned_wave",
}


@cache
def own_words():
    """The steps, columns and keywords of the queries themselves."""
    calls = CALLS | {"assign": CALLS["assign"] | {"seed": 1}}
    queries = " ".join(mls.to_sql(name, "t", **arguments) for name, arguments in calls.items())
    return sorted(set(re.findall(r"\b[a-z_]\w*", re.sub("'[^']*'", "", queries))) - RESERVED)


def texts(random, count, longest):
    """Different ones, also with letter case ignored."""
    found = {}
    while len(found) < count:
        text = "".join(pick(random, PIECES) for _ in range(random.randint(1, 5)))
        text = pick(random, [text, text, f"^{text}$", pick(random, own_words()), text * 300])
        text = text.encode()[:longest].decode(errors="ignore")
        found.setdefault(text.lower(), text)
    return list(found.values())


class Disguise:
    """The same call with hostile text wherever the user has a say."""

    def __init__(self, seed, longest=10_000):
        random = np.random.RandomState(seed)
        plain = [*FRAME.columns, "rate"]
        self.names = dict(zip(plain, texts(random, len(plain), longest), strict=True))
        plain = [*ARMS[:2], "north", "south", "West"]
        self.values = dict(zip(plain, texts(random, len(plain), 10_000), strict=True))
        self.seed, self.experiment = texts(random, 2, 10_000)
        (self.table,) = texts(random, 1, longest)

    def case(self, operation):
        frame = FRAME.with_columns(pl.col("group", "region").replace(self.values))
        case = Case(frame, CALLS[operation]).renamed(self.names)
        arms = [self.values[arm] for arm in ARMS[:2]]
        case.arguments.update(
            {"seed": self.seed, "arms": arms} if operation == "assign" else {"control": arms[0]}
        )
        return case

    def assert_right(self, operation, result):
        if operation == "assign":
            plan = mls.assign(FRAME, **CALLS["assign"], seed=self.seed).sort("id")
            expected = plan.with_columns(pl.col("group", "region", "arm").replace(self.values))
            assert result.columns == [self.names.get(name, name) for name in expected.columns]
            result.columns = expected.columns
            assert_frame_equal(result.sort("id"), expected)
            return
        expected = plain_result(operation)
        if operation == "check":  # Its subjects mix names with words, and arms that tie go by name.
            expected, result = (rows.drop("subject", "arm") for rows in (expected, result))
        labels = pl.col("^(metric|among|arm|segment)$").replace(self.names | self.values)
        # Draws differ between surfaces, and rows are ordered by the text of their segments.
        kept = "^(metric|among|arm|segment|check|status|effect|std_error|value|n)$"
        expected, result = expected.with_columns(labels).select(kept), result.select(kept)
        order = [
            *pl.selectors.expand_selector(result, ~pl.selectors.float()),
            pl.col(float).round(6),
        ]
        assert_same(result.sort(order), expected.sort(order))


@cache
def plain_result(operation):
    return Case(FRAME, CALLS[operation]).run(operation)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_in(warehouse, operation, disguise, table):
    result = disguise.case(operation).on(table).run(operation)
    if operation == "assign":
        return warehouse.sql(f"select * from {warehouse.engine.relation(result)} as t")
    return result


@pytest.mark.parametrize("operation", CALLS)
@examples(2)
@given(seed=seeds)
def test_frames_and_duckdbs_macros(plain_sql, operation, seed):
    disguise = Disguise(seed)
    case, connection = disguise.case(operation), plain_sql.connection
    disguise.assert_right(operation, case.run(operation))
    connection.register("the frame", case.frame.to_arrow())
    connection.execute(f'CREATE TEMP TABLE {quoted(disguise.table)} AS FROM "the frame"')
    call = macro_call(operation, quoted(disguise.table), case.arguments)
    disguise.assert_right(operation, connection.execute(f"FROM {call}").pl())
    connection.execute(f"DROP TABLE {quoted(disguise.table)}")


def assert_whole_job(warehouse, seed):
    disguise = Disguise(seed, LONGEST_NAME)
    frame, names = disguise.case("assign").frame, disguise.names
    table = create_table(warehouse, disguise.table, frame)
    for operation in CALLS:
        disguise.assert_right(operation, run_in(warehouse, operation, disguise, table))

    covariates = [names["x1"], names["region"]]
    learning = {"unit": names["id"], "outcome": names["y1"], "covariates": covariates}
    model = mls.fit(table, **learning, learner="ols")
    score = model.to_sql(warehouse.engine.dialect)
    in_sql = warehouse.sql(f"select {score} as s from {warehouse.engine.quote(disguise.table)}")
    assert in_sql["s"].sort().to_list() == model.predict(frame).sort().to_list()

    arms = disguise.case("assign").arguments["arms"]
    design = {"unit": names["id"], "score": model, "arms": arms, "within": names["region"]}
    warehouse.design(disguise.experiment, cohort=table, **design)
    stored = warehouse.experiment(disguise.experiment)
    plan = mls.assign(frame, **design, seed=disguise.experiment)
    study = {"metrics": [names["y1"]], "control": arms[0]}
    expected = mls.analyze(plan, unit=names["id"], score="score", **study)
    outcomes = pl.DataFrame([frame[names["id"]], frame[names["y1"]]])
    assert_same(stored.analyze(outcomes, **study, covariates=[]), expected)


@pytest.mark.parametrize(
    "engine", ["duckdb", pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))]
)
@examples(1)
@given(seed=seeds)
def test_warehouses(request, engine, seed):
    target = request.getfixturevalue("postgres_url") if engine == "postgres" else ":memory:"
    with mls.connect(target) as warehouse:
        assert_whole_job(warehouse, seed)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_names_that_polars_takes_for_patterns(tmp_path, suffix):
    names = {name: f"^{name}$" for name in FRAME.columns}
    plain = Case(FRAME, {"unit": "id", "outcome": "y1", "treatment": "saw", "learner": "ols"})
    mls.write_table(plain.renamed(names).frame, path := tmp_path / f"table{suffix}")
    case = plain.renamed(names).on(mls.read_table(path))
    scores = case.run("fit_arms").treated.predict(case.frame)
    assert scores.equals(plain.run("fit_arms").treated.predict(FRAME))
    plain = Case(FRAME, {"unit": "id", "seed": 1, "score": None, "match": ["x2", "region"]})
    assert plain.renamed(names).run("assign")["arm"].equals(plain.run("assign")["arm"])


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
@pytest.mark.parametrize("text", ["a\0b", "a\ud800"], ids=ascii)
def test_what_sql_cannot_spell_is_refused(dialect, text):
    for arguments in ({"seed": text}, {"unit": text}, {"arms": ["a", text]}):
        with pytest.raises(mls.InputError, match="cannot spell"):
            mls.to_sql("assign", "t", dialect=dialect, **{"unit": "id", "seed": 1} | arguments)


def test_a_models_names_cannot_read_sparks_environment():
    frame = FRAME["id", "y1", "x1"].rename({"x1": "${env:HOME}"})
    with pytest.raises(mls.InputError, match="Spark cannot read the name"):
        mls.fit(frame, unit="id", outcome="y1", learner="ols").to_sql("spark")
