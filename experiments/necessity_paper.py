"""Are a model's written steps necessary, or decorative? (Basu and Chakraborty, arXiv 2603.22816)

python experiments/necessity_paper.py [TASK=FILE ...]

Each task comes from the hub unless a local file is given for it. Sized for a CPU.
"""

import sys

import pandas as pd

import interp

files = dict(argument.split("=", 1) for argument in sys.argv[1:])
shown = ["accuracy", "cut_off", "gain", "rigidity", "necessity", "sufficiency"]
shown += ["order_sensitivity", "identity_changed", "attention_drop", "attention_drop_shuffled"]
tables = []
for task in ("gsm8k", "sst2", "ag_news", "medqa"):
    run = interp.run(
        out=f"runs/necessity-paper/{task}",
        task=task,
        data=files.get(task),
        n=16,
        tested_steps=2,
        analyses=["direct", "lens", "attention"],
        prefills=["delete", "only", "shuffle"],
    )
    rates = run.table("rates").query("by == 'all' and measure in @shown")
    tables.append(rates[["measure", "estimate", "low", "high", "n"]].assign(task=task))

results = pd.concat(tables).round(3)
print(results.to_string(index=False))
results.to_csv("runs/necessity_paper.csv", index=False)
