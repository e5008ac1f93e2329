"""Reads `groups`, `by` and `on`: labels, the names of columns, or several of either."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.containers import MOST_PARTS, column_names, is_scalar
from gradfit._inputs.sources import open_source
from gradfit._inputs.table import Source, Table

_TIMES = ("numbers", "dates", "durations", "empty")


class Labels(NamedTuple):
    """One column of a source."""

    source: Source
    position: int

    def table(self) -> Table:
        return self.source.table([self.position], [0])

    def name(self) -> Any:
        return self.source.labels[self.position] if self.source.labels else None

    def values_at(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        return self.source.values_at(self.position, rows)


def parts_of(value: Any, source: Table | Source | None = None) -> list[Any]:
    """Split the argument into its parts, each a column's name or labels."""
    if value is None:
        return []
    if names := column_names(value):
        # Strings are labels if there is one for each row, unless they are just X's column names.
        are_columns = len(set(names) & set(getattr(source, "labels", None) or ())) == len(names)
        is_per_row = source is not None and len(names) == source.shape[0]
        are_labels = not are_columns and (is_per_row or len(names) > MOST_PARTS)
        return [value] if are_labels and not isinstance(value, str) else names
    is_short = isinstance(value, (list, tuple)) and len(value) <= MOST_PARTS
    is_split = is_short and any(
        isinstance(part, list) or getattr(part, "shape", ()) for part in value
    )
    return list(value) if is_split else [value]


def hidden_columns(parts: list[Any], core: _core.Regressor, labels: Sequence[Any]) -> list[str]:
    """Return the named columns that are no features, since `categorical` doesn't list them."""
    hidden = [part for part in parts if isinstance(part, str) and part not in core.categorical]
    if hidden and (positions := [j for j in core.categorical if isinstance(j, int)]):
        raise ValueError(
            f"categorical lists the position {positions[0]}, which is ambiguous, since "
            f"{hidden[0]!r} may or may not count among X's features; list names, from {labels}"
        )
    return hidden


def open_labels(source: Table | Source, parts: list[Any], argument: str) -> list[Labels]:
    columns = []
    for part in parts:
        if is_scalar(part):
            raise InputTypeError(
                f"{argument} is {part!r}; pass a column's name, or a value for each row"
            )
        own = source if isinstance(part, str) else open_source(part, argument, by_column=True)
        if isinstance(own, Table) or (own is source and own.labels is None):
            raise InputTypeError(
                f"{argument} is {part!r:.60}, but only a frame's columns can be named; "
                f"pass X as a frame, or {argument} as a value for each row"
            )
        if own.shape[0] != source.shape[0]:
            raise ValueError(
                f"X has {source.shape[0]} rows but {argument} has {own.shape[0]}; "
                f"give one entry of {argument} per row"
            )
        named = _core.positions_of([part], own.labels or [], argument) if own is source else None
        columns += [Labels(own, j) for j in named or range(own.shape[1])]
    return columns


def read_times(source: Table | Source, parts: list[Any]) -> Table | None:
    """Read `on`, as numbers, dates or durations."""
    if not parts:
        return None
    column, *others = open_labels(source, parts, "on")
    if others:
        raise ValueError(f"on must be one column of times, got {1 + len(others)}")
    own, position = column
    if type(own) is not Source:
        times = own.table([position])
        if times.kind(0) in _TIMES:
            return times
        # A categorical dtype may hold years or dates.
        own = Source(column.values_at(np.arange(source.shape[0])), "on")
        position = 0
    try:
        return own.table([position])
    except InputTypeError as error:
        first = own.values_at(position, np.arange(1)).item()
        raise InputTypeError(
            f"on holds text or other objects, such as {first!r}, "
            "but must be numbers or dates, whose order is known; convert it, as with "
            "pd.to_datetime, or pass the codes of an ordered category"
        ) from error
