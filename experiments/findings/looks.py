"""Where the top fetch heads look in one response, unguided and guided, for the main figure.

python -m experiments.findings.looks RUN

The problem is the first of 12 steps in data/findings/responses.csv, whatever became of it.
"""

import sys
from collections.abc import Iterator

import pandas as pd

import interp
from experiments.findings.lengths import RESPONSES, SEED
from interp.analyses.circuits.nodes import input_positions
from interp.analyses.decisions import decisions


def looks(model: interp.Model, trace: interp.Trace, heads: list, hooks: list) -> Iterator[dict]:
    """The heads' mean attention to each value, from the position before each fetch."""
    names = [step.name for step in trace.problem.steps]
    values = {name: list(positions) for name, positions in input_positions(trace).items()}
    values |= {
        names[s.number - 1]: trace.positions(interp.at(s.number, "value")) for s in trace.steps
    }
    fetches = [made for made in decisions(trace) if made.stage == "fetch"]
    queries = interp.at(positions=[made.queries[:1] for made in fetches])
    mass = model.attention(trace, queries, interp.at(positions=list(values.values())), hooks)
    mean = sum(mass[layer, head] for layer, head in heads) / len(heads)
    for made, row in zip(fetches, mean.tolist(), strict=True):
        for (name, positions), attention in zip(values.items(), row, strict=True):
            due = made.keys[-1] in positions
            yield {"step": made.step, "operand": made.operand, "right": made.right} | {
                "source": name,
                "due": due,
                "attention": attention,
            }


if __name__ == "__main__":
    run = interp.Run(sys.argv[1])
    model = interp.load(run.info["model"]["name"], dtype="float32")
    top = run.table("cycle_heads").query("stage == 'fetch' and rank <= 8")
    heads = list(zip(top["layer"], top["head"], strict=True))
    (problem,) = interp.problems(steps=12, n=1, seed=SEED)
    rows = [
        {"condition": condition} | row
        for condition, hooks in {"unguided": [], "guided": interp.guide(run)}.items()
        for row in looks(model, model.generate(problem, hooks), heads, hooks)
    ]
    pd.DataFrame(rows).to_csv(RESPONSES.with_name("looks.csv"), index=False, float_format="%.3f")
