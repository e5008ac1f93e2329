"""Codes for a column of labels. A negative one is a gap."""

import datetime as dt
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs.arrays import Column, coded_objects, column_of
from gradfit._inputs.containers import library_of

_ARROW_TEXT = ("string", "large_string", "string_view")
# A column of objects is text if so many of its first values are.
_GLANCE = 100
# Naming this many levels costs as much as finding which of them some rows use.
_FEW_LEVELS = 256
# The batches of a pandas frame share their categories, which are named once. The key is their id.
_DECLARED: dict[int, _core.Field] = {}


def text_column(native: Any, label: str, n_jobs: int | None) -> Column | None:
    """Read a pandas, polars or pyarrow column, if it holds text."""
    if hasattr(native, "iloc"):
        return _pandas_text(native, label)
    if library_of(native) == "polars":
        import polars as pl

        if native.dtype != pl.String:
            return None
    else:
        import pyarrow as pa

        if str(native.type) not in _ARROW_TEXT:
            return None
        native = pa.Table.from_arrays([native], ["text"])  # In pyarrow 14, only tables are streams.
    codes, field = _core.text_codes(native, label, n_jobs)
    return Column([codes], field)


def _pandas_text(native: Any, label: str) -> Column | None:
    from pandas.api.types import infer_dtype

    if native.dtype != object and getattr(native.dtype, "storage", "") != "python":
        return None
    values = np.asarray(native.array)
    is_text = native.dtype != object or infer_dtype(values[:_GLANCE]) == "string"
    return coded_objects(values, label, is_text=True) if is_text else None


def categories(native: Any, source: str, label: str, needs_order: bool) -> Column:
    """Read a pandas, polars or pyarrow column. `source` is what made it a category."""
    if hasattr(native, "iloc"):
        return _of_pandas(native, source, label, needs_order)
    if library_of(native) == "polars":
        return _of_polars(native, label)
    return _of_arrow(native, source, label, needs_order)


def _in_use(
    chunks: list[NDArray[Any]], levels: int
) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
    """Return codes among only the levels that occur, and their places, if that spares many."""
    if levels <= sum(map(len, chunks)) + _FEW_LEVELS:
        return chunks, None
    codes = np.concatenate(chunks, dtype=np.int64)
    used = np.unique(codes[codes >= 0])
    return [np.where(codes >= 0, used.searchsorted(codes), -1)], used


def _declared(levels: Any) -> _core.Field:
    key = id(levels)
    if (field := _DECLARED.get(key)) is None:
        field = _DECLARED[key] = _core.Field("declared", levels.astype(object).tolist())
        weakref.finalize(levels, _DECLARED.pop, key, None)
    return field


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


def _of_pandas(native: Any, source: str, label: str, needs_order: bool) -> Column:
    if native.dtype.name == "category":
        levels = native.array.categories
        chunks, used = _in_use([native.array.codes], len(levels))
        if used is None:
            return Column(chunks, _declared(levels))
        if needs_order:
            return Column(chunks, _declared(levels).among(used.tolist()))
        return Column(chunks, _core.Field("unordered", levels[used].astype(object).tolist()))
    if native.dtype == np.longdouble:  # pandas would hash them as float64.
        return column_of(native.to_numpy(), label, True)
    from pandas.api.types import infer_dtype

    # To pandas, True is 1, and text ends at a NUL or a lone surrogate.
    if native.dtype == object and infer_dtype(native).startswith(("mixed", "string")):
        return column_of(native.to_numpy(), label, source != "text")
    codes, levels = native.factorize()
    return Column([codes], _core.Field(source, list(levels.astype(object))))


def _of_polars(native: Any, label: str) -> Column:
    import polars as pl

    dtype = native.dtype
    is_long = str(dtype) in ("Int128", "UInt128") or dtype.is_decimal()
    is_plain = dtype.is_numeric() or dtype == pl.Boolean
    is_whole = is_plain and not is_long and not native.null_count()
    values = native.to_numpy() if is_whole or dtype == pl.Date else exact_values(native)
    return column_of(values, label, True).in_zone(getattr(dtype, "time_zone", None))


def of_polars_codes(native: Any, dtype: Any, needs_order: bool) -> Column:
    """Read an Enum or a Categorical. An Enum's `dtype` costs all its levels to ask for."""
    import polars as pl

    codes = native.to_physical()
    codes = codes.cast(pl.Int64).fill_null(-1) if codes.null_count() else codes
    chunks = [chunk.to_numpy() for chunk in codes.get_chunks()]
    if isinstance(dtype, pl.Enum):
        chunks, used = (chunks, None) if needs_order else _in_use(chunks, len(dtype.categories))
        levels = dtype.categories if used is None else dtype.categories.gather(used)
        return Column(chunks, _core.Field("declared", levels.to_list()))
    # Its codes may be those of a list that every column shares.
    levels = native.unique().drop_nulls()
    used = levels.to_physical().to_numpy()
    places = np.zeros(int(used.max()) + 2, np.int32)
    places[used] = np.arange(len(used))
    places[-1] = -1
    field = _core.Field("unordered", levels.cast(pl.String).to_list())
    return Column([places.take(chunk) for chunk in chunks], field)


def _of_arrow(native: Any, source: str, label: str, needs_order: bool) -> Column:
    import pyarrow as pa

    try:
        is_coded = pa.types.is_dictionary(native.type)
        coded = (native if is_coded else native.dictionary_encode()).unify_dictionaries()
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        # Arrow can't hash every type, such as UUIDs, nor join dictionaries that hold a null.
        return column_of(exact_values(native), label, True)
    indices = (chunk.indices for chunk in coded.chunks)
    chunks = [np.asarray(c.cast(pa.int32()).fill_null(-1) if c.null_count else c) for c in indices]
    levels = coded.chunks[0].dictionary
    if not (needs_order and coded.type.ordered):
        chunks, used = _in_use(chunks, len(levels))
        levels = levels if used is None else decoded(levels).take(used)
    field = _core.Field("declared" if coded.type.ordered else source, list(exact_values(levels)))
    return Column(chunks, field).in_zone(getattr(coded.type.value_type, "tz", None))


def decoded(column: Any) -> Any:
    """Spell out an Arrow column of runs or of views, on which few of Arrow's functions work."""
    import pyarrow as pa

    if str(column.type) == "string_view":
        return column.cast(pa.large_string())
    if str(column.type) == "binary_view":
        return column.cast(pa.large_binary())
    if not pa.types.is_run_end_encoded(column.type):
        return column
    import pyarrow.compute as pc

    return pc.run_end_decode(column)
