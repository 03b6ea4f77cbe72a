"""Which of its written steps does a model use?

python experiments/first_study.py [MODEL]
"""

import sys

import interp

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
run = interp.run(model=model, steps=4, look_back=3, n=6)

steps = run.table("steps")
print(steps.groupby("step")[["necessary", "edit_changed", "delete_score", "edit_score"]].mean())
interp.figures.necessity_by_position(run).write_html(run.path / "necessity.html")
print(f"Figure and report: {run.path}")
