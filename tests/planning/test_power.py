import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from promised_power import delivered, generated_cases
from scipy import stats

import mlstrat_sql as mls
from mlstrat_sql import power
from mlstrat_sql.planning import reading

Y = {"unit": "id", "outcome": "y"}
Z = stats.norm.isf(0.025) + stats.norm.ppf(0.8)


def test_assign_and_analyze_deliver_the_promise():
    """A skewed outcome and a small arm, where the variance is both random and cautious."""
    promise, shares = delivered(generated_cases()["revenue, 200, 90/10"], cohorts=32)
    assert shares.mean() == pytest.approx(promise["power"], abs=0.03)


def test_complete_randomization_has_the_power_of_a_t_test(history):
    found = power(history, **Y, score=None, n=24, effect=1.2).row(0, named=True)
    shift = 1.2 / (history["y"].std() * (4 / 24) ** 0.5)
    assert found["design"] == "complete"
    assert found["power"] == pytest.approx(
        stats.nct.sf(stats.t.isf(0.025, 22), 22, shift), abs=0.01
    )


def test_blocks_adjustment_and_shares_are_credited(history):
    arms = {"small": 1, "control": 2, "large": 2}
    found = power(history, **Y, score="habit", adjust_for="wealth", arms=arms, n=10**7)
    assert found["design", "arm"].rows() == [
        (design, arm) for design in ("ranked", "complete") for arm in ("small", "large")
    ]
    errors = np.sqrt(np.outer([0.49, 1.74], [1 / 2e6 + 1 / 4e6, 2 / 4e6])).ravel()
    assert found["std_error"].to_numpy() == pytest.approx(errors, rel=0.015)
    assert found["mde"].to_numpy() == pytest.approx(Z * errors, rel=0.02)


def test_bins_are_credited(history):
    """Cutting a normal covariate at its median explains 2/π of it."""
    found = power(history, **Y, score=None, bins={"habit": 2}, n=10**5).row(0, named=True)
    assert found["design"] == "classical"
    assert found["std_error"] == pytest.approx((4 * (1.74 - 2 / np.pi) / 10**5) ** 0.5, rel=0.015)


def test_the_size_for_a_conversion_rate_is_the_textbook_one(history):
    rate = history["bought"].mean()
    for lift in (0.5, -0.5):
        found = power(history, unit="id", outcome="bought", score=None, lift=lift).row(
            0, named=True
        )
        variance = sum(p * (1 - p) for p in (rate, rate * (1 + lift)))
        assert found["n"] == pytest.approx(2 * variance * (Z / (lift * rate)) ** 2, rel=0.05)
        assert 0.8 <= found["power"] < 0.82
        assert found["mde_lift"] == pytest.approx(lift, rel=0.03)


def test_a_ratio_has_the_delta_methods_error(history):
    ratios = {"basket": ["revenue", "orders"]}
    found = power(history, unit="id", outcome="basket", ratios=ratios, score=None, n=10**6)
    top, bottom = history["revenue"], history["orders"]
    spread = (top - top.sum() / bottom.sum() * bottom).std() / bottom.mean()
    assert found["std_error"].item() == pytest.approx(spread * (4 / 10**6) ** 0.5, rel=0.01)


def test_a_cohort_larger_than_the_pretest_does_not_block_a_unit_with_itself(history, brief):
    few = history[:100].with_columns(noise=pl.col("id").shuffle(0))
    ranked, complete = power(few, **Y, score="noise", n=2000)["std_error"]
    assert ranked == pytest.approx(complete, rel=0.1)


