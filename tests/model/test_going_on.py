"""Where a local response ends: not at our default budget, and not inside a thought."""

import pytest

import interp
from interp.model import generation
from interp.model.base import Completion, Prompt, Request
from interp.model.engine.decoding import Generation
from tests import scripted, tiny

(PROBLEM,) = interp.problems("arithmetic", steps=2, look_back=1, n=1, examples=0)


class Writing(scripted.Scripted):
    """Writes its `text`, one character for each token, and notes the budgets that it gets."""

    def __init__(self, text):
        self.text, self.budgets = text, []

    def generate(self, requests):
        self.budgets += [request.max_tokens for request in requests]
        return [
            Completion(self.text[:n], "length" if n < len(self.text) else "stop")
            for n in (request.max_tokens for request in requests)
        ]


def musing(length):
    return " ".join(f"w{n * n}" for n in range(length))[:length]


@pytest.mark.parametrize(
    ("text", "last_budget"),
    [
        (musing(3 * PROBLEM.budget), 4 * PROBLEM.budget),
        (musing(5000), 4096),
        ("Let me see. " * 500, PROBLEM.budget),
        ("".join(f"S{n} = {n}\n" for n in range(3, 900)), PROBLEM.budget),
        (f"{PROBLEM.solution()} {musing(5000)}", PROBLEM.budget),
    ],
    ids=["ends", "reaches the cap", "loops", "counts on", "has answered"],
)
def test_a_response_goes_on_only_while_it_is_at_work(text, last_budget):
    engine = Writing(text)
    assert interp.Model(engine).generate(PROBLEM).text == text[:last_budget]
    assert engine.budgets[-1] == last_budget


def test_a_given_budget_is_kept():
    engine = Writing(musing(5000))
    assert interp.Model(engine).generate(PROBLEM, max_tokens=50).finish_reason == "length"
    assert engine.budgets == [50]


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_going_on_writes_what_one_large_budget_would(temperature, monkeypatch):
    monkeypatch.setattr(generation, "token_budget", lambda *_: 3)
    monkeypatch.setattr(generation, "token_cap", lambda *_: 12)
    model = interp.load(tiny.tiny_model(), tokenizer=tiny.tiny_tokenizer())
    hooks = [interp.Hook("blocks.0.hook_mlp_out", lambda x: 2 * x, interp.at(part="response"))]
    grown, whole = (
        model.generate(PROBLEM, hooks, temperature=temperature, max_tokens=budget)
        for budget in (None, 12)
    )
    assert len(grown.response_ids) == 12
    assert (grown.response_ids, grown.fired) == (whole.response_ids, whole.fired)


@pytest.mark.parametrize(
    ("prompt", "prefill", "stop", "kept"),
    [
        ("Q", "", "</answer>", "<think>\nSay <answer>1</answer></think><answer>7</answer>"),
        ("Q", "<think>So", "</answer>", " <answer>1</answer></think><answer>7</answer>"),
        ("Q<think>\n", "", "</answer>", "<answer>1</answer></think><answer>7</answer>"),
        ("Q<think>\n", "So</think>", "</answer>", "<answer>7</answer>"),
        ("Q", "", "</answer>", "think\n<answer>1</answer>\nanswer\n<answer>7</answer>"),
        ("Q", "<think>", "</think>", "So</think>"),
        ("Q", "<think>", "\n", "So\n"),
    ],
)
def test_a_stop_string_waits_for_the_end_of_a_thought(prompt, prefill, stop, kept):
    tokenizer = tiny.tiny_engine().tokenizer
    request = Request(Prompt((), prompt), prefill, stop=(stop,))
    row = Generation(request, tokenizer, None)
    for token in tokenizer.following(row.ids, kept):
        assert row.completion is None
        row.accept(token)
    assert (row.completion.text, row.completion.finish_reason) == (kept, "stop")
