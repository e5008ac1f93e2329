"""What is said of a formula's fit names the right things, and its advice can be followed."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gradfit import RankWarning, Regressor, compare, plot

RNG = np.random.default_rng(0)
FIRM, YEAR = np.divmod(np.arange(120), 6)
PANEL = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["x", "z", "y"])
PANEL = PANEL.assign(firm=FIRM, year=2000 + YEAR, treated=FIRM < 10, five=FIRM % 5)
PANEL["date"] = pd.to_datetime(PANEL.year.astype(str), format="%Y")
PANEL["arm"] = np.where(PANEL.treated, "treated", "control")
GAPPED = PANEL.assign(x=PANEL.x.mask(PANEL.index % 7 == 0))
EVENT = "y ~ C(year, ref=2002):{} | firm + year"


def test_no_window_is_filled_from_rows_outside_it():
    model = Regressor("y ~ I(x * z)", missing="fill")
    with pytest.raises(ValueError, match="a:b"):
        model.fit_rolling(GAPPED, window=30)
    with pytest.raises(ValueError, match="a:b"):
        model.fit_groups(GAPPED, by="arm")
    model = Regressor("y ~ x:z", missing="fill")
    assert_allclose(model.fit_rolling(GAPPED, window=30).coef[29], model.fit(GAPPED[:30]).coef_)


def test_a_reference_is_named_with_its_whole_term():
    summary = Regressor(EVENT.format("treated")).fit(PANEL).summary()
    assert summary.baselines == ["year[2002]:treated"]
    later = summary.estimate({"year[2003]:treated": 1})
    assert summary.estimate({"year[2003]:treated": 1, "year[2002]:treated": -1}) == later
    crossed = Regressor("y ~ x*arm").fit(PANEL).summary()
    assert crossed.baselines == ["arm[control]"]
    assert crossed.estimate({"x": 1, "x:arm[control]": 1}) == crossed.estimate({"x": 1})


def test_dates_as_levels_must_be_in_order_for_errors_over_time():
    model = Regressor("y ~ x | firm + date", cov="HAC", lags=2)
    with pytest.raises(ValueError, match="repeats a date"):
        model.fit(PANEL.sort_values(["date", "firm"]))
    with pytest.raises(ValueError, match="out of order within a group"):
        model.fit(PANEL.sample(frac=1, random_state=0), groups="firm")
    expected = model.fit(PANEL, groups="firm", on="date").summary().std_err[1]
    assert_allclose(model.fit(PANEL, groups="firm").summary().std_err[1], expected)


@pytest.mark.parametrize("formula", ["y ~ [x ~ y]", "y ~ [x ~ z] + y", "abs(y) ~ [x ~ abs(y)]"])
def test_a_target_is_no_instrument(formula):
    with pytest.raises(ValueError, match="can't explain itself"):
        Regressor(formula).fit(PANEL)


def test_an_interaction_has_one_row_however_it_is_spelled():
    formulas = ["y ~ x*arm | five:year", "y ~ arm*x | year:five"]
    table = compare(*(Regressor(own).fit(PANEL) for own in formulas))
    assert table["(1)"].tolist() == table["(2)"].tolist()


def test_the_advice_suits_a_formula():
    notes = Regressor("y ~ x", cov="cluster").fit(PANEL, groups="firm").summary().notes
    assert "write it after |" in notes[-1]
    with pytest.raises(ValueError, match="missing value") as caught:
        Regressor("y ~ [x ~ z]").fit(GAPPED)
    assert 'missing="fill"' not in str(caught.value)
    with pytest.warns(RankWarning, match=r"Drop 'I\(2 \* year\)'\.$"):
        Regressor("y ~ [x ~ z] + year + I(2 * year)").fit(PANEL)
    with pytest.warns(RankWarning, match="only parts of their terms"):
        Regressor(EVENT.format("treated")).fit(PANEL[~PANEL.treated | (PANEL.year != 2004)])


def test_a_first_stage_without_an_f_says_why():
    summary = Regressor("y ~ [x ~ C(year)]", cov="cluster").fit(PANEL, groups="five").summary()
    assert np.isnan(summary.first_stage["x"].f)
    assert any("first stage of 'x' has no F" in note for note in summary.notes)


def test_an_event_study_is_a_line_whatever_its_treatment_holds():
    drawn = [plot.coefficients(Regressor(EVENT.format(t)).fit(PANEL)) for t in ("treated", "arm")]
    assert_allclose(drawn[1].lines[0].get_xydata(), drawn[0].lines[0].get_xydata(), atol=1e-12)
    assert drawn[1].get_xlabel() == "year:arm"
    plt.close("all")
    with pytest.warns(RankWarning):
        absorbed = Regressor("y ~ C(year):treated | firm + year").fit(PANEL)
    with pytest.raises(ValueError, match="give it a reference"):
        plot.coefficients(absorbed)


def test_no_window_takes_its_knots_from_later_rows():
    with pytest.raises(ValueError, match="knots="):
        Regressor("y ~ bs(x, df=4)").fit_rolling(PANEL, window=60)
    model = Regressor("y ~ bs(x, knots=[0], lower_bound=-4, upper_bound=4)")
    assert_allclose(model.fit_rolling(PANEL, window=60).coef[59], model.fit(PANEL[:60]).coef_)


@pytest.mark.parametrize("settings", [{"sum_to": 1}, {"positive": True}])
def test_a_constraint_cant_depend_on_the_levels_that_a_part_lacks(settings):
    model = Regressor("y ~ z + x*arm", **settings)
    with pytest.raises(ValueError, match="lack some levels"):
        model.fit_groups(PANEL, by="year")
    with pytest.raises(ValueError, match="lack some levels"):
        model.fit_rolling(PANEL, window=30)


def test_a_stream_refuses_at_once_a_sum_that_no_later_rows_can_meet():
    with pytest.raises(ValueError, match="can't be met"):
        Regressor("y ~ x + z", bounds=(0, 0.4), sum_to=1).partial_fit(PANEL)


@pytest.mark.parametrize("formula", ["y ~ x*arm", "y ~ x:arm"])
def test_a_faded_level_leaves_its_products_too(formula):
    rows = pd.concat([PANEL, *[PANEL[60:]] * 4])
    whole, stream = (Regressor(formula, halflife=3) for _ in range(2))
    with pytest.warns(RankWarning):
        whole.fit(rows)
    for start in range(0, len(rows), 60):
        stream.partial_fit(rows[start : start + 60])
    with pytest.warns(RankWarning):
        assert_allclose(stream.coef_, whole.coef_, 1e-9)
    assert whole.coef_[-1] == 0


def test_durations_cant_follow_dates():
    model = Regressor("y ~ x", halflife="300d").fit(PANEL, on="date")
    with pytest.raises(ValueError, match="had dates as on"):
        model.partial_fit(PANEL, on=PANEL.date - PANEL.date[0])
