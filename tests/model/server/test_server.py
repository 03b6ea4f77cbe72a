import base64
import json
import signal
import subprocess
import sys
import threading
import traceback

import pytest

import interp
from interp.errors import InterpError
from interp.model.base import Completion, Request
from interp.model.server.engine import ServerEngine
from interp.model.server.keys import key_variable
from tests.model.server.mock_server import MockServer, completion, failure

STEPS = "Step 1: S3 = 2 + 5 = 7\n"
CUED = f"{STEPS}<answer>"


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.delenv("INTERP_API_KEY", raising=False)
    servers = []

    def start(style="flag"):
        servers.append(MockServer(style))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def request(engine, question="Add.", **options):
    return Request(engine.render(({"role": "user", "content": question},)), **options)


def ask(server, reply, **options):
    engine = ServerEngine(server.url, "model", retries=0)
    server.reply = lambda body: reply
    return engine.generate([request(engine, **options)])[0]


@pytest.mark.parametrize(
    "style", ["flag", "", "strict", "echoes", "trims", "thinks", "uncounted", "uncounted echoes"]
)
@pytest.mark.slow
def test_a_server_that_continues_gets_the_exact_prefill(serve, style):
    server = serve(style)
    echo = CUED if "echoes" in style else ""
    result = ask(server, completion(f"{echo}7</answer>"), prefill=CUED)
    assert result == Completion("7</answer>", "stop")
    assert server.bodies[-1]["messages"][-1] == {"role": "assistant", "content": CUED}
    assert ("continue_final_message" in server.bodies[-1]) == (style != "strict")


@pytest.mark.parametrize(
    "style",
    ["closes", "refuses", "drops", "strips", "hangs-up", "strict flag", "uncounted closes"],
)
@pytest.mark.slow
def test_a_server_that_does_not_continue_gets_the_steps_in_a_message(serve, style):
    server = serve(style)
    with pytest.raises(InterpError, match="cannot prefill"):
        ServerEngine(server.url, "model", prefill="prefill")
    engine = ServerEngine(server.url, "model")
    assert engine.prefill_mode == engine.describe()["prefill_mode"] == "message"
    server.reply = lambda body: completion("<answer>7</answer> Done.")
    [result] = engine.generate([request(engine, prefill=CUED, stop=("</answer>",))])
    assert result == Completion("7</answer>", "stop")
    [message] = server.bodies[-1]["messages"]
    assert message["role"] == "user"
    assert CUED in message["content"]


def test_message_mode_can_be_chosen_and_sends_no_probe(serve):
    server = serve()
    assert ServerEngine(server.url, "model", prefill="message").prefill_mode == "message"
    assert len(server.bodies) == 1


def test_an_outage_during_the_probe_does_not_choose_the_mode(serve):
    server = serve()
    server.queue = [completion("The"), failure(429)]
    with pytest.raises(InterpError, match="Cannot tell whether"):
        ServerEngine(server.url, "model", retries=0)


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, "Assistant response prefill is incompatible with enable_thinking."),
        completion(""),
        completion("<answer>9</answer>", reasoning="Let me start over."),
    ],
)
def test_one_refused_closed_or_restarted_prefill_is_an_error(serve, reply):
    result = ask(serve(), reply, prefill=CUED)
    assert (result.text, result.finish_reason) == ("", "error")


def test_the_white_space_that_ends_a_prefill_is_sent_and_not_doubled(serve):
    server = serve()
    assert ask(server, completion("7"), prefill="S3 = ").text == "7"
    assert server.bodies[-1]["messages"][-1]["content"] == "S3 = "
    assert ask(serve("trims"), completion(" 7"), prefill="S3 = ").text == "7"
    assert ask(serve("trims"), completion("0"), prefill="S3 = 7\n").finish_reason == "error"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.slow
def test_thoughts_are_folded_into_the_text(serve, field):
    server = serve()
    thought = {field: "2 + 5"}
    assert ask(server, completion("7", **thought)) == Completion("<think>2 + 5</think>7", "stop")
    assert ask(server, completion(None, "length", **thought)) == Completion(
        "<think>2 + 5", "length"
    )
    assert ask(server, completion("7", **thought), prefill="<think>So ").text == "2 + 5</think>7"
    assert ask(server, completion(None, **{field: "7"}), prefill=CUED).text == "7"


