"""Two-stage least squares equals R's figures, and the textbook's formulas in NumPy."""

import pickle
from functools import reduce

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from checks import raises_naming
from formulas import assert_same_model, matrices
from gradfit import Regressor
from reference import data_path


def market(rows=600, firms=12, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["x", "z", "tax", "shock", "noise"])
    frame["firm"] = np.arange(rows) % firms
    frame["year"] = np.arange(rows) // firms
    frame["judge"] = rng.choice(["hard", "mild", "soft"], rows)
    frame["town"] = rng.integers(30, size=rows)
    frame["w"] = rng.uniform(0.5, 2, rows)
    effect = np.sin(frame.firm)
    frame["price"] = frame.z + frame.tax / 2 + frame.shock + effect + 50
    frame["ads"] = (frame.judge == "soft") - frame.tax + frame.shock + rng.normal(size=rows)
    noise = frame.shock + frame.noise * (1 + abs(frame.z))
    return frame.assign(y=frame.x - 2 * frame.price + frame.ads + effect + noise)


MARKET = market()
FORMULA = "y ~ x + [price + ads ~ z + tax + judge]"
SLOPES = ["x", "price", "ads"]


def sandwich(X, residuals, weights, frame, cov, nested=0):
    """The covariance of least squares on X, given the residuals."""
    rows, size = X.shape
    bread = np.linalg.inv(X.T * weights @ X)
    if cov == "classical":
        return bread * (weights @ residuals**2) / (rows - size)
    scores = X * (weights * residuals)[:, None]
    if cov == "HC1":
        return bread @ scores.T @ scores @ bread * rows / (rows - size)
    keys = frame.town if cov == "cluster" else frame.year
    lags = abs(frame.year.to_numpy() - frame.year.to_numpy()[:, None])
    kernel = {
        "cluster": np.equal.outer(keys.to_numpy(), keys.to_numpy()),
        "DK": np.maximum(1 - lags / 3, 0),
        "HAC": np.maximum(1 - lags / 3, 0) * np.equal.outer(*[frame.firm.to_numpy()] * 2),
    }[cov]
    factor = keys.nunique() / (keys.nunique() - 1) * (rows - 1) / (rows - size + nested)
    return bread @ scores.T @ kernel @ scores @ bread * factor


ARGUMENTS = {
    "classical": {},
    "HC1": {},
    "cluster": {"groups": "town"},
    "HAC": {"groups": "firm", "on": "year"},
    "DK": {"on": "year"},
}


def fitted(formula, source, cov, **arguments):
    lags = 2 if cov in ("HAC", "DK") else None
    return Regressor(formula, cov=cov, lags=lags).fit(source, **ARGUMENTS[cov], **arguments)


@pytest.mark.parametrize("cov", ARGUMENTS)
@pytest.mark.parametrize("rest", ["", "- 1", "| firm", "| firm + year"])
@pytest.mark.parametrize("firms", [12, 150])
def test_the_table_is_the_textbooks(cov, rest, firms):
    frame = market(firms=firms)
    summary = fitted(f"{FORMULA} {rest}", frame, cov, sample_weight="w").summary()
    terms = rest.replace("| firm", "+ C(firm)").replace("year", "C(year)")
    y, X = matrices(f"y ~ x + price + ads {terms}", frame)
    _, Z = matrices(f"y ~ x + z + tax + judge {terms}", frame)
    places = [X.columns.get_loc(name) for name in SLOPES]
    excluded = [j for j, name in enumerate(Z) if name not in X]
    X, Z, w = X.to_numpy(), Z.to_numpy(), frame.w.to_numpy()
    project = np.linalg.solve(Z.T * w @ Z, Z.T * w)
    fits = Z @ project @ X
    coef = np.linalg.solve(fits.T * w @ X, fits.T * w @ y)
    residuals = y - X @ coef
    rows = summary.to_frame().loc[SLOPES]
    assert_allclose(rows.coef, coef[places], 1e-8)
    errors = np.sqrt(np.diag(sandwich(fits, residuals, w, frame, cov))[places])
    assert_allclose(rows.std_err, errors, 1e-8)
    centre = np.average(y, weights=w) * (rest != "- 1")
    assert summary.r2 == pytest.approx(1 - w @ residuals**2 / (w @ (y - centre) ** 2), rel=1e-9)

    assert list(summary.first_stage) == ["price", "ads"]
    for name, test in summary.first_stage.items():
        first = project @ frame[name].to_numpy()
        among = sandwich(Z, frame[name].to_numpy() - Z @ first, w, frame, cov)
        among = among[np.ix_(excluded, excluded)]
        assert test.df[0] == len(excluded)
        if len(excluded) < test.df[1]:
            f = first[excluded] @ np.linalg.solve(among, first[excluded]) / len(excluded)
            assert test.f == pytest.approx(f, rel=1e-8)
    statistic = len(y) * (w @ (Z @ project @ residuals) ** 2) / (w @ residuals**2)
    df = len(excluded) - 2
    assert summary.sargan == pytest.approx((statistic, df, stats.chi2.sf(statistic, df)), rel=1e-8)


