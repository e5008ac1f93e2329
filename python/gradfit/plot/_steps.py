"""Pictures of the way to a fit: the steps of its descent, and its path along alpha."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats, check_labels, read_batch
from gradfit._regressor import Regressor
from gradfit.plot._axes import CATEGORY, MOST_POINTS, keep_as_text, labelled
from gradfit.plot._contours import draw_valley, frame, rings

_MOST_NAMED = 10  # matplotlib has ten colours.
_MOST_LINEAR_STEPS = 100  # With more, a linear axis would hide the early ones.
_MOST_GROWTH_DRAWN = 100  # Beyond it, a diverging path would dwarf the valley.
_MOST_GROWTH_BY_NOISE = 2  # SGD's noise alone can raise the loss a little.
_MOST_ROWS_IN_DETAIL = 10_000  # Huber's loss costs a pass for each point of the mesh.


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
    ax = labelled(ax, " or ".join(units), "loss")
    losses = np.concatenate(histories)
    if losses.min() > 0:
        ax.set_yscale("log")
    else:  # A perfect fit reaches 0, which has no logarithm.
        decade = np.floor(np.log10(losses[losses > 0].min(initial=1)))
        ax.set_yscale("symlog", linthresh=10**decade)
    if max(map(len, histories)) - 1 > _MOST_LINEAR_STEPS:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    for model, history, label in zip(models, histories, _differences(models), strict=True):
        steps = _outline(history)
        layer = 2 if model.solver == "sgd" else 3  # Its noise would cover the other lines.
        ax.plot(steps, history[steps], ".-", markevery=[-1], zorder=layer, label=label)
    ax.set_xlim(left=0)
    if len(models) > 1:
        keep_as_text(ax.legend(loc="best"))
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
    legend = ax.legend(lines, labels, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)
    keep_as_text(legend)
    return ax


def descent(model: Regressor, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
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
    check_labels(vars(model), core, batch)
    if batch.formula is None:
        _require_one_of_each(batch.x.shape[1], batch.y.shape[1])
    if batch.x.kind(0) == CATEGORY:
        raise ValueError(
            "plot.descent needs a feature with a slope, but X is a category; use plot.loss"
        )
    if not model.fit_intercept:
        raise ValueError("plot.descent needs fit_intercept=True for its second axis; use plot.loss")

    optimum = _core.optimum(core, batch)
    _require_one_of_each(len(optimum.coef_names), optimum.targets)
    path = _core.Steps(core, batch).path()[:, 1:]
    best = np.append(optimum.coef, optimum.intercept)
    steps = _outline(*path.T)
    losses = _core.losses(optimum, batch, path[steps])
    steps = steps[: 1 + np.cumprod(losses <= _MOST_GROWTH_DRAWN * losses[0]).sum()]
    diverges = not losses[-1] <= _MOST_GROWTH_BY_NOISE * losses[0]

    x, _ = _core.drawn_columns(optimum, batch, 0)
    mean = float(np.nanmean(x))
    sd = float(np.nanstd(x)) or 1.0
    low, high = frame(path[steps], best, mean, sd)
    detail = 1 if model.loss == "huber" and len(x) > _MOST_ROWS_IN_DETAIL else 3
    mesh = rings(best, low, high, mean, sd, detail)
    heights = _core.losses(optimum, batch, mesh.reshape(-1, 2)).reshape(mesh.shape[:2])

    (x_name,) = optimum.coef_names if batch.x.labels else ["x"]
    (y_name,) = optimum.target_names if batch.y.labels else ["y"]
    ax = labelled(ax, f"slope for {x_name}", f"intercept for {y_name}")
    draw_valley(ax, mesh, heights)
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


def _require_one_of_each(features: int, targets: int) -> None:
    if (features, targets) != (1, 1):
        raise ValueError(
            f"plot.descent draws one feature and one target, but X has {features} and y has "
            f"{targets}; pass one column of each, or use plot.loss"
        )


def _outline(*series: Floats) -> NDArray[np.intp]:
    """Pick a few thousand steps that draw like all of them: the extremes of ever longer spans."""
    count = len(series[0])
    edges = np.unique(np.geomspace(1, count, MOST_POINTS).astype(np.intp))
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
