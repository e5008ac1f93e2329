"""Panels, and their errors straight from the textbook's formulas."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fitting import COLUMN_LIMIT
from gradfit import Regressor

MANY = COLUMN_LIMIT + 52
KINDS = {
    "HC1": ({"cov": "HC1"}, []),
    "HC3": ({"cov": "HC3"}, []),
    "HAC": ({"cov": "HAC", "lags": 9}, []),
    "one way": ({"cov": "cluster"}, ["worker"]),
    "two ways": ({"cov": "cluster"}, ["worker", "firm"]),
}


def panel(workers=60, firms=12, years=5, seed=0, moves=0.3):
    """Each worker is seen every year, and sometimes at another firm. The noise is uneven."""
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(rng.permutation(workers * years), years)
    rows = len(worker)
    firm = np.where(rng.random(rows) < moves, rng.integers(firms, size=rows), worker % firms)
    x, z = rng.normal(size=rows) + np.sin(worker), rng.normal(size=rows) + np.cos(firm) + year / 3
    noise = rng.normal(size=rows) * (1 + abs(x)) + rng.normal(size=firms)[firm] * x
    y = 2 * x - z + np.sin(3 * worker) + firm / firms + year**2 / 9 + noise
    columns = {"x": x, "worker": worker, "z": z, "firm": firm, "year": year}
    return pd.DataFrame(columns | {"y": y, "w": rng.uniform(0.5, 2, rows)})


def event_study(units, periods):
    """Every other unit is treated, which shows from the third period on."""
    rng = np.random.default_rng(0)
    unit, period = np.divmod(np.arange(units * periods), periods)
    frame = pd.DataFrame({"unit": unit, "period": period, "treated": unit % 2})
    frame["x"] = rng.normal(size=len(frame))
    effect = frame.treated * np.log1p((period - 2).clip(0))
    return frame.assign(y=effect + frame.x + np.sin(unit) + rng.normal(size=len(frame)))


class Textbook(NamedTuple):
    coef: np.ndarray
    bread: np.ndarray
    scores: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray

    @classmethod
    def of(cls, design, y, weights=None):
        design, y = np.asarray(design, float), np.asarray(y, float)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights)
        root = np.sqrt(weights)
        q, r = np.linalg.qr(design * root[:, None])
        inverse = np.linalg.inv(r)
        coef = inverse @ (q.T @ (root * y))
        residuals = y - design @ coef
        scores = design * (weights * residuals)[:, None]
        return cls(coef, inverse @ inverse.T, scores, residuals, (q**2).sum(axis=1))

    def cov(self, kind, *, groups=(), lags=None, parameters=None):
        n, k = len(self.scores), parameters or len(self.coef)
        scores, factor = self.scores, n / (n - k)
        if kind == "HC3":
            scores, factor = scores / (1 - self.leverage)[:, None], 1
        meat = scores.T @ scores
        if kind == "HAC":
            for lag in range(1, lags + 1):
                across = scores[lag:].T @ scores[:-lag]
                meat += (1 - lag / (lags + 1)) * (across + across.T)
        if kind == "cluster":
            totals = [pd.DataFrame(scores).groupby(np.asarray(g)).sum().values for g in groups]
            meat, count = sum(t.T @ t for t in totals), min(map(len, totals))
            if len(groups) == 2:
                cells = pd.DataFrame(scores).groupby(list(map(np.asarray, groups))).sum().values
                meat -= cells.T @ cells
            factor = count / (count - 1) * (n - 1) / (n - k)
        return factor * self.bread @ meat @ self.bread


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def indicators(column):
    codes = pd.factorize(np.asarray(column), sort=True)[0]
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def within(frame, columns, categories, weights=None):
    """The columns less their effects, the effects' rank, and their part of each leverage.

    The first category's means come off exactly, and the others by an eigendecomposition.
    """
    weights = np.ones(len(frame)) if weights is None else np.asarray(weights)
    first = indicators(frame[categories[0]])
    totals = first.T @ weights

    def demeaned(values):
        return values - first @ (first.T @ (values * weights[:, None]) / totals[:, None])

    values, leverage = demeaned(frame[columns].to_numpy(float)), weights / (first @ totals)
    if len(categories) == 1:
        return values, len(totals), leverage
    dummies = sparse.hstack([indicators(frame[name]) for name in categories[1:]], format="csr")
    others = dummies - first @ (first.T @ (dummies * weights[:, None]) / totals[:, None])
    spectrum, vectors = np.linalg.eigh((others.T @ (others * weights[:, None])).toarray())
    basis = others @ (vectors[:, spectrum > 1e-9] / np.sqrt(spectrum[spectrum > 1e-9]))
    values = values - basis @ (basis.T @ (values * weights[:, None]))
    return values, len(totals) + basis.shape[1], leverage + weights * (basis**2).sum(axis=1)


def connected_sets(first, second):
    links = indicators(first).T @ indicators(second)
    return connected_components(sparse.block_array([[None, links], [links.T, None]]))[0]


def fitted(kind, frame, X, y, weights=None, **more):
    settings, groups = kind
    labels = [frame[name].to_numpy() for name in groups] or None
    return Regressor(**settings, **more).fit(X, y, weights, groups=labels)
