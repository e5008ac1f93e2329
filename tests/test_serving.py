"""A file without the sums, and records as JSON has them."""

import datetime as dt
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from checks import raises_naming
from fitting import noisy
from frames import shops
from gradfit import Regressor


def without_state(model, tmp_path):
    model.save(tmp_path / "small", state=False)
    return Regressor.load(tmp_path / "small")


@pytest.mark.parametrize(
    "settings",
    [{}, {"alpha": 0.1}, {"alpha": "cv", "l1_ratio": 0.5}, {"loss": "huber"}, {"cov": "HC1"}],
    ids=str,
)
def test_a_file_without_sums_predicts_the_same_bits(settings, tmp_path):
    frame = shops()
    model = Regressor(**settings, unseen="mean").fit(frame[:300], "y").calibrate(frame[300:], "y")
    small = pickle.loads(pickle.dumps(without_state(model, tmp_path)))
    frame.loc[0, "town"] = "Oslo"
    assert_array_equal(small.predict(frame), model.predict(frame))
    assert_array_equal(small.predict_interval(frame), model.predict_interval(frame))
    assert small.get_params() == model.get_params()
    for name in ("coef_", "coef_names_", "intercept_", "rank_", "n_iter_", "n_samples_seen_"):
        assert_array_equal(getattr(small, name), getattr(model, name))
    assert small.score(frame, "y") == model.score(frame, "y")
    assert_array_equal(small.fit(frame, "y").coef_, model.fit(frame, "y").coef_)


def test_the_file_grows_with_the_coefficients_and_not_with_their_square(tmp_path):
    X, y, _ = noisy(1000, 200)
    model = Regressor(alpha="cv").fit(X, y)
    without_state(model, tmp_path)
    assert (tmp_path / "small").stat().st_size < 2 * 8 * 200 + 2500
    assert model.partial_fit(X, y).n_samples_seen_ == 2000


def test_a_level_with_one_row_does_not_leave_that_row_in_the_file(tmp_path):
    frame = pd.DataFrame({"x": [1, -1, 1234.5, -1234.5], "g": [*"aabc"], "y": [1, 2, 3, 4]})
    model = Regressor().fit(frame, "y")
    model.save(tmp_path / "whole")
    without_state(model, tmp_path)
    assert np.float64(1234.5).tobytes() in (tmp_path / "whole").read_bytes()
    assert np.float64(1234.5).tobytes() not in (tmp_path / "small").read_bytes()


NEEDS_SUMS = {
    "summary": lambda model, X, y: model.summary(),
    "prediction": lambda model, X, y: model.predict_interval(X),
    "confidence": lambda model, X, y: model.predict_interval(X, kind="confidence"),
    "influence": lambda model, X, y: model.influence(X, y),
    "partial_fit": lambda model, X, y: model.partial_fit(X, y),
    "lazy": lambda model, X, y: model.partial_fit(iter([pd.DataFrame(X).assign(y=y)]), "y"),
    "merge": lambda model, X, y: model.merge(Regressor(**model.get_params()).fit(X, y)),
    "merged": lambda model, X, y: Regressor(**model.get_params()).fit(X, y).merge(model),
}


@pytest.mark.parametrize("way", NEEDS_SUMS)
def test_what_needs_the_sums_says_so(way, tmp_path):
    X, y, _ = noisy()
    learns = way in ("partial_fit", "lazy", "merge", "merged")
    for settings in ({}, {"alpha": "cv"} if learns else {"cov": "HC3"}):
        small = without_state(Regressor(**settings).fit(X, y), tmp_path)
        before = small.predict(X)
        with raises_naming("state=False", "fit"):
            NEEDS_SUMS[way](small, X, y)
        assert_array_equal(small.predict(X), before)


def test_a_stream_is_solved_before_its_sums_are_left_out(tmp_path):
    X, y, _ = noisy()
    small = without_state(Regressor(alpha="cv").partial_fit(X, y), tmp_path)
    assert_array_equal(small.coef_, Regressor(alpha="cv").partial_fit(X, y).coef_)
    with raises_naming("state=False", error=AttributeError):
        _ = small.best_params_
    with pytest.raises(NotFittedError):
        Regressor().save(tmp_path / "none", state=False)
    with raises_naming("state", "'no'"):
        small.save(tmp_path / "none", state="no")
    assert not (tmp_path / "none").exists()


