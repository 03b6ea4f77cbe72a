"""The behavioral work of a run, through llama.cpp's server with several slots and its prompt cache.

Slots do not share a prefix by themselves. So the start that all prompts have is computed once and
copied to every slot, and each slot then takes texts that are neighbours in sorted order.
"""

import json
import os
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from os.path import commonprefix
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, NamedTuple
from urllib.request import Request, urlopen

import transformers

import interp

SLOTS = 32
# The cache is in float32, as ours is. In a unified one, every slot would attend over all the copies
# of the start. On a CPU, decoding took half as long without flash attention.
_FLAGS = "-ctk f32 -ctv f32 --no-kv-unified --flash-attn off --no-warmup --fit off"


class Task(NamedTuple):
    prompt: str
    tokens: int
    #: What interp wrote after the prompt.
    expected: str


class Timing(NamedTuple):
    """The seconds, start-up included, and how many of the texts equal the run's."""

    seconds: float
    same: int
    texts: int


def time_llama_cpp(
    run: interp.Run, program: str, gguf: str, slots: int = SLOTS, options: Sequence[str] = ()
) -> Timing:
    """Repeat a run's requests, `slots` at a time. `options` are further flags for the server."""
    tasks = sorted(_tasks(run))
    slots = min(slots, len(tasks))
    tokenizer = transformers.AutoTokenizer.from_pretrained(run.info["model"]["name"])
    context = max(len(tokenizer.encode(task.prompt)) + task.tokens + 1 for task in tasks)
    flags = f"--parallel {slots} --ctx-size {slots * context} --threads {os.cpu_count()}"
    started = time.perf_counter()
    with _server([program, "--model", str(gguf), *flags.split(), *_FLAGS.split(), *options]) as url:
        _share_start(url, commonprefix([task.prompt for task in tasks]), slots)
        written = _complete_all(url, tasks, slots)
        seconds = time.perf_counter() - started
    # Up to the shorter text, since the budgets are not the same to the token.
    same = [text.startswith(t.expected) or t.expected.startswith(text) for t, text in written]
    return Timing(seconds, sum(same), len(same))


def _tasks(run: interp.Run) -> list[Task]:
    problems = run.table("problems")
    budget = max(map(len, problems["response_ids"])) + 1
    tasks = [Task(row.prompt, budget, row.response) for row in problems.itertuples()]
    if "interventions" in run.tables:
        rows = run.table("interventions").merge(problems[["problem_id", "prompt"]])
        tasks += [
            Task(row.prompt + row.prefill, budget if row.kind == "edit" else 16, row.continuation)
            for row in rows.itertuples()
        ]
    return tasks


def _share_start(url: str, start: str, slots: int) -> None:
    if slots == 1 or not start:
        return
    _complete(url, 0, start, 1)
    _post(f"{url}/slots/0?action=save", filename="start")
    for slot in range(1, slots):
        _post(f"{url}/slots/{slot}?action=restore", filename="start")


def _complete_all(url: str, tasks: Sequence[Task], slots: int) -> list[tuple[Task, str]]:
    """Each slot works through its own stretch of the tasks, then helps with the longest left."""
    bounds = [len(tasks) * slot // slots for slot in range(slots + 1)]
    queues, lock = [deque(tasks[bounds[i] : bounds[i + 1]]) for i in range(slots)], Lock()

    def take(slot: int) -> Task | None:
        with lock:
            if queues[slot]:
                return queues[slot].popleft()
            longest = max(queues, key=len)
            return longest.pop() if len(longest) > 1 else None

    def work(slot: int) -> list[tuple[Task, str]]:
        taken = iter(lambda: take(slot), None)
        return [(task, _complete(url, slot, task.prompt, task.tokens)) for task in taken]

    with ThreadPoolExecutor(slots) as threads:
        return [pair for pairs in threads.map(work, range(slots)) for pair in pairs]


def _complete(url: str, slot: int, prompt: str, tokens: int) -> str:
    settings = {"temperature": 0, "stop": ["</answer>"], "cache_prompt": True, "id_slot": slot}
    return _post(f"{url}/completion", prompt=prompt, n_predict=tokens, **settings)["content"]


def _post(url: str, **body: object) -> Any:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request) as reply:
        return json.load(reply)


@contextmanager
def _server(command: Sequence[str]) -> Iterator[str]:
    """Run the server on a free port of this machine, and give its URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with TemporaryDirectory() as saved:
        flags = ["--host", "127.0.0.1", "--port", str(port), "--slot-save-path", saved]
        with subprocess.Popen([*command, *flags], **quiet) as server:
            try:
                _wait_until_ready(server, url := f"http://127.0.0.1:{port}")
                yield url
            finally:
                server.kill()


def _wait_until_ready(server: subprocess.Popen[bytes], url: str) -> None:
    for _ in range(1200):
        if server.poll() is not None:
            break
        with suppress(OSError), urlopen(f"{url}/health"):
            return
        time.sleep(0.1)
    raise SystemExit("llama.cpp's server did not start.")
