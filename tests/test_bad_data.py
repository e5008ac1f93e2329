"""Bad data gets an error that says where, or with missing="drop" is left out."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from checks import TOLERANCE, assert_exact, parameters, raises_naming
from gradfit import Regressor
from problems import ordinary
from reference import HOURS, SCORES, R, U

ARGUMENTS = ["X", "y", "sample_weight"]


def spoilt(rng, n, p, argument, rows, value):
    X, y = rng.normal(size=(n, p)), rng.normal(size=n)
    weights = np.ones(n) if argument == "sample_weight" else None
    {"X": X[:, -1], "y": y, "sample_weight": weights}[argument][rows] = value
    return X, y, weights


@pytest.mark.parametrize("value", [nan, inf, -inf])
@pytest.mark.parametrize("argument", ARGUMENTS)
@pytest.mark.parametrize(
    ("n", "p", "row"), [(12, 2, 0), (12, 2, 7), (200_001, 1, 200_000), (500, 140, 333)]
)
def test_the_first_row_that_is_not_finite_is_named(rng, n, p, row, argument, value):
    with raises_naming(argument, f"row {row}"):
        Regressor().fit(*spoilt(rng, n, p, argument, [row, -1], value))


@pytest.mark.parametrize("argument", ARGUMENTS)
@pytest.mark.parametrize(("missing", "value"), [("raise", nan), ("raise", inf), ("drop", inf)])
@pytest.mark.parametrize("method", ["fit", "score", "mse", "iter_steps"])
def test_every_method_checks_its_data(rng, method, missing, value, argument):
    model = Regressor(missing=missing).fit(HOURS, SCORES)
    with raises_naming(argument, "row 7"):
        getattr(model, method)(*spoilt(rng, 12, 1, argument, 7, value))


@pytest.mark.parametrize(("missing", "value"), [("raise", nan), ("raise", inf), ("drop", -inf)])
@pytest.mark.parametrize("n", [12, 100_000])
def test_predict_checks_its_rows(rng, n, missing, value):
    model = Regressor(missing=missing).fit(*ordinary(rng))
    with raises_naming("X", f"row {n - 2}"):
        model.predict(spoilt(rng, n, 3, "X", n - 2, value)[0])


@pytest.mark.parametrize("excuse", ["a gap beside it", "a weight of 0"])
@pytest.mark.parametrize("n", [12, 20_000])
def test_infinity_is_an_error_even_in_a_row_that_is_left_out(rng, n, excuse):
    X, y, _ = spoilt(rng, n, 2, "X", 7, inf)
    weights = np.ones(n)
    X[7, 0], weights[7] = (nan, 1) if excuse == "a gap beside it" else (1, 0)
    with raises_naming("X", "row 7"):
        Regressor(missing="drop").fit(X, y, weights)


@pytest.mark.parametrize(
    ("X", "y", "weights", "words"),
    [
        (U, U[:11], None, ["X", "y", 12, 11]),
        (U, U, U[:5], ["sample_weight", 12, 5]),
        (U, U, np.c_[U, U], ["sample_weight"]),
        (U, U, np.where(R == 4, -2.5, 1), ["sample_weight", "row 4", -2.5]),
        (U, U, np.zeros(12), ["sample_weight"]),
        (U, U, -1, ["sample_weight"]),
        ([], [], None, ["X"]),
        (np.empty((0, 3)), [], None, ["X"]),
        (np.empty((12, 0)), U, None, ["X"]),
        (U, np.empty((12, 0)), None, ["y"]),
        (np.ones((12, 2, 2)), U, None, ["X"]),
        (U, np.ones((12, 2, 2)), None, ["y"]),
        ([[1, 2], [3]], [1, 2], None, ["X"]),
        (None, U, None, ["X"]),
        (U, None, None, ["y"]),
        (U, "price", None, ["y"]),
        (U + 1j, U, None, ["X"]),
        (U, U + 1j, None, ["y"]),
        (U.astype(str), U, None, ["X"]),
        (U.astype(str).astype(object), U, None, ["X"]),
        (U, U.astype(str), None, ["y"]),
        (U, R.astype(int).astype("datetime64[D]"), None, ["y"]),
        (U, R.astype(int).astype("timedelta64[s]"), None, ["y"]),
        ([1, None, 3], [1, 2, 3], None, ["X", "row 1"]),
        ([1, 10**400, 3], [1, 2, 3], None, ["X"]),
    ],
)
def test_malformed_data_is_refused_by_name(X, y, weights, words):
    with raises_naming(*words):
        Regressor().fit(X, y, weights)


@pytest.mark.parametrize(
    ("settings", "y"),
    [
        ({}, np.r_[U[:11], nan]),
        ({}, U[:5]),
        ({"solver": "adam"}, U),
        ({"learning_rate": 10}, U),
        ({"learning_rate": 10, "solver": "sgd"}, U),
    ],
)
def test_a_failed_fit_leaves_the_earlier_one_intact(settings, y):
    model = Regressor().fit(HOURS, SCORES)
    history = model.loss_history_.copy()
    with pytest.raises(ValueError, match=r"row|solver|learning_rate"):
        model.set_params(**settings).fit(np.c_[R, R**2], y)
    assert (model.n_features_in_, model.n_samples_seen_) == (1, 6)
    assert model.predict(12) == pytest.approx(53486 / 1025)
    assert_array_equal(model.loss_history_, history)


@pytest.mark.parametrize("n", [200, 6000])
def test_dropping_gaps_fits_and_scores_the_complete_rows(rng, solver, n):
    (X, y), weights = ordinary(rng, n), rng.uniform(1, 2, n)
    X[: n // 2, 1], y[::7], weights[-2] = nan, nan, nan
    kept = ~np.isnan(X[:, 1] + y + weights)
    complete = X[kept], y[kept], weights[kept]
    with pytest.warns(UserWarning, match=f"kept only {kept.sum()}"):
        model = Regressor(solver=solver, missing="drop", random_state=0).fit(X, y, weights)
    assert_exact(model, *complete, tolerance=TOLERANCE[solver])
    assert model.n_samples_seen_ == kept.sum()
    assert model.mse(X, y, weights) == pytest.approx(model.mse(*complete), rel=1e-12)
    assert model.score(X, y, weights) == pytest.approx(model.score(*complete), rel=1e-12)
    assert_array_equal(np.isnan(model.predict(X)), np.isnan(X[:, 1]))


def test_a_gap_in_one_target_drops_the_row_for_all():
    y = np.c_[U, R**2]
    y[0, 1] = nan
    assert_exact(Regressor(missing="drop").fit(R, y), R[1:], y[1:])


def test_dropping_every_row_is_an_error():
    with pytest.raises(ValueError, match="missing"):
        Regressor(missing="drop").fit([1, nan, 3], [nan, 2, nan])


@pytest.mark.parametrize("dtype", [float, np.float32, int])
@pytest.mark.parametrize("argument", ARGUMENTS)
def test_a_masked_value_is_a_gap(argument, dtype):
    data = {"X": R, "y": 1 + 2 * R, "sample_weight": np.ones(12)}
    data[argument] = np.ma.masked_equal(np.r_[data[argument][:-1], -9999].astype(dtype), -9999)
    with raises_naming(argument, "row 11"):
        Regressor().fit(**data)
    assert parameters(Regressor(missing="drop").fit(**data)) == pytest.approx([2, 1])
    assert data[argument].data[-1] == -9999


def test_a_masked_row_predicts_nan():
    model = Regressor(missing="drop").fit(R, 1 + 2 * R)
    assert model.predict(np.ma.masked_equal([3, -9999], -9999)) == pytest.approx(
        [7, nan], nan_ok=True
    )
