"""Simulated runs as a report gets them: with their derived tables."""

from functools import cache

from interp.analyses.results import derive, summarize
from interp.report.page import render_report
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run


def finished(frames, info):
    return Tables(frames | derive(Tables(frames, info)), info)


def simulated(*args, model=(), **options):
    frames, info = simulated_run(*args, **options)
    return finished(frames, info | {"model": info["model"] | dict(model)})


@cache
def standard():
    """Values form at layer 4 of 6, head 1.1 reads operands, and attention drops by 40%."""
    return simulated(36, formation_layer=4, cut_off=2, failed=1)


def report(tables):
    return render_report(tables, summarize(tables))


def without(frames, **columns):
    """The tables with some columns all missing, and still of their declared types."""
    blanked = {name: frames[name].copy() for name in columns}
    for name, frame in blanked.items():
        for column in columns[name].split():
            frame[column] = frame[column].mask(frame.index >= 0)
    return frames | blanked


def free_form():
    """A served model on questions: no procedure, no graph, no graded score and no signal."""
    frames, _ = simulated_run(4)
    frames = without(
        {name: frames[name] for name in ("problems", "steps", "interventions")},
        problems="""algorithm x y num_steps look_back operation range number_type finite execution
            under_cause paper_count paper_execution first_error first_error_step""",
        steps="live operands expected correct consistent error_kind delete_score edit_score",
        interventions="logprob_change predicted predicted_change follows_executor",
    )
    frames["problems"]["question"] = "How many?"
    return finished(frames, {"model": {"name": "served"}})
