"""From a study to its responses and its work, with nothing loaded but the problems."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from interp.analyses.framework.selection import Selection, builtin_works, for_any_text, select
from interp.analyses.framework.work import Settings, Work
from interp.datasets.task import Task
from interp.errors import InterpError, collected_notices, nearest
from interp.families.problem import Problem
from interp.model.server.client import public_url
from interp.runs.guiding import stored_guide
from interp.runs.models import model_name
from interp.runs.problems import cell, study_problems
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
        return self.problem.id

    @cached_property
    def digest(self) -> str:
        """Changes with anything that the model sees, or that its response is held against."""
        problem = self.problem
        ending = problem.error or problem.cut_off
        asked = problem.prompt or problem.messages, problem.response, ending
        truth = str(problem.answer), problem.labels, problem.fingerprint
        return hashlib.sha256(ascii((asked, truth)).encode()).hexdigest()[:16]

    def __getstate__(self) -> dict[str, Any]:
        """A worker records our digest: its copy of a user's family need not hash alike."""
        return {"digest": self.digest, **vars(self)}

    @property
    def label(self) -> list[str]:
        """What a manifest records of it."""
        return [self.digest, self.split, self.source]


@dataclass(frozen=True)
class Plan:
    """`notices` are what the user was told about the problems, which the run records."""

    study: Study
    selection: Selection
    settings: Settings
    jobs: Sequence[Job]
    notices: Sequence[str] = ()

    @property
    def works(self) -> Sequence[Work]:
        return self.selection.works

    def limit(self, work: Work) -> int | None:
        return work.limit(self.study.limits)

    def covers(self, work: Work, job: Job) -> bool:
        return (limit := self.limit(work)) is None or job.rank < limit

    @cached_property
    def inputs(self) -> str:
        """A hash of every prompt and answer, which changes when a data file or a template does."""
        digests = [(job.id, job.digest) for job in self.jobs]
        return hashlib.sha256(ascii(digests).encode()).hexdigest()

    @cached_property
    def wording(self) -> str:
        """A hash of the templates and the families' code, which is the same for every seed."""
        problems = (job.problem for job in self.jobs)
        ways = {ascii((p.prompter.template, p.family and p.family.identity)) for p in problems}
        return hashlib.sha256("".join(sorted(ways)).encode()).hexdigest()

    @cached_property
    def record(self) -> dict[str, Any]:
        """The study as JSON, with objects replaced by their names and no credentials."""
        study = self.study
        tokenizer = getattr(study.tokenizer, "name_or_path", study.tokenizer)
        names = {
            "model": model_name(study.model),
            "tokenizer": study.tokenizer and str(tokenizer),
            "task": study.task.name if isinstance(study.task, Task) else study.task,
            "server": study.server and public_url(study.server),
            "lenses_from": self.settings.reuse_from,
            "guide": self.settings.guide and str(self.settings.guide),
        }
        return study.model_copy(update=names).model_dump(mode="json")


def make_plan(study: Study, problems: Sequence[Problem] | None = None) -> Plan:
    selection = select(study.analyses, study.prefills)
    _check_limits(study, selection)
    with collected_notices() as notices:
        jobs = _jobs(study, study_problems(study, problems))
    _check_requirements(study, selection, jobs)
    names = tuple(analysis.name for analysis in selection.analyses)
    study = study.model_copy(update={"analyses": names, "prefills": selection.prefills})
    shared = {f.name: getattr(study, f.name) for f in fields(Settings) if hasattr(study, f.name)}
    # A worker's working directory is not ours.
    shared["reuse_from"] = study.lenses_from and study.lenses_from.resolve()
    shared["guide"] = study.guide and stored_guide(study.guide)
    return Plan(study, selection, Settings(**shared), jobs, notices)


def _jobs(study: Study, problems: Sequence[Problem]) -> list[Job]:
    """Order the problems so that any first few cover every cell, and both splits, evenly."""
    if len(problems) * (study.samples + 1) > MAX_PROBLEMS:
        raise InterpError(f"A study can have at most {MAX_PROBLEMS:,} responses.")
    if repeated := [id for id, count in Counter(p.id for p in problems).items() if count > 1]:
        raise InterpError(f"Two problems have the id {repeated[0]!r}. Give each its own.")
    if study.samples and any(problem.response is not None for problem in problems):
        raise InterpError("A problem that comes with its response cannot be sampled.")
    cells: dict[object, list[Problem]] = defaultdict(list)
    for problem in problems:
        cells[cell(problem)].append(problem)
    ordered = [
        (problem, "test" if (turn + place) % 2 else "dev")
        for turn, round_ in enumerate(zip_longest(*cells.values()))
        for place, problem in enumerate(round_)
        if problem
    ]
    # The paper's datasets all start from one seed, and some of their short rows are the same.
    firsts: dict[str, tuple[str, str]] = {}
    return [
        Job(
            _sampled(problem, n), n, *firsts.setdefault(problem.question, (problem.id, split)), rank
        )
        for rank, (problem, split) in enumerate(ordered)
        for n in range(study.samples + 1)
    ]


def _sampled(problem: Problem, sample: int) -> Problem:
    """A sample has an id of its own, and the worked examples of its problem."""
    if not sample:
        return problem
    lengths = problem.prompter.example_lengths(problem)
    prompter = replace(problem.prompter, example_steps=lengths, example_range=None)
    return replace(problem, id=f"{problem.id}/sample{sample}", prompter=prompter)


def _check_limits(study: Study, selection: Selection) -> None:
    for name in study.limits:
        # Responses are limited by `n`.
        works = (*builtin_works(), *selection.works)
        known = dict.fromkeys(name for work in works for name in (work.limit_name, work.name))
        del known[selection.works[0].limit_name]
        # Study files may still limit `silencing`, work that `barring` has replaced.
        if name not in (*known, "silencing"):
            raise InterpError(
                f"{name!r} is not among the limits: {', '.join(known)}.{nearest(name, known)}"
            )


def _check_requirements(study: Study, selection: Selection, jobs: Sequence[Job]) -> None:
    """Refuse an analysis that cannot apply, under the name by which it was asked for."""
    problems = [job.problem for job in jobs]
    for analysis in selection.asked:
        needs = selection.requirements(analysis)
        lacking = None
        if "internals" in needs and study.server:
            raise InterpError(
                f"A served model cannot be hooked, which {analysis.name} needs. Leave it out of "
                "the analyses, or run the model here."
            )
        if "executor" in needs:
            lacking = next((problem for problem in problems if not problem.executable), None)
            what = "procedures that it can execute with other values: a family with `execute`"
        elif "truth" in needs:
            lacking = next((problem for problem in problems if not problem.steps), None)
            what = "procedures, whose true values are known: a family, or `steps` in each row"
        if lacking:
            raise InterpError(
                f"The analysis {analysis.name} needs {what}. Problem {lacking.id} has none. "
                f"These run on any text: {', '.join(for_any_text())}."
            )
