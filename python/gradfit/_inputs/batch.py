"""Turns the arguments of a method into tables whose rows and columns match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.arrays import numeric_array, remedy_for_words
from gradfit._inputs.containers import column_names, is_scalar
from gradfit._inputs.formulas import formula_for, read_left, read_right
from gradfit._inputs.groups import Labels, hidden_columns, open_labels, parts_of, read_times
from gradfit._inputs.indexes import check_indexes
from gradfit._inputs.sources import Records, open_source
from gradfit._inputs.table import Source, Table
from gradfit._inputs.times import as_dated_levels, match_fields

# Stands in for a model that has no columns to match.
_UNFITTED = _core.Regressor({})


class Batch(NamedTuple):
    x: Table
    y: Table
    weights: Table | None
    groups: Sequence[Table] = ()
    # Where `groups` came from, which still has their values as they were given.
    group_columns: Sequence[Labels] = ()
    dates: Table | None = None
    splits: Sequence[Any] = ()
    # With one, x holds the inputs of its right side, and y those of any left side.
    formula: _core.Formula | None = None


def named_columns(*arguments: Any) -> list[str]:
    """Return the columns of X that other arguments name, and that so are no features."""
    return [name for argument in arguments for name in column_names(argument) or ()]


def _features(source: Table | Source, core: _core.Regressor, *others: Any, exact: bool) -> Table:
    """Take a frame's columns in the model's order, but for those that `others` name."""
    if isinstance(source, Table):
        return source
    chosen = list(range(source.shape[1]))
    labels = source.labels
    if labels is not None and (not source.flat or core.features == 1):
        if names := named_columns(*others):
            used = _core.positions_of(names, labels, "y")
            chosen = [j for j in chosen if j not in used]
        chosen = [chosen[i] for i in core.select_features([labels[j] for j in chosen], exact)]
    if not core.expects_categories:
        return match_fields(source.table(chosen, dense=core.fills_gaps), core, exact)
    categories = core.categories_among(len(chosen), labels and [labels[j] for j in chosen])
    return match_fields(source.table(chosen, categories, dense=core.fills_gaps), core, exact)


def _companion(
    source: Table | Source, value: Any, argument: str, core: _core.Regressor, exact: bool
) -> Table:
    """Read y or the weights, which may be columns of X."""
    names = column_names(value)
    if names and len(set(names)) < len(names) == source.shape[0]:
        names = None  # A word for each row, and no list of columns.
    if names is None:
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
            field = table.fields and table.fields[place]
            remedy = remedy_for_words(field.levels if field else ()) or (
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


def read_features(
    X: Any, core: _core.Regressor, sample_weight: Any = None, missing: str = "raise"
) -> tuple[Table, Table | None]:
    """Return X with the model's columns, and the weights."""
    if type(X) is list and not X and core.is_named:
        X = dict.fromkeys(core.feature_names, ())  # No records.
    x = source = open_source(X, "X", by_column=core.expects_categories)
    weights = None
    if sample_weight is not None:
        check_indexes({"X": X, "sample_weight": sample_weight})
        weights = _weights(source, sample_weight)
    if not isinstance(x, Table):
        x.needs_order = False
        if missing != "raise" and isinstance(x, Records) and core.is_named:
            x.expect(core.feature_names)
        formula = core.formula
        if formula is None:
            x = _features(x, core, sample_weight, exact=False)
        else:
            x = read_right(x, formula, core)
    if x.flat and core.features > 1:
        raise ValueError(
            f"X is 1-D, which means one feature, but the model has {core.features}. Reshape your "
            "data if it is a single row: X[None] for an array, frame.iloc[[i]] for a frame"
        )
    return x, weights


def _targets(source: Table | Source, y: Any, core: _core.Regressor, exact: bool) -> Table:
    if y is None:
        raise ValueError("Regressor requires y to be passed, but the target y is None")
    return _companion(source, y, "y", _UNFITTED if core.lists_quantiles else core, exact)


