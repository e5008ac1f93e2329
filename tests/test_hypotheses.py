"""Combinations of coefficients, joint tests against any value, tests by term, and within R²."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from checks import raises_naming
from fitting import noisy_frame, quietly
from gradfit import Regressor
from panels import MANY, Textbook, indicators, panel, with_ones, within
from reference import data_path, nist

COVS = {
    "classical": {},
    "HC1": {},
    "HC3": {},
    "cluster": {"groups": "lot"},
    "HAC": {"groups": "lot", "on": "time"},
    "DK": {"on": "time"},
}


def summary_of(frame, cov="classical", weights="w", **settings):
    row = np.random.default_rng(1).permutation(len(frame))
    labels = {"lot": row % 37, "time": row // 37}
    given = {argument: labels[name] for argument, name in COVS[cov].items()}
    model = Regressor(cov=cov, **settings)
    return quietly(lambda: model.fit(frame, "y", weights, **given)).summary()


def vector(summary, weights):
    return np.array([weights.get(name, 0.0) for name in summary.names])


@pytest.mark.parametrize("workers", [12, 130])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov", COVS)
def test_combinations_follow_from_the_covariance(cov, fit_intercept, workers, rng):
    frame = panel(workers, years=3000 // workers).drop(columns="year")
    summary = summary_of(frame, cov, categorical=["worker", "firm"], fit_intercept=fit_intercept)
    picks = [summary.names[:2], ["x", "z"], ["worker[3]", "worker[8]"], summary.names]
    combinations = [dict(zip(own, rng.normal(size=len(own)), strict=True)) for own in picks]
    rows = np.array([vector(summary, own) for own in combinations])
    coefs, among, df = rows @ summary.coef, rows @ summary.cov @ rows.T, summary.df_inference
    for weights, coef, error in zip(combinations, coefs, np.sqrt(np.diag(among)), strict=True):
        t = coef / error
        bounds = stats.t.interval(0.9, df, coef, error)
        expected = [coef, error, t, 2 * stats.t.sf(abs(t), df), *bounds]
        assert_allclose(summary.estimate(weights, level=0.9), expected, rtol=1e-7)
    values = coefs + rng.normal(size=4) * np.sqrt(np.diag(among))
    f = (coefs - values) @ np.linalg.solve(among, coefs - values) / 4
    found = summary.test(*combinations, value=values)
    assert_allclose([found.f, found.p], [f, stats.f.sf(f, 4, df)], rtol=1e-8)
    assert found.df == (4, df)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_a_value_holds_for_each_name_and_each_of_a_terms_coefficients(cov):
    frame = panel(firms=4)[["x", "z", "firm", "y", "w"]]
    summary = summary_of(frame, cov, categorical=["firm"])
    design = with_ones(np.c_[frame[["x", "z"]], indicators(frame.firm).toarray()[:, 1:]])
    kind = cov.replace("classical", "nonrobust")
    peer = sm.WLS(frame.y, design, frame.w).fit(cov_type=kind, use_t=True)
    for names, value, picked, values in [
        (["x"], 1.9, [1], [1.9]),
        (["x", "z"], [2, -1], [1, 2], [2, -1]),
        (["firm", "intercept"], 0.5, [3, 4, 5, 0], [0.5] * 4),
        (["firm", {"x": 1}], (0, 2), [3, 4, 5, 1], [0, 0, 0, 2]),
    ]:
        expected = peer.f_test((np.eye(6)[picked], values))
        found = summary.test(*names, value=value)
        assert_allclose([found.f, found.p], [expected.fvalue, expected.pvalue], rtol=1e-8)


@pytest.mark.parametrize("cov", COVS)
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_combination_is_identified_though_its_parts_are_not(cov, scale):
    frame = panel(years=20)[["x", "z", "y", "w"]]
    plain = summary_of(frame, cov)
    summary = summary_of(frame.assign(both=frame.x + frame.z / 3, five=5.0), cov)
    assert np.isnan(summary.coef[1:]).all()
    for weights, name in [({"x": 1, "both": 1}, "x"), ({"z": 1, "both": 1 / 3}, "z")]:
        found = summary.estimate({own: scale * weight for own, weight in weights.items()})
        expected = plain.estimate({name: scale})
        assert_allclose(found, expected, rtol=1e-8)
        assert_allclose(summary.test(weights, value=1).f, plain.test(name, value=1).f, rtol=1e-8)
    row = {"intercept": 1, "x": 2, "z": 3}
    assert_allclose(summary.estimate(row | {"both": 3, "five": 5}), plain.estimate(row), rtol=1e-8)
    for weights in ({"x": 1}, {"x": 1, "both": 1.0001}, {"x": 1, "both": 1, "five": 1e-3}):
        assert np.isnan(summary.estimate({k: scale * v for k, v in weights.items()})).all()
        assert np.isnan(summary.test(weights).f)


@pytest.mark.parametrize("workers", [30, 130, MANY])
def test_levels_are_compared_only_within_the_set_that_links_them(workers):
    frame = panel(workers, firms=4, years=4, moves=0.5)[["x", "worker", "firm", "y", "w"]]
    frame["firm"] += 4 * (frame.worker >= 20)
    frame["born"] = frame.worker % 3
    summary = summary_of(frame, categorical=["worker", "firm"])
    # Frisch and Waugh: a worker's dummy, once every other effect is out.
    for first, second in [(1, 4), (21, 27)]:
        merged = frame.assign(
            worker=frame.worker.replace(second, first), own=frame.worker == second
        )
        values, rank, _ = within(merged, ["own", "x", "y"], ["worker", "firm"], frame.w)
        book = Textbook.of(values[:, :2], values[:, 2], frame.w)
        variance = frame.w @ book.residuals**2 / (len(frame) - rank - 2) * book.bread[0, 0]
        weights = {f"worker[{second}]": 1, f"worker[{first}]": -1}
        assert_allclose(summary.estimate(weights)[:2], [book.coef[0], variance**0.5], rtol=1e-8)
        assert_allclose(summary.test(weights).f, book.coef[0] ** 2 / variance, rtol=1e-8)
    assert np.isnan(summary.estimate({"worker[22]": 1, "worker[1]": -1})).all()
    assert np.isnan(summary.estimate({"worker[2]": 1, "worker[1]": -1})).all()
    assert np.isfinite(summary.estimate({"worker[2]": 1, "worker[1]": -1, "born": 1})).all()


def test_levels_too_many_to_list_are_tested_together_with_classical_errors_alone():
    frame = panel(MANY, years=3)[["x", "worker", "y", "w"]]
    summary = summary_of(frame, categorical=["worker"])
    merged = frame.assign(worker=frame.worker.replace([5, 9], 0), y=frame.y - 2 * frame.x)
    values, _, _ = within(merged, ["y"], ["worker"], frame.w)
    gain = frame.w @ values[:, 0] ** 2 / summary.sigma**2 - summary.df_resid
    found = summary.test("worker[5]", "worker[9]", "x", value=[0, 0, 2])
    assert_allclose(found.f, gain / 3, rtol=1e-8)
    robust = summary_of(frame, "HC1", categorical=["worker"])
    with raises_naming("estimate", "classical"):
        robust.estimate({"worker[5]": 1})
    assert_array_equal(robust.anova().isna(), [[False] * 3, [True, False, True]])


def test_what_is_unknown_elsewhere_spoils_no_combination():
    frame = panel()[["x", "z", "worker", "y"]].assign(flat=0.0)
    model = Regressor(cov="cluster", categorical=["worker"])
    summary = quietly(lambda: model.fit(frame, "y", groups="worker")).summary()
    found = summary.estimate({"x": 1, "z": 1, "flat": 0})
    assert_allclose(found.std_err, summary.cov[1:3, 1:3].sum() ** 0.5, rtol=1e-10)
    level = summary.estimate({"x": 1, "worker[3]": 1})
    assert np.isfinite(level.coef)
    assert np.isnan(level[1:]).all()


def test_a_far_row_counts_in_a_combination_as_in_its_parts():
    frame = noisy_frame(100)
    frame.loc[0, "a"] = 1e7
    summary = summary_of(frame, "HC3", None)
    weights = {"intercept": 0.5, "a": 2, "b": -1}
    row = vector(summary, weights)
    assert_allclose(summary.estimate(weights).std_err, (row @ summary.cov @ row) ** 0.5, rtol=1e-9)


def test_a_prediction_keeps_its_digits_where_the_covariance_cancels():
    longley = nist("Longley")
    summary = Regressor().fit(longley.X, longley.y).summary()
    means = dict(zip(summary.names, [1, *longley.X.mean(axis=0)], strict=True))
    expected = [longley.y.mean(), 304.854073561965 / 4]  # NIST's sigma, over the root of 16 rows
    assert_allclose(summary.estimate(means)[:2], expected, rtol=1e-12)


def test_hypotheses_that_repeat_count_once_and_those_that_clash_are_refused():
    summary = Regressor().fit(noisy_frame(), "y").summary()
    pairs = [{"a": 1, "b": -1}, {"b": 0.1, "c": -0.1}, {"a": 1 / 3, "c": -1 / 3}]
    assert summary.test(*pairs) == summary.test(*pairs[:2])
    assert summary.test(*pairs, value=[1, 0.2, 1]) == summary.test(*pairs[:2], value=[1, 0.2])
    with raises_naming("test", "value"):
        summary.test(*pairs, value=1)
    with raises_naming("test", "value"):
        summary.test("a", "a", value=[0, 1])


def test_a_baseline_is_0_and_a_series_is_a_dict():
    summary = summary_of(panel(firms=3)[["x", "firm", "y", "w"]], categorical=["firm"])
    found = summary.estimate(pd.Series({"firm[2]": 1, "firm[0]": -1}))
    assert_allclose(found, summary.to_frame().loc["firm[2]"], rtol=1e-12)
    assert summary.estimate({"firm[0]": 1, "x": 0})[:2] == (0, 0)
    assert pickle.loads(pickle.dumps(summary)).estimate({"firm[2]": 1}) == found


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda s: s.estimate({"ex": 1}), ["estimate", "'ex'", "'x'"]),
        (lambda s: s.estimate({}), ["estimate", "no weights"]),
        (lambda s: s.estimate("x + z"), ["estimate", "dict"]),
        (lambda s: s.estimate({"x": "1"}), ["estimate", "numbers"]),
        (lambda s: s.estimate({"x": np.nan}), ["'x'", "finite"]),
        (lambda s: s.estimate({"firm": 1}), ["'firm'", "'firm[1]'"]),
        (lambda s: s.estimate({"x": 1}, level=5), ["level"]),
        (lambda s: s.test({"x": None}), ["test", "numbers"]),
        (lambda s: s.test("x", value=np.inf), ["value", "finite"]),
        (lambda s: s.test("x", value="1"), ["value", "number"]),
        (lambda s: s.test("x", "z", value=[1]), ["value", "2"]),
    ],
)
def test_a_question_that_is_not_one_is_refused_by_name(ask, words):
    with raises_naming(*words):
        ask(summary_of(panel(), categorical=["firm"]))


def test_a_penalised_fit_answers_none_of_them():
    summary = Regressor(alpha=1).fit(noisy_frame(), "y").summary()
    for name, arguments in {"estimate": [{"a": 1}], "anova": []}.items():
        with raises_naming(name, "alpha"):
            getattr(summary, name)(*arguments)


@pytest.mark.parametrize("workers", [24, 132])
def test_each_column_is_tested_against_the_fit_without_it(workers):
    frame = panel(workers).assign(region=lambda f: f.worker % 4, born=lambda f: np.cos(f.worker))
    categories = ["worker", "firm", "year", "region"]
    summary = summary_of(frame, categorical=categories)
    columns = {
        name: indicators(frame[name]).toarray() if name in categories else frame[[name]]
        for name in frame.columns.drop(["y", "w"])
    }

    def left(names):
        design = (
            with_ones(np.hstack([columns[name] for name in names])) * frame[["w"]].values ** 0.5
        )
        y = frame.y * frame.w**0.5
        coef, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
        return np.array([((y - design @ coef) ** 2).sum(), -rank])

    table = summary.anova()
    assert list(table.index) == list(columns)
    for name in columns:
        gain, df = left(set(columns) - {name}) - left(columns)
        f = gain / df / summary.sigma**2 if df else np.nan
        assert_allclose(table.loc[name], [f, df, stats.f.sf(f, df, summary.df_resid)], rtol=1e-7)


@pytest.mark.parametrize("workers", [24, 132])
@pytest.mark.parametrize("cov", COVS)
def test_a_term_with_redundant_levels_is_tested_on_what_it_adds(cov, workers):
    frame = panel(workers, years=20)[["x", "worker", "year", "y", "w"]]
    frame["year"] %= 6
    plain = summary_of(frame, cov, categorical=["worker", "year"])
    late = summary_of(frame.assign(late=frame.year > 2), cov, categorical=["worker", "year"])
    same = [{"year[1]": 1}, {"year[2]": 1}, *({f"year[{j}]": 1, "year[3]": -1} for j in (4, 5))]
    expected = plain.test(*same)
    assert_allclose(late.anova().loc["year"], [expected.f, 4, expected.p], rtol=1e-8)
    assert_allclose(late.test("year").f, expected.f, rtol=1e-8)
    assert_allclose(late.anova().f["x"], plain.t[1] ** 2, rtol=1e-8)


@pytest.mark.parametrize("workers", [30, 130, MANY])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_within_r2_is_that_of_the_rows_less_their_effects(workers, fit_intercept):
    frame = panel(workers).assign(kind=lambda f: np.where(f.x > 1, "high", "low"))
    frame = frame[["kind", "z", "worker", "year", "y", "w"]]
    summary = summary_of(frame, categorical=["worker", "year"], fit_intercept=fit_intercept)
    numbers = frame.assign(kind=frame.kind == "low")
    values, _, _ = within(numbers, ["kind", "z", "y"], ["worker", "year"], frame.w)
    residuals = Textbook.of(values[:, :2], values[:, 2], frame.w).residuals
    expected = 1 - frame.w @ residuals**2 / (frame.w @ values[:, 2] ** 2)
    assert_allclose(summary.r2_within, expected, rtol=1e-9)
    assert f"within {expected:.4g}" in str(summary)


def test_within_r2_needs_effects_and_something_that_they_leave():
    assert np.isnan(Regressor().fit(noisy_frame(), "y").summary().r2_within)
    frame = panel().assign(y=lambda f: np.sin(f.worker))
    assert np.isnan(summary_of(frame, categorical=["worker"]).r2_within)


def test_the_seatbelt_panel_has_fixests_within_r2():
    frame = pd.read_csv(data_path("tables/seatbelts.csv"))
    X = frame[["seatbelt", "state", "year"]].assign(income=np.log(frame.income))
    summary = Regressor(missing="drop", categorical=["year"]).fit(X, frame.fatalities).summary()
    assert_allclose(summary.r2_within, 0.034736937221, rtol=1e-9)
