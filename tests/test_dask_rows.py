"""Whatever built a Dask frame, a fit has the rows of `.compute()`, each beside its own target."""

import uuid

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from numpy.testing import assert_allclose

from cluster import local_client
from gradfit import Regressor

ROWS = 400
FEATURES = ["a", "b"]
SHUFFLE = r"can't be paired: a shuffle.*name the columns.*persist\(\)"


@pytest.fixture(scope="module", params=["default", "distributed"], autouse=True)
def scheduler(request):
    if request.param == "default":
        yield
        return
    with local_client():
        yield


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=["a", "b", "c", "y"])
    return table.assign(
        y=table.y + 2 * table.a - table.b,
        c=table.c.where(table.c < 1),
        w=rng.uniform(0.5, 2, ROWS),
        key=rng.integers(0, 20, ROWS),
        id=rng.permutation(ROWS),
    )


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for number, rows in table.groupby(table.index // 100):
        rows.to_parquet(folder / f"{number}.parquet", index=False)
        rows.to_csv(folder / f"{number}.csv", index=False)
    return folder


@pytest.fixture
def lazy(folder):
    """Four files, each with the labels 0 to 99."""
    return dd.read_parquet(str(folder / "*.parquet"))


@pytest.fixture(scope="module")
def model(table):
    return Regressor().fit(table[FEATURES], table.y)


def lookup(partitions):
    keys = np.random.default_rng(1).permutation(20)
    return dd.from_pandas(pd.DataFrame({"key": keys, "v": keys / 2}), npartitions=partitions)


def by_day(frame):
    timed = frame.assign(time=dd.to_datetime(frame.id, unit="h"))
    return timed.set_index("time").repartition(freq="7D")


def assert_fits(model, rows):
    """Compare with NumPy's weighted least squares on `rows`."""
    root = np.sqrt(rows.w.to_numpy())
    design = np.column_stack([rows[FEATURES], np.ones(len(rows))])
    expected = np.linalg.lstsq(design * root[:, None], rows.y * root, rcond=None)[0]
    assert_allclose([*model.coef_, model.intercept_], expected, atol=1e-10)
    assert model.n_samples_seen_ == len(rows)


def by_hand(model, rows):
    return rows[FEATURES].to_numpy() @ model.coef_ + model.intercept_


def arrays(frame):
    return frame[FEATURES].values, frame.y.values, frame.w.values


IN_ORDER = {
    "repartition by count": lambda f: f.repartition(npartitions=3),
    "filter and assign": lambda f: f[f.key > 4].assign(a=lambda rows: rows.a + rows.w),
    "dropna": lambda f: f.dropna(),
    "loc": lambda f: f.loc[f.key < 15],
    "sample": lambda f: f[[*FEATURES, "y", "w"]].sample(frac=0.5, random_state=0),
    "random_split": lambda f: f.random_split([0.5, 0.5], random_state=0)[0],
    "head": lambda f: f.head(150, npartitions=2, compute=False),
    "concat": lambda f: dd.concat([f, f[f.key > 9]]),
    "groupby": lambda f: f.groupby("key").mean(),
    "map_partitions": lambda f: f.map_partitions(lambda rows: rows.iloc[::-2]),
    "left merge with one partition": lambda f: f.merge(lookup(1), on="key", how="left"),
    "persisted merge": lambda f: f.merge(lookup(2), on="key", broadcast=False).persist(),
}
REORDERED = {
    "sort_values": lambda f: f.sort_values("key").reset_index(drop=True),
    "set_index": lambda f: f.set_index("key"),
    "repartition by frequency": by_day,
    "shuffle": lambda f: f.shuffle("key", ignore_index=True),
    "merge": lambda f: f.merge(lookup(2), on="key", broadcast=False),
    "broadcast merge": lambda f: f.merge(lookup(2), on="key", broadcast=True),
    "merge onto one partition": lambda f: lookup(1).merge(f, on="key"),
    "join": lambda f: f.set_index("key").join(lookup(2).set_index("key")),
    "drop_duplicates": lambda f: dd.concat([f, f]).drop_duplicates(subset=["id"]),
    "groupby in parts": lambda f: f.groupby("key").mean(split_out=2),
}


@pytest.mark.parametrize("operation", [*IN_ORDER, *REORDERED])
def test_fit_and_predict_have_the_rows_of_compute(operation, lazy, model):
    frame = (IN_ORDER | REORDERED)[operation](lazy)
    rows = frame.compute()
    assert_fits(Regressor().fit(frame[[*FEATURES, "y", "w"]], "y", "w"), rows)
    assert_fits(Regressor().partial_fit(frame[FEATURES], frame.y * 1, frame.w), rows)
    assert_allclose(np.sort(model.predict(frame).compute()), np.sort(by_hand(model, rows)))


@pytest.mark.parametrize("operation", IN_ORDER)
def test_arrays_from_a_frame_in_a_fixed_order_are_paired(operation, lazy):
    frame = IN_ORDER[operation](lazy)
    assert_fits(Regressor().fit(*arrays(frame)), frame.compute())


@pytest.mark.parametrize("operation", REORDERED)
def test_arrays_from_a_reordered_frame_are_refused(operation, lazy):
    with pytest.raises(ValueError, match=SHUFFLE):
        Regressor().fit(*arrays(REORDERED[operation](lazy)))


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(lambda f: (f[FEATURES], f.y.values), id="frame and array"),
        pytest.param(lambda f: (f[FEATURES], np.zeros(ROWS)), id="y in memory"),
        pytest.param(lambda f: (f[[*FEATURES, "y"]], "y", np.ones(ROWS)), id="weights in memory"),
        pytest.param(lambda f: (f[FEATURES], f.shuffle("id").y), id="shuffled again"),
        pytest.param(lambda f: (f[FEATURES].values[:, :1].astype("f4"), -f.y.values), id="derived"),
        pytest.param(
            lambda f: (
                da.stack([f.a.values, f.b.values], axis=1, allow_unknown_chunksizes=True),
                f.a.values,
            ),
            id="stacked",
        ),
    ],
)
def test_separate_runs_of_a_shuffle_are_refused_before_any_work(arguments, table):
    def fail(rows):
        raise AssertionError("the data was computed")

    frame = dd.from_pandas(table, npartitions=4).map_partitions(fail, meta=table[:0])
    with pytest.raises(ValueError, match=SHUFFLE):
        Regressor().partial_fit(*arguments(frame.shuffle("key", ignore_index=True)))


