"""The least time that a fit could take on this machine. Data in the cache can beat it."""

from dataclasses import dataclass

from .bench import Bench
from .data import normal


@dataclass(frozen=True)
class Limit:
    bytes_per_second: float
    operations_per_second: float

    def seconds(self, rows: int, columns: int) -> float:
        """The greater of one read of X and y, and the operations of their cross-products.

        The p + 1 columns of X and y have (p + 1)(p + 2) / 2 distinct products, each of which
        costs a multiplication and an addition a row.
        """
        read = 8 * rows * (columns + 1) / self.bytes_per_second
        return max(read, rows * (columns + 1) * (columns + 2) / self.operations_per_second)

    def __str__(self) -> str:
        return (
            f"The limit is from {self.bytes_per_second / 1e9:.1f} GB/s "
            f"and {self.operations_per_second / 1e9:.0f} GFLOP/s, measured in the same run."
        )


def measure(bench: Bench) -> Limit:
    """Time BLAS on all threads: a dot product too large for the caches, and a square product."""
    vectors = normal(2, bench.rows(25_000_000))
    side = bench.columns(2000)
    left, right = normal(2, side, side)
    read, product = bench.race(lambda: vectors[0] @ vectors[1], lambda: left @ right)
    return Limit(vectors.nbytes / read.seconds, 2 * side**3 / product.seconds)
