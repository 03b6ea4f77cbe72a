"""Run the studies behind docs/findings.md, and save their result tables in data/findings.

python -m experiments.findings.run [STUDY ...] [--runs FOLDER]

A study that is finished in that folder is only summarized again.
"""

import argparse
import shutil
import tomllib
from pathlib import Path

import pandas as pd

import interp
from experiments.findings import derived

ROOT = Path(__file__).parents[2]
_GRAPH = "rates dependency_scores fetch_heads"
_MODELS = f"{_GRAPH} fetch_curve graph_necessity warning_scores losses step_errors"
_MECHANISM = f"{_GRAPH} fetch_curve graph_necessity graph_agreement pointing_effects value_origins"
TABLES = {
    "models_arithmetic": f"{_MODELS} dependency_graph",
    "models_variables": _MODELS,
    "lengths": "rates losses step_errors",
    "thinking": "rates",
    "balanced": f"{_MECHANISM} findings",
    "variables": f"{_MECHANISM} findings probe_scores",
    "stops": "rates warning_scores stop_hazard probe_scores",
    "olmo": f"{_GRAPH} graph_necessity",
}


def model_runs(study: str, folder: Path) -> dict[str, interp.Run]:
    """The study's run of each model, by the model's short name."""
    file, out = ROOT / f"experiments/studies/{study}.toml", folder / study
    models = tomllib.loads(file.read_text()).get("model")
    several = isinstance(models, list)
    paths = [out / Path(model).name for model in models] if several else [out]
    if not all((path / "summary.json").exists() for path in paths):
        (interp.sweep if several else interp.run)(file, out=out)
    return {Path(run.info["model"]["name"]).name: run for run in map(interp.Run, paths)}


def table(run: interp.Run, name: str) -> pd.DataFrame:
    if name in derived.TABLES:
        return derived.TABLES[name](run)
    if name == "rates":
        return run.table(name).query("by in ('all', 'num_steps', 'look_back')")
    return run.table(name) if name in run.tables else run.figure_data(name)


def publish(study: str, runs: dict[str, interp.Run]) -> None:
    folder = ROOT / "data/findings" / study
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name in TABLES[study].split():
        rows = pd.concat({model: table(run, name) for model, run in runs.items()}, names=["model"])
        rows.reset_index("model").to_csv(folder / f"{name}.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(TABLES))
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(TABLES):
        parser.error(f"There is no study {min(unknown)}. Choose from {', '.join(TABLES)}.")
    for study in arguments.studies or TABLES:
        publish(study, model_runs(study, arguments.runs))
