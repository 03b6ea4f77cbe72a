"""Ready-made hooks: `hide`, `focus`, `point`, `silence` and `patch`."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from interp.errors import InterpError
from interp.model.hooks import Hook, HookInfo, ReadyHook, site_list
from interp.model.places import ALL_STEPS, Place, at
from interp.model.taps import on_keys
from interp.model.trace import Trace

if TYPE_CHECKING:
    from jaxtyping import Float
    from torch import Tensor

#: A layer, and a head in it.
Head = tuple[int, int]
Keys = Place | Callable[[Trace], Any]


def hide(heads: Iterable[Head], keys: Keys, where: Place = ALL_STEPS) -> Hook:
    """At `where`, these (layer, head) pairs cannot attend to `keys`.

    `keys` is a place, or a function that gets the trace up to each position of `where`. It returns
    a place, positions, a list of either, or None to leave that position alone. A head that has no
    key left attends to its own position.

    >>> hide([(20, 6), (20, 8)], at(step=3, part="instruction"), at(step=3))
    Hook(['blocks.20.attn.hook_attn_scores'], hide, at(step=3))
    """
    return _on_scores("hide", heads, keys, where, partial(_ceiling, False), _capped)


def focus(heads: Iterable[Head], keys: Keys, where: Place = ALL_STEPS) -> Hook:
    """At `where`, these heads see only `keys`, the first token and the line being written.

    The arguments are those of `hide`.
    """
    return _on_scores("focus", heads, keys, where, partial(_ceiling, True), _capped)


def point(heads: Iterable[Head], keys: Keys, where: Place = ALL_STEPS, bias: float = 5.0) -> Hook:
    """At `where`, these heads' attention scores for `keys` are raised by `bias`.

    That multiplies the odds of attending there by e to the `bias`, and hides nothing. The other
    arguments are those of `hide`.
    """
    if not (isinstance(bias, Real) and math.isfinite(bias)):
        raise InterpError(f"`bias` is a finite number, not {bias!r:.60}.")
    return _on_scores("point", heads, keys, where, partial(_raised, bias), operator.add)


def silence(heads: Iterable[Head], where: Place = ALL_STEPS) -> Hook:
    """At `where`, the output of these (layer, head) pairs is zero."""
    by_layer = _by_layer(heads)

    def silence(z: Float[Tensor, "pos head d_head"], info: HookInfo) -> None:
        z[:, by_layer[info.layer]] = 0

    return ReadyHook([f"blocks.{n}.attn.hook_z" for n in by_layer], silence, where, by_layer)


def patch(
    site: str | Sequence[str],
    values: Tensor | Mapping[str, Tensor],
    where: Place = ALL_STEPS,
    heads: Iterable[Head] | None = None,
) -> Hook:
    """At `where`, the activation is replaced by `values`, as `Model.read` gave them.

    They have a row for each position of the place, in order, or no axis of positions, as a mean
    has none. While generating, any position past their last row is left alone. With `heads`, only
    those (layer, head) pairs are replaced.
    """
    sites, by_layer = site_list(site), {} if heads is None else _by_layer(heads)
    if by_layer:
        spelled = {(n, name.replace("*", str(n))) for n in by_layer for name in sites}
        served = sorted((n, name) for n, name in spelled if name.startswith(f"blocks.{n}."))
        if missing := set(by_layer) - {layer for layer, _ in served}:
            raise InterpError(f"A head is in layer {min(missing)}, but no site to patch is.")
        sites = [name for _, name in served]

    def patch(activation: Float[Tensor, "..."], info: HookInfo) -> None:
        given = _patch_values(values, activation, info.site)
        activation = activation.transpose(0, 1) if on_keys(info.site) else activation
        chosen = by_layer.get(info.layer)
        if chosen and (activation.ndim < 3 or max(chosen) >= activation.shape[1]):
            raise InterpError(f"The site {info.site} has no head {max(chosen)} to patch.")
        if given.ndim < activation.ndim:
            given = given.expand_as(activation)
        else:
            given = given[_patch_rows(where, len(given), info)]
        activation[: len(given), chosen or slice(None)] = given[:, chosen or slice(None)]

    return ReadyHook(sites, patch, where, by_layer)


def _patch_values(values: Any, activation: Tensor, site: str) -> Float[Tensor, "..."]:
    """The values for a site, with any positions first, and with as many keys as it has now."""
    import torch

    given = values.get(site) if isinstance(values, Mapping) else values
    if not isinstance(given, torch.Tensor):
        raise InterpError(f"To patch {site}, give a tensor or a dictionary that has one for it.")
    shape, fitted, row = list(given.shape), given.to(activation), activation.shape[1:]
    if on_keys(site) and given.ndim > 1:
        absent = -math.inf if site.endswith("scores") else 0.0
        fitted = torch.nn.functional.pad(fitted, (0, row[-1] - shape[-1]), value=absent)
        fitted, row = fitted.movedim(-2, 0), activation.shape[::2]
    if row not in (fitted.shape, fitted.shape[1:]):
        raise InterpError(
            f"Values of the shape {shape} do not fit {site}, where a position has {list(row)}."
        )
    return fitted


def _patch_rows(where: Place, count: int, info: HookInfo) -> list[int]:
    """Which of `count` rows go to the positions of this call."""
    positions = info._growth.known(where)
    if positions is None:
        if where.steps and list(where.steps) != sorted(set(where.steps)):
            raise InterpError(f"To patch while generating, list the steps of {where} in order.")
        return list(range(count)[info.rows])
    if len(positions) != count:
        raise InterpError(
            f"There are values for {count} positions, but {where} has {len(positions)} in the "
            f"trace of problem {info.problem.id}."
        )
    rows = {position: row for row, position in enumerate(positions)}
    return [rows[position] for position in info.positions]


def _on_scores(
    name: str,
    heads: Iterable[Head],
    keys: Keys,
    where: Place,
    make: Callable[[Keys, HookInfo, Tensor], Float[np.ndarray, "pos key"]],
    apply: Callable[[Tensor, Tensor], Tensor],
) -> Hook:
    """A hook that applies a mask, which it makes once for all the layers of a pass."""
    by_layer = _by_layer(heads)
    if not (isinstance(keys, Place) or callable(keys)):
        raise InterpError(
            f"`keys` is a place from interp.at or a function of the trace so far, not {keys!r:.60}."
        )

    def change(scores: Float[Tensor, "head pos key"], info: HookInfo) -> None:
        memo, call = info._growth.memo, (tuple(info.positions), scores.shape)
        if memo.get(change, (None,))[0] != call:
            memo[change] = call, scores.new_tensor(make(keys, info, scores))
        _, mask = memo.pop(change) if info.layer == max(by_layer) else memo[change]
        chosen = by_layer[info.layer]
        scores[chosen] = apply(scores[chosen], mask.to(scores.device))

    change.__name__ = name
    sites = [f"blocks.{layer}.attn.hook_attn_scores" for layer in by_layer]
    return ReadyHook(sites, change, where, by_layer, keys if isinstance(keys, Place) else None)


def _ceiling(
    keep: bool, keys: Keys, info: HookInfo, scores: Tensor
) -> Float[np.ndarray, "pos key"]:
    """The highest score that each query may give each key."""
    import torch

    ceiling = np.full(scores.shape[1:], math.inf)
    for row, position, named in _keys_by_query(keys, info):
        if keep:
            ceiling[row, 1 : _line_start(info._growth.up_to(position))] = -math.inf
        ceiling[row, named] = math.inf if keep else -math.inf
        # One finite score is left, or the softmax of a query that sees nothing would be NaN.
        ceiling[row, position] = max(ceiling[row, position], torch.finfo(scores.dtype).min)
    return ceiling


def _capped(scores: Tensor, ceiling: Tensor) -> Tensor:
    return scores.minimum(ceiling)


def _raised(
    bias: float, keys: Keys, info: HookInfo, scores: Tensor
) -> Float[np.ndarray, "pos key"]:
    raised = np.zeros(scores.shape[1:])
    for row, _, named in _keys_by_query(keys, info):
        raised[row, named] = bias
    return raised


def _keys_by_query(keys: Keys, info: HookInfo) -> Iterator[tuple[int, int, list[int]]]:
    """The row, position and keys of each query that is not to be left alone."""
    for row, position in enumerate(info.positions):
        if isinstance(keys, Place):
            named = info._growth.seen_from(position, keys)
        elif (named := info._growth.ask(partial(_named_positions, keys), position)) is None:
            continue
        yield row, position, [key for key in named if key <= position]


def _named_positions(keys: Callable[[Trace], Any], trace: Trace) -> list[int] | None:
    if (result := keys(trace)) is None:
        return None
    named: list[int] = []
    for item in result if isinstance(result, list | tuple) else [result]:
        if isinstance(item, Place):
            named += trace.positions(item)
        else:
            for group in at(positions=item).positions or ():
                named += [key + len(trace.ids) * (key < 0) for key in group]
    return [key for key in named if key >= 0]


def _line_start(trace: Trace) -> int:
    """The first position of the response's last line. The last token always counts as in it."""
    return min(trace.tokens.before(trace.text.rfind("\n") + 1) + 1, len(trace.ids) - 1)


def _by_layer(heads: Iterable[Head]) -> dict[int, list[int]]:
    by_layer = defaultdict(list)
    try:
        for layer, head in sorted({tuple(map(operator.index, pair)) for pair in heads}):
            by_layer[layer].append(head)
    except (TypeError, ValueError):
        by_layer.clear()
    if not by_layer:
        raise InterpError(
            f"`heads` is a list of (layer, head) pairs, as in [(20, 6)], not {heads!r:.60}."
        )
    return dict(by_layer)
