"""The loss, step by step."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gradfit import _core
from gradfit._inputs import Floats
from gradfit._regressor import Regressor
from gradfit.plot._axes import add_legend, colours, labelled
from gradfit.plot._models import Call, read_call, step_names
from gradfit.plot._thinning import count_in_view, outline

_MOST_LINEAR_STEPS = 100  # With more, a linear axis would hide the early ones.
_MOST_HEADROOM = 1e4  # Above the start. One wild step must not flatten the other lines.


def loss(
    *models: Any, X: Any = None, y: Any = None, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the loss after each step, on a log scale.

    Above 100 steps, the steps are on a log scale too. The legend gives the settings in which
    the models differ; ``ax.legend(["one", "another"])`` replaces it.

    Parameters
    ----------
    *models : Regressor, or a list or dict of them
        A dict's keys go in the legend.
    X, y : optional
        They may follow the models by position. With them each descent is run afresh, so the models
        need not be fitted. One that diverges is drawn until its loss has grown a hundredfold.
    sample_weight : optional
        Goes with X and y.
    ax : Axes, optional
        As in `fit`.
    """
    call = read_call("plot.loss", models, X, y, sample_weight)
    histories, is_wild = zip(*(_history(model, call) for model in call.models), strict=True)
    ax = labelled(ax, step_names(call.models), "loss")
    palette = colours(len(ax.lines) + len(histories))[len(ax.lines) :]
    lines = []
    for j, history in enumerate(histories):
        name = call.names[j]
        steps = outline(history[: count_in_view(history)] if is_wild[j] else history)
        (line,) = ax.plot(steps, history[steps], ".-", color=palette[j], markevery=[-1], label=name)
        line.set_zorder(2 if call.models[j].solver == "sgd" else 3)  # Noise would cover the others.
        if is_wild[j]:
            line.set(marker="^", label=f"{name} (diverges)" if name else "diverges")
        lines.append(line)
    _scale(ax, np.concatenate([line.get_xydata() for line in lines]))

    ceiling = _MOST_HEADROOM * max(history[0] for history in histories)
    if any(is_wild) and not all(is_wild) and 0 < ceiling < ax.get_ylim()[1]:
        ax.set_ylim(min(map(np.min, histories)) / 2, ceiling)
    if call.names[0] or any(is_wild):
        add_legend(ax, lines, loc="best")
    return ax


def _history(model: Regressor, call: Call) -> tuple[Floats, bool]:
    """Return the losses, and whether the descent diverges."""
    if call.X is not None:
        core = _core.Regressor(vars(model))
        batch = model._read(call.X, call.y, call.sample_weight, core)
        steps = _core.Steps(core, batch)
        losses = np.fromiter((loss for _, _, _, loss, _ in steps), np.float64)
        return losses, steps.has_diverged
    try:
        return model.loss_history_, False
    except AttributeError as error:
        raise type(error)(f"{error}. Or pass the rows, as in plot.loss(model, X, y)") from None


def _scale(ax: Axes, points: Floats) -> None:
    steps, losses = points.T
    if losses.min() > 0:
        ax.set_yscale("log")
    else:  # A perfect fit reaches 0, which has no logarithm.
        decade = np.floor(np.log10(losses[losses > 0].min(initial=1)))
        ax.set_yscale("symlog", linthresh=10**decade)
    if steps.max() > _MOST_LINEAR_STEPS:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.autoscale_view()
    ax.set_xlim(left=0, auto=None)
