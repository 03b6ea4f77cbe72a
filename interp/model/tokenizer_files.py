"""Finding a checkpoint's tokenizer, and the tokens with which its model ends a response."""

from pathlib import Path
from typing import Any

import transformers

from interp.errors import InterpError
from interp.model.checkpoint import Checkpoint
from interp.model.tokens import Tokenizer

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    config, tokenizer = checkpoint.saved_config, _find_tokenizer(checkpoint)
    ends = [tokenizer.eos_token_id, getattr(config, "eos_token_id", None)]
    ends.append(_generation_config(checkpoint).get("eos_token_id"))
    flat = [i for end in ends for i in (end if isinstance(end, list) else [end])]
    return Tokenizer(
        tokenizer,
        [i for i in flat if i is not None],
        checkpoint.chat,
        checkpoint.chat_template_args,
    )


def _generation_config(checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.in_memory:
        return checkpoint.source.generation_config.to_dict()
    saved = checkpoint.read_json("generation_config.json")
    return _generation_config(checkpoint.base) if checkpoint.base and not saved else saved


def _find_tokenizer(checkpoint: Checkpoint) -> Any:
    source = checkpoint.tokenizer_source
    if source is not None and not isinstance(source, str | Path):
        return source
    candidates = []
    if source:
        candidates = [Checkpoint(source, trust_remote_code=checkpoint.trust_remote_code)]
    elif not checkpoint.in_memory:
        candidates = [checkpoint]
        if checkpoint.folder and checkpoint.training_step is not None:
            candidates.append(Checkpoint(checkpoint.folder.resolve().parent))
        if checkpoint.base:
            candidates.append(checkpoint.base)
    elif checkpoint.saved_config.name_or_path:
        candidates = [Checkpoint(checkpoint.saved_config.name_or_path)]
    for candidate in candidates:
        if any(candidate.file(name) for name in _TOKENIZER_FILES):
            with candidate.explained():
                return transformers.AutoTokenizer.from_pretrained(
                    candidate.name, **candidate.hub_options
                )
    raise InterpError(
        f"Found no tokenizer for {source or checkpoint.name}. Name one with --tokenizer."
    )
