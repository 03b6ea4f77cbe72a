"""From a run's stored rows back to its traces."""

import json
from dataclasses import replace
from typing import Any

import pandas as pd

from interp.analyses.framework.columns import FILE_COLUMNS
from interp.errors import InterpError
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.prompts import Prompter
from interp.families.registry import BUILT_IN, FamilyLike, load_family
from interp.families.steps import Step
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.tables import Row, Tables

_TAGS = ("task", "look_back", "operation", "range", "number_type")


def stored_traces(tables: Tables, model: Model, family: FamilyLike | None) -> list[Trace]:
    """Every response that has no error, with the prompt and the tokens that the run had."""
    if not isinstance(model, Model):
        raise InterpError(f"Traces need a model from interp.load, not {model!r:.60}.")
    tokenizer = model._engine.tokenizer
    refusal = InterpError(
        f"The run was made with the tokenizer and chat template of {tables.model.get('name')}, "
        "and this model's differ. Take the traces with that model, and give each to this one "
        "with model.trace(trace, trace.text)."
    )
    identity = tables.model.get("tokenizer_identity")
    # Fine-tuning can change a tokenizer's end or padding, and earlier formats hashed it in other
    # ways. So another one will do if it words the prompt alike and the stored ids spell the text.
    is_current = tables.info.get("format_version", 0) >= 3
    is_other = is_current and identity != getattr(tokenizer, "identity", None)
    cells = {row.pop("problem_id"): row for row in _rows(tables, FILE_COLUMNS)}
    steps: dict[str, list[Row]] = {}
    for step in _rows(tables, "steps"):
        steps.setdefault(step["problem_id"], []).append(step)

    traces = []
    for row in (row for row in _rows(tables, "problems") if row["error"] is None):
        name, text, ids = row["problem_id"], row["response"], row["response_ids"]
        problem = _problem(row, steps.get(name, []), family, tables.info["study"])
        problem = replace(problem, id=name, columns=cells.get(name, {}))
        trace = model.trace(problem, "")
        if identity and trace.prompt != row["prompt"]:
            if is_other:
                raise refusal
            problem = replace(problem, prompt=row["prompt"], given_messages=())
        try:
            finish_reason = "length" if row["finish_reason"] == "length" else "stop"
            budget = tables.info["study"].get("max_tokens")
            traces.append(model.trace(problem, text, ids, finish_reason, max_tokens=budget))
        except InterpError as error:
            raise refusal from error
        if row.get("family") not in (None, getattr(problem.family, "name", None)):
            stored = {s["step"]: s["value_start"] for s in steps[name] if s["start"] is not None}
            if stored != {step.number: step.value_start for step in traces[-1].steps}:
                raise InterpError(
                    f"Only the family {row['family']} reads these traces as the run did, and a "
                    "run holds no code. Give it, as in run.traces(model, family='file.py:Name')."
                )
    return traces


def _rows(tables: Tables, name: str) -> list[dict[Any, Any]]:
    rows = tables.read(name) if name in tables else pd.DataFrame()
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _problem(row: Row, steps: list[Row], given: FamilyLike | None, study: Row) -> Problem:
    """A scored file or an earlier release's run has no `definition`, and only its tables tell."""
    stored = json.loads(row.get("definition") or "{}")
    stored |= {name: tuple(stored[name]) for name in ("labels", "given_messages") if name in stored}
    lengths = [] if row.get("example_steps") is None else row["example_steps"].tolist()
    asking = {key: study[key] for key in ("trace", "format") if key in study}
    asking = stored.pop("prompter", asking | {"example_steps": lengths})
    asking = {key: tuple(v) if isinstance(v, list) else v for key, v in asking.items()}
    stored["prompter"] = Prompter(**asking)
    stored["tags"] = {tag: row[tag] for tag in _TAGS if row.get(tag) is not None}
    settings, true_steps = (
        stored.pop("settings", study.get("settings", {})),
        stored.pop("steps", None),
    )
    if (name := row.get("family")) is None:
        answer = stored.pop("answer", row["expected"])
        return Problem(row["question"], answer=answer, **stored)
    family = load_family(given or name, settings) if given or name in BUILT_IN else Family()
    if family.can("parse"):
        asked = {
            key: stored[key] for key in ("prompter", "tags", "given_messages") if key in stored
        }
        return replace(family.parse(row["question"]), family=family, **asked)
    names = {step["step"]: step["name"] for step in steps}
    true_steps = true_steps or [
        {"name": s["name"], "value": s["expected"], "reads": [names[n] for n in s["operands"]]}
        for s in steps
    ]
    stored.setdefault("answer", row["expected"])
    return Problem(row["question"], [Step(**step) for step in true_steps], family=family, **stored)
