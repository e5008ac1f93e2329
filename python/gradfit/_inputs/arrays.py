"""Turns a column's values into numbers that the core can read, and says what they stand for."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._inputs.scalars import described, ticks_of

_READ_IN_PLACE = frozenset(map(np.dtype, "efdbBhHiIlLqQ"))
# From here on, integers have more digits than a float64 holds.
_LONG = 2**53
# Such an integer keeps its last 11 bits in a second float, which leaves at most 53 for the first.
_LOW_BITS = 2**11


class Column(NamedTuple):
    """`field` is None for plain numbers. A complex chunk holds exact values, each as two floats."""

    chunks: list[NDArray[Any]]
    field: _core.Field | None = None

    def in_zone(self, zone: Any) -> "Column":
        """Note the time zone, if any, that NumPy's dates have lost."""
        return self._replace(field=self.field.zoned()) if zone and self.field else self


def column_of(values: Any, label: str, is_category: bool = False) -> Column:
    """Read a 1-D array or a list of any kind."""
    kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
    if is_category and kind in "biufmM" and not np.ma.is_masked(values):
        if whole := coded_integers(values):
            return whole
        levels, codes = np.unique(np.asarray(values), return_inverse=True)
        return Column([codes], _core.Field("unordered", list(levels)))
    if kind in "mM":
        gap: Any = np.array("NaT", values.dtype)
        name, ticks, per_day = ticks_of(np.ma.filled(values, gap))
        return Column([_core.count_days(ticks, per_day)[:, 0]], _core.Field(name))
    if is_category and type(values) is np.ndarray and kind in "OUT":
        return coded_objects(values, label, is_text=False)
    if kind in "OUT" or is_category:
        array, (field,) = _core.read_objects(
            [values], len(values), [0] * is_category, lambda _: label
        )
        return Column([array[:, 0]], field)
    return Column([numeric_array(values, label)])


def coded_integers(values: NDArray[Any]) -> Column | None:
    """Read an array of labels, if they are whole numbers. Ids that once had gaps are floats."""
    kind = values.dtype.kind
    if kind not in "iuf":
        return None
    with np.errstate(invalid="ignore"):
        integers = np.require(values, np.int64, ["C", "A", "E"])
    if kind != "i" and not (integers == values).all():
        return None
    # A long float may be a rounded integer, so the core must see it as a float.
    if kind == "f" and max(int(integers.max(initial=0)), -int(integers.min(initial=0))) >= _LONG:
        return None
    codes, field = _core.integer_codes(integers)
    return Column([codes], field)


def coded_objects(values: NDArray[Any], label: str, *, is_text: bool) -> Column:
    """Read an array of labels. With `is_text`, nothing but its text makes it a category."""
    # A field of packed records has steps that the core can't take.
    is_even = values.flags.aligned and values.strides[0] % np.dtype(object).itemsize == 0
    codes, field = _core.object_codes(values.astype(object, copy=not is_even), is_text, label)
    return Column([codes], field)


def as_array(data: Any, label: str, dtype: Any = None) -> NDArray[Any]:
    """Keep a mask, which `np.asarray` would drop."""
    try:
        if isinstance(data, (list, tuple)) and np.ma.MaskedArray in map(type, data):
            return np.ma.array(data, dtype)
        return data if np.ma.is_masked(data) else np.asarray(data, dtype)
    except ValueError as error:
        raise ValueError(f"{label} must have rows of equal length: {error}") from error


def numeric_array(data: Any, label: str) -> NDArray[Any]:
    """Return numbers that the core can read, copied only if it can't read them where they are."""
    if type(data) is np.ndarray and data.dtype in _READ_IN_PLACE and data.flags.aligned:
        return data
    array = as_array(data, label)
    if np.ma.is_masked(array):
        return with_gaps(numeric_array(np.asarray(array), label), np.ma.getmask(array))
    array = np.asarray(array)
    kind = array.dtype.kind
    if kind == "b":
        flags = array.view(np.uint8)
        # Any byte but 0 is true, and some libraries write 255.
        return flags if flags.max(initial=0) <= 1 else np.minimum(flags, 1)
    if kind == "f" and isinstance(data, (list, tuple)) and (abs(array) >= _LONG).any():
        return _from_objects(np.array(data, dtype=object), label)  # NumPy may have rounded some.
    if kind in "iuf":
        native = array.dtype.newbyteorder("=")
        return np.require(array, native if native in _READ_IN_PLACE else np.float64, "A")
    if kind == "O":
        return _from_objects(array, label)
    remedies = {
        "c": "Complex data not supported: take the real parts",
        "M": f"Convert dates with {label}.astype('datetime64[s]').astype(float)",
        "m": f"Convert durations with {label} / np.timedelta64(1, 's')",
        "V": f"Pass the fields as a frame: pd.DataFrame({label})",
    }
    remedy = remedies.get(kind, f"Convert text with {label}.astype(float){_or_list(label)}")
    if kind in "UT" and label[0] != "X":
        remedy = (remedy_for_words(array.ravel().tolist()) or remedy).replace("if", "If", 1)
    raise InputTypeError(
        f"{label} must hold real numbers, but its dtype is {array.dtype}. {remedy}"
    )


def with_gaps(values: NDArray[Any], is_missing: Any) -> NDArray[Any]:
    """Return a copy with NaN for the missing values, in a dtype that keeps the others exact."""
    if values.dtype.kind in "iu" and (is_long := abs(values * 1.0) >= _LONG).any():
        low = values % _LOW_BITS * is_long
        values = (values - low) + 1j * low
    return np.where(is_missing, np.nan, values)


def remedy_for_words(values: Iterable[Any]) -> str | None:
    """Say what to do with a target or weights made of words, which no cast turns into numbers."""
    words = sorted({value for value in values if isinstance(value, str)}, key=str.lower)
    if not words or any(re.fullmatch(r"\W*\d[\d\W]*([eE][-+]?\d+)?", word) for word in words):
        return None
    if len(words) > 2:
        return (
            f"if {words[0]!r}, {words[1]!r} and the others have values, replace each by its own. "
            "To predict which of them a row has, use a classifier"
        )
    numbers = {word: number for number, word in enumerate(words)}
    return (
        "if a straight line through their shares will do, replace them by 0 and 1, as "
        f".map({numbers}) does in pandas. For probabilities, use a classifier"
    )


def _or_list(label: str) -> str:
    return ", or list the columns that are categories in `categorical`" if label[0] == "X" else ""


def _from_objects(array: NDArray[Any], label: str) -> NDArray[Any]:
    for kind in set(map(type, array.flat)):
        position, value = next((i, v) for i, v in enumerate(array.flat) if type(v) is kind)
        if described(value)[0] != "plain" and kind is not bool:
            index = np.unravel_index(position, array.shape)
            place = ", ".join(
                f"{axis} {i}" for axis, i in zip(("row", "column"), index, strict=False)
            )
            words = label[0] != "X" and remedy_for_words(array.flat)
            remedy = words or f"pass numbers{_or_list(label)}"
            # scikit-learn's checks look for the words from "argument" on.
            raise InputTypeError(
                f"{label} holds {value!r:.60} ({kind.__name__}){place and ' at '}{place}, but this "
                f"argument must be free of strings and other objects: {remedy}"
            )
    return column_of(array.ravel(), label).chunks[0].reshape(array.shape)
