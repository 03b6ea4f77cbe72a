"""Run the studies behind docs/findings.md, and save their result tables and figures.

python experiments/findings.py [STUDY ...]

A study that is finished in runs/ is only summarized again. Figures need the `export` extra.
"""

import shutil
import sys
from pathlib import Path

import interp

OWN_GRAPH = ["used_graph", "fetch_heads", "fetch_curve", "pointing", "value_origins"]
CLAIMS = ["necessity_from_graph", "graph_recovery", "necessity_prediction"]
FIGURES = {
    "balanced": ["dependency_graph", *OWN_GRAPH, *CLAIMS],
    "variables": [*OWN_GRAPH, *CLAIMS, "early_warning", "value_probes"],
    "stops": ["early_warning", "stop_hazard", "value_probes"],
    "olmo": ["used_graph", "necessity_from_graph"],
}
TABLES = """findings dependency_scores graph_agreement fetch_heads fetch_curve pointing_effects
    value_origins graph_necessity graph_scores prediction_scores warning_scores stop_hazard
    probe_scores rates"""

for study in sys.argv[1:] or FIGURES:
    run = interp.run(f"experiments/studies/{study}.toml", out=f"runs/{study}")
    folder = Path("data/findings") / study
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name in (name for name in TABLES.split() if name in run.tables):
        table = run.table(name)
        table = table[table["by"] == "all"] if name == "rates" else table
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.4g")
    for name in (name for name in FIGURES[study] if name in run.figures):
        run.figure(name).write_image(f"docs/figures/{study}_{name}.png", width=900)
