"""A fit for each group, or for each window."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats, check_labels, read_features, read_keyed_batch, read_keys
from gradfit._progress import Reporter


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Arrays with a row for each fit. After a 2-D y, the next axis is the targets.

    `std_err` has the intercept's first, if there is one. What a fit's rows can't tell is NaN.
    """

    names: list[str]
    coef: Floats
    intercept: Floats
    std_err: Floats
    r2: Floats
    n_samples: NDArray[np.int64]
    # A model that knows the columns, and the settings that apply to new rows.
    _columns: _core.Regressor
    _reading: dict[str, Any]
    # For groups: each column of keys with its name, if it had one; and the points to predict from.
    _keys: list[tuple[Any, NDArray[Any]]] = field(default_factory=list)
    _anchors: Floats | None = None
    # Which fits have dependent columns, and what tells the rows that they predict all the same.
    _ambiguities: tuple[NDArray[np.uintp], Floats] | None = None
    # For windows: the index of a pandas X, and `predicted` with `residual`.
    _index: Any = None
    _forecasts: tuple[Floats, Floats] | None = None

    @property
    def predicted(self) -> Floats:
        """Each row's prediction by the window that ends at its group's row before."""
        return self._walk_forward()[0]

    @property
    def residual(self) -> Floats:
        """Each row's y, less `predicted`."""
        return self._walk_forward()[1]

    def _walk_forward(self) -> tuple[Floats, Floats]:
        if self._forecasts is None:
            raise AttributeError(
                "only a new result of fit_rolling has predicted and residual; "
                "for groups, call predict"
            )
        return self._forecasts

    @property
    def keys(self) -> NDArray[Any]:
        """The groups' keys, sorted. With several columns in `by`, each is a tuple."""
        if not self._keys:
            raise AttributeError(
                "only the fits of fit_groups have keys; these have a row for each of X's"
            )
        columns = [values for _, values in self._keys]
        if len(columns) == 1:
            return columns[0]
        plain = (own if own.dtype.kind in "mM" else own.tolist() for own in columns)
        return np.fromiter(zip(*plain, strict=True), object)

    def predict(self, X: Any, by: Any = None) -> Floats:
        """Predict each row by its group's fit. By default `by` is X's columns of the keys."""
        if self._anchors is None:
            raise ValueError(
                "only the fits of fit_groups can predict; a window's line is in coef and "
                "intercept, and its prediction of the next row in predicted"
            )
        names = [name for name, _ in self._keys]
        if by is None and not all(isinstance(name, str) for name in names):
            raise ValueError(
                "by is needed, since the fits' keys had no names; pass a label for each row"
            )
        known = [values for _, values in self._keys]
        given, keys = read_keys(X, names if by is None else by, known)
        x, _ = read_features(X, self._columns, None, self._reading["missing"])
        out = np.empty((x.shape[0], self._columns.targets))
        coef = self.coef.reshape(*self._anchors.shape[:2], len(self.names))
        ambiguities = self._ambiguities or (np.empty(0, np.uintp), np.empty(0))
        lines = (coef, self._anchors, *ambiguities)
        _core.predict_groups(self._columns, self._reading, x, given, keys, lines, out)
        return out[:, 0] if self._columns.flat_target else out

    def to_frame(self, target: int | str | None = None) -> Any:
        """Return a pandas frame with a row for each fit. With several targets, pick one."""
        import pandas as pd

        pick = () if self._columns.flat_target else (self._columns.pick_target(target),)
        coef, intercept, std_err, r2 = (
            own[(slice(None), *pick)] for own in (self.coef, self.intercept, self.std_err, self.r2)
        )
        names = ["intercept"] * (std_err.shape[1] > len(self.names)) + self.names
        values = np.column_stack([intercept, coef, std_err, r2])[:, -2 * len(names) - 1 :]
        index = self._index
        if self._keys:
            levels = [
                pd.Index(_indexable(own), name=name, tupleize_cols=False)
                for name, own in self._keys
            ]
            index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
        frame = pd.DataFrame(values, index, [*names, *(f"{name}_std_err" for name in names), "r2"])
        frame.insert(frame.shape[1], "n_samples", self.n_samples, allow_duplicates=True)
        return frame

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_index": _without_unused_labels(self._index)}

    def __len__(self) -> int:
        return len(self.n_samples)

    def __repr__(self) -> str:
        kind = "groups" if self._keys else "windows"
        features = self._columns.features
        return f"<Fits of {len(self):,} {kind} on {features:,} feature(s); see to_frame()>"


def _indexable(keys: NDArray[Any]) -> NDArray[Any]:
    """pandas has no index of float16 or of long doubles, so each gets a dtype that holds it."""
    if keys.dtype.char == "g":
        return keys.astype(object)
    return keys.astype(np.float32) if keys.dtype == np.float16 else keys


def _without_unused_labels(index: Any) -> Any:
    """A pandas index that was filtered still has the labels of the rows that are gone."""
    if hasattr(index, "remove_unused_levels"):
        index = index.remove_unused_levels()
        return index.set_levels([_without_unused_labels(level) for level in index.levels])
    return index.remove_unused_categories() if hasattr(index, "categories") else index


def _fits(settings: dict[str, Any], found: dict[str, Any], **more: Any) -> Fits:
    core = found["columns"]
    target = 0 if core.flat_target else slice(None)
    coef, intercept, std_err, r2 = (
        found[name][:, target] for name in ("coef", "intercept", "std_err", "r2")
    )
    reading = {name: settings[name] for name in ("missing", "unseen", "n_jobs")}
    return Fits(
        core.coef_names, coef, intercept, std_err, r2, found["n_samples"], core, reading, **more
    )


def of_groups(settings: dict[str, Any], X: Any, y: Any, sample_weight: Any, by: Any) -> Fits:
    core = _core.Regressor(settings)
    core.check_for_groups()
    batch = read_keyed_batch(X, y, sample_weight, core, by=by)
    check_labels(settings, core, batch)
    with Reporter(settings["verbose"], None) as reporter:
        found = _core.fit_groups(core, batch, reporter)
    rows = found["first_rows"].astype(np.intp)
    keys = [(column.name(), column.values_at(rows)) for column in batch.group_columns]
    ambiguities = (found["ambiguous"], found["ambiguities"])
    return _fits(settings, found, _keys=keys, _anchors=found["anchors"], _ambiguities=ambiguities)


def of_windows(
    settings: dict[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any,
    window: Any,
    by: Any,
    on: Any,
    min_rows: Any,
) -> Fits:
    core = _core.Regressor(settings)
    core.check_for_windows()
    batch = read_keyed_batch(X, y, sample_weight, core, by=by, on=on)
    check_labels(settings, core, batch)
    with Reporter(settings["verbose"], None) as reporter:
        found = _core.fit_rolling(core, settings, batch, window, min_rows, reporter)
    target = 0 if found["columns"].flat_target else slice(None)
    forecasts = (found["predicted"][:, target], found["residual"][:, target])
    index = X.index if hasattr(X, "iloc") else None
    return _fits(settings, found, _index=index, _forecasts=forecasts)
