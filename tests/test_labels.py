"""Labels of rows and columns: what is matched, what is refused and what gets a warning."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from checks import parameters, raises_naming
from fitting import COLUMN_LIMIT, noisy, noisy_frame
from gradfit import Regressor

NUMBERED = pytest.mark.parametrize(
    "numbered", [pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")], ids=["pandas", "polars"]
)
INDEXES = {
    "numbers": np.arange(1000),
    "text": [f"row {i}" for i in range(1000)],
    "dates": pd.date_range("2020", periods=1000),
    "two levels": pd.MultiIndex.from_product([range(100), list("abcdefghij")]),
}


def doubled(index=None):
    x = np.random.default_rng(0).normal(size=1000)
    return pd.DataFrame({"x": x, "y": 2 * x}, index=index)


def follow(advice, **names):
    exec(str(advice).rpartition("with: ")[2], names)
    return names


@pytest.mark.parametrize("index", INDEXES)
def test_gaps_dropped_apart_are_refused_and_the_advice_pairs_the_rows(index):
    frame = doubled(INDEXES[index])
    frame.iloc[3, 0] = frame.iloc[900, 1] = np.nan
    X, y = frame[["x"]].dropna(), frame.y.dropna()
    with raises_naming("index", "y.to_numpy") as caught:
        Regressor().fit(X, y)
    paired = follow(caught.value, X=X, y=y)
    assert Regressor().fit(paired["X"], paired["y"]).coef_ == pytest.approx([2])


def test_a_lag_is_refused_until_it_is_made_deliberate():
    x = doubled(INDEXES["dates"]).x
    y = 3 * x.shift()
    with raises_naming("index", "lag"):
        Regressor().fit(x[:-1], y[1:])
    assert Regressor().fit(x[:-1], y[1:].to_numpy()).coef_ == pytest.approx([3])


def test_weights_are_held_to_the_same_rule_in_every_method():
    frame, model = doubled()[1:], Regressor().fit(*noisy(columns=1)[:2])
    weights = pd.Series(1.0, index=frame.index + 1)
    for call in (
        lambda: model.partial_fit(frame.x, frame.y, weights),
        lambda: model.score(frame.x, frame.y, weights),
        lambda: model.predict_interval(frame.x, sample_weight=weights),
    ):
        with raises_naming("sample_weight", "index"):
            call()


def test_rows_numbered_anew_as_by_a_scaler_pair_by_position():
    sample = doubled().sample(600, random_state=0)
    X = pd.DataFrame({"x": sample.x.to_numpy()})
    assert Regressor().fit(X, sample.y).coef_ == pytest.approx([2])
    assert Regressor().fit(sample[["x"]], sample.y.reset_index(drop=True)).coef_ == pytest.approx(2)


def test_labels_that_agree_wherever_they_are_shared_pair_by_position():
    frame = doubled(pd.date_range("2020", periods=1000, tz="UTC"))
    assert Regressor().fit(frame.x, frame.y.tz_convert("Asia/Tokyo")).coef_ == pytest.approx([2])
    renamed = frame.y.rename({frame.index[5]: pd.Timestamp("1999", tz="UTC")})
    assert Regressor().fit(frame.x, renamed).coef_ == pytest.approx([2])


@NUMBERED
@pytest.mark.parametrize("method", ["score", "partial_fit"])
def test_made_up_labels_must_agree_in_number_and_order(numbered, method):
    X, y, _ = noisy(columns=3)
    model, same = Regressor().fit(numbered(X[:, 1:]), y), numbered(X[:, 1:])
    whole = numbered(X)
    for wrong in (whole, same[list(same.columns)[::-1]], whole[list(whole.columns)[1:]]):
        with raises_naming("number", "order"):
            getattr(model, method)(wrong, y)
    assert_allclose(model.predict(same), model.predict(X[:, 1:]))


def test_made_up_labels_beside_names_must_agree_too():
    X, y, _ = noisy(columns=4)
    model = Regressor().fit(pd.DataFrame(X[:, 1:3]).assign(age=X[:, 3]), y)
    with raises_naming("number", "order"):
        model.predict(pd.DataFrame(X[:, :3]).assign(age=X[:, 3]))


def test_integer_labels_are_no_feature_names_even_after_saving():
    X, y, _ = noisy()
    model = pickle.loads(pickle.dumps(Regressor().fit(pd.DataFrame(X).assign(y=y), "y")))
    assert not hasattr(model, "feature_names_in_")
    assert_allclose(model.predict(pd.DataFrame(X).assign(y=y)), model.predict(X))


def test_a_target_with_a_made_up_label_may_stay_in_the_frame():
    X, y, _ = noisy()
    frame = pl.DataFrame(np.c_[y, X], orient="row")
    model = Regressor().fit(frame, frame.columns[0])
    assert_allclose(model.predict(frame), Regressor().fit(X, y).predict(X))


@pytest.mark.parametrize("unnamed", [np.asarray, lambda frame: pd.DataFrame(frame.to_numpy())])
@pytest.mark.parametrize("names_first", [True, False])
@pytest.mark.parametrize(
    "use",
    [
        lambda model, X, y: model.predict(X),
        lambda model, X, y: model.predict_interval(X),
        lambda model, X, y: model.mse(X, y),
        lambda model, X, y: model.partial_fit(X, y),
        lambda model, X, y: model.merge(Regressor().fit(X, y)),
    ],
    ids=["predict", "predict_interval", "mse", "partial_fit", "merge"],
)
def test_names_on_one_side_only_give_one_warning(use, names_first, unnamed):
    X, y = noisy_frame()[["a", "b"]], noisy_frame().y.to_numpy()
    first, second = (X, unnamed(X)) if names_first else (unnamed(X), X)
    with pytest.warns(UserWarning, match="feature names.*position") as caught:
        use(Regressor().fit(first, y), second, y)
    assert [warning.filename for warning in caught] == [__file__]


def test_one_column_needs_no_name():
    model = Regressor().fit(doubled(), "y")
    assert model.predict([[1]]) == model.predict(pd.DataFrame([1])) == pytest.approx([2])


@pytest.mark.parametrize("rows", [200, 50_000])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"loss": "huber"}], ids=str)
def test_a_target_left_among_the_features_gives_a_warning(settings, rows):
    frame = noisy_frame(rows)
    with pytest.warns(UserWarning, match="y is also .* 'y'"):
        Regressor(**settings).fit(frame, frame.y)
    Regressor(**settings).fit(frame, frame.y + 1e-5 * frame.a.abs().rename("y"))
    Regressor(**settings).fit(frame, frame.y.rename("copy"))


def test_a_leaked_target_is_noticed_in_a_stream_and_in_a_wide_table():
    frame = noisy_frame()
    with pytest.warns(UserWarning, match="y is also"):
        Regressor().partial_fit(frame, frame[["b", "y"]]).predict(frame)
    wide = pd.DataFrame(noisy(20, COLUMN_LIMIT + 1)[0]).add_prefix("c")
    with pytest.warns(UserWarning, match="'c7'"):
        Regressor(alpha=1).fit(wide, wide.c7)


def test_repeated_names_among_ignored_columns_do_no_harm():
    frame = noisy_frame()
    model = Regressor().fit(frame[["a", "y"]], "y")
    assert_allclose(model.predict(frame[["b", "a", "b"]]), model.predict(frame))


def test_a_name_that_is_not_valid_unicode_is_still_a_name():
    frame = doubled().set_axis(pd.Index(["\udc80", "y"], dtype=object), axis=1)
    assert parameters(Regressor().fit(frame, "y")) == pytest.approx([2, 0], abs=1e-12)


@NUMBERED
@pytest.mark.parametrize("fitted_on", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_made_up_labels_out_of_order_are_refused_whatever_the_fit_had(numbered, fitted_on):
    X, y, _ = noisy()
    model, frame = Regressor().fit(fitted_on(X), y), numbered(X)
    assert_allclose(model.predict(frame), model.predict(X))
    with raises_naming("order"):
        model.predict(frame[list(frame.columns)[::-1]])


@pytest.mark.parametrize("index", INDEXES)
def test_rows_with_no_label_in_common_are_refused(index):
    frame = doubled(INDEXES[index])
    X, y = frame[["x"]][50:100], frame.y[100:150]
    for given in (X, X.x, {"x": X.x}):
        with raises_naming("index", "none", "y.to_numpy"):
            Regressor().fit(given, y)
    assert Regressor().fit(X, y.to_numpy()).coef_ == pytest.approx(np.polyfit(X.x, y, 1)[:1])


def test_the_advice_to_pair_by_label_counts_the_rows_that_it_drops():
    frame = doubled()
    with pytest.raises(ValueError, match="drops 300 of the 600 rows") as caught:
        Regressor().fit(frame.x[100:700], frame.y[400:])
    paired = follow(caught.value, X=frame.x[100:700], y=frame.y[400:])
    model = Regressor().fit(paired["X"], paired["y"])
    assert (model.n_samples_seen_, model.coef_) == (300, pytest.approx([2]))


@pytest.mark.parametrize(
    "use",
    [
        lambda X, y, labels: Regressor(cov="cluster").fit(X, y, groups=labels),
        lambda X, y, labels: Regressor(cov="cluster").fit(X, y, groups=[labels, labels]),
        lambda X, y, labels: Regressor().fit_groups(X, y, labels),
        lambda X, y, labels: Regressor().fit_rolling(X, y, 5, by=labels),
    ],
    ids=["groups", "two groups", "fit_groups", "fit_rolling"],
)
def test_labels_of_groups_are_held_against_y_when_x_has_no_index(use):
    frame = doubled()
    with raises_naming("index"):
        use(frame.x.to_numpy(), frame.y, (frame.x > 0).sort_values())


LEARNERS = {
    "fit": lambda model, rows: model.fit(rows, "y"),
    "lazy": lambda model, rows: model.fit(iter([rows]), "y"),
    "pickled": lambda model, rows: pickle.loads(pickle.dumps(model)).fit(rows, "y"),
    "partial_fit": lambda model, rows: model.partial_fit(rows, "y"),
    "iter_steps": lambda model, rows: model.iter_steps(rows, "y"),
    "fit_groups": lambda model, rows: model.fit_groups(rows, "y", np.arange(len(rows)) % 2),
    "fit_rolling": lambda model, rows: model.fit_rolling(rows, "y", 20),
    "merge": lambda model, rows: model.merge(Regressor(alpha=[1e6, 0]).fit(rows, "y")),
}


@pytest.mark.parametrize("method", LEARNERS)
@pytest.mark.parametrize("labels", ["ba", "bc"])
def test_every_method_refuses_a_penalty_whose_labels_are_not_the_columns(method, labels):
    rows = noisy_frame()[["a", "b", "y"]]
    with raises_naming("alpha", "'a', 'b'"):
        LEARNERS[method](Regressor(alpha=pd.Series([1e6, 0], list(labels))), rows)
    assert LEARNERS[method](Regressor(alpha=pd.Series([1e6, 0], list("ab"))), rows) is not None


@pytest.mark.parametrize("method", ["fit", "partial_fit", "iter_steps"])
def test_a_labelled_start_is_held_against_the_coefficients_and_the_targets(method):
    rows = noisy_frame().assign(a=list("pq") * 100)
    coef = pd.DataFrame(0.0, ["y", "c"], ["a[q]", "b"])
    intercept = pd.Series(0.0, ["y", "c"])
    assert getattr(Regressor(init=(coef, intercept)), method)(rows, ["y", "c"]) is not None
    for init in [(coef[::-1], intercept), (coef.iloc[:, ::-1], intercept), (coef, intercept[::-1])]:
        with raises_naming("init", "order"):
            getattr(Regressor(init=init), method)(rows, ["y", "c"])


def test_a_penalty_with_other_labels_is_refused_before_the_work(capsys):
    rows = noisy_frame()[["a", "b", "y"]]
    model = Regressor(alpha=pd.Series([1.0, 0], list("ba")), verbose=2)
    with raises_naming("alpha"):
        model.fit(rows, "y")
    assert not capsys.readouterr().out
    batches = iter([rows] * 3)
    with raises_naming("alpha"):
        model.fit(batches, "y")
    assert len(list(batches)) == 2
