"""`alpha` and `init` go by position, so any labels on them must be the fit's names, in order."""

from collections.abc import Mapping
from typing import Any

from gradfit import _core
from gradfit._inputs.batch import Batch
from gradfit._inputs.containers import library_of


def _axes(values: Any) -> list[Any]:
    """Return the labels along each axis of a pandas or polars object, from the last."""
    if hasattr(values, "iloc"):
        return list(reversed(values.axes))
    return [values.columns] if library_of(values) == "polars" and hasattr(values, "columns") else []


def labelled_settings(settings: Mapping[str, Any]) -> list[tuple[str, list[Any], str]]:
    """Return the labels that settings have, each with the core's attribute that they must equal."""
    alpha = settings.get("alpha", 0)
    init = settings.get("init", "zeros")
    if isinstance(alpha, (float, int, str)) and isinstance(init, str):
        return []  # Looking further would add a quarter to a small fit's time.
    values = [("alpha", alpha, ["term_names"])]
    if isinstance(init, (tuple, list)) and len(init) == 2:
        values.append(("init's coef", init[0], ["coef_names", "target_names"]))
        values.append(("init's intercept", init[1], ["target_names"]))
    return [
        (setting, list(labels), attribute)
        for setting, value, attributes in values
        for labels, attribute in zip(_axes(value), attributes, strict=False)
    ]


def check_labels(
    settings: Mapping[str, Any], core: _core.Regressor, batch: Batch | None = None
) -> None:
    """Hold the labels against the columns of a batch that is all the rows, or else of `core`."""
    labelled = labelled_settings(settings)
    if labelled and batch is not None:
        core = core.with_columns_of(batch)
    for setting, labels, attribute in labelled:
        own = getattr(core, attribute)
        # Columns that came without names are called x0, x1 or y, which others need not match.
        made_up = [[f"{letter}{j}" for j in range(len(own))] for letter in "xy"]
        has_names = own not in (["y"], *made_up)
        if has_names or set(labels) == set(own):
            _core.check_order(labels, own, setting)
