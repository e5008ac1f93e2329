"""Quantile fits, against a linear program."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gradfit import RankWarning, Regressor
from linear_program import assert_least_loss, by_program, check_loss, with_ones


def assert_optimal(model, X, *problem):
    assert_least_loss(model.predict(X), *problem)
    assert model.converged_


def table(kind, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    if kind in ("ties", "zeros and ties"):
        X = rng.integers(4, size=(rows, 3)).astype(float)
    if kind == "outliers in X":
        X[rng.integers(rows, size=3), [0, 1, 2]] *= 1e4
    if kind == "heavy tails in X":
        X = rng.standard_t(2, (rows, 3))
    spread = np.exp(X[:, 0]) if kind == "uneven noise" else 1
    y = X @ [1, -2, 0.5] + spread * rng.standard_t(2, rows)
    if kind in ("ties", "discrete y"):
        y = np.round(y)
    if kind in ("mostly zeros", "zeros and ties"):
        y = np.where(rng.random(rows) < 0.7, 0, abs(y))
    if kind == "outliers in y":
        y[::17] *= 1e6
    return X, y


KINDS = [
    "plain",
    "ties",
    "discrete y",
    "mostly zeros",
    "zeros and ties",
    "outliers in X",
    "outliers in y",
    "heavy tails in X",
    "uneven noise",
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [30, 400, 8000])
def test_it_reaches_the_optimum_of_the_linear_program(kind, rows):
    for seed, quantile in enumerate([0.5, 0.25, 0.9, 0.002]):
        X, y = table(kind, rows, seed)
        weights = np.exp(np.random.default_rng(seed).normal(0, 2, rows)) if seed % 2 else None
        model = Regressor(loss="quantile", quantile=quantile).fit(X, y, weights)
        assert_optimal(model, X, with_ones(X), y, quantile, weights)


@pytest.mark.parametrize("quantile", [0.001, 0.05, 0.5, 0.99])
@pytest.mark.parametrize("far", [1e5, -1e7])
def test_a_row_far_out_in_x_alone_leaves_the_optimum_exact(quantile, far):
    for seed in (0, 1, 2, 44):
        X, y = table("plain", 3000, seed)
        X[0, : 1 + seed % 3] = far
        model = Regressor(loss="quantile", quantile=quantile).fit(X, y)
        best = y - with_ones(X) @ by_program(with_ones(X), y, quantile)
        # The far row's prediction rounds, in both.
        allowed = check_loss(best, quantile) + 1e-14 * abs(far)
        assert check_loss(y - model.predict(X), quantile) <= allowed
        assert model.converged_


@pytest.mark.parametrize("halflife", [1, 2, 5, 50])
def test_weights_may_halve_until_they_underflow(halflife):
    X, y = table("plain", 3000, 0)
    weights = 0.5 ** (np.arange(3000) / halflife)
    model = Regressor(loss="quantile").fit(X, y, weights)
    assert_optimal(model, X, with_ones(X), y, 0.5, weights)


@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_a_unique_optimum_passes_through_as_many_rows_as_it_has_parameters(rows, has_intercept):
    X, y = table("plain", rows, 5)
    design = with_ones(X) if has_intercept else X
    through = np.argsort(abs(y - design @ by_program(design, y, 0.3)))[: design.shape[1]]
    model = Regressor(loss="quantile", quantile=0.3, fit_intercept=has_intercept).fit(X, y)
    ours = np.r_[model.intercept_, model.coef_][not has_intercept :]
    assert_allclose(ours, np.linalg.solve(design[through], y[through]), 1e-12, 1e-13)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_tiny_tables():
    rng = np.random.default_rng(0)
    for _ in range(150):
        rows, columns = rng.integers(1, 8), rng.integers(1, 4)
        X = rng.integers(-2, 3, size=(rows, columns)).astype(float)
        y = rng.integers(-2, 3, size=rows).astype(float)
        quantile = rng.choice([0.5, 0.25, 0.8])
        model = Regressor(loss="quantile", quantile=quantile).fit(X, y)
        assert_optimal(model, X, with_ones(X), y, quantile)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_y_of_mostly_zeros_has_a_median_of_exactly_zero(rows):
    model = Regressor(loss="quantile").fit(*table("mostly zeros", rows, 0))
    assert_array_equal(np.r_[model.intercept_, model.coef_], 0)


def test_residuals_whose_quartiles_are_both_zero_give_no_errors():
    X, y = table("plain", 200, 0)
    summary = Regressor(loss="quantile").fit(X, y * (np.arange(200) < 20)).summary()
    assert np.isnan(summary.std_err).all()
    assert "There are no errors" in summary.notes[0]


@pytest.mark.parametrize("rows", [300, 20_000])
def test_offsets_and_units_cost_no_digits(rows):
    X, y = (np.round(own * 2**16) / 2**16 for own in table("plain", rows, 1))
    expected = Regressor(loss="quantile", quantile=0.7).fit(X, y).coef_
    units = np.array([2.0**-60, 1, 2.0**70])
    moved = Regressor(loss="quantile", quantile=0.7).fit((X + 2.0**30) * units, y + 2.0**33)
    assert_allclose(moved.coef_ * units, expected, 1e-12)


@pytest.mark.parametrize("levels", [(4, 3), (150, 5), (150, 120)])
@pytest.mark.parametrize("quantile", [0.5, 0.83])
def test_categories_and_effects(levels, quantile):
    rng = np.random.default_rng(2)
    rows = 1500
    frame = pd.DataFrame({"x": rng.uniform(1, 5, rows), "g": np.arange(rows) % levels[0]})
    frame["h"] = rng.integers(levels[1], size=rows)
    y = (np.log(frame.x) + np.sin(frame.g) + np.cos(frame.h) + rng.normal(size=rows)).to_numpy()
    dummies = pd.get_dummies(frame[["g", "h"]].astype(str), drop_first=True, dtype=float)
    design = with_ones(np.c_[np.log(frame.x), dummies])
    model = Regressor("~ log(x) | g + h", loss="quantile", quantile=quantile).fit(frame, y)
    assert_optimal(model, frame, design, y, quantile)


@pytest.mark.parametrize("rows", [500, 20_000])
def test_how_far_out_an_outlier_is_makes_no_difference(rows):
    X, y = table("plain", rows, 9)
    near, far = (
        Regressor(loss="quantile").fit(X, y + size * (np.arange(rows) < 9)) for size in (1e3, 1e14)
    )
    assert_allclose(far.coef_, near.coef_, 1e-12)


def test_a_rare_level_that_a_sample_lacks():
    X, y = table("plain", 30_000, 3)
    X[:, 2] = np.arange(30_000) < 3
    y[:3] += [50, 70, 60]
    assert_optimal(Regressor(loss="quantile").fit(X, y), X, with_ones(X), y, 0.5)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_a_dependent_column_changes_no_prediction(rows):
    X, y = table("plain", rows, 4)
    wider = np.c_[X, X[:, 0] - X[:, 1], np.ones(rows)]
    with pytest.warns(RankWarning) as caught:
        model = Regressor(loss="quantile").fit(wider, y)
    assert "alpha" not in str(caught[0].message)
    assert_optimal(model, wider, with_ones(X), y, 0.5)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_the_data_may_be_held_in_any_way(rows):
    X, y = table("plain", rows, 6)
    X = X.astype(np.float32).astype(float)
    model = Regressor(loss="quantile", quantile=0.6, missing="drop")
    expected = model.fit(X, y).coef_
    gapped = np.r_[np.full((5, 3), np.nan), X], np.r_[np.ones(5), y]
    for held in [(X.astype(np.float32), y), (sparse.csr_array(X), y), (pd.DataFrame(X), y), gapped]:
        assert_allclose(model.fit(*held).coef_, expected, 1e-11)


def test_a_list_of_quantiles_gives_a_row_for_each(tmp_path):
    X, y = table("plain", 9000, 7)
    frame = pd.DataFrame(X).add_prefix("x").assign(wage=np.exp(y / 50))
    quantiles = [0.9, 0.1, 0.5]
    for formula, target in [(None, "wage"), ("log(wage) ~ x0 + x1*x2", None)]:
        model = Regressor(formula, loss="quantile", quantile=quantiles).fit(frame, target)
        model.save(tmp_path / "model")
        loaded = Regressor.load(tmp_path / "model")
        alone = [
            Regressor(formula, loss="quantile", quantile=q).fit(frame, target) for q in quantiles
        ]
        assert_array_equal(loaded.coef_, model.coef_)
        assert_allclose(model.coef_, [own.coef_ for own in alone], 1e-11)
        assert_allclose(model.predict(frame).T, [own.predict(frame) for own in alone], 0, 1e-12)
        scores = [own.score(frame, target) for own in alone]
        assert_allclose(model.score(frame, target), np.mean(scores), 1e-10)
        assert_allclose(loaded.summary(0.1).std_err, alone[1].summary().std_err, 1e-9)
        assert model.summary(0).target.endswith("wage) at 0.9" if formula else "wage at 0.9")


def test_a_quantile_has_the_same_bits_in_a_list_whose_others_take_more_steps():
    X, y = table("uneven noise", 90_000, 0)
    quantiles = [0.5, 0.001, 0.8]
    together = Regressor(loss="quantile", quantile=quantiles).fit(X, y)
    alone = [Regressor(loss="quantile", quantile=own).fit(X, y) for own in quantiles]
    assert len({model.n_iter_ for model in alone}) > 1
    assert together.converged_
    assert_array_equal(together.coef_, [model.coef_ for model in alone])
    for quantile, model in zip(quantiles, alone, strict=True):
        assert_allclose(together.summary(quantile).cov, model.summary().cov, 1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", range(1, 14))
def test_short_rows_of_every_width_may_have_gaps_where_they_dont_count(width, dtype):
    rng = np.random.default_rng(width)
    X = rng.normal(size=(603, width)).astype(dtype)
    y = X.sum(axis=1) + rng.normal(size=len(X))
    counts = rng.random(len(X)) < 0.9
    model = Regressor(loss="quantile").fit(np.where(counts[:, None], X, np.nan), y, 1.0 * counts)
    assert_optimal(model, X[counts], with_ones(X[counts]), y[counts], 0.5)


def test_threads_change_no_bit():
    X, y = table("plain", 120_000, 8)
    one, two = (Regressor(loss="quantile", quantile=[0.2, 0.5], n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.coef_, two.coef_)


def test_a_fit_that_is_stopped_at_its_sample_has_not_converged():
    model = Regressor(loss="quantile", max_iter=1, tol=None).fit(*table("plain", 20_000, 0))
    assert not model.converged_


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        *[({"quantile": bad}, "quantile") for bad in (0, 1, 50, np.nan, [], [0.1, 0.1], "a")],
        *[({"quantile": tiny}, "at least 1e-50") for tiny in (1e-120, [0.5, 1e-51])],
        ({"loss": "squared", "quantile": 0.9}, 'loss="quantile"'),
        ({"alpha": 0.1}, "alpha"),
        ({"alpha": "cv"}, "alpha"),
        ({"positive": True}, "positive"),
        ({"solver": "sgd"}, "solver"),
        ({"learning_rate": 0.1}, "learning_rate"),
    ],
)
def test_what_cant_be_is_refused_by_name(settings, word):
    with pytest.raises(ValueError, match=word):
        Regressor(**{"loss": "quantile"} | settings).fit(*table("plain", 30, 0))


def test_a_list_takes_one_target_and_a_number_takes_several():
    X, y = table("plain", 60, 0)
    both = Regressor(loss="quantile", quantile=0.2).fit(X, np.c_[y, 2 * y]).coef_
    assert_allclose(both[1], 2 * both[0], 1e-12)
    with pytest.raises(ValueError, match="y has 2 columns"):
        Regressor(loss="quantile", quantile=[0.2, 0.8]).fit(X, np.c_[y, y])


@pytest.mark.parametrize("quantile", [1e-50, 1e-20, 1e-12, 1e-10, 1 - 1e-12])
def test_a_quantile_beyond_every_row_is_that_of_the_last(quantile):
    X, y = table("plain", 200, 0)
    expected = by_program(with_ones(X), y, np.clip(quantile, 1e-4, 1 - 1e-4))
    assert_allclose(Regressor(loss="quantile", quantile=quantile).fit(X, y).coef_, expected[1:])
