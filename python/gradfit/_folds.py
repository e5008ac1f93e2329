"""scikit-learn's splitters, and the path that cross-validation leaves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit._inputs import Batch, Floats, Table


class Path(NamedTuple):
    """The fits along a grid of falling `alphas`, and their errors: `mse` is alphas by folds."""

    alphas: Floats
    coef: Floats
    intercept: Floats
    mse: Floats


def _labelled_rows(groups: Table) -> NDArray[np.intp]:
    codes = groups.column(0)
    field = groups.fields and groups.fields[0]
    named = [code for code, name in enumerate(field.levels if field else ()) if name is not None]
    return np.flatnonzero(np.isin(codes, named))


def with_splits(batch: Batch, cv: Any, drops_missing: bool) -> Batch:
    """Add each split's rows. Training rows that are just all the others are left out, as None."""
    rows = batch.x.shape[0]
    splits = []
    dealt = np.arange(rows)
    extras = {}
    is_splitter = hasattr(cv, "split")
    if batch.groups and is_splitter:
        labelled = _labelled_rows(batch.groups[0])
        if len(labelled) < rows and not drops_missing:
            raise ValueError(
                f"groups has a missing value at row {np.setdiff1d(dealt, labelled)[0]}; give that "
                'row a group, or set missing="drop" to leave out '
                f"{rows - len(labelled):,} such row(s)"
            )
        # The labels themselves, since a splitter's deal depends on how they sort.
        dealt = labelled
        extras["groups"] = batch.group_columns[0].values_at(dealt)
    y = batch.y.column(0)[dealt]
    pairs = cv.split(np.empty((len(dealt), 0)), y, **extras) if is_splitter else cv
    positions = dealt.astype(np.uintp)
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
