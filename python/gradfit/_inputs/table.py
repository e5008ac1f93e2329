"""Describes an argument's columns to the core, which reads them in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.arrays import Column, column_of, numeric_array
from gradfit._inputs.scalars import is_time

Floats = NDArray[np.float64]


class Table:
    """One argument.

    `values` is an array, the parts of a sparse matrix, or a list that has the chunks of each
    column, or of each block of columns.
    `flat` says that it came with one dimension, and `fields` what the columns stand for.
    """

    __slots__ = ("fields", "flat", "labels", "shape", "values")

    def __init__(
        self, values: Any, shape: tuple[int, int], flat: bool, labels: list[Any] | None = None
    ) -> None:
        self.values = values
        self.shape = shape
        self.flat = flat
        self.labels = labels
        self.fields: list[_core.Field | None] | None = None

    def kind(self, j: int) -> str:
        field = self.fields[j] if self.fields else None
        return field.kind if field else "numbers"

    def column(self, j: int) -> Floats:
        """Return a copy of one column of a dense table."""
        if isinstance(self.values, tuple):
            raise InputTypeError("X is sparse, but this needs its columns; pass it as a dense one")
        if isinstance(self.values, list):
            piece, j = self._locate(j)
            parts = [(own[:, j] if own.ndim == 2 else own).real for own in self.values[piece]]
            return np.concatenate(parts, dtype=np.float64)
        return np.array(self.values.reshape(self.shape)[:, j].real, dtype=np.float64)

    def replace(self, j: int, column: Column) -> None:
        """Put another column in the place of one that has a field, and so is in no block."""
        if not isinstance(self.values, list):
            self.values = [[own] for own in self.values.T]
        self.values[self._locate(j)[0]] = column.chunks
        if self.fields:
            self.fields[j] = column.field

    def _locate(self, j: int) -> tuple[int, int]:
        """Return the entry of a list of values that has a column, and its place there."""
        if len(self.values) == self.shape[1]:
            return j, 0
        for piece, chunks in enumerate(self.values):
            width = chunks[0].shape[1] if chunks[0].ndim == 2 else 1
            if j < width:
                return piece, j
            j -= width
        raise IndexError("no such column")


class Source:
    """Columns that are converted only when asked for. This one holds an array."""

    # Whether the order of a category's levels matters, as it does not for a prediction.
    needs_order = True
    # The threads that may code its text.
    n_jobs: int | None = 1

    def __init__(self, array: Any, argument: str, labels: list[Any] | None = None) -> None:
        self.argument = argument
        self.labels = labels
        self.flat = array.ndim == 1
        self._data = array[:, None] if self.flat else array
        self.shape: tuple[int, int] = self._data.shape

    def table(
        self, positions: Sequence[int], categories: Sequence[int] = (), *, dense: bool = False
    ) -> Table:
        """`categories` are those among `positions` that are read as such, whatever they hold."""
        labels = self.labels and [self.labels[j] for j in positions]
        table = Table(None, (self.shape[0], len(positions)), self.flat, labels)
        table.values, fields = self._read(positions, categories, dense)
        table.fields = fields if any(fields) else None
        return table

    def values_at(self, j: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Return some of a column's values, as they came."""
        values: NDArray[Any] = np.asarray(self._data[rows, j])
        return values

    def describe(self, j: int) -> str:
        if self.labels is None and self.flat:
            return self.argument
        return f"{self.argument}'s column {self.labels[j] if self.labels else j!r}"

    def _read(
        self, positions: Sequence[int], categories: Sequence[int], dense: bool
    ) -> tuple[Any, list[Any]]:
        columns = [
            self._category(j) if place in categories else self.column(j, False)
            for place, j in enumerate(positions)
        ]
        values = [column.chunks for column in columns] or np.empty((self.shape[0], 0))
        return values, [column.field for column in columns]

    def _category(self, j: int) -> Column:
        """Code a column once, though it often gives both effects and clusters."""
        coded: dict[int, Column] = vars(self).setdefault("_coded", {})
        if j not in coded:
            coded[j] = self.column(j, True)
        return coded[j]

    def column(self, j: int, is_category: bool) -> Column:
        values = self._data[:, j]
        if is_category or values.dtype.kind in "mM" or any(map(is_time, values[:1])):
            return column_of(values, self.describe(j), is_category)
        return Column([numeric_array(values, self.describe(j))])


def check_dimensions(array: NDArray[Any], argument: str) -> None:
    if array.ndim not in (1, 2):
        shown = f"shape {array.shape}" if array.ndim else repr(array.item())
        raise ValueError(f"{argument} must have 1 or 2 dimensions, a row per sample; got {shown}")


def array_values(array: NDArray[Any]) -> Any:
    """Split an array of pairs by column, so that its plain floats are still judged as floats."""
    if array.dtype.kind == "c" and array.ndim == 2:
        return [[column if column.imag.any() else column.real] for column in array.T]
    return array


def array_table(data: Any, argument: str) -> Table:
    array = numeric_array(data, argument)
    if array.ndim == 1:
        return Table(array, (len(array), 1), True)
    if array.ndim != 2:
        check_dimensions(array, argument)
    return Table(array_values(array), array.shape, False)
