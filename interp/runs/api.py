"""The functions of the Python API that start work. Options are those of the command line."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.settings import current_code
from interp.reading.values import Number
from interp.runs.launch import Checked, check_study, default_folder, run_models
from interp.runs.pooling import write_pooled
from interp.runs.problems import study_problems, typed_problem
from interp.runs.results import Comparison, Run, listed_runs
from interp.runs.runner import run_plan
from interp.runs.study import Study, load_study, panel

_CHOOSING = [name for name in Study.model_fields if panel(name) == "Problems" and name != "seed"]
_ASKING = ("seed", "trace", "examples", "example_steps", "example_range", "format", "template")


@current_code()
def problems(family: Any = None, **options: Any) -> list[Problem]:
    """The problems that `run` would take with these options, each with its prompt and its truth.

    `family` is a built-in name, `file.py:Name` or a `Family`. `steps` and `look_back` are one
    value or a list, and `n` problems are drawn for each combination. A family's own settings can
    be given by name. `data` or `task` reads problems in place of drawing them.

    >>> first, second = problems("arithmetic", steps=3, look_back=2, n=2, seed=0)
    >>> first.id, [step.name for step in first.steps], first.steps[0].reads
    ('balanced/steps3/look_back2/0', ['S3', 'S4', 'S5'], ('S1', 'S2'))
    """
    named = {name: options.pop(name) for name in list(options) if name not in Study.model_fields}
    if other := [name for name in options if name not in (*_CHOOSING, *_ASKING)]:
        raise InterpError(f"`{other[0]}` is an option of a run, and does not change its problems.")
    settings = {"settings": {**options.get("settings", {}), **named}} if named else {}
    return study_problems(load_study(None, {**options, "family": family, **settings}))


@current_code()
def run(
    study: str | Path | None = None,
    *,
    problems: Iterable[Problem] | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Run a study on one model, and return its results.

    `study` is a TOML file, which `options` override. They are named as on the command line. `model`
    can also be a transformers model or one from `load`, `task` a `Task`, and each of `analyses` a
    function or an `Analysis` of your own. `problems` replaces the options that choose problems.

    If `out` holds an unfinished run of the study, or a smaller one, only the rest is computed.

        run = interp.run(steps=[3, 5], n=8, analyses=["necessity", mine], out="runs/first")
        run.table("steps").groupby("live")["edit_changed"].mean()
    """
    checked = _checked(study, problems, options)
    if len(checked) > 1:
        raise InterpError(f"The study names {len(checked)} models. Use interp.sweep for several.")
    return _run_one(checked[0], out, progress)


@current_code()
def sweep(
    study: str | Path | None = None,
    *,
    problems: Iterable[Problem] | None = None,
    out: str | Path | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """As `run`, where `model` is a list, or a training folder that holds `checkpoint-*`."""
    checked = _checked(study, problems, options)
    folder = Path(out or default_folder(checked))
    comparison = Comparison(run_models(checked, folder, Console(stderr=True, quiet=not progress)))
    comparison.report(folder / "report.html")
    return comparison


@current_code()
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


def pool(runs: Iterable[Run | str | Path], out: str | Path) -> Run:
    """Join finished runs that differ only in seed into a new run in `out`. Needs no model.

    Each `problem_id` gets its seed in front, and every result is estimated on all the problems.
    """
    write_pooled([run.path for run in listed_runs(runs)], Path(out))
    return Run(out)


def _checked(
    path: str | Path | None, given: Iterable[Problem] | None, options: dict[str, Any]
) -> list[Checked]:
    if given is None:
        return check_study(load_study(path, options))
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not listed or not all(isinstance(problem, Problem) for problem in listed):
        raise InterpError(f"`problems` takes a list of interp.Problem, not {listed!r:.60}.")
    if choosing := [name for name in options if name in _CHOOSING and name != "given_responses"]:
        raise InterpError(f"`{choosing[0]}` chooses problems, so it cannot go with `problems`.")
    # A problem's own response is always the one that is studied.
    study = load_study(path, {k: v for k, v in options.items() if k != "given_responses"})
    return check_study(study.model_copy(update={"steps": (), "look_back": (), "n": None}), listed)


def _run_one(checked: Checked, out: str | Path | None, progress: bool) -> Run:
    folder = Path(out or default_folder([checked]))
    run_plan(*checked, folder, Console(stderr=True, quiet=not progress))
    return Run(folder)
