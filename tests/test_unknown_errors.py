"""An error that the rows can't tell is NaN, and never a false certainty."""

import re
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fitting import noisy
from gradfit import RankWarning, Regressor
from panels import KINDS, fitted, panel


def test_one_cluster_gives_no_errors():
    frame = panel()
    summary = Regressor(cov="cluster").fit(frame.x, frame.y, groups=np.zeros(300)).summary()
    assert np.isnan([*summary.std_err, *summary.p, summary.f, *summary.conf_int().ravel()]).all()
    assert np.isfinite(summary.coef).all()
    assert "one cluster" in summary.notes[0]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("level", ["a", "z"])
def test_a_row_of_leverage_one_gives_no_error_for_what_it_decides(kind, level):
    frame = panel(firms=30).assign(kind=np.resize(["m", "n"], 300))
    frame.loc[11, "kind"] = level
    model = fitted(kind, frame, frame[["x", "kind"]], frame.y)
    summary = model.summary()
    lost = [name for name, e in zip(summary.names, summary.std_err, strict=True) if np.isnan(e)]
    assert lost == (["kind[z]"] if level == "z" else ["intercept", "kind[m]", "kind[n]"])
    assert "leverage 1" in " ".join(summary.notes)
    assert np.isnan(summary.test("kind").f)
    bounds = model.predict_interval(frame[10:13], kind="confidence")
    assert_array_equal(np.isnan(bounds[:, 0]), [False, True, False])


@pytest.mark.parametrize("treated", [0, 1])
def test_a_treatment_within_one_cluster_has_no_error(treated):
    frame = panel().assign(treated=lambda f: (f.firm == 3) == treated)
    model = Regressor(cov="cluster").fit(frame[["x", "treated"]], frame.y, groups=frame.firm)
    assert_array_equal(np.isnan(model.summary().std_err), [not treated, False, True])
    assert "'treated': a level or column lies within one cluster" in model.summary().notes[0]


def test_more_coefficients_than_clusters_have_no_joint_test():
    X, y, _ = noisy(200, 6)
    summary = Regressor(cov="cluster").fit(X, y, groups=np.arange(200) % 5).summary()
    assert np.isnan([summary.f, summary.test(*summary.names[1:]).f]).all()
    assert np.isfinite(summary.test("x0", "x1").f)


@pytest.mark.parametrize("effects", [[], ["state", "year"]])
@pytest.mark.parametrize("partitions", [0, 7])
def test_a_wage_floor_that_rises_in_one_state_has_no_error(rng, effects, partitions):
    year, state = np.divmod(np.arange(600), 30)
    floor = 7.25 + 2 * (state == 7) * (year >= 10) + np.sin(state) * bool(effects)
    frame = pd.DataFrame({"floor": floor, "x": rng.normal(size=600), "y": rng.normal(size=600)})
    frame = frame.assign(state=state, year=year)[["floor", "x", "y", *{"state", *effects}]]
    source = dd.from_pandas(frame, partitions) if partitions else frame
    model = Regressor(cov="cluster", categorical=effects).fit(source, "y", groups="state")
    assert_array_equal(np.isnan(model.summary().std_err[1:3]), [True, False])


@pytest.mark.parametrize(("firms", "years"), [(40, 6), (300, 6), (2100, 6), (40, 120), (150, 120)])
@pytest.mark.parametrize("controls", [1, 2])
def test_a_treatment_with_one_control_cluster_has_no_error(rng, firms, years, controls):
    firm, year = np.divmod(np.arange(years * firms), years)
    X = pd.DataFrame(
        {"treated": (firm >= controls) & (year > 2), "x": 0, "firm": firm, "year": year}
    )
    model = Regressor(cov="cluster", categorical=["firm", "year"])
    for _ in range(20):
        model.fit(X.assign(x=rng.normal(size=len(X))), rng.normal(size=len(X)), groups="firm")
        assert_array_equal(np.isnan(model.summary().std_err[1:3]), [controls == 1, False])


def test_a_lone_control_among_few_clusters_has_no_error(rng):
    state, year = np.divmod(np.arange(120), 20)
    for _ in range(40):
        X = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
        X.insert(0, "treated", (state > 0) & (year > 9))
        model = Regressor(cov="cluster", categorical=["state", "year"])
        model.fit(X.assign(state=state, year=year), rng.normal(size=120), groups="state")
        assert_array_equal(np.isnan(model.summary().std_err[1:8]), [True] + [False] * 6)


def test_few_clusters_beside_many_with_one_row_keep_their_errors(rng):
    firm, year = np.divmod(np.arange(160), 20)
    X = pd.DataFrame({"firm": [*firm, *range(8, 48)], "year": [*year, *[0] * 40]})
    X.insert(0, "x", rng.normal(size=200))
    model = Regressor(cov="cluster", categorical=["firm", "year"])
    assert model.fit(X, rng.normal(size=200), groups="firm").summary().std_err[1] > 0


