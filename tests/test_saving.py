"""`save`, `load` and pickle: one versioned format, with the state and no rows."""

import copy
import json
import os
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from fitting import COLUMN_LIMIT, assert_same_fit, noisy, noisy_frame, streamed
from gradfit import RankWarning, Regressor
from reference import HOURS, SCORES

FIXTURES = Path(__file__).parent / "fixtures"
PREFIX = struct.Struct("<8sIQQ")  # Magic bytes, version, total length, header length.
FITTED = "coef_ intercept_ n_iter_ loss_history_ converged_ stop_reason_ rank_ n_samples_seen_"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gradfit"


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def restore(request, path):
    def through_a_file(model):
        model.save(path)
        return Regressor.load(str(path))

    def through_pickle(model):
        return pickle.loads(pickle.dumps(model))

    return {"file": through_a_file, "pickle": through_pickle, "deepcopy": copy.deepcopy}[
        request.param
    ]


@pytest.fixture
def saved(path):
    Regressor().fit(noisy_frame(), "y").save(path)
    return path.read_bytes()


def load(path, data):
    path.write_bytes(data)
    return Regressor.load(path)


def unpack(data):
    magic, version, _, length = PREFIX.unpack_from(data)
    end = PREFIX.size + length
    header = json.loads(data[PREFIX.size : end])
    return {"magic": magic, "version": version, "header": header, "arrays": data[end:-4]}


def pack(magic, version, header, arrays):
    text = json.dumps(header).encode()
    total = PREFIX.size + len(text) + len(arrays) + 4
    body = PREFIX.pack(magic, version, total, len(text)) + text + arrays
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({}, {}),
        ({"fit_intercept": False, "missing": "drop", "n_jobs": 1}, {"targets": 1}),
        ({"alpha": [0.1, 1 / 3, 0, 2], "l1_ratio": 0.7, "positive": True}, {"targets": 3}),
        ({"learning_rate": 0.01, "init": ([1, 2, 3, 4], 0.1), "max_iter": 9, "tol": None}, {}),
        ({"solver": "sgd", "random_state": 2**32 - 1, "batch_size": 8}, {}),
        ({"loss": "huber"}, {}),
        ({"alpha": np.float32(1)}, {"rows": 20, "columns": COLUMN_LIMIT + 1}),
    ],
)
def test_a_restored_model_has_the_same_settings_and_bits(settings, shape, restore):
    X, y, weights = noisy(**shape)
    model = Regressor(**settings).fit(X, y, weights)
    restored = restore(model)
    assert_equal(restored.get_params(), model.get_params())
    for name in [*FITTED.split(), "n_features_in_", "scale_"]:
        assert_equal(getattr(restored, name, "absent"), getattr(model, name, "absent"), name)
    assert np.array_equal(restored.predict(X), model.predict(X))


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "random_state": 0}])
def test_a_restored_stream_goes_on_to_the_same_bits(settings, restore):
    X, y, weights = noisy()
    model, unsaved = Regressor(**settings), Regressor(**settings)
    for rows in np.split(np.arange(200), [2, 100]):
        model = restore(model).partial_fit(X[rows], y[rows], weights[rows])
        unsaved.partial_fit(X[rows], y[rows], weights[rows])
    assert_same_fit(model, unsaved, rtol=0)


def test_names_of_any_spelling_survive(restore):
    frame = noisy_frame().set_axis(['a "b"\n', "größe €", "\\", "価格"], axis=1)
    model = Regressor().fit(frame, "価格")
    restored = restore(model)
    assert list(restored.feature_names_in_) == list(frame.columns[:3])
    assert str(restored.summary()) == str(model.summary())


def test_a_setting_changed_after_the_fit_is_kept_without_changing_the_fit(restore):
    model = Regressor().fit(*noisy()).set_params(alpha=5.0)
    assert restore(model).alpha == 5
    assert_same_fit(restore(model), Regressor().fit(*noisy()), rtol=0)


def test_a_restored_model_still_knows_what_it_cannot_identify(restore):
    with pytest.warns(RankWarning):
        model = Regressor().fit(noisy_frame().eval("twin = a"), "y")
    assert list(np.isnan(restore(model).summary().p)) == [False, True, False, False, True]


def test_the_file_follows_its_documented_layout(saved, path):
    _, version, total, _ = PREFIX.unpack_from(saved)
    assert (version, total) == (3, len(saved))
    assert saved[-4:] == struct.pack("<I", zlib.crc32(saved[:-4]))
    assert len(unpack(saved)["arrays"]) % 8 == 0
    assert load(path, pack(**unpack(saved))).n_samples_seen_ == 200


def test_a_pickle_holds_the_same_format_as_a_file(saved):
    assert saved in pickle.dumps(Regressor().fit(noisy_frame(), "y"))


@pytest.mark.parametrize("settings", [{}, {"loss": "huber"}, {"solver": "sgd", "random_state": 0}])
def test_no_rows_are_saved(settings, path):
    X, y, _ = noisy(5000)
    Regressor(**settings).fit(X, y).save(path)
    assert path.stat().st_size < y.nbytes / 4


def test_saving_replaces_the_file_and_never_writes_into_it(saved, path):
    old = path.with_name("old")
    old.hardlink_to(path)
    Regressor().fit(HOURS, SCORES).save(path)
    assert old.read_bytes() == saved
    assert Regressor.load(path).n_samples_seen_ == 6
    assert set(path.parent.iterdir()) == {old, path}


