"""Textbook gradient descent at a given rate, beside the same loop in NumPy."""

import numpy as np

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .peers import Line
from .report import VERSUS, faster, shape, table

STEPS = 2000
# Small enough that the last step is short of the optimum, so agreement shows the same path.
RATE = 0.001


def numpy_loop(x: np.ndarray, y: np.ndarray) -> Line:
    slope = intercept = 0.0
    residual = np.empty_like(y)
    for _ in range(STEPS):
        # In place: new arrays at each step would only slow the loop down.
        np.multiply(x, slope, out=residual)
        residual += intercept
        residual -= y
        slope -= RATE * (residual @ x) / len(x)
        intercept -= RATE * residual.mean()
    return Line(np.array([slope]), intercept)


def run(bench: Bench) -> str:
    X, y = problem(bench.rows(1_000_000), 1)
    ours = bench.time(lambda: Regressor(learning_rate=RATE, max_iter=STEPS, tol=None).fit(X, y))
    theirs = bench.time(lambda: numpy_loop(X[:, 0], y))
    row = [
        f"{STEPS:,} steps on {shape(*X.shape)}",
        *faster(ours, "a NumPy loop", theirs, 1000),
        bench.agreement(ours.result, theirs.result),
    ]
    return table(["work", *VERSUS], [row])
