"""What scikit-learn asks of an estimator, without depending on it."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit._errors import NotFittedError

if TYPE_CHECKING:
    from typing_extensions import Self

# The value of `sklearn.utils.metadata_routing.UNCHANGED`.
_UNCHANGED = "$UNCHANGED$"


def not_fitted() -> Exception:
    """Return scikit-learn's own error if it is loaded, since only then can it be caught."""
    error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error("This Regressor is not fitted yet; call fit or partial_fit with some rows first")


def defaults_of(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.kind != p.VAR_KEYWORD}


def _request_setter(method: str) -> Callable[..., Any]:
    def set_request(model: Estimator, **aliases: bool | str | None) -> Estimator:
        """Say whether routing passes `sample_weight`, or `groups` or `on` to `fit`."""
        keys = {"sample_weight": method} | (
            {"groups": "groups", "on": "on"} if method == "fit" else {}
        )
        if unknown := aliases.keys() - keys.keys():
            raise TypeError(f"{method} takes {' and '.join(keys)}, not {unknown.pop()}")
        changes = {keys[name]: alias for name, alias in aliases.items() if alias != _UNCHANGED}
        for name, alias in aliases.items():
            is_name = isinstance(alias, str) and alias.isidentifier()
            if not (is_name or alias in (True, False, None, _UNCHANGED)):
                raise ValueError(f"{name} must be True, False, None or a name, got {alias!r}")
        model._weight_requests = (model._weight_requests or {}) | changes
        return model

    return set_request


class Estimator:
    formula: str | None
    alpha: Any
    l1_ratio: float
    missing: str

    _estimator_type = "regressor"
    # Whether each method wants `sample_weight` routed to it, and `fit` its "groups" and "on".
    # Replaced, never changed in place.
    _weight_requests: dict[str, bool | str | None] | None = None

    set_fit_request = _request_setter("fit")
    set_partial_fit_request = _request_setter("partial_fit")
    set_score_request = _request_setter("score")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name."""
        return {name: getattr(self, name) for name in defaults_of(type(self))}

    def set_params(self, **params: Any) -> Self:
        """Change settings by name. They are checked at the next fit."""
        known = defaults_of(type(self))
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r}; the settings are {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = defaults_of(type(self))
        values = self.get_params().items()
        changed = (f"{name}={v!r}" for name, v in values if repr(v) != repr(defaults[name]))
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
            target_tags=TargetTags(required=self.formula is None, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(sparse=self.missing != "fill", allow_nan=self.missing != "raise"),
        )

    def _more_tags(self) -> dict[str, Any]:
        """For scikit-learn before 1.6."""
        return {
            "requires_y": self.formula is None,
            "multioutput": True,
            "allow_nan": self.missing != "raise",
        }

    @property
    def penalty(self) -> str | None:
        """scikit-learn's word for it. By "l1", `SelectFromModel` keeps a lasso's nonzeros."""
        kinds: dict[float, str] = {0: "l2", 1: "l1"}
        return (
            kinds.get(self.l1_ratio, "elasticnet")
            if isinstance(self.alpha, str) or np.any(self.alpha)
            else None
        )

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which methods want `sample_weight`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "score"):
            alias = (self._weight_requests or {}).get(method)
            getattr(request, method).add_request(param="sample_weight", alias=alias)
        # A search asks before it sets alpha or cov, so the answer can't depend on them.
        for name in ("groups", "on"):
            request.fit.add_request(param=name, alias=(self._weight_requests or {}).get(name, True))
        return request

    # scikit-learn 1.7 looks here for `score`'s request, or drops its weights silently.
    _metadata_request = property(get_metadata_routing)
