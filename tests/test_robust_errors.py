"""`cov`, against R's published figures, statsmodels and the textbook's formulas."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from checks import raises_naming
from fitting import COLUMN_LIMIT, noisy
from frames import dummies, shops
from gradfit import Regressor
from panels import KINDS, Textbook, fitted, panel, with_ones
from reference import data_path


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


def read(name):
    return pd.read_csv(data_path(f"tables/{name}.csv"))


def expected_cov(kind, frame, design, y, weights=None):
    settings, groups = kind
    return Textbook.of(design, y, weights).cov(
        settings["cov"], groups=[frame[name] for name in groups], lags=settings.get("lags")
    )


def assert_same_cov(got, expected, tolerance=1e-9):
    scales = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(got / scales, expected / scales, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("cov", "groups", "errors"),
    [
        ("HC1", None, [0.0283606722, 0.0283951615]),
        ("HC3", None, [0.0283662798, 0.0284121013]),
        ("cluster", "firm", [0.0670127037, 0.0505957259]),
        ("cluster", "year", [0.0233867211, 0.0333889134]),
        ("cluster", ["firm", "year"], [0.0680669527, 0.0552973906]),
    ],
)
def test_petersens_errors_are_those_of_r(cov, groups, errors):
    frame = read("petersen")[["x", "y", *np.atleast_1d(groups or [])]]
    summary = Regressor(cov=cov).fit(frame, "y", groups=groups).summary()
    assert_allclose(summary.std_err, errors, rtol=1e-8)
    if groups == "year":
        assert_allclose(summary.p, [0.236247035, 1.85732420e-10], rtol=1e-8)


@pytest.mark.parametrize(
    ("effects", "k", "errors"),
    [
        (["firm", "year"], 22, [0.0108244295, 0.0478483966]),
        (["firm"], 3, [0.0151944939, 0.0527517718]),
    ],
)
def test_grunfelds_errors_are_those_of_fixest(effects, k, errors):
    frame = read("grunfeld")[["inv", "value", "capital", *effects]]
    summary = (
        Regressor(cov="cluster", categorical=effects).fit(frame, "inv", groups="firm").summary()
    )
    assert_allclose(summary.std_err[1:3], errors, rtol=1e-8)
    assert f"K = {k}," in summary.convention
    assert "10 clusters" in " ".join(str(summary).split())
    # The intercept is the first firm's effect.
    assert_array_equal(
        np.isnan(summary.std_err), [n.startswith(("firm", "intercept")) for n in summary.names]
    )


def test_hac_errors_on_dates_are_those_of_sandwich():
    frame = read("bike_day").assign(dteday=lambda f: pd.to_datetime(f.dteday))
    summary = Regressor(cov="HAC", lags=7).fit(frame[["dteday", "temp"]], frame.cnt).summary()
    assert_allclose(summary.std_err, [6587.076551, 0.442311378, 456.7887319], rtol=1e-8)


@pytest.mark.parametrize(("rows", "lags"), [(30, 3), (100, 4), (731, 6), (51_200, 16)])
def test_the_default_lags_follow_the_rows(rows, lags):
    X, y, _ = noisy(rows, 1)
    assert f"with {lags} lags" in Regressor(cov="HAC").fit(X, y).summary().convention


@pytest.mark.parametrize("lags", [0, 1, 700, 19_999])
def test_hac_errors_hold_across_chunks_for_any_lags(lags):
    X, y, _ = noisy(20_000, 4)
    book = Textbook.of(with_ones(X), y)
    padded = np.pad(book.scores, [(lags + 1, lags), (0, 0)]).cumsum(axis=0)
    windows = padded[lags + 1 :] - padded[: -lags - 1]
    expected = book.bread @ windows.T @ windows @ book.bread / (lags + 1) * 20_000 / 19_995
    assert_same_cov(Regressor(cov="HAC", lags=lags).fit(X, y).summary().cov, expected)


@pytest.mark.parametrize("workers", [60, 4000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_covariance_is_the_textbooks(kind, workers, weighted, fit_intercept):
    frame = panel(workers, firms=30)
    X, weights = frame[["x", "z"]], 1e9 * frame.w if weighted else None
    summary = fitted(kind, frame, X, frame.y, weights, fit_intercept=fit_intercept).summary()
    expected = expected_cov(kind, frame, with_ones(X) if fit_intercept else X, frame.y, weights)
    assert_same_cov(summary.cov, expected)
    assert_allclose(summary.std_err, np.sqrt(np.diag(expected)), rtol=1e-9)
    slopes, among = summary.coef[-2:], expected[-2:, -2:]
    assert_allclose(summary.f, slopes @ np.linalg.solve(among, slopes) / 2, rtol=1e-8)


def test_categories_gaps_zero_weights_and_several_targets_go_together(kind):
    frame = shops(900).assign(worker=np.arange(900) // 9, firm=np.arange(900) % 47)
    frame.loc[::17, "x"], frame.loc[3::29, "town"], frame.loc[5::31, "w"] = np.nan, None, 0
    X, targets = frame[["x", "town", "z", "size"]], np.c_[frame.y, frame.y**2]
    model = fitted(kind, frame, X, targets, frame.w, missing="drop")
    kept = frame[X.notna().all(axis=1) & (frame.w > 0)]
    for target in (0, 1):
        summary = model.summary(target)
        design, y = with_ones(dummies(kept[X.columns])), targets[kept.index, target]
        expected = expected_cov(kind, kept, design, y, kept.w)
        assert_same_cov(summary.cov, expected, 1e-8)
    assert summary.n_dropped == (X.isna().any(axis=1) & (frame.w > 0)).sum()


def test_sparse_x_has_the_errors_of_dense_x(kind):
    frame, rng = panel(400, firms=90), np.random.default_rng(1)
    X = rng.normal(size=(2000, 30)) * (rng.random((2000, 30)) < 0.1)
    ours, dense = (fitted(kind, frame, own, frame.y).summary() for own in (sparse.csr_array(X), X))
    assert_same_cov(ours.cov, dense.cov)


@pytest.mark.parametrize("offset", [2**40, 2**60])
def test_large_offsets_cost_no_digits(kind, offset):
    frame = panel(2000, firms=30)
    X, y = (100 * frame[["x", "z"]]).round().astype(int), (100 * frame.y).round().astype(int)
    near, far = (fitted(kind, frame, X + shift, y + shift).summary() for shift in (0, offset))
    assert_allclose(far.std_err[1:], near.std_err[1:], rtol=1e-11)


def test_a_nearly_perfect_fit_keeps_the_digits_of_its_errors(kind):
    frame = panel(500, firms=30)
    X, noise = (100 * frame[["x", "z"]]).round(), frame.y.round()
    plain, steep = (fitted(kind, frame, X, noise + slope * X.x).summary() for slope in (0, 2**33))
    assert_allclose(steep.std_err, plain.std_err, rtol=1e-7)


def test_nearly_dependent_columns_keep_the_digits_of_their_errors(kind):
    frame = panel(500, firms=30)
    x, z = (100 * frame.x).round(), frame.z.round()
    apart = fitted(kind, frame, np.c_[x, z], frame.y).summary()
    close = fitted(kind, frame, np.c_[x, z + 2**20 * x], frame.y).summary()
    assert_allclose([close.std_err[2], close.f], [apart.std_err[2], apart.f], rtol=1e-7)


def test_threads_change_no_bit(kind):
    frame = panel(20_000, firms=50)
    one, three = (
        fitted(kind, frame, frame[["x", "z"]], frame.y, n_jobs=n).summary().cov for n in (1, 3)
    )
    assert_array_equal(one, three)


def test_the_errors_are_saved_with_the_model(kind, tmp_path):
    frame = panel()
    model = fitted(kind, frame, frame[["x", "z"]], frame.y, frame.w)
    model.save(tmp_path / "model")
    for copy in (Regressor.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.summary().to_dict().__repr__() == model.summary().to_dict().__repr__()


@pytest.mark.parametrize("source", ["dask", "polars"])
def test_a_source_that_can_be_read_twice_gives_the_same_errors(kind, source, monkeypatch):
    monkeypatch.setattr("gradfit._passes.batches._BATCH_ROWS", 7)
    (settings, groups), frame = kind, panel()
    frame.loc[:20, "x"], frame["w"] = np.nan, frame.w * 4.0 ** (frame.index // 100)
    frame = frame[["x", "z", "year", "y", "w", *groups]]
    model = Regressor(**settings, missing="drop", categorical=["year"])
    whole = model.fit(frame, "y", "w", groups=groups or None).summary()
    lazy = dd.from_pandas(frame, 43) if source == "dask" else pl.from_pandas(frame).lazy()
    parts = model.fit(lazy, "y", "w", groups=groups or None).summary()
    assert_same_cov(parts.cov, whole.cov)
    assert (parts.n_dropped, parts.n_clusters) == (21, whole.n_clusters)
    assert_allclose(parts.aic, whole.aic, rtol=1e-12)


def test_dask_takes_labels_that_are_no_column():
    frame = panel()
    lazy, whole = dd.from_pandas(frame, 4), Regressor(cov="cluster")
    whole.fit(frame[["x"]], frame.y, groups=frame.firm)
    for groups in (lazy.firm, frame.firm.to_numpy()):
        model = Regressor(cov="cluster").fit(lazy[["x"]], lazy.y, groups=groups)
        assert_same_cov(model.summary().cov, whole.summary().cov)


def test_a_source_that_changes_between_its_passes_is_refused():
    rng = np.random.default_rng(0)
    lazy = dd.from_pandas(panel()[["x", "y"]], 1)
    lazy = lazy.map_partitions(lambda part: part.assign(y=rng.normal(size=len(part))))
    with raises_naming("other rows", "collect"):
        Regressor(cov="HC1").fit(lazy, "y")


def test_rows_that_are_seen_once_are_refused_at_once():
    frame, model = panel()[["x", "y"]], Regressor(cov="HC1")
    batches = iter([frame])
    with raises_naming("HC1", "once"):
        model.fit(batches, "y")
    assert next(batches) is frame
    with raises_naming("cov", "partial_fit", "fit"):
        model.partial_fit(frame, "y")
    with raises_naming("cov", "merge", "fit"):
        model.fit(frame, "y").merge(model)


@pytest.mark.parametrize(
    "form",
    [
        lambda f: (f.firm, f.worker),
        lambda f: [list(f.firm.astype(str)), f.worker.to_numpy(float)],
        lambda f: f[["firm", "worker"]],
        lambda f: f[["firm", "worker"]].to_numpy(),
        lambda f: (f.firm.astype("category"), pl.Series(f.worker * 10**12)),
    ],
)
def test_groups_come_in_any_form(form):
    frame, model = panel(), Regressor(cov="cluster")
    named = model.fit(frame[["x", "y", "firm", "worker"]], "y", groups=("firm", "worker")).summary()
    assert_same_cov(model.fit(frame[["x"]], frame.y, groups=form(frame)).summary().cov, named.cov)
    mixed = model.fit(frame[["x", "firm"]], frame.y, groups=["firm", frame.worker]).summary()
    assert_same_cov(mixed.cov, named.cov)


def test_a_gap_beside_clusters_is_dropped_with_its_label():
    x, y = [1, 2, np.nan, 4, 5, 7, 8, 9, 12], [2, 5, 4, 6, 9, 9, 15, 14, 21]
    model = Regressor(cov="cluster", missing="drop").fit(x, y, groups=np.arange(9) // 3)
    assert_allclose(model.summary().std_err, [0.83860, 0.12440], atol=5e-6)


def test_a_row_without_a_group_is_refused_or_dropped():
    frame = panel()[["x", "y", "firm"]].astype(float)
    frame.loc[7, "firm"] = np.nan
    with raises_naming("groups", "row 7", "drop"):
        Regressor(cov="cluster").fit(frame, "y", groups="firm")
    model = Regressor(cov="cluster", missing="drop")
    dropped = model.fit(frame, "y", groups="firm").summary()
    assert dropped.n_dropped == 1
    assert_same_cov(dropped.cov, model.fit(frame.dropna(), "y", groups="firm").summary().cov)


@pytest.mark.parametrize(
    ("settings", "groups", "words"),
    [
        ({"cov": "hc1"}, None, ["cov", "hc1", "HC1"]),
        ({"cov": "cluster"}, None, ["groups", "cluster"]),
        ({"cov": "cluster"}, ["firm", "year", "worker"], ["groups", "3 columns", "two"]),
        ({"cov": "cluster"}, "frim", ["groups", "frim", "firm"]),
        ({"cov": "cluster"}, ["firm", "yaer"], ["groups", "yaer", "year"]),
        ({"cov": "cluster"}, [1, 2, 3], ["groups", "3", "300"]),
        ({"cov": "cluster", "categorical": [1]}, "worker", ["categorical", "names"]),
        ({"alpha": "cv"}, ["firm", "year"], ["groups", "one"]),
        ({"cov": "HAC", "lags": 300}, None, ["lags", "300"]),
        ({"cov": "HAC", "lags": -1}, None, ["lags", "-1"]),
        ({"lags": 3}, None, ["lags", "HAC"]),
    ],
)
def test_bad_requests_are_named(settings, groups, words):
    with raises_naming(*words):
        Regressor(**settings).fit(panel(), "y", groups=groups)


def test_wide_x_is_refused_before_it_is_fitted():
    with raises_naming("cov", COLUMN_LIMIT):
        Regressor(cov="HC1").fit(np.ones((3, COLUMN_LIMIT + 1)), [1, 2, 3])


def test_groups_that_nothing_used_get_a_note():
    summary = Regressor().fit(panel(), "y", groups="firm").summary()
    assert any('cov="cluster"' in note for note in summary.notes)


def test_a_two_way_covariance_is_not_clipped_and_a_negative_variance_is_nan():
    negative = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y, groups = (
            rng.normal(size=(60, 3)) + 1,
            rng.normal(size=60),
            rng.integers(4, size=(2, 60)),
        )
        raw = Textbook.of(with_ones(X), y).cov("cluster", groups=groups)
        summary = Regressor(cov="cluster").fit(X, y, groups=list(groups)).summary()
        known = raw.diagonal() > 0
        assert_array_equal(np.isfinite(summary.std_err), known)
        assert_allclose(summary.cov[np.ix_(known, known)], raw[np.ix_(known, known)], atol=1e-12)
        assert any("zero or negative" in note for note in summary.notes) == (not known.all())
        negative += not known.all()
    assert negative > 5


def test_confidence_intervals_follow_cov_and_prediction_intervals_stay_classical():
    frame = panel()
    X = frame[["x", "z"]]
    model = Regressor(cov="cluster").fit(X, frame.y, groups=frame.firm)
    peer = sm.OLS(frame.y, with_ones(X)).fit(
        cov_type="cluster", cov_kwds={"groups": frame.firm}, use_t=True
    )
    margin = stats.t.ppf(0.975, 11) * peer.get_prediction(with_ones(X)).se_mean
    expected = np.c_[peer.fittedvalues - margin, peer.fittedvalues + margin]
    assert_allclose(model.predict_interval(X, kind="confidence"), expected, rtol=1e-8)
    assert_allclose(model.summary().conf_int(), peer.conf_int(), rtol=1e-9)
    assert_allclose(model.predict_interval(X), Regressor().fit(X, frame.y).predict_interval(X))


@pytest.mark.parametrize("source", ["frame", "sparse", "dask"])
@pytest.mark.parametrize("ways", [["worker"], ["worker", "block"]])
def test_clusters_beside_many_dummies_are_the_textbooks(source, ways):
    frame = panel(900, firms=150, moves=0.9).assign(
        z=lambda f: f.z + 1000, block=np.arange(4500) % 97
    )
    design = np.c_[frame.x, frame.z, pd.get_dummies(frame.firm, drop_first=True)].astype(float)
    groups = [frame[name] for name in ways]
    expected = Textbook.of(with_ones(design), frame.y).cov("cluster", groups=groups)
    X, y = frame[["x", "z", "firm"]].astype({"firm": "category"}), np.c_[-frame.x, frame.y]
    X = {"frame": X, "sparse": sparse.csr_array(design), "dask": dd.from_pandas(X, 9)}[source]
    summary = Regressor(cov="cluster").fit(X, y, groups=groups).summary(1)
    if source != "sparse" or len(ways) == 1:  # There the dummies are numbers, and are clipped.
        assert_same_cov(summary.cov, expected, 1e-8)
    assert summary.n_clusters == [900, 97][: len(ways)]


@pytest.mark.parametrize("noise", [0, 1e-15, 1e-14, 1e-12])
def test_an_exact_fit_has_robust_errors_of_its_rounding(noise):
    for seed in range(10):
        x, errors = np.random.default_rng(seed).normal(size=(2, 200))
        frame = pd.DataFrame({"x": x, "y": 2 * x + 1 + noise * errors})
        for source in (frame, pl.LazyFrame(frame)):
            assert Regressor(cov="HC1").fit(source, "y").summary().std_err[1] < 1e-12


def test_without_an_intercept_an_offset_costs_no_digits(kind):
    frame = panel(firms=30)
    x = (100 * frame.x).round()
    near, far = (
        fitted(kind, frame, with_ones(x + shift), frame.y, fit_intercept=False).summary()
        for shift in (0, 1e11)
    )
    assert_allclose(far.std_err[1], near.std_err[1], rtol=1e-10)


def test_without_an_intercept_an_offset_costs_the_leverages_no_digits(rng):
    x = rng.integers(-300, 300, size=200)
    y = rng.normal(size=200)
    X = with_ones(x + 1e11)
    deviations = x - x.mean()
    expected = 1 / 200 + deviations**2 / (deviations @ deviations)
    leverage = Regressor(fit_intercept=False).fit(X, y).influence(X, y).leverage
    assert_allclose(leverage, expected, rtol=1e-12)