def test_a_saved_file_has_the_permissions_of_any_new_file(saved, path):
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


def test_a_failed_save_leaves_nothing_behind(path):
    path.mkdir()
    with pytest.raises(OSError, match=path.name):
        streamed(50, *noisy()).save(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_file_is_not_replaced(saved, path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        Regressor().save(path)
    assert path.read_bytes() == saved


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_neither_replaced_nor_waited_for(path):
    os.mkfifo(path)
    for use in (Regressor().save, Regressor.load):
        with pytest.raises(OSError, match="regular file"):
            use(path)
    assert path.is_fifo()


def test_the_longest_legal_name_is_saved(path):
    path = path.with_name("価" * 85)
    Regressor().fit(HOURS, SCORES).save(path)
    assert Regressor.load(path).n_samples_seen_ == 6


def test_a_missing_file_is_the_usual_error(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        Regressor.load(path)


def test_a_file_cut_off_anywhere_says_so(saved, path):
    for length in range(8, len(saved), 7):
        with pytest.raises(ValueError, match=r"cut.off|truncated"):
            load(path, saved[:length])


def test_a_flipped_bit_anywhere_is_noticed(saved, path):
    for place in [*range(PREFIX.size), *range(len(saved) - 1, PREFIX.size, -7)]:
        data = bytearray(saved)
        data[place] ^= 1 << place % 8
        with pytest.raises(ValueError, match=r"damaged|cut.off|newer|not a"):
            load(path, data)


def test_a_newer_file_says_so(saved, path):
    with pytest.raises(ValueError, match="newer"):
        load(path, pack(**unpack(saved) | {"version": 4}))


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n" * 9, pickle.dumps(Regressor())])
def test_another_kind_of_file_is_refused_even_a_pickle(data, path):
    with pytest.raises(ValueError, match=r"not a|cut.off"):
        load(path, data)


@pytest.mark.parametrize(
    "change",
    [
        lambda parts: {"header": {}},
        lambda parts: {"header": [1]},
        lambda parts: {"arrays": parts["arrays"][:64]},
        lambda parts: {"arrays": parts["arrays"] + bytes(3)},
        lambda parts: {"arrays": b"\xff" * len(parts["arrays"])},
    ],
    ids=["empty header", "wrong header", "few numbers", "stray bytes", "NaN"],
)
def test_contents_that_make_no_model_are_damage_whatever_the_checksum(change, saved, path):
    parts = unpack(saved)
    with pytest.raises(ValueError, match="damaged"):
        load(path, pack(**parts | change(parts)))


def with_one_count_changed(node, count):
    """Every copy of a JSON value in which one integer is `count` instead."""
    if type(node) is int:
        yield count
    elif isinstance(node, (dict, list)):
        for key in node if isinstance(node, dict) else range(len(node)):
            for value in with_one_count_changed(node[key], count):
                changed = node.copy()
                changed[key] = value
                yield changed


@pytest.mark.parametrize("count", [0, 7, 2**40, 2**64 - 1])
def test_a_wrong_count_in_the_header_is_refused_or_harmless(count, saved, path):
    parts, frame = unpack(saved), noisy_frame()
    expected, refused = Regressor.load(path).predict(frame), 0
    for header in with_one_count_changed(parts["header"], count):
        data = pack(**parts | {"header": header})
        try:
            model = load(path, data)
        except ValueError:
            refused += 1
        else:
            assert np.array_equal(model.predict(frame), expected)
    assert refused


@pytest.mark.parametrize(
    "opened",
    [
        lambda: Regressor.load(FIXTURES / "version1.gradfit"),
        lambda: pickle.loads((FIXTURES / "version1.pickle").read_bytes()),
    ],
    ids=["file", "pickle"],
)
def test_version_1_still_opens_and_goes_on(opened):
    model = opened()
    assert (model.missing, list(model.feature_names_in_)) == ("drop", ["a", "b"])
    assert_allclose([*model.coef_, model.intercept_], [2.5, 3.5, 0.75])
    assert_allclose(model.summary().std_err, [np.sqrt(3) / 4, 0.5, 0.5])
    more = noisy_frame(4)[["a", "b", "y"]].assign(a=[0, 1, 0, 1], b=[0, 0, 1, 1], y=0)
    assert_allclose(model.partial_fit(more, "y").coef_, [1.25, 1.75])


@pytest.mark.parametrize(
    "opened",
    [
        lambda: Regressor.load(FIXTURES / "version2.gradfit"),
        lambda: pickle.loads((FIXTURES / "version2.pickle").read_bytes()),
    ],
    ids=["file", "pickle"],
)
def test_version_2_still_opens_and_goes_on(opened):
    model, days = opened(), np.array([0, 1, 0, 1], "M8[D]")
    assert list(model.coef_names_) == ["a", "b[high]"]
    assert_allclose(model.summary().std_err, [np.sqrt(3) / 4, 0.5, 0.5])
    assert model.predict({"a": days[1], "b": "new"}) == pytest.approx(0.75 + 2.5 + 3.5 / 2)
    more = {"a": days, "b": ["low", "low", "high", "high"], "y": [0] * 4}
    assert_allclose(model.partial_fit(more, "y").coef_, [1.25, 1.75])
