"""Fitting the tuned lens and the Jacobian lens on the model's own responses."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import kl_div

from interp.analyses.layout import layouts
from interp.analyses.measurement import Attempt, Settings
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.jacobian import jacobian_lens
from interp.model.engine.lenses import Lens
from interp.model.engine.observation import Observation

_TUNING_TOKENS = 6000
_RIDGES = (1e-3, 1e-2, 1e-1)
_STEPS, _BATCH, _HELD_OUT = 8, 96, 128
_JACOBIAN_TOKENS = 40


def fit_tuned(engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings) -> Lens | None:
    """An affine map per layer that lowers the KL divergence from the model's own next token.

    Gradient descent from the identity needs a great many tokens. So each map starts as a ridge
    regression onto the last layer, and descent only refines it. Held-out tokens pick among the
    identity, the regressions and the refined map.
    """
    collected = []
    for layout in layouts(engine, attempts):
        positions = range(layout.boundary(None), len(layout.tokens.ids))
        share = min(len(positions), max(1, _TUNING_TOKENS // len(attempts)))
        chosen = sorted(settings.rng(layout.attempt.id, "tuning").sample(positions, share))
        collected.append(engine.observe([Observation(layout.tokens.ids, chosen)])[0].residuals)
    if sum(residuals.shape[1] for residuals in collected) < 8:
        return None
    # Held-out tokens come from the last problems, which the maps never see.
    residuals = torch.cat(collected, dim=1)
    generator = torch.Generator().manual_seed(settings.seed)
    maps = [_tune(engine.anatomy, layer, residuals[-1], generator) for layer in residuals[:-1]]
    maps.append(_identity(residuals))
    stacked = torch.stack(maps)
    return Lens("tuned", range(-1, engine.anatomy.layers), stacked[..., :-1], stacked[..., -1])


def _identity(like: Tensor) -> Float[Tensor, "d_model d_model+1"]:
    return torch.eye(like.shape[-1], like.shape[-1] + 1, device=like.device)


def _tune(
    anatomy: Anatomy,
    source: Float[Tensor, "pos d_model"],
    final: Float[Tensor, "pos d_model"],
    generator: torch.Generator,
) -> Float[Tensor, "d_model d_model+1"]:
    """One layer's map, with its bias as the last column."""
    source, final = source.float(), final.float()
    inputs = torch.cat([source, torch.ones_like(source[:, :1])], dim=1)
    train = len(source) - len(source) // 8
    held_out = torch.linspace(train, len(source) - 1, min(_HELD_OUT, len(source) - train)).long()

    def log_probs(residuals: Tensor) -> Tensor:
        return anatomy.logits(anatomy.normalize(residuals)).log_softmax(-1)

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
    penalty = torch.eye(len(gram), device=gram.device) * gram.diagonal().median().clamp(min=1e-8)
    weights = [torch.linalg.solve(gram + ridge * penalty, cross).T for ridge in _RIDGES]
    return [torch.cat([w, (final.mean(0) - w @ source.mean(0))[:, None]], dim=1) for w in weights]


def fit_jacobian(
    engine: HookedEngine, attempts: Sequence[Attempt], settings: Settings
) -> Lens | None:
    """TransformerLens's Jacobian lens. Each text costs `d_model` backward passes."""
    texts = [attempt.trace.text for attempt in attempts]
    return jacobian_lens(engine.anatomy, texts, _JACOBIAN_TOKENS)
