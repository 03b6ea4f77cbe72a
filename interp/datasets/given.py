"""The responses that rows already have, with the prompts that they answered and their endings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from interp.datasets.columns import Columns
from interp.datasets.replies import (
    THOUGHT_END,
    Reply,
    conversation,
    has_media,
    reason_word,
    replies,
)
from interp.datasets.row import DataRow, excerpt, is_blank, sole, storable, structured
from interp.errors import notify
from interp.families.problem import Problem
from interp.reading.endings import ending
from interp.reading.sentences import CONTROL_TAG

#: The field in which `interp score` writes a response that no column holds as plain text.
RESPONSE_TEXT = "response_text"
#: Why a problem has no response.
UNREADABLE = "the response is missing or is not text, or its request failed."

_PROMPT_COLUMNS = ("question", "prompt", "messages")
_NO_ERROR = ("false", "0", "none", "null", "nan", "{}", "no", "0.0")
_ERROR_MESSAGE = re.compile(
    r"\W*(?:(?:api|http|request|connection|server|generation) )?[\w.]*"
    r"(?:error|exception|failed|timed? ?out)(?: code)?(?: ?[:\]>(]| [45]\d\d\b|\.?$)",
    re.I,
)


@dataclass(frozen=True)
class Entry:
    """A problem, and the row that it came from."""

    problem: Problem
    row: DataRow
    #: The column that holds the response as plain text, if one does.
    response_key: str | None = None
    #: The score that the row gives its response, and where it has it.
    score: Any = None
    score_key: str | None = None
    #: The response was written to an image or a sound, which its prompt here lacks.
    has_media: bool = False


def with_given(entries: Sequence[Entry], columns: Columns, source: str) -> list[Entry]:
    """One entry for each response of each row."""
    given = []
    reasons = Counter[str]()
    for entry in entries:
        row = entry.row
        key = columns.key(row, "response")
        asked = _prompted(entry.problem, row, columns)
        shown = [row.at(columns.key(row, name) or name) for name in _PROMPT_COLUMNS]
        with_media = any(has_media(structured(sole(cell))) for cell in shown)
        stored = _replies(row, columns)
        scores = columns.value(row, "score")
        scores = scores if isinstance(scores, list) else [scores]
        # One score cannot stand for several responses. Of several for one, the first counts.
        scores = scores if len(scores) >= len(stored) else [None] * len(stored)
        pairs = list(zip(stored, scores, strict=False))
        # A row of a scored file stands for the one response that it was written for.
        written_for = [pair for pair in pairs if pair[0].text == row.fields.get(RESPONSE_TEXT, ...)]
        for reply, score in written_for[:1] or pairs:
            reason = "stop" if reply.reason is None else reply.reason
            reasons[reason] += 1
            cut_off = ending(reason) not in ("stop", None)
            cell = row.fields.get(key or "")
            plain = isinstance(cell, str | int | float) and str(cell) == reply.text
            problem = replace(asked, response=reply.text, cut_off=cut_off)
            column = key if plain or reply.text is None else None
            given.append(Entry(problem, row, column, score, columns.key(row, "score"), with_media))
    _report(reasons, source)
    if len(given) > len(entries):
        notify(f"{source}: {len(entries):,} rows hold {len(given):,} responses. Each is read.")
    return given


def require_responses(entries: Sequence[Entry]) -> None:
    """Refuse a column with no text at all, unless the rows say that a budget is the cause."""
    problems = (entry.problem for entry in entries)
    if not any(one.response or (one.response == "" and one.cut_off) for one in problems):
        raise entries[0].row.error(
            "no response in the file can be read: each is empty or is not text. Name the text with "
            "--column response=NAME, with dots for a nested name."
        )


def given_problems(entries: Sequence[Entry]) -> list[Problem]:
    """The problems for a model to read. One whose request failed keeps its place in the count."""
    require_responses(entries)
    if with_media := next((entry for entry in entries if entry.has_media), None):
        raise with_media.row.error(
            "the prompt has an image or a sound, and a model here reads only text. Remove such "
            "rows, or use `interp score`, which needs no prompt."
        )
    failed: dict[str, Any] = {"response": "", "error": UNREADABLE.capitalize()}
    problems = [entry.problem for entry in entries]
    problems = [replace(one, **failed) if one.response is None else one for one in problems]
    unknown = sum(not (problem.given_messages or problem.prompt) for problem in problems)
    if unknown:
        notify(
            f"{unknown:,} responses have no `prompt` or `messages`, so they are read under our "
            "own prompt, which the model may never have seen. It has no worked examples unless "
            "--examples is given: `interp run` generates with --examples 2."
        )
    return problems


def _replies(row: DataRow, columns: Columns) -> list[Reply]:
    cell, reason = columns.cell(row, "response"), columns.value(row, "finish_reason")
    key = columns.key(row, "response")
    if key is None and reason is None:
        return [Reply(None)]
    if key and key == columns.layout.lines:
        lines = structured(cell)
        cell = "\n".join(map(str, lines)) if isinstance(lines, list) else cell
    stored = replies(structured(cell) if _is_packed(row, cell) else cell)
    one_each = isinstance(reason, list) and len(reason) == len(stored)
    reasons = reason if one_each else [reason] * len(stored)
    return [
        _as_it_ended(reply if is_blank(word) else replace(reply, reason=reason_word(word)), row)
        for reply, word in zip(stored, reasons, strict=True)
    ]


def _as_it_ended(reply: Reply, row: DataRow) -> Reply:
    """Even an empty reply is the model's own, unless the row says that the request failed."""
    end = reply.reason and ending(reply.reason)
    if reply.text is None or (reply.text == "" and end == "error"):
        return replace(reply, text=None)
    # A scored file has the user's column under the second name.
    for cell in map(row.at, ("error", "original_error")):
        if is_blank(cell) or (error := str(cell).strip()).casefold() in _NO_ERROR:
            continue
        # The column may label the model's mistakes, so a text must itself show the failure.
        repeats = " " in error and error in reply.text and 2 * len(error) > len(reply.text)
        if not reply.text or end == "error" or repeats or _ERROR_MESSAGE.match(reply.text):
            return replace(reply, text=None)
    if end != "stop" and reply.text.endswith(THOUGHT_END):
        # No reply follows the thought, and nothing says that the model finished it.
        return replace(reply, text=reply.text.removesuffix(THOUGHT_END))
    return reply


