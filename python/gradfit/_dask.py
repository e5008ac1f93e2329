"""Dask collections: a state for each partition and a tree of merges. No rows leave the workers."""

import copy
import uuid
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from gradfit import _core
from gradfit._dask_graphs import (
    is_frame,
    is_from_pandas,
    may_be_sorted,
    narrowed,
    optimised,
    shuffles,
)
from gradfit._inputs import (
    Batch,
    Floats,
    column_names,
    hidden_columns,
    is_scalar,
    library_of,
    named_columns,
    parts_of,
    read_batch,
    without_stored_index,
)
from gradfit._inputs.batch import Arguments
from gradfit._inputs.versions import require

require("dask")

_MERGES_AT_ONCE = 8
_REMEDY = (
    "Keep X, y and the weights in one Dask frame from the start, and name the columns: "
    'fit(frame[["x", "y", "w"]], "y", "w")'
)
_SHUFFLED = (
    "the rows of X and {} can't be paired: a shuffle (as in sort_values, set_index or merge) may "
    f"order them differently each time, and they don't share one run of it. {_REMEDY}. Or call "
    "frame = frame.persist() after the shuffle, and take them all from that"
)


class _MisalignedError(ValueError):
    """Partitions turned out not to pair up."""


def _whole_rows(data: Any) -> Any:
    """Join an array's blocks from side to side."""
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have 1 or 2 dimensions, got shape {data.shape}")
    return data.rechunk({1: -1}) if hasattr(data, "chunks") and data.ndim == 2 else data


def _partitions(data: Any) -> list[Any]:
    # Frames are optimised already. Arrays, optimised apart, would read a common source twice.
    parts = _whole_rows(data).to_delayed(optimize_graph=False)
    return list(parts.ravel() if hasattr(data, "chunks") else parts)


def _row_count(part: Any) -> int:
    return int(np.shape(part)[0])


def _known_lengths(data: Any) -> list[int] | None:
    lengths: Any = data.chunks[0] if hasattr(data, "chunks") else [np.nan]
    return None if np.isnan(lengths).any() else list(lengths)


def _lengths(data: Any) -> list[int]:
    if known := _known_lengths(data):
        return known
    return list(dask.compute(*map(dask.delayed(_row_count), _partitions(data))))


def _rows(data: Any, start: int, stop: int) -> Any:
    return getattr(data, "iloc", data)[start:stop]


def _joined(parts: list[Any]) -> Any:
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts)
    return np.ma.concatenate(parts)  # type: ignore[no-untyped-call]


def _cut_like(x_lengths: list[int], data: Any, argument: str) -> list[Any]:
    """Cut `data` at the boundaries of X's partitions."""
    is_lazy = library_of(data) == "dask"
    lengths = _lengths(data) if is_lazy else [len(data)]
    if sum(lengths) != sum(x_lengths):
        raise ValueError(f"X has {sum(x_lengths)} rows but {argument} has {sum(lengths)}")
    x_edges, edges = ([0, *accumulate(counts)] for counts in (x_lengths, lengths))
    spans = list(pairwise(x_edges))
    if not is_lazy:
        return [dask.delayed(_rows(data, *span), traverse=False) for span in spans]
    parts, cut = _partitions(data), []
    for start, stop in spans:
        first = min(int(np.searchsorted(edges, start, "right")) - 1, len(parts) - 1)
        overlapping = range(first, max(int(np.searchsorted(edges, stop)), first + 1))
        pieces = [
            dask.delayed(_rows)(parts[i], max(start - edges[i], 0), stop - edges[i])
            for i in overlapping
        ]
        cut.append(dask.delayed(_joined)(pieces))
    return cut


def _has_rows(data: Any) -> bool:
    return not (data is None or is_scalar(data) or column_names(data))


def _ordered_by_index(X: Any, others: dict[str, Any]) -> dict[str, str]:
    """Refuse separate shuffles, but for frames sorted by their index. Return those, with rivals."""
    runs = {name: shuffles(data) for name, data in {"X": X, **others}.items()} if others else {}
    trusted = {}
    for argument, other in others.items():
        for name, data in (("X", X), (argument, other)):
            if runs[name] and runs["X"] != runs[argument]:
                if not (is_frame(data) and data.known_divisions):
                    raise ValueError(_SHUFFLED.format(argument))
                trusted[name] = argument
    return trusted


