"""Dependent columns get the solution of least norm, the right rank and one warning."""

import numpy as np
import pandas as pd
import pytest
from mpmath import mp
from numpy.linalg import norm

from checks import TOLERANCE, assert_exact, mentions, parameters
from gradfit import RankWarning, Regressor
from problems import columns, planted, response
from reference import G, R, U, exact_fit, table

EITHER_GATHER = pytest.mark.parametrize("n", [40, 5000])

# Powers of two, so that the dependence stays exact.
DEPENDENT = {
    "repeated": (lambda a, b, c: [a, b, a], 2),
    "a sum": (lambda a, b, c: [a, b, a + b, c], 3),
    "a sum and an offset": (lambda a, b, c: [a + 2**30, b, a - b + 7, c], 3),
    "zeros and a constant": (lambda a, b, c: [0 * a, b, 0 * a + 0.1], 1),
    "one column in two units": (lambda a, b, c: [a, a * 2**20, b], 2),
    "one column in distant units": (lambda a, b, c: [a * 2.0**-100, a * 2.0**100, b], 2),
    "beside a tiny column": (lambda a, b, c: [a, c * 2.0**-300, b, a + b], 3),
    "beside a huge column": (lambda a, b, c: [a, c * 2.0**300, b, a + b], 3),
    "a sum in mixed units": (lambda a, b, c: [a * 2.0**-30, b * 2.0**30, a + b, c], 3),
    "a sum with a faint part": (lambda a, b, c: [a, b, a + b * 2.0**-25, c], 3),
    "two groups far apart": (lambda a, b, c: [a * 2.0**-80, b * 2.0**80, a * 2.0**-79, -b, c], 3),
    "overlapping sums": (lambda a, b, c: [a + b, (b + c) * 2.0**20, a - c, a * 2.0**-20, b, c], 3),
}


def fit_with_one_warning(X, y, weights=None, **settings):
    with pytest.warns(RankWarning) as caught:
        model = Regressor(**settings).fit(X, y, weights)
    assert [warning.filename for warning in caught] == [__file__]
    return model, str(caught[0].message)


def assert_least_norm(model, X, y, weights=None, tolerance=1e-10):
    """Standardised units show a bad fit; the user's own show a needlessly large answer."""
    answer = exact_fit(X, y, weights, model.fit_intercept)
    assert_exact(model, X, y, weights, answer=answer, tolerance=tolerance)
    assert norm(model.coef_ - answer[0]) <= tolerance * norm(answer[0])


@pytest.mark.parametrize("n", [1, 12, 12_000])
def test_a_lone_constant_column_gets_zero(solver, n):
    y = np.resize(1 + 2 * U + np.cos(R), n)
    model, _ = fit_with_one_warning(np.full(n, 0.1), y, solver=solver, random_state=0)
    assert (model.coef_[0], model.rank_) == (0, 0)
    assert model.intercept_ == pytest.approx(y.mean(), rel=TOLERANCE[solver])


def test_a_constant_column_stands_in_for_an_unfitted_intercept():
    model = Regressor(fit_intercept=False).fit(np.c_[U, np.full(12, 0.5)], 1 + 2 * U)
    assert [*model.coef_, model.rank_] == pytest.approx([2, 2, 2])


def test_a_full_set_of_dummies_splits_the_gap():
    y = 100 + np.cos(5 * R)
    model, message = fit_with_one_warning(pd.DataFrame({"town": G, "farm": 1 - G}), y)
    gap = y[G == 1].mean() - y[G == 0].mean()
    assert model.coef_ == pytest.approx([gap / 2, -gap / 2], rel=1e-10)
    assert model.rank_ == 1
    assert mentions(message, "town")
    assert mentions(message, "farm")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "p"), [(500, 40), (100, 3), (20_000, 3), (600, 140)])
def test_shares_that_sum_to_one_lose_a_rank(rng, n, p, dtype):
    X = rng.uniform(0.01, 1, (n, p))
    X = (X / X.sum(axis=1, keepdims=True)).astype(dtype)
    model, _ = fit_with_one_warning(X, response(rng, X))
    assert model.rank_ == p - 1
    assert abs(model.coef_.sum()) <= 1e4 * np.finfo(dtype).eps * np.abs(model.coef_).sum()


