"""Telling a sample of the answer's format from an answer."""

import re
from collections.abc import Sequence

from interp.reading.answers import same_answer
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer

# Samples come before a model's own answer, so only this many answers are examined.
_EXAMINED = 16
_NEAR = 200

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
