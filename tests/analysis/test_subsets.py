"""Exposure, compliers and segments."""

import numpy as np
import polars as pl
import pytest
from oracles import experiment
from scipy import stats

import mlstrat_sql as mls

RANDOM = np.random.RandomState(0)
IS_TREATED = pl.col("arm") == "treatment"
FRAME = experiment([(150, 150)]).with_columns(
    saw=pl.Series(RANDOM.random(300) < 0.4),
    took=pl.Series(RANDOM.random(300)) < 0.1 + 0.6 * IS_TREATED,
    region=pl.Series([None, "north", "it's"]).gather(RANDOM.randint(3, size=300)),
)
BASE = {"unit": "id", "metrics": ["y"]}


def arms(frame):
    return [frame.filter(IS_TREATED.eq(side))["y"].to_numpy() for side in (True, False)]


def difference(frame):
    treated, control = arms(frame)
    return treated.mean() - control.mean()


def runs(random, units=400, count=200):
    """Blocks of four that differ widely, and many outcomes without any effect yet."""
    block = np.arange(units) // 4
    noise = (
        random.normal(size=(count, units)) + 2 * random.normal(size=(count, units // 4))[:, block]
    )
    return pl.DataFrame({"id": range(units), "block": block, "arm": np.arange(units) % 2}), noise


def analyzed(design, outcomes, **options):
    frame = design.with_columns(**{f"y{run}": y for run, y in enumerate(outcomes)})
    return mls.analyze(
        frame, unit="id", metrics=frame.columns[design.width :], control=0, **options
    )


def test_the_exposed_stand_beside_everyone(surface):
    frame = FRAME.with_columns(saw=pl.when("saw").then(True))
    everyone, exposed = surface.analyze(frame, exposed="saw", **BASE).rows(named=True)
    plain = mls.analyze(FRAME, **BASE).row(0, named=True)
    assert {name: everyone[name] for name in plain} == pytest.approx(plain)
    assert (everyone["among"], exposed["among"]) == ("all", "exposed")
    reached = FRAME.filter("saw")
    assert exposed["effect"] == pytest.approx(difference(reached))
    assert exposed["n"] + exposed["n_control"] == len(reached)
    welch = stats.ttest_ind(*arms(reached), equal_var=False)
    assert exposed["effect"] / exposed["std_error"] == pytest.approx(welch.statistic, rel=0.02)
    assert exposed["df"] == pytest.approx(welch.df, rel=0.05)


@pytest.mark.parametrize("exposed", [pl.col("took"), IS_TREATED])
def test_exposure_that_differs_by_arm_is_refused(surface, exposed):
    with pytest.raises(mls.InputError, match=r"Exposure \(saw\) differs by arm.*complier effect"):
        surface.analyze(FRAME.with_columns(saw=exposed), exposed="saw", **BASE)


@pytest.mark.parametrize("blocks", [[(150, 150)], [(1, 1)] * 150, [(2, 2)] * 70 + [(1, 3), (8, 8)]])
@pytest.mark.parametrize("estimand", ["sample", "population"])
def test_the_complier_s_limits_leave_a_remainder_that_is_just_significant(blocks, estimand):
    frame = experiment(blocks).with_columns(
        took=pl.Series(RANDOM.random(300)) < 0.1 + 0.6 * IS_TREATED
    )
    frame = frame.with_columns(y=1e6 * (pl.col("y") + pl.col("took")))
    row = mls.analyze(frame, received="took", estimand=estimand, **BASE).row(0, named=True)
    names = ["complier_ci_lower", "complier_effect", "complier_ci_upper"]
    rest = frame.with_columns(**{name: pl.col("y") - row[name] * pl.col("took") for name in names})
    result = mls.analyze(rest, unit="id", metrics=names, estimand=estimand)
    assert result["p_value"].to_list() == pytest.approx([0.05, 1, 0.05], rel=0.01)
    assert row["complier_std_error"] == pytest.approx(result["std_error"][1] / row["take_up"])


def test_a_weak_take_up_leaves_the_complier_effect_unbounded(surface):
    row = surface.analyze(FRAME, received="saw", **BASE).row(0, named=True)
    assert (row["complier_ci_lower"], row["complier_ci_upper"]) == (-np.inf, np.inf)
    assert "take-up differs too little" in row["notes"]
    row = surface.analyze(FRAME.with_columns(saw=0), received="saw", **BASE).row(0, named=True)
    assert row["complier_effect"] is None


def test_each_segment_is_its_own_comparison(surface):
    result = surface.analyze(
        FRAME, by="region", score="score", score_quantiles=3, method="difference", **BASE
    )
    third = (FRAME["score"].rank() - 1) // 100 + 1
    expected = [
        ("all", None, FRAME),
        *(
            ("region", r, FRAME.filter(pl.col("region").eq_missing(r)))
            for r in ["it's", "north", None]
        ),
        *(("score quantile", str(q), FRAME.filter(third == q)) for q in (1, 2, 3)),
    ]
    assert result["among", "segment"].rows() == [row[:2] for row in expected]
    assert result["effect"].to_list() == pytest.approx([difference(row[2]) for row in expected])
    assert result["p_versus_rest"].is_null().to_list() == [True] + [False] * 6


def test_two_segments_differ_as_their_errors_say():
    frame = FRAME.with_columns(y=pl.col("y") + (IS_TREATED & pl.col("saw")))
    _, one, other = mls.analyze(frame, by="saw", estimand="sample", **BASE).rows(named=True)
    t = (one["effect"] - other["effect"]) / np.hypot(one["std_error"], other["std_error"])
    assert one["p_versus_rest"] == pytest.approx(2 * stats.t.sf(abs(t), 298), rel=0.01)
    assert one["p_segments_differ"] == pytest.approx(other["p_versus_rest"], rel=0.01)


def test_segments_that_share_blocks_are_seldom_said_to_differ():
    """Taking their estimates for independent would reject about one in eight."""
    random, results = np.random.RandomState(1), []
    for _ in range(4):
        design, noise = runs(random, count=100)
        design = design.with_columns(group=random.randint(2, size=400))
        results.append(analyzed(design, noise + design["arm"].to_numpy(), by="group"))
    segments = pl.concat(results).filter(segment="0")
    assert 0.02 < (segments["p_segments_differ"] < 0.05).mean() < 0.075
    assert ((segments["ci_lower"] < 1) & (segments["ci_upper"] > 1)).mean() > 0.925


def test_tiny_segments_get_a_note_and_no_false_precision():
    frame = FRAME.with_columns(place=pl.int_range(pl.len()).over("arm")).with_columns(
        group=pl.when(IS_TREATED & (pl.col("place") > 147))
        .then(pl.lit("one arm"))
        .otherwise(pl.col("place").cut([0, 3], labels=["one unit", "few", "rest"]).cast(str))
    )
    rows = {
        r["segment"]: r
        for r in mls.analyze(frame, by="group", covariates="x1", **BASE).rows(named=True)
    }
    assert (rows["one arm"]["effect"], rows["one arm"]["p_versus_rest"]) == (None, None)
    assert (rows["one unit"]["p_value"], rows["one unit"]["effect"] is None) == (None, False)
    assert (rows["few"]["method"], rows["few"]["notes"]) == (
        "difference",
        "Too few units to adjust.",
    )
    assert rows["few"]["df"] <= 4.01
    assert rows["rest"]["method"] == "cuped"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ["took"]}, "The share of took false differs by arm.*known before assignment"),
        ({"by": ["region", "x1"]}, "303 segments, 300 of them in x1, and the limit is 60"),
        ({"by": ["y"]}, "y is a metric or another outcome"),
        ({"score_quantiles": 4}, "score_quantiles needs the score"),
        ({"exposed": "x1"}, "x1 is not true, false, 1 or 0"),
        ({"received": "region"}, "region is not true, false, 1 or 0"),
    ],
)
def test_bad_arguments(surface, options, message):
    with pytest.raises(mls.InputError, match=message):
        surface.analyze(FRAME, **BASE | options)


