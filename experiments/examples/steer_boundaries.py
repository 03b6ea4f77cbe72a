"""Steer between steps, so that the model stops early. Arguments: MODEL FAMILY."""

import sys

import torch

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
model = interp.load(name, dtype="float32")
problems = interp.problems(family, steps=4, n=6, seed=0)
site = f"blocks.{model.layers * 3 // 4}.hook_resid_post"

# What sets the boundary after the last step apart from the others, in three worked solutions?
solved = [model.trace(problem, problem.solution()) for problem in problems[:3]]
states = torch.stack(model.read(solved, site, interp.at(part="boundary")))  # [trace, step, d_model]
stop = states[:, -1].mean(0) - states[:, :-1].mean((0, 1))
noise = torch.randn(len(stop), generator=torch.Generator().manual_seed(0)).to(stop)
directions = {"none": 0 * stop, "stop": stop, "random": noise * stop.norm() / noise.norm()}

for label, direction in directions.items():
    hook = interp.Hook(site, lambda x, d=direction: x + 2 * d, interp.at([2, 3], "boundary"))
    traces = model.generate(problems[3:], hooks=[hook])
    print(f"{label:7} steps written: {[len(trace.steps) for trace in traces]}")
