"""The pictures, checked through what they put on the Axes."""

import io
import pickle
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

from fitting import COLUMN_LIMIT
from gradfit import Regressor, plot
from pictures import contours_of, drawn, in_frame, legend, points, render_and_close, textbook_path  # noqa: F401
from reference import HOURS, SCORES, G, R, U
from saved_models import MODELS

STUDY = pd.DataFrame({"hours": HOURS, "score": SCORES})
SLOPE, INTERCEPT = 3286 / 1025, 14054 / 1025
LINE = SLOPE * HOURS + INTERCEPT
BAND = "95% confidence band"


def test_one_feature_shows_points_line_and_residuals():
    ax = plot.fit(Regressor().fit(STUDY, "score"), STUDY, "score")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("hours", "score")
    assert points(ax) == pytest.approx(STUDY.to_numpy())
    x, y = drawn(ax)["fit"].get_data()
    assert (x[0], x[-1]) == (9, 25)
    assert y == pytest.approx(SLOPE * x + INTERCEPT)
    segments = np.reshape(drawn(ax)["residuals"].get_segments(), (6, 4))
    assert segments == pytest.approx(np.column_stack([HOURS, LINE, HOURS, SCORES]))


def test_the_band_is_the_confidence_interval_of_statsmodels():
    ax = plot.fit(Regressor().fit(HOURS, SCORES), HOURS, SCORES)
    x, y = drawn(ax)[BAND].get_paths()[0].vertices.T
    peer = sm.OLS(SCORES, sm.add_constant(HOURS)).fit()
    low, high = peer.get_prediction(sm.add_constant(x)).conf_int().T
    assert y == pytest.approx(np.where(y < (low + high) / 2, low, high))


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"alpha": 1}, 6),
        ({"loss": "huber", "cov": "HC3"}, 6),
        ({"learning_rate": 0.001, "max_iter": 5, "tol": None}, 6),
        ({}, 2),
    ],
)
def test_a_fit_without_classical_errors_has_no_band(settings, rows):
    x, y = HOURS[:rows], SCORES[:rows]
    assert legend(plot.fit(Regressor(**settings).fit(x, y), x, y)) == ["data", "fit", "residuals"]


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_more_features_show_predicted_against_actual(convert):
    X, y = np.column_stack([U, G]), 2 * U + np.cos(R)
    ax = plot.fit(Regressor().fit(convert(X), y), convert(X), y)
    expected = sm.OLS(y, sm.add_constant(X)).fit().fittedvalues
    assert points(ax) == pytest.approx(np.column_stack([y, expected]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("actual y", "predicted y")


def test_residuals_are_actual_minus_predicted():
    ax = plot.residuals(Regressor().fit(STUDY, "score"), STUDY, "score")
    assert points(ax) == pytest.approx(np.column_stack([LINE, SCORES - LINE]))
    assert ax.get_xlabel() == "predicted score"


@pytest.mark.parametrize("target", [1, "lost"])
def test_target_picks_one_of_several(target):
    frame, names = STUDY.assign(lost=100 - SCORES), ["score", "lost"]
    ax = plot.fit(Regressor().fit(frame, names), frame, names, target=target)
    x, y = drawn(ax)["fit"].get_data()
    assert y == pytest.approx(100 - SLOPE * x - INTERCEPT)
    assert drawn(ax)[BAND].get_paths()[0].contains_point((x[50], y[50]))
    assert ax.get_ylabel() == "lost"


@pytest.mark.parametrize("target", [None, 2, "hours", 0.5])
def test_a_missing_or_unknown_target_is_refused_with_the_choices(target):
    frame, names = STUDY.assign(lost=100 - SCORES), ["score", "lost"]
    with pytest.raises(ValueError, match=r"target .*'score', 'lost'"):
        plot.residuals(Regressor().fit(frame, names), frame, names, target=target)
    assert not plt.get_fignums()


def test_gaps_are_dropped_or_refused_as_the_model_says():
    x, y = np.append(HOURS, [np.nan, 40]), np.append(SCORES, [1, np.nan])
    model = Regressor(missing="drop").fit(x, y)
    assert points(plot.fit(model, x, y)) == pytest.approx(STUDY.to_numpy())
    assert drawn(plot.descent(model, x, y))["minimum"].get_xydata()[0] == pytest.approx(
        [SLOPE, INTERCEPT]
    )
    with pytest.raises(ValueError, match="row 6"):
        plot.fit(Regressor().fit(HOURS, SCORES), x, y)


def test_many_rows_are_all_counted_and_an_outlier_stays_in_view():
    x, noise = np.random.default_rng(0).normal(size=(2, 50_000))
    y = x + noise
    y[123] = 40
    ax = plot.fit(Regressor().fit(x, y), x, y)
    cells = ax.collections[0]
    assert cells.get_array().sum() == 50_000
    assert cells.get_offsets()[:, 1].max() == pytest.approx(40, abs=1)
    assert "residuals" not in drawn(ax)


@pytest.mark.parametrize("picture", [plot.fit, plot.residuals, plot.descent])
def test_names_stay_text_on_the_given_axes(picture):
    name = r"$a_\nonsense < b$"
    frame = STUDY.rename(columns={"hours": f"x {name}", "score": name})
    figure, ax = plt.subplots()
    assert picture(Regressor().fit(frame, name), frame, name, ax=ax) is ax
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert name in "".join(ET.fromstring(svg.getvalue()).itertext())


def test_loss_draws_each_model_on_a_log_scale_and_names_what_differs():
    rates = [0.001, 0.007]
    models = [Regressor(learning_rate=r, max_iter=50, tol=None).fit(HOURS, SCORES) for r in rates]
    ax = plot.loss(*models)
    assert ax.get_yscale() == "log"
    assert legend(ax) == ["learning_rate=0.001", "learning_rate=0.007"]
    for line, rate in zip(ax.lines, rates, strict=True):
        expected = [np.mean((w * HOURS + b - SCORES) ** 2) for w, b in textbook_path(rate, 50)]
        assert line.get_xydata() == pytest.approx(np.column_stack([range(51), expected]))


def test_models_with_equal_settings_are_numbered():
    models = Regressor().fit(HOURS, SCORES), Regressor().fit(R, U)
    assert legend(plot.loss(*models)) == ["model 1", "model 2"]


def test_a_long_noisy_history_is_thinned_but_keeps_its_ends_and_extremes():
    model = Regressor(
        solver="sgd", learning_rate=0.002, batch_size=1, random_state=0, max_iter=50_000, tol=None
    ).fit(HOURS, SCORES)
    steps, losses = plot.loss(model).lines[0].get_data()
    history = model.loss_history_
    assert len(steps) < 5_000
    assert {0, 50_000, history.argmin(), 25_000 + history[25_000:].argmax()} <= set(steps)
    assert np.array_equal(losses, history[steps])


@pytest.mark.parametrize("y", [4 * R + 1, 0 * R])
def test_a_loss_of_zero_is_in_view(y):
    ax = plot.loss(Regressor().fit(R, y))
    assert ax.lines[0].get_ydata()[-1] < 1e-20
    assert in_frame(ax, ax.lines[0].get_xydata())


def test_pictures_of_a_fit_refuse_an_unfitted_model():
    with pytest.raises(AttributeError, match="not fitted"):
        plot.fit(Regressor(), HOURS, SCORES)
    with pytest.raises(AttributeError, match="not fitted"):
        plot.loss(Regressor())


def test_descent_draws_the_textbook_path_and_the_minimum_that_it_has_not_reached():
    model = Regressor(learning_rate=0.001, max_iter=40, tol=None)
    ax = plot.descent(model, STUDY, "score")
    assert drawn(ax)["path to step 40"].get_xydata() == pytest.approx(textbook_path(0.001, 40))
    assert drawn(ax)["minimum"].get_xydata()[0] == pytest.approx([SLOPE, INTERCEPT])
    assert in_frame(ax, [*textbook_path(0.001, 40), (SLOPE, INTERCEPT)])
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(("offset", "alpha"), [(0, 0), (2000, 0), (0, 30)])
def test_contours_join_points_of_equal_loss(offset, alpha):
    x = HOURS + offset
    ax = plot.descent(Regressor(alpha=alpha), x, SCORES)
    contours = contours_of(ax)
    slope = np.cov(x, SCORES, ddof=0)[0, 1] / (x.var() + alpha)
    lowest = np.var(SCORES - slope * x) + alpha * slope**2
    assert len(contours.levels) >= 5
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        w, b = path.vertices.T
        losses = np.mean((np.outer(x, w) + b - SCORES[:, None]) ** 2, axis=0) + alpha * w**2
        assert losses - lowest == pytest.approx(level, rel=0.06)


@pytest.mark.parametrize("settings", [{}, {"alpha": 40, "l1_ratio": 1}, {"loss": "huber"}])
def test_the_lowest_contour_is_one_ring_around_the_minimum(settings):
    ax = plot.descent(Regressor(**settings), HOURS, SCORES)
    lowest = contours_of(ax).get_paths()[0]
    assert len(lowest.to_polygons()) == 1
    assert lowest.contains_point(drawn(ax)["minimum"].get_xydata()[0])


def test_a_positive_fit_shades_the_slopes_that_it_may_not_take():
    ax = plot.descent(Regressor(positive=True), HOURS, -SCORES)
    assert drawn(ax)["minimum"].get_xydata()[0] == pytest.approx([0, -SCORES.mean()])
    assert "not allowed" in legend(ax)


@pytest.mark.parametrize("rate", [0.008, 0.01, 1.0])
def test_a_diverging_path_shows_its_first_steps_and_the_minimum(rate):
    ax = plot.descent(Regressor(learning_rate=rate), HOURS, SCORES)
    path = ax.lines[0].get_xydata()
    assert legend(ax)[0].startswith("diverging")
    assert 2 <= len(path) < 50
    assert path == pytest.approx(textbook_path(rate, len(path) - 1))
    assert in_frame(ax, [*path, (SLOPE, INTERCEPT)])


def test_an_intercept_that_stays_at_zero_still_has_a_range():
    assert in_frame(plot.descent(Regressor(), R, 0.1 * R), [(0, -0.05), (0.1, 0.05)])


def test_a_descent_that_starts_at_the_minimum_has_a_frame_around_it():
    ax = plot.descent(Regressor(init=(4.0, 1.0)), R, 4 * R + 1)
    assert in_frame(ax, [(3.9, 0.9), (4.1, 1.1)])


@pytest.mark.parametrize(
    ("settings", "X", "y", "reason"),
    [
        ({}, np.column_stack([U, G, U * G]), R, "X has 3"),
        ({}, R, np.column_stack([U, G]), "y has 2"),
        ({"fit_intercept": False}, R, U, "fit_intercept"),
        ({"formula": "score ~ hours - 1"}, STUDY, None, "an intercept"),
        ({}, STUDY.assign(g=list("ababab")), "score", "category"),
    ],
)
def test_descent_refuses_what_has_no_two_axes(settings, X, y, reason):
    with pytest.raises(ValueError, match=reason):
        plot.descent(Regressor(**settings), X, y)


def test_without_matplotlib_the_error_gives_the_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; import gradfit; gradfit.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install "gradfit[plot]"' in run.stderr.splitlines()[-1]


def test_the_script_draws_every_picture_in_the_tutorial(tmp_path):
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, root / "examples/tutorial_pictures.py", tmp_path], check=True)
    lines = (root / "docs/tutorial.md").read_text(encoding="utf-8").splitlines()
    shown = {line.rpartition("/")[2].rstrip(")") for line in lines if line.startswith("![")}
    assert {path.name for path in tmp_path.iterdir()} == shown


