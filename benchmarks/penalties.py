"""Fits with no closed form, and fits too wide for one, beside scikit-learn."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import HuberRegressor, Lasso, Ridge

from gradfit import Regressor

from .bench import Bench
from .data import normal, problem, sparse, target
from .report import VERSUS, faster, shape, table


class Case(NamedTuple):
    work: str
    X: Any
    y: np.ndarray
    ours: Regressor
    peer: Any
    floor: float
    tolerance: float


def cases(bench: Bench) -> Iterator[Case]:
    rng = np.random.default_rng(6)

    # Columns i and j have the correlation 0.9^|i - j|, and one in five matters.
    rows, columns = bench.rows(200_000), bench.columns(100)
    gaps = np.abs(np.subtract.outer(range(columns), range(columns)))
    X = normal(rows, columns) @ np.linalg.cholesky(0.9**gaps).T
    ours, peer = Regressor(alpha=0.01, l1_ratio=1), Lasso(alpha=0.01, precompute=True)
    # Lasso's default tolerance leaves it short of the optimum.
    yield Case("lasso, correlated", X, target(X[:, ::5]), ours, peer, 5, 1e-2)

    # The two estimate the noise's scale differently, so they agree only to a part of the noise.
    X = normal(rows, 20)
    y = target(X, noise=0) + rng.standard_t(2, rows)
    yield Case("Huber, heavy tails", X, y, Regressor(loss="huber"), HuberRegressor(), 4, 1e-2)

    # Ridge sums the squared residuals where gradfit averages them: its alpha of 1 is 1 / rows.
    rows = bench.rows(1_000_000)
    X = sparse(rows, bench.rows(50_000), per_row=10)
    ours, peer = Regressor(alpha=1 / rows), Ridge(tol=1e-10)
    yield Case("ridge, sparse with 10 entries a row", X, target(X), ours, peer, 1.5, 1e-7)

    X, y = problem(bench.columns(500), bench.rows(20_000))
    yield Case("ridge, dense", X, y, Regressor(alpha=1 / len(X)), Ridge(), 1, 1e-7)


def measure(bench: Bench, case: Case) -> list[str]:
    ours, theirs = bench.race(
        lambda: case.ours.fit(case.X, case.y), lambda: case.peer.fit(case.X, case.y)
    )
    return [
        f"{case.work}, {shape(*case.X.shape)}",
        *faster(ours, f"`{case.peer!r}`", theirs, case.floor),
        bench.agreement(ours.result, theirs.result, case.tolerance),
    ]


def run(bench: Bench) -> str:
    return table(["work", *VERSUS], (measure(bench, case) for case in cases(bench)))
