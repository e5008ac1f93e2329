"""Every pair in docs/compatibility.md reaches the optimum, or is refused as the page says."""

import itertools
import re
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fitting import COLUMN_LIMIT, noisy, optimality_gap
from gradfit import Regressor

PAGE = (Path(__file__).parents[1] / "docs" / "compatibility.md").read_text(encoding="utf-8")
HEADER, _, *ROWS = (
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in PAGE.splitlines()
    if line.startswith("|")
)
CELLS = {
    (row[0], column): cell
    for row in ROWS
    for column, cell in zip(HEADER[1:], row[1:], strict=True)
    if cell
}
# What each numbered reason's error must mention.
REASONS = {
    "no (1)": "sgd|huber",
    "no (2)": "sgd",
    "no (3)": "2,?048",
    "no (4)": "penal|positive|constrain|huber|robust",
    "no (5)": "Dask.*compute|collect it",
}
METHODS = {"partial_fit", "merge", "summary", "predict_interval", "iter_steps", "save"}
INPUTS = {"weights", "several targets", "categories", "sparse X", "wide X", "lazy X", "Dask"}


def settings_in(*labels):
    return [eval(f"dict({label})") for label in labels if label not in METHODS | INPUTS]


def try_together(pair, path):
    settings = {"random_state": 0}
    for more in settings_in(*pair):
        settings |= more
    X, y, weights = noisy(60, 3, targets=2 if "several targets" in pair else None)
    weights = weights if "weights" in pair else None
    if "categories" in pair:
        X[:, 0] = X[:, 0] > 1
    if "wide X" in pair:  # Empty columns change the route to the answer, and not the answer.
        X = np.pad(X, [(0, 0), (0, COLUMN_LIMIT)])

    def as_frame(rows):
        frame = pd.DataFrame(rows).add_prefix("x")
        return frame.assign(x0=np.where(frame.x0, "b", "a")) if "categories" in pair else frame

    def as_input(rows):
        if "lazy X" in pair:
            return iter([as_frame(rows)])
        if "categories" in pair:
            return dd.from_pandas(as_frame(rows), 3) if "Dask" in pair else as_frame(rows)
        rows = sparse.csr_array(rows) if "sparse X" in pair else rows
        return da.from_array(rows, chunks=(20, -1), asarray=False) if "Dask" in pair else rows

    def data(part=slice(None)):
        rows, targets = X[part], y[part].copy()
        kept = None if weights is None else weights[part]
        if settings.get("missing") == "drop":
            rows, targets = np.vstack([rows, rows[:1]]), np.insert(targets, len(targets), np.nan, 0)
            kept = None if kept is None else np.append(kept, 1)
        if "lazy X" not in pair:
            return as_input(rows), targets, kept
        named = pd.DataFrame(targets).add_prefix("y")
        frame = as_frame(rows).join(named if kept is None else named.assign(w=kept))
        names = list(named) if targets.ndim == 2 else "y0"
        return iter([frame[:15], frame[15:]]), names, None if kept is None else "w"

    model, sgd = Regressor(**settings), settings.get("solver") == "sgd"
    if "partial_fit" in pair:
        for _ in range(300 if sgd else 1):
            model.partial_fit(*data(slice(40))).partial_fit(*data(slice(40, None)))
    elif "merge" in pair:
        model = model.fit(*data(slice(40))).merge(Regressor(**settings).fit(*data(slice(40, None))))
    else:
        model.fit(*data())

    target = 1 if "several targets" in pair else None
    if "summary" in pair:
        has_errors = not settings.keys() & {"alpha", "positive", "loss"}
        assert set(model.summary(target).std_err > 0) == {has_errors}
    if "predict_interval" in pair:
        bounds = model.predict_interval(as_input(X), sample_weight=weights, target=target)
        assert (np.diff(np.asarray(bounds)) > 0).all()
    if "iter_steps" in pair:
        *_, last = model.iter_steps(*data())
        assert_allclose(last.coef, model.coef_, atol=1e-8)
    if "save" in pair:
        model.save(path)
        model = Regressor.load(path)

    predicted = model.predict(as_frame(X) if "lazy X" in pair else as_input(X))
    if "x0[a]" in model.coef_names_:
        X = np.c_[1 - X[:, 0], X]
    if settings.get("alpha") == "cv":
        model.set_params(**model.best_params_)
    if model.standardize is True and model.alpha:  # The same penalty, in the columns' own units.
        scales = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
        scales[: 2 * ("categories" in pair)] = 1
        model.set_params(alpha=model.alpha * scales ** (2 - model.l1_ratio))
    stays_noisy = sgd and ("partial_fit" in pair or "learning_rate" in settings)
    assert optimality_gap(model, X, y, weights) < (0.1 if stays_noisy else 1e-3 if sgd else 1e-7)
    assert_allclose(predicted, X @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("pair", CELLS, ids=" & ".join)
def test_each_cell_of_the_table_is_true(pair, tmp_path):
    if CELLS[pair] == "yes":
        try_together(pair, tmp_path / "model")
    else:
        with pytest.raises(ValueError, match=f"(?i){REASONS[CELLS[pair]]}"):
            try_together(pair, tmp_path / "model")


def other_pairs():
    """Pairs of rows that have no cell, unless both give a value to one setting."""
    for pair in itertools.combinations([row[0] for row in ROWS], 2):
        names = [name for settings in settings_in(*pair) for name in settings]
        if (
            pair not in CELLS
            and not set(pair) <= set(HEADER) | {"categories"}
            and len(names) == len(set(names))
        ):
            yield pair


@pytest.mark.parametrize("pair", list(other_pairs()), ids=" & ".join)
def test_every_setting_works_with_every_other(pair, tmp_path):
    if pair == ('solver="sgd"', "learning_rate=0.1"):  # At a fixed rate SGD never settles.
        pair += ("tol=None",)
    if pair == ('alpha="cv"', 'loss="huber"'):
        with pytest.raises(ValueError, match="huber"):
            try_together(pair, tmp_path / "model")
        return
    try_together(pair, tmp_path / "model")


def test_the_table_is_whole_and_every_refusal_has_its_reason():
    assert set(HEADER[1:]) >= METHODS
    assert {row[0] for row in ROWS} >= INPUTS
    listed = {f"no ({number})" for number in re.findall(r"^(\d)\. ", PAGE, re.MULTILINE)}
    assert set(CELLS.values()) - {"yes"} == listed
