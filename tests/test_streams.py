"""`partial_fit` equals `fit` on all the rows, and a batch that fails costs nothing."""

import _thread
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fitting import assert_same_fit, batches, merged, noisy, noisy_frame, streamed
from gradfit import DivergenceError, RankWarning, Regressor
from reference import NIST_SETS, G, R, U, digits, exact_fit, nist

in_pieces = pytest.mark.parametrize("feed", [streamed, merged])


@pytest.mark.parametrize("size", [1, 7, 199])
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_batches_of_any_size_equal_one_weighted_fit(size, targets, fit_intercept):
    X, y, weights = noisy(targets=targets)
    weights[:10] = weights[50:70] = 0
    whole = Regressor(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_same_fit(streamed(size, X, y, weights, fit_intercept=fit_intercept), whole)


@pytest.mark.parametrize("solver", ["auto", "gd", "momentum"])
def test_a_stream_continues_from_a_fit(solver):
    X, y, _ = noisy()
    model = Regressor(solver=solver).fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    coef, intercept = exact_fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=1e-7)
    assert model.converged_
    assert model.loss_history_[-1] == pytest.approx(model.mse(X, y), rel=1e-10)


def test_a_stream_at_a_given_rate_takes_the_steps_of_one_fit():
    X, y, _ = noisy()
    settings = {"learning_rate": 0.01, "max_iter": 20, "tol": None}
    whole = Regressor(**settings).fit(X, y)
    assert_allclose(streamed(30, X, y, **settings).loss_history_, whole.loss_history_, rtol=1e-12)


def test_reading_the_answer_between_batches_changes_nothing():
    X, y, _ = noisy()
    model = Regressor()
    for count, batch in enumerate(batches(40, X, y), start=1):
        seen = slice(40 * count)
        assert_same_fit(model.partial_fit(*batch), Regressor().fit(X[seen], y[seen]))
    assert np.array_equal(model.coef_, streamed(40, X, y).coef_)


def test_fit_forgets_the_stream_before_it():
    X, y, _ = noisy()
    assert_same_fit(streamed(50, X[:, :2], -y).fit(X, y), Regressor().fit(X, y), rtol=0)


def test_weighted_and_unweighted_batches_mix():
    X, y, weights = noisy()
    model = Regressor().partial_fit(X[:80], y[:80]).partial_fit(X[80:], y[80:], weights[80:])
    weights[:80] = 1
    assert_same_fit(model, Regressor().fit(X, y, weights))


@pytest.mark.parametrize("size", [1, 10, 64])
def test_dropped_rows_are_left_out_even_when_they_fill_a_batch(size):
    X, y, _ = noisy()
    X[:10, 1] = y[100:125] = np.nan
    kept = ~np.isnan(X.sum(axis=1) + y)
    assert_same_fit(streamed(size, X, y, missing="drop"), Regressor().fit(X[kept], y[kept]))


def test_a_setting_changed_between_batches_applies_from_then_on():
    X, y, _ = noisy()
    model = Regressor().partial_fit(X[:80], y[:80]).set_params(alpha=0.5)
    assert_same_fit(model.partial_fit(X[80:], y[80:]), Regressor(alpha=0.5).fit(X, y))


def test_sgd_takes_one_textbook_epoch_on_each_batch():
    X, y, _ = noisy()
    design, theta = np.column_stack([X, np.ones(len(X))]), np.zeros(5)
    for rows, targets, _ in batches(20, design, y):
        theta -= 0.05 * (rows @ theta - targets) @ rows / 20
    model = streamed(20, X, y, solver="sgd", learning_rate=0.05, batch_size=20)
    assert_allclose([*model.coef_, model.intercept_], theta, rtol=1e-11)


def test_sgd_at_an_automatic_rate_learns_from_a_stream_in_raw_units():
    X, y, _ = noisy(20_000)
    X = X * [1e-3, 1, 1e3, 1e6] + 2000
    model = streamed(500, X, y, solver="sgd", random_state=0)
    assert model.mse(X, y) < 1.1 * Regressor().fit(X, y).mse(X, y)


# Accuracy


@in_pieces
@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_sets_keep_their_digits_one_row_at_a_time(name, feed):
    data = nist(name)
    model = feed(1, data.X, data.y, fit_intercept=data.fit_intercept)
    got = [model.intercept_, *model.coef_] if data.fit_intercept else model.coef_
    assert digits(got, data.coef) >= min(12, NIST_SETS[name] - 0.5)


@in_pieces
@pytest.mark.parametrize("noise", [1e-4, 1e-10])
def test_a_nearly_perfect_fit_keeps_its_residual_error_in_large_batches(noise, feed):
    rng = np.random.default_rng(0)
    X = rng.integers(-99, 99, size=(90_000, 6)).astype(float)
    plane = X @ [1, -2, 3, 4, 5, 6] + 7  # Exact in float64, so y - plane is the very noise.
    y = plane + noise * rng.normal(size=len(X))
    squares = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y - plane, rcond=None)[1]
    sigma = feed(30_000, X, y).summary().sigma
    assert sigma == pytest.approx(np.sqrt(squares[0] / (len(X) - 7)), rel=1e-6, abs=0)


