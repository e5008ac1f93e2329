"""The Python side of the saved format: the attributes as JSON, and the file itself."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError


def _encoded(name: str, value: Any) -> Any:
    """JSON has only lists, so tuples and arrays are tagged to come back as they were."""
    if isinstance(value, np.generic):
        return float(value) if isinstance(value, np.floating) else value.item()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {"dict": {key: _encoded(name, item) for key, item in value.items()}}
    if isinstance(value, (list, tuple, range)):
        items = [_encoded(name, item) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    try:
        return {"array": np.asarray(value, dtype=np.float64).tolist()}
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"cannot save {name}={value!r}; set it to a plain value") from error


def _decoded(value: Any) -> Any:
    match value:
        case {"dict": dict(items)}:
            return {key: _decoded(item) for key, item in items.items()}
        case {"tuple": list(items)}:
            return tuple(map(_decoded, items))
        case {"array": items}:
            return np.array(items, dtype=np.float64)
        case list(items):
            return list(map(_decoded, items))
    return value


def to_bytes(core: _core.Regressor | None, attributes: dict[str, Any]) -> bytes:
    attachment = json.dumps({name: _encoded(name, value) for name, value in attributes.items()})
    return (core or _core.Regressor({})).to_bytes(attachment)


def from_bytes(data: bytes) -> tuple[_core.Regressor | None, dict[str, Any]]:
    core, attachment = _core.Regressor.from_bytes(data)
    try:
        attributes = {name: _decoded(value) for name, value in json.loads(attachment).items()}
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"cannot load this model: its settings are damaged ({error})") from error
    return (core if core.rows_seen else None), attributes


def read(path: str | os.PathLike[str]) -> bytes:
    with Path(path).open("rb") as file:
        _core.Regressor.check_prefix(file.read(64), os.fstat(file.fileno()).st_size)
        file.seek(0)
        return file.read()


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step, so that a crash leaves the old one or the new one."""
    target = Path(path).resolve()
    # Not `tempfile`, whose files ignore the umask and so can't be read by anyone else.
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(8)}.tmp")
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