def test_a_thought_with_only_its_closing_tag_stays_as_written(serve):
    assert ask(serve(), completion("2 + 5</think>7")).text == "2 + 5</think>7"


def test_the_first_stop_string_ends_the_text_and_stays(serve):
    server = serve()
    result = ask(server, completion("7</answer>\nmore", "length"), stop=("\n", "</answer>"))
    assert result == Completion("7</answer>", "stop")
    assert ask(server, completion("7"), stop=("</answer>",)) == Completion("7", "stop")


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_a_stop_string_waits_for_the_end_of_a_thought(serve, opening):
    text = f"{opening}Write <answer>1</answer>.</think><answer>7</answer>"
    assert ask(serve(), completion(f"{text} Bye."), stop=("</answer>",)).text == text


def test_content_may_be_a_list_of_thoughts_and_texts(serve):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "2 + 5"}]}
    reply = completion([thought, {"type": "text", "text": "7"}])
    assert ask(serve(), reply) == Completion("<think>2 + 5</think>7", "stop")


@pytest.mark.parametrize(("style", "sent"), [("sglang", "So"), ("thinks", "<think>So")])
def test_a_thought_that_the_server_opens_is_not_opened_again(serve, style, sent):
    server = serve(f"thinks {style}")
    reply = completion("7", reasoning_content=" seven.")
    assert ask(server, reply, prefill="<think>So").text == " seven.</think>7"
    assert server.bodies[-1]["messages"][-1]["content"] == sent


@pytest.mark.parametrize(
    ("complaint", "least"),
    [
        ("Maximum context length is 4,096 tokens, but you requested 4619.", 4085),
        ("max_tokens is too large. This model supports at most 4085 completion tokens.", 4085),
        ("The request exceeds the context.", 3000),
    ],
)
def test_a_budget_past_the_context_is_lowered_to_the_room_that_is_left(serve, complaint, least):
    server = serve()
    server.refuse = lambda body: body["max_tokens"] > 4085 and failure(400, complaint)
    assert ask(server, completion("7"), max_tokens=4608) == Completion("7", "stop")
    assert least <= server.bodies[-1]["max_tokens"] <= 4085


def test_a_prompt_that_fills_the_context_is_an_error(serve):
    assert "context" in ask(serve(), failure(400, "The context holds 9 tokens.")).error


def test_the_timeout_grows_with_the_budget(serve):
    server = serve()
    engine = ServerEngine(server.url, "model", retries=0)
    engine._client._timeout = 0.1
    server.reply = lambda body: threading.Event().wait(0.3) or completion("7")
    assert engine.generate([request(engine, max_tokens=32768)]) == [Completion("7", "stop")]


@pytest.mark.parametrize("fault", [failure(429), failure(500), "drop"])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(serve, fault):
    server = serve()
    server.queue = [fault]
    engine = ServerEngine(server.url, "model", retries=1, concurrency=1)
    server.queue = [fault, completion("first"), fault, fault]
    first, second, third = engine.generate([request(engine)] * 3)
    assert (first.text, third.text) == ("first", "fine")
    assert (second.text, second.finish_reason) == ("", "error")
    assert second.error
    usage = {"prompt_tokens": 22, "completion_tokens": 6, "failed_requests": 1}
    assert engine.take_usage() == usage
    assert engine.take_usage() == {}


@pytest.mark.parametrize(
    "reply",
    ["<html>", {"choices": []}, completion("7", "content_filter"), completion(None, refusal="No")],
)
def test_a_reply_that_is_no_completion_is_an_error(serve, reply):
    assert ask(serve(), reply).finish_reason == "error"


def test_a_request_times_out(serve):
    server, release = serve(), threading.Event()
    engine = ServerEngine(server.url, "model", timeout=1, retries=0, prefill="message")
    server.reply = lambda body: release.wait(30) and "drop"
    [result] = engine.generate([request(engine)])
    release.set()
    assert result == Completion("", "error", error="The request timed out.")