@in_pieces
@pytest.mark.parametrize("order", [np.asarray, np.sort], ids=["shuffled", "sorted"])
def test_a_full_set_of_dummies_keeps_its_rank_in_large_batches(order, feed):
    rng = np.random.default_rng(0)
    group = order(rng.integers(5, size=90_000))
    y = group + rng.normal(size=len(group))
    means = np.array([y[group == level].mean() for level in range(5)])
    model = feed(30_000, np.eye(5)[group], y)
    with pytest.warns(RankWarning):
        assert model.rank_ == 4
    assert_allclose(model.coef_, means - means.mean(), atol=1e-11)


@in_pieces
@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-8])
def test_nearly_dependent_columns_keep_ten_digits_in_large_batches(gap, feed):
    X, y, _ = noisy(40)
    X[:, 3] = X[:, 0] + X[:, 1] + gap * X[:, 3]
    # Repeating every row changes no coefficient, and keeps the exact reference cheap.
    model = feed(25_001, np.tile(X, (2000, 1)), np.tile(y, 2000))
    coef, _ = exact_fit(X, y)
    assert np.linalg.norm(model.coef_ - coef) < 1e-10 * np.linalg.norm(coef)


def test_timestamps_that_drift_far_from_the_first_batch_keep_their_slope():
    x = 1.7e9 + 60.0 * np.arange(200_000)
    model = streamed(20_000, x, 20 + np.arange(200_000) / 2)
    assert model.coef_[0] == pytest.approx(1 / 120, rel=1e-13)


def test_the_coarsest_batch_sets_the_rounding_that_judges_the_rank():
    rng = np.random.default_rng(0)
    shares, y = rng.dirichlet(np.ones(4), size=200), rng.normal(size=200)
    model = Regressor().partial_fit(shares[:100].astype(np.float32), y[:100])
    model.partial_fit(shares[100:], y[100:])
    with pytest.warns(RankWarning):
        assert model.rank_ == 3


def test_a_model_does_not_grow_with_its_rows():
    few, many = (len(pickle.dumps(streamed(100, *noisy(rows)))) for rows in (200, 50_000))
    assert many < few + 200


# Columns


def test_batches_are_matched_by_name_across_frame_libraries():
    frame = noisy_frame()
    model = Regressor().partial_fit(frame[:50], "y")
    model.partial_fit(pl.from_pandas(frame[50:120][["y", "c", "a", "b"]]), "y")
    model.partial_fit(pa.RecordBatch.from_pandas(frame[120:][["b", "y", "c", "a"]]), "y")
    assert_same_fit(model, Regressor().fit(frame, "y"))
    assert list(model.feature_names_in_) == ["a", "b", "c"]


def test_named_targets_are_matched_by_name_too():
    frame = noisy_frame()
    model = Regressor().partial_fit(frame[["a", "b"]][:50], frame[["c", "y"]][:50])
    model.partial_fit(frame[["a", "b"]][50:], frame[["y", "c"]][50:])
    assert_same_fit(model, Regressor().fit(frame, ["c", "y"]))


@pytest.mark.parametrize(
    ("towns", "named"),
    [("ABC", "town_C"), ("A", "town_B"), ("AC", "town_B.*town_C|town_C.*town_B")],
)
def test_dummies_made_per_chunk_are_refused_by_name(towns, named):
    def chunk(towns):
        return pd.get_dummies(pd.DataFrame({"town": list(towns), "y": R[: len(towns)]}))

    with pytest.raises(ValueError, match=f"(?s){named}"):
        Regressor().partial_fit(chunk("AB"), "y").partial_fit(chunk(towns), "y")


# Nothing lost


def with_last(values, last):
    values = values.copy()
    values[-1] = last
    return values


BAD_BATCHES = {
    "NaN in X": (lambda X, y, w: (with_last(X, np.nan), y, w), "row 49,?999"),
    "infinite y": (lambda X, y, w: (X, with_last(y, np.inf), w), "row 49,?999"),
    "negative weight": (lambda X, y, w: (X, y, with_last(w, -1)), "sample_weight"),
    "overflow": (lambda X, y, w: (X * 1e200, y, w), "X"),
    "short y": (lambda X, y, w: (X, y[1:], w), "49,?999"),
    "fewer columns": (lambda X, y, w: (X[:, :3], y, w), "3 (features|columns)"),
    "more targets": (lambda X, y, w: (X, np.column_stack([y, y]), w), "y|target"),
}


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("fault", BAD_BATCHES)
def test_a_refused_batch_leaves_the_model_exactly_as_it_was(fault, solver):
    spoil, message = BAD_BATCHES[fault]
    model = streamed(100, *noisy(), solver=solver, random_state=0)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*spoil(*noisy(50_000)))
    assert pickle.dumps(model) == before


