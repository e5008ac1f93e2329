"""Predicting from records, and for levels that the fit never saw."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from checks import raises_naming
from frames import dummies, shops
from gradfit import Regressor

FEATURES = ["x", "town", "z", "size"]


@pytest.fixture
def data():
    return shops()


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows.to_dict("records"),
        lambda rows: rows.to_dict("list"),
        lambda rows: rows.to_dict("series"),
        lambda rows: {name: np.array(list(column)) for name, column in rows.items()},
        lambda rows: {name: pl.Series(list(column)) for name, column in rows.items()},
    ],
    ids=["records", "lists", "series", "arrays", "polars"],
)
def test_records_and_dicts_of_columns_are_frames(data, form):
    expected = Regressor().fit(dummies(data[FEATURES]), data.y).predict(dummies(data[FEATURES]))
    model = Regressor().fit(form(data.drop(columns="w")), "y")
    assert_allclose(model.predict(form(data.iloc[:, ::-1])), expected, rtol=1e-12)


def test_one_record_gives_one_prediction(data):
    record = data.iloc[0].to_dict() | {"note": {"free": "form"}.get}
    for y in (data.y, data[["y", "w"]]):
        model = Regressor().fit(data[FEATURES], y)
        assert np.array_equal(model.predict(record), model.predict(data)[0])
    assert type(model.fit(data[FEATURES], data.y).predict(record)) is float
    assert_allclose(model.predict_interval(record), model.predict_interval(data[:1]))


def test_a_record_may_hold_any_type_of_number_or_date():
    X = pd.DataFrame(
        {"n": [0, 1, 0], "day": pd.to_datetime(["2020-01-01", "2020-01-01", "2020-01-02"])}
    )
    model = Regressor().fit(X, [0, 1, 10])
    noon = pd.Timestamp("2020-01-01 12:00")
    days = [
        noon,
        noon.to_pydatetime(),
        noon.to_numpy(),
        np.datetime64("2020-01-01T12", "h"),
    ]
    for n, day in zip([True, np.int8(1), Decimal(1), np.float32(1)], days, strict=True):
        assert model.predict({"n": n, "day": day}) == pytest.approx(6)
    assert model.predict({"n": 0, "day": dt.date(2020, 1, 3)}) == pytest.approx(20)


def test_a_gap_in_a_record_is_missing_and_an_absent_key_is_named(data):
    model, record = Regressor().fit(data[FEATURES], data.y), data.iloc[0].to_dict()
    with raises_naming("town"):
        model.predict({name: value for name, value in record.items() if name != "town"})
    with raises_naming("row 1", "missing"):
        model.predict([record, {"x": 1}])
    model.set_params(missing="drop")
    for gap in (None, np.nan, pd.NA):
        assert np.isnan([model.predict(record | {name: gap}) for name in FEATURES]).all()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"x": "1.5"}, "numbers"),
        ({"x": dt.date(2020, 1, 1)}, "dates"),
        ({"x": [1, 2]}, "list"),
        ({"x": 1j}, "complex"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused_by_name(data, change, named):
    with raises_naming("x", named):
        Regressor().fit(data[FEATURES], data.y).predict(data.iloc[0].to_dict() | change)


@pytest.mark.parametrize("method", ["predict", "predict_interval", "score"])
def test_an_unseen_level_is_refused_by_name(data, frame, method):
    model = Regressor(missing="drop").fit(data[FEATURES], data.y)
    new = frame(**data[:3].assign(town=["town 001", "Atlantis", "town 002"]))
    with raises_naming("town", "Atlantis", "row 1", "unseen"):
        getattr(model, method)(new, *["y"] * (method == "score"))


def test_a_declared_level_that_no_new_row_has_is_no_fault(data):
    new = data.astype({"town": pd.CategoricalDtype(["Atlantis", *sorted(set(data.town))[::-1]])})
    model = Regressor().fit(data[FEATURES], data.y)
    assert np.array_equal(model.predict(new), model.predict(data))


@pytest.mark.parametrize(
    "settings", [{}, {"alpha": 0.1}, {"loss": "huber"}, {"fit_intercept": False}], ids=str
)
def test_an_unseen_level_may_get_the_average_effect_or_nan(data, settings, tmp_path):
    Regressor(**settings).fit(data[FEATURES], data.y, data.w).save(tmp_path / "model")
    model, row = Regressor.load(tmp_path / "model"), data.iloc[0].to_dict()
    in_each_town = model.predict([row | {"town": town} for town in data.town])
    new = [row | {"town": "Atlantis"}, row, data.iloc[1].to_dict()]
    expected = np.average(in_each_town, weights=data.w)
    assert model.set_params(unseen="mean").predict(new)[0] == pytest.approx(expected, rel=1e-12)
    assert np.isnan(model.set_params(unseen="nan").predict(new)).tolist() == [True, False, False]
    assert np.isnan([model.mse(new, "y"), model.score(new, "y")]).all()
    assert model.set_params(missing="drop").mse([row | {"town": None}, *new[1:]], "y") == model.mse(
        new[1:], "y"
    )
    assert np.isnan(model.mse(new, "y"))


def test_an_interval_for_an_unseen_level_is_that_of_the_mean_dummies(data):
    D = dummies(data[FEATURES])
    mean = D[:1].assign(**D.filter(like="town").mean())
    model = Regressor(unseen="mean").fit(data[FEATURES], data.y)
    bounds = model.predict_interval(data[:1].assign(town="Atlantis"), kind="confidence")
    assert_allclose(bounds, Regressor().fit(D, data.y).predict_interval(mean, kind="confidence"))


def test_a_record_may_have_other_fields_of_any_kind():
    model = Regressor().fit({"x": [1, 2, 3]}, [2, 4, 6])
    assert model.predict({"x": 4, "tags": ["a"], "more": {"b": 1}}) == pytest.approx(8)


def test_a_level_is_the_same_in_float32_and_float64():
    X = pd.DataFrame({"dose": [0.1, 0.2, 0.3]})
    model = Regressor(categorical=["dose"], unseen="mean").fit(X, [1, 2, 6])
    assert model.predict(X.astype("float32")) == pytest.approx([1, 2, 6])


@pytest.mark.parametrize("features", [FEATURES, ["x", "z"], ["x"], ["town"]])
def test_a_row_of_a_frame_is_a_record(data, features):
    model = Regressor().fit(data[features], data.y)
    for row in (data.iloc[3], data[features].iloc[3]):
        assert model.predict(row) == pytest.approx(model.predict(data)[3])
        assert type(model.predict(row)) is float
        assert_allclose(model.predict_interval(row), model.predict_interval(data[3:4]))


def test_a_row_that_lacks_a_feature_is_refused_by_name(data):
    with raises_naming("town", "missing"):
        Regressor().fit(data[FEATURES], data.y).predict(data.iloc[0].drop("town"))


def test_an_interval_takes_one_level_as_predict_does(data):
    model = Regressor().fit(data.town, data.y)
    assert model.predict_interval("town 001").mean() == pytest.approx(model.predict("town 001"))


@pytest.mark.parametrize("method", ["score", "mse", "influence"])
def test_numbers_in_place_of_words_are_refused_by_every_method(data, method):
    model = Regressor(unseen="mean").fit(data[FEATURES], data.y)
    with raises_naming("town", "numbers"):
        getattr(model, method)(data.assign(town=1), "y")
