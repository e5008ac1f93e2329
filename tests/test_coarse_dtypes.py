"""float32 and float16: a direction that explains y stays, and one that is only rounding goes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from checks import assert_exact
from fitting import streamed
from gradfit import RankWarning, Regressor


def hill(rng, rows=5000):
    """A peak over a city's coordinates. In float32, the squares' curvature is about an ulp."""
    a, b = 47.6 + 0.02 * rng.normal(size=rows), -122.3 + 0.02 * rng.normal(size=rows)
    y = -1000 * ((a - 47.6) ** 2 + (b + 122.3) ** 2) + 0.1 * rng.normal(size=rows)
    return np.c_[a, b, a**2, b**2].astype(np.float32), y


def shares(rng, rows, count, dtype):
    parts = rng.uniform(0.01, 1, (rows, count)).astype(dtype)
    return parts / parts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [200, 5000])
def test_curvature_at_the_size_of_the_rounding_is_fitted(rng, rows, container):
    X, y = hill(rng, rows)
    model = Regressor().fit(container(X), y)
    assert_exact(model, X, y)
    assert model.rank_ == 4
    summary = model.summary()
    assert summary.r2 == pytest.approx(model.score(X, y))
    assert (summary.r2 > 0.5, summary.notes) == (True, [])


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 1e-9, "l1_ratio": 1},
        {"alpha": 1e-12},
        {"alpha": 1e-12, "l1_ratio": 0.5},
        {"positive": True},
        {"loss": "huber"},
        {"fit_intercept": False},
    ],
    ids=str,
)
def test_every_kind_of_fit_does_as_well_as_in_float64(rng, settings):
    X, y = hill(rng)
    X *= np.float32([1, -1, -1, -1])  # So that the best coefficients are positive.
    if "fit_intercept" in settings:
        X = np.c_[X, np.ones(len(X), np.float32)]
    coarse, fine = (Regressor(**settings).fit(x, y).score(x, y) for x in (X, X.astype(float)))
    assert coarse == pytest.approx(fine, abs=1e-6)
    assert fine > 0.3


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize(("rows", "columns"), [(12, 1), (500, 50), (3000, 100)])
def test_float16_columns_that_span_a_few_ulps_are_not_constant(rng, rows, columns, solver):
    X = (1000 + 0.7 * rng.normal(size=(rows, columns))).astype(np.float16)
    y = X.astype(float).sum(axis=1) + 0.05 * columns**0.5 * rng.normal(size=rows)
    assert_exact(Regressor(solver=solver).fit(X, y), X, y, tolerance=1e-7)


@pytest.mark.parametrize("noise", [0, 1e-6, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("rows", "count"), [(8, 3), (300, 10), (50_000, 4)])
def test_shares_keep_their_rank_however_well_they_fit(rng, rows, count, dtype, noise):
    X = shares(rng, rows, count, dtype)
    y = X.astype(float) @ np.arange(count) + noise * rng.normal(size=rows)
    with pytest.warns(RankWarning):
        assert Regressor().fit(X, y).rank_ == count - 1


def test_a_true_dependence_beside_a_real_signal_keeps_its_rank(rng):
    X, y = hill(rng)
    X = np.c_[X, shares(rng, len(y), 3, np.float32), X[:, 0] + X[:, 1]]
    with pytest.warns(RankWarning):
        model = Regressor().fit(X, np.c_[rng.normal(size=len(y)), y])
    assert model.rank_ == 6
    assert np.var(y - model.predict(X)[:, 1]) < 0.35 * np.var(y)


def test_a_short_table_of_low_rank_keeps_it(rng):
    X = rng.normal(size=(50, 10)).astype(np.float32) @ rng.normal(size=(10, 200)).astype(np.float32)
    with pytest.warns(RankWarning):
        assert Regressor().fit(X, rng.normal(size=50)).rank_ == 10


@pytest.mark.parametrize("slope", [0, 0.5])
def test_one_coarse_batch_does_not_coarsen_a_stream(rng, slope):
    x = 1.7e9 + np.arange(600.0)
    y = slope * np.arange(600) + rng.normal(size=600)
    model = Regressor().partial_fit(x[:1].astype(np.float32), y[:1]).partial_fit(x[1:], y[1:])
    assert_exact(model, x, y)


def test_a_stream_of_coarse_batches_still_finds_their_dependence(rng):
    X = shares(rng, 600, 4, np.float32)
    y = X[:, 0] + rng.normal(size=600)
    with pytest.warns(RankWarning):
        assert_allclose(streamed(7, X, y).coef_, Regressor().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_few_heavy_rows_do_not_make_rounding_a_signal(missing):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = shares(rng, 300, 4, np.float32)
        y = X @ [1, 2, 3, 4] + rng.normal(size=300)
        for weights in (0.95 ** np.arange(300), np.exp(2 * rng.normal(size=300))):
            with pytest.warns(RankWarning):
                assert Regressor(missing=missing).fit(X, y, weights).rank_ == 3


def test_a_signal_survives_uneven_weights_and_outliers(rng):
    X, y = hill(rng)
    assert Regressor().fit(X, y, np.exp(rng.normal(size=len(y)))).rank_ == 4
    y[:20] += 1e3
    assert Regressor(loss="huber").fit(X, y).rank_ == 4
