"""What a fit reports: its table of coefficients, joint tests, and each row's influence."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import InitVar, dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs import Floats
from gradfit._printing import Report, format_number, format_p_value, markup, text

_HEADINGS = ("", "coef", "std err", "t", "p", "2.5%", "97.5%")
_CATEGORY_CALL = re.compile(r"""\bC\((?:`([^`]+)`|([\w.]+))(?:'[^']*'|"[^"]*"|[^()'"])*\)""")
# These cost the cube of a large category's levels, so they wait until they are read.
_OF_FOLDED_LEVELS = ("std_err", "t", "p", "vif", "f", "f_p", "notes")


class Influence(NamedTuple):
    """An entry for each row. After a 2-D y, all but `leverage` have a column for each target."""

    residual: Floats
    leverage: Floats
    studentized: Floats
    cooks_distance: Floats


class Wald(NamedTuple):
    """A joint test. `df` is that of F's numerator, and of its denominator."""

    f: float
    df: tuple[int, int]
    p: float


class Sargan(NamedTuple):
    """The test that the instruments agree with each other. It is NaN unless some are to spare."""

    statistic: float
    df: int
    p: float


class Estimate(NamedTuple):
    """A combination of coefficients, with its error, its test against 0 and its interval."""

    coef: float
    std_err: float
    t: float
    p: float
    lower: float
    upper: float


class Term(NamedTuple):
    """A term's `indexes` are in a summary's arrays.

    If it can be drawn along its `levels`, those are given, with no index for a reference.
    """

    name: str
    is_effect: bool
    indexes: list[int]
    levels: list[tuple[str, int | None]]


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The statistics of a least-squares fit, with the conventions of R's `lm` and of fixest.

    `names`, `coef`, `std_err`, `t`, `p` and `vif` have the intercept first. `convention` says which
    errors these are. What the data can't tell is NaN, and `notes` says why.
    """

    target: str
    names: list[str]
    coef: Floats
    std_err: Floats
    t: Floats
    p: Floats
    vif: Floats
    sigma: float
    n_samples: int
    n_dropped: int | None
    n_nonzero: int
    n_clusters: list[int]
    df_model: int
    df_resid: int
    df_inference: int
    r2: float
    r2_adj: float
    r2_within: float
    f: float
    f_p: float
    log_likelihood: float
    aic: float
    bic: float
    first_stage: dict[str, Wald]
    sargan: Sargan | None
    convention: str
    baselines: list[str]
    notes: list[str]
    folded: InitVar[list[tuple[str, int, int, int]]]
    source: InitVar[tuple[_core.Regressor, int | str | None]]
    is_brief: InitVar[bool]
    is_weighted: InitVar[bool]
    kind: InitVar[str]
    method: InitVar[str]

    def __post_init__(
        self, folded: Any, source: Any, is_brief: bool, is_weighted: bool, kind: str, method: str
    ) -> None:
        own = vars(self)
        method = f"Weighted {method}" if is_weighted else method[0].upper() + method[1:]
        own.update(_folded=folded, _source=source, _method=method, _kind=kind)
        own["first_stage"] = {name: Wald(*test) for name, test in own["first_stage"]}
        own["sargan"] = self.sargan and Sargan(*self.sargan)
        if is_brief:
            own["_printed"] = copy(self)
            for name in _OF_FOLDED_LEVELS:
                del own[name]

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_FOLDED_LEVELS:
            raise AttributeError(f"'Summary' object has no attribute {name!r}")
        core, target = vars(self)["_source"]
        whole = _core.summary(core, target, True)
        vars(self).update({field: whole[field] for field in _OF_FOLDED_LEVELS})
        return whole[name]

    @cached_property
    def cov(self) -> Floats:
        """The covariance of the coefficients, in the order of `names`."""
        core, target = vars(self)["_source"]
        if not self.convention:
            return np.broadcast_to(np.nan, (len(self.names),) * 2)
        matrix: Floats = _core.coef_covariance(core, target)
        return matrix

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return a lower and an upper bound for each coefficient."""
        margin = _core.critical_t(level, self.df_inference) * self.std_err
        return np.column_stack([self.coef - margin, self.coef + margin])

    def estimate(self, weights: Mapping[str, float], level: float = 0.95) -> Estimate:
        """Return the sum of some coefficients, each times its weight: ``{"a": 1, "b": -1}``.

        It is NaN only if the data can't tell that sum, whatever they can't tell of its parts.
        """
        core, target = vars(self)["_source"]
        coef, std_err, t, p = _core.estimate(core, _pairs(weights, "estimate"), target)
        margin = _core.critical_t(level, self.df_inference) * std_err
        return Estimate(coef, std_err, t, p, coef - margin, coef + margin)

    def test(self, *names: Any, value: float | Sequence[float] = 0) -> Wald:
        """Test that these all equal `value`, or that each equals its own among several values.

        Each is a coefficient's name, a term's name for all its coefficients, or a dict of weights
        as `estimate` takes.
        """
        core, target = vars(self)["_source"]
        listed = (n for own in names for n in (own if isinstance(own, (list, tuple)) else [own]))
        subjects = [_pairs(n, "test") if hasattr(n, "items") else self._name(n) for n in listed]
        values: Any = [value] * len(subjects) if np.ndim(value) == 0 else value
        if len(values) != len(subjects) or not all(isinstance(own, Real) for own in values):
            raise InputTypeError(
                f"value must be a number, or one for each of the {len(subjects)} hypotheses, "
                f"got {value!r:.60}"
            )
        return Wald(*_core.test(core, list(zip(subjects, values, strict=True)), target))

    def anova(self) -> Any:
        """Return a pandas frame with each term's `f`, `df` and `p`: type II, as car's `Anova`.

        A term is tested after all the others, but for the interactions that contain it.
        """
        import pandas as pd

        tests = _core.anova(*vars(self)["_source"])
        index = [name for name, *_ in tests]
        return pd.DataFrame([test[1:] for test in tests], index, ["f", "df", "p"])

    def to_frame(self, level: float = 0.95) -> Any:
        """Return the table as a pandas frame, indexed by name, with intervals at this level."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in ("coef", "std_err", "t", "p")}
        lower, upper = self.conf_int(level).T
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index=self.names)

    def to_dict(self) -> dict[str, Any]:
        """Return every field as plain Python values."""
        names = [field.name for field in fields(self)] + ["cov"] * bool(self.convention)
        values = ((name, getattr(self, name)) for name in names)
        return {name: v.tolist() if isinstance(v, np.ndarray) else copy(v) for name, v in values}

    def _brief(self) -> "Summary":
        """Return the same without what a printed table doesn't wait for."""
        brief: Summary = vars(self).get("_printed", self)
        return brief

    def _name(self, given: Any) -> str:
        """Return a term's own name, if it was given as a formula has it: with ``C(x, ref=…)``."""
        name = str(given)
        if "C(" not in name or name in self.names or any(own.name == name for own in self._terms):
            return name
        return _CATEGORY_CALL.sub(lambda call: call[1] or call[2], name)

    @cached_property
    def _terms(self) -> list[Term]:
        return list(map(Term._make, _core.outline(*vars(self)["_source"])))

    def __repr__(self) -> str:
        return text(_report(self._brief()))

    def _repr_html_(self) -> str:
        return markup(_report(self._brief()))


def _pairs(weights: Any, method: str) -> list[tuple[str, float]]:
    pairs = list(weights.items()) if hasattr(weights, "items") else None
    if pairs is None or not all(isinstance(weight, Real) for _, weight in pairs):
        raise InputTypeError(
            f"{method} takes a dict of coefficients' names and their weights as numbers, such as "
            f'{{"a": 1, "b": -1}}, got {weights!r:.60}'
        )
    return [(str(name), float(weight)) for name, weight in pairs]


def _report(s: Summary) -> Report:
    return Report(_title(s), _HEADINGS, _rows(s), _footer(s))


def _rows(s: Summary) -> list[tuple[str, ...]]:
    """Return each line's cells. A folded category has only the first."""
    bounds = s.conf_int()
    rows = []
    done = 0

    def line(j: int) -> tuple[str, ...]:
        before = map(format_number, (s.coef[j], s.std_err[j], s.t[j]), (6, 4, 3))
        return (
            s.names[j],
            *before,
            format_p_value(s.p[j], 2),
            *(format_number(b, 4) for b in bounds[j]),
        )

    for name, levels, start, end in vars(s)["_folded"]:
        rows += [*map(line, range(done, start)), (f"{name} ({levels:,} levels)",)]
        done = end
    return [*rows, *map(line, range(done, len(s.names)))]


def _title(s: Summary) -> str:
    dropped = f" ({s.n_dropped:,} dropped for missing values)" if s.n_dropped else ""
    return f"{vars(s)['_method']} of {s.target} on {s.n_samples:,} rows{dropped}"


def _footer(s: Summary) -> list[str]:
    sigma, r2, adjusted, f = (format_number(value, 4) for value in (s.sigma, s.r2, s.r2_adj, s.f))
    likelihood, aic, bic = (format_number(value, 6) for value in (s.log_likelihood, s.aic, s.bic))
    p = format_p_value(s.f_p, 4)
    within = "" if np.isnan(s.r2_within) else f", within {format_number(s.r2_within, 4)}"
    lines = [
        f"Errors: {s.convention}",
        f"Residual standard error {sigma} on {s.df_resid:,} degrees of freedom",
        f"R-squared {r2}, adjusted {adjusted}{within}",
        f"F {f} on {s.df_model:,} and {s.df_inference:,} degrees of freedom, p {p}",
        f"Log-likelihood {likelihood}, AIC {aic}, BIC {bic}",
    ]
    if s.sargan:
        lines[-1:] = _of_instruments(s.first_stage, s.sargan)
    if s.convention != "classical" and np.isnan(s.f):
        del lines[3]
    if not vars(s)["_method"].lower().endswith("squares fit"):
        scale = "" if np.isnan(s.sigma) else f", robust scale {sigma}"
        lines = [lines[0], f"R-squared {r2}{scale}, on {s.df_resid:,} degrees of freedom"]
    if not s.convention:
        lines = [f"R-squared {r2}, with {s.n_nonzero:,} nonzero coefficients"]
    return [*lines, *[f"Baseline levels: {', '.join(s.baselines)}"] * bool(s.baselines), *s.notes]


def _of_instruments(first_stage: dict[str, Wald], sargan: Sargan) -> list[str]:
    lines = [
        f"First stage of {name}: F {format_number(f, 4)} on {df[0]:,} and {df[1]:,} degrees of "
        f"freedom, p {format_p_value(p, 4)}"
        for name, (f, df, p) in first_stage.items()
    ]
    if sargan.df:
        lines.append(
            f"Sargan {format_number(sargan.statistic, 4)} on {sargan.df:,} degrees of freedom, "
            f"p {format_p_value(sargan.p, 4)}"
        )
    return lines