def test_a_segment_that_came_with_the_outcomes_is_refused():
    frame = FRAME.with_columns(y=pl.when(pl.col("region").is_not_null()).then("y"))
    with pytest.raises(mls.InputError, match="region is NULL wherever y is"):
        mls.analyze(frame, by="region", missing="zero", **BASE)


def test_a_small_segment_without_conversions_is_not_a_precise_zero():
    random, z = np.random.RandomState(0), np.arange(4000) % 2
    design = pl.DataFrame({"id": range(4000), "arm": z, "is_tiny": np.arange(4000) < 24})
    converted = random.random((60, 4000)) < 0.03 + 0.03 * z
    tiny = analyzed(design, converted, by="is_tiny", block=None).filter(segment="true")
    assert tiny["std_error"].null_count() > 12
    assert (tiny["p_segments_differ"] < 0.05).sum() <= 3


def test_a_small_subset_is_stretched_as_it_would_be_alone():
    frame = experiment([(500, 500)]).with_columns(y=(pl.col("x2") * 1.2).exp())
    frame = frame.with_columns(saw=pl.int_range(pl.len()).over("arm") < 40)

    def stretch(row):
        return (row["ci_upper"] - row["effect"]) / row["std_error"] / stats.t.isf(0.025, row["df"])

    alone = stretch(mls.analyze(frame.filter("saw"), **BASE).row(0, named=True))
    assert alone > 1.2
    assert stretch(mls.analyze(frame, exposed="saw", **BASE).row(1, named=True)) == pytest.approx(
        alone
    )


def test_members_of_a_cluster_keep_their_own_scores():
    frame = experiment([(20, 20)] * 10).with_columns(home=pl.format("{}{}", "block", "arm"))
    frame = frame.with_columns(
        y=pl.col("x1") / 100 + (IS_TREATED & (pl.col("x2") > pl.col("x2").median()))
    )
    result = mls.analyze(frame, cluster="home", score="x2", score_quantiles=2, **BASE)
    assert result["effect"][1:].to_list() == pytest.approx([0, 1], abs=0.01)


def test_a_rare_segment_that_missed_the_small_arm_is_not_refused():
    frame = experiment([(900, 100)]).with_columns(rare=IS_TREATED & (pl.col("id") < 30))
    assert len(mls.analyze(frame, by="rare", estimand="sample", **BASE)) == 3
