"""Groups and windows whose columns are dependent, or nearly so, against rational arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from exact_fits import ExactFit, assert_exact
from gradfit import RankWarning, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.RankWarning")


def drifting(rows, columns, seed):
    """Whole numbers, in which relations come and go. Some take a part of the intercept."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-50, 50, size=(rows, columns)).astype(float)
    for j in range(1, columns, 2):
        weights = rng.integers(-2, 3, size=j) * (rng.random(j) < 2 / j)
        start = rng.integers(-rows // 2, rows // 2)
        span = slice(max(start, 0), start + rows)
        X[span, j] = X[span, :j] @ weights + rng.choice([0, 7])
    y = X @ rng.integers(-3, 4, size=columns) + rng.integers(-20, 20, size=rows)
    return rng.permutation(X, axis=1) * 2.0 ** rng.integers(-30, 30, size=columns), y


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("columns", [2, 3, 5, 7, 10])
def test_each_window_identifies_and_predicts_what_its_rows_decide(
    columns, is_weighted, fit_intercept
):
    X, y = drifting(44, columns, seed=columns + 20 * is_weighted)
    weights = 1.0 + is_weighted * (np.arange(len(y)) % 5)
    design = np.c_[np.ones(len(y)), X] if fit_intercept else X
    fits = Regressor(fit_intercept=fit_intercept).fit_rolling(X, y, 16, weights)
    for end in range(16, len(y)):
        rows = slice(end - 16, end)
        own = ExactFit(design[rows], y[rows], weights[rows], np.ones(16))
        assert_exact(fits, end - 1, own, fit_intercept)
        assert_allclose(fits.predicted[end], own.predict(design[end]), rtol=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_groups_of_any_length_identify_and_predict_what_their_rows_decide(seed):
    by = np.arange(12).repeat(np.arange(12) + 3)
    X, y = drifting(len(by), 6, seed)
    design = np.c_[np.ones(len(y)), X]
    with pytest.warns(RankWarning):
        fits = Regressor().fit_groups(X, y, by)
    for key in range(12):
        ones = np.ones(key + 3)
        own = ExactFit(design[by == key], y[by == key], ones, ones)
        assert_exact(fits, key, own)
        expected = [own.predict(row) for row in design]
        assert_allclose(fits.predict(X, [key] * len(y)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("halflife", [None, 8])
@pytest.mark.parametrize("gap", [2.0**-14, 2.0**-24])
def test_nearly_dependent_columns_keep_their_digits_beside_dependent_ones(gap, halflife):
    X, y = drifting(30, 6, seed=1)
    X = np.c_[X, X[:, 0] * (1 + gap * (np.arange(30) % 7))]
    design = np.c_[np.ones(30), X]
    fits = Regressor(halflife=halflife).fit_rolling(X, y, None, min_rows=14)
    for end in range(14, 31):
        decays = 0.5 ** (np.arange(end)[::-1] / (halflife or np.inf))
        assert_exact(fits, end - 1, ExactFit(design[:end], y[:end], np.ones(end), decays))


def test_a_relation_that_only_faded_rows_break_leaves_right_errors(rng):
    X = rng.integers(-50, 50, size=(140, 3)).astype(float)
    X[10:, 2] = X[10:, 0] + X[10:, 1]
    y = X @ [1, 2, 3] + rng.integers(-20, 20, size=140)
    design = np.c_[np.ones(140), X]
    fits = Regressor(halflife=4).fit_rolling(X, y, min_rows=10)
    for end in range(10, 141):
        decays = 0.5 ** (np.arange(end)[::-1] / 4)
        assert_exact(fits, end - 1, ExactFit(design[:end], y[:end], np.ones(end), decays))


@pytest.mark.parametrize("rows", range(20, 44, 3))
def test_a_relation_that_only_faded_rows_break_leaves_one_fit_right_errors(rows, rng):
    X = rng.normal(size=(rows, 3))
    X[8:, 2] = 100 + X[8:, :2] @ [0.3, 0.1]
    y = X @ [1, 2, 3] + rng.normal(size=rows)
    own = ExactFit(np.c_[np.ones(rows), X], y, np.ones(rows), 0.5 ** np.arange(rows)[::-1])
    assert_allclose(Regressor(halflife=1).fit(X, y).summary().std_err, own.std_err, rtol=1e-8)


def with_a_sum(rng, rows, offset, dtype):
    a, b, noise = rng.normal(size=(3, rows))
    return np.c_[a, b, a + b + offset].astype(dtype), a + noise


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("halflife", [None, 1000])
@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_uneven_weights_in_any_unit_let_no_window_fit_float32_rounding(unit, halflife, rng):
    X, y = with_a_sum(rng, 1500, 0, np.float32)
    weights = unit * rng.lognormal(sigma=2, size=1500)
    fits = Regressor(halflife=halflife).fit_rolling(X, y, 30, weights)
    for end in range(30, 1501, 30):
        rows = slice(end - 30, end)
        alone = Regressor(halflife=halflife).fit(X[rows], y[rows], weights[rows])
        assert np.isnan(fits.coef[end - 1]).all() == (alone.rank_ == 2)
    assert np.isnan(fits.coef[29:, 0]).mean() > 0.95


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, "f4"), (100, "f4"), (3000, "f4"), (1e10, "f8"), (1e12, "f8")]
)
@pytest.mark.parametrize("size", [100, 2000])
def test_a_row_that_keeps_a_relation_to_its_rounding_is_predicted(size, offset, dtype, rng):
    X, y = with_a_sum(rng, 4000, offset, dtype)
    by = np.arange(4000) // size
    design = np.c_[np.ones(4000), X[:, :2]]
    lines = [np.linalg.lstsq(design[by == own], y[by == own])[0] for own in np.unique(by)]
    fits = Regressor().fit_groups(X, y, by)
    assert_allclose(fits.predict(X, by), (design * np.array(lines)[by]).sum(axis=1), atol=1e-3)
    assert np.isnan(fits.predict(X + np.array([0, 0, 0.1], dtype), by)).all()
    assert np.isfinite(Regressor().fit_rolling(X, y, size).predicted[size:]).all()


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("rows", [100, 2000])
def test_a_row_that_misses_a_relation_by_little_but_more_than_rounding_is_not_predicted(rows, rng):
    X, y = with_a_sum(rng, rows, 0, float)
    by = np.zeros(rows)
    assert np.isnan(Regressor().fit_groups(X, y, by).predict(X + np.array([0, 0, 1e-7]), by)).all()
