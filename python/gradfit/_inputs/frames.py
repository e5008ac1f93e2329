"""Takes the columns of pandas, polars and pyarrow objects, without a copy where they allow it."""

from collections.abc import Sequence
from itertools import groupby
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.arrays import Column, coded_integers, column_of, numeric_array, with_gaps
from gradfit._inputs.blocks import block_of, dtypes_of
from gradfit._inputs.categories import (
    categories,
    decoded,
    exact_values,
    of_polars_codes,
    text_column,
)
from gradfit._inputs.containers import library_of, without_stored_index
from gradfit._inputs.sparse import joined_columns
from gradfit._inputs.table import Source
from gradfit._inputs.versions import require

# Up to so many rows, copying a column is quicker than opening it where it is.
_MOST_ROWS_IN_BLOCK = 4096
# Taking a block costs as much as opening so many columns.
_FEWEST_IN_BLOCK = 16
# For the kinds of column that have no meaning of their own, the line that converts each.
_CONVERSIONS = {
    ("Time", "pandas"): "{0}[{1!r}] = pd.to_timedelta({0}[{1!r}].astype(str))",
    ("Time", "polars"): "{0} = {0}.with_columns(pl.col({1!r}).cast(pl.Duration))",
    ("Period", "pandas"): "{0}[{1!r}] = {0}[{1!r}].dt.start_time",
}


