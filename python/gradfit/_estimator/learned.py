"""What a `Regressor` has learned, as its attributes. A stream is solved when one is first read."""

import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._equation import MOST_TERMS, equations
from gradfit._errors import DivergenceError, NotFittedError, UnsolvedDivergenceError
from gradfit._estimator.protocol import Estimator, not_fitted
from gradfit._folds import Path
from gradfit._inputs import Floats
from gradfit._printing import lines_markup
from gradfit._progress import Reporter

_MOST_EQUATIONS_SHOWN = 10


class Learned(Estimator):
    verbose: int | None
    max_iter: int | None

    _fitted: _core.Regressor | None = None
    # Counts the rows that a stream drops before any counts.
    _unfitted: _core.Regressor | None = None
    # A stream is solved, and warned about, when its answer is first read.
    _is_unread = False

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (n_coef,), or (n_targets, n_coef) for a 2-D y."""
        return self._attributes().coef

    @property
    def coef_names_(self) -> NDArray[np.object_]:
        """A name for each coefficient, in X's order, with levels in place: ``species[Gentoo]``."""
        return np.array(self._learned().coef_names, dtype=object)

    @property
    def term_names_(self) -> NDArray[np.object_]:
        """The formula's terms, or else X's columns: a name for each column of `contributions`."""
        return np.array(self._learned().term_names, dtype=object)

    @property
    def intercept_(self) -> Any:
        """A float, or an array of shape (n_targets,) for a 2-D y."""
        return self._attributes().intercept

    @property
    def scale_(self) -> Any:
        """For Huber loss, the residuals' robust scale, shaped as `intercept_`."""
        if (scale := self._attributes().scale) is None:
            raise AttributeError('scale_ exists only after a fit with loss="huber"')
        return scale

    @property
    def best_params_(self) -> dict[str, Any]:
        """After cross-validation, the settings that repeat the chosen fit."""
        alpha, standardize, _ = self._path()
        return self.get_params() | {"alpha": alpha, "standardize": standardize}

    @property
    def path_(self) -> Path:
        """After cross-validation, the `alphas` with their `coef`, `intercept` and `mse`."""
        alphas, coef, intercept, mse = self._path()[2]
        target = 0 if self._learned().flat_target else slice(None)
        return Path(alphas, coef[:, target], intercept[:, target], mse)

    @property
    def n_iter_(self) -> int:
        """The number of steps taken."""
        return self._attributes().n_iter

    @property
    def loss_history_(self) -> Floats:
        """Entry k is the loss after k steps: twice the objective, so the MSE for a plain fit."""
        return self._attributes().loss_history

    @property
    def converged_(self) -> bool:
        """Whether the descent ended near the optimum, however it was stopped."""
        return self._attributes().converged

    @property
    def stop_reason_(self) -> str:
        """One of "converged", "max_iter" and "patience"."""
        return self._attributes().stop_reason

    @property
    def rank_(self) -> int | None:
        """The rank of X, centred if there is an intercept. None above 2,048 columns."""
        return self._attributes().rank

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows that counted: complete, and of positive weight."""
        return self._learned().rows_seen

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._learned().features

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns of X, if it had any."""
        if not self._learned().is_named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(self._learned().feature_names, dtype=object)

    def equation(
        self,
        digits: int | None = None,
        *,
        target: int | str | None = None,
        max_terms: int | None = MOST_TERMS,
    ) -> str:
        """Return the fit as text, such as ``score = 3.206·hours + 13.71``.

        A coefficient of exactly 0 is left out.

        Parameters
        ----------
        digits : int, optional
            The significant digits of each number. By default 4, and more if the terms cancel.
        target : int or str, optional
            By default there is a line for each target, or for each of a list of quantiles.
        max_terms : int or None
            With more coefficients, the largest categories shrink to ``firm[…]``, and then the
            last coefficients to their count. None writes them all.
        """
        core = self._answer()
        targets = range(core.targets) if target is None else [core.pick_target(target)]
        return "\n".join(equations(core, targets, digits, max_terms))

    def _repr_html_(self) -> str | None:
        try:
            core = self._answer()
        except Exception:  # Whatever keeps it from an answer, a notebook can still show `repr`.
            return None
        shown = min(core.targets, _MOST_EQUATIONS_SHOWN)
        lines = equations(core, range(shown), None, MOST_TERMS)
        if shown < core.targets:
            lines.append(f"… ({core.targets - shown:,} more)")
        return lines_markup([repr(self), *lines])

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _hold(self, core: _core.Regressor, *, is_unread: bool) -> None:
        # In this order, so that another thread never takes an unsolved model for a solved one.
        self._is_unread = is_unread
        self._fitted = core

    def _path(self) -> tuple[float, bool, tuple[Floats, Floats, Floats, Floats]]:
        if (path := self._attributes().path) is None:
            raise AttributeError(
                'there is a path only after a fit with alpha="cv" or "cv-1se", and a file that was '
                "saved with state=False has none"
            )
        return path

    def _turn(self) -> threading.RLock:
        """Return the lock under which threads add batches. A forked child gets one of its own."""
        locks: dict[int, threading.RLock] = vars(self).setdefault("_locks", {})
        return locks.setdefault(os.getpid(), threading.RLock())

    def _learned(self) -> _core.Regressor:
        if self._fitted is None:
            raise not_fitted()
        return self._fitted

    def _answer(self) -> _core.Regressor:
        if not self._is_unread:
            return self._learned()
        with self._turn():
            core = self._learned()
            with Reporter(self.verbose, self.max_iter) as reporter:
                core.solve(vars(self), reporter)
                reporter.finish(core.n_iter)
            if self._is_unread:
                self._is_unread = False
                core.warn_of_shortcomings()
        return core

    def _attributes(self) -> _core.Regressor:
        """Like `_answer`, but a stream with no answer has no such attributes."""
        try:
            return self._answer()
        except ValueError as error:
            if isinstance(error, AttributeError):
                raise
            kind = UnsolvedDivergenceError if isinstance(error, DivergenceError) else NotFittedError
            raise kind(str(error)) from None
