"""`summary()` against published tables, NIST and statsmodels, and where it must hold back."""

import html
import pickle
import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

from fitting import merged, noisy, noisy_frame, streamed
from gradfit import ConvergenceWarning, RankWarning, Regressor, _core
from reference import HOURS, NIST_SETS, SCORES, G, R, U, digits, nist, table

# From R's lm: estimates, standard errors, then sigma, df, R², adjusted R² and F.
PUBLISHED = {
    "auto_mpg": (
        "-17.218435 -0.493376 0.019896 -0.016951 -0.006474 0.080576 0.750773 1.426141",
        "4.644294 0.323282 0.007515 0.013787 0.000652 0.098845 0.050973 0.278136",
        "3.328 384 0.8215 0.8182 252.4",
    ),
    "concrete": (
        "-23.331214 0.119804 0.103866 0.087934 -0.149918 0.292225 0.018086 0.020190 0.114222",
        "26.585504 0.008489 0.010136 0.012583 0.040177 0.093424 0.009392 0.010702 0.005427",
        "10.4 1021 0.6155 0.6125 204.3",
    ),
    "stackloss": (
        "-39.9197 0.7156 1.2953 -0.1521",
        "11.8960 0.1349 0.3680 0.1563",
        "3.243 17 0.9136 0.8983 59.9",
    ),
}
IN_STATSMODELS = {
    "coef": "params",
    "std_err": "bse",
    "t": "tvalues",
    "p": "pvalues",
    "df_resid": "df_resid",
    "r2": "rsquared",
    "r2_adj": "rsquared_adj",
    "f": "fvalue",
    "f_p": "f_pvalue",
}


def assert_matches(summary, peer):
    for ours, theirs in IN_STATSMODELS.items():
        assert_allclose(getattr(summary, ours), getattr(peer, theirs), rtol=1e-8, err_msg=ours)
    assert_allclose(summary.sigma**2, peer.scale, rtol=1e-10)
    assert_allclose(summary.conf_int(), peer.conf_int(), rtol=1e-9)
    assert_allclose(summary.conf_int(level=0.999), peer.conf_int(0.001), rtol=1e-9)


def deficient(X, y):
    with pytest.warns(RankWarning):
        return Regressor().fit(X, y).summary()


def test_the_study_time_example_has_its_textbook_errors():
    summary = Regressor().fit(HOURS, SCORES).summary()
    assert list(summary.names) == ["intercept", "x0"]
    assert_allclose([*summary.std_err, summary.r2], [5.623438, 0.349761, 0.954552], atol=5e-7)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_match_to_every_printed_digit(name):
    X, y = table(name)
    s = Regressor().fit(X, y).summary()
    assert list(s.names) == ["intercept", *X.columns]
    got = [*s.coef, *s.std_err, s.sigma, s.df_resid, s.r2, s.r2_adj, s.f]
    for value, printed in zip(got, " ".join(PUBLISHED[name]).split(), strict=True):
        # R rounds twice, so that auto_mpg's 1.426140495 is printed as 1.426141.
        assert abs(value - float(printed)) < 0.51 * 10.0 ** -len(printed.partition(".")[2])


def test_stackloss_has_its_published_overall_p_value():
    assert f"{Regressor().fit(*table('stackloss')).summary().f_p:.3e}" == "3.016e-09"


@pytest.mark.parametrize("name", NIST_SETS)
@pytest.mark.parametrize("size", [1, 100], ids=["by rows", "whole"])
def test_nist_certified_statistics_hold(name, size):
    data = nist(name)
    summary = streamed(size, data.X, data.y, fit_intercept=data.fit_intercept).summary()
    wanted = 7 if name == "Filip" else 13
    assert digits([summary.r2], [data.r2]) >= wanted
    if data.sigma == 0:
        assert max(summary.sigma, *summary.std_err) < 1e-13
    else:
        assert digits([*summary.std_err, summary.sigma], [*data.std_err, data.sigma]) >= wanted


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(6, 4), (30, 1), (300, 4), (400, 70)], ids=str)
def test_weighted_fits_match_statsmodels(shape, fit_intercept):
    X, y, weights = noisy(*shape)
    summary = Regressor(fit_intercept=fit_intercept).fit(X, y, weights).summary()
    assert_matches(summary, sm.WLS(y, sm.add_constant(X) if fit_intercept else X, weights).fit())


