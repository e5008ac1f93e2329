"""NumPy arrays of every real dtype and layout are read rightly and left unchanged."""

from array import array
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from checks import TOLERANCE, assert_exact, parameters
from gradfit import Regressor
from problems import ordinary, planted
from reference import R, U


def record_field(values):
    records = np.zeros(values.shape, dtype=[("x", values.dtype), ("k", "i4")])
    records["x"] = values
    return records["x"]


def misaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def read_only(values):
    return np.broadcast_to(values, values.shape)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "every other row": lambda values: values.repeat(2, axis=0)[::2],
    "every third column": lambda values: values.repeat(3, axis=-1)[..., ::3],
    "leading columns": lambda values: np.hstack([values, values])[..., : values.shape[-1]],
    "leading rows": lambda values: np.asfortranarray(np.r_[values, values])[: len(values)],
    "rows reversed": lambda values: values[::-1].copy()[::-1],
    "both reversed": lambda values: np.flip(np.flip(values).copy(order="F")),
    "record field": record_field,
    "misaligned": misaligned,
    "byte-swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "read-only": read_only,
    "objects": lambda values: values.astype(object),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(30, 3), (7001, 1), (3001, 9), (2503, 42), (301, 131)])
def test_every_layout_gives_the_fit_of_a_plain_copy(rng, n, p, layout, dtype):
    data = [rng.uniform(1, 2, shape).astype(dtype) for shape in [(n, p), (n, 2), n]]
    plain = [values.astype(float) for values in data]
    X, y, weights = map(LAYOUTS[layout], data)
    expected, model = Regressor().fit(*plain), Regressor().fit(X, y, weights)
    assert_allclose(parameters(model), parameters(expected), rtol=0, atol=1e-11)
    assert_allclose(model.predict(X), plain[0] @ model.coef_.T + model.intercept_, rtol=1e-12)
    assert model.mse(X, y, weights) == pytest.approx(expected.mse(*plain), rel=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sgd_picks_the_right_rows_from_every_layout(rng, layout):
    X, y = ordinary(rng, 100)
    model = Regressor(solver="sgd", random_state=0).fit(LAYOUTS[layout](X), LAYOUTS[layout](y))
    assert_exact(model, X, y, tolerance=TOLERANCE["sgd"])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("code", "?bBhHiIlLqQefdg")
@pytest.mark.parametrize("n", [40, 5000])
def test_every_real_dtype_is_read_over_its_whole_range(rng, n, code, order):
    dtype = np.dtype(code)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        data = rng.integers(limits.min, limits.max, (n, 4), dtype=dtype, endpoint=True)
    elif dtype.kind == "b":
        data = rng.random((n, 4)) < 0.5
    else:
        data = (rng.normal(size=(n, 4)) * [1e-5, 1, 1e4, 1]).astype(dtype)  # subnormal in float16
    X, y = np.asarray(data[:, :3], order=order), data[:, 3]
    model = Regressor().fit(X, y)
    assert_exact(model, X, y)
    assert_allclose(model.predict(X), X.astype(float) @ model.coef_ + model.intercept_, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf")])
def test_narrow_floats_keep_their_nan_and_infinity(dtype, value, word):
    with pytest.raises(ValueError, match=word):
        Regressor().fit(np.r_[R[:11], value].astype(dtype), U)


@pytest.mark.parametrize(
    "x",
    [
        range(12),
        tuple(R),
        array("i", range(12)),
        memoryview(R),
        [Fraction(k) for k in range(12)],
        [Decimal(k) for k in range(12)],
        [np.array([k]) for k in range(12)],
        np.ma.masked_array(R),
        R[:, None].view(np.matrix),
    ],
    ids=lambda x: f"{type(x).__name__} of {type(x[0]).__name__}",
)
def test_other_sequences_of_numbers_are_accepted(x):
    model = Regressor().fit(x, 1 + 2 * R)
    assert parameters(model) == pytest.approx([2, 1])
    assert_allclose(model.predict(x), 1 + 2 * R, strict=True)


def test_overlapping_windows_and_broadcast_weights_are_read_in_place(rng):
    series = rng.normal(size=6004)
    lags = np.lib.stride_tricks.sliding_window_view(series[:-1], 4)
    model = Regressor().fit(lags, series[4:], np.broadcast_to(2.0, 6000))
    assert_exact(model, lags, series[4:])


def test_a_read_only_memory_map_is_fitted(rng, tmp_path):
    X, y, answer = planted(rng, rng.normal(size=(5000, 4)))
    np.save(tmp_path / "rows.npy", np.c_[X, y])
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_exact(Regressor().fit(rows[:, :4], rows[:, 4]), X, y, answer=answer)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_callers_arrays_are_never_changed(rng, solver, order):
    X, y = ordinary(rng, 5000)
    X, weights, start = np.asarray(X, order=order), rng.uniform(0, 2, 5000), np.ones(3)
    X[5, 1] = np.nan
    given = [X, y, weights, start]
    before = [values.copy() for values in given]
    model = Regressor(solver=solver, missing="drop", init=(start, 0.0), random_state=0)
    for method in [model.fit, model.score, model.mse, model.iter_steps]:
        method(X, y, weights)
    model.predict(X)
    for values, original in zip(given, before, strict=True):
        assert_array_equal(values, original)
        assert values.flags.writeable


def test_a_model_does_not_depend_on_the_arrays_afterwards():
    x, y = R.copy(), 1 + 2 * R
    model = Regressor().fit(x, y)
    x[:] = y[:] = np.nan
    assert model.predict(3) == pytest.approx(7)
