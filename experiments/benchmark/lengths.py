"""How the cost of a response grows with the procedure's length, in the model and outside it.

python experiments/benchmark/lengths.py [--steps 60 200] [--n 2]

No small model follows 200 steps. So a tiny random one computes every token, and its choices are
replaced by those of the worked solution. The time outside its passes is given apart.
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from memory import save_tiny

import interp
from interp.model.engine import drafting
from interp.model.engine.packed import PackedModel


def write_solutions(folder: Path, steps: int, n: int) -> tuple[int, float, float]:
    """The tokens written, the seconds in all, and the seconds outside the model."""
    model = interp.load(str(folder), dtype="float32")
    problems = interp.problems("arithmetic", steps=steps, n=n)
    worked = [model.trace(problem, problem.solution()) for problem in problems]
    # A draft may run past the solution's end.
    end = [min(model._engine.tokenizer.end_ids)] * drafting._MAX_DRAFT
    by_prompt = {trace.prompt: [*trace.ids, *end] for trace in worked}
    budget = max(len(trace.ids) - trace.tokens.before(0) for trace in worked)
    forward, next_tokens, inside = PackedModel._forward, drafting._next_tokens, []

    def timed(work: Any, *given: Any) -> None:
        started = time.perf_counter()
        work(*given)
        inside.append(time.perf_counter() - started)

    def solved(packed: PackedModel, batch: Any) -> list[list[int]]:
        timed(next_tokens, packed, batch)
        return [
            by_prompt[row.request.prompt.text][len(row.ids) : len(entry.ids) + 1]
            for row, entry in batch
        ]

    with (
        patch.object(PackedModel, "_forward", lambda *given: timed(forward, *given)),
        patch.object(drafting, "_next_tokens", solved),
    ):
        started = time.perf_counter()
        traces = model.generate(problems, max_tokens=budget)
        seconds = time.perf_counter() - started
    if [trace.text for trace in traces] != [trace.text for trace in worked]:
        raise SystemExit("The responses are not the worked solutions.")
    return sum(len(trace.response_ids) for trace in traces), seconds, seconds - sum(inside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs="+", default=[60, 200])
    parser.add_argument("--n", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("steps,tokens,seconds,seconds_outside_the_model")
    with TemporaryDirectory() as scratch:
        folder = save_tiny(Path(scratch))
        for steps in options.steps:
            runs = [write_solutions(folder, steps, options.n) for _ in range(options.repeats)]
            tokens, seconds, outside = map(statistics.median, zip(*runs, strict=True))
            print(f"{steps},{tokens},{seconds:.2f},{outside:.2f}", flush=True)


if __name__ == "__main__":
    main()
