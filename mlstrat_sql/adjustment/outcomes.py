"""What each metric's models predict, as SQL that is NULL where the metric was not observed."""

import math
from collections.abc import Mapping
from typing import Any

from mlstrat_sql.adjustment.features import double, rounded
from mlstrat_sql.engines import Engine


def outcome_sql(
    engine: Engine, study: Mapping[str, Any], metric: int, pooled: Mapping[str, Any]
) -> str:
    """For metric number `metric` of the study. `pooled` is a row of the macro learned_design."""
    names = {each["column"]: each["name"] for each in study["inputs"]}

    def value(column: str) -> str:
        number = engine.render("number", f"t.{engine.quote(names[column])}")
        sql = f"({number})" if study["missing"] == "attrition" else f"coalesce({number}, 0)"
        if math.isfinite(cap := pooled.get(f"{column}_cap", math.inf)):
            return f"case when {sql} > {double(cap)} then {double(cap)} else {sql} end"
        return sql

    numerator, denominator = f"y{metric}", f"w{metric}"
    if denominator not in names:
        return value(numerator)
    # A ratio moves with this, to first order.
    size = rounded(pooled[f"{denominator}_mean"] or 1)
    ratio = rounded((pooled[f"{numerator}_mean"] or 0) / size)
    return f"(({value(numerator)} - {double(ratio)} * {value(denominator)}) / {double(size)})"
