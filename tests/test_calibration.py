"""`calibrate`: split-conformal intervals after any fit."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from checks import raises_naming
from fitting import COLUMN_LIMIT, noisy
from gradfit import Regressor
from test_saving import load, pack, unpack

FITS = [{}, {"alpha": 0.5, "l1_ratio": 1}, {"alpha": "cv"}, {"positive": True}, {"loss": "huber"}]


def margins(model, X, *arguments, **keywords):
    return np.diff(model.predict_interval(X, *arguments, **keywords))[:, 0] / 2


def with_errors(errors):
    """A model that predicts 2x, calibrated on rows that it misses by so much."""
    x = np.arange(len(errors))
    return Regressor().fit([0, 1, 2], [0, 2, 4]).calibrate(x, 2 * x + np.array(errors))


@pytest.mark.parametrize("settings", FITS, ids=str)
def test_the_coverage_is_the_level_with_a_wrong_model_and_skewed_uneven_noise(settings):
    """With 19 rows, level 0.9 covers 0.9 exactly. One draw's share is Beta(18, 2)."""
    rng = np.random.default_rng(0)

    def draw(rows):
        X = rng.normal(size=(rows, 3))
        return X, X @ [1, -1, 0] + X[:, 2] ** 2 + np.exp(X[:, 0]) * rng.exponential(size=rows)

    model, shares = Regressor(**settings).fit(*draw(40)), []
    for _ in range(1500):
        X, y = draw(100)
        lower, upper = model.calibrate(*draw(19)).predict_interval(X, 0.9).T
        shares.append(np.mean((lower <= y) & (y <= upper)))
    # A rank too many or too few would give 0.95 or 0.85.
    assert abs(np.mean(shares) - 0.9) < 0.006


