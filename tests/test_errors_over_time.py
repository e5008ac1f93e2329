"""HAC errors within groups, Driscoll and Kraay's, and the times that `on` gives them."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from checks import raises_naming
from fitting import quietly
from gradfit import Regressor
from panels import MANY, Textbook, panel, with_ones, within
from reference import data_path

COVS = ["HAC", "DK"]


def over_time(book, cov, series, times, lags, parameters=None):
    """Straight from the definition: each lag's pairs of rows, found by a join."""
    ranks = pd.factorize(np.asarray(times), sort=True)[0]
    keys = [np.zeros(len(ranks), int) if cov == "DK" else np.asarray(series), ranks]
    totals = pd.DataFrame(book.scores).groupby(keys).sum()
    own, rank = (totals.index.get_level_values(j) for j in range(2))
    meat = totals.values.T @ totals.values
    for lag in range(1, lags + 1):
        across = (
            totals.values.T @ totals.reindex(zip(own, rank - lag, strict=True)).fillna(0).values
        )
        meat += (1 - lag / (lags + 1)) * (across + across.T)
    n, k, count = len(ranks), parameters or len(book.coef), ranks.max() + 1
    return count / (count - 1) * (n - 1) / (n - k) * book.bread @ meat @ book.bread


def assert_same_cov(found, expected):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=1e-9)


def gappy(workers, years, order="shuffled", share=0.85):
    frame = panel(workers, years=years)[["x", "z", "worker", "year", "y", "w"]]
    frame = frame.sample(frac=share, random_state=0).assign(year=lambda f: f.year**2)
    keys = {"by group": ["worker", "year"], "by time": ["year", "worker"]}.get(order)
    return (frame.sort_values(keys) if keys else frame).reset_index(drop=True)


def fit(X, cov, lags=None, y="y", weights="w", on="year", **settings):
    model = Regressor(cov=cov, lags=lags, **settings)
    return quietly(lambda: model.fit(X, y, weights, groups="worker", on=on))


def in_batches(frame, rows):
    return ds.dataset(pa.Table.from_pandas(frame, preserve_index=False).to_batches(rows))


