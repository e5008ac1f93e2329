"""What a section reports: Markdown tables, and the figures in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
README, SPEED, ACCURACY = ROOT / "README.md", ROOT / "docs/speed.md", ROOT / "docs/accuracy.md"
IMAGES = ROOT / "docs/images"


@dataclass(frozen=True)
class Report:
    """All that a section prints, and the part of it that `--write` puts into the docs."""

    printed: str
    # By page and name: what goes between <!-- section:name --> and <!-- /section -->.
    regions: dict[tuple[Path, str], str] = field(default_factory=dict)
    images: dict[str, Figure] = field(default_factory=dict)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def ratio(value: float) -> str:
    return f"{figure(value)}×"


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
