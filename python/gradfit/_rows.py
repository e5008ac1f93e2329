"""Rows are paired by position, which pandas users expect only if the labels agree."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np


def _is_default(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _disagree(ours: Any, theirs: Any) -> bool:
    """Whether two indexes hold some label at different positions."""
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    shared, shared_back = ours.isin(theirs), theirs.isin(ours)
    # A scaler or `reset_index` numbers the rows anew, and such numbers say nothing of other labels.
    if (_is_default(ours) or _is_default(theirs)) and not (shared.all() and shared_back.all()):
        return False
    return not (np.array_equal(shared, shared_back) and list(ours[shared]) == list(theirs[shared]))


def check_indexes(arguments: Mapping[str, Any]) -> None:
    labelled = [(name, data.index) for name, data in arguments.items() if hasattr(data, "iloc")]
    for (first, ours), (second, theirs) in combinations(labelled, 2):
        if _disagree(ours, theirs):
            by_label = (
                f'{first}, {second} = {first}.align({second}, join="inner", axis=0)'
                if ours.is_unique and theirs.is_unique
                else "one frame that holds both, filtered and sorted as a whole"
            )
            raise ValueError(
                f"the index of {second} has some of {first}'s labels at other positions. If the "
                "positions are right, as after a scaler or reset_index, or for a deliberate lag, "
                f"pass {second}.to_numpy(). If the labels are right, as after sorting or dropna on "
                f"one side, pair the rows with: {by_label}"
            )
