"""`predict_interval` against statsmodels, and where it must hold back."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from fitting import noisy, noisy_frame, streamed
from gradfit import RankWarning, Regressor
from reference import HOURS, SCORES, G, R, U, nist


def test_twelve_hours_of_study_have_their_textbook_interval():
    bounds = Regressor().fit(HOURS, SCORES).predict_interval([12])
    assert_allclose(bounds, [[38.131347, 66.231580]], atol=5e-7, rtol=0)


@pytest.mark.parametrize("kind", ["prediction", "confidence"])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999999])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("rows", [6, 200])
def test_weighted_intervals_match_statsmodels(kind, level, fit_intercept, rows):
    (X, y, weights), (new, _, new_weights) = noisy(rows), noisy(9, seed=1)
    design = sm.add_constant if fit_intercept else np.asarray
    peer = sm.WLS(y, design(X), weights).fit().get_prediction(design(new), weights=new_weights)
    model = streamed(50, X, y, weights, fit_intercept=fit_intercept)
    bounds = model.predict_interval(new, level, kind, new_weights)
    assert_allclose(bounds, peer.conf_int(obs=kind == "prediction", alpha=1 - level), rtol=1e-8)


def test_an_offset_moves_no_interval():
    y = 20 + R / 2 + np.cos(5 * R)
    near, far = (Regressor().fit(x, y).predict_interval(x) for x in (R, 1.7e9 + R))
    assert_allclose(np.diff(far), np.diff(near), rtol=1e-10)
    assert_allclose(far, near, rtol=1e-7)


def test_the_leverages_of_filip_add_up_to_its_parameter_count():
    data = nist("Filip")
    model = Regressor().fit(data.X, data.y)
    mean, single = (
        np.diff(model.predict_interval(data.X, kind=kind)) ** 2
        for kind in ("confidence", "prediction")
    )
    assert np.sum(mean / (single - mean)) == pytest.approx(11, rel=1e-5)


def test_after_a_weighted_fit_only_a_prediction_interval_needs_weights():
    X, y, weights = noisy()
    weighted = Regressor().fit(X, y, weights)
    for model in (weighted, Regressor().fit(X, y).merge(weighted)):
        assert np.isfinite(model.predict_interval(X, kind="confidence")).all()
        with pytest.raises(ValueError, match="sample_weight"):
            model.predict_interval(X)


def test_columns_weights_and_targets_are_found_by_name():
    frame = noisy_frame().assign(w=np.linspace(1, 2, 200))
    alone = Regressor().fit(frame[["a", "b"]].to_numpy(), frame.y, frame.w)
    expected = alone.predict_interval(frame[["a", "b"]].to_numpy(), sample_weight=frame.w)
    model = Regressor().fit(frame, ["c", "y"], "w")
    for target in (1, "y"):
        got = model.predict_interval(frame[["w", "b", "a"]], sample_weight="w", target=target)
        assert_allclose(got, expected)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_only_rows_that_the_data_cannot_identify_get_nan(unit):
    y = 1 + 2 * U + np.cos(R)
    with pytest.warns(RankWarning):
        model = Regressor().fit(np.column_stack([U * unit, G, 1 - G]), y)
    bounds = model.predict_interval([[99 * unit, 1, 0], [0, 0.3, 0.7], [0, 1, 1], [0, 1, 1e-6]])
    peer = sm.OLS(y, sm.add_constant(np.column_stack([U, G]))).fit()
    assert_allclose(bounds[:2], peer.get_prediction([[1, 99, 1], [1, 0, 0.3]]).conf_int(obs=True))
    assert np.isnan(bounds[2:]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_new_shares_are_identified_despite_their_rounding(dtype):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(40), size=1000).astype(dtype)
    with pytest.warns(RankWarning):
        model = Regressor().fit(shares[:500], rng.normal(size=500))
    assert np.isfinite(model.predict_interval(shares)).all()
    assert np.isnan(model.predict_interval(shares * 1.01)).all()


def test_no_residual_degrees_of_freedom_means_no_interval():
    assert np.isnan(Regressor().fit([1, 2], [3, 5]).predict_interval([1, 9])).all()


def test_a_missing_value_gets_nan_where_such_rows_are_dropped():
    bounds = Regressor(missing="drop").fit(HOURS, SCORES).predict_interval([12, np.nan])
    assert np.isnan(bounds).tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("level", 95),
        ("level", np.nan),
        ("kind", "mean"),
        ("sample_weight", [1, -1]),
        ("sample_weight", [1, 1, 1]),
        ("X", [12, np.nan]),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        Regressor().fit(HOURS, SCORES).predict_interval(**{"X": [12, 13], name: value})