def _read_rows(
    source: Table | Source,
    y: Any,
    sample_weight: Any,
    core: _core.Regressor,
    hidden: list[str],
    exact: bool,
) -> Batch:
    """Read X, y and the weights. The `hidden` columns are no features, unless a formula says so."""
    if core.formula_text is None:
        targets = _targets(source, y, core, exact)
        weights = _weights(source, sample_weight)
        x = _features(source, core, y, sample_weight, hidden, exact=exact)
        return Batch(x, targets, weights)
    formula = formula_for(core, source.labels, named_columns(y, sample_weight, hidden))
    targets = read_left(source, formula, y) or _targets(source, y, core, exact)
    weights = _weights(source, sample_weight)
    x = read_right(source, formula, core, learns=exact or not core.features)
    return Batch(x, targets, weights, formula=formula)


def read_batch(
    X: Any,
    y: Any,
    sample_weight: Any,
    core: _core.Regressor,
    *,
    exact: bool = False,
    groups: Any = None,
    on: Any = None,
) -> Batch:
    """Match the columns to any that `core` has. With `exact`, a frame may have no others."""
    source = open_source(X, "X", by_column=core.expects_categories)
    # A fitted core that only scores may have an `n_jobs` that was changed since.
    if isinstance(source, Source) and (exact or not core.features):
        source.n_jobs = core.n_jobs
    has_labels = groups is not None or on is not None
    if type(X) is not np.ndarray or sample_weight is not None or has_labels:
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "groups": groups, "on": on})
    if not has_labels:
        return _read_rows(source, y, sample_weight, core, [], exact)
    parts = parts_of(groups, source)
    columns = open_labels(source, parts, "groups")
    keys = [column.table() for column in columns]
    on = parts_of(on, source)
    times = read_times(source, on)
    hidden = hidden_columns(parts + on, core, source.labels or [])
    batch = _read_rows(source, y, sample_weight, core, hidden, exact)
    return batch._replace(groups=keys, group_columns=columns, dates=times)


def read_keyed_batch(
    X: Any, y: Any, sample_weight: Any, core: _core.Regressor, *, by: Any, on: Any = None
) -> Batch:
    """Read the rows of many fits, with `by` as the groups and `on` as the dates."""
    source = open_source(X, "X", by_column=core.expects_categories)
    check_indexes({"X": X, "y": y, "sample_weight": sample_weight, "by": by, "on": on})
    by = parts_of(by, source)
    on = parts_of(on, source)
    columns = open_labels(source, by, "by")
    times = read_times(source, on)
    named = [part for part in by + on if isinstance(part, str)]
    hidden_columns(named, core, source.labels or [])  # Refuses ambiguous positions.
    if core.formula_text is None:
        # A key that `categorical` lists is constant in its group, so it is no feature even then.
        listed = [own for own in core.categorical if own not in named]
        core = _core.Regressor({"categorical": listed})
    batch = _read_rows(source, y, sample_weight, core, named, exact=False)
    keys = [column.table() for column in columns]
    return batch._replace(groups=keys, group_columns=columns, dates=times)


def read_keys(X: Any, by: Any, known: list[NDArray[Any]]) -> tuple[list[Table], list[Table]]:
    """Return the columns of `by`, with labels named as among the `known` keys, and those keys."""
    source = open_source(X, "X")
    check_indexes({"X": X, "by": by})
    given = [column.table() for column in open_labels(source, parts_of(by, source), "by")]
    keys = [Source(values, "by").table([0], [0]) for values in known]
    for ours, theirs in zip(given, keys, strict=False):
        if ours.fields and ours.fields[0] and theirs.fields and theirs.fields[0]:
            field = (
                as_dated_levels(ours.fields[0]) if theirs.fields[0].has_dates else ours.fields[0]
            )
            ours.fields = [field.named_as(theirs.fields[0])]
    return given, keys
