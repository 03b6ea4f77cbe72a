"""A language model that writes traces, and that can be read and hooked by step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.model import generation, pictures
from interp.model.base import Engine
from interp.model.given import as_seen, plain_problem, prompt_for
from interp.model.hooks import Hook, check_sites, checked_hooks, hooks_by_trace
from interp.model.paths import Path, Sender, path_hooks
from interp.model.places import ALL_STEPS, Place
from interp.model.trace import Trace, checked_place

if TYPE_CHECKING:
    from interp.model.engine.hooked import HookedEngine
    from interp.model.engine.inspection import Inspection

Method = TypeVar("Method", bound=Callable[..., Any])
Traces = Trace | Iterable[Trace]
Places = Place | Iterable[Place]
Hooks = Hook | Iterable[Hook] | Iterable[Sequence[Hook]] | None
Contrasts = tuple[str | int, str | int] | Sequence[tuple[str | int, str | int]] | None


def _up_to_date(method: Method) -> Method:
    """Let a call see the model as it is now, whatever its user has changed since the last one."""

    @wraps(method)
    def call(self: Model, *args: Any, **kwargs: Any) -> Any:
        with nullcontext() if self.served else self._local.follow().held():
            return method(self, *args, **kwargs)

    return cast(Method, call)


class Model:
    """What `interp.load` returns.

    `generate`, `read`, `score`, `logits` and `attention` take one item and give one result, or
    take a list and give a list. A list is batched, and whatever its texts share is computed once.
    A place is one for all or a list with one for each, and `hooks` is one list for all or a list of
    lists. So the variants of an experiment go in one call: repeat the trace, and vary the hooks.
    """

    def __init__(self, engine: Engine, always: Sequence[Hook] = ()):
        # In a guided run, the hooks in `always` are on in every call.
        self._engine, self._always = engine, always
        #: Whether it runs on a server, which gives text and nothing else.
        self.served: bool = engine.tokenizer is None
        #: "prefill" if it continues its own turn. "message" if a server needs the steps quoted.
        self.prefill_mode: str = engine.prefill_mode
        #: How many tokens of earlier calls stay cached for later ones.
        self.cache_tokens: int = engine.capacity

    def __repr__(self) -> str:
        return f"Model({self._engine.describe()['name']!r})"

    @_up_to_date
    def generate(
        self,
        problems: str | Problem | Trace | Iterable[str | Problem | Trace],
        hooks: Hooks = None,
        *,
        prefill: str | Iterable[str] = "",
        max_tokens: int | Iterable[int | None] | None = None,
        stop: str | Sequence[Any] | None = None,
        temperature: float | Iterable[float] = 0.0,
        seed: int | Iterable[int] = 0,
        draft: bool | str | Iterable[bool | str] = True,
    ) -> Any:
        """Write a response to each problem, and return one `Trace` for each, in order.

        A trace stands for its problem, to be answered anew. A string is a plain text, which the
        model reads with no chat template.

        Each option is one value, or a list with one for each problem. The response starts with
        `prefill`, and ends at an end token, after `max_tokens` more, or at one of the strings in
        `stop` (a list of lists gives each problem its own). Without `max_tokens`, a response that
        does not loop may take 4,096 tokens, or 32,768 if the model thinks. A stop string other than
        white space waits for the end of a thought.

        Guessed tokens save passes and never change the text. `draft` is the whole response that you
        expect, or True to guess from the problem, or False for no guesses.
        """
        sources = [self._source(item) for item in _listed(problems, Problem, Trace, str)]
        options = generation.spread_options(
            sources,
            prefill=prefill,
            max_tokens=max_tokens,
            stop=stop,
            temperature=temperature,
            seed=seed,
            draft=draft,
        )
        each = self._hooks(hooks, len(sources))
        return _like(problems, generation.generate(self._engine, sources, options, each))

    def trace(
        self,
        problem: str | Problem | Trace,
        text: str | None = None,
        ids: Iterable[int] | None = None,
        finish_reason: str | None = None,
        *,
        max_tokens: int | None = None,
    ) -> Trace:
        """A trace of a text that exists already: by default, the problem's own `response`.

        A thought in the problem's response is opened once, under this model's own marks. `ids` are
        the response's tokens, if you have those that the model chose, with or without the end
        token. Give the `finish_reason` "length" if a token budget cut the text off. A string in
        place of a problem is a plain text, which the model reads with no chat template.
        """
        (source,) = map(self._source, _listed([problem], Problem, Trace, str))
        tokenizer = self._engine.tokenizer
        if text is None:
            if tokenizer:
                source = replace(source, problem=as_seen(tokenizer, source.problem, source.prompt))
            text = source.problem.response
            finish_reason = finish_reason or ("length" if source.problem.cut_off else "stop")
        if not isinstance(text, str):
            raise InterpError(
                f"A trace needs a text, such as problem.solution(), not {text!r:.60}."
            )
        if finish_reason not in (None, "stop", "length"):
            raise InterpError(f"`finish_reason` is 'stop' or 'length', not {finish_reason!r:.60}.")
        chosen = None if ids is None else tuple(map(int, ids))
        if chosen and tokenizer:
            endings = {*tokenizer.end_ids, tokenizer.hf.pad_token_id}
            while self.decode(chosen, after=source.prompt) != text:
                if not chosen or chosen[-1] not in endings:
                    raise InterpError(
                        "The `ids` do not spell the text. Give the response's ids alone, and the "
                        "text that model.decode(ids, after=prompt) gives."
                    )
                chosen = chosen[:-1]
        return replace(
            source,
            text=text,
            response_ids=chosen,
            finish_reason=finish_reason or "stop",
            max_tokens=max_tokens or source.max_tokens,
        )

    @_up_to_date
    def read(
        self,
        traces: Traces,
        site: str | Iterable[str],
        where: Places = ALL_STEPS,
        hooks: Hooks = None,
    ) -> Any:
        """The activation at a site, with one row for each of `trace.positions(where)`.

        It is `[pos, ...]`, or `[head, pos, key]` for attention scores and patterns. A list of sites
        gives a dictionary by site. Only `hooks` apply, not those under which a trace was written.
        """
        sites = check_sites(site, self.sites, self.lost_sites)
        inspection, (places,) = self._inspect(traces, hooks, where)
        read = inspection.read(sites, places)
        return _like(traces, [by_site[sites[0]] for by_site in read] if site == sites[0] else read)

    @_up_to_date
    def score(
        self, traces: Traces, where: Places = ALL_STEPS, hooks: Hooks = None, *, grad: bool = False
    ) -> Any:
        """The log-probability of each step or other group of a place, given the text before it.

        A step, a value, the answer and a span are scored by their own tokens. Bare positions, a
        boundary and the `before_` parts are scored by the token that follows each. The result is a
        list of floats, with NaN for what the trace lacks, or if it does not fit in the context.

        With `grad` it is a tensor, whose gradient reaches whatever the hooks used, and no weight.
        """
        inspection, (places,) = self._inspect(traces, hooks, where, grad=grad)
        return _like(traces, (inspection.score_tensors if grad else inspection.score)(places))

    @_up_to_date
    def logits(
        self, traces: Traces, where: Places = ALL_STEPS, hooks: Hooks = None, *, grad: bool = False
    ) -> Any:
        """The logits of the next token at each position of a place: `[pos, d_vocab]`.

        With `grad`, their gradient reaches whatever the hooks used, and no weight.
        """
        inspection, (places,) = self._inspect(traces, hooks, where, grad=grad)
        return _like(traces, inspection.logits(places))

    @_up_to_date
    def attention(self, traces: Traces, queries: Places, keys: Places, hooks: Hooks = None) -> Any:
        """Attention between groups of positions: `[layer, head, query group, key group]`.

        It is summed over each group of keys and averaged over each group of queries while the model
        runs, so no whole map is ever kept. The layers are `attention_layers`.
        """
        inspection, places = self._inspect(traces, hooks, queries, keys)
        return _like(traces, inspection.attention(*places))

    @_up_to_date
    def attribute(
        self,
        traces: Traces,
        targets: Places,
        keys: Places,
        hooks: Hooks = None,
        *,
        contrast: Contrasts = None,
    ) -> Any:
        """What each head's attention to each group of keys is worth to each target.

        A target is a group of tokens, as for `score`. The result's `effect` estimates how far their
        summed log-odds would fall if that one head could not attend to those keys from the
        positions that predict them: the softmax is taken again exactly, and the rest of the model
        to first order. Its `attention` is the mass that would be removed, averaged over those
        positions. Both are `[layer, head, target, key group]`, with NaN for a target that the
        trace lacks, or that lies too far into a long text.

        One forward and one backward pass over those positions serve all targets, in pieces of
        bounded size. The text at every other position is held fixed, so an effect is direct: it
        never runs through another target.

        A `contrast` is a pair of texts or token ids, or a list with a pair for each trace. Both
        sides start where the target does. What is explained is then the first one's logit less the
        second one's, at the first token in which they differ.
        """
        inspection, places = self._inspect(traces, hooks, targets, keys, grad=True)
        return _like(traces, inspection.attribute(places[0], places[1], contrast))

    @_up_to_date
    def split_logit(
        self,
        traces: Traces,
        targets: Places = ALL_STEPS,
        hooks: Hooks = None,
        *,
        contrast: Contrasts = None,
    ) -> Any:
        """What each head and MLP adds directly to the logits of each target's tokens.

        The result has the parts of the `logit`, and of its `margin` over the likeliest other
        token: `heads` as `[layer, head, target]`, `mlp` and `other` as `[layer, target]`, and
        `embedding` and `output`. Every norm is held at its scale, so they sum to the model's value.
        A `contrast` names the token and its rival, as for `attribute`.
        """
        inspection, (places,) = self._inspect(traces, hooks, targets)
        return _like(traces, inspection.split_logit(places, contrast))

    @_up_to_date
    def patch_path(
        self,
        traces: Traces,
        donors: Traces,
        sender: Sender | Iterable[Sender],
        receivers: Iterable[tuple[int, int]],
        into: str = "q",
        where: Places = ALL_STEPS,
    ) -> Any:
        """Hooks under which a sender has its donor's output, but for some later heads alone.

        `sender` is `(layer, head)` or `(layer, "mlp")`, and `receivers` are heads. At `where`,
        their queries, keys or values (`into` is "q", "k" or "v") become what they would be with the
        sender patched, all other heads held, and the MLPs run again. Keys and values change for
        all the heads that share them. Each trace can have its own donor, sender and place.
        """
        listed = _listed(traces, Trace)
        senders: list[Any] = list(sender) if isinstance(sender, Iterable) else [sender]
        if not all(isinstance(one, list | tuple) for one in senders):
            senders = [sender] * len(listed)
        given = {"donors": donors, "sender": senders, "where": where}
        spread = (generation.one_each(name, value, len(listed)) for name, value in given.items())
        paths = [Path(*path) for path in zip(listed, *spread, strict=True)]
        return _like(traces, path_hooks(self, paths, list(receivers), into))

    lens = _up_to_date(pictures.lens)
    pattern = _up_to_date(pictures.pattern)

    def unembed(self, residuals: Any) -> Any:
        """The logit lens: `[..., d_model]` through the final norm and unembedding, in float32."""
        with self._local.follow(values=False, copies=True).held():
            return self._local.anatomy.logits(self._local.anatomy.normalize(residuals))

    def readout(self, residuals: Any, tokens: Any = (), rows: Any = None, top: int = 0) -> Any:
        """What `unembed` says of some tokens, without ever holding all the logits.

        `residuals` is `[..., pos, d_model]`, and `tokens[i]` is scored at position `rows[i]`, by
        default i. The result has `logprob` and `rank` (0 is best), each `[..., token]`, and `top`,
        the ids of the likeliest tokens as `[..., pos, top]`.
        """
        with self._local.follow(values=False, copies=True).held():
            from interp.model.engine.inspection import read_out

            return read_out(self._local, residuals, tokens, rows, top)

    @_up_to_date
    def untrained(self, seed: int = 0) -> Model:
        """The same architecture and tokenizer with random weights, as a control."""
        return Model(self._local.untrained(seed))

    def encode(self, text: str, after: str = "") -> list[int]:
        """The ids that spell `text` where it follows the tokens of the text `after`."""
        tokenizer = self._local.tokenizer
        return tokenizer.ids(after, text)[len(tokenizer.ids(after)) :]

    def decode(self, ids: Iterable[int], after: str = "") -> str:
        """The text that some ids spell where they follow the text `after`."""
        tokenizer = self._local.tokenizer
        before = tokenizer.ids(after) if after else []
        return tokenizer.decode([*before, *map(int, ids)], len(before))

    def count_tokens(self, text: str) -> int:
        """The length of a text in tokens. For a served model it is a rough figure."""
        return self._engine.token_count(text)

    def fits(self, trace: Trace) -> bool:
        """Whether a trace is no longer than the model's context."""
        return self.served or self._local.fits(trace.ids)

    @property
    def bridge(self) -> Any:
        """TransformerLens's `TransformerBridge` over the same weights, for all else."""
        return self._local.lend_bridge()

    @property
    def sites(self) -> list[str]:
        """The name of every activation that can be read or hooked."""
        return self._local.follow(values=False).sites.names

    @property
    def lost_sites(self) -> dict[str, str]:
        """The sites that this architecture lacks or that failed the check on loading, and why."""
        return dict(self._local.follow(values=False).anatomy.outline.lost_sites)

    @property
    def identity(self) -> str:
        """A hash that changes when the weights do, to store beside what was fitted on them."""
        return self._engine.describe()["identity"]

    @property
    def layers(self) -> int:
        return self._local.follow(values=False).anatomy.layers

    @property
    def heads(self) -> int:
        return self._local.follow(values=False).anatomy.heads

    @property
    def d_model(self) -> int:
        return self._local.anatomy.d_model

    @property
    def attention_layers(self) -> list[int]:
        """The layers that have attention. In a hybrid model, not all do."""
        return list(self._local.follow(values=False).anatomy.attention_layers)

    @property
    def end_ids(self) -> frozenset[int]:
        """The tokens that end a response."""
        return self._local.tokenizer.end_ids

    @property
    def end_id(self) -> int | None:
        """The usual one of `end_ids`: the chat template's, or else the tokenizer's."""
        return self._local.tokenizer.end_id

    @property
    def _local(self) -> HookedEngine:
        if self.served:
            raise InterpError(
                "A served model gives text alone. To hook, read or score it, load its weights: "
                "call interp.load without `server`."
            )
        return cast("HookedEngine", self._engine)

    def _source(self, item: str | Problem | Trace) -> Trace:
        """The problem under this model's prompt, with the text and budget of an earlier trace."""
        tokenizer = self._engine.tokenizer
        if isinstance(item, str):
            item = plain_problem(item, tokenizer)
        if isinstance(item, Problem) and tokenizer:
            return Trace(item, prompt_for(tokenizer, item), "", _tokenizer=tokenizer)
        if isinstance(item, Problem):
            return Trace(item, item.prompt or self._engine.render(item.messages).text, "")
        prompt = item.prompt if item._tokenizer is tokenizer else self._source(item.problem).prompt
        return Trace(
            item.problem, prompt, item.text, max_tokens=item.max_tokens, _tokenizer=tokenizer
        )

    def _hooks(self, hooks: Hooks, count: int) -> list[list[Hook]]:
        each = [[*given, *self._always] for given in hooks_by_trace(hooks, count)]
        return checked_hooks(each, count, self)

    def _inspect(
        self, traces: Traces, hooks: Hooks, *places: Places, grad: bool = False
    ) -> tuple[Inspection, list[list[Place]]]:
        engine, listed = self._local, _listed(traces, Trace)
        from interp.model.engine.inspection import Inspection

        for trace in listed:
            theirs, ours = trace._tokenizer, engine.tokenizer
            if theirs is not ours and (
                not theirs or theirs.ids(trace.prompt) != ours.ids(trace.prompt)
            ):
                raise InterpError(
                    "That trace has another model's tokens. Use model.trace(trace, trace.text)."
                )
        spread = (generation.one_each("where", place, len(listed)) for place in places)
        checked = [list(map(checked_place, by_trace)) for by_trace in spread]
        return Inspection(engine, listed, self._hooks(hooks, len(listed)), grad), checked


def _listed(given: Any, *kinds: type) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if several else [given]
    for item in items:
        if not isinstance(item, kinds):
            names = " or ".join(f"interp.{kind.__name__}" for kind in kinds if kind is not str)
            raise InterpError(f"Expected {names}, or a list of them. Got {item!r:.60}.")
    return items


def _like(given: Any, results: list[Any]) -> Any:
    return results[0] if isinstance(given, Problem | Trace | str) else results
