"""Noisy rows, ways to feed them to a model in pieces, and ways to judge the result."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.optimize import bisect

from gradfit import RankWarning, Regressor

COLUMN_LIMIT = 2048


def noisy(rows=200, columns=4, targets=None, seed=0):
    """Correlated columns off the origin, a noisy y with slopes of both signs, and weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1)) + 1
    extra = () if targets is None else (targets,)
    slopes = (rng.uniform(0.5, 2, size=(*extra, columns)) * (-1) ** np.arange(columns)).T
    y = 3 + X @ slopes + rng.normal(size=(rows, *extra))
    return X, y, rng.uniform(0.5, 2, size=rows)


def noisy_frame(rows=200, seed=0):
    X, y, _ = noisy(rows, columns=3, seed=seed)
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)


def batches(size, X, y, weights=None):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        yield X[rows], y[rows], None if weights is None else weights[rows]


def streamed(size, X, y, weights=None, **settings):
    model = Regressor(**settings)
    for batch in batches(size, X, y, weights):
        model.partial_fit(*batch)
    return model


def merged(size, X, y, weights=None, **settings):
    model = Regressor(**settings)
    for batch in batches(size, X, y, weights):
        model = model.merge(Regressor(**settings).partial_fit(*batch))
    return model


def quietly(fit):
    """Runs a fit whose levels may repeat each other."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return fit()


def assert_same_fit(model, expected, rtol=1e-11):
    for name in ("coef_", "intercept_"):
        got, wanted = getattr(model, name), getattr(expected, name)
        assert np.shape(got) == np.shape(wanted)
        assert_allclose(got, wanted, rtol=rtol, atol=rtol * np.abs(expected.coef_).max())
    assert model.n_samples_seen_ == expected.n_samples_seen_


def _violations(model, coef, slope, l1, spreads):
    """Each coefficient's subgradient nearest 0, or infinities if they break a constraint."""
    is_number = np.array(["[" not in name for name in model.coef_names_])
    named = model.bounds if isinstance(model.bounds, dict) else {}
    shared = (None, None) if named or model.bounds is None else model.bounds
    pairs = np.array([named.get(name, shared) for name in model.coef_names_], dtype=float)
    low, high = np.where(np.isnan(pairs) | ~is_number[:, None], [-np.inf, np.inf], pairs).T
    low = np.where(is_number & model.positive, low.clip(0), low)
    if np.any((coef < low) | (coef > high)):
        return np.full(len(coef), np.inf)

    below = np.where(coef == low, -np.inf, slope + np.where(coef > 0, l1, -l1))
    above = np.where(coef == high, np.inf, slope + np.where(coef < 0, -l1, l1))
    if model.sum_to is None:
        return np.clip(0, below, above)
    if abs(coef[is_number].sum() - model.sum_to) > 2e-14 * np.abs(coef[is_number]).sum():
        return np.full(len(coef), np.inf)

    def at(multiplier):
        return np.clip(0, below + multiplier * is_number, above + multiplier * is_number)

    reach = 1 + 2 * np.max(np.abs(slope) + l1)
    weights = is_number / spreads**2
    left = at(bisect(lambda own: at(own) @ weights, -reach, reach, xtol=1e-30, maxiter=500))
    return np.where(
        np.abs(left) < 1e-15 * (np.abs(slope) + l1), 0, left
    )  # The root's own rounding.


def optimality_gap(model, X, y, weights=None):
    """How far the fit is from its objective's optimality conditions, in standardised units."""
    weights = np.ones(len(X)) if weights is None else weights
    share = weights / weights.sum()
    y = y.reshape(len(X), -1)
    coef = model.coef_.reshape(y.shape[1], -1)
    residuals = X @ coef.T + model.intercept_ - y
    if model.loss == "huber":
        root = np.sqrt(weights)[:, None]
        scale = np.median(np.abs(root * residuals), axis=0) / 0.6745
        residuals = np.clip(root * residuals, -1.345 * scale, 1.345 * scale) / root
    size = np.abs(X[0])
    if model.fit_intercept:
        X, y = X - share @ X, y - share @ y

    l1 = np.multiply(model.alpha, model.l1_ratio)
    slope = (share * residuals.T) @ X + (model.alpha - l1) * coef
    x_spread, y_spread = np.sqrt(share @ X**2), np.sqrt(share @ y**2)
    x_spread = np.where(x_spread > 1e-14 * size, x_spread, 1)
    violations = [_violations(model, *own, l1, x_spread) for own in zip(coef, slope, strict=True)]
    gap = np.abs(violations) / np.outer(y_spread, x_spread)
    return max(gap.max(), model.fit_intercept * np.abs(share @ residuals / y_spread).max())
