"""The same seed gives the same arms, in every release and on every engine."""

import json
from pathlib import Path

import polars as pl
import pytest

GOLDEN = json.loads(
    (Path(__file__).parents[2] / "fixtures/golden_assignments.json").read_text("utf-8")
)
COHORT = pl.DataFrame(GOLDEN["cohort"])


def assert_golden(plan, golden):
    plan = plan.sort("id")
    assert " ".join(map(str, plan["block"])) == golden["blocks"]
    assert "".join(arm[0] for arm in plan["arm"]) == golden["arms"]


@pytest.mark.codegen
def test_keys(any_warehouse):
    engine, expected = any_warehouse.engine, pl.DataFrame(GOLDEN["keys"])
    digest = engine.render("digest", "seed || ':' || id")
    tie, shuffle = (engine.render("digest_key", digest, half) for half in (0, 1))
    keys = engine.query(
        f"select seed, id, {tie} as tie, {shuffle} as shuffle from {engine.upload(expected)}"
    )
    assert sorted(keys.rows()) == sorted(expected.rows())


@pytest.mark.parametrize("golden", GOLDEN["designs"], ids=lambda golden: str(golden["arguments"]))
def test_designs(surface, golden):
    assert_golden(surface.assign(COHORT, **golden["arguments"]), golden)


def test_waves(any_warehouse):
    engine, enrolled = any_warehouse.engine, []
    for size in GOLDEN["waves"]["cohort_sizes"]:
        tables = (
            engine.upload(COHORT[:size]),
            engine.upload(pl.concat(enrolled)) if enrolled else None,
        )
        enrolled.append(
            engine.query(
                engine.render("next_wave", *tables, unit="id", seed="checkout", score="baseline")
            )
        )
    assert_golden(pl.concat(enrolled), GOLDEN["waves"])