@pytest.mark.parametrize("rest", ["", "| firm"])
def test_an_instrument_within_one_cluster_leaves_an_error_only_beside_another(rest):
    frame = MARKET.assign(local=MARKET.z * (MARKET.town == 0))
    alone = fitted(f"y ~ x + [price ~ local] {rest}", frame, "cluster").summary()
    assert np.isnan(alone.to_frame().std_err["price"])

    summary = fitted(f"y ~ x + [price ~ local + tax] {rest}", frame, "cluster").summary()
    terms = rest.replace("| firm", "+ C(firm)")
    y, X = matrices(f"y ~ x + price {terms}", frame)
    _, Z = matrices(f"y ~ x + local + tax {terms}", frame)
    fits = Z.to_numpy() @ np.linalg.lstsq(Z, X)[0]
    residuals = y - X.to_numpy() @ np.linalg.lstsq(fits, y)[0]
    variances = np.diag(sandwich(fits, residuals, np.ones(len(y)), frame, "cluster"))
    expected = np.sqrt(variances[X.columns.get_loc("price")])
    assert summary.to_frame().std_err["price"] == pytest.approx(expected, rel=1e-8)


def test_a_control_within_one_cluster_has_no_error_beside_instruments():
    frame = MARKET.assign(local=MARKET.x * (MARKET.town == 0))
    errors = (
        fitted("y ~ [price ~ z + tax] + local | firm", frame, "cluster")
        .summary()
        .to_frame()
        .std_err
    )
    assert np.isnan(errors["local"])
    assert errors["price"] > 0


@pytest.mark.parametrize("rest", ["", "- 1", "| firm"])
def test_instruments_that_move_two_columns_alike_are_weak_together(rest):
    frame = market(firms=150)
    frame["twin"] = frame.price + np.random.default_rng(1).normal(size=len(frame))
    summary = Regressor(f"y ~ x + [price + twin ~ z + tax + judge] {rest}").fit(frame).summary()
    terms = rest.replace("| firm", "+ C(firm)")
    _, Z = matrices(f"y ~ x + z + tax + judge {terms}", frame)
    _, X = matrices(f"y ~ x + twin {terms}", frame)
    excluded = len(set(Z) - set(X))
    X, Z, price = X.to_numpy(), Z.to_numpy(), frame.price.to_numpy()
    projection = Z @ np.linalg.pinv(Z)
    residuals = price - X @ np.linalg.lstsq(projection @ X, price)[0]
    explained = residuals @ projection @ residuals
    noise = (residuals @ residuals - explained) / (len(Z) - Z.shape[1])
    (note,) = (note for note in summary.notes if "weak" in note)
    assert f"'price' ({explained / (excluded - 1) / noise:.2f})" in note
    assert "weak" not in str(Regressor(f"{FORMULA} | firm").fit(market(6000)).summary())


def test_a_first_stage_without_an_f_says_where_to_see_one():
    frame = MARKET.assign(judge=MARKET.judge.where(MARKET.index > 0, "lone"))
    assert 'refit with cov="classical"' in " ".join(fitted(FORMULA, frame, "HC1").summary().notes)
    assert fitted(FORMULA, frame, "classical").summary().first_stage["price"].f > 10