def test_no_model_scores_a_unit_or_a_cluster_that_it_saw(brief):
    """A forest would recognise each cluster by `badge`, which says nothing about a new one."""
    badge, level = np.random.RandomState(0).normal(size=(2, 120)).repeat(3, axis=1)
    rows = pl.DataFrame(
        {"id": range(360), "class": np.arange(360) // 3, "badge": badge, "y": level}
    )
    found = power(rows, **Y, cluster="class", learner="boosting", n=300)
    assert found["design"].to_list() == ["mls_boosting", "complete"]
    assert found["clusters"].to_list() == [100, 100]
    assert found["std_error"].to_list() == pytest.approx([level.std() * 0.2] * 2, rel=0.08)


def test_a_learned_score_is_credited_and_row_order_is_not(history, brief):
    rows = history[:1000]["id", "habit", "wealth", "region", "y"]
    options = Y | {"learner": "ols", "within": "region", "n": [100, 400]}
    found = power(rows, **options)
    assert found["n"].to_list() == [100, 100, 400, 400]
    assert (found["std_error"][2] / found["std_error"][3]) ** 2 == pytest.approx(0.28, abs=0.04)
    assert_frame_equal(power(rows.reverse().lazy(), **options), found, check_exact=True)


def test_notes_name_a_leak_and_a_thin_pretest(history, brief):
    assert power(history, **Y, score="habit", n=50)["notes"][0] == ""
    leaky = history[:50].with_columns(copy=pl.col("y").round(1))
    notes = power(leaky, **Y, learner="ols", covariates="copy")["notes"][0]
    assert "almost perfectly" in notes
    assert "spread only to about" in notes


def test_an_effect_that_no_rate_could_reach_is_infinite(history, brief):
    common = history.with_columns(y=pl.col("bought").not_())
    assert power(common, **Y, score=None, n=20)["mde"].item() == np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 3}, "at least 4 units"),
        ({"n": 20, "cluster": "school"}, "4 clusters. n counts people"),
        ({"n": 12, "adjust_for": "wealth"}, "at least 20 units"),
        ({"block_size": 10**8, "n": 10**9}, "limit is 30,000"),
        ({"n": 10.5}, "whole number"),
        ({"n": []}, "from 1 to 50 sizes"),
        ({"power": 80}, "give 0.8"),
        ({"alpha": 5}, "give 0.05"),
        ({"effect": 0}, "other than zero"),
        ({"effect": 1, "lift": 0.1}, "not both"),
        ({"effect": 1e-9}, "would take more than"),
        ({"outcome": "bought", "effect": 2}, "two percentage points"),
        ({"outcome": "flat"}, "does not vary"),
        ({"outcome": "gappy"}, "gappy is NULL"),
        ({"unit": "school"}, "school repeats"),
        ({"score": "y"}, "part of the outcome"),
        ({"adjust_for": "word"}, "word is text"),
        ({"covariates": "wealth"}, "go in adjust_for"),
        ({"score": "auto", "learner": "forrest"}, "Did you mean forest"),
        ({"cluster": "region"}, "has 5 clusters"),
        ({"cluster": "school", "within": "region"}, "differ in region"),
        ({"control": "placebo"}, "control must be"),
        ({"ratios": {"other": ["y", "orders"]}}, "numerator, denominator"),
        ({"ratios": {"y": ["revenue", "wealth"]}}, "wealth is negative"),
    ],
)
def test_bad_input_names_the_fix(history, brief, arguments, message):
    rows = history[:500].with_columns(flat=1, gappy=pl.col("y").shift(), word=pl.lit("a"))
    with pytest.raises(mls.InputError, match=message):
        power(rows, **Y | {"score": "habit"} | arguments)


def test_a_text_with_many_values_shrinks_the_sample_that_is_encoded(history, brief, monkeypatch):
    sizes, encode = [], reading.feature_matrix

    def recorded(columns):
        sizes.append((matrix := encode(columns)).size)
        return matrix

    monkeypatch.setattr(reading, "MAX_CELLS", 100_000)
    monkeypatch.setattr(reading, "feature_matrix", recorded)
    rows = history.with_columns(town=(pl.col("id") % 49).cast(pl.String))
    power(rows, **Y, n=400, covariates=["habit", "town"], learner="ridge")
    assert sizes == [pytest.approx(100_000, rel=0.1)]
