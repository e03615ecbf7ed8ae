"""Puts results into plain words, and claims no more than they show."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import polars as pl

from mlstrat_sql.plots.results import subset_name
from mlstrat_sql.reporting.numbers import ABSENT, counted, number, percent, roughly

UNEQUAL_RESPONSE = 0.05  # The p-value below which analyze's notes say so.
SMALLEST_SAVING = 0.95  # A variance ratio. Chance alone gives those nearer to 1.


@dataclass(frozen=True)
class Statement:
    """A `tone` is good, plain, warn or fail."""

    headline: str
    detail: str = ""
    tone: str = "plain"


@dataclass(frozen=True)
class Effect:
    """One row of `analyze`, as text."""

    row: dict[str, Any]
    alpha: float

    @property
    def among(self) -> str | None:
        return subset_name(self.row)

    @property
    def level(self) -> str:
        return f"{100 * (1 - self.alpha):.10g}%"

    @property
    def is_clear(self) -> bool:
        p = self.row.get("p_adjusted", self.row["p_value"])
        return p is not None and p < self.alpha and self._excludes_zero

    @property
    def size(self) -> str:
        return number(self.row["effect"], self._doubt(""), signed=True)

    @property
    def lift(self) -> str:
        return percent(self.row["lift"], self._doubt("lift_")) if self._has_lift else ABSENT

    def interval(self, prefix: str = "") -> str:
        if (doubt := self._doubt(prefix)) is None:
            return ABSENT
        limits = (self.row[f"{prefix}ci_{side}"] for side in ("lower", "upper"))
        return " to ".join(
            percent(limit, doubt) if prefix == "lift_" else number(limit, doubt, signed=True)
            for limit in limits
        )

    def statement(self, control: str, is_trusted: bool) -> Statement:
        """After a failed check or unequal response, a difference is not put down to the arm."""
        row, arm, metric = self.row, arm_phrase(self.row["arm"]), self.row["metric"]
        if not isfinite(self._doubt("") or inf):
            detail = f"The difference is {self.size}. " * (row["effect"] is not None) + row["notes"]
            return Statement(f"The effect of {arm} on {metric} cannot be judged.", detail)
        lifts = self._has_lift and isfinite(self._doubt("lift_") or inf)
        lift = f" ({self.lift})" * lifts
        span = self.interval() + (f" ({self.interval('lift_')})" if lifts else "")
        mean = number(row["control_mean"], self._doubt(""))
        detail = f"The {self.level} interval runs from {span}. The mean in {control} is {mean}."
        rate = row.get("control_response_rate")
        if rate is not None and (rate < 1 or row["response_difference"]):
            detail += (
                f" It compares the observed units: {rate + row['response_difference']:.0%} of this "
                f"arm and {rate:.0%} of {control}."
            )
        if self._responds_unequally:
            is_trusted = False
            if row["lee_ci_lower"] is not None:
                detail += f" Allowing for that gap, the effect is from {self.interval('lee_')}."
        if not self.is_clear:
            caution = (
                "It could be chance, given how many comparisons were made."
                if self._excludes_zero
                else "The effect may be zero, but the data do not show that it is."
            )
            headline = f"There is no clear effect of {arm} on {metric}."
            return Statement(headline, f"The estimate is {self.size}{lift}. {detail} {caution}")
        amount, rose = number(abs(row["effect"]), self._doubt("")), row["effect"] > 0
        if not is_trusted:
            direction = "higher" if rose else "lower"
            return Statement(f"With {arm}, {metric} is {amount} {direction}{lift}.", detail)
        verb = "raised" if rose else "lowered"
        return Statement(f"T{arm[1:]} {verb} {metric} by {amount}{lift}.", detail)

    @property
    def extras(self) -> list[str]:
        """What the optional readouts add to this row, and its notes."""
        row, said = self.row, []
        if row.get("complier_effect") is not None:
            size = number(row["complier_effect"], self._doubt("complier_"), signed=True)
            said.append(f"On those who took it up: {size} ({self.interval('complier_')}).")
        if row.get("lee_ci_lower") is not None:
            said.append(f"If the treatment changed who responds: {self.interval('lee_')} (Lee).")
        if row.get("capped_at") is not None:
            said.append(f"Capped at {number(row['capped_at'])}.")
        if row.get("denominator_capped_at") is not None:
            said.append(f"Its denominator is capped at {number(row['denominator_capped_at'])}.")
        return said + [row["notes"]] * bool(row["notes"])

    @property
    def _responds_unequally(self) -> bool:
        p = self.row.get("response_p_value")
        return p is not None and p < UNEQUAL_RESPONSE

    @property
    def _has_lift(self) -> bool:
        """Over a negative mean, a rise would read as a fall."""
        return self.row["lift"] is not None and self.row["control_mean"] > 0

    @property
    def _excludes_zero(self) -> bool:
        return self._doubt("") is not None and not self.row["ci_lower"] <= 0 <= self.row["ci_upper"]

    def _doubt(self, prefix: str) -> float | None:
        lower, upper = self.row[f"{prefix}ci_lower"], self.row[f"{prefix}ci_upper"]
        return None if lower is None or upper is None else (upper - lower) / 2


def checks_statement(checks: pl.DataFrame) -> Statement:
    names = {
        status: checks.filter(status=status)["check"].unique(maintain_order=True).to_list()
        for status in ("fail", "warn", "pass")
    }
    listed = {status: ", ".join(found).replace("_", " ") for status, found in names.items()}
    if names["fail"]:
        return Statement(f"{counted(len(names['fail']), 'check')} failed", listed["fail"], "fail")
    if names["warn"]:
        warnings = checks.filter(status="warn")["detail"]
        headline = f"The checks passed, with {counted(len(warnings), 'warning')}"
        rest = " The others are under Checks." * (len(warnings) > 1)
        return Statement(headline, warnings[0] + rest, "warn")
    return Statement("The checks passed", f"{len(names['pass'])} of them, with no warning", "good")


def saving_statement(
    variance_ratio: float | None, units: int, metric: str, cause: str = "The design"
) -> Statement | None:
    """Beside a plain A/B test that is as precise."""
    if not variance_ratio:
        return None
    saved = roughly(units * (1 / variance_ratio - 1))
    if variance_ratio > SMALLEST_SAVING or saved < 1:
        detail = f"A plain A/B test of this size would measure {metric} about as well, or better."
        return Statement("The design saved no units", detail)
    detail = f"A plain A/B test would need about {units + saved:,} to measure {metric} as well."
    return Statement(f"{cause} saved {counted(saved, 'unit')}", detail)


def cautions(effects: list[Effect], options: dict[str, Any]) -> list[str]:
    """What a reader must know before acting on the answer."""
    overall = [effect for effect in effects if effect.among is None]
    said = [f"{e.row['metric']}: {e.row['notes']}" for e in overall if e.row["notes"]]
    caps = ("capped_at", "denominator_capped_at")
    if capped := [e.row["metric"] for e in overall if any(e.row.get(c) is not None for c in caps)]:
        said.append(
            f"The effects on {', '.join(dict.fromkeys(capped))} are on values that were capped at "
            f"their {options['cap']} quantile."
        )
    if options.get("anytime"):
        said.append("These intervals hold however often the result is read.")
    if len(effects) > 1 and options.get("correction") is None:
        said.append(
            f"There are {len(effects):,} comparisons, and no correction for their number. Where "
            f"nothing changed, each has a {100 * effects[0].alpha:g}% chance of looking clear."
        )
    return list(dict.fromkeys(said))


def remainder(effects: list[Effect]) -> list[str]:
    """The effects that the opening has no room for. A clear one, perhaps a harm, is named."""
    if not effects:
        return []
    clear = [f"{e.size} in {e.row['metric']} for {e.row['arm']}" for e in effects if e.is_clear]
    listed = ", ".join(clear[:3]) + ", and others" * (len(clear) > 3)
    verdict = f"{len(clear):,} of them clear: {listed}" if clear else "none of them clear"
    return [f"The table of effects has {len(effects):,} more, {verdict}."]


def arm_phrase(arm: str) -> str:
    return "the treatment" if arm == "treatment" else f"the arm {arm}"
