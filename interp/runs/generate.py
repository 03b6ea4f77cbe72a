"""Writing a study's problems to JSON Lines files, which `--data` and `interp score` read again."""

import json
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from interp.errors import InterpError
from interp.families.arithmetic.suites import dataset_name, published_row
from interp.families.problem import Problem
from interp.families.records import problem_record
from interp.output import write_atomically
from interp.runs.problems import selected_problems
from interp.runs.study import Study


def write_suite(study: Study, out: Path) -> list[Path]:
    """One file per dataset. A file with other content is never overwritten."""
    dataset, lines = (_published_name, _published) if study.is_arithmetic else (_name, _records)
    written, selected = [], selected_problems(study)
    # Drawn cells that share a range of values need not be neighbours.
    together = sorted(selected, key=dataset) if study.is_drawn else selected
    for name, problems in groupby(together, dataset):
        path, text = out / f"{name}.jsonl", lines(problems)
        if path.exists() and path.read_bytes() != text.encode():
            raise InterpError(f"{path} exists and holds other problems. Choose another --out.")
        write_atomically(path, text)
        written.append(path)
    return written


def _published_name(problem: Problem) -> str:
    tags = problem.tags
    look_back = tags.get("look_back", "_all")
    return dataset_name(tags["range"], tags["number_type"], look_back, tags["operation"])


def _published(problems: Iterable[Problem]) -> str:
    rows = (published_row(row, problem.data) for row, problem in enumerate(problems))
    return "".join(json.dumps(row) + "\n" for row in rows)


def _name(problem: Problem) -> str:
    assert problem.family is not None
    return problem.family.name


def _records(problems: Iterable[Problem]) -> str:
    try:
        return "".join(json.dumps(problem_record(problem)) + "\n" for problem in problems)
    except TypeError as error:
        raise InterpError(f"A problem's data and settings must be plain JSON: {error}.") from error
