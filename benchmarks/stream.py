"""`partial_fit`: its time beside one whole fit, and its memory over a long stream."""

from collections.abc import Iterable
from itertools import cycle, islice

import numpy as np
import psutil

from gradfit import Regressor

from .bench import Bench
from .data import TALL_SHAPES, problem
from .report import VERSUS, count, megabytes, shape, table, verdict, within
from .timing import in_fresh_process

BATCH_ROWS = 100_000
FLAT_BYTES = 1e6

Batch = tuple[np.ndarray, np.ndarray]


def split(X: np.ndarray, y: np.ndarray, size: int) -> list[Batch]:
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)]


def feed(model: Regressor, batches: Iterable[Batch]) -> Regressor:
    for X, y in batches:
        model.partial_fit(X, y)
    _ = model.coef_  # The solve waits until the answer is read.
    return model


def against_whole_fit(bench: Bench, rows: int, columns: int) -> list[str]:
    X, y = problem(bench.rows(rows), bench.columns(columns))
    batches = split(X, y, bench.rows(BATCH_ROWS))
    streamed, whole = bench.race(lambda: feed(Regressor(), batches), lambda: Regressor().fit(X, y))
    distance = bench.agreement(streamed.result, whole.result)
    return [shape(*X.shape), *within(streamed, "one whole fit", whole, 1.3), distance]


def resident_memory(batch_rows: int) -> dict[int, int]:
    """The process's memory by the rows seen, after 10, 100 and 1,000 batches."""
    # Ten batches take turns, as a billion new random numbers would take longer than the fit.
    batches = cycle(split(*problem(10 * batch_rows, 10), batch_rows))
    model, resident = Regressor(), {}
    for more in (10, 90, 900):
        feed(model, ((X.copy(), y.copy()) for X, y in islice(batches, more)))
        resident[model.n_samples_seen_] = psutil.Process().memory_info().rss
    return resident


def run(bench: Bench) -> str:
    size = bench.rows(BATCH_ROWS)
    times = [against_whole_fit(bench, *tall) for tall in TALL_SHAPES if tall[0] > BATCH_ROWS]
    resident = in_fresh_process(resident_memory, size)
    first, *later = resident.values()
    growth = max(later) - first
    flat = [f"≤ {megabytes(FLAT_BYTES)}", megabytes(growth), verdict(growth <= FLAT_BYTES)]
    return "\n\n".join(
        [
            table([f"in batches of {size:,} rows", *VERSUS], times),
            "The whole process's memory, in a stream of 10 columns:",
            table(
                [*(f"after {count(rows)} rows" for rows in resident), "target", "growth", "result"],
                [[*map(megabytes, resident.values()), *flat]],
            ),
        ]
    )
