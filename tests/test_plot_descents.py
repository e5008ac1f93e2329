"""Several descents in one picture, two features, mini-batches, and the animation."""

import base64
import gc
import io
import re
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from PIL import Image

from gradfit import Regressor, plot
from pictures import contours_of, drawn, in_frame, legend, render_and_close, textbook_path  # noqa: F401
from reference import HOURS, SCORES

STUDY = pd.DataFrame({"hours": HOURS, "score": SCORES})
TWO = np.column_stack([HOURS, [12, 9, 31, 26, 24, 33]])
RATES = (0.001, 0.007)


def stepper(rate, steps=8, **settings):
    return Regressor(learning_rate=rate, max_iter=steps, tol=None, **settings)


def mse(lines):
    return [np.mean((w * HOURS + b - SCORES) ** 2) for w, b in lines]


@pytest.mark.parametrize(
    "call",
    [
        lambda draw, a, b: draw(a, b, HOURS, SCORES),
        lambda draw, a, b: draw([a, b], list(HOURS), list(SCORES)),
        lambda draw, a, b: draw((a, b), STUDY, y="score"),
        lambda draw, a, b: draw(a, b, X=STUDY.to_dict("list"), y="score"),
    ],
)
def test_models_and_rows_come_in_any_form(call):
    models = [stepper(rate) for rate in RATES]
    paths, losses = call(plot.descent, *models), call(plot.loss, *models)
    for rate, path, loss in zip(RATES, paths.lines, losses.lines, strict=False):
        assert_allclose(path.get_xydata(), textbook_path(rate, 8))
        assert_allclose(loss.get_ydata(), mse(textbook_path(rate, 8)))
        assert to_hex(path.get_color()) == to_hex(loss.get_color())
    assert legend(paths)[:2] == [f"learning_rate={rate}: path to step 8" for rate in RATES]
    assert not any(hasattr(model, "coef_") for model in models)


def test_one_model_and_its_rows_may_all_be_named():
    ax = plot.descent(model=stepper(0.001), X=HOURS, y=SCORES)
    assert_allclose(ax.lines[0].get_xydata(), textbook_path(0.001, 8))


@pytest.mark.parametrize(
    "arguments",
    [
        (HOURS, SCORES),
        ([], HOURS, SCORES),
        (Regressor(), HOURS, SCORES, 1),
        (Regressor(), 1, Regressor()),
    ],
)
@pytest.mark.parametrize("picture", [plot.loss, plot.descent, plot.animate])
def test_a_wrong_call_is_shown_a_right_one(picture, arguments):
    with pytest.raises(TypeError, match=rf"plot.{picture.__name__}\(one, another, X, y\)"):
        picture(*arguments)
    assert not plt.get_fignums()


def test_missing_rows_are_asked_for():
    with pytest.raises(TypeError, match="needs the rows"):
        plot.descent(Regressor())
    with pytest.raises(AttributeError, match=r"plot.loss\(model, X, y\)"):
        plot.loss(stepper(1.0))


@pytest.mark.parametrize("picture", [plot.loss, plot.descent])
def test_a_dicts_keys_are_the_legend_as_text(picture):
    ax = picture({"_a": stepper(0.001), "$b_$": stepper(0.002)}, HOURS, SCORES)
    assert [label.partition(":")[0] for label in legend(ax)[:2]] == ["_a", "$b_$"]


@pytest.mark.parametrize("count", [3, 12])
def test_paths_share_one_valley_each_in_its_own_colour(count):
    ax = plot.descent([stepper(k / 2000) for k in range(1, count + 1)], HOURS, SCORES)
    assert len({to_hex(line.get_color()) for line in ax.lines[:count]}) == count
    assert len(ax.figure.axes) == 2
    assert all(in_frame(ax, line.get_xydata()) for line in ax.lines)


def test_further_calls_add_their_paths_to_the_same_valley():
    ax = None
    for rate in (0.007, 0.002, 0.001):
        ax = plot.descent(stepper(rate), HOURS, SCORES, ax=ax)
    paths = [line for line in ax.lines if line.get_label().startswith("path")]
    assert len({to_hex(line.get_color()) for line in paths}) == 3
    assert (len(ax.figure.axes), len(ax.collections)) == (2, 2)
    assert legend(ax) == ["path to step 8"] * 3 + ["start", "minimum"]
    assert in_frame(ax, textbook_path(0.007, 8))


