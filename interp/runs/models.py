"""The model or models that a study names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.fingerprint import fingerprint
from interp.model.base import Engine
from interp.model.known import find_checkpoints, numerically
from interp.model.leftovers import torch_hooks
from interp.model.model import Model
from interp.runs.study import Study

if TYPE_CHECKING:
    from interp.model.checkpoint import Checkpoint

_OF_LOADING = (
    *("revision", "tokenizer", "device", "dtype", "device_map"),
    *("trust_remote_code", "chat", "chat_template_args"),
)


def expand_models(study: Study) -> list[Study]:
    """One study per model. A training folder, or a pattern, stands for its checkpoints."""
    named = study.model if isinstance(study.model, list | tuple) else [study.model]
    models: list[Any] = []
    for model in named:
        is_name = isinstance(model, str | Path)
        if not (study.server or is_name or isinstance(model, Model) or hasattr(model, "config")):
            raise InterpError(
                f"model = {model!r:.60}: give a name, a folder or a transformers model."
            )
        models += find_checkpoints(model) if is_name and not study.server else [model]
    if not models:
        raise InterpError("The study names no model.")
    return [study.model_copy(update={"model": model}) for model in models]


def runs_in(folder: Path) -> list[Path]:
    """The runs of a sweep, in the order of their names."""
    inner = [] if (folder / "run.json").exists() else folder.glob("*/run.json")
    return sorted((path.parent for path in inner), key=lambda path: numerically(path.name))


def model_name(model: Any) -> str:
    if isinstance(model, Model):
        return model._engine.describe()["name"]
    if isinstance(model, str | Path):
        return str(model)
    return model.config.name_or_path or type(model).__name__


def short_names(paths: Sequence[str]) -> list[str]:
    """The last part of each path or hub name, with as many before it as tell them apart.

    The folders of a path that leaves the current one are never used: one may be a person's name.

    >>> short_names(["sft/final", "dpo/final"]), short_names(["/home/ann/final", "../bo/final"])
    (['sft--final', 'dpo--final'], ['final-1', 'final-2'])
    """
    shown = [Path(p).name if Path(p).anchor or p.startswith(("..", "~")) else p for p in paths]
    parts = [
        [re.sub(r"[^\w.+-]", "_", part) for part in Path(p).parts if part.strip("./")]
        for p in shown
    ]
    for count in range(1, max(map(len, parts)) + 1):
        names = ["--".join(path[-count:]) or "model" for path in parts]
        if len(set(names)) == len(names):
            return names
    return [f"{'--'.join(path[-1:]) or 'model'}-{n}" for n, path in enumerate(parts, 1)]


def find_checkpoint(study: Study) -> "Checkpoint | None":
    """The model's tokenizer and configuration, with no weights. None for a served model."""
    if isinstance(study.model, Model):
        _check_loaded(study)
        return study.model._local.follow().checkpoint
    if study.server:
        return None
    from interp.model.checkpoint import Checkpoint

    options = study.model_dump(include={"chat", "trust_remote_code", "chat_template_args"})
    return Checkpoint(study.model, study.revision, study.tokenizer, **options)


def _check_loaded(study: Study) -> None:
    """A model from `interp.load` has its options already, and lives in this process."""
    if study.model.served:
        raise InterpError("To run a served model, give its name as `model`, and its `server`.")
    for name in (*_OF_LOADING, "server", "workers"):
        if getattr(study, name) != Study.model_fields[name].default:
            raise InterpError(
                f"`{name}` cannot apply to a model that is already loaded. Leave it out, or give "
                "the model by its name."
            )


def known_before_loading(study: Study, checkpoint: "Checkpoint | None") -> dict[str, Any]:
    """As much of the model's record as needs no weights in memory."""
    if checkpoint is None:
        return {}
    if isinstance(study.model, Model):
        return model_record(study.model._engine)
    asked = {"dtype": study.dtype, "device": study.device.partition(":")[0]}
    known = {"identity": checkpoint.identity, "tokenizer_identity": checkpoint.tokenizer.identity}
    known |= {name: value for name, value in asked.items() if value != "auto"}
    return known | _hooks(checkpoint)


def model_record(engine: Engine) -> dict[str, Any]:
    checkpoint = getattr(engine, "checkpoint", None)
    return (
        engine.describe() | {"thinks": engine.thinks} | (_hooks(checkpoint) if checkpoint else {})
    )


def _hooks(checkpoint: "Checkpoint") -> dict[str, str | None]:
    """A torch hook that a user left on a model changes its results, but not its weights."""
    hooks = torch_hooks(checkpoint.source) if checkpoint.in_memory else []
    return {"torch_hooks": fingerprint(hooks) if hooks else None}


def open_engine(study: Study, checkpoint: "Checkpoint | None") -> Engine:
    if isinstance(study.model, Model):
        return study.model._engine
    if checkpoint:
        from interp.model.engine.hooked import HookedEngine

        return HookedEngine(checkpoint, study.device, study.dtype, study.device_map)
    from interp.model.server.engine import ServerEngine

    assert study.server is not None
    options = {"concurrency", "timeout", "retries", "prefill", "chat_template_args"}
    return ServerEngine(study.server, str(study.model), **study.model_dump(include=options))
