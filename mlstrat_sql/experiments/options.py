"""What Python and the DuckDB macros agree on about a stored experiment's analysis."""

# The arguments of an operation that join_outcomes also needs, in its order.
JOIN_OPTIONS = (
    "metrics",
    "ratios",
    "exposed",
    "received",
    "covariates",
    "by",
    "missing",
    "anytime",
)
# The arguments of check that the assignments' own probabilities replace.
PLAN = ("arms", "weights")

NO_OUTCOMES = "The metrics are columns of the outcomes. Give a table of outcomes too."
