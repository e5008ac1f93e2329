"""Sources that give their rows a batch at a time: one pass, in the memory of one batch."""

from collections.abc import Iterable
from typing import Any

from gradfit import _core
from gradfit._batches import column_names, read_batch
from gradfit._errors import InputTypeError
from gradfit._progress import Reporter
from gradfit._tables import is_scalar, library_of

_BATCH_ROWS = 1 << 17


def _batches(source: Any) -> Iterable[Any]:
    library = library_of(source)
    if library == "narwhals":
        return _batches(source.to_native())
    batches: Iterable[Any] = source
    if library == "polars" and hasattr(source, "collect_batches"):
        batches = source.collect_batches(chunk_size=_BATCH_ROWS)
    elif library.endswith("duckdb"):
        batches = source.to_arrow_reader(_BATCH_ROWS)
    elif hasattr(source, "iter_batches"):
        batches = source.iter_batches(_BATCH_ROWS)
    elif hasattr(source, "scanner"):
        # With threads, a dataset reads ahead without limit.
        batches = source.to_batches(batch_readahead=2, fragment_readahead=1, use_threads=False)
    elif hasattr(source, "to_batches"):
        batches = source.to_batches()
    return batches


def add_rows(
    settings: dict[str, Any],
    core: _core.Regressor,
    X: Any,
    y: Any,
    sample_weight: Any,
    reporter: Reporter,
    groups: Any = None,
) -> tuple[_core.Regressor, str]:
    """Return `core` with all the rows added, unsolved, and the library to write advice for."""
    for name, value in (("solver", "sgd"), ("loss", "huber")):
        if settings[name] == value:
            raise ValueError(
                f'a fit with {name}="{value}" needs many passes over the rows, and a lazy or '
                "Dask source gets one; change that, or collect the data if they fit in memory"
            )
    if core.needs_splits:
        raise ValueError("a splitter needs the rows in memory; give cv a number of folds")
    if groups is not None and (library_of(X) == "dask" or not isinstance(groups, str)):
        raise ValueError(
            "for a lazy source, groups must be a column's name. Dask data take none: "
            "pass (part.compute() for part in X.partitions) as X"
        )
    if library_of(X) == "dask":
        from gradfit import _dask

        return core.absorb(_dask.gather(settings, core, X, y, sample_weight)), "batches"
    if not column_names(y) or not (
        sample_weight is None or is_scalar(sample_weight) or column_names(sample_weight)
    ):
        raise InputTypeError(
            f"X is a {type(X).__name__}, whose rows come in batches, so y and sample_weight "
            'must be the names of its columns, as in fit(source, "price")'
        )
    rows = 0
    for frame in _batches(X):
        try:
            batch = read_batch(frame, y, sample_weight, core, exact=True, groups=groups)
            core = core.partial_fit(core, batch, None) or core
        except ValueError as error:
            raise type(error)(f"in the batch that starts at row {rows:,}: {error}") from error
        rows += batch.x.shape[0]
        reporter.update(rows, 0)
    return core, "polars" if library_of(X) == "polars" else "batches"
