"""The tables of docs/accuracy.md, from a row for each simulated run."""

import re

import polars as pl
from simulation import EFFECTS, SHARES

ESTIMATORS = ["difference", "cuped", "lin", "lasso", "lasso_ols", "cross_estimation", "mlrate"]
DESIGNS = {
    f"{'blocked' if is_blocked else 'unblocked'} {shares}": (pl.col("is_blocked") == is_blocked)
    & (pl.col("shares") == shares)
    for is_blocked in (True, False)
    for shares in SHARES
}
BY_EFFECT = [pl.col("effect") == effect for effect in EFFECTS]
IS_REAL = pl.col("outcome").is_in(["CDNOW", "earnings"])
IS_BLOCKED = pl.col("is_blocked")


def percent(runs):
    covers = runs["covers"].drop_nulls()
    return f"{100 * covers.mean():.1f}" if len(covers) else "-"


def percents(runs, parts):
    return ", ".join(percent(runs.filter(part)) for part in parts)


def with_error(values, digits):
    """The mean, and its Monte Carlo standard error."""
    values = values.drop_nulls()
    if len(values) < 2:
        return "-"
    return f"{values.mean():z.{digits}f} ± {values.std() / len(values) ** 0.5:.{digits}f}"


def scaled_errors(runs):
    return (runs["error"] / runs["plain_error"]).drop_nulls()


def bias(runs):
    errors = scaled_errors(runs)
    return with_error(errors / errors.std(), 2) if len(errors) > 1 else "-"


def refused(runs):
    """A design that is refused outright has few runs, so each design counts alike."""
    share = sum(runs.filter(each)["refusal"].is_not_null().mean() for each in DESIGNS.values())
    return f"{100 * share / len(DESIGNS):.3g}%" if share else ""


def method_rows(runs):
    lifts = runs.filter(method="difference").with_columns(
        method=pl.lit("lift"), covers="lift_covers", error=pl.lit(None, pl.Float64)
    )
    for (name, units), own in runs.vstack(lifts).group_by("method", "units", maintain_order=True):
        variances = [scaled_errors(own.filter(part)) ** 2 for part in (IS_BLOCKED, ~IS_BLOCKED)]
        yield {
            "method": f"`{name}`",
            "units": f"{units:,}",
            "runs": f"{own['covers'].count():,}",
            "refused": refused(own),
            "bias": bias(own),
            "variance, blocked": with_error(variances[0], 2) if name in ESTIMATORS else "",
            "unblocked": with_error(variances[1], 2) if name in ESTIMATORS else "",
            "coverage": with_error(100 * own["covers"].cast(pl.Float64), 1),
            "by design": percents(own, DESIGNS.values()),
            "by effect": percents(own, BY_EFFECT),
            "generated, real": percents(own, [~IS_REAL, IS_REAL]),
        }


def default_rows(runs):
    for (units, outcome), own in runs.group_by("units", "outcome", maintain_order=True):
        designs = {name: percents(own.filter(each), BY_EFFECT) for name, each in DESIGNS.items()}
        yield {"units": f"{units:,}", "outcome": outcome, **designs}


def whole_job_rows(runs):
    for (units, effect), own in runs.group_by("units", "effect", maintain_order=True):
        yield {
            "units": f"{units:,}",
            "effect": effect,
            "runs": f"{len(own):,}",
            "bias": bias(own),
            "variance": with_error(scaled_errors(own) ** 2, 2),
            "coverage": with_error(100 * own["covers"].cast(pl.Float64), 1),
        }


def markdown(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_tables(runs, page):
    """Each table replaces the one that follows its comment in the page."""
    text = page.read_text(encoding="utf-8")
    for name, rows in {
        "methods": method_rows(runs.filter(pl.col("method") != "whole job")),
        "default": default_rows(runs.filter(method="difference")),
        "whole job": whole_job_rows(runs.filter(method="whole job")),
    }.items():
        comment = f"<!-- generated: {name} -->\n\n"
        text, found = re.subn(rf"{comment}(\|.*\n)*", comment + markdown(list(rows)), text)
        if found != 1:
            raise SystemExit(f"{page} must hold {comment.strip()} once.")
    page.write_text(text, encoding="utf-8")
