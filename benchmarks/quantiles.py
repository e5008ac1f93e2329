"""Quantile fits beside statsmodels, which only comes near the optimum; bounds and forgetting."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from statsmodels.api import QuantReg

from gradfit import Regressor

from .bench import Bench
from .bounds import bounded
from .data import problem
from .forgetting import exponential_windows
from .real import complete_rows
from .report import Report, shape
from .work import Case, report

NEARLY = 1e-4
# Each table's package and name, its y, its numbers, and its categories.
TIED = [
    ("ggplot2/diamonds", "price", "carat depth", "cut color clarity"),
    ("nycflights13/flights", "arr_delay", "dep_delay distance", "carrier origin"),
    ("stevedata/gss_wages", "realrinc", "age childs", "educcat gender"),
]


def their_median(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Maximum number of iterations")
        return QuantReg(y, X).fit().params


def medians(bench: Bench) -> Iterator[Case]:
    for rows, columns in ((100_000, 10), (1_000_000, 5)):
        X, y = problem(bench.rows(rows), columns)
        design = np.c_[X, np.ones(len(X))]
        yield Case(
            f"a median, {shape(*X.shape)}",
            lambda X=X, y=y: Regressor(loss="quantile").fit(X, y),
            "statsmodels",
            lambda design=design, y=y: their_median(design, y),
            100 * NEARLY if bench.smoke else NEARLY,
        )
    deciles = Regressor(loss="quantile", quantile=np.arange(1, 10) / 10)
    yield Case(
        f"nine quantiles, {shape(*X.shape)}",
        lambda: deciles.fit(X, y).coef_[4],
        "its own median",
        lambda: Regressor(loss="quantile").fit(X, y).coef_,
    )


def tied(work: str, frame: pd.DataFrame, categories: list[str]) -> Case:
    """Ties leave many optima, so the answers are the mean absolute errors."""
    X, y = frame.drop(columns="y"), frame.y.to_numpy(float)
    dummies = pd.get_dummies(X, columns=categories, drop_first=True)
    design = np.c_[dummies.to_numpy(float), np.ones(len(X))]
    model = Regressor(loss="quantile", categorical=categories)
    return Case(
        work,
        lambda: abs(y - model.fit(X, y).predict(X)).mean(keepdims=True),
        "statsmodels",
        lambda: abs(y - design @ their_median(design, y)).mean(keepdims=True),
        NEARLY,
    )


def real_medians(bench: Bench) -> Iterator[Case]:
    for table, y, numbers, categories in TIED:
        frame = complete_rows(bench, table, y, f"{numbers} {categories}".split())
        frame = frame.head(3000) if bench.smoke else frame
        yield tied(f"a median, `{table}`, {len(frame):,} rows", frame, categories.split())


def run(bench: Bench) -> Report:
    return report(bench, "quantiles", [medians, real_medians, bounded, exponential_windows])
