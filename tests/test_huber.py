"""`loss="huber"`, with the conventions of R's `MASS::rlm`."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose

from fitting import noisy, optimality_gap
from gradfit import RankWarning, Regressor
from linear_program import by_program
from reference import G, R, U, table


def huber(**settings):
    return Regressor(loss="huber", random_state=0, **settings)


def heavy_tailed(rows=200, seed=0, **shape):
    X, y, weights = noisy(rows, seed=seed, **shape)
    return X, y + np.random.default_rng(seed).standard_cauchy(y.shape), weights


@pytest.mark.parametrize("solver", ["auto", "gd", "momentum"])
def test_stackloss_matches_rlm(solver):
    model = huber(solver=solver).fit(*table("stackloss"))
    assert_allclose(
        [model.intercept_, *model.coef_], [-41.0265, 0.8294, 0.9261, -0.1278], atol=1e-4
    )
    assert model.scale_ == pytest.approx(2.441, abs=1e-3)


@pytest.mark.parametrize("solver", ["auto", "gd", "momentum", "sgd"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"alpha": 0.2},
        {"alpha": [0, 0.1, 0.1, 9], "l1_ratio": 1},
        {"positive": True},
    ],
    ids=str,
)
def test_weighted_and_penalised_fits_meet_the_optimality_conditions(settings, solver):
    X, y, weights = heavy_tailed()
    model = huber(solver=solver, **settings).fit(X, y, weights)
    assert optimality_gap(model, X, y, weights) < (1e-3 if solver == "sgd" else 1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_small_samples_converge_though_the_scale_moves_with_the_fit(seed):
    X, y, _ = heavy_tailed(rows=8 + seed, columns=1 + seed % 4, seed=seed)
    assert optimality_gap(huber().fit(X, y), X, y) < 1e-8


@pytest.mark.parametrize("name", ["auto_mpg", "concrete", "wine_quality_red"])
def test_real_tables_converge_in_raw_units(name):
    X, y = (part.to_numpy(float) for part in table(name))
    assert optimality_gap(huber().fit(X, y), X, y) < 1e-9


@pytest.mark.parametrize("rows", [200, 201, 60_000])
def test_the_scale_and_loss_are_as_defined(rows):
    X, y, weights = heavy_tailed(rows)
    model = huber().fit(X, y, weights)
    size = np.abs(np.sqrt(weights) * (y - model.predict(X)))
    assert model.scale_ == pytest.approx(np.median(size) / 0.6745, rel=1e-8)
    capped = size.clip(max=1.345 * model.scale_)
    loss = (capped * (2 * size - capped)).sum() / weights.sum()
    assert model.loss_history_[-1] == pytest.approx(loss, rel=1e-8)


def test_years_as_x_give_the_right_slope():
    model = huber().fit(2010 + R, 20 + R / 2 + 0.01 * np.cos(5 * R))
    assert model.coef_[0] == pytest.approx(0.5, abs=5e-4)


@pytest.mark.parametrize(
    ("x_unit", "x_offset", "y_unit", "y_offset", "w_unit"),
    [(1, 1.7e9, 1, 0, 1), (1, 0, 1, 1e9, 1), (1e-60, 0, 1e60, 0, 1), (1e9, 0, 1e-30, 0, 1e-12)],
)
def test_offsets_and_units_change_nothing(x_unit, x_offset, y_unit, y_offset, w_unit):
    # On a binary grid, adding an offset is exact.
    X, y, weights = (np.round(part * 1024) / 1024 for part in heavy_tailed())
    plain = huber().fit(X, y, weights)
    moved = huber().fit(X * x_unit + x_offset, y * y_unit + y_offset, weights * w_unit)
    assert_allclose(moved.coef_ * x_unit / y_unit, plain.coef_, rtol=1e-8)
    assert_allclose(moved.scale_ / y_unit / np.sqrt(w_unit), plain.scale_, rtol=1e-8)


@pytest.mark.parametrize("degree", [3, 6, 10])
def test_raw_powers_give_the_curve_of_an_orthogonal_basis(degree):
    x = np.linspace(3, 9, 200)
    y = np.sin(x) + 0.01 * np.random.default_rng(0).standard_t(2, 200)
    bases = (np.vander(x, degree + 1)[:, :-1], legvander(x / 3 - 2, degree)[:, 1:])
    raw, orthogonal = (huber().fit(X, y).predict(X) for X in bases)
    assert_allclose(raw, orthogonal, atol=1e-5)


@pytest.mark.parametrize("size", [1e6, 1e12, 1e30])
def test_how_far_out_an_outlier_lies_does_not_matter(size):
    X, y, _ = noisy()
    first = np.arange(200) == 0
    near, far = (huber().fit(X, np.where(first, value, y)) for value in (100, size))
    assert_allclose([*far.coef_, far.intercept_], [*near.coef_, near.intercept_], rtol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "momentum"])
@pytest.mark.parametrize("outliers", [0, 1, 20])
@pytest.mark.parametrize("slopes", [[1, -2, 3, 0.1], [0, 0, 0, 0]], ids=["plane", "zeros"])
def test_when_most_rows_fit_exactly_the_rest_are_ignored(slopes, outliers, solver):
    X, _, _ = noisy()
    y = X @ slopes
    y[:outliers] += 50
    model = huber(solver=solver).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*slopes, 0], atol=1e-7)
    assert model.converged_
    assert 0 <= model.scale_ < 1e-6


def test_rows_that_are_dropped_or_weigh_nothing_count_for_nothing_in_the_scale():
    X, y, weights = heavy_tailed()
    weights[:60], X[60:120, 0] = 0, np.nan
    model, alone = huber(missing="drop").fit(X, y, weights), huber()
    alone.fit(X[120:], y[120:], weights[120:])
    assert_allclose([*model.coef_, model.scale_], [*alone.coef_, alone.scale_], rtol=1e-8)


def test_each_target_has_its_own_scale():
    X, y, _ = heavy_tailed(targets=2)
    y *= [1e-6, 1e6]
    both = huber().fit(X, y)
    for target in range(2):
        alone = huber().fit(X, y[:, target])
        assert_allclose(both.coef_[target], alone.coef_, rtol=1e-8)
        assert_allclose(both.scale_[target], alone.scale_, rtol=1e-8)


def test_dependent_columns_get_the_least_norm_answer_and_a_warning():
    y = 1 + 2 * U + 5 * G + np.cos(R) + 30 * (R == 3)
    slope, gap = huber().fit(np.column_stack([U, G]), y).coef_
    with pytest.warns(RankWarning):
        model = huber().fit(np.column_stack([U, G, 1 - G]), y)
    assert model.rank_ == 2
    assert_allclose(model.coef_, [slope, gap / 2, -gap / 2], rtol=1e-8)


def test_the_thread_count_changes_no_bit():
    data = heavy_tailed(60_000)
    assert np.array_equal(huber(n_jobs=1).fit(*data).coef_, huber(n_jobs=3).fit(*data).coef_)


@pytest.mark.parametrize("offset", [0, 1])
def test_a_majority_at_one_point_leaves_the_slope_to_the_other_rows(solver, offset):
    x = np.r_[np.zeros(11), np.arange(1, 10)]
    model = Regressor(loss="huber", solver=solver, random_state=0).fit(x, 2 * x + offset)
    assert_allclose([*model.coef_, model.intercept_], [2, offset], atol=1e-9)


@pytest.mark.parametrize("offset", [0, 3])
def test_a_scale_that_creeps_towards_zero_gets_there(offset):
    x, y = [8, 1, 3, 1, 7, 0, 0, 2], np.array([0, 0, 18, 0, 11, 0, 0, 0]) + offset
    model = huber().fit(x, y)
    assert_allclose([*model.coef_, model.intercept_], [0, offset], atol=1e-9)
    assert model.converged_


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_small_tables_that_are_mostly_zeros_all_converge(rng):
    for _ in range(1500):
        rows = rng.integers(5, 12)
        X = rng.integers(9, size=(rows, rng.integers(1, 3)))
        y = rng.integers(20, size=rows) * (rng.random(rows) < 0.3)
        assert huber().fit(X, y).n_iter_ < 2000, (X, y)


def visits(rng, rows, **levels):
    frame = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in levels.items()})
    frame["x"] = rng.normal(size=rows)
    return frame.assign(y=frame.x + rng.standard_t(3, rows))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rows", "shops"), [(600, 3), (600, 25), (800, 40)])
def test_effects_that_fit_most_rows_give_the_least_absolute_residuals(seed, rows, shops):
    frame = visits(np.random.default_rng(seed), rows, customer=2 * rows, shop=shops)
    model = Regressor("y ~ x | customer + shop", loss="huber").fit(frame)
    design = pd.get_dummies(frame.drop(columns="y"), columns=["customer", "shop"], dtype=float)
    best = design @ by_program(design.to_numpy(), frame.y.to_numpy(), 0.5)
    assert model.converged_
    assert_allclose(abs(frame.y - model.predict(frame)).sum(), abs(frame.y - best).sum(), 1e-9)


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize(
    ("seed", "customers", "shops"), [(8, 1600, 40), (1, 1000, 10), (0, 1600, 2)]
)
def test_a_scale_that_has_vanished_gives_no_errors(seed, customers, shops, cov):
    frame = visits(np.random.default_rng(seed), 800, customer=customers, shop=shops)
    model = Regressor("y ~ x | customer + shop", loss="huber", cov=cov).fit(frame)
    assert model.scale_ < 1e-8
    assert np.isnan(model.summary().std_err).all()


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("offset", [0, 3])
def test_counts_that_are_mostly_the_same_give_no_errors(rng, offset, cov):
    for _ in range(10):
        X, y = rng.normal(size=(500, 2)), offset + rng.poisson(0.3, 500)
        assert np.isnan(huber(cov=cov).fit(X, y).summary().std_err).all()


@pytest.mark.parametrize("cov", ["classical", "HC1"])
@pytest.mark.parametrize("tol", ["auto", 1e-6])
def test_a_scale_that_vanishes_slowly_gives_no_errors(rng, tol, cov):
    for rate in (0.3, 0.35, 0.4):
        town = rng.integers(150, size=6000)
        visits = rng.poisson(rate * rng.exponential(size=150)[town])
        frame = pd.DataFrame({"town": town, "x": rng.normal(size=6000), "y": visits})
        model = Regressor("y ~ x | town", loss="huber", cov=cov, tol=tol).fit(frame)
        assert model.scale_ < 1e-3
        assert np.isnan(model.summary().std_err).all()


@pytest.mark.parametrize(("rows_per_level", "share"), [(2, 0.2), (4, 0.3), (3000, 0.2)])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_many_far_outliers_leave_a_true_scale_its_errors(rng, rows_per_level, share, unit):
    x, noise, jumps = rng.normal(size=(3, 3000))
    y = x + unit * noise + 1e4 * unit * jumps * (rng.random(3000) < share)
    frame = pd.DataFrame({"level": np.arange(3000) // rows_per_level, "x": x, "y": y})
    summary = Regressor("y ~ x | level", loss="huber").fit(frame).summary()
    assert abs(summary.coef[1] - 1) < 4 * summary.std_err[1] < unit


def test_too_many_such_levels_are_refused_with_advice_that_works(rng):
    frame = visits(rng, 800, customer=1600, shop=110)
    both = "y ~ x | customer + shop"
    with pytest.raises(ValueError, match='Keep only that category, or use loss="quantile"'):
        Regressor(both, loss="huber").fit(frame)
    assert Regressor("y ~ x | customer", loss="huber").fit(frame).converged_
    assert Regressor(both, loss="quantile").fit(frame).converged_


@pytest.mark.parametrize("effects", ["customer", "customer + shop"])
def test_a_level_that_takes_up_a_far_outlier_does_not_end_the_descent(rng, effects):
    frame = visits(rng, 2000, customer=200, shop=30)
    frame.loc[7, "customer"] = 200
    first = frame.index == 7
    near, far = (
        Regressor(f"y ~ x | {effects}", loss="huber").fit(frame.assign(y=frame.y + size * first))
        for size in (0, 1e11)
    )
    assert_allclose([far.coef_[0], far.scale_], [near.coef_[0], near.scale_], rtol=1e-5)
