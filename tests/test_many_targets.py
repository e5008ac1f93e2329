"""Targets descend in bands, and each gets the answer that it would get alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, Ridge

from gradfit import Regressor
from reference import exact_fit


@pytest.mark.parametrize("twin", [1, 2.0**-12, 2.0**-30])
@pytest.mark.parametrize("columns", [5, 67])
def test_targets_of_any_size_get_every_digit(columns, twin, rng):
    X = rng.normal(size=(150, columns))
    X[:, 1] = X[:, 0] + twin * X[:, 1]
    Y = X @ rng.normal(size=(columns, 11)) + rng.normal(size=(150, 11)) * np.logspace(-12, 0, 11)
    Y *= np.logspace(-50, 50, 11)
    model, (coef, _) = Regressor().fit(X, Y), exact_fit(X, Y)
    assert (model.converged_, model.n_iter_) == (True, 1)
    assert_allclose(model.coef_, coef, rtol=1e-10)


@pytest.mark.parametrize(
    ("settings", "peer"),
    [
        ({}, Ridge(0)),
        ({"alpha": 0.1}, Ridge(60)),
        ({"alpha": 0.5, "l1_ratio": 1}, Lasso(0.5, tol=1e-12, precompute=True)),
    ],
    ids=["plain", "ridge", "lasso"],
)
def test_threads_share_the_targets_and_change_no_bit(settings, peer, rng):
    X = rng.normal(size=(600, 130))
    Y = X @ rng.normal(size=(130, 131)) + rng.normal(size=(600, 131))
    Y[:, 5] = 3
    one, several = (Regressor(**settings, n_jobs=n).fit(X, Y) for n in (1, 3))
    assert one.converged_
    # scikit-learn 1.7 warns of a constant target, whose coefficients are 0.
    expected = np.insert(peer.fit(X, np.delete(Y, 5, axis=1)).coef_, 5, 0, axis=0)
    assert_allclose(one.coef_, expected, atol=1e-9)
    assert_allclose(one.intercept_, np.insert(peer.intercept_, 5, 3), atol=1e-9)
    assert_array_equal(one.coef_, several.coef_)
    assert_array_equal(one.loss_history_, several.loss_history_)


@pytest.mark.parametrize("targets", [1, 9])
@pytest.mark.parametrize("init", ["zeros", 1e6])
def test_a_factor_in_float64_gives_whole_answers_to_the_last_bit(targets, init, rng):
    """Each row comes twice, with opposite noise, so the planted line is the exact answer."""
    half = rng.integers(-50, 50, size=(300, 100)) + 10_000
    noise = rng.integers(-99, 99, size=(300, targets))
    coef, intercept = rng.integers(1, 9, size=(targets, 100)), rng.integers(1, 9, size=targets)
    X = np.vstack([half, half])
    model = Regressor(init=init).fit(X, X @ coef.T + intercept + np.vstack([noise, -noise]))
    assert model.n_iter_ == 1
    assert_array_equal(model.coef_, coef)
    assert_array_equal(model.intercept_, intercept)


@pytest.mark.parametrize("odd", ["none", "perfect", "unrelated"])
def test_one_target_that_float64_would_spoil_is_noticed_among_many(odd, rng):
    half = rng.normal(size=(1000, 20))
    X = np.vstack([half, half])
    Y = X @ rng.normal(size=(20, 40)) + rng.normal(size=(2000, 40))
    noise = np.outer([1, -1], rng.normal(size=1000)).ravel()
    signal = X @ rng.normal(size=20)
    Y[:, 33] = {"none": Y[:, 33], "perfect": signal + 1e-9 * noise}.get(odd, 1e-9 * signal + noise)
    model, (coef, intercept) = Regressor().fit(X, Y), exact_fit(X, Y[:, 33])
    assert_allclose(model.coef_[33], coef, rtol=1e-11)
    residuals = Y[:, 33] - X.astype(np.longdouble) @ coef - intercept
    sigma = np.sqrt(residuals @ residuals / (2000 - 21))
    assert model.summary(target=33).sigma == pytest.approx(sigma, rel=1e-6, abs=0)


@pytest.mark.parametrize("level", [0, 7])
def test_a_constant_target_converges_from_a_random_start(level):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1500, 257)) + 3).cumsum(axis=1) * 10.0 ** rng.integers(-3, 4, 257)
    Y = X[:, :1] + rng.normal(size=(1500, 130))
    Y[:, 1] = level
    model = Regressor(init="random", random_state=1).fit(X, Y)
    assert model.n_iter_ == 1
    assert_allclose(model.predict(X)[:, 1], level, atol=1e-12)
