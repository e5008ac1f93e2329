"""Weights, several targets and no intercept, with every solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from checks import TOLERANCE, assert_exact, parameters
from gradfit import Regressor
from problems import ordinary
from reference import R, U, exact_fit


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_options_combine_with_every_solver(rng, solver, weighted, targets, fit_intercept):
    X, y = ordinary(rng)
    y = np.c_[y, 1e-8 * (X[:, 0] - y), 1e8 * (X[:, 1] + y)][:, :targets]
    weights = rng.uniform(0, 5, len(X)) if weighted else None
    model = Regressor(solver=solver, fit_intercept=fit_intercept, random_state=0).fit(X, y, weights)
    assert_exact(model, X, y, weights, tolerance=TOLERANCE[solver])
    squares = (X @ model.coef_.T + model.intercept_ - y) ** 2
    assert model.loss_history_[-1] == pytest.approx(
        np.average(squares.mean(axis=1), weights=weights)
    )


@pytest.mark.parametrize(("n", "targets"), [(30, 200), (2000, 9), (400, 140)])
def test_there_may_be_more_targets_than_columns(rng, n, targets):
    X, y = rng.normal(size=(n, 2)), rng.normal(size=(n, targets))
    assert_exact(Regressor().fit(X, y), X, y)


def test_each_target_descends_as_it_would_alone(rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=(50, 2))
    coef, intercept = rng.normal(size=(2, 3)), rng.normal(size=2)

    def last_step(y, init):
        model = Regressor(learning_rate=0.1, max_iter=5, tol=None, init=init)
        return list(model.iter_steps(X, y))[-1]

    together = last_step(y, (coef, intercept))
    alone = [last_step(y[:, k], (coef[k], intercept[k])) for k in range(2)]
    assert_allclose(together.coef, [step.coef for step in alone], strict=True)
    assert_allclose(together.intercept, [step.intercept for step in alone], strict=True)
    assert_allclose(together.gradient, [step.gradient for step in alone], strict=True)
    assert together.loss == pytest.approx(np.mean([step.loss for step in alone]))


def test_a_whole_weight_is_a_repeated_row(rng, solver):
    (X, y), counts = ordinary(rng), rng.integers(0, 4, 200)
    model = Regressor(solver=solver, random_state=0).fit(X, y, counts)
    assert_exact(model, X.repeat(counts, axis=0), y.repeat(counts), tolerance=TOLERANCE[solver])


@pytest.mark.parametrize("rate", ["auto", 1e-4])
@pytest.mark.parametrize("factor", [1e-200, 7, 1e200])
def test_scaling_all_the_weights_changes_no_step(rng, solver, factor, rate):
    (X, y), weights = ordinary(rng), rng.uniform(0, 5, 200)
    model = Regressor(solver=solver, learning_rate=rate, max_iter=4, tol=None, random_state=0)
    plain = parameters(model.fit(X, y, weights))
    assert_allclose(parameters(model.fit(X, y, weights * factor)), plain, rtol=1e-11)


def test_one_number_weighs_every_row_alike():
    assert_exact(Regressor().fit(R, U, sample_weight=2.5), R, U)


@pytest.mark.parametrize("junk", [0.0, 1e300, np.nan])
def test_rows_of_weight_zero_are_as_if_absent(solver, junk):
    x, y, weights = U.copy(), 1 + 2 * U + np.cos(R), R >= 8
    x[:4] = y[2:6] = junk
    model = Regressor(solver=solver, random_state=0).fit(x, y, weights)
    assert parameters(model) == pytest.approx(
        np.hstack(exact_fit(x[8:], y[8:])), rel=TOLERANCE[solver]
    )
    assert model.n_samples_seen_ == 4
    assert model.mse(x, y, weights) == pytest.approx(np.mean((model.predict(x[8:]) - y[8:]) ** 2))
    assert model.score(x, y, weights) == pytest.approx(model.score(x[8:], y[8:]))


@pytest.mark.parametrize("junk", [1e300, np.nan])
@pytest.mark.parametrize(("n", "p"), [(6000, 3), (600, 30)])
def test_rows_of_weight_zero_are_absent_from_large_batches_too(rng, n, p, junk):
    (X, y), kept = ordinary(rng, n, p), rng.random(n) < 0.5
    X[~kept, 0] = y[~kept] = junk
    assert_exact(Regressor().fit(X, y, kept), X[kept], y[kept])


@pytest.mark.parametrize(("dtype", "weight"), [(np.float32, 1e9), (np.float64, 1e32)])
def test_one_heavy_row_does_not_make_a_column_look_constant(dtype, weight):
    x = np.arange(4)
    model = Regressor().fit((x + 2000).astype(dtype), 2 * x, [1, 1, 1, weight])
    assert model.coef_ == pytest.approx([2], rel=1e-12)
