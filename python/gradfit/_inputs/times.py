"""Reads ISO 8601 text, as JSON has it, where a model had dates or durations."""

import datetime as dt
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._inputs.arrays import Column, column_of
from gradfit._inputs.table import Table

# Before Python 3.11, `fromisoformat` takes no Z. It never keeps nanoseconds.
_DATE = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)"
    r"(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(Z|[+-]\d\d(?::?[0-5]\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
# Years and months have no fixed length.
_DURATION = re.compile(
    r"(-?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{1,9})?)S)?)?",
    re.ASCII,
)
_SECONDS = (604_800, 86_400, 3600, 60, 1)
_EXAMPLES = {
    "dates": '"2024-01-31", "2024-01-31T09:30:00" or "2024-01-31T09:30:00+01:00"',
    "durations": '"P2DT3H30M", without months or years',
}


# The core reads what is below a microsecond as it does from pandas' own types.
class _Instant(dt.datetime):
    nanosecond = 0


class _Duration(dt.timedelta):
    nanoseconds = 0


def _date(text: str) -> dt.datetime | None:
    if not (found := _DATE.fullmatch(text)):
        return None
    *fields, fraction, offset = found.groups("0")
    microsecond, nanosecond = divmod(int(fraction.ljust(9, "0")), 1000)
    zone = None
    try:
        if offset != "0":
            digits = offset[1:].replace(":", "").ljust(4, "0")
            ahead = dt.timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
            zone = dt.timezone(-ahead if offset[0] == "-" else ahead)
        year, month, day, hour, minute, second = map(int, fields)
        instant = _Instant(year, month, day, hour, minute, second, microsecond, zone)
    except ValueError:
        return None
    instant.nanosecond = nanosecond
    return instant


def _duration(text: str) -> dt.timedelta | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    sign, *counts = found.groups()
    try:
        pairs = zip(counts, _SECONDS, strict=True)
        total = sum(int(Decimal(count or 0) * 10**9) * unit for count, unit in pairs)
        microseconds, nanoseconds = divmod(-total if sign else total, 1000)
        duration = _Duration(microseconds=microseconds)
    except ArithmeticError:
        return None
    duration.nanoseconds = nanoseconds
    return duration


_PARSERS: dict[str, Callable[[str], Any]] = {"dates": _date, "durations": _duration}


def _is_text(field: _core.Field) -> bool:
    return field.kind == "text or categories" and not field.has_dates


def as_dated_levels(field: _core.Field) -> _core.Field:
    """Turn the labels that spell dates into those, so that each has its level's one name."""
    if not _is_text(field):
        return field
    return _core.Field("unordered", [text and (_date(text) or text) for text in field.levels])


def match_fields(table: Table, core: _core.Regressor, learns: bool) -> Table:
    """Bring a table of a model's own columns to its times, and to its names for the levels."""
    if table.fields and core.features and not isinstance(table.values, tuple):
        _read_times(table, core)
        if core.expects_categories:
            table.fields = core.renamed(table.fields, learns)
    return table


def _read_times(table: Table, core: _core.Regressor) -> None:
    fields = table.fields or []
    for j, kind in core.time_columns:
        field = fields[j] if j < len(fields) else None
        if field is None or not _is_text(field):
            continue
        if kind == "levels":
            fields[j] = as_dated_levels(field)
            continue
        label = f"X's column {table.labels[j] if table.labels else j!r}"
        texts = [*field.levels, None]
        times = [None if text is None else _PARSERS[kind](text) for text in texts]
        codes = np.fmax(table.column(j), -1).astype(np.intp)
        bad = [code for code, text in enumerate(texts) if text is not None and times[code] is None]
        if bad and (is_bad := np.isin(codes, bad)).any():
            row = int(is_bad.argmax())
            raise ValueError(
                f"{label} held {kind} before, but has {texts[codes[row]]!r:.60} at row {row}. "
                f"As text they must be ISO 8601, such as {_EXAMPLES[kind]}, and a gap is None"
            )
        column = column_of(times, label)
        table.replace(j, Column([column.chunks[0][codes]], column.field))
