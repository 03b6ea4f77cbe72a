"""The behavioral work of a run, through llama.cpp's server with its prompt cache."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import Request, urlopen

import interp


def time_llama_cpp(run: interp.Run, program: str, gguf: str) -> float:
    """Seconds, start-up included. In sorted order, each text reuses the last one's start."""
    problems = run.table("problems")
    budget = max(map(len, problems["response_ids"])) + 1
    requests = [(prompt, budget) for prompt in problems["prompt"]]
    if "interventions" in run.tables:
        rows = run.table("interventions").merge(problems[["problem_id", "prompt"]])
        requests += [
            (r.prompt + r.prefill, budget if r.kind == "edit" else 16) for r in rows.itertuples()
        ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    options = (
        f"--host 127.0.0.1 --port {port} --parallel 1 --ctx-size 4096 --threads {os.cpu_count()}"
    )

    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "--model", gguf, *options.split()], **quiet) as server:
        try:
            _wait_until_ready(server, url)
            for prompt, tokens in sorted(requests):
                body = {
                    "prompt": prompt,
                    "n_predict": tokens,
                    "temperature": 0,
                    "stop": ["</answer>"],
                    "cache_prompt": True,
                }
                headers = {"Content-Type": "application/json"}
                urlopen(Request(f"{url}/completion", json.dumps(body).encode(), headers)).read()
            return time.perf_counter() - started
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
