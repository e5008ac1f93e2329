"""Describes arrays, lists and sparse matrices to the core, which reads them in place."""

from decimal import Decimal
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError

Floats = NDArray[np.float64]

_READ_IN_PLACE = frozenset(map(np.dtype, "efdbBhHiIlLqQ"))
_GAPS = ("NoneType", "NAType", "NaTType", "MaskedConstant")
# From here on, integers have more digits than a float64 holds.
_LONG = 2**53


class Table:
    """One argument.

    `values` is an array, a list with each column's chunks, or the parts of a sparse matrix.
    A complex array stands for exact values, each the sum of its two parts. `flat` says that the
    argument came with one dimension.
    """

    __slots__ = ("flat", "labels", "shape", "values")

    def __init__(
        self, values: Any, shape: tuple[int, int], flat: bool, labels: list[Any] | None = None
    ) -> None:
        self.values, self.shape, self.flat, self.labels = values, shape, flat, labels

    def column(self, j: int) -> Floats:
        """Return a copy of one column of a dense table."""
        if isinstance(self.values, tuple):
            raise InputTypeError("X is sparse, but this needs its columns; pass it as a dense one")
        if isinstance(self.values, list):
            return np.concatenate([chunk.real for chunk in self.values[j]], dtype=np.float64)
        return np.array(self.values.reshape(self.shape)[:, j].real, dtype=np.float64)


def library_of(data: object) -> str:
    """Name the library of a container, or of its base class, without importing any."""
    packages = (cls.__module__.partition(".")[0] for cls in type(data).__mro__)
    known = {"pandas", "polars", "pyarrow", "scipy", "dask", "narwhals"}
    return next((package for package in packages if package in known), "")


def is_scalar(data: object) -> bool:
    return isinstance(data, Number) or getattr(data, "ndim", None) == 0


def array_table(data: Any, argument: str) -> Table:
    array = numeric_array(data, argument)
    if array.ndim == 2:
        if array.dtype.kind == "c":  # Its floats must still be judged as floats.
            columns = [[column if column.imag.any() else column.real] for column in array.T]
            return Table(columns, (array.shape[0], array.shape[1]), False)
        return Table(array, (array.shape[0], array.shape[1]), False)
    if array.ndim == 1:
        return Table(array, (array.shape[0], 1), True)
    shown = f"shape {array.shape}" if array.ndim else repr(data)
    raise ValueError(f"{argument} must have 1 or 2 dimensions, a row per sample; got {shown}")


def numeric_array(data: Any, label: str) -> NDArray[Any]:
    """Return numbers that the core can read, copied only if it can't read them where they are."""
    if type(data) is np.ndarray and data.dtype in _READ_IN_PLACE and data.flags.aligned:
        return data
    try:
        if isinstance(data, (list, tuple)) and np.ma.MaskedArray in map(type, data):
            data = np.ma.array(data)
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{label} must have rows of equal length: {error}") from error
    if np.ma.is_masked(data):
        return with_gaps(numeric_array(array, label), data.mask)

    kind = array.dtype.kind
    if kind == "b":
        flags = array.view(np.uint8)
        # Any byte but 0 is true, and some libraries write 255.
        return flags if flags.max(initial=0) <= 1 else np.minimum(flags, 1)
    if kind == "f" and isinstance(data, (list, tuple)) and (abs(array) >= _LONG).any():
        return _from_objects(np.array(data, dtype=object), label)  # NumPy may have rounded some.
    if kind in "iuf":
        native = array.dtype.newbyteorder("=")
        return np.require(array, native if native in _READ_IN_PLACE else np.float64, "A")
    if kind == "O":
        return _from_objects(array, label)
    remedies = {
        "c": "Complex data not supported: take the real parts",
        "M": f"Convert dates with {label}.astype('datetime64[s]').astype(float)",
        "m": f"Convert durations with {label} / np.timedelta64(1, 's')",
        "V": f"Pass the fields as a frame: pd.DataFrame({label})",
    }
    remedy = remedies.get(kind, f"Convert text with {label}.astype(float), or encode it as dummies")
    raise InputTypeError(
        f"{label} must hold real numbers, but its dtype is {array.dtype}. {remedy}"
    )


def with_gaps(values: NDArray[Any], is_missing: Any) -> NDArray[Any]:
    """Return a copy with NaN for the missing values, in a dtype that keeps the others exact."""
    if values.dtype.kind in "iu" and (is_long := abs(values * 1.0) >= _LONG).any():
        low = values % 2048 * is_long
        values = (values - low) + 1j * low
    return np.where(is_missing, np.nan, values)


def _from_objects(array: NDArray[Any], label: str) -> NDArray[Any]:
    def number(position: int, value: Any) -> complex:
        if isinstance(value, (float, int, Real, Decimal, np.bool_)):
            try:
                high = float(value)
            except OverflowError:
                return -np.inf if value < 0 else np.inf
            if abs(high) >= _LONG and isinstance(value, (int, np.integer)):
                return complex(high, int(value) - int(high))
            return high
        if type(value).__name__ in _GAPS:
            return np.nan
        index = np.unravel_index(position, array.shape)
        place = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False))
        # scikit-learn's checks look for the words from "argument" on.
        raise InputTypeError(
            f"{label} holds {value!r:.60} ({type(value).__name__}){place and ' at '}{place}, "
            "but this argument must be free of strings and other objects: pass an array, list or "
            "frame of numbers"
        )

    values = map(number, range(array.size), array.flat)
    pairs = np.fromiter(values, np.complex128, array.size).reshape(array.shape)
    return pairs if pairs.imag.any() else pairs.real.copy()