def test_king_county_has_rank_17_and_the_three_areas_are_named():
    X, y = table("king_county")
    model, message = fit_with_one_warning(X, y)
    assert model.rank_ == 17
    named = {name for name in X if mentions(message, name)}
    assert named == {"sqft_living", "sqft_above", "sqft_basement"}
    assert_least_norm(model, X, y)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", DEPENDENT)
@EITHER_GATHER
def test_dependent_columns_get_the_least_norm_in_the_users_units(rng, n, kind, weighted):
    build, rank = DEPENDENT[kind]
    base = rng.integers(-1000, 1000, (n, 3)).astype(float)
    X, y = np.column_stack(build(*base.T)), response(rng, base, noise=100)
    weights = rng.uniform(0, 3, n) if weighted else None
    model, _ = fit_with_one_warning(X, y, weights)
    assert model.rank_ == rank
    assert_least_norm(model, X, y, weights)


@pytest.mark.parametrize("init", ["zeros", "random", 5.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_solver_and_start_gets_the_least_norm(solver, fit_intercept, init):
    X, y = np.c_[U, 16 * U, G], 1 + 2 * U + np.cos(R)
    settings = {"solver": solver, "init": init, "fit_intercept": fit_intercept, "random_state": 0}
    model, _ = fit_with_one_warning(X, y, **settings)
    assert_least_norm(model, X, y, tolerance=TOLERANCE[solver])


def test_a_numeric_rate_keeps_its_own_path():
    model, _ = fit_with_one_warning(np.c_[U, U], 1 + 2 * U, learning_rate=0.02, init=([3, -3], 0))
    assert parameters(model) == pytest.approx([4, -2, 1], rel=1e-6)


@pytest.mark.parametrize("decades", [0, 3, 12])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "p"), [(2, 3), (5, 6), (15, 30), (8, 70), (12, 150)])
def test_fewer_rows_than_columns_get_the_least_norm(rng, n, p, fit_intercept, decades):
    X = rng.normal(size=(n, p)) * 10 ** rng.uniform(-decades, decades, p)
    y = rng.normal(size=n)
    model, _ = fit_with_one_warning(X, y, fit_intercept=fit_intercept)
    assert model.rank_ == n - fit_intercept
    assert_exact(model, X, y, answer=interpolant(X, y, fit_intercept))


def interpolant(X, y, fit_intercept):
    """The least-norm fit through every row, from the rows' own small system at 120 digits."""
    with mp.workdps(120):
        rows, targets = np.vectorize(mp.mpf)(X), np.vectorize(mp.mpf)(y)
        A, b = (rows[1:] - rows[0], targets[1:] - targets[0]) if fit_intercept else (rows, targets)
        coef = np.array(list(mp.lu_solve((A @ A.T).tolist(), b.tolist()))) @ A
        return coef.astype(float), float(targets[0] - rows[0] @ coef) * fit_intercept


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("levels", [[3], [2, 5, 12], [2] * 12, [60, 80]], ids=str)
def test_many_rows_of_several_full_sets_of_dummies(rng, levels, noise):
    dummies = [np.eye(count)[rng.integers(count, size=4000)] for count in levels]
    X, y, (coef, intercept) = planted(rng, np.hstack([*dummies, columns(rng, 4000, 2)]), noise)
    for group in np.split(coef, np.cumsum(levels))[:-1]:  # least norm: each set sums to 0
        intercept += group.mean()
        group[:] -= group.mean()
    model, _ = fit_with_one_warning(X, y)
    assert model.rank_ == X.shape[1] - len(levels)
    assert_exact(model, X, y, answer=(coef, intercept))