@pytest.mark.parametrize("rows", [1, 2, 9, 19, 20, 99, 100, 999])
def test_the_margin_is_the_order_statistic(rows):
    rng = np.random.default_rng(rows)
    model = with_errors(rng.permutation(np.arange(1, rows + 1)) * rng.choice([-1, 1], rows))
    for percent in range(50, 100):
        rank = -(-(rows + 1) * percent // 100)
        if rank <= rows:
            assert_allclose(model.predict_interval(5, percent / 100), [[10 - rank, 10 + rank]])
        else:
            with raises_naming("level", -(-percent // (100 - percent)), rows, "calibrate"):
                model.predict_interval(5, percent / 100)


def test_the_advice_for_too_few_rows_works():
    with raises_naming("19", "18", "0.947"):
        with_errors(range(18)).predict_interval(0)
    assert_allclose(margins(with_errors(range(18)), 0, 0.947), 17)
    assert_allclose(margins(with_errors(range(19)), 0), 18)
    for level in (0.05, 1, np.nan):
        with raises_naming("level"):
            with_errors(range(19)).predict_interval(0, level)


def test_each_target_has_its_own_errors_in_wide_sparse_x():
    X, y, _ = noisy(140, 3, targets=2)
    X = sparse.csr_array(np.pad(X, [(0, 0), (0, COLUMN_LIMIT)]))
    model = Regressor(alpha=0.1).fit(X[:100], y[:100]).calibrate(X[100:], y[100:])
    errors = np.sort(abs(y[100:] - X[100:] @ model.coef_.T - model.intercept_), axis=0)
    for target in (0, 1):
        expected = model.predict(X)[:, [target]] + errors[32, target] * np.array([-1, 1])
        assert_allclose(model.predict_interval(X, 0.8, target=target), expected)
    with raises_naming("target"):
        model.predict_interval(X)


def test_weights_scale_the_errors_and_the_widths():
    model = Regressor().fit([0, 1, 2], [0, 2, 4])
    model.calibrate([0, 0, 0, 0], [1, 1, 1, 50], sample_weight=[900, 1600, 400, 0])
    assert_allclose(margins(model, [1, 1], 0.75, sample_weight=[100, 4]), [4, 20])
    with raises_naming("sample_weight", "calibrate"):
        model.predict_interval(1, 0.75)
    with raises_naming("sample_weight", "negative"):
        model.predict_interval(1, 0.75, sample_weight=-1)
    with raises_naming("sample_weight", "calibrate"):
        with_errors(range(30)).predict_interval(1, sample_weight=2)


def test_rows_without_a_prediction_are_left_out():
    model = Regressor().fit(pd.DataFrame({"g": [*"aabb"]}), [1, 1, 5, 5])
    held = pd.DataFrame({"g": ["a", "b", "new", None, "a"], "y": [2, 7, 103, 100, np.nan]})
    with raises_naming("missing"):
        model.calibrate(held, "y")
    with raises_naming("new", "unseen"):
        model.set_params(missing="drop").calibrate(held, "y")
    model.set_params(unseen="nan").calibrate(held, "y")
    assert_allclose(margins(model, held, 0.6), [2, 2, np.nan, np.nan, 2])
    with raises_naming("calibrate", "unseen"):
        model.calibrate(held[2:], "y")
    assert_allclose(margins(model, held[:1], 0.6), 2)
    assert_allclose(
        margins(model.set_params(unseen="mean").calibrate(held, "y"), held[:1], 0.7), 100
    )


def test_it_is_saved_and_copied_and_new_rows_end_it(tmp_path):
    X, y, _ = noisy(200, 2)
    model = Regressor(missing="drop").fit(X[:100], y[:100])
    classical = model.predict_interval(X)
    mean = model.predict_interval(X, kind="confidence")
    assert model.calibrate(X[100:], y[100:]) is model
    calibrated = model.predict_interval(X)
    assert not np.allclose(calibrated, classical)
    assert_array_equal(model.predict_interval(X, kind="confidence"), mean)
    model.save(tmp_path / "model")
    loaded = Regressor.load(tmp_path / "model")
    for same in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(same.predict_interval(X), calibrated)
    assert_array_equal(loaded.partial_fit(X[:1], [np.nan]).predict_interval(X), calibrated)

    whole = Regressor().fit(X, y).predict_interval(X)
    assert_allclose(model.merge(clone(model).fit(X[100:], y[100:])).predict_interval(X), whole)
    assert_allclose(loaded.partial_fit(X[100:], y[100:]).predict_interval(X), whole)
    assert_array_equal(model.predict_interval(X), calibrated)
    assert_array_equal(model.fit(X[:100], y[:100]).predict_interval(X), classical)


def test_a_stream_is_solved_first_and_its_own_rows_get_a_warning():
    X, y, _ = noisy(200, 2)
    model = Regressor(alpha=0.1).partial_fit(X[:50], y[:50]).partial_fit(X[50:100], y[50:100])
    with raises_naming("penalised", "calibrate"):
        model.predict_interval(X)
    with pytest.warns(UserWarning, match="fitted on.*too narrow"):
        model.calibrate(X[99::-1], y[99::-1])
    model.calibrate(X[100:], y[100:])


def test_bad_rows_are_refused_and_change_nothing():
    model = with_errors(range(30))
    for X, y, word in [([1, 2], [1], "rows"), ([[1, 2]], [1], "features"), ([], [], "empty")]:
        with raises_naming(word):
            model.calibrate(X, y)
    with raises_naming("large"):
        model.calibrate([8e307], [-1.7e308])
    assert_allclose(margins(model, 0), 29)
    with pytest.raises(NotFittedError):
        Regressor().calibrate([1], [1])


def test_with_a_formula_the_errors_are_those_of_its_left_side(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, 139), "g": rng.choice([*"ab"], 139)})
    frame["y"] = frame.x**2 * np.exp(rng.normal(size=139))
    design = np.c_[np.ones(139), np.log(frame.x), frame.g == "b"]
    predicted = design @ np.linalg.lstsq(design[:100], np.log(frame.y[:100]), rcond=None)[0]
    margin = np.sort(abs(np.log(frame.y) - predicted)[100:])[37]
    model = Regressor("log(y) ~ log(x) + g").fit(frame[:100]).calibrate(frame[100:])
    model.save(tmp_path / "model", state=False)
    bounds = Regressor.load(tmp_path / "model").predict_interval(frame[["g", "x"]])
    assert_allclose(bounds, np.c_[predicted - margin, predicted + margin])


@pytest.mark.parametrize("rows", [0, 28, 32, 2**64 - 1])
def test_a_file_whose_calibration_was_edited_is_refused(rows, tmp_path):
    with_errors(range(30)).save(tmp_path / "model", state=False)
    parts = unpack((tmp_path / "model").read_bytes())
    parts["header"]["calibration"]["rows"] = rows
    with raises_naming("damaged"):
        load(tmp_path / "model", pack(**parts))
