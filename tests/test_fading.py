"""With `halflife`, a level or a column that stops keeps its own answer until it is forgotten."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from forgetting import by_numpy, decays, design, drifting, learned, line, parts, variances
from gradfit import Regressor


@pytest.mark.parametrize("way", ["fit", "lazy", "saved"])
@pytest.mark.parametrize("gone", ["a", "z"])
@pytest.mark.parametrize("age", [30, 45, 55, 62, 70, 100, 400, 1100])
def test_a_level_keeps_its_effect_until_it_is_forgotten(way, gone, age):
    frame = drifting(20 + 4 * age)
    frame.loc[:19, "g"] = gone
    frame.loc[:19, "y"] += 10
    model = learned(way, frame, 4, weight=None, unseen="nan")
    live, old = frame[20:], frame[:20]
    d = decays(frame, 4)
    coef = by_numpy(design(live), live.y, d[20:])[0]
    assert_allclose(model.predict(live), design(live) @ coef, atol=1e-6 if age < 64 else 1e-10)
    slopes = design(old, "")[:, 1:] @ coef[1:3]
    effect = np.average(old.y - slopes, weights=decays(old, 4)) if age < 64 else np.nan
    assert_allclose(model.predict(old), slopes + effect, atol=1e-6)
    assert model.n_samples_seen_ == len(frame)

    back = frame[:4].assign(y=7.0, a=0.0, b=50.0)
    model.partial_fit(back[["a", "b", "g", "y"]], "y")
    assert_allclose(model.predict(back), 7, rtol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ a + shop + item", "y ~ a | shop + item"])
def test_many_levels_come_and_go(formula):
    rng = np.random.default_rng(0)
    shop = np.arange(30_000) // 20 + rng.integers(30, size=30_000)
    item, a = rng.integers(120, size=30_000), rng.normal(size=30_000)
    y = 2 * a + np.sin(shop) + np.cos(item)
    frame = pd.DataFrame({"a": a, "shop": shop.astype(str), "item": item.astype(str), "y": y})
    frame = frame.astype({"shop": "category", "item": "category"})
    whole = Regressor(formula, halflife=150).fit(frame)
    stream = Regressor(formula, halflife=150).fit(iter(parts(frame, range(1000, 30_000, 1000))))
    for model in (whole, stream):
        assert len(model.coef_) < 700
        assert_allclose(model.predict(frame[-3000:]), y[-3000:], atol=1e-7)


@pytest.mark.parametrize("way", ["fit", "lazy"])
@pytest.mark.parametrize("age", [20, 100, 200, 400, 500, 900, 1500])
@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_a_column_that_has_long_been_zero_harms_nothing(way, age):
    frame = drifting(2000 + 4 * age)
    frame.loc[2000:, "b"] = 0
    model = learned(way, frame, 4, weight=None, columns=("a", "b", "y"))
    live = frame[2000:]
    coef = by_numpy(design(live, "")[:, :2], live.y, decays(live, 4))[0]
    assert_allclose(line(model)[:2], coef, atol=1e-4 if age == 20 else 1e-10)
    assert abs(model.coef_[1]) < 1


def test_a_column_that_is_only_tiny_is_still_refused():
    frame = drifting(50)
    with pytest.raises(ValueError, match="small"):
        Regressor(halflife=9).fit(frame[["a"]], frame.y * 1e-200)


@pytest.mark.parametrize("way", ["fit", "saved", "windows"])
@pytest.mark.parametrize("gone", ["a", "z"])
@pytest.mark.parametrize("age", [0, 3, 12, 25])
def test_a_level_or_a_column_that_has_stopped_keeps_its_error(way, gone, age):
    frame = drifting(200 + 10 * age)
    frame.loc[:199:3, "g"] = gone
    frame.loc[200:, "a"] = 0
    X, d = design(frame, sorted(set(frame.g))[1:]), decays(frame, 10)
    _, errors, sigma, df = by_numpy(X, frame.y, d, frame.w)
    assert errors[1] < 1
    if way == "windows":
        fits = Regressor("y ~ a + b + g", halflife=10).fit_rolling(
            frame, sample_weight="w", min_rows=40
        )
        assert_allclose(fits.std_err[-1], errors, rtol=1e-6)
        return
    model = learned(way, frame, 10)
    assert_allclose(model.summary().std_err, errors, rtol=1e-6)
    bounds = model.predict_interval(frame, kind="confidence")
    spread = sigma * np.sqrt(variances(X, X, d, frame.w))
    assert_allclose(np.diff(bounds)[:, 0], 2 * stats.t.ppf(0.975, round(df)) * spread, rtol=1e-6)


def test_an_error_that_has_all_but_faded_is_nan():
    frame = drifting(20 + 4 * 55)
    frame.loc[:19, "g"] = "z"
    summary = learned("fit", frame, 4).summary()
    assert_array_equal(np.isnan(summary.std_err), [False] * 5 + [True])
    assert "all but faded" in " ".join(str(summary).split())


@pytest.mark.parametrize("formula", ["y ~ a + shop", "y ~ a | shop", "y ~ a | shop + item"])
def test_errors_beside_many_levels_that_come_and_go(formula):
    rng = np.random.default_rng(0)
    shop = np.arange(3000) // 25 + rng.integers(20, size=3000)
    item, (a, noise) = rng.integers(110, size=3000), rng.normal(size=(2, 3000))
    frame = pd.DataFrame({"a": a + shop / 9, "shop": shop, "item": item, "y": a + noise})
    frame = frame.astype({"shop": "category", "item": "category"})
    ids = ["shop", "item"][: 1 + ("item" in formula)]
    X = np.c_[np.ones(3000), frame.a, pd.get_dummies(frame[ids], drop_first=True)].astype(float)
    d = decays(frame, 300)
    _, errors, sigma, df = by_numpy(X, frame.y, d)
    model = Regressor(formula, halflife=300).fit(frame)
    summary = model.summary()
    assert_allclose([summary.sigma, summary.df_resid], [sigma, round(df)], 1e-9)
    assert len(summary.names) == (X.shape[1] if "|" not in formula else 2)
    assert_allclose(summary.std_err / summary.sigma, errors[: len(summary.names)] / sigma, 1e-8)
    reach = 2 * stats.t.ppf(0.975, summary.df_resid) * summary.sigma
    widths = np.diff(model.predict_interval(frame, kind="confidence"))[:, 0]
    assert_allclose(widths, reach * np.sqrt(variances(X, X, d)), rtol=1e-7)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_windows_outlive_levels_steps_and_outliers(alpha):
    frame = drifting(2000)
    frame.loc[:49, "g"] = "early"
    frame["b"] = 1.7e9 + np.arange(2000)
    frame["step"] = 3.0 * (frame.index > 900)
    frame.loc[[4, 1200], "a"] = 1e9
    rows = frame[["a", "b", "g", "step", "y"]]
    model = Regressor(halflife=6, alpha=alpha)
    fits = model.fit_rolling(rows, "y")
    for end in [*range(100, 880, 7), *range(930, 2000, 7)]:
        expected = model.fit(rows[:end], "y").predict(rows[end : end + 1])
        assert_allclose(fits.predicted[end], expected, rtol=1e-5, atol=1e-5, err_msg=str(end))


@pytest.mark.parametrize("weight", [None, "w"])
def test_windows_keep_their_errors_beside_a_column_that_seldom_steps(weight):
    frame = drifting(3000)
    frame["b"] = 1980.0 + (frame.index + 299) // 300
    fits = Regressor("y ~ a + b", halflife=10).fit_rolling(frame, None, ..., weight, min_rows=20)
    for end in range(20, 3001):
        rows = frame[max(end - 1000, 0) : end]
        year = rows.b.iloc[-1]
        X = design(rows, "") - [0, 0, year]
        coef, std_err, *_ = by_numpy(X, rows.y, decays(rows, 10), rows.w if weight else 1)
        assert_allclose(fits.coef[end - 1], coef[1:], rtol=1e-8, atol=1e-9)
        assert_allclose(fits.std_err[end - 1, 1:], std_err[1:], rtol=1e-8)


@pytest.mark.parametrize("age", [150, 200, 300, 400, 500, 600])
def test_a_stopped_column_keeps_the_slope_of_its_own_rows(age):
    frame = drifting(2000 + 4 * age)
    frame.loc[2000:, "b"] = 0
    model = learned("fit", frame, 4, weight=None, columns=("a", "b", "y"))
    live, old = frame[2000:], frame[:2000]
    intercept, slope = by_numpy(design(live, "")[:, :2], live.y, decays(live, 4))[0]
    weighted = decays(old, 4) * old.b
    expected = weighted @ (old.y - intercept - slope * old.a) / (weighted @ old.b)
    assert_allclose(model.coef_[1], expected, 1e-8)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("columns", [3, 15])
@pytest.mark.parametrize("stop", range(300, 1600, 85))
def test_windows_give_a_stopped_column_its_own_slope_and_then_none(stop, columns, fit_intercept):
    rng = np.random.default_rng(stop)
    X = rng.normal(size=(stop + 1500, columns))
    X[stop:, 0] = 0
    y = X.sum(axis=1) + rng.normal(size=len(X))
    fits = Regressor(halflife=5, fit_intercept=fit_intercept).fit_rolling(X, y)
    slopes = fits.coef[stop:, 0]
    assert np.isnan(slopes[5 * 95 :]).all()
    assert np.isfinite(fits.coef[stop:, 1:]).all()
    weighted = 0.5 ** (np.arange(stop)[::-1] / 5) * X[:stop, 0]
    for age in range(5 * 50, 5 * 95):
        others = fits.intercept[stop + age] + X[:stop, 1:] @ fits.coef[stop + age, 1:]
        expected = weighted @ (y[:stop] - others) / (weighted @ X[:stop, 0])
        if age < 5 * 70 or not np.isnan(slopes[age]):
            assert_allclose(slopes[age], expected, rtol=1e-9)


def test_an_old_spike_does_not_stop_a_column_in_windows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2))
    X[50, 0] = 1e30
    y = X @ [2, 3] + rng.normal(size=700)
    fits = Regressor(halflife=5, fit_intercept=False).fit_rolling(X, y)
    assert_allclose(fits.coef[400:600, 0], 2, rtol=1e-3)
