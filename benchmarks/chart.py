"""The chart of each contender's time, as a multiple of gradfit's."""

from matplotlib.figure import Figure

from .report import ratio
from .timing import Timed

OURS, THEIRS = "#c2410c", "#94a3b8"


def draw(races: dict[str, dict[str, Timed]]) -> Figure:
    """A panel for each shape, with a dot for each contender."""
    figure = Figure(figsize=(12, 3.8), dpi=130, layout="constrained")
    figure.suptitle("Time to fit as a multiple of gradfit's, by rows × columns (log scale)")
    panels = figure.subplots(1, len(races), sharey=True)
    for axes, (label, times) in zip(panels, races.items(), strict=True):
        names = [name.strip("`") for name in times]
        multiples = [timed.seconds / times["gradfit"].seconds for timed in times.values()]
        # Dots, since a bar's length means nothing on a log scale.
        colours = [OURS if name == "gradfit" else THEIRS for name in names]
        axes.scatter(multiples, names, color=colours, s=55, zorder=3)
        axes.axvline(1, color=OURS, linewidth=0.8, linestyle=":")
        for name, value in zip(names, multiples, strict=True):
            axes.annotate(
                ratio(value), (value, name), (7, -3), textcoords="offset points", fontsize=9
            )
        spread = max(multiples) / min(multiples)
        axes.set(title=label, xscale="log")
        axes.set_xlim(min(multiples) / spread**0.1, max(multiples) * spread**0.55)
        # Each dot has its figure, so the axis needs none.
        axes.tick_params(which="both", left=False, bottom=False, labelbottom=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    return figure
