"""The two classic pictures of a trace: the logit lens, and one head's attention."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from interp.charts.plotted import Plotted
from interp.charts.tokens import draw_lens, draw_pattern
from interp.errors import InterpError
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.inspection import Inspection
from interp.model.given import PlainText
from interp.model.hooks import check_sites
from interp.model.places import Place, at
from interp.model.taps import key_sites, residual_site
from interp.model.trace import Trace


def lens(inspection: Inspection, where: Place | None) -> Plotted:
    engine, (trace,) = inspection.engine, inspection.traces
    anatomy, positions = engine.anatomy, _positions(trace, where)

    def top_tokens(residuals: Float[Tensor, "pos d_model"]) -> Float[Tensor, "pos 2"]:
        """Each position's highest probability and its token, from a few positions at a time."""
        tiles = anatomy.normalize(residuals).split(anatomy.rows_per_readout)
        tops = (anatomy.logits(tile).softmax(-1).max(-1) for tile in tiles)
        return torch.cat([torch.stack([top.values, top.indices.float()], -1) for top in tops]).cpu()

    layers = range(-1, anatomy.layers)
    sites = [residual_site(layer) for layer in layers]
    (by_site,) = inspection.read(sites, [at(positions=positions)], top_tokens)
    probabilities, tops = torch.cat(list(by_site.values())).T.numpy()
    cells = {
        "layer": np.repeat(layers, len(positions)),
        "position": positions * len(layers),
        "token": _spelled(engine, [trace.ids[position] for position in positions]) * len(layers),
        "top": _spelled(engine, np.where(np.isnan(probabilities), -1, tops).astype(int).tolist()),
        "probability": probabilities.astype(float),
    }
    title = "Logit lens: each layer's choice for the next token"
    return Plotted(pd.DataFrame(cells), title, partial(draw_lens, parts=_parts(trace)))


def pattern(
    inspection: Inspection, layer: int, head: int, where: Place | None, keys: Place | None
) -> Plotted:
    engine, (trace,) = inspection.engine, inspection.traces
    queries, site = _positions(trace, where), _pattern_site(engine, layer, head)
    columns = np.array(_positions(trace, keys) if keys else range(len(trace.ids)))
    (by_site,) = inspection.read(
        [site], [at(positions=queries)], lambda heads: heads[[int(head)]].float().cpu()
    )
    rows, attended = np.nonzero(columns <= np.array(queries)[:, None])
    if not len(rows):
        raise InterpError("Every key comes after every query, so there is no attention to show.")
    cells = pd.DataFrame({"query": np.array(queries)[rows], "key": columns[attended]})
    tokens = np.array(_spelled(engine, trace.ids), object)
    cells["query_token"], cells["key_token"] = tokens[cells["query"]], tokens[cells["key"]]
    cells["weight"] = by_site[site][0].numpy()[rows, cells["key"]].astype(float)
    query_parts = _parts(trace)
    # A query belongs to the step that it predicts, and a key to the one that its token is in.
    key_parts = {position + 1: part for position, part in query_parts.items()}
    for number in trace._instruction_spans:
        line = trace.positions(at(number, "instruction"))
        key_parts |= dict.fromkeys(line, f"instruction {number}")
    if key_parts:
        before = range(min(*key_parts, trace.tokens.before(0) + 1))
        key_parts |= dict.fromkeys(before, "prompt")
    draw = partial(draw_pattern, query_parts=query_parts, key_parts=key_parts)
    return Plotted(cells, f"Attention of head {head} in layer {layer}", draw)


def _pattern_site(engine: HookedEngine, layer: int, head: int) -> str:
    anatomy = engine.anatomy
    asked = {"layer": (layer, anatomy.attention_layers), "head": (head, range(anatomy.heads))}
    for name, (number, existing) in asked.items():
        if not isinstance(number, Integral) or number not in existing:
            raise InterpError(
                f"This model has no attention {name} {number!r:.60}. "
                f"Its attention {name}s are: {', '.join(map(str, existing)) or 'none'}."
            )
    return check_sites(key_sites(int(layer))[1], engine.sites.names, anatomy.outline.lost_sites)[0]


def _positions(trace: Trace, where: Place | None) -> list[int]:
    """Each of a place's positions once, in order: by default a plain text whole, or a response."""
    if where is None and isinstance(trace.problem, PlainText):
        return list(range(len(trace.ids)))
    if not (positions := sorted(set(trace.positions(where or at(part="response"))))):
        steps = ", ".join(str(step.number) for step in trace.steps) or "none"
        raise InterpError(f"This trace has nothing at {where}. The steps that it has: {steps}.")
    return positions


def _parts(trace: Trace) -> dict[int, str]:
    """The step, or the answer, that each position predicts."""
    places = {f"step {step.number}": at(step.number) for step in trace.steps}
    places["answer"] = at(part="answer")
    return {position: name for name, place in places.items() for position in trace.positions(place)}


def _spelled(engine: HookedEngine, ids: Sequence[int]) -> list[str]:
    """Each token as it reads within a text. The id -1 stands for none, as after an overflow."""
    texts = {token: engine.tokenizer.decode([0, token], 1) for token in set(ids) - {-1}}
    return [texts.get(token, "") for token in ids]
