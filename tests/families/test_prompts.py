from dataclasses import replace

import pytest

from interp.errors import InterpError
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, build_procedure
from interp.families.arithmetic.suites import bounded_problems
from interp.families.problem import Problem
from interp.families.prompts import Prompter, raw_prompt

PROBLEM = procedure_problem("p", Call(build_procedure([(1, "+", 2), (2, "-", 3)]), 7, 3))
REVIEW = Problem(
    "A joy {x}.", answer="positive", id="r", answer_type="label", labels=("negative", "positive")
)


def test_a_worked_solution():
    assert PROBLEM.solution() == (
        "Step 1: S3 = S1 + S2 = 7 + 3 = 10\nStep 2: S4 = S2 - S3 = 3 - 10 = -7\n<answer>-7</answer>"
    )
    assert replace(PROBLEM, prompter=Prompter(trace=False)).solution() == "<answer>-7</answer>"


@pytest.mark.parametrize("example_steps", [(), (2, 4)])
def test_the_instruction_comes_once_and_the_problem_last(example_steps):
    messages = Prompter(example_steps=example_steps).messages(PROBLEM)
    assert [m["role"] for m in messages] == ["user", "assistant"] * len(example_steps) + ["user"]
    assert [m["content"].count("Step ") for m in messages[1::2]] == list(example_steps)
    assert raw_prompt(messages).count("Run this procedure.") == 1
    assert messages[-1]["content"].endswith("Final Step: Return S4\n\nx = 7, y = 3")


def test_every_problem_gets_the_same_examples():
    first, second = (
        Prompter(example_steps=(2, 4)).messages(problem) for problem in bounded_problems(3, 1, 2, 0)
    )
    assert first[:-1] == second[:-1] and first[-1] != second[-1]


def test_answer_only_examples_show_no_steps():
    reply = Prompter(trace=False, example_steps=(3,)).messages(PROBLEM)[1]["content"]
    assert reply.startswith("<answer>") and "Step" not in reply


def test_a_question_lists_its_labels_and_gets_no_examples():
    (message,) = Prompter(example_steps=(2,)).messages(REVIEW)
    assert "(negative, positive)" in message["content"] and "<answer>" in message["content"]


def test_a_template_keeps_other_braces():
    (message,) = Prompter(template="{question} Use \\boxed{}.").messages(REVIEW)
    assert message["content"] == "A joy {x}. Use \\boxed{}."
    (message,) = Prompter(template="{algorithm}\nf({x}, {y})").messages(PROBLEM)
    assert message["content"] == f"{PROBLEM.data.procedure}\nf(7, 3)"


def test_templates_that_cannot_be_filled():
    with pytest.raises(InterpError, match="A template needs"):
        Prompter(template="{algorithm} on {x}")
    with pytest.raises(InterpError, match="only for procedures"):
        Prompter(template="{algorithm} {x} {y}").messages(REVIEW)
