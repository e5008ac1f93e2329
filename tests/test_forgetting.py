"""With `halflife`, every way of fitting equals least squares under weights that halve."""

from datetime import timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from forgetting import by_numpy, decays, design, drifting, learned, line, parts, variances
from gradfit import RankWarning, Regressor

DAY = np.timedelta64(1, "D")


WAYS = ["fit", "lazy", "polars", "stream", "saved"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("halflife", [7.5, 1e15, "20D"])
@pytest.mark.parametrize("unit", [None, 1, 1e-300, 1e300])
def test_it_is_least_squares_with_the_effective_rows(way, halflife, unit):
    frame = drifting(300)
    s = frame.w.to_numpy() if unit else np.ones(300)
    model = learned(way, frame.assign(w=s * (unit or 1)), halflife, weight=unit and "w")
    X, d = design(frame), decays(frame, halflife)
    coef, errors, sigma, df = by_numpy(X, frame.y, d, s)
    summary = model.summary()
    assert_allclose(line(model), coef, rtol=1e-10)
    assert_allclose(summary.std_err, errors, rtol=1e-10)
    assert_allclose(summary.sigma, sigma * np.sqrt(unit or 1), rtol=1e-10)
    assert (summary.df_resid, model.n_samples_seen_) == (round(df), 300)
    assert f"as much as {d.sum() ** 2 / (d @ d):.1f} " in " ".join(str(summary).split())
    assert np.isnan(summary.aic)

    spread = sigma * np.sqrt(variances(X, X, d, s) + 1 / s)
    bounds = model.predict_interval(frame, sample_weight=unit and s * unit)
    assert_allclose(np.diff(bounds)[:, 0], 2 * stats.t.ppf(0.975, round(df)) * spread, rtol=1e-8)


@pytest.mark.parametrize("way", ["fit", "stream"])
@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0.3},
        {"alpha": 0.1, "l1_ratio": 1, "standardize": True},
        {"positive": True},
        {"fit_intercept": False},
        {"formula": "y ~ a*g + log(b)"},
        {"formula": "y ~ a + I(a**2) | g"},
    ],
    ids=str,
)
def test_other_settings_see_the_same_weights(way, settings):
    frame = drifting(300)
    model = learned(way, frame, 25, **settings)
    y = None if "formula" in settings else "y"
    rows = frame[["a", "b", "g", "y"]]
    expected = Regressor(**settings).fit(rows, y, frame.w * decays(frame, 25))
    assert_allclose(line(model), line(expected), rtol=1e-9, atol=1e-12)

    model = Regressor(halflife=25, **settings)
    fits = model.fit_rolling(rows, y, sample_weight=frame.w, min_rows=40)
    assert_allclose(np.r_[fits.intercept[-1], fits.coef[-1]], line(expected), rtol=1e-8, atol=1e-10)


def test_sparse_rows_and_several_targets():
    X = sparse.random(200, 6, 0.4, "csr", random_state=0)
    y = np.random.default_rng(0).normal(size=(200, 2))
    model = Regressor(halflife=40).partial_fit(X[:90], y[:90]).partial_fit(X[90:], y[90:])
    for coef, own in zip(model.coef_, y.T, strict=True):
        expected = by_numpy(np.c_[np.ones(200), X.toarray()], own, decays(y, 40))[0]
        assert_allclose(coef, expected[1:], rtol=1e-10)


@pytest.mark.parametrize("way", ["fit", "stream"])
def test_dated_rows_may_come_in_any_order(way):
    frame = drifting(300).sample(frac=1, random_state=0)
    expected = by_numpy(design(frame), frame.y, decays(frame, "9D"), frame.w)[0]
    assert_allclose(line(learned(way, frame, "9D")), expected, rtol=1e-10)


@pytest.mark.parametrize("way", WAYS)
def test_rows_that_do_not_count_still_age_the_others(way):
    frame = drifting(300)
    frame.loc[100:190, "w"] = 0
    frame.loc[200:280, "a"] = np.nan
    counts = ((frame.w > 0) & frame.a.notna()).to_numpy()
    kept = frame[counts]
    coef, errors, *_ = by_numpy(design(kept), kept.y, decays(frame, 60)[counts], kept.w)
    model = learned(way, frame, 60, missing="drop")
    assert_allclose(line(model), coef, rtol=1e-10)
    assert_allclose(model.summary().std_err, errors, rtol=1e-10)


