"""Assertions that several test files share."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.linalg import norm

from reference import exact_fit

# The relative error to expect of each solver at its defaults on well-conditioned data.
TOLERANCE = {"auto": 1e-10, "gd": 1e-7, "momentum": 1e-7, "sgd": 1e-3}


def parameters(fitted):
    """Coefficients, then the intercept: a row per target where there are several."""
    return np.concatenate([fitted.coef_, np.expand_dims(fitted.intercept_, -1)], axis=-1)


def assert_exact(model, X, y, weights=None, *, answer=None, tolerance=1e-10):
    """The accuracy promise: the error by norm, in standardised units, for every target."""
    X = np.asarray(X, dtype=float).reshape(len(X), -1)
    coef, intercept = answer or exact_fit(X, y, weights, model.fit_intercept)
    weights = None if weights is None else np.asarray(weights) / np.max(weights)
    mean = np.average(X, axis=0, weights=weights) * model.fit_intercept
    spread = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    size = norm(coef * spread, axis=-1)
    assert np.shape(model.coef_) == np.shape(coef)
    assert np.max(norm((model.coef_ - coef) * spread, axis=-1) / size) <= tolerance
    # The intercept is mean(y) - mean @ coef, so it inherits each coefficient's allowance.
    varies = spread > 1e-15 * np.abs(mean)
    leverage = 1 + np.sum(np.abs(mean[varies]) / spread[varies])
    allowance = tolerance * size * leverage + 1e-15 * np.abs(intercept)
    assert np.max(np.abs(model.intercept_ - intercept) / allowance) <= 1


def mentions(message, word):
    return re.search(rf"(?<!\w){re.escape(str(word))}(?!\w)", str(message)) is not None


@contextmanager
def raises_naming(*words, error=ValueError):
    with pytest.raises(error) as caught:
        yield caught
    assert [word for word in words if not mentions(caught.value, word)] == [], caught.value
