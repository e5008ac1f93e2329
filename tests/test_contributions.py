"""`contributions`: each term's part of a prediction, from its training mean."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from checks import raises_naming
from fitting import COLUMN_LIMIT, noisy
from gradfit import RankWarning, Regressor


def table(rows=300, levels=4):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(3, size=rows), "z": rng.uniform(1, 9, rows)})
    frame["g"] = [f"g{k:03}" for k in rng.permutation(rows) % levels]
    frame["h"] = rng.choice([*"abc"], rows)
    y = np.exp(rng.normal(size=rows) + 0.3 * frame.x + (frame.h == "b"))
    return frame, y, rng.uniform(0.5, 2, rows)


def peer_terms(formula, frame, y, weights, new):
    """From formulaic's matrix and NumPy's least squares."""
    matrix = formulaic.model_matrix(formula, frame)
    spec, root = matrix.model_spec, np.sqrt(weights)
    coef = np.linalg.lstsq(matrix.to_numpy() * root[:, None], y * root, rcond=None)[0]
    centred = spec.get_model_matrix(new).to_numpy() - np.average(matrix, axis=0, weights=weights)
    parts = {
        str(term): (centred * coef)[:, at].sum(axis=1) for term, at in spec.term_indices.items()
    }
    return pd.DataFrame(parts).drop(columns="1", errors="ignore")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("levels", [4, 120])
def test_each_column_is_a_term_and_a_category_is_one(levels, fit_intercept, tmp_path):
    frame, y, weights = table(levels=levels)
    model = Regressor(fit_intercept=fit_intercept).fit(frame, y, weights)
    new = frame[:50].assign(x=-frame.x)
    expected = peer_terms(f"{int(fit_intercept)} + x + z + g + h", frame, y, weights, new)
    assert list(model.term_names_) == list(expected)
    assert_allclose(model.contributions(new.iloc[:, ::-1]), expected, atol=1e-9)
    assert_allclose(model.contributions(new.iloc[3].to_dict()), expected[3:4], atol=1e-9)
    model.save(tmp_path / "model", state=False)
    assert_array_equal(
        Regressor.load(tmp_path / "model").contributions(new), model.contributions(new)
    )


@pytest.mark.parametrize(
    "formula",
    ["x*g + log(z)", "x:g + h", "g*h + I(x*z)", "bs(x, df=5) + z:h", "x*z*h - 1", "z + x:g:h"],
)
def test_a_formula_has_a_column_for_each_term(formula):
    frame, y, weights = table()
    model = Regressor(f"log(y) ~ {formula}").fit(frame.assign(y=y), sample_weight=weights)
    expected = peer_terms(formula, frame, np.log(y), weights, frame[:80])
    assert list(model.term_names_) == list(expected)
    assert_allclose(model.contributions(frame[:80]), expected, atol=1e-9)


def test_effects_are_terms_too():
    frame, y, weights = table()
    model = Regressor("~ x | g:h").fit(frame, y, weights)
    cells = frame.assign(cell=frame.g + frame.h)
    assert list(model.term_names_) == ["x", "g:h"]
    expected = peer_terms("x + cell", cells, y, weights, cells)
    assert_allclose(model.contributions(frame), expected, atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{}, {"alpha": 0.2, "l1_ratio": 1}, {"loss": "huber"}, {"alpha": 1, "fit_intercept": False}],
    ids=str,
)
@pytest.mark.parametrize("shape", ["tall", "short", "wide"])
def test_any_fit_knows_its_means_in_a_file_too(settings, shape, tmp_path):
    X, y, weights = noisy(
        *{"tall": (9000, 3), "short": (50, 30), "wide": (80, 3)}[shape], targets=2
    )
    X = np.pad(X + 2, [(0, 0), (0, COLUMN_LIMIT * (shape == "wide"))])
    given = sparse.csr_array(X) if shape == "wide" else X
    model = Regressor(**settings).fit(given, y, weights)
    expected = (X - np.average(X, axis=0, weights=weights))[:, None] * model.coef_
    assert_allclose(model.contributions(given), expected, atol=1e-10)
    for state in (True, False):
        model.save(tmp_path / "model", state)
        assert_allclose(Regressor.load(tmp_path / "model").contributions(X), expected, atol=1e-10)
    assert model.contributions(X[:0]).shape == (0, 2, X.shape[1])


def test_gaps_and_new_levels_follow_the_settings():
    frame = pd.DataFrame({"x": [0, 2, 0, 2], "g": [*"aabb"]})
    model = Regressor().partial_fit(frame, [0, 6, 10, 16])
    new = pd.DataFrame({"x": [np.nan, 3, 3], "g": ["a", None, "new"]})
    with raises_naming("missing", "row 0"):
        model.contributions(new)
    with raises_naming("new", "row 2"):
        model.set_params(missing="drop").contributions(new)
    nan = np.nan
    assert_allclose(
        model.set_params(unseen="nan").contributions(new), [[nan, -5], [6, nan], [6, nan]]
    )
    assert_allclose(model.set_params(unseen="mean").contributions(new)[2], [6, 0])


def test_a_filled_gap_belongs_to_its_column():
    frame = pd.DataFrame({"x": [0, 2, 4, np.nan], "y": [0, 2, 4, 10]})
    model = Regressor(missing="fill").fit(frame, "y")
    assert list(model.term_names_) == ["x"]
    assert_allclose(model.contributions(frame), [[-4], [-2], [0], [6]], atol=1e-12)


def test_nested_and_unlinked_levels_add_up_as_they_are_predicted():
    frame = pd.DataFrame({"town": [*"aabbccdd"], "state": [*"ppppqqqq"], "x": [0, 1] * 4})
    y = np.array([9, 10, 11, 12, 99, 100, 101, 102])
    with pytest.warns(RankWarning):
        model = Regressor(unseen="mean").fit(frame, y)
    parts = model.contributions({"town": ["new", "new", "a"], "state": [*"pqq"], "x": [0] * 3})
    assert_allclose(parts[:2].sum(axis=1) + y.mean(), [10, 100])
    assert_allclose(parts[2], [np.nan, np.nan, -0.5])


def test_long_integers_keep_their_differences():
    x = 17 * 10**17 + np.arange(0, 3000, 3)
    parts = Regressor().fit(x, np.arange(1000)).contributions(x)[:, 0]
    assert_allclose(parts - parts[0], np.arange(1000), atol=1e-9)
