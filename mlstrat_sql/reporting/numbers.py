"""Numbers as a reader wants them: no more digits than the data support."""

from math import floor, isfinite, log10

MINUS, ABSENT = "\N{MINUS SIGN}", "\N{EN DASH}"


def number(value: float | None, doubt: float | None = None, *, signed: bool = False) -> str:
    """To the second digit of its `doubt`, or else to three digits of its own."""
    if value is None or value != value:
        return ABSENT
    sign = MINUS if value < 0 else "+" * (signed and value > 0)
    if not isfinite(value):
        return f"{sign}∞"
    if value == 0:
        return "0"
    size = abs(value)
    decimals = 1 - floor(log10(doubt)) if doubt and isfinite(doubt) else 2 - floor(log10(size))
    # A limit just beyond zero must not read as zero.
    decimals = max(decimals, -floor(log10(size)), 0)
    return sign + (f"{size:,.{decimals}f}" if decimals < 9 and size < 1e15 else f"{size:.2e}")


def percent(share: float | None, doubt: float | None = None) -> str:
    if share is None:
        return ABSENT
    return number(100 * share, doubt and 100 * doubt, signed=True) + "%" * isfinite(share)


def roughly(count: float) -> int:
    """A count that is itself an estimate."""
    return round(float(f"{count:.2g}"))


def p_value(p: float | None) -> str:
    if p is None:
        return ABSENT
    return "< 0.0001" if p < 0.0001 else f"{p:.2g}" if not 0.045 < p < 0.055 else f"{p:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
