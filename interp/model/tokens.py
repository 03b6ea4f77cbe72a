"""Text to tokens and back, keeping each token's place in the text."""

import hashlib
import json
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from interp.errors import InterpError
from interp.families.prompts import Messages, raw_prompt
from interp.model.base import Prompt
from interp.model.controls import Controls
from interp.model.spelling import ANCHOR, Speller
from interp.model.template import ChatTemplate, check_used
from interp.reading.typed import Span

# SentencePiece treats the first token of a text specially, so we never work on a bare fragment.
_CONTEXT = 6
_REMEMBERED_PROMPTS = 64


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

    def followed_by(self, later: "Tokens", origin: int) -> "Tokens":
        """With more tokens, whose offsets count from the response's character at `origin`."""
        return Tokens(
            self.ids + later.ids,
            self.starts + [origin + start for start in later.starts],
            self.ends + [origin + end for end in later.ends],
        )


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
        # A private copy: a saved tokenizer may pad or truncate, and the user's stays as it was.
        backend = tokenizer.backend_tokenizer
        self._backend = type(backend).from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        sample = self._backend.encode(ANCHOR)
        #: The special tokens that the tokenizer puts before any text.
        self.bos = "".join(sample.tokens[: sample.special_tokens_mask.index(0)])
        # It has nothing more to add, and may trim white space from offsets.
        self._backend.post_processor = None
        self._speller = Speller(self._backend)
        self._recent_prompts: dict[object, tuple[list[int], list[Span]]] = {}

        self.chat = chat and bool(tokenizer.chat_template)
        self.chat_template_args = dict(chat_template_args)
        self.template = ChatTemplate(tokenizer, self.chat_template_args) if self.chat else None
        check_used(chat_template_args, self.template.text if self.template else None)
        self._controls = Controls(self._backend, self.template.text if self.template else "")
        self.thinks = self.template is not None and self.template.thinks
        turn_end = self.template.turn_end if self.template else ""
        # A model also writes some control tokens within its reply.
        marks = self.template.thought_marks if self.template else None
        within = self.ids("".join(marks or ()) + "</answer>")
        ends = [token for token in self._controls_in(turn_end) if token not in within][:1]
        ends += end_ids
        self.end_ids, self.end_id = frozenset(ends), next(iter(ends), None)
        #: The text with which the chat template ends a reply, if it has no token for that.
        self.end_texts = (turn_end,) if turn_end and not {*ends} & {*self.ids(turn_end)} else ()

    def _controls_in(self, text: str) -> list[int]:
        return [token for token in self.ids(text) if token in self._controls.names]

    def without_end_text(self, ids: Sequence[int], start: int) -> list[int]:
        """The ids without an end text that the last one completes. The reply is from `start`."""
        kept = list(ids)
        for end_text in self.end_texts:
            reply, mark, _ = self.decode(ids, start).rpartition(end_text)
            if mark and len(reply + mark) > len(self.decode(ids[:-1], start)):
                while not reply.startswith(spelled := self.decode(kept, start)):
                    kept.pop()
                # A token may hold both the reply's last character and the end text's first.
                kept += self.following(kept, reply[len(spelled) :])
        return kept

    def is_rendered(self, prompt: str) -> bool:
        """Whether a prompt starts as the chat template's do, or opens a reply as they do."""
        assert self.template is not None
        tokens = self._controls_in(self.template.bare_prompt)
        marks = [self._controls.names[token] for token in tokens]
        signs = filter(None, (*marks[-1:], self.template.reply_opening))
        return prompt.startswith(tuple(marks)) or any(sign in prompt for sign in signs)

    @cached_property
    def identity(self) -> str:
        """A hash of all that turns messages into ids and ends a response."""
        facts = [self._backend.to_str(), self.chat and self.hf.chat_template, sorted(self.end_ids)]
        facts += [self.bos, self.chat_template_args]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def render(self, messages: Messages) -> Prompt:
        """The text holds every special token, so encoding it never adds one.

        It also knows which of them a question merely spells. Hand it to `ids` or `encode` as it
        is, or with more text added by `+`: a slice or an f-string forgets that.
        """
        return Prompt(messages, self._controls.render(messages, self._apply))

    def _apply(self, messages: Messages) -> str:
        return self.template.apply(messages) if self.template else self.bos + raw_prompt(messages)

    def ids(self, prompt: str, response: str = "") -> list[int]:
        return list(self._encode(prompt, response)[0])

    def encode(self, prompt: str, response: str, generated: Sequence[int] | None = None) -> Tokens:
        """The tokens of a prompt and a response. `generated` are the ids that the model wrote."""
        ids, offsets = self._encode(prompt, "" if generated else response)
        # Some tokens swallow white space. Here each character belongs to a token.
        ends = [end - len(prompt) for _, end in offsets]
        starts = [
            min(start - len(prompt), previous)
            for (start, _), previous in zip(offsets, [-len(prompt), *ends], strict=False)
        ]
        for start, end in self._speller.spans(generated or ()):
            starts.append(start)
            ends.append(end)
        return Tokens([*ids, *(generated or ())], starts, ends)

    def _encode(self, prompt: str, response: str) -> tuple[list[int], list[Span]]:
        """The prompt keeps the tokens that it has alone, since the model saw it alone."""
        # Equal texts can differ in which of their control tokens were typed.
        key = str(prompt), getattr(prompt, "spans", None)
        if key not in self._recent_prompts:
            if len(self._recent_prompts) >= _REMEMBERED_PROMPTS:
                self._recent_prompts.clear()
            self._recent_prompts[key] = self._controls.encode(prompt)
        prompt_ids, prompt_offsets = self._recent_prompts[key]
        if not response:
            return prompt_ids, prompt_offsets
        ids, offsets = self._controls.encode(prompt + response)
        if ids[: len(prompt_ids)] == prompt_ids:
            return ids, offsets
        rest = self._continuing.encode(response, add_special_tokens=False)
        shifted = [(start + len(prompt), end + len(prompt)) for start, end in rest.offsets]
        return prompt_ids + rest.ids, prompt_offsets + shifted

    @cached_property
    def _continuing(self) -> Any:
        """The tokenizer without its rule, if it has one, that puts a space before a text."""
        saved = json.loads(self._backend.to_str())
        rules = {name: saved[name] for name in ("normalizer", "pre_tokenizer")}
        changed = json.loads(json.dumps(rules), object_hook=_without_prefix)
        if changed == rules:
            return self._backend
        return type(self._backend).from_str(json.dumps(saved | changed))

    def decode(self, ids: Sequence[int], start: int = 0) -> str:
        """The text that `ids[start:]` adds to what precedes it."""
        return self._speller.text(ids[start:], opens_text=start == 0)

    def following(self, ids: Sequence[int], text: str) -> list[int]:
        """The ids that would spell `text` after `ids`."""
        before = self.decode(ids[-_CONTEXT:])
        return self.ids(before, text)[len(self.ids(before)) :]


def _without_prefix(rule: dict[str, Any]) -> dict[str, Any]:
    if rule.get("type") == "Prepend":
        return {"type": "Sequence", "normalizers": []}
    off = {"prepend_scheme": "never", "add_prefix_space": False}
    return {name: off.get(name, value) for name, value in rule.items()}
