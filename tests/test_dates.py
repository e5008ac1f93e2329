"""Dates and durations count days, whatever their resolution and time zone."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from checks import parameters, raises_naming
from gradfit import Regressor
from reference import R, U, data_path

DAYS = 18_000 + U.astype(int)


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_an_instant_is_the_same_in_any_unit_and_zone(frame, unit, zone):
    instants = pa.array((DAYS * 86_400 + 21_600).astype("M8[s]")).cast(pa.timestamp(unit, zone))
    model = Regressor().fit(frame(t=instants), 2 * DAYS)
    assert parameters(model).tolist() == [2, -0.5]
    assert (
        model.predict({"t": pd.Timestamp(18_000, unit="D", tz=zone and "Asia/Tokyo")}) == 35_999.5
    )
    assert "'t' count days since 1970-01-01 UTC" in str(model.summary())


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_counts_days(frame, unit):
    model = Regressor().fit(frame(wait=(U * 3600).astype("m8[s]").astype(f"m8[{unit}]")), U)
    assert model.coef_ == pytest.approx([24], rel=1e-15)
    assert model.predict({"wait": pd.Timedelta(minutes=90)}) == pytest.approx(1.5)
    assert "'wait' count days" in str(model.summary())


def test_plain_dates_and_gaps(frame):
    dates = [None, *DAYS[1:].astype("M8[D]").tolist()]
    with raises_naming("day", "row 0"):
        Regressor().fit(frame(day=dates), DAYS)
    model = Regressor(missing="drop").fit(frame(day=dates), DAYS)
    assert parameters(model) == pytest.approx([1, 0], rel=0, abs=1e-20)


@pytest.mark.parametrize("unit", ["M", "W", "D", "h", "15m", "ns"])
def test_an_array_of_dates_is_a_feature(unit):
    dates = (DAYS * 2 - 18_000).astype("M8[D]").astype(f"M8[{unit}]") + np.arange(12).astype(
        f"m8[{unit}]"
    )
    days = (dates.astype("M8[ns]") - np.datetime64(0, "ns")) / np.timedelta64(1, "D")
    assert Regressor().fit(dates, days).coef_ == pytest.approx([1], rel=1e-12)


@pytest.mark.parametrize("rows", [50, 20_000])
def test_times_a_microsecond_apart_keep_their_nanoseconds(rng, rows):
    start = pd.to_datetime(1_700_000_000 * 10**9 + rng.integers(10**13, size=rows))
    gap = rng.integers(2000, size=rows)
    X = pd.DataFrame(
        {"start": start, "end": start + pd.to_timedelta(gap), "g": np.arange(rows) % 2}
    )
    model = Regressor(categorical=["g"]).fit(X, gap)
    assert_allclose(model.coef_[:2], [-864e11, 864e11], rtol=1e-8)
    assert_allclose(model.predict(X), gap, atol=0.01)


def test_bike_rentals_on_the_date_match_r():
    rows = pd.read_csv(data_path("tables/bike_day.csv"), parse_dates=["dteday"])
    model = Regressor().fit(rows[["dteday", "temp", "cnt"]], "cnt")
    assert_allclose(parameters(model), [5.01572248, 5769.439173, -75294.92642], rtol=1e-9)


def test_dates_and_numbers_are_not_taken_for_each_other():
    dates, numbers = pd.DataFrame({"t": DAYS.astype("M8[D]")}), pd.DataFrame({"t": DAYS})
    for first, second in [(dates, numbers), (numbers, dates)]:
        model = Regressor().fit(first, R)
        for use in (
            model.score,
            model.partial_fit,
            lambda *rows, m=model: m.merge(Regressor().fit(*rows)),
        ):
            with raises_naming("t", "dates", "numbers"):
                use(second, R)


@pytest.mark.parametrize(
    "values",
    [pd.date_range("2024", periods=3, tz="Asia/Tokyo"), pd.to_timedelta([4, 8, 12], "D")],
    ids=["dates", "durations"],
)
def test_a_time_is_the_same_level_in_every_library(frame, values):
    model = Regressor(categorical=["t"]).fit(pd.DataFrame({"t": values}), [1, 2, 6])
    assert model.coef_ == pytest.approx([1, 5])
    assert model.predict(frame(t=values)) == pytest.approx([1, 2, 6])
    assert model.predict(values[2]) == pytest.approx(6)


def test_a_list_of_dates_and_one_date():
    days = DAYS.astype("M8[D]").tolist()
    assert Regressor().fit(days, DAYS).predict(days[3]) == pytest.approx(DAYS[3])


def test_duckdbs_intervals_are_durations():
    rows = duckdb.sql("select to_days(i::int) + to_hours(12) t, i y from range(9) t(i)")
    assert parameters(Regressor().fit(rows, "y")) == pytest.approx([1, -0.5])


@pytest.mark.parametrize("value", ["'infinity'::date", "'-infinity'::timestamp"])
def test_an_infinite_date_is_refused(value):
    query = f"select if(i = 3, {value}, date '2020-01-01' + i::int) t, i y from range(9) t(i)"
    with raises_naming("t", "row 3"):
        Regressor(missing="drop").fit(duckdb.sql(query), "y")


@pytest.mark.parametrize("categorical", [None, ["t"]])
@pytest.mark.parametrize("zones", [("Asia/Tokyo", None), (None, "Asia/Tokyo"), ("UTC", None)])
def test_times_with_a_zone_and_without_are_not_taken_for_each_other(frame, zones, categorical):
    first, second = (pd.date_range("2024", periods=12, freq="60min", tz=zone) for zone in zones)
    model = Regressor(categorical=categorical, unseen="mean").fit(frame(t=first), R)
    model, later = pickle.loads(pickle.dumps(model)), frame(t=second)
    for use in (
        lambda: model.predict(later),
        lambda: model.predict({"t": second[0].to_pydatetime()}),
        lambda: model.score(later, R),
        lambda: model.partial_fit(later, R),
        lambda: model.merge(Regressor(**model.get_params()).fit(later, R)),
    ):
        with raises_naming("t", "zone"):
            use()
    advised = second.tz_localize(zones[0])
    assert model.predict(frame(t=advised)) == pytest.approx(R)


def test_keys_with_a_zone_are_not_taken_for_keys_without(frame):
    hours = pd.to_datetime(9 * (np.arange(12) % 2), unit="h")
    fits = Regressor().fit_groups(frame(x=R, t=hours.tz_localize("Asia/Tokyo")), U, "t")
    with raises_naming("by", "zone"):
        fits.predict(frame(x=R, t=hours))


@pytest.mark.parametrize("categorical", [None, ["t"]])
def test_a_column_may_not_mix_times_with_a_zone_and_without(categorical):
    with raises_naming("zone"):
        Regressor(categorical=categorical).fit(
            {"t": [pd.Timestamp(0), pd.Timestamp(5, tz="UTC")]}, [1, 2]
        )
