"""The functions of the Python API that start work. Options are those of the command line."""

from pathlib import Path
from typing import Any

from rich.console import Console

from interp.errors import InterpError
from interp.families.arithmetic.procedure import parse_typed_procedure
from interp.families.problem import Call, procedure_problem
from interp.runs.launch import Checked, check_study, default_folder, run_models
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
    procedure: str,
    x: Number,
    y: Number,
    *,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """As `run`, for one procedure, such as `"S3 = S1 + S2; S4 = S3 * S2"`."""
    if not all(type(value) in (int, float) for value in (x, y)):
        raise InterpError(f"x and y must be numbers, not {x!r} and {y!r}.")
    problem = procedure_problem("typed", Call(parse_typed_procedure(procedure), x, y))
    checked = check_study(load_study(None, options), [problem])
    if len(checked) > 1:
        raise InterpError("A trace is of one model.")
    return _run_one(checked[0], out, progress)


def _run_one(checked: Checked, out: str | Path | None, progress: bool) -> Run:
    folder = Path(out or default_folder([checked]))
    run_plan(*checked, folder, Console(stderr=True, quiet=not progress))
    return Run(folder)
