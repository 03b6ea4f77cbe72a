"""The text model inside a checkpoint that also sees or hears."""

from typing import Any

import torch
import transformers

from interp.errors import InterpError
from interp.model.load_checks import sample_logits


def text_model(whole: Any) -> Any:
    """A language model made of `whole`'s decoder and output head, with the same weights.

    A text model is returned as it is. So is one that TransformerLens can hook only as a whole.
    """
    config, known = whole.config.get_text_config(), transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if config is whole.config or type(config) not in known:
        return whole
    from interp.model.engine.bridge import can_hook

    architecture = known[type(config)]
    if not can_hook(architecture.__name__):
        return whole
    text = decoder = whole.get_decoder()
    # Llama 4's decoder is a language model already.
    if not isinstance(decoder, architecture):
        with torch.device("meta"):
            text = architecture(config)
        setattr(text, text.base_model_prefix, decoder.base_model)
        head = whole.get_output_embeddings() or decoder.get_output_embeddings()
        text.set_output_embeddings(head)
    # The tokens that stand for images lie at the vocabulary's end.
    alone, expected = sample_logits(text, last=7), sample_logits(whole, last=7)
    if not torch.allclose(alone, expected, atol=1e-3, equal_nan=True):
        raise InterpError(
            f"The text model inside {type(whole).__name__} does not give the whole model's logits "
            "by itself, so it cannot be studied in its place."
        )
    return text
