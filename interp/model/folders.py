"""The checkpoints for which a name stands."""

import re
from glob import glob
from pathlib import Path
from typing import Any


def find_checkpoints(name: str | Path) -> list[str]:
    """A training folder, or a pattern, stands for its checkpoints, and all else for itself."""
    folder = Path(name).expanduser()
    if any((folder / file).is_file() for file in ("config.json", "adapter_config.json")):
        return [str(folder)]
    paths = folder.glob("checkpoint-*") if folder.is_dir() else map(Path, glob(str(folder)))  # noqa: PTH207
    return sorted((str(path) for path in paths if path.is_dir()), key=numerically) or [str(name)]


def numerically(name: str) -> list[Any]:
    """A sort key that puts checkpoint-20 before checkpoint-100."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]
