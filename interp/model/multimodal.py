"""The text model inside a checkpoint that also sees or hears."""

from typing import Any

import torch
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from interp.errors import InterpError


@torch.no_grad()
def text_model(whole: Any) -> Any:
    """A language model made of `whole`'s decoder and output head, with the same weights.

    A text model is returned as it is. So is one that TransformerLens can hook only as a whole.
    """
    config = whole.config.get_text_config()
    if config is whole.config or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return whole
    from interp.model.engine.bridge import can_hook

    architecture = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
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
    ids = torch.arange(2, 8, device=text.get_input_embeddings().weight.device)[None]
    found, expected = (model.eval()(input_ids=ids).logits.float() for model in (text, whole))
    if not torch.allclose(found.to(expected.device), expected, atol=1e-3, equal_nan=True):
        raise InterpError(
            f"The text model inside {type(whole).__name__} does not give the whole model's logits "
            "by itself, so it cannot be studied in its place."
        )
    return text
