"""A fit that can't have its memory raises, and the process lives."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets a limit from /proc")


def fit_in_20_megabytes(run_python, shape):
    return run_python(f"""
        import resource
        import numpy as np
        from gradfit import Regressor

        X = np.random.default_rng(0).normal(size={shape})
        with open("/proc/self/statm") as status:
            limit = int(status.read().split()[0]) * resource.getpagesize() + 20 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            print(Regressor(alpha=1, n_jobs=1).fit(X, X[:, 0]).stop_reason_)
        except MemoryError as error:
            print(error)
    """)


@pytest.mark.parametrize(
    "shape", [(2100, 1000), (1000, 2000), (2000, 2500)], ids=["moments", "short", "wide"]
)
def test_quadratic_working_memory_that_is_not_there_is_a_memory_error(run_python, shape):
    assert "could not allocate" in fit_in_20_megabytes(run_python, shape)


def test_a_short_table_needs_no_memory_for_moments(run_python):
    assert "converged" in fit_in_20_megabytes(run_python, (100, 2048))
