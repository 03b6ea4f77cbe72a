"""Simulated runs as a report gets them: with their derived tables."""

from functools import cache

from interp.report.page import render_report
from interp.stats.summary import derive, summarize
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