@pytest.mark.parametrize(("rows", "slope"), [(12, 1e8), (300, 2), (1_000_000, 0.02)])
def test_tiny_p_values_keep_their_digits(rows, slope):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    y = slope * x + noise
    peer, summary = sm.OLS(y, sm.add_constant(x)).fit(), Regressor().fit(x, y).summary()
    assert 0 < peer.pvalues[1] < 1e-75
    assert_allclose([*summary.p, summary.f_p], [*peer.pvalues, peer.f_pvalue], rtol=1e-6)
    assert_allclose(summary.conf_int(), peer.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("feed", [streamed, merged])
def test_streamed_merged_and_loaded_models_have_the_same_statistics(feed):
    X, y, weights = noisy()
    model = pickle.loads(pickle.dumps(feed(3, X, y, weights)))
    assert_matches(model.summary(), sm.WLS(y, sm.add_constant(X), weights).fit())


def test_rows_of_weight_zero_count_for_no_degree_of_freedom():
    y = 1 + 2 * U + np.cos(R)
    summary = Regressor().fit(U, y, sample_weight=R < 4).summary()
    assert_matches(summary, sm.OLS(y[:4], sm.add_constant(U[:4])).fit())


@pytest.mark.parametrize(("x_unit", "y_unit", "w_unit"), [(1e-100, 1e100, 1), (1e90, 1e-90, 1e-9)])
def test_units_change_no_test_statistic(x_unit, y_unit, w_unit):
    X, y, weights = noisy()
    plain = Regressor().fit(X, y, weights).summary()
    scaled = Regressor().fit(X * x_unit, y * y_unit, weights * w_unit).summary()
    assert_allclose([*scaled.t, scaled.f], [*plain.t, plain.f], rtol=1e-10)
    assert_allclose(scaled.sigma, plain.sigma * y_unit * np.sqrt(w_unit), rtol=1e-10)


@pytest.mark.parametrize("repeats", [1, 50_000])
def test_the_residual_error_of_a_nearly_perfect_fit_is_right(repeats):
    x = np.tile([0, 0, 1, 1, 3, 3], repeats)
    y = 100 + 7 * x + 2.0**-40 * (-1) ** np.arange(len(x))
    sigma = Regressor().fit(x, y).summary().sigma
    assert_allclose(sigma, 2.0**-40 * np.sqrt(len(x) / (len(x) - 2)), rtol=1e-3)


def test_a_target_is_picked_by_index_or_name():
    frame = noisy_frame()
    model = Regressor().fit(frame, ["c", "y"])
    for target in (1, "y"):
        peer = sm.OLS(frame.y, sm.add_constant(frame[["a", "b"]])).fit()
        assert_matches(model.summary(target), peer)
    for target in [(), (2,), ("price",)]:
        with pytest.raises(ValueError, match="target"):
            model.summary(*target)


# No false certainty


def test_a_full_set_of_dummies_has_no_p_values_and_says_why():
    summary = deficient(pd.DataFrame({"left": G, "right": 1 - G}), 100 + np.cos(5 * R))
    assert np.isnan([summary.coef, summary.std_err, summary.t, summary.p]).all()
    assert np.isnan(summary.conf_int()).all()
    assert summary.df_resid == 10
    assert all(name in " ".join(summary.notes) for name in ("left", "right"))
    assert " ".join(summary.notes[0].split()) in " ".join(str(summary).split())


@pytest.mark.parametrize(
    ("extra", "lost"),
    [(3 * U, [1, 4]), (1 - G, [0, 2, 4]), (np.full(12, 0.1), [4]), (np.zeros(12), [4])],
    ids=["multiple", "dummy", "constant", "zeros"],
)
def test_identified_coefficients_keep_their_errors_beside_dependent_ones(extra, lost):
    X, y = np.column_stack([U, G, R]), 1 + 2 * U + np.cos(R)
    summary, peer = deficient(np.column_stack([X, extra]), y), sm.OLS(y, sm.add_constant(X)).fit()
    for name in ("coef", "std_err", "p"):
        expected = np.append(getattr(peer, IN_STATSMODELS[name]), np.nan)
        expected[lost] = np.nan
        assert_allclose(getattr(summary, name), expected, rtol=1e-9, err_msg=name)
    assert_allclose([summary.f, summary.r2_adj], [peer.fvalue, peer.rsquared_adj])


def test_king_county_loses_only_its_three_dependent_areas():
    summary = deficient(*table("king_county"))
    lost = {name for name, p in zip(summary.names, summary.p, strict=True) if np.isnan(p)}
    assert lost == {"sqft_living", "sqft_above", "sqft_basement"}


def test_no_residual_degrees_of_freedom_means_no_errors_and_says_why():
    summary = Regressor().fit([1, 2], [3, 5]).summary()
    assert_allclose(summary.coef, [1, 2])
    assert summary.df_resid == 0
    assert np.isnan([*summary.std_err, *summary.p, summary.sigma, summary.f, summary.f_p]).all()
    assert np.isnan(summary.conf_int()).all()
    assert "degrees of freedom" in " ".join(summary.notes)


def test_a_constant_y_makes_no_slope_significant():
    summary = Regressor().fit(np.column_stack([U, R]), np.full(12, 0.1)).summary()
    assert not (np.array([*summary.p[1:], summary.f_p]) < 0.05).any()


@pytest.mark.parametrize("ask", [Regressor.summary, lambda model: model.predict_interval(12)])
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"alpha": 1e-9}, "penal"),
        ({"positive": True}, "positive|constrain"),
        ({"loss": "huber", "cov": "HC3"}, "(?i)huber|robust"),
        ({"learning_rate": 1e-3, "max_iter": 50, "tol": None}, "optimum|converge"),
        ({"learning_rate": 5e-3, "tol": 0.5}, "optimum|converge"),
    ],
)
def test_other_fits_give_no_classical_errors_and_say_why(settings, reason, ask):
    model = Regressor(**settings).fit(HOURS, SCORES)
    if ask is Regressor.summary and "learning_rate" not in settings:
        summary = model.set_params(**Regressor().get_params()).summary()
        assert np.isnan(summary.std_err).all()
        assert re.search(reason, summary.notes[0])
        return
    with pytest.raises(ValueError, match=reason):
        ask(model)
    with pytest.raises(ValueError, match=reason):
        ask(model.set_params(**Regressor().get_params()))


