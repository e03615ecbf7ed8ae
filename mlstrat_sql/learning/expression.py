"""A model as a SQL expression, for engines without Python.

The terms are the same text on every engine. The macro model_score adds what differs: reading the
columns, and adding the terms up in the order in which `Predictor.predict` does.
"""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlstrat_sql.errors import InputError, nearest
from mlstrat_sql.learning.covariates import KINDS, Covariate
from mlstrat_sql.learning.predictor import Predictor
from mlstrat_sql.learning.terms import Factors, Terms
from mlstrat_sql.learning.trees import Trees
from mlstrat_sql.sql.render import render

DIALECTS = ("duckdb", "postgres", "spark")

# Room for the largest that learner="boosting" fits: 500 trees of 31 leaves.
MAX_NODES, MAX_DEPTH = 32_000, 32
MAX_COVARIATES = 1000  # PostgreSQL's select list ends at 1,664.

_SMALLER = (
    "Refit with learner='auto' or learner='boosting', or with a smaller forest such as "
    "RandomForestRegressor(n_estimators=100, max_leaf_nodes=128, max_depth=16)."
)
_LARGEST = sys.float_info.max


class _Feature(NamedTuple):
    input: str
    level: int | None  # For an indicator, the input's value where it is 1.


def as_sql(
    covariates: Sequence[Covariate], predictor: Predictor, dialect: str, alias: str | None
) -> str:
    if dialect not in DIALECTS:
        raise InputError(f"There is no dialect {dialect}. {nearest(str(dialect), DIALECTS)}")
    return render("model_score", *_compiled(covariates, predictor), alias, dialect=dialect)


def as_dbt_macro(covariates: Sequence[Covariate], predictor: Predictor, name: str) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise InputError(
            f"{name!r} cannot name a dbt macro. Use letters, digits and underscores, as in "
            "spend_score."
        )
    inputs, terms = _compiled(covariates, predictor)
    return "\n".join(
        [
            "{# Written by Model.to_dbt. It needs the mlstrat package. #}",
            f"{{% macro {name}(alias=none) %}}",
            "{% set covariates = [",
            *(f"    {_jinja(described)}," for described in inputs),
            "] %}",
            "{% set terms %}",
            terms,
            "{% endset %}",
            "{{ return(mlstrat.model_score(covariates, terms, alias)) }}",
            "{% endmacro %}\n",
        ]
    )


def _compiled(
    covariates: Sequence[Covariate], predictor: Predictor
) -> tuple[list[dict[str, Any]], str]:
    """The covariates that the score depends on, and its terms."""
    trees = predictor.trees
    _require_small(trees)
    is_used = predictor.used_features()
    inputs: list[dict[str, Any]] = []
    features: list[_Feature] = []
    for covariate in covariates:
        own = slice(len(features), len(features) + covariate.width)
        levels = range(covariate.width) if covariate.kind == "text" else [None] * covariate.width
        features += [_Feature(f"mlstrat_in.x{len(inputs)}", level) for level in levels]
        if is_used[own].any():
            inputs.append(_described(covariate, bool(np.isnan(predictor.fallbacks[own]).any())))
    if len(inputs) > MAX_COVARIATES:
        raise InputError(
            f"The model uses {len(inputs):,} covariates, and SQL takes at most "
            f"{MAX_COVARIATES:,}. Refit on fewer, such as the first of its importances."
        )
    if not inputs:
        return [], _double(predictor.predict(np.zeros((predictor.width, 1)))[0])
    linear = (
        _linear_term(features[index], predictor.slopes[index], predictor.fallbacks[index])
        for index in predictor.linear_features
    )
    with np.errstate(all="ignore"):  # _double refuses what overflows.
        terms = [*linear, *_terms(predictor.terms, features), *_trees(trees, features)]
    return inputs, ",\n".join([_double(predictor.intercept), *terms])


def _require_small(trees: Trees) -> None:
    if (nodes := len(trees.feature)) > MAX_NODES:
        raise InputError(
            f"The model has {nodes:,} tree nodes, and SQL takes at most {MAX_NODES:,}. {_SMALLER}"
        )
    if (depth := trees.depth()) > MAX_DEPTH:
        raise InputError(
            f"The model has a tree {depth} splits deep, and SQL takes at most {MAX_DEPTH}. "
            f"{_SMALLER}"
        )


