"""Silence one head during one step, and see the step's value change. Arguments: MODEL FAMILY."""

import sys

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
model = interp.load(name, dtype="float32")
trace = model.generate(interp.problems(family, steps=3, n=1, seed=0)[0])


def silence(layer, head):
    def zero(z):  # [pos, head, d_head], at step 2's positions only
        z[:, head] = 0
        return z

    return interp.Hook(f"blocks.{layer}.attn.hook_z", zero, interp.at(step=2))


# One call scores every head. The text before step 2 is shared, and is not computed again.
heads = [(layer, head) for layer in model.attention_layers for head in range(model.heads)]
value = interp.at(step=2, part="value")
scores = model.score([trace] * len(heads), value, [[silence(*head)] for head in heads])
(lowest,), head = min(zip(scores, heads, strict=True))
changed = model.generate(trace.problem, hooks=[silence(*head)])

print(f"Head {head} takes the value's log-probability from", end=" ")
print(f"{model.score(trace, value)[0]:.2f} to {lowest:.2f}.")
print(f"As it is:\n{trace.text}\nSilenced at {len(changed.fired[0])} positions:\n{changed.text}")
