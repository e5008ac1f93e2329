"""Every solver reaches the optimum with no scaling and no chosen rate, and stops honestly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from checks import TOLERANCE, assert_exact, parameters
from gradfit import ConvergenceWarning, RankWarning, Regressor
from problems import columns, ordinary, response
from reference import HOURS, SCORES, G, R, U, exact_fit, table

BATCH_SOLVERS = ["auto", "gd", "momentum"]

# R's lm, intercept first, and the decimals that it printed.
PUBLISHED = {
    "auto_mpg": (
        "-17.218435 -0.493376 0.019896 -0.016951 -0.006474 0.080576 0.750773 1.426141",
        6,
    ),
    "concrete": (
        "-23.331214 0.119804 0.103866 0.087934 -0.149918 0.292225 0.018086 0.020190 0.114222",
        6,
    ),
    "stackloss": ("-39.9197 0.7156 1.2953 -0.1521", 4),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_real_tables_give_their_published_coefficients(name):
    printed, decimals = PUBLISHED[name]
    model = Regressor().fit(*table(name))
    expected = np.array(printed.split(), dtype=float)
    assert [model.intercept_, *model.coef_] == pytest.approx(expected, abs=0.51 * 10**-decimals)


@pytest.mark.parametrize("name", ["auto_mpg", "concrete", "wine_quality_red"])
@pytest.mark.parametrize("solver", BATCH_SOLVERS)
def test_batch_solvers_reach_every_coefficient_in_raw_units(solver, name):
    X, y = table(name)
    model = Regressor(solver=solver).fit(X, y)
    assert_allclose(parameters(model), np.hstack(exact_fit(X, y)), rtol=1e-5)
    assert (model.converged_, model.stop_reason_) == (True, "converged")


def test_auto_takes_a_few_steps_and_momentum_fewer_than_gd():
    X, y = table("auto_mpg")
    auto, gd, momentum = (Regressor(solver=name).fit(X, y).n_iter_ for name in BATCH_SOLVERS)
    assert 1 <= auto <= 5 < momentum < gd


@pytest.mark.parametrize("batch_size", [1, 32, 10_000])
def test_sgd_comes_within_one_percent_of_the_best_error(batch_size):
    X, y = table("auto_mpg")
    coef, intercept = exact_fit(X, y)
    model = Regressor(solver="sgd", batch_size=batch_size, tol=1e-2, random_state=0).fit(X, y)
    assert model.mse(X, y) <= 1.01 * np.mean((X @ coef + intercept - y) ** 2)


def test_sgd_at_its_defaults_converges_on_raw_units():
    X, y = table("auto_mpg")
    model = Regressor(solver="sgd", random_state=0).fit(X, y)
    assert_exact(model, X, y, tolerance=TOLERANCE["sgd"])


def test_a_line_far_from_the_origin_needs_no_scaling(solver):
    x = 50 + 10 * R
    model = Regressor(solver=solver, random_state=0).fit(x, 30 + 2 * x)
    assert parameters(model) == pytest.approx([2, 30], rel=TOLERANCE[solver])


@pytest.mark.parametrize("batch_size", [1, 32])
def test_sgd_survives_a_row_of_great_leverage_and_weight(rng, batch_size):
    X, y = ordinary(rng, 500)
    weights = np.ones(500)
    X[7, 0], weights[11] = 1e5, 1e3
    model = Regressor(solver="sgd", batch_size=batch_size, random_state=0).fit(X, y, weights)
    assert_exact(model, X, y, weights, tolerance=TOLERANCE["sgd"])


@pytest.mark.parametrize(
    ("x_units", "y_unit"), [([1e-9, 1, 1e7], 1), (1, 1e-12), (1, 1e12), (1e-90, 1e90)], ids=str
)
def test_units_do_not_change_the_number_of_steps(rng, solver, x_units, y_unit):
    X, y = ordinary(rng)
    plain = Regressor(solver=solver, random_state=0).fit(X, y)
    rescaled = Regressor(solver=solver, random_state=0).fit(X * x_units, y * y_unit)
    assert rescaled.n_iter_ == pytest.approx(plain.n_iter_, abs=1)
    assert_allclose(rescaled.coef_ * x_units / y_unit, plain.coef_, rtol=TOLERANCE[solver])


def test_a_large_intercept_does_not_hide_unfinished_slopes(rng, solver):
    X, y = ordinary(rng)
    model = Regressor(solver=solver, random_state=0).fit(X, y + 1e9)
    assert_exact(model, X, y + 1e9, tolerance=TOLERANCE[solver])


@pytest.mark.parametrize("level", [0.0, 0.1, 1e9])
def test_a_constant_target_gives_a_flat_line(solver, level):
    model = Regressor(solver=solver, random_state=0).fit(U, np.full(12, level))
    assert parameters(model) == pytest.approx([0, level], abs=1e-15 * level)
    assert model.converged_


@pytest.mark.parametrize("init", ["zeros", "random"])
def test_an_optimum_at_zero_is_recognised(solver, init):
    model = Regressor(solver=solver, init=init, random_state=0)
    model.fit([[-1, 1], [-1, 2], [1, 1], [1, 2]], [1, -1, -1, 1])
    assert parameters(model) == pytest.approx([0, 0, 0], abs=TOLERANCE[solver])
    assert model.converged_


@pytest.mark.parametrize("init", ["random", -7, 1e6, ([1.0, -2.0, 3.0], 4.0)], ids=str)
def test_every_start_leads_to_the_same_optimum(rng, solver, init):
    X, y = ordinary(rng)
    model = Regressor(solver=solver, init=init, random_state=0).fit(X, y)
    assert_exact(model, X, y, tolerance=TOLERANCE[solver])


@pytest.mark.parametrize(
    ("init", "start"), [("zeros", [0, 0]), (5, [5, 5]), (([2.0], -3.0), [2, -3])], ids=str
)
def test_init_is_in_the_users_units(solver, init, start):
    first = next(iter(Regressor(solver=solver, init=init).iter_steps(HOURS, SCORES)))
    assert [first.iteration, *first.coef, first.intercept] == pytest.approx([0, *start])


@pytest.mark.parametrize("settings", [{"solver": "sgd"}, {"solver": "gd", "init": "random"}])
def test_random_state_decides_the_path(rng, settings):
    X, y = ordinary(rng)
    one, same, other, unseeded, again = (
        Regressor(**settings, random_state=seed).fit(X, y).loss_history_[1]
        for seed in [1, 1, 2, None, None]
    )
    assert one == same
    assert len({one, other, unseeded, again}) == 4


def test_steps_report_the_true_loss_and_gradient_and_end_where_fit_does(rng, solver):
    X, y = ordinary(rng)
    model = Regressor(solver=solver, random_state=0)
    steps = list(model.iter_steps(X, y))
    assert not hasattr(model, "coef_")
    for step in steps:
        error = X @ step.coef + step.intercept - y
        assert step.loss == pytest.approx(np.mean(error**2), rel=1e-10)
        assert step.gradient == pytest.approx(np.r_[error @ X / len(X), error.mean()], abs=1e-9)
    model.fit(X, y)
    assert_array_equal([*steps[-1].coef, steps[-1].intercept], parameters(model))
    assert_array_equal([step.loss for step in steps], model.loss_history_)
    assert steps[-1].iteration == model.n_iter_


@pytest.mark.parametrize("solver", ["gd", "momentum", "sgd"])
def test_tol_bounds_the_distance_from_the_optimum(rng, solver):
    X = columns(rng, 500, 4, condition=10)
    y = response(rng, X)
    counts = []
    for tol in [1e-2, 1e-5, 1e-8]:
        model = Regressor(solver=solver, tol=tol, random_state=0).fit(X, y - y.mean())
        assert_exact(model, X, y - y.mean(), tolerance=2 * tol)
        counts.append(model.n_iter_)
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize("solver", ["gd", "momentum", "sgd"])
@pytest.mark.parametrize("slow", [{"max_iter": 2}, {"max_iter": 500, "learning_rate": 1e-15}])
def test_running_out_of_steps_warns_once(rng, solver, slow):
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        model = Regressor(solver=solver, **slow).fit(*ordinary(rng))
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.converged_, model.stop_reason_) == (False, "max_iter")
    assert model.n_iter_ == slow["max_iter"]


def test_a_flat_valley_is_not_mistaken_for_the_optimum(rng):
    X = columns(rng, 100, 3, condition=1e7, weak=1)
    with pytest.warns(ConvergenceWarning):
        model = Regressor(solver="gd").fit(X, response(rng, X, noise=1e-5))
    assert (model.converged_, model.n_iter_) == (False, 100_000)


def test_without_tol_every_step_is_taken_and_the_end_is_still_judged(rng, solver):
    X, y = ordinary(rng)
    long = Regressor(solver=solver, tol=None, max_iter=700, random_state=0).fit(X, y)
    assert (long.n_iter_, long.stop_reason_, long.converged_) == (700, "max_iter", True)
    short = Regressor(solver=solver, tol=None, max_iter=3, learning_rate=1e-9).fit(X, y)
    assert (short.n_iter_, short.stop_reason_, short.converged_) == (3, "max_iter", False)


@pytest.mark.parametrize("tol", ["auto", None])
def test_losing_patience_far_from_the_optimum_warns(tol):
    with pytest.warns(ConvergenceWarning, match="patience"):
        model = Regressor(learning_rate=1e-30, init=1.0, patience=5, tol=tol).fit(HOURS, SCORES)
    assert (model.n_iter_, model.stop_reason_, model.converged_) == (5, "patience", False)


def test_a_start_at_the_optimum_takes_no_step():
    model = Regressor(solver="gd", init=exact_fit(HOURS, SCORES)).fit(HOURS, SCORES)
    assert (model.n_iter_, len(model.loss_history_), model.converged_) == (0, 1, True)


@pytest.mark.parametrize("unit", [1e5, 1e9, 1e12])
def test_cancelling_least_norm_terms_do_not_pass_for_convergence(solver, unit):
    X, y = np.c_[unit * U, G, unit * U + G], 10 + 2 * U + 50 * G
    with pytest.warns(RankWarning):
        model = Regressor(solver=solver, random_state=0).fit(X, y)
    assert model.score(X, y) > 1 - 1e-5


def test_a_large_intercept_does_not_excuse_a_wrong_slope():
    x = R - 5.5
    model = Regressor(learning_rate=1e-12, init=([0], 1.7e9), tol=None, max_iter=5)
    assert not model.fit(x, 1.7e9 + x / 2).converged_


def test_columns_that_are_dependent_only_to_float32_rounding_converge(solver, rng):
    celsius, other = rng.normal(15, 8, 1000), rng.normal(size=1000)
    X = np.c_[celsius, 1.8 * celsius + 32, other].astype(np.float32)
    with pytest.warns(RankWarning):
        model = Regressor(solver=solver, random_state=0).fit(X, celsius + rng.normal(size=1000))
    assert model.converged_
