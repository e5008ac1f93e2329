"""Tables with few rows for their columns are solved from the rows, and act like any other."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import LassoLars, Ridge

from checks import assert_exact
from fitting import assert_same_fit, noisy, optimality_gap, streamed
from gradfit import RankWarning, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
SHAPES = [(2, 70), (30, 100), (99, 100), (100, 100), (101, 100), (102, 100), (200, 100)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("alpha", [0, 1e-6, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_rows_give_the_answer_of_the_moments(shape, alpha, fit_intercept):
    X, y, weights = noisy(*shape, targets=2)
    X, settings = X + 1e6 * fit_intercept, {"alpha": alpha, "fit_intercept": fit_intercept}
    model = Regressor(**settings).fit(X, y, weights)
    expected = streamed(len(X), X, y, weights, **settings)
    assert_allclose(model.coef_, expected.coef_, rtol=0, atol=1e-12 * abs(expected.coef_).max())
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)
    assert model.rank_ == min(shape[0] - fit_intercept, shape[1])
    assert (model.n_iter_, model.converged_) == (1, True)


@pytest.mark.parametrize("offset", [1e7, 1e10, 1e13])
def test_offsets_cost_no_digits(offset):
    X, y, _ = noisy(40, 25)
    assert_exact(Regressor(tol=1e-20).fit(X + offset, y), X + offset, y)


@pytest.mark.parametrize("heaviest", [1e7, 1e30])
def test_one_heavy_row_costs_no_digits(heaviest):
    (X, y, _), weights = noisy(2, 25), np.array([heaviest, 1])
    step, share = X[1] - X[0], heaviest / (heaviest + 1) ** 2
    expected = share * step * (y[1] - y[0]) / (share * step @ step + 1e-8)
    assert_allclose(Regressor(alpha=1e-8).fit(X, y, weights).coef_, expected, rtol=1e-11)


def test_the_answer_is_lapacks_of_least_norm_and_scikit_learns_ridge():
    X, y, _ = noisy(40, 300)
    with pytest.warns(RankWarning, match="rank 39"):
        model = Regressor(init="random").fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(0), y - y.mean())[0], atol=1e-12)
    assert_allclose(Regressor(alpha=0.5).fit(X, y).coef_, Ridge(20).fit(X, y).coef_, atol=1e-12)


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_repeated_rows_and_dropped_ones_lower_the_rank(alpha):
    X, y, _ = noisy(30, 100)
    X[1], X[2, 5] = X[0], np.nan
    assert Regressor(alpha=alpha, missing="drop").fit(X, y).rank_ == 27


def test_a_column_that_the_rows_identify_is_not_named():
    X, y, _ = noisy(30, 100)
    X[0] = np.eye(100)[0]
    with pytest.warns(RankWarning, match="dependent: 'x1'"):
        Regressor(fit_intercept=False).fit(X, y)


def test_merge_summary_and_pickle_use_the_rows_as_they_were_at_the_fit():
    X, y, weights = noisy(280, 100)
    whole, first = Regressor().fit(X, y, weights), X[:140].copy()
    model = Regressor().fit(first, y[:140], weights[:140])
    first[:] = 0
    other = pickle.loads(pickle.dumps(Regressor().fit(X[140:], y[140:], weights[140:])))
    assert_same_fit(model.merge(other), whole, rtol=1e-10)
    expected = streamed(70, X[:140], y[:140], weights[:140]).summary()
    assert_allclose(model.summary().std_err, expected.std_err, rtol=1e-12)
    assert model.summary().sigma == pytest.approx(expected.sigma, rel=1e-12)


def test_a_saved_short_table_holds_none_of_its_rows():
    X, y, _ = noisy(10, 100)
    saved = pickle.dumps(Regressor().fit(X, y))
    assert not any(value.tobytes() in saved for value in X[:, 0])


@pytest.mark.parametrize("seed", range(3))
def test_a_lasso_that_nearly_interpolates_is_that_of_lars(seed):
    X, y, _ = noisy(40, 300, seed=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RankWarning)
        model = Regressor(alpha=1, l1_ratio=1).fit(X, 1e4 * y)
    expected = LassoLars(alpha=1, max_iter=5000).fit(X, 1e4 * y).coef_
    assert_allclose(model.coef_, expected, atol=1e-7 * abs(expected).max())
    assert optimality_gap(model, X, 1e4 * y) < 1e-12


def test_a_short_lasso_still_warns_of_a_repeated_column():
    X, _, _ = noisy(40, 100)
    X[:, 1] = X[:, 0]
    with pytest.warns(RankWarning, match="'x0', 'x1'\\."):
        Regressor(alpha=0.1, l1_ratio=1).fit(X, 5 * X[:, 0])


def test_overlapping_peaks_fit_as_well_as_by_nnls(rng):
    X = np.exp(-(np.subtract.outer(np.linspace(0, 1, 80), np.linspace(0, 1, 250)) ** 2) / 0.002)
    y = X[:, ::40].sum(axis=1) + 0.01 * rng.normal(size=80)
    model = Regressor(positive=True, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, optimize.nnls(X, y, maxiter=10_000)[0], atol=1e-7)


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_a_lasso_on_columns_that_share_a_huge_offset_reaches_the_optimum(learn):
    # So large an offset acts as a free intercept, on coefficients that add up to 0.
    X, y, _ = noisy(10, 25)
    X = (X + 1e12) - 1e12
    model = getattr(Regressor(alpha=1e-7, l1_ratio=1, fit_intercept=False), learn)(X + 1e7, y)
    far = getattr(Regressor(alpha=1e-4, l1_ratio=1, fit_intercept=False), learn)(X + 1e12, y)
    rows = np.vstack([X - X.mean(0), np.ones(25)])
    least = optimize.linprog(np.ones(50), A_eq=np.hstack([rows, -rows]), b_eq=[*(y - y.mean()), 0])
    assert_allclose([abs(model.coef_).sum(), abs(far.coef_).sum()], least.fun, rtol=2e-3)


def test_an_elastic_net_that_two_words_cannot_resolve_says_so():
    X, y, _ = noisy(10, 25)
    with pytest.warns(RankWarning, match="larger alpha"):
        Regressor(alpha=1e-4, l1_ratio=0.5, fit_intercept=False).fit(X + 1e13, y)


@pytest.mark.parametrize("offset", [1e11, 1e13])
@pytest.mark.parametrize("seed", [1, 11])
def test_a_lasso_on_a_nearly_square_table_is_the_same_under_an_offset(offset, seed):
    rng = np.random.default_rng(seed)
    X, y = (rng.random((100, 99)) < 0.16) * 1.0, np.round(1e4 * rng.normal(size=100))
    near, far = (Regressor(alpha=1e-3, l1_ratio=1).fit(X + shift, y) for shift in (0, offset))
    assert_allclose(far.coef_, near.coef_, rtol=1e-6, atol=1e-6 * abs(near.coef_).max())
