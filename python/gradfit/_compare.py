"""Sets several fits side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradfit._errors import InputTypeError
from gradfit._printing import format_in_full
from gradfit._regressor import Regressor
from gradfit._summary import Summary

_DIGITS = 4


def summaries_of(models: tuple[Any, ...], what: str) -> dict[str, Summary]:
    """Return a summary for each model and target, under its number or its key in a dict."""
    given = models[0] if len(models) == 1 and isinstance(models[0], (Mapping, list)) else models
    if not isinstance(given, Mapping):
        given = {f"({number})": model for number, model in enumerate(given, 1)}
    others = [type(own).__name__ for own in given.values() if not _is_model(own)]
    if others or not given:
        raise InputTypeError(
            f"{what} takes fitted models or their summaries, or one dict of them by name; "
            f"got {', '.join(others) or 'none'}"
        )
    summaries = {}
    for label, model in given.items():
        if isinstance(model, Summary):
            summaries[str(label)] = model
        elif (count := model._answer().targets) == 1:
            summaries[str(label)] = model.summary()
        else:
            summaries |= {f"{label} {own.target}": own for own in map(model.summary, range(count))}
    return summaries


def _is_model(model: Any) -> bool:
    return isinstance(model, (Regressor, Summary))


def compare(*models: Any) -> Any:
    """Return a pandas frame of text, with a column for each model.

    Each estimate has its error beneath it. Then come the effects that each model has, the kind of
    its errors, its rows, R², within R² and any first stage's F.
    A model with effects shows no intercept, which only
    belongs to their first levels. The frame's `to_latex` escapes every name.

    Parameters
    ----------
    *models : Regressor or Summary, or one dict of them
        A dict's keys head the columns. A model with several targets has a column for each.
    """
    import pandas as pd

    from gradfit._comparison import Comparison

    summaries = summaries_of(models, "compare")
    briefs = [summary._brief() for summary in summaries.values()]
    # One spelling for a:b and b:a.
    alike = dict(pair for own in briefs for pair in vars(own)["_source"][0].sorted_names)
    estimates = [_estimates(summary, alike) for summary in briefs]
    rows = [["target", *(summary.target for summary in briefs)]]
    spellings = {key: name for own in estimates[::-1] for key, (name, _, _) in own.items()}
    keys = dict.fromkeys(key for own in estimates for key in own)
    for key in sorted(keys, key=lambda key: spellings[key] != "intercept"):
        _, coefs, errors = zip(*(own.get(key, ("", "", "")) for own in estimates), strict=True)
        rows.append([spellings[key], *coefs])
        if any(errors):
            rows.append(["", *errors])
    effects = [
        {alike.get(term.name, term.name): term.name for term in own._terms if term.is_effect}
        for own in briefs
    ]
    for factors in dict.fromkeys(factors for own in effects for factors in own):
        name = next(own[factors] for own in effects if factors in own)
        rows.append([f"{name} effects", *("yes" if factors in own else "no" for own in effects)])
    rows.append(["errors", *(vars(summary)["_kind"] or "none" for summary in briefs)])
    rows.append(["rows", *(f"{summary.n_samples:,}" for summary in briefs)])
    rows.append(["R²", *(_share(summary.r2) for summary in briefs)])
    if any(effects):
        rows.append(["within R²", *(_share(summary.r2_within) for summary in briefs)])
    for name in dict.fromkeys(name for own in briefs for name in own.first_stage):
        tests = (own.first_stage.get(name) for own in briefs)
        cells = (format_in_full(test.f, _DIGITS) if test else "" for test in tests)
        rows.append([f"first-stage F, {name}", *cells])
    index = pd.Index([row[0] for row in rows])
    return Comparison([row[1:] for row in rows], index, list(summaries))


def _estimates(
    summary: Summary, alike: dict[str, str]
) -> dict[tuple[str, int], tuple[str, str, str]]:
    """Return each name, estimate and error, by its factors and by how many before it have those."""
    in_terms = {j for term in summary._terms for j in term.indexes}
    shown = [j for term in summary._terms if not term.is_effect for j in term.indexes]
    if 0 not in in_terms and not any(term.is_effect for term in summary._terms):
        shown.insert(0, 0)
    cells: dict[tuple[str, int], tuple[str, str, str]] = {}
    for j in shown:
        name = alike.get(summary.names[j], summary.names[j])
        repeats = next(count for count in range(len(shown)) if (name, count) not in cells)
        error = f"({format_in_full(summary.std_err[j], _DIGITS)})" if summary.convention else ""
        cells[name, repeats] = (summary.names[j], format_in_full(summary.coef[j], _DIGITS), error)
    return cells


def _share(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.{_DIGITS}f}"
