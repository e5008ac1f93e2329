"""Dask collections, on a real cluster of worker processes on loopback."""

import os
import pickle
import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.core import get_deps
from numpy.testing import assert_allclose

from cluster import local_client
from fitting import COLUMN_LIMIT, assert_same_fit, noisy, noisy_frame
from gradfit import RankWarning, Regressor


@pytest.fixture(scope="module", autouse=True)
def client():
    with local_client() as client:
        yield client


def never_computed(array, chunks=50):
    def fail(block):
        raise AssertionError("the data was computed")

    return da.from_array(array, chunks=chunks).map_blocks(fail, meta=array[:0])


@pytest.mark.parametrize(
    ("x_chunks", "y_chunks"),
    [
        pytest.param((200, 4), 200, id="one partition"),
        pytest.param(((1, 150, 2, 47), 4), (1, 150, 2, 47), id="uneven"),
        pytest.param(((0, 120, 0, 80, 0), 4), (0, 120, 0, 80, 0), id="empty"),
        pytest.param((70, (1, 3)), 70, id="split columns"),
        pytest.param((70, 4), 33, id="y chunked differently"),
    ],
)
def test_any_chunking_equals_the_fit_in_memory(x_chunks, y_chunks):
    X, y, weights = noisy(targets=2)
    lazy_X = da.from_array(X, chunks=x_chunks)
    lazy_y = da.from_array(y, chunks=(y_chunks, 1))
    model = Regressor().fit(lazy_X, lazy_y, da.from_array(weights, chunks=90))
    assert_same_fit(model, Regressor().fit(X, y, weights))
    assert_allclose(model.predict(lazy_X).compute(), model.predict(X), rtol=1e-13)


def test_one_lazy_feature_goes_with_a_y_in_memory():
    X, y, _ = noisy()
    model = Regressor().fit(da.from_array(X[:, 0], chunks=64), y, sample_weight=2.0)
    assert_allclose([*model.coef_, model.intercept_], np.polyfit(X[:, 0], y, 1))


def test_arrays_of_unknown_length_fit_and_predict():
    X, y, _ = noisy()
    lazy_X, lazy_y = da.from_array(X, chunks=(50, 4)), da.from_array(y, chunks=50)
    model = Regressor().fit(lazy_X[lazy_y > 3], lazy_y[lazy_y > 3])
    assert_same_fit(model, Regressor().fit(X[y > 3], y[y > 3]))
    assert_allclose(model.predict(lazy_X[lazy_y > 3]).compute(), model.predict(X[y > 3]))


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(lambda f: (f[["a", "b", "y"]], "y"), id="name"),
        pytest.param(lambda f: (f, ["y", "c"], "w"), id="names"),
        pytest.param(lambda f: (f[["a", "b"]], f.y, f.w), id="series"),
        pytest.param(lambda f: (f[["a", "b"]], f[["y", "c"]]), id="frames"),
    ],
)
def test_a_filtered_frame_equals_the_fit_in_memory(arguments):
    frame = noisy_frame().assign(w=np.linspace(0, 2, 200))
    lazy = dd.from_pandas(frame, npartitions=5)
    model = Regressor().fit(*arguments(lazy[lazy.w > 0.9]))  # Empties two partitions.
    assert_same_fit(model, Regressor().fit(*arguments(frame[frame.w > 0.9])))
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_allclose(model.predict(lazy[["y", "b", "a"]]).compute(), model.predict(frame))


def test_a_series_partitioned_differently_from_its_frame_is_aligned():
    frame = noisy_frame()
    X, y = dd.from_pandas(frame[["a", "b", "c"]], npartitions=3), dd.from_pandas(frame.y, 7)
    assert_same_fit(Regressor().fit(X, y), Regressor().fit(frame, "y"))


@pytest.mark.parametrize(
    "settings",
    [{"missing": "drop", "alpha": [0, 0.1, 1, 9], "l1_ratio": 0.5}, {"positive": True}],
)
def test_settings_apply_as_they_do_in_memory(settings):
    X, y, _ = noisy()
    if "missing" in settings:
        y[:60] = np.nan
    model = Regressor(**settings).fit(da.from_array(X, chunks=50), da.from_array(y, chunks=50))
    assert_same_fit(model, Regressor(**settings).fit(X, y), rtol=1e-9)


def test_a_cluster_fit_has_its_statistics_and_goes_on_streaming():
    frame = noisy_frame()
    model = Regressor().fit(dd.from_pandas(frame[:150], npartitions=4), "y")
    model.partial_fit(frame[150:], "y")
    assert_allclose(model.summary().p, Regressor().fit(frame, "y").summary().p, rtol=1e-9)


