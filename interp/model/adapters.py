"""PEFT adapters: putting a saved one on its base model, and merging one into plain weights."""

import re
import warnings
from typing import Any

import torch
from torch import nn

from interp.errors import InterpError, import_extra
from interp.model.load_checks import check_tensors, logits_agree, sample_logits

_BY_TOKEN = re.compile(
    r"\b(embed_tokens|embed_in|embed_out|wte|word_embeddings|lm_head)"
    r"(\.token_adapter)?(\.base_layer)?\.weight$"
)


def saved_vocabulary(name: str, revision: str | None) -> int | None:
    """How many tokens an adapter has embeddings for, if it was saved with any."""
    weights = import_extra("peft", "peft").load_peft_weights(name, "cpu", revision=revision)
    return next((len(weights[key]) for key in weights if _BY_TOKEN.search(key)), None)


def attach(base: Any, name: str, revision: str | None, vocabulary: int) -> Any:
    """The PEFT model of a saved adapter, all of whose tensors must find their place."""
    peft = import_extra("peft", "peft")
    if vocabulary != base.config.get_text_config().vocab_size:
        base.resize_token_embeddings(vocabulary, mean_resizing=False)
    # PEFT warns of missing tensors and of tied ones. Both are dealt with here.
    with warnings.catch_warnings(action="ignore"):
        adapted = peft.PeftModel.from_pretrained(base, name, revision=revision)
        if adapted.active_peft_config.is_prompt_learning:
            # It cannot be merged, and is refused for that reason.
            return adapted
        # Only this method says which tensors it used.
        report = adapted.load_adapter(name, "default", revision=revision)
    # PEFT saves a resized embedding that it trains twice, and reads the copy with the plain name.
    unused = [key for key in report.unexpected_keys if ".modules_to_save." not in key]
    check_tensors(f"The adapter {name}", report.missing_keys, unused)
    return adapted


@torch.no_grad()
def merged(adapted: Any, name: str) -> Any:
    """The plain model that gives `adapted`'s logits. No tensor that they share is written to."""
    settings = next(iter(adapted.peft_config.values()))
    kind = settings.peft_type.value.lower().replace("_", " ")
    refusal = f"The {kind} adapter of {name} cannot be merged into the weights, as hooks need"
    if settings.is_prompt_learning or not hasattr(adapted, "merge_and_unload"):
        raise InterpError(f"{refusal}.")
    expected = sample_logits(adapted)

    # A weight may be the user's own, or serve as both the embedding and the output head.
    for path, module in adapted.named_modules():
        if path.endswith(".base_layer"):
            for attribute, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, attribute, nn.Parameter(parameter.clone(), False))
    switched_off = all(
        module.disable_adapters for module in adapted.modules() if hasattr(module, "base_layer")
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            model = adapted.unload() if switched_off else adapted.merge_and_unload()
    except (NotImplementedError, ValueError, RuntimeError) as error:
        raise InterpError(f"{refusal}: {error}") from error
    if not logits_agree(sample_logits(model), expected, model.dtype):
        raise InterpError(f"{refusal}: the merged model gives other logits than PEFT does.")
    return model
