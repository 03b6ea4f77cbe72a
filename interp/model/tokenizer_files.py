"""Finding a checkpoint's tokenizer, and the tokens with which its model ends a response."""

import copy
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from interp.errors import InterpError, InterpWarning
from interp.model.checkpoint import Checkpoint
from interp.model.tokens import Tokenizer

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
# The parts of tokenizer.json that a tokenizer class of transformers replaces with its own.
_RULES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
_SAMPLE_TEXT = "Steps:\n\n1. It's  12,345.67 (CamelCase/é)\n\n  2.\t3 × 1000 = -3000\n"


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    config, tokenizer = checkpoint.saved_config, _find_tokenizer(checkpoint)
    ends = [getattr(s, "eos_token_id", None) for s in (tokenizer, config, config.get_text_config())]
    ends.append(_generation_config(checkpoint).get("eos_token_id"))
    flat = [token for end in ends for token in (end if isinstance(end, list) else [end])]
    end_ids = [token for token in flat if token is not None]
    return Tokenizer(tokenizer, end_ids, checkpoint.chat, checkpoint.chat_template_args)


def _generation_config(checkpoint: Checkpoint) -> dict[str, Any]:
    if checkpoint.in_memory:
        return checkpoint.source.generation_config.to_dict()
    saved = checkpoint.read_json("generation_config.json")
    return _generation_config(checkpoint.base) if checkpoint.base and not saved else saved


def _find_tokenizer(checkpoint: Checkpoint) -> Any:
    source = checkpoint.tokenizer_source
    if source is not None and not isinstance(source, str | Path):
        with checkpoint.explained():
            return _corrected(source) if source.is_fast else source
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
                tokenizer = transformers.AutoTokenizer.from_pretrained(
                    candidate.name, **candidate.hub_options
                )
                if tokenizer.is_fast and (file := candidate.file("tokenizer.json")):
                    _restore_rules(tokenizer, file)
            return tokenizer
    raise InterpError(
        f"Found no tokenizer for {source or checkpoint.name}. Name one with --tokenizer."
    )


def _restore_rules(tokenizer: Any, file: Path) -> None:
    """Make a tokenizer split text as its file says. Tokens that were added to it stay."""
    if getattr(tokenizer, "fix_mistral_regex", False):  # Its config says that the file is wrong.
        return
    saved = tokenizers.Tokenizer.from_file(str(file))
    for name in _RULES:
        # A file with no post-processor leaves the special tokens to the class.
        if name != "post_processor" or saved.post_processor is not None:
            setattr(tokenizer.backend_tokenizer, name, getattr(saved, name))


def _corrected(tokenizer: Any) -> Any:
    """A tokenizer object under the rules of its own file, unless the user has set others."""
    if (file := _source_file(tokenizer.name_or_path)) is None:
        return tokenizer
    rules = _rules(tokenizer.backend_tokenizer)
    if rules == _rules(tokenizers.Tokenizer.from_file(str(file))):
        return tokenizer
    if rules != _rules(type(tokenizer).from_pretrained(file.parent).backend_tokenizer):
        return tokenizer
    corrected = copy.deepcopy(tokenizer)
    _restore_rules(corrected, file)
    if corrected.encode(_SAMPLE_TEXT) != tokenizer.encode(_SAMPLE_TEXT):
        warnings.warn(
            f"{type(tokenizer).__name__} has replaced the rules in the tokenizer.json of "
            f"{tokenizer.name_or_path}. The model is given the file's tokens, which differ from "
            "those of your tokenizer object. If you trained with that object, save it with "
            "save_pretrained and give that folder as the tokenizer.",
            InterpWarning,
            stacklevel=2,
        )
    return corrected


def _source_file(name: str) -> Path | None:
    """The tokenizer.json in a folder, or the one that was downloaded for a hub name."""
    if name and (file := Path(name, "tokenizer.json")).is_file():
        return file
    with suppress(HFValidationError):
        if isinstance(cached := try_to_load_from_cache(name, "tokenizer.json"), str):
            return Path(cached)
    return None


def _rules(backend: Any) -> list[Any]:
    saved = json.loads(backend.to_str())
    return [saved[name] for name in _RULES]
