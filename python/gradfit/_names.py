"""For the core: exact names for the rarer types of label."""

import re
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from gradfit._values import DAY, described

# Up to here, a float64 count of days tells whole microseconds apart.
_SHORT_DURATION = 2**15 * DAY


def escaped(text: str) -> str:
    return re.sub("[\ud800-\udfff]", lambda found: f"\ufffd{ord(found[0]):x}", text)


def long_number(value: Any) -> str | None:
    """Return all the digits, unless a float64 names the number."""
    nearest = float(described(value)[1])
    if isinstance(value, Integral):
        return None if int(value) == nearest else str(int(value))
    if not hasattr(value, "as_integer_ratio") or abs(value) == np.inf:
        return None
    numerator, denominator = value.as_integer_ratio()
    if denominator == 1:
        return None if numerator == nearest else str(numerator)
    exact = Fraction(numerator, denominator)
    if np.isfinite(nearest) and exact in (Fraction(nearest), Fraction(repr(nearest))):
        return None
    return f"{value:f}".rstrip("0") if isinstance(value, Decimal) else str(value)


def long_duration(value: Any) -> str | None:
    """Return the days to the last nanosecond, unless a float64 tells it from all others."""
    nanoseconds = described(value)[1]
    if nanoseconds % (1000 if abs(nanoseconds) < _SHORT_DURATION else 10**9) == 0:
        return None
    days, rest = divmod(abs(nanoseconds), DAY)
    return f"{'-' * (nanoseconds < 0)}{days}.{rest * 10**32 // DAY:032} days"


def date_name(value: Any) -> str:
    """Return an instant in UTC, with no more digits than it needs."""
    seconds, rest = divmod(described(value)[1], 10**9)
    whole = str(np.datetime64(seconds, "s"))
    return f"{whole}.{rest:09}".rstrip("0") if rest else whole.removesuffix("T00:00:00")
