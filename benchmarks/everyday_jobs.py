"""What people do with a table, and the peers that do the same."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import polars_ols
import scipy.special
import statsmodels.api as sm
from sklearn.linear_model import (
    ElasticNetCV,
    HuberRegressor,
    Lasso,
    LinearRegression,
    Ridge,
)
from sklearn.model_selection import KFold

from gradfit import Regressor

from .panels import against_fereg
from .peers import Call
from .quantiles import their_median
from .real import MISCOUNTED
from .targets import errors_by_eigenvectors
from .work import Case

HUBER_THRESHOLD = 1.345
LAGS = 4
WINDOW = 250
# On collinear columns, the peers lose digits.
ROUGH = 1e-2
ROUGH_SANDWICH = 1e-4


class Entrant(NamedTuple):
    name: str
    call: Call
    # Of the call's result. It is not timed.
    answer: Callable[[Any], np.ndarray] = np.asarray
    # Whether it is a slow loop, which only checks the answer where no library agrees.
    is_last_resort: bool = False


class Job(NamedTuple):
    work: str
    ours: Entrant
    peers: list[Entrant]
    tolerance: float
    # Whether the answers are losses, so that a peer with a higher one may have stopped short.
    is_minimum: bool = False


def job_of(case: Case) -> Job:
    peers = [Entrant(case.peer, case.theirs)]
    return Job(case.work, Entrant("gradfit", case.ours), peers, case.tolerance)


def standardised(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def estimators(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    """The answers are the losses."""
    alpha = abs(X.T @ y).max() / len(y) / 100
    pairs = {
        "least squares": (Regressor(), LinearRegression(tol=1e-12)),
        "ridge": (Regressor(alpha=1 / len(y)), Ridge()),
        "lasso": (
            Regressor(alpha=alpha, l1_ratio=1),
            Lasso(alpha, precompute=True, max_iter=10**6),
        ),
        "non-negative": (Regressor(positive=True), LinearRegression(positive=True)),
    }

    def loss(model: Regressor | LinearRegression, l1: float) -> np.ndarray:
        error = np.square(y - model.fit(X, y).predict(X)).mean(keepdims=True)
        return error + 2 * l1 * abs(model.coef_).sum()

    for work, (ours, theirs) in pairs.items():
        l1 = ours.alpha * ours.l1_ratio
        yield Case(work, partial(loss, ours, l1), "scikit-learn", partial(loss, theirs, l1), ROUGH)


def huber(X: np.ndarray, y: np.ndarray) -> Job:
    """The peer estimates the scale in another way, so the answers are the losses at gradfit's."""
    model = Regressor(loss="huber")
    threshold = HUBER_THRESHOLD * model.fit(X, y).scale_

    def objective(fit: Any) -> np.ndarray:
        return scipy.special.huber(threshold, y - fit.predict(X)).mean(keepdims=True)

    ours = Entrant("gradfit", partial(model.fit, X, y), objective)
    peer = Entrant("scikit-learn", partial(HuberRegressor(alpha=0).fit, X, y), objective)
    return Job("Huber", ours, [peer], ROUGH, is_minimum=True)


def median(X: np.ndarray, y: np.ndarray) -> Job:
    """The answers are the mean absolute errors."""
    design = sm.add_constant(X)

    def error(predicted: np.ndarray) -> np.ndarray:
        return abs(y - predicted).mean(keepdims=True)

    model = Regressor(loss="quantile")
    ours = Entrant("gradfit", partial(model.fit, X, y), lambda fit: error(fit.predict(X)))
    peer = Entrant("statsmodels", partial(their_median, design, y), lambda w: error(design @ w))
    return Job("a median", ours, [peer], ROUGH, is_minimum=True)


