"""Formulas give R's columns, and the fits of those columns."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from formulas import assert_same_model, coefficients, matrices, random_formula, survey
from frames import as_frame
from gradfit import RankWarning, Regressor
from reference import data_path, digits, nist

SURVEY = survey()
RICH = "log(y) ~ x*a + a:b + poly(z, 2) + bs(p, knots=[3, 6], lower_bound=1, upper_bound=9)"


def assert_equals_formulaic(formula, frame):
    """Every name, estimate and error, with NaN for just those that the columns don't identify."""
    y, X = matrices(formula, frame)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = Regressor(formula).fit(frame)
    summary = model.summary()
    assert summary.names == list(X.columns), formula
    rank = np.linalg.matrix_rank(X)
    assert {own.category for own in caught} == ({RankWarning} if rank < X.shape[1] else set())
    inverse = np.linalg.pinv(X, rcond=1e-11)
    is_identified = np.isclose(np.diag(inverse @ X.to_numpy()), 1)
    fitted = X.to_numpy() @ inverse @ y
    errors = np.sqrt(np.sum((y - fitted) ** 2) / (len(y) - rank) * np.sum(inverse**2, axis=1))
    assert summary.df_resid == len(y) - rank
    assert_allclose(summary.coef, np.where(is_identified, inverse @ y, np.nan), 1e-8, 1e-10)
    assert_allclose(summary.std_err, np.where(is_identified, errors, np.nan), 1e-8)
    assert_allclose(model.predict(frame), fitted, atol=1e-9)


@pytest.mark.parametrize("seed", range(120))
def test_a_random_formula_has_formulaics_columns_and_their_fit(seed):
    has_empty_cell = seed % 3 == 0
    frame = SURVEY.query("a != 'south' or b != 'yes'") if has_empty_cell else SURVEY
    assert_equals_formulaic(random_formula(np.random.default_rng(seed)), frame)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (x + z + a)**2",
        "y ~ a / x",
        "y ~ a*b*C(k) - a:b",
        "y ~ 0 + a:b",
        "y ~ . - firm - w",
        "y ~ 1",
        "y ~ bs(p, df=6):b + b",
        "y ~ bs(x, knots=[-1, 0.5])",
        "y ~ I(x / p - 2 * z) + np.log1p(p) + log10(p):b + exp(-x) + np.abs(z) + I(p ** -0.5)",
        "I(1000 * y / p) ~ {x + z} + I(k % 3) + I(-p // 2)",
        "I(a == 'east') ~ I((x > 0) & (z <= p / 9)) + I(b != 'no') + I(0 >= z)",
    ],
)
def test_formulaics_syntax_means_the_same(formula):
    assert_equals_formulaic(formula, SURVEY)


def test_cps1985_has_rs_coefficients_and_robust_errors():
    formula = "log(wage) ~ experience + I(experience**2) + education*gender"
    model = Regressor(formula, cov="HC1").fit(pd.read_csv(data_path("tables/cps1985.csv")))
    rows = model.summary().to_frame().loc[["I(experience ** 2)", "education:gender[male]"]]
    assert_allclose(rows.coef, [-0.00055848096582, -0.03814243216559], 1e-9)
    assert_allclose(rows.std_err, [0.00012427065731, 0.01464771516745], 1e-9)
    man = {"experience": 10, "education": 16, "gender": "male"}
    assert model.predict(man) == pytest.approx(2.322562778, rel=1e-9)


def test_cps1985_has_rs_spline():
    formula = "log(wage) ~ bs(age, df=5) + occupation + occupation:education"
    model = Regressor(formula).fit(pd.read_csv(data_path("tables/cps1985.csv")))
    assert model.summary().r2 == pytest.approx(0.31957054229, rel=1e-10)
    assert model.summary().df_resid == 517
    record = {"age": 33, "education": 14, "occupation": "sales"}
    assert model.predict(record) == pytest.approx(2.0141586864, rel=1e-10)


