"""One spectrum for each fold gives a ridge's whole path, with the digits of single fits."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from gradfit import Regressor

exactly = np.vectorize(Fraction, otypes=[object])


def exact_ridge(X, Y, alpha, fit_intercept):
    """The coefficients and the intercepts, in fractions."""
    x_mean, y_mean = X.sum(axis=0) * fit_intercept / len(X), Y.sum(axis=0) * fit_intercept / len(X)
    system = (X - x_mean).T @ np.c_[X - x_mean, Y - y_mean]
    columns = range(X.shape[1])
    system[columns, columns] += Fraction(alpha) * len(X)
    for j in columns:
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    coef = system[:, len(columns) :]
    return coef, y_mean - x_mean @ coef


def hard_table(kind, rng):
    X, noise = rng.normal(size=(30, 5)), rng.normal(size=(30, 5))
    if kind == "powers":
        X = rng.uniform(1, 2, size=(30, 1)) ** np.arange(1, 6)
    elif kind == "repeats":
        X[:, 1], X[:, 2] = X[:, 0], 7
    elif kind == "offsets":
        X += 1e6
    Y = X @ rng.normal(size=(5, 5)) + noise * (1e-9 if kind in ("perfect", "powers") else 1)
    units = {"scales": np.logspace(-3, 3, 5), "wild scales": np.logspace(-12, 12, 5), "huge": 1e100}
    return X * units.get(kind, 1), Y


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "kind", ["plain", "powers", "repeats", "offsets", "perfect", "scales", "wild scales", "huge"]
)
def test_hard_columns_keep_their_digits_all_along_the_path(kind, fit_intercept, rng):
    X, Y = hard_table(kind, rng)
    settings = {"alpha": "cv", "cv": KFold(3), "standardize": False}
    path = Regressor(**settings, fit_intercept=fit_intercept).fit(X, Y).path_
    spreads = X.std(axis=0) if fit_intercept else np.sqrt((X**2).mean(axis=0))
    X, Y = exactly(X), exactly(Y)
    for place in np.linspace(0, len(path.alphas) - 1, 12).astype(int):
        coef, _ = exact_ridge(X, Y, path.alphas[place], fit_intercept)
        expected, found = coef.T.astype(float) * spreads, path.coef[place] * spreads
        assert_allclose(found, expected, rtol=0, atol=2e-12 * abs(expected).max())
        coef, intercept = exact_ridge(X[10:], Y[10:], path.alphas[place], fit_intercept)
        error = ((X[:10] @ coef + intercept - Y[:10]) ** 2).sum() / Y[:10].size
        assert path.mse[place, 0] == pytest.approx(float(error), rel=1e-10, abs=0)


def assert_path_is_that_of_ridge(path, X, Y, cv):
    for place in (10, 55, 99):
        whole = Ridge(path.alphas[place] * len(X), solver="svd").fit(X, Y)
        assert_allclose(path.coef[place], whole.coef_, atol=1e-9 * abs(whole.coef_).max())
        assert_allclose(path.intercept[place], whole.intercept_, rtol=1e-8, atol=1e-9)
        for fold, (train, test) in enumerate(cv.split(X)):
            peer = Ridge(path.alphas[place] * len(train), solver="svd").fit(X[train], Y[train])
            expected = np.mean((peer.predict(X[test]) - Y[test]) ** 2)
            assert path.mse[place, fold] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("targets", [1, 2, 3])
def test_few_targets_on_many_columns_have_the_errors_of_single_fits(targets, rng):
    X = rng.normal(size=(900, 410)) + rng.normal(size=(900, 1)) + np.arange(900)[:, None] / 500
    Y = X @ rng.normal(size=(410, targets)) + 10 * rng.normal(size=(900, targets))
    path = Regressor(alpha="cv", cv=KFold(2), standardize=False).fit(X, Y).path_
    for fold, (train, test) in enumerate(KFold(2).split(X)):
        x_mean, y_mean = X[train].mean(axis=0), Y[train].mean(axis=0)
        left, values, right = np.linalg.svd(X[train] - x_mean, full_matrices=False)
        along, turned = left.T @ (Y[train] - y_mean), (X[test] - x_mean) @ right.T
        gains = values / np.add.outer(path.alphas * len(train), values**2)
        errors = [np.mean((turned * own @ along + y_mean - Y[test]) ** 2) for own in gains]
        assert_allclose(path.mse[:, fold], errors, rtol=1e-10)


@pytest.mark.parametrize("twin", [1, 1e-5], ids=["independent", "nearly dependent"])
@pytest.mark.parametrize("rows", [50, 400], ids=["short", "thin folds"])
def test_folds_with_few_rows_for_their_columns_and_many_targets(rows, twin, rng):
    X = rng.normal(size=(rows, 70))
    X[:, 1] = X[:, 0] + twin * X[:, 1]
    Y = X @ rng.normal(size=(70, 70)) + rng.normal(size=(rows, 70))
    settings = {"alpha": "cv", "cv": KFold(4), "standardize": False}
    one, several = (Regressor(**settings, n_jobs=n).fit(X, Y).path_ for n in (1, 3))
    assert_path_is_that_of_ridge(one, X, Y, KFold(4))
    assert_array_equal(one.mse, several.mse)
    assert_array_equal(one.coef, several.coef)


@pytest.mark.parametrize("counts", [(120,), (120, 8, 3), (420,), (480, 3)], ids=str)
def test_levels_get_the_same_path_as_columns_or_eliminated(counts, rng):
    codes = {f"c{i}": rng.permutation(np.arange(700) % count) for i, count in enumerate(counts)}
    X = pd.DataFrame(codes).astype("category")
    X.insert(0, "x", rng.normal(size=700))
    y = X.x.to_numpy() + np.sin(codes["c0"]) + rng.normal(size=700)
    model = Regressor(alpha="cv", cv=KFold(2), standardize=False, categorical=list(codes))
    path = model.fit(X, y).path_
    assert_path_is_that_of_ridge(path, pd.get_dummies(X).to_numpy(float), y, KFold(2))


def test_each_of_many_folds_is_trained_on_all_the_others(rng):
    y = rng.normal(size=500)
    path = Regressor(alpha="cv", cv=500).fit(np.ones((500, 1)), y).path_
    assert_allclose(np.sort(path.mse[0]), np.sort((y - (y.sum() - y) / 499) ** 2), rtol=1e-9)
