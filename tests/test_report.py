"""Joint tests, likelihoods, inflation factors, the frame of results, and influence."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.stats.outliers_influence import variance_inflation_factor

from checks import raises_naming
from fitting import noisy, streamed
from frames import dummies, shops
from gradfit import Regressor
from panels import with_ones
from reference import data_path, nist


@pytest.fixture
def penguins():
    frame = pd.read_csv(data_path("tables/penguins.csv"))
    return frame[["species", "flipper_length_mm", "sex", "body_mass_g"]]


def test_the_penguins_report_is_that_of_r(penguins):
    model = Regressor(missing="drop").fit(penguins, "body_mass_g")
    summary = model.summary()
    assert (summary.n_dropped, summary.test("species").df) == (11, (2, 328))
    assert_allclose(summary.test("species").f, 75.21772, rtol=1e-7)
    figures = [summary.log_likelihood, summary.aic, summary.bic]
    assert_allclose(figures, [-2364.387097, 4740.774194, 4763.623049], rtol=1e-9)
    found = model.influence(penguins, "body_mass_g")
    assert np.nanargmax(found.cooks_distance) == 39
    row = [found.cooks_distance[39], found.leverage[39], found.studentized[39]]
    assert_allclose(row, [0.027832193, 0.018268517, 2.762158725], rtol=3e-8)
    assert_array_equal(np.isnan(found), [penguins.isna().any(axis=1)] * 4)
    robust = model.set_params(cov="HC3").fit(penguins, "body_mass_g").summary()
    expected = [514.39105097, 50.34635092, 84.99264221, 2.75135265, 37.91005353]
    assert_allclose(robust.std_err, expected, rtol=1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_joint_tests_and_the_likelihood_are_statsmodels(cov):
    frame = shops().assign(z=lambda f: f.z - 1000)
    summary = Regressor(cov=cov).fit(frame, "y", "w").summary()
    design = sm.add_constant(dummies(frame.drop(columns=["y", "w"])))
    peer = sm.WLS(frame.y, design, frame.w).fit(
        cov_type=cov.replace("classical", "nonrobust"), use_t=True
    )
    assert_allclose(summary.cov, peer.cov_params(), rtol=1e-8, atol=1e-14)
    assert_allclose([summary.log_likelihood, summary.aic], [peer.llf, peer.aic + 2], rtol=1e-12)
    assert_allclose([summary.f, summary.f_p], [peer.fvalue, peer.f_pvalue], rtol=1e-7)
    for names in (["town"], ["x", "size[small]"], ["intercept", "z", "size", "size[small]"]):
        picked = [any(own.startswith(name) for name in names) for own in summary.names]
        expected, ours = peer.f_test(np.eye(len(picked))[picked]), summary.test(*names)
        assert_allclose([ours.f, ours.p], [expected.fvalue, expected.pvalue], rtol=1e-7)
        assert ours.df == (expected.df_num, expected.df_denom)


def test_a_test_of_every_slope_keeps_its_digits_on_longley():
    longley = nist("Longley")
    summary = Regressor().fit(longley.X, longley.y).summary()
    assert_allclose(summary.test(*summary.names[1:]).f, 330.285339234588, rtol=1e-11)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_a_column_of_ones_gives_the_f_of_an_intercept(cov):
    X, y, _ = noisy()
    own = Regressor(cov=cov, fit_intercept=False).fit(with_ones(X), y).summary()
    usual = Regressor(cov=cov).fit(X, y).summary()
    assert_allclose([own.f, *own.vif[1:]], [usual.f, *usual.vif[1:]], rtol=1e-10)


def test_a_test_names_what_it_cannot_find():
    summary = Regressor().fit(shops(), "y").summary()
    with raises_naming("twon", "town", "x"):
        summary.test("twon")
    with raises_naming("none", "town"):
        summary.test()


def test_inflation_factors_are_statsmodels():
    X, y, _ = noisy()
    expected = [variance_inflation_factor(with_ones(X), j) for j in range(1, 5)]
    assert_allclose(Regressor().fit(X, y).summary().vif, [np.nan, *expected], rtol=1e-10)


def test_the_frame_has_a_row_for_each_name_and_its_interval():
    summary = Regressor().fit(shops(), "y").summary()
    frame = summary.to_frame(0.9)
    assert list(frame.index) == summary.names
    columns = [summary.coef, summary.std_err, summary.t, summary.p, *summary.conf_int(0.9).T]
    assert_array_equal(frame, np.transpose(columns))


def test_a_p_value_that_underflows_prints_as_a_bound():
    X, y, _ = noisy(20_000)
    summary = Regressor().fit(X, y).summary()
    assert str(summary).count("<1e-300") == summary._repr_html_().count("&lt;1e-300") == 6


def test_a_pickled_summary_still_tests():
    summary = Regressor(cov="HC1").fit(shops(), "y").summary()
    assert pickle.loads(pickle.dumps(summary)).test("town") == summary.test("town")


def test_a_stream_counts_its_dropped_rows_and_its_weights():
    X, y, weights = noisy(40)
    X[[0, 1, 9, 39], 0], weights[[9, 10]], weights[20] = np.nan, 0, np.nan
    whole = Regressor(missing="drop").fit(X, y, weights).summary()
    parts = streamed(1, X, y, weights, missing="drop").summary()
    assert whole.n_dropped == parts.n_dropped == 4
    kept = np.isfinite(X[:, 0]) & (weights > 0)
    expected = sm.WLS(y[kept], with_ones(X[kept]), weights[kept]).fit().llf
    assert_allclose([whole.log_likelihood, parts.log_likelihood], expected, rtol=1e-12)
    assert "4 dropped" in str(whole)


def test_influence_is_that_of_statsmodels_for_each_target():
    X, y, weights = noisy(targets=2)
    found, root = Regressor().fit(X, y, weights).influence(X, y, weights), np.sqrt(weights)
    for target in (0, 1):
        peer = sm.OLS(root * y[:, target], root[:, None] * with_ones(X)).fit().get_influence()
        assert_allclose(found.residual[:, target], peer.resid / root, atol=1e-12)
        assert_allclose(found.leverage, peer.hat_matrix_diag, rtol=1e-10)
        assert_allclose(found.studentized[:, target], peer.resid_studentized_external, rtol=1e-9)
        assert_allclose(found.cooks_distance[:, target], peer.cooks_distance[0], rtol=1e-9)


def test_a_row_of_leverage_one_has_no_studentized_residual():
    X, y, _ = noisy()
    X = np.c_[X, np.arange(200) == 5]
    found = Regressor().fit(X, y).influence(X, y)
    assert found.leverage[5] == 1
    assert np.flatnonzero(np.isnan(found.studentized + found.cooks_distance)).tolist() == [5]


def test_influence_needs_the_fits_weights_and_plain_least_squares():
    X, y, weights = noisy()
    with raises_naming("sample_weight"):
        Regressor().fit(X, y, weights).influence(X, y)
    with raises_naming("influence", "alpha"):
        Regressor(alpha=1).fit(X, y).influence(X, y)
