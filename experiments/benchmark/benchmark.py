"""interp beside an earlier checkout, a batched script, llama.cpp and the machine's limit.

python experiments/benchmark/benchmark.py --baseline PATH [--case NAME] [--n 4] [--script]

Every time is that of a whole process, start-up included. Run nothing else meanwhile. The sides take
turns, and each figure is the median of --repeats runs.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
import torch
import transformers
from limit import limit, product_rate
from llama_cpp import time_llama_cpp

import interp

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))
ANALYSES = {"generation": "execution", "necessity": "necessity", "signals": "lens,attention"}


class Case(NamedTuple):
    steps: int
    #: Problems at each of the two look-backs.
    n: int
    work: str
    #: Needed where responses are cut off, since 0.2.0 leaves them so and later versions go on.
    max_tokens: int | None = None


CASES = {
    "15 steps": Case(15, 8, "generation"),
    "45 steps": Case(45, 4, "generation", 1800),
    "necessity": Case(5, 3, "necessity"),
    "signals": Case(5, 3, "signals"),
}
DEFAULT_STUDY = "default study"


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    printed: str


def timed(checkout: Path, *command: object, kill_after: float | None = None) -> Timing:
    """Run Python on the package in `checkout`."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    try:
        done = subprocess.run(
            [sys.executable, *map(str, command)],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            capture_output=True,
            text=True,
            timeout=kill_after,
        )
    except subprocess.TimeoutExpired:
        done = subprocess.CompletedProcess([], 0, "")
    if done.returncode:
        raise SystemExit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Timing(time.perf_counter() - started, sum(after[:2]) - sum(before[:2]), done.stdout)


def run_command(name: str, options: argparse.Namespace) -> list[object]:
    """Both sides get every option that decides their problems and prompts, as defaults change."""
    command = ["-m", "interp", "run", "--model", options.model, "--dtype", options.dtype]
    command += ["--device", options.device]
    if name in CASES or options.baseline:
        command += ["--example-steps", "6,4"]
    if max_tokens := options.max_tokens or (name in CASES and CASES[name].max_tokens):
        command += ["--max-tokens", max_tokens]
    if name == DEFAULT_STUDY:
        study = (options.baseline or ROOT) / "experiments" / "studies" / "default.toml"
        return [*command, study, *(["--n", options.n] if options.n else [])]
    case = CASES[name]
    command += ["--suite", "bounded", "--look-back", "1,3"]
    command += ["--steps", case.steps, "--n", options.n or case.n]
    return [*command, "--analyses", ANALYSES[case.work]]


def measure(name: str, options: argparse.Namespace, scratch: Path) -> dict[str, object]:
    command, ours = run_command(name, options), scratch / "interp"
    checkouts = {"interp": ROOT} | ({"baseline": options.baseline} if options.baseline else {})
    figures: dict[str, list[float]] = defaultdict(list)
    row: dict[str, object] = {"case": name, "runs": options.repeats}
    rate = product_rate(options.model, options.dtype, options.device)
    for repeat in range(options.repeats):
        # The order alternates, so that a machine that warms up or slows down favours neither.
        for side, checkout in list(checkouts.items())[:: -1 if repeat % 2 else 1]:
            shutil.rmtree(scratch / side, ignore_errors=True)
            whole = timed(checkout, *command, "--out", scratch / side)
            figures[f"{side}_s"].append(whole.seconds)
            figures[f"{side}_cpu_s"].append(whole.cpu_seconds)
            if side in options.kill:
                lost = seconds_lost(checkout, command, whole.seconds, scratch / "killed")
                figures[f"{side}_lost_s"].append(lost)
        if options.script and name in CASES:
            seconds, row["script_same"] = time_script(ours, CASES[name].work, options)
            figures["script_s"].append(seconds)
        for slots in options.slots if options.llama_server else ():
            server = options.llama_server, options.gguf, slots, options.llama_options
            served = time_llama_cpp(interp.Run(ours), *server)
            figures[f"llama_cpp_{slots}_slots_s"].append(served.seconds)
            row["llama_cpp_same"] = f"{served.same}/{served.texts}"

    medians = {key: statistics.median(values) for key, values in figures.items()}
    if served_seconds := [seconds for key, seconds in medians.items() if "_slots_" in key]:
        medians["llama_cpp_s"] = min(served_seconds)
    for other in ("baseline", "script", "llama_cpp"):
        if f"{other}_s" in medians:
            medians[f"{other}_ratio"] = medians[f"{other}_s"] / medians["interp_s"]
    row |= medians | {"gflops_before": rate / 1e9} | limit(run := interp.Run(ours))
    row |= {"problems": run.info["problems"], "over_limit": medians["interp_s"] / row["limit_s"]}
    for side in checkouts:
        usage = json.loads((scratch / side / "summary.json").read_bytes())["usage"]
        row[f"{side}_passes"] = usage["forwards"]
        row[f"{side}_tokens"] = usage["computed_tokens"] + usage["hooked_tokens"]
    return row | (same_texts(ours, scratch / "baseline") if options.baseline else {})