def test_unlinked_levels_stay_unlinked(tmp_path):
    frame = pd.DataFrame({"worker": [*"aabbcc"], "firm": [*"pqpqrr"], "y": [1, 2, 3, 4, 9, 9]})
    with pytest.warns(UserWarning, match="no row links"):
        small = without_state(Regressor().fit(frame, "y"), tmp_path)
    assert_allclose(small.predict({"worker": ["a", "a"], "firm": ["q", "r"]}), [2, np.nan])


FLATS = pd.DataFrame({"area": [1, 2, 1, 3], "town": [*"aabb"], "rent": [10, 20, 16, 36]})


@pytest.mark.parametrize("unseen", ["raise", "nan", "mean"])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_record_is_answered_alike_alone_and_among_others(missing, unseen):
    model = Regressor().fit(FLATS, "rent").set_params(missing=missing, unseen=unseen)
    gap = np.nan if missing == "drop" else None
    good = {"area": 2, "town": "b", "id": "ignored"}
    for text, key, expected in [
        ('{"town": "a", "area": 4.0}', "", 40),
        ('{"area": null, "town": "a"}', "area", gap),
        ('{"area": 1, "town": null}', "town", gap),
        ('{"area": 1, "id": 7}', "town", gap),
        ('{"town": "a"}', "area", gap),
        ('{"area": 1, "town": "new"}', "town", {"nan": np.nan, "mean": 13}.get(unseen)),
    ]:
        record = json.loads(text)
        for X, others in [(record, []), ([record], []), ([good, record], [26])]:
            if expected is None:
                with raises_naming(key):
                    model.predict(X)
            else:
                assert_allclose(np.ravel(model.predict(X)), [*others, expected])
                assert_allclose(model.predict_interval(X).mean(axis=1), [*others, expected])


@pytest.mark.parametrize("formula", [None, "~ log(area) + town"])
def test_an_empty_list_of_records_has_no_predictions(formula):
    model = Regressor(formula).fit(FLATS, "rent")
    assert model.predict([]).shape == (0,)
    assert model.predict_interval([]).shape == model.contributions([]).shape == (0, 2)


def test_a_misspelled_key_is_no_gap():
    model = Regressor(missing="drop").fit(FLATS, "rent")
    for key in ("Area", "aera", "area_m2"):
        with raises_naming("'area'", repr(key), "None"):
            model.predict({key: 1, "town": "a"})
    assert np.isnan(model.predict({"aera": 1, "area": None, "town": "a"}))
    with raises_naming("area", "town"):
        model.predict({"data": 1})


def clock(zone=None, **settings):
    """It predicts the hours since 2024 began in UTC, or as a clock without a zone reads."""
    times = pd.date_range("2024-01-01", periods=3, freq="h", tz=zone and "UTC")
    frame = pd.DataFrame({"t": times.tz_convert(zone) if zone else times})
    return Regressor(**settings).fit(frame, [0, 1, 2])


@pytest.mark.parametrize(
    ("zone", "text", "hours"),
    [
        (None, "2024-01-02", 24),
        (None, "2023-12-31T22:30", -1.5),
        (None, "2024-03-01 00:00:36", 1440.01),
        (None, "2024-01-01T00:00:00.36", 1e-4),
        (None, "2024-01-01T00:00:00.000000036", 1e-11),
        ("Asia/Tokyo", "2024-01-01T09:00:00+09:00", 0),
        ("Asia/Tokyo", "2024-01-01T03:00:00.000Z", 3),
        ("UTC", "2024-01-01t03:00z", 3),
        ("UTC", "2024-01-01T00:00:00-0330", 3.5),
        ("UTC", "2024-01-01T00:00+01", -1),
    ],
)
def test_iso_text_is_the_instant_that_it_names(zone, text, hours, frame):
    model = pickle.loads(pickle.dumps(clock(zone, missing="drop")))
    assert_allclose(model.predict({"t": text}), hours, rtol=1e-12, atol=1e-15)
    for X in (frame(t=[text, None, text]), [{"t": text}, {"t": None}, {"t": text}]):
        assert_allclose(model.predict(X), [hours, np.nan, hours], rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize(
    "text",
    ["", "now", "2024", "01/02/2024", "2024-02-30", "2024-01-01T25:00", "2024-01-01T00:00+25:00"],
)
def test_other_text_is_refused_with_its_row(text):
    with raises_naming("'t'", repr(text), "row 1", "ISO 8601"):
        clock().predict([{"t": "2024-01-01"}, {"t": text}])


def test_text_must_have_a_zone_just_if_the_fit_had_one():
    with raises_naming("'t'", "zone", "offset"):
        clock("Asia/Tokyo").predict({"t": "2024-01-01T09:00"})
    with raises_naming("'t'", "zone", "offset"):
        clock().predict({"t": "2024-01-01T09:00Z"})
    with raises_naming("'t'", "zone"):
        clock().predict([{"t": "2024-01-01T09:00"}, {"t": "2024-01-01T09:00Z"}])


def test_a_frame_survives_the_trip_through_json():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 20))).add_prefix("x")
    frame = frame.assign(
        t=pd.to_datetime(rng.integers(10**18, 2 * 10**18, 60), utc=True).tz_convert("Asia/Tokyo"),
        wait=pd.to_timedelta(rng.integers(10**15, size=60)),
        day=pd.Categorical(pd.to_datetime(rng.choice(["2024-01-01", "2024-06-01"], 60))),
        flag=rng.random(60) < 0.5,
    )
    model = Regressor(unseen="mean").fit(frame, rng.normal(size=60))
    plain = frame.astype({"day": "M8[ns]"})
    text = plain.to_json(orient="records", date_format="iso", date_unit="ns", double_precision=15)
    records = json.loads(text)
    for X in (records, pd.DataFrame(records), pl.DataFrame(records)):
        assert_allclose(model.predict(X), model.predict(frame), rtol=1e-9)