class Frame(Source):
    """A table, or a lone series, which is a `flat` frame."""

    def __init__(self, data: Any, argument: str) -> None:
        require(library_of(data))
        self.argument = argument
        self._data = _in_memory(data, argument)
        self.library = library_of(self._data)
        self.flat = not hasattr(type(self._data), "columns")
        if self.flat:
            name = getattr(self._data, "name", None)
            self.labels = None if name is None or name == "" else [name]
        else:
            is_arrow = self.library == "pyarrow"
            names = self._data.column_names if is_arrow else self._data.columns
            names = names.tolist() if self.library == "pandas" else names
            self.labels = without_stored_index(names)
            self._has_stored_index = len(self.labels) < len(names)
        self.shape = (len(self._data), 1 if self.labels is None else len(self.labels))
        self._series: dict[int, Any] = {}

    def _native(self, j: int) -> Any:
        if j not in self._series:
            native = self._data if self.flat or not self.labels else self._data[self.labels[j]]
            self._series[j] = decoded(native) if self.library == "pyarrow" else native
        return self._series[j]

    def _read(
        self, positions: Sequence[int], categories: Sequence[int], dense: bool
    ) -> tuple[Any, list[Any]]:
        is_short = 0 < self.shape[0] <= _MOST_ROWS_IN_BLOCK
        if is_short and len(positions) >= _FEWEST_IN_BLOCK and not self._has_stored_index:
            dtypes = dtypes_of(self._data, self.library)
            if self.library != "pandas" or not any(map(_is_sparse, dtypes)):
                return self._read_blocks(positions, categories, dtypes)
        may_be_sparse = self.library == "pandas" and not dense and len(positions) > 1
        sparse = [
            may_be_sparse and i not in categories and _is_sparse(self._native(j).dtype)
            for i, j in enumerate(positions)
        ]
        if not any(sparse):
            return super()._read(positions, categories, dense)
        rows = []
        columns = []
        for place, j in enumerate(positions):
            stored = self._native(j).array
            rows.append(stored.sp_index.to_int_index().indices if sparse[place] else None)
            is_category = place in categories
            columns.append(
                column_of(stored.sp_values, self.describe(j))
                if sparse[place]
                else self.column(j, is_category)
            )
        values = [np.concatenate(column.chunks) for column in columns]
        return joined_columns(rows, values), [column.field for column in columns]

    def _read_blocks(
        self, positions: Sequence[int], categories: Sequence[int], dtypes: list[Any]
    ) -> tuple[Any, list[Any]]:
        """Take each run of columns that hold numbers of one dtype as one array."""
        listed = set(categories)
        values = []
        fields: list[Any] = []
        kinds = groupby(enumerate(positions), lambda own: (own[0] in listed, dtypes[own[1]]))
        for (is_listed, dtype), members in kinds:
            run = [j for _, j in members]
            is_long = not is_listed and len(run) >= _FEWEST_IN_BLOCK
            block = block_of(self._data, self.library, run, dtype) if is_long else None
            if block is not None:
                # The solvers of wide tables read by row, and many passes repay such a copy.
                is_wide = len(run) > max(self.shape[0], _core.MOST_FEATURES)
                block = np.ascontiguousarray(block) if is_wide else block
                values.append([numeric_array(block, self.argument)])
                fields += [None] * len(run)
                continue
            for j in run:
                column = self.column(j, is_listed)
                values.append(column.chunks)
                fields.append(column.field)
        return values, fields

    def column(self, j: int, is_category: bool) -> Column:
        native = self._native(j)
        label = self.describe(j)
        own_dtype = getattr(native, "dtype", None)
        if self.library == "polars" and type(own_dtype).__name__ in ("Enum", "Categorical"):
            is_empty = native.null_count() == self.shape[0]
            return (
                self._gaps() if is_empty else of_polars_codes(native, own_dtype, self.needs_order)
            )
        if _is_plain(native, self.library):
            if not is_category:
                return _numbers(native, label)
            if whole := coded_integers(native.to_numpy()):
                return whole
        if self.library == "pandas" and len(getattr(own_dtype, "categories", ())):
            return categories(native, "declared", label, self.needs_order)
        if self.library == "pandas" and getattr(own_dtype, "storage", "") == "pyarrow":
            native = decoded(native.array.__arrow_array__())
        if text := text_column(native, label, self.n_jobs):
            return text if text.field and text.field.count else self._gaps()
        if self.shape[0] and str(getattr(native, "type", "")) == "extension<arrow.uuid>":
            return categories(native, "unordered", label, self.needs_order)
        series = nw.from_native(native, series_only=True)
        dtype = series.dtype
        gaps = series.null_count()
        if gaps == self.shape[0]:
            return self._gaps()
        if dtype.is_nested() or (dtype == nw.Binary and not is_category):
            raise InputTypeError(f"{label} is {dtype}; split it into columns of numbers or text")
        if is_category or dtype in (nw.String, nw.Categorical, nw.Enum):
            source = "text" if dtype == nw.String else "unordered"
            return categories(native, source, label, self.needs_order)
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            zone = getattr(dtype, "time_zone", None)
            if hasattr(native, "iloc") and zone:
                native = native.dt.tz_convert(None)  # To UTC. NumPy would be handed objects.
            return column_of(np.asarray(native), label).in_zone(zone)
        if not (dtype.is_numeric() or dtype == nw.Boolean) or dtype in (nw.Int128, nw.UInt128):
            self._refuse_odd_kinds(series.drop_nulls().head(1).to_list()[0], j)
            return column_of(series.to_list(), label)
        if gaps and (dtype.is_integer() or dtype == nw.Boolean):
            filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
            return Column([with_gaps(numeric_array(filled, label), series.is_null().to_numpy())])
        if library_of(native) == "pandas":
            return Column([numeric_array(series.to_numpy(), label)])
        return _numbers(
            series.cast(nw.Float64).to_native() if dtype == nw.Decimal else native, label
        )

    def _gaps(self) -> Column:
        """Return a column with no values, for which readers guess any dtype."""
        return Column([np.full(self.shape[0], np.nan)], _core.Field("empty"))

    def values_at(self, j: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        native = self._native(j)
        if getattr(getattr(native, "dtype", None), "storage", "") == "pyarrow":
            native = decoded(native.array.__arrow_array__())
        series = nw.from_native(native, series_only=True)[rows]
        dtype = series.dtype
        native = series.to_native()
        is_number = dtype.is_numeric() and dtype not in (nw.Int128, nw.UInt128)
        if is_number or not getattr(dtype, "time_zone", True):
            return np.asarray(series.to_numpy())
        if hasattr(native, "iloc"):
            return np.fromiter(series.to_list(), object)
        exact = exact_values(native)
        # Python's own dates keep their zone, but hold nothing below a microsecond.
        if exact.dtype.kind in "mM" and (exact == exact.astype(f"{exact.dtype.kind}8[us]")).all():
            return np.fromiter(series.to_list(), object)
        if zone := getattr(dtype, "time_zone", None):
            import pandas as pd

            return np.asarray(pd.to_datetime(exact, utc=True).tz_convert(zone), object)
        return exact

    def _refuse_odd_kinds(self, first: Any, j: int) -> None:
        kind = type(first).__name__.title()
        library = "polars" if self.library == "polars" else "pandas"
        if line := _CONVERSIONS.get((kind, library)):
            name = self.argument
            label = self.labels[j] if self.labels else "x"
            steps = [f"{name} = {name}.to_pandas()"] * (self.library == "pyarrow")
            module = "pl" if library == "polars" else "pd"
            steps += [f"{name} = {module}.DataFrame({{{label!r}: {name}}})"] * self.flat
            steps.append(line.format(name, label))
            raise InputTypeError(
                f"{self.describe(j)} holds values such as {first!r}, which are neither dates nor "
                f"durations. Drop it, or convert it with: {'; '.join(steps)}"
            )


def _is_plain(native: Any, library: str) -> bool:
    """Spot the common columns without narwhals, which takes 0.1 ms to inspect each."""
    if library == "pandas":
        return isinstance(native.dtype, np.dtype) and native.dtype.kind in "fiub"
    if library == "polars":
        is_number = native.dtype.is_float() or str(native.dtype) in ("Int32", "Int64")
        return is_number and not native.null_count()
    return str(native.type) in ("double", "float", "int32", "int64") and not native.null_count


def _is_sparse(dtype: Any) -> bool:
    """Whether it is that of a pandas column that leaves out its zeros."""
    fill = getattr(dtype, "fill_value", None)
    return fill is not None and isinstance(fill, (Number, np.bool_)) and fill == 0


def _numbers(native: Any, label: str) -> Column:
    if hasattr(native, "iloc") or not len(native):
        return Column([numeric_array(native.to_numpy(), label)])
    if hasattr(native, "get_chunks"):
        return Column([numeric_array(chunk.to_numpy(), label) for chunk in native.get_chunks()])
    return Column([numeric_array(np.asarray(chunk), label) for chunk in native.chunks])


def _in_memory(data: Any, argument: str) -> Any:
    """Return a library's own frame or series."""
    data = nw.to_native(data, pass_through=True)
    if library_of(data) == "pandas":
        import pandas as pd

        if isinstance(data, (pd.DataFrame, pd.Series)):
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
    raise InputTypeError(f"{argument} is a {type(data).__name__}; pass a table or a column")
