"""All work but plain least squares, each beside one peer.

For another row, yield a `Case` from one of these functions, or from a new one listed in `GROUPS`.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.signal import lfilter
from sklearn.linear_model import (
    HuberRegressor,
    Lasso,
    LassoCV,
    LassoLars,
    LinearRegression,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import KFold

from gradfit import RankWarning, Regressor

from .bench import Bench
from .data import normal, problem, sparse, target, with_condition_number
from .peers import Call, Line
from .report import SPEED, Report, duration, ratio, shape, table

STEPS = 2000
# Small enough that the last step is short of the optimum, so agreement shows the same path.
RATE = 0.001


class Case(NamedTuple):
    """Two calls that each give an array, or a model with `coef_` and `intercept_`."""

    work: str
    ours: Call
    peer: str
    theirs: Call
    tolerance: float = 1e-9


def quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return call(*arguments)


def fits(work: str, X: Any, y: Any, ours: Regressor, peer: Any, tolerance: float) -> Case:
    """The case of two estimators that fit the same data."""
    label = f"{work}, {shape(*X.shape)}"
    return Case(label, lambda: ours.fit(X, y), f"`{peer!r}`", lambda: peer.fit(X, y), tolerance)


def prediction(bench: Bench) -> Iterator[Case]:
    X, y = problem(bench.rows(1_000_000), 20)
    model, peer = Regressor().fit(X, y), LinearRegression().fit(X, y)
    row, w, b = X[:1], peer.coef_, peer.intercept_
    one, many = (f"`predict`, {shape(*new.shape)}" for new in (row, X))
    yield Case(one, lambda: model.predict(row), "`LinearRegression()`", lambda: peer.predict(row))
    yield Case(many, lambda: model.predict(X), "`X @ w + b`", lambda: X @ w + b)


def numpy_loop(x: np.ndarray, y: np.ndarray) -> Line:
    """Textbook descent from zero. Unlike gradfit's, it records no loss."""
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


def textbook(bench: Bench) -> Iterator[Case]:
    X, y = problem(bench.rows(1_000_000), 1)
    yield Case(
        f"{STEPS:,} textbook steps, {shape(*X.shape)}",
        lambda: Regressor(learning_rate=RATE, max_iter=STEPS, tol=None).fit(X, y),
        "a NumPy loop",
        lambda: numpy_loop(X[:, 0], y),
    )


def hard_data(bench: Bench) -> Iterator[Case]:
    X = with_condition_number(normal(bench.rows(1_000_000), 20), 1e5)
    yield fits("condition number 1e5", X, target(X), Regressor(), LinearRegression(), 1e-8)

    # The two estimate the noise's scale differently, so they agree only to a part of the noise.
    X = normal(bench.rows(200_000), 20)
    y = target(X, noise=0) + np.random.default_rng(6).standard_t(2, len(X))
    yield fits("Huber, heavy tails", X, y, Regressor(loss="huber"), HuberRegressor(), 1e-2)


def correlated(rows: int, columns: int) -> np.ndarray:
    """Columns i and j have the correlation 0.9^|i - j|."""
    noise = normal(rows, columns)
    noise[:, 1:] *= (1 - 0.9**2) ** 0.5
    return np.ascontiguousarray(lfilter([1], [1, -0.9], noise))


def penalties(bench: Bench) -> Iterator[Case]:
    X = correlated(bench.rows(200_000), bench.columns(100))
    ours, peer = Regressor(alpha=0.01, l1_ratio=1), Lasso(alpha=0.01, precompute=True)
    # Lasso's default tolerance leaves it short of the optimum.
    yield fits("lasso, correlated", X, target(X[:, ::5]), ours, peer, 1e-2)

    # Ridge sums the squared residuals where gradfit averages them: its alpha of 1 is 1 / rows.
    rows = bench.rows(1_000_000)
    X = sparse(rows, bench.rows(50_000), per_row=10)
    ours, peer = Regressor(alpha=1 / rows), Ridge(tol=1e-10)
    yield fits("sparse ridge, 10 entries a row", X, target(X), ours, peer, 1e-7)

    X, y = problem(bench.columns(500), bench.rows(20_000))
    yield fits("wide ridge", X, y, Regressor(alpha=1 / len(X)), Ridge(), 1e-7)


def normal_equations(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    means = X.mean(axis=0)
    return np.linalg.solve(X.T @ X - len(X) * np.outer(means, means), X.T @ y - means * y.sum())


def least_norm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]


