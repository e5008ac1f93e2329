"""The oldest release of each optional library that is supported."""

import re
import sys
from functools import lru_cache

# As in pyproject.toml's extras, and as requirements/oldest.txt tests them.
FLOORS = {"dask": "2025.1", "duckdb": "1.4", "pandas": "2.0", "polars": "1.31", "pyarrow": "14.0"}


@lru_cache
def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_older(library: str, version: str) -> bool:
    """Say whether a library that is loaded is older than `version`."""
    installed = getattr(sys.modules.get(library), "__version__", version)
    # A build from a checkout without tags calls itself 0.0 or 0+untagged.
    return (0, 0) < _numbers(installed.partition("+")[0]) < _numbers(version)


def require(library: str, version: str | None = None, purpose: str = "gradfit") -> None:
    """Refuse a library that is older than `version`, or else than its floor."""
    version = version or FLOORS.get(library)
    if version and is_older(library, version):
        raise ImportError(
            f"{library} {sys.modules[library].__version__} is too old: {purpose} needs {version} "
            f'or later. Upgrade it with: pip install "{library}>={version}"'
        )