SOURCES = {
    "memory": lambda frame: frame,
    "lazy": lambda frame: in_batches(frame, 1 + len(frame) // 13),
    "dask": lambda frame: dd.from_pandas(frame, 11),
}


@pytest.mark.parametrize(
    ("cov", "errors", "p"),
    [
        ("HAC", [5.19207713249, 0.49007215122], 0.3321122169),
        ("DK", [4.52323671451, 0.56708329996], 0.3999121140),
    ],
)
def test_the_seatbelt_panel_has_fixests_errors(cov, errors, p):
    frame = pd.read_csv(data_path("tables/seatbelts.csv")).sample(frac=1, random_state=0)
    X = frame[["income", "age", "state", "year"]].assign(income=np.log(frame.income))
    model = Regressor(cov=cov, lags=2, categorical=["state", "year"])
    summary = model.fit(X, 1000 * frame.fatalities, groups="state", on="year").summary()
    assert_allclose([*summary.std_err[1:3], summary.p[2]], [*errors, p], rtol=1e-9)
    assert (summary.df_inference, summary.n_clusters) == (14, [])
    assert "2 lags over 15 times" in summary.convention


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("effects", "cov", "error", "p"),
    [  # fixest 0.14.2, at its default lags
        ([], "HAC", 0.0752738601539, 1.54658922537e-06),
        ([], "DK", 0.0362592106403, 5.53002989709e-11),
        (["worker"], "HAC", 0.0690944163738, 1.10120972838e-06),
        (["worker"], "DK", 0.0424842522264, 1.38087722793e-09),
        (["year"], "HAC", 0.0944141957365, 7.99040757197e-05),
        (["year"], "DK", 0.0534645403733, 7.86372171639e-08),
        (["worker", "year"], "HAC", 0.0873627235426, 4.72548717069e-05),
        (["worker", "year"], "DK", 0.0549260955159, 1.65437792721e-07),
    ],
)
def test_gaps_singletons_and_effects_count_as_in_fixest(effects, cov, error, p, source):
    i = np.arange(300)
    x = np.cos(i * 1.7) + np.sin(i % 17)
    frame = pd.DataFrame({"x": x, "worker": np.where(i < 290, i // 17, i), "year": 2000 + i % 17})
    frame = frame.assign(w=1 + i % 3, y=x / 2 + np.sin(i**2 % 97) + np.sin(i / 5))[i * i % 7 != 2]
    summary = fit(SOURCES[source](frame), cov, categorical=effects).summary()
    assert_allclose([summary.std_err[1], summary.p[1]], [error, p], rtol=1e-8)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("order", ["shuffled", "by group", "by time"])
@pytest.mark.parametrize(("workers", "years", "lags"), [(3, 9000, 40), (4000, 7, 2), (40, 600, 0)])
@pytest.mark.parametrize("cov", COVS)
def test_any_order_and_source_give_the_definitions_errors(cov, workers, years, lags, order, source):
    frame = gappy(workers, years, order, share=0.99 if workers == 3 else 0.85)
    book = Textbook.of(with_ones(frame[["x", "z"]]), frame.y, frame.w)
    expected = over_time(book, cov, frame.worker, frame.year, lags)
    assert_same_cov(fit(SOURCES[source](frame), cov, lags).summary().cov, expected)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("order", ["shuffled", "by group"])
@pytest.mark.parametrize(("cov", "lags"), [("HAC", 2), ("DK", 5), ("DK", 6)])
def test_eliminated_levels_and_each_target_have_their_errors(cov, lags, order, source):
    frame = gappy(130, 45, order).assign(other=lambda f: np.sin(f.y))
    model = fit(SOURCES[source](frame), cov, lags, ["y", "other"], categorical=["worker"])
    design = with_ones(pd.get_dummies(frame[["x", "z", "worker"]], columns=["worker"]))
    for target in ("y", "other"):
        book = Textbook.of(np.delete(design, 3, axis=1), frame[target], frame.w)
        expected = over_time(book, cov, frame.worker, frame.year, lags)
        for own in (model, pickle.loads(pickle.dumps(model))):
            assert_same_cov(own.summary(target).cov, expected)
            assert own.summary(target).convention == model.summary(0).convention


@pytest.mark.parametrize("cov", COVS)
def test_levels_too_many_to_list_are_absorbed(cov):
    frame = gappy(MANY, 12)
    values, levels, _ = within(frame, ["x", "z", "y"], ["worker"], frame.w)
    book = Textbook.of(values[:, :2], values[:, 2], frame.w)
    expected = over_time(book, cov, frame.worker, frame.year, 3, 2 + levels)
    assert_same_cov(fit(frame, cov, 3, categorical=["worker"]).summary().cov[1:, 1:], expected)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("order", ["by group", "by time"])
@pytest.mark.parametrize("effects", [[], ["worker", "period"]])
def test_without_times_each_groups_rows_follow_each_other(effects, order, source):
    frame = gappy(150, 90, order, share=1)
    frame = frame.assign(period=frame.year) if effects else frame
    expected = fit(frame, "HAC", categorical=effects).summary()
    rows = SOURCES[source](frame.drop(columns="year"))
    found = fit(rows, "HAC", on=None, categorical=effects).summary()
    assert_same_cov(found.cov, expected.cov)
    assert found.convention == expected.convention


@pytest.mark.parametrize("source", SOURCES)
def test_one_series_with_times_has_the_errors_of_its_rows_in_order(source):
    frame = gappy(1, 20_000).drop(columns="worker")
    expected = Regressor(cov="HAC").fit(frame.sort_values("year").drop(columns="year"), "y", "w")
    found = Regressor(cov="HAC").fit(SOURCES[source](frame), "y", "w", on="year").summary()
    assert_same_cov(found.cov, expected.summary().cov)
    assert_allclose(found.p, expected.summary().p, atol=1e-12)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("cov", COVS)
def test_a_row_that_is_dropped_or_weightless_leaves_a_gap(cov, source):
    frame = gappy(30, 20).astype(float)
    holed = frame.copy()
    for start, column in enumerate(["x", "y", "worker", "year"]):
        holed.loc[start::37, column] = np.nan
    holed.loc[5::37, ["w", "year"]] = 0  # Their times repeat, but they don't count.
    found = fit(SOURCES[source](holed), cov, 3, missing="drop").summary()
    assert_same_cov(found.cov, fit(holed.dropna().query("w > 0"), cov, 3).summary().cov)
    assert found.n_dropped == holed.isna().any(axis=1).sum()


@pytest.mark.parametrize("cov", COVS)
def test_times_of_any_kind_give_the_same_errors(cov):
    frame = gappy(20, 15)
    year = frame.year
    days = pd.to_datetime(year, unit="D")
    expected = fit(frame, cov, 2).summary().cov
    kinds = [
        days,
        days.dt.tz_localize("Asia/Tokyo"),
        days.astype("category"),
        days.dt.date,
        pd.Timestamp("2020-01-01") + pd.to_timedelta(year, unit="ns"),
        pd.to_timedelta(year, unit="s"),
        pd.Categorical(year, sorted(set(year), key=str)),
        year.to_numpy() + 2**62,
        (year / 7 - 3).astype("float32"),
        year.tolist(),
        pl.Series(year.to_numpy()),
    ]
    for times in kinds:
        assert_array_equal(
            fit(frame.drop(columns="year"), cov, 2, on=times).summary().cov, expected
        )


@pytest.mark.parametrize("cov", COVS)
def test_threads_change_no_bit(cov):
    frame = gappy(300, 100)
    assert_array_equal(*(fit(frame, cov, n_jobs=jobs).summary().cov for jobs in (1, 3)))


def test_a_column_within_one_time_has_no_driscoll_kraay_error():
    frame = gappy(40, 25).assign(event=lambda f: (f.year == 9) * (f.worker % 2))
    summary = fit(frame, "DK").summary()
    assert_array_equal(np.isnan(summary.std_err), [False, False, False, True])
    assert any("'event'" in note and "one time" in note for note in summary.notes)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("order", ["shuffled", "by group"])
@pytest.mark.parametrize("lags", [0, 2])
def test_a_time_that_repeats_in_a_series_is_refused_with_remedies_that_work(lags, order, source):
    frame = gappy(20, 500, order, share=1)
    frame = pd.concat([frame, frame.query("worker == 7 and year == 400")], ignore_index=True)
    rows = SOURCES[source](frame)
    with raises_naming("on", "400", "'7'", "groups", "DK"):
        fit(rows, "HAC", lags)
    assert np.isfinite(fit(rows, "DK", lags).summary().std_err).all()


def test_a_panel_without_its_groups_is_refused():
    frame = gappy(5, 20, share=1).assign(year=lambda f: pd.to_datetime(f.year + 59, unit="D"))
    with raises_naming("1970-03-01", "groups", "DK"):
        Regressor(cov="HAC").fit(frame, "y", on="year")


@pytest.mark.parametrize("source", SOURCES)
def test_dates_in_x_must_be_in_order_unless_times_are_given(source):
    frame = gappy(1, 260, "by time", share=1).drop(columns=["worker", "w"])
    frame["year"] = pd.to_datetime(frame.year, unit="h")
    model = Regressor(cov="HAC", lags=4)
    expected = model.fit(SOURCES[source](frame), "y").summary().cov
    backwards = frame[::-1].reset_index(drop=True)
    assert_same_cov(model.fit(SOURCES[source](backwards), "y").summary().cov, expected)
    # The only fault lies between two of the lazy source's batches.
    turned = pd.concat([frame[-21:], frame[:-21]], ignore_index=True)
    with raises_naming("'year'", "out of order", "on", "groups"):
        model.fit(SOURCES[source](turned), "y")
    assert_same_cov(model.fit(turned, "y", on=turned.year).summary().cov, expected)
    with raises_naming("'year'", "repeats", "on", "groups", "DK"):
        model.fit(SOURCES[source](frame.iloc[[0, *range(260)]].reset_index(drop=True)), "y")


def test_within_groups_only_dates_that_turn_back_are_refused():
    frame = gappy(9, 30).assign(year=lambda f: pd.to_datetime(f.year, unit="D"))
    with raises_naming("'year'", "within a group", "on"):
        fit(frame, "HAC", on=None)
    born = frame.assign(year=pd.to_datetime(frame.worker**2, unit="D"))
    assert np.isfinite(fit(born, "HAC", on=None).summary().std_err).all()


@pytest.mark.parametrize(
    ("settings", "arguments", "words"),
    [
        ({"cov": "DK"}, {"groups": "worker"}, ["on", "DK"]),
        ({"cov": "HC1"}, {"on": "year"}, ["on", "HAC", "DK"]),
        ({"cov": "HAC"}, {"groups": ["worker", "year"]}, ["groups", "on"]),
        ({"cov": "DK"}, {"on": ["worker", "year"]}, ["on", "one column"]),
        ({"cov": "DK", "lags": 10}, {"on": "year"}, ["lags", "10", "times"]),
        ({"cov": "HAC", "lags": 10}, {"groups": "worker"}, ["lags", "10", "times"]),
        ({"cov": "DK"}, {"on": "date"}, ["on", "'date'"]),
        ({"cov": "DK"}, {"on": [1, 2]}, ["on", "2", "50"]),
        ({"cov": "DK"}, {"on": ["May", "June"] * 25}, ["on", "text", "to_datetime"]),
        ({"cov": "DK"}, {"on": [*range(49), np.nan]}, ["on", "49", "drop"]),
        ({"cov": "DK"}, {"on": [*range(49), np.inf]}, ["on", "49"]),
        ({"cov": "HAC"}, {"groups": [*[1] * 49, None]}, ["groups", "49", "drop"]),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, arguments, words):
    with raises_naming(*words):
        Regressor(**settings).fit(gappy(5, 10, share=1), "y", **arguments)


def test_a_lazy_source_names_its_times_and_dask_may_pass_them():
    frame = gappy(10, 30)
    with raises_naming("lazy", "on"):
        fit(pl.from_pandas(frame).lazy(), "DK", on=frame.year)
    rows = dd.from_pandas(frame, 4)
    found = fit(rows.drop(columns="year"), "HAC", on=rows.year).summary().cov
    assert_same_cov(found, fit(frame, "HAC").summary().cov)


def test_one_time_gives_no_errors_and_says_why():
    summary = fit(gappy(30, 1), "DK").summary()
    assert np.isnan(summary.std_err).all()
    assert any("only one time" in note for note in summary.notes)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("cov", "error"), [("HAC", 5.19207713249), ("DK", 4.52323671451)])
def test_a_formula_may_use_the_groups_and_the_times(cov, error, source):
    frame = SOURCES[source](pd.read_csv(data_path("tables/seatbelts.csv")))
    model = Regressor("I(1000 * fatalities) ~ log(income) + age | state + year", cov=cov, lags=2)
    summary = model.fit(frame, groups="state", on="year").summary()
    assert_allclose(summary.std_err[1], error, rtol=1e-9)


@pytest.mark.parametrize(
    "settings", [{"formula": "y ~ x + day"}, {"formula": "y ~ x:day"}, {"missing": "fill"}]
)
def test_dates_that_a_formula_or_a_fill_reads_must_be_in_order_too(settings):
    frame = gappy(1, 50).assign(day=lambda f: pd.to_datetime(f.year, unit="D"))[["x", "day", "y"]]
    y = None if "formula" in settings else "y"
    model = Regressor(cov="HAC", **settings)
    with raises_naming("'day'", "out of order"):
        model.fit(frame, y)
    found = model.fit(frame, y, on=frame.day).summary().cov
    assert_same_cov(found, model.fit(frame.sort_values("day"), y).summary().cov)


def test_effects_in_one_series_get_a_note_about_panels(rng):
    firm, year = np.divmod(np.arange(200), 10)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["x", "y"]).assign(firm=firm, year=year)
    model = Regressor("y ~ x | year", cov="HAC", lags=2)
    assert "one series" in " ".join(model.fit(frame).summary().notes)
    assert "one series" not in " ".join(model.fit(frame, groups="firm", on="year").summary().notes)
