"""At a given rate, the descent is the one in the textbook, step for step."""

from itertools import islice, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from checks import parameters, raises_naming
from gradfit import DivergenceError, Regressor
from problems import response
from reference import HOURS, SCORES, U

UNTIL_NO_BETTER = {"learning_rate": 0.0012, "tol": None, "patience": 1000, "max_iter": 1_000_000}


def loop_over_rows(X, y, theta, rate, steps, weights=None, fit_intercept=True):
    """Yield (theta, loss, gradient) from the start on, with the intercept last."""
    rows = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    for _ in range(steps + 1):
        error = rows @ theta - y
        gradient = np.average(error[:, None] * rows, axis=0, weights=weights)
        yield theta, np.average(error**2, weights=weights), gradient
        theta = theta - rate * gradient


@pytest.mark.parametrize(
    ("steps", "published"),
    [
        (990, [20.235078, 14.003770, 0.210872, 0.209997]),
        (1000, [20.232298, 14.024276, 0.202281, 0.201441]),
        (2000, [20.116530, 14.878085, 0.003158, 0.003145]),
    ],
)
def test_the_fixed_step_run_gives_its_published_log(steps, published):
    x = np.repeat(np.arange(1, 11), [7, 9, 5, 3, 4, 10, 7, 5, 12, 8])
    model = Regressor(learning_rate=0.01, init=5.0, max_iter=steps, tol=None).fit(x, 20.1 * x + 15)
    assert [*parameters(model), *model.loss_history_[-2:]] == pytest.approx(published, abs=5e-7)
    assert (model.n_iter_, len(model.loss_history_)) == (steps, steps + 1)


def test_the_default_fit_gives_the_exact_study_time_line():
    model = Regressor().fit([9, 15, 25, 14, 10, 18], [39, 56, 93, 61, 50, 75])
    assert parameters(model) == pytest.approx([3286 / 1025, 14054 / 1025], rel=1e-15, abs=0)
    assert model.predict(12) == pytest.approx(53486 / 1025, rel=1e-15, abs=0)
    assert model.mse(HOURS, SCORES) == pytest.approx(13.932358, abs=5e-7)
    assert model.score(HOURS, SCORES) == pytest.approx(0.954552, abs=5e-7)


def test_the_study_time_run_stops_when_the_loss_no_longer_falls():
    model = Regressor(**UNTIL_NO_BETTER).fit(HOURS, SCORES)
    assert model.stop_reason_ == "patience"
    assert model.converged_
    assert model.n_iter_ == pytest.approx(130_000, rel=0.25)
    assert model.n_iter_ == np.argmin(model.loss_history_) + 1000
    assert model.coef_[0] == pytest.approx(3.20585, abs=5e-6)
    assert model.intercept_ == pytest.approx(13.7112, abs=5e-5)


def test_a_perfect_line_is_found_and_no_loss_is_negative():
    model = Regressor(**UNTIL_NO_BETTER).fit(HOURS, 4 * HOURS + 1)
    assert parameters(model) == pytest.approx([4, 1], abs=1e-6)
    assert model.loss_history_.min() >= 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p"), [(7, 1), (50, 4), (5000, 4), (300, 70)])
def test_every_step_equals_that_of_a_loop_over_the_rows(rng, n, p, fit_intercept, weighted):
    X = rng.normal(0.5, 1, (n, p))
    y, weights = response(rng, X), rng.uniform(0, 5, n) if weighted else None
    start = np.r_[rng.normal(size=p), 2.0 * fit_intercept]
    model = Regressor(
        learning_rate=0.03,
        init=(start[:-1], start[-1]),
        max_iter=20,
        tol=None,
        fit_intercept=fit_intercept,
    )
    thetas, losses, gradients = zip(
        *loop_over_rows(X, y, start, 0.03, 20, weights, fit_intercept), strict=True
    )

    steps = list(model.iter_steps(X, y, weights))
    assert [step.iteration for step in steps] == list(range(21))
    assert_allclose([[*step.coef, step.intercept] for step in steps], thetas, atol=1e-11, rtol=0)
    assert_allclose([step.gradient for step in steps], gradients, atol=1e-11, rtol=0)
    assert_allclose([step.loss for step in steps], losses, rtol=1e-11)

    model.fit(X, y, weights)
    assert_allclose(parameters(model), thetas[-1], atol=1e-11, rtol=0)
    assert_allclose(model.loss_history_, losses, rtol=1e-11)


