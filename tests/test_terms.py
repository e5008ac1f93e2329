"""A formula's terms in tests and in the printed table."""

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.anova import anova_lm

from checks import raises_naming
from fitting import quietly
from gradfit import Regressor
from panels import MANY, Textbook, event_study, within
from reference import data_path


def published(name, formula, **settings):
    frame = pd.read_csv(data_path(f"tables/{name}.csv"))
    groups = "state" if settings.get("cov") == "cluster" else None
    return Regressor(formula, **settings).fit(frame, groups=groups).summary()


def test_the_return_to_education_is_tested_as_in_car():
    formula = "log(wage) ~ experience + I(experience**2) + education*gender"
    summary = published("cps1985", formula, cov="HC1")
    found = summary.estimate({"education": 1, "education:gender[male]": 1})
    assert_allclose(found[:2], [0.076219132186, 0.010480414064], rtol=1e-9)
    assert_allclose(summary.test("education", value=0.09).f, 4.9490775118, rtol=1e-9)


def test_type_two_tests_are_those_of_car():
    table = published("cps1985", "log(wage) ~ gender*union + education").anova()
    expected = [24.08178713948, 23.43628175889, 101.69919718431, 0.18293998136]
    assert_allclose(table.f[["gender", "union", "education", "gender:union"]], expected, rtol=1e-9)
    summary = published("warpbreaks", "breaks ~ wool*tension")
    assert_allclose(summary.anova().f, [3.7652883611, 8.4980466484, 4.1890689669], rtol=1e-9)
    assert list(summary.anova().df) == [1, 2, 2]
    assert_allclose(summary.test("wool:tension").f, 4.1890689669, rtol=1e-9)


def test_robust_type_two_tests_are_those_of_car():
    summary = published("cps1985", "log(wage) ~ gender*occupation*education", cov="HC3")
    expected = {  # Anova(white.adjust = "hc3") of car 3.1
        "gender": 24.7422211673,
        "occupation": 8.94317133648,
        "education": 28.1672773387,
        "gender:occupation": 2.23645392051,
        "gender:education": 1.25371759244,
        "occupation:education": 2.32419979617,
        "gender:occupation:education": 1.37990085074,
    }
    assert_allclose(summary.anova().f[list(expected)], list(expected.values()), rtol=1e-9)


def test_only_the_terms_after_the_bar_are_effects_for_within_r2():
    formula = "I(1000 * fatalities) ~ seatbelt + log(income) | state + year"
    summary = published("seatbelts", formula, cov="cluster", missing="drop")
    assert_allclose(summary.r2_within, 0.034736937221, rtol=1e-9)
    assert_allclose(summary.anova().f["seatbelt"], (3.7413562056 / 1.3925485931) ** 2, rtol=1e-9)
    assert np.isnan(published("seatbelts", "fatalities ~ income + state").r2_within)


def design_of_experiment(rng, levels=4, rows=900):
    counts = {"a": 2, "b": 3, "c": levels}
    frame = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in counts.items()})
    frame = frame.astype(str).radd("l").assign(x=rng.normal(3, 1, rows))
    return frame.assign(y=frame.x * (frame.a == "l1") + rng.normal(size=rows))


@pytest.mark.parametrize("right", ["a*b*c", "a*x + b*x + c", "a + a:b + x", "(a + b + x)**2"])
def test_type_two_tests_are_those_of_statsmodels(right, rng):
    frame = design_of_experiment(rng)
    table = Regressor(f"y ~ {right}").fit(frame).summary().anova()
    peer = anova_lm(smf.ols(f"y ~ {right}", frame).fit(), typ=2).drop("Residual")
    peer.index = [frozenset(name.split(":")) for name in peer.index]
    expected = peer.loc[[frozenset(name.split(":")) for name in table.index], ["F", "df", "PR(>F)"]]
    assert_allclose(table, expected, rtol=1e-7)


