"""The step-level study through a real server: `transformers serve`, on loopback.

python experiments/served_model.py [GSM8K_FILE]

Needs the `server` extra and `transformers[serving]`.
"""

import socket
import subprocess
import sys
import time
from contextlib import suppress

import interp

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
serve = f"-m transformers.cli.transformers serve {MODEL} --host 127.0.0.1 --port {port}".split()
with subprocess.Popen([sys.executable, *serve], stdout=subprocess.DEVNULL) as server:
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        run = interp.run(
            out="runs/served",
            server=f"http://127.0.0.1:{port}/v1",
            model=MODEL,
            task="gsm8k",
            data=sys.argv[1] if len(sys.argv) > 1 else None,
            n=8,
            tested_steps=1,
            prefills=["delete", "only"],
            concurrency=1,
        )
    finally:
        server.kill()

print(run.info["model"]["prefill_mode"], run.summary["usage"])
shown = ["accuracy", "cut_off", "necessity", "sufficiency", "identity_changed"]
rates = run.table("rates").query("by == 'all' and measure in @shown")
rates = rates[["measure", "estimate", "low", "high", "n"]].round(3)
print(rates.to_string(index=False))
rates.to_csv("runs/served_model.csv", index=False)
