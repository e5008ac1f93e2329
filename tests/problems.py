"""Seeded regression problems of a chosen difficulty."""

import numpy as np


def columns(rng, n, p, condition=1.0, weak=None):
    """Centred columns of about unit size, with the given condition number.

    The singular values fall evenly, or else `weak` of them are small and the rest are 1.
    """
    noise = rng.normal(size=(n, p))
    left = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(n)
    right = np.linalg.qr(rng.normal(size=(p, p)))[0]
    decay = np.linspace(0, 1, p) if weak is None else np.arange(p) >= p - weak
    return left / condition**decay @ right


def response(rng, X, noise=1.0):
    return 3 + X @ rng.uniform(1, 2, X.shape[1]) + noise * rng.normal(size=len(X))


def ordinary(rng, n=200, p=3):
    """An easy (X, y), in columns of different units and offsets."""
    X = columns(rng, n, p, condition=3)
    return (X + rng.uniform(-2, 2, p)) * rng.uniform(0.5, 20, p), response(rng, X)


def planted(rng, half, noise=1.0):
    """(X, y, answer) whose exact answer is known at any size, with no reference solve.

    Each row of `half` appears twice, with opposite residuals. All values lie on a binary grid
    just coarse enough that y suffers no rounding.
    """
    coef = rng.choice([-3.0, -2, -1, 1, 2, 3], half.shape[1])
    residuals = noise * rng.normal(size=len(half))
    largest = np.max(np.abs(half) @ np.abs(coef) + np.abs(residuals)) + 5
    grid = 2 ** (np.ceil(np.log2(largest)) - 52)
    half, residuals = np.round(half / grid) * grid, np.round(residuals / grid) * grid
    order = rng.permutation(2 * len(half))
    X = np.vstack([half, half])[order]
    return X, X @ coef + 5 + np.r_[residuals, -residuals][order], (coef, 5.0)
