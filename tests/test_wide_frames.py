"""A short frame's runs of like columns are read as blocks, with the meaning that each has alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fitting import COLUMN_LIMIT
from gradfit import Regressor

ROWS = 300
RUN = 20


def mixed_columns():
    rng = np.random.default_rng(0)
    runs = {
        "double": rng.normal(size=(RUN, ROWS)),
        "single": rng.normal(size=(RUN, ROWS)).astype(np.float32),
        "count": rng.integers(4, size=(2 * RUN, ROWS)),
        "flag": rng.random((RUN, ROWS)) < 0.5,
        "last": rng.normal(size=(RUN, ROWS)),
    }
    return {f"{name}{j}": column for name, run in runs.items() for j, column in enumerate(run)}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_runs_of_several_dtypes_round_a_target_and_a_category_give_least_squares(make):
    columns = mixed_columns()
    model = Regressor(categorical=["count18"]).fit(make(columns), "double2")
    frame = pd.DataFrame(columns)
    design = pd.get_dummies(frame.drop(columns="double2"), columns=["count18"]).to_numpy(float)
    expected = design @ np.linalg.lstsq(design, frame.double2, rcond=None)[0]
    assert_allclose(model.predict(make(columns)), expected, atol=1e-10)
    assert_allclose(model.predict(make(dict(reversed(columns.items())))), expected, atol=1e-10)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_too_wide_for_a_state_gives_the_ridge_of_its_dual(make):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(12, COLUMN_LIMIT + 1))
    y = rng.normal(size=12)
    frame = make({f"x{j}": column for j, column in enumerate(X.T)})
    model = Regressor(alpha=1.0, fit_intercept=False).fit(frame, y)
    assert_allclose(model.coef_, X.T @ np.linalg.solve(X @ X.T + 12 * np.eye(12), y), atol=1e-11)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_null_among_long_integers_rounds_none_of_them(make):
    small = np.random.default_rng(1).integers(100, size=(RUN, ROWS))
    columns = {f"x{j}": (2**60 + column).tolist() for j, column in enumerate(small)}
    columns["x3"][5] = None
    model = Regressor(missing="drop").fit(make(columns), np.arange(RUN) @ small)
    assert_allclose(model.coef_, np.arange(RUN), atol=1e-9)
    assert model.n_samples_seen_ == ROWS - 1
