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


TALL = "X = rng.normal(size=(600_000, 2)); y, by = X[:, 0] + 1, np.arange(600_000) // 5"
WIDE = "X = rng.normal(size=(1500, 700)); y = rng.normal(size=1500)"
WINDOWS = "X = rng.normal(size=(1500, 250)); y = rng.normal(size=1500)"
COLLINEAR = WIDE + "; X[:, 0] = X[:, 1] + 1e-8 * X[:, 0]"
TARGETS = "X, y = rng.normal(size=(300, 40)), rng.normal(size=(300, 2000))"
LEVELS = "y = rng.normal(size=10**5); X = {'x': y**2, 'id': [f'a{i // 2}' for i in range(10**5)]}"
NETWORK = (
    "y = rng.normal(size=8000); a, b = rng.integers(1200, size=(2, 8000)); "
    "X = {'x': y**2, 'a': [f'a{i}' for i in a], 'b': [f'b{i}' for i in b]}"
)


@pytest.mark.parametrize(
    ("rows", "work"),
    [
        (TALL, "model.fit_groups(X, y, by)"),
        (TALL, "model.fit_rolling(X, y, 5, by=by)"),
        (TALL + "; fits = Regressor(n_jobs=1).fit_groups(X, y, by)", "fits.predict(X, by)"),
        (TALL, "model.fit_rolling(X, y, None)"),
        (WINDOWS, "model.fit_rolling(X, y, 400)"),
        (WINDOWS, "model.set_params(halflife=200).fit_rolling(X, y, 400)"),
        *((rows, "pickle.dumps(model)") for rows in (WIDE, LEVELS)),
        *((rows, "pickle.loads(saved)") for rows in (WIDE, LEVELS)),
        *((rows, "model.merge(model).coef_") for rows in (WIDE, LEVELS)),
        (LEVELS, "model.fit(X, y)"),
        (LEVELS, "model.predict(X)"),
        (WIDE, "model.partial_fit(X, y).coef_"),
        (WIDE, "model.summary()"),
        (WIDE, "model.set_params(cov='cluster').fit(X, y, groups=list(np.divmod(range(1500), 9)))"),
        (COLLINEAR, "model.set_params(cov='HC1').fit(X, y).summary()"),
        (TARGETS, "model.set_params(cov='HC1').fit(X, y).summary(0)"),
        (LEVELS, "model.coef_names_, model.summary()"),
        (LEVELS, "model.influence(X, y)"),
        (NETWORK, "model.set_params(cov='HC3').fit(X, y).summary()"),
    ],
    ids=lambda code: {
        TALL: "tall",
        WIDE: "wide",
        WINDOWS: "windows",
        LEVELS: "levels",
        COLLINEAR: "collinear",
        TARGETS: "targets",
        NETWORK: "network",
    }.get(code, code[-30:]),
)
def test_no_limit_makes_a_method_abort(run_python, rows, work):
    script = f"""
    import os, pickle, resource
    import numpy as np
    from gradfit import Regressor

    rng = np.random.default_rng(0)
    {rows}
    model = Regressor(n_jobs=1).fit(X, y)
    saved = pickle.dumps(model)
    for megabytes in np.geomspace(1, 1000, 25):
        if not os.fork():
            with open("/proc/self/statm") as status:
                limit = int(status.read().split()[0]) * resource.getpagesize()
            limit += int(megabytes * 2**20)
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            try:
                {work}
            except MemoryError:
                os._exit(7)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) != 7:
            break
    print(status, megabytes > 1)
    """
    # Otherwise glibc keeps freed memory to hand, and the limit would bind only by chance.
    tight = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    assert run_python(script, **tight) == "0 True"
