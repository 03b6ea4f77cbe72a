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
from typing import NamedTuple

import pandas as pd
import torch
import transformers
from limit import limit
from llama_cpp import time_llama_cpp

import interp

ANALYSES = {"generation": "execution", "necessity": "necessity", "signals": "lens,attention"}


class Case(NamedTuple):
    options: str
    #: Problems at each of the two look-backs.
    n: int
    works: list[str]
    #: On long procedures the script would take up to an hour. One plain pass checks each text then.
    script: bool = True


# The script takes minutes per problem on a CPU, so the cases are small, which favours it.
CASES = {
    "5 steps": Case("--steps 5", 3, ["necessity", "signals"]),
    "5 steps, generation": Case("--steps 5", 8, ["generation"]),
    "5 steps, no examples": Case("--steps 5 --examples 0 --max-tokens 128", 4, ["generation"]),
    "15 steps": Case("--steps 15", 8, ["generation"], script=False),
    "45 steps": Case("--steps 45", 4, ["generation"], script=False),
}
DEFAULT_STUDY = "default study"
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


def time_interp(repeats: int, out: Path, *arguments: object) -> dict[str, object]:
    """The machine's rate is measured right afterwards, as it can drift."""
    runs = repeated(repeats, "-m", "interp", "run", *arguments, "--out", out, out=out)
    seconds, run = statistics.median(seconds for seconds, _ in runs), interp.Run(out)
    usage = run.summary["usage"]
    row = {"problems": run.info["problems"], "runs": len(runs), "interp_s": seconds, **limit(run)}
    row["over_limit"] = seconds / row["limit_s"]
    row["outside_parts_s"] = runs[-1][0] - usage["seconds"]
    return row | {name: usage[name] for name in ("forwards", "wasted_tokens", "hooked_tokens")}


def measure(name: str, options: argparse.Namespace, scratch: Path) -> list[dict[str, object]]:
    if name == DEFAULT_STUDY:
        study = Path(__file__).parents[1] / "studies" / "default.toml"
        return [{"case": name, "work": "all", **time_interp(options.repeats, scratch, study)}]
    case = CASES[name]
    shared = ["--model", options.model, "--dtype", options.dtype, "--device", options.device]
    examples = [] if "--examples" in case.options else ["--example-steps", "6,4"]
    arguments = [*shared, *case.options.split(), "--n", case.n * options.scale]
    arguments += ["--suite", "bounded", "--look-back", "1,3", *examples]
    if options.max_tokens:
        arguments += ["--max-tokens", options.max_tokens]
    rows = {
        work: time_interp(options.repeats, scratch / work, *arguments, "--analyses", ANALYSES[work])
        for work in case.works
    }

    script = Path(__file__).with_name("script.py"), scratch / case.works[0], *shared[1::2]
    if scripted := case.script or options.script:
        runs = repeated(options.repeats, *script, "generation", *case.works)
    else:
        runs = [timed(*script, "check")]
    theirs = json.loads(runs[0][1].splitlines()[-1])
    for work, row in rows.items():
        row["same_texts"] = f"{theirs['same']}/{theirs['texts']}"
        if scripted:
            row["script_s"] = statistics.median(script_seconds(*timing, work) for timing in runs)
            row["ratio"] = row["script_s"] / row["interp_s"]
        if options.gguf and work != "signals":
            row |= time_server(interp.Run(scratch / work), options)
    return [{"case": name, "work": work, **row} for work, row in rows.items()]


def time_server(run: interp.Run, options: argparse.Namespace) -> dict[str, object]:
    timings = [time_llama_cpp(run, options.llama_server, options.gguf)]
    while len(timings) < options.repeats and timings[0].seconds < PATIENCE:
        timings.append(time_llama_cpp(run, options.llama_server, options.gguf))
    seconds = statistics.median(timing.seconds for timing in timings)
    return {"llama_cpp_s": seconds, "llama_cpp_same": f"{timings[0].same}/{timings[0].texts}"}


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
    names = [*CASES, DEFAULT_STUDY]
    parser.add_argument("--case", action="append", choices=names, help="Default: all.")
    parser.add_argument("--script", action="store_true", help="Time it on long procedures too.")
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
        for number, case in enumerate(options.case or names):
            rows += measure(case, options, Path(scratch) / str(number))
            table = pd.DataFrame(rows).round(1)
            table.to_csv(options.out, index=False)
            print(table.query("case == @case").to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