def test_card_has_rs_figures():
    frame = pd.read_csv(data_path("tables/card.csv"))
    formula = "lwage ~ [educ ~ nearc2 + nearc4] + exper + expersq + black + smsa + south"
    summary = Regressor(formula).fit(frame).summary()
    assert summary.names[1] == "educ"
    assert_allclose([summary.coef[1], summary.std_err[1]], [0.16084872837, 0.048629088226], 1e-9)
    assert summary.first_stage["educ"].f == pytest.approx(9.4526885271, rel=1e-9)
    assert summary.first_stage["educ"].df == (2, 3002)
    assert summary.sargan == pytest.approx((2.6508122448, 1, 0.1034970014), rel=1e-9)
    for words in ("Two-stage", "First stage of educ: F 9.453", "Sargan 2.651", "weak for 'educ'"):
        assert words in str(summary)
    robust = Regressor(formula, cov="HC1").fit(frame).summary()
    assert robust.std_err[1] == pytest.approx(0.048570485181, rel=1e-9)


def test_seatbelts_has_fixests_figures():
    formula = "I(1000 * fatalities) ~ [seatbelt ~ enforce] + log(income) | state + year"
    model = Regressor(formula, missing="drop", cov="cluster")
    summary = model.fit(pd.read_csv(data_path("tables/seatbelts.csv")), groups="state").summary()
    assert_allclose([summary.coef[1], summary.std_err[1]], [-4.5258712972, 2.5769285621], 1e-9)
    assert summary.first_stage["seatbelt"].f == pytest.approx(54.5984133, rel=1e-8)
    assert "weak" not in str(summary)


@pytest.mark.parametrize("cov", ARGUMENTS)
def test_lazy_sources_dask_and_files_keep_the_table(cov):
    formula = f"{FORMULA} | firm"
    whole = fitted(formula, MARKET, cov)
    sources = (pl.from_pandas(MARKET).lazy(), dd.from_pandas(MARKET, 5))
    for model in (pickle.loads(pickle.dumps(whole)), *(fitted(formula, s, cov) for s in sources)):
        assert_same_model(model, whole, MARKET)
        assert_allclose(model.summary().std_err, whole.summary().std_err, 1e-9)
        assert str(model.summary()) == str(whole.summary())


def test_streams_and_merges_equal_the_whole_fit():
    frame = MARKET.sort_values("judge", ascending=False)
    parts = [frame[start : start + 70] for start in range(0, 600, 70)]
    whole = Regressor(FORMULA).fit(frame)
    streamed = reduce(Regressor.partial_fit, parts, Regressor(FORMULA))
    merged = reduce(Regressor.merge, (Regressor(FORMULA).partial_fit(part) for part in parts))
    for model in (streamed, merged, Regressor(FORMULA, solver="momentum", tol=1e-12).fit(frame)):
        assert_same_model(model, whole, frame)
        assert str(model.summary()) == str(whole.summary())


@pytest.mark.parametrize("cov", ["classical", "cluster"])
def test_a_gap_in_an_instrument_drops_its_row(cov):
    frame = MARKET.copy()
    for rows, column in ((slice(5), "z"), (slice(9, 14), "judge"), (slice(20, 25), "ads")):
        frame.loc[rows, column] = None
    model = Regressor(FORMULA, cov=cov, missing="drop").fit(frame, **ARGUMENTS[cov])
    expected = fitted(FORMULA, frame.dropna(), cov)
    assert_allclose(model.summary().std_err, expected.summary().std_err, 1e-10)


def test_large_offsets_and_many_rows_cost_no_digits():
    frame = market(50_000, 5000).round(3)
    moved = frame.assign(z=frame.z * 1000 + 2**40, price=frame.price + 2**20)
    got, expected = (
        fitted(f"{FORMULA} | firm", own, "cluster").summary() for own in (moved, frame)
    )
    assert_allclose(got.coef[1:4], expected.coef[1:4], 1e-7)
    assert_allclose(got.std_err[1:4], expected.std_err[1:4], 1e-7)


