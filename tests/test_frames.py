"""pandas, polars and pyarrow tables: columns go by name, and their types are checked."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from checks import assert_exact, parameters, raises_naming
from gradfit import Regressor
from problems import planted
from reference import G, R, U

PRICE = 7 + 2 * U + 100 * R
NOT_NUMBERS = {
    "text": pa.array(["north", "south"] * 6),
    "digits as text": pa.array(["1", "2"] * 6),
    "categories": pa.array(["north", "south"] * 6).dictionary_encode(),
    "dates": pa.array([date(2020, 1, day) for day in range(1, 13)]),
    "times": pa.array([datetime(2020, 1, day) for day in range(1, 13)]),
    "durations": pa.array([timedelta(days) for days in range(12)]),
    "lists": pa.array([[1.0]] * 12),
}


def test_y_may_be_a_column_or_its_name(frame):
    table = frame(a=U, price=PRICE, b=R)
    for model in [
        Regressor().fit(table, "price"),
        Regressor().fit(frame(a=U, b=R), table["price"]),
    ]:
        assert parameters(model) == pytest.approx([2, 100, 7])
        assert model.feature_names_in_.tolist() == ["a", "b"]
        assert model.n_features_in_ == 2


def test_every_method_takes_the_names_of_y_and_the_weights(frame):
    y = PRICE + G
    table, arrays = frame(w=1 + R, a=U, price=y, b=R), (np.c_[U, R], y, 1 + R)
    named, plain = Regressor().fit(table, "price", "w"), Regressor().fit(*arrays)
    assert_exact(named, *arrays)
    assert named.score(table, "price", "w") == pytest.approx(plain.score(*arrays), rel=1e-12)
    assert named.mse(table, "price", "w") == pytest.approx(plain.mse(*arrays), rel=1e-9)
    assert list(named.iter_steps(table, "price", "w"))[-1].coef == pytest.approx(plain.coef_)


def test_several_targets_may_be_a_frame_or_a_list_of_names(frame):
    by_name = Regressor().fit(frame(a=U, rent=G, b=R, price=PRICE), ["price", "rent"])
    by_frame = Regressor().fit(frame(a=U, b=R), frame(price=PRICE, rent=G))
    for model in [by_name, by_frame]:
        assert_exact(model, np.c_[U, R], np.c_[PRICE, G])


def test_a_single_column_is_one_feature(frame):
    table = frame(a=U, y=1 + 2 * U)
    model = Regressor().fit(table["a"], table["y"], table["a"])
    assert model.predict(table["a"]) == pytest.approx(1 + 2 * U)
    assert model.predict(3) == pytest.approx(7)


def test_columns_are_matched_by_name_and_extra_ones_are_ignored(frame):
    model = Regressor().fit(pd.DataFrame({"a": U, "b": R}), 2 * U + 100 * R)
    new = frame(note=["text"], b=[1], gap=[np.nan], a=[5], y=[112])
    assert model.predict(new) == pytest.approx([110])
    assert model.mse(new, "y") == model.mse(new, [112]) == pytest.approx(4)


def test_absent_columns_are_named(frame):
    model = Regressor().fit(frame(area=U, rooms=R, garden=G), PRICE)
    with raises_naming("area", "garden"):
        model.predict(frame(rooms=R, other=U, another=G))
    with raises_naming("y", "prize"):
        model.fit(frame(area=U, price=PRICE), "prize")
    with raises_naming("sample_weight", "count"):
        model.fit(frame(area=U, price=PRICE), "price", "count")


def test_without_names_on_either_side_columns_go_by_position(frame):
    model = Regressor().fit(frame(a=U, b=R), PRICE)
    with pytest.warns(UserWarning, match="no feature names.*'a', 'b'"):
        assert model.predict([[5, 1]]) == pytest.approx([117])
    model.fit(np.c_[U, R], PRICE)
    assert not hasattr(model, "feature_names_in_")
    with pytest.warns(UserWarning, match="has feature names.*'b', 'a'"):
        assert model.predict(frame(b=[5], a=[1])) == pytest.approx([117])


def test_integer_boolean_and_decimal_columns_mix(frame):
    table = frame(
        small=U.astype(np.uint8),
        flag=G == 1,
        money=[Decimal(k * k) / 100 for k in range(12)],
        single=np.cos(R).astype(np.float32),
    )
    X = np.c_[U, G, R**2 / 100, np.cos(R).astype(np.float32)]
    model = Regressor().fit(table, PRICE)
    assert_exact(model, X, PRICE)
    assert model.predict(table) == pytest.approx(X @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("kind", [float, int, bool, Decimal])
def test_a_null_is_named_or_dropped(frame, kind):
    values = [None if row == 7 else kind(int(flag)) for row, flag in enumerate(G)]
    table = frame(a=U, holed=values, y=1 + 2 * U + 3 * G)
    with raises_naming("holed", "row 7"):
        Regressor().fit(table, "y")
    model = Regressor(missing="drop").fit(table, "y")
    assert parameters(model) == pytest.approx([2, 3, 1])
    assert np.flatnonzero(np.isnan(model.predict(table))).tolist() == [7]


@pytest.mark.parametrize("dtype", ["Int8", "UInt64", "Float32", "Float64", "boolean"])
def test_pandas_nullable_types_are_read(dtype):
    flags = pd.Series(G).astype(dtype)
    assert Regressor().fit(flags, 3 * G).coef_ == pytest.approx([3])
    flags[7] = pd.NA
    assert Regressor(missing="drop").fit(flags.to_frame("flag"), 3 * G).coef_ == pytest.approx([3])
    assert Regressor(missing="drop").fit(G, flags).n_samples_seen_ == 11


def test_unevenly_chunked_and_sliced_columns_line_up(rng, frame):
    X, y, answer = planted(rng, rng.normal(size=(10_000, 3)))

    def chunked(values):
        cuts = np.sort([0, 1, 1, *rng.integers(len(values), size=5)])
        return pa.chunked_array(np.split(np.r_[-1, values], cuts)).slice(1)

    table = frame(a=chunked(X[:, 0]), b=chunked(X[:, 1]), c=X[:, 2], y=chunked(y))
    model = Regressor().fit(table, "y")
    assert_exact(model, X, y, answer=answer)
    assert np.abs(model.predict(table) - X @ answer[0] - answer[1]).max() < 1e-9


def test_pyarrow_batches_and_plain_arrays_are_accepted():
    batch = pa.RecordBatch.from_pydict({"a": U, "b": R, "price": PRICE})
    assert parameters(Regressor().fit(batch, "price")) == pytest.approx([2, 100, 7])
    assert parameters(Regressor().fit(pa.array(U), pa.array(2 * U + 1))) == pytest.approx([2, 1])


@pytest.mark.parametrize("kind", NOT_NUMBERS)
def test_a_target_that_is_not_numbers_is_refused_by_name(frame, kind):
    with raises_naming("region", error=TypeError) as caught:
        Regressor().fit(frame(a=U, region=NOT_NUMBERS[kind], b=R), "region")
    assert isinstance(caught.value, ValueError)


def test_a_column_of_lists_is_refused_by_name(frame):
    with raises_naming("region", error=TypeError):
        Regressor().fit(frame(a=U, region=NOT_NUMBERS["lists"]), R)


def test_the_line_offered_for_times_of_day_makes_them_durations(frame):
    X = frame(opens=[time(int(hour)) for hour in U])
    with raises_naming("opens", error=TypeError) as caught:
        Regressor().fit(X, U)
    names = {"X": X, "pd": pd, "pl": pl}
    exec(str(caught.value).partition("convert it with: ")[2], names)
    assert Regressor().fit(names["X"], U).coef_ == pytest.approx([24])


def test_repeated_column_names_are_refused():
    with raises_naming("area"):
        Regressor().fit(pd.DataFrame(np.c_[U, R], columns=["area", "area"]), PRICE)


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
@pytest.mark.parametrize("method", ["fit", "score", "mse", "iter_steps"])
@pytest.mark.parametrize("X", [pd.Series(R), pd.DataFrame({"x": R})], ids=["series", "frame"])
def test_the_same_labels_in_another_order_are_refused(X, method, argument):
    data = {"y": pd.Series(1 + 2 * R), "sample_weight": pd.Series(1 + R)}
    data[argument] = data[argument].sort_values(ascending=False)
    with raises_naming(argument, "index"):
        getattr(Regressor().fit(X, R), method)(X, **data)


def test_y_and_weights_are_checked_against_each_other_when_x_has_no_index():
    with raises_naming("index"):
        Regressor().fit(R, pd.Series(U), pd.Series(1 + R)[::-1])


def test_repeated_labels_in_another_order_are_refused():
    x = pd.Series(R, index=list("aabbccddeeff"))
    with raises_naming("index"):
        Regressor().fit(x, (1 + 2 * x)[::-1])


@pytest.mark.parametrize(("x_labels", "y_labels"), [(-R, -R), (U, U), (range(12), R + 100)])
def test_equal_or_default_indexes_go_by_position(x_labels, y_labels):
    model = Regressor().fit(pd.Series(R, index=x_labels), pd.Series(1 + 2 * R, index=y_labels))
    assert parameters(model) == pytest.approx([2, 1])


def test_naming_y_leaves_the_callers_frame_whole():
    table = pd.DataFrame({"a": np.r_[np.nan, U[1:]], "price": PRICE})
    before = table.copy()
    Regressor(missing="drop").fit(table, "price")
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize(
    "read",
    [
        pq.read_table,
        pl.read_parquet,
        lambda path: pl.read_parquet(path).to_pandas(),
        lambda path: pl.read_parquet(path).to_dicts(),
        lambda path: pl.read_parquet(path).to_dict(),
        lambda path: pl.read_parquet(path).iter_slices(5),
    ],
    ids=["pyarrow", "polars", "pandas", "records", "columns", "batches"],
)
def test_the_row_labels_that_pandas_stores_in_a_file_are_no_feature(read, tmp_path):
    shuffled = pd.DataFrame({"u": U, "y": 2 * U}).sample(frac=1, random_state=0)
    shuffled.to_parquet(tmp_path / "rows.parquet")
    model = Regressor().fit(read(tmp_path / "rows.parquet"), "y")
    assert (list(model.feature_names_in_), model.coef_) == (["u"], pytest.approx([2]))


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_target_of_words_is_not_sent_to_a_cast(container):
    words = ["yes" if flag else "no" for flag in G]
    with raises_naming("y", "classifier", error=TypeError) as caught:
        Regressor().fit(G, container(words))
    assert not re.search("to_numeric|astype", str(caught.value))
    numbers = eval("y" + re.search(r"\.map\(.*?\)", str(caught.value))[0], {"y": pd.Series(words)})
    assert parameters(Regressor().fit(G, numbers)) == pytest.approx([1, 0])


@pytest.mark.parametrize(
    "dtype", [getattr(pl, name) for name in ("Int128", "UInt128") if hasattr(pl, name)]
)
def test_polars_widest_integers_are_read(dtype):
    assert Regressor().fit(pl.DataFrame({"u": U}).cast(dtype), 2 * U).coef_ == [2]


def test_a_dict_s_column_can_t_be_a_frame_of_several(frame):
    with raises_naming("'both'", "one column"):
        Regressor().fit({"both": frame(a=[1, 2, 4], b=[3, 1, 2])}, [1, 2, 3])
