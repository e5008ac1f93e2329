"""Groups and windows with categories, and with settings that need the general solver."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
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


@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"positive": True}], ids=str)
@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_dependent_columns_predict_the_rows_that_keep_their_dependence(settings, size):
    X, _, _ = noisy(40, 3)
    X = np.c_[X + 100, size * (X[:, 0] + 100 + 0.3 * (X[:, 1] + 100))]
    y = X[:, :3] @ [1, 2, 3]
    with pytest.warns(RankWarning):
        fits = Regressor(**settings).fit_groups(X[:30], y[:30], [0] * 30)
    fits = pickle.loads(pickle.dumps(fits))
    assert_allclose(fits.predict(X, [0] * 40), y)
    X[35:, 3] += size * 1e-3
    assert np.isnan(fits.predict(X[35:], [0] * 5)).all()
    with pytest.warns(RankWarning):
        fits = Regressor(**settings).fit_rolling(X[:36], y[:36], 20)
    assert_allclose(fits.predicted[20:], [*y[20:35], np.nan])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("workers", [8, 400, 4000])
def test_effects_that_no_row_links_need_no_warning_and_predict_within_their_sets(
    workers, fit_intercept
):
    worker = np.arange(workers).repeat(4)
    firm, x = worker // 4 * 2 + np.arange(len(worker)) % 2, np.sin(np.arange(len(worker)) ** 2.0)
    frame = pd.DataFrame({"w": worker, "f": firm, "x": x, "y": 2 * x + np.cos(worker) + firm % 7})
    by = worker * 2 // workers * (workers > 8)
    fits = Regressor("y ~ x | w + f", fit_intercept=fit_intercept).fit_groups(frame, by=by)
    assert_allclose(fits.coef[:, 0], 2)
    assert_allclose(fits.predict(frame, by), frame.y, atol=1e-9)
    assert np.isnan(fits.predict({"w": 0, "f": 2, "x": 0}, [0]))


FORMULAS = ["1", "x + I(z**2)", "x*g + abs(z)", "x:g", "g*h", "x:h + g - 1", "z + x:g:h"]


def peer_of(formula, rows, weights):
    """Least squares on formulaic's matrix of these rows alone."""
    y, X = formulaic.model_matrix(formula, rows)
    return X.model_spec, sm.WLS(y, X, weights).fit()


def assert_peer(fits, index, peer):
    """Whatever is not NaN is the peer's. Return whether that is all that the peer has."""
    table = fits.to_frame().iloc[index]
    expected = pd.concat([peer.params, peer.bse.add_suffix("_std_err")])
    expected.index = expected.index.str.replace("T.", "").str.replace("Intercept", "intercept")
    known = table.iloc[:-2].dropna()
    assert_allclose(known, expected[known.index], rtol=1e-7, atol=1e-10)
    assert_allclose(table.r2, peer.rsquared, atol=1e-9)
    return len(known) == len(expected)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("rows", [1200, 30_000])
