"""Files and pickles hold no row, and no name, that they don't need."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fitting import COLUMN_LIMIT, noisy
from gradfit import Regressor
from panels import Textbook, with_ones


def values_in(data, *arrays):
    """Those that the bytes hold, to within their last digits."""
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), 6)
    held = {window.tobytes() for window in windows}
    return [value for own in arrays for value in np.ravel(own) if value.tobytes()[2:] in held]


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"alpha": 0.1}])
@pytest.mark.parametrize(("rows", "groups"), [(200, 20), (40_000, 2)])
def test_pickled_groups_hold_no_row(settings, rows, groups):
    X, y, weights = noisy(rows, 2)
    fits = Regressor(**settings).fit_groups(X, y, np.arange(rows) % groups, weights)
    assert values_in(pickle.dumps(fits), X, y) == []


def test_restored_groups_predict_far_from_zero_to_the_last_digits():
    X, y, weights = noisy(200, 2)
    ticks, by = (1000 * X).astype(np.int64), np.arange(200) % 4
    fits = pickle.loads(pickle.dumps(Regressor().fit_groups(ticks + 10**18, y, by, weights)))
    for own in (by == group for group in range(4)):
        book = Textbook.of(with_ones(ticks[own]), y[own], weights[own])
        assert_allclose(
            fits.predict(ticks[own] + 10**18, by[own]), y[own] - book.residuals, atol=1e-12
        )


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, (60, 3)),
        ({"alpha": 1}, (20, 50)),
        ({"alpha": 1}, (20, COLUMN_LIMIT + 1)),
        ({"alpha": "cv"}, (60, 3)),
        ({"loss": "huber"}, (60, 3)),
        ({"solver": "sgd", "random_state": 0}, (60, 3)),
        ({"cov": "HC3"}, (60, 3)),
        ({"cov": "HAC"}, (60, 3)),
    ],
    ids=str,
)
def test_a_pickled_model_its_summary_and_its_windows_hold_no_row(settings, shape):
    X, y, weights = noisy(*shape)
    model = Regressor(**settings).fit(X, y, weights)
    results = [model, model.summary(), Regressor().fit_rolling(X[:, :2], y, 9)]
    assert values_in(pickle.dumps(results), X, y) == []


@pytest.mark.parametrize("settings", [{"cov": "cluster"}, {"alpha": "cv"}])
def test_the_labels_of_groups_are_not_saved(settings):
    X, y, _ = noisy()
    model = Regressor(**settings).fit(X, y, groups=[f"secret{i % 20}" for i in range(200)])
    assert b"secret" not in pickle.dumps([model, model.summary()])


def with_declared_levels(*used):
    X, y, _ = noisy(30, 1, seed=len("".join(used)))
    declared = ["secret0", "small", "secret1", "medium", "large", "huge"]
    return pd.DataFrame(
        {"x": X[:, 0], "size": pd.Categorical(np.resize(used, 30), declared), "y": y}
    )


@pytest.mark.parametrize("settings", [{}, {"alpha": "cv"}, {"cov": "HC1"}, {"loss": "huber"}])
def test_declared_levels_that_no_row_has_are_not_saved(settings, tmp_path):
    model = Regressor(**settings).fit(with_declared_levels("large", "small"), "y")
    model.save(tmp_path / "model")
    assert b"secret" not in (tmp_path / "model").read_bytes() + pickle.dumps(
        [model, model.summary()]
    )


@pytest.mark.parametrize("turn", range(3))
def test_saved_models_still_join_in_the_declared_order(turn):
    def restored(model):
        return pickle.loads(pickle.dumps(model))

    parts = [
        with_declared_levels(*used) for used in (["large", "medium"], ["huge"], ["small", "huge"])
    ]
    parts = parts[turn:] + parts[:turn]
    whole = pd.concat(parts)
    dummies = [whole["size"] == level for level in ("medium", "large", "huge")]
    expected = Textbook.of(with_ones(np.column_stack([whole.x, *dummies])), whole.y).coef
    a, b, c = (restored(Regressor().partial_fit(part, "y")) for part in parts)
    merged = restored(a.merge(b)).merge(c)
    streamed = restored(a.partial_fit(parts[1], "y")).partial_fit(parts[2], "y")
    for model in (merged, streamed):
        assert list(model.coef_names_) == ["x", "size[medium]", "size[large]", "size[huge]"]
        assert_allclose([model.intercept_, *model.coef_], expected)


def test_the_labels_of_rows_that_were_filtered_out_are_not_saved():
    X, y, _ = noisy(40, 1)
    names = pd.Categorical(["kept"] * 30 + ["secret"] * 10)
    whole = pd.DataFrame({"x": X[:, 0], "y": y, "name": names, "row": range(40)})
    for index in ("name", ["name", "row"]):
        frame = whole.set_index(index)[:30][["x", "y"]]
        data = pickle.dumps(Regressor().fit_rolling(frame, "y", 9))
        assert b"secret" not in data
        assert list(pickle.loads(data).to_frame().index) == list(frame.index)
    assert b"secret" not in pickle.dumps(Regressor().fit_groups(whole[:30], "y", by="name"))
