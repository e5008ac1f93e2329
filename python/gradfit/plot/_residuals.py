"""Pictures of what a fit leaves unexplained."""

from statistics import NormalDist
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats, read_batch
from gradfit._regressor import Regressor
from gradfit.plot._axes import MOST_POINTS, draw_points, labelled
from gradfit.plot._rows import read_rows

_STUDENTIZED = "studentized residual"
# A local mean of fewer rows, or more means than these, would show only noise.
_FEWEST_IN_BAND = 25
_MOST_BANDS = 40


def residuals(
    model: Regressor,
    X: Any,
    y: Any = None,
    *,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each residual, actual minus predicted, against its prediction.

    Parameters
    ----------
    model, X, y, target, ax
        As in `fit`.
    """
    rows = read_rows(model, X, y, target)
    ax = labelled(ax, f"predicted {rows.y_name}", "residual (actual - predicted)")
    draw_points(ax, rows.predicted, rows.y - rows.predicted)
    ax.axhline(0, color="k", linewidth=1, zorder=3)
    if len(rows.y) > MOST_POINTS:
        ax.legend(loc="best")
    return ax


def diagnostics(
    model: Regressor,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    target: int | str | None = None,
) -> NDArray[Any]:
    """Draw four checks of a least-squares fit, and return their Axes, two by two.

    They are the residuals, a normal Q-Q plot, the scale of the residuals, and their leverage. The
    three rows of the largest Cook's distance are marked with their positions.

    Parameters
    ----------
    model, target
        As in `fit`.
    X, y, sample_weight
        The rows that the model was fitted on.
    """
    core = model._answer()
    batch = read_batch(X, y, sample_weight, core)
    index = core.pick_target(target)
    found = model.influence(batch.x, batch.y, batch.weights)
    rows = np.flatnonzero(np.isfinite(found.studentized.reshape(len(found.leverage), -1)[:, index]))
    if not len(rows):
        raise ValueError("no row has a studentized residual: the fit is exact, or has too few rows")
    residual, studentized, cooks = (
        values.reshape(len(values), -1)[rows, index]
        for values in (found.residual, found.studentized, found.cooks_distance)
    )
    fitted = _core.target_values(core, batch, index)[rows] - residual
    name = f"fitted {core.target_names[index]}"
    axes: NDArray[Any] = plt.figure(figsize=(9, 7), layout="constrained").subplots(2, 2)
    for ax, title, x_label, x, y_label, heights in (
        (axes[0, 0], "Residuals", name, fitted, "residual", residual),
        (axes[1, 0], "Scale", name, fitted, "√|studentized residual|", abs(studentized) ** 0.5),
        (axes[1, 1], "Leverage", "leverage", found.leverage[rows], _STUDENTIZED, studentized),
    ):
        draw_points(labelled(ax, x_label, y_label), x, heights)
        ax.set_title(title)
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.margins(0.1)
        marked = np.argsort(cooks)[-3:]
        for i, offset in zip(marked[np.argsort(x[marked])], (7, -14, 7), strict=False):
            ax.plot(x[i], heights[i], "o", color="C3", fillstyle="none", zorder=4)
            place = {"xytext": (0, offset), "textcoords": "offset points", "ha": "center"}
            ax.annotate(rows[i], (x[i], heights[i]), color="C3", fontsize="small", **place)
        if title != "Scale":
            ax.axhline(0, color="k", linewidth=1, zorder=3)
        if title != "Leverage" and len(x) >= 2 * _FEWEST_IN_BAND:
            bands = np.array_split(np.argsort(x), min(len(x) // _FEWEST_IN_BAND, _MOST_BANDS))
            means = np.array([(x[band].mean(), heights[band].mean()) for band in bands])
            ax.plot(*means.T, "C1", zorder=3, label="local mean")
    if alone := np.count_nonzero(found.leverage == 1):
        axes[1, 1].set_title(f"Leverage (not shown: {alone:,} of leverage 1)")
    handles = axes[0, 0].get_legend_handles_labels()
    axes[0, 0].figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    _draw_quantiles(labelled(axes[0, 1], "normal quantile", _STUDENTIZED), studentized)
    return axes


def _draw_quantiles(ax: Axes, values: Floats) -> None:
    """Draw every point of the tails, and ever fewer towards the middle, where they merge."""
    count = len(values)
    low = np.unique(np.geomspace(1, (count + 1) / 2, MOST_POINTS).astype(np.intp)) - 1
    ranks = np.union1d(low, count - 1 - low) if count > MOST_POINTS else np.arange(count)
    normal = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in ranks])
    ax.scatter(normal, np.sort(values)[ranks], s=max(6, min(30, 250 / count**0.5)), linewidths=0)
    ax.axline((0, 0), slope=1, color="k", linewidth=1)
    ax.set_title("Normal Q-Q")
