"""The estimator: settings and arguments in, answers out. The numerics are in `gradfit._core`."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradfit import _core, _saving
from gradfit._errors import InputTypeError
from gradfit._estimator import Learned, defaults_of
from gradfit._fits import Fits, of_groups, of_windows
from gradfit._folds import with_splits
from gradfit._inputs import (
    Batch,
    Floats,
    Table,
    as_record,
    check_labels,
    is_lazy,
    is_one_row,
    labelled_settings,
    library_of,
    read_batch,
    read_features,
)
from gradfit._passes import Arguments, add_errors, add_rows, predict_lazily
from gradfit._progress import Reporter
from gradfit._summary import Influence, Summary

if TYPE_CHECKING:
    from typing_extensions import Self


class Step(NamedTuple):
    """A moment of the descent. `gradient` is that of half the loss, with the intercept last."""

    iteration: int
    coef: Floats
    intercept: float | Floats
    loss: float
    gradient: Floats


_Limits = tuple[float | None, float | None]


class Regressor(Learned):
    """Linear regression by batch gradient descent.

    Minimises ``½·mean(r²) + alpha·(l1_ratio·‖w‖₁ + ½(1 - l1_ratio)·‖w‖²)``. The defaults give
    the exact least-squares answer on any table, with no scaling and no tuning.

    Parameters
    ----------
    formula : str, optional
        The model's terms, as in ``"log(wage) ~ education*gender | state"``. With a left side, every
        method leaves y out. It needs the extra ``formula``.
    solver : {"auto", "gd", "momentum", "sgd"}
        "auto" preconditions each step by the full curvature, which for squared loss is Newton's
        step; with a numeric `learning_rate` it is "gd", plain batch descent. "momentum" is
        Nesterov's, with restarts. "sgd" takes shuffled mini-batches, an epoch to an iteration.
    learning_rate : "auto" or float
        A number is the textbook step on the data as given. "auto" descends in standardised
        coordinates at a rate taken from the curvature.
    max_iter : int, optional
        The most steps. By default 1,000 for "auto" (10,000 for Huber loss or very wide X, and 20
        for a quantile) and "sgd", and 100,000 for "gd" and "momentum".
    tol : "auto", float or None
        Stop at this relative distance from the optimum, in standardised units. None never stops
        by distance, and doesn't warn at `max_iter`.
    patience : int, optional
        Stop after this many steps without a new lowest loss.
    init : "zeros", "random", float or (coef, intercept)
    batch_size : int
        Rows to a mini-batch, for "sgd".
    random_state : int or NumPy generator, optional
        Seeds "sgd" and ``init="random"``, and varies the folds.
    fit_intercept : bool
    alpha : float, array of shape (n_features,), "cv" or "cv-1se"
        The penalty's strength. "cv" takes the value with the lowest cross-validated error, and
        "cv-1se" the largest within a standard error of that. The intercept is never penalised.
    l1_ratio : float
        0 is ridge, and 1 is the lasso.
    cv : int or scikit-learn splitter
        The folds that choose alpha.
    standardize : "auto" or bool
        Whether the penalty acts on numeric columns scaled to a standard deviation of 1. "auto" is
        yes if alpha is chosen. The coefficients are in your units either way.
    positive : bool
        Keep the numeric columns' coefficients at or above 0. Levels stay free.
    bounds : (low, high) or dict, optional
        Keep every numeric column's coefficient within a pair, or those that a dict names within
        theirs. None leaves a side open.
    sum_to : float, optional
        What the numeric columns' coefficients must add up to.
    loss : {"squared", "huber", "quantile"}
        Huber's loss turns linear beyond 1.345 times `scale_`.
    quantile : float or list of floats
        For ``loss="quantile"``. A list gives a row of `coef_` for each, as several targets do.
    missing : {"raise", "drop", "fill"}
        "drop" leaves out rows with NaN, null or masked values, and predicts NaN for them.
        "fill" gives a gap in X its column's mean and an indicator, or a level of its own.
    categorical : list of names or positions, optional
        More columns to take as categories, such as years or postcodes. Text and categorical
        dtypes always are.
    unseen : {"raise", "nan", "mean"}
        For a level that the fit never saw: an error, NaN, or the column's average effect.
    cov : {"classical", "HC1", "HC3", "cluster", "HAC", "DK"}
        The errors of `summary` and of confidence intervals. "HC1" and "HC3" are robust to uneven
        noise, "cluster" to noise shared within `groups`, and "HAC" to noise shared over time,
        within each of any `groups`. "DK", Driscoll and Kraay's, lets the groups share it too.
    lags : int, optional
        For "HAC" and "DK". By default floor(4·(n/100)^(2/9)) for one series of n rows, and
        floor(T^(1/4)) for a panel of T times.
    halflife : float, timedelta or str, optional
        Forget old rows: a row's weight halves in so many rows, or in this span of the dates in
        `on`, such as "30d".
    n_jobs : int, optional
        Threads. By default `OMP_NUM_THREADS`, or else every core. Negative values as in joblib.
    verbose : {None, 0, 1, 2}
        None shows a bar on a terminal or in a notebook after 2 s, 0 nothing, 1 always a bar, and
        2 a line for each step.

    Examples
    --------
    >>> from gradfit import Regressor
    >>> model = Regressor().fit([1, 2, 3, 4], [3, 5, 7, 9])
    >>> model.coef_, model.intercept_
    (array([2.]), 1.0)
    >>> model.predict(10)
    21.0
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        solver: Literal["auto", "gd", "momentum", "sgd"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_iter: int | None = None,
        tol: float | Literal["auto"] | None = "auto",
        patience: int | None = None,
        init: Literal["zeros", "random"] | float | tuple[ArrayLike, ArrayLike] = "zeros",
        batch_size: int = 32,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        fit_intercept: bool = True,
        alpha: ArrayLike | Literal["cv", "cv-1se"] = 0.0,
        l1_ratio: float = 0.0,
        cv: Any = 5,
        standardize: bool | Literal["auto"] = "auto",
        positive: bool = False,
        bounds: _Limits | dict[Any, _Limits] | None = None,
        sum_to: float | None = None,
        loss: Literal["squared", "huber", "quantile"] = "squared",
        quantile: float | Sequence[float] = 0.5,
        missing: Literal["raise", "drop", "fill"] = "raise",
        categorical: Sequence[str | int] | None = None,
        unseen: Literal["raise", "nan", "mean"] = "raise",
        cov: Literal["classical", "HC1", "HC3", "cluster", "HAC", "DK"] = "classical",
        lags: int | None = None,
        halflife: float | timedelta | str | None = None,
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
        self.formula = formula
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.init = init
        self.batch_size = batch_size
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.standardize = standardize
        self.positive = positive
        self.bounds = bounds
        self.sum_to = sum_to
        self.loss = loss
        self.quantile = quantile
        self.missing = missing
        self.categorical = categorical
        self.unseen = unseen
        self.cov = cov
        self.lags = lags
        self.halflife = halflife
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        on: Any = None,
    ) -> Self:
        """Fit the model. If that fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array, frame, sparse matrix or lazy source of shape (n, n_features) or (n,)
            A frame's columns may hold numbers, text, categories, dates and durations.
        y : array of shape (n,) or (n, n_targets), or the name or names of columns of X
        sample_weight : array of shape (n,), number or column name, optional
        groups : labels of shape (n,), a column's name, or two of either, optional
            The clusters of ``cov="cluster"``, or the series of "HAC". Folds keep them whole. A
            column that is named here or in `on` is no feature, unless `categorical` lists it.
        on : numbers or dates of shape (n,), or a column's name, optional
            Each row's time, for "HAC", "DK" and `halflife`. With it, rows may come in any order.
        """
        core = _core.Regressor(vars(self))
        with Reporter(self.verbose, self.max_iter) as reporter:
            if is_lazy(X):
                arguments = Arguments(X, y, sample_weight, groups, on)
                core = add_rows(self.get_params(), core, arguments, reporter)
                core.require_some_row_kept()
                if not core.rows_seen:
                    raise ValueError("X is empty, or no row is complete and of positive weight")
                self._check_stream(core, is_whole=True)
                core.solve(vars(self), reporter)
                add_errors(core, arguments, reporter)
            else:
                core = core.fit(self._read(X, y, sample_weight, core, groups, on), reporter)
            reporter.finish(core.n_iter)
        core.warn_of_shortcomings()
        self._hold(core, is_unread=False)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, on: Any = None
    ) -> Self:
        """Add rows, with the result of a `fit` on all the rows so far.

        With ``solver="sgd"`` it runs one epoch on these rows instead. A batch that is refused,
        interrupted or empty changes nothing. `on` is the dates that `halflife` is a span of.
        """
        core = _core.Regressor(vars(self))
        if self.halflife is not None:
            core.check_groups(0, on is not None)
        with self._turn(), Reporter(self.verbose, self.max_iter) as reporter:
            earlier = self._fitted or self._unfitted
            known = core.with_rows_of(earlier)
            if is_lazy(X):
                arguments = Arguments(X, y, sample_weight, on=on)
                grown = add_rows(self.get_params(), known, arguments, reporter)
            else:
                batch = read_batch(X, y, sample_weight, known, exact=True, on=on)
                grown = core.partial_fit(earlier, batch, reporter) or known
            if grown.rows_seen > known.rows_seen:
                self._check_stream(grown)
                self._hold(grown, is_unread=True)
            elif not grown.rows_seen:
                self._unfitted = grown
            elif grown.rows_dropped != known.rows_dropped or (self.halflife and grown is not known):
                self._hold(grown, is_unread=True)
        return self

    def merge(self, other: Regressor) -> Self:
        """Return a new model, as if fitted on the rows of both."""
        if not isinstance(other, Regressor):
            raise TypeError(f"other must be a gradfit.Regressor, got {type(other).__name__}")
        ours = _core.Regressor(vars(self)).with_rows_of(self._fitted or self._unfitted)
        theirs = _core.Regressor(vars(other)).with_rows_of(other._fitted or other._unfitted)
        core = ours.merge(theirs)
        merged = self.__sklearn_clone__()
        if core.rows_seen:
            self._check_stream(core)
            check_labels(vars(other), other._fitted or core)
            merged._hold(core, is_unread=True)
        return merged

    def fit_groups(self, X: Any, y: Any = None, by: Any = None, sample_weight: Any = None) -> Fits:
        """Return a fit for each group, in the order of its sorted keys. The model is left alone.

        `by` is a label for each row, or one or more columns' names. Those are no features.
        """
        return of_groups(vars(self), X, y, sample_weight, by)

    def fit_rolling(
        self,
        X: Any,
        y: Any = None,
        window: int | timedelta | str | EllipsisType | None = ...,
        sample_weight: Any = None,
        *,
        by: Any = None,
        on: Any = None,
        min_rows: int | None = None,
    ) -> Fits:
        """Return a fit for each row, on the window that ends there. The model is left alone.

        Parameters
        ----------
        window : int, None, timedelta or str
            A count of rows, all the rows so far, or a span of the dates in `on`, such as "365d".
            With `halflife` it may be left out, for all the rows so far.
        by : labels or column names, optional
            Keeps each window within its row's group.
        on : dates or a column's name, optional
            They must be in order within each group.
        min_rows : int, optional
            A window with fewer rows that count is NaN. By default, a counted window's length, and
            else the number of parameters.
        """
        if window is ... and self.halflife is None:
            raise InputTypeError("window is needed; where y is left out, name it, as in window=60")
        window = None if window is ... else window
        return of_windows(vars(self), X, y, sample_weight, window, by, on, min_rows)

    def iter_steps(self, X: Any, y: Any = None, sample_weight: Any = None) -> Iterator[Step]:
        """Yield each step of the descent that `fit` would take, from the start (iteration 0).

        The model is left alone. A rate that diverges runs until the loss overflows.
        """
        core = _core.Regressor(vars(self))
        batch = self._read(X, y, sample_weight, core)
        steps = _core.Steps(core, batch)
        if batch.y.flat and not core.lists_quantiles:
            return (Step(i, w[0], float(b[0]), loss, g[0]) for i, w, b, loss, g in steps)
        return map(Step._make, steps)

    def predict(self, X: Any) -> Any:
        """Return an array of predictions, a float for one value or record, or lazy ones for Dask.

        The columns of a frame, a dict or a list of dicts are matched by name, and extra ones are
        ignored.
        """
        core = self._answer()
        tail = () if core.flat_target else (core.targets,)
        is_single = False
        if type(X) is not np.ndarray or not X.ndim:
            if library_of(X) == "dask":
                return predict_lazily(copy.copy(self).predict, core, X)
            X = as_record(X, core)
            is_single = is_one_row(X, core)
        x, _ = read_features([X] if is_single else X, core, None, self.missing)
        out = np.empty((x.shape[0], *tail))
        core.predict(vars(self), x, out)
        if is_single:
            return out[0] if tail else out.item(0)
        return out

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: Literal["prediction", "confidence"] = "prediction",
        sample_weight: Any = None,
        *,
        target: int | str | None = None,
    ) -> Floats:
        """Return bounds of shape (n, 2): for a new observation, or for the mean ("confidence").

        After a weighted fit, a prediction interval needs the new rows' weights. The bounds are NaN
        for a row that the data can't identify. After `calibrate`, prediction intervals are its own.
        """
        core = self._answer()
        x, weights = self._read_new(X, core, sample_weight)
        out = np.empty((x.shape[0], 2))
        _core.predict_interval(core, vars(self), x, weights, (kind, level, target), out)
        return out

    def calibrate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take prediction intervals from the errors on these rows, which the fit never saw.

        They are split-conformal, and hold after any fit. New training rows end them.
        """
        with self._turn():
            core = self._answer()
            self._fitted = _core.calibrate(core, vars(self), read_batch(X, y, sample_weight, core))
        return self

    def contributions(self, X: Any) -> Floats:
        """Return each term's part of the predictions, measured from its training mean.

        The shape is (n, n_terms), in the order of `term_names_`, or (n, n_targets, n_terms) for a
        2-D y. A row's parts add up to its prediction less the training rows' mean prediction.
        """
        core = self._answer()
        x, _ = self._read_new(X, core)
        terms = len(core.term_names)
        out = np.empty((x.shape[0], core.targets * terms))
        _core.contributions(core, vars(self), x, out)
        return out if core.flat_target else out.reshape(len(out), core.targets, terms)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        core = self._answer()
        return core.score(vars(self), read_batch(X, y, sample_weight, core))

    def mse(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean squared error, averaged over the targets."""
        core = self._answer()
        return core.mse(vars(self), read_batch(X, y, sample_weight, core))

    def summary(self, target: int | str | None = None) -> Summary:
        """Return standard errors, tests and intervals. With several targets, pick one."""
        core = self._answer()
        return Summary(**_core.summary(core, target, False), source=(core, target))

    def influence(self, X: Any, y: Any = None, sample_weight: Any = None) -> Influence:
        """Return how each of the fit's own rows bears on it. A row that was dropped has NaN."""
        core = self._answer()
        batch = read_batch(X, y, sample_weight, core)
        residual, leverage, studentized, cooks = _core.influence(core, vars(self), batch)
        target = 0 if core.flat_target else slice(None)
        return Influence(residual[:, target], leverage, studentized[:, target], cooks[:, target])

    def save(self, path: str | os.PathLike[str], state: bool = True) -> None:
        """Write the settings, the fit and the state's sums. Replaces a file atomically.

        Without the `state`, the file serves predictions and calibrated intervals, but gives no
        errors and learns no more rows.
        """
        if not isinstance(state, (bool, np.bool_)):
            raise InputTypeError(f"state must be True or False, got {state!r}")
        core = self._fitted if state else _core.without_state(self._answer())
        _saving.write(path, self._to_bytes(core))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote. Loading runs no code from the file."""
        model = cls()
        model._restore(_saving.read(path))
        return model

    def __getstate__(self) -> dict[str, Any]:
        others = {name: v for name, v in vars(self).items() if name not in (*_SAVED, "_locks")}
        # Pickle can hold any splitter, where the saved format holds only scikit-learn's.
        count = self.cv if isinstance(self.cv, int) else None
        # It holds a setting's labels too, which the next fit must check.
        whole = {name: v for name, v in vars(self).items() if name in ("alpha", "init")}
        kept = whole if labelled_settings(vars(self)) else {}
        return {**others, **kept, "cv": self.cv, "_fitted": self._to_bytes(self._fitted, cv=count)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(state["_fitted"])
        vars(self).update({name: value for name, value in state.items() if name != "_fitted"})

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        core: _core.Regressor,
        groups: Any = None,
        on: Any = None,
    ) -> Batch:
        """Read and check all the rows of a fit, before any work."""
        batch = read_batch(X, y, sample_weight, core, groups=groups, on=on)
        check_labels(vars(self), core, batch)
        return with_splits(batch, self.cv, self.missing != "raise") if core.needs_splits else batch

    def _read_new(
        self, X: Any, core: _core.Regressor, sample_weight: Any = None
    ) -> tuple[Table, Table | None]:
        """Read rows to predict, or a single one, and their weights."""
        X = as_record(X, core)
        return read_features([X] if is_one_row(X, core) else X, core, sample_weight, self.missing)

    def _check_stream(self, core: _core.Regressor, *, is_whole: bool = False) -> None:
        """Check rows that came in parts, before they are kept or solved."""
        core.vet(is_whole)
        check_labels(vars(self), core)

    def _to_bytes(self, core: _core.Regressor | None, **replaced: Any) -> bytes:
        if core is not None and self._is_unread:
            # A stream that can't be solved yet is still worth saving.
            with contextlib.suppress(ValueError):
                core.solve(vars(self), None)
        attributes = {name: getattr(self, name) for name in _SAVED}
        return _saving.to_bytes(core, attributes | replaced)

    def _restore(self, data: bytes) -> None:
        self._fitted, attributes = _saving.from_bytes(data)
        defaults = Regressor()
        vars(self).update({name: attributes.get(name, getattr(defaults, name)) for name in _SAVED})


# These names are part of the saved format.
_SAVED = (*defaults_of(Regressor), "_is_unread", "_weight_requests")
