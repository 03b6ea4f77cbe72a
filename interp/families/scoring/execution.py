"""How much of a procedure a trace executes and, if too little, why."""

import re

from interp.reading.response import Reading

# The published count calls a trace exact within this many labels of the procedure's length.
PAPER_MARGIN = 2

_LABEL = re.compile(r"\bstep[ \t]*0*([0-9]+)[ *]{0,3}:", re.I)
# A loop is an ending that repeats at least this often, over at least this many characters.
_REPEATS = 3
_LOOP_LENGTH = 80
_LONGEST_PERIOD = 5000


def execution(trace: Reading, length: int) -> str:
    """`under` if a step was not attempted, else `over` if an extra one was, else `exact`."""
    numbers = attempted(trace)
    if sum(number <= length for number in numbers) < length:
        return "under"
    return "over" if len(numbers) > length else "exact"


def attempted(trace: Reading) -> list[int]:
    """The numbers of the steps that have a value, and of those whose value is unread."""
    return [*(step.number for step in trace.steps), *trace.unread]


def under_cause(trace: Reading, length: int) -> str | None:
    if execution(trace, length) != "under":
        return None
    numbers = attempted(trace)
    last = max(numbers, default=0)
    # If an answer follows the steps, the model ended them itself.
    concluded = trace.steps and trace.answers and trace.answers[-1].start >= trace.steps[-1].end
    if last < length and not concluded:
        if ends_in_loop(trace.text):
            return "looped"
        if trace.cut_off:
            return "cut_off"
    if not numbers:
        return "no_trace"
    return "skipped" if last > len(numbers) else "stopped_early"


def ends_in_loop(text: str) -> bool:
    text = text.rstrip()
    ending = text[-8:]
    floor = max(0, len(text) - _LONGEST_PERIOD)
    position = len(text) - len(ending)
    while ending and (position := text.rfind(ending, floor, position + len(ending) - 1)) >= 0:
        period = len(text) - len(ending) - position
        span = max(_REPEATS * period, _LOOP_LENGTH)
        if span <= len(text) and text[-span:-period] == text[period - span :]:
            return True
    return False


def paper_count(text: str, length: int) -> int:
    """Distinct `Step N:` labels, minus the procedure's length."""
    return len(set(_LABEL.findall(text))) - length


def paper_execution(count: int) -> str:
    return "under" if count < -PAPER_MARGIN else "over" if count > PAPER_MARGIN else "exact"
