import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

pytest.register_assert_rewrite("checks")


@pytest.fixture(params=["pandas", "pandas on arrow", "polars", "pyarrow"])
def frame(request):
    """Make a table of the given columns, in each library."""
    from frames import as_frame  # The tests of the oldest scikit-learn have no frames.

    return lambda **columns: as_frame(request.param, columns)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["auto", "gd", "momentum", "sgd"])
def solver(request):
    return request.param


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new interpreter, in `tmp_path`, and give what it printed."""

    def run(code, **environment):
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
            timeout=60,  # turns a hang into a failure
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
