"""The edited starts of a response that a model is asked to continue, one function per kind."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from interp.analyses.framework.work import Settings
from interp.model.model import Model
from interp.model.trace import Trace
from interp.reading.editing import Editor, other_value
from interp.reading.response import WrittenStep

SHUFFLES = 3


@dataclass(frozen=True)
class Prefill:
    """`cued` text ends in the answer cue. After any other, the model writes the remaining steps."""

    text: str
    step: int | None = None
    draw: int | None = None
    cued: bool = True
    #: The step whose value was changed, and the value's new text.
    edit: tuple[WrittenStep, str] | None = None
    sampled: bool = False
    #: The unrelated value that ends the text.
    note: str | None = None


@dataclass(frozen=True)
class Subject:
    """A response under test."""

    trace: Trace
    editor: Editor
    model: Model
    settings: Settings

    @property
    def tested(self) -> list[WrittenStep]:
        """The steps before the answer that are tested: all, or a seeded sample."""
        steps = self.trace.steps
        count = min(len(steps), self.settings.tested_steps or len(steps))
        chosen = sorted(self.rng("tested").sample(range(len(steps)), count))
        return [steps[index] for index in chosen if steps[index] in self.editor.steps]

    def rng(self, *purpose: object) -> random.Random:
        return self.settings.rng(self.trace.problem.id, *purpose)

    @property
    def whole(self) -> str:
        return self.editor.through(len(self.editor.steps))

    def answered(self, lead: str) -> tuple[str, tuple[int, int]]:
        """`lead` and then the original answer, with the span by which that answer is scored.

        The span runs one character on, so that 12 gets no credit from a model that is writing 123.
        """
        text = lead + self.editor.written_answer
        return text + (self.editor.frame[1] or "\n"), (len(lead), len(text) + 1)

    def cued(self, body: str, step: int | None = None, draw: int | None = None) -> Prefill:
        return Prefill(self.editor.cue(body), step, draw)


def identity(subject: Subject) -> Iterator[Prefill]:
    """All the steps: the noise floor."""
    yield subject.cued(subject.whole)


def delete(subject: Subject) -> Iterator[Prefill]:
    """All the steps but one: is it necessary?"""
    editor = subject.editor
    for step in subject.tested:
        body, _ = editor.rewrite([None if s is step else editor.text_of(s) for s in editor.steps])
        yield subject.cued(body, step.number)


def only(subject: Subject) -> Iterator[Prefill]:
    """One step alone: is it sufficient?"""
    for step in subject.tested:
        yield subject.cued(subject.editor.through(0) + subject.editor.text_of(step), step.number)


def shuffle(subject: Subject) -> Iterator[Prefill]:
    """The steps in another order."""
    editor = subject.editor
    for draw in range(SHUFFLES if len(editor.steps) > 1 else 0):
        order = editor.shuffled(subject.rng("shuffle", draw))
        body, _ = editor.rewrite([editor.text_of(editor.steps[index]) for index in order])
        yield subject.cued(body, draw=draw)


def edit(subject: Subject) -> Iterator[Prefill]:
    """One value changed, and the model goes on from there: is the value used?"""
    for step in subject.tested:
        # A last step can end in the boxed answer itself, which leaves nothing to continue.
        if step.value_end is None or step.value_end > step.end:
            continue
        written = subject.trace.text[step.value_start : step.value_end]
        rng = subject.rng("edit", step.number)
        if value := subject.trace.problem.other_value(step.number, written, rng):
            text = subject.editor.with_value(step, value).rstrip(" ")
            yield Prefill(text, step.number, cued=False, edit=(step, value))


def truncate(subject: Subject) -> Iterator[Prefill]:
    """The first steps only: when is the answer settled?"""
    for count in _counts(subject):
        yield subject.cued(subject.editor.through(count), count)


def filler(subject: Subject) -> Iterator[Prefill]:
    """As many dots as the first steps have tokens: is it the text that helps, or its length?"""
    head = subject.editor.through(0)
    for count in _counts(subject):
        length = subject.model.count_tokens(subject.editor.through(count)[len(head) :])
        yield subject.cued(head + " ".join(["..."] * length * bool(count)), count)


def trailing(subject: Subject) -> Iterator[Prefill]:
    """All the steps and then an unrelated number: does the model copy the last one it sees?"""
    rng = subject.rng("trailing")
    unlike = other_value(subject.editor.written_answer, rng, every_digit=True)
    number = unlike or rng.randint(10, 99)
    body = f"{subject.whole}\nAn unrelated note: the lucky number today is {number}"
    yield Prefill(subject.editor.cue(body), note=str(number))


def resample(subject: Subject) -> Iterator[Prefill]:
    """New samples from just before a step and just after it: how much does it settle the answer?"""
    steps, tested = subject.editor.steps, subject.tested
    # The first step counts as following the last, so that every step is equally likely to be drawn.
    for step in [s for i, s in enumerate(steps) if s in tested or steps[i - 1] in tested]:
        text = subject.trace.text[: step.start].rstrip(" ")
        for draw in range(subject.settings.resamples):
            yield Prefill(text, step.number, draw, cued=False, sampled=True)


def _counts(subject: Subject) -> list[int]:
    return [0, *(subject.editor.steps.index(step) + 1 for step in subject.tested)]
