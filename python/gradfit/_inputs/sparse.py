"""Describes sparse matrices and sparse frames to the core, which keeps them sparse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit._inputs.arrays import numeric_array, with_gaps
from gradfit._inputs.table import Table


def matrix_table(matrix: Any, labels: list[Any] | None) -> Table:
    """Pass the index arrays on unchecked: the core checks them, where SciPy might crash."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse X must have 2 dimensions, got shape {matrix.shape}; reshape it")
    if matrix.format not in ("csr", "csc", "coo"):
        matrix = matrix.tocoo()
    pair = (matrix.row, matrix.col) if matrix.format == "coo" else (matrix.indptr, matrix.indices)
    indexes = [np.asarray(index) for index in pair]
    values = numeric_array(matrix.data, "X")
    if values.ndim != 1 or any(i.ndim != 1 or i.dtype.kind not in "iu" for i in indexes):
        raise ValueError("X is a broken sparse matrix: its indices must be 1-D arrays of integers")
    parts = (matrix.format, *map(_index, indexes), _floats(values), [_rounding(values)])
    return Table((*parts, matrix.dtype.kind == "b"), matrix.shape, False, labels)


def joined_columns(rows: list[Any], values: list[NDArray[Any]]) -> tuple[Any, ...]:
    """Return the parts of a matrix, given the rows that each column stores (None for all)."""
    pairs = zip(rows, values, strict=True)
    indexes = [np.arange(len(v), dtype=np.int32) if own is None else own for own, v in pairs]
    pointers = np.cumsum([0, *map(len, values)])
    entries = _index(np.concatenate(indexes)), np.concatenate(list(map(_floats, values)))
    return ("csc", _index(pointers), *entries, list(map(_rounding, values)), False)


def _index(index: NDArray[Any]) -> NDArray[Any]:
    return np.require(index, np.int32 if index.dtype == np.int32 else np.int64, ["C", "A"])


def _rounding(values: NDArray[Any]) -> float:
    return float(np.finfo(values.dtype).eps) if values.dtype.kind in "fc" else 0.0


def _floats(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "f" and values.itemsize >= 8:
        pairs = with_gaps(values, False)
        values = pairs.real + pairs.imag
        if (abs(values - pairs.real - pairs.imag) >= 1).any():
            raise ValueError(
                "X is sparse and holds integers above 2**53, whose last digits a sparse fit would "
                "lose; subtract a start from such a column, or pass X dense"
            )
    return np.require(values, np.float64, ["C", "A"])
