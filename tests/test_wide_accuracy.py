"""Above the column limit, `converged_` means near the optimum however the columns depend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import nnls

from fitting import COLUMN_LIMIT, optimality_gap
from gradfit import ConvergenceWarning, Regressor
from reference import exact_fit


def panel(rng, groups, rows=30_000):
    """Powers of the year beside a dummy for each group but the first."""
    year, group = rng.integers(2015, 2024, rows), np.arange(rows) % groups
    powers = year[:, None] ** np.arange(1.0, 5)
    dummies = sparse.csr_array((np.ones(rows), (np.arange(rows), group)))[:, 1:]
    y = 0.05 * (year - 2019.0) ** 4 + rng.normal(size=rows)
    return sparse.hstack([powers, dummies], format="csr"), y, year - 2019.0, group


def within(values, group):
    return values - (np.bincount(group, values) / np.bincount(group))[group]


@pytest.mark.parametrize("groups", [2100, 6000])
def test_powers_of_the_year_beside_many_dummies_get_the_exact_answer(rng, groups):
    X, y, t, group = panel(rng, groups)
    # By Frisch and Waugh, the dummies only take off each group's means.
    centred = np.column_stack([within(t**k, group) for k in range(1, 5)])
    coef, squares = np.linalg.lstsq(centred, within(y, group))[:2]
    model = Regressor().fit(X, y)
    assert model.converged_
    assert model.coef_[3] == pytest.approx(coef[3], rel=1e-9)
    assert model.coef_[2] == pytest.approx(coef[2] - 4 * 2019 * coef[3], rel=1e-9)
    assert model.loss_history_[-1] == pytest.approx(squares[0] / len(y), rel=1e-9)
    assert model.mse(X, y) == pytest.approx(squares[0] / len(y), rel=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 1e-9}, {"alpha": 1e-4, "l1_ratio": 1}, {"positive": True}, {"loss": "huber"}],
    ids=str,
)
@pytest.mark.parametrize("seed", [0, 1, 5, 6])
def test_empty_columns_that_cross_the_limit_change_no_answer(seed, settings):
    X, y, _, _ = panel(np.random.default_rng(seed), 400, rows=6000)
    X = X @ sparse.diags_array(np.r_[-1, 1, -1, np.ones(400)])  # The best signs are positive.
    below = Regressor(**settings).fit(X, y)
    above = Regressor(**settings).fit(sparse.hstack([X, sparse.csr_array((6000, 2000))]), y)
    assert above.converged_
    assert_allclose(above.coef_[:4], below.coef_[:4], rtol=1e-5)
    assert above.loss_history_[-1] == pytest.approx(below.loss_history_[-1], rel=1e-5)


@pytest.mark.parametrize("effect", [1e3, 1e5])
def test_powers_of_the_year_are_found_where_the_dummies_explain_nearly_all(rng, effect):
    X, _, t, group = panel(rng, 2100)
    y = effect * np.sin(group) + rng.normal(size=len(t))
    centred = np.column_stack([within(t**k, group) for k in range(1, 5)])
    expected = np.linalg.lstsq(centred, within(y, group))[0][3]
    assert Regressor().fit(X, y).coef_[3] == pytest.approx(expected, rel=1e-5)


def test_a_weak_direction_is_found_among_dense_columns(rng):
    X = rng.integers(-4, 5, size=(2500, COLUMN_LIMIT + 1)).astype(float)
    X[:, 40:] *= np.arange(2500)[:, None] == np.arange(40, COLUMN_LIMIT + 1)
    X[:, 7] = X[:, 3] + X[:, 5] + 2.0**-33 * X[:, 7]
    y = (X[:, 7] - X[:, 3] - X[:, 5]) * 2.0**33 + rng.normal(size=2500)
    free = ~X[:, 40:].any(axis=1)  # Every other row has a column of its own to fit it.
    assert_allclose(
        Regressor().fit(X, y).coef_[:40], exact_fit(X[free, :40], y[free])[0], rtol=1e-6
    )


@pytest.mark.parametrize("settings", [{"solver": "momentum", "tol": 1e-6}, {"tol": 1e-6}], ids=str)
def test_a_small_gradient_does_not_pass_for_convergence(rng, settings):
    X, y, _, _ = panel(rng, 2100, rows=6300)
    steps = 5000 if "solver" in settings else 20
    with pytest.warns(ConvergenceWarning):
        assert not Regressor(**settings, max_iter=steps).fit(X, y).converged_


def peaks(rows, columns, width):
    gaps = np.subtract.outer(np.linspace(0, 1, rows), np.linspace(0, 1, columns))
    return np.exp(-0.5 * (gaps / width) ** 2)


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(("rows", "width"), [(300, 0.03), (300, 0.1), (2600, 0.1)])
def test_a_bounded_fit_of_overlapping_peaks_ends_on_the_right_ones(rng, rows, width, noise):
    X, expected = peaks(rows, 2500, width), np.zeros(2500)
    expected[[200, 700, 1100, 1700, 2300]] = [1, 2, 1.5, 1, 2]
    y = X @ expected + noise * rng.normal(size=rows)
    model = Regressor(positive=True, fit_intercept=False).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, nnls(X, y, maxiter=10**5)[0] if noise else expected, atol=1e-6)


@pytest.mark.parametrize("settings", [{"positive": True}, {"alpha": 1e-4, "l1_ratio": 1}], ids=str)
def test_thousands_of_nonzero_coefficients_meet_the_optimality_conditions(rng, settings):
    X = sparse.random_array((6000, 2500), density=0.004, format="csr", rng=rng)
    y = X @ rng.normal(size=2500) + rng.normal(size=6000)
    model = Regressor(**settings).fit(X, y)
    assert np.count_nonzero(model.coef_) > 1000
    assert optimality_gap(model, X.toarray(), y) < 1e-10


def test_huber_finds_the_weak_direction_too(rng):
    X, y, t, _ = panel(rng, 2100)
    centred = sparse.hstack([t[:, None] ** np.arange(1, 5), X[:, 4:]])
    raw, expected = (Regressor(loss="huber").fit(rows, y) for rows in (X, centred))
    assert raw.coef_[3] == pytest.approx(expected.coef_[3], rel=1e-5)
    assert raw.coef_[3] == pytest.approx(0.05, abs=1e-3)
    assert raw.converged_
    assert raw.n_iter_ < 60  # The weights' rounding keeps the steps from ever reaching `tol`.
