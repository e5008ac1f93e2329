"""Two different labels never become one, as levels, as `groups` or as `by`."""

import datetime as dt
import pickle
import uuid
import warnings
from decimal import Decimal
from fractions import Fraction
from io import StringIO
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose

from checks import raises_naming
from gradfit import Regressor

COUNT = 12
K = np.arange(COUNT * 4) % COUNT
X = np.cos(np.arange(len(K)) ** 2)
Y = 2 * X + K**2
LONG = [10**18 + 7 * k for k in K.tolist()]
ENDED = [*LONG[:-1], None]


def objects(values):
    return pd.Series(np.fromiter(values, object), dtype=object)


LABELS = {
    "decimals": lambda: objects(map(Decimal, LONG)),
    "decimal fractions": lambda: objects(Decimal(n).scaleb(-18) for n in LONG),
    "fractions": lambda: objects(Fraction(n, 3) for n in LONG),
    "huge integers": lambda: objects(2**200 + n for n in LONG),
    "unsigned": lambda: np.array(LONG, np.uint64) + np.uint64(2**63),
    "polars decimals": lambda: pl.Series([*map(Decimal, LONG)], dtype=pl.Decimal(38, 0)),
    "polars Int128": lambda: pl.Series(LONG).cast(pl.Int128),
    "polars instants": lambda: pl.Series(ENDED).cast(pl.Datetime("ns")),
    "polars zoned instants": lambda: pl.Series(ENDED).cast(pl.Datetime("ns", "Asia/Tokyo")),
    "polars durations": lambda: pl.Series(ENDED).cast(pl.Duration("ns")),
    "polars times": lambda: pl.Series(K).cast(pl.Time),
    "arrow decimals": lambda: pa.array(map(Decimal, LONG), pa.decimal128(38, 0)),
    "arrow instants": lambda: pa.array(ENDED, pa.timestamp("ns", "UTC")),
    "arrow times": lambda: pa.array(K).cast(pa.time64("ns")),
    "arrow bytes": lambda: pa.array([bytes([k]) for k in K]),
    "arrow dictionary": lambda: pa.array(LONG).dictionary_encode(),
    "arrow runs": lambda: pc.run_end_encode(pa.array([f"id {k}" for k in K])),
    "pandas instants": lambda: pd.Series(pa.array(ENDED, pa.timestamp("ns")).to_pandas()),
    "numpy durations": lambda: np.array(LONG, "m8[ns]"),
    "surrogates": lambda: [chr(0xDC80 + k) for k in K],
    "pandas surrogates": lambda: objects(chr(0xDC80 + k) for k in K),
    "text after a NUL": lambda: objects(f"a\0{k}" for k in K),
    "numbers beside text": lambda: [k // 2 if k % 2 else str(k // 2) for k in K.tolist()],
    "flags beside numbers": lambda: objects(bool(k - 2) if k in (2, 3) else k for k in K.tolist()),
    "floats beside singles": lambda: np.where(K % 2, np.float32(K // 2 + 0.1), K // 2 + 0.1),
}
if np.finfo(np.longdouble).eps < 2.0**-62:
    LABELS["long doubles"] = lambda: 1 + K * np.longdouble(2) ** -62
    LABELS["pandas long doubles"] = lambda: pd.Series(1 + K * np.longdouble(2) ** -62)
if hasattr(pa, "uuid"):
    LABELS["arrow views"] = lambda: pa.array([f"id {k}" for k in K], pa.string_view())
    LABELS["arrow uuids"] = lambda: pa.array([uuid.UUID(int=n).bytes for n in LONG], pa.uuid())


@pytest.fixture(params=LABELS)
def labels(request):
    return LABELS[request.param]()


@pytest.mark.filterwarnings("ignore:X's column 'g' has levels that differ only")
def test_each_label_is_a_level(labels):
    model = Regressor(categorical=["g"], missing="drop").fit({"x": X, "g": labels}, Y)
    assert len(model.coef_) == COUNT
    for row in range(COUNT):
        alone = {"x": X[row : row + 1], "g": labels[row : row + 1]}
        assert pickle.loads(pickle.dumps(model)).predict(alone) == pytest.approx([Y[row]])


def test_each_label_is_a_cluster(labels):
    model = Regressor(cov="cluster", missing="drop").fit(X, Y, groups=labels)
    assert model.summary().df_inference == COUNT - 1


def test_each_label_is_a_group(labels):
    fits = Regressor(missing="drop").fit_groups(X, Y, labels)
    assert_allclose(np.sort(fits.intercept), np.arange(COUNT) ** 2, atol=1e-9)
    assert len({(type(key), key) for key in fits.keys}) == COUNT
    for row in range(COUNT):
        assert fits.predict(X[row : row + 1], labels[row : row + 1]) == pytest.approx([Y[row]])


def test_long_doubles_can_be_the_index_of_fits():
    labels = 1 + K * np.finfo(np.longdouble).eps
    assert list(Regressor().fit_groups(X, Y, labels).to_frame().index) == list(labels[:COUNT])


def test_duckdbs_widest_integers_are_levels():
    rows = duckdb.sql(
        "select 10::hugeint * 100000000000000000 + 7 * (i % 200) g, i % 200 y from range(800) t(i)"
    )
    assert_allclose(Regressor(categorical=["g"]).fit(rows, "y").coef_, np.arange(1, 200))


@pytest.mark.parametrize(
    "same",
    [
        [3, 3.0, Decimal("3.00"), Fraction(3), np.int8(3), np.float32(3)],
        [0.1, Decimal("0.10"), np.float32(0.1)],
        [10**18 + 7, Decimal(10**18 + 7), np.int64(10**18 + 7)],
        [dt.timedelta(hours=1), np.timedelta64(3600 * 10**9, "ns"), pd.Timedelta("1h")],
    ],
)
def test_equal_values_are_one_level_in_any_type(same):
    for first in same:
        model = Regressor(categorical=["g"]).fit({"g": [first, -first]}, [5, 1])
        assert [model.predict({"g": value}) for value in same] == pytest.approx([5] * len(same))


def test_a_number_beside_its_text_is_named_in_a_warning():
    with pytest.warns(UserWarning, match=r'"1", "1 \(as text\)"'):
        model = Regressor().fit({"g": [1, "1", "a", "b", "c"]}, [1, 2, 3, 4, 5])
    assert model.partial_fit({"g": ["1"]}, [4]).n_samples_seen_ == 6
    with pytest.warns(UserWarning, match="as text"):
        assert model.predict({"g": [1, "1"]}) == pytest.approx([1, 3])


def test_text_that_has_the_name_of_a_numbers_text_is_refused():
    labels = objects([1, "1", "1 (as text)"] * 2)
    x, y = [0, 0, 0, 1, 1, 1], [1, 2, 4, 2, 3, 5]
    with raises_naming("as text", "repr"):
        Regressor(categorical=["g"]).fit({"g": labels}, y)
    with raises_naming("as text", "repr"):
        Regressor().fit_groups(x, y, labels)
    assert_allclose(np.sort(Regressor().fit_groups(x, y, labels.map(repr)).intercept), [1, 2, 4])


@pytest.mark.parametrize("start", [2**53, 2**60, -(2**60), 2**60 + 1])
def test_a_float_that_may_be_a_rounded_level_is_refused(start):
    frame = pd.DataFrame({"x": X, "g": start + K})
    model = Regressor(categorical=["g"], unseen="mean").fit(frame, Y)
    fits = Regressor().fit_groups(frame, Y, "g")
    for rounded in (frame.iloc[3], frame.astype(float), frame.to_numpy(), frame.iloc[1].to_dict()):
        with warnings.catch_warnings(), raises_naming("g", "float", "integers"):
            warnings.simplefilter("ignore")  # The array has no names.
            model.predict(rounded)
    with raises_naming("g", "float", "integers"):
        model.partial_fit(frame.astype(float), Y)
    with raises_naming("by", "float", "integers"):
        fits.predict(frame.astype(float))
    for own in (model, fits):
        assert own.predict(frame.iloc[[3]]) == pytest.approx([Y[3]])


@pytest.mark.parametrize("dtype", [int, float])
def test_a_long_float_is_taken_where_it_can_be_only_one_level(dtype):
    frame = pd.DataFrame({"x": X, "g": (2**60 + 256 * K).astype(dtype)})
    model = Regressor(categorical=["g"]).fit(frame, Y)
    assert model.predict(frame.iloc[3]) == pytest.approx(Y[3])


def test_a_stream_does_not_take_earlier_text_for_the_number_that_later_joins_it():
    model = Regressor(categorical=["g"]).partial_fit({"g": ["1", "a"]}, [1, 2])
    with raises_naming("g", "astype"):
        model.partial_fit({"g": [1, "1"]}, [3, 4])


def test_labels_that_only_print_alike_are_refused():
    class Tag:
        def __str__(self):
            return "tag"

    with raises_naming("Tag", "tag"):
        Regressor().fit_groups([1, 2, 3, 4], [1, 2, 3, 5], [Tag(), Tag()] * 2)


@pytest.mark.parametrize("order", [1, -1])
def test_words_that_a_reader_takes_as_booleans_in_some_chunks_are_refused(order):
    rows = ["TRUE,1", "FALSE,2"] * 2 + ["TRUE,1", "unknown,4"] + ["FALSE,2", "unknown,4"]
    text, model = "\n".join(["paid,y", *rows[::order]]), Regressor(categorical=["paid"])
    with pd.read_csv(StringIO(text), chunksize=4) as chunks, raises_naming("paid", "dtype"):
        model.fit(chunks, "y")
    with pd.read_csv(StringIO(text), chunksize=4, dtype={"paid": str}) as chunks:
        assert_allclose(model.fit(chunks, "y").coef_, [-1, 2])
    model.set_params(unseen="mean")
    for use in (model.predict, lambda rows: model.mse(rows, "y")):
        with raises_naming("paid", "booleans"):
            use({"paid": [True], "y": [1]})


def test_an_arrow_dictionary_may_hold_its_nulls_among_its_values():
    parts = [pa.array(part).dictionary_encode("encode") for part in (["a", None], ["b", "a"])]
    model = Regressor(missing="drop").fit(pa.table({"g": pa.chunked_array(parts)}), [1, 9, 4, 1])
    assert (model.n_samples_seen_, model.coef_) == (3, pytest.approx([3]))


def test_booleans_are_remembered_across_a_save():
    model = pickle.loads(
        pickle.dumps(Regressor(categorical=["g"]).fit({"g": [True, False]}, [1, 2]))
    )
    with raises_naming("g", "TRUE"):
        model.partial_fit({"g": ["TRUE"]}, [1])


def test_a_file_that_rounded_its_labels_still_finds_them():
    model = Regressor.load(Path(__file__).parent / "fixtures/rounded-labels.gradfit")
    labels = [
        Decimal(10**18 + 7),
        Decimal("0.1234567890123456789012"),
        "a\udc80",
        np.timedelta64(10**16 + 1, "ns"),
    ]
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert own.predict({"g": labels}) == pytest.approx([1, 2, 4, 8])


def test_a_new_file_takes_no_label_for_its_neighbour():
    model = Regressor(categorical=["g"]).fit({"g": [Decimal(10**18), Decimal(1)]}, [1, 2])
    with raises_naming(10**18 + 7, "unseen"):
        pickle.loads(pickle.dumps(model)).predict({"g": Decimal(10**18 + 7)})
