"""Which rows, clusters and parameters count towards clustered errors, and what no t depends on."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fitting import quietly
from gradfit import Regressor
from panels import KINDS, MANY, Textbook, panel, with_ones


def slope_error(frame, effects, groups, partitions=0):
    source = dd.from_pandas(frame, partitions) if partitions else frame
    model = Regressor(cov="cluster", categorical=effects)
    summary = quietly(lambda: model.fit(source, "y", groups=groups)).summary()
    return summary.std_err[1], summary.df_inference


@pytest.mark.parametrize("singles", [0, 30, 200, MANY])
@pytest.mark.parametrize("partitions", [0, 9])
def test_singletons_count_neither_as_rows_nor_as_clusters(singles, partitions):
    i = np.arange(20 + singles)
    x = np.cos(i**2.0)
    frame = pd.DataFrame(
        {"x": x, "y": x / 2 + np.sin(i**3.0), "worker": np.where(i < 20, i // 4, i)}
    )
    found = slope_error(frame, ["worker"], "worker", partitions)
    assert_allclose(found, [0.21468755766, 4], rtol=1e-10)  # fixest's


@pytest.mark.parametrize("partitions", [0, 5])
@pytest.mark.parametrize(
    ("groups", "expected"),
    [  # fixest 0.14.2, with fixef.tol = 1e-11
        ("worker", [0.0570511878839, 74]),
        ("firm", [0.0951026250091, 10]),
        ("region", [0.0648306805402, 21]),
    ],
)
def test_rows_that_singletons_leave_alone_go_too(groups, expected, partitions):
    i = np.arange(420)
    frame = pd.DataFrame({"x": np.cos(i * 1.7), "y": np.cos(i * 1.7) / 2 + np.sin(i**2 % 97)})
    # After 300 rows come chains of three, which hang from a firm of the others' and unravel.
    chain, link = np.divmod(i - 300, 3)
    frame["worker"] = np.where(i < 300, i // 4, 100 + 2 * chain + link // 2)
    frame["firm"] = np.where(i < 300, i * 7 % 11, np.where(link == 0, chain % 11, 20 + chain))
    if groups == "region":
        frame["region"] = i // 14
    found = slope_error(frame, ["worker", "firm"], groups, partitions)
    assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("ids", [40, 150, MANY])
@pytest.mark.parametrize("extra", [["region"], ["decade"], ["region", "decade", "twin"]])
def test_a_category_that_adds_nothing_changes_no_error(ids, extra):
    frame = panel(ids, years=6)[["x", "y", "worker", "year"]]
    expected = slope_error(frame, ["worker", "year"], "worker")
    more = {"region": frame.worker % 13, "decade": frame.year // 3, "twin": -frame.year}
    frame = frame.assign(**{name: more[name] for name in extra})
    assert_allclose(slope_error(frame, ["worker", "year", *extra], "worker"), expected, rtol=1e-9)


def test_a_two_way_variance_that_is_not_positive_is_nan():
    negative = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(60, 3)) + 1, rng.normal(size=60)
        groups = rng.integers(4, size=(2, 60))
        raw = Textbook.of(with_ones(X), y).cov("cluster", groups=groups)
        is_known = np.diag(raw) > 0
        summary = Regressor(cov="cluster").fit(X, y, groups=list(groups)).summary()
        assert_allclose(summary.cov, np.where(np.outer(is_known, is_known), raw, np.nan), rtol=1e-8)
        assert any("negative" in note for note in summary.notes) != is_known.all()
        negative += not is_known.all()
    assert negative > 10


def awkward_panel(rng):
    """With singletons, a lone control, rare levels and few clusters, each by chance."""
    workers, firms = rng.choice([8, 30, 130]), rng.choice([4, 12])
    frame = panel(workers, firms, rng.integers(3, 6), seed=rng.integers(1000))
    frame = frame[rng.random(len(frame)) < rng.choice([0.55, 1])].reset_index(drop=True)
    frame["treated"] = 1.0 * ((frame.worker >= rng.integers(1, 4)) & (frame.year > 1))
    return frame


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("seed", range(25))
def test_no_t_depends_on_units_origins_orders_or_spellings(kind, seed):
    (settings, ways), rng = kind, np.random.default_rng(seed)
    frame, numbers = awkward_panel(rng), ["x", "z", "treated"]
    effects = [name for name in ("worker", "firm", "year") if rng.random() < 0.6]
    weighted = rng.random() < 0.5

    def t_of(frame, columns):
        model, groups = Regressor(categorical=effects, **settings), [frame[own] for own in ways]
        fit = quietly(
            lambda: model.fit(
                frame[columns], frame.y, frame.w if weighted else None, groups=groups or None
            )
        )
        return fit.summary().to_frame().t[numbers]

    other = frame.copy()
    for name in [*numbers, "y"]:
        other[name] = (frame[name] + rng.choice([0, 2000])) * 10.0 ** rng.integers(-9, 10)
    for name in ("worker", "firm", "year"):
        other[name] = [f"{name}-{own}" for own in rng.permutation(1000)[frame[name]]]
    if settings["cov"] != "HAC":
        other = other.sample(frac=1, random_state=seed)
    expected = t_of(frame, numbers + effects)
    found = t_of(other, list(rng.permutation(numbers + effects)))
    assert_array_equal(found.isna(), expected.isna())
    assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("groups", [["worker"], ["town"], ["worker", "town"]])
@pytest.mark.parametrize("noise", [1, 1e-4])
def test_effects_nested_in_the_clusters_leave_the_errors_of_their_dummies(groups, noise):
    frame = panel(150, years=6)
    frame["town"] = frame.worker % 25
    frame["y"] = frame.x + np.sin(frame.worker) + noise * frame.y
    frame.loc[::40, "w"] = 0
    model = Regressor(cov="cluster", categorical=["worker", "year"])
    X, labels = frame[["x", "z", "year", "worker"]], [frame[name] for name in groups]
    found = model.fit(X, frame.y, frame.w, groups=labels).summary().cov[1:8, 1:8]

    rows = frame[frame.w > 0]
    dummies = pd.get_dummies(rows[list(X)], columns=["year", "worker"], drop_first=True)
    expected = Textbook.of(with_ones(dummies), rows.y, rows.w).cov(
        "cluster", groups=[rows[name] for name in groups], parameters=8
    )
    assert_allclose(found, expected[1:8, 1:8], rtol=1e-8)