def test_a_refused_first_batch_does_not_fix_the_columns():
    model, frame = Regressor(), noisy_frame()
    with pytest.raises(ValueError, match="row 0"):
        model.partial_fit(frame.assign(extra=np.nan), "y")
    assert_same_fit(model.partial_fit(frame, "y"), Regressor().fit(frame, "y"))


def test_an_interrupted_batch_leaves_the_model_exactly_as_it_was(request):
    model = streamed(100, *noisy())
    before = pickle.dumps(model)
    rows = 2_000_000_000
    # A shell's background job starts with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    ctrl_c = threading.Timer(0.2, _thread.interrupt_main)
    ctrl_c.start()
    request.addfinalizer(ctrl_c.cancel)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(np.broadcast_to(R[:4], (rows, 4)), np.broadcast_to(1.0, rows))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize(
    "empty", [([], []), (R[:0], R[:0]), (R, U, np.zeros(12))], ids=["lists", "arrays", "weights"]
)
def test_an_empty_batch_changes_nothing(empty, solver):
    model = Regressor(solver=solver, random_state=0).partial_fit(U, 1 + 2 * U + np.cos(R))
    before = pickle.dumps(model)
    assert pickle.dumps(model.partial_fit(*empty)) == before


def test_a_stream_of_only_empty_batches_is_not_fitted():
    model = Regressor().partial_fit(R[:0], R[:0])
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match=r"not fitted|no rows"):
        model.predict(1)
    assert model.partial_fit(R, 2 * R).predict(1) == pytest.approx(2)


def test_a_short_early_batch_warns_only_if_the_answer_is_read_then():
    X, y = np.column_stack([U, G]), np.cos(R)
    unread, read = (Regressor().partial_fit(X[:2], y[:2]) for _ in range(2))
    assert (unread.n_samples_seen_, unread.n_features_in_) == (2, 2)
    with pytest.warns(RankWarning) as caught:
        assert_allclose(read.predict(X[:2]), y[:2])
    assert read.rank_ == 1
    assert [warning.filename for warning in caught] == [__file__]
    for model in (unread, read):
        assert model.partial_fit(X[2:], y[2:]).rank_ == 2


def test_a_batch_of_negligible_weight_barely_moves_sgd():
    X, y, _ = noisy()
    model = Regressor(solver="sgd", random_state=0).fit(X, y)
    before = model.coef_
    assert_allclose(model.partial_fit(X[:10], y[:10] + 1e3, 1e-12).coef_, before, rtol=1e-6)


def test_an_sgd_epoch_that_blows_up_is_refused(rng):
    X = rng.normal(size=(30, 5))
    model = Regressor(solver="sgd", learning_rate=0.6, batch_size=1, random_state=0)
    with pytest.raises(DivergenceError):
        model.partial_fit(X, X[:, 0])


def test_a_stream_whose_rate_diverges_can_be_read_at_another():
    X, y, _ = noisy()
    model = streamed(50, X, y, learning_rate=10.0)
    with pytest.raises(DivergenceError):
        model.predict(X)
    assert_same_fit(model.set_params(learning_rate="auto"), Regressor().fit(X, y))


def test_batches_from_several_threads_are_all_kept():
    X, y, _ = noisy(rows=200_000)
    model = Regressor()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: model.partial_fit(*batch), batches(2000, X, y)))
    assert_same_fit(model, Regressor().fit(X, y))


def test_a_batch_with_another_target_is_refused_by_name():
    model = Regressor().partial_fit(noisy_frame(), "y")
    with pytest.raises(ValueError, match="'z'"):
        model.partial_fit(noisy_frame().rename(columns={"y": "z"}), "z")


@pytest.mark.parametrize("rate", [10.0, 0.05], ids=["diverging", "stable"])
def test_a_read_applies_no_setting_that_defines_the_loss(rate):
    X, y, _ = noisy()
    model = streamed(50, X, y, learning_rate=rate).set_params(learning_rate="auto", alpha=100)
    settings = model.get_params()
    assert_same_fit(model, Regressor().fit(X, y), rtol=1e-7)
    assert model.get_params() == settings
    assert model.summary().n_samples == 200


def test_a_stream_whose_rate_diverges_has_no_answer_and_keeps_its_rows():
    X, y, _ = noisy()
    model = streamed(50, X[:100], y[:100], learning_rate=10.0)
    assert not hasattr(model, "coef_")
    with pytest.raises(DivergenceError, match="stable"):
        _ = model.coef_
    model = pickle.loads(pickle.dumps(model)).set_params(learning_rate="auto")
    assert_same_fit(model.partial_fit(X[100:], y[100:]), Regressor().fit(X, y))


def test_a_large_batch_is_not_starved_by_a_thread_of_small_ones():
    X, y, _ = noisy(rows=1_000_000)
    model, is_done, added = Regressor(), threading.Event(), 0
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.partial_fit, X, y).add_done_callback(lambda _: is_done.set())
        while (
            not is_done.is_set() and added < 200_000
        ):  # The bound turns starvation into a failure.
            model.partial_fit(X[:1], y[:1])
            added += 1
    assert added < 200_000
    assert model.n_samples_seen_ == len(X) + added
