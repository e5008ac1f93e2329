"""`positive` bounds numbers, and never levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from gradfit import Regressor


@pytest.mark.parametrize("high", ["high", "peak"])
def test_the_spelling_of_a_level_decides_nothing(high):
    X = pd.DataFrame({"tv": range(1, 7), "season": [high] * 3 + ["low"] * 3})
    model = Regressor(positive=True).fit(X, [102, 104, 106, 58, 60, 62])
    assert_allclose(model.coef_, [2, -50 if high == "high" else 50])


def shops(levels, seed):
    rng = np.random.default_rng(seed)
    shop = rng.permutation(np.arange(12 * levels) % levels)
    X = pd.DataFrame(rng.normal(size=(len(shop), 4)), columns=list("abcd")).assign(shop=shop)
    y = X.a - X.b + 3 * np.cos(shop) + rng.normal(size=len(shop))
    return X, y


@pytest.mark.parametrize("levels", [4, 130])
@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("seed", range(3))
def test_the_fit_is_that_of_a_bounded_solver(levels, alpha, seed):
    X, y = shops(levels, seed)
    dummies = pd.get_dummies(X.shop, drop_first=not alpha)
    design = np.c_[np.ones(len(X)), X[list("abcd")], dummies].astype(float)
    width = design.shape[1]
    ridge = np.sqrt(alpha * len(X)) * np.eye(width)[1:]
    lower = np.where(np.isin(np.arange(width), [1, 2, 3, 4]), 0, -np.inf)
    peer = lsq_linear(np.r_[design, ridge], np.r_[y, [0] * (width - 1)], (lower, np.inf), "bvls")
    model = Regressor(positive=True, alpha=alpha, categorical=["shop"]).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], peer.x, atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "gd"},
        {"solver": "momentum", "init": -1.0},
        {"loss": "huber"},
        {"alpha": 0.01, "l1_ratio": 1},
        {"alpha": "cv"},
        {"alpha": "cv", "l1_ratio": 1},
    ],
)
def test_every_method_leaves_the_levels_free(settings):
    X, y = shops(5, 0)
    model = Regressor(positive=True, categorical=["shop"], **settings)
    predicted = model.fit(X, y).predict(X)
    assert model.coef_[:4].min() == 0
    assert model.coef_[4:].min() < -1
    renamed = X.assign(shop=-X.shop)
    assert_allclose(model.fit(renamed, y).predict(renamed), predicted, atol=1e-6)
