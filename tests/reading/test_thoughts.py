import pytest

from interp.reading.asked import Asked
from interp.reading.finding import cued_answer, find_answers, thinking_end

DRAFT, REPLY = "Perhaps the answer is 20. No.\n", "\nHe saves **60** dollars."


def first(text, **options):
    answers = find_answers(Asked(), text, **options)
    return answers[0].value if answers else None


@pytest.mark.parametrize("mark", ["", "<|im_start|>"])
def test_the_marks_of_s1_set_its_thought_apart(mark):
    text = f"{mark}think\n{DRAFT}{mark}answer{REPLY}"
    assert first(text) == 60
    assert text[thinking_end(text) :] == f"{mark}answer{REPLY}"
    assert first(f"{mark}think\n{DRAFT}") is None
    assert first(f"\n{DRAFT}{mark}answer{REPLY}", prompt="<|im_start|>think") == 60


def test_elsewhere_the_word_answer_closes_nothing():
    assert first(f"{DRAFT}answer{REPLY}") == 20


def test_a_draft_does_not_stand_in_for_a_reply_that_was_cut_off():
    text = r"<think>Maybe \boxed{42}?</think>Let me"
    assert (first(text), first(text, cut_off=True)) == (42, None)


@pytest.mark.parametrize("cue", ["<answer>", "\\boxed{"])
@pytest.mark.parametrize("said", ["The answer is 40.", "\nFinal answer: 40", "So the answer is 40"])
def test_a_cue_may_be_met_with_a_phrase(cue, said):
    answer = cued_answer(Asked(procedure=True), cue, said)
    assert (answer.value, (cue + said)[answer.start : answer.end]) == (40, "40")


@pytest.mark.parametrize(
    "said",
    ["The answer is cat.", "The answer is cat</answer>", "cat</answer> The answer is dog.", "cat"],
)
def test_the_phrase_is_no_part_of_a_text_answer(said):
    assert cued_answer(Asked("text"), "<answer>", said).value == "cat"


def test_fresh_working_after_a_cue_is_no_answer():
    assert cued_answer(Asked(), "<answer>", "Let me redo 4 * 10.\nThe answer is 40.") is None


@pytest.mark.parametrize("tag", ["reasoning", "scratchpad", "analysis"])
def test_a_box_in_a_tag_that_was_cut_off_is_a_draft(tag):
    text = rf"<{tag}>Maybe \boxed{{42}}? Let me"
    assert (first(text), first(text, cut_off=True)) == (42, None)
    assert first(rf"{text} see.</{tag}>\boxed{{7}} as", cut_off=True) == 7
