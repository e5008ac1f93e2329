"""Predictions and scores where levels are new, nested, or in sets that no row links."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fitting import quietly
from gradfit import RankWarning, Regressor

METHODS = [{}, {"loss": "huber"}, {"solver": "momentum"}, {"alpha": 1e-9}]


def towns(count):
    town = np.arange(3 * count) // 3
    frame = pd.DataFrame(
        {"town": [f"t{own}" for own in town], "state": np.where(town % 2, "b", "a")}
    )
    return frame, np.where(town % 2, 100.0, 10.0) + np.resize([-1, 1], count)[
        town // 2
    ] + np.resize([-1, 0, 1], len(town))


@pytest.mark.parametrize("count", [8, 200, 3000])
@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_a_new_town_gets_its_states_mean(count, settings):
    X, y = towns(count)
    model = quietly(lambda: Regressor(unseen="mean", categorical=["town"], **settings).fit(X, y))
    new = pd.DataFrame({"town": ["new", "new", "new", "t1"], "state": ["a", "b", "new", "new"]})
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(own.predict(new), [10, 100, 55, 99], atol=1e-3)
    assert_allclose(model.mse(new, [10, 100, 55, 99]), 0, atol=1e-6)


def test_the_mean_is_weighted_and_goes_to_the_nearest_known_level(rng):
    street = rng.integers(60, size=900)
    X = pd.DataFrame({"street": street, "town": street // 5, "state": street // 20})
    y, weights = np.sin(street) + street / 3 + rng.normal(size=900), rng.uniform(0.1, 3, 900)
    model = quietly(lambda: Regressor(unseen="mean", categorical=list(X)).fit(X, y, weights))
    new = pd.DataFrame({"street": -1, "town": [7, -1, -1], "state": [1, 1, -1]})
    inside = [X.town == 7, X.state == 1, X.state >= 0]
    assert_allclose(
        model.predict(new), [np.average(y[own], weights=weights[own]) for own in inside]
    )


def test_a_new_pair_of_known_partners_gets_their_two_effects():
    seller, buyer = np.divmod(np.repeat(np.arange(1, 20), 2), 5)
    X = pd.DataFrame({"pair": 5 * seller + buyer, "seller": seller, "buyer": buyer})
    y = 10.0 * seller + buyer**2 + 3
    model = quietly(lambda: Regressor(unseen="mean", categorical=list(X)).fit(X, y))
    assert_allclose(model.predict({"pair": 0, "seller": 0, "buyer": 0}), 3)


def islands(workers):
    worker = np.arange(4 * workers) // 4
    firm = 3 * (worker % 2) + np.arange(len(worker)) % 3
    X = pd.DataFrame({"x": np.cos(np.arange(len(worker))), "worker": worker, "firm": firm})
    return X, X.x + np.sin(worker) + firm**2


@pytest.mark.parametrize("workers", [10, 200, 2200])
@pytest.mark.parametrize("settings", METHODS[:3], ids=str)
def test_levels_that_no_row_links_have_no_prediction(workers, settings):
    X, y = islands(workers)
    model = quietly(lambda: Regressor(categorical=["worker", "firm"], **settings).fit(X, y))
    worker, firm = np.divmod(np.arange(24), 6)
    new = pd.DataFrame({"x": 0.0, "worker": worker, "firm": firm})
    expected = np.where(worker % 2 == firm // 3, np.sin(worker) + firm**2, np.nan)
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(own.predict(new), expected, atol=1e-4)
    assert np.isnan([model.score(new, np.arange(24)), model.mse(new, np.arange(24))]).all()


@pytest.mark.parametrize("workers", [10, 200, 2200])
def test_intervals_are_nan_for_the_same_rows(rng, workers):
    X, y = islands(workers)
    y += rng.normal(size=len(y))
    model = quietly(lambda: Regressor(categorical=["worker", "firm"]).fit(X, y))
    new = pd.DataFrame({"x": 0.0, "worker": [0, 0, 1, 1], "firm": [0, 3, 0, 3]})
    assert_array_equal(np.isnan(model.predict(new)), [False, True, True, False])
    assert_allclose(model.predict_interval(new).mean(axis=1), model.predict(new))


@pytest.mark.parametrize(("workers", "firms"), [(30, 12), (150, 12), (330, 120)])
@pytest.mark.parametrize("sets", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [*METHODS[:3], {"positive": True}, {"fit_intercept": False}, {"alpha": [1, 0, 0]}],
    ids=str,
)
def test_unlinked_sets_get_one_warning_whichever_are_eliminated(
    rng, workers, firms, sets, settings
):
    worker = np.arange(8 * workers) // 8
    firm = sets * rng.integers(firms // sets, size=len(worker)) + worker % sets
    X = pd.DataFrame({"x": rng.normal(size=len(worker)), "worker": worker, "firm": firm})
    y = X.x + rng.normal(size=len(X))
    model = Regressor(categorical=["worker", "firm"], **settings)
    expected = f"'worker', 'firm' fall into sets that no row links.* {sets - 1} of their.*set alpha"
    with pytest.warns(RankWarning, match=expected) as caught:
        model.fit(X, y)
    assert len(caught) == 1
    model.set_params(alpha=0.1).fit(X, y)
    assert np.isfinite(model.predict({"x": 0, "worker": 0, "firm": 1}))


@pytest.mark.parametrize("workers", [10, 200])
def test_unlinked_sets_hide_no_dependent_column(workers):
    X, y = islands(workers)
    with pytest.warns(RankWarning) as caught:
        Regressor(categorical=["worker", "firm"]).fit(X.assign(born=X.worker % 7), y)
    columns, levels = (str(own.message) for own in caught)
    assert "Drop 'born'" in columns
    assert "no row links" in levels


def test_a_penalty_gives_every_pair_of_levels_a_prediction():
    X, y = islands(10)
    model = Regressor(categorical=["worker", "firm"], alpha=0.1).fit(X, y)
    coef = dict(zip(model.coef_names_, model.coef_, strict=True))
    expected = model.intercept_ + coef["worker[0]"] + coef["firm[3]"]
    assert_allclose(model.predict({"x": 0, "worker": 0, "firm": 3}), expected)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_score_is_nan_if_a_row_that_counts_has_no_prediction(missing):
    X = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 7], "g": list("aabbab")})
    model = Regressor(unseen="nan", missing=missing).fit(X, 2 * X.x)
    new = X.assign(g=list("abcdef"))
    assert np.isnan([model.score(new, 2 * X.x), model.mse(new, 2 * X.x)]).all()
    assert_allclose(model.score(new, 2 * X.x, [1, 1, 0, 0, 0, 0]), 1)
    if missing == "drop":
        assert_allclose(model.score(new.assign(x=X.x[:2]), 2 * X.x), 1)
