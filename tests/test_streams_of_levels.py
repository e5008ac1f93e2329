"""Batches with their own levels wait to be added up, and nothing that a user sees shows it."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fitting import COLUMN_LIMIT
from gradfit import Regressor
from panels import panel
from reference import exact_fit

EFFECTS = ["worker", "firm"]


def workers(seed=0, as_text=False):
    """The firms outnumber the workers at first, so that their links change owners."""
    frame = panel(workers=150, firms=40, years=8, seed=seed).drop(columns="year")
    frame = frame.sort_values("worker", ascending=False, kind="stable")
    frame["w"] *= 4.0 ** (np.arange(len(frame)) // 300)
    return frame.assign(worker="w" + frame.worker.astype(str)) if as_text else frame


def assert_least_squares(model, frame):
    dummies = pd.get_dummies(frame.drop(columns=["y", "w"]), columns=EFFECTS).to_numpy(float)
    root = np.sqrt(frame.w.to_numpy())
    coef = np.linalg.lstsq(dummies * root[:, None], frame.y * root, rcond=1e-10)[0]
    assert_allclose(model.predict(frame), dummies @ coef, atol=1e-9)
    assert model.n_samples_seen_ == len(frame)


def fed(model, frame, size):
    for start in range(0, len(frame), size):
        model.partial_fit(frame[start : start + size], "y", "w")
    return model


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("size", [2, 70])
def test_a_stream_of_new_levels_equals_least_squares_on_dummies(size, as_text):
    frame = workers(as_text=as_text)
    model = fed(Regressor(categorical=EFFECTS), frame, size)
    names = [name[7:-1] for name in model.coef_names_ if name.startswith("worker")]
    assert names == [str(worker) for worker in sorted(set(frame.worker))[1:]]
    assert_least_squares(model, frame)


@pytest.mark.parametrize("offset", [None, 10**9, 2**55])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_short_and_long_batches_of_every_kind_keep_every_digit(offset, missing, rng):
    """Short ones wait as rows, unless x has more digits than a float."""
    a, b, x, noise = (rng.integers(top, size=3000) for top in (25, 12, 1000, 50))
    frame = pd.DataFrame({"a": a, "x": x, "b": b} if offset else {"a": a, "b": b})
    y, weights = 1e3 * a + b * b + x + noise, np.ones(3000)
    model = Regressor(categorical=["a", "b"], missing=missing)
    edges = np.r_[0:1000:10, 1500:3001:3]
    for turn, rows in enumerate(map(slice, edges, edges[1:])):
        batch = frame[rows].assign(x=x[rows] + offset) if offset else frame[rows]
        if turn % 3:
            weights[rows] = rng.choice([0, 1, 4.0 ** (turn % 7)], len(batch))
        if missing == "drop" and turn % 5 == 0:
            batch, weights[rows.start] = batch.assign(a=[np.nan, *batch.a[1:]]), 0
        model.partial_fit(batch, y[rows], weights[rows] if turn % 3 else None)
    dummies = pd.get_dummies(frame, columns=["a", "b"], drop_first=True, dtype=int)
    coef, intercept = exact_fit(dummies.to_numpy(), y, weights)
    found = dict(zip(model.coef_names_, model.coef_, strict=True))
    names = [name.replace("_", "[") + "]" * ("_" in name) for name in dummies]
    assert_allclose([found[name] for name in names], coef, rtol=1e-14, atol=1e-13)
    assert model.intercept_ == pytest.approx(intercept - (offset or 0) * coef[0], rel=1e-14)
    assert model.n_samples_seen_ == np.count_nonzero(weights)


@pytest.mark.parametrize("size", [500, 5000])
def test_levels_keep_their_rows_through_several_sums_and_reads(size, rng):
    ids = rng.integers(30_000, size=200_000)
    ids[100_000:120_000] %= 100
    frame = pd.DataFrame({"id": ids, "y": rng.normal(size=len(ids))})
    model = Regressor(categorical=["id"], fit_intercept=False)
    for end in range(size, len(frame) + 1, size):
        model.partial_fit(frame[end - size : end], "y")
        if end in (5000, 10_000, len(frame)):
            means = frame[:end].groupby("id").y.mean()
            assert list(model.coef_names_) == [f"id[{level}]" for level in means.index]
            assert_allclose(model.coef_, means, rtol=0, atol=1e-14)


def test_copies_of_one_stream_go_their_own_ways():
    frame = workers()
    first = fed(Regressor(categorical=EFFECTS), frame[:600], 50)
    second = copy.copy(first)
    fed(first, frame[600:900], 50)
    fed(second, frame[800:], 50)
    assert_least_squares(first, frame[:900])
    assert_least_squares(second, pd.concat([frame[:600], frame[800:]]))


def test_a_stream_goes_on_after_a_read_a_pickle_and_a_merge():
    frame = workers()
    model = fed(Regressor(categorical=EFFECTS), frame[:600], 50)
    assert_least_squares(model, frame[:600])
    model = pickle.loads(pickle.dumps(fed(model, frame[600:800], 50)))
    other = fed(Regressor(categorical=EFFECTS), frame[900:1100], 50)
    model = fed(model, frame[800:900], 50).merge(other)
    assert_least_squares(fed(model, frame[1100:], 50), frame)


def test_a_refused_batch_leaves_none_of_its_levels():
    frame = workers()
    model = fed(Regressor(categorical=EFFECTS), frame[:600], 50)
    with pytest.raises(ValueError, match="inf"):
        model.partial_fit(frame[600:].assign(x=np.inf), "y", "w")
    assert_least_squares(fed(model, frame[600:800], 50), frame[:800])


def test_the_batch_that_brings_too_many_levels_is_the_one_refused():
    model = Regressor(categorical=[0], solver="gd")
    for ids in np.array_split(np.arange(COLUMN_LIMIT), 20):
        model.partial_fit(np.append(ids, 0), np.append(ids, 0))
    with pytest.raises(ValueError, match=f"has {COLUMN_LIMIT + 1} levels"):
        model.partial_fit([0, COLUMN_LIMIT], [1, 2])


def test_the_batch_that_makes_most_levels_numerals_is_the_one_refused():
    model = Regressor()
    for labels in (list("abcdef"), list("123"), list("3456")):
        model.partial_fit({"g": labels}, range(len(labels)))
    with pytest.raises(ValueError, match="numbers as text"):
        model.partial_fit({"g": ["a", "7"]}, [1, 2])


DECLARED = [f"shop {number}" for number in range(1000, 0, -1)]


def declaring(library, labels):
    column = pd.Categorical(labels, DECLARED, ordered=library != "unordered arrow")
    if library == "polars":
        return pl.DataFrame({"g": pl.Series(labels, dtype=pl.Enum(DECLARED))})
    return pd.DataFrame({"g": column}) if library == "pandas" else pa.table({"g": pa.array(column)})


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "unordered arrow"])
def test_a_few_rows_of_many_declared_levels_keep_their_levels_and_their_order(library):
    model = Regressor(fit_intercept=False, missing="drop")
    for numbers in ([5, 900, 5], [70, None], [900, 8]):
        labels = [number and f"shop {number}" for number in numbers]
        model.partial_fit(declaring(library, labels), [number or 0 for number in numbers])
    assert_allclose(model.coef_, [5, 70, 8, 900] if "unordered" in library else [900, 70, 8, 5])
    assert_allclose(model.predict(declaring(library, ["shop 8", None, "shop 70"])), [8, np.nan, 70])
    with pytest.raises(ValueError, match="shop 6"):
        model.predict(declaring(library, ["shop 6"]))
