"""Tokenizers that split text as their tokenizer.json says, whatever their class does."""

import copy
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenizers
import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from interp.errors import notify
from interp.model.files import ModelFiles

# The parts of tokenizer.json that a tokenizer class of transformers replaces with its own.
_RULES = ("normalizer", "pre_tokenizer", "model", "post_processor", "decoder")
_SAMPLE_TEXT = "Steps:\n\n1. It's  12,345.67 (CamelCase/é)\n\n  2.\t3 × 1000 = -3000\n"


def read_tokenizer(files: ModelFiles) -> Any:
    """The tokenizer among a model's files, or None."""
    if not any(map(files.file, ("tokenizer.json", "tokenizer.model", "vocab.json"))):
        return None
    with files.explained():
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.name, **files.options)
        if tokenizer.is_fast and (file := files.file("tokenizer.json")):
            _restore_rules(tokenizer, file)
    return tokenizer


def _restore_rules(tokenizer: Any, file: Path) -> None:
    """Make a tokenizer split text as its file says. Tokens that were added to it stay."""
    if getattr(tokenizer, "fix_mistral_regex", False):  # Its config says that the file is wrong.
        return
    saved = tokenizers.Tokenizer.from_file(str(file))
    for name in _RULES:
        # A file with no post-processor leaves the special tokens to the class.
        if name != "post_processor" or saved.post_processor is not None:
            setattr(tokenizer.backend_tokenizer, name, getattr(saved, name))


def corrected_tokenizer(tokenizer: Any) -> Any:
    """A tokenizer object under the rules of its own file, unless the user has set others."""
    if not (tokenizer.is_fast and (file := _source_file(tokenizer.name_or_path))):
        return tokenizer
    rules = _rules(tokenizer.backend_tokenizer)
    if rules == _rules(tokenizers.Tokenizer.from_file(str(file))):
        return tokenizer
    if rules != _rules(type(tokenizer).from_pretrained(file.parent).backend_tokenizer):
        return tokenizer
    corrected = copy.deepcopy(tokenizer)
    _restore_rules(corrected, file)
    if corrected.encode(_SAMPLE_TEXT) != tokenizer.encode(_SAMPLE_TEXT):
        notify(
            f"{type(tokenizer).__name__} has replaced the rules in the tokenizer.json of "
            f"{tokenizer.name_or_path}. The model is given the file's tokens, which differ from "
            "those of your tokenizer object. If you trained with that object, save it with "
            "save_pretrained and give that folder as the tokenizer."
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