def _check_sorting(X: Any, others: dict[str, Any]) -> None:
    """Refuse rows that `from_pandas` sorted, beside others that have no labels to follow them."""

    def follows(data: Any, moved: Any) -> bool:
        if library_of(data) == "pandas" and hasattr(data, "iloc"):
            return is_frame(moved) or data.index.is_monotonic_increasing
        return is_frame(data) or is_from_pandas(data)

    for argument, other in others.items():
        for name, moved, data in (("X", X, other), (argument, other, X)):
            if may_be_sorted(moved) and not follows(data, moved):
                raise ValueError(
                    f"the rows of X and {argument} can't be paired: {name} comes from "
                    "dd.from_pandas, which sorts the rows by their index, and the other has no "
                    f"labels to follow. {_REMEDY}. Or give from_pandas sort=False, or a frame "
                    "after reset_index(drop=True)"
                )


def _check_pairs(number: int, by_index: dict[str, str], **parts: Any) -> None:
    X = parts["X"]
    for name, data in parts.items():
        # Rows that tie in the index stay in the order that the shuffle left them.
        if name in by_index:
            index = getattr(data, "index", data)
            if not (index.is_unique and index.is_monotonic_increasing):
                raise ValueError(_SHUFFLED.format(by_index[name]))
        if hasattr(data, "shape") and np.ndim(data) and _row_count(data) != _row_count(X):
            raise _MisalignedError(
                f"X and {name} differ in length in partition {number}. {_REMEDY}"
            )
        if hasattr(X, "iloc") and hasattr(data, "iloc") and not X.index.equals(data.index):
            raise _MisalignedError(
                f"the index of {name} differs from X's in partition {number}, so their rows may "
                f"not match. {_REMEDY}"
            )


def _visit(
    visit: Callable[[Any, Batch], Any],
    core: _core.Regressor,
    columns: list[Any],
    by_index: dict[str, str],
    number: int,
    parts: dict[str, Any],
) -> Any:
    _check_pairs(number, by_index, **parts)
    X, y, sample_weight, *groups = parts.values()
    if columns and list(X.columns) != columns and set(X.columns) == set(columns):
        X = X[columns]  # Files may hold their columns in different orders.
    try:
        return visit(core, read_batch(X, y, sample_weight, core, groups=groups or None))
    except ValueError as error:
        raise type(error)(f"in partition {number}: {error}") from error


def _state(core: _core.Regressor, batch: Batch) -> _core.Regressor:
    return core.partial_fit(None, batch, None) or core


def _merge_states(*states: _core.Regressor) -> _core.Regressor:
    return reduce(_core.Regressor.plus, states)


def _error_sums(
    error_pass: _core.ErrorPass, core: _core.Regressor, batch: Batch
) -> _core.ErrorSums:
    return core.error_sums(error_pass, batch)


def _merge_sums(first: _core.ErrorSums, *others: _core.ErrorSums) -> _core.ErrorSums:
    total = copy.copy(first)  # Dask may run a task again.
    for other in others:
        total.add(other)
    return total


def _labels(X: Any) -> list[Any]:
    return list(X.columns) if is_frame(X) and X.ndim == 2 else []


def gather(
    settings: dict[str, Any], earlier: _core.Regressor, arguments: Arguments
) -> _core.Regressor:
    """Return a model, not yet solved, of all the rows. Their columns must suit `earlier`."""
    X, labels = arguments.X, _labels(arguments.X)
    used = named_columns(arguments.y, arguments.sample_weight)
    used += hidden_columns(parts_of(arguments.groups), earlier, labels)
    columns = (X.shape[1] if X.ndim == 2 else 1) - len(used)
    if columns > _core.MOST_FEATURES:
        raise ValueError(
            f"a fit with {columns} columns (above {_core.MOST_FEATURES}) needs many passes over "
            "the rows, and Dask data get one; use fewer, or call .compute() if they fit in memory"
        )
    if features := [label for label in without_stored_index(labels) if str(label) not in used]:
        features = [features[j] for j in earlier.select_features(features, True)]
        # A category that the model has may hold only numbers in these rows.
        known = earlier.categories_among(len(features), features)
        settings = {**settings, "categorical": [str(features[j]) for j in known]}
    # Dask runs the partitions in parallel already.
    core = _core.Regressor({**settings, "n_jobs": settings["n_jobs"] or 1})
    state: _core.Regressor = _reduce(core, arguments, _state, _merge_states)
    return state


