"""Sources that give their rows a batch at a time: a pass in the memory of one batch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs import column_names, is_scalar, library_of, read_batch
from gradfit._inputs.batch import Arguments
from gradfit._inputs.versions import is_older, require
from gradfit._progress import Reporter

_BATCH_ROWS = 1 << 17


def _relation_batches(relation: Any) -> Iterator[Any]:
    """Read a DuckDB relation from its first row, and be sure of reaching its last."""
    if not is_older("duckdb", "2.0"):
        yield from relation.to_arrow_reader(_BATCH_ROWS)
        return
    # Before 2.0, a relation goes on from its last fetch, and another query on its connection ends
    # it without a word. So this is a new query, with a row that marks its end.
    width = len(relation.columns)
    end = relation.limit(0).aggregate("count(*)").project("null, " * width + "true")
    marked = relation.project("*, false").union(end)
    read = marked.fetch_arrow_reader if is_older("duckdb", "1.5") else marked.to_arrow_reader
    has_ended = False
    for batch in read(_BATCH_ROWS):
        rows, is_end = batch.select(range(width)), batch.column(width)
        if is_end.true_count:
            has_ended, place = True, is_end.index(True).as_py()
            yield rows.slice(0, place)
            rows = rows.slice(place + 1)
        if len(rows):
            yield rows
    if not has_ended:
        raise ValueError(
            "X's rows stopped early, since another query ran on its DuckDB connection; make the "
            "relation from a connection of its own, as with connection.cursor().sql(query)"
        )


def _batches(source: Any) -> Iterable[Any]:
    library = library_of(source).removeprefix("_")
    if library == "narwhals":
        return _batches(source.to_native())
    require(library)
    batches: Iterable[Any] = source
    if library == "polars" and hasattr(source, "collect"):
        require("polars", "1.34", "reading a LazyFrame in batches")
        batches = source.collect_batches(chunk_size=_BATCH_ROWS)
    elif library == "duckdb":
        require("pyarrow")
        batches = _relation_batches(source)
    elif hasattr(source, "iter_batches"):
        batches = source.iter_batches(_BATCH_ROWS)
    elif hasattr(source, "scanner"):
        # With threads, a dataset reads ahead without limit.
        batches = source.to_batches(batch_readahead=2, fragment_readahead=1, use_threads=False)
    elif hasattr(source, "to_batches"):
        batches = source.to_batches()
    return batches


def _check(settings: dict[str, Any], core: _core.Regressor, X: Any, groups: Any) -> None:
    for name, value in (("solver", "sgd"), ("loss", "huber")):
        if settings[name] == value:
            raise ValueError(
                f'a fit with {name}="{value}" needs many passes over the rows, and a lazy or '
                "Dask source gets one; change that, or collect the data if they fit in memory"
            )
    if core.needs_splits:
        raise ValueError("a splitter needs the rows in memory; give cv a number of folds")
    if core.first_error_pass() and (
        isinstance(X, Iterator) or type(X).__name__ == "RecordBatchReader"
    ):
        raise ValueError(
            f'cov="{settings["cov"]}" needs a second pass over the rows, for their residuals, '
            f"and a {type(X).__name__} can be read only once; pass a source that can be read "
            "again, such as a LazyFrame or a dataset, or collect the rows"
        )
    if groups is None:
        core.check_groups(0)
    elif library_of(X) != "dask" and not column_names(groups):
        raise ValueError("for a lazy source, groups must be a column's name, or two")
    elif library_of(X) == "dask" and isinstance(settings["alpha"], str):
        raise ValueError(
            "Dask data take no groups when alpha is chosen, since each partition would deal them "
            "anew; pass (part.compute() for part in X.partitions) as X"
        )


def _each_batch(X: Any, reporter: Reporter, visit: Callable[[Any], int]) -> None:
    """`visit` returns the length of its batch."""
    rows = 0
    for frame in _batches(X):
        try:
            rows += visit(frame)
        except ValueError as error:
            raise type(error)(f"in the batch that starts at row {rows:,}: {error}") from error
        reporter.update(rows, 0)


def add_rows(
    settings: dict[str, Any], core: _core.Regressor, arguments: Arguments, reporter: Reporter
) -> tuple[_core.Regressor, str]:
    """Return `core` with all the rows added, unsolved, and the library to write advice for."""
    X, y, sample_weight, groups = arguments
    _check(settings, core, X, groups)
    if library_of(X) == "dask":
        from gradfit import _dask

        return core.plus(_dask.gather(settings, core, arguments)), "batches"
    if not column_names(y) or not (
        sample_weight is None or is_scalar(sample_weight) or column_names(sample_weight)
    ):
        raise InputTypeError(
            f"X is a {type(X).__name__}, whose rows come in batches, so y and sample_weight "
            'must be the names of its columns, as in fit(source, "price")'
        )

    def add(frame: Any) -> int:
        nonlocal core
        batch = read_batch(frame, y, sample_weight, core, exact=True, groups=groups)
        core = core.partial_fit(core, batch, None) or core
        return batch.x.shape[0]

    _each_batch(X, reporter, add)
    return core, "polars" if library_of(X) == "polars" else "batches"


def add_errors(core: _core.Regressor, arguments: Arguments, reporter: Reporter) -> None:
    """Read the rows again, for errors other than classical ones."""
    error_pass = core.first_error_pass()
    while error_pass:
        sums = _error_sums(core, error_pass, arguments, reporter)
        error_pass = core.finish_error_pass(error_pass, sums)


def _error_sums(
    core: _core.Regressor, error_pass: _core.ErrorPass, arguments: Arguments, reporter: Reporter
) -> _core.ErrorSums:
    X, y, sample_weight, groups = arguments
    sums: list[_core.ErrorSums] = []

    def add(frame: Any) -> int:
        batch = read_batch(frame, y, sample_weight, core, groups=groups)
        sums.append(core.error_sums(error_pass, batch))
        if len(sums) > 1:
            sums[0].add(sums.pop())
        return batch.x.shape[0]

    if library_of(X) == "dask":
        from gradfit import _dask

        return _dask.error_sums(core, error_pass, arguments)
    _each_batch(X, reporter, add)
    if not sums:
        raise ValueError("X gave no rows when it was read again for the errors; collect it first")
    return sums[0]
