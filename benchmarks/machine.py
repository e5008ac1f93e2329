"""The hardware and the versions behind the figures."""

import platform
import re
import sys
from importlib.metadata import distributions
from pathlib import Path

import psutil

from gradfit import _core

from . import THREADS

PACKAGES = [
    "gradfit",
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "statsmodels",
    "pandas",
    "fereg",
    "polars",
    "polars-ols",
    "matplotlib",
]


def processor() -> str:
    # On Linux, `platform` gives only the architecture.
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", details)
    return name[1] if name else platform.processor()


def describe() -> str:
    installed = {package.name.replace("_", "-"): package.version for package in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    return (
        f"- Hardware: {processor()} ({platform.system()}, {platform.machine()}), "
        f"{THREADS} threads, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"vector path `{_core.simd_path()}`.\n"
        f"- Versions: Python {platform.python_version()}, {versions}."
    )
