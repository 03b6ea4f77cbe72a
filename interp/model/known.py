"""What a name stands for: a training folder's checkpoints, or a known model and its study."""

import re
from glob import glob
from pathlib import Path
from typing import Any

#: The small models with known habits, which are installed with the package.
NAMES = ("faithful", "decorative", "quitter")

# A wheel holds its own copy of these parts of the repository, in the same layout.
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def find_model(model: Any) -> Any:
    """The folder of the known model with this name. Anything else is returned as it is.

    A checkpoint of the user's in a folder of the same name comes first, as it does for a hub name.
    """
    if model in NAMES and not any(Path(model).glob("*config.json")):
        return str(_ROOT / "data" / "models" / model)
    return model


def is_known(config: Any) -> bool:
    """Whether a checkpoint's config is that of a known model, wherever its folder lies."""
    return hasattr(config, "planted_heads")


def find_study(study: Path | str) -> Path:
    """The study file of the known model with this name, unless the user has such a file."""
    if str(study) in NAMES and not Path(study).is_file():
        return _ROOT / "experiments" / "studies" / f"{study}.toml"
    return Path(study)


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
