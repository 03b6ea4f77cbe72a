"""Importing a name from a user's own Python file, as in `file.py:name`."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from interp.errors import InterpError

#: The attribute in which such a module keeps its file's text.
SOURCE = "__interp_source__"

_MAX_BYTES = 2**20


def load_name(place: str) -> Any:
    file, _, name = place.rpartition(":")
    path = Path(file).expanduser()
    if path.suffix != ".py":
        raise InterpError(f"Name a Python file and something in it, as file.py:name, not {place}.")
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InterpError("it is over 1 MB")
        module = module_from_source(path.read_bytes(), str(path.resolve()))
    except Exception as error:
        raise InterpError(f"Cannot import {path}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise InterpError(f"{path} defines no {name!r}.")
    return getattr(module, name)


def module_from_source(source: bytes, path: str) -> ModuleType:
    """Import a file, once for each text that it has had. It can import the files beside it."""
    name = f"interp_user_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        if (folder := str(Path(path).parent)) not in sys.path:
            sys.path.append(folder)
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({"__file__": path, SOURCE: source})
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
