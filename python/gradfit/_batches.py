"""Turns the arguments of a method into tables whose rows and columns match."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError, listing
from gradfit._tables import Table, array_table, is_scalar, library_of, numeric_array, sparse_table

if TYPE_CHECKING:
    from gradfit._frames import Frame

Names = Sequence[str] | None


class Batch(NamedTuple):
    x: Table
    y: Table
    weights: Table | None


def _open(data: Any, argument: str) -> "Table | Frame":
    if type(data) is np.ndarray:
        return array_table(data, argument)
    if isinstance(data, Table):
        return data
    library = library_of(data)
    if library == "dask":
        raise InputTypeError(
            f"{argument} is a Dask collection, which only fit, partial_fit and predict take, "
            "with X one too; call .compute() on it if it fits in memory"
        )
    if library == "scipy" and hasattr(data, "tocoo"):
        if argument != "X":
            raise InputTypeError(f"{argument} must be dense, not sparse; pass {argument}.toarray()")
        return sparse_table(data)
    if library in ("pandas", "polars", "pyarrow", "narwhals"):
        from gradfit._frames import Frame

        return Frame(data, argument)
    return array_table(data, argument)


def check_names(expected: Sequence[str], given: Sequence[str], owner: str, *, exact: bool) -> None:
    known, present = set(expected), set(given)
    faults = []
    if missing := [name for name in expected if name not in present]:
        faults.append(f"is missing the column(s) {listing(missing)}")
    if exact and (extra := [name for name in given if name not in known]):
        faults.append(f"has the new column(s) {listing(extra)}")
    if faults:
        raise ValueError(
            f"{owner} {' and '.join(faults)}. Give it the model's columns: {listing(expected)} "
            "(for dummies, fix the categories before encoding each part)"
        )


def _select(
    source: "Table | Frame", expected: Names, *, exact: bool = False, used: Sequence[str] = ()
) -> Table:
    """Take a frame's columns in the model's order, if both have names."""
    if isinstance(source, Table):
        return source
    names = [name for name in source.names if name not in used]
    if expected is not None and (not source.flat or (source.is_named and len(expected) == 1)):
        check_names(expected, names, source.argument, exact=exact)
        return source.table(expected)
    return source.table(names)


def column_names(value: Any) -> list[str] | None:
    """Return the names, if `value` names columns of X."""
    if isinstance(value, str):
        return [value]
    is_list = isinstance(value, (list, tuple)) or type(value).__name__ == "Index"
    is_names = is_list and len(value) > 0 and all(isinstance(name, str) for name in value)
    return list(value) if is_names else None


def named_columns(*arguments: Any) -> list[str]:
    """Return the columns of X that other arguments name, and that so are no features."""
    return [name for argument in arguments for name in column_names(argument) or ()]


def _named(source: "Table | Frame", value: Any, argument: str) -> Table | None:
    if (names := column_names(value)) is None:
        return None
    if isinstance(source, Table):
        raise InputTypeError(
            f"{argument} is {value!r:.60}, but only a frame's columns can be named; "
            f"pass X as a frame, or {argument} as numbers"
        )
    if missing := [name for name in names if name not in source.names]:
        raise ValueError(
            f"{argument} names {listing(missing)}, but X's columns are {listing(source.names)}"
        )
    try:
        return source.table(names, flat=isinstance(value, str))
    except InputTypeError as error:
        # The frame's own advice, to drop the column or make dummies of it, is for features.
        raise InputTypeError(
            f"{argument} names {listing(names)}, which must hold numbers; convert with "
            "pd.to_numeric or a cast, or name another column"
        ) from error


def _weights(source: "Table | Frame", sample_weight: Any, rows: int) -> Table | None:
    if sample_weight is None:
        return None
    if is_scalar(sample_weight):
        sample_weight = np.broadcast_to(numeric_array(sample_weight, "sample_weight"), rows)
    named = _named(source, sample_weight, "sample_weight")
    return named or _select(_open(sample_weight, "sample_weight"), None)


def _same_labels(a: Any, b: Any) -> bool:
    return bool(a.nlevels == b.nlevels and a.isin(b).all() and b.isin(a).all())


def _check_indexes(**arguments: Any) -> None:
    """Rows are paired by position, which pandas users expect only if the labels agree."""
    labelled = [(name, data.index) for name, data in arguments.items() if hasattr(data, "iloc")]
    for (first, ours), (second, theirs) in combinations(labelled, 2):
        is_rival = len(ours) == len(theirs) and not ours.equals(theirs)
        if is_rival and _same_labels(ours, theirs):
            raise ValueError(
                f"the index of {second} has the labels of {first}'s index in another order. Pair "
                f"rows by label with {second}.loc[{first}.index], or by position with "
                f"{second}.to_numpy()"
            )


def read_features(
    X: Any, core: _core.Regressor, sample_weight: Any = None
) -> tuple[Table, Table | None]:
    """Return X with the model's columns, and the weights."""
    x = source = _open(X, "X")
    if not isinstance(x, Table):
        x = _select(x, core.feature_names, used=named_columns(sample_weight))
    if x.flat and core.features > 1:
        raise ValueError(
            f"X is 1-D, which means one feature, but the model has {core.features}. Reshape your "
            "data if it is a single row: X[None] for an array, frame.iloc[[i]] for a frame"
        )
    if sample_weight is None:
        return x, None
    _check_indexes(X=X, sample_weight=sample_weight)
    return x, _weights(source, sample_weight, x.shape[0])


def read_batch(
    X: Any,
    y: Any,
    sample_weight: Any,
    names: Names = None,
    target_names: Names = None,
    *,
    exact: bool = False,
) -> Batch:
    """With `exact`, a frame may have no columns but the model's."""
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    source = _open(X, "X")
    if type(X) is not np.ndarray or sample_weight is not None:
        _check_indexes(X=X, y=y, sample_weight=sample_weight)
    y_names = column_names(y)
    used = named_columns(y, sample_weight)
    # A single target can be scored whatever it is called.
    expected = target_names if target_names and (exact or len(target_names) > 1) else None
    if expected and y_names:
        check_names(expected, y_names, "y", exact=True)
        y = y if isinstance(y, str) else expected
    targets = _named(source, y, "y") or _select(_open(y, "y"), expected, exact=True)
    x = _select(source, names, exact=exact, used=used)
    return Batch(x, targets, _weights(source, sample_weight, x.shape[0]))
