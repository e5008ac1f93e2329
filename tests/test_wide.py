"""More columns than rows, on both sides of the state's column limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from fitting import COLUMN_LIMIT, noisy, optimality_gap
from gradfit import ConvergenceWarning, DivergenceError, RankWarning, Regressor
from reference import table

WIDE = COLUMN_LIMIT + 1
dense_and_sparse = pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])


def test_gasoline_spectra_get_the_least_norm_answer():
    X, y = table("gasoline_nir")
    with pytest.warns(RankWarning) as caught:
        model = Regressor().fit(X, y)
    assert model.rank_ == 59
    assert len(str(caught[0].message)) < 1000
    expected = np.linalg.lstsq(X - X.mean(), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(model.coef_, expected, atol=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize(("columns", "rank"), [(COLUMN_LIMIT, 29), (WIDE, None)])
def test_ridge_is_right_on_both_sides_of_the_limit(columns, rank):
    X, y, weights = noisy(30, columns, targets=2)
    model = Regressor(alpha=0.1).fit(X, y, weights)
    peer = Ridge(0.1 * weights.sum(), solver="svd").fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert_allclose(model.intercept_, peer.intercept_, rtol=1e-6)
    assert model.rank_ == rank


@dense_and_sparse
@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 1e-6},
        {"alpha": np.linspace(0, 2, WIDE)},
        {"alpha": 1, "fit_intercept": False},
        {"alpha": 0.5, "l1_ratio": 1},
        {"alpha": 0.5, "l1_ratio": 0.5},
        {"alpha": 1, "positive": True},
        {"alpha": 100, "loss": "huber"},
        {"alpha": 50, "solver": "gd"},
        {"alpha": 1, "solver": "momentum"},
    ],
    ids="-".join,
)
def test_wide_fits_meet_the_optimality_conditions(settings, kind):
    X, y, weights = noisy(30, WIDE)
    model = Regressor(**settings).fit(kind(X), y, weights)
    assert model.converged_
    assert optimality_gap(model, X, y, weights) < 1e-8


@dense_and_sparse
def test_offsets_and_raw_units_do_not_spoil_wide_ridge(kind):
    X, y, _ = noisy(30, WIDE)
    X[:, 0] = 1.7e9 + 60 * np.arange(30)
    X[:, 1] *= 1e6
    peer = Ridge(30.0, solver="svd").fit(X, y)
    model = Regressor(alpha=1).fit(kind(X), y)
    assert_allclose(model.coef_ * X.std(axis=0), peer.coef_ * X.std(axis=0), atol=1e-6)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@dense_and_sparse
def test_without_a_penalty_a_wide_fit_is_the_least_norm_one(kind):
    X, y, _ = noisy(30, WIDE)
    X *= np.linspace(1, 10, WIDE)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(Regressor().fit(kind(X), y).coef_, expected, atol=1e-8)


def test_tall_sparse_data_above_the_limit_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 3000), density=0.002, format="csr", rng=rng)
    y = 5 + X @ rng.normal(size=3000) + rng.normal(size=20_000)
    peer = Ridge(2.0, solver="lsqr", tol=1e-14).fit(X, y)
    one, three = (Regressor(alpha=1e-4, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_allclose([*one.coef_, one.intercept_], [*peer.coef_, peer.intercept_], atol=1e-7)
    assert np.array_equal(one.coef_, three.coef_)


@dense_and_sparse
def test_missing_values_are_located_or_dropped(kind):
    X, y, _ = noisy(30, WIDE)
    X[29, 2000] = np.nan
    with pytest.raises(ValueError, match="row 29"):
        Regressor(alpha=1).fit(kind(X), y)
    model = Regressor(alpha=1, missing="drop").fit(kind(X), y)
    assert optimality_gap(model, X[:29], y[:29]) < 1e-8


def test_a_wide_fit_that_fails_says_so():
    X, y, _ = noisy(30, WIDE)
    with pytest.warns(ConvergenceWarning):
        assert not Regressor(alpha=0.01, l1_ratio=1, max_iter=2).fit(X, y).converged_
    with pytest.raises(DivergenceError):
        Regressor(learning_rate=0.01, max_iter=3, tol=None).fit(X, y)


def test_a_million_columns_need_no_square_matrix():
    X = sparse.eye_array(4, 1_000_000, format="csr")
    model = Regressor(alpha=0.25, fit_intercept=False).fit(X, [2, 4, 6, 8])
    assert_allclose(model.coef_[:4], [1, 2, 3, 4])
    assert not model.coef_[4:].any()


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (sparse.csr_array((2, 2**40)), np.ones(2)),
        (np.broadcast_to(1.0, (2, 2**40)), np.ones(2)),
        (np.ones((2, 1)), np.broadcast_to(1.0, (2, 2**40))),
    ],
    ids=["sparse columns", "dense columns", "targets"],
)
def test_a_shape_too_large_for_memory_is_an_error_and_not_an_abort(X, y):
    with pytest.raises((ValueError, MemoryError), match=r"column|target|memory"):
        Regressor().fit(X, y)


@pytest.mark.parametrize("rows", [3, 37, 600])
def test_columns_in_fortran_order_skip_the_rows_with_gaps(rng, rows):
    X, y = rng.normal(size=(rows + 1, 4203)), rng.normal(size=rows + 1)
    X[1, 2] = np.nan
    model = Regressor(alpha=1 / rows, missing="drop").fit(np.asfortranarray(X), y)
    X, y = np.delete(X, 1, axis=0), np.delete(y, 1)
    centred = X - X.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + np.eye(rows), y - y.mean())
    assert_allclose(model.coef_, expected, atol=1e-10)
    assert_allclose(model.predict(np.asfortranarray(X)), centred @ expected + y.mean(), atol=1e-8)
