"""Many targets, many folds, many columns and many small batches, each beside one peer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.model_selection import KFold

from gradfit import Regressor

from .bench import Bench
from .data import normal, problem
from .report import Report, shape
from .work import Case, correlated, quietly, report


def with_targets(X: np.ndarray, targets: int) -> np.ndarray:
    return X @ normal(X.shape[1], targets, seed=1) + 10 * normal(len(X), targets, seed=2)


def normal_equations(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    X = X - X.mean(axis=0)
    return np.linalg.solve(X.T @ X, X.T @ Y).T


def many_targets(bench: Bench) -> Iterator[Case]:
    X = normal(2000, bench.columns(500))
    Y = with_targets(X, bench.columns(1000))
    yield Case(
        f"{Y.shape[1]:,} targets, {shape(*X.shape)}",
        lambda: Regressor().fit(X, Y).coef_,
        "NumPy normal equations",
        partial(normal_equations, X, Y),
    )


def errors_by_eigenvectors(X: np.ndarray, Y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Each alpha's error in each of five folds. It makes no fit on all the rows."""
    errors = []
    for train, test in KFold(5).split(X):
        x_mean, y_mean = X[train].mean(axis=0), Y[train].mean(axis=0)
        centred = X[train] - x_mean
        values, vectors = np.linalg.eigh(centred.T @ centred)
        along = vectors.T @ (centred.T @ (Y[train] - y_mean))
        turned, held_out = (X[test] - x_mean) @ vectors, Y[test] - y_mean
        scales = 1 / np.add.outer(alphas * len(train), values)
        errors.append([np.mean((turned * own @ along - held_out) ** 2) for own in scales])
    return np.transpose(errors)


def ridge_paths(bench: Bench) -> Iterator[Case]:
    for rows, columns, targets in [(5000, 1000, 1), (2000, 500, 200)]:
        X = correlated(rows, bench.columns(columns))
        Y = with_targets(X, bench.columns(targets))
        model = Regressor(alpha="cv", cv=KFold(5), standardize=False)
        alphas = model.fit(X, Y).path_.alphas
        yield Case(
            f"cross-validated ridge, {shape(*X.shape)}" + f", {targets} targets" * (targets > 1),
            lambda model=model, X=X, Y=Y: model.fit(X, Y).path_.mse,
            "an eigendecomposition for each fold, in NumPy",
            partial(errors_by_eigenvectors, X, Y, alphas),
        )


def with_levels(
    rows: int, numbers: int, counts: tuple[int, ...]
) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = problem(rows, numbers)
    frame, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0)
    for place, count in enumerate(counts):
        codes = rng.integers(count, size=rows)
        frame[f"c{place}"] = pd.Categorical(codes)
        y = y + rng.normal(size=count)[codes]
    return frame, y


def ridge_paths_with_levels(bench: Bench) -> Iterator[Case]:
    for counts in [(300,), (300, 50, 12)]:
        frame, y = with_levels(bench.rows(10_000), 5, tuple(map(bench.columns, counts)))
        model = Regressor(alpha="cv", cv=KFold(5), standardize=False)
        alphas = model.fit(frame, y).path_.alphas
        dummies = pd.get_dummies(frame).to_numpy(float)
        levels = " and ".join(map(str, counts))
        yield Case(
            f"cross-validated ridge, {shape(len(y), 5)} with {levels} levels",
            lambda model=model, frame=frame, y=y: model.fit(frame, y).path_.mse,
            "the same on one-hot columns",
            partial(errors_by_eigenvectors, dummies, y[:, None], alphas),
        )


def wide_frame(bench: Bench) -> Iterator[Case]:
    X, y = problem(200, bench.rows(20_000))
    frame = pd.DataFrame(X).add_prefix("x")
    yield Case(
        f"a pandas frame, fit and `predict`, {shape(*X.shape)}",
        lambda: quietly(Regressor().fit, frame, y).predict(frame),
        "`LinearRegression()`",
        lambda: LinearRegression().fit(frame, y).predict(frame),
    )


def small_batches(bench: Bench) -> Iterator[Case]:
    X, y = problem(bench.rows(100_000), 10)
    batches = [(X[start : start + 100], y[start : start + 100]) for start in range(0, len(y), 100)]

    def stream(model: Regressor | SGDRegressor) -> Regressor | SGDRegressor:
        for batch in batches:
            model.partial_fit(*batch)
        return model

    yield Case(
        f"SGD's `partial_fit`, {len(batches):,} batches of 100 × 10",
        lambda: stream(Regressor(solver="sgd", random_state=0)),
        "`SGDRegressor()`",
        lambda: stream(SGDRegressor(random_state=0)),
        # Each hovers about the optimum.
        0.5 if bench.smoke else 0.1,
    )


GROUPS = [many_targets, ridge_paths, ridge_paths_with_levels, wide_frame, small_batches]


def run(bench: Bench) -> Report:
    return report(bench, "targets", GROUPS)
