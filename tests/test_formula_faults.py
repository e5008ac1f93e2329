"""A formula is data: what it can't mean is refused by name, and nothing in it is run."""

import numpy as np
import pandas as pd
import pytest

from checks import raises_naming
from formulas import survey
from gradfit import Regressor

SURVEY = survey().assign(day=pd.date_range("2020-01-01", periods=400, tz="Asia/Tokyo"))
MANY = [f"v{j}" for j in range(40)]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ scale(x)", ["scale", "log1p", "sqrt", "poly", "bs"]),
        ("y ~ log(np.sin(x))", ["np.sin", "known"]),
        ("y ~ x + frim", ["'frim'", "nearest", "'firm'"]),
        ("Y ~ x", ["'Y'", "nearest", "'y'"]),
        ("y ~ x +", ["parsed"]),
        ("y ~ log(x", ["parsed"]),
        ("y ~ I(x +* 2)", ["parsed"]),
        ("y ~ x ~ z", ["parsed"]),
        ("y ~ 1 | firm | x ~ z", ["parsed", "[a ~ z]"]),
        ("y ~ x | firm^z", ["parsed", "state:year"]),
        ("y ~ 0", ["neither"]),
        ("y ~ I(x^2)", ["I(x ** 2)"]),
        ("y ~ I(x > 1 & z < 2)", ["brackets"]),
        ("y ~ I(3)", ["no column"]),
        ("y ~ I(x * 1e999)", ["no column"]),
        ("y ~ 2:x", ["I(2 * x)"]),
        ("y - p ~ x", ["I(a - b)"]),
        ("y / p ~ x", ["I(a - b)"]),
        ("poly(y, 2) ~ x", ["left side"]),
        ("a ~ x", ["'a'", "left side"]),
        ("day ~ x", ["'day'", "left side"]),
        ("y ~ log(a)", ["'log(a)'", "'a'", "numbers"]),
        ("y ~ poly(a, 2)", ["'a'", "numbers"]),
        ("y ~ I(a < 'm')", ["'a'", "=="]),
        ("y ~ I(x == 'm')", ["'x'", "number"]),
        ("y ~ I(day > 5)", ["'day'", "dates"]),
        ("y ~ I(day > '2020-06-01')", ["'day'", "zone"]),
        ("y ~ log(x, 2)", ["one argument"]),
        ("y ~ log(poly(x, 2))", ["several columns"]),
        ("y ~ poly(x)", ["poly(x, k)"]),
        ("y ~ poly(x, 2.5)", ["poly(x, k)"]),
        ("y ~ poly(x, 2, raw=False)", ["raw"]),
        ("y ~ bs(x, df=2)", ["bs(x, df=k)"]),
        ("y ~ bs(x, df=4, degree=2)", ["cubic"]),
        ("y ~ bs(p, knots=[20])", ["knots", "bounds"]),
        ("y ~ bs(I(0 * x), df=4)", ["varies"]),
        ("y ~ C(x > 0)", ["I(x > 0)"]),
        ("y ~ C(a, Treatment('east'))", ["ref=level"]),
        ("y ~ C(a, ref='west'):x", ["west", "east", "north", "south"]),
        ("y ~ x | log(p)", ["effect", "log(p)"]),
        ("y ~ x | a | b", ["more than one"]),
        ("y ~ bs(x, df=1000000000)", ["too many columns"]),
        ("y ~ C(x):C(z)", ["'x:z'", "2048", "after |"]),
        (f"y ~ ({' + '.join(MANY)})**7", ["too many columns"]),
        (f"y ~ {' * '.join(MANY)}", ["too many columns"]),
        (f"y ~ {':'.join(MANY)}", ["too many columns"]),
        ("y ~ (x + z)**99999999999", ["too many columns"]),
        (f"y ~ {'(' * 5000}x{')' * 5000}", ["nested"]),
        (f"y ~ {'log(' * 100}x{')' * 100}", ["nested"]),
        (f"y ~ I({'-' * 1900}x)", ["nested"]),
        (f"y ~ I({'x+' * 9000}x)", ["characters"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_faulty_formula_is_refused_with_its_cause(formula, words):
    with raises_naming(*words):
        Regressor(formula).fit(SURVEY)


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "I(open('ran', 'w'))",
        "{__import__('os').mkdir('ran')}",
        "C(a, ref=open('ran', 'w'))",
        "bs(x, knots=[open('ran', 'w')])",
        "I([open('ran', 'w') for _ in 'a'])",
        "I((lambda: open('ran', 'w'))())",
    ],
)
def test_nothing_is_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {code}", f"{code} ~ ."):
        with raises_naming("formula"):
            Regressor(formula).fit(SURVEY)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("missing", ["raise", "drop", "fill"])
