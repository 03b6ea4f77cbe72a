"""Peak resident memory of lens and attention on long traces, and over many problems, on a CPU."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pandas as pd
import psutil
import torch
import transformers

import interp

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
IMPORTS = "import psutil, pandas, plotly.graph_objects; from transformers import LlamaForCausalLM"


def save_tiny(folder: Path) -> Path:
    """Two random blocks, with the real model's tokenizer and number of heads."""
    config = transformers.AutoConfig.from_pretrained(
        MODEL, num_hidden_layers=2, hidden_size=120, head_dim=8, intermediate_size=128
    )
    config.max_position_embeddings = 32768
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


def write_traces(path: Path, steps: int, count: int) -> Path:
    """Correct responses, since a small model would not write so many steps itself."""
    with path.open("w") as file:
        for x in range(count):
            lines = [f"Step {t}: S{t + 2} = S{t + 1 - (t == 1)} + S2" for t in range(1, steps + 1)]
            work = [f"{line} = {x + t} + 1 = {x + t + 1}" for t, line in enumerate(lines)]
            head = ["function(x, y):", "Let S1 = x", "Let S2 = y"]
            algorithm = "\n".join([*head, *lines, f"Final Step: Return S{steps + 2}"])
            response = "\n".join([*work, f"<answer>{x + steps}</answer>"])
            print(
                json.dumps({"algorithm": algorithm, "x": x, "y": 1, "response": response}),
                file=file,
            )
    return path


def measure(model: str | Path, steps: int, count: int, ranked: bool, scratch: Path) -> dict:
    """Megabytes. `cache` is that of the tokens of one part, and `ranked` whether heads are."""
    out, data = mkdtemp(dir=scratch), write_traces(scratch / "given.jsonl", steps, count)
    options = ["--given-responses", "--analyses=lens,attention", "--device=cpu", "--dtype=bfloat16"]
    options += [] if ranked else ["--limit=ranking=0"]
    command = ["-m", "interp", "run", "--model", model, "--data", data, "--out", out, *options]
    peak = 0
    with psutil.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    run = interp.Run(out)

    config = transformers.AutoConfig.from_pretrained(model)
    with torch.device("meta"):
        weights = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    keys = config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    problem = run.table("problems").iloc[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    return {
        "steps": steps,
        "problems": count,
        "heads_ranked": ranked,
        "tokens": len(tokenizer.encode(problem["prompt"] + problem["response"])),
        "weights": 2 * weights / 1e6,
        "cache": 2 * 2 * keys * run.summary["usage"]["computed_tokens"] / run.info["parts"] / 1e6,
        "peak": peak / 1e6,
    }


if __name__ == "__main__":
    report = f"{IMPORTS}; print(psutil.Process().memory_info().rss / 1e6)"
    libraries = float(subprocess.check_output([sys.executable, "-c", report]))
    with TemporaryDirectory() as folder:
        tiny = save_tiny(Path(folder) / "tiny")
        cases = [(MODEL, 95, 1, False), (MODEL, 95, 1, True), (tiny, 335, 1, True)]
        cases += [(tiny, 3, 50, True), (tiny, 3, 500, True)]
        table = pd.DataFrame(measure(*case, Path(folder)) for case in cases)
    table = table.astype(float).assign(libraries=libraries).round().astype("Int64")
    print(table.to_string(index=False))
    table.to_csv("data/memory.csv", index=False)
