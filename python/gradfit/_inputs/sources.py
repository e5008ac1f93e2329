"""Opens whatever an argument is, or says what to pass in its place."""

import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import chain
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.arrays import Column, as_array, column_of
from gradfit._inputs.containers import (
    MAPPINGS,
    is_lazy,
    is_record,
    library_of,
    without_stored_index,
)
from gradfit._inputs.indexes import check_indexes
from gradfit._inputs.scalars import is_time
from gradfit._inputs.sparse import matrix_table
from gradfit._inputs.table import Source, Table, array_table, array_values, check_dimensions

# Two keys that share so much of their letters may be meant as one.
_MISSPELLING = 0.7


class Records(Source):
    """A list of dicts. The core reads all their values in one call, so that one record is quick."""

    def __init__(self, records: Sequence[Mapping[Any, Any]], argument: str) -> None:
        self.argument = argument
        self._data = records
        self.flat = False
        self.labels: list[Any] = without_stored_index(dict.fromkeys(chain.from_iterable(records)))
        self.shape = (len(records), len(self.labels))

    def expect(self, names: list[str]) -> None:
        """Take a key that a record lacks for a gap, as JSON often leaves out its nulls."""
        given = set(map(str, self.labels))
        if given.isdisjoint(names):
            return
        wanted = set(names)
        shapes = (tuple(record) for record in self._data if not wanted <= record.keys())
        for keys in dict.fromkeys(shapes):
            self._check_absent(set(map(str, keys)), names)
        self.labels += [name for name in names if name not in given]
        self.shape = (self.shape[0], len(self.labels))

    def _check_absent(self, keys: set[str], names: list[str]) -> None:
        if keys.isdisjoint(names):
            raise ValueError(
                f"{self.argument} has a record with none of the keys {names!r:.200}. If they are "
                "all missing, give them as None"
            )
        others = {other.lower(): other for other in keys.difference(names)}
        for name in (name for name in names if name not in keys):
            if near := get_close_matches(name.lower(), others, 1, _MISSPELLING):
                raise ValueError(
                    f"{self.argument} lacks the key {name!r}, but has {others[near[0]]!r}. Correct "
                    f"that, or if {name!r} is missing, give it as None"
                )

    def _read(
        self, positions: Sequence[int], categories: Sequence[int], dense: bool
    ) -> tuple[Any, list[Any]]:
        labels = [self.labels[j] for j in positions]
        columns = [[record.get(label) for record in self._data] for label in labels]
        array, fields = _core.read_objects(
            columns, self.shape[0], categories, lambda i: self.describe(positions[i])
        )
        return array_values(array), fields

    def values_at(self, j: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        return np.fromiter((self._data[row][self.labels[j]] for row in rows), object)


class ColumnDict(Source):
    """A dict of columns."""

    def __init__(self, columns: Mapping[Any, Any], argument: str) -> None:
        self.labels = without_stored_index(columns)
        self.argument = argument
        self.flat = False
        self._data = [columns[label] for label in self.labels]
        lengths = {label: len(values) for label, values in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"{argument}'s columns must be of one length, but they are {lengths}")
        check_indexes({argument: columns})
        self.shape = (max(lengths.values()), len(self.labels))

    def column(self, j: int, is_category: bool) -> Column:
        values = self._data[j]
        label = self.describe(j)
        if library_of(values) and isinstance(own := open_source(values, label), Source):
            if own.shape[1] != 1:
                raise ValueError(
                    f"{label} must be one column, got shape {own.shape}; give each its own key"
                )
            return own.column(0, is_category)
        if getattr(values, "ndim", 1) != 1:
            raise ValueError(f"{label} must have one dimension, got shape {values.shape}")
        return column_of(values, label, is_category)

    def values_at(self, j: int, rows: NDArray[np.intp]) -> NDArray[Any]:
        own = open_source(self._data[j], self.describe(j), by_column=True)
        return cast("Source", own).values_at(0, rows)


def _are_records(rows: Sequence[Any]) -> bool:
    if not (rows and isinstance(rows[0], MAPPINGS)):
        return False
    others = set(map(type, rows)) - {dict}
    return not others or all(issubclass(kind, Mapping) for kind in others)


def _refuse(data: Any, argument: str) -> None:
    """Raise for the things that people pass in place of rows."""
    kind = type(data).__name__
    advice = None
    if isinstance(data, str) and "~" in data:
        advice = f"a formula, which is a setting: Regressor({data!r}).fit(frame)"
    elif isinstance(data, (str, os.PathLike)):
        advice = (
            f"{data!r}, but gradfit reads no files. Pass a frame, as from pd.read_csv or "
            "pd.read_parquet, or a lazy one for a large file, as from pl.scan_csv"
        )
    elif kind == "ModelMatrices":
        advice = "both sides of a formula; pass them apart, as in fit(matrices.rhs, matrices.lhs)"
    elif isinstance(data, (list, tuple)) and data and hasattr(data[-1], "columns"):
        advice = (
            f"a {kind} that holds a frame. Pass one frame, or to fit on many, an iterator of "
            "nothing but frames, such as iter(frames)"
        )
    elif "GroupBy" in kind:
        advice = (
            f"a {kind}. For a fit to each group, call fit_groups(frame, y, by=key). For one model "
            "with an effect for each group, pass the frame, and list the key in categorical"
        )
    elif library_of(data) == "dask":
        advice = (
            "a Dask collection, which only fit, partial_fit and predict take, "
            "with X one too; call .compute() on it if it fits in memory"
        )
    elif is_lazy(data):
        advice = (
            f"a {kind}, which only fit and partial_fit take, as X; collect it if it fits in "
            "memory, or pass one batch at a time"
        )
    if advice:
        raise InputTypeError(f"{argument} is {advice}")


def open_source(data: Any, argument: str, *, by_column: bool = False) -> Table | Source:
    """With `by_column`, an array's columns may be of different kinds."""
    if type(data) is np.ndarray and not by_column and data.dtype.kind not in "mM":
        return array_table(data, argument)
    if isinstance(data, Table):
        return data
    if isinstance(data, (list, tuple)) and _are_records(data):
        return Records(data, argument)
    if isinstance(data, MAPPINGS) and not hasattr(data, "tocoo"):  # A DOK matrix is a dict.
        return Records([data], argument) if is_record(data) else ColumnDict(data, argument)
    _refuse(data, argument)
    # formulaic wraps its matrices, and patsy's are arrays.
    design = getattr(data, "design_info", None) if isinstance(data, np.ndarray) else None
    if hasattr(type(data), "model_spec"):
        design = data.model_spec
        data = data.__wrapped__
    labels = list(design.column_names) if design else None
    library = library_of(data)
    if library == "scipy" and hasattr(data, "tocoo"):
        if argument != "X":
            raise InputTypeError(f"{argument} must be dense, not sparse; pass {argument}.toarray()")
        if by_column:
            raise InputTypeError("X is a sparse matrix, which can hold no categories; pass a frame")
        return matrix_table(data, labels)
    if library in ("pandas", "polars", "pyarrow", "narwhals"):
        from gradfit._inputs.frames import Frame  # It imports narwhals, which is slow to load.

        return Frame(data, argument)
    by_column |= isinstance(data, (list, tuple)) and any(map(is_time, data[:1]))
    if not (labels or by_column or getattr(getattr(data, "dtype", None), "kind", "f") in "mM"):
        return array_table(data, argument)
    array = as_array(data, argument, object if isinstance(data, (list, tuple)) else None)
    check_dimensions(array, argument)
    return Source(array, argument, labels)
