"""The fit as text, and in a notebook."""

import warnings
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from gradfit import Regressor
from reference import HOURS, SCORES

STUDY = pd.DataFrame({"hours": HOURS, "score": SCORES})
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": RNG.uniform(1, 2, 3000), "z": RNG.normal(size=3000)})
FRAME["g"] = RNG.choice(list("abc"), 3000)
FRAME["firm"] = np.arange(3000) % 500
FRAME["band"] = pd.cut(FRAME.z.rank(), 25)


def shown(model):
    return "".join(ET.fromstring(model._repr_html_()).itertext())


def test_the_line_of_the_six_students():
    model = Regressor().fit(STUDY, "score")
    assert model.equation() == "score = 3.206·hours + 13.71"
    assert model.equation(7) == f"score = {3286 / 1025:.7g}·hours + {14054 / 1025:.7g}"
    assert shown(model) == "Regressor()\nscore = 3.206·hours + 13.71"


@pytest.mark.parametrize(
    ("settings", "y", "expected"),
    [
        ({}, "-2 * x - 3e-7 * z - 5", "y = -2·x - 3e-07·z - 5"),
        ({}, "123456 * x + z + 1e9", "y = 123456·x + 1·z + 1e+09"),
        ({"fit_intercept": False}, "2 * x - z", "y = 2·x - 1·z"),
        ({"bounds": {"x": (0, 0)}}, "4 * z + 1", "y = 4·z + 1"),
        ({"alpha": 1e6, "l1_ratio": 1}, "0 * x - 7", "y = -7"),
        ({"fit_intercept": False}, "0 * x", "y = 0"),
    ],
)
def test_signs_zeros_and_sizes(settings, y, expected):
    assert Regressor(**settings).fit(FRAME[["x", "z"]], FRAME.eval(y).values).equation() == expected


@pytest.mark.parametrize(
    ("formula", "y", "expected"),
    [
        ("log(y) ~ poly(x, 2)", "exp(x - 2 * x**2 + 3)", "log(y) = 1·x - 2·I(x ** 2) + 3"),
        ("y ~ g + x - 1", "2 * x + 1 + (g == 'b')", "y = 1·g[a] + 2·g[b] + 1·g[c] + 2·x"),
        ("y ~ x:g", "x + x * (g == 'c') - 1", "y = 1·x:g[a] + 1·x:g[b] + 2·x:g[c] - 1"),
        ("y ~ 1", "0 * x + 2.5", "y = 2.5"),
        ("y ~ x | firm", "2 * x + firm + 1", "y = 2·x + firm[…] + 1"),
        ("y ~ x:C(firm) + z", "x * (firm + 1) + z + 1", "y = 1·z + x:firm[…] + 1"),
        ("y ~ band + x", "2 * x + code + 1", "y = 2·x + band[…] + 1"),
    ],
)
def test_formulas_with_or_without_their_state(formula, y, expected, tmp_path):
    table = FRAME.assign(y=FRAME.assign(code=FRAME.band.cat.codes).eval(y, engine="python"))
    model = Regressor(formula).fit(table)
    model.save(tmp_path / "model", state=False)
    assert model.equation() == Regressor.load(tmp_path / "model").equation() == expected


def test_only_the_largest_categories_shrink_and_none_need_to():
    table = FRAME[["g", "firm", "x"]]
    y = FRAME.x + FRAME.firm + 2 * (FRAME.g == "b") - (FRAME.g == "c") + 9
    model = Regressor(categorical=["firm"]).fit(table, y.values)
    assert model.equation() == "y = 2·g[b] - 1·g[c] + 1·x + firm[…] + 9"
    assert model.equation(max_terms=3) == "y = 1·x + g[…] + firm[…] + 9"
    firms = " + ".join(f"{k}·firm[{k}]" for k in range(1, 500))
    assert model.equation(max_terms=None) == f"y = 2·g[b] - 1·g[c] + {firms} + 1·x + 9"


