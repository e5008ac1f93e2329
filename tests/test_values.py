"""Every value is read as it is meant: long integers, odd bytes, gaps and sparse columns."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from checks import assert_exact, parameters, raises_naming
from fitting import COLUMN_LIMIT, assert_same_fit, streamed
from gradfit import Regressor

DAY = 86_400 * 10**9
CONTAINERS = {
    "array": lambda X: X,
    "by column": np.asfortranarray,
    "unsigned": lambda X: X.astype(np.uint64) + np.uint64(2**63),
    "negative": lambda X: X - 4 * 10**18,
    "byte-swapped": lambda X: X.astype(">i8"),
    "objects": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "128 bits": lambda X: pl.DataFrame(X, orient="row").cast(pl.Int128),
}


def start_and_end(rows, span=DAY):
    """Nanosecond times about a microsecond apart, and the time between them."""
    rng = np.random.default_rng(0)
    start, gap = (
        1_700_000_000 * 10**9 + rng.integers(span, size=rows),
        rng.integers(2000, size=rows),
    )
    return np.c_[start, start + gap], gap


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rows", [50, 20_000])
def test_nanosecond_times_keep_their_last_digits(rows, container):
    X, gap = start_and_end(rows)
    model = Regressor().fit(CONTAINERS[container](X), gap)
    assert_allclose(model.coef_, [-1, 1], rtol=1e-7)
    assert_allclose(model.predict(CONTAINERS[container](X)), gap, atol=0.1)


@pytest.mark.parametrize("span", [10**6, 10**9])
@pytest.mark.parametrize("rows", [50, 20_000])
def test_long_integers_fit_as_they_do_from_a_start(rng, rows, span):
    X, gap = start_and_end(rows, span)
    y, start = gap + rng.integers(100, size=rows), X.min()
    expected = Regressor().fit(X - start, y)
    assert_exact(expected, X - start, y)
    for model in (Regressor().fit(X, y + start), streamed(37, X, y + start)):
        assert_allclose(model.coef_, expected.coef_, rtol=1e-10)
        assert_allclose(model.summary().std_err[1:], expected.summary().std_err[1:], rtol=1e-9)
    restored = pickle.loads(pickle.dumps(Regressor().fit(X, y)))
    assert_allclose(restored.predict(X), expected.predict(X - start), atol=1e-5)
    assert_allclose(restored.predict_interval(X), expected.predict_interval(X - start), atol=1e-4)
    robust = (Regressor(loss="huber").fit(rows, y).coef_ for rows in (X, X - start))
    assert_allclose(*robust, rtol=1e-6)


@pytest.mark.parametrize(
    "with_a_gap",
    [
        lambda X: np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 0),
        lambda X: pd.DataFrame(X, dtype="Int64").mask(np.arange(X.size).reshape(X.shape) == 0),
        lambda X: pa.table({"a": [None, *X[1:, 0].tolist()], "b": X[:, 1]}),
        lambda X: pl.DataFrame({"a": [None, *X[1:, 0].tolist()], "b": X[:, 1]}),
        lambda X: [[np.nan, 0], *X[1:].tolist()],
    ],
    ids=["masked", "pandas", "pyarrow", "polars", "list"],
)
def test_a_gap_costs_long_integers_no_digits(with_a_gap):
    X, gap = start_and_end(200)
    model = Regressor(missing="drop").fit(with_a_gap(X), gap)
    assert model.n_samples_seen_ == 199
    assert_allclose(model.coef_, [-1, 1], rtol=1e-7)


def test_long_integers_are_exact_in_a_wide_table_and_beside_a_sparse_x():
    X, gap = start_and_end(3000, 10**9)
    wide = np.c_[X, np.zeros((3000, COLUMN_LIMIT), dtype=int)]
    assert_allclose(Regressor().fit(wide, gap).coef_[:2], [-1, 1], rtol=1e-9)
    dummies = sparse.csr_array(np.eye(50)[np.arange(3000) % 50][:, 1:])
    model = Regressor().fit(dummies, X.min() + np.arange(3000) % 50)
    assert_allclose(model.coef_, np.arange(1, 50), rtol=1e-12)


def test_a_sparse_matrix_refuses_integers_that_it_would_round():
    X, gap = start_and_end(50)
    with raises_naming("sparse", "subtract"):
        Regressor().fit(sparse.csr_array(X), gap)
    assert_allclose(Regressor().fit(sparse.csr_array(X - X.min()), gap).coef_, [-1, 1], rtol=1e-7)


@pytest.mark.parametrize(
    "container", [np.asarray, pd.Series, lambda b: sparse.csr_array(b[:, None])]
)
def test_any_true_byte_is_1(container):
    flags = np.frombuffer(bytes([0, 255, 0, 1, 0, 2, 0, 128]), bool)
    ones = np.arange(8) % 2
    assert parameters(Regressor().fit(container(flags), 3 * ones)) == pytest.approx([3, 0])
    assert parameters(Regressor().fit(3 * ones, flags)) == pytest.approx([1 / 3, 0])
    x = np.arange(8.0)
    assert_exact(Regressor().fit(x, x**2, flags), x, x**2, ones)


@pytest.mark.parametrize(
    "record",
    [
        pd.DataFrame([{"x": 1.0, "z": None}]),
        pd.DataFrame({"x": [1.0], "z": pd.Series([None], dtype="string")}),
        pd.DataFrame({"x": [1.0], "z": [pd.NaT]}),
        pl.DataFrame([{"x": 1.0, "z": None}]),
        pl.read_csv(io.StringIO("x,z\n1,\n")),
        pa.table({"x": [1.0], "z": [None]}),
    ],
)
def test_a_column_of_nothing_but_nulls_is_missing_data(record):
    model = Regressor().fit(pd.DataFrame({"x": [0, 1, 0], "z": [0, 0, 1]}), [1, 2, 3])
    with raises_naming("z", "missing"):
        model.predict(record)
    assert np.isnan(model.set_params(missing="drop").predict(record)).all()


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_chunk_with_only_a_header_changes_nothing(read):
    model = Regressor().fit(read(io.StringIO("x,y\n0,1\n1,3\n")), "y")
    empty = read(io.StringIO("x,y\n"))
    assert model.partial_fit(empty, "y").n_samples_seen_ == 2
    assert model.predict(empty).shape == (0,)


def test_a_sparse_frame_stays_sparse(rng):
    level = rng.integers(1000, size=100_000)
    X = pd.get_dummies(level, prefix="g", sparse=True, drop_first=True)
    X = pd.concat([X, pd.Series(rng.normal(size=100_000), name="x")], axis=1)
    y = level + 2 * X.x.to_numpy()
    tracemalloc.start()
    model = Regressor().fit(X, y)
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size / 4
    assert_allclose(model.coef_, [*range(1, 1000), 2], rtol=1e-11)
    assert_allclose(predicted, y, atol=1e-8)
    assert list(model.feature_names_in_) == list(X.columns)


@pytest.mark.parametrize("fill", [0, 1, np.nan])
def test_a_sparse_column_means_its_fill_value_wherever_it_stores_none(rng, fill):
    dense = pd.DataFrame(rng.choice([0, 0, 1, 2, np.nan], size=(300, 4)), columns=list("abyw"))
    mixed = dense.astype(
        {"a": pd.SparseDtype(float, 0)} | dict.fromkeys("byw", pd.SparseDtype(float, fill))
    )
    with pytest.warns(UserWarning, match="left out 122 of the 183 rows"):
        models = [Regressor(missing="drop").fit(frame, "y", "w") for frame in (mixed, dense)]
    assert_same_fit(*models)


def test_an_empty_array_may_point_anywhere():
    empty = np.frombuffer(bytearray(17), offset=1)[:0]
    assert Regressor().fit([1, 2], [2, 4]).predict(empty).shape == (0,)
