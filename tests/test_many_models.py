"""Groups and windows with categories, and with settings that need the general solver."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet

from checks import raises_naming
from fitting import noisy
from gradfit import ConvergenceWarning, RankWarning, Regressor

SETTINGS = [
    {},
    {"fit_intercept": False},
    {"alpha": 0.1, "standardize": True},
    {"alpha": 0.1, "fit_intercept": False},
    {"alpha": [0.3, 0, 0, 0.2]},
    {"alpha": [0.3, 0.2, 0, 0], "fit_intercept": False},
    {"alpha": 0.05, "l1_ratio": 0.5, "standardize": True},
    {"alpha": [0.2, 0, 0.2, 0], "l1_ratio": 1},
    {"positive": True},
    {"solver": "momentum", "tol": 1e-12},
    {"solver": "gd", "tol": 1e-12, "fit_intercept": False},
]
quietly = pytest.mark.filterwarnings("ignore:.*no row at a baseline:gradfit.RankWarning")


def panel(rows, levels=6, seed=0):
    """As time passes, the levels of `g` come and go, and so each part lacks some."""
    rng = np.random.default_rng(seed)
    g = (np.arange(rows) * levels // rows + rng.integers(max(levels // 2, 3), size=rows)) % levels
    h = rng.integers(3, size=rows)
    x, z = rng.normal(size=(2, rows))
    y = 5 + 2 * x - z + np.cos(g) + h + rng.normal(size=rows)
    X = pd.DataFrame({"x": x, "g": [f"g{k:04}" for k in g], "z": 3 * z + 1, "h": h})
    return X.astype({"h": "category"}), y, rng.uniform(0.5, 2, rows)


def assert_own_fit(fits, index, X, y, weights, settings, has_level_errors=True):
    """What is measured from a baseline that the rows lack is NaN, as are the levels they lack."""
    model = Regressor(**settings).fit(X, y, weights)
    own = model.summary()
    expected = pd.DataFrame({"coef": own.coef, "std_err": own.std_err}, own.names)
    if len(expected) < len(model.coef_):
        expected = expected.reindex(["intercept", *model.coef_names_])
        expected.iloc[1:, 0] = model.coef_
    names = ["intercept"] * model.fit_intercept + fits.names
    expected = expected.reindex(names)
    if any(name in fits.names for name in own.baselines):
        constant = "intercept" if model.fit_intercept else "g[" if "g[" in names[1] else "h["
        for start in (constant, *(name[:2] for name in own.baselines if name in fits.names)):
            expected[expected.index.str.startswith(start)] = np.nan
    if not has_level_errors:
        expected.loc[expected.index.str.startswith("g["), "std_err"] = np.nan
    coef = [fits.intercept[index]] * model.fit_intercept + list(fits.coef[index])
    assert_allclose(coef, expected.coef, rtol=1e-7, atol=1e-9)
    assert_allclose(fits.std_err[index], expected.std_err, rtol=1e-8)
    assert_allclose(fits.r2[index], own.r2, rtol=1e-8)
    assert fits.n_samples[index] == len(y)
    return model


@quietly
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("rows", [360, 18_000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_group_is_a_fit_of_its_own_rows(settings, rows, is_weighted):
    X, y, weights = panel(rows)
    weights = weights if is_weighted else None
    by = np.arange(rows) * 6 // rows
    fits = Regressor(**settings, unseen="mean").fit_groups(X, y, by, weights)
    assert fits.names == list(Regressor(**settings).fit(X, y).coef_names_)
    fits = pickle.loads(pickle.dumps(fits))
    for key in range(6):
        own = by == key
        model = assert_own_fit(
            fits, key, X[own], y[own], weights[own] if is_weighted else None, settings
        )
        new = X[::7].copy()
        new.iloc[0, 1] = "new"
        expected = model.set_params(unseen="mean").predict(new)
        assert_allclose(fits.predict(new, [key] * len(new)), expected, rtol=1e-7, atol=1e-8)


@quietly
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("window", [60, None])
def test_each_window_is_a_fit_of_its_own_rows_and_predicts_the_next(settings, window):
    X, y, weights = panel(130)
    fits = Regressor(**settings, unseen="mean").fit_rolling(X, y, window, weights, min_rows=60)
    assert np.isnan(fits.coef[:59]).all()
    assert np.isnan(fits.predicted[:60]).all()
    for end in range(60, 131):
        own = slice(end - window if window else 0, end)
        model = assert_own_fit(fits, end - 1, X[own], y[own], weights[own], settings)
        expected = model.set_params(unseen="mean").predict(X[end - 1 : end + 1])[1:]
        assert_allclose(fits.predicted[end : end + 1], expected, rtol=1e-7)
    assert_array_equal(fits.residual, y - fits.predicted)


@quietly
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.01}, {"positive": True}], ids=str)
@pytest.mark.parametrize(("levels", "rows"), [(300, 6000), (5000, 60_000)])
def test_groups_take_many_levels(settings, levels, rows):
    X, y, _ = panel(rows, levels)
    by = np.arange(rows) * 3 // rows
    fits = Regressor(**settings).fit_groups(X, y, by)
    for key in range(3):
        own = by == key
        model = assert_own_fit(fits, key, X[own], y[own], None, settings, has_level_errors=False)
        assert_allclose(fits.predict(X[own], by[own]), model.predict(X[own]), rtol=1e-8, atol=1e-9)


@quietly
@pytest.mark.parametrize(("window", "rows"), [(900, 930), (None, 5000)], ids=["passes", "sums"])
def test_windows_take_many_levels(window, rows):
    X, y, _ = panel(rows, 160)
    fits = Regressor().fit_rolling(X, y, window, min_rows=rows - 30)
    for end in range(rows - 30, rows + 1):
        own = slice(end - window if window else 0, end)
        assert_own_fit(fits, end - 1, X[own], y[own], None, {}, has_level_errors=False)


def test_levels_have_the_estimates_of_statsmodels():
    X, y, weights = panel(400)
    X.loc[::9, "g"] = "g0000"
    by = np.arange(400) // 50
    table = Regressor().fit_groups(X, y, by, weights).to_frame()
    assert table.isna().any(axis=1).all()
    for key, rows in X.assign(y=y, w=weights).groupby(by):
        peer = smf.wls("y ~ x + g + z + h", rows, weights=rows.w).fit()
        expected = pd.concat([peer.params, peer.bse.add_suffix("_std_err")])
        expected.index = expected.index.str.replace("T.", "").str.lower()
        assert_allclose(table.loc[key].iloc[:-2], expected.reindex(table.columns[:-2]), rtol=1e-9)
        assert_allclose(table.r2[key], peer.rsquared)


def test_kinks_have_the_answers_of_their_peers():
    X, y, _ = noisy(90, 4)
    lasso = Regressor(alpha=0.4, l1_ratio=0.8).fit_rolling(X, y, 30)
    bounded = Regressor(positive=True, fit_intercept=False).fit_rolling(X, y, 30)
    for end in range(30, 91):
        rows = slice(end - 30, end)
        peer = ElasticNet(0.4, l1_ratio=0.8, tol=1e-14).fit(X[rows], y[rows])
        assert_allclose(lasso.coef[end - 1], peer.coef_, atol=1e-10)
        assert_allclose(lasso.r2[end - 1], peer.score(X[rows], y[rows]))
        assert_allclose(bounded.coef[end - 1], nnls(X[rows], y[rows])[0], atol=1e-10)
    assert (lasso.coef == 0).any()
    assert (bounded.coef == 0).any()


SHOPS = pd.DataFrame(
    {
        "shop": [*"AAAAAABBBB"],
        "day": ["fri", "fri", "sat", "sat", "sun", "sun", "sat", "sat", "sun", "sun"],
        "price": [1, 2] * 5,
        "sold": [8, 6, 18, 16, 28, 26, 17, 14, 47, 44],
    }
)


@pytest.mark.parametrize("settings", [{}, {"solver": "momentum", "tol": 1e-13}], ids=str)
def test_a_group_without_the_baseline_keeps_its_slopes_and_predictions(settings):
    with pytest.warns(RankWarning, match=r"1 of the 2 groups.*day\[fri\].*'B'.*pd.Categorical"):
        fits = Regressor(**settings).fit_groups(SHOPS, "sold", "shop")
    assert fits.names == ["day[sat]", "day[sun]", "price"]
    assert_allclose(fits.coef, [[10, 20, -2], [np.nan, np.nan, -3]])
    assert_allclose(fits.intercept, [10, np.nan])
    assert_allclose(fits.predict(SHOPS), SHOPS.sold)
    declared = SHOPS.assign(day=pd.Categorical(SHOPS.day, ["sat", "fri", "sun"]))
    fits = Regressor(**settings).fit_groups(declared, "sold", "shop")
    assert_allclose(fits.coef, [[-10, 10, -2], [np.nan, 30, -3]])
    assert np.isfinite(Regressor(alpha=0.1).fit_groups(SHOPS, "sold", "shop").intercept).all()


@quietly
@pytest.mark.parametrize("day", ["fri", "mon"])
def test_a_level_that_a_group_lacks_follows_unseen(day):
    def predict(**settings):
        return Regressor(**settings).fit_groups(SHOPS, "sold", "shop").predict(new)

    new = [{"shop": "A", "day": "sat", "price": 1}, {"shop": "B", "day": day, "price": 1}]
    with raises_naming("day", day, "row 1", "'B'", "unseen"):
        predict()
    assert_allclose(predict(unseen="nan"), [18, np.nan])
    assert_allclose(predict(unseen="mean"), [18, 32])
    new[1]["day"] = None
    with raises_naming("missing", "row 1", "day"):
        predict(unseen="mean")
    assert_allclose(predict(unseen="mean", missing="drop"), [18, np.nan])


@pytest.mark.parametrize("settings", [{}, {"positive": True}], ids=str)
@pytest.mark.parametrize("levels", [4, 300, 3000])
def test_a_column_that_the_levels_absorb_is_nan_with_them(settings, levels):
    rng = np.random.default_rng(0)
    g, by = np.arange(8 * levels) // 8, np.arange(8 * levels) % 2
    x, z = rng.normal(size=(2, len(g)))
    X = pd.DataFrame({"x": x, "z": np.where(by, z, 1 + np.cos(g)), "g": pd.Categorical(g)})
    with pytest.warns(RankWarning, match="1 of the 2 groups.*identify"):
        fits = Regressor(**settings).fit_groups(X, 2 * X.x + 3 * X.z + np.sin(g), by)
    assert_allclose(fits.coef[0], [2, *[np.nan] * levels])
    assert np.isnan(fits.intercept[0])
    assert_allclose(fits.coef[1], [2, 3, *np.sin(np.arange(1, levels))], atol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"solver": "momentum", "tol": 1e-13}], ids=str)
@pytest.mark.parametrize("value", [0, 1, 2.5])
def test_a_constant_column_costs_no_degree_of_freedom(settings, value):
    X, y, _ = panel(80)
    X = X.assign(z=value, const=1)
    with pytest.warns(RankWarning, match="identify"):
        table = Regressor(**settings).fit_groups(X, y, [0] * 80).to_frame()
    peer = smf.ols("y ~ x + g + h", X.assign(y=y)).fit()
    assert table[["z", "z_std_err", "const"]].isna().all(axis=None)
    assert_allclose(table[["x", "x_std_err", "r2"]], [[peer.params.x, peer.bse.x, peer.rsquared]])
    assert_allclose(table.intercept, np.nan if value else peer.params.Intercept)


def test_a_window_waits_for_as_many_rows_as_its_levels_need():
    X = pd.DataFrame({"g": [*"abacbb"], "x": [1.0, 2, 4, 3, 7, 5]})
    y = 2 * X.x + X.g.map({"a": 1, "b": 4, "c": 9})
    fits = Regressor().fit_rolling(X, y, None)
    nan = np.nan
    assert_allclose(fits.coef, [[nan] * 3, [nan] * 3, [3, nan, 2], *[[3, 8, 2]] * 3])
    assert_allclose(fits.predicted, [nan, nan, nan, nan, 18, 14])


def test_categories_alone_gaps_and_several_targets_work():
    X = pd.DataFrame({"g": ["a", "b", None, "b", "a", "a", "c"]})
    y = np.array([[1, 3, 99, 5, 2, 4, 7]]).T * [1, -1]
    fits = Regressor(missing="drop").fit_groups(X, y, [0, 0, 0, 0, 1, 1, 1])
    assert_allclose(fits.coef[:, 0], [[3, np.nan], [np.nan, 4]])
    assert_allclose(fits.intercept, [[1, -1], [3, -3]])
    assert list(fits.n_samples) == [3, 3]
    fits = pickle.loads(pickle.dumps(Regressor().fit_groups(X[4:6], [2, 4], [0, 0])))
    assert fits.to_frame().intercept.tolist() == fits.predict(X[:1], [0]).tolist() == [3]


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_a_descent_takes_the_steps_of_fit_from_the_start_that_it_is_given():
    X, y, _ = panel(200)
    X, y, by = X[["x", "g"]], np.c_[y, -2 * y], np.arange(200) // 40
    start = np.arange(12.0).reshape(2, 6)
    settings = {"learning_rate": 0.1, "max_iter": 3, "tol": None}
    fits = Regressor(**settings, init=(start, [1, 2])).fit_groups(X, y, by)
    has = np.isfinite(fits.coef[0, 0])
    assert 1 < has.sum() < 6
    model = Regressor(**settings, init=(start[:, has], [1, 2])).fit(X[:40], y[:40])
    assert_allclose(fits.coef[0][:, has], model.coef_)
    assert_allclose(fits.r2[0].mean(), model.score(X[:40], y[:40]))
    assert np.isnan(fits.std_err).all()


def test_descents_that_fall_short_get_one_warning_and_a_diverging_rate_is_refused():
    X, y, _ = noisy(90, 3)
    with pytest.warns(ConvergenceWarning, match="61 of the 90 windows.*row 29.*max_iter") as caught:
        Regressor(solver="gd", max_iter=2).fit_rolling(X, y, 30)
    assert len(caught) == 1
    with raises_naming("learning_rate=50.0", "diverges", "others"):
        Regressor(learning_rate=50).fit_groups(X, y, np.arange(90) % 3)


@quietly
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.05, "l1_ratio": 0.5}], ids=str)
def test_threads_change_no_bit(settings):
    X, y, weights = panel(9000)
    one, three = (Regressor(**settings, n_jobs=n).fit_rolling(X, y, 100, weights) for n in (1, 3))
    assert_array_equal(one.to_frame(), three.to_frame())
    assert_array_equal(one.predicted, three.predicted)


def test_a_result_too_large_to_hold_is_refused():
    X = pd.DataFrame({"id": np.arange(60_000) % 10_000})
    with raises_naming("levels", "600000000", "by"):
        Regressor(categorical=["id"]).fit_rolling(X, np.ones(60_000), 50)
