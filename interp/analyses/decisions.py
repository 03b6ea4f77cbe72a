"""The choices by which a finished trace executes its procedure, stage by stage.

For each step a model finds its `instruction`, does a `fetch` for each operand and computes a
`result`. Then it chooses to go on or to `stop`. What is due follows from the model's own earlier
text, so a choice that only inherits an error is right.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from os.path import commonprefix

from interp.analyses.circuits.nodes import input_positions
from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.scoring.execution import attempted
from interp.families.scoring.grading import Grade, grade_steps, same_value, without_strays
from interp.model.places import at
from interp.model.trace import Trace
from interp.reading.response import Operand, WrittenStep
from interp.reading.sentences import Span

STAGES = ("instruction", "fetch", "result", "stop")

# Words and operators, but not Markdown's asterisks.
_WORD = re.compile(r"\w+|(?<!\*)[-+*/%<>](?!\*)")
_LABEL = re.compile(r"^(?:[^=]*[^=<>!]=(?!=)|(?:step *)?\d+[.:)]\s)", re.I)
_OPENING = re.compile(r"\s*(<answer>|\S*)")


@dataclass(frozen=True)
class Decision:
    """One choice, which the response has at `text[start:end]` as `written`.

    A stop is the choice after its `step`, or for step 0 after the prompt. Its texts are the first
    words of what follows. `due` and `right` are None for a result whose working went wrong before.
    """

    stage: str
    step: int
    #: For a fetch, which of the step's restated values it is, counted from 1.
    operand: int | None
    start: int
    end: int
    written: str
    due: str | None
    right: bool | None
    #: The positions that predict it.
    queries: tuple[int, ...]
    #: The positions that it should read: the step's line in the prompt, the value of the name that
    #: the model wrote, the restated operands, or the next line. Some have none.
    keys: tuple[int, ...]
    #: The query that predicts its first wrong character, or for a right choice the first query.
    deciding: int


def decisions(trace: Trace) -> list[Decision]:
    """Every choice, in the order of the text. A problem with no known steps has none."""
    problem = trace.problem
    if not problem.steps or not problem.prompter.trace:
        return []
    solution, grades = problem.solution(), grade_steps(problem, trace.reading)
    solved = {step.number: step for step in problem.read(solution).steps}
    lines, holders = problem.instruction_spans(trace.prompt), input_positions(trace)
    made = list(_stop(trace, None, solution, solved))
    for step in trace.steps:
        grade, ideal = grades[step.number - 1], solved.get(step.number)
        working = list(_instruction(trace, step, grade, solution, ideal, lines) if ideal else ())
        working += _fetches(trace, step, holders)
        made += [*working, *_result(trace, step, grade, working)]
        if _leaves_the_path(problem, step):
            break
        made += _stop(trace, step, solution, solved)
        if step.value_start is not None and step.value_end is not None:
            name = problem.steps[step.number - 1].name
            holders[name] = trace.tokens.overlapping(step.value_start, step.value_end)
    return made


def absent_stages(solved: Trace) -> dict[str, str]:
    """Why a problem lacks a stage, given a trace of its true solution."""
    problem = solved.problem
    reasons = {
        "instruction": "no step repeats a part of its instruction",
        "fetch": "no step restates or copies an earlier value",
        "result": "every value is a copy",
        "stop": "the prompt asks for no steps",
    }
    if not problem.steps or not problem.prompter.trace:
        return dict.fromkeys(STAGES, reasons["stop"] if problem.steps else "no steps are known")
    if not problem.instruction_spans(solved.prompt):
        reasons["instruction"] = "the family does not say where a step's instruction is"
    present = {decision.stage for decision in decisions(solved)}
    return {stage: reason for stage, reason in reasons.items() if stage not in present}


def _leaves_the_path(problem: Problem, step: WrittenStep) -> bool:
    """After a condition that came out the other way, the true steps are no longer what is due."""
    outcomes = {str(value).title() for value in (step.value, problem.steps[step.number - 1].value)}
    return bool(problem.family and problem.family.strays) and outcomes == {"True", "False"}


def _decision(
    trace: Trace,
    name: tuple[str, int, int | None],
    span: Span,
    due: str | None,
    right: bool | None,
    keys: Sequence[int],
) -> Decision:
    tokens, written = trace.tokens, trace.text[slice(*span)]
    queries = tuple(position - 1 for position in tokens.overlapping(*span))
    agreed = len(commonprefix([written, due])) if due and not right else 0
    deciding = min(tokens.before(span[0] + agreed), queries[-1])
    return Decision(*name, *span, written, due, right, queries, tuple(keys), deciding)


def _instruction(
    trace: Trace,
    step: WrittenStep,
    grade: Grade,
    solution: str,
    ideal: WrittenStep,
    lines: Mapping[int, Span],
) -> Iterator[Decision]:
    """The words that stand where the solution's step, `ideal`, repeats its instruction.

    An instruction's number and what it assigns to are left out, since they make it this step.
    """
    if (line := lines.get(step.number)) is None:
        return
    asked = _WORD.findall(_LABEL.sub("", trace.prompt[slice(*line)]).casefold())
    is_literal = not ideal.operands and str(ideal.value).casefold() in asked
    due, written = _working(solution, ideal, is_literal), _working(trace.text, step, is_literal)
    due_words, words = ([word[0].casefold() for word in side] for side in (due, written))
    blocks = SequenceMatcher(None, asked, due_words, autojunk=False).get_matching_blocks()
    copied = [block.b + n for block in blocks for n in range(block.size)]
    # Where two steps share an instruction, the second need not read it again.
    if lines.get(step.number - 1) == line and len(copied) < len(asked):
        return
    # A label or a bullet may shift the words, so the first that both have lines them up.
    shift = next((words.index(word) - n for n, word in enumerate(due_words) if word in words), 0)
    if not (copied := [n for n in copied if 0 <= n + shift < len(words)]):
        return
    reads = trace.problem.steps[step.number - 1].reads
    # Other words will do if the step names the right operands and treats them rightly.
    equivalent = all(operand.name in (None, *reads) for operand in step.operands) and bool(
        grade.consistent or grade.error_kind == "arithmetic" or grade.operand_error == "wrong_value"
    )
    right = equivalent or all(due_words[n] == words[n + shift] for n in copied)
    span = written[copied[0] + shift].start(), written[copied[-1] + shift].end()
    wanted = solution[due[copied[0]].start() : due[copied[-1]].end()]
    keys = trace.positions(at(step.number, "instruction"))
    yield _decision(trace, ("instruction", step.number, None), span, wanted, right, keys)


def _working(text: str, step: WrittenStep, with_value: bool) -> list[re.Match[str]]:
    """A step's words before the first value that it states."""
    stated = [*(operand.start for operand in step.operands), step.value_start]
    end = step.end if with_value else min(n for n in (*stated, step.end) if n is not None)
    return list(_WORD.finditer(text, step.start, end))