def test_the_path_names_its_coefficients_as_text_and_marks_the_choice(rng):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["$a_$", "_b"])
    model = Regressor(alpha="cv", l1_ratio=1).fit(X, X @ [3, 1] + rng.normal(size=50))
    ax = plot.path(model)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["$a_$", "_b"]
    assert ax.lines[-1].get_xdata()[0] == model.best_params_["alpha"]
    assert_allclose(ax.lines[0].get_ydata(), model.path_.coef[:, 0] * X.iloc[:, 0].std(ddof=0))
    with pytest.raises(ValueError, match="cv"):
        plot.path(Regressor().fit(X, X.sum(axis=1)))


@pytest.mark.parametrize("noise_columns", [12, COLUMN_LIMIT])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_real_feature_stands_out_on_the_path_whatever_the_units(rng, noise_columns, l1_ratio):
    X = rng.normal(size=(60, noise_columns + 1))
    y = 3 * X[:, 5] + rng.normal(size=60)
    X *= np.where(np.arange(X.shape[1]) == 5, 1e5, 1e-3)
    model = Regressor(alpha="cv", l1_ratio=l1_ratio, cv=2).fit(X, y)
    ax = plot.path(pickle.loads(pickle.dumps(model)))
    assert ax.get_legend().get_texts()[0].get_text() == "x5"
    tallest = max(ax.lines[:-1], key=lambda line: abs(line.get_ydata()).max())
    assert_allclose(tallest.get_ydata(), model.path_.coef[:, 5] * X[:, 5].std())


