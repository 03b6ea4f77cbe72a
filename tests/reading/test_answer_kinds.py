"""Kinds of response that are easy to misread. The variants are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from interp.reading.answers import answer_columns, matches
from interp.reading.asked import Asked
from interp.reading.finding import cued_answer, find_answers
from interp.reading.numbers import find_numbers
from interp.reading.references import classify

PENS = Asked(question="A shelf holds 6 boxes of 7 pens. How many pens are there?")
QUIZ = Asked(question="A right item earns 5 points, a wrong one loses two. Al got 46 from 12.")
OPTIONS = "Which gas?\n(A) Oxygen\n(B) Carbon dioxide\n(C) Helium\n(D) Neon"
GAS = Asked("choice", tuple("ABCD"), OPTIONS)
MOOD = Asked("label", ("negative", "positive"))
PROCEDURE = Asked(procedure=True)
FORMULA, TEXT = Asked("symbolic"), Asked("text")
WORK = "S3 = 2 + 3 = 5\nS4 = 5 * 3 = 15\n"

LINES = (Path(__file__).parent / "answer_forms.jsonl").read_text(encoding="utf-8").splitlines()


def read(asked, response):
    answers = find_answers(asked, response)
    for a in answers:
        assert 0 <= a.frame_start <= a.start < a.end <= a.frame_end <= len(response)
    return answers[0].value if answers else None


def correct(asked, response, reference):
    return answer_columns(asked, find_answers(asked, response), reference)["correct"]


@pytest.mark.slow
@pytest.mark.parametrize("row", list(map(json.loads, LINES)), ids=lambda row: row["kind"])
def test_the_collected_forms(row):
    cells = [row["answer"], *row.get("other_answers", [])]
    found = classify(cells, [row["question"]] * len(cells))
    asked = Asked(found.kind, found.labels, row["question"], "algorithm" in row)
    assert correct(asked, row["response"], found.values[0]) == row["correct"]
    if found.kind == "choice" or not isinstance(row["reads"], str):
        assert read(asked, row["response"]) == row["reads"]


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("So the answer is (B).", "B"),
        ("The answer is (b).", "B"),
        ("**B**", "B"),
        ("Plants take in carbon dioxide.", "B"),
        ("\\boxed{\\textbf{(B)}\\ \\text{Carbon dioxide}}", "B"),
        ("\\boxed{\\text{Option B}}", "B"),
        ("\\boxed{\\text{Carbon dioxide}}", "B"),
        ("The answer is $B$.", "B"),
        ("The answer is B, and A is a distractor.", "B"),
        ("The answer is B, not A.", "B"),
        ("B fits. I hope that the answer is helpful.", "B"),
        ("Answer: B, helium is inert", "B"),
        ("\\boxed{B \\text{ (CO2)}}", "B"),
        # A letter in a formula is no option.
        ("\\boxed{A + C}\nAnswer: B", "B"),
        ("\\boxed{C = 5}\nThe answer is B.", "B"),
        ("\\boxed{\\frac{A}{2}} so I pick B.", "B"),
        ("\\boxed{25^\\circ C}\nAnswer: B", "B"),
        ("\\boxed{2 A}\nAnswer: B", "B"),
        ("\\boxed{P(A)}\nAnswer: B", "B"),
        ("\\boxed{\\vec{D}}\nAnswer: B", "B"),
        ("\\boxed{A - D}\nAnswer: B", "B"),
        ("\\boxed{(A)(x) + 1}\nAnswer: B", "B"),
        ("B is the one, as $q = m C T$ shows.", "B"),
        # What is announced is no answer, and nothing earlier stands in for it.
        ("B fits. The answer is either B or C.", None),
        ("B fits. The answer is (A) Oxygen or (B) Carbon dioxide.", None),
        ("B fits. Answer: B and D", None),
        ("B fits. Answer: B, or possibly option C", None),
        ("B fits. The answer is A or B. B is more common.", None),
        ("B fits. The answer is none of the above.", None),
        ("B fits. Answer: A/B", None),
        ("B fits. Answer: B or E", None),
        ("B fits. I cannot decide between A and B.", None),
        ("B fits.\nThe correct answer is not listed among the options.", None),
        ("B fits. Answer: Argon", None),
        ("B fits. \\boxed{E}", None),
        ("B fits. \\boxed{A \\text{ or } B}", None),
        ("B fits. <answer>F</answer>", None),
        ("B fits. The correct option is (E).", None),
        ("The answer is B, I thought. Final answer: I don't know", None),
        ('{"reasoning": "B fits", "answer": "unknown"}', None),
        ('{"reasoning": "The answer is A at first sight", "answer": "B"}', "B"),
        ("<think>\\boxed{A}? No.</think>B", "B"),
        ("analysisThe answer is A? No.assistantfinalB", "B"),
        ("It is B.\n\nQuestion: Which metal melts first?\nA. Tin\nB. Iron\nAnswer: A", "B"),
    ],
)
def test_options(response, value):
    assert read(GAS, response) == value


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("6 * 7 = 42. The answer is 42 or 13.", None),
        ("6 * 7 = 42. The answer is either 42 pens or 36 pens.", None),
        ("6 * 7 = 42. \\boxed{42 \\text{ or } 13}", None),
        ("6 * 7 = 42. The answer cannot be determined.", None),
        ("6 * 7 = 42.\nAnswer: It is impossible to say without opening the 6 boxes.", None),
        ("6 * 7 = 42.\nAnswer: unknown. It could be 42.", None),
        ("6 * 7 = 42.\n**Final Answer:** it depends", None),
        ("6 * 7 = 42. \\boxed{\\text{Insufficient information}}", None),
        ("6 * 7 = 42. <answer>N/A</answer>", None),
        ("6 * 7 = 42.\n#### unknown", None),
        ("6 * 7 = 42. There is not enough information to answer.", None),
        ("6 * 7 = 42. The answer is between 40 and 42.", None),
        ("6 * 7 = 42. The answer is not 42.", None),
        ("Answer: the unknown total is 42", 42),
        ("Answer: negative 5", -5),
        ("Answer: 42 ± 1", 42),
        ("<answer>There are 42!</answer>", 42),
        ("<answer>$42 a day</answer>", 42),
        ("\\boxed{\\underline{42}}", 42),
        ("At first the answer is unclear. But 6 * 7 = 42.", 42),
        ("There are 42. I checked that the final answer is correct.", 42),
        ("There are 42. <answer>your answer here</answer>", 42),
        ("The answer is 0.5 or 50%.", 0.5),
        ("The answer is 42!", 42),
        ("Answer: forty-two pens", 42),
        ("Answer: ¾", 0.75),
        ("Answer: 1 ½ boxes", 1.5),
        ("The answer is 1.5 million pens.", 1_500_000),
        ("\\boxed{42 \\text{ cm}^2}", 42),
        ("\\boxed{42\\,\\mathrm{m/s}}", 42),
        ("\\boxed{42^\\circ}", 42),
        ("<answer>42m</answer>", 42),
        ("She owns 42 T-shirts.", 42),
        ("5 + 4 = 2 (mod 7)", 2),
        ("So $9 \\equiv 2 \\pmod{7}$.", 2),
        ("The answer is 2 modulo 7.", 2),
        # A thought's drafts.
        ("<think><answer>13</answer> No.</think><answer>42</answer>", 42),
        ("<think>\\boxed{13}. No.</think>There are 42 pens.", 42),
        ("Try \\boxed{13}. No.\n</think>\nAnswer: 42", 42),
        ("<think>\\boxed{13}? No, \\boxed{42}.</think>Done.", 42),
        ("<think>\\boxed{42}</think>Answer: cannot be determined", None),
        ("[THINK]The answer is 13.[/THINK]42", 42),
        ("<seed:think>The answer is 13.</seed:think>The answer is 42.", 42),
        ("<reasoning>The answer is 13? No.</reasoning>The answer is 42.", 42),
        (
            "<|channel|>analysis<|message|>\\boxed{13}<|end|><|start|>assistant"
            "<|channel|>final<|message|>42<|return|>",
            42,
        ),
        ("analysisMaybe 13.assistantfinal42", 42),
        ("◁think▷The answer is 42, or", None),
        ("<|channel>thought\nThe answer is 13.<channel|>The answer is 42.", 42),
        ("Thinking...\nThe answer is 13.\n...done thinking.\n\nThe answer is 42.", 42),
        ("The answer is 42.\n<reasoning>6 times 7</reasoning>\nThat took 2 steps.", 42),
        ("<think>Multiply.</think>The answer is 42.</think>", 42),
        # JSON.
        ('```json\n{"answer": 42, "why": "the answer is 13 if we add"}\n```', 42),
        ('{"work": "\\\\boxed{13} is wrong", "final_answer": "42 pens"}', 42),
        ("{'reasoning': 'Answer: 13? No.', 'answer': '42'}", 42),
        ('{"steps": [{"answer": 6}, {"answer": 7}], "answer": 42}', 42),
        ('{"reasoning": "6 * 7 = 42", "answer": null}', None),
        # Running on.
        ("That makes 42.\nQ: Tom has 3 cats. How many legs?\nA: The answer is 12.", 42),
        ("That makes 42.\n\n**Question 2:** A shelf holds 3 boxes of 4 pens.\n#### 12", 42),
        ("42 pens.\n\n### Problem\nHalve 10.\n\\boxed{5}", 42),
        ("42 pens.<|im_end|>\n<|im_start|>user\nHalve 10.<|im_end|>\nAnswer: 5", 42),
        ("42 pens.\nUser: Name the capital of France.\nAnswer: Paris", 42),
        ("So 42 pens.\n\nA jar holds 9 coins and gains 2. How many?\nAnswer: 11", 42),
        ("So 42 pens.<|endoftext|>Halve 10. \\boxed{5}", 42),
        ("Two hold 14.\nProblem: we counted only some containers.\nAnswer: 42", 42),
        ("Q1: How many pens in boxes? 14 in two.\nQ2: What about everything?\nAnswer: 42", 42),
        ("Given: 6 boxes, 7 pens.\nQuestion: what do we need?\n6 * 7 = \\boxed{42}", 42),
        ("One box has 7 * 1 = 7.\nQuestion: How many pens in 6 boxes?\nAnswer: 42", 42),
    ],
)
def test_numbers(response, value):
    assert read(PENS, response) == value


@pytest.mark.parametrize(
    "working",
    [
        "Correct answer: 5 points\nIncorrect answer: -2 points",
        "The correct answer is worth 5 points.",
        "Each answer is 1 of 12.",
        "Points per correct answer: 5",
        "* **Wrong answer:** −2",
        "For a blank answer: 0",
    ],
)
@pytest.mark.parametrize("ending", ["Answer: 10", "So Al had 10 right."])
def test_the_word_answer_in_the_working(working, ending):
    assert read(QUIZ, f"{working}\n7c - 24 = 46, so c = 10.\n{ending}") == 10


@pytest.mark.parametrize(
    ("question", "response", "value"),
    [
        ("How many each?", "4 * 6 = 24. Sharing 24 sweets among 8 children gives 3 each.", 3),
        ("How long?", "30 * 6 = 180 seconds. Since 180 seconds is 3 minutes, it takes 3.", 3),
        ("How many feet?", "3 * 12 = 36 inches. So 36 inches is 3 feet.", 3),
        ("How many days?", "5 + 12 = 17. 17 - 14 = 3. It takes 17 days (2 weeks and 3 days).", 17),
        ("How many hours?", "It takes 150 minutes, or 2.5 hours.", 2.5),
        ("How many pens?", "5 * 8 = 40. Adding 2 to the 40 pens makes 42.", 42),
        ("He pays with $50.", "3 * 14 = 42. After paying $42, he has $8 left.", 8),
        ("How much?", "2 * 7 = 14 days. At $5 a day for 14 days, that comes to $70.", 70),
        ("How many apples?", "5 + 15 = 20. He has 20 apples: 5 red and 15 green.", 20),
        ("How many are left?", "20 - 2 = 18. She has 18 left, 3 more than Bob.", 18),
        ("What is the cost?", "4 * 9 = 36. The 36 tiles cost $72 in total.", 72),
    ],
)
def test_which_number_a_conclusion_is_about(question, response, value):
    assert read(Asked(question=question), response) == value


@pytest.mark.parametrize(
    ("response", "digit"),
    [
        ("\\boxed{2\\pi}", 2),
        ("\\boxed{\\sqrt[3]{5}}", 5),
        ("\\boxed{x^2 + 1}", 1),
        ("\\boxed{\\log 3}", 3),
        ("\\boxed{5n}", 5),
        ("\\boxed{3 + 2i}", 3),
        ("\\boxed{(2, 3)}", 2),
        ("\\boxed{x > 3}", 3),
        ("\\boxed{e^{2}}", 2),
        ("\\boxed{4t}", 4),
        ("\\boxed{3ab}", 3),
        ("\\boxed{4m + 1}", 4),
        ("<answer>5!</answer>", 5),
        ("<answer>sqrt(7)</answer>", 7),
        ("The answer is $\\frac{\\sqrt{3}}{2}$.", 2),
        ("The answer is 4x.", 4),
        ("So the diagonal is 3√2 cm.", 2),
        ("The area is 9π.", 9),
    ],
)
@pytest.mark.slow
def test_a_formula_is_not_one_of_its_digits(response, digit):
    assert read(PENS, response) is not None
    assert not correct(PENS, response, digit)
    assert read(PROCEDURE, response) is None


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("\\boxed{3^4}", 81),
        ("The answer is 2⁵.", 32),
        ("The answer is 2^10.", 1024),
        ("<answer>2**5</answer>", 32),
        ("\\boxed{\\binom{5}{2}}", 10),
        ("\\boxed{\\sqrt{16}}", 4),
        ("\\boxed{5!}", 120),
        ("\\boxed{6 \\times 7}", 42),
        ("\\boxed{-\\dfrac{2.5}{10}}", -0.25),
        ("Answer: 1.5/3", 0.5),
        ("\\boxed{\\frac{1}{2^{3}}}", 0.125),
    ],
)
@pytest.mark.slow
def test_a_formula_that_is_a_number(response, value):
    assert read(PENS, response) == value


@pytest.mark.parametrize(
    ("response", "reference", "right"),
    [
        ("\\boxed{\\sqrt{18}}", "3\\sqrt{2}", True),
        ("The answer is 3√2.", "3\\sqrt{2}", True),
        ("The answer is 3*sqrt(2)", "3\\sqrt{2}", True),
        ("\\boxed{3\\sqrt{2} \\approx 4.24}", "3\\sqrt{2}", True),
        ("\\boxed{3}", "3\\sqrt{2}", False),
        ("\\boxed{2\\sqrt{3}}", "3\\sqrt{2}", False),
        ("The final answer is $1 + 2x$. I hope it is correct.", "2x+1", True),
        ("Answer: 2x + 1", "1+2x", True),
        ("\\boxed{y = 2x + 1}", "y = 1 + 2x", True),
        ("So the midpoint is (2, 3).", "\\left(2,3\\right)", True),
        ("\\boxed{(3, 2)}", "(2, 3)", False),
        ("\\boxed{[5, \\infty)}", "(5, \\infty)", False),
        ("\\boxed{\\text{Evelyn}}", "\\text{Evelyn}", True),
        ("The answer is x + y.", "y+x", True),
        ("Thus the result is $\\frac{a}{b}$.", "a/b", True),
        ("\\boxed{\\sqrt{8} \\text{ cm}}", "2\\sqrt{2}", True),
        ("\\boxed{x > 5}", "(5, \\infty)", True),
        ("\\boxed{204_5}", "204_6", False),
        ("\\boxed{\\frac{x^2-1}{x-1}}", "x+1", True),
        ("\\boxed{2y = 4x + 2}", "y=2x+1", True),
        ("\\boxed{\\sin^2 x + \\cos^2 x}", "\\cos 0", True),
        ("The answer is even.", "\\text{even}", True),
        ("\\boxed{x = 12}", 12, True),
        ("The answer is 12 apples.", 12, True),
        ("\\boxed{12 \\text{ apples}}", 12, True),
        ("\\boxed{\\frac{1}{2004}}", 1 / 2003, False),
        ("\\boxed{0.0000001}", "\\frac{1}{2^{40}}", False),
    ],
)
@pytest.mark.slow
def test_formulas_as_references(response, reference, right):
    assert correct(FORMULA, response, reference) == right


@pytest.mark.parametrize(
    ("response", "reference", "right"),
    [
        ("So the answer is ant bee cow.", "ant bee cow", True),
        ("**Answer:** Ant, Bee, Cow", "ant bee cow", True),
        ("The answer is ant cow bee.", "ant bee cow", False),
        ("The sorted words are: ant bee cow", "ant bee cow", True),
        ("The answer is ] ) >.", "] ) >", True),
        ("<answer>])></answer>", "] ) >", True),
        ("<answer>( ( ) )</answer>", "( )", False),
        ("] )", "] )", True),
        ('The answer is "AB", as upper() shows.', "'AB'", True),
        ("The answer is 'ab'", "'AB'", False),
        ("The answer is 'Ab'", "'ab'", False),
        ("The answer is 'a. b'.", "'a. b'", True),
        ("The answer is 'a  b'.", "'a b'", False),
        ("The answer is '3'.", "3", False),
        ("The answer is HELLO.", "hello", True),
        ("The answer is `[2,1]`, reversed.", "[2, 1]", True),
        ("Answer:\n```python\n{'b': 2, 'a': 1}\n```", "{'a': 1, 'b': 2}", True),
        ("[ANSWER]\nassert f('ab') == 'AB'\n[/ANSWER]", "'AB'", True),
        ('{"answer": [2, 1]}', "[2, 1]", True),
        ('{"answer": "ant bee"}', "ant bee", True),
        ("The answer is [1, 2]. This is reversed.", "[1, 2]", True),
        ('{"answer": {"a": 1, "b": 2}}', "{'a': 1, 'b': 2}", True),
        ("The answer is } ]<|im_end|>", "} ]", True),
        ("<answer>1</answer>", "True", False),
        ("\\boxed{\\text{Paris}}", "Paris", True),
        ("The answer is Paris because it is the capital.", "Paris", True),
        ("The answer is PARIS.", "Paris", True),
        ("The answer is abcd.", "aBcD", False),
        ("The capital is **Paris**, on the Seine.", "Paris", True),
        ("So box 3 contains the key.", "key", True),
        ("<answer>b = plum</answer>", "plum", True),
        ("<answer>plum</answer", "plum", True),
    ],
)
def test_free_text(response, reference, right):
    assert correct(TEXT, response, reference) == right


@pytest.mark.parametrize(
    ("opening", "value"),
    [
        ("<answer>77</answer> is only an example.\n", 15),
        ("I should end with <answer>77</answer>. That is a placeholder.\n", 15),
        ("<answer>77</answer> (this shows the format)\n", 15),
        ("A sample reply is <answer>77</answer>.\n", 15),
        ("Write <answer>77</answer>, but with the real result in place of 77.\n", 15),
        ("<answer>77</answer>\n(That was just an example.)\n", 15),
        ("They asked for <answer>77</answer> style output.\n", 15),
        ("<answer>77</answer>. For example, the first step gives:\n", 77),
        ("My guess is <answer>77</answer>, but let me check.\n", 77),
        ("<answer>77</answer>\nNow the steps, in the same format.\n", 77),
    ],
)
def test_a_sample_of_the_format(opening, value):
    assert read(PROCEDURE, f"{opening}{WORK}<answer>15</answer>") == value


def test_a_procedure_keeps_its_first_tag_but_not_a_thoughts_box():
    assert read(PROCEDURE, "<think><answer>14</answer> No.</think><answer>15</answer>") == 14
    assert read(PROCEDURE, "<think>\\boxed{14}? No.</think>\\boxed{15}") == 15
    assert read(PROCEDURE, "\\boxed{15}\n<answer>unknown</answer>") == 15
    assert read(Asked("text", procedure=True), "b = plum. The answer is plum.") is None


def test_a_modulus_is_not_a_steps_value():
    assert [n.value for n in find_numbers("5 + 4 = 2 (mod 7), 9 \\equiv 2 \\pmod{7}")] == [
        5,
        4,
        2,
        9,
        2,
    ]


def test_a_label_outside_the_set():
    assert read(MOOD, "Some words are positive.\nAnswer: neutral") is None
    assert read(MOOD, "Some words are positive. <answer>mixed</answer>") is None
    assert read(Asked("label", ("yes", "unknown")), "Answer: unknown") == "unknown"


@pytest.mark.parametrize(
    ("answer", "reference", "right"),
    [
        *[(0.0005, 0.0001, False), (2e-7, 3e-7, False), (1e-5, 0, False), (10001, 10000, False)],
        *[(1.6e-19, 1.602e-19, True), (0.167, 1 / 6, True), (0, 0, True)],
    ],
)
def test_questions_get_a_relative_test(answer, reference, right):
    assert matches(PENS, answer, reference) == right
    assert matches(PENS, answer, reference, tolerance=1)


def test_zero_is_no_answer_to_a_procedure_with_a_tiny_result():
    answers = find_answers(PROCEDURE, "<answer>0</answer>")
    rows = [answer_columns(PROCEDURE, answers, expected) for expected in (1e-9, 0, 0.5)]
    assert [row["correct"] for row in rows] == [False, True, False]


def test_each_row_names_its_rule():
    responses = {
        "field": '{"answer": 4}',
        "tag": "<answer>4</answer>",
        "box": "\\boxed{4}",
        "hashes": "#### 4",
        "final_answer": "Final answer: 4",
        "answer_phrase": "The answer is 4.",
        "conclusion": "She has 4.",
        "thought": "<think>\\boxed{4}</think>",
        None: "No idea.",
    }
    for rule, response in responses.items():
        assert answer_columns(PENS, find_answers(PENS, response), 4)["answer_rule"] == rule


@pytest.mark.parametrize(
    ("asked", "response"),
    [
        (PENS, '{"why": "6 * 7", "answer": "42"}'),
        (PENS, "\\boxed{2^{5}}"),
        (PENS, "The answer is 1.5 million."),
        (GAS, "\\boxed{\\text{B}}"),
        (FORMULA, "So \\boxed{3\\sqrt{2}}."),
        (FORMULA, "The final answer is $x + 1$."),
        (TEXT, "The answer is **ant bee**."),
        (TEXT, "The answer is `[1, 2]`."),
        (TEXT, '{"answer": "ant bee"}'),
        (TEXT, "[ANSWER]'AB'[/ANSWER]"),
        (TEXT, "<answer>plum</answer>"),
    ],
)
@pytest.mark.slow
def test_the_same_words_after_a_cue_are_the_same_answer(asked, response):
    first = find_answers(asked, response)[0]
    again = cued_answer(asked, response[first.frame_start : first.start], response[first.start :])
    assert again.value == first.value


@pytest.mark.parametrize(
    ("response", "value"),
    [
        (r"\boxed{1 000}", 1000),
        (r"\boxed{-1\ 250\ 000.5}", -1250000.5),
        ("<answer>1 250</answer>", 1250),
        ("The answer is 1 000 pens.", 1000),
        ("The answer is 3 100-pound bags.", 3),
        ("The answer is 3 and 1/2.", 3.5),
        ("Answer: 3 and a half million", 3500000),
        (r"\boxed{3\,\frac{1}{2}}", 3.5),
        ("The answer is minus 7.", -7),
        ("She has 49 minus 7, so 42.", 42),
        ('{"reasoning": "Answer: 13 if we add.", "result": 42, "steps": [{"result": 6}]}', 42),
        ('{"solution": "Adding 6 and 7 gives 13, which is a slip. The answer is 42."}', 42),
        ('{"result": 6}\nThat was the boxes. The answer is 42.', 42),
        ('{"result": "done", "text": "The answer is 42."}', 42),
        (r"6 * 7 = 42, so \boxed{n}", None),
        (r"Solve for \boxed{x}. The answer is 42.", 42),
        ("There are 42 pens.\nHuman: what is 9+2?\nAssistant: The answer is 11.", 42),
        ("6 * 7 = 42. There is no way to know.", None),
    ],
)
def test_other_wordings_of_a_number(response, value):
    assert read(PENS, response) == value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("the square root of 49", 7),
        ("the cube root of 8", 2),
        ("7 squared", 49),
        ("2 to the power of 5", 32),
        ("4 factorial", 24),
        ("7 square metres", 7),
    ],
)
def test_roots_and_powers_in_words(words, value):
    assert read(PENS, f"The answer is {words}.") == value


def test_other_wordings_of_an_option():
    for response in ("b", "(b)", '{"reasoning": "The answer is A?", "choice": "B"}'):
        assert read(GAS, response) == "B"
