"""Text to tokens and back, keeping each token's place in the text."""

import hashlib
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from tokenizers.decoders import DecodeStream

from interp.errors import InterpError
from interp.families.prompts import Messages, raw_prompt
from interp.model.base import Prompt
from interp.model.controls import Controls
from interp.model.template import check_used
from interp.text.sentences import THINK_CLOSE

# SentencePiece treats the first token of a text specially, so we never work on a bare fragment.
_CONTEXT = 6
# Some templates state today's date, which would change the prompts of a run that is resumed.
_TODAY = datetime(2024, 7, 26)
_DATE_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


@dataclass(frozen=True)
class Tokens:
    """A prompt and a response as ids. Offsets count from the response: a prompt's are below 0."""

    ids: list[int]
    starts: list[int]
    ends: list[int]

    def overlapping(self, start: int, end: int) -> range:
        """The positions of the tokens that overlap these characters."""
        return range(bisect_right(self.ends, start), bisect_left(self.starts, end))

    def before(self, index: int) -> int:
        """The position that predicts the character at `index`."""
        return bisect_right(self.ends, index) - 1


class Tokenizer:
    """A model's tokenizer, chat template and end tokens."""

    def __init__(
        self,
        tokenizer: Any,
        end_ids: Collection[int],
        chat: bool,
        chat_template_args: Mapping[str, Any] = {},
    ):
        if not getattr(tokenizer, "is_fast", False):
            raise InterpError(
                "This tokenizer gives no character offsets. It needs a tokenizer.json."
            )
        self.hf = tokenizer
        self.end_ids = frozenset(end_ids)
        self.chat = chat and bool(tokenizer.chat_template)
        # A private copy: a saved tokenizer may pad or truncate, and the user's stays as it was.
        backend = tokenizer.backend_tokenizer
        self._backend = type(backend).from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._template = _dateless(tokenizer.get_chat_template()) if self.chat else None
        self.chat_template_args = dict(chat_template_args)
        check_used(chat_template_args, self._template)
        self._controls = Controls(self._backend, self._template or "")

    @cached_property
    def thinks(self) -> bool:
        """Whether the template knows of thinking blocks, and no argument has closed the block."""
        if not re.search(THINK_CLOSE, self._template or ""):
            return False
        if not self.chat_template_args:
            return True
        opening = self._apply(({"role": "user", "content": "?"},))
        return not re.search(rf"(?:{THINK_CLOSE})\s*\Z", opening)

    @cached_property
    def identity(self) -> str:
        """A hash of all that turns messages into ids and ends a response."""
        facts = [self._backend.to_str(), self.chat and self.hf.chat_template, sorted(self.end_ids)]
        facts += [self.chat_template_args] if self.chat_template_args else []
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def render(self, messages: Messages) -> Prompt:
        """The text holds every special token, so encoding it never adds one.

        It also knows which of them a question merely spells. Hand it to `ids` or `encode` as it
        is, or with more text added by `+`: a slice or an f-string forgets that.
        """
        return Prompt(messages, self._controls.render(messages, self._apply))

    def _apply(self, messages: Messages) -> str:
        if not self.chat:
            adds_bos = self._backend.encode("a").ids[0] == self.hf.bos_token_id
            return (self.hf.bos_token if adds_bos else "") + raw_prompt(messages)
        try:
            return self.hf.apply_chat_template(
                list(messages),
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=True,
                **self.chat_template_args,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InterpError(f"The model's chat template failed: {error}") from error

    def ids(self, text: str, more: str = "") -> list[int]:
        return self._controls.encode(text + more)[0]

    def encode(self, prompt: str, response: str, generated: Sequence[int] | None = None) -> Tokens:
        """The tokens of `prompt + response`; with `generated`, the ids that the model wrote."""
        text = prompt if generated else prompt + response
        ids, offsets = self._controls.encode(text)
        # Some tokenizers trim white space from offsets. Here each character belongs to a token.
        ends = [end - len(prompt) for _, end in offsets]
        starts = [
            min(start - len(prompt), previous)
            for (start, _), previous in zip(offsets, [-len(prompt), *ends], strict=False)
        ]
        stream, length = DecodeStream(ids[-_CONTEXT:], skip_special_tokens=False), 0
        for token in generated or ():
            piece = stream.step(self._backend, token)
            starts.append(length)
            length += len(piece or "")
            # No piece yet: the token holds the first bytes of the next character.
            ends.append(length + (piece is None))
        return Tokens([*ids, *(generated or ())], starts, ends)

    def decode(self, ids: Sequence[int], start: int = 0) -> str:
        """The text that `ids[start:]` adds to what precedes it."""
        first = max(0, start - _CONTEXT)
        before = self._backend.decode(ids[first:start], skip_special_tokens=False)
        return self._backend.decode(ids[first:], skip_special_tokens=False)[len(before) :]

    def following(self, ids: Sequence[int], text: str) -> list[int]:
        """The ids that would spell `text` after `ids`."""
        tokens = self.encode(self.decode(ids[-_CONTEXT:]), text)
        return tokens.ids[bisect_left(tokens.starts, 0) :]


def _dateless(template: str) -> str:
    return _DATE_CALL.sub(lambda call: json.dumps(_TODAY.strftime(call[2])), template)
