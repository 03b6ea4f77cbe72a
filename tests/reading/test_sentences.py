import pytest

from tests.reading.problems import CHOICE, NUMBER, check_spans, step_texts


@pytest.mark.parametrize(
    "steps",
    [
        ["It costs $2.50 each.", "Mr. Lee buys 3, i.e. a few.", "Is that 7.5?", "Yes!"],
        ["1. Add 2 and 3.", "2. Double it.", "- Done", "* Really"],
        ["**Step 1:** Add.", "Step 2. Double it.", "**It is 10.**", "(Check it.)"],
        ["1. **Eggs:**\n   \\[\n   9 \\times 2. \\quad X = 18\n   \\]", "2. **Hens**\n   - None"],
        ["## Step 1: Add\n2 + 3 = 5.", "We find \\( a. B \\) next.", "$$\nx = 1\n$$"],
        ["She starts at 2 p.m. and stops at 5.", "4 hours remain.", "E. coli is rare."],
    ],
)
def test_steps_are_sentences_and_list_items(steps):
    joints = ["\n", "\r\n\r\n"] + [" "] * all(
        step[0].isalnum() and step[1] != "." for step in steps
    )
    for joint in joints:
        trace = NUMBER.read(joint.join([*steps, "<answer>18</answer>"]))
        check_spans(trace)
        assert step_texts(trace) == steps


@pytest.mark.parametrize(
    "ending",
    [
        "So the answer is 18. I hope that helps.",
        "**Final Answer:**\n\n\\[\n\\boxed{18}\n\\]",
        "---\n\nShe makes 18 a day.\n\nAsk me more!",
        "</think>\n<answer>18</answer>\nTo check, halve it.",
    ],
)
def test_the_answer_and_what_follows_are_not_steps(ending):
    assert step_texts(NUMBER.read(f"She has 9 eggs.\n{ending}")) == ["She has 9 eggs."]


def test_an_explanation_counts_when_the_answer_comes_first():
    trace = CHOICE.read("<answer>C</answer>\nShe has a fever. She aches.\n<answer>C</answer>")
    assert step_texts(trace) == ["She has a fever.", "She aches."]


def test_a_steps_value_is_its_last_number():
    trace = NUMBER.read("1. Think.\n2. 9 * 2 = $18 a day.\n#### 18")
    assert [(step.number, step.value) for step in trace.steps] == [(1, None), (2, 18)]
