"""Inside scikit-learn's meta-estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import RFECV, SelectFromModel, SequentialFeatureSelector
from sklearn.linear_model import Lasso, LinearRegression, RANSACRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor, RegressorChain
from sklearn.utils.metadata_routing import UNCHANGED

from gradfit import Regressor

X, Y = load_diabetes(return_X_y=True)
WRAPPERS = {
    "RANSAC": lambda model: RANSACRegressor(model, min_samples=50, random_state=0),
    "bagging": lambda model: BaggingRegressor(model, random_state=0),
    "boosting": lambda model: AdaBoostRegressor(model, n_estimators=3, random_state=0),
    "stacking": lambda model: StackingRegressor([("a", model), ("b", Ridge())], model),
    "voting": lambda model: VotingRegressor([("a", model), ("b", Ridge())]),
    "log target": lambda model: TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
    "elimination": RFECV,
    "search": lambda model: GridSearchCV(model, {"fit_intercept": [True, False]}),
}


def test_it_is_a_regressor():
    assert is_regressor(Regressor())


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_gives_what_it_gives_round_a_peer(wrapper):
    # Wrappers draw a seed for a model that takes one, so the peer must take one too.
    ours, theirs = (WRAPPERS[wrapper](m).fit(X, Y) for m in (Regressor(), Ridge(0)))
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X), rtol=1e-9)


@pytest.mark.parametrize("wrapper", [MultiOutputRegressor, RegressorChain])
def test_a_wrapper_for_several_targets_works(wrapper):
    both = np.c_[Y, np.log(Y)]
    ours, theirs = (wrapper(m).fit(X, both) for m in (Regressor(), LinearRegression()))
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-9)


@pytest.mark.parametrize(
    ("selector", "ours", "theirs"),
    [
        (SelectFromModel, Regressor(alpha=0.1, l1_ratio=1), Lasso(0.1)),
        (SelectFromModel, Regressor(alpha=1 / len(X)), Ridge()),
        (SelectFromModel, Regressor(l1_ratio=1), LinearRegression()),
        (SequentialFeatureSelector, Regressor(), LinearRegression()),
    ],
)
def test_a_selector_keeps_the_same_columns(selector, ours, theirs):
    kept = (selector(model).fit(X, Y).get_support().tolist() for model in (ours, theirs))
    assert next(kept) == next(kept)


def test_a_selector_lets_gaps_through_to_a_model_that_drops_them():
    holed = np.where(np.arange(len(X))[:, None] == 0, np.nan, X)
    selector = SelectFromModel(Regressor(missing="drop")).fit(holed, Y)
    assert np.isnan(selector.transform(holed)[0]).all()


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_seeds_a_fit_and_is_saved_with_its_state(generator):
    settings = {"solver": "sgd", "max_iter": 2, "tol": None}
    one, twin = (Regressor(**settings, random_state=generator(0)).fit(X, Y) for _ in range(2))
    assert np.array_equal(one.coef_, twin.coef_)
    restored = pickle.loads(pickle.dumps(one))
    assert np.array_equal(restored.fit(X, Y).coef_, one.fit(X, Y).coef_)
    assert not np.array_equal(one.coef_, twin.coef_)


FIRMS = np.array([f"firm {7 * i % 23}" for i in range(len(X))])


def test_a_search_routes_the_groups_to_a_candidate_that_chooses_alpha():
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(Regressor(), {"alpha": ["cv"]}, cv=2).fit(X, Y, groups=FIRMS)
    grouped = Regressor(alpha="cv").fit(X, Y, groups=FIRMS)
    assert_allclose(search.best_estimator_.path_.mse, grouped.path_.mse)
    assert grouped.path_.mse[0, 0] != Regressor(alpha="cv").fit(X, Y).path_.mse[0, 0]


def test_an_unchanged_request_stays_as_it_was():
    with config_context(enable_metadata_routing=True):
        model = Regressor().set_fit_request(sample_weight=True)
        routing = model.set_fit_request(sample_weight=UNCHANGED).get_metadata_routing()
        assert routing.fit.requests["sample_weight"] is True
        with pytest.raises(ValueError, match="sample_weight"):
            model.set_fit_request(sample_weight="not a name")
