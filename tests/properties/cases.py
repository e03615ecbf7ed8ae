"""Random cohorts, designs and experiments, and what it means for two results to agree.

MLSTRAT_EXAMPLES=20 runs twenty times the examples, and fresh ones each time.
"""

import os
import re
from typing import NamedTuple

import numpy as np
import polars as pl
from hypothesis import HealthCheck, Phase, reject, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import mlstrat_sql as mls

TIMES = int(os.environ.get("MLSTRAT_EXAMPLES", "1"))
ARMS = ["control", "treatment", "other"]
# Each block's units in each arm.
LAYOUTS = {
    "fours": [(2, 2)] * 40 + [(3, 2)],
    "pairs": [(1, 1)] * 60,
    "mixed": [(2, 2), (1, 1), (1, 2), (3, 1), (9, 12)] * 5,
    "nine to one": [(18, 2)] * 12,
    "one block": [(70, 50)],
    "three arms": [(2, 2, 2)] * 25 + [(1, 1, 2)] * 3,
}
EXACT_LAYOUT = [(2, 2)] * 3 + [(1, 2), (3, 2)]  # Few enough assignments to try them all.

EXPECTED_REFUSALS = "not defined for a ratio|fewer blocks|Too many covariates|differs by arm"

seeds = st.integers(0, 2**32 - 1)


def examples(count):
    """Nothing is shrunk: a case is its seed and options, and each try runs whole queries."""
    return settings(
        max_examples=count * TIMES,
        derandomize=TIMES == 1,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )


class Case(NamedTuple):
    frame: pl.DataFrame
    arguments: dict

    def on(self, frame):
        return self._replace(frame=frame)

    def run(self, operation, surface=mls):
        return getattr(surface, operation)(self.frame, **self.arguments)

    def tried(self, operation):
        """The result, or None for a case whose size or options do not go together."""
        try:
            return self.run(operation)
        except mls.InputError as error:
            if not re.search(EXPECTED_REFUSALS, str(error)):
                raise
            return None

    def expected(self, operation):
        result = self.tried(operation)
        return reject() if result is None else result

    def renamed(self, names):
        """With other names for some columns, in the table and in the arguments."""

        def spelled(value):
            if isinstance(value, dict):
                return {names.get(key, key): spelled(item) for key, item in value.items()}
            return [*map(spelled, value)] if isinstance(value, list) else names.get(value, value)

        columns = [column.alias(names.get(column.name, column.name)) for column in self.frame]
        return Case(pl.DataFrame(columns), {k: spelled(v) for k, v in self.arguments.items()})

    def __repr__(self):
        return f"Case({self.frame.height} rows, {self.arguments})"


def flags(arguments):
    """The arguments as the command takes them."""
    for name, value in arguments.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, dict):
            joiner = "/" if name == "ratios" else ","
            for key, item in value.items():
                yield f"{flag}={key}={joiner.join(item) if isinstance(item, list) else item}"
        elif value is not None or name in ("block", "score"):
            yield f"{flag}={','.join(value) if isinstance(value, list) else value}"


def shuffled(frame, seed=0):
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def assert_same(result, expected, tolerance=1e-7):
    """Sums in another order differ in their last bits, also where they should cancel."""
    assert_frame_equal(result, expected, rel_tol=tolerance, abs_tol=tolerance / 10)


def pick(random, choices):
    return choices[random.randint(len(choices))]


def some(random, options, chance=0.3):
    return {name: value for name, value in options.items() if random.rand() < chance}


def experiment(random, layout, members=1):
    """Numbers are whole 1,024ths, so that adding a billion to them loses nothing."""
    block = np.repeat(np.arange(len(layout)), [sum(counts) for counts in layout])
    arm = np.concatenate([random.permutation(np.repeat(range(len(n)), n)) for n in layout])
    school = np.repeat(np.arange(len(arm)), random.randint(1, members + 1, len(arm)))
    block, arm, size = block[school], arm[school], len(school)
    level = random.normal(size=len(layout))[block]
    x1, x2, noise, jitter = random.normal(size=(4, size))
    latent = level + jitter / 2 + x1 - x2 / 2 + noise + arm * (0.5 + level / 2)
    shapes = [10 + latent, np.exp(latent / 2), 1.0 * (latent > 0.5), latent.round().clip(0)]
    numbers = {
        "y1": pick(random, shapes),
        "y2": pick(random, shapes) + random.poisson(1, size),
        "visits": 1.0 + random.poisson(2, size),
        "rank": level + jitter / 2,
        "x1": x1 + level,
        "x2": np.where(random.rand(size) < 0.1, np.nan, x2),
    }
    return pl.DataFrame(
        {
            "id": random.permutation(size),
            "stratum": block,
            "group": np.array(ARMS)[arm],
            "school": school,
            "saw": random.rand(size) < 0.7,
            "took": random.rand(size) < 0.1 + 0.7 * (arm > 0),
            "region": random.choice(["north", "south", "West"], size),
        }
        | {name: (values * 1024).round() / 1024 for name, values in numbers.items()}
    ).fill_nan(None)


