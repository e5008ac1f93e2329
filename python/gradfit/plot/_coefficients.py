"""Estimates with their intervals: by name, or along the levels of one term."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.ticker import MaxNLocator

from gradfit._compare import summaries_of
from gradfit._inputs import Floats
from gradfit._printing import printable
from gradfit._summary import Summary, Term
from gradfit.plot._axes import add_legend, labelled, mark_dates

_MOST_NAMES = 200  # More could not be read.
_LONGEST_NAME = 44  # A longer one would crowd out the picture.
_INCHES_PER_NAME = 0.22
_MOST_LEVEL_TICKS = 30
_CHARACTERS_ACROSS = 70
_SPREAD = 0.5  # Several models' points share so much of the step between two places.


class _Points(NamedTuple):
    """One model's estimates, each with its name or level and the half-width of its interval."""

    labels: list[str]
    coef: Floats
    margin: Floats


def coefficients(
    *models: Any,
    terms: str | Sequence[str] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw estimates with their confidence intervals, for one model or several.

    If they are all of one term with ordered levels, as in an event study, they are drawn along
    those levels, with the reference at 0.

    Parameters
    ----------
    *models : Regressor or Summary, or one dict of them
        A dict's keys go in the legend.
    terms : name or list of names, optional
        Of terms or of coefficients. By default, all but the intercept and the effects.
    level : float
        The intervals' coverage.
    ax : Axes, optional
        As in `fit`.
    """
    summaries = summaries_of(models, "plot.coefficients")
    names = None if terms is None else [terms] if isinstance(terms, str) else list(map(str, terms))
    chosen = {label: _chosen(summary, names) for label, summary in summaries.items()}
    picked = [term for own in chosen.values() for term in own]
    _check(names, picked, list(summaries.values()))
    is_along = len({term.name for term in picked}) == 1 and all(term.levels for term in picked)
    points = {
        label: _points(summaries[label], own, is_along, level)
        for label, own in chosen.items()
        if own
    }
    if all(np.isnan(own.coef).all() for own in points.values()):
        raise ValueError(
            "plot.coefficients has nothing to draw, since the data identify none of these. If the "
            "effects absorb a term's levels, give it a reference, as in C(year, ref=2009)"
        )
    has_errors = any(summaries[label].convention for label in points)
    title = f"estimate, with its {100 * level:g}% interval" if has_errors else "estimate"
    if is_along:
        ax = labelled(ax, _shortened(picked[0].name), title)
        handles = _draw_along(ax, list(points.values()))
    else:
        labels = list(dict.fromkeys(label for own in points.values() for label in own.labels))
        if len(labels) > _MOST_NAMES:
            raise ValueError(
                f"plot.coefficients draws at most {_MOST_NAMES} by name, and there are "
                f"{len(labels):,}; choose some with terms"
            )
        height = 1.4 + _INCHES_PER_NAME * len(labels) * max(1, len(points) / 2)
        ax = labelled(ax, title, "", max(height, 2.6))
        handles = _draw_by_name(ax, labels, list(points.values()))
    if len(summaries) > 1:
        above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4, "frameon": False}
        add_legend(ax, handles, map(_shortened, points), fontsize=None, **above)
    return ax


def _chosen(summary: Summary, names: list[str] | None) -> list[Term]:
    """Return the terms to draw. A single coefficient is taken for one."""
    if names is None:
        return [term for term in summary._terms if not term.is_effect and term.indexes]
    chosen = []
    for name in dict.fromkeys(map(summary._name, names)):
        single = Term(name, False, [j for j, own in enumerate(summary.names) if own == name], [])
        chosen.append(next((term for term in summary._terms if term.name == name), single))
    return [term for term in chosen if term.indexes]


def _check(names: list[str] | None, picked: list[Term], summaries: list[Summary]) -> None:
    found = {term.name for term in picked}
    absent = [name for name in names or () if all(s._name(name) not in found for s in summaries)]
    if picked and not absent:
        return
    known = dict.fromkeys(term.name for own in summaries for term in own._terms if term.indexes)
    fault = f"no estimates for {absent[0]!r}" if absent else "nothing to draw"
    raise ValueError(
        f"plot.coefficients has {fault}; give terms the names of coefficients, or some of "
        f"{list(known)!r:.400}"
    )


def _points(summary: Summary, terms: list[Term], is_along: bool, level: float) -> _Points:
    if not any(np.isnan(summary._brief().std_err[term.indexes]).any() for term in terms):
        summary = summary._brief()
    margin = summary.conf_int(level)[:, 1] - summary.coef
    if is_along:
        labels, indexes = zip(*terms[0].levels, strict=True)
    else:
        indexes = tuple(dict.fromkeys(j for term in terms for j in term.indexes))
        labels = tuple(summary.names[j] for j in indexes)
    coef, margin = (
        np.array([0.0 if j is None else values[j] for j in indexes])
        for values in (summary.coef, margin)
    )
    return _Points(list(labels), coef, margin)


def _offsets(count: int) -> Floats:
    return (np.arange(count) - (count - 1) / 2) * _SPREAD / count


def _draw_by_name(ax: Axes, labels: list[str], all_points: list[_Points]) -> list[Any]:
    rows = {label: row for row, label in enumerate(labels)}
    handles = []
    for own, offset in zip(all_points, _offsets(len(all_points)), strict=True):
        places = np.array([rows[label] for label in own.labels]) + offset
        handles.append(ax.errorbar(own.coef, places, xerr=own.margin, fmt="o", markersize=4))
    ax.axvline(0, color="0.5", linewidth=0.8, zorder=1)
    ax.set_yticks(range(len(labels)), map(_shortened, labels), parse_math=False, usetex=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return handles


def _draw_along(ax: Axes, all_points: list[_Points]) -> list[Any]:
    levels = list(dict.fromkeys(label for own in all_points for label in own.labels))
    values = _lay_out(ax, levels)
    places = dict(zip(levels, values, strict=True))
    step = np.diff(np.unique(values)).min(initial=np.ptp(values))
    is_dense = len(levels) > _MOST_LEVEL_TICKS
    handles = []
    for own, offset in zip(all_points, _offsets(len(all_points)) * step, strict=True):
        x = np.array([places[label] for label in own.labels]) + offset
        order = np.argsort(x)
        bars = ax.errorbar(
            x[order],
            own.coef[order],
            own.margin[order],
            fmt="o-",
            markersize=2 if is_dense else 4,
            linewidth=0.8,
            elinewidth=0.6 if is_dense else 1.5,
        )
        is_reference = (own.coef == 0) & (own.margin == 0)
        colour = bars.lines[0].get_color()
        ax.plot(x[is_reference], own.coef[is_reference], "o", color=colour, mfc="white", zorder=3)
        handles.append(bars)
    ax.axhline(0, color="0.5", linewidth=0.8, zorder=1)
    return handles


def _lay_out(ax: Axes, levels: list[str]) -> Floats:
    """Return where each level stands, as a number, a date or else in turn, and mark the axis so."""
    with suppress(ValueError):
        numbers = np.asarray_chkfinite(levels, float)
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)
        return numbers
    with suppress(ValueError):
        dates = date2num([datetime.fromisoformat(own) for own in levels])  # type: ignore[no-untyped-call]
        mark_dates(ax)
        return np.asarray(dates)
    ticks = range(0, len(levels), -(-len(levels) // _MOST_LEVEL_TICKS))
    labels = [_shortened(levels[j]) for j in ticks]
    is_crowded = len(labels) * max(map(len, labels)) > _CHARACTERS_ACROSS
    ax.set_xticks(ticks, labels, rotation=90 * is_crowded, parse_math=False, usetex=False)
    return np.arange(len(levels), dtype=float)


def _shortened(name: str) -> str:
    """Both ends stay, since a level stands at the end."""
    name = printable(name)
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