def test_a_prediction_needs_no_instruments():
    model = Regressor("y ~ x + [price + ads ~ log(z + 9) + tax + judge]").fit(MARKET)
    expected = MARKET[SLOPES] @ model.coef_ + model.intercept_
    assert_allclose(model.predict(MARKET[SLOPES]), expected, 1e-12)
    assert_allclose(model.predict(dd.from_pandas(MARKET[SLOPES], 2)).compute(), expected, 1e-12)
    assert_allclose(model.predict(MARKET.assign(z=np.nan, judge="new")), expected, 1e-12)
    assert model.score(MARKET[[*SLOPES, "y"]]) == pytest.approx(model.summary().r2, rel=1e-10)
    assert_allclose(model.predict_interval(MARKET[SLOPES]).mean(axis=1), expected, 1e-10)


def test_several_targets_and_interactions_share_a_first_stage():
    right = "x*judge + [price + price:judge ~ z*judge]"
    model = Regressor(f"y + noise ~ {right}", cov="HC1").fit(MARKET)
    for target in ("y", "noise"):
        expected = Regressor(f"{target} ~ {right}", cov="HC1").fit(MARKET).summary()
        assert_allclose(model.summary(target).std_err, expected.std_err, 1e-10)
        assert_allclose(model.summary(target).coef, expected.coef, 1e-10)
    assert expected.sargan.df == 0
    assert list(expected.first_stage) == ["price", "price:judge[mild]", "price:judge[soft]"]


@pytest.mark.parametrize(
    ("formula", "settings", "words"),
    [
        ("y ~ [price + ads ~ z]", {}, ["1 for 2", "'price'", "'ads'"]),
        ("y ~ x + [price ~ x]", {}, ["instrument"]),
        ("y ~ x + [price ~ z + I(2 * x)]", {}, ["'I(2 * x)'", "absorb"]),
        ("y ~ [price ~ z + I(firm % 2)] | firm", {}, ["'I(firm % 2)'", "absorb"]),
        ("y ~ [I(firm % 2) ~ z] | firm", {}, ["'I(firm % 2)'", "absorb"]),
        ("y ~ price + [price ~ z]", {}, ["price", "endogenous"]),
        ("y ~ [price ~ price + z]", {}, ["price", "endogenous"]),
        ("y ~ [price ~ z] + price:x", {}, ["price:x", "endogenous", "[a + a:g ~ z + z:g]"]),
        ("y ~ [log(price) ~ z] + I(price**2)", {}, ["I(price ** 2)", "endogenous"]),
        ("y ~ [price ~ z]:x", {}, ["[a:g ~ z:g]"]),
        ("y ~ [price ~ [ads ~ z]]", {}, ["[a:g ~ z:g]"]),
        ("y ~ x | [price ~ z]", {}, ["[a:g ~ z:g]"]),
        (FORMULA, {"alpha": 0.1}, ["alpha", "instruments"]),
        (FORMULA, {"alpha": "cv"}, ["alpha", "instruments"]),
        (FORMULA, {"positive": True}, ["positive", "instruments"]),
        (FORMULA, {"loss": "huber"}, ["loss", "instruments"]),
        (FORMULA, {"solver": "sgd"}, ["solver", "instruments"]),
        (FORMULA, {"cov": "HC3"}, ["cov", "instruments"]),
        (FORMULA, {"missing": "fill"}, ["missing", "instruments"]),
    ],
    ids=str,
)
def test_what_cant_go_with_instruments_is_refused_by_name(formula, settings, words):
    with raises_naming(*words):
        Regressor(formula, **settings).fit(MARKET)


def test_the_methods_that_would_be_least_squares_are_refused():
    model = Regressor(FORMULA).fit(MARKET)
    for call in (
        lambda: model.influence(MARKET),
        lambda: model.iter_steps(MARKET),
        lambda: model.fit_groups(MARKET, by="firm"),
        lambda: model.fit_rolling(MARKET, window=50),
    ):
        with raises_naming("instruments"):
            call()
