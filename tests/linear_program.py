"""The optimum of the check loss, by SciPy's solver of linear programs."""

import numpy as np
from scipy.optimize import linprog


def check_loss(residuals, quantile, weights=1.0):
    return np.sum(weights * residuals * (quantile - (residuals < 0)))


def by_program(design, y, quantile, weights=None):
    """The coefficients, as the multipliers of the dual program."""
    weights = np.ones(len(y)) if weights is None else weights
    bounds = np.c_[(quantile - 1) * weights, quantile * weights]
    balance = np.zeros(design.shape[1])
    found = linprog(-y, A_eq=design.T, b_eq=balance, bounds=bounds, method="highs-ipm")
    assert found.success
    return -found.eqlin.marginals


def with_ones(X):
    return np.c_[np.ones(len(X)), X]


def assert_least_loss(predicted, design, y, quantile, weights=None):
    best = y - design @ by_program(design, y, quantile, weights)
    weights = 1.0 if weights is None else weights
    ours = check_loss(y - predicted, quantile, weights)
    assert ours <= check_loss(best, quantile, weights) + 1e-13 * np.sum(weights * abs(y))
