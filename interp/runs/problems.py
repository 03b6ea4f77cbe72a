"""Which problems a study's options choose, and how each is asked."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product, takewhile
from pathlib import Path

from interp.datasets.sources import load_problems
from interp.datasets.task import Task
from interp.errors import InterpError
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure
from interp.families.arithmetic.suites import (
    PAPER_DATASETS,
    PAPER_LENGTHS,
    balanced_problems,
    bounded_problems,
)
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.families.registry import load_family
from interp.runs.study import MAX_PROBLEMS, Study

_MAX_TOTAL_STEPS = 20_000_000


def study_problems(study: Study, given: Iterable[Problem] | None = None) -> list[Problem]:
    """The study's problems, or else those `given`, each with the study's prompter.

    Given problems are asked in their own way, unless the study says how to ask.
    """
    prompter = study_prompter(study)
    if given is not None and prompter == study_prompter(Study().resolved()):
        return list(given)
    problems = []
    for problem in selected_problems(study) if given is None else given:
        family = problem.family
        # The default `write` shows no working, so it serves either format.
        writes = family and (study.format in family.formats or not family.can("write"))
        if study.format != "working" and not writes:
            has = f"the family {family.name} has none" if family else "a question has no steps"
            raise InterpError(f"--format {study.format} needs a way to write it, and {has}.")
        problems.append(replace(problem, prompter=prompter))
    return problems


def selected_problems(study: Study) -> Iterator[Problem]:
    """The first `n` problems of each cell that the study keeps, in their source's order."""
    taken: Counter[object] = Counter()
    for problem in _problems(study):
        if _wanted(study, problem):
            taken[key := cell(problem)] += 1
            if study.n is None or taken[key] <= study.n:
                yield problem
    if not taken:
        raise InterpError(
            "No problem has the steps, look-back, operation, range and type asked for."
        )


def typed_problem(study: Study, text: str | None, x: object = None, y: object = None) -> Problem:
    """The one problem of `interp trace`. With no text, it is the first that the seed draws."""
    if (x, y) != (None, None) and not (text and study.is_arithmetic):
        raise InterpError("x and y are the inputs of a typed procedure of arithmetic.")
    if text is None:
        return next(selected_problems(study.model_copy(update={"n": 1, "steps": study.steps[-1:]})))
    if not study.is_arithmetic:
        family = load_family(study.family, study.settings)
        return replace(family.parse(text.strip()), id="typed", family=family)
    is_flag = bool in (type(x), type(y))
    if is_flag or not (isinstance(x, int | float) and isinstance(y, int | float)):
        raise InterpError(f"x and y must be numbers, not {x!r} and {y!r}.")
    return procedure_problem("typed", Call(parse_typed_procedure(text), x, y))


def cell(problem: Problem) -> object:
    """What `n` counts within. Length divides only procedures that were drawn by length."""
    drawn = problem.family is not None and problem.family.can("sample")
    return len(problem.steps) * drawn, *sorted(problem.tags.items())


def study_prompter(study: Study) -> Prompter:
    template = None if study.template is None else _read_template(study.template)
    bounds = (study.example_range[0], study.example_range[1]) if study.example_range else None
    count = study.examples or 0
    return Prompter(study.trace, study.example_steps, template, study.format, bounds, count)


def study_family(study: Study) -> Family | None:
    """The family that `--family` names, with the study's settings."""
    return None if study.family is None else load_family(study.family, study.settings)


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
        return study.task.problems(study.given_responses, family=study_family(study))
    if study.task is not None or study.data is not None:
        return load_problems(
            None if study.task is None else str(study.task),
            study.data,
            columns=study.columns,
            labels=study.labels,
            with_responses=study.given_responses,
            join=study.join,
            family=study_family(study),
        )
    return _drawn(study) if study.is_drawn else _paper(study)


def _drawn(study: Study) -> Iterator[Problem]:
    """No cell depends on which others the study has, and a larger `n` only adds to each."""
    assert study.n is not None
    look_backs = study.look_back or (None,)
    per_length = len(look_backs) * study.n
    responses = per_length * len(study.steps) * (study.samples + 1)
    if responses > MAX_PROBLEMS or per_length * sum(study.steps) > _MAX_TOTAL_STEPS:
        raise InterpError(
            f"A study can have at most {MAX_PROBLEMS:,} problems or responses, and "
            f"{_MAX_TOTAL_STEPS:,} steps."
        )
    for look_back, length in product(look_backs, study.steps):
        drawing = study.n, study.seed, study.operators
        if not study.is_arithmetic:
            yield from _family_cell(study, length, look_back)
        elif look_back and study.suite == "bounded":
            yield from bounded_problems(length, look_back, *drawing, study.max_value or 99)
        else:
            yield from balanced_problems(length, look_back, *drawing, study.max_value)


def _family_cell(study: Study, length: int, look_back: int | None) -> Iterator[Problem]:
    settings = study.settings | ({"look_back": look_back} if look_back else {})
    family = load_family(study.family, settings)
    reach = family.settings.get("look_back")
    tags = {"task": family.name, **({"look_back": reach} if reach else {})}
    name = f"{family.name}/steps{length}" + (f"/look_back{reach}" if reach else "")
    rng = random.Random(f"{name}/{study.seed}")
    for row in range(study.n or 0):
        problem = family.draw(rng, length)
        yield replace(problem, id=f"{name}/{row}", tags={**tags, **problem.tags})


def _paper(study: Study) -> Iterator[Problem]:
    if odd := set(study.steps) - set(PAPER_LENGTHS):
        raise InterpError(f"The paper suite has the lengths 5, 15, ..., 95, and not {min(odd)}.")
    if odd := set(study.look_back) - {dataset.look_back for dataset in PAPER_DATASETS}:
        raise InterpError(f"The paper suite has the look-backs 1 to 7, and not {min(odd)}.")
    if unknown := set(study.ranges) - {dataset.range for dataset in PAPER_DATASETS}:
        raise InterpError(f"The paper suite has the ranges 0-1, 1-10, 10-100, not {min(unknown)}.")
    if (study.n or 0) > 100:
        raise InterpError("The paper suite has 100 problems per cell.")
    lengths = study.steps or PAPER_LENGTHS
    datasets = [d for d in PAPER_DATASETS if _tags_wanted(study, next(iter(d.problems())))]
    if len(datasets) * len(lengths) * (study.n or 100) * (study.samples + 1) > MAX_PROBLEMS:
        raise InterpError(f"A study can have at most {MAX_PROBLEMS:,} responses.")
    for dataset in datasets:
        yield from takewhile(lambda problem: len(problem.steps) <= max(lengths), dataset.problems())


def _wanted(study: Study, problem: Problem) -> bool:
    if not problem.steps:
        return True
    # A family may draw a few more or fewer steps than it is asked for, as when a loop decides.
    any_length = not study.steps or study.is_drawn
    return (any_length or len(problem.steps) in study.steps) and _tags_wanted(study, problem)


def _tags_wanted(study: Study, problem: Problem) -> bool:
    filters = {
        "look_back": study.look_back,
        "operation": study.operations,
        "range": study.ranges,
        "number_type": study.number_types,
    }
    return all(not kept or problem.tags.get(tag) in kept for tag, kept in filters.items())
