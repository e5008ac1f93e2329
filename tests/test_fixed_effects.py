"""Categories with more levels than the moments have columns."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.sparse.linalg import spsolve

from checks import raises_naming
from fitting import assert_same_fit
from gradfit import RankWarning, Regressor
from panels import MANY, Textbook, connected_sets, indicators, panel, within

EFFECTS = [["worker"], ["worker", "firm"], ["worker", "firm", "year"]]
NUMBERS = ["x", "z"]


@pytest.fixture(scope="module")
def rows():
    return panel(MANY, firms=110)


def fitted(frame, effects, weights=None, groups=None, **settings):
    X = frame[[name for name in frame if name in (*NUMBERS, *effects)]]
    return Regressor(categorical=effects, **settings).fit(X, frame.y, weights, groups=groups)


def textbook(frame, effects, weights=None):
    values, rank, leverage = within(frame, [*NUMBERS, "y"], effects, weights)
    book = Textbook.of(values[:, :-1], values[:, -1], weights)
    return book._replace(leverage=book.leverage + leverage), rank + len(NUMBERS)


def assert_textbook(model, frame, effects, weights=None):
    (book, k), summary = textbook(frame, effects, weights), model.summary()
    table, squares = summary.to_frame().loc[NUMBERS], book.residuals**2
    variance = (squares if weights is None else squares * weights).sum() / (len(frame) - k)
    assert summary.df_resid == len(frame) - k
    assert_allclose(table.coef, book.coef, rtol=1e-10)
    assert_allclose(table.std_err, np.sqrt(variance * np.diag(book.bread)), rtol=1e-10)
    assert_allclose(frame.y - model.predict(frame), book.residuals, atol=1e-8)
    assert model.rank_ == k - model.fit_intercept


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_other_columns_get_their_exact_fit(rows, effects, weighted, fit_intercept):
    weights = rows.w if weighted else None
    model = fitted(rows, effects, weights, fit_intercept=fit_intercept)
    assert_textbook(model, rows, effects, weights)
    assert len(model.coef_) == len(model.coef_names_) == model.rank_
    assert_allclose(model.summary().r2, model.score(rows, rows.y, weights), rtol=1e-11)


def test_each_level_has_its_coefficient_from_the_baseline(rows):
    model = fitted(rows, EFFECTS[2])
    parts = [
        rows[[name]].to_numpy() if name in NUMBERS else indicators(rows[name])[:, 1:]
        for name in ("x", "worker", "z", "firm", "year")
    ]
    design = sparse.hstack([np.ones((len(rows), 1)), *parts], format="csc")
    expected = spsolve(design.T @ design, design.T @ rows.y.to_numpy())
    assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-8)
    assert list(model.coef_names_[:3]) == ["x", "worker[1]", "worker[2]"]


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("cov", ["HC1", "HC3", "HAC", "worker", "firm", "worker firm"])
def test_robust_errors_are_the_textbooks(rows, effects, cov):
    ways = [] if cov[0] == "H" else cov.split()
    kind, groups = "cluster" if ways else cov, [rows[name] for name in ways]
    lags = 3 if cov == "HAC" else None
    summary = fitted(rows, effects, rows.w, groups or None, cov=kind, lags=lags).summary()
    book, k = textbook(rows, effects, rows.w)
    k -= sum(rows[name].nunique() - 1 for name in effects if name in ways)
    expected = book.cov(kind, groups=groups, lags=lags, parameters=k)
    assert_allclose(summary.to_frame().std_err[NUMBERS], np.sqrt(np.diag(expected)), rtol=1e-9)


@pytest.mark.parametrize("effects", EFFECTS)
def test_leverage_and_intervals_include_the_levels(rows, effects):
    model, (book, k) = fitted(rows, effects), textbook(rows, effects)
    assert_allclose(model.influence(rows, "y").leverage, book.leverage, rtol=1e-9)
    margin = stats.t.ppf(0.975, len(rows) - k) * model.summary().sigma * np.sqrt(1 + book.leverage)
    bounds = model.predict(rows)[:, None] + margin[:, None] * [-1, 1]
    assert_allclose(model.predict_interval(rows), bounds, atol=1e-8)


def test_a_category_is_tested_against_the_fit_without_it(rows):
    summary, (full, k) = fitted(rows, EFFECTS[2]).summary(), textbook(rows, EFFECTS[2])
    for name, others in [("firm", ["worker", "year"]), ("year", ["worker", "firm"])]:
        (nested, fewer), left = textbook(rows, others), full.residuals @ full.residuals
        f = (nested.residuals @ nested.residuals - left) / (k - fewer) / (left / (len(rows) - k))
        assert summary.test(name).df == (k - fewer, len(rows) - k)
        assert_allclose(summary.test(name).f, f, rtol=1e-9)
    assert_allclose(summary.test("worker", "firm", "year", *NUMBERS).f, summary.f, rtol=1e-10)


@pytest.mark.parametrize("effects", EFFECTS[1:])
def test_disconnected_sets_cost_no_degrees_of_freedom(effects):
    frame = panel(MANY, firms=300, moves=0.02)
    spare = connected_sets(frame.worker, frame.firm) - 1
    with pytest.warns(RankWarning, match=f"'worker', 'firm'.* {spare} of their effects"):
        model = fitted(frame, effects)
    assert_textbook(model, frame, effects)
    assert np.isfinite(model.predict_interval(frame[:50])).all()


@pytest.mark.parametrize("firms", [110, MANY])
def test_categories_that_repeat_each_other_are_counted_once(firms):
    # A cohort is the year less the age, so the three have a trend in common.
    frame = panel(MANY + 100, firms, years=6, moves=0.5)
    frame = frame.assign(year=frame.year * 18 + frame.firm % 18, industry=frame.firm % 105)
    frame = frame.assign(age=frame.year - frame.worker % 30)
    effects = ["worker", "firm", "year", "age", "industry"]
    if firms == MANY:
        frame = frame[frame.worker.isin(frame.worker[frame.firm != frame.worker % firms])]
    with pytest.warns(RankWarning, match="repeat each other"):
        model = fitted(frame, effects)
    assert_textbook(model, frame, effects)


def test_a_long_chain_of_firms_is_solved_exactly():
    rng, firms = np.random.default_rng(0), MANY + 100
    worker = np.arange(3 * firms).repeat(3)
    firm = np.minimum(worker // 3 + (np.arange(len(worker)) % 9 == 0), firms - 1)
    x, z = rng.normal(size=(2, len(worker))) + np.sqrt(firm)
    frame = pd.DataFrame({"x": x, "z": z, "worker": worker, "firm": firm})
    frame["y"] = x - z + np.sin(worker) + firm + rng.normal(size=len(x))
    model = fitted(frame, ["worker", "firm"])
    design = sparse.hstack([np.c_[x, z], indicators(worker), indicators(firm)[:, 1:]], format="csc")
    expected = spsolve(design.T @ design, design.T @ frame.y.to_numpy())
    assert_allclose(model.coef_[:2], expected[:2], rtol=1e-8)
    assert model.summary().df_resid == len(frame) - design.shape[1]
    with raises_naming("HC3", "leverage", "HC1"):
        fitted(frame, ["worker", "firm"], cov="HC3")


def test_a_column_that_the_effects_absorb_is_named(rows):
    frame = rows.assign(born=1950.1 + np.sqrt(rows.worker), sex=np.where(rows.worker % 2, "f", "m"))
    frame = frame.assign(both=np.sin(frame.worker) + frame.firm / 7).drop(columns=["w", "year"])
    with pytest.warns(RankWarning, match=r"'born', 'both', 'sex\[m\]'.*absorb"):
        model = Regressor(categorical=EFFECTS[1]).fit(frame, "y")
    assert_textbook(model, frame, EFFECTS[1])
    assert model.summary().to_frame().loc[["born", "sex[m]", "both"]].isna().all(axis=None)


@pytest.mark.parametrize("effects", EFFECTS[:2])
def test_huge_effects_cost_no_digits(rows, effects):
    whole = (100 * rows[[*NUMBERS, "y"]]).round().astype(int)
    shifts = 2**55 + 2**30 * rows.worker + 2**29 * rows[effects[-1]] ** 2 % 2**40
    near, far = (
        fitted(rows.assign(**whole.add(shift, axis=0)), effects, cov="HC1").summary()
        for shift in (0, shifts)
    )
    assert_allclose([far.coef[1:], far.std_err[1:]], [near.coef[1:], near.std_err[1:]], rtol=1e-9)


@pytest.mark.parametrize("effects", EFFECTS)
@pytest.mark.parametrize("way", ["partial_fit", "merge", "iterator", "dask"])
def test_rows_in_parts_give_the_same_fit(rows, effects, way):
    frame = rows[[*NUMBERS, *effects, "y"]].assign(w=rows.w * 9.0 ** (rows.index // 3000))
    frame.loc[::50, "x"] = np.nan
    model, whole = (Regressor(categorical=effects, missing="drop") for _ in range(2))
    parts = [frame[start : start + 1500] for start in range(0, len(frame), 1500)]
    if way in ("iterator", "dask"):
        model.fit(iter(parts) if way == "iterator" else dd.from_pandas(frame, 11), "y", "w")
    for part in parts * (way == "partial_fit"):
        model = pickle.loads(pickle.dumps(model.partial_fit(part, "y", "w")))
    for i, part in enumerate(parts * (way == "merge")):
        own = Regressor(**model.get_params())
        model = model.merge(own.partial_fit(part.iloc[:, ::-1] if i % 2 else part, "y", "w"))
    assert_same_fit(model, whole.fit(frame, "y", "w"), rtol=1e-9)
    ours, theirs = model.summary(), whole.summary()
    assert_allclose([*ours.std_err, ours.aic], [*theirs.std_err, theirs.aic], rtol=1e-10)
    assert (ours.df_resid, ours.n_dropped) == (theirs.df_resid, theirs.n_dropped)


def test_a_saved_model_keeps_its_effects_and_errors(rows, tmp_path):
    model = fitted(rows, EFFECTS[2], groups=rows.firm, cov="cluster")
    model.save(tmp_path / "model")
    loaded = Regressor.load(tmp_path / "model")
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    assert repr(loaded.summary().to_dict()) == repr(model.summary().to_dict())


def test_an_unseen_level_follows_the_setting(rows):
    model, new = fitted(rows, EFFECTS[1]), rows[:1].assign(worker=-1)
    with raises_naming("worker", "-1"):
        model.predict(new)
    everyone = new.loc[[0] * len(rows)].assign(worker=rows.worker.to_numpy())
    assert_allclose(model.set_params(unseen="mean").predict(new), model.predict(everyone).mean())


def test_effects_alone_give_each_levels_mean(rows):
    model = Regressor().fit(rows[["worker"]].astype("category"), np.c_[rows.y, rows.x])
    assert_allclose(model.predict(rows), rows.groupby("worker")[["y", "x"]].transform("mean"))


def test_threads_change_no_bit():
    frame = panel(30_000, firms=150)
    assert_array_equal(*(fitted(frame, EFFECTS[2], n_jobs=n).coef_ for n in (1, 3)))


def test_the_last_step_is_the_fit(rows):
    model = fitted(rows, EFFECTS[1])
    *_, last = model.iter_steps(rows[list(model.feature_names_in_)], rows.y)
    assert_array_equal([last.intercept, *last.coef], [model.intercept_, *model.coef_])


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 1e-3, "solver": "momentum"},
        {"alpha": 1e-4, "l1_ratio": 1, "standardize": True},
        {"solver": "momentum"},
    ],
)
def test_other_settings_fit_as_they_would_on_dummies_and_refuse_to_stream(rows, settings):
    frame = rows[["x", "worker"]].assign(x=(rows.x - rows.x.mean()) / rows.x.std(ddof=0))
    model = Regressor(categorical=["worker"], **settings).fit(frame, rows.y)
    levels = indicators(frame.worker)[:, int("alpha" not in settings) :]
    design = sparse.hstack([frame[["x"]].to_numpy(), levels], format="csr")
    peer = Regressor(**settings | {"standardize": False}).fit(design, rows.y)
    assert_allclose(model.predict(frame), peer.predict(design), atol=1e-4)
    with raises_naming("worker", MANY, "fit"):
        Regressor(categorical=["worker"], **settings).partial_fit(frame, rows.y)


def test_a_printed_table_folds_large_categories(rows):
    small = rows[rows.worker < 21]
    for frame, line in [(rows, f"worker ({MANY:,} levels)"), (small, "worker (21 levels)")]:
        summary = fitted(frame, ["worker", "year"]).summary()
        names = [row.split("  ")[0] for row in str(summary).splitlines()[3:11]]
        assert names == ["intercept", "x", line, "z", *(f"year[{i}]" for i in range(1, 5))]
        assert line in summary._repr_html_()
    assert "worker[20]" in summary.to_frame().index
    assert "worker[19]" in str(fitted(rows[rows.worker < 20], ["worker"]).summary())


def test_a_small_category_beside_them_keeps_its_errors(rows):
    frame = rows.assign(event=(rows.worker + 7 * rows.year) % 31)
    summary = fitted(frame, ["worker", "event"], groups=frame.worker, cov="cluster").summary()
    assert summary.test("event").df == (30, MANY - 1)
    assert summary.to_frame().std_err["event[30]"] > 0


@pytest.mark.parametrize("years", [8, 120])
def test_weakly_linked_firms_beside_years_are_solved_exactly(years):
    rng, firms = np.random.default_rng(0), MANY + 100
    worker, turn = np.divmod(np.arange(2 * firms * 4), 4)
    firm = np.minimum(worker // 2 + (worker % 2 == 0) * (turn == 3), firms - 1)
    year = rng.integers(years, size=len(worker))
    x, z, y = rng.normal(size=(3, len(worker)))
    frame = pd.DataFrame({"x": x, "z": z, "worker": worker, "firm": firm, "year": year, "y": y})
    model = fitted(frame, EFFECTS[2])
    assert_textbook(model, frame, EFFECTS[2])
    if years > 100:  # A worker's age is the year less a number of their own: one trend too many.
        with pytest.warns(RankWarning, match=" 1 of their effects"):
            aged = fitted(frame.assign(age=year - worker % 11), [*EFFECTS[2], "age"])
        assert aged.summary().df_resid == model.summary().df_resid - (years + 10 - 2)


def test_a_row_of_leverage_one_is_found_among_two_large_categories():
    frame = panel(3 * MANY, firms=MANY + 100, moves=0.9).assign(z=lambda f: f.index == 5)
    errors = fitted(frame, EFFECTS[1], cov="HC1").summary().std_err
    assert_array_equal(np.isnan(errors), [False, False, True])
