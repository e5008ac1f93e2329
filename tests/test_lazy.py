"""Streams find their levels as they go, and lazy sources stream through `fit`."""

import pickle
from functools import reduce
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from checks import raises_naming
from fitting import assert_same_fit
from frames import shops
from gradfit import Regressor
from gradfit._inputs.versions import is_older
from gradfit._progress import Reporter

SOURCES = {
    "dataset": ds.dataset,
    "scanner": lambda path: ds.dataset(path).scanner(batch_size=70),
    "reader": lambda path: pq.read_table(path).to_reader(70),
    "parquet file": pq.ParquetFile,
    "duckdb": lambda path: duckdb.read_parquet(str(path)),
    "csv chunks": lambda path: pd.read_csv(path.with_suffix(".csv"), chunksize=70),
    "generator": lambda path: (part for part in pl.read_parquet(path).iter_slices(70)),
    "dask": lambda path: dd.read_parquet(path, split_row_groups=True),
}
if hasattr(pl.LazyFrame, "collect_batches"):
    SOURCES["polars"] = pl.scan_parquet


@pytest.fixture
def data():
    """Sorted, so that the baseline is the last level to come."""
    rows = shops().sort_values(["town", "size"], ascending=False, ignore_index=True)
    rows.loc[[5, 300], "size"] = None
    return rows


@pytest.fixture
def path(data, tmp_path):
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=70)
    data.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.parquet"


def assert_same_model(model, expected):
    assert list(model.coef_names_) == list(expected.coef_names_)
    assert_same_fit(model, expected, rtol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_batches_in_any_order_equal_the_whole_fit(data, seed, declared, settings):
    if declared:
        data = data.astype({"size": pd.CategoricalDtype(["small", "unused", "medium", "large"])})
    settings, rng = {"missing": "drop"} | settings, np.random.default_rng(seed)
    whole, stream = Regressor(**settings).fit(data, "y", "w"), Regressor(**settings)
    batches = [data[start : start + 25] for start in rng.permutation(range(0, 400, 25))]
    batches[1:] = [rows[rng.permutation(data.columns)] for rows in batches[1:]]
    for rows in batches:
        stream = pickle.loads(pickle.dumps(stream)).partial_fit(rows, "y", "w")
    parts = [Regressor(**settings).partial_fit(rows, "y", "w") for rows in batches]
    for model in (stream, reduce(Regressor.merge, parts)):
        assert_same_model(model, whole)


def test_batches_that_declare_different_orders_are_sorted_in_any_order():
    batches = [
        pd.DataFrame({"g": pd.Categorical(list(o), list(o)), "y": [1.0, 2.0]})
        for o in ("cb", "ba", "ca")
    ]
    for order in (batches, batches[::-1]):
        assert list(Regressor().fit(iter(order), "y").coef_names_) == ["g[b]", "g[c]"]


def test_a_chunk_whose_levels_were_read_as_numbers_has_the_same_levels():
    first = pd.DataFrame({"g": ["A", "B", "7"], "y": [1, 2, 3]})
    later = pd.DataFrame({"g": [7.0, np.nan], "y": [5, 9]})
    for batch in (later, dd.from_pandas(later, 1)):
        model = Regressor(missing="drop").fit(first, "y").partial_fit(batch, "y")
        assert model.predict({"g": "7"}) == pytest.approx(4)


def test_text_where_a_stream_had_numbers_is_refused_with_the_setting():
    model = Regressor().partial_fit(pd.DataFrame({"g": [1, 2], "y": [1, 2]}), "y")
    with raises_naming("g", "categorical"):
        model.partial_fit(pd.DataFrame({"g": ["A"], "y": [1]}), "y")


def test_sgd_keeps_its_line_when_a_new_baseline_comes():
    data, model = shops(), Regressor(solver="sgd", random_state=0)
    later = data[data.town > "town 000"].drop(columns="w")
    before = model.fit(later, "y").predict(later)
    model.partial_fit(data[data.town == "town 000"][:1].assign(w=1e-12), "y", "w")
    assert "town[town 001]" in model.coef_names_
    assert_allclose(model.predict(later), before, rtol=1e-9)


@pytest.mark.parametrize("source", SOURCES)
def test_a_lazy_source_gives_the_whole_fit(data, path, source):
    model, whole = (
        Regressor(missing="drop").fit(X, "y", "w") for X in (SOURCES[source](path), data)
    )
    assert_same_model(model, whole)
    assert_allclose(model.summary().std_err, whole.summary().std_err, rtol=1e-9)
    model.partial_fit(SOURCES[source](path), "y", "w")
    assert model.n_samples_seen_ == 2 * whole.n_samples_seen_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt, ValueError])
