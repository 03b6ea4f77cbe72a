import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest
import torch
import transformers

from interp.errors import InterpError
from interp.model.base import Request
from interp.model.server.engine import ServerEngine
from tests import tiny

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def serving(command, folder):
    """Run a server on a free port of this machine, and give its URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    log = folder / "serve.log"
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=environment) as server,
    ):
        try:
            deadline = time.monotonic() + 600
            # Until the server has the port, another test's mock can take it and answer.
            while f":{port}" not in log.read_text() or not _ready(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _ready(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


@pytest.fixture(autouse=True)
def no_key(monkeypatch):
    monkeypatch.delenv("INTERP_API_KEY", raising=False)


@pytest.fixture
def url(tmp_path):
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", MODEL]
    with serving([*command, "--device", "cpu", "--dtype", "float32"], tmp_path) as url:
        yield url


@pytest.mark.real
@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server")
def test_llama_cpp_continues_a_prefill_as_transformers_does(tmp_path):
    from tests.model.server.gguf_file import write_gguf

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    # The blank line is one token at the end of a prompt, and two before a prefill.
    tokenizer.chat_template += "{% if add_generation_prompt and lead %}{{ lead }}{% endif %}"
    arguments = {"lead": "Sure.\n\n"}
    file = write_gguf(tmp_path / "model.gguf", model.requires_grad_(False), tokenizer)
    messages = [{"role": "user", "content": "Add 2 and 5, then add 11. Show steps."}]
    prefills = ["", "\n", "Step 1: 2 + 5 = ", "2 + 5 = 7\n", "2 + 5 = 7\n7 + 11 = 1"]

    # A penalty of the server's own must not reach our greedy text.
    options = "--threads 1 --parallel 1 --ctx-size 512 --repeat-penalty 3"
    with serving(["llama-server", "--model", file, *options.split()], tmp_path) as url:
        engine = ServerEngine(url, MODEL, prefill="prefill", chat_template_args=arguments)
        prompt = engine.render(tuple(messages))
        found = engine.generate([Request(prompt, prefill, 3) for prefill in prefills])
        [too_long] = engine.generate([Request(prompt, "a b " * 300)])
    file.unlink()

    text = tokenizer.apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True, **arguments
    )
    for prefill, completion in zip(prefills, found, strict=True):
        ids = tokenizer.encode(text + prefill, add_special_tokens=False)
        expected = tokenizer.decode(tiny.greedy(model, ids, 3, ends=()))
        assert (completion.text, completion.finish_reason) == (expected, "length")
    assert "context size" in too_long.error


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