def test_a_lazy_batch_continues_a_stream_under_its_new_settings():
    frame = noisy_frame()
    model = Regressor().fit(frame[:50], "y").set_params(alpha=1.0)
    model.partial_fit(dd.from_pandas(frame[50:], npartitions=2), "y")
    assert_same_fit(model, Regressor(alpha=1.0).fit(frame, "y"))


def test_dependent_columns_warn_once_on_the_client():
    lazy = dd.from_pandas(noisy_frame(), npartitions=4)
    with pytest.warns(RankWarning, match="twin") as caught:
        assert Regressor().fit(lazy.assign(twin=lazy.a), "y").rank_ == 3
    assert len(caught) == 1


def test_a_fit_is_one_pass_and_a_tree_of_merges_that_sends_no_rows_back(client, tmp_path):
    def note_the_read(block):
        (tmp_path / uuid.uuid4().hex).touch()
        return block

    received, fan_in = [], []

    def watched(graph, keys, **options):
        tasks = graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph
        fan_in.extend(map(len, get_deps(dict(tasks))[0].values()))
        received.append(client.get(graph, keys, **options))
        return received[-1]

    rows = da.random.default_rng(0).normal(size=(60_000, 4), chunks=(1500, 4))
    rows = rows.map_blocks(note_the_read, meta=np.empty((0, 4)))
    with dask.config.set(scheduler=watched):
        model = Regressor().fit(rows[:, :3], rows[:, 3] + 2 * rows[:, 0])
    assert_allclose(model.coef_, [2, 0, 0], atol=0.02)
    assert len(list(tmp_path.iterdir())) == rows.npartitions
    assert max(fan_in) <= 16
    assert len(pickle.dumps(received)) < rows.blocks[0].nbytes


def test_predict_computes_nothing_and_keeps_the_model_as_it_was_then():
    X, y, _ = noisy()
    model = Regressor().fit(X, y)
    assert model.predict(never_computed(X)).shape == (200,)
    lazy, expected = model.predict(da.from_array(X, chunks=50)), model.predict(X)
    other = model.partial_fit(X, -y).predict(da.from_array(X, chunks=50))
    assert_allclose(dask.compute(lazy, other), [expected, model.predict(X)])


@pytest.mark.parametrize(
    ("settings", "columns", "named"),
    [
        ({"solver": "sgd"}, 4, "sgd"),
        ({"loss": "huber"}, 4, "huber"),
        ({"alpha": -1}, 4, "alpha"),
        ({}, COLUMN_LIMIT + 1, "2,?048"),
    ],
)
def test_what_cannot_be_done_in_one_pass_is_refused_before_any_work(settings, columns, named):
    X, y, _ = noisy(columns=columns)
    with pytest.raises(ValueError, match=f"(?i){named}"):
        Regressor(**settings).fit(never_computed(X), never_computed(y))


def test_a_lazy_y_is_never_collected_to_meet_an_x_in_memory():
    X, y, _ = noisy()
    with pytest.raises(ValueError, match="Dask"):
        Regressor().fit(X, never_computed(y))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, da.where(da.arange(200) == 123, np.nan, y)), "row 123|partition 2"),
        (lambda X, y: (X, y[:150]), "150"),
        (lambda X, y: (X[y > 99], y[y > 99]), "no rows|0 sample|empty"),
    ],
    ids=["NaN", "short y", "no rows"],
)
def test_bad_data_is_located_and_leaves_the_earlier_fit(spoil, message):
    X, y, _ = noisy()
    model = Regressor().fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(da.from_array(X, chunks=50), da.from_array(y, chunks=50)))
    assert pickle.dumps(model) == before


def test_a_worker_killed_during_the_fit_loses_and_repeats_no_row(client, tmp_path):
    workers = set(client.run(os.getpid).values())
    death = tmp_path / "death"

    def die_once(block, block_id=None):
        if block_id[0] == 10 and os.getpid() in workers and not death.exists():
            death.touch()
            os._exit(1)
        return block

    X, y, _ = noisy(2000)
    lazy_X = da.from_array(X, chunks=(100, 4)).map_blocks(die_once, meta=X[:0])
    model = Regressor().fit(lazy_X, da.from_array(y, chunks=100))
    assert death.exists()
    assert_same_fit(model, Regressor().fit(X, y))
    client.wait_for_workers(2, timeout=60)
    assert len(workers - set(client.run(os.getpid).values())) == 1


def test_partitions_with_their_columns_in_different_orders_are_matched_by_name(tmp_path):
    frame = noisy_frame()
    frame[:100].to_csv(tmp_path / "0.csv", index=False)
    frame[100:][["c", "b", "a", "y"]].to_csv(tmp_path / "1.csv", index=False)
    lazy = dd.read_csv(tmp_path / "*.csv")
    assert_same_fit(Regressor().fit(lazy, "y"), Regressor().fit(frame, "y"))
