"""Markdown tables, and the figures in them."""

from collections.abc import Iterable, Sequence

from .timing import Timed

VERSUS = ["gradfit", "against", "its time", "target", "measured", "result", "answers differ by"]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{figure(seconds)} s"
    return f"{figure(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{figure(seconds * 1e6)} µs"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def count(number: int) -> str:
    if number >= 1_000_000:
        return f"{number / 1e6:g}M"
    return f"{number / 1e3:g}k" if number >= 10_000 else f"{number:,}"


def shape(rows: int, columns: int) -> str:
    return f"{count(rows)} × {columns:,}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def at_least(floor: float, ratio: float) -> list[str]:
    return [f"≥ {floor:,g}× as fast", f"{figure(ratio)}×", verdict(ratio >= floor)]


def at_most(ceiling: float, ratio: float) -> list[str]:
    return [f"≤ {ceiling:g}× as long", f"{figure(ratio)}×", verdict(ratio <= ceiling)]


def faster(ours: Timed, name: str, theirs: Timed, floor: float) -> list[str]:
    """The cells under `VERSUS`, but the last, for a target of `floor` times another's speed."""
    times = [duration(ours.seconds), name, duration(theirs.seconds)]
    return times + at_least(floor, theirs.seconds / ours.seconds)


def within(ours: Timed, name: str, theirs: Timed, ceiling: float) -> list[str]:
    """The same, for a target of `ceiling` times another's time."""
    times = [duration(ours.seconds), name, duration(theirs.seconds)]
    return times + at_most(ceiling, ours.seconds / theirs.seconds)
