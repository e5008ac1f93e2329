"""A summary as text and as HTML."""

from __future__ import annotations

import html
import textwrap
import unicodedata
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from gradfit._summary import Summary

_WIDTH = 80
_HEADINGS = ("", "coef", "std err", "t", "p", "2.5%", "97.5%")
# Below this, float64 has lost a p-value's digits, or all of it.
_LEAST_P = 1e-300


def _rows(s: Summary) -> list[tuple[str, ...]]:
    """Return each line's cells. A folded category has only the first."""
    bounds, rows, done = s.conf_int(), [], 0

    def line(j: int) -> tuple[str, ...]:
        before = map(_number, (s.coef[j], s.std_err[j], s.t[j]), (6, 4, 3))
        return (s.names[j], *before, _p_value(s.p[j], 2), *(_number(b, 4) for b in bounds[j]))

    for name, levels, start, end in vars(s)["_folded"]:
        rows += [*map(line, range(done, start)), (f"{name} ({levels:,} levels)",)]
        done = end
    return [*rows, *map(line, range(done, len(s.names)))]


def _title(s: Summary) -> str:
    kind = "least-squares fit" if s.convention else "fit"
    kind = f"Weighted {kind}" if vars(s)["_is_weighted"] else kind.capitalize()
    dropped = f" ({s.n_dropped:,} dropped for missing values)" if s.n_dropped else ""
    return f"{kind} of {s.target} on {s.n_samples:,} rows{dropped}"


def _footer(s: Summary) -> list[str]:
    sigma, r2, adjusted, f = (_number(value, 4) for value in (s.sigma, s.r2, s.r2_adj, s.f))
    likelihood, aic, bic = (_number(value, 6) for value in (s.log_likelihood, s.aic, s.bic))
    p = _p_value(s.f_p, 4)
    lines = [
        f"Errors: {s.convention}",
        f"Residual standard error {sigma} on {s.df_resid:,} degrees of freedom",
        f"R-squared {r2}, adjusted {adjusted}",
        f"F {f} on {s.df_model:,} and {s.df_inference:,} degrees of freedom, p {p}",
        f"Log-likelihood {likelihood}, AIC {aic}, BIC {bic}",
    ]
    if s.convention != "classical" and np.isnan(s.f):
        del lines[3]
    if not s.convention:
        lines = [f"R-squared {r2}, with {s.n_nonzero:,} nonzero coefficients"]
    return [*lines, *[f"Baseline levels: {', '.join(s.baselines)}"] * bool(s.baselines), *s.notes]


def text(s: Summary) -> str:
    rows = [_HEADINGS, *_rows(s)]
    full = [row for row in rows if len(row) > 1]
    widths = [max(_width(row[j]) for row in full) for j in range(len(_HEADINGS))]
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
    footer = [line for own in _footer(s) for line in _wrapped(own, _WIDTH)]
    return "\n".join([*_wrapped(_title(s), _WIDTH), "", *lines, "", *footer])


def markup(s: Summary) -> str:
    def tag(name: str, text: str, align: str = "right") -> str:
        # Notebooks typeset what lies between two dollar signs, unless tags part them.
        escaped = html.escape(text).replace("$", "<span>$</span>")
        return f'<{name} style="text-align:{align}">{escaped}</{name}>'

    head = "".join(tag("th", heading) for heading in _HEADINGS)
    body = "".join(
        f"<tr>{tag('th', name, 'left')}{''.join(tag('td', n) for n in numbers)}</tr>"
        for name, *numbers in _rows(s)
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{tag("p", _title(s), "left")}'
        f'<table style="font-variant-numeric:tabular-nums"><thead><tr>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table>"
        f"{''.join(tag('div', line, 'left') for line in _footer(s))}</div>"
    )


def _p_value(p: float, digits: int) -> str:
    return f"<{_LEAST_P}" if p < _LEAST_P else _number(p, digits)


def _number(value: float, digits: int) -> str:
    if np.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _wrapped(text: str, width: int) -> list[str]:
    printable = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return textwrap.wrap(printable, width if _width(text) == len(text) else width // 2) or [""]
