"""The functions of the Python API that start work. Options are those of the command line."""

from pathlib import Path
from typing import Any

from rich.console import Console

from interp.errors import InterpError
from interp.runs.launch import Checked, check_study, default_folder, run_models
from interp.runs.problems import typed_problem
from interp.runs.results import Comparison, Run
from interp.runs.runner import run_plan
from interp.runs.study import load_study
from interp.text.values import Number


def run(
    study: str | Path | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Run a study on one model, or go on with it, and return its results.

    `study` is a TOML file, which `options` override. `model` and `tokenizer` can also be
    transformers objects, and `task` a `Task`.
    """
    checked = check_study(load_study(study, options))
    if len(checked) > 1:
        raise InterpError(f"The study names {len(checked)} models. Use interp.sweep for several.")
    return _run_one(checked[0], out, progress)


def sweep(
    study: str | Path | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """As `run`, where `model` is a list, or a training folder that holds `checkpoint-*`."""
    checked = check_study(load_study(study, options))
    folder = Path(out or default_folder(checked))
    comparison = Comparison(run_models(checked, folder, Console(stderr=True, quiet=not progress)))
    comparison.report(folder / "report.html")
    return comparison


def trace(
    procedure: str | None = None,
    x: Number | None = None,
    y: Number | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """As `run`, for one procedure, such as `"S3 = S1 + S2; S4 = S3 * S2"` with `x` and `y`.

    With a `family`, `procedure` is the question. With no `procedure`, the seed draws one.
    """
    study = load_study(None, options)
    checked = check_study(study, [typed_problem(study, procedure, x, y)])
    if len(checked) > 1:
        raise InterpError("A trace is of one model.")
    return _run_one(checked[0], out, progress)


def _run_one(checked: Checked, out: str | Path | None, progress: bool) -> Run:
    folder = Path(out or default_folder([checked]))
    run_plan(*checked, folder, Console(stderr=True, quiet=not progress))
    return Run(folder)