@pytest.mark.parametrize(
    ("formula", "value", "words"),
    [
        ("y ~ log(p)", 0, ["'log(p)'", "positive"]),
        ("log(p) ~ x", -1, ["'log(p)'", "positive"]),
        ("y ~ a:I(log(p) > 1)", 0, ["'I(log(p) > 1)'", "positive"]),
        ("y ~ bs(sqrt(p), df=4)", -1, ["'bs(sqrt(p), df=4)'", "root"]),
        ("y ~ I(1 / (1 / p))", 0, ["divides"]),
        ("y ~ exp(p)", 1000, ["overflows"]),
    ],
)
def test_a_value_that_a_term_cant_take_is_no_gap(formula, value, words, missing):
    frame = SURVEY.copy()
    frame.loc[137, "p"] = value
    model = Regressor(formula, missing=missing).fit(SURVEY)
    for use in (model.fit, model.predict if formula[0] == "y" else model.score):
        with raises_naming(*words, "row 137", f"'p' is {value}"):
            use(frame)


@pytest.mark.parametrize("column", ["p", "x", "a", "y"])
def test_a_gap_is_named_by_its_column(column):
    frame = SURVEY.copy()
    frame.loc[5, column] = None
    formula = "log(y) ~ poly(p, 2) + x:a"
    with raises_naming("row 5", f"column '{column}'"):
        Regressor(formula).fit(frame)
    model = Regressor(formula, missing="drop").fit(frame)
    assert model.n_samples_seen_ == 399
    assert list(np.flatnonzero(np.isnan(model.predict(frame)))) == ([] if column == "y" else [5])


def test_a_column_keeps_its_kind():
    model = Regressor("y ~ x:day + x:a").fit(SURVEY)
    with raises_naming("'day'", "dates", "numbers"):
        model.predict(SURVEY.assign(day=3))
    with raises_naming("'a'", "numbers"):
        model.predict(SURVEY.assign(a=3))


def test_numbers_as_text_are_refused_unless_they_are_meant_as_levels():
    frame = SURVEY.assign(k=SURVEY.k.astype(str))
    for formula in ("y ~ k", "y ~ x:k"):
        with raises_naming("'k'", "numbers as text"):
            Regressor(formula).fit(frame)
        assert Regressor(formula, categorical=["k"]).fit(frame).converged_
        assert Regressor(formula.replace("k", "C(k)")).fit(frame).converged_


def test_the_arguments_must_suit_a_formula():
    with raises_naming("y", "left side"):
        Regressor("y ~ x").fit(SURVEY, SURVEY.w)
    with raises_naming("y", "None"):
        Regressor("~ x").fit(SURVEY)
    with raises_naming("names", "frame"):
        Regressor("y ~ x").fit(np.eye(3))
    with raises_naming("formula", "3"):
        Regressor(3).fit(SURVEY)


def test_without_formulaic_the_extra_is_named(run_python):
    printed = run_python("""
        import sys
        sys.modules["formulaic"] = None
        from gradfit import Regressor
        try:
            Regressor("y ~ x").fit({"x": [1, 2], "y": [3, 4]})
        except ImportError as error:
            print(error)
    """)
    assert "gradfit[formula]" in printed
