"""The tokens that a model has chosen since its shard was last stored, kept on disk as they come.

A run that goes on hands them back to the same requests. A text that was finished then needs no
pass, and one that was not is read once and written on from there.
"""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from interp.model.base import Request
from interp.output import write_atomically

#: The most seconds for which a chosen token is in memory alone, unless a pass takes longer.
INTERVAL = 10.0


class TokenLog:
    """Tokens are handed back only under the same `facts`, such as the model's identity."""

    def __init__(self, path: Path, facts: object):
        self._path, self._facts, self._saved = path, facts, time.perf_counter()
        self._tokens: dict[str, list[int]] = {}
        self._from_disk: dict[str, list[int]] = {}
        with suppress(FileNotFoundError, ValueError):
            self._from_disk = json.loads(path.read_bytes())

    def following(self, work: object) -> Callable[[Request], Request]:
        """For the requests of one piece of work, whose order then settles the hooks of each."""
        numbers = count()

        def logged(request: Request) -> Request:
            sampling = request.max_tokens, request.temperature, request.seed
            asked = self._facts, work, next(numbers), request.prompt.text, request.prefill, sampling
            key = hashlib.sha256(ascii(asked).encode()).hexdigest()
            tokens = self._tokens[key] = self._from_disk.pop(key, [])
            return replace(request, chosen=tuple(tokens), on_token=lambda t: self._add(tokens, t))

        return logged

    def clear(self) -> None:
        """Call it once the rows that these tokens went into are stored."""
        self._tokens.clear()
        self._path.unlink(missing_ok=True)

    def _add(self, tokens: list[int], token: int) -> None:
        tokens.append(token)
        if time.perf_counter() - self._saved >= INTERVAL:
            write_atomically(self._path, json.dumps(self._from_disk | self._tokens))
            self._saved = time.perf_counter()