def cross_validated(X: np.ndarray, y: np.ndarray, work: str, l1_ratio: float) -> Job:
    """The answers are the least errors along the path."""
    model = Regressor(alpha="cv", l1_ratio=l1_ratio, cv=KFold(5), standardize=False)
    alphas = model.fit(X, y).path_.alphas

    def least(errors: np.ndarray) -> np.ndarray:
        return errors.mean(axis=1).min(keepdims=True)

    peer = Entrant("NumPy", partial(errors_by_eigenvectors, X, y[:, None], alphas), least)
    if l1_ratio:
        theirs = ElasticNetCV(l1_ratio=l1_ratio, alphas=alphas, cv=KFold(5))
        peer = Entrant("scikit-learn", lambda: theirs.fit(X, y).mse_path_, least)
    ours = Entrant("gradfit", lambda: model.fit(X, y).path_.mse, least)
    return Job(work, ours, [peer], ROUGH, is_minimum=True)


def robust_errors(frame: pl.DataFrame) -> Case:
    """The answers are the intercept's errors, since a column that one row decides has none."""
    names = frame.columns[:-1]
    query = polars_ds.lin_reg_report(*names, target="y", add_bias=True, std_err="hc1")

    def ours() -> np.ndarray:
        return Regressor(cov="HC1").fit(frame, "y").summary().std_err[:1]

    def theirs() -> np.ndarray:
        report = frame.select(query.alias("report")).unnest("report")
        return report["hc1_se"].to_numpy()[-1:]

    return Case("HC1", ours, "polars-ds", theirs, ROUGH)