def many_columns(bench: Bench) -> Iterator[Case]:
    tall, short = [(20_000, 2000), (3000, 1000)], [(100, 1000), (1000, 1000), (1500, 2000)]
    for rows, columns in tall + short:
        X, y = problem(bench.rows(rows), bench.columns(columns))
        peer = normal_equations if rows > columns else least_norm
        yield Case(
            f"least squares, {shape(*X.shape)}",
            lambda X=X, y=y: quietly(Regressor().fit, X, y).coef_,
            "NumPy normal equations" if rows > columns else "`numpy.linalg.lstsq`",
            partial(peer, X, y),
        )
    X = normal(bench.rows(2600), bench.columns(2049)).cumsum(axis=1)
    yield fits("random walks", X, target(X), Regressor(), LinearRegression(), 1e-7)


def short_penalties(bench: Bench) -> Iterator[Case]:
    X, y = problem(1000, bench.columns(2048))
    yield fits("short ridge", X, y, Regressor(alpha=1 / len(X)), Ridge(), 1e-9)
    X, y = problem(200, bench.columns(2000))
    ours, peer = Regressor(alpha=1, l1_ratio=1), LassoLars(max_iter=5000)
    yield fits("short lasso, y in dollars", X, 1e4 * y, ours, peer, 1e-7)

    gaps = np.subtract.outer(np.linspace(0, 1, 300), np.linspace(0, 1, bench.columns(1000)))
    peaks = np.exp(-((gaps / 0.02) ** 2) / 2)
    spectrum = peaks[:, ::47].sum(axis=1) + 0.01 * normal(300, seed=3)
    yield Case(
        f"non-negative, overlapping peaks, {shape(*peaks.shape)}",
        lambda: Regressor(positive=True, fit_intercept=False).fit(peaks, spectrum).coef_,
        "`scipy.optimize.nnls`",
        lambda: nnls(peaks, spectrum, maxiter=100_000)[0],
        1e-7,
    )


def path(X: np.ndarray, l1_ratio: float) -> Case:
    """On the same folds and grid. The peer's default tolerance leaves it short of the optimum."""
    y, folds = target(X[:, :: X.shape[1] // 20], noise=3), KFold(5)
    ours = Regressor(alpha="cv", l1_ratio=l1_ratio, cv=folds, standardize=False)
    alphas = ours.fit(X, y).path_.alphas
    if l1_ratio:
        name, peer = "lasso", LassoCV(alphas=alphas, cv=folds)
    else:
        scaled = alphas * len(X) * 4 / 5
        name, peer = "ridge", RidgeCV(scaled, cv=folds, scoring="neg_mean_squared_error")
    work = f"cross-validated {name}, {shape(*X.shape)}"

    def theirs() -> Any:
        peer.fit(X, y)
        # Near the lowest error, the peer's own tolerance can decide between two neighbours.
        mse = ours.path_.mse.mean(axis=1)
        chosen = np.argmin(abs(peer.alphas - peer.alpha_))
        if mse[chosen] > (1 + 1e-6) * mse.min():
            raise AssertionError(f"{work}: the peer chose alpha {chosen}, not {mse.argmin()}")
        return peer

    return Case(work, lambda: ours.fit(X, y), f"`{type(peer).__name__}`", theirs, 0.1)


def paths(bench: Bench) -> Iterator[Case]:
    for rows, columns, l1_ratio in [
        (200_000, 100, 1),
        (10_000, 1000, 1),
        (500, 5000, 1),
        (200_000, 100, 0),
    ]:
        yield path(correlated(bench.rows(rows), bench.columns(columns)), l1_ratio)


GROUPS: list[Callable[[Bench], Iterator[Case]]] = [
    prediction,
    textbook,
    hard_data,
    many_columns,
    penalties,
    short_penalties,
    paths,
]


def run(bench: Bench) -> Report:
    return report(bench, "work", GROUPS)


def report(bench: Bench, region: str, groups: list[Callable[[Bench], Iterator[Case]]]) -> Report:
    brief, full = [], []
    for case in (case for group in groups for case in group(bench)):
        ours, theirs = bench.race(case.ours, case.theirs)
        cells = [case.work, ratio(theirs.seconds / ours.seconds), case.peer, duration(ours.seconds)]
        distance = bench.agreement(ours.result, theirs.result, case.tolerance)
        brief.append(cells)
        full.append([*cells, duration(theirs.seconds), distance])
    header = ["work", "speed-up", "peer", "gradfit's time"]
    return Report(
        table([*header, "peer's time", "answers differ by"], full),
        {(SPEED, region): table(header, brief)},
    )
