"""Accuracy by length, unguided and guided, with heads that were found on other, shorter problems.

python -m experiments.findings.lengths RUN STEPS:N ... [--family NAME] [--conditions A,B]

RUN is a study's run with `cycle`. Each response is added to data/findings/responses.csv as soon as
it is written, and none is written twice.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

import interp
from interp.analyses.decisions import decisions
from interp.runs.guiding import stored_guide

RESPONSES = Path(__file__).parents[2] / "data/findings/responses.csv"
#: No study that chose heads or a method has used this seed.
SEED = 8
_AT_ONCE = 10


def outcome(trace: interp.Trace) -> dict[str, object]:
    made = [decision for decision in decisions(trace) if decision.right is not None]
    row: dict[str, object] = {"correct": trace.correct, "steps_written": len(trace.steps)}
    row["first_error"] = next((decision.stage for decision in made if not decision.right), None)
    for stage in ("instruction", "fetch", "result"):
        rights = [decision.right for decision in made if decision.stage == stage]
        row |= {f"{stage}_choices": len(rights), f"{stage}_right": sum(rights)}
    return row


def respond(
    model: interp.Model, run: interp.Run, problems: Sequence[interp.Problem], condition: str
) -> Iterator[dict[str, object]]:
    guide, every = stored_guide(run), list(product(model.attention_layers, range(model.heads)))
    hooks = {
        "unguided": lambda problem: [],
        "guided": lambda problem: guide.hooks(),
        "random": lambda problem: guide.at_random(every, random.Random(problem.id)).hooks(),
    }[condition]
    for trace in model.generate(problems, [hooks(problem) for problem in problems]):
        yield {"problem_id": trace.problem.id} | outcome(trace) | {"response": trace.text}


def main(path: Path, sizes: Sequence[str], family: str, conditions: Sequence[str]) -> None:
    run = interp.Run(path)
    model = interp.load(run.info["model"]["name"], dtype="float32")
    for steps, n in (map(int, size.split(":")) for size in sizes):
        problems = interp.problems(family, steps=steps, n=n, seed=SEED)
        for start, condition in product(range(0, len(problems), _AT_ONCE), conditions):
            keys = {"model": Path(run.info["model"]["name"]).name, "family": family, "steps": steps}
            keys |= {"heads_from": run.table("problems")["family"][0], "condition": condition}
            keys["seed"] = SEED
            done = pd.read_csv(RESPONSES) if RESPONSES.exists() else pd.DataFrame(columns=[*keys])
            done = set(done[done[[*keys]].eq(keys).all(axis=1)].get("problem_id", ()))
            if due := [p for p in problems[start : start + _AT_ONCE] if p.id not in done]:
                rows = pd.DataFrame(keys | row for row in respond(model, run, due, condition))
                rows.to_csv(RESPONSES, mode="a", header=not RESPONSES.exists(), index=False)
                print(f"{steps} steps, {condition}: {rows.correct.sum()} of {len(rows)} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("sizes", nargs="+", metavar="STEPS:N")
    parser.add_argument("--family", default="arithmetic")
    parser.add_argument("--conditions", default="guided,unguided", help="Also: random.")
    given = parser.parse_args()
    main(given.run, given.sizes, given.family, given.conditions.split(","))
