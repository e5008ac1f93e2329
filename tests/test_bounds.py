"""`bounds` and `sum_to`, against the optimality conditions, SciPy and a search of every face."""

import itertools
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear
from sklearn.base import clone
from sklearn.model_selection import KFold

from fitting import COLUMN_LIMIT, optimality_gap
from gradfit import RankWarning, Regressor

PENALTIES = [{}, {"alpha": 0.3}, {"alpha": 0.2, "l1_ratio": 1}, {"alpha": 0.3, "l1_ratio": 0.5}]
CONSTRAINTS = [
    {"bounds": (-0.2, 0.4)},
    {"bounds": (0.1, None)},
    {"sum_to": 1},
    {"sum_to": 1, "positive": True},
    {"sum_to": -0.5, "bounds": (-0.3, 0.2)},
]


def table(rng, rows, columns):
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows) + 3


def random_constraints(rng, columns, *, summed):
    """Open, closed, equal and one-sided bounds, with a sum that may leave only one answer."""
    low = rng.integers(-5, 4, columns) / 10
    high = low + rng.choice([0, 0.1, 0.5, 1, 3], columns)
    inside = [low, high, rng.uniform(low, high)][min(rng.integers(8), 2)]
    total = float(inside.sum()) if summed else None
    low = np.where(rng.random(columns) < 0.2, -np.inf, low)
    high = np.where(rng.random(columns) < 0.2, np.inf, high)
    return {"bounds": {f"x{j}": (low[j], high[j]) for j in range(columns)}, "sum_to": total}


def fit_quietly(model, *data, **more):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return model.fit(*data, **more)


def assert_optimal(model, X, y, weights=None, gap=1e-11):
    assert model.converged_
    assert optimality_gap(model, X, y, weights) < gap


