"""What each metric's models predict, as SQL that is NULL where the metric was not observed."""

import math
import re
from collections.abc import Mapping
from typing import Any

from mlstrat_sql.adjustment.features import double, rounded
from mlstrat_sql.engines import Engine


def outcome_sql(
    engine: Engine, study: Mapping[str, Any], metric: int, pooled: Mapping[str, Any]
) -> str:
    """For metric number `metric` of the study. `pooled` is a row of the macro learned_design."""
    inputs = [each for each in study["inputs"] if each["metric"] == metric]
    sql, *denominators = (
        engine.render("filled", each["column"])
        if study["cap"] is None
        else engine.render("capped", study, each)
        for each in inputs
    )
    if denominators:  # A ratio moves with this, to first order.
        size = rounded(pooled[f"w{metric}_mean"] or 1)
        ratio = rounded((pooled[f"y{metric}_mean"] or 0) / size)
        sql = f"(({sql} - {double(ratio)} * {denominators[0]}) / {double(size)})"
    if study["missing"] == "attrition":
        is_observed = " and ".join(f"{each['column']} is not null" for each in inputs)
        sql = f"case when {is_observed} then {sql} end"

    # The macros wrote the names that their own steps use.
    spelled = {}
    for each in inputs:
        column, cap = each["column"], pooled.get(f"{each['column']}_cap", math.inf)
        spelled[column] = f"t.{engine.quote(each['name'])}"
        spelled[f"{column}_cap"] = double(cap) if math.isfinite(cap) else engine.render("infinity")
    return re.sub(r"\w+", lambda word: spelled.get(word[0], word[0]), sql)