def _is_packed(row: DataRow, cell: Any) -> bool:
    """Whether a table's cell spells a conversation or a server's reply. Other JSON is the text."""
    if not row.separator or (value := structured(cell)) is cell:
        return False
    from_server = isinstance(value, Mapping) and ("choices" in value or "body" in value)
    return conversation(value) is not None or (from_server and replies(value)[0].text is not None)


def _prompted(problem: Problem, row: DataRow, columns: Columns) -> Problem:
    """The problem under the row's own prompt: a rendered text, or else a conversation."""
    prompt, messages = (sole(columns.value(row, name)) for name in ("prompt", "messages"))
    turns = conversation(columns.value(row, "messages"))
    if turns is None and isinstance(messages, str):
        turns = ({"role": "user", "content": storable(messages)},)
    # Beside `messages`, many data sets repeat the user's turn as `prompt`.
    repeated = any(turn["content"] == prompt for turn in turns or ())
    if turns and "prompt" not in columns.chosen and (repeated or "messages" in columns.chosen):
        return replace(problem, given_messages=turns)
    if prompt_turns := conversation(columns.value(row, "prompt")):
        return replace(problem, given_messages=prompt_turns)
    if isinstance(prompt, str):
        text = storable(prompt)
        # lm-evaluation-harness logs all that the model read. Elsewhere the text may be the user's
        # turn alone, so the problem has it in both forms, and the model's template decides.
        logged = (columns.key(row, "prompt") or "").startswith("arguments.")
        as_turn = turns or ({"role": "user", "content": text},)
        whole = logged or re.match(CONTROL_TAG, text)
        return replace(problem, prompt=text, given_messages=() if whole else as_turn)
    return replace(problem, given_messages=turns) if turns else problem


def _report(reasons: Counter[str], source: str) -> None:
    for kinds, meaning in (
        ((None,), "are not known, and count as the model's own stop. Write `length` for a budget"),
        (("refused", "error"), "are not the model's own stop, and count as cut off"),
    ):
        counted = [
            f"{excerpt(reason)} ({count:,} of {reasons.total():,})"
            for reason, count in reasons.most_common()
            if ending(reason) in kinds
        ]
        if counted:
            notify(f"{source}: the finish reasons {', '.join(counted[:5])} {meaning}.")
