"""The model or models that a study names."""

import re
from collections.abc import Sequence
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.model.base import Engine
from interp.runs.study import Study

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint


def expand_models(study: Study) -> list[Study]:
    """One study per model. A training folder, or a pattern, stands for its checkpoints."""
    named = study.model if isinstance(study.model, list | tuple) else [study.model]
    models = [model for name in named for model in ([name] if study.server else _expand(name))]
    if not models:
        raise InterpError("The study names no model.")
    return [study.model_copy(update={"model": model}) for model in models]


def _expand(model: Any) -> list[Any]:
    if not isinstance(model, str | Path):
        if not hasattr(model, "config"):
            raise InterpError(
                f"model = {model!r:.60}: give a name, a folder or a transformers model."
            )
        return [model]
    folder = Path(model).expanduser()
    if any((folder / name).is_file() for name in ("config.json", "adapter_config.json")):
        return [str(folder)]
    found = folder.glob("checkpoint-*") if folder.is_dir() else map(Path, glob(str(folder)))  # noqa: PTH207
    return sorted((str(path) for path in found if path.is_dir()), key=numerically) or [str(model)]


def numerically(name: str) -> list[Any]:
    """A sort key that puts checkpoint-20 before checkpoint-100."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def model_name(model: Any) -> str:
    return (
        str(model)
        if isinstance(model, str | Path)
        else model.config.name_or_path or type(model).__name__
    )


def short_names(paths: Sequence[str]) -> list[str]:
    """The last part of each path or hub name, with as many before it as tell them apart."""
    parts = [
        [re.sub(r"[^\w.+-]", "_", part) for part in Path(p).parts if part.strip("./")]
        for p in paths
    ]
    for count in range(1, max(map(len, parts)) + 1):
        names = ["--".join(own[-count:]) or "model" for own in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{'--'.join(own[-1:]) or 'model'}-{number}" for number, own in enumerate(parts, 1)]


def find_checkpoint(study: Study) -> "Checkpoint | None":
    """The model's tokenizer and configuration, with no weights. None for a served model."""
    if study.server:
        return None
    from interp.model.checkpoint import Checkpoint

    return Checkpoint(
        study.model,
        study.revision,
        study.tokenizer,
        study.chat,
        study.trust_remote_code,
        study.chat_template_args,
    )


def open_engine(study: Study, checkpoint: "Checkpoint | None") -> Engine:
    if checkpoint:
        from interp.model.engine.hooked import HookedEngine

        return HookedEngine(checkpoint, study.device, study.dtype, study.device_map)
    from interp.model.server.engine import ServerEngine

    assert study.server is not None
    return ServerEngine(
        study.server,
        str(study.model),
        concurrency=study.concurrency,
        timeout=study.timeout,
        retries=study.retries,
        prefill=study.prefill,
        chat_template_args=study.chat_template_args,
    )
