"""Lays out a table with its title and notes, as text and as HTML."""

import html
import math
import textwrap
import unicodedata
from typing import NamedTuple

_WIDTH = 80
# Below this, float64 has lost a p-value's digits, or all of it.
_LEAST_P = 1e-300
# Below this, a whole number is no wider than with an exponent.
_MOST_IN_FULL = 1e7


class Report(NamedTuple):
    """Each row has a name, and then a cell for each other heading or none at all."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    footer: list[str]


def text(report: Report) -> str:
    rows = [report.headings, *report.rows]
    full = [row for row in rows if len(row) > 1]
    widths = [max(_width(row[j]) for row in full) for j in range(len(report.headings))]
    gap = 2 if sum(widths) + 2 * len(widths[1:]) <= _WIDTH else 1
    widths[0] = min(widths[0], _WIDTH - sum(width + gap for width in widths[1:]))
    lines = []
    for name, *numbers in rows:
        # A long name gets lines of its own, so that two never look alike.
        lines += _wrapped(name, _WIDTH)
        if numbers:
            last = lines.pop() if _width(lines[-1]) <= widths[0] else ""
            cells = (n.rjust(width + gap) for n, width in zip(numbers, widths[1:], strict=True))
            lines.append(last + " " * (widths[0] - _width(last)) + "".join(cells))
    footer = [line for own in report.footer for line in _wrapped(own, _WIDTH)]
    return "\n".join([*_wrapped(report.title, _WIDTH), "", *lines, "", *footer])


def _escaped(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs, unless tags part them.
    return html.escape(text).replace("$", "<span>$</span>")


def lines_markup(lines: list[str]) -> str:
    body = "\n".join(map(_escaped, lines))
    return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">{body}</pre>'


def markup(report: Report) -> str:
    def tag(name: str, text: str, align: str = "right") -> str:
        return f'<{name} style="text-align:{align}">{_escaped(text)}</{name}>'

    title = report.title and tag("p", report.title, "left")
    head = "".join(tag("th", heading) for heading in report.headings)
    body = "".join(
        f"<tr>{tag('th', name, 'left')}{''.join(tag('td', n) for n in numbers)}</tr>"
        for name, *numbers in report.rows
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{title}'
        f'<table style="font-variant-numeric:tabular-nums"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table>"
        f"{''.join(tag('div', line, 'left') for line in report.footer)}</div>"
    )


def format_p_value(p: float, digits: int) -> str:
    return f"<{_LEAST_P}" if p < _LEAST_P else format_number(p, digits)


def format_number(value: float, digits: int) -> str:
    if math.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 10**digits <= abs(value) < _MOST_IN_FULL else f"{value:.{digits}g}"


def format_in_full(value: float, digits: int) -> str:
    """The same with any zeros at its end, as a paper has them."""
    if not 0 < abs(value) < 10 ** (digits - 1):
        return format_number(value, digits)
    return f"{value:#.{digits}g}".rstrip(".")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _wrapped(text: str, width: int) -> list[str]:
    # Most lines fit, and wrapping them would take as long as a small fit.
    if len(text) <= width and text.isascii() and text.isprintable():
        return [text.rstrip()]
    characters = width if _width(text) == len(text) else width // 2
    return textwrap.wrap(printable(text), characters, break_on_hyphens=False) or [""]
