"""What a pass sums. It knows nothing of where its batches come from."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from gradfit import _core
from gradfit._inputs import Batch, check_labels, formula_for, named_columns, read_batch


class Arguments(NamedTuple):
    """As the user gave them, or their share in one batch."""

    X: Any
    y: Any
    sample_weight: Any
    groups: Any = None
    on: Any = None

    def read(self, core: _core.Regressor, exact: bool = False) -> Batch:
        X, y, sample_weight, groups, on = self
        return read_batch(X, y, sample_weight, core, exact=exact, groups=groups, on=on)

    def columns(self, core: _core.Regressor, labels: Sequence[Any]) -> list[Any] | None:
        """Return those of X's columns that a formula needs. None leaves them all to be read."""
        if core.formula_text is None:
            return None
        others = named_columns(*self[1:])
        formula = formula_for(core, labels, others)
        used = {*formula.left[0], *formula.right[0], *others}
        needed = [label for label in labels if str(label) in used]
        # The error for an absent one lists the others.
        return needed if len(needed) == len(used) > 0 else None


class Pass(ABC):
    """Adds batches to a total, in order. A total is None until it has a batch."""

    core: _core.Regressor

    def visit(self, total: Any, arguments: Arguments, place: str) -> tuple[Any, int]:
        """Return the total with these rows, and their count. An error names their `place`."""
        try:
            batch = self._read(total, arguments)
            return self._add(total, batch), batch.x.shape[0]
        except ValueError as error:
            raise type(error)(f"in {place}: {error}") from error

    @staticmethod
    @abstractmethod
    def merge(*totals: Any) -> Any:
        """Add up the totals of consecutive rows. It changes none, as Dask may run it again."""

    @abstractmethod
    def _read(self, total: Any, arguments: Arguments) -> Batch: ...

    @abstractmethod
    def _add(self, total: Any, batch: Batch) -> Any: ...


class StatePass(Pass):
    """Its total is a model, not yet solved, that has the rows of `start` and of the batches."""

    def __init__(self, start: _core.Regressor, alpha: Any) -> None:
        self.core = start
        self._alpha = alpha

    @staticmethod
    def merge(*totals: _core.Regressor) -> _core.Regressor:
        return reduce(_core.Regressor.plus, totals)

    def _read(self, total: _core.Regressor | None, arguments: Arguments) -> Batch:
        return arguments.read(total or self.core, exact=True)

    def _add(self, total: _core.Regressor | None, batch: Batch) -> _core.Regressor:
        earlier = total or self.core
        grown = earlier.partial_fit(earlier, batch, None) or earlier
        # The labels of `init` may name levels that are still to come, and so wait for the end.
        check_labels({"alpha": self._alpha}, grown)
        return grown


class ErrorPass(Pass):
    """Its total is the sums that robust errors need, from the residuals of a solved model."""

    def __init__(self, core: _core.Regressor, request: _core.ErrorPass) -> None:
        self.core = core
        self._request = request

    @staticmethod
    def merge(*totals: _core.ErrorSums) -> _core.ErrorSums:
        merged = copy.copy(totals[0])
        for total in totals[1:]:
            merged.add(total)
        return merged

    def _read(self, total: _core.ErrorSums | None, arguments: Arguments) -> Batch:
        return arguments.read(self.core, exact=True)

    def _add(self, total: _core.ErrorSums | None, batch: Batch) -> _core.ErrorSums:
        sums = self._request.sums(self.core, batch)
        if total is None:
            return sums
        total.add(sums)
        return total
