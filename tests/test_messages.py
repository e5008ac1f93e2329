"""A message gives advice that suits the model, and following it works."""

import doctest

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, LeaveOneOut

from checks import mentions, raises_naming
from fitting import COLUMN_LIMIT, noisy
from gradfit import ConvergenceWarning, RankWarning, Regressor
from reference import HOURS, SCORES, R, U


@pytest.mark.parametrize(
    ("settings", "columns", "remedy"),
    [({"loss": "huber"}, 4, 'loss="squared"'), ({}, COLUMN_LIMIT + 1, "fewer")],
)
def test_a_whole_fit_is_not_told_to_fit_all_the_rows_at_once(settings, columns, remedy):
    X, y, _ = noisy(20, columns)
    model = Regressor(**settings).fit(X, y)
    with raises_naming(remedy) as caught:
        model.predict_interval(X)
    assert "at once" not in str(caught.value)


def test_a_stream_after_a_huber_fit_is_told_of_that_fit_and_not_of_its_settings():
    model = Regressor(loss="huber").fit(HOURS, SCORES).set_params(loss="squared")
    with raises_naming("earlier fit", "call fit"):
        model.partial_fit(HOURS, SCORES)


@pytest.mark.parametrize(
    ("settings", "named", "remedy"),
    [
        ({}, "set alpha", {"alpha": 0.1}),
        ({"l1_ratio": 1}, "l1_ratio below 1", {"alpha": 0.1, "l1_ratio": 0.9}),
        ({"alpha": 0.1, "l1_ratio": 1}, "set l1_ratio below 1", {"l1_ratio": 0.9}),
        ({"alpha": [0, 0, 1]}, "larger alpha", {"alpha": 1}),
    ],
)
def test_the_advice_of_a_rank_warning_ends_it(settings, named, remedy):
    X, model = np.c_[U, U, R], Regressor(**settings)
    with pytest.warns(RankWarning) as caught:
        model.fit(X, U + R)
    assert mentions(caught[0].message, named)
    assert mentions(caught[0].message, "set alpha") == ("alpha" not in settings)
    assert model.set_params(**remedy).fit(X, U + R).converged_


@pytest.mark.parametrize(
    ("settings", "named", "remedy"),
    [
        ({"loss": "huber", "max_iter": 2}, "None", {"max_iter": None}),
        (
            {"solver": "sgd", "learning_rate": 1e-4},
            'learning_rate="auto"',
            {"learning_rate": "auto"},
        ),
        ({"learning_rate": 1e-6}, '"auto"', {"learning_rate": "auto"}),
    ],
)
def test_the_advice_of_a_convergence_warning_ends_it(settings, named, remedy):
    model = Regressor(**settings, random_state=0)
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(U, np.cos(R) + 9 * (R == 3))
    assert mentions(caught[0].message, named)
    assert model.set_params(**remedy).fit(U, np.cos(R) + 9 * (R == 3)).converged_


def test_predict_and_score_follow_missing_as_it_is_now():
    model, x = Regressor().fit(HOURS, SCORES), np.r_[np.nan, HOURS[1:]]
    with raises_naming('missing="drop"'):
        model.predict(x)
    model.set_params(missing="drop")
    assert np.isnan(model.predict(x)).tolist() == np.isnan(x).tolist()
    assert np.isnan(model.predict_interval(HOURS, sample_weight=x)[0]).all()
    assert model.mse(x, SCORES) == model.mse(HOURS[1:], SCORES[1:])


def test_a_level_in_the_manner_of_statsmodels_is_refused_with_its_translation():
    model = Regressor().fit(HOURS, SCORES)
    with raises_naming("alpha=0.05", "level=0.95"):
        model.summary().conf_int(0.05)
    with raises_naming("alpha=0.1", "level=0.9"):
        model.predict_interval(HOURS, 0.1)


def test_a_count_may_be_written_as_a_float():
    model = Regressor(learning_rate=1e-4, max_iter=1e5, patience=1e3, tol=None, n_jobs=1.0)
    assert model.fit(HOURS, SCORES).n_iter_ == 100_000
    with raises_naming("max_iter", "2.5"):
        Regressor(max_iter=2.5).fit(HOURS, SCORES)


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
@pytest.mark.parametrize("tol", ["auto", None, 1e-12])
def test_a_summary_judges_a_fit_by_its_distance_alone(tol):
    model = Regressor(learning_rate=0.0012, tol=tol).fit(HOURS, SCORES)
    assert model.summary().std_err == pytest.approx([5.623438, 0.349761], abs=1e-6)
    with raises_naming("distance"):
        model.set_params(max_iter=50_000).fit(HOURS, SCORES).summary()


def test_one_row_has_no_r2_so_leaving_one_out_cannot_choose_by_it():
    model = Regressor().fit(HOURS, SCORES)
    with pytest.warns(UserWarning, match="one row.*neg_mean_squared_error"):
        assert np.isnan(model.score(HOURS, SCORES, sample_weight=HOURS == 9))
    search = GridSearchCV(
        model, {"alpha": [100, 0]}, cv=LeaveOneOut(), scoring="neg_mean_squared_error"
    )
    assert search.fit(HOURS[:, None], SCORES).best_params_ == {"alpha": 0}


def test_the_example_in_the_help_is_true():
    runner = doctest.DocTestRunner()
    (example,) = doctest.DocTestFinder(recurse=False).find(Regressor)
    assert runner.run(example) == (0, len(example.examples))
    assert example.examples


@pytest.mark.parametrize("standardize", ["auto", False, True])
def test_a_rate_that_diverges_says_what_standardize_is_for(standardize):
    model = Regressor(learning_rate=1.0, standardize=standardize)
    with pytest.raises(ValueError, match="diverges") as caught:
        model.fit([10, 20, 35], [1, 2, 3])
    assert ("only concerns the penalty" in str(caught.value)) == (standardize is True)
