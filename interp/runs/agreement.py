"""Holding the score that a file already has against ours."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from interp.datasets.given import Entry

# Inspect writes C, I, P and N for correct, incorrect, partly correct and no answer.
_RIGHT = ("1", "1.0", "true", "yes", "correct", "c")
_WRONG = ("0", "0.0", "false", "no", "incorrect", "i", "p", "n")
_SHOWN = 10


@dataclass
class Agreement:
    """How the file's score in `column` compares with ours, and the ids where they `differ`."""

    column: str
    compared: int = 0
    differ: list[str] = field(default_factory=list)

    def add(self, entry: Entry, correct: bool | None) -> bool | None:
        """Count one response. Whether the two agree, or None if either has no verdict."""
        verdict = _verdict(entry.score)
        if verdict is None or correct is None:
            return None
        self.compared += 1
        if verdict != correct:
            self.differ.append(entry.problem.id)
        return verdict == correct

    def __str__(self) -> str:
        if not self.compared:
            return f"The file's own {self.column!r} has no right-or-wrong verdicts to compare."
        same = self.compared - len(self.differ)
        share = f"{same:,} of {self.compared:,} ({same / self.compared:.1%})"
        text = f"The file's own {self.column!r} agrees on {share}."
        if self.differ:
            # An id comes from the file, and must not reach the terminal as escape codes.
            ids = (name if name.isprintable() else ascii(name) for name in self.differ[:_SHOWN])
            shown = ", ".join(ids) + ", …" * (len(self.differ) > _SHOWN)
            text += f" The rows that differ have `agrees` false. Their ids: {shown}"
        return text


def agreement_for(entries: Sequence[Entry], chosen: bool) -> Agreement | None:
    """An empty tally, if the file has a column of scores. `chosen` says that the user named it."""
    scored = [entry for entry in entries if entry.score is not None]
    if not scored or (column := scored[0].score_key) is None:
        return None
    if column == "correct" and "interp" in scored[0].row.fields:
        return None  # This is our own verdict, in a file that is being scored again.
    # A column that is only called `score` or `correct` may as well hold ratings, or answers.
    vague = not chosen and column.casefold() in ("score", "correct", "original_correct")
    if vague and not all(_word(entry.score) in _RIGHT + _WRONG for entry in scored):
        return None
    return Agreement(column)


def _word(score: Any) -> str:
    return str(score).strip().casefold()


def _verdict(score: Any) -> bool | None:
    """Only full credit is right."""
    if (word := _word(score)) in _RIGHT + _WRONG:
        return word in _RIGHT
    with suppress(ValueError):
        if 0 <= float(word) <= 1:
            return float(word) == 1
    return None
