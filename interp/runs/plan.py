"""From a study to its list of responses, with nothing loaded but the problems."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from interp.analyses.measurement import Settings
from interp.errors import InterpError
from interp.families.arithmetic.suites import PAPER_DATASETS, PAPER_LENGTHS, bounded_problems
from interp.families.files.sources import load_problems
from interp.families.files.task import Task
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.runs.analyses import ANALYSES
from interp.runs.study import MAX_PROBLEMS, Study

_MAX_TOTAL_STEPS = 20_000_000
_THINKING_TOKENS = 4096


@dataclass(frozen=True)
class Job:
    """One response to get. `rank` is its problem's place in the study, which `limits` count.

    `source` is the first problem that asks the same: the unit of splitting and resampling.
    """

    problem: Problem
    sample: int
    source: str
    split: str
    rank: int

    @property
    def id(self) -> str:
        return f"{self.problem.id}/sample{self.sample}" if self.sample else self.problem.id


@dataclass(frozen=True)
class Plan:
    study: Study
    settings: Settings
    jobs: Sequence[Job]

    @cached_property
    def inputs(self) -> str:
        """A hash of every prompt and answer, which changes when a data file or a template does."""
        digest = hashlib.sha256()
        for job in self.jobs:
            messages = self.settings.prompter.messages(job.problem)
            parts = (job.id, messages, str(job.problem.expected), job.problem.response)
            digest.update(ascii(parts).encode())
        return digest.hexdigest()


def make_plan(study: Study, problems: Sequence[Problem] | None = None) -> Plan:
    """Order the problems so that any first few cover every cell, and both splits, evenly."""
    cells: dict[object, list[Problem]] = defaultdict(list)
    for problem in problems or selected_problems(study):
        cells[_cell(problem)].append(problem)
    ordered = [
        (problem, "test" if (turn + place) % 2 else "dev")
        for turn, round_ in enumerate(zip_longest(*cells.values()))
        for place, problem in enumerate(round_)
        if problem
    ]
    if len(ordered) * (study.samples + 1) > MAX_PROBLEMS:
        raise InterpError(f"A study can have at most {MAX_PROBLEMS:,} responses.")
    needy = [name for name in study.analyses if ANALYSES[name].procedures]
    if needy and not all(problem.call for problem, _ in ordered):
        raise InterpError(f"The analysis {needy[0]} needs procedures, whose true values are known.")
    # The paper's datasets all start from one seed, and some of their short rows are the same.
    firsts: dict[str, tuple[str, str]] = {}
    jobs = [
        Job(problem, sample, *firsts.setdefault(problem.question, (problem.id, split)), rank)
        for rank, (problem, split) in enumerate(ordered)
        for sample in range(study.samples + 1)
    ]
    return Plan(study, _settings(study), jobs)


def selected_problems(study: Study) -> Iterator[Problem]:
    """The first `n` problems of each cell that the study keeps, in their source's order."""
    taken: Counter[object] = Counter()
    for problem in _problems(study):
        if _wanted(study, problem):
            taken[cell := _cell(problem)] += 1
            if study.n is None or taken[cell] <= study.n:
                yield problem
    if not taken:
        raise InterpError(
            "No problem has the steps, look-back, operation, range and type asked for."
        )


def _cell(problem: Problem) -> object:
    return len(problem.call.procedure) if problem.call else 0, *sorted(problem.tags.items())


def token_budget(study: Study, problem: Problem, thinks: bool) -> int:
    """About twice what a written-out trace takes, and room for a thought."""
    if study.max_tokens:
        return study.max_tokens
    budget = 512
    if call := problem.call:
        # A step restates two operands and gives a result, and a digit can be a token.
        sizes = (min(len(str(value)), 40) for value in call.values.values())
        budget = sum(36 + 4 * size for size in sizes) if study.trace else 64 + len(str(call.result))
    return budget + _THINKING_TOKENS * thinks


def _settings(study: Study) -> Settings:
    template = None if study.template is None else _read_template(study.template)
    copied = [
        "seed",
        "prefills",
        "tested_steps",
        "resamples",
        "temperature",
        "tolerance",
        "relative_tolerance",
    ]
    prompter = Prompter(study.trace, study.example_steps, template)
    return Settings(prompter, **{name: getattr(study, name) for name in copied})


def _read_template(path: Path) -> str:
    """White space that an editor does not show would change the prompt, and is dropped."""
    try:
        if path.stat().st_size > 2**20:
            raise InterpError(f"{path} is over 1 MB, which is too large for a template.")
        lines = path.read_text(encoding="utf-8-sig").rstrip().split("\n")
        return "\n".join(line.rstrip() for line in lines)
    except (OSError, UnicodeError) as error:
        raise InterpError(f"Cannot read the template {path} as UTF-8 text: {error}") from error


def _problems(study: Study) -> Iterable[Problem]:
    if isinstance(study.task, Task):
        return study.task.problems(study.given_responses)
    if study.task is not None or study.data is not None:
        return load_problems(
            None if study.task is None else str(study.task),
            study.data,
            columns=study.columns,
            labels=study.labels,
            with_responses=study.given_responses,
            join=study.join,
        )
    return _bounded(study) if study.suite == "bounded" else _paper(study)


def _bounded(study: Study) -> Iterator[Problem]:
    assert study.n is not None
    sizes = len(study.look_back), study.n
    if (
        math.prod(sizes) * len(study.steps) > MAX_PROBLEMS
        or math.prod(sizes) * sum(study.steps) > _MAX_TOTAL_STEPS
    ):
        raise InterpError(
            f"A study can have at most {MAX_PROBLEMS:,} problems and {_MAX_TOTAL_STEPS:,} steps."
        )
    for look_back in study.look_back:
        for length in study.steps:
            yield from bounded_problems(
                length, look_back, study.n, study.seed, study.operators, study.max_value
            )


def _paper(study: Study) -> Iterator[Problem]:
    if odd := set(study.steps) - set(PAPER_LENGTHS):
        raise InterpError(f"The paper suite has the lengths 5, 15, ..., 95, and not {min(odd)}.")
    if odd := set(study.look_back) - {dataset.look_back for dataset in PAPER_DATASETS}:
        raise InterpError(f"The paper suite has the look-backs 1 to 7, and not {min(odd)}.")
    if unknown := set(study.ranges) - {dataset.range for dataset in PAPER_DATASETS}:
        raise InterpError(f"The paper suite has the ranges 0-1, 1-10, 10-100, not {min(unknown)}.")
    if (study.n or 0) > 100:
        raise InterpError("The paper suite has 100 problems per cell.")
    longest = max(study.steps or PAPER_LENGTHS)
    for dataset in PAPER_DATASETS:
        for problem in dataset.problems():
            assert problem.call is not None
            if not _tags_wanted(study, problem) or len(problem.call.procedure) > longest:
                break
            yield problem


def _wanted(study: Study, problem: Problem) -> bool:
    if problem.call is None:
        return True
    length = len(problem.call.procedure)
    return length in (study.steps or [length]) and _tags_wanted(study, problem)


def _tags_wanted(study: Study, problem: Problem) -> bool:
    filters = {
        "look_back": study.look_back,
        "operation": study.operations,
        "range": study.ranges,
        "number_type": study.number_types,
    }
    return all(not kept or problem.tags.get(tag) in kept for tag, kept in filters.items())
