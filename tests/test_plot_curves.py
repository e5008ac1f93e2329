"""`plot.fit` has a line for each level and each quantile."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import QuantileRegressor

from gradfit import Regressor, plot
from pictures import drawn, legend, points, render_and_close  # noqa: F401

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 9, 90)
G = RNG.choice(list("cab"), 90)
Y = np.sin(X) + X * (G == "a") + RNG.normal(size=90)
FRAME = pd.DataFrame({"g": G, "x": X, "y": Y})


def test_each_level_has_its_own_curve_over_its_own_rows_in_their_colour(frame):
    table = frame(g=list(G), x=X, y=Y)
    ax = plot.fit(Regressor("y ~ poly(x, 3) * g").fit(table), table)
    assert legend(ax) == ["g = a", "g = b", "g = c", "95% confidence band"]
    assert_allclose(points(ax), np.c_[X, Y])
    for level, line in zip("abc", ax.lines, strict=True):
        own = level == G
        x, y = line.get_data()
        assert (x[0], x[-1]) == (X[own].min(), X[own].max())
        assert_allclose(y, np.polyval(np.polyfit(X[own], Y[own], 3), x), atol=1e-9)
        assert (drawn(ax)["data"].get_facecolors()[own] == line.get_color()).all()


def test_crossed_levels_keep_their_own_order_in_the_legend():
    g = pd.Categorical(G, list("cab"), ordered=True)
    table = FRAME.assign(g=g, k=np.resize([10, 2], len(G)))
    ax = plot.fit(Regressor("y ~ x | g:k").fit(table), table)
    assert legend(ax)[:6] == [f"g = {g}, k = {k}" for g in "cab" for k in (2, 10)]


def test_two_categories_have_a_line_for_each_pair_that_occurs():
    table = FRAME.assign(k=np.where(G == "a", 7, np.arange(90) % 2))
    ax = plot.fit(Regressor("y ~ x | g:k").fit(table), table)
    labels = [f"g = {g}, k = {k}" for g, k in zip(table.g, table.k, strict=True)]
    dummies = pd.get_dummies(labels)
    slope, *levels = np.linalg.lstsq(np.c_[X, dummies].astype(float), Y, rcond=None)[0]
    assert len(ax.lines) == 5
    for label, level in zip(dummies, levels, strict=True):
        x, y = drawn(ax)[label].get_data()
        assert_allclose(y, slope * x + level)


@pytest.mark.parametrize("levels", [[""], list("abc")])
def test_each_quantile_has_a_line(levels):
    table = FRAME if len(levels) > 1 else FRAME[["x", "y"]]
    model = Regressor(loss="quantile", quantile=[0.13, 0.87]).fit(table, "y")
    ax = plot.fit(model, table, "y")
    assert (len(ax.lines), ax.get_ylabel()) == (2 * len(levels), "y")
    for q in (0.13, 0.87):
        design = np.column_stack([X, *(own == G for own in levels[1:])])
        peer = QuantileRegressor(quantile=q, alpha=0).fit(design, Y)
        for level, shift in zip(levels, [0, *peer.coef_[1:]], strict=True):
            x, y = drawn(ax)[f"g = {level}, " * bool(level) + f"quantile {q}"].get_data()
            assert_allclose(y, peer.coef_[0] * x + peer.intercept_ + shift, atol=1e-6)
    assert len(plot.fit(model, table, "y", target=1).lines) == len(levels)


def test_quantiles_of_more_columns_are_each_set_against_the_actual():
    columns = np.c_[X, X**2]
    ax = plot.fit(Regressor(loss="quantile", quantile=[0.13, 0.87]).fit(columns, Y), columns, Y)
    for q in (0.13, 0.87):
        expected = QuantileRegressor(quantile=q, alpha=0).fit(columns, Y).predict(columns)
        assert_allclose(drawn(ax)[f"quantile {q}"].get_offsets(), np.c_[Y, expected], atol=1e-6)


def test_filled_gaps_are_a_level_of_a_category_and_have_no_place_along_x():
    table = FRAME.assign(g=FRAME.g.mask(G == "c"), x=FRAME.x.mask(X > 8))
    ax = plot.fit(Regressor(missing="fill").fit(table, "y"), table, "y")
    assert legend(ax)[:3] == ["g = a", "g = b", "g = missing"]
    assert_allclose(points(ax), np.c_[X, Y][X <= 8])


def test_a_curve_passes_over_values_at_which_its_formula_has_none():
    table = FRAME.assign(x=X * np.where(G == "a", -1, 1))
    x, y = plot.fit(Regressor("y ~ sqrt(x**2 - 1)").fit(table), table).lines[0].get_data()
    assert_allclose(y, np.polyval(np.polyfit(np.sqrt(X**2 - 1), Y, 1), np.sqrt(x**2 - 1)))


def test_an_instrument_is_no_second_column():
    z = X + np.cos(np.arange(90))
    table = FRAME.assign(z=z)
    x, y = plot.fit(Regressor("y ~ [x ~ z]").fit(table), table).lines[0].get_data()
    assert_allclose(y, Y.mean() + np.cov(z, Y)[0, 1] / np.cov(z, X)[0, 1] * (x - X.mean()))


@pytest.mark.parametrize(("levels", "lines", "x_label"), [(30, 30, "x"), (201, 1, "actual y")])
def test_many_levels_go_unnamed_and_too_many_undrawn(rng, levels, lines, x_label):
    table = {"x": rng.normal(size=603), "y": rng.normal(size=603), "g": np.arange(603) % levels}
    ax = plot.fit(Regressor("y ~ x | g").fit(table), table)
    assert sum(len(line.get_xdata()) > 0 for line in ax.lines) == lines
    assert len(legend(ax)) <= 2
    assert ax.get_xlabel() == x_label


@pytest.mark.parametrize("dtype", [bool, int])
def test_a_flag_is_drawn_as_two_levels(dtype):
    table = FRAME.assign(g=(G == "a").astype(dtype))
    ax = plot.fit(Regressor("y ~ x * g").fit(table), table)
    for flag in (0, 1):
        own = table.g == flag
        x, y = drawn(ax)[f"g = {flag}"].get_data()
        assert_allclose(y, np.polyval(np.polyfit(X[own], Y[own], 1), x), atol=1e-9)


def test_no_two_quantiles_of_a_level_look_alike():
    model = Regressor("y ~ x + g", loss="quantile", quantile=[0.1, 0.25, 0.5, 0.75, 0.9])
    lines = plot.fit(model.fit(FRAME), FRAME).lines
    assert len({str((own.get_color(), own._unscaled_dash_pattern)) for own in lines}) == 15


def test_a_level_called_missing_has_another_line_than_the_gaps():
    table = FRAME.assign(g=["a", "missing", None] * 30)
    ax = plot.fit(Regressor(missing="fill").fit(table, "y"), table, "y")
    assert legend(ax)[:3] == ["g = a", "g = missing", "g = (missing)"]
