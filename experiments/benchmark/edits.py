"""What following a model's edits costs: a cached call on a model by name, and on it as an object.

python experiments/benchmark/edits.py [MODEL]

Nobody else holds the weights of a model that was loaded by name, so they are never read for edits.
"""

import sys
import timeit

import torch
import transformers

import interp

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
problem = interp.problems("arithmetic", steps=3, n=1)[0]
held = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
print("model,milliseconds")
for label, source in {"by name": name, "as an object": held}.items():
    model = interp.load(source, dtype="float32")
    trace = model.trace(problem, problem.solution())
    model.score(trace)
    seconds = timeit.timeit("model.score(trace)", number=20, globals=globals()) / 20
    print(f"{label},{1000 * seconds:.0f}")