def test_a_fit_that_ran_out_of_steps_refuses_classical_errors():
    with pytest.warns(ConvergenceWarning):
        model = Regressor(solver="gd", max_iter=2).fit(*noisy())
    with pytest.raises(ValueError, match=r"optimum|converge"):
        model.summary()


@pytest.mark.parametrize("level", [0, 1, 95, np.nan])
def test_a_level_outside_zero_to_one_is_refused(level):
    with pytest.raises(ValueError, match="level"):
        Regressor().fit(HOURS, SCORES).summary().conf_int(level)


# Display


@pytest.mark.parametrize("unit", [1, -1e-100, 1e100])
def test_the_table_fits_80_columns_whatever_the_names_and_numbers(unit):
    frame = noisy_frame().eval("twin = a").assign(c=lambda f: f.c * unit)
    frame = frame.rename(columns={"a": "long" * 30, "y": "target" * 20})
    summary = deficient(frame, "target" * 20)
    assert repr(summary) == str(summary)
    assert max(map(len, str(summary).splitlines())) <= 80


def test_the_table_prints_each_coefficient_beside_its_name():
    summary = Regressor().fit(pd.DataFrame({"hours": HOURS}), SCORES).summary()
    line = next(line for line in str(summary).splitlines() if line.startswith("hours"))
    printed = [float(word) for word in line.split()[1:5]]
    assert_allclose(printed, [3.20585, 0.349761, 9.16585, 0.000787], rtol=5e-3)


def test_names_stay_text_in_html():
    names = ["<b>a</b>", "x < 5 & y", "$a$", "<i>y"]
    frame = noisy_frame().set_axis(names, axis=1).assign(**{"<u>twin": lambda f: f[names[0]]})
    page = deficient(frame, names[3])._repr_html_()
    tags = {element.tag for element in ET.fromstring(f"<div>{page}</div>").iter()}
    assert "table" in tags
    assert not tags & {"b", "i", "u"}
    assert "x < 5 & y" in html.unescape(page)


def test_to_dict_holds_every_figure():
    summary = Regressor().fit(noisy_frame(), "y").summary()
    for name in ["names", "sigma", *IN_STATSMODELS]:
        assert_equal(np.asarray(summary.to_dict()[name]), np.asarray(getattr(summary, name)))


def test_a_descent_within_its_tolerance_gets_the_p_values_of_the_optimum(rng):
    X = rng.normal(size=(10_000, 2))
    y = 1000 * X[:, 0] + 1e-3 * rng.normal(size=10_000)
    table = Regressor(solver="sgd", random_state=0).fit(X, y).summary()
    assert_allclose(table.p, sm.OLS(y, sm.add_constant(X)).fit().pvalues, rtol=1e-5)


def test_a_real_effect_in_a_coarse_float32_target_is_still_tested(rng):
    x = rng.normal(size=1000)
    y = (1e6 + 0.05 * x + 0.1 * rng.normal(size=1000)).astype(np.float32)
    expected = sm.OLS(y.astype(float), sm.add_constant(x)).fit().tvalues
    assert_allclose(Regressor().fit(x, y).summary().t, expected, rtol=1e-6)


@pytest.mark.parametrize("df", [1, 30, 1e6, 2e6, 1e9, 1e12])
def test_critical_values_match_scipy_at_any_degrees_of_freedom(df):
    assert_allclose(_core.critical_t(0.95, df), stats.t.ppf(0.975, df), rtol=1e-8)
