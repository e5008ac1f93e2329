"""Every pair in docs/compatibility.md reaches the optimum, or is refused as the page says."""

import itertools
import re
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fitting import COLUMN_LIMIT, noisy, optimality_gap
from gradfit import Regressor
from linear_program import assert_least_loss, with_ones

PAGE = (Path(__file__).parents[1] / "docs" / "compatibility.md").read_text(encoding="utf-8")
METHODS = ["partial_fit", "merge", "summary", "predict_interval", "iter_steps", "save"]
METHODS += ["influence", "fit_groups", "fit_rolling"]
SOURCES = ["sparse X", "wide X", "lazy X", "Dask"]
INPUTS = ["weights", "several targets", "categories", "many levels", *SOURCES]
# No X is both of these.
IMPOSSIBLE = [{"sparse X", other} for other in ("categories", "many levels", "lazy X")]
IMPOSSIBLE += [{"lazy X", "Dask"}]
INSTRUMENTS = 'formula="~ x0 + [x1 ~ x2]"'
# The settings that stand for each of the page's words.
EXAMPLES = {
    "SGD": ['solver="sgd"'],
    "a numeric rate": ["learning_rate=0.1"],
    "a penalty": ["alpha=0.1", "alpha=0.1, l1_ratio=1", 'alpha="cv"'],
    "a chosen alpha": ['alpha="cv"'],
    "a constraint": ["positive=True", "bounds=(-1, 0.7)", "sum_to=1"],
    "sum_to": ["sum_to=1"],
    "a robust loss": ['loss="huber"', 'loss="quantile"'],
    "a quantile": ['loss="quantile"'],
    "a formula": ['formula="~ ."'],
    "halflife": ["halflife=1e12"],
    "robust errors": [
        *('cov="HC1"', 'cov="HC3"', 'cov="cluster"'),
        *('cov="HAC", lags=3', 'cov="DK", lags=3'),
    ],
}
SETTINGS = ['solver="auto"', 'solver="gd"', 'solver="momentum"', "standardize=True"]
SETTINGS += ["fit_intercept=False", 'missing="drop"', 'missing="fill"']
SETTINGS += dict.fromkeys(itertools.chain(*EXAMPLES.values()))
# What the error must mention, for each row of the page.
REASONS = {
    "SGD": "sgd",
    "a robust loss": "huber|quantile",
    "a quantile": "can't go with loss",
    "robust errors": "residual",
    "predict_interval, influence": "penal|positive|constrain|huber|robust",
    "fit_groups, fit_rolling": "fit_(groups|rolling) is not available",
    "halflife": "halflife",
    "instruments": "instruments",
    "wide X": "2,?048",
    "sparse X": "sparse|no names",
    "lazy X, Dask": "Dask.*compute|collect it",
}


def labels_in(cell):
    examples = EXAMPLES | {"instruments": [INSTRUMENTS]}
    return [label for word in cell.split(", ") for label in examples.get(word, [word])]


def refusals():
    """The pairs that the page refuses, each with what its error must mention."""
    _, *rows = re.findall(r"^\| (.+?) \| (.+?) \|", PAGE.replace("`", ""), re.MULTILINE)
    for these, those in rows:
        for pair in itertools.product(labels_in(these), labels_in(those)):
            yield frozenset(pair), REASONS[these]


def pairs():
    """Every pair that can be asked for. A method comes second."""
    yield from itertools.product(SETTINGS + INPUTS, METHODS)
    for pair in itertools.combinations(SETTINGS + INPUTS, 2):
        names = [name for settings in settings_in(*pair) for name in settings]
        # Many levels are slow to fit, and their settings have tests of their own.
        is_slow = "many levels" in pair and pair[1] not in SOURCES
        if len(names) == len(set(names)) and set(pair) not in IMPOSSIBLE and not is_slow:
            yield pair
    # tests/test_instruments.py checks the answers of the pairs that work.
    for other in SETTINGS + METHODS:
        if frozenset((INSTRUMENTS, other)) in REFUSED:
            yield INSTRUMENTS, other


