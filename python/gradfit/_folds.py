"""scikit-learn's splitters, and the path that cross-validation leaves."""

from typing import Any, NamedTuple

import numpy as np

from gradfit._batches import Batch
from gradfit._tables import Floats


class Path(NamedTuple):
    """The fits along a grid of falling `alphas`, and their errors: `mse` is alphas by folds."""

    alphas: Floats
    coef: Floats
    intercept: Floats
    mse: Floats


def with_splits(batch: Batch, cv: Any) -> Batch:
    """Add each split's rows. Training rows that are just all the others are left out, as None."""
    rows, splits = batch.x.shape[0], []
    groups = batch.groups[0].column(0) if batch.groups else None
    extras = {} if groups is None else {"groups": groups}
    pairs = (
        cv.split(np.empty((rows, 0)), batch.y.column(0), **extras) if hasattr(cv, "split") else cv
    )
    positions = np.arange(rows, dtype=np.uintp)
    for pair in pairs:
        try:
            train, test = (positions[side].ravel() for side in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"cv must give (train, test) pairs of positions among X's {rows} rows: {error}"
            ) from error
        is_used = np.zeros(rows, bool)
        is_used[train.view(np.intp)] = is_used[test.view(np.intp)] = True
        is_rest = len(train) + len(test) == rows and is_used.all()
        splits.append((None if is_rest else np.sort(train), np.sort(test)))
    return batch._replace(splits=splits)
