"""Ten digits of the exact solution, on both sides of every switch between code paths."""

import numpy as np
import pytest
from scipy import sparse

from checks import assert_exact, parameters, raises_naming
from gradfit import Regressor
from problems import columns, ordinary, planted, response
from reference import NIST_SETS, G, R, U, digits, nist, table

SHAPES = [(5, 3), (3000, 3), (9000, 3), (1000, 17), (100, 64), (300, 64), (140, 65)]
EITHER_GATHER = pytest.mark.parametrize("n", [300, 6000])
CONDITIONS = [1, 50, 300, 1e5, 1e9]

ROW_ORDERS = {
    "by a column": lambda X, y: np.argsort(X[:, 0]),
    "by the target": lambda X, y: np.argsort(-y),
    "outliers first": lambda X, y: np.argsort(-np.abs(y - np.median(y))),
}
WEIGHTS = {
    "all tiny": lambda rng, n: rng.uniform(1, 2, n) * 1e-300,
    "all huge": lambda rng, n: rng.uniform(1, 2, n) * 1e307,
    "over 24 decades": lambda rng, n: 10 ** rng.uniform(-12, 12, n),
    "rising over 200 decades": lambda rng, n: np.r_[np.logspace(-200, 0, n - 50), np.ones(50)],
    "first row dominant": lambda rng, n: np.r_[1e16, np.ones(n - 1)],
    "last row dominant": lambda rng, n: np.r_[np.ones(n - 1), 1e16],
    "only the last rows": lambda rng, n: np.r_[np.zeros(n - 10), np.ones(10)],
}


