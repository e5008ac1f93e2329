"""The progress bar has no effect on anything but the screen."""

import io
import sys

import pytest

from gradfit import Regressor, _progress
from reference import HOURS, SCORES


class Broken(io.StringIO):
    def isatty(self):
        return True

    def write(self, text):
        raise BrokenPipeError


def closed():
    stream = io.StringIO()
    stream.close()
    return stream


@pytest.mark.parametrize("verbose", [None, 1, 2])
@pytest.mark.parametrize("stream", [lambda: None, closed, Broken], ids=["None", "closed", "broken"])
def test_a_stream_that_cannot_be_written_costs_no_fit(monkeypatch, stream, verbose):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, stream())
    steps = 10 if verbose else 2_000_000  # Enough that the core reports before it ends.
    model = Regressor(learning_rate=0.001, tol=None, max_iter=steps, verbose=verbose)
    assert model.fit(HOURS, SCORES).n_iter_ == steps


@pytest.mark.parametrize("verbose", [None, 1])
def test_a_bar_leaves_the_start_method_to_be_chosen_and_no_thread_behind(run_python, verbose):
    script = f"""
    import multiprocessing, threading
    from gradfit import Regressor, _progress

    _progress._QUIET_SECONDS = 0
    Regressor(solver="gd", tol=None, max_iter=2e6, verbose={verbose}).fit([1, 2], [1, 3])
    multiprocessing.set_start_method("spawn")
    print(threading.active_count())
    """
    assert run_python(script) == "1"
