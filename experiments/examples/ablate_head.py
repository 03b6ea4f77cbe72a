"""Silence heads during one step, and see the step's value change. Arguments: MODEL FAMILY."""

import sys

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
model = interp.load(name, dtype="float32")
trace = model.generate(interp.problems(family, steps=3, n=1, seed=0)[0])

# One call scores the value without each head. All the text before the value is shared.
heads = [(layer, head) for layer in model.attention_layers for head in range(model.heads)]
hooks = [[interp.silence([head], interp.at(step=3, part="before_value"))] for head in heads]
scores = model.score([trace] * len(heads), interp.at(step=3, part="value"), hooks)
ranked = [head for _, head in sorted(zip(scores, heads, strict=True))]

# Heads can stand in for one another, so silence ever more of them while the model writes.
sets = [ranked[:count] for count in (0, 1, 2, 4, 8)]
hooks = [[interp.silence(silenced, interp.at(step=3))] if silenced else [] for silenced in sets]
changed = model.generate([trace] * len(sets), hooks)
for silenced, result in zip(sets, changed, strict=True):
    print(silenced, {step.number: step.value for step in result.steps})
