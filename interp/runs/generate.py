"""Writing a suite to JSON Lines files in the published layout."""

import json
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from interp.errors import InterpError
from interp.families.arithmetic.suites import dataset_name, published_row
from interp.families.problem import Problem
from interp.runs.atomic import write_atomically
from interp.runs.plan import selected_problems
from interp.runs.study import Study


def write_suite(study: Study, out: Path) -> list[Path]:
    """One file per dataset. A file with other content is never overwritten."""
    written = []
    for name, problems in groupby(selected_problems(study), _dataset):
        path, text = out / f"{name}.jsonl", _lines(problems)
        if path.exists() and path.read_bytes() != text.encode():
            raise InterpError(f"{path} exists and holds other problems. Choose another --out.")
        write_atomically(path, text)
        written.append(path)
    return written


def _dataset(problem: Problem) -> str:
    tags = problem.tags
    return dataset_name(tags["range"], tags["number_type"], tags["look_back"], tags["operation"])


def _lines(problems: Iterable[Problem]) -> str:
    calls = (problem.call for problem in problems if problem.call)
    return "".join(json.dumps(published_row(row, call)) + "\n" for row, call in enumerate(calls))
