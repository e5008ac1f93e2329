"""What `missing="drop"` says when few rows or none are left, and what dropped rows can't do."""

import datetime as dt
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from checks import mentions, raises_naming
from fitting import noisy
from gradfit import RankWarning, Regressor
from panels import KINDS, Textbook, panel, with_ones

ROWS = 2930


def with_gaps(kept, column="pool"):
    """Only the last rows have that column, and one other row has no `area`."""
    X, y, weights = noisy(ROWS, 2)
    frame = pd.DataFrame({"area": X[:, 0], "pool": X[:, 1], "price": y, "w": weights})
    frame.loc[: ROWS - kept - 1, column] = np.nan
    frame.loc[0, "area"] = np.nan
    return frame


def batches(frame):
    return (frame[start : start + 500] for start in range(0, len(frame), 500))


def stream(model, frame):
    for batch in batches(frame):
        model.partial_fit(batch, "price", "w")
    return model


def merged(model, frame):
    halves = [frame[::2], frame[1::2][frame.columns[::-1]]]
    first, second = (stream(Regressor(missing="drop"), half) for half in halves)
    return first.merge(second)


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


FITS = {
    "pandas": lambda model, frame: model.fit(frame, "price", "w"),
    "huber": lambda model, frame: model.set_params(loss="huber").fit(frame, "price", "w"),
    "folds": lambda model, frame: model.set_params(alpha="cv").fit(frame, "price", "w"),
    "robust": lambda model, frame: model.set_params(cov="HC1").fit(frame, "price", "w"),
    "groups": lambda model, frame: model.fit_groups(frame, "price", np.arange(ROWS) % 2, "w"),
    "windows": lambda model, frame: model.fit_rolling(frame, "price", None, "w"),
}
LAZY = {
    "polars": lambda model, frame: model.fit(pl.from_pandas(frame).lazy(), "price", "w"),
    "batches": lambda model, frame: model.fit(batches(frame), "price", "w"),
    "dask": lambda model, frame: model.fit(dd.from_pandas(frame, npartitions=5), "price", "w"),
}
STREAMS = {
    "stream": lambda model, frame: stream(model, frame).coef_,
    "saved stream": lambda model, frame: through_pickle(stream(model, frame)).coef_,
    "merge": lambda model, frame: merged(model, frame).coef_,
}
WAYS = FITS | LAZY | STREAMS


def only_warning(work):
    with pytest.warns(UserWarning, match='missing="drop"') as caught:
        work()
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("column", ["pool", "price", "w"])
def test_dropping_most_rows_warns_with_the_count_the_column_and_the_remedy(way, column):
    message = only_warning(lambda: WAYS[way](Regressor(missing="drop"), with_gaps(30, column)))
    assert f"'{column}' is missing in 2900 row" in message
    assert "left out 2900 of the 2930 rows" in message
    assert "fill in" in message
    assert not mentions(message, "area")


