"""GSM8K's graph and BIG-Bench Hard's executors, on rows of our own in the published forms."""

import json
import random
from dataclasses import replace

import pytest

from interp.datasets.sources import load_problems
from interp.errors import InterpError, InterpWarning
from interp.families.published.gsm8k import GSM8K
from interp.families.published.multistep import Multistep
from interp.families.published.tracking import Tracking
from interp.families.scoring.rows import problem_row

EGGS = {
    "question": "Six hens lay 4 eggs each. Mia drops 9 and sells the rest for $1,200 each. Income?",
    "answer": "6 * 4 = <<6*4=24>>24 eggs.\n24 - 9 = <<24-9=15>>15 are left.\n"
    "15 * 1,200 = $<<15*1200=18000>>18,000\n#### 18,000",
}
UNCLEAR = {
    "question": "Jo has 2 pens and 4 caps, and buys six packs of as many things. How many?",
    "answer": "<<2+4=6>>6 things, so <<6*6=36>>36\n#### 36",
}
UNMARKED = {"question": "Twice 4?", "answer": "2 * 4 = 8\n#### 8"}
BOOKS = (
    "Ann, Bo, and Cy trade books. Each buys one: Ann gets Catch-22, Bo gets The Long Road, and Cy "
    "gets Emma.\nThen they trade. First, Cy and Bo swap books. Finally, Bo and Ann swap their "
    "books. At the end, Ann has the\nOptions:\n(A) Catch-22\n(B) The Long Road\n(C) Emma"
)


def written(problem, text):
    return [(step.number, step.value) for step in replace(problem, response=text).read(text).steps]


def save(tmp_path, rows):
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_marks_give_steps_edges_and_an_executor():
    problem = GSM8K().from_row(EGGS)
    assert [step.value for step in problem.steps] == [24, 15, 18000]
    assert [problem.operands(number) for number in (1, 2, 3)] == [(), (1,), (2,)]
    assert not any(step.ambiguous for step in problem.steps)
    assert problem.execute({1: 19}) == ({1: 19, 2: 10, 3: 12000}, 12000)


def test_a_result_that_the_question_also_states_is_ambiguous():
    step = GSM8K().from_row(UNCLEAR).steps[1]
    assert (step.reads, step.ambiguous) == (("step 1", "number 6"), True)


@pytest.mark.parametrize("marks", ["", "<<2+2=4>> so 8", "<<2*3=8>>", "<<f(2)=8>>", "<<8/0=8>>"])
def test_marks_that_do_not_lead_to_the_answer_give_no_graph(marks):
    problem = GSM8K().from_row({"question": "Twice 4?", "answer": f"{marks}\n#### 8"})
    assert (problem.steps, problem.answer) == ((), 8)


def test_the_graph_is_asked_for_and_changes_no_prompt(tmp_path):
    path = save(tmp_path, [EGGS, UNCLEAR, UNMARKED])
    plain = load_problems("gsm8k", path)
    with pytest.warns(
        InterpWarning, match="2 of 3 solutions.* 5 steps and 3 edges.* of 2 operands"
    ):
        graphs = load_problems("gsm8k", path, family=GSM8K())
    assert [len(problem.steps) for problem in plain + graphs] == [0, 0, 0, 3, 2, 0]
    for field in ("id", "messages", "answer", "asked", "tags", "budget", "stop"):
        assert [getattr(p, field) for p in graphs] == [getattr(p, field) for p in plain]
    with pytest.raises(InterpError, match="needs the worked solutions"):
        load_problems(None, save(tmp_path, [UNMARKED]), family=GSM8K())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (EGGS["answer"], [(1, 24), (2, 15), (3, 18000)]),
        (
            "1. **Eggs:** 4 eggs/hen × 6 hens = **24 eggs**\n2. Left:\n\\[ 24 - 9 = 15 \\]\n"
            "3. \\(15 \\text{ eggs} \\times \\$1{,}200 = \\boxed{18000}\\)",
            [(1, 24), (2, 15), (3, 18000)],
        ),
        # A wrong result is matched by its operands, and so is what follows from it.
        ("6 x 4 = 26, and 26 - 9 = 17.\n<answer>17</answer>", [(1, 26), (2, 17)]),
        ("Mia drops 9. There are 24 eggs.\n<answer>3</answer>", [(1, 24)]),
        ("6x + 4x = 30. Mia drops 9.\n<answer>3</answer>", []),
        ("There are 24 eggs, as 6 * 4 = 24. Check: 24 / 6 = 4, and 6 * 4 = 24.", [(1, 24)]),
        ("We can solve this in 15 steps.", []),
        ("(6 * 4 - 9) * 1200 = (24 - 9) * $1200/egg = 15 * 1200", [(1, 24), (2, 15)]),
        # Another route has extra steps, and leaves true ones unmatched.
        (
            "9 * 1200 = 10800. 28800 - 10800 = 18000. The answer is 18000.",
            [(4, 10800), (3, 18000)],
        ),
    ],
)
def test_free_sentences_are_matched_by_operands_or_result(text, expected):
    assert written(GSM8K().from_row(EGGS), text) == expected


def test_a_stray_calculation_does_not_turn_a_cut_into_a_skip():
    problem = GSM8K().from_row(EGGS)
    row = problem_row(problem, problem.read("6 * 4 = 24. 9 * 2 = 18. Then we", cut_off=True))
    assert (row["under_cause"], row["first_error"]) == ("cut_off", None)


