import os
import socket
import subprocess
import sys
import time

import pytest

from interp.errors import InterpError
from interp.model.base import Request
from interp.model.server.engine import ServerEngine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    options = f"--host 127.0.0.1 --port {port} --device cpu --dtype float32".split()
    log = tmp_path / "serve.log"
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(
            command + options, stdout=output, stderr=output, env=environment
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 600
            while not _listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.real
def test_transformers_serve(url):
    with pytest.raises(InterpError, match="pinned"):
        ServerEngine(url, "another-model")
    engine = ServerEngine(url, MODEL, concurrency=2)
    # It accepts a final assistant message, but closes it and starts a new turn.
    assert engine.prefill_mode == "message"
    assert "closes" in engine.describe()["prefill_reason"]

    prompt = engine.render(({"role": "user", "content": "What is the capital of France?"},))
    whole, short, stopped = engine.generate(
        [
            Request(prompt, max_tokens=10),
            Request(prompt, max_tokens=2),
            Request(prompt, max_tokens=10, stop=("France",)),
        ]
    )
    assert whole.text.startswith("The capital of France is Paris")
    assert (short.text, short.finish_reason) == ("The capital", "length")
    assert (stopped.text, stopped.finish_reason) == ("The capital of France", "stop")
    usage = engine.take_usage()
    assert usage["prompt_tokens"] > 30
    assert 14 <= usage["completion_tokens"] <= 22

    [continued] = engine.generate(
        [Request(prompt, "The capital of France is", max_tokens=1, stop=("Paris",))]
    )
    assert continued.text == " Paris"
