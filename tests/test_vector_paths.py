"""Every vector path that this machine can run keeps the accuracy promise."""

import pickle

import numpy as np
import pytest

from checks import assert_exact
from gradfit import _core
from problems import columns, planted

# Every remainder of a vector or a register tile, then the matrix product.
WIDTHS = [*range(1, 27), 31, 32, 33, 47, 48, 49, 64, 65, 100, 127, 140]

FIT_ALL = """
    import pathlib, pickle
    import gradfit

    file = pathlib.Path("work.pickle")
    results = []
    for X, y, weights in pickle.loads(file.read_bytes()):
        model = gradfit.Regressor().fit(X, y, weights)
        results.append((model, model.predict(X)))
    file.write_bytes(pickle.dumps(results))
    print(gradfit._core.simd_path())
"""


@pytest.fixture(scope="module")
def cases():
    """((X, y, weights), answer) for the float64 gather, the residual pass and two words."""
    rng, cases = np.random.default_rng(0), []
    for p in WIDTHS:
        half = max(2**17 // ((p + 2) ** 2 + 32), 2 * p) + 3
        for condition, weak, order in [
            (1, None, "C"),
            (1, None, "F"),
            (1e4, 1, "C"),
            (1e8, None, "F"),
        ]:
            X, y, answer = planted(rng, columns(rng, half, p, condition, weak) + 10)
            # Weights that depend on the row alone are equal within each planted pair.
            weights = 1 + X[:, 0] % 1 if rng.random() < 0.5 else None
            cases.append(((np.asarray(X, order=order), y, weights), answer))
    return cases


@pytest.mark.parametrize("path", _core.simd_paths())
def test_each_path_fits_and_predicts_every_width(run_python, tmp_path, cases, path):
    file = tmp_path / "work.pickle"
    file.write_bytes(pickle.dumps([data for data, _ in cases]))
    assert run_python(FIT_ALL, GRADFIT_SIMD=path) == path
    results = pickle.loads(file.read_bytes())
    for ((X, y, weights), answer), (model, predictions) in zip(cases, results, strict=True):
        assert_exact(model, X, y, weights, answer=answer)
        assert np.abs(predictions - X @ model.coef_ - model.intercept_).max() < 1e-10


def test_the_portable_path_is_always_offered():
    assert "portable" in _core.simd_paths()
    assert _core.simd_path() in _core.simd_paths()
