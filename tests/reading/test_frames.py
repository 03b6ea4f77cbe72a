import math

import pytest

from interp.families.problem import Problem
from interp.families.prompts import Prompter, raw_prompt
from interp.reading.finding import cued_answer
from tests.reading.problems import (
    CHOICE,
    LINES,
    NUMBER,
    PROCEDURE,
    SENTIMENT,
    TOPIC,
    WORK,
    check_spans,
    step_texts,
)


def answer_of(problem, response, **options):
    trace = problem.read(response, **options)
    check_spans(trace)
    return trace.answer and trace.answer.value


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("It costs $1,250.00.", 1250),
        ("That makes 18, all told, so we stop.", 18),
        ("\\boxed{56} and again \\boxed{56}", 56),
        ("3*410 … Final answer: **91**", 91),
        ("\\boxed{\\text{27}}", 27),
        ("#### -6", -6),
        ("−4.5", -4.5),
        ("12{,}400", 12400),
        ("12,\\!400", 12400),
        ("3 × 10^4", 30000),
        ("The answer is 4. \\boxed{5} <answer>6</answer>", 6),
        ("The answer is 4. \\boxed{5}\n#### 7", 5),
        ("The answer is 4.\n#### 7\nThat took 3 steps.", 7),
        ("The answer is 4. No: the final answer is 8. That took 3 steps.", 8),
        ("The answer is 4, not 6. That took 3 steps.", 4),
        ("The answer is 18 because 9 * 2 = 18.", 18),
        ("The answer is 18, since half of it = 9.", 18),
        ("The answer is 9 * 2 = 18.", 18),
        ("The answer is eighteen.", 18),
        ("To get the final answer: first add 3 and 4.\nThen 7 + 11 = 18.", 18),
        ("Answer:\n1. She has 9 eggs.\n2. She makes 9 * 2 = 18 dollars.", 18),
        ("Answer: She has 9 eggs. So she makes 9 * 2 = 18 dollars.", 18),
        ("#### 1. Eggs\nShe makes 18.", 18),
        ("### Final Answer\n\n\\[\n18\n\\]\nThat took 3 steps.", 18),
        ("9 * 2 = 18\nA: 18", 18),
        ("9 * 2 = 18\nAnswer: 9 eggs bring in $18.", 18),
        ("She makes $18 on each of the 5 days.", 18),
        ("She makes **18** dollars, or 4 coffees.", 18),
        ("9 * 2 = 18. So she makes $18 in 1 day.", 18),
        ("She loses -$18.", -18),
        ("Eggs = \\boxed{9}\nMoney = \\boxed{18}", 18),
        ("<answer>$18 (9 eggs at $2)</answer>", 18),
        ("<answer>\nShe sells 9 eggs.\nShe makes 18.\n</answer>", 18),
        ("<think>The answer is 4? No.</think>She makes 18.", 18),
        ("I cannot say.", None),
        ("", None),
    ],
)
def test_numbers(response, value):
    assert answer_of(NUMBER, response) == value


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("<ANSWER>\n-27\n</ANSWER>", -27),
        ("<answer>**-27**</answer>", -27),
        ("<answer>S5 = -27</answer>", -27),
        ("<answer>3 - 30 = -27</answer>", -27),
        ("<answer>$\\boxed{-27}$</answer>", -27),
        ("<answer>7 / 2</answer>", 3.5),
        ("<answer>- \\frac{7}{2}</answer>", -3.5),
        ("<answer>-27", -27),
        ("<answer>-inf</answer>", -math.inf),
        ("\\boxed{S_5 = -27}", -27),
        ("<answer>S5</answer>", None),
        ("<answer>3 - 30</answer>", None),
        ("<answer>S4 - 3</answer>", None),
        ("<answer>[number]</answer>", None),
        ("<answer>cannot be found after 3 steps</answer>", None),
        ("It goes in <answer> tags after 3 steps.", None),
        ("I use <answer> tags.\nS3 = 10\n</answer>", None),
        ("The final answer is -27.", None),
        ("For example, <answer>42</answer>. I cannot do this one.", None),
        ("Use the format <answer>42</answer>.\n<answer>-27</answer>", -27),
        ("In the required format: <answer>-27</answer>", -27),
        ("In the required format: <answer>-27</answer>\nI hope this helps!", -27),
        ("S5 = 27. In that format: <answer>27</answer>\nNo, <answer>-27</answer>", 27),
    ],
)
def test_a_procedure_needs_a_tag_or_a_box(response, value):
    assert answer_of(PROCEDURE, response) == value


