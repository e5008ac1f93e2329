"""A fit on its data."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from gradfit._inputs import Floats, Table
from gradfit._regressor import Regressor
from gradfit.plot._axes import MOST_POINTS, add_legend, colours, draw_points, labelled
from gradfit.plot._levels import Group, groups_of
from gradfit.plot._rows import Abscissa, Rows, predict, read_rows

_MOST_NAMED = 24  # A longer legend would cover the picture.
_LEGEND_ROWS = 12
_MOST_BANDS = 10


def fit(
    model: Regressor,
    X: Any,
    y: Any = None,
    *,
    target: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the data and the fit.

    A model of one numeric column gives its curve, with a line for each quantile and for each level
    of its categories, up to 200. A single line has each residual as a vertical segment. If the
    model has one, the 95% confidence band is shaded. Any other model gives predicted against
    actual. Above 2,000 rows, the rows' density replaces the points and the segments.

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
    core = model._answer()
    has_all_quantiles = core.lists_quantiles and target is None
    rows = read_rows(model, X, y, 0 if has_all_quantiles else target)
    targets = range(core.targets) if has_all_quantiles else [core.pick_target(target)]
    names = dict.fromkeys(targets, "")
    if core.lists_quantiles:  # Their targets are named as in "wage at 0.9".
        names = {t: f"quantile {core.target_names[t].rpartition(' at ')[2]}" for t in targets}
        rows = rows._replace(y_name=rows.y_name.rpartition(" at ")[0])

    abscissa = Abscissa.of(rows)
    groups = abscissa and groups_of(abscissa, core)
    if abscissa and groups:
        ax = abscissa.labelled(ax, rows.y_name)
        shown = _draw_curves(ax, model, abscissa, groups, names)
    else:
        ax = labelled(ax, f"actual {rows.y_name}", f"predicted {rows.y_name}")
        shown = _draw_against_actual(ax, model, rows, names)
    add_legend(ax, shown, loc="best", ncols=1 + (len(shown) > _LEGEND_ROWS))
    return ax


def _draw_against_actual(
    ax: Axes, model: Regressor, rows: Rows, names: dict[int, str]
) -> list[Artist]:
    if len(names) == 1:
        shown = [draw_points(ax, rows.y, rows.predicted)]
    else:  # Densities would cover each other, so each quantile has a sample of the rows.
        sample = slice(None, None, -(-len(rows.y) // MOST_POINTS))
        predicted = predict(model, rows.table)[rows.places[sample]]
        shown = [draw_points(ax, rows.y[sample], predicted[:, target]) for target in names]
        for points, name in zip(shown, names.values(), strict=True):
            points.set_label(name)
    ends = [rows.y.min(), rows.y.max()]
    return [*shown, *ax.plot(ends, ends, "k", linewidth=1, zorder=3, label="perfect prediction")]


def _draw_curves(
    ax: Axes, model: Regressor, abscissa: Abscissa, groups: list[Group], names: dict[int, str]
) -> list[Artist]:
    """A colour tells the group, and dashes the quantile. With one group, a colour tells that."""
    rows = abscissa.rows
    x = abscissa.drawn(abscissa.x)
    count = len(groups) * len(names)
    palette = colours(len(groups) if len(groups) > 1 else len(names) + 1)
    tints = np.tile(palette[0], (len(x), 1))
    for group, colour in zip(groups, palette, strict=False):
        tints[group.members] = colour
    points = draw_points(ax, x, rows.y, tints)

    lines: list[Artist] = []
    bands: list[Artist] = []
    for place, group in enumerate(groups):
        own = abscissa.x[group.members]
        grid, table = abscissa.grid(model, own if np.ptp(own) else abscissa.x, group.codes)
        heights = predict(model, table)
        for rank, (target, name) in enumerate(names.items()):
            style: dict[str, Any] = {"color": "k"}
            if len(groups) > 1:
                style = {"color": palette[place], "linestyle": _dashes(rank)}
            elif len(names) > 1:
                style = {"color": palette[rank + 1]}
            label = ", ".join(filter(None, [group.label, name])) or "fit"
            along = abscissa.drawn(grid)
            lines += ax.plot(along, heights[:, target], zorder=3, label=label, **style)
            if count <= _MOST_BANDS and (band := _band(model, table, target)) is not None:
                shade = {"color": style["color"], "alpha": 0.12, "linewidth": 0}
                bands.append(ax.fill_between(along, *band, label="95% confidence band", **shade))

    if count > 1 and len(x) > MOST_POINTS:  # A colour alone would sink into the density.
        for line in lines:
            line.set_path_effects([withStroke(linewidth=3, foreground="white")])
    if count > _MOST_NAMED:
        lines = [*ax.plot([], [], "0.5", label=f"{count} lines, by level or quantile")]
    if count == 1 and len(x) <= MOST_POINTS:
        width = min(1.5, 10 / len(x) ** 0.5)
        lines.append(ax.vlines(x, rows.predicted, rows.y, "C3", linewidth=width, label="residuals"))
    # Points in their lines' colours need no entry of their own.
    is_explained = len(groups) > 1 and len(x) <= MOST_POINTS
    return ([] if is_explained else [points]) + lines + bands[:1]


def _dashes(rank: int) -> Any:
    """A solid line, a dashed one, and then ever more dots between the dashes."""
    return (0, (5, 2, *(1, 2) * (rank - 1))) if rank else "-"


def _band(model: Regressor, table: Table, target: int) -> Floats | None:
    try:
        band = model.predict_interval(table, kind="confidence", target=target).T
    except ValueError:  # A penalised or unfinished fit has none.
        return None
    return band if np.isfinite(band).any() else None
