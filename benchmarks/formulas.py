"""Formulas: a fit beside fereg's, its memory, and what a formula adds to a fit and to a record."""

import warnings
from collections.abc import Iterator

import fereg
import numpy as np
import pandas as pd

from gradfit import Regressor

from .bench import Bench
from .memory import peak_during
from .panels import at_random
from .report import SPEED, Report, count, duration, megabytes
from .timing import best_time, in_fresh_process
from .work import Case, quietly, report

ROWS = 1_000_000
FORMULA = "log(y) ~ x1*x2 + x1:g10 + poly(x3, 3) + bs(x4, df=6) | g10:g50"
# fereg's `poly` is orthogonal unless it is told otherwise, and it crosses effects with ^.
FEREGS = "log(y) ~ x1*x2 + x1:g10 + poly(x3, 3, raw=True) + bs(x4, df=6) | g10^g50"
SLOPES = ["x1", "x2", "x1:x2"]


def survey(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    numbers = {f"x{j}": rng.normal(size=rows) for j in range(1, 5)}
    codes = {f"g{levels}": rng.integers(levels, size=rows) for levels in (10, 50)}
    signal = numbers["x1"] * (numbers["x2"] + codes["g10"] / 10 + 1) + np.sin(numbers["x4"])
    y = np.exp((signal + numbers["x2"] + np.cos(codes["g50"]) + rng.normal(size=rows)) / 4)
    categories = {name: pd.Categorical(own) for name, own in codes.items()}
    return pd.DataFrame(numbers | categories | {"y": y})


def terms(bench: Bench) -> Iterator[Case]:
    frame = survey(max(bench.rows(ROWS), 20_000))

    def ours() -> np.ndarray:
        summary = Regressor(FORMULA).fit(frame).summary()
        str(summary)
        return summary.coef[[summary.names.index(name) for name in SLOPES]]

    def theirs() -> np.ndarray:
        return np.asarray(quietly(lambda: fereg.feols(FEREGS, frame)).coef()[SLOPES])

    work = f"products, powers, a spline and crossed effects, {count(len(frame))} rows"
    yield Case(work, ours, "fereg", theirs)


def market(rows: int, **levels: int) -> pd.DataFrame:
    """Of its numbers, x10 and x11 are endogenous, and x12 to x15 are their instruments."""
    frame = at_random(rows, 16, **levels)
    rng = np.random.default_rng(4)
    shock = rng.normal(size=rows)
    return frame.assign(
        x10=frame.x10 + frame.x12 + frame.x13 / 2 + shock,
        x11=frame.x11 + frame.x14 - frame.x15 / 2 - shock,
        y=frame.y + shock,
    )


def instrumented(work: str, frame: pd.DataFrame, effects: str) -> Case:
    controls = "+".join(f"x{j}" for j in range(10))
    stage = "x10+x11 ~ x12+x13+x14+x15"
    slopes = [f"x{j}" for j in range(12)]

    def ours() -> np.ndarray:
        model = Regressor(f"y ~ {controls} + [{stage}]{effects}", cov="cluster")
        summary = model.fit(frame, groups="firm").summary()
        str(summary)
        return summary.to_frame().loc[slopes, ["coef", "std_err"]].to_numpy()

    def theirs() -> np.ndarray:
        formula = f"y ~ {controls}{effects} | {stage}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*singleton")
            fit = quietly(lambda: fereg.feols(formula, frame, vcov={"CRV1": "firm"}))
        return np.column_stack([fit.coef()[slopes], fit.se()[slopes]])

    return Case(work, ours, "fereg", theirs)


def instruments(bench: Bench) -> Iterator[Case]:
    rows = max(bench.rows(ROWS), 20_000)
    work = f"{count(rows)} × 10, with 2 endogenous columns and 4 instruments, clustered"
    yield instrumented(work, market(rows, firm=rows // 1000), "")
    work = f"the same, with {count(rows // 10)} and {count(rows // 1000)} effects"
    yield instrumented(work, market(rows, worker=rows // 10, firm=rows // 1000), " | worker + firm")


def bare_columns(bench: Bench) -> Iterator[Case]:
    for rows in (bench.rows(ROWS), 1000):
        frame = at_random(rows, 10, g=50).astype({"g": "category"})
        formula = Regressor(f"y ~ {' + '.join(frame.columns[:-1])}")
        yield Case(
            f"bare columns, {count(rows)} × 10 and a category",
            lambda frame=frame, formula=formula: formula.fit(frame).coef_,
            "no formula",
            lambda frame=frame: Regressor().fit(frame, "y").coef_,
        )


def extra_peak(rows: int) -> tuple[int, int]:
    """The bytes that a fit adds at its peak, and the bytes of its frame."""
    Regressor(FORMULA).fit(survey(20_000))
    frame = survey(rows)
    return peak_during(lambda: Regressor(FORMULA).fit(frame)), frame.memory_usage().sum()


def run(bench: Bench) -> Report:
    cases = report(bench, "formulas", [terms, instruments, bare_columns])
    extra, size = in_fresh_process(extra_peak, max(bench.rows(ROWS), 20_000))
    frame = survey(20_000)
    model = Regressor(FORMULA).fit(frame)
    record = frame.to_dict("records")[0]
    seconds = best_time(lambda: model.predict(record), 0.2).seconds
    line = (
        f"{megabytes(extra)} of extra memory, for a frame of {megabytes(size)}. One record takes "
        f"{duration(seconds)}"
    )
    return Report(f"{cases.printed}\n\n{line}", cases.regions | {(SPEED, "formula-costs"): line})
