"""The family `boxes`: its executor against a plain one, the texts that it takes, and its reader."""

import random
import re

import pytest

from interp.errors import InterpError
from interp.families.boxes.family import Boxes
from interp.families.scoring.rows import problem_row

BOXES = Boxes()
START = "Box A holds the key. Box B holds the pen. Box C is empty.\n"
QUESTION = (
    f"{START}Swap box A and box B. Move the contents of box A to box C. Put the cup in box A.\n"
    "What is in box C?"
)


@pytest.fixture(scope="module")
def problems():
    rng = random.Random(0)
    sizes = [(boxes, steps) for boxes in (2, 3, 6) for steps in (1, 2, 5, 9, 30)]
    problems = [Boxes(boxes=boxes).sample(rng, steps) for boxes, steps in sizes * 2]
    assert [len(problem.steps) for problem in problems] == [steps for _, steps in sizes * 2]
    return problems


def test_the_answer_is_what_carrying_the_instructions_out_gives(problems):
    for problem in problems:
        start, *instructions, question = problem.question.split("\n")
        boxes = dict(re.findall(r"Box (\w) holds the (\w+)", start))
        for line in instructions:
            first, *second = re.findall(r"box (\w)", line)
            if "Swap" in line:
                boxes[first], boxes[second[0]] = boxes[second[0]], boxes[first]
            elif "Move" in line:
                boxes[second[0]] = boxes.pop(first)
            else:
                boxes[first] = line.split()[-1].rstrip(".")
        assert problem.answer == problem.execute().answer == boxes[question[-2]]


def test_an_override_changes_its_descendants_and_nothing_else(problems):
    for problem in problems:
        for number in range(1, len(problem.steps) + 1):
            values, answer = problem.execute({number: "gem"})
            changed = {n for n, value in values.items() if value == "gem"}
            assert changed == {number, *problem.descendants(number)}
            assert (answer == "gem") == (number in problem.live)


def test_reading_what_it_writes_gives_values_and_operands(problems):
    for problem in problems:
        text = problem.solution()
        reading = problem.read(text)
        assert reading.answer.value == problem.answer
        assert [text[s.start : s.end] for s in reading.steps] == text.split("\n")[:-1]
        for number, (written, step) in enumerate(zip(reading.steps, problem.steps, strict=True), 1):
            assert (written.number, written.value) == (number, step.value)
            assert [(o.name, text[o.start : o.end]) for o in written.operands] == [
                (name, step.value) for name in step.reads
            ]


def test_the_last_step_does_not_give_the_answer_away(problems):
    long = [problem for problem in problems if len(problem.steps) >= 5]
    assert 0 < sum(len(problem.steps) in problem.live for problem in long) < 0.6 * len(long)


def test_a_counterfactual_differs_in_the_thing_that_is_asked_for():
    problem = BOXES.parse(QUESTION)
    other = BOXES.counterfactual(problem, random.Random(0))
    assert other.question == QUESTION.replace("pen", other.answer) != QUESTION


def test_both_steps_of_a_swap_share_its_instruction():
    prompt = f"Think.\n{QUESTION}"
    spans = BOXES.parse(f" {QUESTION}\n").instruction_spans(prompt).values()
    assert [prompt[a:b].split()[0] for a, b in spans] == ["Swap", "Swap", "Move", "Put"]