def settings_in(*labels):
    return [eval(f"dict({label})") for label in labels if label not in METHODS + INPUTS]


class Pair:
    """The settings and the data that a pair of labels stands for."""

    def __init__(self, labels):
        self.labels, self.settings = labels, {"random_state": 0}
        for more in settings_in(*labels):
            self.settings |= more
        self.levels = COLUMN_LIMIT + 1 if "many levels" in labels else 2 * ("categories" in labels)
        rows = max(60, 2 * self.levels)
        self.X, self.y, weights = noisy(rows, 3, 2 if "several targets" in labels else None)
        self.weights = weights if "weights" in labels else None
        if self.levels:
            self.X[:, 0] = np.arange(rows) % self.levels
        if "wide X" in labels:  # Empty columns change the route to the answer, and not the answer.
            self.X = np.pad(self.X, [(0, 0), (0, COLUMN_LIMIT)])

    def as_frame(self, rows):
        frame = pd.DataFrame(rows).add_prefix("x")
        return frame.assign(x0=frame.x0.map("level {:04.0f}".format)) if self.levels else frame

    def as_input(self, rows):
        if "lazy X" in self.labels:
            return iter([self.as_frame(rows)])
        is_dask = "Dask" in self.labels
        if self.levels or ("formula" in self.settings and "sparse X" not in self.labels):
            return dd.from_pandas(self.as_frame(rows), 3) if is_dask else self.as_frame(rows)
        rows = sparse.csr_array(rows) if "sparse X" in self.labels else rows
        return da.from_array(rows, chunks=(20, -1), asarray=False) if is_dask else rows

    def data(self, part=slice(None), *, grouped=None):
        rows, targets = self.X[part], self.y[part].copy()
        kept = None if self.weights is None else self.weights[part]
        if "missing" in self.settings:
            rows, targets = np.vstack([rows, rows[:1]]), np.insert(targets, len(targets), np.nan, 0)
            kept = None if kept is None else np.append(kept, 1)
        groups = np.arange(len(rows)) // 5
        if "lazy X" not in self.labels:
            arguments = {"X": self.as_input(rows), "y": targets, "sample_weight": kept}
            return arguments | {grouped: groups} if grouped else arguments
        named = pd.DataFrame(targets).add_prefix("y")
        frame = self.as_frame(rows).join(named if kept is None else named.assign(w=kept))
        frame = frame.assign(g=groups) if grouped else frame
        arguments = {
            "X": pl.LazyFrame(frame) if "cov" in self.settings else iter([frame[:15], frame[15:]]),
            "y": list(named) if targets.ndim == 2 else "y0",
            "sample_weight": None if kept is None else "w",
        }
        return arguments | {grouped: "g"} if grouped else arguments

    def design(self, model):
        """X with a column for each coefficient."""
        if not self.levels:
            return self.X
        dummies = self.X[:, :1] == np.arange("x0[level 0000]" not in model.coef_names_, self.levels)
        return np.c_[dummies, self.X[:, 1:]]


def try_many(case, method):
    """The last group, and the last window, are the later half of the rows."""
    data, half = case.data(), len(case.y) // 2
    rows = len(case.y) + ("missing" in case.settings)
    more = {"by": np.arange(rows) >= half} if method == "fit_groups" else {"window": rows - half}
    more |= {"min_rows": half} if method == "fit_rolling" else {}
    if "many levels" in case.labels:  # With a level to a row, the parts would identify nothing.
        half, more = 0, {"by": [0] * rows} if "by" in more else {"window": rows}
    fits = getattr(Regressor(**case.settings), method)(**data, **more)
    expected = Regressor(**case.settings).fit(**case.data(slice(half, None)))
    assert_allclose(fits.coef[-1], expected.coef_, rtol=1e-9)


