"""A good scikit-learn citizen that does not depend on scikit-learn."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from checks import assert_exact, raises_naming
from gradfit import Regressor
from gradfit._inputs.versions import is_older
from problems import ordinary
from reference import HOURS, SCORES, R, U


@pytest.mark.skipif(is_older("sklearn", "1.6"), reason="its checks stop at the first failure")
@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.filterwarnings("ignore:Estimator Regressor does not inherit")
def test_check_estimator_objects_only_to_accepting_a_flat_x():
    results = check_estimator(Regressor(), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert list(failed) == ["check_fit1d"], failed
    assert len(results) > 50


def test_clone_keeps_the_settings_and_drops_the_fit():
    model = Regressor(solver="momentum", init=([1.0], 2.0)).fit(HOURS, SCORES)
    check_is_fitted(model)
    fresh = clone(model)
    assert is_regressor(fresh)
    assert fresh.get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        check_is_fitted(fresh)
    with pytest.raises(NotFittedError):
        fresh.predict(HOURS)


def test_set_params_refuses_an_unknown_name():
    with raises_naming("rate"):
        Regressor().set_params(rate=0.1)


def test_a_pipeline_passes_weights_by_step_name():
    pipeline = make_pipeline(PolynomialFeatures(3, include_bias=False), Regressor())
    pipeline.fit(R[:, None], U, regressor__sample_weight=1 + R)
    assert_exact(pipeline[-1], np.c_[R, R**2, R**3], U, 1 + R)
    assert "Regressor" in pipeline._repr_html_()


def test_a_parallel_grid_search_scores_as_linear_regression_does(rng):
    (X, y), weights = ordinary(rng), rng.uniform(0, 3, 200)
    ours, theirs = (
        GridSearchCV(model, {"fit_intercept": [True, False]}, n_jobs=n_jobs)
        .fit(X, y, sample_weight=weights)
        .cv_results_["mean_test_score"]
        for model, n_jobs in [(Regressor(), 2), (LinearRegression(), 1)]
    )
    assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("in_score", [True, False])
def test_metadata_routing_delivers_weights_where_requested(rng, in_score):
    (X, y), params = ordinary(rng), {"sample_weight": rng.uniform(0, 3, 200)}

    def scores(model):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=in_score)
        return cross_validate(model, X, y, params=params)["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        assert_allclose(scores(Regressor()), scores(LinearRegression()), rtol=1e-9)


def test_metadata_routing_reaches_into_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = clone(make_pipeline(Regressor().set_fit_request(sample_weight=True)))
        pipeline.fit(R[:, None], U, sample_weight=1 + R)
    assert_exact(pipeline[-1], R, U, 1 + R)


def test_metadata_routing_refuses_weights_that_nobody_requested():
    routing = sklearn.config_context(enable_metadata_routing=True)
    with routing, pytest.raises(UnsetMetadataPassedError):
        make_pipeline(Regressor()).fit(R[:, None], U, sample_weight=1 + R)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_predicts_the_same_bits(solver, duplicate):
    X, model = pd.DataFrame({"a": U, "b": R}), Regressor(solver=solver, random_state=0)
    assert duplicate(model).get_params() == model.get_params()
    twin = duplicate(model.fit(X, np.cos(R)))
    assert_array_equal(twin.predict(X[["b", "a"]]), model.predict(X))
    assert_array_equal(twin.loss_history_, model.loss_history_)


def test_importing_and_fitting_load_no_optional_package(run_python):
    loaded = run_python("""
        import sys
        import gradfit
        gradfit.Regressor().fit([1, 2, 3], [2, 4, 7]).score([1, 2], [2, 4])
        print(*sys.modules)
    """).split()
    optional = {"sklearn", "scipy", "pandas", "polars", "matplotlib", "dask", "narwhals", "tqdm"}
    assert "gradfit._core" in loaded
    assert set(loaded).isdisjoint(optional)


@pytest.mark.parametrize("kind", ["text", "numbers", "declared"])
def test_a_splitter_sees_the_groups_as_scikit_learn_would(rng, frame, kind):
    (X, y), ids = ordinary(rng), rng.permutation(200) % 20
    labels = 100 - 7 * ids if kind == "numbers" else np.array([f"firm {i}" for i in ids])
    column = pa.array(labels).dictionary_encode() if kind == "declared" else labels
    rows = frame(x=X[:, 0], z=X[:, 1], firm=column)
    splits = list(GroupKFold(4).split(X, y, labels))
    expected = Regressor(alpha="cv", cv=splits).fit(X[:, :2], y).path_.mse
    model = Regressor(alpha="cv", cv=GroupKFold(4))
    assert_allclose(model.fit(rows, y, groups="firm").path_.mse, expected)
    assert_allclose(model.fit(X[:, :2], y, groups=rows["firm"]).path_.mse, expected)


def test_a_splitter_never_sees_a_row_without_a_group(rng):
    (X, y), labels = ordinary(rng), [None, *(f"firm {i % 20}" for i in range(199))]
    model = Regressor(alpha="cv", cv=GroupKFold(4))
    with raises_naming("groups", "row 0"):
        model.fit(X, y, groups=labels)
    expected = model.fit(X[1:], y[1:], groups=labels[1:]).path_.mse
    assert_allclose(model.set_params(missing="drop").fit(X, y, groups=labels).path_.mse, expected)
