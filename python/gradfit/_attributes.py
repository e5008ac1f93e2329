"""The attributes of a fitted model, read from the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import DivergenceError, warn_of_shortcomings
from gradfit._progress import Reporter
from gradfit._sklearn import Estimator, not_fitted
from gradfit._tables import Floats


class FittedAttributes(Estimator):
    verbose: int | None
    max_iter: int | None
    _fitted: _core.Regressor | None = None
    # A stream is solved, and warned about, when its answer is first read.
    _is_unread = False

    @property
    def coef_(self) -> Floats:
        """The coefficients, of shape (n_features,), or (n_targets, n_features) for a 2-D y."""
        core = self._answer()
        return core.coef[0] if core.flat_target else core.coef

    @property
    def intercept_(self) -> Any:
        """A float, or an array of shape (n_targets,) for a 2-D y."""
        return self._per_target(self._answer().intercept)

    @property
    def scale_(self) -> Any:
        """For Huber loss, the residuals' robust scale, shaped as `intercept_`."""
        if not (scales := self._answer().scales).size:
            raise AttributeError('scale_ exists only after a fit with loss="huber"')
        return self._per_target(scales)

    @property
    def n_iter_(self) -> int:
        """The number of steps taken."""
        return self._answer().n_iter

    @property
    def loss_history_(self) -> Floats:
        """Entry k is the loss after k steps: twice the objective, so the MSE for a plain fit."""
        return self._answer().loss_history

    @property
    def converged_(self) -> bool:
        """Whether the descent ended near the optimum, however it was stopped."""
        return self._answer().converged

    @property
    def stop_reason_(self) -> str:
        """One of "converged", "max_iter" and "patience"."""
        return self._answer().stop_reason

    @property
    def rank_(self) -> int | None:
        """The rank of X, centred if there is an intercept. None above 2,048 columns."""
        return self._answer().rank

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
        if (names := self._learned().feature_names) is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def _learned(self) -> _core.Regressor:
        if self._fitted is None:
            raise not_fitted()
        return self._fitted

    def _answer(self) -> _core.Regressor:
        core = self._learned()
        if self._is_unread:
            with self._reporter() as reporter:
                try:
                    core.solve(reporter)
                except DivergenceError:
                    # The rate may have been changed since, as that error advises.
                    core = _core.Regressor(vars(self)).with_rows_of(core)
                    core.solve(reporter)
                    self._fitted = core
                reporter.finish(core.n_iter)
            # Another thread may have added a batch during the solve.
            self._is_unread = self._fitted is not core
            warn_of_shortcomings(core)
        return core

    def _reporter(self) -> Reporter:
        return Reporter(self.verbose, self.max_iter)

    def _per_target(self, values: Floats) -> Any:
        return float(values[0]) if self._learned().flat_target else values
