"""The command line. Each command imports what it needs, so that `--help` is quick."""

import gc
import inspect
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from interp.errors import InterpError, InterpWarning
from interp.reading.values import from_text
from interp.runs.study import Study, is_list, load_study, panel

if TYPE_CHECKING:
    from interp.runs.results import Comparison, Run

app = typer.Typer(
    help="Which steps of a procedure does a language model execute, which does it use, and what "
    "inside it shows this?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
Command = Callable[..., None]
Out = Annotated[Path | None, typer.Option(help="The run's folder. Default: a new one in runs/.")]

_REPEATABLE = {
    "model": "--model",
    "columns": "--column",
    "limits": "--limit",
    "settings": "--setting",
    "chat_template_args": "--chat-template-arg",
}
_OF_ONE_PROBLEM = ("family", "settings", "suite", "steps", "look_back", "seed")
_OF_ARITHMETIC = ("operators", "max_value", "operations", "ranges", "number_types")


def _with_options(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command's `**options` these fields of `Study`. The study validates the values."""

    def parameter(name: str) -> inspect.Parameter:
        field = Study.model_fields[name]
        # Each option is gathered as a list, so that a repeat is never dropped in silence.
        kind: Any = bool if field.annotation is bool else list[str]
        shown = ",".join(field.default) if isinstance(field.default, tuple) else field.default
        option = typer.Option(
            *([_REPEATABLE[name]] if name in _REPEATABLE else []),
            help=field.description,
            rich_help_panel=panel(name),
            show_default=str(shown) if shown not in (None, "", {}) and kind is not bool else False,
            metavar="",
        )
        annotation = Annotated[kind | None, option]
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        fixed = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        command.__signature__ = signature.replace(parameters=[*fixed, *map(parameter, names)])  # type: ignore[attr-defined]
        return command

    return decorate


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """The libraries' million objects stay, and searching them for garbage would take seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """A list option that is repeated is one longer list. Any other keeps its last value."""
    given = {name: value for name, value in options.items() if value not in (None, [])}
    for name, values in given.items():
        if is_list(name):
            given[name] = ",".join(values)
        elif isinstance(values, list) and name not in _REPEATABLE:
            given[name] = values[-1]
            if len(set(values)) > 1:
                flag = f"--{name.replace('_', '-')}"
                _say("Note", f"{flag} takes one value, so only the last, {values[-1]}, counts.")
    return given


@app.command()
@_with_options(Study.model_fields)
def run(
    study: Annotated[
        Path | None, typer.Argument(help="A TOML file, or faithful, decorative or quitter.")
    ] = None,
    out: Out = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print what it will need.")
    ] = False,
    **options: Any,
) -> None:
    """Run a study and write its report. The same command goes on after an interruption."""
    loaded = load_study(study, _given(options))
    with _lasting_objects():
        from interp.runs.launch import check_study, default_folder, forecasts, run_models
        from interp.runs.results import Comparison, Run
        from interp.runs.runner import run_plan

        checked = check_study(loaded)
    if dry_run:
        typer.echo("\n".join(forecasts(checked)))
        return
    out = out or default_folder(checked)
    if len(checked) == 1:
        run_plan(*checked[0], out, Console(stderr=True))
        _show(Run(out), out / "report.html")
    else:
        comparison = Comparison(run_models(checked, out, Console(stderr=True)))
        _show(comparison, comparison.report(out / "report.html"))


@app.command()
@_with_options(
    n for n in Study.model_fields if panel(n) not in ("Problems", "Scale") or n in _OF_ONE_PROBLEM
)
def trace(
    procedure: Annotated[
        str | None,
        typer.Argument(
            help="As 'S3 = S1 + S2; S4 = S3 - S2', a question of the family, or - for standard "
            "input. Default: one that the seed draws."
        ),
    ] = None,
    x: Annotated[str | None, typer.Option("--x", help="The value of S1.")] = None,
    y: Annotated[str | None, typer.Option("--y", help="The value of S2.")] = None,
    out: Out = None,
    **options: Any,
) -> None:
    """Run one procedure that you type, and write the trace explorer for it."""
    try:
        inputs = [None if value is None else from_text(value) for value in (x, y)]
    except ValueError:
        raise InterpError(f"x and y must be numbers, not {x!r} and {y!r}.") from None
    from interp.runs import api

    text = sys.stdin.read() if procedure == "-" else procedure
    result = api.trace(text, *inputs, out=out, **_given(options))
    typer.echo(f"Report: {result.path / 'report.html'}")


@app.command()
@_with_options([*_OF_ONE_PROBLEM, "n", *_OF_ARITHMETIC])
def generate(
    out: Annotated[Path, typer.Option(help="The folder to write to.")], **options: Any
) -> None:
    """Write problems as JSON Lines: arithmetic in the published layout, others with their steps."""
    from interp.runs.generate import write_suite

    files = write_suite(load_study(None, _given(options)), out)
    typer.echo(f"Wrote {len(files)} file(s) to {out}")


@app.command()
@_with_options(
    ["task", "family", "settings", "join", "columns", "labels", "tolerance", "relative_tolerance"]
)
def score(
    file: Annotated[Path, typer.Argument(help="A table, JSON or a tool's log, with responses.")],
    out: Annotated[Path, typer.Option(help="The .jsonl file to write.")],
    **options: Any,
) -> None:
    """Read responses that you already have. Needs no model."""
    from interp.runs.problems import study_family
    from interp.runs.score import score_file

    study = load_study(None, _given(options))
    summary = score_file(
        file,
        out,
        columns=study.columns,
        task=study.task,
        labels=study.labels,
        tolerance=study.tolerance,
        relative=study.relative_tolerance,
        join=study.join,
        family=study_family(study),
    )
    typer.echo(str(summary))


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders or scored files.")],
    out: Annotated[
        Path | None,
        typer.Option(help="The .html file to write. With --pool, a folder keeps the tables too."),
    ] = None,
    figures: Annotated[Path | None, typer.Option(help="Also save the figures here.")] = None,
    formats: Annotated[
        list[str] | None, typer.Option(help="Any of png (the default), svg, pdf and csv.")
    ] = None,
    pool: Annotated[
        bool, typer.Option("--pool", help="Join runs that differ only in seed, as one sample.")
    ] = False,
) -> None:
    """Write the report of one run, or compare several. Needs no model."""
    if formats and not figures:
        raise InterpError("--formats needs a folder to save in: add --figures DIR.")
    from interp.runs import api
    from interp.runs.models import runs_in
    from interp.runs.results import Comparison, Run

    # The folder of a sweep stands for the runs in it.
    paths = [inner for path in runs for inner in runs_in(path) or [path]]
    with TemporaryDirectory() as scratch:
        result: Run | Comparison
        if pool and out and out.suffix.lower() not in (".html", ".htm"):
            result, out = api.pool(paths, out), None
        elif pool:
            result, out = api.pool(paths, scratch), out or Path("pooled.html")
        else:
            result = Run(paths[0]) if len(paths) == 1 else Comparison(paths)
        page = result.report(out) if out else result.report()
        if figures:
            kinds = [name.strip().lower() for name in ",".join(formats or ["png"]).split(",")]
            saved = result.export_figures(figures, kinds)
            typer.echo(f"Saved {len(saved)} files to {figures}")
        _show(result, page)


def _show(result: "Run | Comparison", page: Path) -> None:
    from interp.runs.results import print_result

    print_result(result, Console())
    typer.echo(f"Report: {page}")


def _say(kind: str, message: object) -> None:
    # A message can quote a user's file, which must not reach the terminal as escape codes.
    line = "".join(c if c.isprintable() else " " for c in str(message))
    typer.echo(f"{kind}: {line}", err=True)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM unwinds as Ctrl-C does, so that no half-written file stays behind."""
    terminated = False

    def interrupt(*_: object) -> None:
        nonlocal terminated
        terminated = True
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        if terminated:
            sys.exit(128 + signal.SIGTERM)


def main() -> None:
    show_warning, said = warnings.showwarning, set()

    def show(message: Any, category: type[Warning], *details: Any) -> None:
        if not issubclass(category, InterpWarning):
            show_warning(message, category, *details)
        elif str(message) not in said:
            said.add(str(message))
            _say("Note", message)

    try:
        with _sigterm_as_interrupt(), warnings.catch_warnings():
            warnings.simplefilter("always", InterpWarning)
            warnings.showwarning = show  # type: ignore[assignment]
            app(prog_name="interp")
    except SystemExit as stopped:
        if stopped.code in (128 + signal.SIGINT, 128 + signal.SIGTERM):
            typer.echo("Interrupted. The same command goes on from what is stored.", err=True)
        raise
    except (InterpError, OSError) as error:
        _say("Error", error)
        sys.exit(1)
