"""A fit that can't have its memory raises, and the process lives."""

import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit from /proc")
@pytest.mark.parametrize("shape", [(300, 2000), (2000, 2500)], ids=["moments", "n by n side"])
def test_quadratic_working_memory_that_is_not_there_is_a_memory_error(run_python, shape):
    printed = run_python(f"""
        import resource
        import numpy as np
        from gradfit import Regressor

        X = np.random.default_rng(0).normal(size={shape})
        with open("/proc/self/statm") as status:
            limit = int(status.read().split()[0]) * resource.getpagesize() + 20 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            Regressor(alpha=1).fit(X, X[:, 0])
        except MemoryError as error:
            print(error)
    """)
    assert "could not allocate" in printed
