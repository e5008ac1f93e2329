"""Any container to one batch that the core can read.

`batch.py` has `sources.py` open each argument, and asks that source for a `Table`.
"""

from gradfit._inputs.batch import (
    Batch,
    named_columns,
    read_batch,
    read_features,
    read_keyed_batch,
    read_keys,
)
from gradfit._inputs.containers import (
    as_record,
    column_names,
    is_lazy,
    is_one_row,
    is_scalar,
    library_of,
    without_stored_index,
)
from gradfit._inputs.formulas import formula_for
from gradfit._inputs.groups import hidden_columns, parts_of
from gradfit._inputs.labelled import check_labels, labelled_settings
from gradfit._inputs.table import Floats, Table
from gradfit._inputs.versions import is_older, require

__all__ = [
    "Batch",
    "Floats",
    "Table",
    "as_record",
    "check_labels",
    "column_names",
    "formula_for",
    "hidden_columns",
    "is_lazy",
    "is_older",
    "is_one_row",
    "is_scalar",
    "labelled_settings",
    "library_of",
    "named_columns",
    "parts_of",
    "read_batch",
    "read_features",
    "read_keyed_batch",
    "read_keys",
    "require",
    "without_stored_index",
]
