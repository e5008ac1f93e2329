"""The Python side of the saved format: the attributes as JSON, and the file itself."""

import errno
import json
import os
import secrets
import shutil
import stat
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError

_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
# Enough for the header, by which a foreign file is refused before it is read whole.
_PREFIX_BYTES = 64


def _encoded(name: str, value: Any) -> Any:
    """JSON has only lists, so tuples and arrays are tagged to come back as they were."""
    value = value.to_timedelta64() if hasattr(value, "to_timedelta64") else value
    if isinstance(value, np.timedelta64):
        return {"timedelta64": int(value.astype(np.int64)), "dtype": str(value.dtype)}
    if isinstance(value, timedelta):
        return {"microseconds": value // timedelta(microseconds=1)}
    if isinstance(value, np.generic):
        return float(value) if isinstance(value, np.floating) else value.item()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, np.random.RandomState):
        return {"RandomState": _encoded(name, value.get_state(legacy=False))}
    if isinstance(value, np.random.Generator):
        return {"Generator": _encoded(name, value.bit_generator.state)}
    if name == "cv":
        return _encoded_folds(value)
    if name == "categorical" and hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, np.ndarray) and value.dtype.kind == "u":
        return {"unsigned": value.tolist(), "bytes": value.itemsize}
    if isinstance(value, dict):
        return {"dict": {key: _encoded(name, item) for key, item in value.items()}}
    if isinstance(value, (list, tuple, range, set)):
        items = [_encoded(name, item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    try:
        return {"array": np.asarray(value, dtype=np.float64).tolist()}
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"cannot save {name}={value!r}; set it to a plain value") from error


def _is_splitter(cls: type) -> bool:
    """Whether it is one of scikit-learn's own, which hold only their settings."""
    public = getattr(sys.modules.get("sklearn.model_selection"), cls.__name__, None)
    return cls is public and hasattr(cls, "get_n_splits")


def _encoded_folds(value: Any) -> Any:
    if isinstance(value, list):
        return [[{"rows": np.asarray(side).tolist()} for side in pair] for pair in value]
    if isinstance(value, np.ndarray):
        return {"rows": value.tolist()}
    if isinstance(value, dict):
        return {"dict": {key: _encoded("cv", item) for key, item in value.items()}}
    if isinstance(value, type) and _is_splitter(value):
        return {"splitter": value.__name__}
    if _is_splitter(type(value)):
        return {"splitter": type(value).__name__, "fields": _encoded_folds(vars(value))}
    raise InputTypeError(f"cannot save cv={value!r}; pickle the model, or set_params(cv=5) first")


def _decoded(value: Any) -> Any:
    match value:
        case {"dict": dict(items)}:
            return {key: _decoded(item) for key, item in items.items()}
        case {"tuple": list(items)}:
            return tuple(map(_decoded, items))
        case {"rows": list(items)}:
            return np.array(items)
        case {"splitter": str(kind), "fields": fields}:
            splitter = object.__new__(_splitter_class(kind))
            vars(splitter).update(_decoded(fields))
            return splitter
        case {"splitter": str(kind)}:
            return _splitter_class(kind)
        case {"array": items}:
            return np.array(items, dtype=np.float64)
        case {"unsigned": items, "bytes": int(size)}:
            return np.array(items, dtype=f"u{size}")
        case {"timedelta64": int(count), "dtype": str(dtype)}:
            return np.int64(count).astype(dtype)
        case {"microseconds": int(count)}:
            return timedelta(microseconds=count)
        case {"Generator": state}:
            return np.random.Generator(_bit_generator(_decoded(state)))
        case {"RandomState": state}:
            legacy = np.random.RandomState(_bit_generator(state := _decoded(state)))
            legacy.set_state(state)
            return legacy
        case list(items):
            return list(map(_decoded, items))
    return value


def _splitter_class(kind: str) -> Any:
    from sklearn import model_selection

    if not _is_splitter(cls := getattr(model_selection, kind)):
        raise ValueError(f"{kind} is not a splitter")
    return cls


def _check_positions(state: dict[str, Any], fresh: dict[str, Any]) -> None:
    """NumPy reads its buffers wherever a state says, and so could read outside them."""
    for part, own in ((state, fresh), (state["state"], fresh["state"])):
        for position, buffer in (("pos", "key"), ("buffer_pos", "buffer")):
            if position in own and not 0 <= part[position] <= len(own[buffer]):
                raise ValueError(
                    f"random_state's {position} is {part[position]}, outside its buffer"
                )


def _bit_generator(state: dict[str, Any]) -> Any:
    kinds: dict[str, Any] = {k.__name__: k for k in np.random.BitGenerator.__subclasses__()}
    bits = kinds[state["bit_generator"]]()
    _check_positions(state, bits.state)
    bits.state = state
    return bits


def to_bytes(core: _core.Regressor | None, attributes: dict[str, Any]) -> bytes:
    attachment = json.dumps({name: _encoded(name, value) for name, value in attributes.items()})
    return _core.to_bytes(core or _core.Regressor({}), attachment)


def from_bytes(data: bytes) -> tuple[_core.Regressor | None, dict[str, Any]]:
    core, attachment = _core.from_bytes(data)
    try:
        attributes = {name: _decoded(value) for name, value in json.loads(attachment).items()}
    except (
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ValueError(f"cannot load this model: its settings are damaged ({error})") from error
    return (core if core.rows_seen else None), attributes


def core_from_bytes(data: bytes) -> _core.Regressor:
    """For pickle."""
    return _core.from_bytes(data)[0]


def _check_regular(path: Path) -> None:
    """Opening a pipe could wait for ever, and replacing one, or a device, would destroy it."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise OSError(errno.EINVAL, "Not a regular file; give the path of one", os.fspath(path))


def read(path: str | os.PathLike[str]) -> bytes:
    _check_regular(Path(path))
    with Path(path).open("rb") as file:
        _core.check_prefix(file.read(_PREFIX_BYTES), os.fstat(file.fileno()).st_size)
        file.seek(0)
        return file.read()


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old one or the new one."""
    target = Path(path).resolve()
    _check_regular(Path(path))
    # A rename asks only the folder's leave, so the file's own is asked here.
    if target.exists() and not (target.stat().st_mode & _WRITABLE and os.access(target, os.W_OK)):
        reason = "The file is read-only; make it writable, or save elsewhere"
        raise PermissionError(errno.EACCES, reason, os.fspath(path))
    # Not `tempfile`, whose files ignore the umask and so can't be read by anyone else.
    draft = target.with_name(f".gradfit.{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
