"""Threads, processes and Ctrl-C."""

import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

from checks import assert_exact, parameters
from gradfit import Regressor
from problems import columns, planted, response

# Enough rows that a fit is shared between threads.
SCRIPT_START = """
    import numpy as np
    from gradfit import Regressor

    rng = np.random.default_rng(0)
    X, y = rng.random((200_000, 10)), rng.random(200_000)
"""


def bits(model, X, y, weights=None):
    model.fit(X, y, weights)
    results = [parameters(model), model.loss_history_, model.predict(X), model.score(X, y, weights)]
    return np.hstack(results).tobytes()


@pytest.mark.parametrize(
    ("n", "p", "condition", "weak", "settings"),
    [
        (500_001, 1, 1, None, {}),
        (100_001, 10, 1, None, {}),
        (100_001, 10, 1e5, 1, {}),
        (50_001, 10, 1e8, None, {}),
        (5001, 100, 1, None, {}),
        (3001, 200, 1, None, {}),
        (1001, 500, 1, None, {}),
        (1001, 150, 1e8, None, {}),
        (1001, 150, 3, None, {"solver": "momentum"}),
        (50_001, 10, 1, None, {"solver": "sgd", "random_state": 0, "max_iter": 2, "tol": None}),
    ],
    ids=str,
)
def test_the_number_of_threads_changes_no_bit(rng, n, p, condition, weak, settings):
    X = columns(rng, n, p, condition, weak) + 5
    y = response(rng, X)
    for data in [(X, y), (np.asfortranarray(X), y, rng.random(n))]:
        results = {bits(Regressor(n_jobs=k, **settings), *data) for k in [1, 2, 7]}
        assert len(results) == 1


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_a_free_threaded_python_stays_so(run_python):
    script = """
    import sys

    Regressor().fit(X, y)
    print(sys._is_gil_enabled())
    """
    assert run_python(SCRIPT_START + script) == "False"


def test_threads_feed_and_read_one_stream(rng):
    X = rng.normal(size=(8000, 3))
    y = X @ [1, 2, 3] + rng.normal(size=8000)
    model = Regressor()

    def feed(rows):
        model.partial_fit(X[rows], y[rows])
        return model.summary().n_samples

    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(feed, np.split(np.arange(8000), 400)))
    assert max(counts) == model.n_samples_seen_ == 8000
    assert_exact(model, X, y)


def test_python_threads_fit_at_once(rng):
    problems = [planted(rng, rng.normal(size=(30_000, p))) for p in range(1, 9)]

    def fit(problem, n_jobs):
        return Regressor(n_jobs=n_jobs).fit(*problem[:2])

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit, problems, [1, 2, 3, None] * 2))
    for model, (X, y, answer) in zip(models, problems, strict=True):
        assert_exact(model, X, y, answer=answer)


def test_a_model_being_refitted_predicts_from_one_whole_fit_or_the_other(rng):
    x = rng.normal(size=200_000)
    model = Regressor().fit(x, x + 1)

    def work(turn):
        if turn % 3 == 0:
            model.fit(x, (x + 1) * (1 + turn % 2))
        return round(model.predict(np.ones(100_000)).mean(), 6)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(60))) <= {2, 4}


def test_joblib_workers_give_the_same_bits(rng):
    X, y, _ = planted(rng, rng.normal(size=(50_000, 10)))  # large enough to be memory-mapped
    here = parameters(Regressor().fit(X, y))
    models = joblib.Parallel(n_jobs=2)(joblib.delayed(Regressor().fit)(X, y) for _ in range(4))
    assert [parameters(model).tolist() for model in models] == [here.tolist()] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_a_forked_child_fits_after_its_parent_has_started_threads(run_python):
    script = """
    import multiprocessing

    def fit():
        return Regressor(n_jobs=2).fit(X, y).coef_.tolist()

    before = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(fit).get(timeout=30) == before == fit())
    """
    assert run_python(SCRIPT_START + script) == "True"


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_thread_limit_that_joblib_sets_holds_unless_n_jobs_is_given(run_python):
    script = """
    import os
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        idle = len(pool.submit(os.listdir, "/proc/self/task").result())
        for n_jobs in [None, 2]:
            fits = [pool.submit(Regressor(n_jobs=n_jobs).fit, X, y) for _ in range(30)]
            most = idle
            while not fits[-1].done():
                most = max(most, len(os.listdir("/proc/self/task")))
            print(most > idle)
    """
    assert run_python(SCRIPT_START + script, OMP_NUM_THREADS="1").split() == ["False", "True"]


@pytest.mark.parametrize(
    "endless_fit",
    [
        "model.set_params(solver='gd').fit(X[:500], y[:500])",
        "model.set_params(solver='sgd', batch_size=1).fit(X, y)",
        "model.fit(np.broadcast_to(X[0], (10**11, 10)), np.broadcast_to(1.0, 10**11))",
    ],
    ids=["descent", "sgd", "gather"],
)
def test_ctrl_c_stops_a_fit_and_leaves_the_model_as_it_was(run_python, endless_fit):
    # The signal comes from a Python thread, which can run only if the fit releases the GIL.
    script = f"""
    import signal, threading

    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = Regressor().fit([1, 2, 3], [3, 5, 7]).set_params(tol=None, max_iter=10**15)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    try:
        {endless_fit}
    except KeyboardInterrupt:
        print(model.n_samples_seen_, round(model.predict(10), 9))
        print(round(Regressor().fit(X, X[:, 0]).coef_[0], 9))
    """
    assert run_python(SCRIPT_START + script).split() == ["3", "21.0", "1.0"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_forked_children_draw_their_own_random_starts(run_python):
    script = """
    import multiprocessing

    def start(_=None):
        return next(Regressor(init="random").iter_steps(X[:9], y[:9])).coef[0]

    start()
    with multiprocessing.get_context("fork").Pool(4, maxtasksperchild=1) as pool:
        print(len(set(pool.map(start, range(4), chunksize=1))))
    """
    assert run_python(SCRIPT_START + script) == "4"


@pytest.mark.parametrize("attempt", range(4))
def test_daemon_threads_that_fit_and_draw_do_not_abort_the_exit(run_python, attempt):
    script = f"""
    import threading

    fitted = threading.Semaphore(0)

    def work(verbose):
        while True:
            Regressor(solver="gd", tol=None, max_iter=300, verbose=verbose).fit(X[:50], y[:50])
            if verbose == 2:
                fitted.release()

    for verbose in (0, 1, 1, 2, 2):
        threading.Thread(target=work, args=[verbose], daemon=True).start()
    for _ in range(1 + {attempt}):
        fitted.acquire()
    """
    assert "step 1:" in run_python(SCRIPT_START + script)
