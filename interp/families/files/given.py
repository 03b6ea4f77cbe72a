"""The responses that rows already have, with the prompts that they answered and their endings."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from interp.errors import InterpWarning
from interp.families.files.columns import Columns
from interp.families.files.replies import Reply, conversation, reason_word, replies
from interp.families.files.row import Row, excerpt, is_blank, sole, storable, structured
from interp.families.problem import Problem
from interp.text.endings import ending

#: The field in which `interp score` writes a response that no column holds as plain text.
RESPONSE_TEXT = "response_text"


@dataclass(frozen=True)
class Entry:
    """A problem, and the row that it came from."""

    problem: Problem
    row: Row
    #: The column that holds the response as plain text, if one does.
    response_key: str | None = None
    #: The score that the row gives its response, and where it has it.
    score: Any = None
    score_key: str | None = None


def with_given(entries: Sequence[Entry], columns: Columns, source: str) -> list[Entry]:
    """One entry for each response of each row."""
    given = []
    reasons = Counter[str]()
    for entry in entries:
        row = entry.row
        key = columns.key(row, "response")
        asked = _prompted(entry.problem, row, columns)
        found = _replies(row, columns)
        scores = columns.value(row, "score")
        scores = scores if isinstance(scores, list) else [scores]
        # One score cannot stand for several responses. Of several for one, the first counts.
        scores = scores if len(scores) >= len(found) else [None] * len(found)
        pairs = list(zip(found, scores, strict=False))
        # A row of a scored file stands for the one response that it was written for.
        own = [pair for pair in pairs if pair[0].text == row.fields.get(RESPONSE_TEXT, ...)]
        for reply, score in own[:1] or pairs:
            reason = "stop" if reply.reason is None else reply.reason
            reasons[reason] += 1
            cut_off = ending(reason) not in ("stop", None)
            plain = reply.text is None or isinstance(row.fields.get(key or ""), str | int | float)
            given.append(
                Entry(
                    replace(asked, response=reply.text, cut_off=cut_off),
                    row,
                    key if plain and not _is_packed(row, columns.cell(row, "response")) else None,
                    score,
                    columns.key(row, "score"),
                )
            )
    _report(reasons, source)
    if len(given) > len(entries):
        notice = f"{source}: {len(entries):,} rows hold {len(given):,} responses. Each is read."
        warnings.warn(notice, InterpWarning, stacklevel=2)
    return given


def given_problems(entries: Sequence[Entry]) -> list[Problem]:
    """The problems for a model to read. Each needs its response, and should have its prompt."""
    for entry in entries:
        if entry.problem.response is None:
            raise entry.row.error("the response is missing or is not text.")
    problems = [entry.problem for entry in entries]
    rendered = sum(problem.prompt is not None for problem in problems)
    unknown = sum(not problem.given_messages for problem in problems) - rendered
    if rendered:
        notice = (
            f"{rendered:,} responses are read under their own `prompt`, exactly as it is, with no "
            "chat template or worked examples added. If it is only the user's turn, pass --column "
            "messages=prompt."
        )
        warnings.warn(notice, InterpWarning, stacklevel=2)
    if unknown:
        notice = (
            f"{unknown:,} responses have no `prompt` or `messages`, so they are read under our "
            "own prompt, which the model may never have seen. It has no worked examples unless "
            "--examples is given: `interp run` generates with --examples 2."
        )
        warnings.warn(notice, InterpWarning, stacklevel=2)
    return problems


def _replies(row: Row, columns: Columns) -> list[Reply]:
    cell, reason = columns.cell(row, "response"), columns.value(row, "finish_reason")
    # A table has no null: an empty cell stands for it.
    if row.separator and cell == "":
        cell = None
    found = replies(structured(cell) if _is_packed(row, cell) else cell)
    own = (
        reason if isinstance(reason, list) and len(reason) == len(found) else [reason] * len(found)
    )
    return [
        reply if is_blank(word) else replace(reply, reason=reason_word(word))
        for reply, word in zip(found, own, strict=True)
    ]


def _is_packed(row: Row, cell: Any) -> bool:
    """Whether a table's cell spells a conversation or a server's reply. Other JSON is the text."""
    if not row.separator or (value := structured(cell)) is cell:
        return False
    from_server = isinstance(value, Mapping) and ("choices" in value or "body" in value)
    return conversation(value) is not None or (from_server and replies(value)[0].text is not None)


def _prompted(problem: Problem, row: Row, columns: Columns) -> Problem:
    """The problem under the row's own prompt: a rendered text, or else a conversation."""
    prompt, messages = (sole(columns.value(row, name)) for name in ("prompt", "messages"))
    turns = conversation(columns.value(row, "messages"))
    if turns is None and isinstance(messages, str):
        turns = ({"role": "user", "content": storable(messages)},)
    # Beside `messages`, many data sets repeat the user's turn as `prompt`.
    repeated = any(turn["content"] == prompt for turn in turns or ())
    if turns and "prompt" not in columns.chosen and (repeated or "messages" in columns.chosen):
        return replace(problem, given_messages=turns)
    if own := conversation(columns.value(row, "prompt")):
        return replace(problem, given_messages=own)
    if isinstance(prompt, str):
        return replace(problem, prompt=storable(prompt))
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
            notice = f"{source}: the finish reasons {', '.join(counted[:5])} {meaning}."
            warnings.warn(notice, InterpWarning, stacklevel=2)
