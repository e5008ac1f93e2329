"""Takes the columns of pandas, polars and pyarrow objects, without a copy where they allow it."""

import re
from collections.abc import Sequence
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError
from gradfit._sparse import columns_table
from gradfit._tables import Table, library_of, numeric_array, with_gaps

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
    """Labelled columns, each converted only when asked for. A lone series is a `flat` frame."""

    def __init__(self, data: Any, argument: str) -> None:
        self.argument, self._native = argument, _in_memory(data, argument)
        native, self._rows, self._library = (
            self._native,
            len(self._native),
            library_of(self._native),
        )
        self.flat = not hasattr(type(native), "columns")
        if self.flat:
            self.labels = [getattr(native, "name", None)]
        elif self._library == "pyarrow":
            # pandas stores a shuffled or filtered frame's row labels under such names.
            self.labels = [n for n in native.column_names if not n.startswith("__index_level_")]
        else:
            self.labels = list(native.columns)
        self._is_labelled = not self.flat or self.labels[0] not in (None, "")

    @property
    def shape(self) -> tuple[int, int]:
        return self._rows, len(self.labels)

    def table(self, positions: Sequence[int], *, flat: bool = False, dense: bool = False) -> Table:
        labels = [self.labels[j] for j in positions]
        columns = [self._native if self.flat else self._native[label] for label in labels]
        if self.argument == "X" and not (dense or self.flat) and any(map(_is_sparse, columns)):
            return columns_table(list(map(self._stored, columns, labels)), self._rows, labels)
        shape = (self._rows, len(labels))
        values = list(map(self._chunks, columns, labels)) or np.empty(shape)
        return Table(values, shape, flat or self.flat, labels if self._is_labelled else None)

    def _stored(self, column: Any, label: Any) -> tuple[Any, NDArray[Any]]:
        if not _is_sparse(column):
            return None, self._chunks(column, label)[0]
        stored = column.array
        values = numeric_array(stored.sp_values, f"X's column {label!r}")
        return stored.sp_index.to_int_index().indices, values

    def _chunks(self, native: Any, label: Any) -> list[NDArray[Any]]:
        library = self._library
        where = f"{self.argument}'s column {label!r}" if self._is_labelled else self.argument
        if not _is_plain(native, library):
            series = nw.from_native(native, series_only=True)
            dtype, gaps = series.dtype, series.null_count()
            if gaps == self._rows:  # Readers guess any dtype for a column with no values.
                return [np.full(self._rows, np.nan)]
            if not dtype.is_numeric() and (kind := _kind(series)):
                remedy = self._remedy(kind, library, label)
                raise InputTypeError(f"{where} holds {kind}, which can't be fitted. {remedy}")
            if dtype.is_nested():
                raise InputTypeError(f"{where} is {dtype}; split it into columns of numbers")
            if dtype in (nw.Int128, nw.UInt128):
                return [numeric_array(np.array(series.to_list(), dtype=object), where)]
            if gaps and (dtype.is_integer() or dtype == nw.Boolean):
                filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
                return [with_gaps(numeric_array(filled, where), series.is_null().to_numpy())]
            series = series.cast(nw.Float64) if dtype == nw.Decimal else series
            if library == "pandas":
                is_number = dtype.is_numeric() or dtype == nw.Boolean
                return [numeric_array((series if is_number else native).to_numpy(), where)]
            native = series.to_native()
        if library == "pandas" or not self._rows:
            return [numeric_array(native.to_numpy(), where)]
        if library == "pyarrow":
            return [numeric_array(np.asarray(chunk), where) for chunk in native.chunks]
        return [numeric_array(chunk.to_numpy(), where) for chunk in native.get_chunks()]

    def _remedy(self, kind: str, library: str, label: Any) -> str:
        name = self.argument
        steps = [f"{name} = {name}.to_pandas()"] if library == "pyarrow" else []
        if self.flat:
            label = str(label) if self._is_labelled else "x"
            frame = "pl" if library == "polars" else "pd"
            steps.append(f"{name} = {frame}.DataFrame({{{label!r}: {name}}})")
        steps.append(_CONVERSIONS[kind][library == "polars"].format(name, label))
        return f"Drop it, or convert it with: {'; '.join(steps)}"


def _is_plain(native: Any, library: str) -> bool:
    """Spot the common columns without narwhals, which takes 0.1 ms to inspect each."""
    if library == "pandas":
        return isinstance(native.dtype, np.dtype) and native.dtype.kind in "fiub"
    return library == "polars" and native.dtype.is_float() and not native.null_count()


def _is_sparse(column: Any) -> bool:
    """Whether it is a pandas column that leaves out its zeros."""
    fill = getattr(getattr(column, "dtype", None), "fill_value", None)
    return isinstance(fill, (Number, np.bool_)) and fill == 0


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


def _in_memory(data: Any, argument: str) -> Any:
    """Return a library's own frame or series."""
    data = nw.to_native(data, pass_through=True)
    if library_of(data) == "pandas":
        import pandas as pd

        if hasattr(data, "iloc"):
            return data
        if isinstance(data, (pd.Index, pd.api.extensions.ExtensionArray)):
            return data.to_frame() if isinstance(data, pd.MultiIndex) else pd.Series(data)
    elif library_of(data) == "pyarrow":
        import pyarrow as pa

        if isinstance(data, (pa.RecordBatch, pa.Table)):
            return pa.table(data) if isinstance(data, pa.RecordBatch) else data
        if isinstance(data, (pa.Array, pa.ChunkedArray)):
            return pa.chunked_array([data]) if isinstance(data, pa.Array) else data
    elif nw.dependencies.is_polars_dataframe(data) or nw.dependencies.is_polars_series(data):
        return data
    kind = type(data).__name__
    raise InputTypeError(
        f"{argument} is a {kind}; pass a table or a column that is in memory (collect it first)"
    )