@pytest.mark.parametrize("seed", range(20))
def test_bounds_give_scipys_answer(seed):
    rng = np.random.default_rng(seed)
    X, y = table(rng, 60, 8)
    low = rng.normal(size=8) - 0.5
    high = low + rng.exponential(size=8)
    bounds = dict(enumerate(zip(low, high, strict=True)))
    model = Regressor(bounds=bounds, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, lsq_linear(X, y, (low, high), "bvls", 1e-14).x, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_a_sum_gives_the_best_of_every_face(seed):
    X, y = table(np.random.default_rng(seed), 30, 5)
    feasible = []
    for face in itertools.product([-0.1, np.nan, 0.6], repeat=5):
        coef = np.array(face)
        if (is_free := np.isnan(coef)).any():
            coef[is_free] = 0
            free, ones = X[:, is_free], np.ones((1, is_free.sum()))
            matrix = np.block([[free.T @ free, ones.T], [ones, 0]])
            side = np.append(free.T @ (y - X @ coef), 1 - coef.sum())
            coef[is_free] = np.linalg.solve(matrix, side)[:-1]
            feasible += [coef] * bool(np.all((coef >= -0.1 - 1e-12) & (coef <= 0.6 + 1e-12)))
    best = min(feasible, key=lambda coef: np.sum((y - X @ coef) ** 2))
    model = Regressor(bounds=(-0.1, 0.6), sum_to=1, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, best, atol=1e-11)


def hard_problem(seed, summed):
    rng = np.random.default_rng(seed)
    columns = int(rng.choice([1, 2, 4, 9, 30, 80]))
    X, y = table(rng, int(rng.choice([3, 12, 50, 200])), columns)
    for j in rng.integers(columns, size=rng.integers(4)):
        other, third = X[:, rng.integers(columns, size=2)].T
        near = other + 1e-6 * rng.normal(size=len(y))
        X[:, j] = [other, -2 * other, other + third, near, 0 * y, 0 * y + 7][rng.integers(6)]
    X *= 2.0 ** rng.integers(-8, 9, columns) if rng.random() < 0.3 else 1
    settings = random_constraints(rng, columns, summed=summed) | PENALTIES[rng.integers(4)]
    settings |= {"fit_intercept": bool(rng.integers(3)), "random_state": seed}
    settings |= {"init": ["zeros", "random", 50.0][rng.integers(3)]}
    return X, y, rng.exponential(size=len(y)) if rng.integers(2) else None, settings


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("seed", range(150))
def test_dependent_constant_and_surplus_columns_reach_the_optimum(seed, summed):
    X, y, weights, settings = hard_problem(seed, summed)
    model = fit_quietly(Regressor(**settings), X, y, sample_weight=weights)
    size = 1 + np.abs(model.coef_) @ np.abs(X).max(axis=0)
    assert_optimal(model, X, y, weights, 1e-11 * size)


@pytest.mark.parametrize("constraints", CONSTRAINTS, ids=str)
def test_offsets_change_only_the_intercept(constraints):
    X, y = table(np.random.default_rng(0), 80, 6)
    X = np.round(X * 64) / 64
    plain, shifted = (Regressor(**constraints).fit(X + offset, y) for offset in (0, 2.0**40))
    assert_allclose(shifted.coef_, plain.coef_, rtol=1e-12)


def test_a_sum_holds_among_columns_in_very_different_units():
    X, y = table(np.random.default_rng(0), 80, 3)
    X *= [1e-9, 1, 1e9]
    model = Regressor(sum_to=1).fit(X, y)
    rest = Regressor().fit(X[:, 1:] - X[:, :1], y - X[:, 0])
    assert_allclose(model.coef_[1:], rest.coef_, rtol=1e-10)
    assert model.coef_.sum() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_positive_is_a_lower_bound_of_zero(penalty):
    X, y = table(np.random.default_rng(0), 80, 12)
    positive = Regressor(positive=True, **penalty).fit(X, y)
    assert_array_equal(Regressor(bounds=(0, None), **penalty).fit(X, y).coef_, positive.coef_)


def test_bounds_that_round_still_allow_their_sum():
    X, y = table(np.random.default_rng(0), 80, 10)
    for bounds in [(0.1, 0.1), (0, 0.1), (0.1, None)]:
        assert_array_equal(Regressor(bounds=bounds, sum_to=1).fit(X, y).coef_, 0.1)


@pytest.mark.parametrize("penalty", PENALTIES[::3], ids=str)
@pytest.mark.parametrize("constraints", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("solver", ["gd", "momentum", "sgd"])
def test_every_step_of_every_solver_is_feasible(solver, constraints, penalty):
    X, y = table(np.random.default_rng(1), 100, 5)
    model = Regressor(solver=solver, init=5.0, random_state=0, **constraints, **penalty)
    assert_optimal(model.fit(X, y), X, y, gap=1e-4 if solver == "sgd" else 1e-8)
    path = np.array([step.coef for step in model.iter_steps(X, y)])
    assert_array_equal(path, path.clip(*constraints.get("bounds", (-np.inf, np.inf))))
    if "sum_to" in constraints:
        assert_allclose(path.sum(axis=1), constraints["sum_to"], atol=1e-13)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_hubers_loss_reaches_its_optimum(seed, summed):
    rng = np.random.default_rng(seed)
    X, y = table(rng, 150, 7)
    y += rng.standard_cauchy(150)
    settings = random_constraints(rng, 7, summed=summed) | PENALTIES[seed % 4]
    assert_optimal(Regressor(loss="huber", **settings).fit(X, y), X, y, gap=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("constraints", CONSTRAINTS, ids=str)
def test_a_path_and_its_folds_are_those_of_separate_fits(constraints, l1_ratio):
    X, y = table(np.random.default_rng(2), 90, 6)
    settings = constraints | {"l1_ratio": l1_ratio, "standardize": False}
    path = Regressor(alpha="cv", cv=KFold(3), **settings).fit(X, y).path_
    for alpha, coef, errors in zip(path.alphas, path.coef, path.mse, strict=True):
        model = Regressor(alpha=alpha, **settings)
        assert_allclose(coef, model.fit(X, y).coef_, atol=1e-9)
        for (train, test), error in zip(KFold(3).split(X), errors, strict=True):
            residuals = y[test] - model.fit(X[train], y[train]).predict(X[test])
            assert error == pytest.approx(np.mean(residuals**2), rel=1e-8)


@pytest.mark.parametrize("bounds", [(-0.1, 0.3), (0.01, None), (None, 0)])
@pytest.mark.parametrize("rows", [60, 5000])
def test_wide_tables_take_bounds(rows, bounds):
    rng = np.random.default_rng(3)
    X = sparse.random_array((rows, COLUMN_LIMIT + 50), density=max(0.004, 3 / rows), rng=rng)
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=rows)
    model = Regressor(bounds=bounds, alpha=1e-3, l1_ratio=0.3).fit(X, y)
    assert_optimal(model, X.toarray(), y, gap=1e-8)


def sales(levels=4, rows=600):
    rng = np.random.default_rng(4)
    X, y = table(rng, rows, 3)
    shop = np.arange(rows) % levels
    frame = pd.DataFrame(X, columns=["tv", "radio", "price"])
    return frame.assign(shop=[f"s{own:03}" for own in shop], y=y + 5 * np.cos(shop))


@pytest.mark.parametrize("more", [{}, {"alpha": 0.1}, {"loss": "huber"}], ids=str)
@pytest.mark.parametrize("constraints", CONSTRAINTS, ids=str)
@pytest.mark.parametrize("levels", [4, 120])
def test_levels_stay_free_and_out_of_the_sum(levels, constraints, more):
    frame = sales(levels, 2400)
    model = Regressor(**constraints, **more).fit(frame, "y")
    dummies = pd.get_dummies(frame.shop, drop_first="alpha" not in more)
    assert_optimal(model, np.c_[frame.iloc[:, :3], dummies], frame.y.to_numpy(), gap=1e-8)


def test_a_bound_names_a_term_or_a_coefficient():
    frame = sales()
    bounds = {"poly(tv, 2)": (0.1, 0.2), "radio:shop[s002]": (2, 2), "price": (None, -1)}
    model = Regressor("y ~ poly(tv, 2) + radio:shop + price", bounds=bounds).fit(frame)
    slopes = pd.get_dummies(frame.shop).mul(frame.radio, axis=0)
    X = np.c_[frame.tv, frame.tv**2, frame.price, slopes]
    free = [(-np.inf, np.inf)]
    limits = [(0.1, 0.2)] * 2 + [(-np.inf, -1)] + free * 2 + [(2, 2 + 1e-13)] + free * 2
    X = np.c_[X, np.ones(len(X))]
    expected = lsq_linear(X, frame.y, np.transpose(limits), "bvls", 1e-14).x
    assert_allclose(model.predict(frame), X @ expected, atol=1e-9)


def test_the_indicator_of_a_gap_is_free():
    frame = sales().drop(columns="shop")
    frame.loc[::7, "tv"] = np.nan
    settings = {"bounds": {"tv": (0.5, 0.6)}, "sum_to": 1}
    model = Regressor(missing="fill", **settings).fit(frame, "y")
    filled = frame.fillna(frame.tv.mean()).assign(gap=frame.tv.isna().astype(str))
    expected = Regressor(**settings).fit(filled, "y")
    assert_allclose(model.predict(frame), expected.predict(filled), atol=1e-10)


SHARES = {"bounds": {"tv": (0.2, None), "price": (-np.inf, 0.1)}, "sum_to": 1}


def test_parts_give_the_fit_of_all_the_rows():
    frame = sales()
    expected = Regressor(**SHARES).fit(frame, "y").coef_
    early, late = frame[:250], frame[250:]
    streamed = Regressor(**SHARES).partial_fit(early, "y").partial_fit(late, "y")
    reordered = Regressor(**SHARES).fit(late.iloc[:, ::-1], "y")
    merged = Regressor(**SHARES).fit(early, "y").merge(reordered)
    on_dask = Regressor(**SHARES).fit(dd.from_pandas(frame, 3), "y")
    for model in (streamed, merged, on_dask):
        assert_allclose(model.coef_, expected, atol=1e-12)
    with pytest.raises(ValueError, match="differ in bounds"):
        streamed.merge(Regressor(sum_to=1).fit(late, "y"))


def test_a_stream_may_bound_a_level_that_comes_later():
    frame = sales().sort_values("shop")
    model = Regressor("y ~ tv:shop", bounds={"tv:shop[s003]": (9, 10)})
    expected = clone(model).fit(frame).coef_
    assert_allclose(model.partial_fit(frame[:300]).partial_fit(frame[300:]).coef_, expected)


def test_each_group_and_window_is_its_own_fit():
    frame = sales(rows=120)
    model = Regressor(**SHARES)
    groups = model.fit_groups(frame, "y", by="shop")
    frame = frame.drop(columns="shop")
    for group, coef in enumerate(groups.coef):
        assert_allclose(coef, clone(model).fit(frame[group::4], "y").coef_, atol=1e-12)
    windows = model.fit_rolling(frame, "y", window=20)
    for end in range(20, 121):
        expected = clone(model).fit(frame[end - 20 : end], "y").coef_
        assert_allclose(windows.coef[end - 1], expected, atol=1e-11)


def test_a_saved_model_goes_on_within_its_bounds(tmp_path):
    frame = sales()
    model = Regressor(**SHARES).fit(frame[:250], "y")
    model.save(tmp_path / "model")
    for copy in (Regressor.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        assert_allclose(copy.merge(model).coef_, model.coef_, atol=1e-12)
        assert_allclose(
            copy.partial_fit(frame[250:], "y").coef_, clone(model).fit(frame, "y").coef_
        )


def test_it_warns_only_where_columns_can_still_trade_places():
    X, y = table(np.random.default_rng(5), 50, 2)
    twins, double = np.c_[X, X[:, 0]], np.c_[X, 2 * X[:, 0]]
    with pytest.warns(RankWarning, match="'x0', 'x2'"):
        coef = Regressor(sum_to=1).fit(twins, y).coef_
    assert coef[0] == pytest.approx(coef[2])
    with pytest.warns(RankWarning, match="'x0', 'x2'"):
        Regressor(bounds=(-9, 9)).fit(twins, y)
    assert Regressor(sum_to=1).fit(double, y).rank_ == 2
    assert_array_equal(Regressor(bounds=(5, 9)).fit(twins, y).coef_, 5)
    assert Regressor(bounds={2: (1, 1)}).fit(twins, y).coef_[2] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": (1, 0)}, r"bounds.*\(1.0, 0.0\)"),
        ({"bounds": {"tv": (np.nan, 0)}}, "bounds.*NaN.*'tv'"),
        ({"bounds": (np.inf, None)}, "bounds.*inf"),
        ({"bounds": (0, 1, 2)}, "bounds.*a pair"),
        ({"bounds": {"tv": 0}}, "bounds.*a pair"),
        ({"bounds": {"TV": (0, 1)}}, "'TV', which is no numeric column.*'tv', 'radio', 'price'"),
        ({"bounds": {0: (0, 1)}}, "'0', which is no numeric column"),
        ({"bounds": {"shop": (0, 1)}}, "levels can't be bounded"),
        ({"bounds": {"shop[s001]": (0, 1)}}, "levels can't be bounded"),
        ({"bounds": {"tv": (None, -1)}, "positive": True}, "'tv' to be at least 0.0 and at most"),
        ({"bounds": (0, 0.25), "sum_to": 1}, "sum_to=1.0 can't be met.*at most 0.75"),
        ({"positive": True, "sum_to": -1}, "sum_to=-1.0 can't be met.*at least 0.0"),
        ({"sum_to": np.inf}, "sum_to.*finite"),
        ({"sum_to": True}, "sum_to.*a number"),
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_constraints_that_nothing_can_meet_are_refused(settings, message, method):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(Regressor(**settings), method)(sales(), "y")


def test_a_bound_that_makes_the_loss_overflow_is_named():
    with pytest.raises(ValueError, match="bounds and sum_to must be small enough"):
        Regressor(bounds=(1e200, None)).fit(sales(), "y")


def test_a_sum_needs_numbers_and_instruments_take_no_constraint():
    with pytest.raises(ValueError, match="no numeric column"):
        Regressor("y ~ shop", sum_to=1).fit(sales())
    for name, value in SHARES.items():
        with pytest.raises(ValueError, match=f"{name} can't go with instruments"):
            Regressor("y ~ tv + [price ~ radio]", **{name: value}).fit(sales())
