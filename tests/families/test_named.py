import random

import pytest

from interp import InterpError, Problem, Step
from interp.families.scoring.rows import problem_row, step_rows

COPIES = Problem(
    "a = 3; c = 9; b = a. What is b?", [Step("a", 3), Step("c", 9), Step("b", 3, ["a"])]
)
SUMS = Problem("Add.", [Step("x1", 3), Step("total_cost", 4), Step("z", 7, ["x1", "total_cost"])])
WORDS = Problem(
    "Say.", [Step("pet", "black cat"), Step("toy", "ball"), Step("gift", "black cat", ["pet"])]
)
ALL = {"a": 3, "c": 9, "b": 3}


def values(problem, text, **options):
    steps = problem.read(text, **options).steps
    return {problem.steps[step.number - 1].name: step.value for step in steps}


@pytest.mark.parametrize(
    "problem, text, expected",
    [
        (COPIES, "a = 3\nc = 9\nb = a = 3\n<answer>3</answer>", ALL),
        (COPIES, "**a** = 3, **c** = 9, and **b** = **3**.", ALL),
        (COPIES, "$a = 3$\n\\(c = 9\\)\n\\[ b = a = 3 \\]", ALL),
        (COPIES, "- **a:** 3\r\n- `c`: 9\r\n- b: 3 (from a)\r\nThe answer is 3.", ALL),
        (COPIES, "1. a is 3.\n2. C is 9.\n3. b is equal to a, which is 3.", ALL),
        (COPIES, "a = 3; c = 9; b = a. Since a is 3, the value of b is 3.", ALL),
        (COPIES, "a=3,c=9 b=3", ALL),
        (COPIES, "| name | value |\n| a | 3 |\n| c | 9 |\n| b | 3 |", ALL),
        (COPIES, '{"a": 3, "c": 9, "b": 3}', ALL),
        (COPIES, "b = a\n  = 3", {"b": 3}),
        (COPIES, "If b = 4 it fails. b = \\boxed{3}", {"b": 3}),
        (COPIES, "b = 4\nb = 3", {"b": 4}),
        (COPIES, "b = a\nb is not 3\nc = 3 + 1\n<answer>a = 3</answer>", {}),
        (SUMS, "x_1 = -3\nTotal cost = $1,200.50 dollars", {"x1": -3, "total_cost": 1200.5}),
        (SUMS, "\\text{total\\_cost} &= 4 \\\\\n z &= 3 + 5 = 8", {"total_cost": 4, "z": 8}),
        (WORDS, 'The pet is a Black Cat. The toy is "ball".', {"pet": "black cat", "toy": "ball"}),
        (WORDS, "pet = white dog\ntoy is not known\ngift = pet", {"pet": "white dog"}),
    ],
)
def test_forms(problem, text, expected):
    assert values(problem, text) == expected


def test_a_value_that_runs_into_the_cut_is_none():
    assert values(COPIES, "a = 3\nc = 9", cut_off=True) == {"a": 3}


@pytest.mark.parametrize("lead", ["", "  ", "- ", "2. ", "Step 2: "])
def test_a_value_is_foreseen_after_a_bullet(lead):
    cursor = COPIES.cursor()(text := f"a = 3\n{lead}c =")
    assert (cursor.step, cursor.done, cursor.expected.value_start) == (2, 1, len(text) + 1)


def test_operands_have_their_names_values_and_spans():
    text = "So z = x1 * total_cost + 2 = 3 * 4 + 2 = 14."
    (step,) = SUMS.read(text + " <answer>14</answer>").steps
    assert text[step.start : step.end] == text
    assert [(text[o.name_start : o.name_end], text[o.start : o.end]) for o in step.operands] == [
        ("x1", "3"),
        ("total_cost", "4"),
    ]


@pytest.mark.parametrize(
    "problem, last, kind, fault, used",
    [
        (SUMS, "z = x1 + total_cost = 3 + 4 = 7", None, None, [1, 2]),
        (SUMS, "z = x1 + total_cost = 3 + 4 = 8", "wrong_result", None, [1, 2]),
        (SUMS, "z = 3 + 4 + 0 = 8", "wrong_result", None, [1, 2]),
        (SUMS, "z = x1 + x1 = 3 + 5 = 8", "wrong_operand", "wrong_value", [1]),
        (SUMS, "z = 3 + 5 = 8", "wrong_operand", None, [1]),
        (COPIES, "b = c = 9", "wrong_operand", "wrong_name", [2]),
        (COPIES, "b = a = 9", "wrong_operand", "wrong_value", [2]),
        (WORDS, "gift = ball", "wrong_operand", None, None),
    ],
)
def test_errors_and_the_steps_used(problem, last, kind, fault, used):
    reading = problem.read("\n".join([*problem.solution().splitlines()[:2], last]))
    step, row = step_rows(problem, reading)[-1], problem_row(problem, reading)
    assert (step["error_kind"], step["operand_error"], step["used"]) == (kind, fault, used)
    assert (row["first_error"], row["first_operand_error"], row["premature"]) == (
        kind,
        fault,
        False,
    )


def test_with_no_executor_a_step_after_an_error_is_not_judged():
    rows = step_rows(COPIES, COPIES.read("a = 4\nc = 9\nb = 4"))
    assert [(row["correct"], row["consistent"]) for row in rows] == [
        (False, False),
        (True, True),
        (False, None),
    ]


def test_any_text_gives_steps_that_lie_in_it_in_order():
    rng = random.Random(0)
    pieces = [*"abc39=:|.,;*$\n\n{}", " ", " ", " = ", " is ", "\\boxed{3}", "<answer>3</answer>"]
    found = 0
    for _ in range(150):
        text = "".join(rng.choices(pieces, k=40))
        end = 0
        for step in COPIES.read(text).steps:
            assert end <= step.start < step.end <= len(text), text
            assert text[step.start : step.end] == text[step.start : step.end].strip(), text
            end, found = step.end, found + 1
    assert found > 2


@pytest.mark.parametrize("wrong", [{"steps": None}, {"inputs": [1]}, {"id": 7}, {"response": 5}])
def test_a_field_of_the_wrong_kind_is_named(wrong):
    with pytest.raises(InterpError, match=f"problem's {next(iter(wrong))} must be"):
        Problem("1 + 1?", answer=2, **wrong)


def test_names_that_begin_alike_are_told_apart():
    names = ["v", "v1", "v10", "v100", "v11", "v_x", "value", "value of v"]
    problem = Problem("?", [Step(name, value) for value, name in enumerate(names)])
    text = (
        "v = 0\nv_1 = 1\nv_{10} = 2\nV100 = 3\nv12 = 9\nv11 = 4\nv x = 5\nvalue = 6\nvalue of v = 7"
    )
    assert [(s.number, s.value) for s in problem.read(text).steps] == [(n + 1, n) for n in range(8)]
