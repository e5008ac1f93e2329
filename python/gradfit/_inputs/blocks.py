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
    if library == "polars":
        is_float = dtype.is_float()
        is_whole = (dtype.is_integer() and "128" not in str(dtype)) or str(dtype) == "Boolean"
        if not (is_float or is_whole):
            return None
        span = _as_slice(positions)
        block = np.asarray((frame if span == slice(0, frame.width) else frame[:, span]).to_numpy())
    else:
        import pyarrow as pa

        is_float = pa.types.is_floating(dtype)
        if not (is_float or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)):
            return None
        chunks = [chunk for column in frame.select(positions).columns for chunk in column.chunks]
        block = np.asarray(pa.concat_arrays(chunks).to_numpy(zero_copy_only=False))
        block = block.reshape(len(positions), -1).T
    # A null turns integers into floats, which may round them.
    return block if is_float or block.dtype.kind in "iub" else None


def _as_slice(positions: list[int]) -> slice | list[int]:
    """Return a slice if one will do, since that needs no copy."""
    span = range(positions[0], positions[-1] + 1)
    return slice(span.start, span.stop) if positions == list(span) else positions
