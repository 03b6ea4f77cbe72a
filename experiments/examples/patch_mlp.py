"""Patch each MLP's output from one problem into another. Arguments: MODEL FAMILY."""

import sys

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
model = interp.load(name, dtype="float32")
problems = interp.problems(family, steps=3, n=8, seed=0)
target, *others = [model.trace(problem, problem.solution()) for problem in problems]
where = interp.at(step=2, part="before_value")


def first_token(trace):
    return trace.ids[trace.positions(where)[0] + 1]


# The same place lies at another position in each trace.
donor = next(trace for trace in others if first_token(trace) != first_token(target))
outputs = model.read(donor, "blocks.*.hook_mlp_out", where)
hooks = [[interp.patch(site, outputs, where)] for site in outputs]
logits = model.logits([target] * (1 + len(hooks)), where, [[], *hooks])
clean, *patched = (row[first_token(donor)] - row[first_token(target)] for (row,) in logits)

print(f"Log-odds of {donor.steps[1].value} against {target.steps[1].value}: {clean:.2f}")
for site, odds in zip(outputs, patched, strict=True):
    print(f"{site:24} {odds - clean:+.2f}")
