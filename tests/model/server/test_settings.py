"""What is sent to a server, what it may refuse, and what the user is told of that."""

import time
from email.utils import formatdate

import pytest

from interp.errors import InterpError, InterpWarning
from interp.model.base import Completion, Request
from interp.model.server import client
from interp.model.server.engine import ServerEngine
from tests.model.server.mock_server import MockServer, completion, failure

pytestmark = pytest.mark.filterwarnings("error::interp.errors.InterpWarning")
OPENAI_FIELDS = {"model", "messages", "seed", "top_p", "presence_penalty", "frequency_penalty"}


@pytest.fixture
def server():
    server = MockServer("flag")
    yield server
    server.stop()


def ask(engine, **options):
    prompt = engine.render(({"role": "user", "content": "Add."},))
    return engine.generate([Request(prompt, **options)])[0]


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_nothing_is_left_to_the_models_generation_config(server, temperature):
    ask(ServerEngine(server.url, "model"), temperature=temperature)
    neutral = {"repetition_penalty": 1, "top_p": 1, "top_k": -1, "min_p": 0}
    assert server.bodies[-1].items() >= (neutral | {"temperature": temperature}).items()


@pytest.mark.parametrize(("complaint", "kept"), [("Unknown field top_k", True), ("No.", False)])
def test_only_the_settings_that_a_server_minds_are_dropped(server, complaint, kept):
    server.refuse = lambda body: "top_k" in body and failure(400, complaint)
    engine = ServerEngine(server.url, "model")
    assert ask(engine).text == "fine"
    assert server.bodies[-1]["temperature"] == 0
    assert ("repetition_penalty" in server.bodies[-1]) == kept
    assert ("repetition_penalty" in engine.describe()["sampling"]) == kept


def test_a_model_that_refuses_a_temperature_runs_and_the_user_is_told(server):
    def refuse(body):
        if "max_tokens" in body:
            return failure(400, "Unsupported 'max_tokens'. Use 'max_completion_tokens' instead.")
        if other := sorted(body.keys() - OPENAI_FIELDS - {"max_completion_tokens"}):
            return failure(400, f"Unsupported parameter: '{other[0]}'.")
        if body["max_completion_tokens"] < 64:
            return failure(400, "Could not finish: max_tokens or model output limit was reached.")
        return None

    server.refuse = refuse
    with pytest.warns(InterpWarning, match=r"refuses a temperature.*\(1 at OpenAI\)"):
        engine = ServerEngine(server.url, "model")
    assert engine.describe()["greedy"] is False
    assert ask(engine).text == ask(engine, temperature=0.7).text == "fine"


def test_template_arguments_are_sent_and_one_with_no_effect_is_named(server):
    plain = ServerEngine(server.url, "model")
    assert "chat_template_kwargs" not in server.bodies[-1]
    engine = ServerEngine(server.url, "model", chat_template_args={"enable_thinking": False})
    ask(engine, prefill="So")
    assert server.bodies[-1]["chat_template_kwargs"] == {"enable_thinking": False}
    assert engine.describe()["identity"] != plain.describe()["identity"]
    with pytest.warns(InterpWarning, match="argument thinkng .* may be ignoring"):
        ServerEngine(
            server.url, "model", chat_template_args={"enable_thinking": False, "thinkng": 0}
        )
    server.refuse = lambda body: "chat_template_kwargs" in body and failure(400, "Unknown field")
    with pytest.raises(InterpError, match="Unknown field"):
        ServerEngine(server.url, "model", chat_template_args={"enable_thinking": False})


def test_a_thought_that_the_template_opened_is_known_for_one(server):
    server.style = {"opens-thought", "strips"}
    engine = ServerEngine(server.url, "model")
    assert engine.thinks
    server.queue = [completion("2 + 5</think>7"), completion("<answer>8</answer>, or", "length")]
    assert ask(engine) == Completion("2 + 5</think>7", "stop")
    assert ask(engine) == Completion("<think><answer>8</answer>, or", "length")

    cue = "2 + 5\n</think>\n<answer>"
    server.queue = [completion(f"<answer>8</answer>?{end}", "length") for end in ("", "</think>")]
    server.queue.append(completion("<answer>8</answer>?</think><answer>7</answer>"))
    assert [ask(engine, prefill=cue).text for _ in range(3)] == ["", "", "7</answer>"]
    assert server.bodies[-1]["max_tokens"] > 2048


def test_finish_reasons_in_other_words(server):
    engine = ServerEngine(server.url, "model")
    server.queue = [completion("7", reason) for reason in ("MAX_TOKENS", "SAFETY", "tired")]
    assert [ask(engine).finish_reason for _ in range(2)] == ["length", "error"]
    server.queue.insert(0, completion("7 7 7", "repetition"))
    assert ask(engine).finish_reason == "length"
    with pytest.warns(InterpWarning, match="unknown finish reason 'tired'"):
        assert ask(engine) == Completion("7", "stop")


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_honoured(server, monkeypatch, as_date):
    engine, slept = ServerEngine(server.url, "model", retries=1), []
    monkeypatch.setattr(client.time, "sleep", slept.append)
    busy = (*failure(429), formatdate(time.time() + 600, usegmt=True) if as_date else "600")
    server.queue = [busy, completion("7"), busy, busy]
    with pytest.warns(InterpWarning, match="wait of 10 minutes"):
        assert [ask(engine).finish_reason for _ in range(2)] == ["stop", "error"]
    assert [round(seconds / 60) for seconds in slept if seconds > 1] == [10, 10]

    server.queue = [(*failure(429), "86400")]
    with pytest.raises(InterpError, match="same command after that"):
        ask(engine)
