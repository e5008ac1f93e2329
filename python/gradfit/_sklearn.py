"""What scikit-learn asks of an estimator, without depending on it. `Regressor` binds these."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit._errors import NotFittedError

if TYPE_CHECKING:
    from gradfit import Regressor

# The value of `sklearn.utils.metadata_routing.UNCHANGED`.
_UNCHANGED = "$UNCHANGED$"


def not_fitted() -> Exception:
    """Return scikit-learn's own error if it is loaded, since only then can it be caught."""
    error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error("This Regressor is not fitted yet; call fit or partial_fit with some rows first")


def tags(model: Regressor) -> Any:
    from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

    return Tags(
        estimator_type="regressor",
        target_tags=TargetTags(required=True, multi_output=True),
        regressor_tags=RegressorTags(),
        input_tags=InputTags(sparse=True, allow_nan=model.missing == "drop"),
    )


def tags_before_1_6(model: Regressor) -> dict[str, Any]:
    return {"requires_y": True, "multioutput": True, "allow_nan": model.missing == "drop"}


def penalty(model: Regressor) -> str | None:
    """scikit-learn's word for the penalty. By "l1", `SelectFromModel` keeps a lasso's nonzeros."""
    kinds: dict[float, str] = {0: "l2", 1: "l1"}
    return (
        kinds.get(model.l1_ratio, "elasticnet")
        if isinstance(model.alpha, str) or np.any(model.alpha)
        else None
    )


def routing(model: Regressor) -> Any:
    """Tell scikit-learn which methods want `sample_weight`."""
    from sklearn.utils.metadata_routing import MetadataRequest

    request = MetadataRequest(owner=type(model).__name__)
    for method in ("fit", "partial_fit", "score"):
        alias = (model._weight_requests or {}).get(method)
        getattr(request, method).add_request(param="sample_weight", alias=alias)
    # A search asks before it sets alpha or cov, so the answer can't depend on them.
    alias = (model._weight_requests or {}).get("groups", True)
    request.fit.add_request(param="groups", alias=alias)
    return request


def request_setter(method: str) -> Callable[..., Regressor]:
    def set_request(model: Regressor, **aliases: bool | str | None) -> Regressor:
        """Say whether scikit-learn's routing passes `sample_weight`, or `groups` to `fit`."""
        keys = {"sample_weight": method} | ({"groups": "groups"} if method == "fit" else {})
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