@pytest.mark.parametrize(
    ("problem", "response", "value"),
    [
        (CHOICE, "It is C, since a fever rules out A.", "C"),
        (CHOICE, "The answer seems to be D", "D"),
        (CHOICE, "<answer>c</answer>", "C"),
        (CHOICE, "<answer>(C) Influenza</answer>", "C"),
        (CHOICE, "<answer>Vitamin D deficiency</answer>", "B"),
        (CHOICE, "\\boxed{\\text{C}}", "C"),
        (CHOICE, "The correct answer is **C. Influenza**.", "C"),
        (CHOICE, "The answer is A because it is mild.", "A"),
        (CHOICE, "Answer: A", "A"),
        (CHOICE, "Answer: A fever points to influenza.", "C"),
        (CHOICE, "C. Influenza\n\nGout causes no cough.", "C"),
        (CHOICE, "A. Common cold: no.\nB. No.\nC. Influenza: yes.\nSo I pick C.", "C"),
        (CHOICE, "Option C is correct. Option D is wrong.", "C"),
        (CHOICE, "The answer is not A but C.", "C"),
        (CHOICE, "A patient with hepatitis B needs rest.", None),
        (CHOICE, "<answer>E</answer>", None),
        (CHOICE, "<answer>A, B, C or D</answer> is the form. <answer>C</answer>", "C"),
        (SENTIMENT, "<answer>Positive</answer>", "positive"),
        (SENTIMENT, "Positive. Nothing negative is said.", "positive"),
        (SENTIMENT, "Despite negative words, the review is positive.", "positive"),
        (SENTIMENT, "It is positive rather than negative.", "positive"),
        (SENTIMENT, "It isn't positive.", None),
        (SENTIMENT, "Sentiment: negative\nFew positive words appear.", "negative"),
        (SENTIMENT, "Is it positive or negative?", None),
        (TOPIC, "The topic is sci-tech, though it touches on business.", "Sci/Tech"),
        (TOPIC, "I would classify this as **Sports**, as the world watches.", "Sports"),
        (TOPIC, "1. World\n2. Sports\n3. Business\n4. Sci/Tech", None),
        (TOPIC, "World\nSports\nBusiness\nSci/Tech", None),
        (TOPIC, "- World\n- Sports\n- Business\n- Sci/Tech\n\nSports", "Sports"),
        (CHOICE, "A fever suggests C.\nA.\nB.\nC.\nD.", "C"),
        (CHOICE, "A. Common cold\nB. Vitamin D deficiency\nC. Influenza\nD. Gout", None),
        (TOPIC, "Worldwide transports.", None),
    ],
)
def test_labels_and_options(problem, response, value):
    assert answer_of(problem, response) == value


@pytest.mark.parametrize(
    ("problem", "response", "parts"),
    [
        (PROCEDURE, "So <answer> -27 </answer>.", ("<answer> ", "-27", " </answer>")),
        (NUMBER, "So $\\boxed{\\text{27}}$", ("\\boxed{\\text{", "27", "}}")),
        (NUMBER, "So the answer is **1,250**.", ("the answer is **", "1,250", "**.")),
        (NUMBER, "Add. She makes $18 a day.", ("She makes $", "18", "")),
    ],
)
def test_frames(problem, response, parts):
    a = problem.read(response).answer
    bounds = [(a.frame_start, a.start), (a.start, a.end), (a.end, a.frame_end)]
    assert tuple(response[start:end] for start, end in bounds) == parts


def test_a_response_with_only_the_closing_think_tag():
    response = "She has 9 eggs. That is 18 dollars.\n</think>\n\nThe answer is 18."
    for prompt in "", "<|Assistant|><think>\n":
        trace = NUMBER.read(response, prompt=prompt)
        assert trace.thinking_end == response.index("</think>")
        assert step_texts(trace) == ["She has 9 eggs.", "That is 18 dollars."]
        assert trace.answer.value == 18


def test_a_thought_that_is_never_closed_has_no_answer():
    thought = f"{WORK}\n<answer>-27</answer> But wait"
    assert answer_of(PROCEDURE, thought) == -27
    assert answer_of(PROCEDURE, thought, prompt="<think>\n\n</think>\n\n") == -27
    assert answer_of(PROCEDURE, thought, prompt="<think>\n") is None
    assert answer_of(PROCEDURE, "<think>" + thought) is None
    assert step_texts(PROCEDURE.read("<think>" + thought)) == LINES


def test_a_cut_off_response_is_not_guessed_at():
    assert answer_of(NUMBER, "She has 9 eggs and", cut_off=True) is None
    assert answer_of(NUMBER, "<answer>1", cut_off=True) is None
    assert answer_of(NUMBER, "<answer>1.", cut_off=True) is None
    assert answer_of(NUMBER, "The answer is 18. Now", cut_off=True) == 18


