"""Categories that are eliminated, but few enough for their levels to have errors; and a ridge or
Huber's loss beside categories of any size."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.sparse.linalg import spsolve
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from fitting import assert_same_fit, quietly
from gradfit import RankWarning, Regressor
from panels import KINDS, MANY, Textbook, indicators, panel, within

EFFECTS = [["worker"], ["worker", "firm"], ["year", "worker", "firm"]]


@pytest.fixture(scope="module")
def rows():
    frame = panel(140, firms=105, years=12, moves=0.8)
    return frame.assign(first=np.arange(len(frame)) % 41, second=np.arange(len(frame)) // 30)


def design_of(frame, effects, fit_intercept=True, baselines=True):
    """With any ones first, as in a summary."""
    parts = [np.ones((len(frame), int(fit_intercept))), frame[["x", "z"]].to_numpy()]
    for place, name in enumerate(effects):
        parts.append(indicators(frame[name])[:, int(baselines and (fit_intercept or place > 0)) :])
    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")


@pytest.mark.parametrize("effects", EFFECTS, ids=str)
@pytest.mark.parametrize("cov", ["classical", *KINDS])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_level_has_the_textbooks_errors(rows, effects, cov, fit_intercept):
    settings, ways = KINDS.get(cov, ({"cov": cov}, []))
    groups = [rows[name] for name in ["first", "second"][: len(ways)]]
    model = Regressor(categorical=effects, fit_intercept=fit_intercept, **settings)
    summary = model.fit(rows[["x", "z", *effects]], rows.y, rows.w, groups=groups or None).summary()
    design = design_of(rows, effects, fit_intercept).toarray()
    book = Textbook.of(design, rows.y, rows.w)
    expected = book.bread * (rows.w @ book.residuals**2) / summary.df_resid
    if cov != "classical":
        expected = book.cov(settings["cov"], groups=groups, lags=settings.get("lags"))
    errors = np.sqrt(np.where(np.diag(expected) > 0, np.diag(expected), np.nan))
    assert_allclose(summary.coef, book.coef, atol=1e-10)
    assert_allclose(summary.std_err, errors, rtol=1e-9)
    scales = np.outer(errors, errors)
    assert_allclose(summary.cov / scales, expected / scales, atol=1e-8)
    assert repr(pickle.loads(pickle.dumps(model)).summary().to_dict()) == repr(summary.to_dict())

    tested = ["x", "worker[7]", "worker[9]"]
    at = [summary.names.index(name) for name in tested]
    among = expected[np.ix_(at, at)]
    f = book.coef[at] @ np.linalg.solve(among, book.coef[at]) / 3
    assert_allclose(
        summary.test(*tested).f, f if np.linalg.eigvalsh(among)[0] > 0 else np.nan, rtol=1e-8
    )
    variances = ((design @ expected) * design).sum(axis=1)
    margins = (
        stats.t.ppf(0.975, summary.df_inference) * np.where(variances > 0, variances, np.nan) ** 0.5
    )
    bounds = model.predict_interval(rows, kind="confidence")
    assert_allclose(bounds, (design @ book.coef)[:, None] + margins[:, None] * [-1, 1], atol=1e-8)


@pytest.mark.parametrize("cov", ["nonrobust", "HC1"])
def test_joint_tests_and_inflation_factors_are_those_of_dummies(rows, cov):
    effects, settings = EFFECTS[1], {"cov": "classical" if cov == "nonrobust" else cov}
    summary = (
        Regressor(categorical=effects, **settings).fit(rows[["x", "z", *effects]], rows.y).summary()
    )
    design = design_of(rows, effects).toarray()
    peer = sm.OLS(rows.y, design).fit(cov_type=cov)
    firms = np.eye(design.shape[1])[-104:]
    assert_allclose(
        [summary.f, summary.test("firm").f], [peer.fvalue, peer.f_test(firms).fvalue], rtol=1e-8
    )
    assert_allclose(
        summary.vif[1:], np.diag(np.linalg.inv(np.corrcoef(design[:, 1:].T))), rtol=1e-9
    )


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_rows_in_parts_give_the_levels_the_same_errors(rows, kind):
    settings, ways = kind
    groups = ["first", "second"][: len(ways)]
    frame, model = (
        rows[["x", "worker", "firm", "y", *groups]],
        Regressor(categorical=EFFECTS[1], **settings),
    )
    whole = model.fit(frame, "y", groups=groups or None).summary()
    parts = model.fit(dd.from_pandas(frame, 7), "y", groups=groups or None).summary()
    assert_allclose(parts.std_err, whole.std_err, rtol=1e-9)


def test_a_new_level_has_the_interval_of_the_mean_effect(rows):
    model = Regressor(categorical=["worker"], unseen="mean", cov="HC1").fit(
        rows[["x", "z", "worker"]], rows.y
    )
    design = design_of(rows, ["worker"]).toarray()
    book, row = Textbook.of(design, rows.y), np.r_[1, 2, 3, design[:, 3:].mean(axis=0)]
    margin = stats.t.ppf(0.975, model.summary().df_resid) * np.sqrt(row @ book.cov("HC1") @ row)
    bounds = model.predict_interval(
        pd.DataFrame({"x": [2], "z": 3, "worker": -1}), kind="confidence"
    )
    assert_allclose(bounds[0], row @ book.coef + margin * np.array([-1, 1]), rtol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}], ids=str)
def test_dependent_levels_and_columns_get_the_least_norm(rows, settings):
    frame = rows.assign(z=np.sqrt(rows.worker) * 50, team=rows.worker // 3, pair=rows.worker % 120)
    effects = ["worker", "team", "pair"]
    with pytest.warns(RankWarning):
        model = Regressor(categorical=effects, **settings).fit(frame[["x", "z", *effects]], frame.y)
    design = design_of(frame, effects).toarray()[:, 1:]
    fitted = model.predict(frame) if settings else frame.y
    expected = np.linalg.lstsq(design - design.mean(axis=0), fitted - fitted.mean(), rcond=1e-11)[0]
    assert_allclose(model.coef_, expected, atol=1e-8)
    assert model.rank_ == 140
    if not settings:
        # The baselines and a z of 0 are the first worker's, so the intercept is known.
        assert list(model.summary().to_frame().coef.dropna().index) == ["intercept", "x"]


def exact_ridge(design, y, weights, alphas, fit_intercept=True):
    ridge = sparse.diags_array(np.r_[[0] * fit_intercept, alphas] * weights.sum())
    weighted = design.T @ sparse.diags_array(weights.to_numpy())
    return spsolve((weighted @ design + ridge).tocsc(), weighted @ y.to_numpy())


@pytest.mark.parametrize("workers", [140, MANY])
@pytest.mark.parametrize("effects", [*EFFECTS, ["worker", "carrier"]], ids=str)
@pytest.mark.parametrize("alpha", [1e-6, 0.01, 100])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_ridge_is_that_of_a_dummy_for_every_level(workers, effects, alpha, fit_intercept):
    frame = panel(workers, firms=105).assign(carrier=lambda f: f.worker % 16)
    model = Regressor(alpha=alpha, categorical=effects, fit_intercept=fit_intercept)
    model.fit(frame[["x", "z", *effects]], frame.y, frame.w)
    design = design_of(frame, effects, fit_intercept, baselines=False)
    expected = exact_ridge(design, frame.y, frame.w, [alpha] * len(model.coef_), fit_intercept)
    assert_allclose([*[model.intercept_] * fit_intercept, *model.coef_], expected, atol=1e-8)
    squares = frame.w @ (frame.y - design @ expected) ** 2
    assert_allclose(
        model.loss_history_[-1], squares / frame.w.sum() + alpha * model.coef_ @ model.coef_
    )
    total = frame.w @ (frame.y - fit_intercept * np.average(frame.y, weights=frame.w)) ** 2
    assert_allclose(model.summary().r2, 1 - squares / total, rtol=1e-8)


@pytest.mark.parametrize("free", ["worker", "firm"])
def test_one_category_may_have_a_ridge_and_another_none(rows, free):
    alphas = {"x": 0.3, "z": 0, "worker": 0.01, "firm": 0.02} | {free: 0}
    model = Regressor(alpha=list(alphas.values()), categorical=EFFECTS[1]).fit(
        rows[list(alphas)], rows.y, rows.w
    )
    levels = [indicators(rows[name])[:, int(name == free) :] for name in EFFECTS[1]]
    design = sparse.hstack([np.c_[np.ones(len(rows)), rows.x, rows.z], *levels], format="csr")
    expected = exact_ridge(
        design, rows.y, rows.w, [alphas[name.split("[")[0]] for name in model.coef_names_]
    )
    assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-10)


@pytest.mark.parametrize("way", ["partial_fit", "merge", "dask"])
def test_a_ridge_with_many_levels_learns_in_parts(way):
    frame = panel(MANY, firms=105)[["x", "worker", "firm", "y"]]
    model, whole = (Regressor(alpha=1e-3, categorical=EFFECTS[1]) for _ in range(2))
    parts = [frame[start : start + 4000] for start in range(0, len(frame), 4000)]
    if way == "dask":
        model.fit(dd.from_pandas(frame, 5), "y")
    for part in parts * (way == "partial_fit"):
        model = pickle.loads(pickle.dumps(model.partial_fit(part, "y")))
    for part in parts * (way == "merge"):
        model = model.merge(Regressor(**model.get_params()).partial_fit(part, "y"))
    assert_same_fit(model, whole.fit(frame, "y"), rtol=1e-9)


def test_a_ridges_path_has_scikit_learns_errors(rows):
    folds = KFold(3, shuffle=True, random_state=0)
    model = Regressor(alpha="cv", cv=folds, standardize=False, categorical=EFFECTS[1])
    path = model.fit(rows[["x", "z", *EFFECTS[1]]], rows.y).path_
    design, y = design_of(rows, EFFECTS[1], False, baselines=False).toarray(), rows.y.to_numpy()
    for fold, (train, test) in enumerate(folds.split(design)):
        peer = Ridge(alpha=path.alphas * len(train)).fit(
            design[train], np.tile(y[train], (len(path.alphas), 1)).T
        )
        assert_allclose(
            path.mse[:, fold],
            ((peer.predict(design[test]) - y[test, None]) ** 2).mean(axis=0),
            rtol=1e-8,
        )


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("effects", EFFECTS[:2], ids=str)
def test_hubers_fit_is_that_of_the_dummies(rows, effects, alpha):
    y = rows.y + 30 * (rows.index % 37 == 0)
    model = Regressor(loss="huber", alpha=alpha, categorical=effects).fit(
        rows[["x", "z", *effects]], y
    )
    design = design_of(rows, effects, baselines=not alpha).toarray()
    residuals = y - design @ np.r_[model.intercept_, model.coef_]
    assert_allclose(model.scale_, np.median(abs(residuals)) / 0.6745)
    pulls = design.T @ residuals.clip(-1.345 * model.scale_, 1.345 * model.scale_) / len(y)
    assert_allclose(pulls, np.r_[0, alpha * model.coef_], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_hubers_fit_converges_among_many_weakly_linked_levels(seed):
    frame = panel(MANY, firms=120, years=8, seed=seed, moves=0.003)
    model = Regressor(loss="huber", categorical=EFFECTS[1])
    quietly(lambda: model.fit(frame[["x", "z", *EFFECTS[1]]], frame.y))
    residuals = (frame.y - model.predict(frame)).clip(-1.345 * model.scale_, 1.345 * model.scale_)
    assert model.converged_
    assert abs(design_of(frame, EFFECTS[1]).T @ residuals).max() < 1e-5


def test_init_reaches_many_levels_only_where_they_are_descended_on(rng):
    X = pd.DataFrame({"x": rng.normal(size=600), "g": pd.Categorical(np.arange(600) % 150)})
    y = rng.normal(size=600)
    means = (y - 2 * X.x).groupby(X.g, observed=True).mean().to_numpy()
    start = next(Regressor(init=2).iter_steps(X, y))
    assert_allclose(start.coef, [2, *(means[1:] - means[0])])
    for settings in ({"solver": "gd"}, {"loss": "huber"}):
        start = next(Regressor(init=2, **settings).iter_steps(X, y))
        assert_allclose([start.intercept, *start.coef], 2)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"fit_intercept": False}], ids=str)
def test_each_step_has_the_loss_and_gradient_of_its_line(rng, settings):
    X = pd.DataFrame({"g": pd.Categorical(np.arange(700) % 150), "x": rng.normal(3, size=700)})
    y, alpha = rng.normal(5, size=700), settings.get("alpha", 0)
    dummies = np.column_stack([pd.get_dummies(X.g, drop_first=not settings), X.x])
    for step in Regressor(**settings).iter_steps(X, y):
        residuals = dummies @ step.coef + step.intercept - y
        slopes = dummies.T @ residuals / 700 + alpha * step.coef
        of_intercept = residuals.mean() * settings.get("fit_intercept", True)
        assert_allclose(step.gradient, [*slopes, of_intercept], atol=1e-12)
        assert_allclose(step.loss, np.mean(residuals**2) + alpha * step.coef @ step.coef)


@pytest.mark.parametrize("workers", [150, MANY])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_beside_large_effects_every_other_level_has_its_error(workers, cov):
    frame = panel(workers, firms=120, years=8, moves=0.8)
    summary = Regressor("y ~ x + C(firm) | worker + year", cov=cov).fit(frame).summary()
    columns = pd.get_dummies(frame[["x", "firm"]], columns=["firm"], drop_first=True, dtype=float)
    values, rank, _ = within(frame.join(columns.iloc[:, 1:]), [*columns, "y"], ["worker", "year"])
    book = Textbook.of(values[:, :-1], values[:, -1])
    parameters = rank + columns.shape[1]
    expected = book.bread * (book.residuals @ book.residuals) / (len(frame) - parameters)
    if cov == "HC1":
        expected = book.cov(cov, parameters=parameters)
    assert_allclose(summary.coef[1:121], book.coef, atol=1e-9)
    assert_allclose(summary.std_err[1:121], np.sqrt(np.diag(expected)), rtol=1e-8)


@pytest.mark.parametrize("columns", [1, 3, 4, 8, 11, 15, 16, 23, 24, 37])
@pytest.mark.parametrize("effects", [["year"], ["worker", "year"]], ids=str)
def test_clustered_errors_at_each_width_of_a_row(rows, rng, columns, effects):
    """Rows are summed a few vectors at a time, so each of these widths ends in its own way."""
    numbers = pd.DataFrame(rng.normal(size=(len(rows), columns))).add_prefix("x")
    model = Regressor(categorical=effects, cov="cluster")
    summary = model.fit(numbers.join(rows[effects]), rows.y, groups=rows["first"]).summary()
    dummies = [indicators(rows[name])[:, 1:].toarray() for name in effects]
    book = Textbook.of(np.column_stack([np.ones(len(rows)), numbers, *dummies]), rows.y)
    expected = book.cov("cluster", groups=[rows["first"]])
    assert_allclose(summary.std_err, np.diag(expected) ** 0.5, rtol=1e-9)
