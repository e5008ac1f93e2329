"""A warning or a note puts the thing at fault first, and its advice works."""

import numpy as np
import pandas as pd
import pytest

from checks import raises_naming
from gradfit import RankWarning, Regressor
from panels import MANY, panel


def flat(summary):
    return " ".join(str(summary).split())


@pytest.mark.parametrize("workers", [60, 150, MANY])
@pytest.mark.parametrize("columns", [["worker", "x", "born"], ["born", "x", "worker"]])
def test_a_column_that_effects_absorb_is_named_first_and_is_the_one_to_drop(workers, columns):
    frame, model = (
        panel(workers).assign(born=lambda f: 1950 + f.worker % 37),
        Regressor(categorical=["worker"]),
    )
    with pytest.warns(RankWarning, match=r"dependent: 'born'.*Drop 'born'"):
        model.fit(frame[columns], frame.y)
    assert model.summary().notes[0].startswith("The data cannot identify 'born'")
    model.fit(frame[columns].drop(columns="born"), frame.y)


def test_of_dependent_numbers_the_later_ones_are_to_be_dropped(rng):
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=list("abc"))
    X = X.assign(total=X.a + X.b, twice=2 * X.c)[["total", "a", "c", "b", "twice"]]
    with pytest.warns(RankWarning, match="Drop 'b', 'twice',"):
        Regressor().fit(X, rng.normal(size=50))
    Regressor().fit(X.drop(columns=["b", "twice"]), rng.normal(size=50))


@pytest.mark.parametrize(("towns", "states"), [(30, 3), (300, 3), (600, 150)])
def test_of_nested_categories_the_coarser_is_to_be_dropped(rng, towns, states):
    town = np.arange(3 * towns) % towns
    X = pd.DataFrame({"state": town % states, "town": town})
    with pytest.warns(RankWarning, match="Drop 'state'"):
        Regressor(categorical=list(X)).fit(X, rng.normal(size=len(X)))


@pytest.mark.parametrize("seed", range(10))
def test_columns_that_were_dependent_in_float32_are_named(seed):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([2, 3, 4], 500).astype(np.float32).astype(float)
    X = pd.DataFrame(shares, columns=list("abc")).assign(
        other=rng.normal(size=500), time=1.7e9 + rng.random(500)
    )
    y = X.a + rng.normal(size=500)
    assert "The columns 'a', 'b', 'c' are linearly dependent but for" in flat(
        Regressor().fit(X, y).summary()
    )
    assert not Regressor().fit(X.drop(columns="c"), y).summary().notes


def test_the_table_says_that_clusters_have_no_effects_and_that_a_fit_is_weighted():
    frame = panel(firms=30)[["x", "y", "firm", "w"]]
    model = Regressor(cov="cluster").fit(frame, "y", "w", groups="firm")
    assert flat(model.summary()).startswith("Weighted least-squares fit")
    assert "no effects for 'firm'" in flat(model.summary())
    model.set_params(categorical=["firm"]).fit(frame.drop(columns="w"), "y", groups="firm")
    assert flat(model.summary()).startswith("Least-squares fit")
    assert "no effects" not in flat(model.summary())
    assert flat(Regressor(alpha=1).fit(frame, "y", "w").summary()).startswith("Weighted fit")


@pytest.mark.parametrize("states", [50, 150])
def test_a_lost_error_of_a_treatment_is_not_buried_among_levels(states):
    frame = panel(states).assign(treated=lambda f: (f.worker == 3) & (f.year > 2))
    model = Regressor(cov="cluster", categorical=["worker"])
    notes = model.fit(frame[["worker", "treated", "y"]], "y", groups="worker").summary().notes
    assert notes[0].startswith("There is no clustered error for 'treated':")
    assert notes[1].startswith(
        f"There is no clustered error for 'intercept', {states - 1} levels of 'worker':"
    )


@pytest.mark.parametrize("name", ["intercept", "g[b]"])
def test_a_name_that_two_coefficients_share_is_refused(rng, name):
    X = pd.DataFrame({name: rng.normal(size=20), "g": np.resize(["a", "b"], 20)})
    with raises_naming(name, "more than one", "rename"):
        Regressor().fit(X, rng.normal(size=20)).summary().test(name)
