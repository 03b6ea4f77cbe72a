"""An engine for OpenAI-compatible servers: behavior only, for models too large to hook."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any, Literal

from interp.errors import InterpError, notify
from interp.families.prompts import Messages
from interp.model.base import Completion, Engine, Prompt, Request
from interp.model.server import message as server_message
from interp.model.server.client import PROBE, ROOM_TO_THINK, ChatClient, Reply, RequestError
from interp.model.server.prefill import Prefiller, find_prefiller, prefilled
from interp.model.server.sampling import Sampling
from interp.model.template import template_arguments
from interp.model.thoughts import lacks_opening, stop_end

# A budget is meant for the continuation. In a turn of its own, the model first repeats a line, and
# a thinking model thinks again.
_REPEAT_TOKENS = 64
_THINKING_TOKENS = 2048


class ServerEngine(Engine):
    """Connects at once, and probes for true prefill unless `prefill` is "message"."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        concurrency: int = 8,
        timeout: float = 120.0,
        retries: int = 5,
        prefill: Literal["auto", "prefill", "message"] = "auto",
        chat_template_args: Mapping[str, Any] | None = None,
    ):
        self._concurrency = concurrency
        sampling = Sampling(template_arguments(chat_template_args))
        self._client = ChatClient(url, model, timeout, retries, sampling)
        self._plain = self._probe()
        self.thinks, self.greedy = self._plain.thinks, self._client.sampling.greedy
        self._opens_thought = lacks_opening(self._plain.content)
        self._check_settings()
        self._listing = self._client.listing()
        way = "you chose it" if prefill == "message" else find_prefiller(self._client, self._plain)
        self._prefiller = way if isinstance(way, Prefiller) else None
        self._prefill_reason = None if self._prefiller else way
        if prefill == "prefill" and not self._prefiller:
            raise InterpError(f"{self._client.url} cannot prefill: {way}. Use --prefill message.")
        self.prefill_mode = "prefill" if self._prefiller else "message"
        self._client.take_usage()

    def render(self, messages: Messages) -> Prompt:
        """The server keeps its template, so this text is only for people to read."""
        turns = "".join(f"[{message['role']}]\n{message['content']}\n\n" for message in messages)
        return Prompt(messages, f"{turns}[assistant]\n" + "<think>" * self._opens_thought)

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        # Unlike an executor's, this pool's threads are daemons: Ctrl-C waits for no request.
        with ThreadPool(max(1, min(self._concurrency, len(requests)))) as pool:
            return list(pool.imap(self._complete, requests))

    def describe(self) -> dict[str, Any]:
        # The address is left out: a run can go on after its server has moved to another port.
        known = [self._client.model, self._plain.model, self._listing, self.prefill_mode]
        sampling = self._client.sampling
        known += [sampling.chat_template_args] if sampling.chat_template_args else []
        return {
            "name": self._client.model,
            "revision": self._plain.model,
            "identity": hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()[:16],
            "url": self._client.url,
            "prefill_mode": self.prefill_mode,
            "prefill_reason": self._prefill_reason,
            "chat_template_args": sampling.chat_template_args,
            "sampling": sampling.fields,
            "greedy": sampling.greedy,
        }

    @property
    def tokens_done(self) -> int:
        return self._client.tokens_done

    def take_usage(self) -> dict[str, int]:
        return self._client.take_usage()

    def _probe(self) -> Reply:
        """A whole reply to a trivial task. Some thoughts show only by their closing tag."""
        reply = self._client.connect()
        if reply.cut_off and not reply.thinks:
            # Once only: on a slow server, each try of a model that rambles takes the whole timeout.
            with suppress(RequestError):
                reply = self._client.chat(PROBE, ROOM_TO_THINK, retry=False)
        if reply.cut_off and not reply.thinks:
            notify(
                f"{self._client.model} did not finish a short test, so it is taken for a model "
                "that does not think. If it does, start the server with a reasoning parser."
            )
        return reply

    def _check_settings(self) -> None:
        """Say which of our settings the server has refused, or may be ignoring."""
        client, arguments = self._client, self._client.sampling.chat_template_args
        if not client.sampling.greedy:
            notify(
                f"{client.model} refuses a temperature, so every reply is sampled at the server's "
                "default (1 at OpenAI), and none is greedy. Answers can then change by chance: "
                "compare each rate with that of the identity prefill."
            )
        for name in arguments:
            others = {other: value for other, value in arguments.items() if other != name}
            with suppress(RequestError):
                without = client.chat(PROBE, 1, {"chat_template_kwargs": others})
                if without.prompt_tokens != self._plain.prompt_tokens:
                    continue
            notify(
                f"The chat-template argument {name} does not change the length of the prompt at "
                f"{client.url}. Unless you gave its default, the server may be ignoring it."
            )

    def _new_turn(self, messages: Messages, budget: int, fields: Mapping[str, Any]) -> Reply:
        """Where the template opened the thought, one that is cut off has no tag to show it."""
        reply = self._client.chat_within_context(messages, budget, fields)
        if self._opens_thought and reply.cut_off and not reply.thinks:
            return replace(reply, content=f"<think>{reply.content}")
        return reply

    def _complete(self, request: Request) -> Completion:
        try:
            text, reply = self._continue(request)
        except RequestError as error:
            self._client.count(failed_requests=error.passing)
            return Completion("", "error", error=str(error))
        # Stop strings are applied here. A server drops the one that it stops at, and most do not
        # say whether they stopped at one or at an end token.
        # A thought that the template opened can show by its closing mark alone.
        prompt = "<think>" if lacks_opening(request.prefill + text) else request.prompt.text
        if end := stop_end(prompt, request.prefill, text, request.stop):
            return Completion(text[:end], "stop")
        return Completion(text, "length" if reply.cut_off else "stop")

    def _continue(self, request: Request) -> tuple[str, Reply]:
        messages, prefill, budget = request.prompt.messages, request.prefill, request.max_tokens
        fields: dict[str, Any] = {}
        if request.temperature > 0:
            fields = {"temperature": request.temperature, "seed": request.seed % 2**31}
        if self._prefiller and self._prefiller.opens_thought:
            prefill = prefill.removeprefix("<think>")
        # White space alone is a prefill too, where the server keeps it.
        keeps_space = self._prefiller and not self._prefiller.trims
        if not (prefill if keeps_space else prefill.strip()):
            reply = self._new_turn(messages, budget, fields)
            return _with_thought(reply).removeprefix(request.prefill), reply
        if self._prefiller:
            fields |= self._prefiller.fields
            reply = self._client.chat_within_context(prefilled(messages, prefill), budget, fields)
            return self._prefiller.continuation(prefill, reply), reply
        budget += _THINKING_TOKENS if self._plain.thinks else _REPEAT_TOKENS
        reply = self._new_turn(server_message.quoted(messages, prefill), budget, fields)
        return server_message.continuation(prefill, reply, self._opens_thought), reply


def _with_thought(reply: Reply) -> str:
    """The reply as the model wrote it. A thought that was cut off stays open."""
    if not reply.reasoning:
        return reply.content
    if reply.cut_off and not reply.content:
        return f"<think>{reply.reasoning}"
    return f"<think>{reply.reasoning}</think>{reply.content}"
