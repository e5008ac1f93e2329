"""Turns the arguments of a method into tables whose rows and columns match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._rows import check_indexes
from gradfit._sources import open_source
from gradfit._tables import Source, Table, is_scalar
from gradfit._values import numeric_array

# Stands in for a model that has no columns to match.
_UNFITTED = _core.Regressor({})
# A longer list is labels, one for each row, and not a list of columns.
_MOST_PARTS = 8


class Arguments(NamedTuple):
    """As the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any = None


class Batch(NamedTuple):
    x: Table
    y: Table
    weights: Table | None
    groups: Sequence[Table] = ()
    splits: Sequence[Any] = ()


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


def _features(source: Table | Source, core: _core.Regressor, *others: Any, exact: bool) -> Table:
    """Take a frame's columns in the model's order, but for those that `others` name."""
    if isinstance(source, Table):
        return source
    chosen, labels = list(range(source.shape[1])), source.labels
    if labels is not None and (not source.flat or core.features == 1):
        if names := named_columns(*others):
            used = _core.positions_of(names, labels, "y")
            chosen = [j for j in chosen if j not in used]
        chosen = [chosen[i] for i in core.select_features([labels[j] for j in chosen], exact)]
    if not core.expects_categories:
        return source.table(chosen)
    return source.table(
        chosen, core.categories_among(len(chosen), labels and [labels[j] for j in chosen])
    )


def _companion(
    source: Table | Source, value: Any, argument: str, core: _core.Regressor, exact: bool
) -> Table:
    """Read y or the weights, which may be columns of X."""
    if (names := column_names(value)) is None:
        source = open_source(value, argument)
        if isinstance(source, Table):
            return source
        positions = list(range(source.shape[1]))
    elif isinstance(source, Table) or source.labels is None:
        raise InputTypeError(
            f"{argument} is {value!r:.60}, but only a frame's columns can be named; "
            f"pass X as a frame, or {argument} as numbers"
        )
    else:
        positions = _core.positions_of(names, source.labels, argument)
    if source.labels and (names or not source.flat or core.targets == 1):
        positions = [
            positions[i] for i in core.select_targets([source.labels[j] for j in positions], exact)
        ]
    table = source.table(positions, dense=True)
    table.flat = isinstance(value, str) if names else table.flat
    for place, j in enumerate(positions):
        if (kind := table.kind(place)) not in ("numbers", "empty"):
            remedy = (
                "divide it by a unit of time"
                if kind == "durations"
                else "convert it with pd.to_numeric or a cast"
            )
            raise InputTypeError(
                f"{source.describe(j)} holds {kind}, but {argument} must be numbers; {remedy}"
            )
    return table


def _weights(source: Table | Source, sample_weight: Any) -> Table | None:
    if sample_weight is None:
        return None
    if is_scalar(sample_weight):
        weight = numeric_array(sample_weight, "sample_weight").real
        sample_weight = np.broadcast_to(weight, source.shape[0])
    return _companion(source, sample_weight, "sample_weight", _UNFITTED, False)


def label_columns(value: Any, labels: Sequence[Any] | None = None) -> list[Any]:
    """Split `groups` or `by` into its parts, each a column's name or labels."""
    if value is None:
        return []
    if names := column_names(value):
        # Two strings are names unless they are the labels of two rows, and more are labels.
        if len(names) <= 2 if labels is None else set(names) <= set(labels) or len(names) == 1:
            return names if len(set(names)) == len(names) else [value]
        return [value]
    is_list = isinstance(value, (list, tuple)) and len(value) > 0
    parts = value if is_list and len(value) <= _MOST_PARTS else ()
    is_split = any(hasattr(part, "shape") or isinstance(part, list) for part in parts)
    return list(value) if is_split else [value]


def hidden_columns(parts: list[Any], core: _core.Regressor, labels: Sequence[Any]) -> list[str]:
    """Return the named columns that are no features, since `categorical` doesn't list them."""
    hidden = [part for part in parts if isinstance(part, str) and part not in core.categorical]
    if hidden and (positions := [j for j in core.categorical if isinstance(j, int)]):
        raise ValueError(
            f"categorical lists the position {positions[0]}, which is ambiguous, since {hidden[0]!r} "
            f"may or may not count among X's features; list names instead, from {list(labels)}"
        )
    return hidden


def open_labels(
    source: Table | Source, parts: list[Any], argument: str
) -> list[tuple[Source, int]]:
    """Return the source and the position of each column of labels."""
    columns = []
    for part in parts:
        own = source if isinstance(part, str) else open_source(part, argument, by_column=True)
        if isinstance(own, Table) or (isinstance(part, str) and own.labels is None):
            raise InputTypeError(
                f"{argument} is {part!r:.60}, but only a frame's columns can be named; "
                f"pass X as a frame, or {argument} as a label for each row"
            )
        named = _core.positions_of([part], own.labels or [], argument) if own is source else None
        columns += [(own, j) for j in named or range(own.shape[1])]
    return columns


def read_features(
    X: Any, core: _core.Regressor, sample_weight: Any = None
) -> tuple[Table, Table | None]:
    """Return X with the model's columns, and the weights."""
    x = source = open_source(X, "X", by_column=core.expects_categories)
    weights = None
    if sample_weight is not None:
        check_indexes({"X": X, "sample_weight": sample_weight})
        weights = _weights(source, sample_weight)
    if not isinstance(x, Table):
        x = _features(x, core, sample_weight, exact=False)
    if x.flat and core.features > 1:
        raise ValueError(
            f"X is 1-D, which means one feature, but the model has {core.features}. Reshape your "
            "data if it is a single row: X[None] for an array, frame.iloc[[i]] for a frame"
        )
    return x, weights


def read_batch(
    X: Any,
    y: Any,
    sample_weight: Any,
    core: _core.Regressor,
    *,
    exact: bool = False,
    groups: Any = None,
    argument: str = "groups",
) -> Batch:
    """Match the columns to any that `core` has. With `exact`, a frame may have no others."""
    source = open_source(X, "X", by_column=core.expects_categories)
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    if type(X) is not np.ndarray or sample_weight is not None:
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
    targets, weights = _companion(source, y, "y", core, exact), _weights(source, sample_weight)
    if groups is None:
        return Batch(_features(source, core, y, sample_weight, exact=exact), targets, weights)
    parts = label_columns(groups, source.labels)
    if len(parts) == 1 and len(names := column_names(groups) or []) == 2 != source.shape[0]:
        parts = names
    for part in parts:
        check_indexes({"X": X, argument: part})
    keys = [own.table([j], [0]) for own, j in open_labels(source, parts, argument)]
    hidden = hidden_columns(parts, core, source.labels or []) or None
    return Batch(
        _features(source, core, y, sample_weight, hidden, exact=exact), targets, weights, keys
    )
