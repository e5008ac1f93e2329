"""One table in each library, and the dummies that a category stands for."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
    "pyarrow": lambda table: table,
}


def as_frame(library, rows):
    """A pandas frame or a dict of columns, in another library."""
    return LIBRARIES[library](pa.table(rows).replace_schema_metadata())


def shops(rows=400, seed=0, towns=5):
    """Two numbers and two categories, between each other, with a noisy y and weights."""
    rng = np.random.default_rng(seed)
    town, size = rng.integers(towns, size=rows), rng.integers(3, size=rows)
    x, z = rng.normal(size=rows) + town / towns, 1000 + rng.normal(size=rows)
    y = 2 * x + z + np.cos(town) + size + rng.standard_t(4, size=rows)
    names = np.array([f"town {i:03}" for i in range(towns)])
    sizes = np.array(["large", "medium", "small"])
    return pd.DataFrame(
        {
            "x": x,
            "town": names[town],
            "z": z,
            "size": sizes[size],
            "y": y,
            "w": rng.uniform(0.5, 2, rows),
        }
    )


def dummies(X, keep_first=()):
    """By pandas: each text column as dummies in its own place, named as gradfit names them."""
    parts = [
        column.to_frame()
        if column.dtype.kind in "fiub"
        else pd.get_dummies(column, drop_first=name not in keep_first, dtype=float).rename(
            columns=lambda level, name=name: f"{name}[{level}]"
        )
        for name, column in X.items()
    ]
    return pd.concat(parts, axis=1)
