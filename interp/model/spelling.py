"""From ids to text, one token's bytes at a time.

A tokenizer's own decoder depends on where its input starts: it drops the first space, and one
broken character spoils a whole run of byte tokens. Here each token spells the same bytes anywhere.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Any

from interp.reading.typed import Span

#: A text of which any tokenizer knows at least a part.
ANCHOR = "a1"
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


class Speller:
    """Decodes the ids of a `tokenizers.Tokenizer`."""

    def __init__(self, backend: Any):
        self._backend = backend
        self._anchor = backend.encode(ANCHOR, add_special_tokens=False).ids
        self._spellings: dict[int, bytes] = {}

    def text(self, ids: Sequence[int], opens_text: bool) -> str:
        """What the ids spell. Where they open a text, SentencePiece drops their first space."""
        text = b"".join(map(self._bytes, ids)).decode(errors="replace")
        if opens_text and text.startswith(" ") and not self._decode(ids[:1]).startswith(" "):
            return text[1:]
        return text

    def spans(self, ids: Sequence[int]) -> Iterator[Span]:
        """Each token's characters in the text that the ids spell. Several may share a character."""
        decoder, length = codecs.getincrementaldecoder("utf-8")("replace"), 0
        for token in ids:
            start, length = length, length + len(decoder.decode(self._bytes(token)))
            unfinished, _ = decoder.getstate()
            yield start, length + bool(unfinished)

    def _bytes(self, token: int) -> bytes:
        if token not in self._spellings:
            text = self._decode([*self._anchor, token])[len(self._decode(self._anchor)) :]
            self._spellings[token] = self._raw(token) if "\ufffd" in text else text.encode()
        return self._spellings[token]

    def _raw(self, token: int) -> bytes:
        """The bytes of a token that holds part of a character."""
        from transformers.convert_slow_tokenizer import bytes_to_unicode

        name = self._backend.id_to_token(token)
        if match := _BYTE_TOKEN.fullmatch(name):
            return bytes.fromhex(match[1])
        alphabet = {letter: byte for byte, letter in bytes_to_unicode().items()}
        if set(name) <= set(alphabet):
            return bytes(alphabet[letter] for letter in name)
        return name.replace("▁", " ").encode()

    def _decode(self, ids: Sequence[int]) -> str:
        return self._backend.decode(ids, skip_special_tokens=False)
