"""A stand-in for prefill: quote the start of the response in the user's turn.

The model then writes a turn of its own, which has to be cut to what follows the quoted start.
"""

import re

from interp.families.prompts import Messages
from interp.model.server.client import Reply, RequestError
from interp.model.server.prefill import after_repeat
from interp.model.thoughts import after_thought, thought_is_open

_CUE = (
    r"(?:<answer>(?! and </answer>)|\\boxed\{|####|\banswer(?:\*\*)?(?: is\b:?|:))"
    r"(?:[\s*$]|\\[(\[]|<answer>|\\boxed\{){0,12}"
)
_ANY_CUE = re.compile(_CUE, re.I)
_FINAL_CUE = re.compile(rf"{_CUE}\Z", re.I)
_CLOSERS = {"<answer>": "</answer>", "\\boxed{": "}"}
_BARE_ANSWER_LENGTH = 40


def quoted(messages: Messages, prefill: str) -> Messages:
    *earlier, last = messages
    task = "Give the answer at once" if _final_cue(prefill) else "Go on from where it stops"
    content = (
        f"{last['content']}\n\nHere is your response so far:\n\n{prefill}\n\n"
        f"{task}, without redoing or correcting it. Start your reply with: {_last_line(prefill)}"
    )
    return (*earlier, {**last, "content": content})


def continuation(prefill: str, reply: Reply, template_opens_thought: bool = False) -> str:
    """The part of the reply that follows `prefill`. A new thought is no part of it.

    >>> continuation("2 + 5 = 7\\n<answer>", Reply("Sure! <answer>7</answer>"))
    '7</answer>'
    """
    if (rest := _after_whole(prefill, reply.content)) is not None:
        return rest
    text = "" if thought_is_open(reply.content) else after_thought(reply.content).strip()
    if not text:
        return ""
    if (rest := _after_whole(prefill, text)) is not None:
        return rest
    if cue := _final_cue(prefill):
        return _after_cue(cue, text, reply.cut_off)
    rest = _after_last_line(prefill, text)
    thinking = thought_is_open("<think>" * template_opens_thought + prefill)
    return f"\n</think>\n{rest}" if thinking else rest


def _final_cue(prefill: str) -> str | None:
    match = _FINAL_CUE.search(prefill[-100:])
    return match[0] if match else None


def _last_line(prefill: str) -> str:
    return prefill.strip().rpartition("\n")[2].strip()


def _after_whole(start: str, text: str) -> str | None:
    """As `after_repeat`, but a start that ends in 31 is not repeated by 315 or 31.5."""
    rest = after_repeat(start, text)
    return None if rest and start[-1].isdigit() and re.match(r"\.?\d", rest) else rest


def _after_last_line(prefill: str, text: str) -> str:
    line, space = _last_line(prefill), prefill[len(prefill.rstrip()) :]
    if line in text and (rest := _after_whole(line + space, text[text.index(line) :])) is not None:
        return rest
    return text if space else f"\n{text}"


def _after_cue(cue: str, text: str, cut_off: bool) -> str:
    opener = max(_CLOSERS, key=cue.rfind) if any(name in cue for name in _CLOSERS) else None
    closer = _CLOSERS[opener] if opener else ""
    cues = list(_ANY_CUE.finditer(text))
    if opener and (same := [match for match in cues if opener in match[0]]):
        return text[same[0].start() + same[0][0].rindex(opener) + len(opener) :]
    answer = text[cues[0].end() :] if cues else text
    value, closed, _ = answer.partition("</answer>")
    value, ended, more = value.strip().partition("\n")
    if cut_off and not closed and not (cues and ended):
        return ""
    # Read as a continuation, the first number of a fresh solution would pass for the answer.
    if not cues and (len(value) > _BARE_ANSWER_LENGTH or more or "=" in value):
        raise RequestError("The model wrote a new solution instead of the answer.")
    if cues and "\\boxed{" in cues[0][0]:
        value = value.rpartition("}")[0]
    gap = " " if cue[-1].isalpha() or cue[-1] in ":#" else ""
    return f"{gap}{value.strip('*. ')}{closer}"
