"""Ordinary wordings that are easy to take for a skipped or a wrong step, beside real faults."""

import pytest

from interp.families.boxes.family import Boxes
from interp.families.program.family import Program
from interp.families.published.gsm8k import GSM8K
from interp.families.published.multistep import Multistep
from interp.families.published.tracking import Tracking
from interp.families.scoring.grading import used_steps
from interp.families.variables import Variables

COPY = Variables().parse("a = 17\nb = a\nWhat is b?")
BILL = Variables().parse("price = 50\ntax = 4\ncost = 54\nWhat is cost?")
UPDATE = Program().parse("t = 1\ny = 3\nt -= y\nprint(t + 9)")
BRANCH = Program().parse("x = 5\nif x < 0:\n    x = 9\nelse:\n    x = x + 2\nprint(x)")
SWAP = Boxes().parse(
    "Box A holds the key. Box B holds the pen.\n1. Swap box A and box B.\nWhat is in box A?"
)
BOOKS = Tracking().parse(
    "Ann, Bo, and Cy trade books. Each buys one: Ann gets Emma, Bo gets The Long Road, and Cy gets "
    "Kim.\nThen they trade. First, Ann and Bo swap books. At the end, Bo has\n"
    "Options:\n(A) Emma\n(B) The Long Road\n(C) Kim"
)
SHIFT = GSM8K().from_row(
    {
        "question": "Jo works from 9:00 am to 5:00 pm for $15 an hour. What is her pay?",
        "answer": "<<17-9=8>>8 hours, so <<8*15=120>>120\n#### 120",
    }
)
TIMES_ONE = Multistep().parse("(5 * 1 * 3 - 9) =")
UNREAD, SKIPPED = "unread", "skipped"


def read(problem, text):
    """What the text gives each true step, followed by the values of any extra steps."""
    reading = problem.read(f"{text}\n<answer>{problem.answer}</answer>")
    values = dict.fromkeys(range(1, len(problem.steps) + 1), SKIPPED)
    values |= dict.fromkeys(reading.unread, UNREAD)
    return list((values | {step.number: step.value for step in reading.steps}).values())


@pytest.mark.parametrize(
    ("problem", "text"),
    [
        (COPY, "We assign 17 to a. b takes the value of a, which is 17."),
        (COPY, "a is exactly 17. b is the same as a, i.e., 17."),
        (BILL, "Price before tax: $50\nTax - $4\nThe cost with tax amounts to $54."),
        (
            BILL,
            "Price – $50\nThe tax is 8 percent of that, so 4.\nAdding 50 gives 54, which is cost.",
        ),
        (UPDATE, "t -= y (-2)\nprint(t + 9) (7)"),
        (UPDATE, "t -= y (3), so t = -2\nIt prints 7."),
        (UPDATE, "`t -= y` makes `t` equal to -2. It prints 7."),
        (UPDATE, "t goes from 1 to -2. It prints 7."),
        (UPDATE, "t: 1 → -2\nOutput: 7"),
        (BRANCH, "5 < 0 is False. x = 5 + 2 = 7. In the end x = 7, which is printed."),
        (BRANCH, "Is 5 less than 0? No. x increases to 7. It prints 7."),
        (SWAP, "A ↔ B: A[pen], B[key]"),
        (SWAP, "Box A: 🖊️ pen; Box B: 🔑 key"),
        (SWAP, "Swap box A and box B: pen in A, key in B."),
        (SWAP, "Box A no longer has the key; it has the pen. Box B has the key."),
        (BOOKS, "Ann and Bo swap: Ann → Road, Bo → Emma"),
        (BOOKS, "Ann trades Emma for The Long Road, so Bo now owns Emma."),
        (SHIFT, "5:00 PM - 9:00 AM = 8 hours\n8 work-hours * $15 = $120"),
        (SHIFT, "5 p.m. - 9 a.m. = 8 hours\nAn 8-hour day × $15 = $120"),
        (SHIFT, "She works 8 hours (9 am to 5 pm).\nShe earns $120 (8 × $15)."),
        (TIMES_ONE, "(5 * 1 * 3 - 9) = (5 * 3 - 9) = (15 - 9) = 6"),
    ],
)
def test_a_right_response_gives_every_true_value(problem, text):
    assert read(problem, text) == [step.value for step in problem.steps]


@pytest.mark.parametrize(
    ("problem", "text", "values"),
    [
        (COPY, "a = 17\nb = a [17]", [17, UNREAD]),
        (COPY, "a = 17\nWe take 17 and call it b.", [17, UNREAD]),
        (COPY, "a = 17, which b needs.\nb = a", [17, SKIPPED]),
        (BILL, "price = 50\ntax = 4\ncost = price + tax (54)", [50, 4, UNREAD]),
        (BILL, "price = 50\ntax = 4\ncost - 4\n= 50", [50, 4, SKIPPED]),
        (UPDATE, "t -= y (3)\nprint(t + 9) (8)", [UNREAD, 8]),
        (UPDATE, "t -= y\nprint(t + 9) (7)", [SKIPPED, 7]),
        (BRANCH, "x is positive, so the else branch runs.\nx = 7\nOutput: 7", [UNREAD, 7, 7]),
        (BRANCH, "x = 5 + 2 = 7\nOutput: 7", [SKIPPED, 7, 7]),
        (SWAP, "Box B has the key.", ["key", UNREAD]),
        (SWAP, "Swap A and B. B: key, A: biro.", ["key", UNREAD]),
        (SWAP, "Swap A and B.", [SKIPPED, SKIPPED]),
        (SHIFT, "5:00 PM - 9:00 AM = 8 hours", [8, SKIPPED]),
    ],
)
def test_only_a_step_that_is_not_attempted_is_skipped(problem, text, values):
    assert read(problem, text) == values


def test_the_value_of_a_copy_is_also_its_restated_operand():
    for copy in ("b = a = 17", "b takes the value of a, which is 17"):
        assert used_steps(COPY, COPY.read(f"a = 17\n{copy}")) == {2: ([1], [])}, copy
