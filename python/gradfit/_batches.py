"""Turns the arguments of a method into tables whose rows and columns match."""

from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._sparse import matrix_table
from gradfit._tables import Table, array_table, is_scalar, library_of, numeric_array

if TYPE_CHECKING:
    from gradfit._frames import Frame

# Stands in for a model that has no columns yet to match.
UNFITTED = _core.Regressor({})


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
        return matrix_table(data)
    if library in ("pandas", "polars", "pyarrow", "narwhals"):
        from gradfit._frames import Frame

        return Frame(data, argument)
    return array_table(data, argument)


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


def _features(source: "Table | Frame", core: _core.Regressor, *others: Any, exact: bool) -> Table:
    """Take a frame's columns in the model's order, but for those that `others` name."""
    if isinstance(source, Table):
        return source
    if source.flat and (core.features != 1 or source.labels[0] in (None, "")):
        return source.table([0])
    used = _core.positions_of(named_columns(*others), source.labels, "y")
    free = [j for j in range(len(source.labels)) if j not in used]
    chosen = core.select_features([source.labels[j] for j in free], exact)
    return source.table([free[place] for place in chosen])


def _companion(
    source: "Table | Frame", value: Any, argument: str, core: _core.Regressor, exact: bool
) -> Table:
    """Read y or the weights, which may be columns of X."""
    if (names := column_names(value)) is None:
        own = _open(value, argument)
        if isinstance(own, Table):
            return own
        is_nameless = own.flat and (core.targets != 1 or own.labels[0] in (None, ""))
        return own.table([0] if is_nameless else core.select_targets(own.labels, exact))
    if isinstance(source, Table):
        raise InputTypeError(
            f"{argument} is {value!r:.60}, but only a frame's columns can be named; "
            f"pass X as a frame, or {argument} as numbers"
        )
    positions = _core.positions_of(names, source.labels, argument)
    order = core.select_targets([source.labels[j] for j in positions], exact)
    try:
        return source.table([positions[j] for j in order], flat=isinstance(value, str), dense=True)
    except InputTypeError as error:
        # The frame's own advice, to drop the column or make dummies of it, is for features.
        raise InputTypeError(
            f"{argument} names {value!r}, which must hold numbers; convert with "
            "pd.to_numeric or a cast, or name another column"
        ) from error


def _weights(source: "Table | Frame", sample_weight: Any) -> Table | None:
    if sample_weight is None:
        return None
    if is_scalar(sample_weight):
        weight = numeric_array(sample_weight, "sample_weight").real
        sample_weight = np.broadcast_to(weight, source.shape[0])
    return _companion(source, sample_weight, "sample_weight", UNFITTED, False)


def _is_default(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _disagree(ours: Any, theirs: Any) -> bool:
    """Whether two pandas indexes hold some label at different positions."""
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    shared, shared_back = ours.isin(theirs), theirs.isin(ours)
    # A scaler or `reset_index` numbers the rows anew, and such numbers say nothing of other labels.
    is_renumbered = any(_is_default(index) for index in (ours, theirs))
    if is_renumbered and not (shared.all() and shared_back.all()):
        return False
    return not (np.array_equal(shared, shared_back) and list(ours[shared]) == list(theirs[shared]))


def _check_indexes(**arguments: Any) -> None:
    """Rows are paired by position, which pandas users expect only if the labels agree."""
    labelled = [(name, data.index) for name, data in arguments.items() if hasattr(data, "iloc")]
    for (first, ours), (second, theirs) in combinations(labelled, 2):
        if _disagree(ours, theirs):
            by_label = (
                f'{first}, {second} = {first}.align({second}, join="inner", axis=0)'
                if ours.is_unique and theirs.is_unique
                else "one frame that holds both, filtered and sorted as a whole"
            )
            raise ValueError(
                f"the index of {second} has some of {first}'s labels at other positions, so rows "
                f"would be mismatched. Pair them by position, as for a deliberate lag, with "
                f"{second}.to_numpy(), or by label with: {by_label}"
            )


def read_features(
    X: Any, core: _core.Regressor, sample_weight: Any = None
) -> tuple[Table, Table | None]:
    """Return X with the model's columns, and the weights."""
    source, weights = _open(X, "X"), None
    if sample_weight is not None:
        _check_indexes(X=X, sample_weight=sample_weight)
        weights = _weights(source, sample_weight)
    x = _features(source, core, sample_weight, exact=False)
    if x.flat and core.features > 1:
        raise ValueError(
            f"X is 1-D, which means one feature, but the model has {core.features}. Reshape your "
            "data if it is a single row: X[None] for an array, frame.iloc[[i]] for a frame"
        )
    return x, weights


def read_batch(
    X: Any, y: Any, sample_weight: Any, core: _core.Regressor | None = None, *, exact: bool = False
) -> Batch:
    """Match the columns to those of `core`. With `exact`, a frame may have no others."""
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    source, core = _open(X, "X"), core or UNFITTED
    if type(X) is not np.ndarray or sample_weight is not None:
        _check_indexes(X=X, y=y, sample_weight=sample_weight)
    targets, weights = _companion(source, y, "y", core, exact), _weights(source, sample_weight)
    return Batch(_features(source, core, y, sample_weight, exact=exact), targets, weights)
