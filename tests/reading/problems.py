"""Problems with known answers, and the checks that every trace has to pass."""

from itertools import pairwise

from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, build_procedure
from interp.families.problem import Problem

# S3 = 7 + 3 = 10, S4 = 10 * 3 = 30, S5 = 3 - 30 = -27
PROCEDURE = procedure_problem(
    "procedure", Call(build_procedure([(1, "+", 2), (3, "*", 2), (2, "-", 4)]), 7, 3)
)
VALUES = {"S3": 10, "S4": 30, "S5": -27}
LINES = ["Step 1: S3 = 7 + 3 = 10", "Step 2: S4 = 10 * 3 = 30", "Step 3: S5 = 3 - 30 = -27"]
WORK = "\n".join(LINES)

NUMBER = Problem(
    "Ann sells 9 eggs at $2 for 5 days. What does she make a day?", answer=18, id="number"
)
SENTIMENT = Problem(
    "A joy.",
    answer="positive",
    id="sentiment",
    answer_type="label",
    labels=("negative", "positive"),
)
TOPIC = Problem(
    "Chips.",
    answer="Sci/Tech",
    id="topic",
    answer_type="label",
    labels=("World", "Sports", "Business", "Sci/Tech"),
)
CHOICE = Problem(
    "Which is likeliest?\nA. Common cold\nB. Vitamin D deficiency\nC. Influenza\nD. Gout",
    answer="C",
    id="choice",
    answer_type="choice",
    labels=("A", "B", "C", "D"),
)


def step_texts(trace):
    return [trace.text[step.start : step.end] for step in trace.steps]


def check_spans(trace):
    for step, text in zip(trace.steps, step_texts(trace), strict=True):
        assert text and text == text.strip()
        if step.value is not None and all(a.start != step.value_start for a in trace.answers):
            assert step.start <= step.value_start < step.value_end <= step.end
        if answer := trace.answer:
            assert step.end <= answer.frame_start or answer.frame_end <= step.start
    assert all(a.end <= b.start for a, b in pairwise(trace.steps))
    assert len({step.number for step in trace.steps}) == len(trace.steps)
    for answer in trace.answers:
        assert answer.frame_start <= answer.start < answer.end <= answer.frame_end
        assert answer.frame_end <= len(trace.text)
    assert all(a.end <= b.start for a, b in pairwise(trace.answers))
