"""The coefficients along alpha."""

import numpy as np
from matplotlib.axes import Axes

from gradfit._regressor import Regressor
from gradfit.plot._axes import MOST_POINTS, add_legend, labelled

_MOST_NAMED = 10  # matplotlib has ten colours.


def path(model: Regressor, *, target: int | str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the coefficients against alpha, over the cross-validated error and its band.

    Each is multiplied by its column's standard deviation, so that units don't matter. The ten
    largest are named. A dashed line marks the chosen alpha.

    Parameters
    ----------
    model : Regressor
        A model fitted with ``alpha="cv"`` or ``"cv-1se"``.
    target, ax
        As in `fit`. The error is drawn on a twin of the Axes.
    """
    if (found := model._answer().path) is None:
        raise ValueError(
            'plot.path needs a model that was fitted with alpha="cv" or "cv-1se", and not saved '
            "with state=False"
        )
    chosen, _, (alphas, coef, _, mse) = found
    coef = coef[:, model._answer().pick_target(target)]
    y_label = "coefficient"
    if (spreads := model._answer().path_spreads()) is not None:
        coef = coef * spreads
        y_label += " × its column's SD" if model.fit_intercept else " × its column's RMS"
    ax = labelled(ax, "alpha", y_label)
    order = np.argsort(-abs(coef).max(axis=0), kind="stable")
    ax.plot(alphas, coef[:, order[_MOST_NAMED:MOST_POINTS]], color="0.8", linewidth=0.6)
    lines = ax.plot(alphas, coef[:, order[:_MOST_NAMED]])
    lines.append(ax.axvline(chosen, color="k", linestyle="--", linewidth=1))
    errors = ax.twinx()
    mean = mse.mean(axis=1)
    margin = mse.std(axis=1) / max(mse.shape[1] - 1, 1) ** 0.5
    errors.fill_between(alphas, mean - margin, mean + margin, color="k", alpha=0.1, linewidth=0)
    lines += errors.plot(alphas, mean, "k:", linewidth=2)
    errors.set(xscale="log", ylabel="cross-validated MSE")
    labels = [*model.coef_names_[order[:_MOST_NAMED]], f"chosen: {chosen:.3g}", "MSE ± its error"]
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": 3}
    add_legend(ax, lines, labels, fontsize=None, **below)
    return ax
