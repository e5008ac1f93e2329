"""Seeded problems for the benchmarks."""

from typing import Any

import numpy as np

TALL_SHAPES = [(10_000_000, 1), (2_000_000, 10), (500_000, 100), (50_000, 1000)]


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape)


def target(X: Any, noise: float = 1.0) -> np.ndarray:
    """A linear function of X's columns, plus normal noise."""
    rows, columns = X.shape
    return X @ np.random.default_rng(1).uniform(1, 2, columns) + 3 + noise * normal(rows, seed=2)


def problem(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    X = normal(rows, columns)
    return X, target(X)


def with_dummies(X: np.ndarray, levels: int = 5) -> np.ndarray:
    """X with its last columns replaced by a full set of dummies."""
    level = np.random.default_rng(3).integers(levels, size=len(X))
    return np.column_stack([X[:, :-levels], np.eye(levels)[level]])


def with_condition_number(X: np.ndarray, condition: float) -> np.ndarray:
    """X's independent columns, mixed so that no scaling of them helps."""
    columns = X.shape[1]
    rotation, _ = np.linalg.qr(normal(columns, columns, seed=4))
    return X @ (np.geomspace(1, 1 / condition, columns)[:, None] * rotation)


def sparse(rows: int, columns: int, per_row: int) -> Any:
    from scipy.sparse import csr_array

    indices = np.random.default_rng(5).integers(columns, size=rows * per_row, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * per_row
    X = csr_array((normal(rows * per_row), indices, starts), shape=(rows, columns))
    X.sum_duplicates()
    return X
