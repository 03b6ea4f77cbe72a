"""A function that changes an activation at a place, and how one is handed to an engine."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.model.growth import Growth
from interp.model.places import ALL_STEPS, Place
from interp.model.taps import Tap, layer_of, on_keys
from interp.model.trace import Trace, checked_place


@dataclass(frozen=True)
class HookInfo:
    """What a hook's function is told about a call, if it has a second parameter."""

    site: str
    layer: int
    #: The trace's index among those given to `generate`, `read` or `score`, and its problem.
    index: int
    problem: Problem
    #: The position in the trace of each row of the activation, and the token there.
    positions: list[int]
    ids: list[int]
    #: Which of the place's positions these are, counted in ascending order from its first.
    rows: slice
    _growth: Growth = field(repr=False)


@dataclass(frozen=True, eq=False)
class Hook:
    """Apply `function` to the activation at `site`, at the positions of `where` alone.

    `site` is a TransformerLens name such as "blocks.20.hook_mlp_out", or a list of them, and
    `blocks.*.` stands for every layer. The function gets one trace's activation as `[pos, ...]`, or
    as `[head, pos, key]` for attention scores and patterns, where `key` runs over the trace's own
    positions. It returns a tensor of the same shape, or changes its argument and returns nothing.

    A place's positions can come in several calls, and while generating they include guessed tokens
    that are then thrown away. So treat each position by itself, and keep no count. A function with
    a second parameter is told the `site`, `layer`, trace `index`, `problem`, `positions`, their
    token `ids`, and which `rows` of the place these are.

    A third parameter is a function from any of those positions to the `Trace` up to it. While such
    a hook is on, no tokens are guessed, so it sees nothing but what the model has written.

    >>> from interp import at
    >>> def silence(z):
    ...     z[:, 3] = 0
    ...     return z
    >>> Hook("blocks.20.attn.hook_z", silence, at(step=3))
    Hook('blocks.20.attn.hook_z', silence, at(step=3))
    """

    site: str | Sequence[str]
    function: Callable[..., Any]
    where: Place = ALL_STEPS

    def __post_init__(self) -> None:
        checked_place(self.where)
        if not isinstance(self.site, str):
            object.__setattr__(self, "site", site_list(self.site))
        if not callable(self.function):
            raise InterpError(
                f"A hook takes a site and then a function, not {self.function!r:.60}."
            )

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"Hook({self.site!r:.80}, {name}, {self.where})"

    @cached_property
    def _parameters(self) -> int:
        # A torch module's own signature is that of its `forward`.
        function = getattr(self.function, "forward", self.function)
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:  # torch's built-in functions have none.
            return 1
        return sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)


@dataclass(frozen=True, eq=False, repr=False)
class ReadyHook(Hook):
    """A ready-made hook, which says what else it needs of the model and of the traces."""

    heads: Mapping[int, Sequence[int]] = field(default_factory=dict)
    keys: Place | None = None


def make_tap(hook: Hook, positions: Sequence[int], growth: Growth) -> Tap:
    """`positions` may be a list that grows as the model writes."""

    def so_far(here: list[int], position: int) -> Trace:
        if position not in range(here[-1] + 1):
            raise InterpError(
                f"{hook} can see the trace up to position {here[-1]}, and not {position!r:.60}."
            )
        return growth.up_to(int(position))

    def call(site: str, activation: Any, rows: slice) -> Any:
        shape = activation.shape
        told: list[Any] = []
        if hook._parameters > 1:
            here, problem = list(positions[rows]), growth.trace.problem
            ids = [growth.ids[position] for position in here]
            info = HookInfo(site, layer_of(site), growth.index, problem, here, ids, rows, growth)
            told = [info, partial(so_far, here)][: hook._parameters - 1]
        result = hook.function(activation, *told)
        result = activation if result is None else result
        if not isinstance(result, type(activation)):
            raise InterpError(f"{hook} returned {type(result).__name__}, and not a tensor.")
        if result.shape != shape:
            axes = "[head, pos, key]" if on_keys(site) else "[pos, ...]"
            raise InterpError(
                f"{hook} returned the wrong shape: {list(result.shape)} for {list(shape)}. It gets "
                f"{axes}, for some or all of its positions at a time."
            )
        return result

    return Tap(site_list(hook.site), positions, call, writes=True)


def trace_taps(hooks: Sequence[Sequence[Hook]], traces: Sequence[Trace]) -> list[list[Tap]]:
    """For each finished trace, the taps of its hooks."""
    taps = []
    for index, (trace, trace_hooks) in enumerate(zip(traces, hooks, strict=True)):
        growth = Growth(trace, index)
        taps.append([make_tap(h, sorted({*trace.positions(h.where)}), growth) for h in trace_hooks])
    check_fired(hooks, [[tap.positions for tap in each] for each in taps], traces)
    return taps


