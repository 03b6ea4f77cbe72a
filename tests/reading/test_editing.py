import random

import pytest

from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure
from interp.families.arithmetic.suites import bounded_problems
from interp.families.problem import Problem
from interp.reading.editing import Editor, other_value

PROBLEM = procedure_problem("p", Call(parse_typed_procedure("S3=S1+S2; S4=S3-S2; S5=S4*S3"), 7, 3))
QUESTION = Problem("How many?", answer=4, id="q")


def editor(text, problem=PROBLEM):
    return Editor.of(problem.read(text))


def test_a_repeated_sentence_is_deleted_by_its_place():
    found = editor("Add 2. Wait a moment. Add 2. <answer>4</answer>", QUESTION)
    texts = [found.text_of(step) for step in found.steps]
    assert found.rewrite([*texts[:2], None])[0].strip() == "Add 2. Wait a moment."


def test_the_cue_closes_a_thought_and_keeps_the_models_own_opener():
    found = editor("S3 = 10\nS4 = 7\n</think>\nSo it is 7: \\boxed{7}")
    assert found.cue(found.through(1)) == "S3 = 10\n</think>\n\n\\boxed{"


@pytest.mark.parametrize("ending", ["So she has 2 + 2 = 4 apples.", "She has 4 apples."])
def test_the_cue_never_gives_the_answer_away(ending):
    assert editor(f"She starts with 2.\n{ending}", QUESTION).frame == ("The answer is ", ".")


def test_steps_after_the_answer_are_not_its_causes():
    assert [s.number for s in editor("S3 = 10\n<answer>7</answer>\nS4 = 7").steps] == [1]


@pytest.mark.parametrize("written", ["7", "0", "42", "-0.05", "1,250.00", "\\frac{3}{8}", "1e+07"])
def test_another_value_has_the_same_form(written):
    for seed in range(30):
        other = other_value(written, random.Random(seed), every_digit=seed % 2)
        assert other != written
        assert [c.isdigit() or c for c in other] == [c.isdigit() or c for c in written]
    assert other_value("NaN", random.Random(0)) is None


def test_the_draft_is_right_from_every_point_of_a_right_trace():
    for problem in bounded_problems(5, 3, 6, seed=0, symbols="+-*"):
        text, drafter = problem.solution(), problem.drafter()
        for cut in range(len(text)):
            guess = drafter(text[:cut])
            assert text[cut:].startswith(guess), text[:cut]
            assert guess or text[cut - 1] not in " \n="


@pytest.mark.parametrize(
    ("so_far", "following"),
    [
        (
            "Step 1: S3 = 7 + 3 = 11\n",
            "Step 2: S4 = 11 - 3 = 8\nStep 3: S5 = 8 * 11 = 88\n<answer>88",
        ),
        ("Step 1: S3 = 7 + 3 = 10\nStep 2: S4 = 9 ", "- 3 = 6\n"),
        ("Step 1: S3 = S1 + S2 = 7 + 3 = 10\nStep 2: S4 = S1 ", "- S2 = 7 - 3 = 4\n"),
        ("- **Step 1**: $S_3 = 7+3 = 10$\n", "- **Step 2**: $S_4 = 10-3 = 7$\n"),
        ("S3: 10\nS4: 7\n<", "answer>7</answer>"),
    ],
)
def test_the_draft_follows_the_models_own_values_and_format(so_far, following):
    assert PROBLEM.drafter()(so_far).startswith(following)


@pytest.mark.parametrize("count", [4, 9])
def test_the_draft_follows_a_model_that_has_left_the_procedure_or_passed_its_end(count):
    (problem,) = bounded_problems(7, 3, 1, seed=0)
    lines = [f"Step {t}: S{t + 2} = S{t + 1} + S1 = 1 + 1 = 2\n" for t in range(1, count + 1)]
    guess = problem.drafter()("".join(lines)).replace(" - ", " + ")
    assert guess.startswith(f"Step {count + 1}: S{count + 3} = S{count + 2} + S1 = 2 + ")


def test_the_draft_goes_on_after_brackets_an_unknown_name_and_another_answer():
    first = "Step 1: S3 = S1 + S2 = 7 + 3 = -2\n"
    assert PROBLEM.drafter()(first + "Step 2: S4 = S2 - S3 = 3 - (-2)").startswith(" = 5\n")
    assert PROBLEM.drafter()(first + "Step 2: S4 = S9 - S2").startswith(" = -2 - 3 = -5\n")
    assert PROBLEM.drafter()("S3: 10\nS4: 7\nS5: 70\n<answer>71</") == "answer>"


def test_a_name_of_more_digits_than_python_reads_gets_no_guess():
    assert PROBLEM.drafter()("Step 1: S3 = S" + "1" * 5000) == ""


def test_the_drafter_takes_any_text():
    rng, drafter = random.Random(0), PROBLEM.drafter()
    pieces = [
        "Step ",
        "S",
        "S3",
        "S9",
        " = ",
        "1",
        "0",
        "99",
        " / ",
        " - ",
        "-",
        "\n",
        ".",
        "nan",
        "<",
    ]
    for _ in range(1500):
        assert isinstance(drafter("".join(rng.choices(pieces, k=rng.randint(0, 25)))), str)
