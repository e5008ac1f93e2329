"""`merge` equals a fit on the rows of both models."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitting import assert_same_fit, batches, noisy, noisy_frame
from gradfit import Regressor
from reference import exact_fit


@pytest.mark.parametrize("targets", [None, 2])
def test_every_order_and_grouping_equals_one_fit(targets):
    X, y, weights = noisy(targets=targets)
    whole = Regressor().fit(X, y, weights)
    parts = [Regressor().fit(*batch) for batch in batches(60, X, y, weights)]
    for a, b, c, d in itertools.permutations(parts):
        assert_same_fit(a.merge(b).merge(c).merge(d), whole, rtol=1e-13)
        assert_same_fit(a.merge(b).merge(c.merge(d)), whole, rtol=1e-13)


@pytest.mark.parametrize(("offset", "weight"), [(1e9, 1), (0, 1e30), (1e6, 1e-12)])
def test_parts_far_apart_in_place_or_weight_merge_exactly(offset, weight):
    X, y, weights = noisy(40)
    X[20:] += offset
    weights[20:] *= weight
    near, far = (Regressor().partial_fit(*batch) for batch in batches(20, X, y, weights))
    for model in (near.merge(far), far.merge(near)):
        assert_allclose(model.coef_, exact_fit(X, y, weights)[0], rtol=1e-10)


def test_merging_gives_a_new_model_that_shares_nothing():
    a, b, empty = Regressor().fit(*noisy()), Regressor().fit(*noisy(seed=1)), Regressor()
    before = pickle.dumps([a, b, empty])
    for model in (a.merge(b), a.merge(empty), empty.merge(b)):
        model.partial_fit(*noisy(seed=2))
    assert pickle.dumps([a, b, empty]) == before


def test_a_model_merged_with_itself_counts_its_rows_twice():
    X, y, _ = noisy()
    model = Regressor().fit(X, y)
    assert_same_fit(model.merge(model), Regressor().fit(np.vstack([X, X]), np.tile(y, 2)))


def test_a_model_with_no_rows_adds_nothing():
    model = Regressor().fit(noisy_frame(), "y")
    for both in (model.merge(Regressor()), Regressor().merge(model)):
        assert_same_fit(both, model)
        assert list(both.feature_names_in_) == ["a", "b", "c"]


@pytest.mark.parametrize("y", ["y", ["y", "b"]])
def test_columns_are_matched_by_name_and_keep_the_first_order(y):
    frame = noisy_frame()
    first = Regressor().fit(frame[:80], y)
    second = Regressor().fit(frame[80:][["c", "y", "a", "b"]], y[::-1])
    assert_same_fit(first.merge(second), Regressor().fit(frame, y))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda frame: frame.rename(columns={"b": "beds"}), "beds"),
        (lambda frame: frame.drop(columns="c"), r"\bc\b"),
        (lambda frame: frame.assign(extra=np.cos(frame.a)), "extra"),
    ],
)
def test_different_columns_are_refused_by_name(change, named):
    frame = noisy_frame()
    with pytest.raises(ValueError, match=named):
        Regressor().fit(frame, "y").merge(Regressor().fit(change(frame), "y"))


@pytest.mark.parametrize(("shape", "named"), [({"columns": 5}, "4.*5|5.*4"), ({"targets": 2}, "2")])
def test_different_shapes_are_refused_with_their_counts(shape, named):
    with pytest.raises(ValueError, match=named):
        Regressor().fit(*noisy()).merge(Regressor().fit(*noisy(**shape)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 0.1),
        ("alpha", np.array([0, 0, 0, 1.0])),
        ("fit_intercept", False),
        ("positive", True),
        ("solver", "gd"),
        ("missing", "drop"),
    ],
)
def test_different_settings_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        Regressor().fit(*noisy()).merge(Regressor(**{name: value}).fit(*noisy()))


def test_a_merged_model_is_fitted_with_the_settings_that_it_shows():
    X, y, _ = noisy()
    a, b = (Regressor().fit(*batch).set_params(alpha=5.0) for batch in batches(100, X, y))
    assert_same_fit(a.merge(b), Regressor(alpha=5.0).fit(X, y))


def test_settings_that_cannot_change_the_answer_may_differ():
    a = Regressor(alpha=[1, 2, 3, 4], n_jobs=1).fit(*noisy())
    b = Regressor(alpha=np.arange(1.0, 5), n_jobs=2, verbose=0).fit(*noisy())
    assert_allclose(a.merge(b).coef_, a.coef_)


def test_only_a_regressor_can_be_merged():
    with pytest.raises(TypeError, match="Regressor"):
        Regressor().fit(*noisy()).merge([1, 2])
