"""From a study to its list of responses, with nothing loaded but the problems."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from interp.analyses.measurement import Settings
from interp.errors import InterpError
from interp.families.problem import Problem
from interp.runs.analyses import ANALYSES
from interp.runs.problems import cell, study_problems, study_prompter
from interp.runs.study import MAX_PROBLEMS, Study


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
            digest.update((ascii(parts) + (job.problem.fingerprint or "")).encode())
        return digest.hexdigest()


def make_plan(study: Study, problems: Sequence[Problem] | None = None) -> Plan:
    """Order the problems so that any first few cover every cell, and both splits, evenly."""
    cells: dict[object, list[Problem]] = defaultdict(list)
    for problem in study_problems(study, problems or None):
        cells[cell(problem)].append(problem)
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


def _settings(study: Study) -> Settings:
    copied = [
        "seed",
        "prefills",
        "tested_steps",
        "resamples",
        "temperature",
        "tolerance",
        "relative_tolerance",
    ]
    return Settings(study_prompter(study), **{name: getattr(study, name) for name in copied})