def test_expressions_agree_with_python_and_read_back():
    rng = random.Random(0)
    for steps in (1, 2, 3, 7, 7, 7, 7, 12, 30):
        problem = Multistep().sample(rng, steps)
        assert len(problem.steps) == len(problem.live) == steps
        assert problem.answer == eval(problem.question.removesuffix("="))
        true = problem.execute().values
        assert written(problem, problem.solution()) == list(true.items())
        for number, (start, end) in problem.instruction_spans(problem.question).items():
            assert eval(problem.question[start:end]) == true[number]
            values = problem.execute({number: 1000}).values
            assert {n for n in true if values[n] != true[n]} <= {number} | problem.descendants(
                number
            )


@pytest.mark.parametrize(
    ("question", "text", "unread"),
    [
        ("2 * 3 + 4 * -5", "(2 * 3) + (4 * -5) = 6 - 20 = -14", ()),
        ("2 * 9 - 5 - 6", "2 * 9 - 5 - 6 = 18 - 5 - 6 = 7", (2,)),
        ("2 * 3 * 4 * 5", "(2 * 3) * (4 * 5) = 6 * 20 = 120", (2,)),
        ("(5 + 7 - 0) * 3", "5 + 7 = 12\n12 * 3 = 36", (2,)),
    ],
)
def test_results_inside_a_chain_are_read_and_hidden_ones_are_unread(question, text, unread):
    problem = Multistep().parse(question)
    reading = problem.read(text)
    row = problem_row(problem, reading)
    assert (reading.unread, row["execution"]) == (unread, "exact")
    assert all(step.value == problem.steps[step.number - 1].value for step in reading.steps)


def test_a_bracket_that_is_worked_out_in_the_head_skips_its_products():
    problem = Multistep().parse("2 * 3 + 4 * -5")
    assert problem_row(problem, problem.read("2 * 3 + 4 * -5 = -14"))["under_cause"] == "skipped"


def test_things_may_lose_their_shared_last_word_and_options_may_end_in_a_stop():
    problem = Tracking().parse(
        "Ann has a red ball, and Bo has a pink ball.\nAnn and Bo swap balls. Then, Bo has the\n"
        "Options:\n(A) red ball.\n(B) pink ball."
    )
    text = "(0) Ann: red, Bo: pink.\n(1) Ann and Bo swap balls: Ann: pink, Bo: red."
    assert (problem.answer, written(problem, text)) == ("A", [(2, "pink ball"), (1, "red ball")])


def test_swaps_are_two_steps_and_the_answer_is_a_letter():
    problem = Tracking().parse(BOOKS)
    assert [step.value for step in problem.steps] == ["Emma", "The Long Road", "Emma", "Catch-22"]
    assert (problem.answer, problem.live) == ("C", {1, 3})
    assert problem.execute({1: "Catch-22"}).answer == "A"
    assert problem.other_value(4, "Catch-22", random.Random(0)) in ("Emma", "The Long Road")
    for one in (problem, Tracking(people=5).sample(random.Random(0), 20)):
        assert written(one, one.solution()) == list(one.execute().values.items())


def test_a_trace_that_lists_everyone_after_each_swap():
    text = (
        "(0) At the start: Ann: Catch-22, Bo: The Long Road, Cy: Emma.\n"
        "(1) Cy and Bo swap books: Ann: Catch-22, Bo: Emma, Cy: The Long Road.\n"
        "(2) Bo and Ann swap books: Ann: Emma, Bo: Catch-22, Cy: The Long Road.\n"
        "At the end, Ann has Emma. So the answer is (C)."
    )
    problem = replace(Tracking().parse(BOOKS), response=text)
    assert written(problem, text) == list(problem.execute().values.items())
    assert problem.read(text).answer.value == "C"


@pytest.mark.parametrize(
    ("family", "question", "cause"),
    [
        (
            Tracking,
            BOOKS.replace("Finally,", "Bo loses his. Finally,"),
            "a sentence that is no swap",
        ),
        (Tracking, BOOKS.replace("(C) Emma", "(C) Dune"), "options are not the things"),
        (Tracking, "Who has Emma?", "needs swaps"),
        (Multistep, "2 + x =", "may have numbers"),
        (Multistep, "(2 ** 3) =", "Pow"),
        (Multistep, "(1 / 0) =", "divides by zero"),
    ],
)
def test_refusals_name_the_cause(family, question, cause):
    with pytest.raises(InterpError, match=cause):
        family().parse(question)


@pytest.mark.parametrize(
    ("question", "target", "wrong", "steps"),
    [(BOOKS, "(C)", "(A)", 4), ("((1 + 2 * -3) - (4 - -1)) =", "-10", "3", 4)],
    ids=["tracking", "multistep"],
)
@pytest.mark.filterwarnings("ignore:.*(columns are not used|rows are read)")
def test_a_published_file_is_recognized(tmp_path, question, target, wrong, steps):
    def load(target, **options):
        examples = [{"input": question, "target": target}]
        (path := tmp_path / "task.json").write_text(
            json.dumps({"canary": "", "examples": examples})
        )
        return load_problems(None, path, **options)[0]

    with pytest.warns(InterpWarning, match="read as BIG-Bench Hard's"):
        problem = load(target)
    assert len(problem.steps) == steps and str(problem.execute().answer) == target.strip("()")
    with pytest.warns(InterpWarning, match="with no true steps.*The answer is"):
        assert not load(wrong).steps
    assert not load(target, columns={"question": "input"}).steps


def test_a_value_in_words_is_unread_and_not_skipped():
    problem = GSM8K().from_row(EGGS)
    reading = problem.read("She has twenty-four eggs, and fifteen are left. 15 * 1200 = 18000")
    assert (reading.unread, [step.number for step in reading.steps]) == ((1, 2), [3])
    assert problem.read("Six hens lay, and so she gets 18000.").unread == ()
