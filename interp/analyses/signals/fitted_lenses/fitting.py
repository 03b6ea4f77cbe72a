"""The maps of a tuned or Jacobian lens, and how they are fitted on the model's own responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from einops import einsum
from jaxtyping import Float
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import kl_div

from interp.analyses.framework.work import Settings
from interp.analyses.signals.layout import residuals
from interp.errors import InterpError
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace

_TUNING_TOKENS = 6000
_RIDGES = (1e-3, 1e-2, 1e-1)
_STEPS, _BATCH, _HELD_OUT = 8, 96, 128
_JACOBIAN_TOKENS = 40
# The first positions act as attention sinks, and their Jacobians are unlike the others'.
_SKIPPED = 4


@dataclass(frozen=True)
class Maps:
    """`residual @ weight.T + bias` at each of `layers`, before the model's own output head."""

    name: str
    layers: Sequence[int]
    weight: Float[Tensor, "layer d_model d_model"]
    bias: Float[Tensor, "layer d_model"]

    def translate(
        self, residuals: Float[Tensor, "layer pos d_model"]
    ) -> Float[Tensor, "layer pos d_model"]:
        weight, bias = (tensor.to(residuals.device) for tensor in (self.weight, self.bias))
        mapped = einsum(residuals.to(weight), weight, "layer pos i, layer o i -> layer pos o")
        return mapped + bias[:, None]

    def to_bytes(self, identity: str) -> bytes:
        """The lens as a safetensors file that records which weights it belongs to."""
        tensors = {"layers": torch.tensor(self.layers), "weight": self.weight, "bias": self.bias}
        metadata = {"lens": self.name, "model_identity": identity}
        return save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)


def load_maps(path: Path, identity: str) -> Maps:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("model_identity") != identity:
                raise InterpError(f"The lens {path} was fitted to other weights than this model's.")
            layers, weight, bias = (file.get_tensor(name) for name in ("layers", "weight", "bias"))
    except (OSError, SafetensorError) as error:
        raise InterpError(f"Cannot read the lens {path}: {error}") from error
    return Maps(metadata["lens"], layers.tolist(), weight, bias)


def fit_tuned(model: Model, traces: Sequence[Trace], settings: Settings) -> Maps | None:
    """An affine map per layer that lowers the KL divergence from the model's own next token.

    Gradient descent from the identity needs a great many tokens. So each map starts as a ridge
    regression onto the last layer, and descent only refines it. Held-out tokens pick among the
    identity, the regressions and the refined map.
    """
    places, layers = [], range(-1, model.layers)
    for trace in traces:
        positions = trace.positions(at(part="response"))
        share = min(len(positions), max(1, _TUNING_TOKENS // len(traces)))
        chosen = settings.rng(trace.problem.id, "tuning").sample(positions, share)
        places.append(at(positions=sorted(chosen)))
    # Held-out tokens come from the last problems, which the maps never see.
    states = torch.cat(residuals(model, traces, places, layers), dim=1)
    if states.shape[1] < 8:
        return None
    generator = torch.Generator().manual_seed(settings.seed)
    maps = [_tune(model, layer, states[-1], generator) for layer in states[:-1]]
    stacked = torch.stack([*maps, _identity(states)])
    return Maps("tuned", layers, stacked[..., :-1], stacked[..., -1])


def _identity(like: Tensor) -> Float[Tensor, "d_model d_model+1"]:
    return torch.eye(like.shape[-1], like.shape[-1] + 1, device=like.device)


def _tune(
    model: Model,
    source: Float[Tensor, "pos d_model"],
    final: Float[Tensor, "pos d_model"],
    generator: torch.Generator,
) -> Float[Tensor, "d_model d_model+1"]:
    """One layer's map, with its bias as the last column."""
    source, final = source.float(), final.float()
    inputs = torch.cat([source, torch.ones_like(source[:, :1])], dim=1)
    train = len(source) - len(source) // 8
    held_out = torch.linspace(train, len(source) - 1, min(_HELD_OUT, len(source) - train)).long()

    def log_probs(states: Tensor) -> Tensor:
        return model.unembed(states).log_softmax(-1)

    def divergence(affine: Tensor, rows: Tensor, truth: Tensor) -> Tensor:
        return kl_div(
            log_probs(inputs[rows] @ affine.T), truth, reduction="batchmean", log_target=True
        )

    with torch.no_grad():
        truth = log_probs(final[held_out])
        candidates = [_identity(source), *_regressions(source[:train], final[:train])]
        losses = [divergence(affine, held_out, truth).item() for affine in candidates]
    best = candidates[losses.index(min(losses))]

    refined = best.clone().requires_grad_()
    # Adam moves every entry by about its rate, so the rate is set by the change in the output.
    rate = 0.01 * (inputs @ best.T).abs().mean() / inputs.abs().sum(1).mean()
    optimizer = torch.optim.Adam([refined], lr=rate.item())
    for _ in range(_STEPS):
        rows = torch.randint(train, (_BATCH,), generator=generator)
        with torch.no_grad():
            wanted = log_probs(final[rows])
        optimizer.zero_grad()
        with torch.enable_grad():
            divergence(refined, rows, wanted).backward()
        optimizer.step()
    with torch.no_grad():
        return refined.detach() if divergence(refined, held_out, truth) < min(losses) else best


def _regressions(
    source: Float[Tensor, "pos d_model"], final: Float[Tensor, "pos d_model"]
) -> list[Float[Tensor, "d_model d_model+1"]]:
    centred = source - source.mean(0)
    gram, cross = centred.T @ centred, centred.T @ (final - final.mean(0))
    # The typical variance, among the directions that have any.
    variances = gram.diagonal()[gram.diagonal() > 1e-6 * gram.diagonal().max()]
    penalty = torch.eye(len(gram), device=gram.device) * (
        variances.median() if len(variances) else 1
    )
    weights = [torch.linalg.solve(gram + ridge * penalty, cross).T for ridge in _RIDGES]
    return [torch.cat([w, (final.mean(0) - w @ source.mean(0))[:, None]], dim=1) for w in weights]


def fit_jacobian(model: Model, traces: Sequence[Trace], settings: Settings) -> Maps | None:
    """TransformerLens's Jacobian lens. Each text costs `d_model` backward passes."""
    from transformer_lens.tools.analysis import JacobianLens

    bridge = model.bridge
    texts = [trace.text for trace in traces if bridge.to_tokens(trace.text).shape[1] > _SKIPPED + 1]
    if not texts:
        return None
    fitted = JacobianLens.fit(
        bridge,
        texts,
        corpus="the model's own responses",
        max_seq_len=_JACOBIAN_TOKENS,
        skip_first_positions=_SKIPPED,
        show_progress=False,
    )
    maps = [fitted.jacobians[layer] for layer in fitted.source_layers]
    weight = torch.stack([*maps, torch.eye(fitted.d_model)])
    return Maps("jacobian", range(model.layers), weight, torch.zeros(weight.shape[:2]))