def first_in_float64(p):
    """The fewest rows of an easy problem that leave two words, as state/gather.rs tests."""
    return 1 + max(2**18 // ((p + 2) ** 2 + 32), 2 * p)


@pytest.mark.parametrize("p", [1, 3, 20, 24, 64])
def test_both_sides_of_the_switch_to_float64_keep_their_digits(p):
    X, y = ordinary(np.random.default_rng(0), 20_000, p)
    for n in (first_in_float64(p) - 1, first_in_float64(p)):
        assert_exact(Regressor().fit(X[:n], y[:n]), X[:n], y[:n])


@pytest.mark.parametrize(
    ("n", "condition", "weak", "noise"),
    [
        (300, 1, None, 1),
        (6000, 1, None, 1),
        (6000, 50, None, 1),
        (6000, 1, None, 0),
        (6000, 1e4, 1, 1e-6),
        (6000, 1e9, None, 1),
        (6000, 1, None, 1e8),
    ],
)
def test_each_way_of_summing_keeps_its_digits(rng, n, condition, weak, noise):
    X, y, answer = planted(rng, columns(rng, n // 2, 8, condition, weak), noise)
    model = Regressor().fit(X, y)
    assert_exact(model, X, y, answer=answer)


def test_a_very_sparse_table_keeps_its_digits(rng):
    X = sparse.random_array((2000, 60), density=0.02, rng=rng)
    y = response(rng, X.toarray())
    model = Regressor().fit(X, y)
    assert_exact(model, X.toarray(), y)


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_sets_are_within_half_a_digit_of_the_limit(name):
    data = nist(name)
    model = Regressor(fit_intercept=data.fit_intercept).fit(data.X, data.y)
    got = [model.intercept_, *model.coef_] if data.fit_intercept else model.coef_
    assert digits(got, data.coef) >= NIST_SETS[name] - 0.5
    assert model.converged_


@pytest.mark.parametrize("name", NIST_SETS)
def test_nist_sets_repeated_into_large_batches_keep_ten_digits(name):
    data = nist(name)
    model = Regressor(fit_intercept=data.fit_intercept)
    model.fit(data.X.repeat(3000, axis=0), data.y.repeat(3000))
    assert_exact(model, data.X, data.y)


@pytest.mark.parametrize("name", ["wine_quality_red", "bike_day", "prostate"])
def test_real_tables_match_exact_arithmetic(name):
    X, y = table(name)
    assert_exact(Regressor().fit(X, y), X, y)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_raw_powers_of_the_year_fit_the_keeling_curve(degree):
    X, y = table("mauna_loa_co2")
    powers = np.column_stack([X["decimal_date"] ** k for k in range(1, degree + 1)])
    assert_exact(Regressor().fit(powers, y), powers, y)


def test_a_flag_survives_beside_millions():
    model = Regressor().fit(np.c_[1e6 * U, G], 10 + 2 * U + 50 * G)
    assert digits(parameters(model), [2e-6, 50, 10]) >= 14


def test_unix_times_give_their_slope():
    assert digits(Regressor().fit(1.7e9 + 60 * R, 20 + R / 2).coef_, [1 / 120]) >= 14


def test_float32_is_summed_in_float64():
    i = np.arange(200_000)
    X = np.c_[2000 + i % 21, 5000 + i % 13].astype(np.float32)
    model = Regressor().fit(X, 7 + 2 * X[:, 0] - X[:, 1])
    assert parameters(model) == pytest.approx([2, -1, 7], rel=1e-10)


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize(("n", "p"), SHAPES)
def test_any_condition_number_up_to_1e9(rng, n, p, condition):
    X = columns(rng, n, p, condition) + rng.normal(size=p)
    y = np.column_stack([response(rng, X, noise) for noise in [0, 1e-7, 1]])
    model = Regressor().fit(X, y)
    assert_exact(model, X, y)
    assert (model.rank_, model.converged_) == (p, True)


@pytest.mark.parametrize("noise", [0, 1e-6, 10])
@pytest.mark.parametrize(
    ("condition", "weak"), [(1, None), (90, None), (1e9, None), (90, 1), (1e4, 1), (1e9, 2)]
)
@pytest.mark.parametrize(("n", "p"), [(100_000, 3), (10_000, 20), (1000, 120), (1000, 135)])
def test_large_batches_whether_a_few_directions_are_weak_or_many(rng, n, p, condition, weak, noise):
    X, y, answer = planted(rng, columns(rng, n // 2, p, condition, weak) + 1, noise)
    assert_exact(Regressor().fit(X, y), X, y, answer=answer)


@pytest.mark.parametrize(
    ("n", "p", "condition"),
    [(2_000_000, 1, 1), (500_000, 2, 150), (700, 300, 90)],
)
def test_very_tall_and_very_broad_data(rng, n, p, condition):
    X, y, answer = planted(rng, columns(rng, n // 2, p, condition) + 1000)
    assert_exact(Regressor().fit(X, y), X, y, answer=answer)


@pytest.mark.parametrize("noise", [1e4, 1e8])
@pytest.mark.parametrize(("condition", "weak"), [(1, None), (90, None), (1e6, 1)])
@EITHER_GATHER
def test_a_faint_signal_under_loud_noise(rng, n, condition, weak, noise):
    X, y, answer = planted(rng, columns(rng, n // 2, 4, condition, weak), noise)
    assert_exact(Regressor().fit(X, y), X, y, answer=answer)


@pytest.mark.parametrize(("offset", "condition"), [(1e4, 1e9), (1e9, 1e3), (1e13, 1)])
@EITHER_GATHER
def test_any_offset(rng, n, offset, condition):
    X = columns(rng, n, 3, condition)
    X, y = X + np.array([1, -1, 0]) * offset, response(rng, X, 1e-3) + offset
    assert_exact(Regressor().fit(X, y), X, y)


@pytest.mark.parametrize("offset", [0, 100, 1e8])
@EITHER_GATHER
def test_any_offset_without_an_intercept(rng, n, offset):
    X = columns(rng, n, 3) + offset
    y = response(rng, X)
    assert_exact(Regressor(fit_intercept=False).fit(X, y), X, y)


@pytest.mark.parametrize("order", ROW_ORDERS)
@pytest.mark.parametrize("condition", [1, 90, 1e6])
def test_any_row_order_with_heavy_tails(rng, condition, order):
    half = columns(rng, 30_000, 3, condition) * np.exp(2 * rng.normal(size=(30_000, 1)))
    X, y, answer = planted(rng, half)
    rows = ROW_ORDERS[order](X, y)
    assert_exact(Regressor().fit(X[rows], y[rows]), X, y, answer=answer)


@pytest.mark.parametrize("condition", [1, 1e6])
@pytest.mark.parametrize("kind", WEIGHTS)
@EITHER_GATHER
def test_any_weights(rng, n, kind, condition):
    X = columns(rng, n, 3, condition) + 10
    y, weights = response(rng, X), WEIGHTS[kind](rng, n)
    assert_exact(Regressor().fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("far", [np.s_[:1], np.s_[:2000], np.s_[-2000:], np.s_[::2]], ids=str)
@pytest.mark.parametrize("weight", [0, 1e-30])
def test_distant_rows_of_no_weight_do_not_spoil_the_centring(rng, far, weight):
    X = columns(rng, 6000, 3)
    y, weights = response(rng, X), np.ones(6000)
    X[far], y[far], weights[far] = X[far] + 1e13, -1e13, weight
    assert_exact(Regressor().fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("condition", [1, 1e9])
@pytest.mark.parametrize("y_unit", [1e-119, 1e-100, 1e100, 1e118])
@pytest.mark.parametrize("x_units", [1e-119, 1e-100, 1e100, 1e119, [1e-119, 1, 1e119]], ids=str)
@EITHER_GATHER
def test_magnitudes_up_to_the_limits(rng, n, x_units, y_unit, condition):
    X = columns(rng, n, 3, condition) + 1
    X, y = X * x_units, response(rng, X, 1e-9) * y_unit
    assert_exact(Regressor().fit(X, y), X, y)


@pytest.mark.parametrize("unit", [1e-320, 1e-200, 1e-160, 1e-140, 1e140, 1e160, 1e300])
@pytest.mark.parametrize("argument", ["X", "y"])
@EITHER_GATHER
def test_greater_magnitudes_give_the_right_answer_or_a_clear_error(rng, n, argument, unit):
    x = rng.integers(1, 1000, n).astype(float)
    x_unit, y_unit = (unit, 1) if argument == "X" else (1, unit)
    try:
        model = Regressor().fit(x * x_unit, 2 * x * y_unit)
    except ValueError:
        with raises_naming(argument):
            raise
    else:
        assert model.coef_[0] * x_unit / y_unit == pytest.approx(2, rel=1e-10)


@pytest.mark.parametrize("seed", range(60))
def test_all_the_difficulties_at_once(seed):
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 13)
    n = rng.choice([p + 30, 300, first_in_float64(p)])
    decades = rng.uniform(0, 8) if seed % 2 else rng.uniform(0, 3)
    X = columns(rng, n, p, 10**decades, weak=rng.choice([None, 1, 2]))
    y = response(rng, X, 10 ** rng.uniform(-12, 2)) * 10 ** rng.uniform(-90, 90)
    fit_intercept = rng.random() < 0.8
    room = (12 if fit_intercept else 8) - decades  # for offsets, before rounding hides a column
    X = (X + 10 ** rng.uniform(-2, room, p)) * 10 ** rng.uniform(-85, 85, p)
    weights = np.exp(rng.normal(size=n)) * 10 ** rng.uniform(-99, 99) if seed % 3 else None
    rows = np.argsort(y) if rng.random() < 0.5 else np.arange(n)
    X, y = np.asarray(X[rows], order=rng.choice(["C", "F"])), y[rows]
    assert_exact(Regressor(fit_intercept=fit_intercept).fit(X, y, weights), X, y, weights)


def test_centred_columns_keep_their_digits_against_a_far_off_y_without_an_intercept(rng):
    X = columns(rng, 20_000, 3)
    y = response(rng, X) + 1e12
    assert_exact(Regressor(fit_intercept=False).fit(X, y), X, y)


def test_repeated_values_keep_the_digits_of_a_weak_signal():
    rows = np.arange(400_000)
    x = np.where(rows < 200_000, 0.1, 0.8)
    y = 1e-5 * x + 0.7 * (rows // 100_000 % 2)
    assert_exact(Regressor().fit(x, y), x, y)
