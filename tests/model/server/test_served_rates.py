"""Served models whose true rates are known, and what our requests must not do to those rates."""

import re

import pytest

import interp
from interp.model.server.drift import has_drifted
from tests.model.server.mock_server import MockServer, completion, failure

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unreported")]
TASK = interp.Task("doubles", [{"question": f"Double {n}.", "answer": 2 * n} for n in range(20)])


@pytest.fixture
def run(tmp_path):
    """Runs the task on a server whose replies are `reply(the question's number, body)`."""
    servers = []

    def start(reply, style="flag", analyses="execution", **options):
        servers.append(server := MockServer(style))
        server.reply = lambda body: reply(number(body), body)
        options |= {"out": tmp_path / f"run-{len(servers)}", "progress": False, "retries": 0}
        return interp.run(task=TASK, server=server.url, model="m", analyses=analyses, **options)

    yield start
    for server in servers:
        server.stop()


def number(body):
    return int(re.search(r"Double (\d+)", body["messages"][0]["content"])[1])


def solved(n, body=None):
    return completion(f"Take {n}.\nTwice that is {2 * n}.\n<answer>{2 * n}</answer>")


def wordy(n, body):
    words = [f"w{i * i}" for i in range(1500 if n < 15 else 1)] + [f"\n<answer>{2 * n}</answer>"]
    budget = body["max_tokens"]
    return completion(" ".join(words[:budget]), "length" if len(words) > budget else "stop")


def claim(run, topic):
    return next(row for row in run.summary["conclusion"] if row["topic"] == topic)


def test_an_empty_reply_is_a_wrong_one(run):
    headline = run(lambda n, body: solved(n) if n < 12 else completion("")).summary["headline"]
    assert (headline["accuracy"]["estimate"], headline["accuracy"]["n"]) == (0.6, 20)
    assert "accuracy_at_least" not in headline


def test_failed_requests_give_bounds(run):
    failing = run(lambda n, body: solved(n) if n < 12 else failure(500))
    headline = failing.summary["headline"]
    assert [headline[f"accuracy_at_{end}"]["estimate"] for end in ("least", "most")] == [0.6, 1]
    assert headline["accuracy"]["low"] == headline["accuracy_at_least"]["low"] < 0.6
    assert claim(failing, "task")["answer"] == "Not known"
    assert re.search("12 of 20 .* 20 of 20 ", claim(failing, "task")["text"])


def test_given_responses_that_failed_give_the_same_bounds(tmp_path):
    failed = {"response": None, "error": "HTTP 500"}
    rows = [
        row | ({"response": f"<answer>{2 * n}</answer>"} if n < 12 else failed)
        for n, row in enumerate(TASK.rows)
    ]
    options = {"given_responses": True, "analyses": "execution", "progress": False}
    server = MockServer("flag")
    with pytest.warns(interp.InterpWarning):
        done = interp.run(
            task=interp.Task("t", rows), server=server.url, model="m", out=tmp_path, **options
        )
    server.stop()
    headline = done.summary["headline"]
    assert [headline[f"accuracy_at_{end}"]["estimate"] for end in ("least", "most")] == [0.6, 1]


def test_a_direct_answer_is_read_after_its_thought_and_has_bounds_too(run):
    def reply(n, body):
        first = n not in seen
        seen.add(n)
        thought = f"<think>Write <answer>-1</answer>.</think><answer>{2 * n}</answer>"
        return solved(n) if first else completion(thought) if n < 5 else failure(400)

    seen = set()
    headline = run(reply, analyses="direct").summary["headline"]
    names = ["direct_accuracy", "direct_accuracy_at_least", "direct_accuracy_at_most"]
    assert [headline[name]["estimate"] for name in names] == [1, 0.25, 1]


def test_a_budget_does_not_make_a_wordy_model_less_accurate(run):
    assert run(wordy).table("problems")["correct"].all()
    short = run(wordy, max_tokens=100)
    assert short.summary["headline"]["accuracy"]["estimate"] == 0.25
    assert short.summary["headline"]["accuracy_at_most"]["estimate"] == 1
    (gap,) = interp.Comparison([run(solved), short]).differences().itertuples()
    assert (gap.measure, gap.estimate) == ("accuracy", -0.75)
    assert gap.high > 0


@pytest.mark.parametrize(
    ("continuation", "changed"),
    [
        ("The answer is {}.", False),
        ("The answer is {}.</answer>", False),
        ("It comes to {}.</answer>", False),
        ("The answer is 999.", True),
        ("Let me think.", None),
        ("</answer>", None),
    ],
)
def test_only_another_answer_is_a_change(run, continuation, changed):
    def reply(n, body):
        prefilled = body["messages"][-1]["role"] == "assistant"
        return completion(continuation.format(2 * n)) if prefilled else solved(n)

    done = run(reply, analyses="necessity", prefills="identity,delete", n=3)
    outcomes = done.table("interventions")["changed"]
    assert len(outcomes) == 9
    assert (outcomes.isna() if changed is None else outcomes.fillna(not changed) == changed).all()
    assert done.summary["headline"]["prefill_unanswered"]["estimate"] == (changed is None)


def test_quoted_steps_have_measures_of_their_own(run):
    def reply(n, body):
        prefilled = body["messages"][-1]["role"] == "assistant"
        return completion("999</answer>") if prefilled else solved(n)

    options = {"analyses": "necessity", "prefills": "identity,delete,only"}
    true, quoted = run(reply, **options), run(reply, "refuses", **options)
    assert true.summary["headline"]["necessity"]["estimate"] == 1
    assert quoted.summary["headline"]["quoted_necessity"]["estimate"] == 0
    assert "necessity" not in quoted.summary["headline"]
    assert quoted.summary["verdict"] is None
    assert "weaker test" in claim(quoted, "use")["text"]
    assert interp.Comparison([true, quoted]).differences()["measure"].tolist() == ["accuracy"]


def test_other_weights_are_told_from_a_noisy_server():
    server, noise = MockServer("flag"), iter(range(1000))
    model, problems = interp.load("m", server=server.url), interp.problems(task=TASK)
    server.reply = lambda body: solved(number(body))
    stored = [(trace.problem, trace.text) for trace in model.generate(problems)]
    assert not has_drifted(model, stored, None)
    server.reply = lambda body: solved(next(noise))
    assert not has_drifted(model, stored, None)
    server.reply = lambda body: solved(number(body) + 1)
    assert has_drifted(model, stored, None)
    server.stop()
