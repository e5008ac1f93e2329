"""Ridge, lasso, elastic net and `positive=True`."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls
from sklearn.linear_model import ElasticNet, Ridge

from fitting import assert_same_fit, merged, noisy, optimality_gap, streamed
from gradfit import ConvergenceWarning, DivergenceError, RankWarning, Regressor
from reference import G, R, U, digits, nist, table

PENALTIES = {
    "ridge": {"alpha": 0.3},
    "lasso": {"alpha": 0.3, "l1_ratio": 1},
    "elastic net": {"alpha": 0.3, "l1_ratio": 0.5},
    "positive": {"positive": True},
    "positive lasso": {"alpha": 0.1, "l1_ratio": 1, "positive": True},
}
every_penalty = pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)


@pytest.mark.parametrize("alpha", [0.001, 0.1, 1])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}], ids=str)
def test_prostate_agrees_with_scikit_learn_zeros_included(alpha, l1_ratio, options):
    X, y = table("prostate")
    settings = {"alpha": alpha, "l1_ratio": l1_ratio, **options}
    peer = ElasticNet(**settings, tol=1e-14, max_iter=10**6).fit(X, y)
    model = Regressor(**settings).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-7, atol=0)
    assert_allclose(model.intercept_, peer.intercept_, rtol=1e-7)


@pytest.mark.parametrize("name", ["prostate", "gasoline_nir", "king_county"])
@pytest.mark.parametrize("alpha", [1e-5, 0.1, 1e4])
def test_ridge_is_scikit_learns_with_alpha_times_the_total_weight(name, alpha):
    X, y = table(name)
    weights = 1.0 + np.arange(len(y)) % 3
    peer = Ridge(alpha * weights.sum(), solver="svd").fit(X, y, weights)
    model = Regressor(alpha=alpha).fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, rtol=1e-7, atol=1e-7 * np.abs(peer.coef_).max())


@pytest.mark.parametrize("name", ["auto_mpg", "concrete", "wine_quality_red"])
def test_positive_agrees_with_scipy(name):
    X, y = table(name)
    expected, _ = nnls(X - X.mean(), y - y.mean())
    assert_allclose(Regressor(positive=True).fit(X, y).coef_, expected, rtol=1e-8, atol=0)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("name", ["gasoline_nir", "king_county", "auto_mpg"])
@pytest.mark.parametrize(
    "penalty",
    [
        {"alpha": 1e-3, "l1_ratio": 1},
        {"alpha": 1e-5, "l1_ratio": 1},
        {"alpha": 1e-4, "l1_ratio": 0.5},
        {"positive": True},
    ],
    ids=str,
)
def test_hard_real_tables_reach_the_optimum_in_raw_units(name, penalty):
    X, y = (part.to_numpy(float) for part in table(name))
    model = Regressor(**penalty).fit(X, y)
    assert model.converged_
    assert optimality_gap(model, X, y) < 1e-10


@every_penalty
@pytest.mark.parametrize("solver", ["auto", "gd", "momentum", "sgd"])
def test_every_solver_meets_the_optimality_conditions(penalty, solver):
    X, y, weights = noisy(targets=2, columns=6)
    X *= [1e-4, 1, 1, 30, 1e5, 0.2]
    model = Regressor(**penalty, solver=solver, random_state=0).fit(X, y, weights)
    assert optimality_gap(model, X, y, weights) < (1e-3 if solver == "sgd" else 1e-8)


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_problems_meet_the_optimality_conditions_in_any_column_order(seed):
    rng = np.random.default_rng(seed)
    columns = rng.choice([1, 3, 20, 70])
    X, y, weights = noisy(rng.choice([5, 40, 300]), columns, seed=seed)
    X[:, -1] = X[:, 0] + rng.choice([0, 1e-4, 1]) * X[:, -1]
    X = rng.permutation(X * 10 ** rng.uniform(-3, 3, columns), axis=1)
    model = Regressor(
        alpha=10 ** rng.uniform(-4, 0) * rng.choice([0, 1, 1, 5], columns),
        l1_ratio=rng.choice([0, 0.5, 1, 1]),
        positive=seed % 3 == 0,
        fit_intercept=seed % 4 != 0,
    ).fit(X, y, weights)
    assert optimality_gap(model, X, y, weights) < 1e-8


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("solver", ["auto", "momentum"])
def test_the_lasso_picks_the_right_one_of_near_twins(order, solver):
    X = np.column_stack([U, U + 0.05 * (G - 0.5)])[:, order]
    a, b = Regressor(alpha=0.01, l1_ratio=1, solver=solver).fit(X, 3 * U).coef_[order]
    assert (round(a, 5), b) == (2.99830, 0)


def test_the_first_coefficient_leaves_zero_exactly_where_theory_says():
    X, y, _ = noisy()
    threshold = np.abs((X - X.mean(axis=0)).T @ y).max() / len(y)
    above, below = (
        Regressor(alpha=threshold * factor, l1_ratio=1).fit(X, y) for factor in (1 + 1e-9, 1 - 1e-9)
    )
    assert (np.count_nonzero(above.coef_), np.count_nonzero(below.coef_)) == (0, 1)
    assert above.intercept_ == pytest.approx(y.mean())


@pytest.mark.parametrize(("l1_ratio", "power"), [(1, 1), (0, 2)])
def test_one_alpha_per_column_undoes_a_change_of_units(l1_ratio, power):
    X, y, _ = noisy()
    units = np.array([1e-30, 1, 1e4, 1e30])
    plain = Regressor(alpha=0.4, l1_ratio=l1_ratio).fit(X, y)
    scaled = Regressor(alpha=0.4 * units**power, l1_ratio=l1_ratio).fit(X * units, y)
    assert_allclose(scaled.coef_ * units, plain.coef_, rtol=1e-9)


@every_penalty
@pytest.mark.parametrize("feed", [streamed, merged])
def test_penalised_streams_and_merges_equal_one_fit(penalty, feed):
    data = noisy(targets=2)
    assert_same_fit(feed(3, *data, **penalty), Regressor(**penalty).fit(*data), rtol=1e-9)


def test_the_loss_is_twice_the_objective():
    X, y, _ = noisy()
    model = Regressor(alpha=0.3, l1_ratio=0.25).fit(X, y)
    penalty = 0.3 * (0.25 * np.abs(model.coef_).sum() + 0.75 / 2 * model.coef_ @ model.coef_)
    assert model.loss_history_[-1] == pytest.approx(model.mse(X, y) + 2 * penalty, rel=1e-12)


def test_a_given_rate_takes_textbook_proximal_steps():
    X, y, _ = noisy()
    coef, intercept = np.zeros(4), 0.0
    for _ in range(15):
        residuals = X @ coef + intercept - y
        moved = coef - 0.05 * residuals @ X / len(y)
        coef = np.sign(moved) * (np.abs(moved) - 0.05 * 0.3).clip(0)
        intercept -= 0.05 * residuals.mean()
    model = Regressor(alpha=0.3, l1_ratio=1, learning_rate=0.05, max_iter=15, tol=None).fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], rtol=1e-11)


@every_penalty
def test_a_penalised_fit_that_fails_says_so(penalty):
    X, y, _ = noisy()
    with pytest.warns(ConvergenceWarning):
        assert not Regressor(**penalty, learning_rate=1e-9, max_iter=50).fit(X, y).converged_
    with pytest.raises(DivergenceError):
        Regressor(**penalty, learning_rate=50.0).fit(X, y)


def test_positive_holds_from_a_negative_start():
    X, y, _ = noisy()
    model = Regressor(positive=True, init=-5.0).fit(X, y)
    assert optimality_gap(model, X, y) < 1e-10


def test_ridge_splits_twins_evenly_without_a_warning():
    first, second, _ = Regressor(alpha=0.1).fit(np.column_stack([U, U, R]), 3 * U + G).coef_
    assert first == pytest.approx(second)


@pytest.mark.parametrize(
    "penalty", [{"alpha": [0, 0, 1]}, {"alpha": 0.1, "l1_ratio": 1}, {"positive": True}], ids=str
)
def test_twins_warn_where_the_penalty_leaves_them_undecided(penalty):
    with pytest.warns(RankWarning):
        Regressor(**penalty).fit(np.column_stack([U, U, R]), 3 * U + G)


def test_an_exact_bounded_fit_warns_only_if_the_bounds_leave_it_room(rng):
    X = rng.random((20, 40))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RankWarning)
        Regressor(positive=True).fit(X, X[:, 0] + X[:, 1])
    with pytest.warns(RankWarning):
        Regressor(positive=True).fit(X, X.sum(axis=1))


@pytest.mark.parametrize("name", ["Longley", "Wampler4", "Filip"])
@pytest.mark.parametrize(
    "penalty", [{"alpha": 1e-40}, {"alpha": 1e-40, "l1_ratio": 1}, {"positive": True}], ids=str
)
def test_a_penalty_that_does_not_bind_keeps_the_certified_answer(name, penalty):
    data = nist(name)
    slopes = data.coef[1:]
    model = Regressor(**penalty).fit(data.X * np.sign(slopes), data.y)
    assert digits(model.coef_, np.abs(slopes)) >= 7


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", -1),
        ("alpha", np.nan),
        ("alpha", np.inf),
        ("alpha", [1, 2]),
        ("alpha", [1, 1, -1, 1]),
        ("l1_ratio", 1.5),
        ("l1_ratio", np.nan),
        ("positive", "yes"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_bad_penalty_is_refused_by_name(name, value, method):
    with pytest.raises(ValueError, match=name):
        getattr(Regressor(**{name: value}), method)(*noisy())


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("seed", range(40))
def test_the_lasso_is_optimal_on_columns_that_repeat_with_other_offsets_and_units(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(20, 30))[:, rng.integers(30, size=30)]
    X = (z + 1e4 * rng.random(30)) * 10 ** rng.uniform(-3, 3, 30)
    y = z.sum(axis=1) + rng.normal(size=20)
    alpha = 10 ** rng.uniform(-5, -1) * (rng.random(30) < 0.7)
    assert optimality_gap(Regressor(alpha=alpha, l1_ratio=1).fit(X, y), X, y) < 1e-8


def test_a_bound_is_never_passed_by_rounding():
    model = Regressor(positive=True).fit([[4, 0], [3, 4], [3, 2]], [0, 4, 2])
    assert model.coef_.tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
def test_small_integer_problems_stay_within_the_bound(rng):
    for _ in range(500):
        X, y = rng.integers(5, size=(4, 3)), rng.integers(5, size=4)
        coef = Regressor(positive=True).fit(X, y).coef_
        assert ((coef == 0) | (coef > 1e-9)).all(), (X, y)


def test_a_bound_that_settles_dependent_columns_gives_no_warning():
    model = Regressor(positive=True, fit_intercept=False).fit([[1, 0, 1], [0, 1, 1]], [2, -1])
    assert model.coef_.tolist() == [2, 0, 0]


def has_one_optimum(X, coef):
    """By linear programming: no coefficient can move while the predictions stay."""
    for j, sign in itertools.product(range(X.shape[1]), [1, -1]):
        extreme = linprog(sign * np.eye(X.shape[1])[j], A_eq=X, b_eq=X @ coef, bounds=(0, 100))
        if abs(extreme.x[j] - coef[j]) > 1e-6:
            return False
    return True


def test_a_bounded_fit_warns_exactly_when_its_optimum_is_one_of_many(rng):
    outcomes = set()
    for _ in range(120):
        X, y = rng.integers(-1, 3, size=(3, 4)).astype(float), rng.integers(-1, 3, size=3)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            coef = Regressor(positive=True, fit_intercept=False).fit(X, y).coef_
        assert has_one_optimum(X, coef) == (not caught), (X, y)
        outcomes.add(len(caught))
    assert outcomes == {0, 1}


def test_a_lasso_that_only_just_prefers_one_of_two_dependent_columns_gives_no_warning():
    model = Regressor(alpha=0.01, l1_ratio=1).fit([[0, 0], [1, 1.0000001]], [0, 1])
    assert model.coef_ == pytest.approx([0, 0.96])
