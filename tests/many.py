"""Hard rows for many small fits, and the check that each is a fit of its own rows."""

import numpy as np
from numpy.testing import assert_allclose

from gradfit import Regressor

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


def part(rows, *arrays):
    return [None if array is None else array[rows] for array in arrays]