def _fetches(trace: Trace, step: WrittenStep, holders: Mapping[str, range]) -> Iterator[Decision]:
    problem, true_step = trace.problem, trace.problem.steps[step.number - 1]
    restated = sorted((o for o in step.operands if o.start is not None), key=lambda o: o.start or 0)
    if not restated and [problem.values[name] for name in true_step.reads] == [true_step.value]:
        name = step.operands[0].name if step.operands else None
        restated = [Operand(step.value, step.value_start, step.value_end, name)]
    values = {problem.steps[other.number - 1].name: other.value for other in trace.steps}
    # Values with no names stand for what the step should read, in any order.
    unnamed = list(true_step.reads) if len(restated) == len(true_step.reads) else []
    known = {name: value for name, value in {**problem.inputs, **values}.items() if name in holders}
    for place, operand in enumerate(restated, 1):
        if (value := operand.value) is None or operand.start is None or operand.end is None:
            continue
        alike = {
            name for name, held in known.items() if held is not None and same_value(value, held)
        }
        name = operand.name or min(unnamed, key=lambda name: name not in alike, default="")
        unnamed = [other for other in unnamed if other != name] or unnamed
        if name in known:
            span, right = (operand.start, operand.end), name in alike
            due = trace.text[slice(*span)] if right else str(known[name])
            yield _decision(trace, ("fetch", step.number, place), span, due, right, holders[name])


def _result(
    trace: Trace, step: WrittenStep, grade: Grade, working: list[Decision]
) -> Iterator[Decision]:
    """A value that is itself a fetch, or a copy from the instruction, is no choice of its own."""
    start, end, problem = step.value_start, step.value_end, trace.problem
    if start is None or end is None or any(made.start <= start < made.end for made in working):
        return
    right = grade.consistent if all(made.right for made in working) else None
    due = trace.text[start:end] if right else None
    if right is False:
        earlier = {s.number: s.value for s in trace.steps if s.number < step.number}
        given = {number: value for number, value in earlier.items() if value is not None}
        due = str(problem.steps[step.number - 1].value)
        # With no executor, only a step whose operands are the true ones is judged at all.
        with suppress(InterpError):
            due = str(problem.execute(given).values.get(step.number, due))
    operands = [query + 1 for made in working if made.stage == "fetch" for query in made.queries]
    yield _decision(trace, ("result", step.number, None), (start, end), due, right, operands)


def _stop(
    trace: Trace, step: WrittenStep | None, solution: str, solved: Mapping[int, WrittenStep]
) -> Iterator[Decision]:
    """It is right if the next step gets written, or after the last step, if no other follows."""
    reading, count = without_strays(trace.problem, trace.reading), len(trace.problem.steps)
    number, end = (step.number, step.end) if step else (0, 0)
    following = next((later for later in reading.steps if later.start >= end), None)
    answered = any(answer.start >= end for answer in reading.answers)
    if reading.cut_off and not following and not answered:
        return
    if number == count:
        right = following is None or following.number <= count
    else:
        right = number + 1 in attempted(reading)
    (query,) = trace.positions(at(step=number, part="boundary"))
    due_at = solved[number + 1].start if number + 1 in solved else solution.rfind("<answer>")
    written, due = _OPENING.match(trace.text, end), _OPENING.match(solution, due_at)
    assert written and due
    keys = tuple(trace.positions(at(number + 1, "instruction")))
    texts = *written.span(1), written[1], due[1]
    yield Decision("stop", number, None, *texts, right, (query,), keys, query)
