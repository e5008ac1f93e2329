"""Models side by side: as a frame, as text, as HTML and as LaTeX."""

import html
import pickle
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from checks import raises_naming
from fitting import noisy_frame
from gradfit import Regressor, compare
from panels import MANY, event_study
from reference import data_path

NAMES = [
    "log_wage",
    "50% & #1",
    "$x$ or $y",
    "{a}^~b",
    "\\input{secret}",
    "[first]",
    "*star",
    "<b>|</b>",
    "a--b`",
    "two\nlines\x1b[31m",
    "größe β",
    "価格 ą",
    "x" * 120,
]


@pytest.fixture
def hostile(rng):
    frame = pd.DataFrame(rng.normal(size=(60, len(NAMES) + 1)), columns=[*NAMES, "y_$"])
    frame["id_%"] = np.arange(60) % 5
    model = Regressor(cov="cluster", categorical=["id_%"]).fit(frame, "y_$", groups="id_%")
    return compare({"a_1 & <i>": model})


def test_the_seatbelt_table_has_fixests_figures():
    frame = pd.read_csv(data_path("tables/seatbelts.csv"))
    plain = Regressor("I(1000 * fatalities) ~ log(income)").fit(frame)
    formula = "I(1000 * fatalities) ~ seatbelt + log(income) | state + year"
    panel = Regressor(formula, cov="cluster", missing="drop").fit(frame, groups="state")
    table = compare(plain, pickle.loads(pickle.dumps(panel)))
    assert isinstance(table, pd.DataFrame)
    assert list(table["(2)"].items()) == [
        ("target", "I(1000 * fatalities)"),
        ("intercept", ""),
        ("", ""),
        ("log(income)", "9.774"),
        ("", "(6.550)"),
        ("seatbelt", "-3.741"),
        ("", "(1.393)"),
        ("state effects", "yes"),
        ("year effects", "yes"),
        ("errors", "clustered by state"),
        ("rows", "556"),
        ("R²", f"{panel.summary().r2:.4f}"),
        ("within R²", "0.0347"),
    ]
    rest = ["", "", "no", "no", "classical", "765", f"{plain.summary().r2:.4f}", ""]
    assert list(table["(1)"])[5:] == rest


@pytest.mark.parametrize("scale", [1e-9, 1, 999.99, 1e5, 1e12])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_every_estimate_has_four_digits_with_its_error_beneath(scale, fit_intercept):
    frame = noisy_frame().assign(y=lambda f: f.y * scale, kind=np.resize(["u", "v", "w"], 200))
    summary = Regressor(cov="HC1", fit_intercept=fit_intercept).fit(frame, "y").summary()
    cells = compare(summary).iloc[1:-3, 0]
    assert list(cells.index[::2]) == summary.names
    assert_allclose(cells[::2].astype(float), summary.coef, rtol=5e-4)
    assert_allclose(cells[1::2].str.strip("()").astype(float), summary.std_err, rtol=5e-4)


def test_each_kind_of_errors_is_named_and_each_target_has_a_column():
    frame = event_study(30, 20)
    models = [
        Regressor("y + x ~ treated", cov="HC3").fit(frame),
        Regressor("y ~ x", cov="HAC", lags=3).fit(frame, groups="unit", on="period"),
        Regressor("y ~ x", cov="DK").fit(frame, on="period"),
        Regressor("y ~ x", cov="cluster").fit(frame, groups=["unit", "period"]),
        Regressor("y ~ x", cov="cluster").fit(frame, groups=frame.unit.to_numpy()),
        Regressor("y ~ x", alpha=1).fit(frame),
    ]
    table = compare(*models)
    assert list(table.columns[:3]) == ["(1) y", "(1) x", "(2)"]
    kinds = ["HC3", "HC3", "HAC(3)", "DK(2)", "clustered by unit and period", "clustered", "none"]
    assert list(table.loc["errors"]) == kinds
    assert "within R²" not in table.index
    assert compare(models).equals(table)


@pytest.mark.parametrize("units", [30, 130, MANY])
def test_without_a_formula_large_or_listed_categories_are_the_effects(units):
    frame = event_study(units, 3).drop(columns="treated").astype({"unit": "category"})
    table = compare(Regressor(categorical=["period"]).fit(frame, "y"))
    assert list(table.index[:5]) == ["target", "x", "", "unit effects", "period effects"]


def test_columns_that_are_only_named_like_products_keep_their_own_rows(rng):
    columns = ["a:b", "b:a"]
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=[*columns, "y"])
    table = compare(*(Regressor().fit(frame[[name]], frame.y) for name in columns))
    assert (table.loc[columns] != "").to_numpy().tolist() == [[True, False], [False, True]]


def test_coefficients_that_share_a_name_each_have_a_row():
    model = Regressor().fit(noisy_frame().rename(columns={"a": "intercept"}), "y")
    found = compare(model).loc["intercept", "(1)"].astype(float)
    assert_allclose(found, [model.intercept_, model.coef_[0]], rtol=5e-4)


def test_text_is_never_cut_short_and_has_no_control_characters(hostile):
    long = compare(Regressor("y ~ C(period)").fit(event_study(3, 70)))
    assert len(repr(long).splitlines()) == 1 + len(long)
    assert len(repr(hostile).splitlines()) == 1 + len(hostile)
    assert "x" * 120 in repr(hostile)
    assert "\x1b" not in str(hostile)


def test_names_stay_text_in_html(hostile):
    page = hostile._repr_html_()
    assert not re.search(r"<[bi]>|\$[^<]*\$", page)
    cells = re.findall(r"<th [^>]*>(.*?)</th>", re.sub("</?span>", "", page), re.DOTALL)
    assert list(map(html.unescape, cells)) == ["", *hostile.columns, *hostile.index]


def test_names_stay_text_in_latex_even_after_the_frame_is_changed(hostile):
    pytest.importorskip("jinja2")
    code = hostile.drop("rows").rename(columns=str.upper).to_latex()
    for escaped in (
        r"A\_1 \& \textless{}I\textgreater{}",
        r"50\% \& \#1",
        r"\textbackslash{}input\{secret\}",
        "\n{}[first]",
        "\n{}*star",
        r"clustered by id\_\%",
        r"größe $\beta$",
    ):
        assert escaped in code
    assert "\n$x$ or $y &" in hostile.to_latex(escape=False)
    assert hostile.to_latex(escape=True, columns=hostile.columns) == hostile.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(hostile, tmp_path):
    pytest.importorskip("jinja2")
    hostile.to_latex(tmp_path / "table.tex", caption="Wages")
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + r"\input{table}\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("models", "words"),
    [([], ["compare", "none"]), ([3], ["compare", "int"]), ([Regressor()], ["not fitted"])],
)
def test_what_is_no_fitted_model_is_refused(models, words):
    with raises_naming(*words):
        compare(*models)
