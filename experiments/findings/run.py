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

ROOT = Path(__file__).parents[2]
_CYCLE = "findings cycle_heads repair_effects"
_STOPS = "stop_hazard stop_causes stop_tests"
TABLES = {
    "cycle": f"{_CYCLE} {_STOPS} first_errors warning_scores dependency_scores",
    "default": "findings repair_effects stage_formation",
    "cycle_variables": f"{_CYCLE} {_STOPS} first_errors dependency_scores",
    "provoked": _CYCLE,
    **dict.fromkeys(("cycle_boxes", "cycle_program"), f"{_CYCLE} first_errors"),
    "heads_large": "cycle_heads",
    "heads_olmo": "cycle_heads",
    **dict.fromkeys(
        ("models_arithmetic", "models_variables", "balanced", "variables", "olmo"),
        "graph_necessity",
    ),
}
_BEST_HEADS = 40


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
    if name == "cycle_heads":
        return run.table(name).query("rank <= @_BEST_HEADS")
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
