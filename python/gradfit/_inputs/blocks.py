"""Takes many columns of a frame at once, since opening each costs more than a short one's rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def dtypes_of(frame: Any, library: str) -> list[Any]:
    return list(frame.schema.types if library == "pyarrow" else frame.dtypes)


def block_of(frame: Any, library: str, positions: list[int], dtype: Any) -> NDArray[Any] | None:
    """Return columns of one dtype as an array, if they are numbers that it can hold exactly."""
    if library == "pandas":
        is_plain = isinstance(dtype, np.dtype) and dtype.kind in "fiub"
        return np.asarray(frame.iloc[:, _as_slice(positions)].to_numpy()) if is_plain else None
    if library == "pyarrow":
        return _of_arrow(frame, positions, dtype)
    is_whole = (dtype.is_integer() and "128" not in str(dtype)) or str(dtype) == "Boolean"
    if not (dtype.is_float() or is_whole):
        return None
    span = _as_slice(positions)
    block = np.asarray((frame if span == slice(0, frame.width) else frame[:, span]).to_numpy())
    # A null turns integers into floats, which may round them.
    return None if is_whole and block.dtype.kind not in "iub" else block


def _of_arrow(table: Any, positions: list[int], dtype: Any) -> NDArray[Any] | None:
    import pyarrow as pa

    is_float = dtype in (pa.float32(), pa.float64())
    if not (is_float or pa.types.is_integer(dtype)) or not hasattr(pa.RecordBatch, "to_tensor"):
        return None
    batch = table.select(positions).combine_chunks().to_batches()[0]
    try:
        return np.asarray(batch.to_tensor(null_to_nan=is_float).to_numpy())
    except pa.ArrowTypeError:  # Integers with a null, which floats might round.
        return None


def _as_slice(positions: list[int]) -> slice | list[int]:
    """Return a slice if one will do, since that needs no copy."""
    span = range(positions[0], positions[-1] + 1)
    return slice(span.start, span.stop) if positions == list(span) else positions