def test_groups_take_a_formula(formula, rows):
    X, y, weights = panel(rows)
    frame = X.assign(h=X.h.astype(str).radd("h"), y=np.exp(y), w=weights, k=X.index * 6 // rows)
    fits = Regressor(f"log(y) ~ {formula}").fit_groups(frame, by="k", sample_weight="w")
    fits, whole = pickle.loads(pickle.dumps(fits)), []
    for key, own in frame.groupby("k"):
        _, peer = peer_of(f"log(y) ~ {formula}", own, own.w)
        whole.append(assert_peer(fits, key, peer))
        assert_allclose(fits.predict(own.drop(columns="y")), peer.fittedvalues, atol=1e-8)
    assert whole[0]


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("formula", FORMULAS[:4])
def test_windows_take_a_formula(formula):
    X, y, _ = panel(150)
    frame = X.assign(y=np.exp(y), day=pd.date_range("2024", periods=150))
    fits = Regressor(f"log(y) ~ {formula}").fit_rolling(frame, window="80d", on="day", min_rows=80)
    for end in range(80, 150):
        own = frame[end - 80 : end]
        if own.g.value_counts().min() < 2:
            continue
        spec, peer = peer_of(f"log(y) ~ {formula}", own, 1.0)
        assert_peer(fits, end - 1, peer)
        expected = np.nan
        if "g" not in formula or frame.g[end] in set(own.g):
            expected = (spec.get_model_matrix(frame[end : end + 1]) @ peer.params).item()
        assert_allclose([fits.predicted[end], fits.residual[end]], [expected, y[end] - expected])


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"alpha": [0.1, 0, 0.2], "l1_ratio": 1}])
def test_an_interaction_with_a_level_that_a_group_lacks_is_nan_without_a_warning(settings):
    X, y, _ = panel(300)
    frame = X.assign(y=y, g=np.where(X.index % 4, X.g, "g0000"), k=X.index // 100)
    fits = Regressor("y ~ x*g", **settings).fit_groups(frame, by="k")
    assert np.isnan(fits.coef).any()
    for key, own in frame.groupby("k"):
        model = Regressor("y ~ x*g", **settings).fit(own)
        expected = pd.Series(model.coef_, model.coef_names_).reindex(fits.names)
        assert_allclose(fits.coef[key], expected, atol=1e-9)


def test_a_formula_leaves_out_the_keys_and_says_what_is_wrong():
    sold = SHOPS.drop(columns="day")
    assert Regressor("sold ~ .").fit_groups(sold, by="shop").names == ["price"]
    assert Regressor("~ log(price)").fit_groups(sold, "sold", "shop").names == ["log(price)"]
    fits = Regressor("sold + log(sold) ~ price").fit_rolling(sold, window=4)
    assert fits.coef.shape == (10, 2, 1)
    assert fits.predicted.shape == (10, 2)
    with raises_naming("window=60"):
        Regressor("sold ~ price").fit_rolling(sold, 4)
    with raises_naming("log(price - 1)", "row 0"):
        Regressor("sold ~ log(price - 1)").fit_groups(sold, by="shop")


def with_gaps(rows):
    """The means drift, and the first third of the rows have no gap."""
    X, y, weights = panel(rows)
    X = X.assign(
        x=X.x + 9 * X.index / rows, z=abs(X.z), h=X.h.astype(str).radd("h"), y=y, w=weights
    )
    X = X.drop(columns="g")
    is_gap = np.random.default_rng(1).random((3, rows)) < 0.2 * (X.index >= rows // 3)
    return X.assign(x=X.x.mask(is_gap[0]), z=X.z.mask(is_gap[1]), h=X.h.mask(is_gap[2]))


def test_each_group_fills_its_gaps_with_its_own_means():
    frame = with_gaps(600).assign(k=np.arange(600) // 200)
    table = Regressor(missing="fill").fit_groups(frame.drop(columns="h"), "y", "k", "w").to_frame()
    assert table.iloc[0][["x[missing]", "z[missing]"]].isna().all()
    for key, own in frame[200:].groupby("k"):
        design = {"intercept": 1.0}
        for name in "xz":
            seen = own.dropna(subset=name)
            design[name] = own[name].fillna(np.average(seen[name], weights=seen.w))
            design[f"{name}[missing]"] = own[name].isna() * 1.0
        peer = sm.WLS(own.y, pd.DataFrame(design), own.w).fit()
        assert_allclose(table.loc[key], [*peer.params, *peer.bse, peer.rsquared, 200], rtol=1e-9)


@pytest.mark.parametrize("formula", [None, "y ~ x*z + log(z) + h", "y ~ x + z | h"])
@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"alpha": 0.1, "l1_ratio": 0.5, "standardize": True}]
)
def test_fits_that_fill_gaps_predict_as_their_own_models(formula, settings):
    def own_model(rows):
        return Regressor(formula, missing="fill", **settings).fit(rows, y, "w")

    y = None if formula else "y"
    model = Regressor(formula, missing="fill", **settings)
    for rows in (600, 18_000):
        frame, by = with_gaps(rows), np.arange(rows) * 3 // rows
        fits = pickle.loads(pickle.dumps(model.fit_groups(frame, y, by, "w")))
        for key in range(3):
            own = own_model(frame[by == key])
            expected = pd.Series(own.coef_, own.coef_names_).reindex(fits.names)
            assert_allclose(fits.coef[key], expected, rtol=1e-7, atol=1e-9)
            assert_allclose(fits.predict(frame[-99:], [key] * 99), own.predict(frame[-99:]), 1e-7)
    frame = with_gaps(600)[300:]
    fits = model.fit_rolling(frame, y, 270, "w")
    for end in range(270, 300):
        expected = own_model(frame[end - 270 : end]).predict(frame[end : end + 1])
        assert_allclose(fits.predicted[end], expected, rtol=1e-7)