def test_arrays_from_a_sorted_frame_are_refused_and_both_remedies_give_the_slope(table):
    frame = dd.from_pandas(table.assign(y=2 * table.a), npartitions=8).sort_values("key")
    with pytest.raises(ValueError, match=SHUFFLE):
        Regressor().fit(frame[["a"]].values, frame.y.values)
    assert_allclose(Regressor().fit(frame[["a", "y"]], "y").coef_, 2)
    frame = frame.persist()
    assert_allclose(Regressor().fit(frame[["a"]].values, frame.y.values).coef_, 2)
    assert_allclose(Regressor().fit(frame[["a"]], frame.y.compute().to_numpy()).coef_, 2)


@pytest.mark.parametrize("lengths", [None, True])
def test_slices_of_one_array_share_its_shuffle(lengths, table):
    frame = dd.from_pandas(table, npartitions=4).sort_values("key")
    array = frame[[*FEATURES, "y", "w"]].to_dask_array(lengths=lengths)
    assert_fits(Regressor().fit(array[:, :2], array[:, 2], array[:, 3].astype(float)), table)


def test_a_unique_sorted_index_fixes_the_order_and_one_with_ties_does_not(lazy, table):
    rows = table.set_index("id").sort_index()
    X, y = lazy[[*FEATURES, "id"]].set_index("id"), lazy[["y", "id"]].set_index("id").y
    assert_fits(Regressor().fit(X, y, rows.w.to_numpy()), table)
    with pytest.raises(ValueError, match=SHUFFLE):
        Regressor().fit(lazy.set_index("key")[FEATURES], table.set_index("key").sort_index().y)


def test_a_series_with_other_labels_is_refused(lazy):
    with pytest.raises(ValueError, match=r"index of y differs.*name the columns"):
        Regressor().fit(lazy[FEATURES], lazy.y.map_partitions(lambda y: y[::-1]))


def test_partitions_of_equal_length_at_other_places_are_cut_again(table):
    frame = dd.from_pandas(table, npartitions=1)
    X = frame[FEATURES].repartition(divisions=[0, 100, 200, ROWS - 1])
    y = frame.y.repartition(divisions=[0, 200, 300, ROWS - 1])
    assert_fits(Regressor().fit(X, y, frame.w), table)


def test_csv_files_go_with_a_y_in_memory(folder, table):
    X = dd.read_csv(folder / "*.csv")[FEATURES]
    assert_fits(Regressor().fit(X, table.y.to_numpy(), table.w.to_numpy()), table)


