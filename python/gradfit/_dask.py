"""Dask collections: a state for each partition and a tree of merges. No rows leave the workers."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from gradfit import _core
from gradfit._batches import column_names, named_columns, read_batch
from gradfit._dask_graphs import is_frame, narrowed, optimised, shuffles
from gradfit._tables import Floats, is_scalar, library_of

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


def _gather(
    settings: dict[str, Any], columns: list[Any], by_index: dict[str, str], number: int, *parts: Any
) -> bytes:
    X, y, sample_weight = parts
    _check_pairs(number, by_index, X=X, y=y, sample_weight=sample_weight)
    if columns and list(X.columns) != columns and set(X.columns) == set(columns):
        X = X[columns]  # Files may hold their columns in different orders.
    core = _core.Regressor(settings)
    try:
        return (
            core.partial_fit(None, read_batch(X, y, sample_weight, core), None) or core
        ).to_bytes("")
    except ValueError as error:
        raise type(error)(f"in partition {number}: {error}") from error


def _merge(*states: bytes) -> bytes:
    cores = (_core.Regressor.from_bytes(state)[0] for state in states)
    return reduce(_core.Regressor.absorb, cores).to_bytes("")


def _labels(X: Any) -> list[Any]:
    return list(X.columns) if is_frame(X) and X.ndim == 2 else []


def gather(
    settings: dict[str, Any], earlier: _core.Regressor, X: Any, y: Any, sample_weight: Any
) -> _core.Regressor:
    """Return a model, not yet solved, of all the rows. Their columns must suit `earlier`."""
    used, labels = named_columns(y, sample_weight), _labels(X)
    columns = (X.shape[1] if X.ndim == 2 else 1) - len(used)
    if columns > _core.MOST_FEATURES:
        raise ValueError(
            f"a fit with {columns} columns (above {_core.MOST_FEATURES}) needs many passes over "
            "the rows, and Dask data get one; use fewer, or call .compute() if they fit in memory"
        )
    if features := [label for label in labels if str(label) not in used]:
        features = [features[j] for j in earlier.select_features(features, True)]
        # A category that the model has may hold only numbers in these rows.
        known = earlier.categories_among(len(features), features)
        settings = {**settings, "categorical": [str(features[j]) for j in known]}
    # Dask runs the partitions in parallel already.
    settings = {**settings, "n_jobs": settings["n_jobs"] or 1}
    X, y, sample_weight = optimised(X, y, sample_weight)
    arguments = {"y": y, "sample_weight": sample_weight}
    by_index = _ordered_by_index(X, {k: data for k, data in arguments.items() if _has_rows(data)})
    parts = _partitions(X)

    def run(arrange: Callable[[Any, str], list[Any]]) -> _core.Regressor:
        others = [
            arrange(data, argument) if _has_rows(data) else [data] * len(parts)
            for argument, data in arguments.items()
        ]
        task = dask.delayed(_gather)
        states = [
            task(settings, labels, by_index, *row)
            for row in zip(range(len(parts)), parts, *others, strict=True)
        ]
        while len(states) > 1:
            groups = (
                states[i : i + _MERGES_AT_ONCE] for i in range(0, len(states), _MERGES_AT_ONCE)
            )
            states = [dask.delayed(_merge)(*group) for group in groups]
        return _core.Regressor.from_bytes(states[0].compute())[0]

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


def predict(
    predict_rows: Callable[[Any], Floats], core: _core.Regressor, X: Any, tail: tuple[int, ...]
) -> Any:
    """Return a lazy array whose shape is the rows and then `tail`."""
    import dask.array as da

    # The wrong columns should be refused now, and not when the result is computed.
    predict_rows(np.empty((0, *X.shape[1:])) if hasattr(X, "chunks") else X._meta)
    if labels := _labels(X):
        X = narrowed(X, [labels[j] for j in sorted(core.select_features(labels, False))])
    else:
        (X,) = optimised(X)
    parts = _partitions(X)
    lengths: list[Any] = _known_lengths(X) or [np.nan] * len(parts)
    task = dask.delayed(predict_rows)
    blocks = zip(parts, lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(task(part), (rows, *tail), np.float64) for part, rows in blocks]
    )
