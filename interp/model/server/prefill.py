"""True prefill on a server: finding out whether it has it, and reading what comes back.

Servers accept a final assistant message and then do different things with it: continue it, close
it and start a new turn, drop it, or strip its thought. Their count of prompt tokens tells which.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from interp.errors import InterpError
from interp.families.prompts import Messages
from interp.model.server.client import PROBE, ChatClient, Reply, RequestError
from interp.model.thoughts import thought_is_open

# vLLM and SGLang must be told to continue. llama.cpp and some hosted APIs do it unasked, and some
# servers refuse any field that they do not know.
_DIALECTS: tuple[Mapping[str, Any], ...] = (
    {"continue_final_message": True, "add_generation_prompt": False},
    {},
)
_ONE_TOKEN = "The"
# No model opens like this by itself, so a reply that does is an echo and not a fresh start.
_HALFWAY = "Copy no. 47, as asked: The quick brown fox jumps"
_THOUGHT_WORDS = 30
_THOUGHT = f"<think>\n{'so then ' * (_THOUGHT_WORDS // 2)}done\n</think>\n\n{_ONE_TOKEN}"


@dataclass(frozen=True)
class Prefiller:
    """How a server continues a turn.

    It needs the request `fields`. It `echoes` if its reply starts with the prefill, and `trims` if
    its template drops the white space that ends one. It `opens_thought` if it writes `<think>`
    ahead of the prefill, which then must not bring its own.
    """

    fields: Mapping[str, Any]
    echoes: bool = False
    trims: bool = False
    opens_thought: bool = False

    def continuation(self, prefill: str, reply: Reply) -> str:
        text = reply.content
        if reply.reasoning:
            opened = "<think>" if self.echoes and prefill.startswith("<think>") else ""
            is_thinking = opened or thought_is_open("<think>" * self.opens_thought + prefill)
            if text and not is_thinking:
                raise RequestError("The server started a new turn instead of continuing.")
            # With no content, this may be plain text: parsers take all before </think> for thought.
            text = opened + reply.reasoning + (f"</think>{text}" if text else "")
        seen = prefill.rstrip() if self.trims else prefill
        if self.echoes:
            rest = after_repeat(seen, text)
            if rest is None:
                raise RequestError("The server's reply does not start with the prefill.")
            text = rest
        if not text and not reply.cut_off:
            raise RequestError("The server closed the turn instead of continuing it.")
        dropped = prefill[len(seen) :]
        if not text.startswith(dropped):
            raise RequestError("The server's template dropped the white space ending the prefill.")
        return text.removeprefix(dropped)


def prefilled(messages: Messages, prefill: str) -> Messages:
    return (*messages, {"role": "assistant", "content": prefill})


def after_repeat(start: str, text: str) -> str | None:
    """What follows `start` in a `text` that opens with it, white space aside.

    >>> after_repeat("a b ", "a\\nb c")
    'c'
    """
    if text.startswith(start):
        return text[len(start) :]
    index = 0
    for word in start.split():
        while text[index : index + 1].isspace():
            index += 1
        if not text.startswith(word, index):
            return None
        index += len(word)
    return text[index:].lstrip() if start[-1:].isspace() else text[index:]


def find_prefiller(client: ChatClient, plain: Reply) -> Prefiller | str:
    """How to prefill this server, or why we cannot. `plain` is its reply to `PROBE`."""
    for fields in _DIALECTS:
        try:
            outcome = _try_dialect(client, plain, fields)
        except RequestError as error:
            # An outage must not decide how a whole study is measured.
            if error.status not in (400, 403, 422, 500, 501):
                raise InterpError(
                    f"Cannot tell whether {client.url} can prefill. {error}"
                ) from None
            outcome = f"it refuses a prefill ({error})"
        if isinstance(outcome, Prefiller):
            return replace(outcome, opens_thought=_opens_thought(client, plain))
    return outcome


def _opens_thought(client: ChatClient, plain: Reply) -> bool:
    """SGLang appends a prefill to the whole generation prompt, with any `<think>` that ends it.

    It can also leave a reply unparsed. A thought that then has no opening mark was opened for it.
    """
    if plain.reasoning:
        with suppress(RequestError):
            raw = client.chat(PROBE, 8, {"separate_reasoning": False})
            return bool(raw.content.strip()) and not (raw.reasoning or thought_is_open(raw.content))
    return False


def _try_dialect(client: ChatClient, plain: Reply, fields: Mapping[str, Any]) -> Prefiller | str:
    def added_tokens(prefill: str) -> int:
        reply = client.chat(prefilled(PROBE, prefill), 1, fields)
        return (reply.prompt_tokens or 0) - (plain.prompt_tokens or 0)

    halfway = client.chat(prefilled(PROBE, _HALFWAY), 6, fields)
    text = halfway.reasoning + halfway.content
    rest = after_repeat(_HALFWAY, text)
    echoes = rest is not None
    if halfway.prompt_tokens == plain.prompt_tokens:
        # With no counts to go by, only the very next word will do, space included.
        if not plain.thinks and (rest or text).startswith(" over"):
            return Prefiller(fields, echoes)
        return "it does not continue a prefill"
    # Closing the turn would add an end token at the least. A prefill can also split the blank line
    # that ends a prompt into two tokens, which only an echo tells from that.
    one_token = added_tokens(_ONE_TOKEN)
    if one_token not in ((0, 1, 2) if echoes else (0, 1)):
        return "its template closes or rewrites a prefilled turn"
    if added_tokens(_THOUGHT) < _THOUGHT_WORDS:
        return "its template strips the thinking from a prefill"
    if not (text if rest is None else rest) and not halfway.cut_off:
        return "it closes a prefilled turn"
    if text.lstrip().startswith("The quick"):
        return "it starts its reply again after a prefill"
    return Prefiller(fields, echoes, trims=added_tokens(f"{_ONE_TOKEN}\n") == one_token)