@pytest.mark.parametrize("levels", [4, 110])
def test_with_empty_cells_a_term_is_tested_by_the_fits_with_and_without_it(levels, rng):
    frame = design_of_experiment(rng, levels).query("not (b == 'l0' and c == 'l1')")
    frame = frame.query("not (b == 'l2' and c == 'l0')")
    summary = quietly(lambda: Regressor("y ~ x + b*c").fit(frame)).summary()

    def left(right):
        design = formulaic.model_matrix(right, frame).to_numpy(float)
        coef, _, rank, _ = np.linalg.lstsq(design, frame.y, rcond=1e-10)
        return np.array([((frame.y - design @ coef) ** 2).sum(), -rank])

    for term, others in {"x": "b*c", "b": "x + c", "c": "x + b", "b:c": "x + b + c"}.items():
        gain, df = left(others) - left(f"{others} + {term}")
        assert_allclose(
            summary.anova().loc[term][:2], [gain / df / summary.sigma**2, df], rtol=1e-8
        )


def test_a_term_goes_by_its_name_or_as_it_was_written():
    frame = event_study(40, 6)
    formula = "y ~ C(period, ref=2):treated + poly(x, 2) | unit + period"
    summary = Regressor(formula).fit(frame).summary()
    events = [name for name in summary.names if name.endswith(":treated")]
    assert summary.test("C(period, ref=2):treated") == summary.test("period:treated")
    assert summary.test("period:treated") == summary.test(*events)
    assert summary.test("poly(x, 2)") == summary.test("x", "I(x ** 2)")
    assert summary.test("period").df[0] == 5


@pytest.mark.parametrize("units", [12, 130, MANY])
@pytest.mark.parametrize("periods", [33, 150])
@pytest.mark.parametrize("term", ["C(period, ref=0):treated", "C(period)"])
def test_effects_take_a_line_each_and_every_other_coefficient_is_printed(term, periods, units):
    frame = event_study(units, periods).assign(shift=lambda f: (f.unit + f.period // 7) % 3)
    frame = frame.sample(min(len(frame), 12_000), random_state=0)
    model = Regressor(f"y ~ {term} | unit + shift", cov="HC1")
    summary = model.fit(frame).summary()

    dummies = (
        pd.get_dummies(frame.period).iloc[:, 1:].mul(frame.treated if ":" in term else 1, axis=0)
    )
    values, rank, _ = within(frame.join(dummies), [*dummies, "y"], ["unit", "shift"])
    book = Textbook.of(values[:, :-1], values[:, -1])
    errors = np.diag(book.cov("HC1", parameters=rank + periods - 1)) ** 0.5
    lines = str(summary).split("\n\n")[1].splitlines()[2:]
    assert lines[-2:] == [f"unit ({frame.unit.nunique():,} levels)", "shift (3 levels)"]
    printed = np.array([line.split()[1:3] for line in lines[:-2]], float)
    assert_allclose(printed, np.c_[book.coef, errors], rtol=6e-4)
    assert summary._repr_html_().count("<tr>") == 1 + 1 + (periods - 1) + 2
    expected = 1 - book.residuals @ book.residuals / (values[:, -1] @ values[:, -1])
    assert_allclose(summary.r2_within, expected, rtol=1e-9)


def test_a_penalised_table_folds_only_its_effects():
    table = str(Regressor("y ~ C(period) | treated", alpha=1).fit(event_study(4, 30)).summary())
    assert table.count("period[") == 30
    assert "treated (2 levels)" in table


def test_effects_that_repeat_each_other_draw_no_advice_to_drop_them():
    frame = event_study(12, 4).assign(region=lambda f: f.unit % 3)
    summary = Regressor("y ~ x | unit + region").fit(frame).summary()
    assert summary.baselines == []
    assert [note.split(",")[0] for note in summary.notes] == [
        "Some effects or indicators of gaps repeat each other"
    ]


def test_a_filled_column_is_tested_with_its_indicator():
    frame = event_study(12, 9).assign(x=lambda f: f.x.where(f.period != 4))
    summary = Regressor(missing="fill").fit(frame, "y").summary()
    both = summary.test("x", "x[missing]")
    assert_allclose(summary.anova().loc["x"], [both.f, 2, both.p], rtol=1e-12)
    assert summary.test("x").df[0] == 1


def test_an_absorbed_effect_has_robust_errors_once_it_is_written_as_a_term():
    frame = event_study(130, 5)

    def summary(formula):
        return Regressor(formula, cov="cluster").fit(frame, groups="unit").summary()

    with raises_naming("test", "C(year)"):
        summary("y ~ x | unit + period").test("period")
    assert summary("y ~ x + C(period) | unit").test("period").f > 1
