"""Matrices from formulaic, patsy and `add_constant` give statsmodels' table."""

import formulaic
import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from frames import dummies, shops
from gradfit import RankWarning, Regressor

DATA, FORMULA = shops(), "y ~ x + town + z"
MATRICES = {
    "formulaic": lambda: formulaic.model_matrix(FORMULA, DATA),
    "formulaic array": lambda: formulaic.model_matrix(FORMULA, DATA, output="numpy"),
    "formulaic sparse": lambda: (
        DATA.y,
        formulaic.model_matrix(FORMULA, DATA, output="sparse").rhs,
    ),
    "patsy": lambda: patsy.dmatrices(FORMULA, DATA),
    "patsy frame": lambda: patsy.dmatrices(FORMULA, DATA, return_type="dataframe"),
    "add_constant": lambda: (DATA.y, sm.add_constant(dummies(DATA[["x", "town", "z"]]))),
}


def assert_same_table(table, peer):
    known = ~np.isnan(table.coef)
    assert_allclose([table.coef[known], table.std_err[known]], [peer.params, peer.bse], rtol=1e-8)
    ours = [table.r2, table.r2_adj, table.f, table.df_model, table.df_resid]
    assert_allclose(
        ours,
        [peer.rsquared, peer.rsquared_adj, peer.fvalue, peer.df_model, peer.df_resid],
        rtol=1e-8,
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", MATRICES)
def test_a_model_matrix_keeps_its_names_and_gives_the_table(kind, fit_intercept):
    y, X = MATRICES[kind]()
    model = Regressor(fit_intercept=fit_intercept).fit(X, y, DATA.w)
    dense = X.toarray() if "sparse" in kind else np.asarray(X)
    peer = sm.WLS(DATA.y, dense, DATA.w).fit()
    assert_same_table(model.summary(), peer)
    assert model.coef_names_[0] in ("Intercept", "const")
    assert {"x", "z"} < set(model.coef_names_)
    assert "uncentred" not in str(model.summary())
    assert_allclose(model.predict(X).ravel(), peer.fittedvalues)
    assert_allclose(model.predict_interval(X, kind="confidence"), peer.get_prediction().conf_int())


def test_an_array_with_a_column_of_ones_gives_the_table():
    X = sm.add_constant(DATA[["x", "z"]].to_numpy())
    assert_same_table(Regressor().fit(X, DATA.y).summary(), sm.OLS(DATA.y, X).fit())


def test_any_other_constant_column_is_named_and_leaves_the_intercept_its_error():
    with pytest.warns(RankWarning, match="is_open"):
        table = Regressor().fit(DATA[["x"]].assign(is_open=1), DATA.y).summary()
    assert_same_table(table, sm.OLS(DATA.y, sm.add_constant(DATA.x)).fit())


@pytest.mark.parametrize("rows", [400, 20_000])
def test_dummies_for_every_level_span_a_constant(rows):
    data = shops(rows)
    X = dummies(data[["x", "town"]], ["town"])
    for given in (X, data[["x", "town"]]):
        assert_same_table(
            Regressor(fit_intercept=False).fit(given, data.y).summary(), sm.OLS(data.y, X).fit()
        )


def test_without_a_constant_the_table_says_that_it_is_uncentred():
    table = Regressor(fit_intercept=False).fit(DATA[["x", "z"]], DATA.y).summary()
    assert_same_table(table, sm.OLS(DATA.y, DATA[["x", "z"]]).fit())
    assert "uncentred" in str(table)


def test_on_names_any_column_of_a_model_matrix(rng):
    data = {"x": rng.normal(size=60), "t": rng.permutation(60), "y": rng.normal(size=60)}
    model = Regressor(cov="HAC", lags=3).fit(patsy.dmatrix("0 + x + t", data), data["y"], on="t")
    order = np.argsort(data["t"])
    peer = sm.OLS(data["y"][order], sm.add_constant(data["x"][order]))
    options = {"maxlags": 3, "use_correction": True}
    assert_allclose(model.summary().std_err, peer.fit(cov_type="HAC", cov_kwds=options).bse)