def error_sums(
    core: _core.Regressor, error_pass: _core.ErrorPass, arguments: Arguments
) -> _core.ErrorSums:
    sums: _core.ErrorSums = _reduce(core, arguments, partial(_error_sums, error_pass), _merge_sums)
    return sums


def _reduce(
    core: _core.Regressor,
    given: Arguments,
    visit: Callable[[Any, Batch], Any],
    merge: Callable[..., Any],
) -> Any:
    """Visit the batch of each partition, and merge the results in order."""
    labels, groups = _labels(given.X), parts_of(given.groups)
    X, *others = optimised(given.X, given.y, given.sample_weight, *groups)
    names = ["y", "sample_weight", *(f"groups[{i}]" for i in range(len(groups)))]
    arguments = dict(zip(names, others, strict=True))
    by_index = _ordered_by_index(X, {k: data for k, data in arguments.items() if _has_rows(data)})
    if not by_index:
        as_given = dict(zip(names, (given.y, given.sample_weight, *groups), strict=True))
        _check_sorting(given.X, {k: data for k, data in as_given.items() if _has_rows(data)})
    parts, shared = _partitions(X), dask.delayed(core, name=f"gradfit-{uuid.uuid4().hex}")

    def run(arrange: Callable[[Any, str], list[Any]]) -> Any:
        columns = {"X": parts} | {
            argument: arrange(data, argument) if _has_rows(data) else [data] * len(parts)
            for argument, data in arguments.items()
        }
        task = dask.delayed(_visit)
        results = [
            task(visit, shared, labels, by_index, number, dict(zip(columns, row, strict=True)))
            for number, row in enumerate(zip(*columns.values(), strict=True))
        ]
        while len(results) > 1:
            starts = range(0, len(results), _MERGES_AT_ONCE)
            results = [dask.delayed(merge)(*results[i : i + _MERGES_AT_ONCE]) for i in starts]
        return results[0].compute()

    def paired(data: Any, argument: str) -> list[Any]:
        """Take unknown lengths on trust where the partitions are as many, to keep to one pass."""
        is_unknown = library_of(data) == "dask" and not (_known_lengths(X) and _known_lengths(data))
        if is_unknown and len(own := _partitions(data)) == len(parts):
            return own
        return _cut_like(_lengths(X), data, argument)

    try:
        return run(paired)
    except _MisalignedError:
        return run(lambda data, argument: _cut_like(_lengths(X), data, argument))


def _labelled(predict_rows: Callable[[Any], Floats], targets: list[str], rows: Any) -> Any:
    import pandas as pd

    index, predicted = getattr(rows, "index", rows), predict_rows(rows)
    if predicted.ndim == 1:
        return pd.Series(predicted, index, name=targets[0])
    return pd.DataFrame(predicted, index, targets)


def predict(
    predict_rows: Callable[[Any], Floats], core: _core.Regressor, X: Any, tail: tuple[int, ...]
) -> Any:
    """Return lazy predictions, each of shape `tail`. Those for a frame have its index."""
    import dask.array as da

    # The wrong columns should be refused now, and not when the result is computed.
    predict_rows(np.empty((0, *X.shape[1:])) if hasattr(X, "chunks") else X._meta)
    if labels := without_stored_index(_labels(X)):
        X = narrowed(X, [labels[j] for j in sorted(core.select_features(labels, False))])
    if is_frame(X):
        label = partial(_labelled, predict_rows, core.target_names)
        return X.map_partitions(label, meta=label(X._meta), enforce_metadata=False)
    parts = _partitions(X)
    lengths: list[Any] = _known_lengths(X) or [np.nan] * len(parts)
    task = dask.delayed(predict_rows)
    blocks = zip(parts, lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(task(part), (rows, *tail), np.float64) for part, rows in blocks]
    )
