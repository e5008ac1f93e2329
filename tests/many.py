"""Hard rows for many small fits, and the check that each is a fit of its own rows."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gradfit import Regressor
from panels import Textbook, with_ones

FEWEST_ROWS = 12
HARDSHIPS = ["plain", "spikes", "seconds", "nanoseconds", "near", "perfect", "weights", "all"]


def hard_rows(hardship, rows, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(rows, 3)), None
    if hardship in ("near", "all"):
        X[:, 1] = X[:, 0] + 10.0 ** rng.integers(-8, -3) * X[:, 1]
    y = 1 + X @ [2, -1, 0.5] + rng.normal(size=rows) * (1e-7 if hardship == "perfect" else 1)
    if hardship in ("seconds", "all"):
        X[:, 2] = 1.7e9 + np.arange(rows) + rng.random(rows)
    if hardship in ("spikes", "all"):
        X[rng.integers(rows, size=4), 2 * rng.integers(2, size=4)] = 1e9
        y[rng.integers(rows, size=2)] = -1e12
    if hardship in ("weights", "all"):
        weights = 10.0 ** rng.uniform(-3, 3, rows)
    if hardship == "nanoseconds":
        X = (1000 * X).astype(np.int64) + np.array([0, 0, 1_700_000_000_000_000_000])
    return X, y, weights


def assert_own_fit(fits, index, X, y, weights=None, rtol=1e-9, **settings):
    model = Regressor(**settings).fit(X, y, weights)
    summary = model.summary()
    assert fits.n_samples[index] == model.n_samples_seen_
    expected = [model.intercept_, *model.coef_]
    assert_allclose([fits.intercept[index], *fits.coef[index]], expected, rtol=rtol)
    assert_allclose(fits.std_err[index], summary.std_err, rtol=rtol)
    assert_allclose(fits.r2[index], summary.r2, rtol=rtol)


def assert_least_squares(fits, index, X, y, weights=None):
    """Against NumPy's QR, on rows that are well conditioned."""
    weights = np.ones(len(y)) if weights is None else weights / weights.max()
    book = Textbook.of(with_ones(X), y, weights)
    variance = weights @ book.residuals**2 / (len(y) - len(book.coef))
    assert fits.n_samples[index] == len(y)
    assert_allclose([fits.intercept[index], *fits.coef[index]], book.coef, rtol=1e-8, atol=1e-11)
    assert_allclose(fits.std_err[index], np.sqrt(variance * np.diag(book.bread)), rtol=1e-8)


def assert_all_least_squares(fits, X, y, starts, ends, weights=None, order=None):
    """Each fit of enough rows, against the normal equations of its span of the rows.

    X, y and the weights are small whole numbers, so differences of running sums are exact.
    """
    weights = np.ones(len(y), int) if weights is None else weights
    columns = np.c_[np.ones(len(y), int), X, y]
    products = weights[:, None, None] * columns[:, :, None] * columns[:, None, :]
    totals = np.cumsum([0 * products[0], *products], axis=0)
    order = np.arange(len(fits)) if order is None else order
    assert_array_equal(fits.n_samples[order], ends - starts)
    is_full = ends - starts >= FEWEST_ROWS
    sums, order = (totals[ends] - totals[starts])[is_full].astype(float), order[is_full]
    bread = np.linalg.inv(sums[:, :-1, :-1])
    coef = np.einsum("fij,fj->fi", bread, sums[:, -1, :-1])
    left = sums[:, -1, -1] - np.einsum("fi,fi->f", coef, sums[:, -1, :-1])
    variance = left / (fits.n_samples[order] - coef.shape[1])
    assert_allclose(np.c_[fits.intercept, fits.coef][order], coef, rtol=1e-9, atol=1e-9)
    assert_allclose(fits.std_err[order] ** 2, variance[:, None] * np.einsum("fii->fi", bread), 1e-8)


def whole_rows(rows, features, is_weighted):
    rng = np.random.default_rng(rows)
    X = rng.integers(-999, 999, size=(rows, features))
    y = 2 * X.sum(axis=1) + rng.integers(-999, 999, size=rows)
    return X, y, rng.integers(1, 9, size=rows) if is_weighted else None


def part(rows, *arrays):
    return [None if array is None else array[rows] for array in arrays]
