"""Models that were saved in versions 2 and 3 of the format open whole, and go on learning."""

import pickle
import shutil
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve
from sklearn.linear_model import ElasticNet, Ridge

from gradfit import DivergenceError, Regressor
from many import assert_least_squares
from panels import Textbook, indicators, with_ones, within
from saved_models import MODELS, PLAIN, ROBUST, WINDOW

FIXTURES = Path(__file__).parent / "fixtures" / "version2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(FIXTURES, tmp_path_factory.mktemp("old") / "files")
    for path in FIXTURES.parent.glob("version*/*.tar.xz"):
        with tarfile.open(path) as archive:
            for entry in archive:
                (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return folder


@pytest.fixture(params=["file", "pickle", "saved again"])
def opened(request, folder):
    def open_model(name):
        if request.param == "pickle":
            return pickle.loads((folder / f"{name}.pickle").read_bytes())
        model = Regressor.load(folder / f"{name}.gradfit")
        return model if request.param == "file" else pickle.loads(pickle.dumps(model))

    return open_model


def design(case, rows):
    """Ones, the numbers and the levels. Only a penalty keeps each category's first."""
    first = 0 if "alpha" in case.settings else 1
    dummies = [
        indicators(rows[name].cat.codes if name == "size" else rows[name])[:, first:]
        for name in case.categories
    ]
    return sparse.hstack([sparse.csr_array(with_ones(rows[["x", "z"]])), *dummies], format="csr")


def expected_line(case, rows, alpha=None):
    """The intercept, and then the coefficients."""
    X, y, weights = design(case, rows), *case.arguments(rows)[1:]
    if "alpha" not in case.settings:
        weighted = X if weights is None else X * weights.to_numpy()[:, None]
        return spsolve((weighted.T @ X).tocsc(), weighted.T @ y.to_numpy())
    X = X[:, 1:].toarray()
    scales = np.ones(X.shape[1])
    if case.settings["alpha"] == "cv":
        scales[:2] = X[:, :2].std(axis=0)
    if case.settings.get("l1_ratio"):
        peer = ElasticNet(alpha, l1_ratio=1, tol=1e-14, max_iter=10**5)
    else:
        peer = Ridge(alpha * len(y))
    peer.fit(X / scales, y)
    return np.r_[peer.intercept_, peer.coef_ / scales]


def assert_fits(model, case, rows):
    alpha = model.best_params_["alpha"] if model.alpha == "cv" else model.alpha
    line = expected_line(case, rows, alpha)
    assert model.n_samples_seen_ == len(rows)
    assert_allclose([model.intercept_, *model.coef_], line, atol=1e-8)
    assert_allclose(model.predict(rows), design(case, rows) @ line, atol=1e-8)


@cache
def expected_errors(name):
    """Where they stand in the summary, and their values. Absorbed levels have none."""
    case = MODELS[name]
    rows = case.rows()
    weights = case.arguments(rows)[2]
    if case.is_absorbed:
        values, rank, leverage = within(rows, ["x", "z", "y"], case.categories, weights)
        book = Textbook.of(values[:, :2], values[:, 2], weights)
        book = book._replace(leverage=book.leverage + leverage)
        places, parameters = slice(1, 3), rank + 2
    else:
        book = Textbook.of(design(case, rows).toarray(), rows.y, weights)
        places, parameters = slice(None), len(book.coef)
    if kind := case.settings.get("cov"):
        groups = [rows[name] for name in case.groups]
        cov = book.cov(kind, groups=groups, lags=case.settings.get("lags"), parameters=parameters)
    else:
        squares = book.residuals**2 * (1 if weights is None else weights)
        cov = book.bread * squares.sum() / (len(rows) - parameters)
    return places, np.sqrt(np.diag(cov))


@pytest.mark.parametrize("name", MODELS)
def test_the_coefficients_and_predictions_are_those_of_the_rows(name, opened):
    case, model = MODELS[name], opened(name)
    assert case.settings.items() <= model.get_params().items()
    assert list(model.feature_names_in_) == ["x", "z", *case.categories]
    assert_fits(model, case, case.rows())


@pytest.mark.parametrize("name", [*PLAIN, *ROBUST, "eliminated-clusters"])
def test_the_errors_are_the_textbook_ones(name, opened):
    places, errors = expected_errors(name)
    summary = opened(name).summary()
    assert_allclose(summary.std_err[places], errors, rtol=1e-7)
    rows = MODELS[name].rows()
    assert list(summary.n_clusters) == [rows[way].nunique() for way in MODELS[name].groups]
    assert f"{len(rows):,} rows" in str(summary)


@pytest.mark.parametrize("name", MODELS)
def test_more_rows_give_a_fit_on_all_of_them(name, opened):
    case = MODELS[name]
    later = case.rows(seed=1)
    both = pd.concat([case.rows(), later], ignore_index=True)
    # Robust errors need the rows, but the state beneath them goes on.
    model = opened(name).set_params(cov="classical", lags=None)
    other = Regressor(**model.get_params()).fit(*case.arguments(later))
    assert_fits(model.merge(other), case, both)
    assert_fits(other.merge(model), case, both)
    assert_fits(model.partial_fit(*case.arguments(later)), case, both)


@pytest.mark.parametrize("name", ["folds", "eliminated-folds"])
def test_the_folds_go_on_as_they_were_dealt(name, opened):
    case, model = MODELS[name], opened(name)
    assert_allclose(model.path_.mse, case.fit(case.rows()).path_.mse, rtol=1e-9)
    model.partial_fit(*case.arguments(case.rows(seed=1)))
    whole = case.fit(pd.concat([case.rows(), case.rows(seed=1)], ignore_index=True))
    assert_allclose(model.path_.mse, whole.path_.mse, rtol=1e-9)


@pytest.mark.parametrize("name", ["stream", "unsolved"])
def test_a_stream_that_was_never_read_goes_on(name, opened):
    case, model = PLAIN["categories"], opened(name)
    if name == "unsolved":
        with pytest.raises(DivergenceError):
            model.predict(case.rows())
    assert_fits(model.set_params(learning_rate="auto"), case, case.rows())
    model.partial_fit(*case.arguments(case.rows(seed=1)))
    assert_fits(model, case, pd.concat([case.rows(), case.rows(seed=1)]))


def test_pickled_groups_have_their_fits_and_predict():
    fits, rows = pickle.loads((FIXTURES / "groups.pickle").read_bytes()), MODELS["ridge"].rows()
    assert list(fits.keys) == list(fits.to_frame().index) == ["f0", "f1", "f2", "f3"]
    for index, (_, own) in enumerate(rows.groupby("firm")):
        X = own[["x", "z"]]
        assert_least_squares(fits, index, X, own.y)
        assert_allclose(fits.predict(own), own.y - Textbook.of(with_ones(X), own.y).residuals)


def test_pickled_windows_have_their_fits():
    fits, rows = pickle.loads((FIXTURES / "windows.pickle").read_bytes()), MODELS["ridge"].rows()
    assert fits.to_frame().x.isna().sum() == WINDOW - 1
    for end in range(WINDOW, len(rows) + 1):
        own = rows[end - WINDOW : end]
        assert_least_squares(fits, end - 1, own[["x", "z"]], own.y)
