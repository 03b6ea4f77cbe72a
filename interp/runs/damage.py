"""Holding a run's parts against their receipts."""

import re
from collections.abc import Iterator

from interp.errors import InterpError
from interp.runs.folder import RunFolder, receipt_file, table_file
from interp.runs.schema import FIRST_PASS

_PART = re.compile(r"[a-z][a-z0-9_]*-\d{6,}")


def damaged_parts(folder: RunFolder) -> dict[str, str]:
    """The parts that cannot be trusted, each with what is wrong."""
    files = [*folder.path.glob(receipt_file("*")), *folder.path.glob(table_file("*", "*"))]
    names = {path.stem for path in files if _PART.fullmatch(path.stem)}
    info = folder.info
    if (folder.path / "summary.json").exists():
        names |= {f"{FIRST_PASS}-{index:06}" for index in range(info.get("parts", 0))}
        names |= set(info.get("follow_up_parts", ()))
    faults = {name: next(_faults(folder, name), None) for name in sorted(names)}
    return {name: fault for name, fault in faults.items() if fault}


def check_whole(folder: RunFolder) -> None:
    """Refuse to draw results from a run that has lost some of what it measured."""
    if folder.info["format_version"] == 1:
        return  # Its receipts list no files.
    # Between its journal and its last rename, a part that is being stored looks damaged.
    busy = {path.stem.removeprefix(".") for path in folder.path.glob(".*.journal")}
    if faults := [fault for part, fault in damaged_parts(folder).items() if part not in busy]:
        more = f", and {len(faults) - 3} more parts" if len(faults) > 3 else ""
        advice = (
            "Restore them from a copy."
            if folder.is_from_earlier_release
            else "Run the study's command again, which redoes just those parts, or restore them "
            "from a copy."
        )
        raise InterpError(f"In {folder.path}, {'; '.join(faults[:3])}{more}. {advice}")


def discard(folder: RunFolder, parts: list[str]) -> None:
    for part in parts:
        tables = (path.relative_to(folder.path).as_posix() for path in folder.table_files(part))
        folder.change(part, [(name, None) for name in (receipt_file(part), *tables)])


def _faults(folder: RunFolder, part: str) -> Iterator[str]:
    receipt = folder.receipt(part)
    if receipt is None:
        state = "damaged" if (folder.path / receipt_file(part)).exists() else "missing"
        yield f"{receipt_file(part)} is {state}"
        return
    present = [path.relative_to(folder.path).as_posix() for path in folder.table_files(part)]
    for name, expected in receipt.files.items():
        if (checksum := folder.checksum(name)) != expected:
            yield f"{name} is {'damaged' if checksum else 'missing'}"
    yield from (f"{name} is in no receipt" for name in present if name not in receipt.files)
