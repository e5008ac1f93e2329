"""Estimates and their intervals, checked through what is on the Axes."""

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

from checks import raises_naming
from fitting import noisy_frame, quietly
from gradfit import Regressor, plot
from panels import event_study

mpl.use("agg")

STUDY = "y ~ C(period, ref=2):treated + x | unit + period"


@pytest.fixture(autouse=True)
def _close():
    yield
    plt.close("all")


def drawn(ax, model=0):
    """The points, and the two ends of each one's bar."""
    ax.figure.canvas.draw()
    line, _, (bars,) = ax.containers[model].lines
    return line.get_xydata(), bars.get_segments()


def texts(labels):
    return [label.get_text() for label in labels]


def test_each_models_estimates_stand_beside_their_names():
    frame = event_study(30, 4)
    models = {
        "pooled": Regressor("y ~ x + treated + period").fit(frame),
        "_within": Regressor("y ~ period + x | unit", cov="HC1").fit(frame),
    }
    ax = plot.coefficients(models, level=0.9)
    names = texts(ax.get_yticklabels())
    assert names == ["x", "treated", "period"]
    assert texts(ax.get_legend().get_texts()) == list(models)
    for number, model in enumerate(models.values()):
        points, bars = drawn(ax, number)
        table = model.summary().to_frame(0.9).loc[[names[round(y)] for y in points[:, 1]]]
        assert len(table) == 3 - number
        assert_allclose(points[:, 0], table.coef)
        assert_allclose(np.array(bars)[:, :, 0], table[["lower", "upper"]])
    assert drawn(ax, 0)[0][0, 1] != drawn(ax, 1)[0][1, 1]


@pytest.mark.parametrize(
    ("formula", "terms", "reference"),
    [
        (STUDY, "C(period, ref=2):treated", 2),
        (STUDY, ["period:treated"], 2),
        ("y ~ treated:C(period, ref=2) | unit + period", None, 2),
        ("y ~ C(period) | unit", None, -3),
        (STUDY, "period", -3),
    ],
)
def test_ordered_levels_are_an_axis_with_the_reference_at_0(formula, terms, reference):
    periods = np.array([-3, -1, 2, 9, 10, 30])
    frame = event_study(30, 6).assign(period=lambda f: periods[f.period])
    model = Regressor(formula).fit(frame)
    points, bars = drawn(plot.coefficients(model, terms=terms))
    table = model.summary().to_frame()
    is_product = ":" in formula and terms != "period"
    table = table[[("period[" in name) and (":" in name) == is_product for name in table.index]]
    others = periods != reference
    assert_allclose(points[:, 0], periods)
    assert_allclose(points[~others, 1], 0)
    assert_allclose(points[others, 1], table.coef)
    assert_allclose(np.array(bars)[others, :, 1], table[["lower", "upper"]])


def test_dates_and_declared_levels_keep_their_order():
    frame = event_study(10, 3)
    days = pd.to_datetime(["2020-01-01", "2020-02-01", "2020-06-01"])
    model = Regressor("y ~ C(day)").fit(frame.assign(day=days[frame.period]))
    assert_allclose(drawn(plot.coefficients(model))[0][:, 0], date2num(days))
    sizes = ["small", "$mid^", "large$ $"]
    frame["size"] = pd.Categorical.from_codes(frame.period, sizes, ordered=True)
    model = Regressor().fit(frame[["size", "x"]], frame.y)
    ax = plot.coefficients(model, terms="size")
    assert texts(ax.get_xticklabels()) == sizes
    assert_allclose(drawn(ax)[0], np.c_[range(3), [0, *model.coef_[:2]]])


def test_two_studies_share_an_axis_though_their_references_differ():
    frame = event_study(20, 5)
    models = [Regressor(STUDY.replace("2", ref)).fit(frame) for ref in "12"]
    ax = plot.coefficients(*models, terms="period:treated")
    first, second = (drawn(ax, number)[0] for number in range(2))
    assert first[1, 1] == second[2, 1] == 0
    assert_allclose((first[:, 0] + second[:, 0]) / 2, range(5), atol=1e-12)


def test_text_levels_and_single_coefficients_are_drawn_by_name():
    frame = noisy_frame().assign(kind=np.resize(["u", "v", "w"], 200))
    model = Regressor().fit(frame, "y")
    assert texts(plot.coefficients(model, terms="kind").get_yticklabels()) == ["kind[v]", "kind[w]"]
    picked = ["kind[w]", "intercept"]
    _, ax = plt.subplots()
    assert plot.coefficients(model, terms=picked, ax=ax) is ax
    assert texts(ax.get_yticklabels()) == picked


def test_odd_names_and_unknown_figures_are_drawn():
    frame = noisy_frame().set_axis(["$\\frac{a$", "b" * 300, "c\x00", "y"], axis=1)
    ridge = Regressor(alpha=1).fit(frame, "y")
    redundant = quietly(lambda: Regressor().fit(frame.assign(flat=0), "y"))
    ax = plot.coefficients({"$\\frac{$": ridge, "b": redundant})
    assert_allclose(drawn(ax)[0][:, 0], ridge.coef_)
    assert texts(ax.get_yticklabels())[0] == "$\\frac{a$"


def test_what_cannot_be_drawn_is_refused(rng):
    model = Regressor(STUDY).fit(event_study(20, 5))
    with raises_naming("'ex'", "terms", "'x'"):
        plot.coefficients(model, terms=["x", "ex"])
    with raises_naming("nothing", "terms", "'unit'"):
        plot.coefficients(Regressor("y ~ 1 | unit").fit(event_study(20, 5)))
    with raises_naming("201", "terms"):
        plot.coefficients(Regressor().fit(rng.normal(size=(500, 201)), rng.normal(size=500)))
    with raises_naming("plot.coefficients", "str"):
        plot.coefficients(model, "x")
