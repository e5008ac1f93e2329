"""Runs a pass over a source that gives its rows a batch at a time, in the memory of one batch."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from gradfit._errors import InputTypeError
from gradfit._inputs import column_names, is_older, is_scalar, library_of, require
from gradfit._passes.kinds import Arguments, Pass
from gradfit._progress import Reporter

# Enough to outweigh the cost of opening a batch, and a few megabytes for a narrow table.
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
        rows = batch.select(range(width))
        is_end = batch.column(width)
        if is_end.true_count:
            has_ended = True
            place = is_end.index(True).as_py()
            yield rows.slice(0, place)
            rows = rows.slice(place + 1)
        if len(rows):
            yield rows
    if not has_ended:
        raise ValueError(
            "X's rows stopped early, since another query ran on its DuckDB connection; make the "
            "relation from a connection of its own, as with connection.cursor().sql(query)"
        )


def _batches(source: Any, needed: Callable[[list[str]], list[str] | None]) -> Iterable[Any]:
    """`needed` picks the columns to read among the source's, or gives None for them all."""
    library = library_of(source).removeprefix("_")
    if library == "narwhals":
        return _batches(source.to_native(), needed)
    require(library)
    batches: Iterable[Any] = source
    if library == "polars" and hasattr(source, "collect"):
        import polars as pl

        require("polars", "1.34", "reading a LazyFrame in batches")
        if columns := needed(source.collect_schema().names()):
            source = source.select(map(pl.selectors.by_name, columns))
        batches = source.collect_batches(chunk_size=_BATCH_ROWS)
    elif library == "duckdb":
        require("pyarrow")
        if columns := needed(source.columns):
            source = source.project(", ".join(f"#{1 + source.columns.index(c)}" for c in columns))
        batches = _relation_batches(source)
    elif hasattr(source, "iter_batches"):
        batches = source.iter_batches(_BATCH_ROWS, columns=needed(source.schema_arrow.names))
    elif hasattr(source, "scanner"):
        # With threads, a dataset reads ahead without limit.
        batches = source.to_batches(
            columns=needed(source.schema.names),
            batch_readahead=2,
            fragment_readahead=1,
            use_threads=False,
        )
    elif hasattr(source, "to_batches"):
        batches = source.to_batches()
    return batches


def run_on_batches(rows_pass: Pass, arguments: Arguments, reporter: Reporter) -> Any:
    X, y, sample_weight, groups, on = arguments
    if groups is not None and not column_names(groups):
        raise ValueError("for a lazy source, groups must be a column's name, or two")
    if on is not None and not column_names(on):
        raise ValueError("for a lazy source, on must be a column's name")
    is_weight_named = (
        sample_weight is None or is_scalar(sample_weight) or column_names(sample_weight)
    )
    has_left_side = y is None and rows_pass.core.formula_text is not None
    if not ((has_left_side or column_names(y)) and is_weight_named):
        raise InputTypeError(
            f"X is a {type(X).__name__}, whose rows come in batches, so y and sample_weight "
            'must be the names of its columns, as in fit(source, "price")'
        )
    total = None
    done = 0
    for frame in _batches(X, partial(arguments.columns, rows_pass.core)):
        place = f"the batch that starts at row {done:,}"
        total, rows = rows_pass.visit(total, arguments._replace(X=frame), place)
        done += rows
        reporter.update(done, 0)
    return total
