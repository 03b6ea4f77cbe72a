"""interp against a batched script, llama.cpp and the machine's limit, on the same texts.

Every time is that of a whole process, start-up included. Run nothing else meanwhile. Each is
the median of --repeats runs, or a single run where that takes over two minutes.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
import transformers
from limit import limit
from llama_cpp import time_llama_cpp

import interp

ANALYSES = {"generation": "execution", "necessity": "necessity", "signals": "lens,attention"}
# Each case's options, its problems and its work. The script takes minutes per problem on a CPU, so
# the cases are small, which favours it. For the default study, run limit.py on the run's folder.
CASES = {
    "5 steps": ("--steps 5", 3, ["necessity", "signals"]),
    "5 steps, generation": ("--steps 5", 8, ["generation"]),
    "5 steps, no examples": ("--steps 5 --examples 0 --max-tokens 128", 4, ["generation"]),
    "15 steps": ("--steps 15", 8, ["generation"]),
    "45 steps": ("--steps 45", 4, ["generation"]),
}
#: A command that takes longer than this many seconds is timed only once.
PATIENCE = 120


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


def repeated(count: int, *command: object, out: Path | None = None) -> list[tuple[float, str]]:
    """Each run starts with no folder `out`, or it would find its work done."""
    runs: list[tuple[float, str]] = []
    while not runs or (len(runs) < count and runs[0][0] < PATIENCE):
        if out and out.exists():
            shutil.rmtree(out)
        runs.append(timed(*command))
    return runs


def script_seconds(total: float, printed: str, work: str) -> float:
    """One run of the script, less the phases that this work does not have."""
    phases = json.loads(printed.splitlines()[-1])["seconds"]
    return total - sum(s for name, s in phases.items() if name not in ("generation", work))


def measure(case: str, options: argparse.Namespace, scratch: Path) -> list[dict[str, object]]:
    study, n, works = CASES[case]
    shared = ["--model", options.model, "--dtype", options.dtype, "--device", options.device]
    ours = {}
    for work in works:
        arguments = [*study.split(), "--n", n * options.scale, "--analyses", ANALYSES[work]]
        arguments += ["--look-back", "1,3", "--out", scratch / work]
        if options.max_tokens:
            arguments += ["--max-tokens", options.max_tokens]
        command = ["-m", "interp", "run", *shared, *arguments]
        runs = repeated(options.repeats, *command, out=scratch / work)
        ours[work] = statistics.median(seconds for seconds, _ in runs)

    script = Path(__file__).with_name("script.py")
    runs = repeated(
        options.repeats, script, scratch / works[0], *shared[1::2], "generation", *works
    )
    theirs = json.loads(runs[0][1].splitlines()[-1])
    rows = []
    for work in works:
        run = interp.Run(scratch / work)
        plain = statistics.median(script_seconds(*own, work) for own in runs)
        row = {"case": case, "work": work, "problems": run.info["problems"], "interp_s": ours[work]}
        row |= {"script_s": plain, "ratio": plain / ours[work], **limit(run)}
        row["over_limit"] = ours[work] / row["limit_s"]
        if options.gguf and work != "signals":
            row["llama_cpp_s"] = time_llama_cpp(run, options.llama_server, options.gguf)
        rows.append(row | {"same_texts": f"{theirs['same']}/{theirs['texts']}"})
    return rows


def save_random_8b(folder: Path) -> Path:
    """Random weights in the shape of Llama 3 8B. It writes no trace, so drafts do not help."""
    # The tests' tokenizer needs no network. Its vocabulary is small, and so is the output head.
    sys.path.append(str(Path(__file__).parents[2]))
    from tests.tiny import tiny_tokenizer

    tokenizer = tiny_tokenizer()
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=32,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.device("cuda"):
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
            folder
        )
    tokenizer.save_pretrained(folder)
    torch.cuda.empty_cache()
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--case", action="append", choices=CASES, help="Default: all.")
    parser.add_argument("--scale", type=int, default=1, help="Multiplies the number of problems.")
    parser.add_argument("--gguf", help="The model as GGUF, to time llama.cpp too.")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, help="Default: each case's own.")
    parser.add_argument("--random-8b", action="store_true", help="On CUDA, in place of --model.")
    parser.add_argument("--out", default="benchmark.csv")
    options = parser.parse_args()
    if options.random_8b and not torch.cuda.is_available():
        parser.error("--random-8b needs a CUDA device")

    rows = []
    with TemporaryDirectory() as scratch:
        if options.random_8b:
            options.model, options.dtype = (
                save_random_8b(Path(scratch) / "8b"),
                "bfloat16",
            )
        for number, case in enumerate(options.case or CASES):
            rows += measure(case, options, Path(scratch) / str(number))
            table = pd.DataFrame(rows).round(1)
            table.to_csv(options.out, index=False)
            print(table.query("case == @case").to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
