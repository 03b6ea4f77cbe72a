"""The family `variables`: its sampler, executor, writer and reader."""

import random
from dataclasses import replace

import numpy as np
import pytest

from interp.errors import InterpError
from interp.families.counterfactuals import counterfactual
from interp.families.prompts import Prompter
from interp.families.scoring.grading import grade_steps
from interp.families.variables import NUMBERS, WORDS, Variables

QUESTION = "a = 17; c = 42; b = a; d = c. What is b?"


def sampled(count, steps, **settings):
    rng = random.Random(0)
    return [Variables(**settings).sample(rng, steps) for _ in range(count)]


@pytest.fixture(params=[(1, 3), (2, 7), (6, 1), (9, 3), (60, 5)], ids=str)
def problems(request):
    steps, look_back = request.param
    kinds = ("numbers", "words")
    return [p for values in kinds for p in sampled(4, steps, look_back=look_back, values=values)]


@pytest.mark.parametrize("format", Variables.formats)
def test_reading_a_solution_gives_the_executors_values(problems, format):
    for problem in problems:
        problem = replace(problem, prompter=Prompter(format=format))
        reading, (values, answer) = problem.read(text := problem.solution()), problem.execute()
        assert {step.number: step.value for step in reading.steps} == values
        assert reading.answer.value == answer == problem.answer
        for written, step in zip(reading.steps, problem.steps, strict=True):
            assert text[written.value_start : written.value_end] == str(step.value)
            restated = [
                (text[o.name_start : o.name_end], text[o.start : o.end]) for o in written.operands
            ]
            shown = step.reads if format == "working" else ()
            assert restated == [(name, str(step.value)) for name in shown]


def test_an_overridden_value_reaches_exactly_its_descendants(problems):
    for problem in problems:
        before = problem.execute().values
        for number in before:
            values, answer = problem.execute({number: 7})
            changed = {n for n in values if values[n] != before[n]}
            assert changed == {number} | problem.descendants(number)
            assert (answer == 7) == (number in problem.live)


def test_a_question_parses_to_its_problem_and_shows_each_instruction(problems):
    for problem in problems:
        parsed = problem.family.parse(problem.question)
        assert (parsed.steps, parsed.returns) == (problem.steps, problem.returns)
        prompt = "\n".join(message["content"] for message in problem.messages)
        shown = [prompt[start:end] for start, end in problem.instruction_spans(prompt).values()]
        assert shown == problem.question.splitlines()[:-1]


def test_operands_are_within_the_look_back(problems):
    for problem in problems:
        reach = [n - source for n in problem.numbers.values() for source in problem.operands(n)]
        assert max(reach, default=1) <= problem.family.look_back


def test_a_other_differs_in_the_live_value_alone(problems):
    for problem in problems:
        other = counterfactual(problem, random.Random(0))
        assert other.answer != problem.answer
        lines = problem.question.splitlines()
        first = problem.steps[min(problem.live) - 1]
        lines[min(problem.live) - 1] = f"{first.name} = {other.answer}"
        assert other.question.splitlines() == lines


def test_edits_keep_to_the_values_of_the_family(problems):
    for problem in problems:
        other = problem.other_value(1, written := str(problem.steps[0].value), random.Random(0))
        assert other != written
        assert other in (WORDS if written in WORDS else map(str, NUMBERS))


def test_with_a_pool_every_position_is_live_as_often_and_most_dead_steps_hold_the_answer():
    problems = sampled(600, 10, pool=3)
    live = np.array([[n in problem.live for n in range(1, 11)] for problem in problems])
    assert live.mean(0) == pytest.approx(0.5, abs=0.07)
    holds_answer = np.array([[step.value == p.answer for step in p.steps] for p in problems])
    assert holds_answer[~live].mean() > 0.65


def test_worked_examples_mostly_copy_and_ask_for_different_places():
    long, short = Variables().examples([6, 4])
    assert [sum(not step.reads for step in one.steps) for one in (long, short)] == [2, 1]
    assert 6 not in long.live and 4 in short.live
    assert [len(one.steps) for one in Variables(pool=1, look_back=1).examples([1, 9])] == [1, 9]


def test_a_seed_keeps_its_problem():
    assert sampled(1, 4, pool=3)[0].question == "i = 63\nq = i\np = 15\nm = 59\nWhat is p?"


@pytest.mark.parametrize(
    ("line", "operands", "error"),
    [
        ("b = a = 17", [("a", 17)], None),
        ("- **b** = a = 17.", [("a", 17)], None),
        ("b = 17", [], None),
        ("b = a = 42", [("a", 42)], "wrong_value"),
        ("b = c = 42", [("c", 42)], "wrong_name"),
    ],
)
def test_a_wrong_name_is_told_from_a_wrong_fetch(line, operands, error):
    problem = Variables().parse(QUESTION)
    reading = problem.read(f"a = 17\nc = 42\n{line}\nd = c")
    assert [step.number for step in reading.steps] == [1, 2, 3]
    assert [(o.name, o.value) for o in reading.steps[2].operands] == operands
    assert grade_steps(problem, reading)[2].operand_error == error


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("a = 1", "ends with a question"),
        ("a = 1 + 2. What is a?", "is not like"),
        ("a = 1; a = 2. What is a?", "assigned twice"),
        ("b = a; a = 2. What is b?", "before it is assigned"),
        ("a = 1. What is z?", "never assigned"),
    ],
)
def test_a_question_that_is_no_chain_of_assignments_is_refused(question, message):
    with pytest.raises(InterpError, match=message):
        Variables().parse(question)
