"""The errors of quantile and Huber fits, against R's figures and against their formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from gradfit import Regressor, compare
from reference import data_path

RNG = np.random.default_rng(0)
ROWS = 2400
FRAME = pd.DataFrame({"x": RNG.normal(size=ROWS), "z": RNG.uniform(size=ROWS)})
FRAME["firm"] = np.arange(ROWS) % 120
FRAME["state"] = RNG.integers(30, size=ROWS)
FRAME["w"] = RNG.uniform(5, 20, ROWS)
FRAME["y"] = FRAME.x + np.sin(FRAME.firm) + (1 + FRAME.z) * RNG.standard_t(4, ROWS)


@pytest.mark.parametrize(
    ("quantile", "coef", "errors"),
    [
        (0.1, [110.1415742049, 0.4017657593], [29.2965433966, 0.039896880197]),
        (0.5, [81.48224741694, 0.56018055121], [30.215315852779, 0.037317035453]),
        (0.9, [67.35087208013, 0.68629948037], [22.56919510363, 0.027960232829]),
    ],
)
def test_engel_as_in_quantreg(quantile, coef, errors):
    model = Regressor("foodexp ~ income", loss="quantile", quantile=quantile)
    summary = model.fit(pd.read_csv(data_path("tables/engel.csv"))).summary()
    assert_allclose(summary.coef, coef, 1e-9)
    assert_allclose(summary.std_err, errors, 1e-9)
    assert str(summary).startswith(f"Quantile ({quantile}) fit of foodexp on 235 rows")


def test_stackloss_as_in_rlm():
    frame = pd.read_csv(data_path("tables/stackloss.csv"), index_col=0)
    summary = Regressor(loss="huber").fit(frame, frame.columns[-1]).summary()
    expected = [9.80687229435, 0.11117496232, 0.30339340335, 0.12884634569]
    assert_allclose(summary.std_err, expected, 1e-8)


def bread_and_scores(model, weights):
    residuals = (FRAME.y - model.predict(FRAME)).to_numpy()
    if model.loss == "huber":
        scaled, threshold = weights**0.5 * residuals, 1.345 * model.scale_
        slopes = np.clip(scaled, -threshold, threshold)
        return weights * (abs(scaled) <= threshold), weights**0.5 * slopes
    tau, z = model.quantile, norm.ppf(model.quantile)
    span = (norm.ppf(0.975) ** 2 * 1.5 * norm.pdf(z) ** 2 / (2 * z**2 + 1) / ROWS) ** (1 / 3)
    scaled = weights * residuals
    spread = min(scaled.std(ddof=1), np.ptp(np.quantile(scaled, [0.25, 0.75])) / 1.34)
    width = (norm.ppf(tau + span) - norm.ppf(tau - span)) * spread
    is_on_fit = abs(residuals) < 1e-12
    slopes = np.where(is_on_fit, 0, tau - (residuals < 0))
    lacking = (ROWS * tau * (1 - tau) - slopes @ slopes) / is_on_fit.sum()
    share = min(1, (1 + len(model.coef_)) / is_on_fit.sum())
    slopes[is_on_fit] = -share * np.clip(lacking, 0, (1 - tau) ** 2) ** 0.5
    if model.cov == "classical":
        slopes = (tau * (1 - tau)) ** 0.5
    return weights**2 * norm.pdf(scaled, scale=width), weights * slopes


@pytest.mark.parametrize("effects", ["", " | firm"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("settings", "cov"),
    [
        *[({"loss": "quantile", "quantile": 0.33}, own) for own in ("classical", "HC1", "cluster")],
        *[({"loss": "huber"}, own) for own in ("HC1", "cluster")],
    ],
)
def test_the_errors_are_the_sandwich_of_the_loss(settings, cov, is_weighted, effects):
    model = Regressor(f"y ~ x + z{effects}", cov=cov, **settings)
    groups = "state" if cov == "cluster" else None
    model.fit(FRAME, sample_weight="w" if is_weighted else None, groups=groups)
    curvatures, scores = bread_and_scores(model, FRAME.w.to_numpy() ** is_weighted)
    constants = pd.get_dummies(FRAME.firm, dtype=float) if effects else np.ones(ROWS)
    design = np.c_[FRAME[["x", "z"]], constants]
    pulls = (design * scores[:, None]) @ np.linalg.inv(design.T * curvatures @ design)[:, :2]
    factor = 1 if cov == "classical" else ROWS / (ROWS - design.shape[1])
    if groups:
        pulls = pd.DataFrame(pulls).groupby(FRAME.state).sum().to_numpy()
        factor *= 30 / 29 * (ROWS - 1) / ROWS
    expected = factor * pulls.T @ pulls

    for summary in (model.summary(), pickle.loads(pickle.dumps(model)).summary()):
        assert_allclose(summary.coef[1:3], model.coef_[:2], 1e-12)
        assert_allclose(summary.cov[1:3, 1:3], expected, 1e-8)
        assert_allclose(summary.estimate({"x": 1, "z": 1}).std_err, expected.sum() ** 0.5, 1e-8)
        wald = model.coef_[:2] @ np.linalg.solve(expected, model.coef_[:2]) / 2
        assert_allclose(summary.test("x", "z").f, wald, 1e-8)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_weights_that_halve_give_a_quantile_the_errors_of_its_effective_rows(cov):
    rng = np.random.default_rng(0)

    def summaries(rows, weights):
        model = Regressor(loss="quantile", cov=cov)
        tables = ((rng.normal(size=(rows, 3)), rng.standard_t(4, rows)) for _ in range(100))
        return [model.fit(X, y, weights).summary() for X, y in tables]

    weights = 0.5 ** (np.arange(1500) / 60)
    weighted = summaries(1500, weights)
    plain = summaries(round(weights.sum() ** 2 / (weights @ weights)), None)
    errors = [np.mean([own.std_err for own in some]) for some in (weighted, plain)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)
    assert np.mean([own.p > 0.05 for own in weighted]) > 0.93


def test_nearly_collinear_columns_cost_a_quantiles_errors_no_digits():
    # In whole numbers both tables are exact, so each is a change of the other's variables.
    x, z = (1e7 * FRAME.x).round(), (10 * FRAME.z).round()
    apart, near = (
        Regressor(loss="quantile").fit(np.c_[x, second], FRAME.y, FRAME.w).summary()
        for second in (z, x + z)
    )
    assert_allclose(near.std_err[[0, 2]], apart.std_err[[0, 2]], 1e-6)


def test_a_confidence_interval_is_the_predictions_own():
    model = Regressor("y ~ x + z", loss="quantile", quantile=[0.2, 0.8]).fit(FRAME)
    estimate = model.summary(0.8).estimate({"intercept": 1, "x": 2, "z": 0.5})
    bounds = model.predict_interval({"x": 2, "z": 0.5}, kind="confidence", target=0.8)
    assert_allclose(bounds, [[estimate.lower, estimate.upper]], 1e-10)
    assert compare(model).loc["errors"].tolist() == ["kernel", "kernel"]
    with pytest.raises(ValueError, match="calibrate"):
        model.predict_interval(FRAME, target=0.8)


@pytest.mark.parametrize("settings", [{"cov": "HC3"}, {"alpha": 0.1}, {"max_iter": 1, "tol": None}])
def test_a_huber_fit_that_has_no_errors_says_why(settings):
    summary = Regressor("y ~ x + z", loss="huber", **settings).fit(FRAME).summary()
    assert np.isnan(summary.std_err).all()
    assert "There are no errors" in summary.notes[0]


@pytest.mark.parametrize("cov", ["HC1", "cluster"])
def test_in_a_tail_robust_intervals_cover_as_the_kernels_do(cov):
    rng = np.random.default_rng(1)
    covered = {"classical": [], cov: []}
    for _ in range(60):
        X, y = rng.normal(size=(100, 5)), rng.normal(size=100)
        for own, found in covered.items():
            model = Regressor(loss="quantile", quantile=0.05, cov=own)
            summary = model.fit(X, y, groups=np.arange(100) // 2).summary()
            found.append(summary.p[1:] > 0.05)
    assert np.mean(covered[cov]) > np.mean(covered["classical"]) - 0.1
    assert any("Only about 5 rows lie beyond" in note for note in summary.notes)


def test_a_code_for_a_missing_value_changes_no_error_of_a_median():
    fits = (FRAME.assign(y=FRAME.y.mask(FRAME.index == 3, far)) for far in (1e3, 9.97e36))
    near, far = (Regressor("y ~ x", loss="quantile").fit(own).summary() for own in fits)
    assert_allclose(far.std_err, near.std_err, 1e-9)


def test_a_quantile_is_found_by_its_value_as_written():
    model = Regressor("y ~ x", loss="quantile", quantile=[0.1, 0.1 + 0.2]).fit(FRAME)
    assert model.summary(0.3).target == model.summary(0.1 + 0.2).target == "y at 0.3"


def test_a_model_saved_without_its_sums_says_so(tmp_path):
    Regressor("y ~ x", loss="quantile").fit(FRAME).save(tmp_path / "model", state=False)
    assert "state=False" in Regressor.load(tmp_path / "model").summary().notes[0]