def inference(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    design = sm.add_constant(X)
    options = {"maxlags": LAGS, "use_correction": True}
    yield Case(
        "HAC",
        lambda: Regressor(cov="HAC", lags=LAGS).fit(X, y).summary().std_err[:1],
        "statsmodels",
        lambda: sm.OLS(y, design).fit(cov_type="HAC", cov_kwds=options).bse[:1],
        ROUGH_SANDWICH,
    )
    model = Regressor().fit(X, y)
    peer = sm.OLS(y, design).fit()
    yield Case(
        "`predict_interval`",
        lambda: model.predict_interval(X),
        "statsmodels",
        lambda: peer.get_prediction(design).conf_int(obs=True),
        1e-6,
    )

    def their_influence() -> np.ndarray:
        return sm.OLS(y, design).fit().get_influence().hat_matrix_diag

    # statsmodels' fit does the leverages' work, so both are timed with their fits.
    yield Case(
        "a fit and its `influence`",
        lambda: Regressor().fit(X, y).influence(X, y).leverage,
        "statsmodels",
        their_influence,
        1e-6,
    )


def by_running_sums(design: np.ndarray, y: np.ndarray, first: int, length: int) -> np.ndarray:
    """The line of each window from the `first` full one on, by a pseudo-inverse."""
    both = np.c_[design, y]
    sums = both[: first - 1].T @ design[: first - 1]
    lines = []
    for row in range(first - 1, len(y)):
        sums += np.outer(both[row], design[row])
        if row >= length:
            sums -= np.outer(both[row - length], design[row - length])
        lines.append(np.linalg.pinv(sums[:-1], hermitian=True) @ sums[-1])
    return np.array(lines)


def as_matrix(lines: pl.Series, width: int) -> np.ndarray:
    """A row for each list or struct of coefficients, with NaN for those that are null."""
    if lines.dtype == pl.List:
        lines = lines.list.to_struct(fields=list(map(str, range(width))))
    return lines.struct.unnest().to_numpy()


def windows(frame: pl.DataFrame, work: str, is_expanding: bool) -> Job:
    """The answers are the forecasts, from the first full window on."""
    names = frame.columns[:-1]
    design, y = np.c_[frame[names].to_numpy(), np.ones(len(frame))], frame["y"].to_numpy()
    first = min(WINDOW, len(frame) * 3 // 4)
    length = None if is_expanding else first
    ols = polars_ols.LeastSquares(pl.col("y"))
    options = {"add_intercept": True, "mode": "coefficients"}
    queries = {"polars-ols": ols.rolling_ols(*names, window_size=length or len(y), **options)}
    if length:
        query = polars_ds.rolling_lin_reg(*names, target="y", window_size=length, add_bias=True)
    else:
        query = polars_ds.recursive_lin_reg(*names, target="y", start_with=first, add_bias=True)
    queries["polars-ds"] = query.struct.field("coeffs")

    def forecasts(lines: np.ndarray) -> np.ndarray:
        return (lines[first - len(y) - 1 : -1] * design[first:]).sum(axis=1)

    def peer(name: str, query: pl.Expr) -> Entrant:
        return Entrant(
            name,
            partial(frame.select, query),
            lambda own: forecasts(as_matrix(own[:, 0], len(names) + 1)),
        )

    peers = [peer(*named) for named in queries.items()]
    in_numpy = partial(by_running_sums, design, y, first, length or len(y))
    peers.append(Entrant("NumPy", in_numpy, forecasts, is_last_resort=True))
    ours = partial(Regressor().fit_rolling, frame, "y", length, min_rows=first)
    return Job(work, Entrant("gradfit", ours, lambda fits: fits.predicted[first:]), peers, ROUGH)


def groups(frame: pl.DataFrame, codes: np.ndarray) -> Job:
    """The answers are the fitted values. `codes` number the groups from 0."""
    names = frame.columns[:-1]
    design = np.c_[frame[names].to_numpy(), np.ones(len(frame))]
    frame = frame.with_columns(group=codes)
    ols = polars_ols.LeastSquares(pl.col("y"))
    queries = {
        "polars-ols": ols.ols(*names, add_intercept=True, mode="coefficients", solve_method="svd"),
        "polars-ds": polars_ds.lin_reg(*names, target="y", add_bias=True),
    }

    def fitted(lines: np.ndarray) -> np.ndarray:
        return (lines[codes] * design).sum(axis=1)

    def peer(name: str, query: pl.Expr) -> Entrant:
        def call() -> pl.DataFrame:
            return frame.group_by("group").agg(query).sort("group")

        return Entrant(name, call, lambda own: fitted(as_matrix(own[:, 1], len(names) + 1)))

    def by_lstsq() -> np.ndarray:
        y = frame["y"].to_numpy()
        parts = np.split(np.argsort(codes), np.bincount(codes).cumsum()[:-1])
        return np.array([np.linalg.lstsq(design[rows], y[rows])[0] for rows in parts])

    ours = partial(Regressor().fit_groups, frame, "y", "group")
    peers = [peer(*named) for named in queries.items()]
    peers.append(Entrant("NumPy", by_lstsq, fitted, is_last_resort=True))
    return Job("groups", Entrant("gradfit", ours, lambda fits: fits.predict(frame)), peers, ROUGH)


def jobs(frame: pd.DataFrame, effects: list[str]) -> Iterator[Job]:
    numbers = frame.drop(columns=effects)
    X = np.ascontiguousarray(numbers.drop(columns="y"), float)
    y = frame.y.to_numpy(float)
    # scikit-learn needs these.
    scaled = standardised(X)
    yield from map(job_of, estimators(scaled, y))
    yield huber(scaled, y)
    yield median(scaled, y)
    for work, l1_ratio in {"ridge": 0, "elastic net": 0.5, "lasso": 1}.items():
        yield cross_validated(scaled, y, f"cross-validated {work}", l1_ratio)
    floats = pl.from_pandas(numbers).cast(pl.Float64)
    yield job_of(robust_errors(floats))
    yield from map(job_of, inference(X, y))
    yield windows(floats, "windows", is_expanding=False)
    yield windows(floats, "expanding windows", is_expanding=True)
    yield groups(
        floats, pd.factorize(frame[effects[-1]])[0] if effects else np.arange(len(y)) // WINDOW
    )
    if effects:
        yield job_of(against_fereg("effects", frame, effects, None, MISCOUNTED))
        yield job_of(against_fereg("effects, clustered", frame, effects, effects[-1], MISCOUNTED))
