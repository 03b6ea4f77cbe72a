"""What holds for any text at all."""

import random
import subprocess
import sys
from itertools import islice

import pytest

from interp.errors import InterpError
from interp.families.arithmetic.suites import PAPER_DATASETS
from interp.families.scoring.rows import problem_row, step_rows
from interp.reading.finding import cued_answer
from interp.reading.traces import MAX_CHARACTERS
from tests.reading.problems import CHOICE, NUMBER, PROCEDURE, SENTIMENT, check_spans, step_texts

WORDS = r"""S3 S4 S5 s_{6} S0 S2 = = = : → + - * / ( ) { } | | , . . ** $ $$ ` x is and gives
10 30 -27 1/3 0 1,000 2e5 nan undefined Result 1. Step Return A C positive not for
<answer> </answer> \boxed{ \frac{1}{2} \[ \] \\ <think> </think> #### example \boxed{5}"""
PIECES = [*WORDS.split(), *"\n\n\n", "Step 2:", "The answer is", "<answer>4</answer>", "S4 = 3"]


@pytest.mark.parametrize("problem", [PROCEDURE, NUMBER, CHOICE, SENTIMENT], ids=lambda p: p.id)
@pytest.mark.slow
def test_any_text_gives_sound_spans_and_rows(problem):
    rng = random.Random(0)
    for _ in range(800):
        pieces = rng.choices(PIECES, k=rng.randint(0, 30))
        text = "".join(piece + rng.choice(["", " ", " "]) for piece in pieces)
        prompt = rng.choice(["", text[: len(text) // 2]])
        trace = problem.read(text, prompt=prompt, cut_off=rng.random() < 0.2)
        check_spans(trace)
        assert problem_row(problem, trace)["steps_executed"] == len(trace.steps) + len(trace.unread)
        assert all(row["step"] >= 1 for row in step_rows(problem, trace))
        answer = cued_answer(problem.asked, "<answer>", text)
        assert answer is None or answer.start >= len("<answer>")


@pytest.mark.parametrize("dataset", PAPER_DATASETS[::12], ids=lambda dataset: dataset.name)
@pytest.mark.slow
def test_a_perfect_solution_has_no_fault(dataset):
    for problem in islice(dataset.problems(), 0, None, 333):
        solution = problem.solution()
        trace = problem.read(solution)
        assert step_texts(trace) == solution.splitlines()[:-1]
        row = problem_row(problem, trace)
        assert (row["correct"], row["execution"], row["first_error"]) == (True, "exact", None)
        assert all(step["written"] == step["expected"] for step in step_rows(problem, trace))


@pytest.mark.slow
def test_a_megabyte_loop():
    trace = PROCEDURE.read("S3 = 10\n" + "Wait, let me reconsider everything. " * 30_000)
    assert problem_row(PROCEDURE, trace)["under_cause"] == "looped"


@pytest.mark.parametrize("run", ["9", "1,000", " ", "*", "\\boxed{", "<answer>", "\\[", "(", "-"])
@pytest.mark.slow
def test_long_runs(run):
    text = "S3 = " + run * (100_000 if run == "9" else 30_000 // len(run)) + "\n<answer>5</answer>"
    for problem in PROCEDURE, NUMBER:
        trace = problem.read(text)
        assert problem_row(problem, trace)["first_answer"] == "5"


def test_values_that_outgrow_integers():
    huge = "9" * 3999
    row = problem_row(PROCEDURE, PROCEDURE.read(f"S3 = {huge}\nS4 = {huge}\nS5 = 10^999999999"))
    assert (row["execution"], row["first_error_step"]) == ("exact", 1)


def test_the_size_limit():
    with pytest.raises(InterpError, match="the limit is 8,000,000"):
        NUMBER.read(" " * (MAX_CHARACTERS + 1))


def test_reading_imports_nothing_heavy():
    code = "import sys, interp.families.scoring.rows; print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"torch", "pandas"} & set(result.stdout.split())
