"""A problem with true steps as a row of a file, and back."""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from interp.errors import InterpError, nearest, notify
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.steps import Step, as_value
from interp.reading.answers import same_answer

#: What `problem_from_row` reads beside `question` and `answer`. Only a family reads the last two.
STEP_COLUMNS = ("steps", "returns", "inputs", "data", "settings")

STEP_KEYS = ("name", "value", "reads", "instruction", "ambiguous")
_EXAMPLE = '{"name": "b", "value": "3", "reads": ["a"]}'


class PublishedFamily(Family):
    """A public task, whose files have a layout of their own."""

    published = True

    def from_row(self, fields: Mapping[str, Any]) -> Problem:
        """The problem in a row of `--data`, whose columns have our names."""
        return _problem(fields, self)

    def notice(self, problems: Sequence[Problem]) -> str | None:
        """What the user should know about the problems that `from_row` made of one file."""
        return None


def problem_from_row(fields: Mapping[str, Any], family: Family | None = None) -> Problem:
    """The problem of a row that has `steps` or, for a family that can parse it, a `question`.

    A table's cell may hold JSON text. The caller adds the row's place to an InterpError.

    >>> row = {"question": "a = 3. What is a?", "steps": [{"name": "a", "value": "3"}]}
    >>> problem_from_row(row).answer
    3
    """
    if isinstance(family, PublishedFamily):
        return family.from_row(fields)
    return _problem(fields, family)


def _problem(fields: Mapping[str, Any], family: Family | None) -> Problem:
    cells = {name: value for name, value in fields.items() if value is not None and value != ""}
    if "question" not in cells:
        raise InterpError("The question is missing.")
    if family is not None and (settings := _decoded(cells, "settings", dict)):
        family = type(family)(**{**family.settings, **settings})
    if family is not None and family.can("parse"):
        problem = replace(family.parse(str(cells["question"])), family=family)
    else:
        problem = _stated(cells, family)
    if family is not None and problem.executable:
        # A row of another family, or of other settings, must not be scored as this one's.
        executed = problem.execute().answer
        due = as_value(cells["answer"]) if "answer" in cells else problem.answer
        if executed is None or not same_answer(due, executed):
            raise InterpError(
                f"The answer is {due!r:.60}, but the family {family.name} gives {executed!r:.60}."
            )
    return problem


def problem_record(problem: Problem) -> dict[str, Any]:
    """The row from which `problem_from_row` makes the problem again."""
    family = problem.family
    assert family is not None
    steps = [
        {key: value for key in STEP_KEYS if (value := getattr(step, key)) or key == "value"}
        for step in problem.steps
    ]
    return {
        "id": problem.id,
        "family": family.name,
        "settings": family.settings,
        "question": problem.question,
        "answer": problem.answer,
        "returns": problem.returns,
        "inputs": dict(problem.inputs),
        "steps": steps,
        **({} if family.can("parse") or problem.data is None else {"data": problem.data}),
    }


def _stated(cells: Mapping[str, Any], family: Family | None) -> Problem:
    if not (steps := _decoded(cells, "steps", list)):
        raise InterpError(f"`steps` must list the true steps, each like {_EXAMPLE}.")
    inputs = _decoded(cells, "inputs", dict) or {}
    stated, names = [], set(inputs)
    for number, fields in enumerate(steps, 1):
        stated.append(_step(fields, number, names))
        names.add(stated[-1].name)
    return Problem(
        str(cells["question"]),
        stated,
        cells.get("answer"),  # type: ignore[arg-type]
        returns=str(cells["returns"]).strip() if "returns" in cells else None,
        inputs=inputs,
        family=family,
        data=cells.get("data") if family else None,
    )


def _decoded(cells: Mapping[str, Any], name: str, kind: type) -> Any:
    value = cells.get(name)
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise InterpError(f"`{name}` is not valid JSON: {error}.") from None
    if value is not None and not isinstance(value, kind):
        wanted = "a list" if kind is list else "an object of names and values"
        raise InterpError(f"`{name}` must be {wanted}, not {value!r:.60}.")
    return value


def _step(fields: Any, number: int, earlier: Container[str]) -> Step:
    if not isinstance(fields, Mapping):
        raise InterpError(f"Step {number} must be like {_EXAMPLE}, not {fields!r:.60}.")
    # A table of steps gives every one all keys, and leaves some empty.
    given = {str(key).strip().lower(): value for key, value in fields.items() if value is not None}
    for key in [key for key in given if key not in STEP_KEYS]:
        # A slip for `reads` would lose the step's sources, which are one name or a list of them.
        sources = given[key] if isinstance(given[key], list) else [given[key]]
        names_steps = "reads" not in given and any(str(source) in earlier for source in sources)
        if names_steps and (slip := nearest(key, ["reads"])):
            raise InterpError(f"Step {number} has the key {key!r}.{slip}")
        notify(f"The steps' key {key!r:.60} is not used. A step is like {_EXAMPLE}.")
        del given[key]
    if missing := [key for key in ("name", "value") if key not in given]:
        raise InterpError(f"Step {number} has no {missing[0]}. A step is like {_EXAMPLE}.")
    if type(given["name"]) is int:
        given["name"] = str(given["name"])
    if isinstance(given.get("reads"), list):
        given["reads"] = [str(name) if type(name) is int else name for name in given["reads"]]
    return Step(**given)