def test_other_words_for_the_same_question():
    other = (
        "Box a contains a key, box b has the pen and box c holds nothing.\r\n"
        "- First, swap boxes A and B\r\n- Then move the pen from box A into box C\r\n"
        "- Put a cup into Box A\r\nWhat does box C contain now?"
    )
    reworded, usual = (
        [(s.name, s.value, s.reads) for s in BOXES.parse(q).steps] for q in (other, QUESTION)
    )
    assert reworded == usual


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("Shake box A. What is in box A?", "'Shake box A': This cannot be read"),
        ("Swap box A and box Z. What is in box A?", "does not say what box Z holds"),
        ("Put the cup in box A. What is in box A?", "box A is not empty"),
        ("Move the pen from box A to box C. What is in box C?", "By then box A holds key"),
        ("Box D holds the cup and the hat. What is in box D?", "one thing at most"),
        ("Swap box A and box B.", "There is no question"),
        ("What is in box A?", "Nothing is put"),
        ("Move the contents of box A to box C. What is in box A?", "no step has filled"),
        ("Swap box A and box B. Box D is empty.", "start must come first"),
        ("Swap box A and box B. " * 251, "more than 500 steps"),
        ("x" * 50_000, "the limit is 50,000"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_cause(rest, cause):
    with pytest.raises(InterpError, match=cause):
        BOXES.parse(START + rest)


RIGHT = [(1, "key"), (2, "pen"), (3, "pen"), (4, "cup")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Initially:\n- **Box A**: key\n- **Box B**: pen\n- **Box C**: empty\n\n"
            "1. **Swap A and B:**\n   - Box B: key\n   - Box A: pen\n   - Box C: empty\n"
            "2. **Move A to C:**\n   - Box A: empty\n   - Box B: key\n   - Box C: **pen**\n"
            "3. Box A now contains the cup.",
            RIGHT,
        ),
        ("B = KEY, A = Pen\nC = pen, A = nothing\nA -> cup", RIGHT),
        ("The key goes from box A to box B, and the pen is now in box A.", RIGHT[:2]),
        ("box a gets the pen from box b and box b gets what box a had: key", RIGHT[1::-1]),
        (f"{QUESTION}\nBox B has the key.", RIGHT[:1]),
        ("Box A had the pen, so box B has the pen.", [(1, "pen")]),
        ("Swap A and B. Now box A has the key, and box B has the pen.", [(2, "key"), (1, "pen")]),
        ("Swap A and B. Box A has the key, and box B has the pen.", [(2, "key"), (1, "pen")]),
        ("Swap A and B:\n- Box A: key → pen\n- Box B: pen → key", RIGHT[1::-1]),
        (
            "| A | key | pen | - | cup |\n| B | pen | key |\n| C | - | pen |",
            [RIGHT[i] for i in (1, 3, 0, 2)],
        ),
        ("{'A': 'pen', 'B': 'key', 'C': None}", RIGHT[1::-1]),
        ("This changes box A from key to pen, and box B from pen to key.", RIGHT[1::-1]),
        ("Swap A and B.\nMove A to C.\n\nFirst B = key, A = pen. Then C = pen.", RIGHT[:3]),
        ("B: key, A: pen. C: pen. A: cup. To check: A: key. Swap A and B: A: pen.", RIGHT),
        ("Box A got the key, so box B got the key.", RIGHT[:1]),
        ("Box B has the banana. Box B has the hat.", [(1, "banana"), (5, "hat")]),
        ("Swap box A and box B. Box A had the key, so box B has the", []),
    ],
)
def test_other_ways_to_write_a_trace(text, expected):
    steps = BOXES.parse(QUESTION).read(text).steps
    assert [(step.number, step.value) for step in steps] == expected
    assert all(text[s.value_start : s.value_end].lower() == s.value for s in steps)


SWAP = "1. Swap box A and box B. Box B has the key, and box A has the pen.\n"
MOVE = "2. Move the contents of box A to box C. Box C has the pen.\n"
PUT = "3. Put the cup in box A. Now box A has the cup.\n"


@pytest.mark.parametrize(
    ("text", "execution", "step", "kind"),
    [
        (SWAP + MOVE.replace("Box C has", "Box B has") + PUT, "exact", 3, "wrong_operand"),
        (SWAP + "2. Move box B to box C. Box C has the key.\n" + PUT, "exact", 3, "wrong_operand"),
        (SWAP.replace(", and box A has the pen", "") + MOVE + PUT, "exact", 2, "wrong_operand"),
        ("1. Swap A and B. C is empty. C: none.\n" + MOVE + PUT, "exact", 1, "wrong_operand"),
        ("1. B: key, A: pen\n2. B: pen\n3. A: cup\n", "exact", 3, "wrong_operand"),
        (SWAP + "2. Move the contents of box A to box C.\n" + PUT, "under", 3, "skipped"),
        (SWAP + PUT, "under", 3, "skipped"),
    ],
    ids=[
        "wrong box",
        "misquoted",
        "half of a swap",
        "neither half",
        "numbered",
        "only copied",
        "left out",
    ],
)
def test_an_attempt_that_goes_wrong_is_no_skip(text, execution, step, kind):
    problem = BOXES.parse(QUESTION)
    row = problem_row(problem, problem.read(f"{text}<answer>pen</answer>"))
    assert (row["execution"], row["first_error_step"], row["first_error"]) == (
        execution,
        step,
        kind,
    )


def test_an_attempt_in_unknown_words_is_unread():
    text = SWAP + MOVE.replace("Box C has the pen", "There lands the pen") + PUT
    assert BOXES.parse(QUESTION).read(text).unread == (3,)
