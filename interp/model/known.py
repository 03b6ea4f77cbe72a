"""The small models with known habits, and their studies, which are installed with the package."""

from pathlib import Path
from typing import Any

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
