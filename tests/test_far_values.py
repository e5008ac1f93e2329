"""One far value, such as a code for a gap, keeps its errors and its influence."""

from fractions import Fraction

import dask.dataframe as dd
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gradfit import Regressor
from panels import with_ones

FAR = [9_999_999, 1e10, 1e13, 1e20, -9.97e36]


class Exact:
    """The textbook's formulas, in enough digits for any of those values."""

    def __init__(self, design, y, weights=None):
        with mpmath.workdps(250):
            roots = np.vectorize(mpmath.sqrt)(np.ones(len(y)) if weights is None else weights)
            X = np.vectorize(mpmath.mpf)(np.asarray(design, float)) * roots[:, None]
            y = np.vectorize(mpmath.mpf)(np.asarray(y, float)) * roots
            pulls = X @ np.array((mpmath.matrix(X.T @ X) ** -1).tolist())
            residuals = y - X @ (pulls.T @ y)
            left = 1 - (pulls * X).sum(axis=1)
            rows, parameters = X.shape
            squares = residuals @ residuals
            others = (squares - residuals**2 / left) / (rows - parameters - 1)
            cooks = residuals**2 * (1 - left) / left**2 * (rows - parameters) / parameters / squares
            jumps = pulls * (residuals / left)[:, None]
            self.hc3 = (jumps.T @ jumps).astype(float)
            self.hc1 = ((pulls * residuals[:, None]) ** 2).sum(axis=0).astype(float)
            self.hc1 *= rows / (rows - parameters)
            self.studentized = (residuals / (others * left) ** 0.5).astype(float)
            self.cooks_distance = cooks.astype(float)
            self.leverage = (1 - left).astype(float)


def coded(far):
    x = np.arange(1.0, 101)
    y = 2 * x + np.arange(100) % 3
    x[0] = far
    return x, y


def test_the_figures_of_a_missing_value_code():
    x, y = coded(9_999_999)
    model = Regressor(cov="HC3").fit(x, y)
    assert_allclose(model.summary().std_err, [102.14, 1.9996], rtol=5e-5)
    found = model.influence(x, y)
    assert np.nanargmax(found.cooks_distance) == 0
    assert_allclose([found.cooks_distance[0], found.studentized[0]], [6.06e10, -689], rtol=1e-3)


@pytest.mark.parametrize("far", FAR)
@pytest.mark.parametrize("partitions", [0, 3])
def test_hc3_is_exact_however_far_the_row_is(far, partitions):
    x, y = coded(far)
    frame = pd.DataFrame({"x": x, "z": np.cos(np.arange(100)), "y": y})
    source = dd.from_pandas(frame, partitions) if partitions else frame
    summary = Regressor(cov="HC3").fit(source, "y").summary()
    expected = Exact(with_ones(frame[["x", "z"]]), y).hc3
    assert_allclose(summary.std_err, np.sqrt(np.diag(expected)), rtol=1e-9)
    assert_allclose(summary.cov, expected, rtol=1e-8)
    slopes = summary.coef[1:]
    assert_allclose(summary.f, slopes @ np.linalg.solve(expected[1:, 1:], slopes) / 2, rtol=1e-8)


@pytest.mark.parametrize("far", FAR)
@pytest.mark.parametrize("cov", ["HC1", "cluster"])
def test_only_a_leverage_of_exactly_one_takes_an_error_away(far, cov):
    x, y = coded(far)
    groups = np.arange(100) if cov == "cluster" else None
    summary = Regressor(cov=cov).fit(x, y, groups=groups).summary()
    assert_allclose(summary.std_err, np.sqrt(Exact(with_ones(x), y).hc1), rtol=1e-8)


@pytest.mark.parametrize("far", FAR)
@pytest.mark.parametrize("column", ["x", "y"])
def test_influence_is_exact_for_every_row(rng, far, column):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=["x", "z", "y"])
    frame.loc[7, column] = far
    weights = rng.uniform(0.5, 2, 40)
    found = Regressor().fit(frame, "y", weights).influence(frame, "y", weights)
    expected = Exact(with_ones(frame[["x", "z"]]), frame.y, weights)
    for name in ("studentized", "cooks_distance", "leverage"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8)


def test_a_far_row_keeps_its_digits_among_many():
    rows, far = 200_000, 10**13
    x, y = np.arange(rows) % 101, np.arange(rows) % 7
    total = Fraction(rows - 1)
    mean_x, mean_y = int(x[1:].sum()) / total, int(y[1:].sum()) / total
    products = int(x[1:] @ y[1:]) - total * mean_x * mean_y
    slope_of_others = products / (int(x[1:] @ x[1:]) - total * mean_x**2)
    x = np.r_[far, x[1:]].astype(float)
    summary = Regressor(cov="HC3").fit(x, y).summary()
    # Leaving the row out moves the slope by far more than all the other rows do together.
    assert_allclose(summary.std_err[1], abs(summary.coef[1] - slope_of_others), rtol=1e-8)


@pytest.mark.parametrize("levels", [6, 105])
def test_far_rows_are_told_from_rows_that_a_column_fits_exactly(rng, levels):
    level = np.arange(2 * levels) // 2
    frame = pd.DataFrame({"x": rng.normal(size=len(level)), "level": level})
    frame.loc[3, "x"] = 1e12
    y = rng.normal(size=len(level))
    model = Regressor(cov="HC3", categorical=["level"])
    expected = Exact(with_ones(np.c_[frame.x, pd.get_dummies(level, drop_first=True)]), y)
    assert_allclose(model.fit(frame, y).summary().std_err, np.diag(expected.hc3) ** 0.5, rtol=1e-7)
    frame.insert(1, "event", frame.index == 8)
    summary = model.fit(frame, y).summary()
    lost = [name for name, e in zip(summary.names, summary.std_err, strict=True) if np.isnan(e)]
    assert lost == ["event", "level[4]"]


def test_a_row_of_overwhelming_weight_keeps_its_error(rng):
    x, y = rng.normal(size=(2, 30))
    weights = np.r_[1e14, np.ones(29)]
    summary = Regressor(cov="HC3").fit(x, y, weights).summary()
    assert_allclose(summary.cov, Exact(with_ones(x), y, weights).hc3, rtol=1e-8)
