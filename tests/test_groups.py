"""`fit_groups`: each group is a fit of its own rows."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from checks import raises_naming
from fitting import COLUMN_LIMIT, noisy
from frames import shops
from gradfit import RankWarning, Regressor
from many import (
    FEWEST_ROWS,
    HARDSHIPS,
    assert_all_least_squares,
    assert_least_squares,
    assert_own_fit,
    hard_rows,
    part,
    whole_rows,
)
from reference import exact_fit


@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize("seed", range(3))
def test_each_group_is_a_fit_of_its_own_rows(hardship, seed):
    X, y, weights = hard_rows(hardship, 400, seed)
    by = np.random.default_rng(seed).permutation(400) % 21 * 3 - 9
    fits = Regressor().fit_groups(X, y, by, weights)
    assert_array_equal(fits.keys, np.unique(by))
    for index, key in enumerate(fits.keys):
        assert_own_fit(fits, index, *part(by == key, X, y, weights))
    if hardship != "nanoseconds":
        assert_allclose(fits.coef[-1], exact_fit(*part(by == key, X, y, weights))[0], rtol=1e-9)


def test_the_errors_are_those_of_statsmodels():
    frame = shops()
    fits = Regressor().fit_groups(frame.drop(columns="size"), "y", "town", "w")
    for key, rows in frame.groupby("town"):
        peer = sm.WLS(rows.y, sm.add_constant(rows[["x", "z"]]), rows.w).fit()
        expected = [*peer.params, *peer.bse, peer.rsquared, len(rows)]
        assert_allclose(fits.to_frame().loc[key], expected, rtol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"fit_intercept": False},
        {"alpha": 0.3},
        {"alpha": [0, 1, 2], "standardize": True},
        {"alpha": 0.3, "standardize": True, "fit_intercept": False},
    ],
)
@pytest.mark.parametrize("rows", [100, 40_000])
def test_the_intercept_and_a_ridge_follow_the_settings(settings, rows):
    X, y, weights = noisy(rows, 3)
    X[:, 2] *= 50
    by = np.arange(rows) % 3
    X[by == 0, 2] = 7
    fits = Regressor(**settings).fit_groups(X, y, by, weights)
    for key in range(3):
        assert_own_fit(fits, key, *part(by == key, X, y, weights), **settings)


def test_many_columns_sparse_x_and_several_targets_work():
    X, y, _ = noisy(600, 40, targets=2)
    by = np.arange(600) % 4
    fits = Regressor().fit_groups(sparse.csr_array(X * (X > 0)), y, by)
    model = Regressor().fit((X * (X > 0))[by == 3], y[by == 3])
    assert_allclose(fits.coef[3], model.coef_, rtol=1e-9)
    assert_allclose(fits.std_err[3, 1], model.summary(1).std_err, rtol=1e-9)
    assert_allclose(fits.predict(X, by)[3::4], model.predict(X[3::4]), rtol=1e-9)
    assert_array_equal(fits.to_frame(1).x0, fits.coef[:, 1, 0])


KEYS = {
    "text": ["b", "a", "c"],
    "integers": [10, -5, 2**62],
    "floats": [2.5, -1.0, 10.0],
    "dates": [dt.date(2021, 1, 1), dt.date(1999, 5, 5), dt.date(2030, 1, 1)],
    "times": [dt.datetime(2021, 1, 1, h, tzinfo=dt.timezone.utc) for h in (9, 0, 23)],
    "durations": [dt.timedelta(2), dt.timedelta(hours=1), dt.timedelta(10)],
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_any_dtype_are_sorted_and_predict(frame, kind):
    x, slopes = np.arange(12.0), np.resize([2.0, 1, 3], 12)
    data = frame(x=x, key=KEYS[kind] * 4, y=slopes * x)
    fits = pickle.loads(pickle.dumps(Regressor().fit_groups(data, "y", "key")))
    assert_allclose(fits.coef[:, 0], [1, 2, 3])
    assert list(fits.to_frame().index) == sorted(KEYS[kind])
    assert_allclose(fits.predict(data), slopes * x, atol=1e-14)


def test_several_keys_sort_by_the_first_and_follow_a_declared_order():
    frame = shops().drop(columns="w")
    frame["size"] = pd.Categorical(frame["size"], ["small", "medium", "large"])
    fits = Regressor().fit_groups(frame, "y", ["size", "town"])
    groups = frame.groupby(["size", "town"], observed=True)
    assert list(fits.keys) == list(fits.to_frame().index) == [key for key, _ in groups]
    assert_array_equal(fits.n_samples, groups.size())
    labelled = Regressor().fit_groups(frame[["x", "z"]], frame.y, [frame["size"], frame.town])
    assert_array_equal(labelled.predict(frame.iloc[:, ::-1]), fits.predict(frame))


def test_a_group_that_is_not_identified_spoils_no_other():
    X, y, _ = noisy(31, 2)
    by = np.array(["flat", "good", "twice"] * 10 + ["lone"])
    X[by == "flat", 0], X[by == "twice", 0] = 0.1, 0.3 * X[by == "twice", 1]
    with pytest.warns(RankWarning, match="3 of the 4 groups.*'flat', 'lone', 'twice'") as caught:
        fits = Regressor().fit_groups(X, y, by)
    assert len(caught) == 1
    assert_array_equal(np.isnan(fits.coef), [[1, 0], [0, 0], [1, 1], [1, 1]])
    assert_array_equal(np.isnan(fits.intercept), [1, 0, 1, 0])
    assert_own_fit(fits, 1, *part(by == "good", X, y))
    assert_allclose(fits.coef[0, 1], np.polyfit(X[:30:3, 1], y[:30:3], 1)[0])
    assert np.isfinite(Regressor(alpha=0.1).fit_groups(X, y, by).coef).all()


def test_gaps_are_refused_or_dropped():
    X, y, _ = noisy(60, 2)
    by = np.arange(60.0) % 3
    by[4] = np.nan
    with raises_naming("by", "row 4", "drop"):
        Regressor().fit_groups(X, y, by)
    X[7, 1], y[::3] = np.nan, np.nan
    with raises_naming("y", "row 0"):
        Regressor().fit_groups(X, y, by)
    with pytest.warns(RankWarning, match="1 of the 3 groups.*'0'"):
        fits = Regressor(missing="drop").fit_groups(X, y, by)
    assert list(fits.keys) == [0, 1, 2]
    assert list(fits.n_samples) == [0, 18, 20]
    assert_own_fit(fits, 1, *part(by == 1, X, y), missing="drop")
    assert_array_equal(np.isnan(fits.predict(X[4:9], by[4:9])), [1, 0, 1, 1, 0])


def test_predictions_keep_their_digits_on_long_integers():
    X, y, _ = hard_rows("nanoseconds", 100, 0)
    by = np.arange(100) % 2
    expected = Regressor().fit(X[::2], y[::2]).predict(X[::2])
    assert_allclose(Regressor().fit_groups(X, y, by).predict(X, by)[::2], expected, rtol=1e-10)


def test_a_new_key_follows_unseen():
    frame = shops()[["x", "y", "town"]]
    new = frame[:2].assign(town=["town 001", "Oslo"])
    with raises_naming("Oslo", "row 1", "unseen"):
        Regressor().fit_groups(frame, "y", "town").predict(new)
    predicted = Regressor(unseen="nan").fit_groups(frame, "y", "town").predict(new)
    assert_array_equal(np.isnan(predicted), [False, True])
    with raises_naming("by"):
        Regressor().fit_groups(frame.x, frame.y, list(frame.town)).predict(frame.x)


def test_threads_change_no_bit_and_the_model_is_left_alone():
    X, y, _ = noisy(60_000, 2)
    by, model = np.random.default_rng(0).integers(500, size=60_000).clip(150), Regressor(n_jobs=1)
    one, three = model.fit_groups(X, y, by), Regressor(n_jobs=3).fit_groups(X, y, by)
    assert_array_equal(one.to_frame(), three.to_frame())
    assert vars(model) == vars(Regressor(n_jobs=1))


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": "cv"},
        {"solver": "sgd"},
        {"loss": "huber"},
        {"cov": "HC1"},
    ],
)
def test_other_settings_are_refused_before_the_rows_are_read(settings):
    with raises_naming("fit_groups", [*settings][-1]):
        Regressor(**settings).fit_groups(None, None, None)


def test_bad_arguments_are_named():
    frame = shops()
    with raises_naming("by", "twon", "town"):
        Regressor().fit_groups(frame, "y", "twon")
    with raises_naming("by", "3", "400"):
        Regressor().fit_groups(frame.x, frame.y, [1, 2, 3])
    with raises_naming("by", "None"):
        Regressor().fit_groups(frame.x, frame.y, None)
    with raises_naming(COLUMN_LIMIT):
        Regressor().fit_groups(np.ones((2, COLUMN_LIMIT + 1)), [1, 2], [1, 1])


@pytest.mark.parametrize("decades", [6, 12, 17, 40])
def test_a_light_row_far_out_costs_no_digits_wherever_it_stands(decades):
    x = np.logspace(decades, 0, 40)[:, None]
    y, weights = 3 + 2 * x[:, 0] * (1 + 0.1 * np.cos(np.arange(40))), x[:, 0] ** -2
    assert_own_fit(Regressor().fit_groups(x, y, [0] * 40, weights), 0, x, y, weights)
    fits = Regressor().fit_rolling(x[::-1], y[::-1], 40, weights[::-1])
    assert_own_fit(fits, -1, x, y, weights)


def test_a_constant_y_has_the_r2_of_its_summary():
    model, y = Regressor(fit_intercept=False), np.full(5, 0.3)
    for X in (np.c_[np.ones(5), np.arange(5)], 17 * 10**17 + 1000 * np.arange(5)[:, None]):
        assert_allclose(model.fit_groups(X, y, [0] * 5).r2, model.fit(X, y).summary().r2, atol=1e-9)


def test_a_constant_column_spoils_no_prediction_at_its_own_value():
    X, y = pd.DataFrame({"price": [1, 2, 3, 4], "promo": 0, "const": 1}), [9, 7, 6, 3]
    with pytest.warns(RankWarning):
        fits = Regressor().fit_groups(X, y, [0] * 4)
    assert_allclose(fits.predict(X.assign(promo=[0, 0, 0, 1]), [0] * 4), [9.1, 7.2, 5.3, np.nan])
    assert_allclose(Regressor().fit_groups(X.drop(columns="promo"), y, [0] * 4).intercept, 11)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("features", [1, 6])
@pytest.mark.parametrize("longest", [40, 300, 3000, 40_000])
def test_every_group_is_right_whatever_its_length(longest, features, is_weighted):
    for seed in range(8 if longest < 40_000 else 1):
        rng = np.random.default_rng(seed)
        lengths = rng.integers(FEWEST_ROWS, longest, size=max(8000 // longest, 5))
        by, ends = rng.permutation(np.arange(len(lengths)).repeat(lengths)), lengths.cumsum()
        X, y, weights = whole_rows(len(by), features, is_weighted)
        fits = Regressor().fit_groups(X, y, by, weights)
        X, y, weights = part(np.argsort(by), X, y, weights)
        assert_all_least_squares(fits, X, y, ends - lengths, ends, weights)


@pytest.mark.parametrize("rows", [30, 20_000])
def test_a_group_does_not_depend_on_the_weights_of_the_others(rows):
    X, y, weights = noisy(7 * rows, 2)
    by = np.arange(len(y)) % 7
    weights *= np.array([1e-320, 1e-300, 1e-150, 1e-10, 1, 1e150, 1e307])[by]
    fits = Regressor().fit_groups(X, y, by, weights)
    for group in range(7):
        assert_least_squares(fits, group, *part(by == group, X, y, weights))


def test_keys_of_half_precision_make_a_frame(rng):
    x = rng.normal(size=20)
    keys = np.repeat([0.1, 2.5], 10).astype(np.float16)
    assert list(Regressor().fit_groups(x, 2 * x, keys).to_frame().index) == list(np.unique(keys))
    assert len(Regressor().fit_groups(x, 2 * x, [keys, keys]).to_frame()) == 2
