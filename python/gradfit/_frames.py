"""Takes the columns of pandas, polars and pyarrow objects, without a copy where they allow it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError, listing
from gradfit._tables import Table, library_of, numeric_array

# For each kind of column, the line that converts it in pandas and in polars.
_CONVERSIONS = {
    "text or categories": (
        "{0} = pd.get_dummies({0}, columns=[{1!r}], drop_first=True)",
        "{0} = {0}.to_dummies({1!r}, drop_first=True)",
    ),
    "numbers as text": (
        "{0}[{1!r}] = pd.to_numeric({0}[{1!r}])",
        "{0} = {0}.with_columns(pl.col({1!r}).cast(pl.Float64))",
    ),
    "dates": (
        "{0}[{1!r}] = pd.to_datetime({0}[{1!r}]).map(pd.Timestamp.timestamp, na_action='ignore')",
        "{0} = {0}.with_columns(pl.col({1!r}).dt.epoch('s'))",
    ),
    "durations": (
        "{0}[{1!r}] = pd.to_timedelta({0}[{1!r}]).dt.total_seconds()",
        "{0} = {0}.with_columns(pl.col({1!r}).dt.total_seconds())",
    ),
    "times of day": (
        "{0}[{1!r}] = pd.to_timedelta({0}[{1!r}].astype(str)).dt.total_seconds()",
        "{0} = {0}.with_columns(pl.col({1!r}).cast(pl.Int64) / 1e9)",
    ),
    "periods": ("{0}[{1!r}] = {0}[{1!r}].astype('int64')",),
}
_NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
# By the name of a narwhals dtype, or of the Python type in a column of objects.
_KINDS = {
    **dict.fromkeys(("String", "Categorical", "Enum", "str"), "text or categories"),
    **dict.fromkeys(("Date", "Datetime", "date", "datetime", "Timestamp"), "dates"),
    **dict.fromkeys(("Duration", "timedelta", "Timedelta"), "durations"),
    **dict.fromkeys(("Time", "time"), "times of day"),
    "Period": "periods",
}


class Frame:
    """Named columns, each converted only when asked for. A lone series is a `flat` frame."""

    def __init__(self, data: Any, argument: str) -> None:
        self.argument = argument
        wrapped = _wrap(data, argument)
        native, self._rows = wrapped.to_native(), len(wrapped)
        self._library = library_of(native)
        self.flat = isinstance(wrapped, nw.Series)
        self._labels = [wrapped.name] if self.flat else wrapped.columns
        if self._library == "pyarrow":
            # pandas stores a shuffled or filtered frame's row labels under such names.
            self._labels = [name for name in self._labels if not name.startswith("__index_level_")]
        self._column = (lambda _: native) if self.flat else native.__getitem__
        self.names = [str(label) for label in self._labels]
        self.is_named = not (self.flat and self._labels[0] in (None, ""))
        self._positions = {name: j for j, name in enumerate(self.names)}
        if len(self._positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"{argument} repeats the column name {listing(repeated)}; rename them")

    def table(self, names: Sequence[str], *, flat: bool = False) -> Table:
        columns = [self._chunks(self._labels[self._positions[name]]) for name in names]
        shape = (self._rows, len(names))
        values = columns or np.empty(shape)
        return Table(values, shape, flat or self.flat, list(names) if self.is_named else None)

    def _chunks(self, label: Any) -> list[NDArray[Any]]:
        native, library = self._column(label), self._library
        where = f"{self.argument}'s column {label!r}" if self.is_named else self.argument
        if not _is_plain(native, library):
            series = nw.from_native(native, series_only=True)
            if not series.dtype.is_numeric() and (kind := _kind(series)):
                remedy = self._remedy(kind, library, label)
                raise InputTypeError(f"{where} holds {kind}, which can't be fitted. {remedy}")
            if series.dtype.is_nested():
                raise InputTypeError(f"{where} is {series.dtype}; split it into columns of numbers")
            native = _without_nulls(series)
        chunks = [native]
        if library != "pandas" and self._rows:
            chunks = native.chunks if library == "pyarrow" else native.get_chunks()
        convert = np.asarray if library == "pyarrow" else type(native).to_numpy
        return [numeric_array(convert(chunk), where) for chunk in chunks]

    def _remedy(self, kind: str, library: str, label: Any) -> str:
        name = self.argument
        steps = [f"{name} = {name}.to_pandas()"] if library == "pyarrow" else []
        if self.flat:
            label = str(label) if self.is_named else "x"
            frame = "pl" if library == "polars" else "pd"
            steps.append(f"{name} = {frame}.DataFrame({{{label!r}: {name}}})")
        steps.append(_CONVERSIONS[kind][library == "polars"].format(name, label))
        return f"Drop it, or convert it with: {'; '.join(steps)}"


def _is_plain(native: Any, library: str) -> bool:
    """Spot the common columns without narwhals, which takes 0.1 ms to inspect each."""
    if library == "pandas":
        return isinstance(native.dtype, np.dtype) and native.dtype.kind in "fiub"
    return library == "polars" and native.dtype.is_float() and not native.null_count()


def _without_nulls(series: Any) -> Any:
    """Return the native column, with decimals as floats and nulls as NaN where NumPy needs it."""
    dtype = series.dtype
    is_number = dtype.is_numeric() or dtype == nw.Boolean
    # float32 stays as it is, because its coarser rounding counts in judging the rank.
    if (
        is_number
        and not dtype.is_float()
        and (dtype in (nw.Decimal, nw.Int128, nw.UInt128) or series.null_count())
    ):
        series = series.cast(nw.Float64)
    if is_number and library_of(series.to_native()) == "pandas":
        return series.to_native().__class__(series.to_numpy(), copy=False)
    return series.to_native()


def _kind(series: Any) -> str | None:
    """Say what a column holds, if it is something that people often mistake for numbers."""
    first = next(iter(series.drop_nulls().head(1).to_list()), None)
    if (
        series.dtype in (nw.String, nw.Object)
        and isinstance(first, str)
        and _NUMERAL.fullmatch(first)
    ):
        return "numbers as text"
    is_opaque = series.dtype in (nw.Object, nw.Unknown)
    return _KINDS.get((type(first) if is_opaque else series.dtype.base_type()).__name__)


def _wrap(data: Any, argument: str) -> Any:
    if library_of(data) == "pyarrow":
        import pyarrow as pa

        if isinstance(data, pa.RecordBatch):
            data = pa.Table.from_batches([data])
        elif isinstance(data, pa.Array):
            data = pa.chunked_array([data])
    elif library_of(data) == "pandas" and not hasattr(data, "iloc"):
        import pandas as pd

        data = data.to_frame() if isinstance(data, pd.MultiIndex) else pd.Series(data)
    try:
        return nw.from_native(data, eager_only=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{argument} repeats a column name; rename them. {error}") from error
    except TypeError as error:
        kind = type(data).__name__
        raise InputTypeError(
            f"{argument} is a {kind}; pass a table or a column that is in memory (collect it first)"
        ) from error
