"""SciPy's sparse matrices give the dense answer without being made dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fitting import assert_same_fit, noisy, streamed
from gradfit import RankWarning, Regressor
from reference import G, R, U, exact_fit


def mostly_zero(rows=300, columns=6, density=0.3, **shape):
    X, y, weights = noisy(rows, columns, **shape)
    return np.where(np.random.default_rng(1).random(X.shape) < density, X, 0), y, weights


def untidy(X, layout, index_type):
    """X with every entry split in two, in no order."""
    major, minor = np.nonzero(X.T if layout == "csc" else X)
    halves = (X.T if layout == "csc" else X)[major, minor] / 2
    order = np.random.default_rng(0).permutation(2 * len(halves)) % len(halves)
    if layout == "coo":
        places = (major[order].astype(index_type), minor[order].astype(index_type))
        return sparse.coo_array((halves[order], places), X.shape)
    order = order[np.argsort(major[order], kind="stable")]
    starts = np.searchsorted(major[order], np.arange(X.shape[layout == "csc"] + 1))
    parts = (halves[order], minor[order].astype(index_type), starts.astype(index_type))
    return getattr(sparse, f"{layout}_array")(parts, X.shape)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(("columns", "density"), [(6, 0.3), (100, 0.02)])
def test_unsorted_and_repeated_entries_give_the_dense_answer(layout, index_type, columns, density):
    X, y, weights = mostly_zero(2000, columns, density, targets=2)
    matrix = untidy(X, layout, index_type)
    stored = matrix.data.copy()
    model = Regressor().fit(matrix, y, weights)
    assert_same_fit(model, Regressor().fit(X, y, weights))
    assert_allclose(model.predict(matrix), X @ model.coef_.T + model.intercept_, atol=1e-12)
    assert np.array_equal(matrix.data, stored)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix, sparse.lil_array])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint64, bool])
def test_every_real_dtype_and_the_matrix_classes_work(kind, dtype):
    X, y, _ = mostly_zero()
    X = np.abs(10 * X).astype(dtype)
    assert_same_fit(Regressor().fit(kind(X), y), Regressor().fit(X, y))


@pytest.mark.parametrize("solver", ["auto", "gd", "momentum", "sgd"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"fit_intercept": False}, {"alpha": 0.05, "l1_ratio": 1}, {"loss": "huber"}],
    ids=str,
)
def test_every_solver_gives_the_dense_answer(solver, settings):
    X, y, weights = mostly_zero()
    dense, model = (
        Regressor(solver=solver, random_state=0, **settings).fit(rows, y, weights)
        for rows in (X, untidy(X, "csr", np.int32))
    )
    assert_same_fit(model, dense, rtol=1e-4 if solver == "sgd" else 1e-7)


def test_a_repeated_boolean_entry_is_still_just_true():
    X = sparse.coo_array(([True, True, True], ([0, 0, 1], [0, 0, 0])), shape=(3, 1))
    assert_same_fit(Regressor().fit(X, [1, 2, 4]), Regressor().fit(X.toarray(), [1, 2, 4]))


def test_a_column_in_large_units_does_not_drown_the_others():
    X = sparse.csr_array(np.column_stack([1e4 * U, G, R % 3]))
    model = Regressor(alpha=1 / 12).fit(X, 1 + U + 5 * G + 2 * (R % 3))
    assert_allclose(model.coef_[1:], [3.767, 1.714], atol=5e-4)


@pytest.mark.parametrize("spread", [1e8, 1e3, 1])
def test_a_full_column_with_an_offset_keeps_ten_digits_among_sparse_ones(spread):
    X, y, _ = mostly_zero(5000, 100, 0.01)
    X[:, 0] = np.round(spread * np.cos(np.arange(5000)) * 1024) / 1024
    expected = Regressor().fit(X, y).coef_ * X.std(axis=0)
    X[:, 0] += 1.7e9
    got = Regressor().fit(sparse.csr_array(X), y).coef_ * X.std(axis=0)
    assert np.linalg.norm(got - expected) < 1e-10 * np.linalg.norm(expected)


def test_nearly_dependent_sparse_columns_keep_ten_digits():
    X, y, _ = mostly_zero(60)
    X[:, 5] = X[:, 0] + 1e-8 * X[:, 5]
    model = Regressor().fit(sparse.csr_array(np.tile(X, (500, 1))), np.tile(y, 500))
    coef, _ = exact_fit(X, y)
    assert np.linalg.norm(model.coef_ - coef) < 1e-10 * np.linalg.norm(coef)


def test_one_hot_columns_have_their_rank_and_group_means():
    group = np.arange(30_000) % 300
    y = np.cos(np.arange(30_000)) + group
    means = y.reshape(-1, 300).mean(axis=0)
    with pytest.warns(RankWarning):
        model = Regressor().fit(sparse.eye_array(300, format="csr")[group], y)
    assert model.rank_ == 299
    assert_allclose(model.coef_, means - means.mean(), atol=1e-9)


def test_a_matrix_with_no_entries_predicts_the_mean():
    with pytest.warns(RankWarning):
        model = Regressor().fit(sparse.csr_array((12, 3)), U)
    assert_allclose(model.predict(sparse.csr_array((1, 3))), U.mean())


def test_a_sparse_stream_has_the_dense_statistics():
    X, y, _ = mostly_zero()
    model, dense = streamed(70, sparse.csr_array(X), y), Regressor().fit(X, y)
    assert_allclose(model.summary().std_err, dense.summary().std_err, rtol=1e-10)
    assert_allclose(model.predict_interval(sparse.csc_array(X)), dense.predict_interval(X))


@pytest.mark.parametrize(("columns", "density"), [(6, 0.3), (100, 0.02)])
def test_a_stored_nan_is_located_or_dropped(columns, density):
    X, y, _ = mostly_zero(2000, columns, density)
    X[123, 2] = np.nan
    with pytest.raises(ValueError, match="row 123"):
        Regressor().fit(sparse.csc_array(X), y)
    model = Regressor(missing="drop").fit(sparse.csc_array(X), y)
    assert_same_fit(model, Regressor().fit(np.delete(X, 123, 0), np.delete(y, 123)))
    assert list(np.flatnonzero(np.isnan(model.predict(sparse.csc_array(X))))) == [123]


def test_a_matrix_that_would_fill_160_gigabytes_is_never_made_dense():
    rows, columns = 200_000, 100_000
    X = sparse.eye_array(columns, format="csr")[np.arange(rows) % columns]
    y = np.cos(np.arange(rows))
    model = Regressor(alpha=1 / rows).fit(X, y)
    expected = y.mean() + (y.reshape(2, -1) - y.mean()).sum(axis=0) / 3
    assert_allclose(model.predict(X)[:columns], expected, atol=1e-8)


@pytest.mark.parametrize("method", ["fit", "predict"])
@pytest.mark.parametrize(
    ("layout", "array", "place", "value"),
    [
        ("csr", "indices", 3, 6),
        ("csr", "indices", 3, -1),
        ("csr", "indptr", 5, 10**6),
        ("csr", "indptr", 100, 0),
        ("csr", "indptr", 0, -1),
        ("csr", "indptr", -1, 10**6),
        ("csc", "indices", 3, 300),
        ("csc", "indptr", 2, 0),
        ("coo", "row", 3, 300),
        ("coo", "row", 3, -1),
        ("coo", "col", 3, 6),
    ],
)
def test_broken_index_arrays_get_an_error(layout, array, place, value, method):
    X, y, _ = mostly_zero()
    model, matrix = Regressor().fit(X, y), sparse.coo_array(X).asformat(layout)
    getattr(matrix, array)[place] = value
    with pytest.raises(ValueError, match=r"sparse|ind(ex|ices|ptr)"):
        model.fit(matrix, y) if method == "fit" else model.predict(matrix)
