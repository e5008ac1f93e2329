"""The default fit over a grid of shapes, where a cliff between two kernels would show.

The grid stops at 800 MB, and each cell has one turn of 0.1 s. The steepest rise is the most that
ten times the rows multiplies the time. A table of all 800 MB is raced against a read of its own
values, since one of 100 MB is read partly from the cache.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from . import limit
from .bench import Bench
from .data import normal
from .layouts import fit
from .report import SPEED, Report, count, duration, ratio, table
from .timing import best_time

ROWS = [100, 1000, 10_000, 100_000, 1_000_000, 10_000_000]
COLUMNS = [
    1,
    2,
    3,
    4,
    5,
    6,
    8,
    10,
    12,
    16,
    20,
    24,
    32,
    48,
    49,
    64,
    100,
    127,
    128,
    129,
    200,
    500,
    1000,
]
# Here a read and the arithmetic take about as long, so the limit is hardest to meet.
BALANCED_COLUMNS = range(10, 49)
MOST_VALUES = 100_000_000


def problem_of(
    values: np.ndarray, noise: np.ndarray, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    X = values[: rows * columns].reshape(rows, columns)
    # Made without BLAS, whose threads would spin on during the fit.
    return X, np.einsum("ij->i", X) / columns**0.5 + noise[:rows]


def run(bench: Bench) -> Report:
    machine_limit = limit.measure(bench)
    values = normal(bench.rows(MOST_VALUES))
    noise = normal(len(values), seed=2)
    row_counts = sorted(set(map(bench.rows, ROWS)))
    bench.let_threads_idle()

    lines = []
    multiples = {}
    for columns in sorted(set(map(bench.columns, COLUMNS))):
        times = {}
        for rows in (rows for rows in row_counts if rows * columns <= len(values)):
            own = partial(fit, *problem_of(values, noise, rows, columns))
            times[rows] = best_time(own, bench.seconds(0.1)).seconds
        tallest = len(values) // columns
        X, y = problem_of(values, noise, tallest, columns)
        # On a shared machine the speed of memory varies by the minute, and from page to page.
        flat = X.ravel()[: X.size // 2 * 2].reshape(2, -1)
        read, ours = bench.race(partial(np.dot, *flat), partial(fit, X, y))
        here = limit.Limit(flat.nbytes / read.seconds, machine_limit.operations_per_second)
        multiple = multiples[columns] = ours.seconds / here.seconds(tallest, columns)
        growth = max(after / before for before, after in pairwise(times.values()))
        cells = [duration(times[rows]) if rows in times else "" for rows in row_counts]
        lines.append([f"{columns:,}", ratio(multiple), ratio(growth), *cells])

    header = ["columns", "800 MB over the limit", "steepest rise"]
    header += [f"{count(rows)} rows" for rows in row_counts]
    balanced = [multiples[bench.columns(own)] for own in COLUMNS if own in BALANCED_COLUMNS]
    span = f"{ratio(min(balanced))} to {ratio(max(balanced))}"
    return Report(f"{table(header, lines)}\n\n{machine_limit}", {(SPEED, "sweep"): span})