def test_a_stream_never_overflows_and_a_pause_forgets_all():
    frame = drifting(40_000)
    columns = ["a", "b", "g", "y"]
    model = Regressor(halflife=6).fit(iter(parts(frame[columns], range(400, 40_000, 400))), "y")
    last = frame[-900:]
    assert_allclose(line(model), by_numpy(design(last), last.y, decays(last, 6))[0], rtol=1e-10)

    early, late = frame[:50], frame[50:100].assign(day=np.datetime64("2200-01-01"))
    model = Regressor(halflife="1ns")
    for part in (early, late, early):
        model.partial_fit(part[columns], "y", on=part.day)
    assert_allclose(line(model), by_numpy(design(late), late.y, np.ones(50))[0], rtol=1e-10)


@pytest.mark.parametrize(
    "span",
    ["36h", timedelta(hours=36), pd.Timedelta("36h"), np.timedelta64(36 * 3600 * 10**9, "ns")],
)
def test_a_saved_model_goes_on_forgetting(span, tmp_path):
    frame = drifting(60)[["a", "y", "day"]]
    model = Regressor(halflife=span).fit(frame[:50], "y", on="day")
    model.save(tmp_path / "model")
    loaded = Regressor.load(tmp_path / "model")
    assert loaded.halflife == span
    for own in (model, loaded):
        own.partial_fit(frame[50:], "y", on="day")
    assert_array_equal(loaded.summary().std_err, model.summary().std_err)
    expected = by_numpy(np.c_[np.ones(60), frame.a], frame.y, decays(frame, "36h"))[0]
    assert_allclose(line(loaded), expected, rtol=1e-10)


