"""missing="fill" equals a fit on the columns filled by hand, with their indicators."""

import io
import pickle
from functools import partial, reduce

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from checks import raises_naming
from formulas import assert_same_model, coefficients, survey
from frames import as_frame
from gradfit import Regressor


def with_gaps(rows=400):
    frame = survey(rows).drop(columns=["k", "firm"]).sort_values("x", ignore_index=True)
    frame["z"] += 1e6
    rng = np.random.default_rng(1)
    for column, share in {"x": 0.2, "z": 0.4, "a": 0.3, "y": 0.1}.items():
        frame[column] = frame[column].mask(rng.random(rows) < share)
    return frame


GAPS = with_gaps()
KNOWN = GAPS.dropna(subset="y")


def by_hand(frame, weights=None):
    means = {
        name: np.ma.average(np.ma.masked_invalid(KNOWN[name]), weights=weights) for name in "xz"
    }
    filled = frame.fillna(means | {"a": "unknown"})
    filled.insert(1, "x_gap", frame.x.isna())
    filled.insert(3, "z_gap", frame.z.isna())
    return filled


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 0.1},
        {"alpha": 0.01, "l1_ratio": 1},
        {"loss": "huber"},
        {"cov": "HC3"},
        {"solver": "momentum"},
    ],
    ids=str,
)
def test_a_gap_takes_the_mean_and_an_indicator(settings):
    model = Regressor(missing="fill", **settings).fit(GAPS, "y", "w")
    expected = Regressor(**settings).fit(by_hand(KNOWN, KNOWN.w), "y", "w")
    names = [
        n.replace("_gap", "[missing]").replace("unknown", "missing") for n in expected.coef_names_
    ]
    assert list(model.coef_names_) == names
    assert list(model.feature_names_in_) == ["x", "z", "p", "a", "b"]
    assert_allclose(model.coef_, expected.coef_, 1e-7, 1e-9)
    assert_allclose(model.predict(GAPS), expected.predict(by_hand(GAPS, KNOWN.w)), 1e-7)
    assert_allclose(model.summary().std_err, expected.summary().std_err, 1e-7)
    assert model.summary().n_dropped == GAPS.y.isna().sum()


@pytest.mark.parametrize("library", ["pandas on arrow", "polars", "pyarrow"])
def test_nulls_are_gaps_in_every_library(library):
    columns = GAPS.astype(object).where(GAPS.notna(), None).to_dict("list")
    model = Regressor(missing="fill").fit(as_frame(library, columns), "y")
    assert_same_model(model, Regressor(missing="fill").fit(GAPS, "y"), GAPS)


def test_the_level_of_gaps_is_never_the_baseline_nor_a_real_level():
    frame = {"g": ["no", "yes", None, "missing"] * 2, "k": [5, None] * 4, "y": range(8)}
    model = Regressor("y ~ g", missing="fill").fit(frame)
    assert_allclose(model.predict(frame), [2, 3, 4, 5] * 2)
    assert len(set(model.coef_names_)) == 3
    assert list(Regressor("y ~ C(k)", missing="fill").fit(frame).coef_names_) == ["k[missing]"]


@pytest.mark.parametrize("formula", [None, "y ~ p + b", "y ~ I(2 * p) + C(b, ref='no')"])
def test_a_new_gap_gets_the_mean_or_the_mean_effect(formula):
    frame = KNOWN[["p", "b", "y"]]
    model = Regressor(formula, missing="fill").fit(frame, None if formula else "y")
    assert model.predict({"p": None, "b": None}) == pytest.approx(frame.y.mean(), rel=1e-12)
    with raises_naming("'p'", "missing"):
        model.set_params(missing="raise").predict({"p": None, "b": "no"})


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}], ids=str)
def test_the_advice_for_a_new_gap_needs_no_new_fit(settings):
    frame = KNOWN[["p", "b", "w", "y"]]
    model = Regressor(**settings).fit(frame, "y")
    record = {"p": None, "b": None, "w": 1}
    with raises_naming('missing="fill"', 'missing="drop"'):
        model.predict(record)
    expected = model.predict(frame.assign(w=1)).mean()
    assert model.set_params(missing="fill").predict(record) == pytest.approx(expected, rel=1e-12)


