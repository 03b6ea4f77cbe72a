"""Opening a model by name, folder, object or server."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.model.known import find_checkpoints
from interp.model.model import Model

_CHOICES = {
    "dtype": "auto|float32|bfloat16|float16",
    "device": r"auto|cpu|mps|cuda|cuda:\d+",
    "device_map": "auto|balanced|sequential",
}
_FOR_SERVERS = {
    "concurrency": lambda value: isinstance(value, int) and value > 0,
    "timeout": lambda value: isinstance(value, int | float) and value > 0,
    "retries": lambda value: isinstance(value, int) and value >= 0,
    "prefill": lambda value: value in ("auto", "prefill", "message"),
}


def load(
    model: Any,
    *,
    revision: str | None = None,
    tokenizer: Any = None,
    device: Any = "auto",
    dtype: Any = "auto",
    device_map: str | None = None,
    chat: bool = True,
    chat_template_args: Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
    server: str | None = None,
    **server_options: Any,
) -> Model:
    """Load a hub name, a folder with a model or an adapter, or a transformers model.

    The options are those of `interp run`. A model object is left as it is, and its weights are
    shared where `device` and `dtype` allow. With `server`, the address of an OpenAI-compatible API,
    `model` is the name that it serves, and `concurrency`, `timeout`, `retries` and `prefill` apply.
    Such a model can generate, but cannot be hooked or read.

        model = interp.load("HuggingFaceTB/SmolLM2-360M-Instruct", dtype="float32")
        trace = model.generate(interp.problems("arithmetic", steps=6, n=1)[0])
        model.read(trace, "blocks.20.hook_mlp_out", interp.at(step=3, part="before_value"))
    """
    if unknown := [name for name in server_options if not server or name not in _FOR_SERVERS]:
        kind = "is only for a `server`" if unknown[0] in _FOR_SERVERS else "is not an option"
        raise InterpError(f"`{unknown[0]}` {kind} of interp.load.")
    if server:
        local = {"revision": revision, "tokenizer": tokenizer, "device_map": device_map}
        local |= {"device": device != "auto", "dtype": dtype != "auto", "chat": not chat}
        if given := [name for name, value in local.items() if value]:
            raise InterpError(f"`{given[0]}` is the server's to choose. Leave it out.")
        for name, value in server_options.items():
            if not _FOR_SERVERS[name](value):
                raise InterpError(f"`{name}` cannot be {value!r:.60}.")
        from interp.model.server.engine import ServerEngine

        server_options["chat_template_args"] = chat_template_args
        return Model(ServerEngine(server, str(model), **server_options))

    device, dtype = str(device), str(dtype).removeprefix("torch.")
    for name, value in {"dtype": dtype, "device": device, "device_map": device_map}.items():
        if value is not None and not re.fullmatch(_CHOICES[name], str(value)):
            choices = _CHOICES[name].replace("|", ", ").replace(r"\d+", "N")
            raise InterpError(f"`{name}` is one of {choices}, not {value!r:.60}.")
    source, *others = find_checkpoints(model) if isinstance(model, str | Path) else [model]
    if others:
        raise InterpError(
            f"{model} stands for {1 + len(others)} checkpoints. Load one, such as {others[-1]}."
        )
    from interp.model.checkpoint import Checkpoint
    from interp.model.engine.hooked import HookedEngine

    checkpoint = Checkpoint(
        source, revision, tokenizer, chat, trust_remote_code, chat_template_args
    )
    return Model(HookedEngine(checkpoint, device, dtype, device_map))