def test_a_wide_model_counts_what_it_leaves_out(rng):
    X = rng.normal(size=(60, 40))
    model = Regressor().fit(X, X @ np.arange(1, 41) - 1)
    first = " + ".join(f"{j + 1}·x{j}" for j in range(20))
    assert model.equation() == f"y = {first} + … (20 more) - 1"
    assert len(shown(Regressor(alpha=1).fit(rng.normal(size=(5, 20_000)), np.arange(5)))) < 600


def test_each_target_and_each_quantile_has_a_line():
    table = STUDY.assign(lost=100 - SCORES)
    model = Regressor().fit(table, ["score", "lost"])
    assert model.equation() == "score = 3.206·hours + 13.71\nlost = -3.206·hours + 86.29"
    assert model.equation(target="lost") == "lost = -3.206·hours + 86.29"
    x = np.repeat([0, 1], 5)
    model = Regressor(loss="quantile", quantile=[0.1, 0.9]).fit(
        x, (1 + x) * np.tile(range(1, 6), 2)
    )
    assert model.equation() == "y at 0.1 = 1·x0 + 1\ny at 0.9 = 5·x0 + 5"
    many = Regressor().fit(HOURS, np.outer(SCORES, range(1, 31)))
    assert shown(many).splitlines()[10:] == ["y9 = 32.06·x0 + 137.1", "… (20 more)"]


def test_names_stay_text():
    name = "<script>$a$ & \n</script>"
    model = Regressor().fit(STUDY.rename(columns={"hours": name}), "score")
    assert shown(model).endswith("3.206·<script>$a$ & \\n</script> + 13.71")
    assert {element.tag for element in ET.fromstring(model._repr_html_()).iter()} == {"pre", "span"}


@pytest.mark.parametrize("option", [{"digits": 0}, {"digits": 2.5}, {"max_terms": -1}])
def test_a_bad_count_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Regressor().fit(HOURS, SCORES).equation(**option)


def test_a_model_without_an_answer_shows_only_its_repr():
    with pytest.raises(AttributeError, match="not fitted"):
        Regressor().equation()
    assert Regressor()._repr_html_() is None
    assert Regressor(learning_rate=1.0).partial_fit(HOURS, SCORES)._repr_html_() is None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert Regressor().partial_fit(np.c_[HOURS, HOURS], SCORES)._repr_html_() is None
    assert shown(Regressor().partial_fit(STUDY, "score")).endswith("3.206·hours + 13.71")


def test_a_pipeline_shows_it_as_any_other_step():
    pipeline = make_pipeline(StandardScaler(), Regressor(alpha=2))
    assert "Regressor(alpha=2)" in estimator_html_repr(pipeline)
    assert "Regressor(alpha=2)" in estimator_html_repr(pipeline.fit(HOURS[:, None], SCORES))


@pytest.mark.parametrize(("offset", "degree"), [(0, 5), (1940, 3)])
def test_terms_that_cancel_get_the_digits_to_give_the_fit(offset, degree):
    study = STUDY.assign(hours=STUDY.hours + offset)
    terms = " + ".join(f"I(hours**{power})" for power in range(1, degree + 1))
    right = Regressor(f"score ~ {terms}").fit(study).equation().split(" = ")[1]
    found = eval(right.replace("·", "*"), {"I": np.asarray, "hours": study.hours.astype(float)})
    expected = np.polyval(np.polyfit(HOURS, SCORES, degree), HOURS)
    assert abs(found - expected).max() < 1


def test_centred_columns_that_nearly_repeat_get_their_digits():
    a, gap = np.random.default_rng(0).normal(size=(2, 50))
    columns = {"a": a - a.mean(), "b": a - a.mean() + 1e-4 * (gap - gap.mean())}
    y = 12345.678 * (columns["a"] - columns["b"]) + columns["a"] / 3
    right = Regressor().fit(pd.DataFrame(columns), y).equation().split(" = ")[1]
    assert abs(eval(right.replace("·", "*"), columns) - y).max() < 0.01 * y.std()
