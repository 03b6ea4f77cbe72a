"""Simulated runs with the mechanism tables added. With `signal` 0 those hold only noise."""

from functools import cache

import numpy as np
import pandas as pd

from interp.analyses import registry
from interp.families.arithmetic.procedure import parse_procedure
from interp.stats.tables import Tables, _frame
from tests.scripted import to_table
from tests.stats.simulated import simulated_run

PLANTED = ("probes", "warning")
WIDTH, HEADS, ATTENTION_LAYERS = 32, 3, [0, 2]
SIGNAL_LAYER, LAYERS = 2, (-1, 2)
# The dimensions of SIGNAL_LAYER that hold each thing. Dimension POSITION holds the step everywhere.
VALUE, WRONG, REMAINING, POSITION = slice(0, 20), 20, 21, 23


@cache
def _core(problems, **knobs):
    options = {"lengths": (4, 7, 9), "under_rate": 0.4, "error_rate": 0.1} | knobs
    return simulated_run(problems, layers=1, heads=1, **options)


@cache
def _planted(signal, problems, **knobs):
    frames, info = _core(problems, **knobs)
    model = info["model"] | {"layers": 3, "heads": HEADS, "attention_layers": ATTENTION_LAYERS}
    rng, rows = np.random.default_rng(1), {}
    steps = dict(list(frames["steps"].dropna(subset="written").groupby("problem_id")))
    for problem in frames["problems"].itertuples():
        if problem.problem_id in steps:
            written = list(steps[problem.problem_id].itertuples())
            for measure in (_activations, _monitored):
                for table, row in measure(problem, written, signal, rng):
                    rows.setdefault(table, []).append({"problem_id": problem.problem_id, **row})
    added = {name: _frame(to_table(name, table)) for name, table in rows.items()}
    return frames | added, info | {"model": model}


def planted(signal=1, problems=144, *, without=(), changed=None, **knobs):
    """`changed` maps a table's name to a function that returns an altered copy of it."""
    frames, info = _planted(signal, problems, **knobs)
    frames = frames | {name: change(frames[name]) for name, change in (changed or {}).items()}
    return Tables({name: frame for name, frame in frames.items() if name not in without}, info)


def results_of(tables, names=PLANTED):
    parts = (registry.load(name).summarize(tables) for name in names)
    return {name: table for part in parts for name, table in part.items()}


def claims_of(results, names=PLANTED):
    """By name, what the analyses claim from their derived tables."""
    tables = Tables(results, {})
    return {claim.name: claim for name in names for claim in registry.load(name).claims(tables)}


def derived(signal=1):
    return _derived(signal)


@cache
def _derived(signal):
    return results_of(planted(signal))


def only(frame, **where):
    """The one row with these values."""
    (row,) = frame.merge(pd.DataFrame([where])).itertuples()
    return row


def _activations(problem, written, signal, rng):
    def vectors(prompt, role, step, code):
        for model, layer in (("trained", -1), ("trained", SIGNAL_LAYER), ("random", SIGNAL_LAYER)):
            vector = rng.normal(size=WIDTH)
            vector += signal * code * (model == "trained" and layer == SIGNAL_LAYER)
            vector[POSITION] += 5 * (step or 0)
            where = {"step": step, "model": model, "prompt": prompt, "role": role, "layer": layer}
            yield "activations", {**where, "vector": vector.astype(np.float16)}

    def digits(value):
        code = np.zeros(WIDTH)
        code["-0123456789".index(str(value)[0])] = 10
        return code

    for t in range(len(written) + 1):
        code = np.zeros(WIDTH)
        code[REMAINING] = 10 * (problem.num_steps - t)
        yield from vectors("trace", "boundary", t, code)
        entropy = rng.random() if t else None
        yield "confidence", {"step": t, "value_entropy": entropy}
    for step in written:
        code = digits(int(step.written))
        code[WRONG] = 5 * (not step.correct)
        yield from vectors("trace", "value", step.step, code)
    values = parse_procedure(problem.algorithm).execute(int(problem.x), int(problem.y))
    yield from vectors("answer_only", "answer", None, digits(values[3]))


def _monitored(problem, written, signal, rng):
    """Attention is low before a wrong fetch. Stops come late, and the forecast knows the step."""
    for step in written:
        attention = rng.normal(0.6, 0.1) - 0.4 * signal * (not step.correct)
        row = {"stage": "fetch", "step": step.step, "wrong": not step.correct, "distance": 9}
        yield (
            "decision_tokens",
            row | {"mass": 0.5, "share": attention, "confidence": -rng.random()},
        )
    stops = problem.execution == "under"
    for t in range(len(written) - 1 if stops else problem.num_steps - 2):
        yield "decisions", {"stage": "stop", "step": t, "confidence": -rng.random()}
        if problem.split == "test" and (not stops or t == len(written) - 2):
            score = t + 0.1 * rng.normal() + 0.5 * signal * stops
            yield "stop_forecasts", {"step": t, "label": stops, "score": score}
