"""Keeping a control token that is typed inside a question as the text that it is."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from tokenizers import AddedToken

from interp.families.prompts import Messages
from interp.reading.typed import Span, TypedText, overlaps, with_typed

# Unicode sets these code points aside for a program's internal use.
_MARKS = [chr(code) for code in range(0xFDD0, 0xFDF0)]


class Controls:
    """A tokenizer's special tokens, and the other added tokens that its chat template names."""

    def __init__(self, backend: Any, template: str):
        self._backend = backend
        self._added = backend.get_added_tokens_decoder()
        self.names = {
            index: token.content
            for index, token in self._added.items()
            # Some tokenizers add runs of spaces, digits or plain words, which control nothing.
            if len(token.content) > 1
            and (token.special or (token.content[0] in "<[" and token.content in template))
        }
        self._pattern = re.compile("|".join(map(re.escape, self.names.values())) or "(?!)")

    def render(self, messages: Messages, template: Callable[[Messages], str]) -> str:
        """`template(messages)`, knowing where the users' turns spell a control token."""
        taken = "".join(str(message["content"]) for message in messages)
        mark = next((mark for mark in _MARKS if mark not in taken), _MARKS[0])
        marked = tuple(
            message | {"content": self._mark(message["content"], mark)}
            if message["role"] == "user"
            else message
            for message in messages
        )
        text = template(marked)
        if mark not in text:
            return text
        places = [match.start() - count for count, match in enumerate(re.finditer(mark, text))]
        return with_typed(text.replace(mark, ""), [(place - 1, place + 1) for place in places])

    def encode(self, text: str) -> tuple[list[int], list[Span]]:
        """The ids of a text, and their character offsets."""
        encoding = self._backend.encode(text, add_special_tokens=False)
        if not isinstance(text, TypedText):
            return encoding.ids, encoding.offsets
        # The true control tokens get other names of the same length, which keeps every offset.
        characters = list(text)
        for index, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if index in self.names and not overlaps(text.spans, start, end):
                characters[text.index(self.names[index], start)] = _MARKS[-1]
        backend, true_ids = self._renamed
        encoding = backend.encode("".join(characters), add_special_tokens=False)
        return [true_ids.get(index, index) for index in encoding.ids], encoding.offsets

    def _mark(self, content: str, mark: str) -> str:
        """Put `mark` inside each control token, where a template cannot trim it off."""
        typed = content.spans if isinstance(content, TypedText) else [(0, len(content))]
        return self._pattern.sub(
            lambda m: m[0][0] + mark + m[0][1:] if overlaps(typed, *m.span()) else m[0], content
        )

    @cached_property
    def _renamed(self) -> tuple[Any, dict[int, int]]:
        """A tokenizer that knows control tokens only by other names, and its ids' true ones."""
        saved = json.loads(self._backend.to_str()) | {"added_tokens": []}
        backend = type(self._backend).from_str(json.dumps(saved))
        names = {
            index: _MARKS[-1] + token.content[1:] if index in self.names else token.content
            for index, token in self._added.items()
        }
        backend.add_tokens(
            [
                AddedToken(**token.__getstate__() | {"content": names[index]})
                for index, token in self._added.items()
            ]
        )
        return backend, {backend.token_to_id(name): index for index, name in names.items()}
