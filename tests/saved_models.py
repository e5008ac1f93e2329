"""The rows and settings behind the folders in tests/fixtures, and the script that wrote them."""

import io
import pickle
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gradfit import Regressor

SIZES = ["small", "unused", "medium", "large"]
WINDOW = 12


class Case(NamedTuple):
    categories: tuple[str, ...]
    settings: dict
    weight: str | None = None
    groups: tuple[str, ...] = ()
    count: int | None = None

    @property
    def is_absorbed(self):
        return "worker" in self.categories

    def rows(self, seed=0):
        """The fixture's rows. Another seed gives later ones, of the same levels."""
        return _rows(self.count or (4120 if self.is_absorbed else 90), seed)

    def arguments(self, rows):
        weights = rows[self.weight] if self.weight else None
        return rows[["x", "z", *self.categories]], rows.y, weights

    def fit(self, rows):
        groups = [rows[name].to_numpy() for name in self.groups] or None
        return Regressor(**self.settings).fit(*self.arguments(rows), groups=groups)


@cache
def _rows(count, seed):
    random = np.random.RandomState(seed)  # NumPy never changes this generator's stream.
    worker, firm = np.arange(count) // 2, random.randint(4, size=count)
    size, shift = random.randint(3, size=count), random.randint(2, size=count)
    x, z, noise = random.normal(size=(3, count))
    y = 2 * x - z + size - shift + firm / 2 + worker % 3 + noise * (1 + abs(x))
    return pd.DataFrame(
        {
            "x": x.round(2),
            "z": z.round(2),
            "size": pd.Categorical.from_codes(np.array([0, 2, 3])[size], SIZES),
            "shift": np.array(["day", "night"])[shift],
            "firm": [f"f{code}" for code in firm],
            "worker": [f"w{code:04}" for code in worker],
            "town": random.randint(30, size=count),
            "week": random.randint(25, size=count),
            "w": random.randint(1, 5, size=count) / 2,
            "y": y.round(2),
        }
    )


SMALL, ABSORBED = ("size", "shift", "firm"), ("worker", "firm")
PLAIN = {
    "one-category": Case(("size",), {}),
    "categories": Case(SMALL, {}),
    "weighted": Case(SMALL, {}, "w"),
    "absorbed": Case(ABSORBED, {}),
    "absorbed-weighted": Case(ABSORBED, {}, "w"),
}
ROBUST = {
    f"{prefix}{name}": Case(categories, settings, weight, groups)
    for prefix, categories in (("", SMALL), ("absorbed-", ABSORBED))
    for name, settings, weight, groups in (
        ("hc1", {"cov": "HC1"}, "w", ()),
        ("hc3", {"cov": "HC3"}, None, ()),
        ("hac", {"cov": "HAC", "lags": 3}, None, ()),
        ("one-way", {"cov": "cluster"}, None, ("town",)),
        ("two-way", {"cov": "cluster"}, None, ("town", "week")),
    )
}
PENALISED = {
    "ridge": Case(SMALL, {"alpha": 0.1}),
    "lasso": Case(("size",), {"alpha": 0.1, "l1_ratio": 1.0}),
    "folds": Case(("size",), {"alpha": "cv", "cv": 3}),
}
VERSION_2 = PLAIN | ROBUST | PENALISED
# These have 110 workers, who are eliminated.
VERSION_3 = {
    "eliminated-clusters": Case(ABSORBED, {"cov": "cluster"}, "w", ("town",), count=220),
    "eliminated-folds": Case(("worker",), {"alpha": "cv", "cv": 3}, count=220),
}
MODELS = VERSION_2 | VERSION_3


def _fitted(cases):
    return {name: case.fit(case.rows()) for name, case in cases.items()}


def _saved(models):
    """Each file's name and bytes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            model.save(Path(folder, name))
            yield f"{name}.gradfit", Path(folder, name).read_bytes()
            yield f"{name}.pickle", pickle.dumps(model, protocol=4)


def _version_2():
    models = _fitted(VERSION_2)
    case = PLAIN["categories"]
    rows = case.rows()
    # `save` solves a stream if it can. This rate diverges, so the stream has no answer.
    for name, settings in (("stream", {}), ("unsolved", {"learning_rate": 10.0})):
        models[name] = Regressor(**settings)
        for batch in (rows[:40], rows[40:]):
            models[name].partial_fit(*case.arguments(batch))
    yield from _saved(models)
    # Plain labels and arrays, so that opening these needs no particular pandas.
    X, y = {"x": rows.x.to_numpy(), "z": rows.z.to_numpy()}, rows.y.to_numpy()
    groups = Regressor().fit_groups(X | {"firm": list(rows.firm)}, y, by="firm")
    yield "groups.pickle", pickle.dumps(groups, protocol=4)
    yield "windows.pickle", pickle.dumps(Regressor().fit_rolling(X, y, WINDOW), protocol=4)


def write(folder):
    folder.mkdir()
    is_old = folder.name == "version2"
    large = "absorbed" if is_old else "eliminated"
    with tarfile.open(folder / f"{large}.tar.xz", "w:xz") as archive:
        for name, data in _version_2() if is_old else _saved(_fitted(VERSION_3)):
            if name.startswith(large):
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
            else:
                (folder / name).write_bytes(data)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