def test_warpbreaks_has_rs_interaction():
    model = Regressor("breaks ~ wool*tension").fit(pd.read_csv(data_path("tables/warpbreaks.csv")))
    row = model.summary().to_frame().loc["wool[B]:tension[L]"]
    assert_allclose([row.coef, row.std_err], [-10.55555555556, 7.2935226915], 1e-10)


def test_seatbelts_has_fixests_clustered_errors():
    formula = "I(1000 * fatalities) ~ seatbelt + log(income) | state + year"
    model = Regressor(formula, missing="drop", cov="cluster")
    summary = model.fit(pd.read_csv(data_path("tables/seatbelts.csv")), groups="state").summary()
    assert summary.n_samples == 556
    assert_allclose(summary.coef[1:3], [-3.7413562056, 9.7743355675], 1e-9)
    assert_allclose(summary.std_err[1:3], [1.3925485931, 6.5497215146], 1e-9)


@pytest.mark.parametrize(
    ("name", "degree", "limit"),
    [("Pontius", 2, 13.5), ("Filip", 10, 7.6), ("Wampler1", 5, 15), ("Wampler5", 5, 15)],
)
def test_poly_keeps_the_digits_of_nists_polynomials(name, degree, limit):
    problem = nist(name)
    model = Regressor(f"y ~ poly(x, {degree})").fit({"x": problem.X[:, 0], "y": problem.y})
    assert list(model.coef_names_) == ["x", *(f"I(x ** {k})" for k in range(2, degree + 1))]
    assert digits([model.intercept_, *model.coef_], problem.coef) >= limit - 0.1


def test_a_spline_goes_on_as_a_straight_line():
    model = Regressor("y ~ bs(p, knots=[3, 6], lower_bound=2, upper_bound=8)").fit(SURVEY)
    curve = BSpline([2] * 4 + [3, 6] + [8] * 4, [0, *model.coef_], 3)
    points = np.array([-40, 0, 2, 2.5, 6, 8, 8.1, 100])
    within = points.clip(2, 8)
    expected = model.intercept_ + curve(within) + (points - within) * curve(within, 1)
    assert_allclose(model.predict(points), expected, 1e-12)


def test_knots_that_fall_on_a_bound_move_inside_as_in_r():
    frame = SURVEY.assign(p=SURVEY.p.clip(lower=4.5))
    second = frame.p.quantile(2 / 3)
    written = Regressor(f"y ~ bs(p, knots=[{4.5 + (second - 4.5) / 8}, {second}])").fit(frame)
    assert_allclose(Regressor("y ~ bs(p, df=5)").fit(frame).coef_, written.coef_, 1e-10)


def test_rows_that_dont_count_set_no_knot_no_level_and_no_error():
    frame = SURVEY.copy()
    frame.loc[:40, ["p", "a", "y"]] = [50, "west", -1]
    frame.loc[:20, "w"] = 0
    frame.loc[21:40, "x"] = np.nan
    formula = "log(y) ~ bs(p, df=5) + x:a"
    model = Regressor(formula, missing="drop").fit(frame, sample_weight="w")
    assert_same_model(model, Regressor(formula).fit(frame[41:], sample_weight="w"), frame[41:])


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.1}, {"fit_intercept": False}])
def test_a_ref_never_has_a_coefficient(settings):
    model = Regressor("y ~ C(a, ref='north') + C(k, ref=10):x", **settings).fit(SURVEY)
    columns = {f"a[{level}]": SURVEY.a == level for level in ("east", "south")}
    columns |= {f"k[{level}]:x": SURVEY.x * (SURVEY.k == level) for level in (2, 30)}
    assert_allclose(model.coef_, Regressor(**settings).fit(columns, SURVEY.y).coef_, 1e-10)
    assert list(model.coef_names_) == list(columns)
    assert model.summary().baselines == ["a[north]", "k[10]:x"]


