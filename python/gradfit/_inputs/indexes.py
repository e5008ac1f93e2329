"""Rows are paired by position, which pandas users expect only if the labels agree."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from gradfit._inputs.containers import MOST_PARTS

_MAY_HAVE_PARTS = ("groups", "by", "on")


def _is_default(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _disagree(ours: Any, theirs: Any) -> bool:
    """Whether two indexes hold some label at different positions."""
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    shared = ours.isin(theirs)
    shared_back = theirs.isin(ours)
    # A scaler or `reset_index` numbers the rows anew, and such numbers say nothing of other labels.
    if (_is_default(ours) or _is_default(theirs)) and not (shared.all() and shared_back.all()):
        return False
    return not (np.array_equal(shared, shared_back) and list(ours[shared]) == list(theirs[shared]))


def _are_unrelated(ours: Any, theirs: Any) -> bool:
    """Whether two indexes that someone chose have no label in common."""
    if len(ours) != len(theirs) or not len(ours) or ours.equals(theirs):
        return False
    if _is_default(ours) or _is_default(theirs):
        return False
    return ours.nlevels != theirs.nlevels or not ours.isin(theirs).any()


def _indexes(name: str, data: Any) -> Iterator[tuple[str, Any]]:
    """Yield the index of a pandas object, or of each in a dict or a short list of columns."""
    if hasattr(data, "iloc"):
        yield name, data.index
    elif isinstance(data, dict) or (isinstance(data, (list, tuple)) and name in _MAY_HAVE_PARTS):
        parts = data.items() if isinstance(data, dict) else enumerate(data[:MOST_PARTS])
        yield from (
            (f"{name}[{key!r}]", part.index) for key, part in parts if hasattr(part, "iloc")
        )


def _pairing(first: str, ours: Any, second: str, theirs: Any) -> str:
    if not (ours.is_unique and theirs.is_unique):
        return "with: one frame that holds both, filtered and sorted as a whole"
    lost = len(ours) - ours.isin(theirs).sum()
    cost = f"(which drops {lost:,} of the {len(ours):,} rows of each) " if lost else ""
    return f'{cost}with: {first}, {second} = {first}.align({second}, join="inner", axis=0)'


def check_indexes(arguments: Mapping[str, Any]) -> None:
    labelled = [pair for name, data in arguments.items() for pair in _indexes(name, data)]
    # Equal indexes need comparing with the others only once.
    distinct = [
        pair for i, pair in enumerate(labelled) if not (i and pair[1].equals(labelled[0][1]))
    ]
    for (first, ours), (second, theirs) in combinations(distinct, 2):
        if _are_unrelated(ours, theirs):
            raise ValueError(
                f"the index of {second} has none of {first}'s labels: it starts at {theirs[0]}, "
                f"and {first}'s at {ours[0]}. Take both from the same rows, as a split may have "
                f"mixed them up. If the positions are right, pass {second}.to_numpy()"
            )
        if _disagree(ours, theirs):
            raise ValueError(
                f"the index of {second} has some of {first}'s labels at other positions. If the "
                "positions are right, as after a scaler or reset_index, or for a deliberate lag, "
                f"pass {second}.to_numpy(). If the labels are right, as after sorting or dropna on "
                f"one side, pair the rows {_pairing(first, ours, second, theirs)}"
            )
