"""Seeded panels, and the two fits that are timed on them: gradfit's and fereg's."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import fereg
import numpy as np
import pandas as pd

from gradfit import Regressor

from .data import problem
from .work import Case, quietly

YEARS = 10


def panel(columns: int, **ids: np.ndarray) -> pd.DataFrame:
    """Numbers x0, x1, …, the ids, and a y in which each id has an effect."""
    X, y = problem(len(next(iter(ids.values()))), columns)
    effects = sum(np.sin(codes) for codes in ids.values())
    return pd.DataFrame(X).add_prefix("x").assign(**ids, y=y + effects)


def at_random(rows: int, columns: int, **levels: int) -> pd.DataFrame:
    rng = np.random.default_rng(2)
    return panel(columns, **{name: rng.integers(own, size=rows) for name, own in levels.items()})


def trade(countries: int, years: int) -> pd.DataFrame:
    """Each country sells to every other in each year."""
    seller, buyer, year = np.indices((countries, countries, years)).reshape(3, -1)
    frame = panel(
        2,
        pair=seller * countries + buyer,
        seller_year=seller * years + year,
        buyer_year=buyer * years + year,
    )
    return frame[seller != buyer].reset_index(drop=True)


def printed_slopes(model: Regressor, numbers: Sequence[str]) -> np.ndarray:
    """Prints the summary. The `numbers` are the model's first columns."""
    summary = model.summary()
    str(summary)
    # Reading `std_err` would work out the levels' errors too, which fereg doesn't give.
    printed = vars(summary).get("_printed", summary)
    slopes = slice(1, 1 + len(numbers))
    return np.append(printed.coef[slopes], printed.std_err[slopes])


def slopes_by_fereg(
    formula: str, frame: pd.DataFrame, options: dict[str, Any], numbers: list[str]
) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*singleton")
        fit = fereg.feols(formula, frame, **options)
    return np.append(fit.coef()[numbers], fit.se()[numbers])


def against_fereg(
    work: str,
    frame: pd.DataFrame,
    effects: Sequence[str],
    groups: str | None = None,
    tolerance: float = 1e-7,
    as_categorical: bool = False,
) -> Case:
    """A fit of y and its printed summary. The answers are the slopes and their errors.

    Both get one formula, unless gradfit gets the effects `as_categorical`. It then also gives an
    error for each level of a small one.
    """
    numbers = [name for name in frame if name not in (*effects, "y", groups)]
    frame = frame[list(dict.fromkeys([*numbers, *effects, "y", *filter(None, [groups])]))]
    formula = f"y ~ {'+'.join(numbers)}" + f" | {'+'.join(effects)}" * bool(effects)
    model = Regressor(formula, cov="cluster" if groups else "classical")
    y = None
    if as_categorical:
        model, y = Regressor(categorical=list(effects), cov=model.cov), "y"
    options = {"vcov": {"CRV1": groups}} if groups else {"vcov": "iid", "fixef_rm": "none"}
    return Case(
        work + ", as `categorical`" * as_categorical,
        lambda: printed_slopes(quietly(partial(model.fit, frame, y, groups=groups)), numbers),
        "fereg",
        partial(slopes_by_fereg, formula, frame, options, numbers),
        tolerance,
    )
