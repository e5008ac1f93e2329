"""Columns of text in every container: each label is one level, and no two labels share one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gradfit import Regressor

# They differ only in length, in a NUL, or in their last byte, about each size that is held apart.
LABELS = sorted(
    {"", "é", "日本語" * 2, "a\0b", "a\0c"}
    | {"x" * length + end for length in (0, 3, 10, 11, 12, 13, 14, 15, 16, 40) for end in "ab\0"}
)


def in_pieces(values, kind):
    """Chunks that start within a byte of their buffers, with an empty one among them."""
    whole = pa.array(["unused", None, "unused", *values], kind)
    return pa.chunked_array([whole[3:14], whole[14:14], whole[14:]])


def as_views(values):
    if not hasattr(pa, "string_view"):
        pytest.skip("this pyarrow has no views")
    return pa.table({"g": in_pieces(values, pa.string_view())})


def of_polars(values):
    whole = pl.Series(["unused", None, "unused", *values])
    return pl.DataFrame({"g": whole[3:14].append(whole[14:])})


def fresh(values):
    return [value and value.encode().decode() for value in values]


CONTAINERS = {
    "shared objects": lambda values: pd.DataFrame({"g": values}, dtype=object),
    "fresh objects": lambda values: pd.DataFrame({"g": fresh(values)}, dtype=object),
    "backwards": lambda values: pd.DataFrame({"g": values[::-1]}, dtype=object)[::-1],
    "python strings": lambda values: pd.DataFrame({"g": values}, dtype="string[python]"),
    "arrow strings": lambda values: pd.DataFrame({"g": values}, dtype="string[pyarrow]"),
    "string": lambda values: pa.table({"g": in_pieces(values, pa.string())}),
    "large string": lambda values: pa.table({"g": in_pieces(values, pa.large_string())}),
    "views": as_views,
    "polars": of_polars,
    "dict": lambda values: {"g": np.array(values, object)},
    "records": lambda values: [{"g": value} for value in values],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("gaps", [0, 9])
def test_each_label_gets_the_mean_of_its_own_rows(container, gaps):
    rng = np.random.default_rng(0)
    pool = LABELS * 5 + [None] * gaps
    values = [pool[place] for place in rng.permutation(len(pool))]
    y = rng.normal(size=len(values))
    model = Regressor(fit_intercept=False, missing="drop").fit(CONTAINERS[container](values), y)
    assert list(model.coef_names_) == [f"g[{label}]" for label in LABELS]
    means = [y[[value == label for value in values]].mean() for label in LABELS]
    np.testing.assert_allclose(model.coef_, means, rtol=1e-12)
    assert model.n_samples_seen_ == 5 * len(LABELS)


@pytest.mark.parametrize("container", ["views", "polars", "parquet"])
def test_labels_that_come_again_and_again_keep_their_rows(container, rng, tmp_path):
    """The later labels, and those that share a slot with another, are found all the same."""
    pool = np.array([None, *LABELS, *(f"label {i:0{i % 9}}" for i in range(400))], object)
    places = np.r_[rng.integers(200, size=50_000), rng.integers(len(pool), size=50_000)]
    values = pool[places]
    y = rng.normal(size=len(values))
    if container == "parquet":
        of_polars(list(values)).write_parquet(tmp_path / "rows.parquet")
        X = pl.read_parquet(tmp_path / "rows.parquet")
    else:
        X = CONTAINERS[container](list(values))
    model = Regressor(fit_intercept=False, missing="drop", categorical=["g"]).fit(X, y)
    means = {f"g[{pool[own]}]": y[places == own].mean() for own in range(1, len(pool))}
    assert dict(zip(model.coef_names_, model.coef_, strict=True)) == pytest.approx(means, abs=1e-14)


@pytest.mark.parametrize("container", ["shared objects", "large string", "polars"])
def test_more_labels_than_are_remembered_stay_apart(container):
    ids = np.random.default_rng(1).permutation(80_000) // 2
    names = [f"customer {number}" for number in range(40_000)]
    frame = CONTAINERS[container]([names[number] for number in ids])
    np.testing.assert_allclose(Regressor().fit(frame, ids).predict(frame), ids, atol=1e-6)


def test_the_number_of_threads_changes_no_bit():
    rng = np.random.default_rng(2)
    ids = (300 * rng.random(200_000) ** 4).astype(int) + np.arange(200_000) // 50_000 * 100
    frame = pl.DataFrame({"g": ids, "y": rng.normal(size=len(ids))})
    frame = frame.with_columns(g=pl.format("id {}", "g"))
    one, four = (Regressor(fit_intercept=False, n_jobs=n).fit(frame, "y") for n in (1, 4))
    np.testing.assert_array_equal(one.coef_, four.coef_)
    means = frame.group_by("g").mean().sort("g")["y"]
    np.testing.assert_allclose(four.coef_, means, atol=1e-12)


def test_objects_that_are_made_as_they_are_read_are_not_taken_for_earlier_ones():
    labels = np.array(["ab", "cd", "ef"] * 20)
    model = Regressor(fit_intercept=False).fit({"g": labels}, [1, 2, 3] * 20)
    np.testing.assert_allclose(model.coef_, [1, 2, 3])


def test_bytes_that_are_no_utf8_are_refused():
    column = pa.array([b"a", b"\xff"] * 2).view(pa.string())
    with pytest.raises(ValueError, match="column 'g' holds text that is not valid UTF-8"):
        Regressor().fit(pa.table({"g": column}), [1, 2, 3, 4])