def test_sgd_on_one_whole_batch_is_batch_descent():
    *_, (theta, loss, _) = loop_over_rows(HOURS, SCORES, np.zeros(2), 0.001, 30)
    model = Regressor(solver="sgd", learning_rate=0.001, batch_size=6, max_iter=30, tol=None)
    model.fit(HOURS, SCORES)
    assert [*parameters(model), model.loss_history_[-1]] == pytest.approx([*theta, loss], rel=1e-12)


def test_an_sgd_epoch_visits_each_row_once_in_a_shuffled_order():
    x, y = HOURS[:3], SCORES[:3]

    def epoch(order):
        theta = np.zeros(2)
        for i in order:
            *_, (theta, _, _) = loop_over_rows(x[[i]], y[[i]], theta, 0.001, 1)
        return tuple(theta.round(9))

    model = Regressor(solver="sgd", learning_rate=0.001, batch_size=1, max_iter=1, tol=None)
    fits = (model.set_params(random_state=seed).fit(x, y) for seed in range(60))
    assert {tuple(parameters(fit).round(9)) for fit in fits} == set(
        map(epoch, permutations(range(3)))
    )


@pytest.mark.parametrize("rate", [0.00772, 0.01, 1e300])
@pytest.mark.parametrize(
    "stopping", [{}, {"max_iter": 1}, {"tol": None}, {"tol": 0.9}, {"patience": 1}], ids=str
)
def test_a_diverging_rate_is_refused_with_the_largest_stable_one(rate, stopping):
    with raises_naming("learning_rate", "0.00771", error=DivergenceError):
        Regressor(learning_rate=rate, **stopping).fit(HOURS, SCORES)


def test_the_rate_that_the_error_names_is_stable():
    model = Regressor(learning_rate=0.00771, max_iter=1_000_000).fit(HOURS, SCORES)
    assert parameters(model) == pytest.approx([3286 / 1025, 14054 / 1025], rel=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("p", [1, 5, 100])
def test_the_edge_of_stability_is_two_over_the_greatest_curvature(rng, p, fit_intercept):
    X, weights = rng.normal(0.1, 1, (300, p)), rng.uniform(0, 5, 300)
    rows = np.column_stack([X, np.full(300, float(fit_intercept))])
    edge = 2 / np.linalg.eigvalsh(rows.T * weights @ rows / weights.sum())[-1]
    model = Regressor(max_iter=50, tol=None, fit_intercept=fit_intercept)
    y = response(rng, X)
    model.set_params(learning_rate=0.999 * edge).fit(X, y, weights)
    assert model.loss_history_[-1] < model.loss_history_[0]
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=1.001 * edge).fit(X, y, weights)


@pytest.mark.parametrize("rate", [0.01, 1.0, 1e300])
@pytest.mark.parametrize("stopping", [{}, {"max_iter": 3, "tol": None}, {"patience": 1}], ids=str)
@pytest.mark.parametrize("solver", ["momentum", "sgd"])
def test_no_solver_returns_a_blown_up_model(solver, stopping, rate):
    with raises_naming("learning_rate", error=DivergenceError):
        Regressor(solver=solver, learning_rate=rate, **stopping).fit(HOURS, SCORES)


@pytest.mark.parametrize("rate", [0.001, 0.005, 0.0055, 0.0077])
def test_momentum_converges_at_every_rate_that_plain_descent_survives(rate):
    model = Regressor(solver="momentum", learning_rate=rate).fit(HOURS, SCORES)
    assert parameters(model) == pytest.approx([3286 / 1025, 14054 / 1025], rel=1e-7)


def test_iter_steps_shows_a_divergence_until_the_loss_would_overflow():
    steps = list(Regressor(learning_rate=0.01).iter_steps(HOURS, SCORES))
    losses = np.array([step.loss for step in steps])
    assert np.isfinite(losses).all()
    assert (np.diff(losses) > 0).all()
    assert losses[-1] > 1e250


def test_iter_steps_is_lazy_and_leaves_the_model_alone():
    model = Regressor().fit(U, 2 * U + 1).set_params(learning_rate=0.001, tol=None, max_iter=10**15)
    assert len(list(islice(model.iter_steps(HOURS, SCORES), 5))) == 5
    assert parameters(model) == pytest.approx([2, 1])
    assert model.n_samples_seen_ == 12
