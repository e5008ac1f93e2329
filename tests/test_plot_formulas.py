"""Pictures of a model that has a formula show what the fit saw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gradfit import Regressor, plot

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(1, 9, 60), "g": RNG.choice(list("abc"), 60)})
FRAME["y"] = np.exp(np.sqrt(FRAME.x) + RNG.normal(0, 0.1, 60))
LOG_Y = np.log(FRAME.y)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_a_fit_of_one_column_is_drawn_as_its_curve():
    ax = plot.fit(Regressor("log(y) ~ poly(x, 2)").fit(FRAME), FRAME)
    assert_allclose(ax.collections[0].get_offsets(), np.c_[FRAME.x, LOG_Y])
    x, curve = ax.lines[0].get_data()
    assert_allclose(curve, np.polyval(np.polyfit(FRAME.x, LOG_Y, 2), x))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "log(y)")


def test_residuals_are_those_of_the_left_side():
    model = Regressor("log(y) ~ sqrt(x) | g").fit(FRAME)
    design = np.c_[np.sqrt(FRAME.x), pd.get_dummies(FRAME.g)].astype(float)
    fitted = design @ np.linalg.lstsq(design, LOG_Y, rcond=None)[0]
    for ax in (plot.residuals(model, FRAME), plot.diagnostics(model, FRAME)[0, 0]):
        assert_allclose(ax.collections[0].get_offsets(), np.c_[fitted, LOG_Y - fitted], atol=1e-12)


def test_the_descent_ends_at_the_terms_own_slope():
    ax = plot.descent(Regressor("log(y) ~ sqrt(x)", solver="gd"), FRAME)
    minimum = next(line for line in ax.lines if line.get_label() == "minimum")
    assert_allclose(minimum.get_xydata()[0], np.polyfit(np.sqrt(FRAME.x), LOG_Y, 1))
    assert ax.get_xlabel() == "slope for sqrt(x)"
    with pytest.raises(ValueError, match="X has 3"):
        plot.descent(Regressor("y ~ poly(x, 3)"), FRAME)