@pytest.mark.parametrize("way", WAYS)
def test_the_warning_begins_above_a_half(way):
    WAYS[way](Regressor(missing="drop"), with_gaps(ROWS // 2))  # A warning would be an error.
    frame = with_gaps(ROWS // 2 - 1)
    assert "1466 of" in only_warning(lambda: WAYS[way](Regressor(missing="drop"), frame))


def test_columns_that_share_the_blame_are_all_named_and_the_worst_first():
    X, y, _ = noisy(100, 3)
    X[:20, 0], X[20:45, 2], y[40:62] = np.nan, np.nan, np.nan
    for table in (X, sparse.csr_array(X)):
        message = only_warning(lambda table=table: Regressor(missing="drop").fit(table, y))
        assert message.startswith(
            "X's column 2 is missing in 25 row(s), y in 22, X's column 0 in 20,"
        )


def test_gaps_in_levels_groups_keys_and_dates_are_traced():
    X, y, _ = noisy(100, 1)
    model, is_kept = Regressor(missing="drop"), np.arange(100) >= 70
    labels = np.where(is_kept, np.array(list("abcde") * 20, object), None)
    days = np.where(is_kept, np.arange(100).astype("M8[D]"), np.datetime64("NaT", "D"))
    for culprit, work in {
        "X's column 'g'": lambda: model.fit({"x": X[:, 0], "g": labels}, y),
        "groups": lambda: Regressor(missing="drop", cov="cluster").fit(X, y, groups=labels),
        "by": lambda: model.fit_groups(X, y, labels),
        "on": lambda: model.fit_rolling(X, y, dt.timedelta(9), on=days),
    }.items():
        assert only_warning(work).startswith(f"{culprit} is missing in 70 ")


def test_rows_of_no_weight_or_next_to_none_are_not_dropped():
    X, y, weights = noisy(100, 1)
    X[:60], weights[:60] = np.nan, 0
    weights[60:] *= np.where(np.arange(40) < 30, 1e-200, 1e200)
    summary = Regressor(missing="drop").fit(X, y, weights).summary()
    assert (summary.n_samples, summary.n_dropped) == (40, 0)


@pytest.mark.parametrize("way", FITS | LAZY)
def test_an_empty_column_is_named(way):
    with raises_naming("pool", ROWS, "fill") as caught:
        WAYS[way](Regressor(missing="drop"), with_gaps(0))
    assert str(caught.value).startswith("X's column 'pool'")


def test_an_empty_column_of_any_kind_is_named(frame):
    for empty in ([None] * 4, [np.nan] * 4):
        with raises_naming("pool", "every row has a missing value"):
            Regressor(missing="drop").fit(frame(x=[1, 2, 3, 5], pool=empty), [1, 2, 3, 4])


@pytest.mark.parametrize("rows", [12, 200, 30_000])
@pytest.mark.parametrize("gap", ["x", "y", "g", "w"])
@pytest.mark.parametrize("has_category", [False, True])
def test_a_column_that_is_nonzero_only_in_dropped_rows_is_a_column_of_zeros(
    rows, gap, has_category
):
    X, y, weights = noisy(rows, 1)
    frame = pd.DataFrame(
        {"x": X[:, 0], "rare": 0.0, "g": ["a", "b"] * (rows // 2), "y": y, "w": weights}
    )
    is_dropped = np.arange(rows) % 4 == 1 if rows == 12 else np.arange(rows) == 7
    frame.loc[is_dropped, ["rare", gap]] = 0.3, np.nan
    features = ["x", "rare", *["g"] * (has_category or gap == "g")]
    with pytest.warns(RankWarning, match="'rare'"):
        model = Regressor(missing="drop").fit(frame[features], frame.y, frame.w)
    kept = frame[~is_dropped]
    design = np.c_[kept.x, kept.g == "b"][:, : len(features) - 1]
    coef = Textbook.of(with_ones(design), kept.y, kept.w).coef
    assert_allclose([model.intercept_, *model.coef_], np.insert(coef, 2, 0), rtol=1e-9)


def test_a_target_that_is_nonzero_only_in_a_dropped_row_is_zero():
    X, y = noisy(50, 2)[0], np.zeros(50)
    X[3, 1], y[3] = np.nan, 2.5
    for table in (X, sparse.csr_array(X)):
        assert list(Regressor(missing="drop").fit(table, y).coef_) == [0, 0]


@pytest.mark.parametrize("settings", [{}, {"cov": "HC1"}])
def test_the_weight_of_a_dropped_row_changes_nothing(settings):
    X, y, weights = noisy(50, 2)
    book = Textbook.of(with_ones(X[1:]), y[1:], weights[1:])
    X[0, 0], weights = np.nan, np.r_[1e300, 1e-300 * weights[1:]]
    summary = Regressor(missing="drop", **settings).fit(X, y, weights).summary()
    assert_allclose(summary.coef, book.coef, rtol=1e-10)
    if settings:
        assert_allclose(summary.cov, book.cov("HC1"), rtol=1e-9)


@pytest.mark.parametrize(
    "learn",
    [
        lambda rows: Regressor().fit(rows, "price", "w"),
        lambda rows: Regressor().fit(iter([rows]), "price", "w"),
        lambda rows: Regressor().partial_fit(rows, "price", "w"),
        lambda rows: Regressor().iter_steps(rows, "price", "w"),
        lambda rows: Regressor().fit_groups(rows, "price", np.arange(ROWS) % 2, "w"),
        lambda rows: Regressor().fit_rolling(rows, "price", 10, "w"),
        lambda rows: Regressor().fit(rows.dropna(), "price", "w").score(rows, "price", "w"),
    ],
    ids=["fit", "lazy", "partial_fit", "iter_steps", "fit_groups", "fit_rolling", "score"],
)
def test_the_advice_to_drop_counts_each_row_that_it_would_lose_once(learn):
    rows = with_gaps(kept=ROWS - 30)
    rows.loc[[5, 100], "price"] = np.nan
    rows.loc[7, "w"] = 0
    assert Regressor(missing="drop").fit(rows, "price", "w").summary().n_dropped == 30
    with pytest.raises(ValueError, match=f'missing="drop" to leave out 30 of these {ROWS} rows'):
        learn(rows)


def test_the_advice_to_drop_counts_the_rows_without_a_group():
    X, y, _ = noisy(40, 2)
    with pytest.raises(ValueError, match=r"groups.*leave out 10 of these 40 rows"):
        Regressor(cov="cluster").fit(X, y, groups=["a", "b", "c", None] * 10)


@pytest.mark.parametrize(
    "lazy", [lambda rows: iter([rows[:50], rows[50:]]), lambda rows: dd.from_pandas(rows, 3)]
)
def test_a_source_in_parts_that_keeps_no_row_names_the_column_at_fault(lazy):
    with raises_naming("pool", "no rows"):
        Regressor(missing="drop").fit(lazy(with_gaps(kept=0)), "price", "w")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("column", ["worker", "firm"])
@pytest.mark.parametrize("order", ["worker firm x z", "x worker z firm", "x z firm worker"])
def test_a_gap_in_an_eliminated_category_drops_its_row_from_the_errors(order, column, kind):
    frame = panel(workers=300, firms=130, moves=0.8)
    frame["site"], frame["crew"] = frame.worker // 3, frame.firm // 2
    frame[column] = frame[column].mask(frame.index % 10 == 0)
    settings, ways = KINDS[kind]
    groups = ["site", "crew"][: len(ways)]
    frame = frame[[*order.split(), "y", *groups]]
    reports = []
    for rows in (frame, frame.dropna()):
        model = Regressor(categorical=["worker", "firm"], missing="drop", **settings)
        model.fit(rows, "y", groups=groups or None)
        leverage = model.influence(rows[order.split()], rows.y).leverage
        reports.append(np.r_[model.summary().std_err, leverage[rows[column].notna()]])
    assert_allclose(*reports, rtol=1e-8)


@pytest.mark.parametrize("column", ["area", "price"])
@pytest.mark.parametrize("kept", [ROWS - 9, ROWS // 2 + 9])
@pytest.mark.parametrize("formula", [None, "price ~ log(abs(area)) + pool"])
def test_infinity_is_refused_among_few_gaps_or_many(formula, kept, column):
    frame = with_gaps(kept)[["area", "pool", "price"]].assign(kind=["a", "b"] * (ROWS // 2))
    frame.loc[7, column] = np.inf
    model = Regressor(formula and f"{formula} + kind", missing="drop")
    with raises_naming("inf", "row 7"):
        model.fit(frame, None if formula else "price")


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_influence_says_to_leave_out_the_rows_that_had_no_cluster(missing):
    frame = panel()[["x", "z", "firm", "y"]]
    frame["firm"] = frame.firm.mask(frame.index % 10 == 0)
    model = Regressor("y ~ x + z", cov="cluster", missing=missing).fit(frame, groups="firm")
    with pytest.raises(ValueError, match="Leave out the rows that it dropped for a gap in groups"):
        model.influence(frame)
    rows = frame.dropna()
    expected = Textbook.of(with_ones(rows[["x", "z"]]), rows.y).leverage
    assert_allclose(model.influence(rows).leverage, expected, rtol=1e-10)