@pytest.mark.slow
def test_a_hung_server_stops_the_run_after_one_short_try_and_a_slow_one_does_not(serve):
    server, release = serve(), threading.Event()
    engine = ServerEngine(server.url, "model")
    client, waits = engine._client, []
    post = client._post
    client._post = lambda *given: waits.append(given[-1]) or post(*given)
    server.reply = lambda body: completion("7") | {"usage": {"completion_tokens": 10**9}}
    engine.generate([request(engine)])
    client._timeout = 1
    server.reply = lambda body: release.wait(1.5) or completion("7")
    assert engine.generate([request(engine, max_tokens=32768)]) == [Completion("7", "stop")]
    server.refuse = lambda body: release.wait(60) and "drop"
    with pytest.raises(InterpError, match="has stopped answering"):
        engine.generate([request(engine, max_tokens=32768)])
    release.set()
    assert list(map(round, waits[1:])) == [1, 1, 128, 1, 1]


def test_requests_overlap_up_to_the_bound_and_come_back_in_order(serve):
    server, together, slots = serve(), threading.Barrier(3), threading.Semaphore(3)

    def reply(body):
        if not slots.acquire(blocking=False):
            return failure(400, "too many at once")
        together.wait(10)
        slots.release()
        return completion(body["messages"][0]["content"])

    engine = ServerEngine(server.url, "model", concurrency=3, retries=0)
    server.reply = reply
    results = engine.generate([request(engine, str(number)) for number in range(12)])
    assert [result.text for result in results] == [str(number) for number in range(12)]
    assert engine.generate([]) == []


def test_sampling_and_the_budget_reach_the_server(serve):
    server = serve()
    ask(server, completion("7"), max_tokens=9)
    assert server.bodies[-1].items() >= {"temperature": 0, "max_tokens": 9}.items()
    server.queue = [failure(400, "Unsupported 'max_tokens'. Use 'max_completion_tokens' instead.")]
    ask(server, completion("7"), max_tokens=9, temperature=0.7, seed=5)
    sent = {"temperature": 0.7, "seed": 5, "max_completion_tokens": 9}
    assert server.bodies[-1].items() >= sent.items()


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "INTERP_API_KEY"), (404, "no model 'model'"), (400, "pinned")]
)
def test_a_bad_key_or_model_is_refused_at_once(serve, status, cause):
    server = serve()
    server.queue = [failure(status, "Server is pinned to another model")] * 2
    with pytest.raises(InterpError, match=cause):
        ServerEngine(server.url, "model")


def test_a_server_that_has_gone_ends_the_run_instead_of_filling_it_with_errors(serve):
    server = serve()
    engine = ServerEngine(server.url, "model", retries=0)
    server.stop()
    with pytest.raises(InterpError, match="Cannot reach"):
        engine.generate([request(engine)])
    with pytest.raises(InterpError, match="Cannot reach"):
        ServerEngine(server.url, "model")


@pytest.mark.parametrize(
    "options", [{"concurrency": 0}, {"timeout": 0}, {"retries": -1}, {"prefill": "yes"}]
)
def test_bad_options_are_refused(serve, options, tmp_path):
    server = serve()
    with pytest.raises(InterpError, match=next(iter(options))):
        interp.run(model="model", server=server.url, out=tmp_path / "run", **options)
    assert not server.bodies


def test_a_url_needs_its_scheme(serve):
    with pytest.raises(InterpError, match="URL must be like"):
        ServerEngine(serve().url.removeprefix("http://"), "model")


def test_secrets_are_sent_and_never_shown(serve, monkeypatch):
    server = serve()
    monkeypatch.setenv("INTERP_API_KEY", "sk-hush\n")
    assert ask(server, failure(400, "bad sk-hush")).error == "HTTP 400: bad ***"
    assert server.logins[-1] == "Bearer sk-hush"

    url = server.url.replace("//", "//someone:hush-word@") + "?key=hush-query"
    engine = ServerEngine(url, "model")
    assert server.logins[-1] == f"Basic {base64.b64encode(b'someone:hush-word').decode()}"
    assert engine.describe()["url"] == server.url
    assert "hush" not in json.dumps(engine.describe())
    for status in (400, 401, 404):
        server.queue = [failure(status, "sk-hush hush-word hush-query")] * 2
        with pytest.raises(InterpError) as caught:
            ServerEngine(url, "model")
        assert "hush" not in "".join(traceback.format_exception(caught.value))
        server.queue = []


