"""A chat template, what it shows of its model, and its arguments, as `enable_thinking=false`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import jinja2

from interp.errors import InterpError
from interp.families.prompts import Messages
from interp.reading.sentences import THINK_CLOSE, THINK_OPEN

# A template reads these too, but they are ours to set.
_RESERVED = {"messages", "add_generation_prompt"}
_WORDS = {"true": True, "false": False, "null": None}
# Some templates state today's date, which would change the prompts of a run that is resumed.
_TODAY = datetime(2024, 7, 26)
_DATE_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
# A template is examined by letting it write a conversation with these texts.
_QUESTION, _THOUGHT, _REPLY = "SampleQuestion", "SampleThought", "SampleReply"
_ASKED, _REPLIED = {"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _REPLY}


class ChatTemplate:
    """The chat template of a transformers tokenizer, under some arguments."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any]):
        self._tokenizer, self._arguments = tokenizer, arguments
        self.text = _DATE_CALL.sub(
            lambda call: json.dumps(_TODAY.strftime(call[2])), tokenizer.get_chat_template()
        )
        self._sample_prompt = self._sample(_ASKED)
        #: A prompt without the marks of a thought, which users' turns often mention too.
        self.bare_prompt = re.sub(f"{THINK_OPEN}|{THINK_CLOSE}", "", self._sample_prompt)
        #: What it writes between the user's turn and the reply.
        self.reply_opening = self.bare_prompt.partition(_QUESTION)[2].strip()
        #: What it writes after a reply.
        self.turn_end = self._sample(_ASKED, _REPLIED).partition(_REPLY)[2].strip()

    def apply(self, messages: Messages, opens_reply: bool = True) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                list(messages),
                chat_template=self.text,
                tokenize=False,
                add_generation_prompt=opens_reply,
                **self._arguments,
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise InterpError(f"The model's chat template failed: {error}") from error

    @property
    def thinks(self) -> bool:
        """Whether it opens a thought, or knows of thoughts and does not close one."""
        if re.search(rf"(?:{THINK_CLOSE})\s*\Z", self._sample_prompt):
            return False
        opens = re.search(rf"(?:{THINK_OPEN})\s*\Z", self._sample_prompt)
        return bool(opens or re.search(THINK_CLOSE, self.text))

    @cached_property
    def thought_marks(self) -> tuple[str, str] | None:
        """What opens and what closes the model's thought, with any white space, if it has one."""
        thinking = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        turn = self._sample(_ASKED, _REPLIED | thinking).removeprefix(self._sample_prompt)
        if marks := re.match(rf"(\s*(?:{THINK_OPEN})\s*){_THOUGHT}(.+){_REPLY}", turn, re.S):
            return marks[1], marks[2]
        # Most templates write no thought of an earlier turn, but they name its marks.
        opening, closing = re.search(THINK_OPEN, self.text), re.search(THINK_CLOSE, self.text)
        if opening is None:
            return None
        end = closing[0] if closing else f"{opening[0][0]}/{opening[0][1:]}"
        return f"{opening[0]}\n", f"\n{end}\n\n"

    def _sample(self, *messages: dict[str, str]) -> str:
        """How it writes a conversation, or nothing if it does not accept that one."""
        try:
            return self.apply(messages, opens_reply=messages[-1]["role"] == "user")
        except InterpError:
            return ""


def template_arguments(given: Any) -> dict[str, Any]:
    """The arguments as a template wants them, from a mapping or from `NAME=VALUE` strings.

    A value that is written as JSON is read as JSON. To a template, the text "False" would be true.

    >>> template_arguments(["enable_thinking=False", "reasoning_effort=low", "budget=512"])
    {'budget': 512, 'enable_thinking': False, 'reasoning_effort': 'low'}
    """
    pairs = [given] if isinstance(given, str) else given
    if isinstance(pairs, list | tuple) and all(isinstance(p, str) and "=" in p for p in pairs):
        split = (pair.split("=", 1) for pair in pairs)
        given = {name.strip(): _value(value.strip()) for name, value in split}
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(str(name).isidentifier() for name in given):
        raise InterpError("Write each chat-template argument as NAME=VALUE.")
    if reserved := _RESERVED & set(given):
        raise InterpError(f"The chat-template argument {min(reserved)} is set by interp itself.")
    values = {n: _WORDS.get(v.lower(), v) if isinstance(v, str) else v for n, v in given.items()}
    try:
        return json.loads(json.dumps(dict(sorted(values.items())), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InterpError(f"A chat-template argument must be a JSON value: {error}.") from None


def check_used(arguments: Mapping[str, Any], template: str | None) -> None:
    """Refuse an argument that the template never names. Jinja itself would ignore it."""
    if not arguments:
        return
    if template is None:
        raise InterpError(
            f"The chat-template argument {min(arguments)} would have no effect, since this model "
            "is run without a chat template."
        )
    tokens = [(kind, text) for _, kind, text in jinja2.Environment().lex(template)]
    used = {text for (_, last), (kind, text) in pairwise(tokens) if kind == "name" and last != "."}
    if unused := set(arguments) - used:
        raise InterpError(
            f"This model's chat template never uses the argument {min(unused)}. Check its "
            "spelling against the model's card, or leave it out."
        )


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text
