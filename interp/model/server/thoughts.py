"""Thinking blocks in a server's reply, under any of the marks that models use for them."""

import re

from interp.text.sentences import THINK_CLOSE, THINK_OPEN


def after_thought(text: str) -> str:
    """What follows the last mark that closes a thought, or all of a text that has none."""
    return re.split(THINK_CLOSE, text)[-1]


def thought_is_open(text: str) -> bool:
    return bool(re.search(THINK_OPEN, after_thought(text)))


def lacks_opening(text: str) -> bool:
    """Whether the text closes a thought that the chat template opened, as R1's does."""
    return bool(re.search(THINK_CLOSE, text)) and not re.search(THINK_OPEN, text)
