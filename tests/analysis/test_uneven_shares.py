"""The readouts with three arms whose shares differ between blocks, against weighted means."""

import numpy as np
import polars as pl
import pytest

import mlstrat_sql as mls

COUNTS = [(6, 2, 2), (1, 6, 3), (2, 1, 7)]


def test_each_readout_weighs_a_unit_by_its_chance_of_its_arm():
    random = np.random.RandomState(0)
    block = np.repeat(range(60), 10)
    arm = np.concatenate([np.repeat(range(3), COUNTS[each % 3]) for each in range(60)])
    kind, luck = block % 3, random.uniform(size=(4, 600))
    took = (arm > 0) & (luck[0] < 0.3 + 0.3 * kind)
    y = 5 * kind + took * arm * (1 + kind) + random.normal(size=600)
    flags = {"took": took, "saw": luck[1] < 0.3 + 0.2 * kind, "side": luck[2] < 0.2 + 0.3 * kind}
    frame = pl.DataFrame({"id": range(600), "block": block, "arm": arm, **flags}).with_columns(
        y=pl.Series(np.where(luck[3] < 0.9 - 0.2 * kind, y, np.nan), nan_to_null=True),
        weight=1 / pl.len().over("block", "arm"),
    )
    readouts = {"missing": "attrition", "exposed": "saw", "received": "took", "by": "side"}
    result = mls.analyze(frame, unit="id", metrics="y", control=0, **readouts)

    subsets = [pl.lit(True), pl.col("saw"), ~pl.col("side"), pl.col("side")]
    questions = [(treatment, subset) for treatment in (1, 2) for subset in subsets]
    for row, (treatment, subset) in zip(result.iter_rows(named=True), questions, strict=True):
        sides = (frame.drop_nulls().filter(subset, arm=each) for each in (treatment, 0))
        treated, control = (np.average(s["y", "took"], 0, s["weight"]) for s in sides)
        effect, take_up = treated - control
        assert (row["effect"], row["complier_effect"]) == pytest.approx((effect, effect / take_up))
        assert row["lee_lower"] <= effect <= row["lee_upper"]