def test_the_advice_for_a_gap_lets_a_stream_go_on():
    frame = pd.concat([GAPS.dropna(), GAPS])
    model = Regressor().partial_fit(GAPS.dropna(), "y", "w")
    with raises_naming('missing="fill"'):
        model.partial_fit(KNOWN, "y", "w")
    model.set_params(missing="fill").partial_fit(GAPS, "y", "w")
    assert_same_model(model, Regressor(missing="fill").fit(frame, "y", "w"), GAPS, 1e-8)


def test_a_formula_reads_the_filled_columns():
    model = Regressor("y ~ exp(x)*b + z + a", missing="fill").fit(GAPS)
    expected = Regressor("y ~ exp(x) + x_gap + b + z + z_gap + a + exp(x):b").fit(by_hand(KNOWN))
    assert_allclose(model.coef_, expected.coef_, 1e-8)
    assert model.coef_names_[1] == "x[missing]"


@pytest.mark.parametrize("formula", [None, "y ~ poly(x, 2)*b + log(p)", "y ~ x:I(z - 1e6):a + a"])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_streams_merges_and_dask_learn_the_means_of_all_the_rows(formula, alpha):
    frame = GAPS.copy()
    frame.loc[:60, "x"] = np.nan
    frame.loc[350:, "p"] = np.nan
    arguments = (None if formula else "y", "w")

    def new():
        return Regressor(formula, missing="fill", alpha=alpha)

    parts = [frame[start : start + 30] for start in range(0, 400, 30)]
    stream = new()
    for part in parts:
        stream = pickle.loads(pickle.dumps(stream.partial_fit(part, *arguments)))
    turned = (new().partial_fit(part.iloc[:, ::-1], *arguments) for part in parts[1:])
    merged = reduce(Regressor.merge, turned, new().partial_fit(parts[0], *arguments))
    whole = new().fit(frame, *arguments)
    for model in (stream, merged, new().fit(dd.from_pandas(frame, 9), *arguments)):
        assert_same_model(model, whole, frame, 1e-7)


@pytest.mark.parametrize("gaps", [slice(0, 120), slice(280, None)], ids=["first", "last"])
def test_text_may_be_absent_from_whole_chunks(gaps):
    frame = GAPS.assign(day=pd.date_range("2020-01-01", periods=400))
    frame.loc[gaps, ["a", "day"]] = None
    text = frame.to_csv(index=False)
    chunks = list(pd.read_csv(io.StringIO(text), chunksize=50, parse_dates=["day"]))
    whole = Regressor(missing="fill").fit(frame, "y")
    assert_same_model(Regressor(missing="fill").fit(iter(chunks), "y"), whole, frame, 1e-7)
    models = (Regressor(missing="fill").partial_fit(chunk, "y") for chunk in chunks)
    assert_same_model(reduce(Regressor.merge, models), whole, frame, 1e-7)


@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(3, test_size=0.3, random_state=0)], ids=str)
def test_each_fold_learns_its_own_means(cv):
    X = KNOWN[["x", "z", "p"]].to_numpy()
    path = Regressor(missing="fill", alpha="cv", cv=cv, standardize=False).fit(X, KNOWN.y).path_
    for alpha, errors in list(zip(path.alphas, path.mse, strict=True))[::11]:
        for error, split in zip(errors, cv.split(X), strict=True):
            steps = SimpleImputer(add_indicator=True), Ridge(alpha * len(split[0]), solver="svd")
            score = cross_val_score(
                make_pipeline(*steps), X, KNOWN.y, cv=[split], scoring="neg_mean_squared_error"
            )
            assert error == pytest.approx(-score[0], rel=1e-8)


