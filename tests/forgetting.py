"""Rows that drift, each way of forgetting them, and the same fits in NumPy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl

from gradfit import Regressor


def drifting(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    g = rng.integers(3, size=rows)
    hours = rng.integers(0, 60, size=rows).cumsum().astype("m8[h]")
    columns = {"a": a, "b": b + 50, "g": np.array(list("pqr"))[g]}
    columns["y"] = a * np.linspace(1, 3, rows) - b + g + noise
    columns["w"] = rng.uniform(0.2, 5, rows)
    return pd.DataFrame(columns | {"day": np.datetime64("2020-01-01", "us") + hours})


def decays(frame, halflife):
    if isinstance(halflife, str):
        return 0.5 ** ((frame.day.max() - frame.day) / pd.Timedelta(halflife)).to_numpy()
    return 0.5 ** (np.arange(len(frame))[::-1] / halflife)


def design(frame, levels="qr"):
    return np.column_stack([np.ones(len(frame)), frame.a, frame.b, *(frame.g == g for g in levels)])


def by_numpy(X, y, d, s=1.0):
    """The coefficients, their errors, sigma and the degrees of freedom."""
    root = np.sqrt(d * np.asarray(s))
    inverse = np.linalg.pinv(X * root[:, None], 1e-15)
    coef = inverse @ (root * np.asarray(y))
    typical = (d @ d) / d.sum()
    leverage = np.sum(X * root[:, None] * inverse.T, axis=1)
    df = d @ (1 - leverage) / typical
    variance = np.sum((root * (y - X @ coef)) ** 2) / df / typical if df >= 0.5 else np.nan
    return coef, np.sqrt(variance * (inverse**2 @ d)), np.sqrt(variance), df


def variances(X, new, d, s=1.0):
    """Of the predictions at the new rows, for a sigma of 1."""
    inverse = np.linalg.pinv(X * np.sqrt(d * np.asarray(s))[:, None], 1e-15)
    return (new @ inverse) ** 2 @ d


def line(model):
    return np.r_[model.intercept_, model.coef_]


def parts(frame, cuts):
    return [frame[a:b] for a, b in zip([0, *cuts], [*cuts, len(frame)], strict=True)]


def learned(way, frame, halflife, *, weight="w", columns=("a", "b", "g", "y"), **settings):
    on = "day" if isinstance(halflife, str) else None
    frame = frame[[*columns, *filter(None, [weight, on])]]
    model = Regressor(halflife=halflife, **settings)
    y = None if "formula" in settings else "y"
    batches = parts(frame, [1, 2, 2, *range(9, len(frame), 37)])
    if way == "fit":
        return model.fit(frame, y, weight, on=on)
    if way == "lazy":
        return model.fit(iter(batches), y, weight, on=on)
    if way == "polars":
        return model.partial_fit(pl.LazyFrame(frame), y, weight, on=on)
    for batch in batches:
        model = pickle.loads(pickle.dumps(model)) if way == "saved" else model
        model.partial_fit(batch, y, weight, on=on)
    return model