def lone_cluster(rng, clusters, periods, copies=1):
    """Only cluster 0 is treated, from halfway on. It has so many rows in each period."""
    cluster, period = np.divmod(np.arange(clusters * periods), periods)
    rows = np.repeat(np.arange(len(cluster)), np.where(cluster == 0, copies, 1))
    frame = pd.DataFrame(
        {"d": (cluster == 0) & (period >= periods // 2), "f": cluster, "t": period}
    )
    return frame.iloc[rows].assign(z=rng.normal(size=len(rows)), y=rng.normal(size=len(rows)))


def error_of_treatment(frame, weights=None):
    model = Regressor(categorical=["f", "t"], cov="cluster").fit(frame, "y", weights, groups="f")
    summary = model.summary()
    assert np.isfinite(summary.coef[1])
    return summary.std_err[1]


@pytest.mark.parametrize("code", [1e3, 9999, 9999999])
@pytest.mark.parametrize("clusters", [20, 150])
def test_a_far_value_in_the_one_treated_cluster_gives_it_no_error(clusters, code):
    for seed in range(10):
        frame = lone_cluster(np.random.default_rng(seed), clusters, 6)
        frame.loc[1, "z"] = code
        assert np.isnan(error_of_treatment(frame))


@pytest.mark.parametrize("size", [1, 4, 10, 13, 15, 20, 100])
@pytest.mark.parametrize("periods", [100, 101])
def test_one_treated_cluster_has_no_error_however_much_it_outweighs_the_others(periods, size):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        frame = lone_cluster(rng, 8, periods)
        assert np.isnan(error_of_treatment(frame, np.where(frame.f == 0, size, 1.0)))
        frame = lone_cluster(rng, 8, periods, size).sample(frac=1, random_state=seed)
        assert np.isnan(error_of_treatment(frame))


def test_a_treated_cluster_that_is_large_only_in_its_own_region_has_no_error(rng):
    treated = lone_cluster(rng, 8, 110, 30)
    elsewhere = lone_cluster(rng, 3, 110, 100).assign(d=False)
    elsewhere[["f", "t"]] += [8, 110]
    model = Regressor(categorical=["f", "t"], cov="cluster")
    with pytest.warns(RankWarning):
        model.fit(pd.concat([treated, elsewhere]), "y", groups="f")
    assert np.isnan(model.summary().std_err[1])


@pytest.mark.parametrize("periods", [10, 21, 101, 120])
@pytest.mark.parametrize("effects", ["", " | state + time"])
@pytest.mark.parametrize("quantile", [0.5, 0.3])
def test_a_quantile_has_no_error_for_one_treated_cluster(rng, periods, effects, quantile):
    """Its scores don't add up to 0 within that cluster, as a least-squares fit's do."""
    state, time = np.divmod(np.arange(30 * periods), periods)
    frame = pd.DataFrame({"state": state, "time": time, "d": (state == 0) & (time >= periods // 2)})
    frame[["x", "y"]] = rng.normal(size=(len(frame), 2))
    model = Regressor("y ~ d + x" + effects, loss="quantile", quantile=quantile, cov="cluster")
    errors = model.fit(frame, groups="state").summary().std_err
    assert_array_equal(np.isnan(errors[1:3]), [True, False])


@pytest.mark.parametrize("periods", [10, 120])
@pytest.mark.parametrize("apart", [1e-3, 0.02, 0.05, 1])
def test_a_sum_of_coefficients_that_one_cluster_decides_has_no_error(rng, periods, apart):
    state, time = np.divmod(np.arange(30 * periods), periods)
    treated = (state == 0) & (time >= periods // 2)
    z, noise = rng.normal(size=(2, len(state)))
    columns = {"a": treated / 2 + apart * z, "b": treated / 2 - apart * z, "y": treated + noise}
    frame = pd.DataFrame({"state": state, "time": time, **columns})
    model = Regressor("y ~ a + b | state + time", cov="cluster").fit(frame, groups="state")
    assert np.isnan(model.summary().estimate({"a": 1, "b": 1}).std_err)
    assert model.summary().estimate({"a": 1, "b": -1}).std_err > 0


def test_a_sum_of_unrelated_columns_that_one_of_many_clusters_decides_has_no_error(rng):
    state, time = np.divmod(np.arange(2000 * 10), 10)
    X = rng.normal(size=(len(state), 8))
    X -= X.mean(axis=1, keepdims=True)
    X[state == 0] += rng.normal(size=(10, 1)) * 16  # That leaves the columns nearly uncorrelated.
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    frame = frame.assign(state=state, time=time, y=rng.normal(size=len(state)))
    formula = "y ~ a + b + c + d + e + f + g + h | state + time"
    summary = Regressor(formula, cov="cluster").fit(frame, groups="state").summary()
    assert np.isnan(summary.estimate(dict.fromkeys("abcdefgh", 1)).std_err)
    assert summary.estimate({"a": 1, "b": -1}).std_err > 0


@pytest.mark.parametrize("states", [3, 4, 5, 9, 51])
@pytest.mark.parametrize("formula", ["y ~ treated | state + year", "y ~ treated + year"])
def test_no_single_treated_cluster_of_a_balanced_panel_has_an_error(formula, states):
    state, year = np.divmod(np.arange(10 * states), 10)
    y = np.random.default_rng(0).normal(size=len(state))
    frame = pd.DataFrame({"state": state, "year": year, "y": y})
    for chosen in range(states):
        frame["treated"] = 1.0 * ((state == chosen) & (year >= 5))
        summary = Regressor(formula, cov="cluster").fit(frame, groups="state").summary()
        assert np.isnan(summary.std_err[1]), chosen


def test_a_column_within_one_cluster_has_no_error_beside_levels_of_few_rows():
    for seed in range(50):
        rng = np.random.default_rng(seed)
        level, cluster = rng.integers(25, size=100), rng.integers(5, size=100)
        x, y = rng.normal(size=(2, 100))
        frame = pd.DataFrame({"x": x * (cluster == 0), "level": level, "y": y})
        model = Regressor("y ~ x + C(level)", cov="cluster").fit(frame, groups=cluster)
        assert np.isnan(model.summary().std_err[1]), seed


def decided_by_one_cluster(design, ways):
    """The coefficients that a fit without some cluster can't identify."""
    is_lost = np.zeros(design.shape[1], bool)
    for clusters in ways:
        for cluster in np.unique(clusters):
            others = design[clusters != cluster]
            values, vectors = np.linalg.eigh(others.T @ others)
            is_lost |= (vectors[:, values < 1e-8] ** 2).sum(axis=1) > 1e-12
    return is_lost


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("firms", [12, 30])
@pytest.mark.parametrize("ways", [["worker"], ["firm"], ["team"], ["shift"], ["team", "shift"]])
@pytest.mark.parametrize(("copies", "partitions"), [(2, 0), (2, 5), (50, 0)])
def test_levels_that_one_cluster_links_to_the_rest_have_no_errors(
    seed, firms, ways, copies, partitions
):
    rng = np.random.default_rng(seed)
    jobs = panel(105, firms, 4, seed, moves=firms / 200)[["worker", "firm"]]
    jobs = jobs.assign(team=jobs.worker % 23, shift=rng.integers(9, size=len(jobs)))
    dummies = pd.get_dummies(jobs[["worker", "firm"]].astype("category"), drop_first=True)
    design = np.c_[np.ones(len(jobs)), dummies]
    expected = decided_by_one_cluster(design, [jobs[way] for way in ways])

    frame = jobs.loc[jobs.index.repeat(copies), list(dict.fromkeys(["worker", "firm", *ways]))]
    frame = frame.reset_index(drop=True).assign(y=rng.normal(size=len(frame)))
    source = dd.from_pandas(frame, partitions) if partitions else frame
    model = Regressor("y ~ C(worker) + C(firm)", cov="cluster")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        errors = model.fit(source, groups=ways).summary().std_err
    assert np.isnan(errors[expected]).all()
    # Two ways can also give a variance below 0.
    assert len(ways) == 2 or np.isfinite(errors[~expected]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("clusters", [4, 12, 30])
@pytest.mark.parametrize(("rows", "levels"), [(125, 40), (135, 40), (320, 110), (400, 40)])
def test_a_cluster_with_more_rows_than_are_spare_decides_the_slope(seed, clusters, rows, levels):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.integers(levels, size=rows) for name in "abc"})
    dummies = pd.get_dummies(frame.astype("category"), drop_first=True)
    frame = frame.assign(x=rng.normal(size=rows), y=rng.normal(size=rows))
    groups = rng.integers(clusters, size=rows)
    expected = decided_by_one_cluster(np.c_[np.ones(rows), frame.x, dummies], [groups])
    model = Regressor("y ~ x | a + b + c", cov="cluster")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        errors = model.fit(frame, groups=groups).summary().std_err
    assert np.isnan(errors[1]) == expected[1]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("terms", ["C(a) + C(b)", "C(a) + C(b) + C(c)", "C(a) | b + c"])
def test_rare_levels_of_small_categories_have_errors_only_if_no_cluster_decides_them(seed, terms):
    rng = np.random.default_rng(seed)
    names = re.findall("[abc]", terms)
    frame = pd.DataFrame({name: (80 * rng.random(250) ** 2).astype(int) for name in names})
    dummies = pd.get_dummies(frame.astype("category"), drop_first=True)
    frame = frame.assign(x=rng.normal(size=250), y=rng.normal(size=250))
    groups = rng.integers(6, size=250)
    expected = decided_by_one_cluster(np.c_[np.ones(250), frame.x, dummies], [groups])
    model = Regressor(f"y ~ x + {terms}", cov="cluster")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        errors = model.fit(frame, groups=groups).summary().std_err
    assert list(np.isnan(errors)) == list(expected)