def test_what_is_set_for_openai_goes_only_to_its_base_url(serve, monkeypatch):
    chosen, other = serve(), serve()
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"made-up-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: made-up\nauthorization: made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", chosen.url)
    ServerEngine(other.url, "model")
    assert other.headers and "made-up" not in str(other.headers)
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    monkeypatch.setenv("INTERP_API_KEY", "for-others")
    ServerEngine(chosen.url, "model")
    assert set(chosen.logins) == {"Bearer made-up-API_KEY"}
    assert "made-up-ORG_ID" in str(chosen.headers)


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://API.openai.com:443/v1", "OPENAI_API_KEY"),
        ("https://eu.api.openai.com/v1", "OPENAI_API_KEY"),
        ("http://api.openai.com/v1", "INTERP_API_KEY"),
        ("https://api.openai.com@example.org/v1", "INTERP_API_KEY"),
        ("https://example.org/api.openai.com", "INTERP_API_KEY"),
    ],
)
def test_only_openais_own_address_is_given_its_key(url, variable, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    assert key_variable(url) == variable


def test_identity_follows_the_model_and_not_the_address(serve):
    first, second = serve(), serve()

    def identity(server):
        return ServerEngine(server.url, "model").describe()["identity"]

    assert identity(first) == identity(second)
    second.root = "weights-2"
    assert identity(first) != identity(second)


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_requests_in_flight(serve):
    server, arrived, release = serve(), threading.Event(), threading.Event()
    server.reply = lambda body: (arrived.set(), release.wait(120), "drop")[-1]
    script = f"""
import signal
from interp.model.base import Request
from interp.model.server.engine import ServerEngine
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = ServerEngine({server.url!r}, "model")
engine.generate([Request(engine.render(({{"role": "user", "content": "Add."}},)))] * 20)
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as process:
        try:
            assert arrived.wait(60)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
            release.set()


def served_study(server, out):
    options = {"steps": 3, "n": 2, "analyses": "execution", "retries": 0}
    return interp.run(model="model", server=server.url, out=out, progress=False, **options)


@pytest.mark.slow
def test_a_served_model_that_thinks_gets_room_to(serve, tmp_path, unreported):
    plain, thinking = serve(), serve("thinks")
    served_study(plain, tmp_path / "plain")
    served_study(thinking, tmp_path / "thinking")
    budgets = [max(body["max_tokens"] for body in s.bodies) for s in (plain, thinking)]
    assert budgets[1] == budgets[0] + 4096


@pytest.mark.parametrize(
    ("reply", "passing"),
    [
        (failure(500), True),
        (failure(429), True),
        ("drop", True),
        (failure(400), False),
        (completion("", "content_filter"), False),
    ],
)
def test_which_failures_may_pass(serve, reply, passing):
    server = serve()
    engine = ServerEngine(server.url, "model", retries=0, prefill="message")
    server.reply = lambda body: reply
    assert engine.generate([request(engine)])[0].error
    assert engine.take_usage().get("failed_requests", 0) == passing


@pytest.mark.parametrize(("status", "passing"), [(500, True), (400, False)])
@pytest.mark.slow
def test_only_a_failure_that_may_pass_is_paid_for_again(
    serve, tmp_path, status, passing, unreported
):
    server, replies = serve(), [failure(status)]
    server.reply = lambda body: replies.pop() if replies else completion("<answer>1</answer>")
    before = served_study(server, tmp_path).summary["usage"]
    assert before.get("failed_requests", 0) == passing

    run = served_study(server, tmp_path)
    assert run.table("problems")["error"].notna().sum() == (not passing)
    after = run.summary["usage"]
    assert after["completion_tokens"] == before["completion_tokens"] + 6 * passing
    assert "failed_requests" not in after
