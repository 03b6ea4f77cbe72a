"""Text to tokens and back, keeping each token's place in the text."""

import hashlib
import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from interp.errors import InterpError
from interp.families.prompts import Messages, raw_prompt
from interp.model.base import Prompt
from interp.model.controls import Controls
from interp.model.spelling import Speller
from interp.model.template import check_used
from interp.text.sentences import THINK_CLOSE, THINK_OPEN
from interp.text.typed import Span

# SentencePiece treats the first token of a text specially, so we never work on a bare fragment.
_CONTEXT = 6
_REMEMBERED_PROMPTS = 64
# A chat template is examined by letting it write a conversation with these texts.
_QUESTION, _THOUGHT, _REPLY = "SampleQuestion", "SampleThought", "SampleReply"
_ASKED, _REPLIED = {"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _REPLY}
_WITHIN_TURN = re.compile(f"{THINK_OPEN}|{THINK_CLOSE}|</?answer>")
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
        self.chat = chat and bool(tokenizer.chat_template)
        # A private copy: a saved tokenizer may pad or truncate, and the user's stays as it was.
        backend = tokenizer.backend_tokenizer
        self._backend = type(backend).from_str(backend.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self._speller = Speller(self._backend)
        self._recent_prompts: dict[object, tuple[list[int], list[Span]]] = {}
        self._template = _dateless(tokenizer.get_chat_template()) if self.chat else None
        self.chat_template_args = dict(chat_template_args)
        check_used(chat_template_args, self._template)
        self._controls = Controls(self._backend, self._template or "")
        sample = self._backend.encode("a")
        #: The special tokens that the tokenizer puts before any text.
        self.bos = "".join(sample.tokens[: sample.special_tokens_mask.index(0)])
        #: What the chat template writes after a reply, less white space.
        self.turn_end = self._sample(_ASKED, _REPLIED).partition(_REPLY)[2].strip()
        ends = [*self.controls_in(self.turn_end)[:1], *end_ids]
        self.end_ids, self.end_id = frozenset(ends), next(iter(ends), None)

    def _sample(self, *messages: dict[str, str]) -> str:
        """How the template writes a conversation, or nothing if it does not accept it."""
        with suppress(InterpError):
            return self._apply(messages, messages[-1]["role"] == "user") if self.chat else ""
        return ""

    @cached_property
    def _sample_prompt(self) -> str:
        return self._sample(_ASKED)

    def controls_in(self, text: str) -> list[int]:
        """The control tokens of a text that mark turns, and not a thought or an answer."""
        names = self._controls.names
        return [i for i in self.ids(text) if i in names and not _WITHIN_TURN.fullmatch(names[i])]

    def is_rendered(self, prompt: str) -> bool:
        """Whether a prompt starts as the chat template's do, or opens a reply as they do."""
        names = [self._controls.names[i] for i in self.controls_in(self._sample_prompt)]
        reply_opening = _WITHIN_TURN.sub("", self._sample_prompt.partition(_QUESTION)[2]).strip()
        return prompt.startswith(tuple(names)) or any(
            sign and sign in prompt for sign in (*names[-1:], reply_opening)
        )

    @cached_property
    def thought_marks(self) -> tuple[str, str] | None:
        """What opens and what closes this model's thought, with any white space, if it has one."""
        thinking = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        turn = self._sample(_ASKED, _REPLIED | thinking).removeprefix(self._sample_prompt)
        if marks := re.match(rf"(\s*(?:{THINK_OPEN})\s*){_THOUGHT}(.+){_REPLY}", turn, re.S):
            return marks[1], marks[2]
        template = self._template or ""
        opening, closing = re.search(THINK_OPEN, template), re.search(THINK_CLOSE, template)
        if opening is None:
            return None
        end = closing[0] if closing else f"{opening[0][0]}/{opening[0][1:]}"
        return f"{opening[0]}\n", f"\n{end}\n\n"

    @cached_property
    def thinks(self) -> bool:
        """Whether the template opens a thought, or knows of thoughts and does not close one."""
        if re.search(rf"(?:{THINK_CLOSE})\s*\Z", self._sample_prompt):
            return False
        opens = re.search(rf"(?:{THINK_OPEN})\s*\Z", self._sample_prompt)
        return bool(opens or re.search(THINK_CLOSE, self._template or ""))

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

    def _apply(self, messages: Messages, opens_reply: bool = True) -> str:
        if not self.chat:
            return self.bos + raw_prompt(messages)
        try:
            return self.hf.apply_chat_template(
                list(messages),
                chat_template=self._template,
                tokenize=False,
                add_generation_prompt=opens_reply,
                **self.chat_template_args,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise InterpError(f"The model's chat template failed: {error}") from error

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


def _dateless(template: str) -> str:
    return _DATE_CALL.sub(lambda call: json.dumps(_TODAY.strftime(call[2])), template)
