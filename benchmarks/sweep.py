"""The default fit over a grid of shapes, where a cliff between two kernels would show."""

from functools import partial
from itertools import pairwise

import numpy as np

from . import limit
from .bench import Bench
from .data import normal
from .layouts import fit
from .report import count, duration, figure, table, verdict
from .timing import best_time

ROWS = [100, 1000, 10_000, 100_000, 1_000_000, 10_000_000]
COLUMNS = [1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 65, 100, 127, 128, 129, 200, 500, 1000]
MOST_VALUES = 100_000_000


def run(bench: Bench) -> str:
    machine_limit = limit.measure(bench)
    values = normal(bench.rows(MOST_VALUES))
    noise = normal(bench.rows(ROWS[-1]), seed=2)
    row_counts = sorted(set(map(bench.rows, ROWS)))
    bench.let_threads_idle()

    lines = []
    for columns in sorted(set(map(bench.columns, COLUMNS))):
        times = {}
        for rows in (rows for rows in row_counts if rows * columns <= len(values)):
            X = values[: rows * columns].reshape(rows, columns)
            # Made without BLAS, whose threads would spin on during the fit.
            y = np.einsum("ij->i", X) / columns**0.5 + noise[:rows]
            times[rows] = best_time(partial(fit, X, y), bench.seconds(0.1)).seconds
        tallest = max(times)
        ratio = times[tallest] / machine_limit.seconds(tallest, columns)
        growth = max(after / before for before, after in pairwise(times.values()))
        cells = [duration(times[rows]) if rows in times else "" for rows in row_counts]
        goal = [f"{figure(ratio)}×", verdict(ratio <= limit.GOAL)]
        lines.append([f"{columns:,}", *cells, f"{figure(growth)}×", *goal])

    header = [
        "columns",
        *(f"{count(rows)} rows" for rows in row_counts),
        "steepest rise",
        "tallest over the limit",
        f"goal of {limit.GOAL}×",
    ]
    return f"{table(header, lines)}\n\n{machine_limit}"
