"""A formula's rows may come in parts, however late its levels do."""

import pickle
from functools import reduce

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from checks import raises_naming
from formulas import assert_same_model, random_formula, survey
from gradfit import Regressor

# Each reference level comes last.
LATE = survey().sort_values(["a", "b", "k"], ascending=False, ignore_index=True)
PARTS = [LATE[start : start + 45] for start in range(0, len(LATE), 45)]
RICH = "log(y) ~ x*a + C(k, ref=2):z + bs(p, knots=[5], lower_bound=1, upper_bound=9) | firm:b"


def streamed(formula, parts, **settings):
    model = Regressor(formula, **settings)
    for part in parts:
        model = pickle.loads(pickle.dumps(model.partial_fit(part, sample_weight="w")))
    return model


@pytest.mark.filterwarnings("ignore::gradfit.RankWarning")
@pytest.mark.parametrize("seed", range(30))
def test_a_stream_and_a_merge_equal_the_whole_fit(seed):
    formula = random_formula(np.random.default_rng(seed))
    settings = {"alpha": 0.05 * (seed % 3 == 0)}
    whole = Regressor(formula, **settings).fit(LATE, sample_weight="w")
    merged = reduce(Regressor.merge, (streamed(formula, [part], **settings) for part in PARTS))
    for model in (streamed(formula, PARTS, **settings), merged):
        assert_same_model(model, whole, LATE)
        assert_allclose(model.summary().std_err, whole.summary().std_err, 1e-8)


def test_large_batches_follow_a_fit():
    frame = survey(90_000).sort_values("a", ascending=False)
    model = Regressor("y ~ x + x:a").fit(frame[:50_000]).partial_fit(frame[50_000:])
    assert_same_model(model, Regressor("y ~ x + x:a").fit(frame), frame, 1e-12)


def test_folds_stream():
    whole = Regressor(RICH, alpha="cv").fit(LATE, sample_weight="w")
    model = streamed(RICH, PARTS, alpha="cv")
    assert_allclose(model.path_.mse, whole.path_.mse, 1e-8)
    assert_same_model(model, whole, LATE)


def test_sgd_goes_on_as_levels_arrive():
    model = Regressor("y ~ x + x:a", solver="sgd", learning_rate=0.2, random_state=0)
    frame = LATE.assign(y=LATE.x * LATE.a.map({"east": 1, "north": 2, "south": 4}))
    model.partial_fit(frame[:100])
    for _ in range(120):
        model.partial_fit(frame)
    assert_allclose(model.coef_, [1, 1, 3], 1e-4)


def test_the_penalty_may_change_along_a_stream():
    model = streamed(RICH, PARTS[:-1]).set_params(alpha=0.1)
    merged = model.merge(Regressor(RICH, alpha=0.1))
    assert_same_model(merged, streamed(RICH, PARTS[:-1], alpha=0.1), PARTS[0])
    model.partial_fit(PARTS[-1], sample_weight="w")
    assert_same_model(model, Regressor(RICH, alpha=0.1).fit(LATE, sample_weight="w"), LATE)


def test_a_dot_merges_in_any_order_of_columns():
    formula = "y ~ (. - k - firm - w)**2"
    merged = Regressor(formula).fit(LATE[::2]).merge(Regressor(formula).fit(LATE.iloc[1::2, ::-1]))
    assert_same_model(merged, Regressor(formula).fit(LATE), LATE)


SOURCES = {
    "polars": pl.scan_parquet,
    "dataset": ds.dataset,
    "file": pq.ParquetFile,
    "duckdb": lambda path: duckdb.connect().read_parquet(str(path)),
    "dask": lambda path: dd.read_parquet(path).repartition(npartitions=7),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("cov", ["HC1", "cluster"])
def test_lazy_sources_give_the_same_errors(source, cov, tmp_path):
    LATE.to_parquet(tmp_path / "rows.parquet", row_group_size=50)
    arguments = {"sample_weight": "w", "groups": "firm" if cov == "cluster" else None}
    model = Regressor(RICH, cov=cov).fit(SOURCES[source](tmp_path / "rows.parquet"), **arguments)
    whole = Regressor(RICH, cov=cov).fit(LATE, **arguments)
    assert_same_model(model, whole, LATE)
    assert_allclose(model.summary().std_err, whole.summary().std_err, 1e-8)


def test_dask_adds_to_a_fit_and_predicts():
    model = Regressor(RICH).fit(LATE[:390]).partial_fit(dd.from_pandas(LATE[390:], 3))
    expected = Regressor(RICH).fit(LATE).predict(LATE)
    assert_allclose(model.predict(dd.from_pandas(LATE, 4)).compute(), expected, atol=1e-10)


def test_a_lazy_source_computes_only_the_columns_that_are_used():
    source = pl.from_pandas(LATE).lazy().with_columns(broken=pl.col("a").cast(pl.Int64))
    assert_same_model(Regressor(RICH).fit(source), Regressor(RICH).fit(LATE), LATE)
    with raises_naming("'xx'", "nearest", "'x'"):
        Regressor("y ~ xx").fit(pl.from_pandas(LATE).lazy())


def test_a_spline_in_parts_needs_its_knots():
    whole = Regressor("y ~ bs(p, df=4)").fit(LATE)
    for learn in (
        lambda: Regressor(whole.formula).fit(iter(PARTS)),
        lambda: whole.partial_fit(LATE),
        lambda: whole.merge(whole),
    ):
        with raises_naming("'bs(p, df=4)'", "knots", "lower_bound"):
            learn()


def test_a_stream_keeps_its_formula():
    model = Regressor("y ~ x").fit(LATE)
    for formula in ("y ~ z", None):
        with raises_naming("formula", "y ~ x"):
            model.set_params(formula=formula).partial_fit(LATE)
    with raises_naming("formula"):
        Regressor("y ~ x").fit(LATE).merge(Regressor("y ~ z").fit(LATE))
