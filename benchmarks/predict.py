"""Prediction, for one row and for many."""

from sklearn.linear_model import LinearRegression

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import VERSUS, faster, shape, table


def run(bench: Bench) -> str:
    X, y = problem(bench.rows(1_000_000), 20)
    model, peer = Regressor().fit(X, y), LinearRegression().fit(X, y)
    row, w, b = X[:1], peer.coef_, peer.intercept_
    cases = [
        (row, "`LinearRegression`", lambda: peer.predict(row), 15),
        (X, "`X @ w + b`", lambda: X @ w + b, 1),
    ]
    rows = []
    for new, name, call, floor in cases:
        ours, theirs = bench.race(lambda new=new: model.predict(new), call)
        distance = bench.agreement(ours.result, theirs.result)
        rows.append([shape(*new.shape), *faster(ours, name, theirs, floor), distance])
    return table(["rows × columns", *VERSUS], rows)