def test_the_path_of_an_earlier_file_is_scaled_too():
    model = Regressor.load(Path(__file__).parent / "fixtures/version2/folds.gradfit")
    expected = model.path_.coef[:, 0] * MODELS["folds"].rows().x.std(ddof=0)
    assert_allclose(plot.path(model).lines[0].get_ydata(), expected)


def test_diagnostics_show_the_residuals_quantiles_scale_and_leverage_of_statsmodels(rng):
    x = rng.normal(size=80)
    y = x + rng.normal(size=80) + 9 * (np.arange(80) == 17)
    frame = pd.DataFrame({"x": x, "$y$": y})
    axes = plot.diagnostics(Regressor().fit(frame, "$y$"), frame, "$y$")
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    t, leverage = (
        fit.get_influence().resid_studentized_external,
        fit.get_influence().hat_matrix_diag,
    )
    quantiles = scipy.stats.norm.ppf((np.arange(80) + 0.5) / 80)
    expected = [
        (fit.fittedvalues, fit.resid),
        (quantiles, np.sort(t)),
        (fit.fittedvalues, np.sqrt(abs(t))),
        (leverage, t),
    ]
    for ax, places in zip(axes.flat, expected, strict=True):
        assert_allclose(ax.collections[0].get_offsets().T, places, atol=1e-10)
    assert "17" in [text.get_text() for text in axes[1, 1].texts]
    assert not axes[0, 0].xaxis.label.get_parse_math()


