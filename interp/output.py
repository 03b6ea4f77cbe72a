"""Writing results: a file is whole or as it was, and only a file that interp wrote is replaced."""

import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from interp.errors import InterpError

#: A glob for the files that `write_atomically` leaves behind when it is killed.
DRAFTS = f".{'[0-9a-f]' * 32}.tmp"
_SEAL = "<!-- interp checksum "


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a missing permission as an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise InterpError(f"Cannot write {path}: {error.strerror}.") from error


def write_atomically(path: Path, content: bytes | str | Iterable[str]) -> None:
    pieces = [content] if isinstance(content, bytes | str) else content
    # The leading dot hides an unfinished file from pandas.
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(p.encode() if isinstance(p, str) else p for p in pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_replaceable(path: Path, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse to write over anything at `path` but an empty file, or one as interp wrote it.

    `is_ours` tells that from the file's content. Reports and scored files need none.
    """
    is_ours = is_ours or (_is_scored if path.suffix.lower() == ".jsonl" else _is_report)
    with writing(path):
        if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
            raise InterpError(
                f"{path} exists and is not interp's own output, or was edited, so it is left as it "
                "is. Move it, or write somewhere else."
            )


def checksum(content: object) -> int:
    """What tells our own output from a copy that the user has edited."""
    return zlib.crc32(json.dumps(content).encode())


def sealed(page: str) -> str:
    return f"{page}{_SEAL}{checksum(page)} -->"


def _is_report(path: Path) -> bool:
    """The pages of earlier releases have no checksum, and are known by their title."""
    text = path.read_bytes().decode(errors="replace")
    page, seal, _ = text.rpartition(_SEAL)
    return text == sealed(page) if seal else " · interp</title>" in text[:4096]


def _is_scored(path: Path) -> bool:
    """Every row counts, since a user may have added rows or notes to a scored file."""
    with path.open("rb") as lines:
        try:
            return all(_is_scored_row(json.loads(line)) for line in lines if line.strip())
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return False


def _is_scored_row(row: dict[str, Any]) -> bool:
    record = row.pop("interp")
    return "problem" in record and record.get("checksum") in (None, checksum(row))