def site_list(site: str | Iterable[str]) -> list[str]:
    several = isinstance(site, Iterable) and not isinstance(site, str)
    return list(dict.fromkeys(site)) if several else [str(site)]


def check_not_lost(sites: Iterable[str], lost: Mapping[str, str]) -> None:
    if site := next((site for site in sites if site in lost), None):
        raise InterpError(f"In this model, {site} cannot be read or hooked: {lost[site]}.")


def check_sites(
    site: str | Iterable[str], known: Sequence[str], lost: Mapping[str, str]
) -> list[str]:
    """The sites that are meant, where `blocks.*.` stands for every layer that has the site."""
    sites: list[str] = []
    for name in site_list(site):
        kind = str(name).removeprefix("blocks.*.")
        in_layers = [] if kind == name else [*known, *lost]
        sites += [each for each in in_layers if each.split(".", 2)[2] == kind] or [name]
    if not sites:
        raise InterpError("The list of sites is empty.")
    check_not_lost(sites, lost)
    if unknown := [name for name in sites if name not in known]:
        nearest = difflib.get_close_matches(str(unknown[0]), known, cutoff=0)
        raise InterpError(
            f"This model has no site {unknown[0]!r}. The nearest are {', '.join(nearest)}. "
            "All are listed in model.sites."
        )
    return site_list(sites)


def checked_hooks(hooks: Any, count: int, model: Any) -> list[list[Hook]]:
    """Each trace's hooks, with their sites spelled out for this model."""
    each = hooks_by_trace(hooks, count)
    distinct = dict.fromkeys(chain(*each))
    known, lost = (model.sites, model.lost_sites) if distinct else ([], {})
    spelled = {}
    for hook in distinct:
        if isinstance(hook, ReadyHook):
            _check_heads(hook.heads, model.attention_layers, model.heads)
        sites = check_sites(hook.site, known, lost)
        spelled[hook] = hook if sites == site_list(hook.site) else replace(hook, site=sites)
    return [[spelled[hook] for hook in listed] for listed in each]


def _check_heads(heads: Mapping[int, Sequence[int]], layers: Sequence[int], count: int) -> None:
    for layer, head in ((n, head) for n in heads for head in heads[n]):
        if layer not in layers or not 0 <= head < count:
            raise InterpError(
                f"This model has no head ({layer}, {head}). Its heads are 0 to {count - 1} in each "
                f"of model.attention_layers, which run from {layers[0]} to {layers[-1]}."
                if layers
                else "This model has no attention heads."
            )


def hooks_by_trace(hooks: Any, count: int) -> list[list[Hook]]:
    """From one hook, a list for all traces, or a list for each."""
    given = list(hooks) if isinstance(hooks, Iterable) else [] if hooks is None else [hooks]
    each = given if given and isinstance(given[0], list | tuple) else [given] * count
    if len(each) != count:
        raise InterpError(f"There are {len(each)} lists of hooks for {count} traces.")
    for listed in each:
        if not isinstance(listed, list | tuple) or not all(isinstance(h, Hook) for h in listed):
            raise InterpError(f"`hooks` takes a list of interp.Hook, not {listed!r:.80}.")
    return list(map(list, each))


def check_fired(
    hooks: Sequence[Sequence[Hook]],
    fired: Sequence[Sequence[Sequence[int]]],
    traces: Sequence[Trace] = (),
) -> None:
    """A hook may miss some traces, as when one stops early, but not all of them. Nor may its keys.

    Hooks that differ only in their function, as when each problem has its own, count as one.
    """
    advice = "Look at the steps of an unhooked trace to see what the model writes."
    idle: dict[tuple[tuple[str, ...], Place], Hook | None] = {}
    for hook, positions in zip(chain(*hooks), chain(*fired), strict=True):
        key = tuple(site_list(hook.site)), hook.where
        idle[key] = None if positions else idle.get(key, hook)
    if silent := next(filter(None, idle.values()), None):
        raise InterpError(f"{silent} never fired: no trace has that place. {advice}")
    is_found: dict[Place, bool] = {}
    for trace, trace_hooks in zip(traces, hooks, strict=False):
        for hook in trace_hooks:
            if isinstance(hook, ReadyHook) and hook.keys and hook.keys.positions is None:
                is_found[hook.keys] = is_found.get(hook.keys) or bool(trace.positions(hook.keys))
    if missing := [keys for keys in is_found if not is_found[keys]]:
        raise InterpError(f"No trace has the keys {missing[0]}. {advice}")