def test_diagnostics_of_many_rows_draw_few_marks_and_keep_the_extremes(rng):
    x, y = rng.standard_t(3, size=(2, 200_000))
    model = Regressor().fit(x, y)
    axes, t = plot.diagnostics(model, x, y), model.influence(x, y).studentized
    assert max(len(ax.collections[0].get_offsets()) for ax in axes.flat) < 6000
    drawn = axes[0, 1].collections[0].get_offsets()[:, 1]
    assert_allclose([drawn[:50], drawn[-50:]], [np.sort(t)[:50], np.sort(t)[-50:]])


def test_a_users_text_stays_text_in_every_plot(rng):
    x, level, y = "$x_$", "$g^$", "$y_$"
    frame = pd.DataFrame({x: rng.normal(size=40), level: ["$a_$", "$b_$"] * 20})
    frame[y] = frame[x] + rng.normal(size=40)
    one, both = Regressor().fit(frame[[x, y]], y), Regressor(categorical=[level]).fit(frame, y)
    axes = [plot.loss(one, both), plot.path(Regressor(alpha="cv").fit(frame, y))]
    axes += [draw(one, frame, y) for draw in (plot.fit, plot.residuals, plot.descent)]
    axes += [plot.fit(both, frame, y), plot.diagnostics(both, frame, y)[0, 0]]
    for ax in axes:
        texts = [
            text
            for text in ax.figure.findobj(mpl.text.Text)
            if "_$" in text.get_text() or "^$" in text.get_text()
        ]
        assert texts
        assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("epoch", ["1970-01-01", "2000-01-01", "0000-12-31T06:00"])
def test_dates_are_drawn_on_their_own_days_whatever_matplotlibs_epoch(run_python, epoch):
    # A process can set the epoch only once.
    script = f"""
    import matplotlib as mpl
    import numpy as np
    from matplotlib.dates import num2date
    from gradfit import Regressor, plot

    mpl.use("agg")
    mpl.rcParams["date.epoch"] = "{epoch}"
    days, y = np.datetime64("2024-03-01") + np.arange(5), [1, 3, 2, 5, 4]
    ax = plot.fit(Regressor().fit(days, y), days, y)
    print(*(num2date(end).isoformat()[:13] for end in ax.dataLim.intervalx))
    """
    assert run_python(script) == "2024-03-01T00 2024-03-05T00"
