"""Correct digits on NIST's linear regression sets, beside the peers."""

import os
import warnings
from typing import Any

import numpy as np

from gradfit import Regressor
from reference import NIST_SETS, digits, exact_fit, nist

from .bench import Bench, UnavailableError
from .peers import PEERS, Line, sgd
from .report import ACCURACY, Report, table

# SGD makes no claim to be exact, and needs scaled columns.
EXACT_PEERS = {name: peer for name, peer in PEERS.items() if peer is not sgd}


def correct_digits(model: Any, data: Any) -> float:
    got = np.append(model.intercept_, model.coef_) if data.fit_intercept else model.coef_
    return max(0.0, digits(got, data.coef))


def measure(name: str) -> list[str]:
    data = nist(name)
    limit = correct_digits(Line(*exact_fit(data.X, data.y, None, data.fit_intercept)), data)
    ours = correct_digits(Regressor(fit_intercept=data.fit_intercept).fit(data.X, data.y), data)
    cells = [name, f"{limit:.1f}", f"{ours:.1f}"]
    for peer in EXACT_PEERS.values():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = peer(data.X, data.y, data.fit_intercept)()
        cells.append(f"{correct_digits(model, data):.1f}{' (warns)' if caught else ''}")
    return cells


def run(_: Bench) -> Report:
    if not os.environ.get("GRADFIT_DATA"):
        raise UnavailableError("set GRADFIT_DATA to a folder whose nist/ holds NIST's .dat files.")
    header = ["set", "limit", "gradfit", *EXACT_PEERS]
    content = table(header, map(measure, NIST_SETS))
    return Report(content, {(ACCURACY, "nist"): content})
