"""Text and categorical columns fit as their dummies would."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from checks import assert_exact, parameters, raises_naming
from fitting import assert_same_fit, optimality_gap
from frames import dummies, shops
from gradfit import RankWarning, Regressor
from reference import data_path

FEATURES = ["x", "town", "z", "size"]


def test_penguins_match_r(frame):
    rows = pd.read_csv(data_path("tables/penguins.csv"))
    columns = ["species", "flipper_length_mm", "sex", "body_mass_g"]
    model = Regressor(missing="drop").fit(frame(**rows[columns]), "body_mass_g")
    table = model.summary()
    names = ["species[Chinstrap]", "species[Gentoo]", "flipper_length_mm", "sex[male]"]
    assert (table.names, list(model.coef_names_)) == (["intercept", *names], names)
    assert (list(model.feature_names_in_), model.n_features_in_) == (columns[:3], 3)
    assert_allclose(
        table.coef, [-365.8174498, -87.6344779, 836.2600081, 20.0249154, 530.3810945], rtol=1e-8
    )
    assert_allclose(
        table.std_err, [532.05031253, 46.34725035, 85.18544856, 2.84576536, 37.81010473], rtol=1e-8
    )
    assert table.n_samples == 333
    assert "species[Adelie], sex[female]" in str(table)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_categories_keep_every_digit_in_small_and_large_tables(frame, rows, encoded, weighted):
    data = shops(rows)
    columns = {name: pa.chunked_array([data[name][:7], data[name][7:]]) for name in FEATURES}
    if encoded:
        columns["town"] = pa.array(pd.Categorical(data.town))
    y, weights = data[["y", "w"]].to_numpy() + data[["x"]].to_numpy(), data.w if weighted else None
    model = Regressor().fit(frame(**columns), y, weights)
    assert_exact(model, dummies(data[FEATURES]), y, weights)


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_a_number_that_the_levels_nearly_explain_keeps_its_digits(rng, noise):
    data = shops(20_000)
    level = data.town.str[-1].astype(float)
    X = data[["town"]].assign(near=1e6 + level + 1e-6 * rng.normal(size=len(data)))
    y = level + X.near + noise * rng.normal(size=len(data))
    assert_exact(Regressor().fit(X, y), dummies(X), y)


@pytest.mark.parametrize(
    ("settings", "keep_first"),
    [
        ({}, ()),
        ({"fit_intercept": False}, ["town"]),
        ({"loss": "huber"}, ()),
        ({"alpha": 0.05}, FEATURES),
        ({"alpha": 0.05, "l1_ratio": 0.9, "loss": "huber"}, FEATURES),
        ({"alpha": 1e-12}, FEATURES),
    ],
    ids=str,
)
def test_every_solver_loss_and_penalty_follows_the_path_of_the_dummies(
    solver, settings, keep_first
):
    data, settings = (
        shops(),
        {"solver": solver, "random_state": 0, "max_iter": 30, "tol": None} | settings,
    )
    X, y, D = data[FEATURES], data[["y", "w"]], dummies(data[FEATURES], keep_first)
    model, expected = (Regressor(**settings).fit(rows, y, data.w) for rows in (X, D))
    assert list(model.coef_names_) == list(D.columns)
    assert_same_fit(model, expected, rtol=1e-7)
    assert_allclose(model.predict(X), expected.predict(D), rtol=1e-8)
    assert model.score(X, y) == pytest.approx(expected.score(D, y))
    *_, last = Regressor(**settings).iter_steps(X, y, data.w)
    assert_allclose(last.coef, model.coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("towns", [2, 3, 4, 500])
def test_a_lasso_warns_of_dependent_columns_but_not_of_a_full_set_of_levels(towns, fit_intercept):
    data = shops(rows=max(400, 10 * towns), towns=towns)
    settings = {"alpha": 0.001, "fit_intercept": fit_intercept}
    X = data[FEATURES]
    model, D = Regressor(l1_ratio=1, **settings).fit(X, data.y), dummies(X, FEATURES)
    assert optimality_gap(model, D.to_numpy(), data.y.to_numpy()) < 1e-9
    with pytest.warns(RankWarning, match="dependent: 'x', 'again'\\."):
        model.fit(X.assign(again=X.x), data.y)


def test_a_penalty_for_each_column_covers_its_levels():
    data = shops()
    model = Regressor(alpha=[0.1, 0.2, 0.3, 0]).fit(data[FEATURES], data.y)
    expected = Regressor(alpha=[0.1, *[0.2] * 5, 0.3, 0, 0])
    assert_same_fit(model, expected.fit(dummies(data[FEATURES], ["town"]), data.y))


def test_huber_on_hundreds_of_levels_equals_its_dummies():
    data = shops(1500, towns=40)[::6].assign(shop=np.arange(250) // 2)
    data = pd.concat([data, shops(60, seed=1).assign(shop=np.arange(60) % 7)], ignore_index=True)
    X = data[["x", "town", "shop"]].astype({"shop": "category"})
    settings = {"loss": "huber", "alpha": 0.01}
    expected = Regressor(**settings).fit(dummies(X, list(X)), data.y)
    assert_same_fit(Regressor(**settings).fit(X, data.y), expected, rtol=1e-7)


def test_a_null_is_missing_and_never_the_baseline(frame):
    X, y = frame(g=["a", "a", "b", "b", None, None]), [1, 3, 6, 8, 20, 22]
    with raises_naming("g", "row 4", "missing"):
        Regressor().fit(X, y)
    model = Regressor(missing="drop").fit(X, y)
    assert parameters(model).tolist() == [5, 2]
    assert_allclose(model.predict(X), [2, 2, 7, 7, np.nan, np.nan])
    with raises_naming("g", "row 4"):
        model.set_params(missing="raise").score(X, y)


@pytest.mark.parametrize(
    "declared",
    [
        lambda values, levels: pd.Series(pd.Categorical(values, levels), name="g"),
        lambda values, levels: pl.Series("g", values, pl.Enum(levels)),
        lambda values, levels: pa.table({"g": pd.Categorical(values, levels, ordered=True)}),
    ],
    ids=["pandas", "polars", "pyarrow"],
)
def test_levels_that_occur_are_in_their_declared_order(declared):
    values, y = list("bbbccc"), [1, 2, 3, 5, 6, 10]
    model = Regressor().fit(declared(values, list("abc")), y)
    assert (list(model.coef_names_), parameters(model).tolist()) == (["g[c]"], [5, 2])
    model.fit(declared(values, list("cab")), y)
    assert (list(model.coef_names_), parameters(model).tolist()) == (["g[b]"], [-5, 7])


def test_an_order_of_first_appearance_is_no_declared_order():
    values, y = list("cbacba"), [3, 2, 1, 3, 2, 1]
    for X in (
        pl.Series("g", values, pl.Categorical),
        pa.table({"g": pa.array(values).dictionary_encode()}),
    ):
        assert list(Regressor().fit(X, y).coef_names_) == ["g[b]", "g[c]"]


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_level_exists_only_if_a_row_of_it_counts(loss):
    X = pd.DataFrame({"g": list("abccddee"), "x": [np.nan, 0, 0, 1, 0, 1, 0, 2]})
    model = Regressor(missing="drop", loss=loss).fit(X, [9, 9, 1, 2, 3, 4, 5, 7], [1, 0, *[1] * 6])
    assert list(model.coef_names_) == ["g[d]", "g[e]", "x"]
    assert parameters(model) == pytest.approx([2, 4, 1, 1])


@pytest.mark.parametrize(
    "listed", [["year"], "year", [1], np.array([-1]), pd.Index(["year"])], ids=repr
)
def test_a_listed_column_of_numbers_is_a_category_in_numeric_order(frame, listed):
    year, y = np.array([10, 9, 100] * 2), np.array([2, 1, 4, 3, 2, 5])
    model = Regressor(categorical=listed).fit(frame(y=y, x=np.arange(6) // 3, year=year), "y")
    assert list(model.coef_names_) == ["x", "year[10]", "year[100]"]
    model = pickle.loads(pickle.dumps(model))
    assert model.predict(frame(x=[0], year=[100.0])) == pytest.approx([4])
    assert model.predict({"x": 1, "year": np.float32(10)}) == pytest.approx(3)


@pytest.mark.parametrize("container", [np.array, list, lambda rows: np.array(rows, dtype=object)])
@pytest.mark.parametrize("levels", [[3, 7], ["a", "b"]])
def test_an_array_has_the_categories_that_are_listed(container, levels):
    rows = [[x, level] for x in (0.5, 2) for level in levels]
    if container is np.array and levels[0] == "a":
        rows, expected = [row[1:] for row in rows], [3, 2.5]
    else:
        expected = [2, 3, 0]
    model = Regressor(categorical=[-1]).fit(container(rows), [1, 4, 4, 7])
    assert parameters(model) == pytest.approx(expected, abs=1e-12)
    assert model.coef_names_[-1].endswith(f"[{levels[1]}]")
    assert np.diff(model.predict(container(rows)))[0] == pytest.approx(3)


@pytest.mark.parametrize("listed", [["twon"], [4], ["y"], [True, False], 1.5])
def test_a_bad_list_of_categories_is_refused(listed):
    with raises_naming("categorical"):
        Regressor(categorical=listed).fit(shops().drop(columns="w"), "y")


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "huber"}, {"solver": "gd"}, {"solver": "sgd"}], ids=str
)
def test_a_category_of_one_level_leaves_the_intercept(settings):
    model = Regressor(**settings).fit(pd.DataFrame({"g": ["a"] * 3}), [1, 2, 3])
    model = pickle.loads(pickle.dumps(model))
    assert (model.coef_.shape, model.predict({"g": "a"})) == ((0,), pytest.approx(2, rel=1e-4))
    with raises_naming("b"):
        model.predict({"g": "b"})
    if not settings:
        assert model.summary().std_err == pytest.approx([3**-0.5])
        assert np.isfinite(model.predict_interval({"g": "a"})).all()


@pytest.mark.parametrize("rows", [200, 20_000])
def test_nested_categories_are_named_as_dependent(rows):
    data = shops(rows).assign(coast=lambda d: np.where(d.town > "town 002", "yes", "no"))
    with pytest.warns(RankWarning, match=r"'town\[town 003\]', 'town\[town 004\]', 'coast\[yes\]'"):
        assert Regressor().fit(data[["town", "x", "coast"]], data.y, data.w).rank_ == 5


def test_a_sparse_frame_may_have_categories_too():
    data = shops()
    X = data[FEATURES].assign(rare=np.where(data.x > 2, data.w, 0))
    X.loc[3, "town"] = None
    sparse = X.astype({"rare": pd.SparseDtype(float, 0)})
    model, expected = (Regressor(missing="drop").fit(rows, data.y) for rows in (sparse, X))
    assert_same_fit(model, expected)
    assert_allclose(model.predict(sparse), expected.predict(X))


def test_the_number_of_threads_changes_no_bit():
    data = shops(150_000, towns=30)
    one, three = (Regressor(n_jobs=jobs).fit(data, "y", "w").coef_ for jobs in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize("scale", [1e130, 1e-130])
def test_a_number_after_a_category_is_still_named_in_an_error(scale):
    data = shops()
    with raises_naming("z"):
        Regressor().fit(data.assign(z=data.z * scale), "y")
