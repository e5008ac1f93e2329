"""Categories that stay as columns beside eliminated ones, and panels in their own order."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from checks import raises_naming
from fitting import quietly
from gradfit import Regressor
from panels import MANY, Textbook, panel, within

NUMBERS = ["x", "z"]
KINDS = {
    "HC1": ({"cov": "HC1"}, []),
    "HC3": ({"cov": "HC3"}, []),
    "HAC": ({"cov": "HAC", "lags": 7}, []),
    "two ways": ({"cov": "cluster"}, ["a", "b"]),
}


@pytest.fixture(scope="module")
def rows():
    """70 trades, and two ways to cluster that cross everything."""
    frame = panel(MANY, firms=110, years=6)
    trade, a, b = np.random.default_rng(1).integers([70, 300, 200], size=(len(frame), 3)).T
    frame = frame.assign(trade=trade, a=a, b=b, y=frame.y + np.cos(trade))
    frame.loc[::50, "w"] = 0
    return frame


def textbook(frame, effects, small):
    """That of the numbers and one category's dummies, their names, and all the parameters."""
    frame = frame[frame.w > 0]
    dummies = pd.get_dummies(frame[small], drop_first=True).rename(columns=f"{small}[{{}}]".format)
    names = [*NUMBERS, *dummies]
    values, rank, leverage = within(frame.join(dummies), [*names, "y"], effects, frame.w)
    book = Textbook.of(values[:, :-1], values[:, -1], frame.w)
    return book._replace(leverage=book.leverage + leverage), names, rank + len(names)


def cov_of(summary, names):
    return pd.DataFrame(summary.cov, summary.names, summary.names).loc[names, names].to_numpy()


def assert_same_cov(found, expected):
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=1e-10)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("effects", [["worker"], ["worker", "firm"]])
@pytest.mark.parametrize("kind", KINDS)
def test_many_kept_levels_have_the_textbooks_errors(rows, kind, effects, parts):
    settings, groups = KINDS[kind]
    X = rows[[*NUMBERS, *effects, "trade", *groups, "y", "w"]]
    X = X if parts == 1 else dd.from_pandas(X, npartitions=parts)
    model = Regressor(categorical=[*effects, "trade"], **settings)
    summary = model.fit(X, "y", "w", groups=groups or None).summary()

    book, names, parameters = textbook(rows, effects, "trade")
    labels = [rows[name][rows.w > 0] for name in groups]
    expected = book.cov(model.cov, groups=labels, lags=model.lags, parameters=parameters)
    assert_same_cov(cov_of(summary, names), expected)


@pytest.mark.parametrize("cov", ["HC1", "HAC"])
def test_many_printed_levels_beside_listed_ones_have_the_textbooks_errors(cov):
    frame = panel(120, years=40)[[*NUMBERS, "worker", "y"]]
    rng = np.random.default_rng(2)
    small = {name: rng.integers(20, size=len(frame)) for name in "abcd"}
    frame = frame.assign(**small)
    ids = ["worker", *small]
    lags = 5 if cov == "HAC" else None
    summary = Regressor(categorical=ids, cov=cov, lags=lags).fit(frame, "y").summary()
    design = pd.get_dummies(frame.drop(columns="y"), columns=ids, drop_first=True)
    book = Textbook.of(np.column_stack([np.ones(len(frame)), design]), frame.y)
    assert_same_cov(summary.cov, book.cov(cov, lags=lags))


@pytest.mark.parametrize("cov", ["HC1", "HAC"])
def test_threads_change_no_bit(rows, cov):
    X = rows[[*NUMBERS, "worker", "trade"]]
    models = (Regressor(categorical=["worker", "trade"], cov=cov, n_jobs=n) for n in (1, 3))
    assert_array_equal(*(model.fit(X, rows.y).summary().cov for model in models))


@pytest.mark.parametrize("grouped", ["worker", "firm"])
@pytest.mark.parametrize("strays", [0, 3])
def test_a_category_that_only_groups_eliminated_levels_changes_no_other_error(
    rows, grouped, strays
):
    """With strays, a few rows join regions 1 and 2, so the data tell those two apart."""
    region = rows[grouped] % 9
    region[region.index[(region == 1) & (rows.w > 0)][:strays]] = 2
    frame = rows.assign(region=region)
    ids = ["worker", "firm", "region", "year"]
    model = Regressor(categorical=ids, cov="HC1")
    summary = quietly(lambda: model.fit(frame[[*NUMBERS, *ids]], frame.y, frame.w)).summary()

    book, names, parameters = textbook(frame, ids[:3], "year")
    assert summary.df_resid == len(book.residuals) - parameters
    table = summary.to_frame()
    assert_allclose(table.coef[names], book.coef, rtol=1e-10)
    assert_same_cov(cov_of(summary, names), book.cov("HC1", parameters=parameters))
    assert table.std_err[[f"region[{level}]" for level in range(1, 9)]].isna().all()
    assert_allclose((frame.y - model.predict(frame))[frame.w > 0], book.residuals, atol=1e-9)


@pytest.mark.parametrize("order", ["sorted", "reversed", "sorted at first"])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_panel_in_its_own_order_has_each_workers_effect(order, offset):
    """Large effects in x have the rows summed again, in two words."""
    frame = panel(9000, years=8).sort_values("worker", ascending=order != "reversed")
    if order == "sorted at first":
        frame = pd.concat([frame[:9000], frame[9000:].sample(frac=1, random_state=0)])
    frame = frame.assign(x=frame.x + offset * np.cos(frame.worker)).reset_index(drop=True)
    frame.loc[::11, "worker"] = np.nan
    model = Regressor(categorical=["worker"], missing="drop")
    model.fit(frame[[*NUMBERS, "worker"]], frame.y, frame.w)

    frame = frame.dropna()
    values = within(frame, [*NUMBERS, "y"], ["worker"], frame.w)[0]
    book = Textbook.of(values[:, :2], values[:, 2], frame.w)
    assert_allclose(model.coef_[:2], book.coef, rtol=1e-10)
    assert_allclose(frame.y - model.predict(frame), book.residuals, atol=1e-7)


def test_a_refused_interval_names_the_absorbed_effects_and_its_remedies_work():
    frame = panel(120)
    model = Regressor("y ~ x | worker + year", cov="HC1").fit(frame)
    with raises_naming("worker", "year", "absorbed", 'cov="classical"'):
        model.predict_interval(frame, kind="confidence")
    assert np.isfinite(model.predict_interval(frame, kind="prediction")).all()
    model.set_params(cov="classical").fit(frame)
    assert np.isfinite(model.predict_interval(frame, kind="confidence")).all()