def study(seed, operation, layout=None, **fixed):
    """An experiment, with any of the options that the operation takes."""
    random = np.random.RandomState(seed)
    layout = layout or pick(random, list(LAYOUTS.values()))
    is_clustered = random.rand() < 0.25
    frame = experiment(random, layout, members=3 if is_clustered else 1)
    arguments = {
        "unit": "id",
        "metrics": pick(random, [["y1"], ["y1", "y2"]]),
        "arm": "group",
        "block": None if len(layout) == 1 else "stratum",
        "cluster": "school" if is_clustered else None,
        "missing": pick(random, ["error", "error", "attrition"]),
    }
    method = fixed.get("method") or pick(random, ["difference", "cuped", "cuped", "lin"])
    if method != "difference":
        covariates = pick(random, [["x1"], ["x1", "x2"]])
        is_listed = operation == "check" or random.rand() < 0.7
        arguments["covariates"] = covariates if is_listed else {"y1": covariates}
        arguments |= some(random, {"score": "rank"}, 0.6)
    shared = {"ratios": {"per visit": ["y2", "visits"]}, "cap": 0.95, "alpha": 0.2}
    if operation == "analyze":
        readouts = {"exposed": "saw", "received": "took", "by": ["region"], "anytime": True}
        readouts |= {"score_quantiles": 3} if "score" in arguments else {}
        readouts["correction"] = pick(random, ["holm", "benjamini_hochberg"])
        arguments |= {"method": method} | some(random, shared | readouts | {"estimand": "sample"})
    elif operation == "randomization_test":
        options = {"statistic": "difference", "alternative": "greater"}
        options["correction"] = pick(random, ["holm", "westfall_young"])
        arguments |= {"draws": 999} | some(random, shared | options)
    arguments |= fixed
    if arguments["missing"] != "error":
        frame = frame.with_columns(pl.when(pl.Series(random.rand(frame.height) < 0.85)).then("y1"))
    return Case(frame, arguments)


def with_every_option(operation, layout=None):
    """A few studies that between them set each option. Hypothesis would start with the plainest."""

    def options(case):
        chosen = case.arguments.items()
        return {(k, v if isinstance(v, str) else "") for k, v in chosen if v is not None}

    pool = [study(seed, operation, layout) for seed in range(40)]
    wanted = set().union(*map(options, pool))
    while wanted:
        assert pool, f"Every study with {wanted} was refused."
        pool.sort(key=lambda case: len(options(case) & wanted))
        case = pool.pop()
        if (expected := case.tried(operation)) is not None:
            wanted -= options(case)
            yield case, expected


def studies(operation, layout=None, **fixed):
    return seeds.map(lambda seed: study(seed, operation, layout, **fixed))


def design(seed, may_match=True):
    """A cohort of any size from one unit, with tied scores and tiny groups, and any design."""
    random = np.random.RandomState(seed)
    size = random.randint(1, pick(random, [8, 40, 300]))
    school = random.randint(0, size // 2 + 1, size)
    frame = pl.DataFrame(
        {
            "id": pl.Series(random.permutation(10 * size)[:size]).cast(pick(random, [int, str])),
            "rank": random.normal(size=size).round(pick(random, [0, 1, 9])),
            "school": school,
            # These follow the school, since a cluster cannot span groups.
            "region": random.geometric(pick(random, [0.05, 0.6]), size + 1)[school].astype(str),
            "age": random.poisson(3, size + 1)[school],
            "x1": random.normal(size=size).round(1),
        }
    ).with_columns(pl.col("region").replace("2", None))
    weights = pick(random, [(1, 1), (1, 1), (9, 1), (2, 3), (1, 1, 1), (4, 2, 2), (1, 2, 5)])
    cycle = sum(weights) // int(np.gcd.reduce(weights))
    arguments = {
        "unit": "id",
        "seed": f"seed {seed}",
        "arms": dict(zip(ARMS, weights, strict=False)),
    }
    arguments["score"] = pick(random, ["rank", "rank", None])
    arguments |= some(random, {"within": ["region"], "cluster": "school", "bins": {"age": 3}})
    if may_match and random.rand() < 0.35:
        arguments["match"] = pick(random, [["x1"], ["x1", "age", "region"]])
        arguments["blocking"] = pick(random, ["mahalanobis", "kmeans"])
    cuts = [{}, {"block_size": cycle * random.randint(1, 4)}]
    if "match" not in arguments:
        cuts.append({"n_blocks": random.randint(1, size // (2 * cycle) + 2)})
    return Case(frame, arguments | pick(random, cuts))


def designs(may_match=True):
    return seeds.map(lambda seed: design(seed, may_match))
