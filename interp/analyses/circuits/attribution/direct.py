"""Direct logit attribution: what each head and MLP adds to the logit of a written value.

Every norm is held at the scale that it had, which makes the logit a sum over what was written to
the residual stream.
"""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from interp.analyses.circuits.edges import operand_spans, predicting, value_span
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.analyses.signals.layout import Tensor, residual_site
from interp.charts.sampling import read_sampled
from interp.errors import InterpWarning
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.sentences import Span
from interp.stats.intervals import NATS, mean_interval
from interp.stats.responses import require, with_response
from interp.stats.result import ESTIMATE, result
from interp.stats.tables import Row, Tables, columns

PARTS = {"attention": "heads", "mlp": "MLPs", "other": "all else"}
TARGETS = ("logit", "margin")
_KINDS = ("attn.hook_z", "hook_attn_out", "hook_mlp_out")
_VALUES = 16
_TABLE = columns(
    step=int,
    start=int,
    role=str,
    target=str,
    layer=int,
    heads=["float32"],
    attention="float32",
    mlp="float32",
    other="float32",
)


def measure(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    for site, reason in model.lost_sites.items():
        if site.endswith(_KINDS):
            # The rest of the attribution needs none of these sites, so the run goes on.
            message = f"Direct logit attribution is left out, as it needs {site}: {reason}."
            warnings.warn(message, InterpWarning, stacklevel=2)
            return
    for trace in filter(model.fits, traces):
        values = list(_values(trace))
        for piece in (values[n : n + _VALUES] for n in range(0, len(values), _VALUES)):
            groups = [predicting(trace, span) for _, _, span in piece]
            by_token = logit_parts(model, trace, [p for group in groups for p in group])
            starts = np.cumsum([0, *map(len, groups)])[:-1]
            sums = np.add.reduceat(by_token.cpu().numpy(), starts, axis=1)
            rows = [
                {"problem_id": trace.problem.id, "step": step, "start": span[0], "role": role}
                | {"target": target, "layer": layer, "heads": parts[:-2]}
                | {"attention": parts[:-2].sum(), "mlp": parts[-2], "other": parts[-1]}
                for target, by_value in zip(TARGETS, sums, strict=True)
                for (step, role, span), by_layer in zip(piece, by_value, strict=True)
                if np.isfinite(by_layer).all()
                for layer, parts in enumerate(by_layer, -1)
            ]
            yield "logit_attribution", rows


def _values(trace: Trace) -> Iterator[tuple[int | None, str, Span]]:
    """Each written value's step, role and span."""
    problem = trace.problem
    for step in trace.steps:
        value = value_span(step)
        yield from ((step.number, "operand", span) for span in operand_spans(step) if span != value)
        if value and problem.steps:
            true = problem.steps[step.number - 1]
            copies = [problem.values[name] for name in true.reads] in ([], [true.value])
            yield step.number, "copied" if copies else "computed", value
        elif value:
            yield step.number, "number", value
    if answer := trace.reading.answer:
        yield None, "answer", (answer.start, answer.end)


def logit_parts(
    model: Model, trace: Trace, positions: Sequence[int]
) -> Float[Tensor, "target pos layer part"]:
    """For the token after each position: its logit, and its margin over the best other token.

    The parts are each head, the MLP, and all else. The layers are the embedding, each block, and
    last the output's own bias and soft cap. Together they sum to the model's value.
    """
    import torch

    known = set(model.sites)
    streams = [residual_site(layer) for layer in range(-1, model.layers)]
    sites = [f"blocks.{layer}.{kind}" for layer in range(model.layers) for kind in _KINDS]
    read = model.read(trace, streams + [s for s in sites if s in known], at(positions=positions))
    logits = model.unembed(read[streams[-1]])
    written = torch.tensor([trace.ids[p + 1] for p in positions], device=logits.device)[:, None]
    tokens = torch.cat([written, logits.scatter(1, written, -torch.inf).argmax(1, True)], 1)
    directions = _directions(model.bridge, read[streams[-1]], tokens.T)

    def along(vectors: Float[Tensor, "pos d_model"]) -> Float[Tensor, "token pos"]:
        return (directions * vectors.to(directions)).sum(-1)

    parts = directions.new_zeros(2, len(positions), model.layers + 2, model.heads + 2)
    for layer in range(model.layers):
        z, attention, mlp = (read.get(f"blocks.{layer}.{kind}") for kind in _KINDS)
        if z is not None and attention is not None:
            projection = model.bridge.blocks[layer].attn.o.original_component
            parts[:, :, layer + 1, :-2] = _by_head(projection, z, attention, directions)
        if mlp is not None:
            parts[:, :, layer + 1, -2] = along(mlp)
    levels = [*(along(read[site]) for site in streams), logits.gather(1, tokens).T.to(parts)]
    added = torch.stack(levels, -1).diff(prepend=torch.zeros_like(parts[:, :, :1, 0]))
    parts[..., -1] = added - parts.sum(-1)
    return torch.stack([parts[0], parts[0] - parts[1]])


def _directions(
    bridge: Any, final: Float[Tensor, "pos d_model"], tokens: Int[Tensor, "token pos"]
) -> Float[Tensor, "token pos d_model"]:
    """Each token's row of the unembedding, taken back through the final norm at a fixed scale."""
    import torch

    def norm(vectors: Tensor) -> Tensor:
        return bridge.ln_final.original_component(vectors.to(final)).float()

    # The norm's bias, its weights and whether it centers are measured, so any kind of norm works.
    signs = 1 - 2 * (torch.arange(final.shape[1], device=final.device) % 2)
    bias, signed, flat = norm(64 * torch.stack([0 * signs, signs, signs.abs()]))
    weights = (signed - bias) * signs
    centers = bool((flat - bias).norm() < (signed - bias).norm() / 2)
    stream = final.float()
    shaped = weights * (stream - centers * stream.mean(-1, keepdim=True))
    scale = ((norm(final) - bias) * shaped).sum(-1, True) / shaped.square().sum(-1, True)
    unembedding = bridge.original_model.get_output_embeddings().weight
    rows = unembedding[tokens.to(unembedding.device)].to(stream) * weights * scale
    return rows - centers * rows.mean(-1, keepdim=True)


def _by_head(
    projection: Any,
    z: Float[Tensor, "pos head d_head"],
    added: Float[Tensor, "pos d_model"],
    directions: Float[Tensor, "token pos d_model"],
) -> Float[Tensor, "token pos head"]:
    import torch

    with torch.enable_grad():
        inputs = z.expand(len(directions), *z.shape).clone().requires_grad_()
        projected = projection(inputs.flatten(2))
        # This is 1, unless a norm follows the attention, as in OLMo 2 and Gemma.
        gain = torch.where(projected == 0, 1, added.float() / projected.detach().float())
        (slope,) = torch.autograd.grad(projected, inputs, (directions.to(gain) * gain).to(z))
    return (slope.float() * z.float()).sum(-1)


@result(role=str, part=str, layer=int, **ESTIMATE)
def value_origins(tables: Tables) -> Iterator[Row]:
    """The mean part of a value's margin, by role and layer. A null layer is the sum of all."""
    require(tables, "logit_attribution")
    kept = ["start", "role", "layer", *PARTS]
    rows = read_sampled(tables, "logit_attribution", kept, target=["margin"])
    rows = with_response(rows, tables)
    totals = rows.groupby(["source_id", "problem_id", "start", "role"])[list(PARTS)].sum()
    # Before the first block and after the last there are no heads and no MLP.
    blocks = rows[rows["layer"].between(0, rows["layer"].max() - 1)]
    for part in PARTS:
        by_layer = rows if part == "other" else blocks
        for frame, keys in ((totals.reset_index(), ["role"]), (by_layer, ["role", "layer"])):
            means = mean_interval(frame, part, keys, "source_id", NATS)
            yield from means.assign(part=part).to_dict("records")


LOGIT_ATTRIBUTION = Work(
    "logit_attribution",
    measure,
    {"logit_attribution": _TABLE},
    lambda size: Cost(size.response / 3, 30 * size.steps * size.layers * (size.heads + 3)),
)
