"""What every measurement is given, and what it hands back.

A measurement is a function `(engine, attempts, settings)` that yields `(table name, rows)`.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from interp.families.arithmetic.drafts import Drafter
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.families.reading import read_trace
from interp.model.base import Completion, Engine, Prompt, Request
from interp.text.reading import Reading, WrittenStep

Row = dict[str, Any]
#: A list of rows, or a mapping from column names to arrays.
Rows = Sequence[Row] | Mapping[str, Any]
Output = Iterator[tuple[str, Rows]]


@dataclass(frozen=True)
class Settings:
    prompter: Prompter = field(default_factory=Prompter)
    seed: int = 0
    prefills: tuple[str, ...] = ()
    tested_steps: int | None = None
    resamples: int = 8
    temperature: float = 0.7
    tolerance: float = 1e-3
    relative_tolerance: float = 0.0

    def rng(self, *purpose: object) -> random.Random:
        """A generator of its own for each purpose, so no draw depends on the order of the work."""
        return random.Random("/".join(map(str, (self.seed, *purpose))))

    @property
    def tolerances(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance, "relative": self.relative_tolerance}


@dataclass(frozen=True)
class Attempt:
    """A problem, and the response that is being studied. `ids` are its tokens, where known."""

    id: str
    problem: Problem
    prompt: Prompt
    max_tokens: int
    trace: Reading
    ids: tuple[int, ...] | None = None

    @property
    def steps(self) -> list[WrittenStep]:
        """The written steps, without any that the model invented past a procedure's end."""
        call = self.problem.call
        return [s for s in self.trace.steps if call is None or s.number <= len(call.procedure)]

    def tested(self, settings: Settings) -> list[WrittenStep]:
        """The steps that costly tests cover: all, or a seeded sample."""
        steps = self.steps
        count = min(len(steps), settings.tested_steps or len(steps))
        chosen = settings.rng(self.id, "tested").sample(range(len(steps)), count)
        return [steps[index] for index in sorted(chosen)]

    def request(self, prefill: str = "", **options: Any) -> Request:
        """A request to write the rest of a response that starts with `prefill`."""
        has_examples = any("Step" in message["content"] for message in self.prompt.messages[1:2])
        draft = Drafter(self.problem, prefill, has_examples) if self.problem.call else None
        # Without a chat template nothing ends the turn, and a model goes on to invent problems.
        stop = ("\nfunction(x, y):",) if len(self.prompt.messages) > 1 else ()
        return replace(Request(self.prompt, prefill, self.max_tokens, stop, draft=draft), **options)

    def answer_only(self, engine: Engine, settings: Settings) -> "Attempt":
        """The same problem, not yet answered, under our prompt that asks for no trace."""
        messages = replace(settings.prompter, trace=False, template=None).messages(self.problem)
        return replace(self, prompt=engine.render(messages), trace=Reading("", (), ()), ids=None)

    def read(self, completion: Completion, prefill: str = "") -> Reading:
        return read_trace(
            self.problem,
            prefill + completion.text,
            prompt=self.prompt.text,
            cut_off=completion.finish_reason == "length",
        )


Measurement = Callable[[Any, Sequence[Attempt], Settings], Output]


def grid(axes: Mapping[str, Sequence[Any]], **columns: Any) -> dict[str, Any]:
    """Arrays with one dimension per axis, as the columns of a long table. Scalars are repeated.

    >>> grid({"step": [1, 2], "layer": [0]}, mass=np.array([[0.5], [0.25]]))["step"].tolist()
    [1, 2]
    """
    mesh = np.meshgrid(*(np.asarray(axis) for axis in axes.values()), indexing="ij")
    filled = {
        name: np.broadcast_to(
            np.asarray(value, object if isinstance(value, str) else None), mesh[0].shape
        )
        for name, value in columns.items()
    }
    return {
        name: array.ravel() for name, array in (dict(zip(axes, mesh, strict=True)) | filled).items()
    }
