"""`partial_fit`: its time beside one whole fit, and its memory over a long stream.

A stream's time covers every `partial_fit` and one read of the coefficients.
"""

from collections.abc import Iterable
from itertools import cycle, islice

import numpy as np
import psutil

from gradfit import Regressor

from .bench import Bench
from .data import TALL_SHAPES, problem
from .report import SPEED, Report, count, duration, megabytes, ratio, shape, table
from .timing import in_fresh_process

BATCH_ROWS = 100_000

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
    return [
        shape(*X.shape),
        ratio(streamed.seconds / whole.seconds),
        duration(streamed.seconds),
        distance,
    ]


def resident_memory(batch_rows: int) -> dict[int, int]:
    """The process's memory by the rows seen, after 10, 100 and 1,000 batches."""
    # Ten batches take turns, as a billion new random numbers would take longer than the fit.
    batches = cycle(split(*problem(10 * batch_rows, 10), batch_rows))
    model, resident = Regressor(), {}
    for more in (10, 90, 900):
        feed(model, ((X.copy(), y.copy()) for X, y in islice(batches, more)))
        resident[model.n_samples_seen_] = psutil.Process().memory_info().rss
    return resident


def run(bench: Bench) -> Report:
    size = bench.rows(BATCH_ROWS)
    times = [against_whole_fit(bench, *tall) for tall in TALL_SHAPES if tall[0] > BATCH_ROWS]
    resident = in_fresh_process(resident_memory, size)
    header = [f"in batches of {size:,} rows", "multiple of one fit", "time", "answers differ by"]
    printed = [
        table(header, times),
        "The whole process's memory, in a stream of 10 columns:",
        table(
            [f"after {count(rows)} rows" for rows in resident],
            [[*map(megabytes, resident.values())]],
        ),
    ]
    multiples = ", ".join(f"{multiple} at {label}" for label, multiple, *_ in times)
    growth = megabytes(max(resident.values()) - resident[min(resident)])
    span = f"from {count(min(resident))} to {count(max(resident))} rows"
    brief = f"{multiples}. Memory grows by {growth} {span}"
    return Report("\n\n".join(printed), {(SPEED, "stream"): brief})
