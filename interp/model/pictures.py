"""`Model.lens` and `Model.pattern`, the two classic pictures of a trace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.model.given import PlainText
from interp.model.hooks import check_sites
from interp.model.places import Place, at
from interp.model.taps import key_sites, residual_site
from interp.model.trace import Trace

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor

    from interp.charts.plotted import Plotted


def lens(model: Any, trace: Trace | str, where: Place | None = None, hooks: Any = None) -> Plotted:
    """The logit lens's choice for the next token, at every layer and each position of a place.

    `.data` has `layer` (-1 is the embedding), `position`, `token`, `top` and `probability`.
    With no place it covers a plain text whole, and otherwise the response.
    """
    anatomy, trace = model._local.anatomy, _one_trace(model, trace)
    import numpy as np
    import pandas as pd
    import torch

    from interp.charts.plotted import Plotted
    from interp.charts.tokens import draw_lens

    def top_tokens(residuals: Float[Tensor, "pos d_model"]) -> Float[Tensor, "pos 2"]:
        """Each position's highest probability and its token, from a few positions at a time."""
        tiles = anatomy.normalize(residuals).split(anatomy.rows_per_readout)
        tops = (anatomy.logits(tile).softmax(-1).max(-1) for tile in tiles)
        return torch.cat([torch.stack([top.values, top.indices.float()], -1) for top in tops]).cpu()

    layers, positions = range(-1, anatomy.layers), _positions(trace, where)
    inspection, (places,) = model._inspect(trace, hooks, at(positions=positions))
    (by_site,) = inspection.read([residual_site(layer) for layer in layers], places, top_tokens)
    probabilities, tops = torch.cat(list(by_site.values())).T.numpy()
    cells = {
        "layer": np.repeat(layers, len(positions)),
        "position": positions * len(layers),
        "token": _spelled(model, [trace.ids[position] for position in positions]) * len(layers),
        "top": _spelled(model, np.where(np.isnan(probabilities), -1, tops).astype(int).tolist()),
        "probability": probabilities.astype(float),
    }
    title = "Logit lens: each layer's choice for the next token"
    return Plotted(pd.DataFrame(cells), title, partial(draw_lens, parts=_query_parts(trace)))


def pattern(
    model: Any,
    trace: Trace | str,
    layer: int,
    head: int,
    where: Place | None = None,
    hooks: Any = None,
    *,
    keys: Place | None = None,
) -> Plotted:
    """One head's attention from the positions of a place, as for `lens`, to `keys` or to all.

    `.data` has `query`, `key`, `query_token`, `key_token` and `weight`, for no later key.
    """
    site, trace = _pattern_site(model, layer, head), _one_trace(model, trace)
    import numpy as np
    import pandas as pd

    from interp.charts.plotted import Plotted
    from interp.charts.tokens import draw_pattern

    queries = np.array(_positions(trace, where))
    columns = np.array(range(len(trace.ids)) if keys is None else _positions(trace, keys))
    rows, attended = np.nonzero(columns <= queries[:, None])
    if not len(rows):
        raise InterpError("Every key comes after every query, so there is no attention to show.")
    inspection, (places,) = model._inspect(trace, hooks, at(positions=queries))
    (by_site,) = inspection.read([site], places, lambda heads: heads[[int(head)]].float().cpu())
    cells = pd.DataFrame({"query": queries[rows], "key": columns[attended]})
    tokens = np.array(_spelled(model, trace.ids), object)
    cells["query_token"], cells["key_token"] = tokens[cells["query"]], tokens[cells["key"]]
    cells["weight"] = by_site[site][0].numpy()[rows, cells["key"]].astype(float)
    draw = partial(draw_pattern, query_parts=_query_parts(trace), key_parts=_key_parts(trace))
    return Plotted(cells, f"Attention of head {head} in layer {layer}", draw)


def _one_trace(model: Any, given: object) -> Trace:
    if not isinstance(given, Trace | str):
        raise InterpError(f"A picture is of one interp.Trace or text, not {given!r:.60}.")
    return model.trace(given) if isinstance(given, str) else given


def _pattern_site(model: Any, layer: int, head: int) -> str:
    asked = {"layer": (layer, model.attention_layers), "head": (head, range(model.heads))}
    for name, (number, existing) in asked.items():
        if not isinstance(number, Integral) or number not in existing:
            raise InterpError(
                f"This model has no attention {name} {number!r:.60}. "
                f"Its attention {name}s are: {', '.join(map(str, existing)) or 'none'}."
            )
    return check_sites(key_sites(int(layer))[1], model.sites, model.lost_sites)[0]


def _positions(trace: Trace, where: Place | None) -> list[int]:
    """Each of a place's positions once, in order: by default a plain text whole, or a response."""
    if where is None and isinstance(trace.problem, PlainText):
        return list(range(len(trace.ids)))
    where = at(part="response") if where is None else where
    if not (positions := sorted(set(trace.positions(where)))):
        steps = ", ".join(str(step.number) for step in trace.steps) or "none"
        raise InterpError(f"This trace has nothing at {where}. The steps that it has: {steps}.")
    return positions


def _query_parts(trace: Trace) -> dict[int, str]:
    """The step, or the answer, that each position predicts."""
    places = {f"step {step.number}": at(step.number) for step in trace.steps}
    places["answer"] = at(part="answer")
    return {position: name for name, place in places.items() for position in trace.positions(place)}


def _key_parts(trace: Trace) -> dict[int, str]:
    """The step, answer or instruction that each token is in, and before them all the prompt."""
    parts = {position + 1: part for position, part in _query_parts(trace).items()}
    for number in trace._instruction_spans:
        parts |= dict.fromkeys(trace.positions(at(number, "instruction")), f"instruction {number}")
    first = min(*parts, trace.tokens.before(0) + 1) if parts else 0
    return parts | dict.fromkeys(range(first), "prompt")


def _spelled(model: Any, ids: Sequence[int]) -> list[str]:
    """Each token as it reads within a text. The id -1 stands for none, as after an overflow."""
    texts = {token: model.decode([token], after="a") for token in set(ids) - {-1}}
    return [texts.get(token, "") for token in ids]
