"""Finding the answers in a response, by the order of evidence in `docs/reading-responses.md`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from interp.reading import algebra, frames, guesses
from interp.reading.asked import Asked
from interp.reading.echoes import own_answers
from interp.reading.quantities import given_numbers
from interp.reading.response import Answer
from interp.reading.sentences import PLAIN_THINK_CLOSE, PLAIN_THINK_OPEN, THINK_CLOSE, THINK_OPEN

Rule = tuple[str, frames.Finder]

_TAG: Rule = ("tag", frames.tagged)
_BOX: Rule = ("box", frames.boxed)
_ANNOUNCED: tuple[Rule, ...] = (
    ("field", frames.field),
    _TAG,
    _BOX,
    ("hashes", frames.announced_by(frames.HASHES)),
    ("final_answer", frames.announced_by(frames.FINAL)),
    ("answer_phrase", frames.announced_by(frames.ANSWER)),
)
_A_COLON: Rule = ("answer_phrase", frames.announced_by(frames.A_COLON))
_LABEL_GUESSES: tuple[Rule, ...] = (("opening", guesses.leading), ("verdict", guesses.verdict))
_CONCLUSION: Rule = ("conclusion", guesses.concluding)

_THINK_OPEN = re.compile(THINK_OPEN)
_THINK_CLOSE = re.compile(THINK_CLOSE)
_PLAIN_OPEN = re.compile(PLAIN_THINK_OPEN)
_PLAIN_CLOSE = re.compile(f"{THINK_CLOSE}|{PLAIN_THINK_CLOSE}")
_OPENS_THOUGHT = re.compile(rf"(?:{THINK_OPEN})\Z")
_ASIDE = re.compile(r"<(?:think(?:ing)?|thought|reasoning|scratchpad|analysis)>")
_ANY_OPEN = re.compile(f"{THINK_OPEN}|{_ASIDE.pattern}")
_NEW_QUESTION = re.compile(
    r"""(?: ^[\#*\[ ]{0,6}(?i:new[ ]|next[ ])?
            (?i:q|question|problem|exercise|example(?=[ ][0-9])|user|human)
            (?:[ ]?\#?[0-9]{1,3})?[*\]]{0,2}(?:[:.]|\r?$)
        | (?<=[.!][ ])(?:Q|Question):
        | (?P<unheaded>)(?<=\n\n)(?=[^\n]{1,400}\?\s{1,4}(?:A|Answer|Solution):)
        | <\|im_start\|>user | <\|user\|> | <start_of_turn>user | <\|end_?of_?text\|>
    )[*\s]{0,9}+(?P<asks>(?:[^a-z\n]|(?:wh[a-z]+|how)[ ]).{0,400})""",
    re.M | re.X,
)
_TERM = re.compile(r"[0-9]+|[^\W\d_]{4,}")
# A response that asks itself more questions than this is not running on.
_HEADINGS = 8


def find_answers(asked: Asked, text: str, prompt: str = "", cut_off: bool = False) -> list[Answer]:
    r"""The answers of the surest kind that the text has, in order. The first one counts.

    `prompt` shows which samples of the format the model saw, and whether the chat template opened
    a thinking block. `cut_off` says that the token budget ended the text.

    >>> [(a.value, a.rule) for a in find_answers(Asked(), r"<think>\boxed{13}?</think>Answer: 42")]
    [(42, 'answer_phrase')]
    """
    closings = list(_closings(text, prompt))
    if not closings and (_OPENS_THOUGHT.search(prompt.rstrip()[-40:]) or _PLAIN_OPEN.match(text)):
        return []
    if len(closings) > 1 and not text[closings[-1].end() :].strip():
        closings.pop()  # a stray mark after the reply
    thought_end, reply = closings[-1].span() if closings else (0, 0)
    # A finished reply may just have forgotten to close a tag such as `<reasoning>`.
    if unclosed := (_ANY_OPEN if cut_off else _THINK_OPEN).search(text, reply):
        text, cut_off = text[: unclosed.start()], False
    # Some marks are letters, which would run into the first word of the reply.
    text = text[:thought_end] + "\n" * (reply - thought_end) + text[reply:]

    if asked.procedure:
        searches = (_TAG, 0), (_BOX, reply), (_BOX, 0)
        by_rule = (_by_rule(asked, text, prompt, cut_off, *search)[0] for search in searches)
        return next(filter(None, by_rule), [])
    answers = _before_running_on(asked, text, prompt, reply) or _in_reply(
        asked, text, prompt, cut_off, reply
    )
    if answers is None:
        return []
    if (aside := _ASIDE.search(text, 0, reply)) and all(a.rule == "conclusion" for a in answers):
        # What is announced before a thought opens is no draft.
        answers = _in_reply(asked, text[: aside.start()] + "\n", prompt, True, 0) or answers
    if not answers and reply and not cut_off:
        # Only a finished reply that says nothing leaves the answer to the thought's last draft.
        drafts = (_by_rule(asked, text, prompt, cut_off, rule, 0)[0] for rule in (_TAG, _BOX))
        answers = [replace(last, rule="thought") for last in next(filter(None, drafts), [])[-1:]]
    return [_worked_out(asked, first) for first in answers[:1]] + answers[1:]


def cued_answer(asked: Asked, cue: str, continuation: str) -> Answer | None:
    """The answer with which a model continues a cue such as `<answer>` or `The answer is `.

    Spans are offsets in `cue + continuation`. The cue may lack its last characters, which the
    continuation then supplies, and the frame need not be closed.
    """
    answer = frames.cued(asked, cue + continuation, len(cue))
    return answer and _worked_out(asked, answer)


def thinking_end(text: str) -> int | None:
    """Where the mark that closes a thinking block starts, if the text has one."""
    closing = next(_closings(text), None)
    return closing.start() if closing else None


def starts_in_thought(text: str) -> bool:
    """Whether the text closes a thought that it did not open, as when a chat template did."""
    closing = _THINK_CLOSE.search(text)
    return closing is not None and not _ANY_OPEN.search(text, 0, closing.start())


def _closings(text: str, prompt: str = "") -> Iterator[re.Match[str]]:
    """The marks that close a thought. The plain word `answer` is one only in s1's format."""
    is_s1 = _PLAIN_OPEN.match(text) or prompt.rstrip().endswith("<|im_start|>think")
    return (_PLAIN_CLOSE if is_s1 else _THINK_CLOSE).finditer(text)


def _in_reply(
    asked: Asked, text: str, prompt: str, cut_off: bool, start: int
) -> list[Answer] | None:
    """The answers from `start` on, or None if the reply announces something that is no answer."""
    announced = _ANNOUNCED if asked.labels else (*_ANNOUNCED, _A_COLON)
    guessed = (*_LABEL_GUESSES, _CONCLUSION) if asked.labels else (_CONCLUSION,)
    declined: list[frames.NonAnswer] = []
    for rule in (*announced, *guessed):
        if rule in guessed and (cut_off or any(one.final for one in declined)):
            break
        answers, non_answers = _by_rule(asked, text, prompt, cut_off, rule, start)
        if answers:
            return answers
        # Weaker evidence from before an announcement cannot stand in for it.
        declined += non_answers
        start = max([start, *(one.end for one in non_answers)])
    return None if declined else []


def _by_rule(
    asked: Asked, text: str, prompt: str, cut_off: bool, rule: Rule, start: int
) -> tuple[list[Answer], list[frames.NonAnswer]]:
    name, finder = rule
    framed = list(finder(asked, text, start))
    # A value that runs into the cut may be the start of a longer one.
    limit = len(text.rstrip(".,")) if cut_off else len(text) + 1
    answers = [replace(a, rule=name) for a in framed if isinstance(a, Answer) and a.end < limit]
    non_answers = [one for one in framed if isinstance(one, frames.NonAnswer)]
    return own_answers(text, prompt, answers), non_answers


def _before_running_on(asked: Asked, text: str, prompt: str, start: int) -> list[Answer]:
    """The answers that a reply gives before it goes on to a question of its own making."""
    for end in _invented_questions(asked, text, start):
        answers = _in_reply(asked, text[:end], prompt, False, start) or []
        # A list of the question's own numbers concludes nothing.
        if any(a.rule != "conclusion" or a.value not in given_numbers(asked) for a in answers):
            return answers
    return []


def _invented_questions(asked: Asked, text: str, start: int) -> Iterator[int]:
    """Where headings put a question with a new number, or with mostly new words."""
    if _NEW_QUESTION.match(text, len(text) - len(text[start:].lstrip())):
        # The reply opens with a question, so it may recite examples before it comes to ours.
        start = max(start, text.find(asked.question, start))
    for place, heading in enumerate(islice(_NEW_QUESTION.finditer(text, start), _HEADINGS)):
        known = set(_TERM.findall(f"{asked.question} {text[: heading.start()]}".lower()))
        terms = _TERM.findall(heading["asks"].lower())
        new = [term for term in terms if term not in known]
        # A reply that works by asking itself questions has new words in each.
        reworded = place == 0 and heading["unheaded"] is None and 2 * len(new) > len(terms)
        if reworded or any(map(str.isdigit, new)):
            yield heading.start()


def _worked_out(asked: Asked, answer: Answer) -> Answer:
    """Where a number is asked for, `2^{5}` as 32."""
    if asked.kind != "number" or not isinstance(answer.value, str):
        return answer
    with suppress(algebra.Undecided):
        if (evaluated := algebra.evaluate(answer.value)) and evaluated.rational:
            return replace(answer, value=evaluated.value)
    return answer
