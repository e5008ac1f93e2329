"""Describes arrays, lists and sparse matrices to the core, which reads them in place."""

from decimal import Decimal
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit._errors import InputTypeError

Floats = NDArray[np.float64]

_READ_IN_PLACE = frozenset(map(np.dtype, "efdbBhHiIlLqQ"))
_GAPS = ("NoneType", "NAType", "MaskedConstant")


class Table:
    """One argument.

    `values` is an array, a list with each column's chunks, or the parts of a sparse matrix.
    `flat` says that it came with one dimension.
    """

    __slots__ = ("flat", "names", "shape", "values")

    def __init__(
        self, values: Any, shape: tuple[int, int], flat: bool, names: list[str] | None = None
    ) -> None:
        self.values, self.shape, self.flat, self.names = values, shape, flat, names

    def column(self, j: int) -> Floats:
        """Return a copy of one column of a dense table."""
        if isinstance(self.values, tuple):
            raise InputTypeError("X is sparse, but this needs its columns; pass X.toarray()")
        if isinstance(self.values, list):
            return np.concatenate(self.values[j], dtype=np.float64)
        return np.array(self.values.reshape(self.shape)[:, j], dtype=np.float64)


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
        return np.where(data.mask, np.nan, numeric_array(array, label))

    kind = array.dtype.kind
    if kind == "b":
        return array.view(np.uint8)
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


def _from_objects(array: NDArray[Any], label: str) -> Floats:
    def number(position: int, value: Any) -> float:
        if isinstance(value, (float, int, Real, Decimal, np.bool_)):
            try:
                return float(value)
            except OverflowError:
                return -np.inf if value < 0 else np.inf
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
    return np.fromiter(values, np.float64, array.size).reshape(array.shape)


def sparse_table(matrix: Any) -> Table:
    """Pass the index arrays on unchecked: the core checks them, where SciPy might crash."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse X must have 2 dimensions, got shape {matrix.shape}; reshape it")
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocoo()
    pair = (matrix.row, matrix.col) if matrix.format == "coo" else (matrix.indptr, matrix.indices)
    indexes = [np.asarray(index) for index in pair]
    values = numeric_array(matrix.data, "X")
    if values.ndim != 1 or any(
        index.ndim != 1 or index.dtype.kind not in "iu" for index in indexes
    ):
        raise ValueError("X is a broken sparse matrix: its indices must be 1-D arrays of integers")
    rounding = np.finfo(values.dtype if values.dtype.kind == "f" else np.float64).eps
    parts = (
        matrix.format,
        *(
            np.require(i, np.int32 if i.dtype == np.int32 else np.int64, ["C", "A"])
            for i in indexes
        ),
        np.require(values, np.float64, ["C", "A"]),
        float(rounding),
        matrix.dtype.kind == "b",
    )
    return Table(parts, matrix.shape, False)
