"""Everything that scikit-learn asks of an estimator, without depending on it."""

from __future__ import annotations

import copy
import inspect
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self


class NotFittedError(ValueError, AttributeError):
    """The model has not been fitted."""


def not_fitted() -> Exception:
    """Return scikit-learn's own error if it is loaded, since only then can it be caught."""
    error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error("This Regressor is not fitted yet; call fit or partial_fit with some rows first")


class Estimator:
    # Whether each method wants `sample_weight` routed to it. Replaced, never changed in place.
    _weight_requests: dict[str, bool | str | None] | None = None

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters.values()
        return {p.name: p.default for p in parameters if p.kind != p.VAR_KEYWORD}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change settings by name. They are checked at the next fit."""
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r}; the settings are {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = (
            (name, repr(getattr(self, name)), repr(default))
            for name, default in self._defaults().items()
        )
        changed = (f"{name}={value}" for name, value, default in shown if value != default)
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_clone__(self) -> Self:
        clone = type(self)(**copy.deepcopy(self.get_params()))
        if self._weight_requests:
            clone._weight_requests = self._weight_requests
        return clone

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(sparse=True, allow_nan=vars(self).get("missing") == "drop"),
        )

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which methods want `sample_weight`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "score"):
            alias = (self._weight_requests or {}).get(method)
            getattr(request, method).add_request(param="sample_weight", alias=alias)
        return request

    @property
    def _metadata_request(self) -> Any:
        """scikit-learn 1.7 looks here for `score`'s request, or drops its weights silently."""
        return self.get_metadata_routing()

    def _request(self, method: str, sample_weight: bool | str | None) -> Self:
        self._weight_requests = {**(self._weight_requests or {}), method: sample_weight}
        return self

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes weights to `fit`."""
        return self._request("fit", sample_weight)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes weights to `partial_fit`."""
        return self._request("partial_fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes weights to `score`."""
        return self._request("score", sample_weight)