@pytest.mark.parametrize(("halflife", "most"), [(3, 0.99), (30, 0.965)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_intervals_cover_as_often_as_they_say(halflife, most, is_weighted):
    rng = np.random.default_rng(1)
    hits = []
    for _ in range(2000):
        X = rng.normal(size=(241, 2))
        s = rng.uniform(0.5, 4, 241) if is_weighted else np.ones(241)
        mean = 1 + X @ [2, -1]
        y = mean + 3 * rng.normal(size=241) / np.sqrt(s)
        model = Regressor(halflife=halflife).fit(X[:-1], y[:-1], s[:-1] if is_weighted else None)
        low, high = model.predict_interval(X[-1:], sample_weight=s[-1:])[0]
        lower, upper = model.predict_interval(X[-1:], kind="confidence")[0]
        slope = model.summary().estimate({model.coef_names_[0]: 1})
        hits.append([low < y[-1] < high, lower < mean[-1] < upper, slope.lower < 2 < slope.upper])
    # Three standard errors of the trial are 0.015. With only nine effective rows, they are wide.
    coverage = np.mean(hits, axis=0)
    assert ((coverage > 0.935) & (coverage < most)).all(), coverage


@pytest.mark.parametrize("halflife", [70, 100])
@pytest.mark.parametrize("effects", ["g + h", "g + h + k"])
def test_sigma_beside_crossed_levels_of_few_rows_each(halflife, effects):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers([300, 100, 5], size=(1500, 3)), columns=list("ghk"))
    frame["x"], frame["y"] = rng.normal(size=(2, 1500))
    dummies = pd.get_dummies(frame[effects.split(" + ")].astype(str), drop_first=True)
    X = np.c_[np.ones(1500), frame.x, dummies].astype(float)
    _, errors, sigma, df = by_numpy(X, frame.y, decays(frame, halflife))
    summary = Regressor(f"y ~ x | {effects}", halflife=halflife).fit(frame).summary()
    assert_allclose([summary.sigma, summary.df_resid], [sigma, round(df)], 1e-7)
    assert_allclose(summary.std_err, errors[:2], 1e-7)


def test_every_target_has_the_errors_of_its_own_fit():
    frame = drifting(200)
    model = Regressor(halflife=20).fit(frame[["a", "b"]], frame[["y", "w"]])
    for target in ("y", "w"):
        errors = by_numpy(design(frame, ""), frame[target], decays(frame, 20))[1]
        assert_allclose(model.summary(target).std_err, errors, rtol=1e-10)


@pytest.mark.parametrize("halflife", [2.5, 40, "4D"])
@pytest.mark.parametrize("window", [..., 45])
@pytest.mark.parametrize("weight", [None, "w"])
def test_each_window_is_a_fit_that_forgets(halflife, window, weight):
    frame = drifting(900).assign(shop=np.random.default_rng(1).integers(2, size=900))
    frame.loc[::17, "y"] = np.nan
    model = Regressor("y ~ a + b", halflife=halflife, missing="drop")
    fits = model.fit_rolling(frame, None, window, weight, by="shop", on="day", min_rows=12)
    for _, shop in frame.groupby("shop"):
        expected = np.full((len(shop), 7), np.nan)
        for end in range(1, len(shop) + 1):
            rows = shop[0 if window is ... else max(end - window, 0) : end]
            d = decays(rows, halflife)[rows.y.notna()]
            rows = rows.dropna()
            expected[end - 1, 6] = len(rows)
            if len(rows) >= 12:
                fit = by_numpy(design(rows, ""), rows.y, d, rows.w if weight else 1)
                expected[end - 1, :6] = np.concatenate(fit[:2])
        found = np.column_stack([fits.intercept, fits.coef, fits.std_err, fits.n_samples])
        assert_allclose(found[shop.index], expected, rtol=1e-8, atol=1e-10)
        predicted = np.sum(design(shop, "")[1:] * expected[:-1, :3], axis=1)
        assert_allclose(fits.predicted[shop.index[1:]], predicted, rtol=1e-8, atol=1e-9)


def test_windows_go_on_over_a_thousand_halflives_and_a_pause():
    frame = drifting(3000)
    frame.loc[1500:, "day"] += 9000 * DAY
    with pytest.warns(RankWarning, match="2 of the 3000 windows.*row 1500, row 1501"):
        fits = Regressor("y ~ a + b", halflife="3D").fit_rolling(frame, on="day", min_rows=20)
    for end in [*range(20, 1501), *range(1510, 3001)]:
        rows = frame[max(end - 200, 0) : end]
        expected = by_numpy(design(rows, ""), rows.y, decays(rows, "3D"))[0]
        assert_allclose(fits.coef[end - 1], expected[1:], rtol=1e-8, atol=1e-10)


def test_the_thread_count_changes_no_bit():
    frame = drifting(120_000)[["a", "b", "y"]]
    models = [Regressor(halflife=300, n_jobs=n) for n in (1, 2)]
    one, two = (model.fit_rolling(frame, "y") for model in models)
    assert_array_equal(one.std_err, two.std_err)
    for end in range(5000, 120_001, 5000):
        rows = frame[:end]
        expected = by_numpy(design(rows, ""), rows.y, decays(rows, 300))
        assert_allclose(one.coef[end - 1], expected[0][1:], rtol=1e-9)
        assert_allclose(one.std_err[end - 1], expected[1], rtol=1e-9)
    assert_array_equal(*(model.fit(frame, "y").summary().std_err for model in models))


FRAME = drifting(40)[["a", "b", "y"]]
DAYS = drifting(40).day


def fitted(**settings):
    return Regressor(**{"halflife": 9} | settings).fit(FRAME, "y")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        *((lambda h=h: fitted(halflife=h), "halflife") for h in (0, -1, np.nan, np.inf, True)),
        *((lambda h=h: fitted(halflife=h), "halflife") for h in ("0d", "1m", -DAY, [1, 2])),
        (lambda: fitted(halflife=np.timedelta64(1, "M")), "Months"),
        (lambda: fitted(halflife="3d"), "on must be the dates"),
        (
            lambda: (
                Regressor(halflife="3d")
                .fit(FRAME, "y", on=DAYS)
                .partial_fit(FRAME.assign(day=DAYS), "y")
            ),
            "on must be the dates",
        ),
        (lambda: Regressor(halflife="3d").fit_rolling(FRAME, "y"), "on must be the dates"),
        (lambda: Regressor(halflife="3d").fit(FRAME, "y", on=range(40)), "to_datetime"),
        (lambda: Regressor(halflife="3d").fit(FRAME, "y", on=DAYS.shift()), "on.*row 0"),
        (lambda: Regressor(halflife=3).partial_fit(FRAME, "y", on=DAYS), "halflife is a span"),
        (lambda: Regressor(halflife=0.01).fit(FRAME.shift(), "y"), "row 0"),
        (lambda: fitted(loss="huber"), "this loss"),
        (lambda: fitted(solver="sgd"), "this solver"),
        (lambda: fitted(cov="HC1"), "this cov"),
        (lambda: fitted(alpha="cv"), "this alpha"),
        (lambda: fitted(missing="fill"), "this missing"),
        (lambda: Regressor("y ~ [a ~ b]", halflife=9).fit(FRAME), "halflife.*instruments"),
        (lambda: fitted().merge(fitted()), "partial_fit in turn"),
        (lambda: fitted().fit(dd.from_pandas(FRAME, 2), "y"), "part.compute"),
        (lambda: fitted().fit_groups(FRAME, "y", [0, 1] * 20), "fit_rolling with by"),
        (lambda: fitted().influence(FRAME, "y"), "halflife"),
        (lambda: fitted().iter_steps(FRAME, "y"), "halflife"),
        (lambda: fitted().fit(np.eye(3, 2049), [1, 2, 3]), "halflife.*2048"),
        (lambda: fitted().set_params(halflife=None).partial_fit(FRAME, "y"), "halflife in rows"),
        (lambda: fitted(halflife=None).set_params(halflife=2).partial_fit(FRAME, "y"), "no half"),
    ],
)
def test_what_cannot_forget_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
