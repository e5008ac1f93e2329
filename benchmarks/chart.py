"""The chart of fit times."""

from matplotlib.figure import Figure

from .report import duration
from .timing import Timed

OURS, THEIRS = "#c2410c", "#94a3b8"


def draw(races: dict[str, dict[str, Timed]]) -> Figure:
    """A panel for each shape, with a dot for each contender."""
    figure = Figure(figsize=(12, 3.8), dpi=130, layout="constrained")
    figure.suptitle("Time to fit, by rows × columns (log scale; further left is faster)")
    panels = figure.subplots(1, len(races), sharey=True)
    for axes, (label, times) in zip(panels, races.items(), strict=True):
        names = [name.strip("`") for name in times]
        seconds = [timed.seconds for timed in times.values()]
        # Dots, since a bar's length means nothing on a log scale.
        colours = [OURS if name == "gradfit" else THEIRS for name in names]
        axes.scatter(seconds, names, color=colours, s=55, zorder=3)
        axes.axvline(times["gradfit"].seconds, color=OURS, linewidth=0.8, linestyle=":")
        for name, value in zip(names, seconds, strict=True):
            axes.annotate(
                duration(value), (value, name), (7, -3), textcoords="offset points", fontsize=9
            )
        spread = max(seconds) / min(seconds)
        axes.set(title=label, xscale="log", xlabel="seconds")
        axes.set_xlim(min(seconds) / spread**0.1, max(seconds) * spread**0.55)
        axes.tick_params(which="minor", bottom=False, labelbottom=False)
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    return figure
