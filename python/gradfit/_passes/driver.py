"""The passes of a fit: one for the state, and then any that its errors need.

Only Dask's own collections make it import Dask, which is optional.
"""

from collections.abc import Callable, Iterator
from typing import Any

from gradfit import _core
from gradfit._inputs import Floats, library_of
from gradfit._passes.batches import run_on_batches
from gradfit._passes.kinds import Arguments, ErrorPass, Pass, StatePass
from gradfit._progress import Reporter


def add_rows(
    settings: dict[str, Any], core: _core.Regressor, arguments: Arguments, reporter: Reporter
) -> _core.Regressor:
    """Return `core` with all the rows added, unsolved."""
    _check(settings, core, arguments)
    # A model that has rows keeps its own order of columns, which a partition doesn't know.
    alpha = None if core.rows_seen else settings["alpha"]
    if library_of(arguments.X) != "dask":
        return _run(StatePass(core, alpha), arguments, reporter) or core
    from gradfit._passes.partitions import blank_model

    blank = blank_model(settings, core, arguments)
    return core.plus(_run(StatePass(blank, alpha), arguments, reporter))


def add_errors(core: _core.Regressor, arguments: Arguments, reporter: Reporter) -> None:
    """Read the rows again, for errors other than classical ones."""
    request = _core.first_error_pass(core)
    while request:
        sums = _run(ErrorPass(core, request), arguments, reporter)
        if sums is None:
            raise ValueError(
                "X gave no rows when it was read again for the errors; collect it first"
            )
        request = request.finish(core, sums)


def predict_lazily(predict_rows: Callable[[Any], Floats], core: _core.Regressor, X: Any) -> Any:
    """Return the predictions for a Dask collection, as another."""
    from gradfit._passes.partitions import predict

    return predict(predict_rows, core, X)


def _run(rows_pass: Pass, arguments: Arguments, reporter: Reporter) -> Any:
    """Return the total over all the rows, or None if there was no batch."""
    if library_of(arguments.X) != "dask":
        return run_on_batches(rows_pass, arguments, reporter)
    from gradfit._passes.partitions import run_on_partitions

    return run_on_partitions(rows_pass, arguments)


def _check(settings: dict[str, Any], core: _core.Regressor, arguments: Arguments) -> None:
    X = arguments.X
    for name, value in (("solver", "sgd"), ("loss", "huber"), ("loss", "quantile")):
        if settings[name] == value:
            raise ValueError(
                f'a fit with {name}="{value}" needs many passes over the rows, and a lazy or '
                "Dask source gets one; change that, or collect the data if they fit in memory"
            )
    if settings["halflife"] is not None and library_of(X) == "dask":
        raise ValueError(
            "with halflife, rows age as later ones come, and Dask sums its partitions apart; "
            "pass (part.compute() for part in X.partitions) as X"
        )
    if core.needs_splits:
        raise ValueError("a splitter needs the rows in memory; give cv a number of folds")
    if _core.first_error_pass(core) and (
        isinstance(X, Iterator) or type(X).__name__ == "RecordBatchReader"
    ):
        raise ValueError(
            f'cov="{settings["cov"]}" needs a second pass over the rows, for their residuals, '
            f"and a {type(X).__name__} can be read only once; pass a source that can be read "
            "again, such as a LazyFrame or a dataset, or collect the rows"
        )
    if arguments.groups is None:
        core.check_groups(0, arguments.on is not None)
    elif library_of(X) == "dask" and isinstance(settings["alpha"], str):
        raise ValueError(
            "Dask data take no groups when alpha is chosen, since each partition would deal them "
            "anew; pass (part.compute() for part in X.partitions) as X"
        )