def test_a_failure_midway_leaves_the_earlier_fit(method, failure):
    def batches():
        yield shops(seed=1)
        if failure is not ValueError:
            raise failure
        yield shops().assign(x=np.inf)

    model = Regressor().fit(shops(), "y")
    before = pickle.dumps(model)
    with pytest.raises(failure, match="row 400.*'x'" if failure is ValueError else None):
        getattr(model, method)(batches(), "y")
    assert pickle.dumps(model) == before


def test_the_bar_counts_the_rows_of_a_lazy_source(capsys):
    Regressor(verbose=1).fit(iter([shops(), shops(1000)]), "y")
    assert "1,400 rows read" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "y", "named"),
    [
        ({"solver": "sgd"}, "y", "sgd"),
        ({"loss": "huber"}, "y", "huber"),
        ({}, np.ones(400), "names"),
    ],
)
def test_what_one_pass_cannot_do_is_refused_before_any_is_read(settings, y, named):
    source = iter([shops()])
    with raises_naming(named):
        Regressor(**settings).fit(source, y)
    assert len(list(source)) == 1


def test_a_source_with_no_rows_is_refused():
    for source in (iter([]), pa.table(shops()[:0]).to_reader()):
        with raises_naming("empty"):
            Regressor().fit(source, "y")


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        ("sales.csv", "pd.read_csv"),
        (Path("sales.parquet"), "pd.read_parquet"),
        ("y ~ x + town", "setting"),
        (shops().groupby("town"), "categorical"),
        (pl.DataFrame({"a": [1]}).group_by("a"), "categorical"),
    ],
    ids=["text", "path", "formula", "pandas groups", "polars groups"],
)
def test_what_is_no_table_gets_advice(X, advice):
    with raises_naming("X", advice, error=TypeError):
        Regressor().fit(X, shops())


def test_other_methods_do_not_collect_a_lazy_source_unasked():
    with raises_naming("collect"):
        Regressor().fit(shops(), "y").predict(pl.from_pandas(shops()).lazy())


@pytest.mark.skipif(not is_older("duckdb", "2.0"), reason="later relations keep no result")
def test_a_relation_that_was_fetched_from_gives_every_row():
    connection = duckdb.connect()
    rows = connection.sql("select i x, 2 * i y from range(5000) t(i)")
    rows.fetchone()
    assert Regressor().fit(rows, "y").n_samples_seen_ == 5000


def test_another_query_on_the_connection_cannot_cut_a_relation_short(monkeypatch):
    connection = duckdb.connect()
    query = "select i x, 2 * i y from range(500000) t(i)"
    monkeypatch.setattr(Reporter, "update", lambda *_: connection.sql("select 1").fetchall())
    with pytest.raises((ValueError, duckdb.Error), match="connection"):
        Regressor().fit(connection.sql(query), "y")
    with connection.cursor() as own:
        assert Regressor().fit(own.sql(query), "y").n_samples_seen_ == 500_000


def test_a_relation_keeps_its_order_and_its_types():
    columns = "i x, sin(i * i) y, (i % 2)::varchar::enum('0', '1') g"
    query = f"select {columns} from range(9000) t(i) order by y"
    connection = duckdb.connect()
    rows = connection.sql(query)
    lazy, whole = (Regressor(cov="HAC").fit(X, "y").summary() for X in (rows, rows.df()))
    assert_allclose(lazy.std_err, whole.std_err, rtol=1e-9)