@pytest.mark.parametrize("unit", [1e-100, 1e-8, 1, 1e100])
@EITHER_GATHER
def test_a_dependence_up_to_rounding_is_found_in_any_units(rng, n, unit):
    celsius, other = rng.normal(15, 8, (2, n))
    X = pd.DataFrame({"celsius": celsius, "other": other * unit, "kelvin": celsius + 273.15})
    X["fahrenheit"] = (celsius * 1.8 + 32) / unit
    y = celsius + other + rng.normal(size=n)
    model, message = fit_with_one_warning(X, y)
    assert model.rank_ == 2
    assert {name for name in X if mentions(message, name)} == {"celsius", "kelvin", "fahrenheit"}
    coef, intercept = exact_fit(np.c_[celsius, other], y)
    assert model.predict(X) == pytest.approx(np.c_[celsius, other] @ coef + intercept, abs=1e-9)


@EITHER_GATHER
def test_rounding_is_judged_by_each_columns_own_dtype(rng, n):
    a, b, y = rng.normal(size=(3, n))
    coarse = pd.DataFrame({"a": a, "copy": a.astype(np.float32), "b": b})
    assert fit_with_one_warning(coarse, y)[0].rank_ == 2
    assert Regressor().fit(coarse.astype(float), y).rank_ == 3
    fine = pd.DataFrame({"a": a, "near": a + 1e-9 * rng.normal(size=n), "b": b.astype(np.float32)})
    assert_exact(Regressor().fit(fine, y), fine, y)


@EITHER_GATHER
def test_a_column_that_varies_only_in_rows_of_no_weight_is_constant(rng, n):
    X, weights = rng.normal(size=(n, 2)), np.arange(n) % 2 * rng.uniform(1, 2, n)
    X[1::2, 1] = 0.1
    y = response(rng, X)
    model, _ = fit_with_one_warning(X, y, weights)
    assert (model.rank_, model.coef_[1]) == (1, 0)
    assert model.coef_[0] == pytest.approx(exact_fit(X, y, weights)[0][0], rel=1e-10)


def test_the_warning_stays_short_with_hundreds_of_columns():
    model, message = fit_with_one_warning(*table("gasoline_nir"))
    assert model.rank_ == 59
    assert len(message) < 600


def test_least_norm_never_costs_the_fit_between_float32_columns_in_far_apart_units(rng):
    z = rng.normal(size=(200, 3))
    y = z.sum(axis=1) + 0.1 * rng.normal(size=200)
    a, b, c = ((z + 1000) * [1e3, 1, 1e6]).T
    X = np.c_[a, b, c, a + b, a + c].astype(np.float32)
    with pytest.warns(RankWarning):
        assert Regressor().fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("levels", [0, 10, 150])
@pytest.mark.parametrize(
    "penalty", [{}, {"l1_ratio": 0.5}, {"positive": True}, {"solver": "momentum"}], ids=str
)
def test_a_penalised_fit_has_the_rank_of_x(rng, loss, levels, penalty):
    X = pd.DataFrame(rng.normal(size=(450, 3)), columns=list("abc")).assign(twin=lambda f: f.a)
    if levels:
        X["g"] = pd.Categorical(np.arange(450) % levels)
    dummies = pd.get_dummies(X).to_numpy(float)
    model = Regressor(loss=loss, alpha=0.1, **penalty).fit(X, rng.normal(size=450))
    assert model.rank_ == np.linalg.matrix_rank(dummies - dummies.mean(axis=0))


@pytest.mark.parametrize("levels", [0, 150])
@pytest.mark.parametrize(
    "settings", [{}, {"loss": "huber"}, {"positive": True}, {"loss": "huber", "alpha": 1}], ids=str
)
def test_every_kind_of_fit_names_the_column_to_drop(rng, settings, levels):
    X = pd.DataFrame(rng.normal(size=(450, 2)), columns=list("ab")).assign(twin=lambda f: f.a)
    if levels:
        X["g"] = pd.Categorical(np.arange(450) % levels)

    def fit(X):
        alpha = [settings.get("alpha", 0) * (name == "b") for name in X]
        Regressor(**settings | {"alpha": alpha}).fit(X, X.a + X.b + rng.normal(size=450))

    with pytest.warns(RankWarning, match="Drop 'twin'") as caught:
        fit(X)
    assert not mentions(caught[0].message, "absorb")
    fit(X.drop(columns="twin"))