def try_together(pair, path):
    case = Pair(pair)
    if pair[1] in ("fit_groups", "fit_rolling"):
        try_many(case, pair[1])
        return
    settings, X, y, weights = case.settings, case.X, case.y, case.weights
    model, sgd = Regressor(**settings), settings.get("solver") == "sgd"
    grouped = {"cluster": "groups", "DK": "on"}.get(settings.get("cov"))
    early, late = slice(40), slice(40, None)
    if "partial_fit" in pair:
        for _ in range(300 if sgd else 1):
            model.partial_fit(**case.data(early)).partial_fit(**case.data(late))
    elif "merge" in pair:
        learn = Regressor.partial_fit if "many levels" in pair else Regressor.fit
        parts = (case.data(part, grouped=grouped) for part in (early, late))
        first, second = (learn(Regressor(**settings), **part) for part in parts)
        model = first.merge(second)
    else:
        model.fit(**case.data(grouped=grouped))

    target = 1 if "several targets" in pair else None
    if "summary" in pair or "cov" in settings:
        summary = model.summary(target)
        has_errors = not settings.keys() & {"alpha", "positive", "bounds", "sum_to"}
        has_errors &= "loss" not in settings or settings.get("cov") != "HC3"
        assert set(summary.std_err > 0) == {has_errors}
        usual = "Powell" if model.loss == "quantile" else "classical"
        assert summary.convention.startswith(settings.get("cov", usual)) == has_errors
    if "predict_interval" in pair:
        bounds = model.predict_interval(case.as_input(X), sample_weight=weights, target=target)
        assert (np.diff(np.asarray(bounds)) > 0).all()
    if "influence" in pair:
        leverage = model.influence(**case.data()).leverage
        assert_allclose(np.nansum(leverage), model.rank_ + model.fit_intercept)
    if "iter_steps" in pair:
        *_, last = model.iter_steps(**case.data())
        assert_allclose(last.coef, model.coef_, atol=1e-8)
    if "save" in pair:
        model.save(path)
        model = Regressor.load(path)

    predicted = model.predict(case.as_frame(X) if "lazy X" in pair else case.as_input(X))
    X = case.design(model)
    if settings.get("alpha") == "cv":
        model.set_params(**model.best_params_)
    if model.standardize is True and model.alpha:  # The same penalty, in the columns' own units.
        scales = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
        scales[: 2 * ("categories" in pair)] = 1
        model.set_params(alpha=model.alpha * scales ** (2 - model.l1_ratio))
    stays_noisy = sgd and ("partial_fit" in pair or "learning_rate" in settings)
    if model.loss == "quantile":
        design = sparse.csr_array(with_ones(X) if model.fit_intercept else X)
        for ours, own in zip(np.atleast_2d(predicted.T), np.atleast_2d(y.T), strict=True):
            assert_least_loss(ours, design, own, 0.5, weights)
    else:
        most = 0.1 if stays_noisy else 1e-3 if sgd else 1e-7
        assert optimality_gap(model, X, y, weights) < most
    assert_allclose(predicted, X @ model.coef_.T + model.intercept_, atol=1e-12)


REFUSED = dict(refusals())
PAIRS = list(pairs())


@pytest.mark.parametrize("pair", PAIRS, ids=" & ".join)
def test_a_pair_works_unless_the_page_refuses_it(pair, tmp_path):
    if reason := REFUSED.get(frozenset(pair)):
        with pytest.raises(ValueError, match=f"(?i){reason}"):
            try_together(pair, tmp_path / "model")
        return
    if pair == ('solver="sgd"', "learning_rate=0.1"):  # At a fixed rate SGD never settles.
        pair += ("tol=None",)
    try_together(pair, tmp_path / "model")


def test_every_refusal_on_the_page_is_tried():
    assert set(REFUSED) <= set(map(frozenset, PAIRS))
    assert set(REFUSED.values()) == set(REASONS.values())
