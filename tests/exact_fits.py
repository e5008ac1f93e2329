"""A fit in rational arithmetic, whose columns may be dependent."""

from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose

exact = np.vectorize(Fraction, otypes=[object])


def swept(products):
    """A generalised inverse, and a basis of the null space by column (Goodnight 1979)."""
    table = products.copy()
    is_kept = np.zeros(len(table), bool)
    for j in range(len(table)):
        if pivot := table[j, j]:
            column = table[:, j].copy()
            table -= np.outer(column, column) / pivot
            table[j] = table[:, j] = column / pivot
            table[j, j] = -1 / pivot
            is_kept[j] = True
    null = np.eye(len(table), dtype=int) - table * is_kept[:, None]
    return -table * np.outer(is_kept, is_kept), null[:, ~is_kept]


class ExactFit:
    """What the rows leave open is NaN."""

    def __init__(self, design, y, weights, decays):
        design, y, weights, decays = map(exact, (design, y, weights, decays))
        weighted = design.T * weights * decays
        inverse, self.null = swept(weighted @ design)
        self.line = inverse @ (weighted @ y)
        typical = decays @ decays / decays.sum()
        sandwich = inverse @ (weighted * decays @ design) / typical
        df = decays.sum() / typical - sandwich.trace()
        self.left = weights * decays @ (y - design @ self.line) ** 2
        variances = (sandwich * inverse).sum(axis=1) * self.left / df if df >= 0.5 else np.nan
        is_open = (self.null != 0).any(axis=1)
        self.coef = np.where(is_open, np.nan, self.line.astype(float))
        self.std_err = np.where(is_open, np.nan, np.array(variances, float) ** 0.5)

    def predict(self, row):
        return np.nan if any(exact(row) @ self.null) else float(exact(row) @ self.line)


def assert_exact(fits, index, own, fit_intercept=True):
    coef = [fits.intercept[index]] * fit_intercept + list(fits.coef[index])
    assert_allclose(coef, own.coef, rtol=1e-10)
    assert_allclose(fits.std_err[index], own.std_err, rtol=1e-9)
