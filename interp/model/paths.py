"""Path patching, as in Wang et al. (arXiv 2211.00593), made of readings and hooks."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

from interp.errors import InterpError
from interp.model.hooks import Hook
from interp.model.interventions import patch
from interp.model.places import Place
from interp.model.taps import layer_of
from interp.model.trace import Trace

#: `(layer, head)`, or `(layer, "mlp")`.
Sender = tuple[int, int | str]


class Path(NamedTuple):
    trace: Trace
    donor: Trace
    sender: Sender
    where: Place


def path_hooks(
    model: Any, paths: Sequence[Path], receivers: Sequence[tuple[int, int]], into: str
) -> list[list[Hook]]:
    """For each path, a hook that gives the receivers what reaches them along it alone."""
    if into not in ("q", "k", "v"):
        raise InterpError(f"A path goes into 'q', 'k' or 'v', not {into!r:.60}.")
    if not receivers or not all(_is_head(model, head) for head in receivers):
        raise InterpError(f"`receivers` is a list of the model's heads, not {receivers!r:.60}.")
    inputs = [f"blocks.{layer}.attn.hook_{into}" for layer, _ in receivers]
    last = max(layer for layer, _ in receivers)
    senders = [_site(model, path.sender, last) for path in paths]
    held = [f"blocks.{layer}.attn.hook_z" for layer in model.attention_layers if layer < last]

    traces, places = [path.trace for path in paths], [path.where for path in paths]
    sites = list(dict.fromkeys([*held, *senders]))
    clean = _read_once(model, traces, sites, places)
    donated = _read_once(model, [path.donor for path in paths], sites, places)
    hooks = []
    for path, site, ours, theirs in zip(paths, senders, clean, donated, strict=True):
        layer, head = path.sender
        later = [z for z in held if layer_of(z) > layer]
        hooks.append(
            [patch(site, theirs, path.where, None if isinstance(head, str) else [(layer, head)])]
        )
        hooks[-1] += [patch(later, ours, path.where)] if later else []
    patches = []
    for reached, place in zip(model.read(traces, inputs, places, hooks), places, strict=True):
        # Several heads can share one head of keys and values.
        heads = [
            (layer, head * reached[site].shape[1] // model.heads)
            for (layer, head), site in zip(receivers, inputs, strict=True)
        ]
        patches.append([patch(inputs, reached, place, heads)])
    return patches


def _is_head(model: Any, head: Any) -> bool:
    pair = isinstance(head, list | tuple) and [isinstance(n, Integral) for n in head] == [True] * 2
    return pair and head[0] in model.attention_layers and 0 <= head[1] < model.heads


def _site(model: Any, sender: Any, last: int) -> str:
    is_mlp = isinstance(sender, list | tuple) and tuple(sender[1:]) == ("mlp",)
    if not (is_mlp or _is_head(model, sender)) or sender[0] not in range(last):
        raise InterpError(
            f"A sender is (layer, head) or (layer, 'mlp'), before the last receiver's layer "
            f"{last}, not {sender!r:.60}."
        )
    return f"blocks.{sender[0]}.{'hook_mlp_out' if is_mlp else 'attn.hook_z'}"


def _read_once(
    model: Any, traces: Sequence[Trace], sites: Sequence[str], places: Sequence[Place]
) -> list[dict[str, Any]]:
    """A sweep repeats each trace for every sender."""
    keys = [(id(trace), place) for trace, place in zip(traces, places, strict=True)]
    distinct = dict(zip(keys, traces, strict=True))
    read = model.read(distinct.values(), sites, [place for _, place in distinct])
    by_key = dict(zip(distinct, read, strict=True))
    return [by_key[key] for key in keys]
