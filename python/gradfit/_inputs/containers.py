"""Tells what kind of thing an argument is, without importing its library or reading its rows."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from numbers import Number
from typing import Any, cast

import numpy as np

from gradfit import _core
from gradfit._inputs.scalars import is_time

# A longer list for `groups` or `by` is labels, one for each row, and not a list of columns.
MOST_PARTS = 8
# The abstract class is slow to ask, and most mappings are dicts.
MAPPINGS = (dict, Mapping)
_LIBRARIES = {"pandas", "polars", "pyarrow", "scipy", "dask", "narwhals", "_duckdb", "duckdb"}
# The names under which pandas and Dask store a frame's row labels in a file.
_STORED_INDEX = {"__null_dask_index__", *(f"__index_level_{level}__" for level in range(100))}
_LAZY = ("LazyFrame", "Dataset", "Scanner", "RecordBatchReader", "ParquetFile", "DuckDBPyRelation")


def library_of(data: object) -> str:
    """Name the library of a container, or of its base class, without importing any."""
    return _library_of_class(cast("Hashable", type(data)))


@lru_cache
def _library_of_class(kind: type) -> str:
    packages = (cls.__module__.partition(".")[0] for cls in kind.__mro__)
    return next((package for package in packages if package in _LIBRARIES), "")


def without_stored_index(labels: Iterable[Any]) -> list[Any]:
    return [label for label in labels if label not in _STORED_INDEX]


def column_names(value: Any) -> list[str] | None:
    """Return the names, if `value` names columns of X."""
    if value is None or type(value) is np.ndarray:
        return None
    if isinstance(value, str):
        return [value]
    is_list = isinstance(value, (list, tuple)) or type(value).__name__ == "Index"
    is_names = is_list and len(value) > 0 and all(isinstance(name, str) for name in value)
    return list(value) if is_names else None


def is_scalar(data: object) -> bool:
    return isinstance(data, Number) or getattr(data, "ndim", None) == 0


def _is_column(value: Any) -> bool:
    return (
        hasattr(value, "__len__")
        and not isinstance(value, (str, bytes))
        and getattr(value, "ndim", 1) > 0
    )


def is_record(data: Any) -> bool:
    return (
        isinstance(data, MAPPINGS)
        and not hasattr(data, "tocoo")
        and not (data and all(map(_is_column, data.values())))
    )


def as_record(data: Any, core: _core.Regressor) -> Any:
    """Turn a row of a pandas frame, whose labels are the model's features, into a dict."""
    if not (hasattr(data, "iloc") and data.ndim == 1 and core.is_named):
        return data
    names = core.feature_names
    is_row = (
        data.index.dtype.kind == "O" and data.name not in names and data.index.isin(names).any()
    )
    return data.to_dict() if is_row else data


def is_lazy(data: Any) -> bool:
    """Whether it gives its rows a batch at a time, or is a Dask collection."""
    if type(data) in (np.ndarray, dict, list):
        return False
    library = library_of(data)
    kinds = (cls.__name__ for cls in type(data).__mro__)
    if "GroupBy" in type(data).__name__:
        return False
    return (
        library == "dask"
        or isinstance(data, Iterator)
        or bool(library and any(k in _LAZY for k in kinds))
    )


def is_one_row(X: Any, core: _core.Regressor) -> bool:
    if is_record(X) or is_scalar(X):
        return True
    is_value = is_time(X) or (isinstance(X, str) and core.expects_categories)
    return is_value and core.features == 1
