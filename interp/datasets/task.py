"""A task that is given in Python, as a name and its rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from interp.datasets.columns import Columns
from interp.datasets.entries import Source, read_entries
from interp.datasets.given import given_problems
from interp.datasets.row import DataRow
from interp.errors import InterpError
from interp.families.family import Family
from interp.families.problem import Problem


@dataclass(frozen=True)
class Task:
    """Questions with known answers.

    Each row has a `question` and an `answer`, and may have any other column that a file may: an
    `id`, `options` (a list, or a mapping from letters), `steps`, or a `response` to study with
    `given_responses=True`. An answer is a number, a formula, a text, one of `labels`, or an
    option's letter or text.

    >>> task = Task("parity", [{"question": "Is 7 odd?", "answer": "yes"}], labels=("yes", "no"))
    >>> task.problems()[0].answer
    'yes'
    """

    name: str
    rows: Sequence[Mapping[str, Any]]
    labels: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InterpError(f"A task's name must be a text, not {type(self.name).__name__}.")
        if not isinstance(self.rows, Iterable) or isinstance(self.rows, str | bytes | Mapping):
            raise InterpError(
                f"Task {self.name!r} needs a list of dicts as its rows, not "
                f"{type(self.rows).__name__}. To read a file, pass it to `interp.run` as `data`."
            )
        if not isinstance(self.labels, Iterable | None):
            raise InterpError(
                f"Task {self.name!r} needs a list as its labels, not {self.labels!r}."
            )

    def problems(self, with_responses: bool = False, family: Family | None = None) -> list[Problem]:
        """One problem per row or, `with_responses`, per response that the rows have."""
        where = f"Task {self.name!r}"
        rows = []
        for number, fields in enumerate(self.rows, 1):
            if not isinstance(fields, Mapping):
                raise InterpError(
                    f"{where}, row {number}: a row must be a dict with a question and an answer. "
                    'A data frame gives such rows with `.to_dict("records")`.'
                )
            rows.append(DataRow(f"{where}, row {number}", dict(fields)))
        if not rows:
            raise InterpError(f"{where} has no rows.")
        labels = self.labels if isinstance(self.labels, str) else tuple(self.labels or ())
        entries = read_entries(
            Source(self.name, where, rows, family=family), Columns(), labels, with_responses
        )
        return given_problems(entries) if with_responses else [entry.problem for entry in entries]
