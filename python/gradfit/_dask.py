"""Dask collections: a state for each partition and a tree of merges. No rows leave the workers."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from gradfit import _core
from gradfit._batches import Names, column_names, named_columns, read_batch
from gradfit._tables import Floats, is_scalar, library_of

_MERGES_AT_ONCE = 8


class _MisalignedError(ValueError):
    """Partitions of unknown length turned out not to pair up."""


def _whole_rows(data: Any) -> Any:
    """Join an array's blocks from side to side."""
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have 1 or 2 dimensions, got shape {data.shape}")
    return data.rechunk({1: -1}) if hasattr(data, "chunks") and data.ndim == 2 else data


def _partitions(data: Any) -> list[Any]:
    # Optimising X's graph and y's apart would make them read their common source twice.
    parts = _whole_rows(data).to_delayed(optimize_graph=False)
    return list(parts.ravel() if hasattr(data, "chunks") else parts)


def _column_names(data: Any, used: list[str]) -> Names:
    is_frame = library_of(data) == "dask" and data.ndim == 2 and hasattr(data, "columns")
    return [name for name in map(str, data.columns) if name not in used] if is_frame else None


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


def _gather(
    settings: dict[str, Any], names: tuple[Names, Names], number: int, X: Any, *others: Any
) -> bytes:
    for data in others:
        if hasattr(data, "shape") and np.ndim(data) and _row_count(data) != _row_count(X):
            raise _MisalignedError
    for argument, data in zip(("y", "sample_weight"), others, strict=True):
        if hasattr(X, "iloc") and hasattr(data, "iloc") and not X.index.equals(data.index):
            raise ValueError(
                f"the index of {argument} differs from X's in partition {number}; make it a column "
                "of X and name it"
            )
    core = _core.Regressor(settings)
    try:
        batch = read_batch(X, others[0], others[1], *names, exact=True)
        return (core.partial_fit(None, batch, None) or core).to_bytes("")
    except ValueError as error:
        raise type(error)(f"in partition {number}: {error}") from error


def _merge(*states: bytes) -> bytes:
    merged, *rest = (_core.Regressor.from_bytes(state)[0] for state in states)
    for core in rest:
        merged = merged.merge(core)
    return merged.to_bytes("")


def gather(
    settings: dict[str, Any], names: tuple[Names, Names], X: Any, y: Any, sample_weight: Any
) -> _core.Regressor:
    """Return a model, not yet solved, of all the rows."""
    used = named_columns(y, sample_weight)
    columns = (X.shape[1] if X.ndim == 2 else 1) - len(used)
    # States merge by position, so every partition must take its columns in one order.
    names = (names[0] or _column_names(X, used), names[1] or _column_names(y, []))
    for is_at_fault, fault in (
        (settings["solver"] == "sgd", 'solver="sgd"'),
        (settings["loss"] == "huber", 'loss="huber"'),
        (columns > _core.MOST_FEATURES, f"{columns} columns (above {_core.MOST_FEATURES})"),
    ):
        if is_at_fault:
            raise ValueError(
                f"a fit with {fault} needs many passes over the rows, and Dask data get one; "
                "change that, or call .compute() on the data if they fit in memory"
            )
    # Dask runs the partitions in parallel already.
    settings = {**settings, "n_jobs": settings["n_jobs"] or 1}
    parts = _partitions(X)

    def run(arrange: Callable[[Any, str], list[Any]]) -> _core.Regressor:
        others = [
            [data] * len(parts)
            if data is None or is_scalar(data) or column_names(data)
            else arrange(data, argument)
            for argument, data in (("y", y), ("sample_weight", sample_weight))
        ]
        task = dask.delayed(_gather)
        states = [
            task(settings, names, *row)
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


def predict(predict_rows: Callable[[Any], Floats], X: Any, tail: tuple[int, ...]) -> Any:
    """Return a lazy array whose shape is the rows and then `tail`."""
    import dask.array as da

    # The wrong columns should be refused now, and not when the result is computed.
    predict_rows(np.empty((0, *X.shape[1:])) if hasattr(X, "chunks") else X._meta)
    lengths: list[Any] = _known_lengths(X) or [np.nan] * _whole_rows(X).npartitions
    task = dask.delayed(predict_rows)
    blocks = zip(_partitions(X), lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(task(part), (rows, *tail), np.float64) for part, rows in blocks]
    )