def assert_folds_fill_alone(model, X, y, features, splits, rel):
    """`features` makes the model's columns from X once its gaps are filled."""
    for fold, (train, test) in enumerate(splits):
        filled = SimpleImputer().fit(X[train]).transform(X)
        columns = np.column_stack([features(filled), np.isnan(X[:, np.isnan(X).any(axis=0)])])
        for alpha, errors in list(zip(model.path_.alphas, model.path_.mse, strict=True))[::11]:
            ridge = Ridge(alpha * len(train), solver="svd").fit(columns[train], y[train])
            error = np.mean((ridge.predict(columns[test]) - y[test]) ** 2)
            assert errors[fold] == pytest.approx(error, rel=rel)


@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(3, test_size=0.3, random_state=0)], ids=str)
def test_each_fold_fills_a_call_of_two_columns_with_its_own_means(cv):
    frame = KNOWN.assign(z=KNOWN.z - 1e6)
    settings = {"missing": "fill", "alpha": "cv", "cv": cv, "standardize": False}
    model = Regressor("y ~ x + I(x * z)", **settings).fit(frame)
    X = frame[["x", "z"]].to_numpy()
    features = partial(np.cumprod, axis=1)
    assert_folds_fill_alone(model, X, frame.y.to_numpy(), features, cv.split(X), 1e-8)


def test_dealt_folds_fill_a_call_as_they_fill_the_same_product():
    frame = KNOWN.assign(z=KNOWN.z - 1e6)
    call, product = (
        Regressor(formula, missing="fill", alpha="cv").fit(frame).path_
        for formula in ["y ~ a + x + z + I(x * z)", "y ~ a + x + z + x:z"]
    )
    assert_allclose(call.mse, product.mse, 1e-8)


def test_each_fold_of_a_wide_table_learns_its_own_means():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 2100))
    X[:, :2] = 40 * np.sort(X[:, :2], axis=0)
    y = X[:, 0] + rng.normal(size=30)
    X[::4, 0] = X[1::5, 1] = np.nan
    model = Regressor(missing="fill", alpha="cv", cv=KFold(3), standardize=False).fit(X, y)
    assert_folds_fill_alone(model, X, y, lambda filled: filled, KFold(3).split(X), 1e-6)


def test_folds_of_a_stream_refuse_a_call_that_cannot_follow_their_means():
    with raises_naming("I(x * z)", "a:b"):
        Regressor("y ~ I(x * z)", missing="fill", alpha="cv").partial_fit(KNOWN)


def test_folds_stream():
    whole = Regressor(missing="fill", alpha="cv").fit(GAPS, "y")
    parts = (GAPS[start : start + 70] for start in range(0, 400, 70))
    model = Regressor(missing="fill", alpha="cv").fit(parts, "y")
    assert_allclose(model.path_.mse, whole.path_.mse, 1e-7)


def test_an_indicator_has_no_bound_and_its_columns_alpha():
    frame = {"x": [1, 2, 3, None, None], "y": [2, 4, 6, -5, -5]}
    model = Regressor(missing="fill", positive=True).fit(frame, "y")
    assert coefficients(model).to_dict() == pytest.approx({"x": 2, "x[missing]": -9})
    model = Regressor(missing="fill", alpha=[0, 1e12]).fit(GAPS[["x", "z", "y"]], "y")
    assert list(abs(model.coef_) < 1e-9) == [False, False, True, True]


def test_long_integers_keep_their_digits():
    ticks = pd.array([2**62 + 1, 2**62 + 2, 2**62 + 4, None], "Int64")
    model = Regressor(missing="fill").fit(pd.DataFrame({"t": ticks}), [3, 6, 12, 0])
    assert model.coef_[0] == pytest.approx(3, rel=1e-9)


def test_what_cant_be_filled_is_refused():
    with raises_naming("sparse", "toarray"):
        Regressor(missing="fill").fit(scipy.sparse.eye(3).tocsr(), [1, 2, 3])
    with raises_naming("infinity", "row 1"):
        Regressor(missing="fill").fit([1, np.inf, np.nan, 4], [1, 2, 3, 4])
    with raises_naming("'I(x * p)'", "a:b"):
        Regressor("y ~ I(x * p)", missing="fill").fit(iter([GAPS[:200], GAPS[200:]]))
