"""Pairs the rows of X with those of the other arguments, partition by partition."""

from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np

from gradfit._inputs import column_names, is_scalar, library_of, parts_of
from gradfit._passes.graphs import is_frame, is_from_pandas, may_be_sorted, optimised, shuffles
from gradfit._passes.kinds import Arguments

_REMEDY = (
    "Keep X, y and the weights in one Dask frame from the start, and name the columns: "
    'fit(frame[["x", "y", "w"]], "y", "w")'
)
_SHUFFLED = (
    "the rows of X and {} can't be paired: a shuffle (as in sort_values, set_index or merge) may "
    f"order them differently each time, and they don't share one run of it. {_REMEDY}. Or call "
    "frame = frame.persist() after the shuffle, and take them all from that"
)


class MisalignedError(ValueError):
    """Partitions turned out not to pair up."""


def _whole_rows(data: Any) -> Any:
    """Join an array's blocks from side to side."""
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have 1 or 2 dimensions, got shape {data.shape}")
    return data.rechunk({1: -1}) if hasattr(data, "chunks") and data.ndim == 2 else data


def partitions(data: Any) -> list[Any]:
    # Frames are optimised already. Arrays, optimised apart, would read a common source twice.
    parts = _whole_rows(data).to_delayed(optimize_graph=False)
    return list(parts.ravel() if hasattr(data, "chunks") else parts)


def _row_count(part: Any) -> int:
    return int(np.shape(part)[0])


def known_lengths(data: Any) -> list[int] | None:
    lengths: Any = data.chunks[0] if hasattr(data, "chunks") else [np.nan]
    return None if np.isnan(lengths).any() else list(lengths)


def _lengths(data: Any) -> list[int]:
    if known := known_lengths(data):
        return known
    return list(dask.compute(*map(dask.delayed(_row_count), partitions(data))))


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
    parts = partitions(data)
    cut = []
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


def _with_rows(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: data for name, data in arguments.items() if _has_rows(data)}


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


def check_pairs(number: int, by_index: dict[str, str], parts: dict[str, Any]) -> None:
    X = parts["X"]
    for name, data in parts.items():
        # Rows that tie in the index stay in the order that the shuffle left them.
        if name in by_index:
            index = getattr(data, "index", data)
            if not (index.is_unique and index.is_monotonic_increasing):
                raise ValueError(_SHUFFLED.format(by_index[name]))
        if hasattr(data, "shape") and np.ndim(data) and _row_count(data) != _row_count(X):
            raise MisalignedError(f"X and {name} differ in length in partition {number}. {_REMEDY}")
        if hasattr(X, "iloc") and hasattr(data, "iloc") and not X.index.equals(data.index):
            raise MisalignedError(
                f"the index of {name} differs from X's in partition {number}, so their rows may "
                f"not match. {_REMEDY}"
            )


class Pairing:
    """The arguments of a Dask fit, each of which can be cut as X is."""

    def __init__(self, given: Arguments) -> None:
        others = {"y": given.y, "sample_weight": given.sample_weight, "on": given.on}
        others |= {f"groups[{i}]": part for i, part in enumerate(parts_of(given.groups))}
        self._X, *plans = optimised(given.X, *others.values())
        self._others = dict(zip(others, plans, strict=True))
        self.by_index = _ordered_by_index(self._X, _with_rows(self._others))
        if not self.by_index:
            _check_sorting(given.X, _with_rows(others))
        self._parts = partitions(self._X)

    def cut(self, *, on_trust: bool) -> list[dict[str, Any]]:
        """Return each partition's arguments. `on_trust` spares a pass to count unknown lengths."""
        columns = {"X": self._parts}
        for argument, data in self._others.items():
            columns[argument] = self._cut(data, argument, on_trust)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _cut(self, data: Any, argument: str, on_trust: bool) -> list[Any]:
        if not _has_rows(data):
            return [data] * len(self._parts)
        is_unknown = library_of(data) == "dask" and not (
            known_lengths(self._X) and known_lengths(data)
        )
        if on_trust and is_unknown and len(own := partitions(data)) == len(self._parts):
            return own
        return _cut_like(_lengths(self._X), data, argument)