@pytest.mark.parametrize("firms", [12, 150])
def test_effects_are_categories_whose_redundancy_is_no_fault(firms):
    frame = SURVEY.assign(firm=np.arange(400) % firms).eval("region = firm % 4")
    model = Regressor("y ~ x + log(p):b | firm + region + a:k + k").fit(frame)
    y, X = matrices("y ~ x + log(p):b + C(firm) + a:C(k)", frame)
    expected = sm.OLS(y, X).fit()
    names = ["x", "log(p):b[no]", "log(p):b[yes]"]
    rows = model.summary().to_frame().loc[names]
    assert_allclose(rows.coef, expected.params[names], 1e-9)
    assert_allclose(rows.std_err, expected.bse[names], 1e-9)
    assert_allclose(model.predict(frame), expected.fittedvalues, 1e-9)
    assert model.summary().df_resid == expected.df_resid


def test_a_term_that_the_effects_absorb_is_named():
    with pytest.warns(RankWarning, match=r"Drop 'I\(firm % 2\)'"):
        Regressor("y ~ x + I(firm % 2) | firm").fit(SURVEY)


def test_an_effect_stands_for_a_main_effect():
    expected = coefficients(Regressor("y ~ a*b").fit(SURVEY)).filter(like=":")
    for formula in ("y ~ a*b | a", "y ~ a:b | a + b"):
        got = coefficients(Regressor(formula).fit(SURVEY)).filter(like=":")
        pd.testing.assert_series_equal(got, expected, rtol=1e-10)


def test_a_column_on_both_sides_of_the_bar_is_named_with_the_way_to_write_instruments():
    with pytest.warns(UserWarning, match=r"has firm on both sides.*\[a ~ z\]"):
        model = Regressor("y ~ x + firm | a + firm").fit(SURVEY)
    assert_allclose(model.coef_, Regressor("y ~ x | a + firm").fit(SURVEY).coef_, 1e-12)


def test_crossed_levels_that_read_alike_stay_apart():
    frame = {"a": ["p:q", "p"] * 2, "b": ["r", "q:r"] * 2, "y": [1, 5, 3, 7]}
    assert_allclose(Regressor("y ~ 1 | a:b").fit(frame).predict(frame), [2, 6, 2, 6])


def test_a_column_serves_as_numbers_and_as_a_category():
    model = Regressor("y ~ C(b, ref='no'):k | k").fit(SURVEY)
    y, X = matrices("y ~ C(k) + I(k * (b == 'yes'))", SURVEY)
    assert model.coef_[0] == pytest.approx(sm.OLS(y, X).fit().params.iloc[-1], rel=1e-10)
    assert sorted(model.feature_names_in_) == ["b", "k"]


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "gd", "max_iter": 30, "tol": None},
        {"solver": "momentum", "max_iter": 30, "tol": None},
        {"solver": "sgd", "max_iter": 3, "tol": None, "random_state": 0},
        {"learning_rate": 0.01, "max_iter": 30, "tol": None},
        {"loss": "huber"},
        {"cov": "HC1"},
        {"cov": "HC3"},
        {"cov": "cluster"},
        {"cov": "HAC", "lags": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("formula", ["log(y) ~ x*a + a:b + bs(p, df=4)", "y ~ x + x:a"])
def test_every_solver_loss_and_cov_equals_the_fit_of_the_matrix(formula, settings):
    y, X = matrices(formula, SURVEY)
    groups = SURVEY.firm if settings.get("cov") == "cluster" else None
    expected = Regressor(**settings).fit(X.iloc[:, 1:], y, SURVEY.w, groups=groups)
    model = Regressor(formula, **settings).fit(SURVEY, sample_weight="w", groups=groups)
    assert_allclose(model.coef_, expected.coef_, 1e-7)
    assert model.score(SURVEY) == pytest.approx(expected.score(X.iloc[:, 1:], y), rel=1e-7)
    if "cov" in settings:
        assert_allclose(model.summary().std_err, expected.summary().std_err, 1e-9)
        assert_allclose(
            model.predict_interval(SURVEY, kind="confidence"),
            expected.predict_interval(X.iloc[:, 1:], kind="confidence"),
            1e-9,
        )
        assert_allclose(
            model.influence(SURVEY, sample_weight="w"),
            expected.influence(X.iloc[:, 1:], y, SURVEY.w),
            1e-8,
        )


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 0.1}, {"alpha": 0.01, "l1_ratio": 0.5}, {"alpha": "cv", "standardize": False}],
    ids=str,
)
def test_under_a_penalty_every_cell_has_a_coefficient(settings):
    cells = pd.get_dummies(SURVEY.a + SURVEY.b, dtype=float).iloc[:, [0, 2, 4, 1, 3, 5]]
    slopes = pd.get_dummies(SURVEY.a, dtype=float).mul(SURVEY.x, axis=0)
    X = pd.concat([SURVEY.x, slopes, cells], axis=1)
    model = Regressor("y ~ x + x:a + a:b", **settings).fit(SURVEY)
    assert_allclose(model.coef_, Regressor(**settings).fit(X, SURVEY.y).coef_, 1e-7, 1e-9)


