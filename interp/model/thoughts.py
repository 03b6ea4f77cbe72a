"""Thinking blocks in a response, under any of the marks that models use for them."""

import re
from collections.abc import Sequence

from interp.reading.sentences import PLAIN_THINK_CLOSE, PLAIN_THINK_OPEN, THINK_CLOSE, THINK_OPEN


def after_thought(text: str) -> str:
    """What follows the last mark that closes a thought, or all of a text that has none."""
    return re.split(THINK_CLOSE, text)[-1]


def thought_is_open(text: str) -> bool:
    if re.match(PLAIN_THINK_OPEN, text):
        return not re.search(f"{THINK_CLOSE}|{PLAIN_THINK_CLOSE}", text)
    return bool(re.search(THINK_OPEN, after_thought(text)))


def lacks_opening(text: str) -> bool:
    """Whether the text closes a thought that the chat template opened, as R1's does."""
    return bool(re.search(THINK_CLOSE, text)) and not re.search(THINK_OPEN, text)


def stop_end(prompt: str, prefill: str, text: str, stops: Sequence[str]) -> int | None:
    """Where in `text`, which continues `prefill`, the first stop string outside a thought ends.

    A model may rehearse its answer's format while it thinks. A stop string of white space alone
    asks for one line or paragraph, so it counts anywhere.

    >>> stop_end("", "<think>", "A</answer></think>B</answer>C", ["</answer>"])
    28
    """
    opened = re.search(rf"(?:{THINK_OPEN})\Z", prompt.rstrip()[-60:])
    before = f"<think>{prefill}" if opened else prefill
    ends = sorted((m.end(), stop) for stop in stops for m in re.finditer(re.escape(stop), text))
    for end, stop in ends:
        if stop.isspace() or not thought_is_open(before + text[: end - len(stop)]):
            return end
        if not thought_is_open(before + text[:end]):
            return end  # The stop string is the mark that closes the thought.
    return None
