"""Runs a pass on Dask: a total for each partition, and a tree of merges. Rows stay on workers."""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np

from gradfit import _core
from gradfit._inputs import (
    Floats,
    column_names,
    hidden_columns,
    named_columns,
    parts_of,
    require,
    without_stored_index,
)
from gradfit._passes.graphs import is_frame, narrowed
from gradfit._passes.kinds import Arguments, Pass
from gradfit._passes.pairing import MisalignedError, Pairing, check_pairs, known_lengths, partitions

require("dask")

# Keeps the tree shallow, while a task holds only a few totals.
_MERGES_AT_ONCE = 8


def run_on_partitions(rows_pass: Pass, arguments: Arguments) -> Any:
    is_one_frame = all(own is None or column_names(own) for own in arguments[1:])
    if is_one_frame and (columns := arguments.columns(rows_pass.core, _labels(arguments.X))):
        arguments = arguments._replace(X=narrowed(arguments.X, columns))
    pairing = Pairing(arguments)
    shared = dask.delayed(rows_pass, name=f"gradfit-{uuid.uuid4().hex}")
    visit = partial(dask.delayed(_visit), shared, _labels(arguments.X), pairing.by_index)
    merge = dask.delayed(rows_pass.merge)

    def total(batches: list[dict[str, Any]]) -> Any:
        totals = [visit(number, parts) for number, parts in enumerate(batches)]
        while len(totals) > 1:
            starts = range(0, len(totals), _MERGES_AT_ONCE)
            totals = [merge(*totals[i : i + _MERGES_AT_ONCE]) for i in starts]
        return totals[0].compute()

    try:
        return total(pairing.cut(on_trust=True))
    except MisalignedError:
        return total(pairing.cut(on_trust=False))


def _visit(
    rows_pass: Pass,
    columns: list[Any],
    by_index: dict[str, str],
    number: int,
    parts: dict[str, Any],
) -> Any:
    check_pairs(number, by_index, parts)
    X, y, sample_weight, on, *groups = parts.values()
    if columns and list(X.columns) != columns and set(X.columns) == set(columns):
        X = X[columns]  # Files may hold their columns in different orders.
    arguments = Arguments(X, y, sample_weight, groups or None, on)
    total, _ = rows_pass.visit(None, arguments, f"partition {number}")
    return total


def _labels(X: Any) -> list[Any]:
    return list(X.columns) if is_frame(X) and X.ndim == 2 else []


def blank_model(
    settings: dict[str, Any], earlier: _core.Regressor, arguments: Arguments
) -> _core.Regressor:
    """Return the model that each partition starts from. Their columns must suit `earlier`."""
    if earlier.formula_text is None:
        categories = _categories(earlier, arguments)
    elif formula := earlier.formula:
        names, written = formula.right
        known = earlier.categories_among(len(names), names)
        categories = [names[j] for j in known if j not in written]
    else:
        categories = earlier.categorical
    # Dask runs the partitions in parallel already.
    n_jobs = settings["n_jobs"] or 1
    return _core.Regressor({**settings, "categorical": categories, "n_jobs": n_jobs})


def _categories(earlier: _core.Regressor, arguments: Arguments) -> Sequence[str | int]:
    """Return the columns that are categories, though they may hold only numbers in these rows."""
    X = arguments.X
    labels = _labels(arguments.X)
    used = named_columns(arguments.y, arguments.sample_weight)
    used += hidden_columns(parts_of(arguments.groups) + parts_of(arguments.on), earlier, labels)
    columns = (X.shape[1] if X.ndim == 2 else 1) - len(used)
    if columns > _core.MOST_FEATURES:
        raise ValueError(
            f"a fit with {columns} columns (above {_core.MOST_FEATURES}) needs many passes over "
            "the rows, and Dask data get one; use fewer, or call .compute() if they fit in memory"
        )
    if features := [label for label in without_stored_index(labels) if str(label) not in used]:
        features = [features[j] for j in earlier.select_features(features, True)]
        return [str(features[j]) for j in earlier.categories_among(len(features), features)]
    return earlier.categorical


def _labelled(predict_rows: Callable[[Any], Floats], targets: list[str], rows: Any) -> Any:
    import pandas as pd

    index = getattr(rows, "index", rows)
    predicted = predict_rows(rows)
    if predicted.ndim == 1:
        return pd.Series(predicted, index, name=targets[0])
    return pd.DataFrame(predicted, index, targets)


def predict(predict_rows: Callable[[Any], Floats], core: _core.Regressor, X: Any) -> Any:
    """Return lazy predictions. Those for a frame have its index."""
    import dask.array as da

    # The wrong columns should be refused now, and not when the result is computed.
    predict_rows(np.empty((0, *X.shape[1:])) if hasattr(X, "chunks") else X._meta)
    if (labels := without_stored_index(_labels(X))) and core.features:
        if core.formula:
            needed = core.formula.right[0][: core.formula.predictors]
            used = _core.positions_of(needed, labels, "the formula")
        else:
            used = core.select_features(labels, False)
        X = narrowed(X, [labels[j] for j in sorted(used)])
    if is_frame(X):
        label = partial(_labelled, predict_rows, core.target_names)
        return X.map_partitions(label, meta=label(X._meta), enforce_metadata=False)
    parts = partitions(X)
    lengths: list[Any] = known_lengths(X) or [np.nan] * len(parts)
    tail = () if core.flat_target else (core.targets,)
    task = dask.delayed(predict_rows)
    blocks = zip(parts, lengths, strict=True)
    return da.concatenate(
        [da.from_delayed(task(part), (rows, *tail), np.float64) for part, rows in blocks]
    )
