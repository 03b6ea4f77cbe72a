import pytest

from interp.reading.numbers import whole_number
from interp.reading.references import UnreadableReference, classify


def classified(references, labels=(), question=""):
    return classify(references, [f"{n} {question}" for n in range(len(references))], labels)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[("1,250.50", 1250.5), ("1 250", 1250), ("1'250", 1250), ("12,\\!000", 12000)],
        *[("-$5", -5), ("$−5", -5), ("+5.", 5), ("\\$6.50", 6.5), ("25\\%", 25), ("5 €", 5)],
        *[("45^\\circ", 45), ("5\\text{ cm}^2", 5), ("1.6e-19", 1.6e-19), (".5", 0.5)],
        *[("1 / 2", 0.5), ("-\\frac{5}{8}", -0.625), ("2½", 2.5), ("$\\frac12$", 0.5)],
        *[("1,5", None), ("4x", None), ("nan", None), ("1/0", None), ("1 2", None), ("", None)],
    ],
)
def test_a_cell_that_is_one_number(cell, value):
    assert whole_number(cell) == value


@pytest.mark.parametrize(
    ("references", "kind", "values"),
    [
        (["3 * 6 = 18\n#### 1,800", "# 24", "Add.\nA: 7"], "number", (1800, 24, 7)),
        (["So $\\boxed{\\frac{1}{2}}$.", "12"], "number", (0.5, 12)),
        (["12", "3\\sqrt{2}", "(2, 3)", "1,2"], "symbolic", (12, "3\\sqrt{2}", "(2, 3)", "1,2")),
        (["12", "2x + 1"], "symbolic", (12, "2x + 1")),
        (["(B)", "a", "C."], "choice", ("B", "A", "C")),
        (["Yes", "yes"], "label", ("yes", "yes")),
        (["Sci/Tech", "World"] * 2, "label", ("Sci/Tech", "World") * 2),
        (["c1", "c2"] * 2, "label", ("c1", "c2") * 2),
        (["[POS]", "[NEG]"] * 2, "label", ("[POS]", "[NEG]") * 2),
        (["not at all", "a lot"] * 2, "label", ("not at all", "a lot") * 2),
        (["12/25/1937", "2020-03-04"], "text", ("12/25/1937", "2020-03-04")),
        (["[2, 1]", "'a\\nb'", "3", "False"], "text", ("[2, 1]", "'a\\nb'", "3", "False")),
        (["] )", ">", ">"], "text", ("] )", ">", ">")),
        (["ant bee cow", "elk fox"], "text", ("ant bee cow", "elk fox")),
        (["hELLo", "World"], "text", ("hELLo", "World")),
        (["Paris"], "text", ("Paris",)),
    ],
)
def test_the_whole_column_decides(references, kind, values):
    found = classified(references)
    assert (found.kind, found.values) == (kind, values)


@pytest.mark.parametrize(
    ("uses", "kind"),
    [
        *[([2, 2], "label"), ([3, 3, 3], "label"), ([20, 9, 1], "label")],
        *[([1] * 8, "text"), ([2] * 8, "text"), ([2, 1, 1], "text"), ([30] + [1] * 9, "text")],
    ],
)
def test_labels_are_inferred_only_where_they_clearly_repeat(uses, kind):
    words = [f"word{'s' * index}" for index, count in enumerate(uses) for _ in range(count)]
    assert classified(words).kind == kind


def test_samples_of_one_question_do_not_make_its_answer_a_label():
    assert classify(["Lima", "Oslo"] * 8, ["Peru?", "Norway?"] * 8).kind == "text"


def test_the_questions_show_options_that_are_never_right():
    assert classified(["(A)"], question="(A) x (B) y (C) z, by (K) Lee").labels == ("A", "B", "C")
    assert classified(["(K)", "(A)"]).labels[-1] == "K"


@pytest.mark.parametrize(
    ("references", "labels", "message"),
    [
        (["1", "1,5"], (), "decimal comma"),
        (["1", "n/a", "3"], (), "not a plain number"),
        (["good", "fine"], ("good", "bad"), "not one of the labels"),
    ],
)
def test_a_reference_that_does_not_fit_is_named(references, labels, message):
    with pytest.raises(UnreadableReference, match=message) as caught:
        classified(references, labels)
    assert caught.value.index == 1
