"""The floors of the libraries are declared, tested and enforced alike."""

import re
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from checks import raises_naming
from gradfit import Regressor
from gradfit._inputs.versions import FLOORS

ROOT = Path(__file__).parent.parent
COLUMNS = {"x": [1, 2, 3], "y": [2, 4, 7]}


def test_each_floor_is_declared_and_is_the_oldest_that_is_tested():
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("\ndependencies")[2]
    declared = dict(re.findall(r'"([a-z-]+)(?:\[.*?\])?>=([\d.]+)"', project))
    oldest = (ROOT / "requirements/oldest.txt").read_text(encoding="utf-8")
    tested = dict(re.findall(r"^([a-z-]+)(?:\[.*?\])?==(\d+\.\d+)", oldest, re.MULTILINE))
    assert FLOORS.items() <= declared.items() <= tested.items()


@pytest.mark.parametrize(
    ("library", "make"),
    [
        (pd, pd.DataFrame),
        (pl, pl.DataFrame),
        (pa, pa.table),
        (duckdb, lambda columns: duckdb.from_df(pd.DataFrame(columns))),
    ],
)
def test_a_library_that_is_too_old_is_named_with_the_version_needed(library, make, monkeypatch):
    rows, name = make(COLUMNS), library.__name__
    monkeypatch.setattr(library, "__version__", "0.9.2")
    with raises_naming(name, "0.9.2", FLOORS[name], error=ImportError):
        Regressor().fit(rows, "y")


def test_a_lazy_frame_needs_a_later_polars(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.31.0")
    with raises_naming("polars", "1.31.0", "1.34", "LazyFrame", error=ImportError):
        Regressor().fit(pl.LazyFrame(COLUMNS), "y")