def seconds_lost(checkout: Path, command: list[object], whole: float, out: Path) -> float:
    """How much longer a run takes in all if it is killed after 60% of its time, and goes on."""
    shutil.rmtree(out, ignore_errors=True)
    killed = timed(checkout, *command, "--out", out, kill_after=0.6 * whole)
    return killed.seconds + timed(checkout, *command, "--out", out).seconds - whole


def time_script(run: Path, work: str, options: argparse.Namespace) -> tuple[float, str]:
    model = options.model, options.dtype, options.device
    timing = timed(ROOT, Path(__file__).resolve().with_name("script.py"), run, *model, work)
    theirs = json.loads(timing.printed.splitlines()[-1])
    return timing.seconds, f"{theirs['same']}/{theirs['texts']}"


def same_texts(ours: Path, theirs: Path) -> dict[str, str]:
    first, second = (pd.read_parquet(run / "problems.parquet") for run in (ours, theirs))
    return {
        f"baseline_same_{column}s": f"{first[column].isin(second[column]).sum()}/{len(first)}"
        for column in ("prompt", "response")
    }


def save_gguf(model: str, path: Path) -> Path:
    """A SmolLM2 model in llama.cpp's format, in float32."""
    from tests.model.server.gguf_file import write_gguf

    weights = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    return write_gguf(path, weights, transformers.AutoTokenizer.from_pretrained(model))


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    names = [*CASES, DEFAULT_STUDY]
    parser.add_argument("--case", action="append", choices=names, help="Default: all.")
    parser.add_argument("--baseline", type=absolute, help="A checkout of an earlier release.")
    parser.add_argument("--script", action="store_true", help="Time it too: minutes per problem.")
    parser.add_argument("--n", type=int, help="Problems per look-back. Default: the case's own.")
    sides = ["interp", "baseline"]
    parser.add_argument("--kill", nargs="+", choices=sides, default=[], help="Time the work lost.")
    parser.add_argument("--llama-server", help="llama.cpp's server, to time that too.")
    parser.add_argument("--slots", type=int, nargs="+", default=[4, 8, 16], help="The best counts.")
    parser.add_argument("--llama-options", type=shlex.split, default=[], help="Its further flags.")
    parser.add_argument("--gguf", help="The model as GGUF. A SmolLM2 model needs none.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, help="Default: each case's own.")
    parser.add_argument("--out", default="benchmark.csv")
    options = parser.parse_args()
    if Path(options.model).exists():
        options.model = absolute(options.model)

    rows = []
    with TemporaryDirectory() as scratch:
        if options.llama_server and not options.gguf:
            options.gguf = save_gguf(options.model, Path(scratch) / "model.gguf")
        for number, case in enumerate(options.case or names):
            rows.append(measure(case, options, Path(scratch) / str(number)))
            table = pd.DataFrame(rows).round(2)
            table.to_csv(options.out, index=False)
            print(table.iloc[-1].dropna().to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