def test_a_model_with_another_minimum_has_its_own_star():
    ax = plot.descent(Regressor(), Regressor(alpha=30), HOURS, SCORES)
    slope = np.cov(HOURS, SCORES, ddof=0)[0, 1] / (HOURS.var() + 30)
    star = drawn(ax)["minimum for alpha=30"].get_xydata()[0]
    assert_allclose(star, [slope, SCORES.mean() - slope * HOURS.mean()])


def test_models_of_other_columns_are_refused():
    with pytest.raises(ValueError, match="same axes"):
        plot.descent(Regressor("score ~ hours"), Regressor("score ~ log(hours)"), STUDY)


def test_two_features_show_the_textbook_path_of_their_slopes():
    ax = plot.descent(stepper(0.002, 30), TWO, SCORES)
    assert_allclose(ax.lines[0].get_xydata(), textbook_path(0.002, 30, TWO)[:, :2])
    best = np.linalg.lstsq(np.c_[TWO, np.ones(6)], SCORES, rcond=None)[0]
    assert_allclose(drawn(ax)["minimum"].get_xydata()[0], best[:2])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("slope for x0", "slope for x1")


@pytest.mark.parametrize(
    ("model", "X", "columns"),
    [
        (Regressor(), TWO, TWO),
        (Regressor(), TWO * [1e-4, 1] + [0, 1e9], TWO * [1e-4, 1]),
        (Regressor(fit_intercept=False), TWO, TWO),
        (Regressor("~ poly(hours, 2)"), STUDY, np.c_[HOURS, HOURS**2]),
        (Regressor(missing="drop"), np.r_[TWO, [[np.nan, 9], [500, 900]]], TWO),
    ],
)
def test_contours_over_two_slopes_join_equal_losses_at_the_best_intercept(model, X, columns):
    y = np.append(SCORES, [1, np.nan])[: len(X)]
    contours = contours_of(plot.descent(model, X, y))
    target = SCORES
    if model.fit_intercept:
        columns, target = columns - columns.mean(axis=0), SCORES - SCORES.mean()
    lowest = np.linalg.lstsq(columns, target, rcond=None)[1][0] / 6
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        losses = np.mean((path.vertices @ columns.T - target) ** 2, axis=1)
        assert len(losses)
        assert_allclose(losses - lowest, level, rtol=0.06)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_sgd_is_drawn_batch_by_batch_and_each_epoch_uses_each_row_once(size):
    model = stepper(0.002, 3, solver="sgd", batch_size=size, random_state=0)
    line = drawn(plot.descent(model, HOURS, SCORES))["path to epoch 3"]
    path = line.get_xydata()
    batches = -(-6 // size)
    assert len(path) == 1 + 3 * batches
    assert list(np.flatnonzero(line.get_markevery())) == [0, batches, 2 * batches, 3 * batches]

    design = np.c_[HOURS, np.ones(6)]
    subsets = (np.arange(1, 64)[:, None] >> np.arange(6)) & 1
    used = []
    for before, after in pairwise(path):
        gradients = design * (design @ before - SCORES)[:, None]
        ends = before - 0.002 * subsets @ gradients / subsets.sum(axis=1, keepdims=True)
        (match,) = np.flatnonzero(np.isclose(ends, after, rtol=1e-11, atol=0).all(axis=1))
        used.append(subsets[match])
    assert (np.reshape(used, (3, batches, 6)).sum(axis=1) == 1).all()


def test_a_long_sgd_run_keeps_its_first_batches_and_ends_at_its_fit():
    model = stepper(0.001, 5000, solver="sgd", batch_size=1, random_state=0)
    line = drawn(plot.descent(model, HOURS, SCORES))["path to epoch 5,000"]
    assert np.count_nonzero(~line.get_markevery()) == 2000
    model.fit(HOURS, SCORES)
    assert_allclose(line.get_xydata()[-1], [model.coef_[0], model.intercept_])


@pytest.mark.parametrize(
    ("settings", "X", "allowed"),
    [
        ({"bounds": (1, 2)}, HOURS, [(1, 2), None]),
        ({"bounds": {0: (None, 2)}}, HOURS, [(-np.inf, 2), None]),
        ({"bounds": {"hours": (-1, 2)}, "positive": True}, STUDY[["hours"]], [(0, 2), None]),
        ({"bounds": (0.5, 1)}, TWO, [(0.5, 1), (0.5, 1)]),
        ({"bounds": {"x1": (1, None)}}, TWO, [None, (1, np.inf)]),
        (
            {"formula": "~ poly(hours, 2)", "bounds": {"poly(hours, 2)": (0, 1)}},
            STUDY,
            [(0, 1)] * 2,
        ),
    ],
)
def test_exactly_what_the_bounds_forbid_is_shaded(settings, X, allowed):
    ax = plot.descent(Regressor(**settings), X, SCORES)
    ax.figure.canvas.draw()
    shares = np.random.default_rng(0).uniform(size=(400, 2))
    pixels = ax.transAxes.transform(shares)
    low, high = np.transpose([pair or (-np.inf, np.inf) for pair in allowed])
    places = ax.transData.inverted().transform(pixels)
    forbidden = ((places < low) | (places > high)).any(axis=1)
    shaded = np.any([own.contains_points(pixels, radius=0) for own in ax.patches], axis=0)
    assert forbidden.any()
    assert list(shaded) == list(forbidden)
    assert legend(ax).count("not allowed") == 1


@pytest.mark.parametrize("rate", [0.008, 0.01, 1e6])
def test_a_diverging_loss_is_drawn_until_it_has_grown_a_hundredfold(rate):
    ax = plot.loss(stepper(0.001, 50), Regressor(learning_rate=rate), HOURS, SCORES)
    calm, wild = (line.get_ydata() for line in ax.lines)
    assert_allclose(calm, mse(textbook_path(0.001, 50)))
    assert_allclose(wild, mse(textbook_path(rate, len(wild) - 1)))
    assert wild[-2] <= 100 * wild[0] < wild[-1]
    assert ["diverges" in label for label in legend(ax)] == [False, True]
    assert in_frame(ax, ax.lines[0].get_xydata())
    assert ax.get_ylim()[1] <= 1e4 * wild[0] * 1.001


def test_a_fitted_models_noise_is_not_taken_for_divergence():
    best = np.polyfit(HOURS, SCORES, 1)
    model = stepper(0.003, 5, solver="sgd", batch_size=1, init=(best[0], best[1]))
    fits = (model.set_params(random_state=seed).fit(HOURS, SCORES) for seed in range(100))
    noisy = next(own for own in fits if own.loss_history_[-1] > 2 * own.loss_history_[0])
    assert plot.loss(noisy).get_legend() is None


def frames_of(movie):
    """Play it, and give each frame's fit, path and titles."""
    left, right = movie.figure.axes[:2]
    for frame in movie.new_frame_seq():
        movie._func(frame)
        titles = left.get_title("left"), right.get_title("left")
        yield left.lines[-1].get_xydata(), right.lines[0].get_xydata(), titles


def test_each_frame_shows_the_textbook_line_and_the_path_so_far():
    expected = textbook_path(0.007, 500)
    steps = []
    for fit, path, titles in frames_of(
        plot.animate(stepper(0.007, 500), STUDY, "score", frames=20)
    ):
        step = len(path) - 1
        slope, intercept = expected[step]
        assert_allclose(path, expected[: step + 1])
        assert_allclose(fit[:, 1], slope * fit[:, 0] + intercept)
        assert titles[1] == f"step {step}, loss {mse(expected)[step]:.4g}"
        assert not step or titles[0] == f"score = {slope:.4g}·hours + {intercept:.4g}"
        steps.append(step)
    assert (len(set(steps)), steps[:4], steps[-1]) == (20, [0, 1, 2, 3], 500)


def test_two_columns_move_as_predicted_against_actual():
    frames = frames_of(plot.animate(stepper(0.002, 4), TWO, SCORES))
    for (fit, _, _), line in zip(frames, textbook_path(0.002, 4, TWO), strict=True):
        assert_allclose(fit, np.c_[SCORES, TWO @ line[:2] + line[2]], atol=1e-12)


def test_a_formulas_curve_moves_over_its_own_column():
    *_, (fit, _, _) = frames_of(plot.animate(Regressor("log(score) ~ poly(hours, 2)"), STUDY))
    assert_allclose(fit[:, 1], np.polyval(np.polyfit(HOURS, np.log(SCORES), 2), fit[:, 0]))


def test_several_models_move_by_one_clock():
    sgd = stepper(0.001, 1, solver="sgd", batch_size=3, random_state=0)
    frames = list(frames_of(plot.animate(stepper(0.001, 2), sgd, HOURS, SCORES)))
    assert [len(path) for _, path, _ in frames] == [1, 1, 2, 3]
    assert [titles[1].split()[-1] for *_, titles in frames] == ["0", "0.50", "1", "2"]


def test_the_animation_saves_as_a_gif_and_shows_as_one(tmp_path):
    movie = plot.animate(stepper(0.007, 2), HOURS, SCORES, fps=5)
    movie.save(tmp_path / "descent.gif", dpi=40)
    shown = base64.b64decode(re.search(r'base64,([^"]+)', movie._repr_html_())[1])
    for source in (tmp_path / "descent.gif", io.BytesIO(shown)):
        with Image.open(source) as gif:
            assert (gif.format, gif.n_frames, gif.info["duration"]) == ("GIF", 3, 200)
            assert gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_an_animation_that_nothing_holds_still_plays_in_its_window():
    plot.animate(stepper(0.007, 2), HOURS, SCORES)
    gc.collect()
    plt.gcf().canvas.draw()
    assert plt.gcf().axes[1].get_title("left").startswith("step 0")


@pytest.mark.parametrize("option", [{"frames": 1}, {"frames": 2.5}, {"fps": 0}, {"fps": "8"}])
def test_a_bad_count_of_frames_or_rate_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        plot.animate(Regressor(), HOURS, SCORES, **option)


@pytest.mark.parametrize(("rate", "is_wild"), [(0.0077, False), (0.00772, True), (1e300, True)])
def test_a_descent_is_called_diverging_from_the_limit_of_its_rate_on(rate, is_wild):
    model = stepper(rate, cov="cluster")
    assert ("diverging" in legend(plot.descent(model, HOURS, SCORES))[0]) == is_wild
    assert (plot.loss(model, HOURS, SCORES).lines[0].get_label() == "diverges") == is_wild


@pytest.mark.parametrize("X", [HOURS, TWO])
def test_weights_count_as_repeated_rows(X):
    counts = np.array([5, 1, 0, 2, 1, 3])
    rows = np.repeat(np.arange(6), counts)
    for draw in (plot.descent, plot.loss):
        weighted = draw(stepper(0.001), X, SCORES, sample_weight=counts)
        repeated = draw(stepper(0.001), X[rows], SCORES[rows])
        assert_allclose(weighted.axis(), repeated.axis())
        for ours, theirs in zip(weighted.lines, repeated.lines, strict=True):
            assert_allclose(ours.get_xydata(), theirs.get_xydata())


@pytest.mark.parametrize("picture", [plot.descent, plot.loss])
@pytest.mark.parametrize("halflife", [3, "3d"])
def test_a_halflife_is_refused_by_a_picture_that_runs_the_descent(picture, halflife):
    with pytest.raises(ValueError, match=r"plot.*can't follow.*sample_weight"):
        picture(Regressor(halflife=halflife), HOURS, SCORES)


def test_the_indicator_of_gaps_is_not_shaded_since_positive_leaves_it_free(rng):
    x = np.where(np.arange(40) % 4, rng.normal(size=40), np.nan)
    model = Regressor(missing="fill", positive=True)
    ax = plot.descent(model, x, np.nan_to_num(x, nan=-5))
    assert ax.get_ylim()[0] < -4
    assert len(ax.patches) == 1


def test_unseeded_mini_batches_are_judged_by_the_draws_that_are_drawn():
    # At this rate, only some orders of the rows end far above the start.
    x = np.array([0.1, -0.1, 0.2, -0.2, 0.1, 3])
    model = Regressor(solver="sgd", learning_rate=0.6, batch_size=1, max_iter=1, tol=None)
    ax = plot.loss([model] * 40, x, [1, -1, 1, -1, 0, 2])
    ax.get_legend().remove()  # It would not fit.
    are_wild = ["diverges" in line.get_label() for line in ax.lines]
    assert are_wild == [line.get_ydata()[-1] > 4 * line.get_ydata()[0] for line in ax.lines]
    assert any(are_wild)
    assert not all(are_wild)
