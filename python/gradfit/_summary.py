"""The table of coefficients, in text and in HTML."""

import html
import textwrap
import unicodedata
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._tables import Floats

_WIDTH = 80
_HEADINGS = ("", "coef", "std err", "t", "p", "2.5%", "97.5%")


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Classical statistics of a least-squares fit, with the conventions of R's `lm`.

    `names`, `coef`, `std_err`, `t` and `p` have the intercept first. What the data can't tell is
    NaN, and `notes` says why.
    """

    target: str
    names: list[str]
    coef: Floats
    std_err: Floats
    t: Floats
    p: Floats
    sigma: float
    n_samples: int
    n_nonzero: int
    df_model: int
    df_resid: int
    r2: float
    r2_adj: float
    f: float
    f_p: float
    baselines: list[str]
    notes: list[str]

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return a lower and an upper bound for each coefficient."""
        margin = _core.critical_t(level, self.df_resid) * self.std_err
        return np.column_stack([self.coef - margin, self.coef + margin])

    def to_dict(self) -> dict[str, Any]:
        """Return every field as plain Python values."""
        fields = asdict(self).items()
        return {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in fields}

    def _rows(self) -> list[tuple[str, ...]]:
        columns = zip(self.coef, self.std_err, self.t, self.p, *self.conf_int().T, strict=True)
        return [
            (name, *map(_number, values, (6, 4, 3, 2, 4, 4)))
            for name, values in zip(self.names, columns, strict=True)
        ]

    def _has_errors(self) -> bool:
        return bool(self.df_model or self.df_resid)

    def _title(self) -> str:
        kind = "Least-squares fit" if self._has_errors() else "Fit"
        return f"{kind} of {self.target} on {self.n_samples:,} rows"

    def _footer(self) -> list[str]:
        sigma, r2, adjusted, f, p = (
            _number(value, 4) for value in (self.sigma, self.r2, self.r2_adj, self.f, self.f_p)
        )
        classical = [
            f"Residual standard error {sigma} on {self.df_resid:,} degrees of freedom",
            f"R-squared {r2}, adjusted {adjusted}",
            f"F {f} on {self.df_model:,} and {self.df_resid:,} degrees of freedom, p {p}",
        ]
        return [
            *(
                classical
                if self._has_errors()
                else [f"R-squared {r2}, with {self.n_nonzero:,} nonzero coefficients"]
            ),
            *[f"Baseline levels: {', '.join(self.baselines)}"] * bool(self.baselines),
            *self.notes,
        ]

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows()]
        widths = [max(_width(row[j]) for row in rows) for j in range(len(_HEADINGS))]
        gap = 2 if sum(widths) + 2 * len(widths[1:]) <= _WIDTH else 1
        widths[0] = min(widths[0], _WIDTH - sum(width + gap for width in widths[1:]))
        lines = []
        for name, *numbers in rows:
            # A long name gets lines of its own, so that two never look alike.
            parts = _wrapped(name, _WIDTH)
            last = parts.pop() if _width(parts[-1]) <= widths[0] else ""
            cells = (n.rjust(width + gap) for n, width in zip(numbers, widths[1:], strict=True))
            lines += [*parts, last + " " * (widths[0] - _width(last)) + "".join(cells)]
        footer = [line for text in self._footer() for line in _wrapped(text, _WIDTH)]
        return "\n".join([*_wrapped(self._title(), _WIDTH), "", *lines, "", *footer])

    def _repr_html_(self) -> str:
        def tag(name: str, text: str, align: str = "right") -> str:
            # Notebooks typeset what lies between two dollar signs, unless tags part them.
            escaped = html.escape(text).replace("$", "<span>$</span>")
            return f'<{name} style="text-align:{align}">{escaped}</{name}>'

        head = "".join(tag("th", heading) for heading in _HEADINGS)
        body = "".join(
            f"<tr>{tag('th', name, 'left')}{''.join(tag('td', n) for n in numbers)}</tr>"
            for name, *numbers in self._rows()
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tag("p", self._title(), "left")}'
            f'<table style="font-variant-numeric:tabular-nums"><thead><tr>{head}</tr></thead>'
            f"<tbody>{body}</tbody></table>"
            f"{''.join(tag('div', line, 'left') for line in self._footer())}</div>"
        )


def _number(value: float, digits: int) -> str:
    if np.isnan(value):
        return "NaN"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value:.{digits}g}"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _wrapped(text: str, width: int) -> list[str]:
    printable = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return textwrap.wrap(printable, width if _width(text) == len(text) else width // 2) or [""]
