"""Settings are keyword-only, kept as given and checked at fit."""

import re

import numpy as np
import pytest
from numpy import inf, nan

import gradfit
from checks import parameters, raises_naming
from gradfit import Regressor
from reference import HOURS, SCORES

BAD_VALUES = {
    "solver": ["adam", ""],
    "learning_rate": [0, -0.5, nan, inf, "fast"],
    "max_iter": [-1, -(10**30)],
    "tol": [-0.5, nan, "tight"],
    "patience": [0, -3],
    "init": ["ones", nan, inf],
    "batch_size": [0, -1],
    "random_state": [-1],
    "missing": ["ignore"],
    "n_jobs": [0],
    "verbose": [-1, 3],
}
BAD_TYPES = {
    "solver": [1, None],
    "learning_rate": [None, [0.1], True],
    "max_iter": [2.5, "many", True],
    "tol": [[0.1]],
    "patience": [1.5],
    "init": [None, {}],
    "batch_size": [2.5, None],
    "random_state": [1.5, "seed"],
    "fit_intercept": ["no", None],
    "missing": [None],
    "n_jobs": [1.5, "all"],
    "verbose": ["loud"],
}


def each(values_by_name):
    return [(name, value) for name, values in values_by_name.items() for value in values]


def test_the_defaults_are_the_documented_ones():
    assert Regressor().get_params() == {
        "formula": None,
        "solver": "auto",
        "learning_rate": "auto",
        "max_iter": None,
        "tol": "auto",
        "patience": None,
        "init": "zeros",
        "batch_size": 32,
        "random_state": None,
        "fit_intercept": True,
        "alpha": 0,
        "l1_ratio": 0,
        "cv": 5,
        "standardize": "auto",
        "positive": False,
        "bounds": None,
        "sum_to": None,
        "loss": "squared",
        "quantile": 0.5,
        "missing": "raise",
        "categorical": None,
        "unseen": "raise",
        "cov": "classical",
        "lags": None,
        "halflife": None,
        "n_jobs": None,
        "verbose": None,
    }


def test_only_the_formula_is_positional():
    with pytest.raises(TypeError):
        Regressor("y ~ x", "gd")


def test_errors_and_warnings_have_the_usual_bases():
    assert issubclass(gradfit.DivergenceError, ValueError)
    assert issubclass(gradfit.ConvergenceWarning, UserWarning)
    assert issubclass(gradfit.RankWarning, UserWarning)


@pytest.mark.parametrize(("name", "value"), each(BAD_VALUES) + each(BAD_TYPES), ids=str)
def test_a_bad_setting_is_named_with_its_value(name, value):
    model = Regressor(**{"solver": "sgd", name: value})
    with raises_naming(name) as caught:
        model.fit(HOURS, SCORES)
    assert str(value).lower() in str(caught.value).lower()


@pytest.mark.parametrize(("name", "value"), each(BAD_TYPES), ids=str)
def test_a_setting_of_the_wrong_type_is_also_a_type_error(name, value):
    with raises_naming(name, error=TypeError):
        Regressor(**{"solver": "sgd", name: value}).fit(HOURS, SCORES)


@pytest.mark.parametrize(
    "init", [([1.0, 2.0], 0.0), ([], 0.0), ([nan], 0.0), ([1.0], inf), ([1.0], [1.0, 2.0])], ids=str
)
def test_a_start_that_does_not_suit_the_data_is_refused(init):
    with raises_naming("init"):
        Regressor(init=init).fit(HOURS, SCORES)


def test_a_batch_size_is_refused_by_solvers_that_use_every_row():
    with raises_naming("batch_size", "sgd"):
        Regressor(solver="gd", batch_size=4).fit(HOURS, SCORES)


def test_a_starting_intercept_is_refused_where_none_is_fitted():
    with raises_naming("init"):
        Regressor(init=([1.0], 5.0), fit_intercept=False).fit(HOURS, SCORES)


@pytest.mark.parametrize("init", [5.0, "random"])
def test_a_start_for_every_parameter_leaves_an_unfitted_intercept_at_zero(solver, init):
    model = Regressor(solver=solver, init=init, fit_intercept=False).fit(HOURS, SCORES)
    assert model.intercept_ == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": np.int32(50), "n_jobs": np.int64(1), "fit_intercept": np.True_},
        {"learning_rate": np.float32(0.005), "tol": np.float32(1e-9), "solver": np.str_("gd")},
        {"init": (np.array([1]), np.float32(2))},
        {"init": "random", "random_state": 2**63},
        {"max_iter": 10**18, "patience": 10**18},
        {"n_jobs": -100},
        {"solver": "sgd", "batch_size": 10**18},
    ],
    ids=str,
)
def test_numpy_scalars_and_generous_limits_are_accepted(settings):
    model = Regressor(**settings).fit(HOURS, SCORES)
    assert parameters(model) == pytest.approx([3286 / 1025, 14054 / 1025], rel=1e-4)


def test_a_changed_setting_applies_to_the_next_fit():
    model = Regressor().fit(HOURS, SCORES)
    model.fit_intercept = False
    assert model.predict(0) == pytest.approx(14054 / 1025)
    assert model.fit(HOURS, SCORES).predict(0) == 0


def test_repr_shows_only_the_settings_that_were_changed():
    assert repr(Regressor()) == "Regressor()"
    assert repr(Regressor(solver="gd")) == "Regressor(solver='gd')"
    assert "init=" in repr(Regressor(init=(np.ones(3), 0.0)))


@pytest.mark.parametrize("verbose", [None, 0])
def test_a_quick_fit_is_silent(capfd, verbose):
    Regressor(verbose=verbose).fit(HOURS, SCORES)
    assert capfd.readouterr() == ("", "")


def test_verbose_1_draws_a_bar_even_off_a_terminal(capfd):
    Regressor(verbose=1, learning_rate=0.001, max_iter=40, tol=None).fit(HOURS, SCORES)
    out, err = capfd.readouterr()
    assert out == ""
    assert "40/40" in err


def test_verbose_2_prints_each_step_with_its_parameters_and_loss(capsys):
    model = Regressor(verbose=2, learning_rate=0.001, max_iter=5, tol=None).fit(HOURS, SCORES)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 6
    printed = sorted(map(float, re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", lines[-1])))
    assert printed == pytest.approx(
        sorted([5, *parameters(model), model.loss_history_[-1]]), rel=1e-4
    )


@pytest.mark.parametrize("verbose", [1, 2])
def test_watching_a_fit_does_not_change_it(solver, verbose):
    watched, quiet = (
        Regressor(solver=solver, verbose=level, random_state=0).fit(HOURS, SCORES)
        for level in [verbose, 0]
    )
    assert watched.loss_history_.tolist() == quiet.loss_history_.tolist()
    assert parameters(watched).tolist() == parameters(quiet).tolist()


def test_a_grid_of_alphas_is_pointed_to_cross_validation(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    with raises_naming("alpha", "3 values", '"cv"'):
        Regressor(alpha=[0.1, 1, 10]).fit(X, y)
    assert Regressor(alpha="cv").fit(X, y).best_params_["alpha"] > 0
