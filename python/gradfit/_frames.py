"""Takes the columns of pandas, polars and pyarrow objects, without a copy where they allow it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError, listing
from gradfit._tables import Table, library_of, numeric_array

_CONVERSIONS = {
    ("pandas", "category"): "{0} = pd.get_dummies({0}, columns=[{1!r}], drop_first=True)",
    ("pandas", "date"): "{0}[{1!r}] = pd.to_datetime({0}[{1!r}]).map(pd.Timestamp.timestamp)",
    ("pandas", "duration"): "{0}[{1!r}] = {0}[{1!r}].dt.total_seconds()",
    ("polars", "category"): "{0} = {0}.to_dummies({1!r}, drop_first=True)",
    ("polars", "date"): "{0} = {0}.with_columns(pl.col({1!r}).dt.epoch('s'))",
    ("polars", "duration"): "{0} = {0}.with_columns(pl.col({1!r}).dt.total_seconds())",
}
_KINDS: dict[Any, str] = {
    nw.String: "category",
    nw.Categorical: "category",
    nw.Enum: "category",
    nw.Date: "date",
    nw.Datetime: "date",
    nw.Duration: "duration",
}


class Frame:
    """Named columns, each converted only when asked for. A lone series is a `flat` frame."""

    def __init__(self, data: Any, argument: str) -> None:
        self.argument = argument
        wrapped = _wrap(data, argument)
        self.flat = isinstance(wrapped, nw.Series)
        self._source = wrapped
        self._labels = [wrapped.name] if self.flat else wrapped.columns
        self.names = [str(label) for label in self._labels]
        self._positions = {name: j for j, name in enumerate(self.names)}
        if len(self._positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"{argument} repeats the column name {listing(repeated)}; rename them")

    def table(self, names: Sequence[str], *, flat: bool = False) -> Table:
        columns = [self._chunks(self._labels[self._positions[name]]) for name in names]
        is_unnamed = self.flat and self._labels[0] in (None, "")
        shape = (len(self._source), len(names))
        values = columns or np.empty(shape)
        return Table(values, shape, flat or self.flat, None if is_unnamed else list(names))

    def _chunks(self, label: Any) -> list[NDArray[Any]]:
        series = self._source if self.flat else self._source.get_column(label)
        native, dtype = series.to_native(), series.dtype
        where = self.argument if self.flat else f"{self.argument}'s column {label!r}"
        library = library_of(native)
        if dtype.base_type() in _KINDS:
            raise InputTypeError(f"{where} is {dtype}, not numbers. {self._remedy(series, label)}")
        if library == "pandas" and isinstance(native.dtype, np.dtype):
            return [numeric_array(native.to_numpy(), where)]
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            values = numeric_array(series.to_numpy(), where)
            if values.ndim != 1:
                raise InputTypeError(f"{where} is {dtype}; split it into columns of numbers")
            return [values]
        if dtype == nw.Decimal or dtype == nw.Int128 or series.null_count():
            # float32 stays as it is, because its coarser rounding counts in judging the rank.
            series = series if dtype.is_float() else series.cast(nw.Float64)
            series = series.fill_null(np.nan) if library != "pandas" else series
            native = series.to_native()
        if library == "pandas" or len(series) == 0:
            return [numeric_array(series.to_numpy(), where)]
        chunks = native.chunks if library == "pyarrow" else native.get_chunks()
        return [numeric_array(chunk, where) for chunk in chunks]

    def _remedy(self, series: Any, label: Any) -> str:
        kind, library = _KINDS[series.dtype.base_type()], library_of(series.to_native())
        name = self.argument
        if self.flat:
            return "Convert it to numbers, or put it in a frame to be told how."
        line = _CONVERSIONS["polars" if library == "polars" else "pandas", kind].format(name, label)
        before = f"{name} = {name}.to_pandas(); " if library == "pyarrow" else ""
        return f"Drop it, or convert it with: {before}{line}"


def _wrap(data: Any, argument: str) -> Any:
    if library_of(data) == "pyarrow":
        import pyarrow as pa

        if isinstance(data, pa.RecordBatch):
            data = pa.Table.from_batches([data])
        elif isinstance(data, pa.Array):
            data = pa.chunked_array([data])
    elif library_of(data) == "pandas" and not hasattr(data, "iloc"):
        import pandas as pd

        data = pd.Series(data)
    try:
        return nw.from_native(data, eager_only=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{argument} repeats a column name; rename them. {error}") from error
    except TypeError as error:
        kind = type(data).__name__
        raise InputTypeError(
            f"{argument} is a {kind}; pass a table or a column that is in memory (collect it first)"
        ) from error
