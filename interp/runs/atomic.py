"""Writing a file so that, whatever interrupts, it is either whole or as it was."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from interp.errors import InterpError


def write_atomically(path: Path, content: bytes | str | Iterable[str]) -> None:
    pieces = [content] if isinstance(content, bytes | str) else content
    # The leading dot hides an unfinished file from pandas.
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(p.encode() if isinstance(p, str) else p for p in pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InterpError(f"Cannot write {path}: {error.strerror}.") from error
