"""Correct digits of rolling slopes, beside the peers. The reference is exact arithmetic."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import polars_ds
import polars_ols
from statsmodels.regression.rolling import RollingOLS

from gradfit import Regressor
from reference import digits, exact_fit

from .bench import Bench
from .report import ACCURACY, Report, table

ROWS, WINDOW, FIRST = 1000, 50, 200


def by_polars_ds(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    query = polars_ds.rolling_lin_reg("x", target="y", window_size=WINDOW, add_bias=True)
    fits = pl.DataFrame({"x": x, "y": y}).select(query.struct.field("coeffs").list.first())
    return fits.to_series().to_numpy()


def by_polars_ols(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    query = polars_ols.LeastSquares(pl.col("y")).rolling_ols(
        "x", window_size=WINDOW, add_intercept=True, mode="coefficients"
    )
    return pl.DataFrame({"x": x, "y": y}).select(query).to_series().struct.field("x").to_numpy()


CONTENDERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "gradfit": lambda x, y: Regressor().fit_rolling(x, y, WINDOW).coef[:, 0],
    "polars-ds": by_polars_ds,
    "polars-ols": by_polars_ols,
    "`RollingOLS`": lambda x, y: RollingOLS(y, np.c_[x, np.ones(ROWS)], WINDOW).fit().params[:, 0],
}


def cases() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))
    yield "normal", x, 2 * x + noise
    yield "after an outlier", np.where(np.arange(ROWS) == 100, 1e9, x), 2 * x + noise
    yield "Unix seconds", 1.7e9 + np.arange(ROWS), np.arange(ROWS) + noise


def measure(name: str, x: np.ndarray, y: np.ndarray) -> list[str]:
    windows = (slice(end - WINDOW + 1, end + 1) for end in range(FIRST, ROWS))
    exact = [exact_fit(x[rows, None], y[rows])[0][0] for rows in windows]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        slopes = [np.nan_to_num(contender(x, y)[FIRST:]) for contender in CONTENDERS.values()]
    return [name, *(f"{max(0.0, digits(own, exact)):.1f}" for own in slopes)]


def run(_: Bench) -> Report:
    content = table(["x", *CONTENDERS], (measure(*case) for case in cases()))
    return Report(content, {(ACCURACY, "rolling"): content})
