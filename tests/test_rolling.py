"""`fit_rolling`: each window is a fit of its own rows, whatever came before it."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.rolling import RollingOLS

from checks import raises_naming
from fitting import noisy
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
from panels import with_ones
from reference import exact_fit

NO_SPANS = ["30m", "3M", "6mo", "1y", "2 years", "1MS", "5B", "30", "d", "", "-3d", "1.2.3h", "1d!"]
NO_SPANS += ["9" * 50 + "d"]


def test_a_spike_that_has_left_leaves_no_trace():
    x, y = [1, 1e9, 3, 2, 5, 4, 7, 9, 6, 8], [2, 3, 7, 4, 11, 8, 16, 18, 13, 15]
    fits = Regressor().fit_rolling(x, y, 4)
    assert_allclose(fits.coef[-1], 1.4, rtol=1e-15)
    assert_array_equal(np.isnan(fits.coef[:, 0]), np.arange(10) < 3)
    assert list(fits.n_samples) == [1, 2, 3, *[4] * 7]


@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize(("window", "seed"), [(7, 0), (40, 1), (None, 2)])
def test_each_window_is_a_fit_of_its_own_rows(hardship, window, seed):
    X, y, weights = hard_rows(hardship, 130, seed)
    fits = Regressor().fit_rolling(X, y, window, weights)
    for end in range(window or 5, 131):
        rows = slice(end - window if window else 0, end)
        assert_own_fit(fits, end - 1, *part(rows, X, y, weights))
    if hardship != "nanoseconds":
        assert_allclose(fits.coef[-1], exact_fit(*part(rows, X, y, weights))[0], rtol=1e-9)


def test_the_errors_are_those_of_statsmodels():
    X, y, _ = noisy()
    fits, peer = Regressor().fit_rolling(X, y, 30), RollingOLS(y, with_ones(X), 30).fit()
    assert_allclose(fits.to_frame().iloc[:, :-1], np.c_[peer.params, peer.bse, peer.rsquared], 1e-9)


def assert_every_window(rows, window, features=1, is_weighted=False):
    X, y, weights = whole_rows(rows, features, is_weighted)
    fits = Regressor().fit_rolling(X, y, window, weights, min_rows=FEWEST_ROWS)
    ends = np.arange(1, rows + 1)
    assert_all_least_squares(fits, X, y, (ends - (window or rows)).clip(0), ends, weights)


@pytest.mark.parametrize("window", [20, 127, 128, 900, 1025, 2000, 3000, None])
def test_every_window_is_right_wherever_the_table_ends(window):
    for rows in [*range(4000, 4130, 5), 1024, 1025, 2049, 4095, 4096, 4097]:
        assert_every_window(rows, window)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("window", [250, 9_000, 50_000, None])
@pytest.mark.parametrize(("rows", "features"), [(70_010, 1), (21_003, 6)])
def test_every_window_of_a_long_table_is_right(rows, features, window, is_weighted):
    assert_every_window(rows, window, features, is_weighted)


@pytest.mark.parametrize("rows", range(9000, 9128, 13))
def test_every_window_of_dates_within_groups_is_right(rows):
    X, y, _ = whole_rows(rows, 2, False)
    rng = np.random.default_rng(rows)
    days, by = rng.integers(3, size=rows).cumsum(), rng.integers(3, size=rows)
    fits = Regressor().fit_rolling(
        X, y, dt.timedelta(5000), by=by, on=days.astype("M8[D]"), min_rows=FEWEST_ROWS
    )
    order = np.argsort(by, kind="stable")
    times = (days + by * 10**6)[order]
    starts, ends = np.searchsorted(times, times - 5000, "right"), np.arange(1, rows + 1)
    assert_all_least_squares(fits, X[order], y[order], starts, ends, order=order)


@pytest.mark.parametrize("window", [100, None])
@pytest.mark.parametrize("direction", [1, -1], ids=["rising", "falling"])
def test_a_window_does_not_depend_on_the_weights_outside_it(window, direction):
    X, y, _ = noisy(20_000, 1)
    weights = 2.0 ** (direction * (np.arange(20_000) / 10 - 1000))
    fits = Regressor().fit_rolling(X, y, window, weights, min_rows=100)
    assert_array_equal(fits.n_samples, np.arange(1, 20_001).clip(max=window))
    for end in range(100, 20_001):
        # Rows more than 1,000 away from the heaviest are too light to change a digit.
        rows = np.arange(end - window if window else max(end - 1000, 0), end)
        rows = rows if window or direction > 0 else np.arange(min(end, 1000))
        share = weights[rows] / weights[rows].sum()
        x = X[rows, 0] - share @ X[rows, 0]
        assert abs(fits.coef[end - 1, 0] - (share * x) @ y[rows] / (share @ x**2)) < 1e-10
    for end in range(100, 20_001, 199):
        own = part(slice(end - window if window else 0, end), X, y, weights)
        assert_least_squares(fits, end - 1, *own)
        assert_own_fit(fits, end - 1, *own)


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"alpha": 0.2}])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_windows_across_jumps_in_the_weights_are_fits_of_their_own_rows(settings, seed):
    X, y, weights = noisy(400, 2, seed=seed)
    weights *= 10.0 ** np.random.default_rng(seed).integers(-300, 300, size=10).repeat(40)
    fits = Regressor(**settings).fit_rolling(X, y, 25, weights)
    for end in range(25, 401):
        own = part(slice(end - 25, end), X, y, weights)
        # With fewer heavy rows, the light ones are below the rounding of the sums.
        if np.sum(own[2] > 1e-3 * own[2].max()) > 3:
            assert_own_fit(fits, end - 1, *own, **settings)


@pytest.mark.parametrize("window", [250, 9_000, 50_000, None])
def test_long_windows_keep_their_digits_on_any_number_of_threads(window):
    X, y, _ = hard_rows("spikes", 70_000, 0)
    one, three = (Regressor(n_jobs=n).fit_rolling(X, y, window) for n in (1, 3))
    assert_array_equal(one.to_frame(), three.to_frame())
    for end in np.random.default_rng(0).integers(window or 9, 70_000, size=12):
        rows = slice(end - window if window else 0, end)
        assert_own_fit(one, end - 1, X[rows], y[rows])


@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"alpha": 0.2, "standardize": True}]
)
def test_windows_stay_within_their_groups_and_keep_the_places_of_gaps(settings):
    X, y, weights = noisy(300, 2)
    by = np.random.default_rng(0).choice(np.array(["a", "b", "c", None]), 300)
    X[::7, 0], weights[::11], X[::22, 1] = np.nan, 0, 1e15
    model = Regressor(missing="drop", **settings)
    fits = model.fit_rolling(X, y, 12, weights, by=by, min_rows=9)
    for row in range(300):
        rows = np.flatnonzero((by == by[row]) & (np.arange(300) <= row))[-12:]
        count = (by[row] is not None) * np.sum(np.isfinite(X[rows, 0]) & (weights[rows] > 0))
        assert (fits.n_samples[row], np.isnan(fits.coef[row]).all()) == (count, count < 9)
        if count >= 9:
            assert_own_fit(fits, row, *part(rows, X, y, weights), missing="drop", **settings)


@pytest.mark.parametrize("window", [dt.timedelta(hours=30), np.timedelta64(1800, "m")])
def test_a_window_of_dates_holds_the_rows_that_pandas_does(frame, window):
    X, y, _ = noisy(200, 1)
    hours = np.random.default_rng(0).integers(5, size=200).cumsum()
    dates, by = np.datetime64("2024-01-01", "ns") + hours * np.timedelta64(1, "h"), hours % 2
    data = frame(x=X[:, 0], y=y, t=dates, g=by)
    fits = Regressor().fit_rolling(data, "y", window, on="t", by="g", min_rows=3)
    ones = pd.Series(1, dates)
    for key in (0, 1):
        assert_array_equal(fits.n_samples[by == key], ones[by == key].rolling("30h").sum())
    rows = (by == by[-1]) & (hours > hours[-1] - 30)
    assert_own_fit(fits, -1, X[rows], y[rows])


@pytest.mark.parametrize(
    "span",
    ["365d", "30D", "2w", "2W", " 90 days ", "1.5h", "1d12h", "1h 30min", "45s", "250ms", "7ns"],
)
def test_a_span_in_text_is_the_one_that_pandas_reads(span):
    length = pd.Timedelta(span.replace("w", "W").replace("d12", "D12").replace("5d", "5D"))
    on = pd.Timestamp("2020").as_unit("ns") + pd.to_timedelta([0, length.value - 1, length.value])
    fits = Regressor().fit_rolling([1, 2, 4], [1, 3, 2], span, on=on)
    assert list(fits.n_samples) == [1, 2, 2]


def test_windows_that_gaps_leave_without_a_fit_get_a_warning_whose_advice_works():
    X, y, _ = noisy()
    y[25::12], model = np.nan, Regressor(missing="drop")
    with pytest.warns(UserWarning, match="175 of the 200 windows.*min_rows=20.*min_rows=18"):
        assert np.isnan(model.fit_rolling(X, y, 20).r2).sum() == 175 + 19
    assert np.isfinite(model.fit_rolling(X, y, 20, min_rows=18).r2[17:]).all()
    model.fit_rolling(X[:30], y[:30], 20)  # Six of the eleven have a fit, and so no warning.


@pytest.mark.parametrize("hardship", ["plain", "seconds", "nanoseconds", "weights"])
def test_each_row_is_predicted_by_the_window_before_it_in_its_group(hardship):
    X, y, weights = hard_rows(hardship, 150, 0)
    y, by = np.c_[y, -y], np.random.default_rng(0).choice(np.array(["a", "b", None]), 150)
    y[100] = np.nan
    fits = Regressor(missing="drop").fit_rolling(X, y, 12, weights, by=by, min_rows=11)
    expected = np.full(y.shape, np.nan)
    for row in np.flatnonzero(by.astype(bool)):
        earlier = np.flatnonzero(by[:row] == by[row])[-12:]
        earlier = earlier[earlier != 100]
        if len(earlier) >= 11:
            origin = X[earlier[0]]
            own = np.ones(len(earlier)) if weights is None else np.sqrt(weights[earlier])
            design = with_ones(X[earlier] - origin) * own[:, None]
            line = np.linalg.lstsq(design, y[earlier] * own[:, None], rcond=None)[0]
            expected[row] = [1, *(X[row] - origin)] @ line
    assert_allclose(fits.predicted, expected, rtol=1e-8, atol=1e-9)
    assert_array_equal(fits.residual, y - fits.predicted)
    assert not hasattr(Regressor().fit_groups(X[:50], y[:50], [0] * 50), "predicted")


def test_every_row_of_a_long_table_is_predicted_from_the_one_before():
    X, y, _ = noisy(70_000, 2)
    fits = Regressor().fit_rolling(X, y, 50)
    expected = fits.intercept[:-1] + (fits.coef[:-1] * X[1:]).sum(axis=1)
    assert_allclose(fits.predicted, [np.nan, *expected], atol=1e-10)


def test_dates_out_of_order_are_refused_with_the_row():
    dates = pd.to_datetime(["2024-01-01", "2024-01-05", "2024-01-02", "2024-01-06"])
    x, y, week = [1, 2, 4, 7], [1, 3, 2, 5], dt.timedelta(7)
    with raises_naming("on", "row 2", "sort"):
        Regressor().fit_rolling(x, y, week, on=dates)
    fits = Regressor().fit_rolling(x, y, week, on=dates, by=["a", "a", "b", "b"])
    assert_allclose(fits.coef[:, 0], [np.nan, 2, np.nan, 1])
    with raises_naming("on", "row 1", "drop"):
        Regressor().fit_rolling(x, y, week, on=dates.where(dates.day != 5))
    fits = Regressor(missing="drop").fit_rolling(x, y, week, on=dates.where(dates.day != 5))
    assert list(fits.n_samples) == [1, 0, 2, 3]


def test_windows_that_are_not_identified_get_one_warning():
    X, y, _ = noisy(40, 2)
    X[10:20, 0] = 1.7e9
    with pytest.warns(RankWarning, match="3 of the 40 windows.*row 17, row 18, row 19") as caught:
        fits = Regressor().fit_rolling(X, y, 8)
    assert len(caught) == 1
    assert list(np.flatnonzero(np.isnan(fits.coef[7:]).any(axis=1)) + 7) == [17, 18, 19]
    assert_own_fit(fits, 20, X[13:21], y[13:21])


def test_a_result_with_no_fit_at_all_names_min_rows():
    X, y, _ = noisy()
    y[::10], model = np.nan, Regressor(missing="drop")
    with pytest.warns(UserWarning, match="more than 18 rows.*min_rows is 20"):
        model.fit_rolling(X, y, 20)
    assert np.isfinite(model.fit_rolling(X, y, 20, min_rows=18).coef[19:]).all()


def test_a_dependence_is_found_in_a_long_window():
    X, y, _ = noisy(100_000, 2)
    X = np.c_[X.round(1), X.round(1) @ [1, 3]]
    with pytest.warns(RankWarning):
        assert np.isnan(Regressor().fit_rolling(X, y, None, min_rows=99_990).coef).all()


def test_the_frame_keeps_the_index_and_many_columns_work():
    X, y, _ = noisy(60, 35)
    frame = pd.DataFrame(X, pd.date_range("2024", periods=60)).add_prefix("x")
    fits = Regressor().fit_rolling(frame, y, dt.timedelta(50), on=frame.index)
    assert fits.to_frame().index.equals(frame.index)
    assert_own_fit(fits, -1, X[10:], y[10:])
    assert not hasattr(fits, "keys")
    with raises_naming("fit_groups"):
        fits.predict(frame)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"window": 0}, ["window", "0"]),
        ({"window": -3}, ["window", "-3"]),
        ({"window": np.timedelta64(6, "M")}, ["window", "fixed length"]),
        ({"window": 2.5}, ["window", "2.5"]),
        ({"window": "30D"}, ["on", "span"]),
        *(({"window": span}, ["window", repr(span), "365d"]) for span in NO_SPANS),
        ({"window": dt.timedelta(3)}, ["on", "timedelta"]),
        ({"window": dt.timedelta(0), "on": np.arange(200).astype("M8[D]")}, ["window"]),
        ({"window": dt.timedelta(3), "on": np.arange(200)}, ["on", "dates", "format"]),
        ({"window": 9, "min_rows": 10}, ["min_rows", "10", "9"]),
        ({"window": 9, "min_rows": 0}, ["min_rows", "0"]),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    X, y, _ = noisy()
    with raises_naming(*words):
        Regressor().fit_rolling(X, y, **arguments)


def test_text_for_on_is_refused_with_the_way_to_dates():
    with raises_naming("on", "to_datetime"):
        Regressor().fit_rolling([1, 2, 3], [2, 4, 7], "3d", on=np.array(["a", "b", "c"], object))