def _described(covariate: Covariate, required: bool) -> dict[str, Any]:
    if covariate.kind in ("duration", "time"):
        raise InputError(
            f"{covariate.name} holds {KINDS[covariate.kind]}, which engines do not count alike. "
            "Turn it into a number of seconds, and refit the model."
        )
    if any("\0" in text for text in (covariate.name, *filter(None, covariate.levels))):
        raise InputError(
            f"{covariate.name!r} has a NUL character in its name or its values, which SQL cannot "
            "spell. Remove it, and refit the model."
        )
    described: dict[str, Any] = {"name": covariate.name, "kind": covariate.kind}
    if covariate.kind == "text":
        return described | {"levels": list(covariate.levels)}
    return described | {"required": required}


def _linear_term(feature: _Feature, slope: float, fallback: float) -> str:
    if feature.level is not None:
        return _case(f"{feature.input} = {feature.level}", _double(slope), _double(0))
    term = f"{_double(slope)} * {feature.input}"
    if math.isnan(fallback):  # The input is required, so model_score has checked it.
        return term
    return _if_finite(feature, term, fallback)


def _terms(terms: Terms, features: Sequence[_Feature]) -> list[str]:
    factors = terms.factors

    def times(product: float | str, remaining: Sequence[int]) -> str:
        """Constants are multiplied here, since PostgreSQL would multiply them as decimals."""
        text = product if isinstance(product, str) else _double(product)
        if not remaining:
            return text
        index, *rest = remaining
        feature = features[factors.source[index]]
        if feature.level is None:
            return times(f"{text} * {_factor(feature, factors, index)}", rest)
        values = np.clip([1, 0], factors.lower[index], factors.upper[index]) - factors.centre[index]
        one, zero = (
            times(f"{text} * {_double(v)}" if isinstance(product, str) else product * v, rest)
            for v in values
        )
        return f"({_case(f'{feature.input} = {feature.level}', one, zero)})"

    return [
        times(coefficient, [first] if second < 0 else [first, second])
        for coefficient, first, second in zip(
            terms.coefficient, terms.first, terms.second, strict=True
        )
    ]


def _factor(feature: _Feature, factors: Factors, index: int) -> str:
    value = feature.input
    for function, bound in (("greatest", factors.lower[index]), ("least", factors.upper[index])):
        if math.isfinite(bound):
            value = f"{function}({value}, {_double(bound)})"
    centred = f"{value} - {_double(factors.centre[index])}"
    return _if_finite(feature, centred, factors.filler[index])


def _if_finite(feature: _Feature, then: str, otherwise: float) -> str:
    return _case(f"abs({feature.input}) <= {_double(_LARGEST)}", then, _double(otherwise))


def _trees(trees: Trees, features: Sequence[_Feature]) -> list[str]:
    feature, value, scores = trees.feature.tolist(), trees.value.tolist(), trees.leaf_scores()
    left_child = (trees.left_children() + trees.roots().repeat(trees.sizes)).tolist()

    def branch(node: int) -> str:
        if feature[node] < 0:
            return _double(scores[node])
        left, right = (branch(left_child[node] + side) for side in (0, 1))
        missing_left = bool(trees.missing_left[node])
        return _split(features[feature[node]], value[node], missing_left, left, right)

    return [branch(root) for root in trees.roots()]


def _split(feature: _Feature, threshold: float, missing_left: bool, left: str, right: str) -> str:
    """A comparison with NULL is not true, so the side for NULLs goes under ELSE."""
    name = feature.input
    if feature.level is not None:
        one, zero = (left if value <= threshold else right for value in (1, 0))
        return one if one is zero else _case(f"{name} = {feature.level}", one, zero)
    if threshold == math.inf:
        return left if missing_left else _case(f"{name} is null", right, left)
    at_most, above = ("<", ">=") if threshold == -math.inf else ("<=", ">")
    bound = _double(max(threshold, -_LARGEST))  # Infinity has no literal.
    if missing_left:
        return _case(f"{name} {above} {bound}", right, left)
    return _case(f"{name} {at_most} {bound}", left, right)


def _case(condition: str, then: str, otherwise: str) -> str:
    """A CASE under ELSE joins the outer one, which keeps the nesting shallow."""
    rest = otherwise.removeprefix("case ") if otherwise.startswith("case ") else None
    return f"case when {condition} then {then} {rest or f'else {otherwise} end'}"


def _double(value: float) -> str:
    """The shortest text that gives these bits back. Without an exponent it would be a decimal."""
    if not math.isfinite(value):
        raise InputError("The model holds numbers too large for SQL. Restore it or refit.")
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _jinja(value: Any) -> str:
    """A Jinja literal. Punctuation is escaped, since dbt looks for tags even inside text."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_jinja(k)}: {_jinja(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_jinja, value))}]"
    if isinstance(value, str):
        return "'" + re.sub(r"[^A-Za-z0-9_ .,-]", lambda c: f"\\U{ord(c[0]):08x}", value) + "'"
    return str(value).lower()