def test_alpha_has_a_value_for_each_term():
    y, X = matrices("y ~ I(x ** 2) + bs(p, df=4) + z", SURVEY)
    model = Regressor("y ~ I(x ** 2) + bs(p, df=4) + z", alpha=[0, 0.5, 2]).fit(SURVEY)
    expected = Regressor(alpha=[0, 0.5, 0.5, 0.5, 0.5, 2]).fit(X.iloc[:, 1:], y)
    assert_allclose(model.coef_, expected.coef_, 1e-10)


def test_positive_bounds_no_difference_between_levels():
    frame = SURVEY.assign(y=SURVEY.x * np.where(SURVEY.b == "no", 3, 1) - SURVEY.z)
    model = Regressor("y ~ z + x + x:b", positive=True).fit(frame)
    assert model.coef_[0] == 0
    assert_allclose(model.coef_[1:], Regressor("y ~ x + x:b").fit(frame).coef_, 1e-9)


def test_steps_are_those_of_the_matrix():
    y, X = matrices("log(y) ~ x + x:a", SURVEY)
    settings = {"solver": "sgd", "max_iter": 3, "tol": None, "random_state": 0}
    got = [step.coef for step in Regressor("log(y) ~ x + x:a", **settings).iter_steps(SURVEY)]
    assert_allclose(got, [s.coef for s in Regressor(**settings).iter_steps(X.iloc[:, 1:], y)])


def test_a_large_table_has_the_same_bits_on_any_threads():
    frame = survey(60_000)
    one, two = (Regressor(f"{RICH} | firm:k", n_jobs=n).fit(frame) for n in (1, 2))
    assert one.coef_.tolist() == two.coef_.tolist()
    y, X = matrices(f"{RICH} + C(firm):C(k)".replace("poly(z, 2)", "z + I(z**2)"), frame)
    assert_allclose(one.predict(frame), X @ np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-10)


@pytest.mark.parametrize("library", ["pandas on arrow", "polars", "pyarrow", "dict", "records"])
def test_every_container_gives_the_same_fit(library):
    columns = SURVEY.iloc[:, ::-1].to_dict("list")
    others = {"dict": columns, "records": SURVEY.to_dict("records")}
    frame = others.get(library) or as_frame(library, columns)
    expected = Regressor(f"{RICH} | firm:k").fit(SURVEY)
    assert_same_model(Regressor(f"{RICH} | firm:k").fit(frame), expected, frame)


def test_columns_that_the_formula_doesnt_use_are_not_read():
    frame = SURVEY.assign(junk=[[object()]] * 400, gaps=np.nan)
    assert_same_model(Regressor(RICH).fit(frame), Regressor(RICH).fit(SURVEY), frame)


def test_without_a_left_side_y_is_passed_as_usual():
    expected = Regressor("y ~ x*a").fit(SURVEY)
    assert_same_model(Regressor("~ x*a").fit(SURVEY, "y"), expected, SURVEY)
    assert_same_model(Regressor("x*a").fit(SURVEY, SURVEY.y), expected, SURVEY)


