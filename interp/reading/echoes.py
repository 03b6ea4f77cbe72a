"""Telling what a model says itself from what it recites, and from samples of the format."""

import re
from collections.abc import Callable, Sequence
from os.path import commonprefix

from interp.reading.answers import same_answer
from interp.reading.asked import Asked
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer
from interp.reading.sentences import sentences

# Recitals and samples come before a model's own answer, so only this many answers are examined.
_EXAMINED = 16
_NEAR = 200

_EXAMPLE_HEADING = re.compile(r"\W*(?:worked )?example\b|\W*(?:Q|Question|Problem):", re.I)


IsForeign = Callable[[str], bool] | None


_AS_EXAMPLE = re.compile(
    r"\b(?:(?P<plainly>examples?|samples?|placeholder|e\.g\.|for instance|such as)"
    r"|like|format(?:ted)?|template|shape"
    r"|form|instructions?|prompt|says|said)(?!\w)(?:[^.!?\n]|\.(?! )){0,60}(?:(?<=:)\s+)?$",
    re.I,
)
# "<answer>7</answer> (just a sample)" and "<answer>7</answer>, with my own number inside".
_CALLED_SAMPLE = re.compile(
    r"(?:\s+(?=\(|That\b|This\b))?[^\n<=]{0,80}?\b"
    r"(?:example(?!,)|sample|placeholder|dummy|template|illustrat\w+|the format"
    r"|made[- ]up|(?:my|your) own|(?:real|actual) (?:number|value|result|answer))\b",
    re.I,
)
# "They want <answer>7</answer> at the end" speaks of the instructions.
_INSTRUCTED = re.compile(
    r"\b(?:ask(?:s|ed)?|wants?|reply|respond|output|write|put|wrap)\b[^.!?\n]{0,40}$", re.I
)
_GOES_ON = re.compile(r"[,`*\"]* [a-z]")
_ONLY_MARKUP = re.compile(r"(?:<[^<>]{1,40}>|[\W_])*+")


def without_recitals(
    asked: Asked, text: str, prompt: str, answers: Sequence[Answer], is_foreign: IsForeign = None
) -> str:
    """The text with every recited worked example blanked out, so that offsets still hold.

    `is_foreign` tells whether some working is that of another procedure.
    """
    for answer in answers[:_EXAMINED]:
        start = _recital_start(asked, text, prompt, answer, is_foreign)
        if start is not None:
            text = text[:start] + "\n" * (answer.frame_end - start) + text[answer.frame_end :]
    # With no prompt to compare with: another question is answered, and then ours is put.
    posed = text.find(asked.question)
    solved_another = answers and answers[0].end <= posed < answers[-1].start
    if solved_another and _EXAMPLE_HEADING.match(text[:_NEAR]):
        return "\n" * posed + text[posed:]
    return text


def _recital_start(
    asked: Asked, text: str, prompt: str, answer: Answer, is_foreign: IsForeign
) -> int | None:
    """Where the text begins to repeat the prompt, if it repeats a solution up to this answer."""
    frame = text[answer.frame_start : answer.frame_end]
    if frame not in prompt or prompt.count(asked.question) > 1:
        return None
    places = list(re.finditer(re.escape(frame), prompt))[:_EXAMINED]
    backwards = text[: answer.frame_end][::-1]
    shared = max(len(commonprefix([backwards, prompt[: at.end()][::-1]])) for at in places)
    start = answer.frame_end - shared
    if is_foreign:
        return start if is_foreign(text[start : answer.frame_start]) else None
    # Stock phrases recur by chance. A whole sentence of working does not.
    working = [
        (begin, end)
        for begin, end in sentences(text, max(0, start - 1), answer.frame_end)
        if begin >= start and end <= answer.frame_start and text[end : end + 1].isspace()
    ]
    specific = asked.kind != "number" or any(find_numbers(text, *s) for s in working)
    return start if specific and sum(end - begin for begin, end in working) >= 12 else None


def own_answers(text: str, prompt: str, answers: Sequence[Answer]) -> list[Answer]:
    """The answers that are not examples of the format."""
    examined = answers[:_EXAMINED]
    meant = [a for a in examined if not _is_example(text, prompt, a, last=a is answers[-1])]
    return [*meant, *answers[_EXAMINED:]]


def _is_example(text: str, prompt: str, answer: Answer, last: bool) -> bool:
    near = max(0, answer.frame_start - _NEAR)
    introduced = _AS_EXAMPLE.search(text, near, answer.frame_start)
    instructed = _GOES_ON.match(text, answer.frame_end) and _INSTRUCTED.search(
        text, near, answer.frame_start
    )
    called = not last and (instructed or _CALLED_SAMPLE.match(text, answer.frame_end))
    in_prompt = text[answer.frame_start : answer.frame_end] in prompt
    if not (introduced or called or in_prompt) or _ONLY_MARKUP.fullmatch(text, answer.frame_end):
        return False
    if isinstance(answer.value, str):
        return bool(introduced or called) and not last
    working = find_numbers(text, near, answer.frame_start)[-3:]
    if any(same_answer(number.value, answer.value) for number in working):
        return False
    if called:
        return True
    if not introduced:
        return not working and not last
    # "In the required format: <answer>5</answer>" can be the real thing, if nothing follows it up.
    followed_up = not last or bool(_GOES_ON.match(text, answer.frame_end))
    return followed_up or in_prompt or bool(introduced["plainly"])
