"""What reads a fit's rows again refuses any others."""

import dask.dataframe as dd
import numpy as np
import pytest

from checks import raises_naming
from gradfit import Regressor
from panels import panel

CHANGES = {
    "fewer rows": lambda f: f[1:],
    "another x": lambda f: f.assign(x=f.x.where(f.index != 5, 70)),
    "a shuffled column": lambda f: f.assign(idle=f.idle[::-1].to_numpy()),
    "a shifted y": lambda f: f.assign(y=f.y + 0.01),
    "larger weights": lambda f: f.assign(w=2 * f.w),
    "shuffled weights": lambda f: f.assign(w=f.w[::-1].to_numpy()),
    "other levels": lambda f: f.assign(worker=f.worker[::-1].to_numpy()),
}


@pytest.mark.parametrize("workers", [30, 150])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_influence_takes_the_fits_own_rows_in_any_order(rng, workers, change):
    frame = panel(workers)[["x", "worker", "y", "w"]].assign(idle=rng.normal(size=5 * workers))
    model = Regressor(categorical=["worker"]).fit(frame, "y", "w")
    forward, backward = (model.influence(own, "y", "w") for own in (frame, frame[::-1]))
    np.testing.assert_allclose(backward.leverage[::-1], forward.leverage)
    with raises_naming("sample_weight", "fit", "predict_interval"):
        model.influence(change(frame), "y", "w")


@pytest.mark.parametrize("rows", [50, 100_000])
@pytest.mark.parametrize("cov", ["HC1", "HC3", "HAC", "cluster"])
def test_a_source_with_a_random_column_is_refused(rng, rows, cov):
    lazy = dd.from_pandas(panel(rows // 5)[["x", "y", "firm"]], 1)
    lazy = lazy.map_partitions(lambda part: part.assign(noise=rng.random(len(part))))
    with raises_naming("other rows", "collect"):
        Regressor(cov=cov).fit(lazy, "y", groups="firm")
