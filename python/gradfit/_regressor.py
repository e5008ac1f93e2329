"""The estimator: settings and arguments in, answers out. The numerics are in `gradfit._core`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gradfit import _core, _saving
from gradfit._attributes import FittedAttributes
from gradfit._batches import Batch, check_names, read_batch, read_features
from gradfit._errors import checked_level, listing, warn_of_shortcomings
from gradfit._summary import Summary, summarise
from gradfit._tables import Floats, is_scalar, library_of

if TYPE_CHECKING:
    from typing_extensions import Self


class Step(NamedTuple):
    """A moment of the descent. `gradient` is that of half the loss, with the intercept last."""

    iteration: int
    coef: Floats
    intercept: float | Floats
    loss: float
    gradient: Floats


class Regressor(FittedAttributes):
    """Linear regression by batch gradient descent.

    Minimises ``½·mean(r²) + alpha·(l1_ratio·‖w‖₁ + ½(1 - l1_ratio)·‖w‖²)``. The defaults give
    the exact least-squares answer on any table, with no scaling and no tuning.

    Parameters
    ----------
    solver : {"auto", "gd", "momentum", "sgd"}
        "auto" preconditions each step by the full curvature, which for squared loss is Newton's
        step; with a numeric `learning_rate` it is "gd", plain batch descent. "momentum" is
        Nesterov's, with restarts. "sgd" takes shuffled mini-batches, an epoch to an iteration.
    learning_rate : "auto" or float
        A number is the textbook step on the data as given. "auto" descends in standardised
        coordinates at a rate taken from the curvature.
    max_iter : int, optional
        The most steps. By default 1,000 for "auto" (10,000 for Huber loss or very wide X) and
        "sgd", and 100,000 for "gd" and "momentum".
    tol : "auto", float or None
        Stop at this relative distance from the optimum, in standardised units. None never stops
        by distance, and doesn't warn at `max_iter`.
    patience : int, optional
        Stop after this many steps without a new lowest loss.
    init : "zeros", "random", float or (coef, intercept)
    batch_size : int
        Rows to a mini-batch, for "sgd".
    random_state : int, optional
        Seeds "sgd" and ``init="random"``.
    fit_intercept : bool
    alpha : float or array of shape (n_features,)
        The penalty's strength. The intercept is never penalised.
    l1_ratio : float
        0 is ridge, and 1 is the lasso.
    positive : bool
        Keep the coefficients at or above 0.
    loss : {"squared", "huber"}
        Huber's loss turns linear beyond 1.345 times `scale_`.
    missing : {"raise", "drop"}
        "drop" leaves out rows with NaN, null or masked values, and predicts NaN for them.
    n_jobs : int, optional
        Threads. By default `OMP_NUM_THREADS`, or else every core. Negative values as in joblib.
    verbose : {None, 0, 1, 2}
        None shows a bar on a terminal or in a notebook after 2 s, 0 nothing, 1 always a bar, and
        2 a line for each step.
    """

    def __init__(
        self,
        *,
        solver: Literal["auto", "gd", "momentum", "sgd"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_iter: int | None = None,
        tol: float | Literal["auto"] | None = "auto",
        patience: int | None = None,
        init: Literal["zeros", "random"] | float | tuple[ArrayLike, ArrayLike] = "zeros",
        batch_size: int = 32,
        random_state: int | None = None,
        fit_intercept: bool = True,
        alpha: ArrayLike = 0.0,
        l1_ratio: float = 0.0,
        positive: bool = False,
        loss: Literal["squared", "huber"] = "squared",
        missing: Literal["raise", "drop"] = "raise",
        n_jobs: int | None = None,
        verbose: int | None = None,
    ) -> None:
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
        self.positive = positive
        self.loss = loss
        self.missing = missing
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails, an earlier fit stays as it was.

        Parameters
        ----------
        X : array, frame, sparse matrix or Dask collection of shape (n, n_features) or (n,)
        y : array of shape (n,) or (n, n_targets), or the name or names of columns of X
        sample_weight : array of shape (n,), number or column name, optional
        """
        core = _core.Regressor(vars(self))
        with self._reporter() as reporter:
            if _is_lazy(X):
                core = core.with_rows_of(self._gather_lazy(X, y, sample_weight, (None, None)))
                if not core.rows_seen:
                    raise ValueError("X is empty, or no row is complete and of positive weight")
                core.solve(reporter)
            else:
                core = core.fit(read_batch(X, y, sample_weight), reporter)
            reporter.finish(core.n_iter)
        self._check_labelled_settings(core)
        warn_of_shortcomings(core)
        self._fitted, self._is_unread = core, False
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, with the result of a `fit` on all the rows so far.

        With ``solver="sgd"`` it runs one epoch on these rows instead. A batch that is refused,
        interrupted or empty changes nothing.
        """
        core = _core.Regressor(vars(self))
        while True:
            earlier, names = self._fitted, self._names()
            with self._reporter() as reporter:
                if _is_lazy(X):
                    fresh = self._gather_lazy(X, y, sample_weight, names)
                    grown = core.with_rows_of(earlier).merge(fresh) if fresh.rows_seen else None
                else:
                    batch = read_batch(X, y, sample_weight, *names, exact=True)
                    grown = core.partial_fit(earlier, batch, reporter)
            if grown is None:
                return self
            self._check_labelled_settings(grown)
            # If another thread added a batch meanwhile, start again from that, or it is lost.
            if self._fitted is earlier:
                self._is_unread, self._fitted = True, grown
                return self

    def merge(self, other: Regressor) -> Self:
        """Return a new model, as if fitted on the rows of both."""
        if not isinstance(other, Regressor):
            raise TypeError(f"other must be a gradfit.Regressor, got {type(other).__name__}")
        ours, theirs = (_core.Regressor(vars(m)).with_rows_of(m._fitted) for m in (self, other))
        orders = [
            _order(ours.feature_names, theirs.feature_names, theirs.features),
            _order(ours.target_names, theirs.target_names, theirs.targets),
        ]
        if any(order != sorted(order) for order in orders):
            theirs = theirs.reordered(*orders)
        merged, core = self.__sklearn_clone__(), ours.merge(theirs)
        if core.rows_seen:
            merged._fitted, merged._is_unread = core, True
        return merged

    def iter_steps(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[Step]:
        """Yield each step of the descent that `fit` would take, from the start (iteration 0).

        The model is left alone. A rate that diverges runs until the loss overflows.
        """
        batch = read_batch(X, y, sample_weight)
        steps = _core.Regressor(vars(self)).steps(batch)
        if batch.y.flat:
            return (Step(i, w[0], float(b[0]), loss, g[0]) for i, w, b, loss, g in steps)
        return map(Step._make, steps)

    def predict(self, X: Any) -> Any:
        """Return an array of predictions, a float for a number, or a lazy array for Dask data.

        A frame's columns are matched by name, and extra ones are ignored.
        """
        core = self._answer()
        tail = () if core.flat_target else (core.targets,)
        if type(X) is not np.ndarray or not X.ndim:
            if _is_lazy(X):
                from gradfit import _dask

                return _dask.predict(self._snapshot().predict, X, tail)
            if is_scalar(X):
                predicted = self.predict([X])[0]
                return predicted if tail else float(predicted)
        x, _ = read_features(X, core)
        out = np.empty((x.shape[0], *tail))
        core.predict(x, out)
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
        for a row that the data can't identify.
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f'kind must be "prediction" or "confidence", got {kind!r}')
        core = self._answer()
        x, weights = read_features([X] if is_scalar(X) else X, core, sample_weight)
        out = np.empty((x.shape[0], 2))
        request = (kind == "confidence", checked_level(level), _target(core, target))
        core.predict_interval(x, weights, request, out)
        return out

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        return self._answer().scores(self._batch(X, y, sample_weight))[0]

    def mse(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean squared error, averaged over the targets."""
        return self._answer().scores(self._batch(X, y, sample_weight))[1]

    def summary(self, target: int | str | None = None) -> Summary:
        """Return standard errors, tests and intervals. With several targets, pick one."""
        core = self._answer()
        return summarise(core, _target(core, target))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings, the fit and the state, but no rows. Replaces a file atomically."""
        _saving.write(path, self._to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote. Loading runs no code from the file."""
        model = cls()
        model._restore(_saving.read(path))
        return model

    def __getstate__(self) -> dict[str, Any]:
        others = {name: value for name, value in vars(self).items() if name not in _SAVED}
        return {**others, "_fitted": self._to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._restore(state["_fitted"])

    def _to_bytes(self) -> bytes:
        if self._fitted is not None and self._is_unread:
            # A stream that can't be solved yet is still worth saving.
            with contextlib.suppress(ValueError):
                self._fitted.solve(None)
        return _saving.to_bytes(self._fitted, {name: getattr(self, name) for name in _SAVED})

    def _restore(self, data: bytes) -> None:
        self._fitted, attributes = _saving.from_bytes(data)
        defaults = Regressor()
        vars(self).update({name: attributes.get(name, getattr(defaults, name)) for name in _SAVED})

    def _snapshot(self) -> Regressor:
        """Return a model that predicts as this one does now, whatever it learns later."""
        snapshot = Regressor()
        snapshot._fitted = self._answer()
        return snapshot

    def _names(self) -> tuple[list[str] | None, list[str] | None]:
        core = self._fitted
        return (core.feature_names, core.target_names) if core else (None, None)

    def _check_labelled_settings(self, core: _core.Regressor) -> None:
        """Values per column are taken by position, which a pandas Series might not mean."""
        start = self.init[0] if isinstance(self.init, (tuple, list)) else None
        per_column: dict[str, Any] = {"alpha": self.alpha, "init's coef": start}
        for setting, values in per_column.items():
            if hasattr(values, "iloc") and (names := core.feature_names):
                labels = [str(label) for label in values.axes[-1]]
                if labels != names and set(labels) == set(names):
                    raise ValueError(f"{setting} has X's columns in another order; use X's order")

    def _gather_lazy(self, X: Any, y: Any, sample_weight: Any, names: Any) -> _core.Regressor:
        from gradfit import _dask

        return _dask.gather(self.get_params(), names, X, y, sample_weight)

    def _batch(self, X: Any, y: Any, sample_weight: Any = None) -> Batch:
        return read_batch(X, y, sample_weight, *self._names())

    def _path(self, X: Any, y: Any) -> Floats:
        """Return every step's coefficients and intercept, by step and target."""
        batch = self._batch(X, y)
        path = _core.Regressor(vars(self)).steps(batch).path()
        return path.reshape(-1, batch.y.shape[1], batch.x.shape[1] + 1)

    def _losses(self, X: Any, y: Any, points: Floats) -> Floats:
        """Return the loss at each row of `points`: the coefficients, then the intercept."""
        return _core.Regressor(vars(self)).losses(self._batch(X, y), np.asarray(points, np.float64))


# These names are part of the saved format.
_SAVED = (*Regressor._defaults(), "_is_unread", "_weight_requests")


def _is_lazy(X: Any) -> bool:
    return type(X) is not np.ndarray and library_of(X) == "dask"


def _order(ours: list[str] | None, theirs: list[str] | None, count: int) -> list[int]:
    """Return where each of our columns stands among theirs."""
    if ours is None or theirs is None:
        return list(range(count))
    check_names(ours, theirs, "the other model", exact=True)
    return [theirs.index(name) for name in ours]


def _target(core: _core.Regressor, target: int | str | None) -> int:
    names = core.target_names or []
    if target is None and core.targets == 1:
        return 0
    if isinstance(target, str) and target in names:
        return names.index(target)
    if isinstance(target, Integral) and -core.targets <= target < core.targets:
        return int(target) % core.targets
    choices = f"an index below {core.targets}" + (f" or one of {listing(names)}" if names else "")
    raise ValueError(f"target must pick one of the model's targets: {choices}; got {target!r}")