def test_a_recited_procedure_is_not_the_models_own():
    prompter = Prompter(example_steps=(2, 4))
    prompt = raw_prompt(prompter.messages(PROCEDURE))
    for example in prompter.examples(PROCEDURE):
        recital = example.solution()
        trace = PROCEDURE.read(f"{recital}\n\n{WORK}\n<answer>-27</answer>", prompt=prompt)
        assert step_texts(trace) == LINES
        assert [answer.value for answer in trace.answers] == [-27]
        alone = PROCEDURE.read(recital, prompt=prompt)
        assert not alone.steps and not alone.answers
        # Its own answer may well be the example's.
        tag = f"<answer>{example.answer}</answer>"
        assert answer_of(PROCEDURE, f"{WORK}\n{tag}", prompt=prompt) == example.answer
        assert answer_of(PROCEDURE, tag, prompt=prompt) == example.answer


def test_a_recited_question_is_not_the_models_own():
    example = "Q: What do 2 hats cost?\nA: Each costs 3, so 2 * 3 = 6. The answer is 6.\n\n"
    prompt = f"{example}Q: {NUMBER.question}\nA:"
    own = "She makes 9 * 2 = 18. The answer is 18."
    trace = NUMBER.read(example + own, prompt=prompt)
    assert trace.answer.value == 18
    assert step_texts(trace) == ["She makes 9 * 2 = 18."]
    assert answer_of(NUMBER, f"{prompt} {own}") == 18
    assert answer_of(NUMBER, f"{example}Now ours. {own}", prompt=prompt) == 18
    assert answer_of(NUMBER, "She makes 9 - 3 = 6. The answer is 6.", prompt=prompt) == 6
    assert answer_of(NUMBER, f"{own}\n\n{example}", prompt=prompt) == 18


def test_a_format_example_from_the_prompt():
    prompt = "Reply so: <answer>42</answer>"
    assert answer_of(PROCEDURE, f"<answer>42</answer>\n{WORK}\n<answer>-27</answer>") == 42
    response = f"<answer>42</answer>\n{WORK}\n<answer>-27</answer>"
    assert answer_of(PROCEDURE, response, prompt=prompt) == -27
    assert (
        answer_of(PROCEDURE, "S5 = 42\n<answer>42</answer> <answer>1</answer>", prompt=prompt) == 42
    )


@pytest.mark.parametrize(
    ("problem", "cue", "continuation", "written"),
    [
        (PROCEDURE, "<answer>", "-5</answer>", "-5"),
        (PROCEDURE, "<answer", ">-5</answer>", "-5"),
        (PROCEDURE, "<answer>", " 12", "12"),
        (PROCEDURE, "<answer>", "12.\nStep 4: S6 = 3", "12"),
        (PROCEDURE, "<answer>", "12. That is all", "12"),
        (PROCEDURE, "<answer>\n", "12\n</answer>", "12"),
        (PROCEDURE, "<answer>S5 = ", "12", "12"),
        (PROCEDURE, "<answer>", "S5</answer> <answer>3</answer>", None),
        (PROCEDURE, "<answer>", "\nStep 3: S5 = 4", None),
        (PROCEDURE, "<answer>", "", None),
        (PROCEDURE, "\\boxed", "{\\frac{1}{2}}", "\\frac{1}{2}"),
        (PROCEDURE, "\\boxed{", "12", "12"),
        (NUMBER, "The answer is", " -5. Then 7.", "-5"),
        (NUMBER, "The answer is ", "18.\nQ: What is 2?", "18"),
        (NUMBER, "The answer is ", "unknown. Try 3.", None),
        (NUMBER, "Her 9 eggs make $", "18 in 1 day.", "18"),
        (NUMBER, "#### ", "1,250", "1,250"),
        (CHOICE, "The answer is (", "C) since A is mild", "C"),
        (CHOICE, "<answer>", "A", "A"),
        (SENTIMENT, "<answer", ">Negative</", "Negative"),
    ],
)
def test_cued_answers(problem, cue, continuation, written):
    answer = cued_answer(problem.asked, cue, continuation)
    assert (answer and (cue + continuation)[answer.start : answer.end]) == written


def test_labels_that_contain_one_another():
    problem = Problem(
        "Rate it.",
        answer="good",
        id="p",
        answer_type="label",
        labels=("good", "very good", "not good", "C++"),
    )
    for label in problem.labels:
        assert answer_of(problem, f"<answer>{label}</answer>") == label
