"""The rarer types of value. The core calls these to read one, and to name it as a label."""

import datetime as dt
import re
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError

_GAPS = ("NoneType", "NAType", "NaTType", "MaskedConstant")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
# In nanoseconds.
_MICROSECOND = 1000
_SECOND = 10**9
_DAY = 86_400 * _SECOND
# The core's integers have 128 bits.
_HUGE = 2**127
# Up to here, a float64 count of days tells whole microseconds apart.
_SHORT_DURATION = 2**15 * _DAY


def _nanoseconds_in(span: dt.timedelta) -> int:
    """Count them down to the last whole microsecond."""
    return span.days * _DAY + span.seconds * _SECOND + span.microseconds * _MICROSECOND


def described(value: Any) -> tuple[str, Any]:
    """Return its kind, and the value as a plain one, or as nanoseconds."""
    if type(value).__name__ in _GAPS:
        return "plain", None
    if isinstance(value, dt.date):
        time = value.timetz() if isinstance(value, dt.datetime) else dt.time()
        since = dt.datetime.combine(value, time, time.tzinfo or _EPOCH.tzinfo) - _EPOCH
        nanoseconds = _nanoseconds_in(since) + getattr(value, "nanosecond", 0)
        return "zoned dates" if time.tzinfo else "dates", nanoseconds
    if isinstance(value, dt.timedelta):
        return "durations", _nanoseconds_in(value) + getattr(value, "nanoseconds", 0)
    if isinstance(value, (np.datetime64, np.timedelta64)):
        kind, ticks, per_day = ticks_of(np.asarray(value))
        return ("plain", None) if np.isnat(value) else (kind, int(ticks) * _DAY // per_day)
    if isinstance(value, np.bool_):
        return "plain", bool(value)
    if isinstance(value, Integral) and abs(int(value)) < _HUGE:
        return "plain", int(value)
    if isinstance(value, (Real, Decimal)):
        return "plain", float(Decimal(value) if isinstance(value, int) else value)
    if type(value).__name__ == "MonthDayNano" and not value.months:  # Arrow's interval.
        return "durations", value.days * _DAY + value.nanoseconds
    return "other", None


def is_time(value: Any) -> bool:
    return isinstance(value, (dt.date, dt.timedelta, np.datetime64, np.timedelta64))


def ticks_of(array: NDArray[Any]) -> tuple[str, NDArray[np.int64], int]:
    unit = np.datetime_data(array.dtype)[0]
    kind = array.dtype.kind
    if kind == "m" and unit in ("Y", "M"):
        raise InputTypeError(
            f"X holds durations in {array.dtype}, which have no fixed length in days"
        )
    unit = (
        "D" if unit in ("Y", "M", "W", "generic") else "ns" if unit in ("ps", "fs", "as") else unit
    )
    ticks = array.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
    per_day = np.timedelta64(1, "D").astype(f"m8[{unit}]").astype(np.int64)
    return "dates" if kind == "M" else "durations", ticks, int(per_day)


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
    if nanoseconds % (_MICROSECOND if abs(nanoseconds) < _SHORT_DURATION else _SECOND) == 0:
        return None
    days, rest = divmod(abs(nanoseconds), _DAY)
    return f"{'-' * (nanoseconds < 0)}{days}.{rest * 10**32 // _DAY:032} days"


def date_name(value: Any) -> str:
    """Return an instant in UTC, with no more digits than it needs."""
    seconds, rest = divmod(described(value)[1], _SECOND)
    whole = str(np.datetime64(seconds, "s"))
    return f"{whole}.{rest:09}".rstrip("0") if rest else whole.removesuffix("T00:00:00")