@pytest.mark.parametrize("size", ["10kB", "50kB"])
def test_repartitioning_a_few_columns_by_size_loses_no_row(size, tmp_path):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(12_000, 31)), columns=[*map("c{}".format, range(30)), "y"])
    for number, rows in wide.groupby(wide.index // 1000):
        rows.to_parquet(tmp_path / f"{number}.parquet", index=False)
    frame = dd.read_parquet(tmp_path, columns=["c0", "y"]).repartition(partition_size=size)
    model = Regressor().fit(frame, "y")
    assert model.n_samples_seen_ == len(model.predict(frame).compute()) == 12_000
    assert_allclose([*model.coef_, model.intercept_], np.polyfit(wide.c0, wide.y, 1))
    frame = dd.read_parquet(tmp_path, columns=["c1", "y"]).repartition(partition_size=size)
    assert_allclose(Regressor().fit(frame.c1, frame.y).coef_, np.polyfit(wide.c1, wide.y, 1)[0])


@pytest.mark.parametrize(
    ("use", "needed"),
    [
        pytest.param(lambda f, m: Regressor().fit(f[["a", "y"]], "y"), "a y", id="name"),
        pytest.param(lambda f, m: Regressor().fit(f[["a"]], f.y, f.w), "a y w", id="series"),
        pytest.param(
            lambda f, m: Regressor().fit(f.shuffle("key")[["a"]], f.shuffle("key").y),
            "a y key",
            id="shuffled",
        ),
        pytest.param(lambda f, m: m.predict(f).compute(), "a b", id="predict"),
    ],
)
def test_only_the_needed_columns_are_read_and_only_once(use, needed, folder, model, tmp_path):
    class Watched(ArrowDatasetEngine):
        @classmethod
        def read_partition(cls, files, pieces, columns, *others, **options):
            (tmp_path / uuid.uuid4().hex).write_text(" ".join(columns))
            return ArrowDatasetEngine.read_partition(files, pieces, columns, *others, **options)

    use(dd.read_parquet(str(folder / "*.parquet"), engine=Watched), model)
    assert [set(read.read_text().split()) for read in tmp_path.iterdir()] == [
        set(needed.split())
    ] * 4


@pytest.mark.parametrize("source", ["from_map", "from_delayed"])
def test_x_and_y_share_one_run_of_the_function_that_loads_them(source, table, tmp_path):
    def load(number):
        with (tmp_path / str(number)).open("x"):  # Fails on a second run.
            return table[number::4].sample(frac=1, random_state=number, ignore_index=True)

    if source == "from_map":
        frame = dd.from_map(load, range(4), meta=table[:0])
    else:
        frame = dd.from_delayed([*map(dask.delayed(load), range(4))], meta=table[:0])
    assert_fits(Regressor().fit(frame[FEATURES], frame.y, frame.w), table)


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda f: dd.concat([f, f[["c"]]]), id="a piece without the model's columns"),
        pytest.param(lambda f: f.sort_values("id").head(50, compute=False), id="sorted head"),
    ],
)
def test_predict_keeps_the_rows_that_selecting_columns_would_lose(build, lazy, table):
    model, frame = Regressor(missing="drop").fit(table[FEATURES], table.y), build(lazy)
    assert_allclose(model.predict(frame).compute(), by_hand(model, frame.compute()))


def test_predictions_made_in_map_partitions_stay_beside_their_rows(lazy, model):
    frame = lazy.shuffle("key", ignore_index=True)
    rows = frame.map_partitions(lambda rows: rows.assign(predicted=model.predict(rows))).compute()
    assert len(rows) == ROWS
    assert_allclose(rows.predicted, by_hand(model, rows))


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(lambda f, rows: (f[FEATURES], rows.y.to_numpy()), id="y in memory"),
        pytest.param(lambda f, rows: (f[FEATURES] * 1, da.from_array(rows.y.values)), id="lazy y"),
        pytest.param(lambda f, rows: (f[FEATURES].values, rows.y.to_numpy()), id="values"),
        pytest.param(lambda f, rows: (f[FEATURES].values, rows.y), id="values and series"),
        pytest.param(lambda f, rows: (da.from_array(rows[FEATURES].values), f.y), id="sorted y"),
        pytest.param(lambda f, rows: (f, "y", rows.w.to_numpy()), id="weights"),
    ],
)
def test_rows_that_from_pandas_sorted_are_refused_beside_unsorted_ones(arguments, table):
    rows = table.sample(frac=1, random_state=0)[[*FEATURES, "y", "w"]]
    with pytest.raises(ValueError, match=r"from_pandas.*sort=False"):
        Regressor().fit(*arguments(dd.from_pandas(rows, 4), rows))
    unsorted = Regressor().fit(*arguments(dd.from_pandas(rows, 4, sort=False), rows))
    assert_allclose(unsorted.coef_[:2], [2, -1], atol=0.2)


def test_rows_that_from_pandas_sorted_together_are_paired(table):
    frame = dd.from_pandas(table.sample(frac=1, random_state=0), 4)
    assert_fits(Regressor().fit(frame[FEATURES], frame.y, frame.w), table)
    assert_fits(Regressor().fit(*arrays(frame)), table)
    assert_fits(Regressor().fit(frame[FEATURES], table.y, frame.w.values), table)


@pytest.mark.parametrize("operation", [*IN_ORDER, *REORDERED])
def test_predictions_stay_beside_their_rows(operation, lazy, model):
    frame = (IN_ORDER | REORDERED)[operation](lazy)
    rows = frame.assign(predicted=model.predict(frame)).compute()
    assert len(rows) == len(frame)
    assert_allclose(rows.predicted, by_hand(model, rows))


def test_predictions_carry_the_index_of_a_sorted_frame(table):
    frame = dd.from_pandas(table, 4).sort_values("key")
    for y in ("y", ["y", "w"]):
        model = Regressor().fit(table[FEATURES], table[y])
        assert_allclose(model.predict(frame).compute().loc[table.index], model.predict(table))
