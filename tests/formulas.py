"""A survey with numbers and categories, random formulas on it, and formulaic's fits of those."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

CATEGORIES = ["a", "b", "C(k)"]
NUMBERS = ["x", "z", "log(p)", "I(x ** 2)", "np.sqrt(p)", "I(z > 0)"]


def survey(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.normal(size=rows),
            "p": rng.uniform(1, 9, rows),
            "a": rng.choice(["east", "north", "south"], rows),
            "b": rng.choice(["no", "yes"], rows),
            "k": rng.choice([2, 10, 30], rows),
            "firm": rng.integers(12, size=rows),
            "w": rng.uniform(0.5, 2, rows),
        }
    )
    signal = frame.x * (1 + (frame.a == "north")) + np.log(frame.p) + frame.firm / 6
    return frame.assign(y=np.exp((signal + rng.normal(size=rows)) / 4))


def random_formula(rng):
    """Terms of up to three factors, so that many lack their main effects."""
    factors = [*CATEGORIES, *rng.choice(NUMBERS, 2, replace=False)]
    terms = [term for degree in (1, 1, 2, 3) for term in combinations(factors, degree)]
    chosen = (rng.permutation(terms[i]) for i in rng.choice(len(terms), rng.integers(1, 6)))
    right = " + ".join(":".join(term) for term in chosen)
    return f"{rng.choice(['y', 'log(y)'])} ~ {right}{' - 1' * (rng.random() < 0.3)}"


def matrices(formula, frame):
    """formulaic's y and X, with gradfit's names."""
    from formulaic import model_matrix

    y, X = model_matrix(formula, frame)
    names = [re.sub(r"C\((\w+)\)", r"\1", name).replace("[T.", "[") for name in X.columns]
    names = ["intercept" if name == "Intercept" else name for name in names]
    return np.asarray(y)[:, 0], pd.DataFrame(np.asarray(X, float), columns=names)


def coefficients(model):
    return pd.Series(model.coef_, model.coef_names_)


def assert_same_model(model, expected, frame, tolerance=1e-9):
    assert list(model.coef_names_) == list(expected.coef_names_)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(model.predict(frame), expected.predict(frame), atol=tolerance)
