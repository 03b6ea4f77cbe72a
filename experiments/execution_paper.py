"""Does a model lose accuracy and stop early as procedures grow? (Panda et al., arXiv 2605.00817)

A slice of the published suite that suits a CPU. studies/execution.toml is the whole of it.
"""

import interp

run = interp.run(
    out="runs/execution-paper",
    suite="paper",
    steps=[5, 15],
    look_back=[1, 3],
    operations=["add", "mixed"],
    ranges="1-10",
    number_types="int",
    n=8,
    example_steps=[6, 4],
    analyses="execution",
)
rates = run.table("rates").query("by in ('all', 'num_steps', 'look_back')")
shown = ["accuracy", "correct_any", "answer_rate", "under", "exact", "paper_under", "paper_exact"]
rates = rates[rates["measure"].isin(shown)].round(3)
print(rates.to_string(index=False))
rates.to_csv("runs/execution_paper.csv", index=False)