def test_a_left_side_may_list_targets():
    model = Regressor("y + log(p) ~ x*a").fit(SURVEY)
    assert_allclose(model.coef_[1], Regressor("log(p) ~ x*a").fit(SURVEY).coef_, 1e-12)
    assert model.summary("log(p)").target == "log(p)"


def test_a_dot_leaves_out_the_columns_that_serve_otherwise():
    model = Regressor("log(y) ~ . | firm", cov="cluster")
    model.fit(SURVEY, sample_weight="w", groups="k")
    assert list(model.feature_names_in_) == ["x", "z", "p", "a", "b", "firm"]


@pytest.mark.parametrize("name", ["my col", "g", "class", "a.b", "µg", "it's (net)", "0", "log"])
def test_any_name_goes_in_backticks(name):
    frame = SURVEY[["y", "x", "p"]].rename(columns={"p": name})
    model = Regressor(f"y ~ . + log(`{name}`) - `{name}` + x:`{name}`").fit(frame)
    assert_allclose(model.coef_, Regressor("y ~ x + log(p) + x:p").fit(SURVEY).coef_, 1e-12)
    assert model.coef_names_[2] == f"x:{name}"


def test_names_may_have_dots_as_in_r():
    frame = SURVEY[["y", "x", "p"]].rename(columns={"y": "stack.loss", "p": "Air.Flow"})
    model = Regressor("log(stack.loss) ~ . - Air.Flow + sqrt(Air.Flow)").fit(frame)
    assert_allclose(model.coef_, Regressor("log(y) ~ x + sqrt(p)").fit(SURVEY).coef_, 1e-12)


def test_a_date_is_days_and_compares_with_text():
    frame = SURVEY.assign(day=pd.date_range("2020-01-01", periods=400), t=18262 + np.arange(400))
    model = Regressor("y ~ day * I(day >= '2020-06-01')").fit(frame)
    assert_allclose(model.coef_, Regressor("y ~ t * I(t >= 18414)").fit(frame).coef_, 1e-12)


def test_a_new_level_in_a_product_follows_unseen():
    model = Regressor("y ~ x:a").fit(SURVEY, sample_weight="w")
    new = [{"x": 2, "a": "east"}, {"x": 2, "a": "west"}]
    with pytest.raises(ValueError, match="column 'a' has the level \"west\" at row 1"):
        model.predict(new)
    assert list(np.isnan(model.set_params(unseen="nan").predict(new))) == [False, True]
    assert np.isnan(model.score([{"y": 1} | record for record in new * 2]))
    slope = np.average(model.coef_, weights=SURVEY.groupby("a").w.sum())
    expected = model.intercept_ + 2 * np.array([model.coef_[0], slope])
    assert_allclose(model.set_params(unseen="mean").predict(new), expected, 1e-12)


def test_a_saved_model_predicts_without_formulaic(tmp_path, run_python):
    model = Regressor("log(y) ~ x*a + bs(p, df=5) + I(b == 'no') | firm:k", cov="HC1").fit(SURVEY)
    model.save(tmp_path / "model")
    (tmp_path / "pickle").write_bytes(pickle.dumps(model))
    record = SURVEY.to_dict("records")[0]
    printed = run_python(f"""
        import pickle, sys
        sys.modules["formulaic"] = None
        from gradfit import Regressor
        for model in Regressor.load("model"), pickle.load(open("pickle", "rb")):
            print(model.predict({record}), model.summary().std_err[1], model.mse([{record}]))
    """)
    expected = f"{model.predict(record)} {model.summary().std_err[1]} {model.mse([record])}"
    assert printed.splitlines() == [expected] * 2


def test_scikit_learn_searches_over_formulas():
    from sklearn.model_selection import GridSearchCV

    grid = {"formula": ["log(y) ~ z", "log(y) ~ x*a + log(p) | firm"]}
    assert GridSearchCV(Regressor(), grid).fit(SURVEY).best_index_ == 1
