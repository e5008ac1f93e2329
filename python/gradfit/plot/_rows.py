"""Pictures of a fit beside its rows."""

from contextlib import suppress
from statistics import NormalDist
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import date2num
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats, read_batch
from gradfit._regressor import Regressor
from gradfit.plot._axes import CATEGORY, MOST_POINTS, labelled, mark_dates

_STUDENTIZED = "studentized residual"
# The density starts well clear of white, so that a lone outlier shows.
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a6cbe8", "#08306b"])
# A local mean of fewer rows, or more means than these, would show only noise.
_FEWEST_IN_BAND = 25
_MOST_BANDS = 40


def fit(
    model: Regressor,
    X: Any,
    y: Any = None,
    *,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data and the fit.

    One feature gives the points, the line, each residual as a vertical segment and, if the
    model has one, the 95% confidence band. More features give predicted against actual.
    Above 2,000 rows, the rows' density replaces the points and the segments.

    Parameters
    ----------
    model : Regressor
        A fitted model.
    X, y
        The rows to draw, as `Regressor.score` takes them.
    target : int or str, optional
        The index or name of the target to draw, if there are several.
    ax : Axes, optional
        The Axes to draw on and return; by default, that of a new figure.
    """
    rows = _read_rows(model, X, y, target)
    if rows.x is None:
        ax = labelled(ax, f"actual {rows.y_name}", f"predicted {rows.y_name}")
        _draw_points(ax, rows.y, rows.predicted)
        ends = [rows.y.min(), rows.y.max()]
        ax.plot(ends, ends, "k", linewidth=1, zorder=3, label="perfect prediction")
    else:
        ax = labelled(ax, rows.x_name, rows.y_name)
        # The model counts days since 1970, and matplotlib since an epoch that can be set.
        shift = date2num(np.datetime64("1970-01-01")) if rows.x_is_date else 0  # type: ignore[no-untyped-call]
        _draw_points(ax, rows.x + shift, rows.y)
        if rows.x_is_date:
            mark_dates(ax)
        grid = np.linspace(rows.x.min(), rows.x.max(), 200)
        ax.plot(grid + shift, _predict(model, grid, rows.target), "k", zorder=3, label="fit")
        if len(rows.x) <= MOST_POINTS:
            width = min(1.5, 10 / len(rows.x) ** 0.5)
            ax.vlines(
                rows.x + shift, rows.predicted, rows.y, "C3", linewidth=width, label="residuals"
            )
        with suppress(ValueError):  # A penalised, robust or unfinished fit has no band.
            low, high = model.predict_interval(grid, kind="confidence", target=rows.target).T
            if np.isfinite(low).any():
                label = "95% confidence band"
                ax.fill_between(
                    grid + shift, low, high, color="0.5", alpha=0.2, linewidth=0, label=label
                )
    ax.legend(loc="best")
    return ax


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
    rows = _read_rows(model, X, y, target)
    ax = labelled(ax, f"predicted {rows.y_name}", "residual (actual - predicted)")
    _draw_points(ax, rows.predicted, rows.y - rows.predicted)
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
    fitted = _core.drawn_columns(core, batch, index)[1][rows] - residual
    name = f"fitted {core.target_names[index]}"
    axes: NDArray[Any] = plt.figure(figsize=(9, 7), layout="constrained").subplots(2, 2)
    for ax, title, x_label, x, y_label, heights in (
        (axes[0, 0], "Residuals", name, fitted, "residual", residual),
        (axes[1, 0], "Scale", name, fitted, "√|studentized residual|", abs(studentized) ** 0.5),
        (axes[1, 1], "Leverage", "leverage", found.leverage[rows], _STUDENTIZED, studentized),
    ):
        _draw_points(labelled(ax, x_label, y_label), x, heights)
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


class _Rows(NamedTuple):
    """The complete rows of one target. `x` is None unless there is one feature, and no category."""

    x: Floats | None
    y: Floats
    predicted: Floats
    x_name: str
    y_name: str
    target: int
    x_is_date: bool


def _read_rows(model: Regressor, X: Any, y: Any, target: int | str | None) -> _Rows:
    core = model._answer()
    batch = read_batch(X, y, None, core)
    index = core.pick_target(target)
    model.mse(batch.x, batch.y)  # Refuses what `score` refuses, in the same words.
    _, actual = _core.drawn_columns(core, batch, index)
    predicted = _predict(model, batch.x, index)
    complete = ~np.isnan(actual - predicted)
    kind = batch.x.kind(0)
    x = batch.x.column(0)[complete] if batch.x.shape[1] == 1 and kind != CATEGORY else None
    x_name = (batch.x.labels or ["x"])[0]
    y_name = (core.target_names if batch.formula else batch.y.labels or core.target_names)[index]
    return _Rows(
        x,
        actual[complete],
        predicted[complete],
        f"{x_name} (days)" if kind == "durations" else str(x_name),
        str(y_name),
        index,
        kind == "dates",
    )


def _predict(model: Regressor, X: Any, target: int) -> Floats:
    return np.asarray(model.predict(X), dtype=np.float64).reshape(X.shape[0], -1)[:, target]


def _draw_points(ax: Axes, x: Floats, y: Floats) -> None:
    if len(x) <= MOST_POINTS:
        ax.scatter(x, y, s=min(30, 250 / len(x) ** 0.5), linewidths=0, zorder=2.1, label="data")
    else:
        ax.hexbin(x, y, gridsize=(80, 36), bins="log", mincnt=1, cmap=_DENSITY, linewidths=0.2)
        ax.plot([], [], "h", color=_DENSITY(0.6), label=f"{len(x):,} rows (darker is denser)")


def _draw_quantiles(ax: Axes, values: Floats) -> None:
    """Draw every point of the tails, and ever fewer towards the middle, where they merge."""
    count = len(values)
    low = np.unique(np.geomspace(1, (count + 1) / 2, MOST_POINTS).astype(np.intp)) - 1
    ranks = np.union1d(low, count - 1 - low) if count > MOST_POINTS else np.arange(count)
    normal = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in ranks])
    ax.scatter(normal, np.sort(values)[ranks], s=max(6, min(30, 250 / count**0.5)), linewidths=0)
    ax.axline((0, 0), slope=1, color="k", linewidth=1)
    ax.set_title("Normal Q-Q")
