"""One table's fit in other layouts, and with the columns that make a fit hard.

Every answer is compared with that of `LinearRegression` on the same values in float64.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LinearRegression

from gradfit import RankWarning, Regressor

from .bench import Bench
from .data import problem, target, with_condition_number, with_dummies
from .report import SPEED, Report, duration, ratio, shape, table

ROWS, COLUMNS = 1_000_000, 20
PLAIN, ILL_CONDITIONED = "C order", "condition number 1e5"

# Each turns the plain X and y into the arguments of `fit`.
Variant = Callable[[np.ndarray, np.ndarray], tuple[Any, ...]]
LAYOUTS: dict[str, Variant] = {
    "Fortran order": lambda X, y: (np.asfortranarray(X), y),
    "float32": lambda X, y: (X.astype(np.float32), y.astype(np.float32)),
    "pandas": lambda X, y: (pd.DataFrame(X).add_prefix("x"), pd.Series(y)),
    "polars": lambda X, y: (pl.DataFrame(X), pl.Series(y)),
    "weights": lambda X, y: (X, y, np.random.default_rng(0).uniform(0.5, 2, len(y))),
}
HARD: dict[str, Variant] = {
    "a full set of dummies": lambda X, _: _with_target(with_dummies(X)),
    "a y that fits perfectly": lambda X, _: (X, target(X, noise=0)),
    ILL_CONDITIONED: lambda X, _: _with_target(with_condition_number(X, 1e5)),
}
VARIANTS: dict[str, Variant] = {PLAIN: lambda X, y: (X, y), **LAYOUTS, **HARD}


def _with_target(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return X, target(X)


def fit(*arguments: Any) -> Regressor:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return Regressor().fit(*arguments)


def measure(bench: Bench, name: str, X: np.ndarray, y: np.ndarray) -> list[str]:
    arguments = VARIANTS[name](X, y)
    ours, plain = bench.race(lambda: fit(*arguments), lambda: fit(X, y))
    reference = LinearRegression().fit(*(np.asarray(part, dtype=float) for part in arguments))
    distance = bench.agreement(ours.result, reference, 1e-8)
    return [name, ratio(ours.seconds / plain.seconds), duration(ours.seconds), distance]


def run(bench: Bench) -> Report:
    X, y = problem(bench.rows(ROWS), COLUMNS)
    rows = [measure(bench, name, X, y) for name in LAYOUTS | HARD]
    header = [shape(*X.shape), f"multiple of {PLAIN}", "time", "answers differ by"]
    # The ill-conditioned fit is on the page already, beside its peer.
    listed = [f"{name} {multiple}" for name, multiple, *_ in rows if name != ILL_CONDITIONED]
    return Report(table(header, rows), {(SPEED, "layouts"): ", ".join(listed)})
