"""Many eliminated categories: their exact rank, and each way of solving for their effects."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import qr, solve_triangular
from scipy.sparse.linalg import lsmr

from gradfit import RankWarning, Regressor
from panels import indicators


def fit(rng, ids, weights=None, **settings):
    frame = pd.DataFrame({f"g{j}": codes for j, codes in enumerate(ids)})
    frame.insert(0, "x", rng.normal(size=len(frame)))
    frame["y"] = 2 * frame.x + sum(map(np.sin, ids)) + rng.normal(size=len(frame))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RankWarning)
        return frame, Regressor(categorical=list(frame)[1:-1], **settings).fit(frame, "y", weights)


def dummies(ids):
    return sparse.hstack([indicators(codes) for codes in ids], format="csr")


def assert_least_squares(frame, model, ids):
    """Only the least-squares residuals are orthogonal to every column."""
    residuals = frame.y.to_numpy() - model.predict(frame)
    columns = sparse.hstack([sparse.csr_array(frame[["x"]].to_numpy()), dummies(ids)], format="csr")
    assert_allclose(columns.T @ residuals, 0, atol=1e-9)


def cubes(count, shape):
    """Separate blocks, each with an effect for every pair of its three sides."""
    block, a, b, c = np.indices((count, *shape)).reshape(4, -1)
    return [(block * 100 + i) * 100 + j for i, j in ((a, b), (a, c), (b, c))]


@pytest.mark.parametrize(
    ("count", "shape"), [(1500, (2, 2, 2)), (1, (30, 25, 12)), (40, (3, 4, 5))]
)
def test_pairwise_effects_leave_the_three_way_interaction(rng, count, shape):
    ids = cubes(count, shape)
    frame, model = fit(rng, ids)
    assert model.summary().df_resid == count * np.prod(np.subtract(shape, 1)) - 1
    assert_least_squares(frame, model, ids)


@pytest.mark.parametrize(("count", "side"), [(1, 150), (30, 5), (600, 4)])
def test_age_period_and_cohort_lose_a_trend_that_no_pair_shows(rng, count, side):
    block, age, period = np.indices((count, side, side)).reshape(3, -1)
    ids = [block * 1000 + own for own in (age, period, period - age + side)]
    frame, model = fit(rng, ids)
    # Each block has 4·side − 1 levels, less two constants and the trend.
    assert model.summary().df_resid == count * (side * side - (4 * side - 4)) - 1
    assert_least_squares(frame, model, ids)


# From 45 on, some null vectors have entries below a millionth.
@pytest.mark.parametrize("seed", [*range(12), 45, 68, 99, 146])
def test_sparse_designs_have_the_rank_of_their_dummies(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(400, 900)
    sizes = rng.integers(110, 400, size=rng.integers(3, 5))
    ids = [np.repeat(rng.integers(size, size=rows), 2) for size in sizes]
    frame, model = fit(rng, ids)
    assert (
        model.summary().df_resid
        == len(frame) - np.linalg.matrix_rank(dummies(ids)[::2].toarray()) - 1
    )
    assert_least_squares(frame, model, ids)


def networks(rng):
    """Well linked; a long ring; and blocks that few rows join."""
    rows = np.arange(30_000)
    worker = rows // 5
    yield worker, rng.integers(2500, size=len(rows))
    yield worker, rows % 2503
    is_away = rng.random(len(rows)) < 0.002
    yield (
        worker,
        np.where(is_away, rng.integers(10, size=len(rows)), worker % 10) * 250
        + rng.integers(250, size=len(rows)),
    )


@pytest.mark.parametrize("kind", range(3))
@pytest.mark.parametrize("others", [(), (6,), (150, 6)])
def test_any_network_gives_least_squares_with_the_same_bits_on_any_threads(rng, kind, others):
    ids = [*list(networks(rng))[kind], *(rng.integers(size, size=30_000) for size in others)]
    frame, model = fit(np.random.default_rng(1), ids, n_jobs=1)
    assert_least_squares(frame, model, ids)
    assert_array_equal(fit(np.random.default_rng(1), ids, n_jobs=3)[1].coef_, model.coef_)


@pytest.mark.parametrize("alpha", [1e-2, 1e-6])
def test_a_ridge_on_a_well_linked_network_is_the_damped_solution(rng, alpha):
    ids = next(networks(rng))
    frame, model = fit(rng, ids, alpha=alpha, fit_intercept=False)
    columns = sparse.hstack([sparse.csr_array(frame[["x"]].to_numpy()), dummies(ids)], format="csr")
    damp = np.sqrt(alpha * len(frame))
    expected = lsmr(columns, frame.y, damp, atol=1e-15, btol=1e-15, conlim=0, maxiter=10**5)[0]
    assert_allclose(model.coef_, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("firms", "years"),
    [(150, 120), (300, 120), (3000, 110), (200, 1500), (2, 30_000), (40_000, 4)],
)
def test_a_column_that_the_effects_absorb_is_found_however_its_sums_round(rng, firms, years):
    firm, year = np.divmod(np.arange(firms * years), years)
    for column in (year > 2, (year > 2) * 0.1, np.sin(year), (firm > 0) * 0.3 + year % 2):
        X = pd.DataFrame({"t": column, "x": rng.normal(size=len(firm)), "f": firm, "year": year})
        with pytest.warns(RankWarning, match="'t'"):
            model = Regressor(categorical=["f", "year"]).fit(X, rng.normal(size=len(X)))
        assert model.rank_ == firms + years - 1


@pytest.mark.parametrize(("rows", "levels"), [(20_000, 2), (200_000, 2), (200_000, 5)])
def test_a_column_that_a_small_category_absorbs_is_found_among_weighted_rows(rng, rows, levels):
    for _ in range(5):
        level = rng.integers(levels, size=rows)
        X = pd.DataFrame({"t": rng.normal(size=levels)[level], "g": level})
        with pytest.warns(RankWarning, match="'t'"):
            model = Regressor(categorical=["g"]).fit(X, rng.normal(size=rows), np.full(rows, 0.3))
        assert model.rank_ == levels - 1


def exact_slope(frame, ids, weights):
    """By independent dummies. The heaviest rows go first, so that QR keeps the light ones."""
    columns = dummies(ids).toarray()
    pivots = qr(columns, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(columns)]
    order = np.argsort(-weights)
    rows = np.c_[columns[:, pivots], frame.x, frame.y][order] * np.sqrt(weights[order, None])
    left, right, columns = qr(rows[:, :-1], mode="economic", pivoting=True)
    coef = solve_triangular(right, left.T @ rows[:, -1])
    return coef[columns.argmax()], len(frame) - len(coef)


@pytest.mark.parametrize("span", [3, 5, 6.9, 8, 12, 14])
@pytest.mark.parametrize("categories", [2, 3])
def test_uneven_weights_cost_neither_rank_nor_digits(rng, categories, span):
    along = rng.random(1000)
    chain = [(along * size + 1.5 * rng.random(1000)).astype(int) for size in (190, 150, 120)]
    for ids in (list(rng.integers(150, size=(categories, 520))), chain[:categories]):
        weights = 10 ** (span * rng.random(len(ids[0])))
        frame, model = fit(rng, ids, weights)
        slope, df = exact_slope(frame, ids, weights)
        assert model.summary().df_resid == df
        assert model.coef_[0] == pytest.approx(slope, rel=1e-9)


@pytest.mark.parametrize(("firms", "weight"), [(300, 2e-4), (2100, 1e-3), (20_000, 1)])
def test_huge_effects_along_a_chain_cost_the_slope_no_digit(rng, firms, weight):
    # Two workers stay at each firm. One more moves to the next, so the effects fit its rows.
    each = np.arange(firms)
    firm = np.r_[each.repeat(6), each[:-1], each[1:]]
    worker = np.r_[np.arange(6 * firms) // 3, np.tile(2 * firms + each[:-1], 2)]
    x, noise = rng.integers(-9, 10, (2, len(firm)))
    y = 2 * x + noise
    stayers = [own[: 6 * firms].reshape(-1, 3) for own in (x, y)]
    within_x, within_y = (3 * own - own.sum(axis=1, keepdims=True) for own in stayers)
    frame = {
        "x": x + np.round(1e9 * firm / firms),
        "y": y + np.round(1e9 * np.cos(9 * firm / firms)),
        "worker": worker,
        "firm": firm,
    }
    weights = np.where(worker < 2 * firms, 1, weight)
    model = Regressor("y ~ x | worker + firm").fit(frame, sample_weight=weights)
    assert_allclose(model.coef_[0], np.sum(within_x * within_y) / np.sum(within_x**2), 1e-12)


@pytest.mark.parametrize("weight", [1e-3, 1e-6, 1e-10, 1e-14])
@pytest.mark.parametrize("sizes", [(90, 80), (90, 80, 70), (900, 800), (900, 800, 700)])
def test_one_light_row_between_two_blocks_is_fitted_or_refused(rng, sizes, weight):
    block = np.arange(20 * sizes[0]) % 2
    ids = [2 * rng.integers(size, size=len(block)) + block for size in sizes]
    ids[1][0] = 1
    weights = np.r_[weight, np.ones(len(block) - 1)]
    levels = sum(len(np.unique(own)) for own in ids)
    try:
        frame, model = fit(rng, ids, weights)
    except ValueError as error:
        # Only among many levels, and then its advice gives a fit.
        assert ("next to no weight" in str(error), levels > 2048, weight < 1e-7) == (True,) * 3  # noqa: PT017
        fit(rng, ids, np.where(weights < 1, 0, 1))
        return
    assert model.rank_ == 1 + levels - 2 * len(sizes) + 2
    assert model.predict(frame[:1]) == pytest.approx(frame.y[0], abs=1e-8)


@pytest.mark.parametrize("small", [(3,), (12,), (7, 2), (30, 9)], ids=str)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_small_effects_beside_workers_who_seldom_move(rng, small, is_weighted):
    """Their entries are formed at once, and only the movers are left to the solver."""
    worker = rng.integers(400, size=6000)
    firm = np.where(rng.random(6000) < 0.05, rng.integers(120, size=6000), worker % 120)
    ids = [worker, firm, *(rng.integers(levels, size=6000) for levels in small)]
    frame = pd.DataFrame({f"g{j}": codes for j, codes in enumerate(ids)})
    formula = f"y ~ x | {' + '.join(frame)}"
    frame = frame.assign(x=rng.normal(size=6000), y=sum(map(np.sin, ids)) + rng.normal(size=6000))
    weights = rng.uniform(0.1, 3, 6000) if is_weighted else None
    model = Regressor(formula).fit(frame, sample_weight=weights)

    design = np.column_stack([frame.x, dummies(ids).toarray()])
    roots = np.ones(6000) if weights is None else weights**0.5
    coef, _, rank, _ = np.linalg.lstsq(design * roots[:, None], frame.y * roots, rcond=1e-10)
    assert model.summary().df_resid == 6000 - rank
    assert_allclose(model.predict(frame), design @ coef, atol=1e-10)
