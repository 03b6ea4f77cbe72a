"""Models with a known way of working, as real engines, so that every measure has a known answer."""

import re
from dataclasses import replace

import pyarrow as pa

from interp.analyses.framework.selection import builtin_works
from interp.families.arithmetic.procedure import parse_procedure
from interp.families.prompts import Prompter, raw_prompt
from interp.model.base import Completion, Engine, Prompt
from interp.reading.values import apply
from interp.runs import schema

_LINE = re.compile(r"S(\d+) = .* = (-?\d+)$", re.M)


class Scripted(Engine):
    """Writes each step from the values in its own text, and answers as `answer` says."""

    stops_after = None

    def render(self, messages):
        return Prompt(messages, raw_prompt(messages))

    def describe(self):
        return {"name": type(self).__name__, "identity": type(self).__name__}

    def generate(self, requests):
        return [Completion(self._continue(request), "stop") for request in requests]

    def answer(self, procedure, x, y, written, text):
        raise NotImplementedError

    def _continue(self, request):
        question = request.prompt.messages[-1]["content"]
        procedure = parse_procedure(re.search(r"function.*Return S\d+", question, re.S)[0])
        x, y = map(int, re.search(r"x = (\d+), y = (\d+)", question).groups())
        text = request.prefill
        written = {int(name): int(value) for name, value in _LINE.findall(text)}
        if not text.endswith("<answer>"):
            values = {1: x, 2: y} | written
            for step in procedure.instructions[len(written) : self.stops_after]:
                left, right = values[step.left], values[step.right]
                values[step.variable] = written[step.variable] = apply(step.symbol, left, right)
                text += f"{step} = {left} {step.symbol} {right} = {values[step.variable]}\n"
            text += "<answer>"
        text += f"{self.answer(procedure, x, y, written, text)}</answer>"
        return text[len(request.prefill) :]


class Faithful(Scripted):
    """Needs every live step to be written, and takes the result from there."""

    def answer(self, procedure, x, y, written, text):
        complete = all(step + 2 in written for step in procedure.live)
        return written[procedure.returns] if complete else 1000


class Decorative(Scripted):
    """Works the answer out from the inputs, whatever it has written."""

    def answer(self, procedure, x, y, written, text):
        return procedure.execute(x, y)[procedure.returns]


class Copying(Scripted):
    """Repeats the last number that it sees."""

    def answer(self, procedure, x, y, written, text):
        return (re.findall(r"-?\d+", text) or [1000])[-1]


class EarlyStopping(Copying):
    stops_after = 3


def trace_with(model, problem, response=None, prompter=None):
    """A trace whose response is given: by default, the worked solution."""
    problem = replace(problem, prompter=prompter or Prompter())
    return model.trace(problem, problem.solution() if response is None else response, max_tokens=24)


#: Every measured table's columns.
SCHEMAS = {name: schema for work in builtin_works() for name, schema in work.tables.items()}


def to_table(name, rows):
    return schema.to_table(name, rows, SCHEMAS[name])


def collect(output):
    """A measurement's output as one DataFrame per table."""
    pieces = {}
    for name, rows in output:
        pieces.setdefault(name, []).append(to_table(name, rows))
    return {name: pa.concat_tables(own).to_pandas() for name, own in pieces.items()}
