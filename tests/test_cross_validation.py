"""alpha="cv" gives scikit-learn's path and errors, from one pass."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, ElasticNetCV, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.preprocessing import StandardScaler

from checks import raises_naming
from fitting import COLUMN_LIMIT, assert_same_fit, merged, noisy, optimality_gap, streamed
from frames import dummies, shops
from gradfit import Regressor

LASSO = {"alpha": "cv", "l1_ratio": 1}
TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}


def few_matter(rows=60, columns=8, seed=0):
    X, _, weights = noisy(rows, columns, seed=seed)
    return X, X[:, 0] - X[:, 1] + np.random.default_rng(seed + 1).normal(size=rows), weights


@pytest.mark.parametrize(
    "cv", [KFold(4), TimeSeriesSplit(3), LeaveOneOut(), ShuffleSplit(3, random_state=0)], ids=repr
)
@pytest.mark.parametrize(
    "settings", [{"l1_ratio": 1}, {"l1_ratio": 0.4, "positive": True}], ids=str
)
def test_the_errors_and_the_choice_are_those_of_elastic_net_cv(cv, settings):
    X, y, _ = few_matter()
    model = Regressor(alpha="cv", cv=cv, standardize=False, **settings).fit(X, y)
    peer = ElasticNetCV(alphas=model.path_.alphas, cv=cv, **settings, **TIGHT).fit(X, y)
    assert_allclose(model.path_.mse, peer.mse_path_, rtol=1e-6)
    assert model.best_params_["alpha"] == peer.alpha_
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("width", [8, COLUMN_LIMIT + 8], ids=["narrow", "wide"])
def test_scales_are_learned_in_each_fold_with_weights_and_several_targets(l1_ratio, width):
    X, y, weights = few_matter()
    X, y, cv = X * np.logspace(-3, 3, 8), np.c_[y, X[:, 2] + y], KFold(2)
    padded = sparse.csr_array(np.pad(X, [(0, 0), (0, width - 8)]))
    path = Regressor(alpha="cv", l1_ratio=l1_ratio, cv=cv).fit(padded, y, weights).path_
    for place in (5, 50, 90):
        for fold, (train, test) in enumerate(cv.split(X)):
            alpha, w = path.alphas[place], weights[train]
            Z = StandardScaler().fit(X[train], sample_weight=w).transform(X)
            peer = (
                ElasticNet(alpha, l1_ratio=l1_ratio, **TIGHT)
                if l1_ratio
                else Ridge(alpha * w.sum())
            )
            errors = peer.fit(Z[train], y[train], w).predict(Z[test]) - y[test]
            expected = np.average(errors**2, axis=0, weights=weights[test]).mean()
            assert path.mse[place, fold] == pytest.approx(expected, rel=1e-7)
    assert path.coef.shape == (len(path.alphas), 2, width)


@pytest.mark.parametrize(("columns", "fall"), [(8, 1e-3), (150, 1e-2), (COLUMN_LIMIT + 1, 1e-2)])
def test_the_grid_falls_from_the_first_alpha_that_zeroes_all_and_every_point_is_optimal(
    columns, fall
):
    X, y, _ = few_matter(columns=columns)
    path = Regressor(**LASSO, standardize=False).fit(X, y).path_
    assert path.alphas[0] == pytest.approx(abs((y - y.mean()) @ X).max() / len(y))
    assert path.alphas[99] == pytest.approx(fall * path.alphas[0])
    assert (path.coef[0].any(), path.coef[1].any()) == (False, True)
    for place in (30, 60, 99):
        single = Regressor(alpha=path.alphas[place], l1_ratio=1).fit(X, y)
        assert optimality_gap(single, X, y) < 1e-10
        assert_allclose(path.coef[place], single.coef_, atol=1e-10)
        assert path.intercept[place] == pytest.approx(single.intercept_, abs=1e-9)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_grid_grows_and_errors_keep_their_digits_when_the_fit_is_nearly_perfect(l1_ratio, rng):
    X, noise = 1e6 + rng.normal(size=(20_000, 3)), 1e-7 * rng.normal(size=20_000)
    model = Regressor(alpha="cv", l1_ratio=l1_ratio).fit(X, (X - 1e6) @ [1, 2, 3] + noise)
    assert len(model.path_.alphas) > 100
    assert model.path_.mse.mean(axis=1).min() == pytest.approx(noise.var(), rel=2e-3)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_columns_unit_changes_no_prediction_and_best_params_repeat_the_fit(l1_ratio):
    X, y, _ = few_matter()
    rescaled, model = X * np.logspace(-6, 6, 8), Regressor(alpha="cv", l1_ratio=l1_ratio)
    assert_allclose(model.fit(X, y).predict(X), model.fit(rescaled, y).predict(rescaled), atol=1e-9)
    assert_same_fit(Regressor(**model.best_params_).fit(rescaled, y), model)


@pytest.mark.parametrize("columns", [8, 100, COLUMN_LIMIT + 1])
def test_standardize_works_with_a_number(columns):
    X, y, _ = few_matter(columns=columns)
    X = X * np.logspace(-2, 2, columns)
    model, scaler = Regressor(alpha=0.1, standardize=True).fit(X, y), StandardScaler().fit(X)
    assert_allclose(
        model.coef_ * scaler.scale_, Ridge(6).fit(scaler.transform(X), y).coef_, atol=1e-8
    )


@pytest.mark.parametrize(
    ("settings", "x_unit", "y_unit"),
    [
        ({"l1_ratio": 0.1}, 1, 1e9),
        ({"l1_ratio": 1e-9}, 1, 1),
        ({"l1_ratio": 1, "standardize": False}, 1e7, 1),
    ],
)
def test_the_grid_goes_on_while_the_penalty_shuts_columns_out(settings, x_unit, y_unit):
    X, y, _ = few_matter(200)
    X[:, -1], y = X[:, -1] * x_unit, y * y_unit
    assert Regressor(alpha="cv", **settings).fit(X, y).score(X, y) > 0.97 * Regressor().fit(
        X, y
    ).score(X, y)


def test_tiny_parts_fill_every_fold_and_a_generator_deals_a_stream_once():
    X, y, _ = few_matter()
    assert merged(3, X, y, alpha="cv").path_.mse.shape[1] == 5
    stream = streamed(7, X, y, alpha="cv", random_state=np.random.default_rng(0))
    whole = Regressor(alpha="cv", random_state=np.random.default_rng(0)).fit(X, y)
    assert_allclose(stream.path_.mse, whole.path_.mse)


class OwnFolds(KFold):
    pass


def test_pickle_keeps_any_splitter_and_save_loses_no_model(tmp_path):
    (X, y, _), path = few_matter(), tmp_path / "model"
    model = pickle.loads(pickle.dumps(Regressor(alpha="cv", cv=OwnFolds()).fit(X, y)))
    assert isinstance(model.cv, OwnFolds)
    with raises_naming("cv", "set_params"):
        model.save(path)
    model.set_params(cv=5).save(path)
    assert_same_fit(Regressor.load(path), model)
    model.set_params(cv=[(range(40), pd.Index(range(40, 60)))]).fit(X, y).save(path)
    assert_same_fit(Regressor.load(path).fit(X, y), model)


def test_cv_1se_takes_the_largest_alpha_within_a_standard_error():
    X, y, _ = few_matter()
    model = Regressor(alpha="cv-1se", l1_ratio=1).fit(X, y)
    mean, error = model.path_.mse.mean(axis=1), model.path_.mse.std(axis=1, ddof=1) / 5**0.5
    allowed = model.path_.alphas[mean <= (mean + error)[mean.argmin()]]
    assert model.best_params_["alpha"] == allowed.max() > model.path_.alphas[mean.argmin()]


def test_levels_are_not_scaled_and_a_level_in_one_fold_does_no_harm():
    data = shops(100)
    data.loc[0, "town"] = "rare"
    X, cv = data[["town", "size"]], KFold(3)
    model = Regressor(alpha="cv", l1_ratio=0.5, cv=cv).fit(X, data.y)
    peer = ElasticNetCV(alphas=model.path_.alphas, cv=cv, **TIGHT)
    assert_allclose(model.path_.mse, peer.fit(dummies(X, list(X)), data.y).mse_path_, rtol=1e-6)


def test_a_stream_a_lazy_source_and_a_saved_stream_give_the_whole_fit():
    data = shops().sort_values("town", ignore_index=True)
    data.loc[::7, "x"], settings = np.nan, {"missing": "drop", "random_state": 3, **LASSO}
    whole, stream = Regressor(**settings).fit(data, "y", "w"), Regressor(**settings)
    for start in range(0, len(data), 90):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(data[start : start + 90], "y", "w")))
    for model in (stream, Regressor(**settings).fit(iter([data[:3], data[3:]]), "y", "w")):
        assert_allclose(model.path_.mse, whole.path_.mse, rtol=1e-9)
        assert_allclose(model.predict(data), whole.predict(data), rtol=1e-9)
    other = whole.__sklearn_clone__().set_params(random_state=4).fit(data, "y", "w")
    assert not np.allclose(other.path_.mse[0], whole.path_.mse[0])


def test_merge_and_dask_pool_each_fold():
    X, y, _ = few_matter(200)
    model = merged(50, X, y, **LASSO)
    spread = Regressor(**LASSO).fit(da.from_array(X, (50, -1)), y)
    assert_allclose(spread.path_.mse, model.path_.mse, rtol=1e-9)
    assert_same_fit(model, Regressor(**model.best_params_).fit(X, y))


def test_sorted_rows_are_safe_and_threads_change_no_bit():
    x = np.linspace(0, 1, 500)
    paths = [Regressor(alpha="cv", n_jobs=n).fit(x, x**2).path_ for n in (1, 4)]
    assert_array_equal(paths[0].mse, paths[1].mse)
    assert_allclose(paths[0].mse[-1], 1 / 180, rtol=0.1)  # The variance of x² about its best line.


def test_a_group_stays_in_one_fold():
    data = pd.DataFrame({"firm": list("abcde") * 6, "x": 1.0, "y": [0, 1, 4, 9, 16] * 6})
    expected = [(y - (30 - y) / 4) ** 2 for y in (0, 1, 4, 9, 16)]
    for model in (
        Regressor(**LASSO).fit(data, "y", groups="firm"),
        Regressor(**LASSO).fit(data[["x"]], data.y, groups=list(data.firm)),
        Regressor(**LASSO).fit(iter([data[:4], data[4:]]), "y", groups="firm"),
        Regressor(**LASSO, cv=GroupKFold(5)).fit(data, "y", groups="firm"),
    ):
        assert list(model.coef_names_) == ["x"]
        assert_allclose(np.sort(model.path_.mse[0]), np.sort(expected))
    assert_same_fit(Regressor(**model.best_params_).fit(data, "y", groups="firm"), model)
    grouped = pickle.loads(pickle.dumps(Regressor(**LASSO).fit(data, "y", groups=["firm"])))
    with raises_naming("groups"):
        grouped.partial_fit(data[["x", "y"]], "y")
    with raises_naming("groups"):
        grouped.merge(grouped)
    listed = Regressor(alpha="cv", categorical=["firm"]).fit(data, "y", groups="firm")
    assert "firm[a]" in listed.coef_names_


@pytest.mark.parametrize(
    "cv",
    [3, KFold(3, shuffle=True, random_state=1), TimeSeriesSplit(3), RepeatedKFold(random_state=0)],
)
def test_a_saved_model_keeps_its_path_and_its_splitter(cv, tmp_path):
    X, y, _ = few_matter()
    model = Regressor(**LASSO, cv=cv).fit(X, y)
    model.save(tmp_path / "model")
    for opened in (Regressor.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert repr(opened.best_params_) == repr(model.best_params_)
        assert_array_equal(opened.path_.coef, model.path_.coef)
        assert_array_equal(opened.fit(X, y).path_.mse, model.path_.mse)


@pytest.mark.parametrize(
    ("settings", "groups", "words"),
    [
        ({"cv": 1}, None, ["cv", 1]),
        ({"cv": "five"}, None, ["cv", "five"]),
        ({"cv": 61}, None, ["cv", 61, 60]),
        ({"cv": []}, None, ["cv"]),
        ({"cv": [([0, 1], [60])]}, None, ["cv", 60]),
        ({}, [0, 1] * 30, ["cv", "groups", 2]),
        ({}, [None] + [1] * 59, ["groups", "row 0"]),
        ({}, [1, 2], ["groups", 2, 60]),
        ({"cv": KFold}, None, ["cv", "KFold"]),
        ({"loss": "huber"}, None, ["huber", "alpha"]),
        ({"alpha": "best"}, None, ["alpha", "best", "cv"]),
        ({"standardize": "yes"}, None, ["standardize", "yes"]),
    ],
)
def test_bad_folds_are_refused_by_name(settings, groups, words):
    with raises_naming(*words):
        Regressor(**{"alpha": "cv"} | settings).fit(*few_matter()[:2], groups=groups)


def test_a_stream_cannot_change_its_folds_or_use_a_splitter():
    X, y, _ = few_matter()
    for model in (streamed(30, X, y), streamed(30, X, y, alpha="cv", cv=3)):
        with raises_naming("cv", "folds"):
            model.set_params(alpha="cv", cv=5).partial_fit(X, y)
    with raises_naming("splitter"):
        Regressor(alpha="cv", cv=KFold()).partial_fit(X, y)
    assert not hasattr(Regressor().fit(X, y), "path_")


@pytest.mark.parametrize("columns", [8, 100, COLUMN_LIMIT + 1])
@pytest.mark.parametrize(
    "settings",
    [{"alpha": 0.2, "l1_ratio": 1}, {"alpha": 9}, {"alpha": 9, "loss": "huber"}],
    ids=str,
)
def test_a_fit_without_errors_still_has_a_summary(settings, columns):
    X, y, weights = few_matter(columns=columns)
    model = Regressor(**settings).fit(X, y, weights)
    summary = pickle.loads(pickle.dumps(model)).summary()
    assert_array_equal(summary.coef, [model.intercept_, *model.coef_])
    assert np.isnan([summary.std_err, summary.t, summary.p, *summary.conf_int().T]).all()
    assert summary.r2 == pytest.approx(model.score(X, y, weights), rel=1e-8)
    assert f"{np.count_nonzero(model.coef_):,} nonzero" in str(summary)
    assert "classical errors" in summary.notes[0]


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"positive": True}], ids=str)
def test_an_intercept_alone_has_a_flat_path(settings):
    y = np.array([1.0, 2, 4, 8, 16, 5])
    model = Regressor("y ~ 1", alpha="cv", cv=KFold(2), **settings).fit({"y": y})
    assert model.intercept_ == pytest.approx(6)
    errors = [np.mean((y[:3] - y[3:].mean()) ** 2), np.mean((y[3:] - y[:3].mean()) ** 2)]
    assert_allclose(model.path_.mse, [errors] * len(model.path_.alphas), 1e-12)
