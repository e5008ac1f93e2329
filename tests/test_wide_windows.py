"""Windows with enough columns to share a factor with their neighbours."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from exact_fits import ExactFit, assert_exact
from gradfit import Regressor
from many import assert_least_squares, part

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
COLUMNS = 14
WINDOW = 45
ROWS = 68


def close_columns(X, y, rng):
    X[:, 1] = X[:, 0] + X[:, 1] * 2.0**-22


def offsets(X, y, rng):
    X += 2.0 ** rng.integers(0, 20, size=COLUMNS)
    y += 2.0**20


def mild_outliers(X, y, rng):
    X[[3, 50], 2] = 3000


def spikes(X, y, rng):
    X[[3, 50], 2] = 2.0**30
    y[[5, 55]] = 2.0**40


def lasting_relation(X, y, rng):
    X[:, 5] = X[:, 1] - 2 * X[:, 2]


def broken_relation(X, y, rng):
    X[4:57, 5] = X[4:57, 1] - 2 * X[4:57, 2]


def waking_column(X, y, rng):
    X[:, 3] = 0
    X[4:57, 6] = 0


def dummies(X, y, rng):
    X[:, :3] = np.eye(3)[np.arange(ROWS) % 3]


def broken_dummies(X, y, rng):
    dummies(X, y, rng)
    X[58, 0] = 5


HARDSHIPS = [
    close_columns,
    offsets,
    mild_outliers,
    spikes,
    lasting_relation,
    broken_relation,
    waking_column,
    dummies,
    broken_dummies,
]


def whole_numbers(hardship, rng):
    X = rng.integers(-50, 50, size=(ROWS, COLUMNS)).astype(float)
    y = X @ rng.integers(-3, 4, size=COLUMNS) + rng.integers(-200, 200, size=ROWS)
    hardship(X, y, rng)
    return X, y


@pytest.mark.parametrize(("fit_intercept", "is_weighted"), [(True, False), (False, True)])
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_every_window_equals_rational_arithmetic(hardship, fit_intercept, is_weighted, rng):
    X, y = whole_numbers(hardship, rng)
    weights = 1.0 + is_weighted * (np.arange(ROWS) % 5)
    design = np.c_[np.ones(ROWS), X] if fit_intercept else X
    fits = Regressor(fit_intercept=fit_intercept).fit_rolling(X, y, WINDOW, weights)
    for end in range(WINDOW, ROWS):
        rows = slice(end - WINDOW, end)
        own = ExactFit(design[rows], y[rows], weights[rows], np.ones(WINDOW))
        assert_exact(fits, end - 1, own, fit_intercept)
        # Rounding the coefficients costs a share of each term, however they cancel.
        terms = float(abs(design[end]) @ abs(own.line))
        assert_allclose(fits.predicted[end], own.predict(design[end]), rtol=0, atol=1e-13 * terms)
        spans_constant = fit_intercept or (X[rows, :3].sum(axis=1) == 1).all()
        centre = np.average(y[rows], weights=weights[rows]) * spans_constant
        total = weights[rows] @ (y[rows] - centre) ** 2
        assert_allclose(fits.r2[end - 1], 1 - float(own.left) / total, atol=1e-12)


@pytest.mark.parametrize(("fit_intercept", "window"), [(True, None), (False, WINDOW)])
@pytest.mark.parametrize("hardship", [close_columns, mild_outliers, lasting_relation, dummies])
def test_every_window_that_forgets_equals_rational_arithmetic(hardship, fit_intercept, window, rng):
    X, y = whole_numbers(hardship, rng)
    X, y, weights = X[:56], y[:56], 1.0 + np.arange(56) % 5
    # Decays that are powers of 2 keep the fractions short.
    days = np.arange(56) // 8
    design = np.c_[np.ones(56), X] if fit_intercept else X
    model = Regressor(halflife="1d", fit_intercept=fit_intercept)
    on = np.datetime64("2020-01-01") + days
    fits = model.fit_rolling(X, y, window, weights, on=on, min_rows=WINDOW)
    for end in range(WINDOW, 57):
        rows = slice(end - (window or end), end)
        own = ExactFit(design[rows], y[rows], weights[rows], 2.0 ** days[rows])
        assert_exact(fits, end - 1, own, fit_intercept)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_ridge_grows_with_the_rows_of_each_window(fit_intercept, rng):
    X = rng.normal(1, size=(300, 20))
    y = X.sum(axis=1) + rng.normal(size=300)
    y[[100, 107, 200]] = np.nan
    model = Regressor(alpha=0.3, fit_intercept=fit_intercept, missing="drop")
    fits = model.fit_rolling(X, y, 70, min_rows=40)
    for end in range(40, 301):
        rows = [row for row in range(max(end - 70, 0), end) if not np.isnan(y[row])]
        peer = Ridge(0.3 * len(rows), fit_intercept=fit_intercept).fit(X[rows], y[rows])
        assert_allclose(fits.coef[end - 1], peer.coef_, rtol=1e-10)
        assert_allclose(fits.intercept[end - 1], peer.intercept_, rtol=1e-10)
        left = np.square(y[rows] - peer.predict(X[rows])).sum()
        total = np.square(y[rows] - fit_intercept * y[rows].mean()).sum()
        assert_allclose(fits.r2[end - 1], 1 - left / total, rtol=1e-12)
    assert np.isnan(fits.std_err).all()


@pytest.mark.parametrize("is_expanding", [False, True])
@pytest.mark.parametrize("columns", [13, 14, 31, 32, 70])
def test_every_window_of_any_width_is_least_squares(columns, is_expanding, rng):
    X = rng.standard_t(4, size=(450, columns))
    y = X.sum(axis=1) + rng.normal(size=450)
    weights = rng.lognormal(size=450) * 1e40
    first = columns + 25
    window = None if is_expanding else first
    fits = Regressor().fit_rolling(X, y, window, weights, min_rows=first)
    for end in range(first, 451):
        rows = slice(0 if is_expanding else end - first, end)
        assert_least_squares(fits, end - 1, *part(rows, X, y, weights))


def test_windows_too_wide_to_solve_side_by_side_alone(rng):
    X = rng.normal(size=(260, 170))
    X[:245, 0] = X[:245, 0].round(-1)
    y = X.sum(axis=1) + rng.normal(size=260)
    fits = Regressor().fit_rolling(X, y, 200)
    assert np.isnan(fits.coef[:245, 0]).all()
    for end in range(246, 261):
        assert_least_squares(fits, end - 1, *part(slice(end - 200, end), X, y))
    fits = Regressor().fit_rolling(X[:, 1:], y, 230)
    for end in range(230, 261):
        assert_least_squares(fits, end - 1, *part(slice(end - 230, end), X[:, 1:], y))


def test_windows_of_hundreds_of_columns(rng):
    X = rng.normal(size=(770, 520))
    y = X.sum(axis=1) + rng.normal(size=770)
    fits = Regressor().fit_rolling(X, y, 700)
    for end in range(700, 771):
        assert_least_squares(fits, end - 1, *part(slice(end - 700, end), X, y))


def test_uneven_spans_of_time_within_groups_with_gaps(rng):
    X = rng.normal(size=(700, 16))
    y = X.sum(axis=1) + rng.normal(size=700)
    y[rng.integers(700, size=40)] = np.nan
    days = rng.choice([0, 1, 2, 12], size=700, p=[0.4, 0.4, 0.18, 0.02]).cumsum()
    by = rng.integers(2, size=700)
    on = np.datetime64("2020-01-01") + days
    fits = Regressor(missing="drop").fit_rolling(X, y, "150d", by=by, on=on, min_rows=30)
    for row in range(700):
        holds = (by == by[row]) & (days > days[row] - 150) & (np.arange(700) <= row) & ~np.isnan(y)
        if holds.sum() >= 30:
            assert_least_squares(fits, row, X[holds], y[holds])
        else:
            assert np.isnan(fits.coef[row]).all()


def test_a_new_level_gets_the_mean_effect_of_the_window_before_it(rng):
    X = rng.normal(size=(160, COLUMNS))
    level = rng.choice(list("abc"), size=160).astype(object)
    level[[100, 150]] = ["d", "e"]
    y = X.sum(axis=1) + 5 * (level == "b") + rng.normal(size=160)
    frame = pd.DataFrame(X).add_prefix("x").assign(level=pd.Categorical(level))
    fits = Regressor(unseen="mean").fit_rolling(frame, y, 48)
    for end in range(48, 160):
        marks = pd.get_dummies(level[end - 48 : end], dtype=float)
        line = np.linalg.lstsq(np.c_[X[end - 48 : end], marks], y[end - 48 : end])[0]
        shares = marks.columns == level[end] if level[end] in marks else marks.mean()
        assert_allclose(fits.predicted[end], np.r_[X[end], shares] @ line, atol=1e-10)


@pytest.mark.parametrize("columns", [1, COLUMNS])
@pytest.mark.parametrize("gone", ["a", "z"])
def test_a_level_is_forgotten_by_its_share_of_each_window(gone, columns, rng):
    frame = pd.DataFrame(rng.normal(size=(1500, columns))).add_prefix("x")
    level = np.where(np.arange(1500) < 30, gone, rng.choice(list("bcd"), size=1500))
    y = frame.sum(axis=1) + rng.normal(size=1500)
    fits = Regressor(halflife=12).fit_rolling(frame.assign(level=pd.Categorical(level)), y)
    growths = 2 ** (np.arange(1500) / 12)
    shares = growths[:30].sum() / growths.cumsum()
    assert_array_equal(np.isnan(fits.coef[100:, -1]), shares[100:] < 5e-20)
    design = np.c_[frame, pd.get_dummies(level).drop(columns=gone)].astype(float)
    for end in range(600, 1501):
        roots = growths[:end, None] ** 0.5
        line = np.linalg.lstsq((roots * design[:end])[30:], (roots[:, 0] * y[:end])[30:])[0]
        assert_allclose(fits.coef[end - 1, :columns], line[:columns], rtol=1e-9)


def test_each_target_has_its_own_fit_on_any_number_of_threads(rng):
    X = rng.normal(size=(3000, 20))
    Y = X @ rng.normal(size=(20, 2)) + rng.normal(size=(3000, 2))
    alpha = np.arange(20) / 20
    fits = Regressor(alpha=alpha, n_jobs=2).fit_rolling(X, Y, 80)
    assert_array_equal(fits.coef, Regressor(alpha=alpha, n_jobs=1).fit_rolling(X, Y, 80).coef)
    for end in range(80, 3001):
        own = X[end - 80 : end] - X[end - 80 : end].mean(axis=0)
        coef = np.linalg.solve(own.T @ own + np.diag(80 * alpha), own.T @ Y[end - 80 : end])
        assert_allclose(fits.coef[end - 1], coef.T, atol=1e-12)


def test_a_perfect_fit_has_errors_of_zero(rng):
    X = rng.integers(-50, 50, size=(200, COLUMNS))
    slopes = np.arange(1, COLUMNS + 1)
    fits = Regressor().fit_rolling(X, 3 + X @ slopes, 60)
    assert_array_equal(fits.coef[59:], np.tile(slopes, (141, 1)))
    assert_allclose(fits.std_err[59:], 0, atol=1e-13)
    assert_array_equal(fits.r2[59:], 1)


@pytest.mark.parametrize("columns", [2, 20])
def test_a_constant_y_has_no_r2_where_the_columns_span_a_constant(columns, rng):
    X = np.c_[rng.normal(size=(4000, columns)), np.eye(2)[np.arange(4000) % 2]]
    y, weights = np.full(4000, 0.1), rng.random(4000)
    model = Regressor(fit_intercept=False)
    assert np.isnan(model.fit_rolling(X, y, 60, weights).r2).all()
    assert np.isnan(model.fit_groups(X, y, np.arange(4000) // 50, weights).r2).all()
