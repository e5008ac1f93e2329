"""What a fitted model holds and gives: attributes, predictions and scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error, r2_score

from checks import raises_naming
from gradfit import Regressor
from problems import ordinary
from reference import HOURS, SCORES, U


def test_fit_returns_the_model_with_plain_attributes(rng):
    model = Regressor()
    assert model.fit(*ordinary(rng, 50, 3)) is model
    counts = [model.n_samples_seen_, model.n_features_in_, model.rank_, model.n_iter_]
    assert counts == [50, 3, 3, len(model.loss_history_) - 1]
    assert {type(count) for count in counts} == {int}
    assert isinstance(model.intercept_, float)
    assert model.converged_ is True
    assert model.coef_.dtype == model.loss_history_.dtype == np.float64
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("name", ["coef_", "intercept_", "n_iter_", "rank_", "n_features_in_"])
def test_an_unfitted_model_has_no_fitted_attributes(name):
    assert not hasattr(Regressor(), name)


@pytest.mark.parametrize(
    ("method", "arguments"), [("predict", [U]), ("score", [U, U]), ("mse", [U, U])]
)
def test_an_unfitted_model_says_to_call_fit(method, arguments):
    with raises_naming("fit"):
        getattr(Regressor(), method)(*arguments)


def test_a_second_fit_forgets_the_first(rng):
    model = Regressor().fit(*ordinary(rng)).fit(HOURS, SCORES)
    assert (model.n_samples_seen_, model.n_features_in_) == (6, 1)
    assert model.loss_history_[0] == pytest.approx(np.mean(SCORES**2))
    assert model.predict(12) == pytest.approx(53486 / 1025)


@pytest.mark.parametrize(
    "scalar", [12, 12.0, np.float32(12), np.int8(12), np.array(12.0)], ids=repr
)
def test_a_scalar_predicts_a_float(scalar):
    prediction = Regressor().fit(HOURS, SCORES).predict(scalar)
    assert isinstance(prediction, float)
    assert prediction == pytest.approx(53486 / 1025)


@pytest.mark.parametrize("rows", [[12, 0], (12, 0), [[12], [0]], range(12, -1, -12)], ids=str)
def test_one_feature_may_be_flat_or_a_column(rows):
    predictions = Regressor().fit(HOURS[:, None], SCORES).predict(rows)
    assert predictions.shape == (2,)
    assert predictions == pytest.approx([53486 / 1025, 14054 / 1025])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("p", [1, 2, 3, 4, 7, 8, 9, 17, 33, 130])
def test_predictions_are_the_matrix_product_at_every_size(rng, p, targets, order):
    model = Regressor().fit(rng.normal(size=(300, p)), rng.normal(size=(300, *targets)))
    for n in [1, 3, 8, 65, 1001, 300_001 // p]:
        X = np.asarray(rng.random((n, p)), order=order)
        expected = X @ model.coef_.T + model.intercept_
        predictions = model.predict(X)
        assert predictions.shape == expected.shape
        assert np.abs(predictions - expected).max() < 1e-13


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", [(), (1,), (2,)], ids=str)
def test_shapes_are_those_of_scikit_learn(rng, targets, fit_intercept):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=(20, *targets))
    ours = Regressor(fit_intercept=fit_intercept).fit(X, y)
    theirs = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=fit_intercept)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("n", [10, 50_000])
def test_scores_on_new_rows_agree_with_scikit_learn(rng, n, targets, weighted):
    X, y = rng.normal(size=(n + 9, 2)), rng.normal(1e6, 1, (n + 9, *targets))
    model = Regressor(fit_intercept=True).fit(X[:9], y[:9])
    X, y, weights = X[9:], y[9:], rng.uniform(0, 3, n) if weighted else None
    for ours, theirs in [(model.score, r2_score), (model.mse, mean_squared_error)]:
        expected = theirs(y, model.predict(X), sample_weight=weights)
        assert ours(X, y, weights) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("level", [2.0, 0.1])
def test_a_constant_target_scores_1_if_it_is_met_and_0_if_not(level):
    y = np.full(12, level)
    model = Regressor().fit(U, y)
    assert (model.score(U, y), model.score(U, y + 1)) == (1, 0)


def test_a_score_that_overflows_is_an_error_and_not_nan():
    model = Regressor().fit(HOURS, SCORES)
    with raises_naming("y"):
        model.score(HOURS, SCORES * 1e200)


def test_the_error_of_a_nearly_perfect_fit_is_not_lost_to_cancellation(rng):
    x = np.repeat(rng.integers(0, 2**20, 20_000), 2).astype(float)
    y = 3 * x + np.tile([2.0**-20, -(2.0**-20)], 20_000)
    model = Regressor().fit(x, y)
    assert [model.mse(x, y), model.loss_history_[-1]] == pytest.approx(
        [2.0**-40] * 2, rel=1e-4, abs=0
    )


@pytest.mark.parametrize("shape", [(5, 2), (5, 4), (5,), ()], ids=str)
def test_the_wrong_number_of_columns_is_refused(rng, shape):
    model = Regressor().fit(*ordinary(rng, 20, 3))
    with raises_naming("X", 3):
        model.predict(np.ones(shape))


@pytest.mark.parametrize("method", ["score", "mse"])
def test_the_wrong_number_of_targets_is_refused(method):
    model = Regressor().fit(HOURS, SCORES)
    with raises_naming("y", 2):
        getattr(model, method)(HOURS, np.c_[SCORES, SCORES])
