"""What `at` means in a finished trace, and while the trace is being written."""

import random

import pytest

from interp import Hook, InterpError, Model, Problem, Step, at
from interp.families.arithmetic.suites import bounded_problems
from interp.model.watcher import Watcher
from tests import tiny

PROBLEM = next(iter(bounded_problems(4, 2, 1, seed=0)))
SITE = "blocks.0.hook_mlp_out"


@pytest.fixture(scope="module", params=[False, True], ids=["bytes", "sentencepiece"])
def model(request):
    return Model(tiny.tiny_engine(tokenizer=tiny.tiny_tokenizer(sentencepiece=request.param)))


def spelled(model, trace, where, shift=0):
    return model.decode([trace.ids[p + shift] for p in trace.positions(where)], after="x").strip()


def test_each_part_of_a_finished_trace(model):
    trace = model.trace(PROBLEM, PROBLEM.solution())
    line = trace.text.split("\n")[2]
    _, _, restated, value = line.split(" = ")
    assert spelled(model, trace, at(step=3), shift=1).endswith(line)
    assert spelled(model, trace, at(3, "value")) == value
    assert spelled(model, trace, at(3, "before_value"), shift=1) == value[0]
    assert spelled(model, trace, at(3, "before_operands"), shift=1) == restated[0]
    first, _, second = restated.split()
    assert spelled(model, trace, at(3, "operands")).replace(" ", "") == first + second
    assert spelled(model, trace, at(3, "operands", operand=2)) == second
    assert spelled(model, trace, at(3, "before_operands", operand=2), shift=1) == second[0]
    assert trace.positions(at(3, "operands", operand=3)) == []
    assert at(3, "operands").predictors(trace)[0][0] == trace.positions(at(3, "before_operands"))[0]
    assert line.rsplit(" = ", 2)[0] in spelled(model, trace, at(3, "instruction"))
    assert spelled(model, trace, at(part="answer"), shift=1) == str(PROBLEM.answer)
    assert trace.positions(at(2, "boundary")) == trace.positions(at(step=3))[:1]
    assert trace.positions(at(0, "boundary")) == trace.positions(at(part="response"))[:1]
    assert trace.positions(at(part="prompt"))[-1] == trace.positions(at(part="response"))[0]
    assert trace.positions(at()) == trace.positions(at(step=range(1, 5)))
    assert trace.positions(at(step=9)) == []
    assert trace.positions(at(positions=[-1, 2])) == [len(trace.ids) - 1, 2]
    assert (trace.answer, trace.correct) == (PROBLEM.answer, True)


def test_a_plain_text_has_no_template_and_its_words_are_places(model):
    text = "Step 1: x + y, Step 1: x"
    trace = model.trace(text, " + y")
    assert trace.ids == model._engine.tokenizer.hf(text + " + y").input_ids
    assert trace.correct is None and model.trace(text).text == ""
    assert model.generate(text, max_tokens=2).prompt == trace.prompt
    assert spelled(model, trace, at(prompt_text="x + y")) == "x + y"
    assert trace.positions(at(prompt_text="x")) == trace.positions(at(part="response"))[:1]
    every = model.read(trace, "blocks.*.hook_mlp_out", at(prompt_text="x"))
    assert list(every) == [SITE, "blocks.1.hook_mlp_out"]
    with pytest.raises(InterpError, match="does not hold 'z'"):
        trace.positions(at(prompt_text="z"))
    with pytest.raises(InterpError, match="no site"):
        model.read(trace, "blocks.*.hook_mlp")
    with pytest.raises(InterpError, match="one character"):
        model.trace("")


def watched(model, trace, places, rng=None):
    """The places as decided token by token, with wrong guesses in between if `rng` is given."""
    start = model.trace(trace, "")
    watcher = Watcher([Hook(SITE, abs, place) for place in places], start, 0)
    for end in range(len(start.ids), len(trace.ids)) if rng else ():
        watcher([*trace.ids[:end], *rng.choices(trace.ids[len(start.ids) :], k=2)])
    return [list(tap.positions) for tap in watcher(trace.ids)]


@pytest.mark.parametrize("wrong", [False, True])
@pytest.mark.slow
def test_places_decided_while_writing_are_those_of_the_finished_trace(model, wrong):
    # The tiny SentencePiece joins a line break to the next word, unless a space parts them.
    text = " " + PROBLEM.solution().replace("\n", "\n ")
    if wrong:
        second = PROBLEM.read(text).steps[1]
        text = text[: second.value_start] + "777" + text[second.value_end :]
    trace = model.trace(PROBLEM, text, model.encode(text, after=model.trace(PROBLEM, "").prompt))
    parts = ["before_value", "value", "before_operands", "operands", "instruction", "boundary"]
    exact = [at(step, part) for part in parts for step in (2, None)]
    exact += [at(part="prompt"), at(part="response"), at(0, "boundary"), at(positions=[3, 9])]
    exact += [at(part=part, operand=2) for part in ("before_operands", "operands")]
    exact += [at(prompt_text="Step 2")]
    # Only the next token shows that these are complete, so they run one position further.
    longer = [at(step=2), at(step=4), at(part="answer")]
    found = watched(model, trace, exact + longer)
    for place, fired in zip(exact + longer, found, strict=True):
        positions = trace.positions(place)
        assert fired[: len(positions)] == positions, place
        assert len(fired) - len(positions) <= (place in longer), place
    assert watched(model, trace, exact + longer, random.Random(0)) == found


def test_a_number_in_an_unfinished_text_is_not_taken_for_the_answer():
    model = Model(tiny.tiny_engine())
    steps = [Step("a", 3), Step("c", 9), Step("b", 3, reads=["a"])]
    with_steps, free = Problem("a = 3; c = 9; b = a. b?", steps), Problem("2 + 2?", answer=4)
    for problem, text, place in [
        (with_steps, "a = 3\nc = 9\nb = 3\n", at(part="before_value")),
        (free, "Take 2.\nAdd 2 to get 4.\nIt is 4.\n<answer>4</answer>", at(step=2)),
    ]:
        trace = model.trace(problem, text)
        (fired,) = watched(model, trace, [place])
        assert set() < set(trace.positions(place)) <= set(fired)


@pytest.mark.parametrize(
    "where",
    [at(part="before_value"), at(part="boundary"), at(positions=-1), at(span=(0, 5))],
    ids=str,
)
def test_a_place_that_cannot_be_known_in_time_is_refused(model, where):
    free = Problem("What is 2 + 2?", answer=4)
    with pytest.raises(InterpError, match="while generating"):
        model.generate(free, [Hook(SITE, abs, where)])
    assert len(
        model.read(model.trace(free, "Two and two make 4. So <answer>4</answer>"), SITE, where)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": 0}, "numbered from 1"),
        ({"step": 1.5}, "whole numbers"),
        ({"step": "3"}, "whole numbers"),
        ({"part": "values"}, "before_value, value"),
        ({"step": 1, "part": "answer"}, "belongs to no step"),
        ({"step": 1, "positions": [2]}, "one of"),
        ({"step": 1, "prompt_text": "x"}, "one of"),
        ({"prompt_text": ""}, "some text"),
        ({"step": 1, "part": "value", "operand": 2}, "goes with"),
        ({"part": "operands", "operand": 0}, "counted from 1"),
        ({"span": (5, 2)}, "start, end"),
    ],
)
def test_a_wrong_place_is_refused(arguments, message):
    with pytest.raises(InterpError, match=message):
        at(**arguments)
