"""Other ways to fit least squares from Python.

Each takes X and y, does what is not the fit's own work, and returns the call to time. So
polars-ols gets its frame ready-made, and statsmodels and `lstsq` their column of ones.
"""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars_ols
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor

from . import THREADS

Call = Callable[[], Any]


class Line(NamedTuple):
    coef_: np.ndarray
    intercept_: float


def _line(parameters: np.ndarray, intercept: bool = True) -> Line:
    return Line(parameters[:-1], parameters[-1]) if intercept else Line(parameters, 0.0)


def _design(X: np.ndarray, intercept: bool) -> np.ndarray:
    return np.column_stack([X, np.ones(len(X))]) if intercept else X


def linear_regression(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    return lambda: LinearRegression(fit_intercept=intercept).fit(X, y)


def ridge(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    return lambda: Ridge(alpha=0, fit_intercept=intercept).fit(X, y)


def sgd(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    return lambda: SGDRegressor(penalty=None, fit_intercept=intercept, random_state=0).fit(X, y)


def intelex(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    from sklearnex.linear_model import LinearRegression

    return lambda: LinearRegression(fit_intercept=intercept, n_jobs=THREADS).fit(X, y)


def statsmodels(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    design = _design(X, intercept)
    return lambda: _line(sm.OLS(y, design).fit().params, intercept)


def polars(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    frame = pl.DataFrame(X, orient="row")
    query = polars_ols.compute_least_squares(
        pl.col("y"), *map(pl.col, frame.columns), add_intercept=intercept, mode="coefficients"
    )
    frame = frame.with_columns(y=y)
    return lambda: _line(np.array(list(frame.select(query).item().values())), intercept)


def lstsq(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    design = _design(X, intercept)
    return lambda: _line(np.linalg.lstsq(design, y)[0], intercept)


def normal_equations(X: np.ndarray, y: np.ndarray, intercept: bool = True) -> Call:
    """No checks and no copy of X: the products are centred afterwards."""

    def fit() -> Line:
        rows, columns = X.shape
        # On few columns, einsum is several times as fast as X.sum(axis=0) or ones @ X.
        x_mean = np.einsum("ij->j", X) / rows if intercept else np.zeros(columns)
        y_mean = np.einsum("i->", y) / rows if intercept else 0.0
        gram = X.T @ X - np.outer(rows * x_mean, x_mean)
        coef = np.linalg.solve(gram, y @ X - rows * y_mean * x_mean)
        return Line(coef, y_mean - x_mean @ coef)

    return fit


PEERS: dict[str, Callable[..., Call]] = {
    "NumPy normal equations": normal_equations,
    **({"scikit-learn-intelex": intelex} if find_spec("sklearnex") else {}),
    "`Ridge`": ridge,
    "`LinearRegression`": linear_regression,
    "`numpy.linalg.lstsq`": lstsq,
    "polars-ols": polars,
    "statsmodels": statsmodels,
    "`SGDRegressor`": sgd,
}
