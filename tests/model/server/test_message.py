import pytest

from interp.model.server.client import Reply, RequestError
from interp.model.server.message import continuation

STEP = "Step 1: S3 = 2 + 5 = 31"
TAG = f"{STEP}\n<answer>"


@pytest.mark.parametrize(
    ("prefill", "reply", "expected"),
    [
        (TAG, "<answer>7</answer>", "7</answer>"),
        (TAG, "7</answer>", "7</answer>"),
        (TAG, "7", "7</answer>"),
        (TAG, f"{TAG}7</answer>", "7</answer>"),
        (TAG, "It goes between <answer> and </answer>.\n<answer>7</answer>", "7</answer>"),
        (TAG, "<think>Is it <answer>8</answer>?</think>\n<answer>7</answer>", "7</answer>"),
        (TAG, "<think>Is it <answer>8</answer>?", ""),
        (TAG, "First 2 + 5.\nSo the answer is **7**.", "7</answer>"),
        (TAG, r"First 2 + 5, so $\boxed{7}$.", "7</answer>"),
        ("So \\[\\boxed{", r"\[\boxed{7}\]", r"7}\]"),
        ("2 + 5.\nThe answer is", "The answer is 7.", " 7"),
        ("2 + 5.\nThe answer is ", "<answer>7</answer>", "7"),
        ("2 + 5.\n**Answer:** ", "**Answer:** B", "B"),
        ("2 + 5.\n####", "#### -6", " -6"),
        ("2 + 5.\nShe makes $", "She makes $7 a day.", "7 a day."),
        (STEP, f"Sure.\n{STEP}\nStep 2: S4 = 36", "\nStep 2: S4 = 36"),
        (f"{STEP}\n", "Step 2: S4 = 36", "Step 2: S4 = 36"),
        (STEP, "5 is added next.", "\n5 is added next."),
        (STEP, f"{STEP}5", f"\n{STEP}5"),
        (f"<think>{STEP}", "<answer>7</answer>", "\n</think>\n\n<answer>7</answer>"),
    ],
)
def test_a_new_turn_reads_as_a_continuation(prefill, reply, expected):
    assert continuation(prefill, Reply(reply)) == expected


@pytest.mark.parametrize("reply", ["Step 1: S3 = 2 +", "The answer is 1"])
def test_a_turn_cut_off_before_its_answer_ends_gives_nothing(reply):
    assert continuation(TAG, Reply(reply, cut_off=True)) == ""


def test_a_fresh_solution_is_not_taken_for_the_answer():
    with pytest.raises(RequestError, match="new solution"):
        continuation(TAG, Reply("1. Add 2 and 5.\n2. That makes 7."))
