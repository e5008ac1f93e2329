"""Answers that owe nothing to gradfit: small known cases, published data and exact arithmetic."""

import decimal
import os
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

HOURS = np.array([9.0, 15, 25, 14, 10, 18])
SCORES = np.array([39.0, 56, 93, 61, 50, 75])
R = np.arange(12.0)
U = np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8])
G = np.array([0.0, 1, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0])

TARGETS = {
    "auto_mpg": "mpg",
    "bike_day": "cnt",
    "concrete": "compressive_strength",
    "gasoline_nir": "octane",
    "king_county": "price",
    "mauna_loa_co2": "co2",
    "prostate": "lpsa",
    "stackloss": "stack.loss",
    "wine_quality_red": "quality",
}

# Correct digits of the exact solution once the inputs are rounded to float64.
NIST_SETS = {
    "Norris": 14.1,
    "Pontius": 13.5,
    "NoInt1": 14.7,
    "NoInt2": 15.0,
    "Filip": 7.6,
    "Longley": 14.6,
    "Wampler1": 15.0,
    "Wampler2": 13.2,
    "Wampler3": 15.0,
    "Wampler4": 15.0,
    "Wampler5": 15.0,
}


def data_path(name):
    if not os.environ.get("GRADFIT_DATA"):
        pytest.skip("GRADFIT_DATA does not point to the reference data")
    return Path(os.environ["GRADFIT_DATA"], name)


def table(name):
    """A real table as (X, y), without its row labels and text."""
    separator = ";" if name == "wine_quality_red" else ","
    frame = pd.read_csv(data_path(f"tables/{name}.csv"), sep=separator).select_dtypes("number")
    y = frame.pop(TARGETS[name])
    return frame.drop(columns=["rownames", "id", "instant"], errors="ignore"), y


def nist(name):
    """A NIST StRD set. `coef` and `std_err` start with the intercept, where there is one."""
    lines = data_path(f"nist/{name}.dat").read_text().splitlines()
    certified = [line.split() for line in lines[30:59] if line.strip()]
    coef, std_err = np.array([row[1:] for row in certified if row[0][0] == "B"], dtype=float).T
    rows = np.loadtxt(lines[60:])
    X, fit_intercept = rows[:, 1:], certified[0][0] == "B0"
    if X.shape[1] == 1:
        X = np.column_stack([X[:, 0] ** k for k in range(1, len(coef) - fit_intercept + 1)])
    return SimpleNamespace(
        X=X,
        y=rows[:, 0],
        fit_intercept=fit_intercept,
        coef=coef,
        std_err=std_err,
        sigma=next(float(row[2]) for row in certified if row[:2] == ["Standard", "Deviation"]),
        r2=next(float(row[1]) for row in certified if row[0] == "R-Squared"),
    )


def digits(got, expected):
    """Correct digits of the worst entry, up to 15; the error is absolute where 0 is expected."""
    got, expected = np.asarray(got, dtype=float), np.asarray(expected, dtype=float)
    error = np.abs(got - expected) / np.where(expected == 0, 1, np.abs(expected))
    return float(-np.log10(np.maximum(error.max(), 1e-15)))


def exact_fit(X, y, weights=None, fit_intercept=True):
    """The least-squares (coef, intercept), of least norm where columns are exactly dependent.

    The cross-products are exact integers. They are solved at 150 digits and not in fractions,
    which would take a minute for 130 columns.
    """
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    table = np.column_stack([X, y])
    p = X.size // len(X)
    weights = 1 if weights is None else _as_integers(np.asarray(weights, dtype=float))[0]
    columns, exponents = zip(*map(_as_integers, table.T), strict=True)
    columns = np.array(columns)
    weighted = columns * weights
    total = (np.ones(len(X), dtype=object) * weights).sum()
    sums = weighted.sum(axis=1) * int(fit_intercept)
    products = np.zeros((p, len(columns)), dtype=object)
    for j in range(p):
        products[j, j:] = columns[j:] @ weighted[j] * total - sums[j:] * sums[j]

    # Dependent columns get a vanishing ridge, whose limit is the solution of least norm.
    for precision, ridge in [(150, 0), (1500, Decimal("1e-700"))]:
        with decimal.localcontext(decimal.Context(prec=precision)):
            units = np.array([Decimal(2) ** exponent for exponent in exponents])
            system = products * np.outer(units[:p], units)
            system[range(p), range(p)] += ridge
            coef = _solve_upper_triangle(system, Decimal(10) ** (50 - precision))
            if coef is not None:
                means = sums * units / total
                intercept = means[p:] - means[:p] @ coef
                coef, intercept = coef.T.astype(float), intercept.astype(float)
                return (coef, intercept) if y.ndim == 2 else (coef[0], float(intercept[0]))
    raise ArithmeticError("the columns' magnitudes are beyond the reference's precision")


def _as_integers(values):
    """Python integers and one exponent, such that values = integers * 2**exponent."""
    fractions, exponents = np.frexp(values)
    lowest = int(exponents.min())
    integers = (fractions * 2**53).astype(np.int64).astype(object)
    return integers << (exponents - lowest).astype(object), lowest - 53


def _solve_upper_triangle(system, negligible):
    """Solve a symmetric [A | B] by elimination, or give None where A is singular."""
    p = len(system)
    floors = system.diagonal() * negligible
    for j in range(p):
        if system[j, j] <= floors[j]:
            return None
        for i in range(j + 1, p):
            system[i, i:] -= system[j, i] / system[j, j] * system[j, i:]
    solution = system[:, p:]
    for j in reversed(range(p)):
        solution[j] = (solution[j] - system[j, j + 1 : p] @ solution[j + 1 :]) / system[j, j]
    return solution
