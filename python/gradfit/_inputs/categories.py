"""Codes for a column of labels. A negative one is a gap."""

import datetime as dt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs.arrays import Column, coded_objects, column_of, numeric_array
from gradfit._inputs.containers import library_of

_ARROW_TEXT = ("string", "large_string", "string_view")
# A column of objects is text if so many of its first values are.
_GLANCE = 100


def text_column(native: Any, label: str) -> Column | None:
    """Read a pandas, polars or pyarrow column, if it holds text."""
    if hasattr(native, "iloc"):
        return _pandas_text(native, label)
    if library_of(native) == "polars":
        import polars as pl

        table = native.to_frame() if native.dtype == pl.String else None
    else:
        import pyarrow as pa

        is_text = str(native.type) in _ARROW_TEXT
        table = pa.Table.from_arrays([native], ["text"]) if is_text else None
    if table is None:
        return None
    codes, field = _core.text_codes(table, label)
    return Column([codes], field)


def _pandas_text(native: Any, label: str) -> Column | None:
    from pandas.api.types import infer_dtype

    if native.dtype != object and getattr(native.dtype, "storage", "") != "python":
        return None
    values = np.asarray(native.array)
    is_text = native.dtype != object or infer_dtype(values[:_GLANCE]) == "string"
    return coded_objects(values, label, is_text=True) if is_text else None


def categories(native: Any, source: str, label: str) -> Column:
    """Read a pandas, polars or pyarrow column. `source` is what made it a category."""
    if hasattr(native, "iloc"):
        return _of_pandas(native, source, label)
    if library_of(native) == "polars":
        return _of_polars(native, source, label)
    return _of_arrow(native, source, label)


def exact_values(native: Any) -> NDArray[Any]:
    """Return a polars or pyarrow column as an array. Their own lists lose nanoseconds."""
    if library_of(native) == "polars":
        import polars as pl

        if native.dtype == pl.Time:
            return _times_of_day(native.to_list(), native.to_physical().to_list())
        if native.dtype in (pl.Datetime, pl.Duration):
            return np.asarray(native.to_numpy())
        return np.fromiter(native.to_list(), object)
    import pyarrow as pa

    if native.type == pa.time64("ns"):
        times = native.cast(pa.time64("us"), safe=False).to_pylist()
        return _times_of_day(times, native.cast(pa.int64()).to_pylist())
    if pa.types.is_timestamp(native.type) or pa.types.is_duration(native.type):
        return np.asarray(native)
    return np.fromiter(native.to_pylist(), object)


def _times_of_day(times: list[dt.time | None], nanoseconds: list[int]) -> NDArray[Any]:
    pairs = zip(times, nanoseconds, strict=True)
    return np.fromiter(
        (f"{t:%H:%M:%S.%f}{ns % 1000:03}" if t and ns % 1000 else t for t, ns in pairs), object
    )


def _of_pandas(native: Any, source: str, label: str) -> Column:
    if native.dtype == "category":
        declared = list(native.array.categories.astype(object))
        return Column([native.array.codes], _core.Field("declared", declared))
    from pandas.api.types import infer_dtype

    # To pandas, True is 1, and text ends at a NUL or a lone surrogate.
    if native.dtype == object and infer_dtype(native).startswith(("mixed", "string")):
        return column_of(native.to_numpy(), label, source != "text")
    codes, levels = native.factorize()
    return Column([codes], _core.Field(source, list(levels.astype(object))))


def _of_polars(native: Any, source: str, label: str) -> Column:
    import polars as pl

    if native.dtype not in (pl.Categorical, pl.Enum):
        is_long = str(native.dtype) in ("Int128", "UInt128") or native.dtype.is_decimal()
        is_plain = native.dtype.is_numeric() or native.dtype == pl.Boolean
        is_whole = is_plain and not is_long and not native.null_count()
        values = native.to_numpy() if is_whole or native.dtype == pl.Date else exact_values(native)
        return column_of(values, label, True).in_zone(getattr(native.dtype, "time_zone", None))
    if native.dtype == pl.Enum:
        source = "declared"
    else:
        native = native.cast(pl.Enum(native.unique().drop_nulls().cast(pl.String)))
    codes = native.to_physical()
    codes = codes.cast(pl.Int32).fill_null(-1) if codes.null_count() else codes
    chunks = [numeric_array(chunk.to_numpy(), label) for chunk in codes.get_chunks()]
    return Column(chunks, _core.Field(source, list(native.dtype.categories)))


def _of_arrow(native: Any, source: str, label: str) -> Column:
    import pyarrow as pa

    try:
        is_coded = pa.types.is_dictionary(native.type)
        coded = (native if is_coded else native.dictionary_encode()).unify_dictionaries()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        # Arrow can't hash every type, such as UUIDs, nor join dictionaries that hold a null.
        return column_of(exact_values(native), label, True)
    chunks = [
        c.indices.cast(pa.int32()).fill_null(-1) if c.indices.null_count else c.indices
        for c in coded.chunks
    ]
    levels = list(exact_values(coded.chunks[0].dictionary))
    field = _core.Field("declared" if coded.type.ordered else source, levels)
    zone = getattr(coded.type.value_type, "tz", None)
    return Column(list(map(np.asarray, chunks)), field).in_zone(zone)
