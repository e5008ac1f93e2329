"""Pictures of a fit and of its descent. They need the extra ``gradfit[plot]``."""

from contextlib import suppress
from itertools import pairwise
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit import Regressor, _core
from gradfit._batches import read_batch

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
    from matplotlib.legend import Legend
    from matplotlib.ticker import MaxNLocator

    from gradfit import _contours
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'gradfit.plot needs matplotlib: pip install "gradfit[plot]"', name=error.name
    ) from error

__all__ = ["descent", "diagnostics", "fit", "loss", "path", "residuals"]

_Floats = NDArray[np.float64]

_MOST_POINTS = 2_000  # More would merge into a blot, so their density is drawn instead.
_MOST_NAMED = 10
_STUDENTIZED = "studentized residual"
_CATEGORY = "text or categories"
# The density starts well clear of white, so that a lone outlier shows.
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a6cbe8", "#08306b"])


def fit(
    model: Regressor, X: Any, y: Any, *, target: int | str | None = None, ax: Axes | None = None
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
        ax = _labelled(ax, f"actual {rows.y_name}", f"predicted {rows.y_name}")
        _draw_points(ax, rows.y, rows.predicted)
        ends = [rows.y.min(), rows.y.max()]
        ax.plot(ends, ends, "k", linewidth=1, zorder=3, label="perfect prediction")
    else:
        ax = _labelled(ax, rows.x_name, rows.y_name)
        # The model counts days since 1970, and matplotlib since an epoch that can be set.
        shift = date2num(np.datetime64("1970-01-01")) if rows.x_is_date else 0  # type: ignore[no-untyped-call]
        _draw_points(ax, rows.x + shift, rows.y)
        if rows.x_is_date:
            ax.xaxis.set_major_locator(ticks := AutoDateLocator())  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
        grid = np.linspace(rows.x.min(), rows.x.max(), 200)
        ax.plot(grid + shift, _predict(model, grid, rows.target), "k", zorder=3, label="fit")
        if len(rows.x) <= _MOST_POINTS:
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
    model: Regressor, X: Any, y: Any, *, target: int | str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each residual, actual minus predicted, against its prediction.

    Parameters
    ----------
    model, X, y, target, ax
        As in `fit`.
    """
    rows = _read_rows(model, X, y, target)
    ax = _labelled(ax, f"predicted {rows.y_name}", "residual (actual - predicted)")
    _draw_points(ax, rows.predicted, rows.y - rows.predicted)
    ax.axhline(0, color="k", linewidth=1, zorder=3)
    if len(rows.y) > _MOST_POINTS:
        ax.legend(loc="best")
    return ax


def diagnostics(
    model: Regressor, X: Any, y: Any, sample_weight: Any = None, *, target: int | str | None = None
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
    batch, index = read_batch(X, y, sample_weight, core), core.pick_target(target)
    found = model.influence(batch.x, batch.y, batch.weights)
    rows = np.flatnonzero(np.isfinite(found.studentized.reshape(len(found.leverage), -1)[:, index]))
    if not len(rows):
        raise ValueError("no row has a studentized residual: the fit is exact, or has too few rows")
    residual, studentized, cooks = (
        values.reshape(len(values), -1)[rows, index]
        for values in (found.residual, found.studentized, found.cooks_distance)
    )
    fitted, name = batch.y.column(index)[rows] - residual, f"fitted {core.target_names[index]}"
    axes: NDArray[Any] = plt.figure(figsize=(9, 7), layout="constrained").subplots(2, 2)
    for ax, title, x_label, x, y_label, heights in (
        (axes[0, 0], "Residuals", name, fitted, "residual", residual),
        (axes[1, 0], "Scale", name, fitted, "√|studentized residual|", abs(studentized) ** 0.5),
        (axes[1, 1], "Leverage", "leverage", found.leverage[rows], _STUDENTIZED, studentized),
    ):
        _draw_points(_labelled(ax, x_label, y_label), x, heights)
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
        if title != "Leverage" and len(x) >= 50:
            bands = np.array_split(np.argsort(x), min(len(x) // 25, 40))
            means = np.array([(x[band].mean(), heights[band].mean()) for band in bands])
            ax.plot(*means.T, "C1", zorder=3, label="local mean")
    if alone := np.count_nonzero(found.leverage == 1):
        axes[1, 1].set_title(f"Leverage (not shown: {alone:,} of leverage 1)")
    handles = axes[0, 0].get_legend_handles_labels()
    axes[0, 0].figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    _draw_quantiles(_labelled(axes[0, 1], "normal quantile", _STUDENTIZED), studentized)
    return axes


def loss(*models: Regressor, ax: Axes | None = None) -> Axes:
    """Draw the loss after each step, on a log scale.

    Above 100 steps, the steps are on a log scale too. The legend gives the settings in which
    the models differ; ``ax.legend(["one", "another"])`` replaces it.

    Parameters
    ----------
    *models : Regressor
        One or more fitted models.
    ax : Axes, optional
        As in `fit`.
    """
    if not models or not all(isinstance(model, Regressor) for model in models):
        raise TypeError("plot.loss takes one or more fitted models, as in plot.loss(one, another)")
    histories = [np.asarray(model.loss_history_) for model in models]
    units = sorted({_step_name(model) for model in models}, reverse=True)
    ax = _labelled(ax, " or ".join(units), "loss")
    losses = np.concatenate(histories)
    if losses.min() > 0:
        ax.set_yscale("log")
    else:  # A perfect fit reaches 0, which has no logarithm.
        decade = np.floor(np.log10(losses[losses > 0].min(initial=1)))
        ax.set_yscale("symlog", linthresh=10**decade)
    if max(map(len, histories)) - 1 > 100:  # A linear axis would hide the early steps.
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for model, history, label in zip(models, histories, _differences(models), strict=True):
        steps = _outline(history)
        layer = 2 if model.solver == "sgd" else 3  # Its noise would cover the other lines.
        ax.plot(steps, history[steps], ".-", markevery=[-1], zorder=layer, label=label)
    ax.set_xlim(left=0)
    if len(models) > 1:
        _keep_as_text(ax.legend(loc="best"))
    return ax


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
        raise ValueError('plot.path needs a model that was fitted with alpha="cv" or "cv-1se"')
    chosen, _, (alphas, coef, _, mse) = found
    coef, y_label = coef[:, model._answer().pick_target(target)], "coefficient"
    if (spreads := model._answer().path_spreads()) is not None:
        coef = coef * spreads
        y_label += " × its column's SD" if model.fit_intercept else " × its column's RMS"
    ax = _labelled(ax, "alpha", y_label)
    order = np.argsort(-abs(coef).max(axis=0), kind="stable")
    ax.plot(alphas, coef[:, order[_MOST_NAMED:_MOST_POINTS]], color="0.8", linewidth=0.6)
    lines = ax.plot(alphas, coef[:, order[:_MOST_NAMED]])
    lines.append(ax.axvline(chosen, color="k", linestyle="--", linewidth=1))
    errors, mean = ax.twinx(), mse.mean(axis=1)
    margin = mse.std(axis=1) / max(mse.shape[1] - 1, 1) ** 0.5
    errors.fill_between(alphas, mean - margin, mean + margin, color="k", alpha=0.1, linewidth=0)
    lines += errors.plot(alphas, mean, "k:", linewidth=2)
    errors.set(xscale="log", ylabel="cross-validated MSE")
    labels = [*model.coef_names_[order[:_MOST_NAMED]], f"chosen: {chosen:.3g}", "MSE ± its error"]
    legend = ax.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)
    _keep_as_text(legend)
    return ax


def descent(model: Regressor, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the contours of the loss over slope and intercept, and the path that descent takes.

    The descent is run afresh with the model's settings, and the model is left alone. A path
    that diverges is drawn until its loss has grown a hundredfold.

    Parameters
    ----------
    model : Regressor
        A model with an intercept. It need not be fitted.
    X, y
        One feature and one target, as `Regressor.score` takes them.
    ax : Axes, optional
        As in `fit`.
    """
    core = _core.Regressor(vars(model))
    batch = (
        model._read(X, y, None, core)
        if core.needs_splits
        else read_batch(X, y, None, model._fitted or core)
    )
    features, targets = batch.x.shape[1], batch.y.shape[1]
    if (features, targets) != (1, 1):
        raise ValueError(
            f"plot.descent draws one feature and one target, but X has {features} and y has "
            f"{targets}; pass one column of each, or use plot.loss"
        )
    if batch.x.kind(0) == _CATEGORY:
        raise ValueError(
            "plot.descent needs a feature with a slope, but X is a category; use plot.loss"
        )
    if not model.fit_intercept:
        raise ValueError("plot.descent needs fit_intercept=True for its second axis; use plot.loss")

    path, optimum = core.steps(batch).path()[:, 0], core.optimum(batch)
    best = np.append(optimum.coef, optimum.intercept)
    steps = _outline(*path.T)
    losses = optimum.losses(batch, path[steps])
    steps = steps[: 1 + np.cumprod(losses <= 100 * losses[0]).sum()]
    diverges = not losses[-1] <= 2 * losses[0]  # SGD's noise alone can raise the loss a little.

    x = batch.x.column(0)
    mean, sd = float(np.nanmean(x)), float(np.nanstd(x)) or 1.0
    low, high = _contours.frame(path[steps], best, mean, sd)
    detail = 1 if model.loss == "huber" and len(x) > 10_000 else 3  # Huber costs a pass a point.
    mesh = _contours.rings(best, low, high, mean, sd, detail)
    heights = optimum.losses(batch, mesh.reshape(-1, 2)).reshape(mesh.shape[:2])

    (x_name,), (y_name,) = batch.x.labels or ["x"], batch.y.labels or ["y"]
    ax = _labelled(ax, f"slope for {x_name}", f"intercept for {y_name}")
    _contours.draw(ax, mesh, heights)
    if model.positive and low[0] < 0:
        ax.axvspan(low[0], 0, color="0.85", zorder=2, label="not allowed")
    label = f"{'diverging ' if diverges else ''}path to {_step_name(model)} {steps[-1]:,}"
    ax.plot(*path[steps].T, ".-", color="C3", linewidth=1, markersize=5, label=label)
    if diverges:  # The path runs back and forth over itself, so number its last steps.
        for step in steps[1:][-2:]:
            ax.annotate(str(step), path[step], (0, 5), textcoords="offset points", ha="center")
    ax.plot(*path[0], "ko", markerfacecolor="white", label="start")
    ax.plot(*best, "k*", markerfacecolor="gold", markersize=13, label="minimum")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    right, top = np.array([best[0], path[0, 1]]) <= (low + high) / 2  # Clear of minimum and start.
    corner: Any = f"{'upper' if top else 'lower'} {'right' if right else 'left'}"
    ax.legend(loc=corner, fontsize="small")
    return ax


class _Rows(NamedTuple):
    """The complete rows of one target. `x` is None unless there is one feature, and no category."""

    x: _Floats | None
    y: _Floats
    predicted: _Floats
    x_name: str
    y_name: str
    target: int
    x_is_date: bool


def _read_rows(model: Regressor, X: Any, y: Any, target: int | str | None) -> _Rows:
    core = model._answer()
    batch, index = read_batch(X, y, None, core), core.pick_target(target)
    model.mse(batch.x, batch.y)  # Refuses what `score` refuses, in the same words.
    actual, predicted = batch.y.column(index), _predict(model, batch.x, index)
    complete, kind = ~np.isnan(actual - predicted), batch.x.kind(0)
    x = batch.x.column(0)[complete] if batch.x.shape[1] == 1 and kind != _CATEGORY else None
    x_name, y_name = (batch.x.labels or ["x"])[0], (batch.y.labels or core.target_names)[index]
    return _Rows(
        x,
        actual[complete],
        predicted[complete],
        f"{x_name} (days)" if kind == "durations" else str(x_name),
        str(y_name),
        index,
        kind == "dates",
    )


def _predict(model: Regressor, X: Any, target: int) -> _Floats:
    return np.asarray(model.predict(X), dtype=np.float64).reshape(X.shape[0], -1)[:, target]


def _labelled(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot()
    # A column's name is text, even with dollar signs in it.
    ax.set_xlabel(x_label, parse_math=False, usetex=False)
    ax.set_ylabel(y_label, parse_math=False, usetex=False)
    return ax


def _keep_as_text(legend: Legend) -> None:
    """Its labels hold names and settings, whose dollar signs are no mathematics."""
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)


def _draw_points(ax: Axes, x: _Floats, y: _Floats) -> None:
    if len(x) <= _MOST_POINTS:
        ax.scatter(x, y, s=min(30, 250 / len(x) ** 0.5), linewidths=0, zorder=2.1, label="data")
    else:
        ax.hexbin(x, y, gridsize=(80, 36), bins="log", mincnt=1, cmap=_DENSITY, linewidths=0.2)
        ax.plot([], [], "h", color=_DENSITY(0.6), label=f"{len(x):,} rows (darker is denser)")


def _draw_quantiles(ax: Axes, values: _Floats) -> None:
    """Draw every point of the tails, and ever fewer towards the middle, where they merge."""
    count = len(values)
    low = np.unique(np.geomspace(1, (count + 1) / 2, _MOST_POINTS).astype(np.intp)) - 1
    ranks = np.union1d(low, count - 1 - low) if count > _MOST_POINTS else np.arange(count)
    normal = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in ranks])
    ax.scatter(normal, np.sort(values)[ranks], s=max(6, min(30, 250 / count**0.5)), linewidths=0)
    ax.axline((0, 0), slope=1, color="k", linewidth=1)
    ax.set_title("Normal Q-Q")


def _outline(*series: _Floats) -> NDArray[np.intp]:
    """Pick a few thousand steps that draw like all of them: the extremes of ever longer spans."""
    count = len(series[0])
    edges = np.unique(np.geomspace(1, count, 2_000).astype(np.intp))
    steps = {0, count - 1}
    for start, stop in pairwise(edges):
        for values in series:
            steps |= {start + values[start:stop].argmin(), start + values[start:stop].argmax()}
    return np.array(sorted(steps))


def _step_name(model: Regressor) -> str:
    return "epoch" if model.solver == "sgd" else "step"


def _differences(models: tuple[Regressor, ...]) -> list[str]:
    """Name each model by just enough of its settings to tell it from the others."""
    labels = [""] * len(models)
    for name in sorted(models[0].get_params(), key=lambda name: name != "solver"):
        longer = [f"{a}, {name}={getattr(m, name)!r}" for a, m in zip(labels, models, strict=True)]
        if len(set(longer)) > len(set(labels)):
            labels = longer
    if len(set(labels)) < len(models):
        labels = [f"model {number}{label}" for number, label in enumerate(labels, start=1)]
    return [label.removeprefix(", ") for label in labels]