def test_durations_as_text_are_of_fixed_length():
    model = Regressor().fit({"wait": [dt.timedelta(0), dt.timedelta(hours=1)]}, [0, 1])
    texts = ["P1W", "P2DT3H30M", "PT36S", "-PT1H", "PT0.000000036S"]
    assert_allclose(model.predict({"wait": texts}), [168, 51.5, 0.01, -1, 1e-11], atol=1e-15)
    for text in ("P1M", "P1Y", "P", "PT", "3 days", f"P{10**30}D"):
        with raises_naming("wait", "ISO 8601", "months"):
            model.predict({"wait": text})


def test_later_batches_and_the_keys_of_groups_take_text_too():
    model = clock().partial_fit({"t": ["2024-01-01T03:00"]}, [3])
    assert_allclose([model.n_samples_seen_, *model.coef_], [4, 24])
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).repeat(2)
    frame = pd.DataFrame({"day": days, "x": [0, 1, 0, 1], "y": [0, 1, 0, 5]})
    fits = Regressor().fit_groups(frame, "y", "day")
    assert_allclose(fits.predict({"day": "2024-01-02T00:00:00.000", "x": 2}), 10)


def test_a_small_file_serves_raw_records_through_a_formula_that_fills_gaps(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-03-01", "2024-02-01", "2024-04-01"] * 2)
    frame = pd.DataFrame({"t": days, "area": [1, 1, 4, 4, 9, 9, np.nan, np.nan]})
    frame["y"] = 2 * np.sqrt(frame.area).fillna(10) + 5 * (frame.t >= "2024-03-01")
    model = Regressor('y ~ sqrt(area) + I(t >= "2024-03-01")', missing="fill").fit(frame)
    small = without_state(model, tmp_path)
    assert_allclose(small.predict({"t": "2024-03-01T00:00:00", "area": 16}), 13)
    assert_allclose(small.predict({"t": "2024-02-29T23:59:59", "area": None}), 20)
    assert_allclose(small.predict({"t": "2025-01-01"}), 25)
    plain = without_state(Regressor().fit(FLATS, "rent"), tmp_path).set_params(missing="fill")
    assert_allclose(plain.predict({"town": "a"}), 17.5)


def test_each_record_of_a_batch_is_read_as_it_would_be_alone():
    rows = [{"size": i % 7, "shop": i % 3, "y": i % 5 + i % 3} for i in range(40)]
    model = Regressor("y ~ size + C(shop)", missing="fill", unseen="mean").fit(rows)
    expected = model.predict({"size": 2, "shop": 1})
    for shops_given in ([1, "1"], [True]):
        assert_array_equal(model.predict([{"size": 2, "shop": s} for s in shops_given]), expected)
    with raises_naming("'size'", "'Size'"):
        model.predict([rows[0], {"Size": 2, "shop": 1}])
    with raises_naming("none of the keys"):
        model.predict([rows[0], {"other": 2}])
