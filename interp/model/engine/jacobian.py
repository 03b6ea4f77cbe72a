"""TransformerLens's Jacobian lens, as one of our lenses."""

from collections.abc import Sequence

import torch
from transformer_lens.tools.analysis import JacobianLens

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.lenses import Lens

# The first positions act as attention sinks, and their Jacobians are unlike the others'.
_SKIPPED = 4


def jacobian_lens(anatomy: Anatomy, texts: Sequence[str], tokens: int) -> Lens | None:
    """Fit on the first `tokens` tokens of each text. None if no text is long enough."""
    bridge = anatomy.bridge
    usable = [text for text in texts if bridge.to_tokens(text).shape[1] > _SKIPPED + 1]
    if not usable:
        return None
    fitted = JacobianLens.fit(
        bridge,
        usable,
        corpus="the model's own responses",
        max_seq_len=tokens,
        skip_first_positions=_SKIPPED,
        show_progress=False,
    )
    maps = [fitted.jacobians[layer] for layer in fitted.source_layers]
    weight = torch.stack([*maps, torch.eye(fitted.d_model)])
    return Lens("jacobian", range(anatomy.layers), weight, torch.zeros(weight.shape[:2]))
