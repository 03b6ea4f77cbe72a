"""Does a model stop where its worked example stopped?"""

import pandas as pd

import interp

counts = {}
for length in (3, 5):
    run = interp.run(
        out=f"runs/example-length/{length}",
        suite="bounded",
        steps=7,
        n=12,
        seed=2,
        example_steps=length,
        analyses="execution",
    )
    counts[f"example_of_{length}"] = run.table("problems")["steps_executed"].value_counts()

table = pd.DataFrame(counts).fillna(0).astype(int).sort_index()
print(table)
table.to_csv("data/example_length.csv")
