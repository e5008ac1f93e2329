"""A file that was edited, and its checksum mended, is refused or harmless. Nothing crashes."""

import contextlib
import json
import pickle

import numpy as np
import pytest

from checks import raises_naming
from fitting import noisy
from gradfit import Regressor
from saved_models import MODELS, Case
from test_saving import load, pack, unpack

CASES = {name: MODELS[name] for name in ("weighted", "folds", "two-way", "absorbed-hc1")} | {
    "huber": Case(("size",), {"loss": "huber"}),
    "sgd": Case(("size",), {"solver": "sgd", "random_state": 0, "max_iter": 2, "tol": None}),
}
GENERATORS = ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"]


def saved_parts(model, path):
    model.save(path)
    return unpack(path.read_bytes())


def edits(node):
    """Copies of a JSON value with one change. Of a list's items, only the first is changed."""
    match node:
        case bool():
            yield not node
        case int():
            yield from (0, node + 1, -1000, 2 * 10**9, 2**64 - 1)
        case float():
            yield from (0.0, -1.0, 1e308)
        case None:
            yield 3
        case dict():
            yield None
            for key in node:
                yield from (node | {key: value} for value in edits(node[key]))
        case list():
            yield from ([], node[:-1], [*node, *node[-1:]], [10**9])
            for first in node[:1]:
                yield from ([value, *node[1:]] for value in edits(first))


def use_in_every_way(model, X, y, weights):
    for use in (
        lambda: [getattr(model, name, None) for name in dir(model) if name.endswith("_")],
        lambda: model.predict(X),
        lambda: model.score(X, y, weights),
        lambda: str(model.summary()),
        lambda: model.summary().test("x"),
        lambda: model.predict_interval(X[:3], kind="confidence"),
        lambda: model.influence(X, y, weights),
        lambda: pickle.loads(pickle.dumps(model)),
        lambda: model.set_params(cov="classical").merge(model).coef_,
        lambda: model.partial_fit(X, y, weights).coef_,
    ):
        with contextlib.suppress(ValueError, MemoryError):
            use()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_no_edit_of_the_header_or_the_arrays_makes_a_panic(name, tmp_path, rng):
    case, path = CASES[name], tmp_path / "model"
    parts = saved_parts(case.fit(case.rows()), path)
    changes = [{"header": header} for header in edits(parts["header"])]
    for value in [0, -1, 1e308, 5e-324] * 10:
        arrays = np.frombuffer(parts["arrays"]).copy()
        arrays[rng.integers(len(arrays), size=1 + len(arrays) // 100)] = value
        changes.append({"arrays": arrays.tobytes()})
    changes = changes[:: 5 if case.is_absorbed else 1]
    opened = 0
    for change in changes:
        try:
            model = load(path, pack(**parts | change))
        except ValueError:
            continue
        opened += 1
        use_in_every_way(model, *case.arguments(case.rows()))
    assert 0 < opened < len(changes)


def with_attachment(parts, attachment):
    return pack(**parts | {"header": parts["header"] | {"attachment": json.dumps(attachment)}})


@pytest.mark.parametrize("position", [2 * 10**9, 625, -1])
@pytest.mark.parametrize("wrapper", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("kind", ["MT19937", "Philox"])
def test_a_generator_whose_position_is_outside_its_buffer_is_refused(
    kind, wrapper, position, tmp_path
):
    path = tmp_path / "model"
    parts = saved_parts(Regressor(random_state=wrapper(getattr(np.random, kind)(0))), path)
    attachment = json.loads(parts["header"]["attachment"])
    state = attachment["random_state"][wrapper.__name__]["dict"]
    if kind == "Philox":
        state["buffer_pos"] = position
    else:
        state["state"]["dict"]["pos"] = position
    with raises_naming("damaged", "random_state", position):
        load(path, with_attachment(parts, attachment))


@pytest.mark.parametrize("wrapper", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("kind", GENERATORS)
def test_an_edited_generator_is_refused_or_goes_on_drawing(kind, wrapper, tmp_path):
    (X, y, _), path = noisy(20, 2), tmp_path / "model"
    model = Regressor(solver="sgd", random_state=wrapper(getattr(np.random, kind)(0)))
    parts = saved_parts(model.partial_fit(X, y), path)
    assert list(Regressor.load(path).partial_fit(X, y).coef_) == list(model.partial_fit(X, y).coef_)
    attachment = json.loads(parts["header"]["attachment"])
    for state in edits(attachment["random_state"]):
        with contextlib.suppress(ValueError):
            edited = load(path, with_attachment(parts, attachment | {"random_state": state}))
            assert edited.partial_fit(X, y).n_samples_seen_ == 40
