"""Simulated runs as a report gets them: with their derived tables."""

import json
from functools import cache
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd

from interp.analyses.circuits.cycle import stops
from interp.analyses.circuits.guidance.measure import ERRORS
from interp.analyses.signals.lens.summary import formation_table
from interp.analyses.summary import analyze, derive
from interp.report.page import render_report
from interp.runs.score import score_file, scored_tables
from interp.stats.tables import Tables
from tests.analyses.planted import derived, planted
from tests.runs.small import small_run, without_page
from tests.stats.simulated import simulated_run

PROCEDURE = """function(x, y):
Let S1 = x
Let S2 = y
Step 1: S3 = S1 + S2
Step 2: S4 = S3 + S2
Step 3: S5 = S3 + S2
Step 4: S6 = S5 + S4
Final Step: Return S6"""
START = "Step 1: S3 = S1 + S2 = 4 + 7 = 11\nStep 2: S4 = S3 + S2 = 11 + 7 = 18\n"
RIGHT = START + "Step 3: S5 = S3 + S2 = 11 + 7 = 18\nStep 4: S6 = S5 + S4 = 18 + 18 = 36\n"
SLIP = START + "Step 3: S5 = S3 + S2 = 18 + 7 = 25\nStep 4: S6 = S5 + S4 = 25 + 18 = 43\n"
#: More responses to it. The first fetches two wrong operands, whose sum is right by chance.
ODD = {
    "chance": RIGHT.replace("11 + 7 = 18", "12 + 6 = 18", 1).replace("18 + 18 = 36", "18 + 4 = 22"),
    "both": RIGHT.replace("11 + 7 = 18", "4 + 7 = 12", 1),
    "copied": RIGHT.replace("S3 + S2 = 11 + 7 = 18", "S1 + S2 = 4 + 7 = 11", 1),
    "skipped": RIGHT.replace("Step 2: S4 = S3 + S2 = 11 + 7 = 18\n", ""),
}


def scored(folder, **more):
    """Responses to one procedure: right, with a wrong fetch at step 3, too short and too long."""
    responses = {
        "right": f"{RIGHT}<answer>36</answer>",
        "slip": f"{SLIP}<answer>43</answer>",
        "under": f"{START}<answer>18</answer>",
        "over": f"Well.\n{RIGHT}Step 5: S7 = S6 + S2 = 36 + 7 = 43\nDone!\n<answer>43</answer>",
    } | more
    rows = (
        {"id": name, "algorithm": PROCEDURE, "x": 4, "y": 7, "response": text}
        for name, text in responses.items()
    )
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    score_file(folder / "in.jsonl", folder / "scored.jsonl")
    tables = scored_tables(folder / "scored.jsonl")
    return tables.including(derive(tables))


def finished(frames, info):
    tables = {"necessity": "interventions", "lens": "lens", "attention": "answer_attention"}
    asked = [analysis for analysis, table in tables.items() if table in frames]
    info = info | {"study": {"analyses": asked} | info.get("study", {})}
    return Tables(frames | derive(Tables(frames, info)), info)


def simulated(*args, model=(), **options):
    frames, info = simulated_run(*args, **options)
    return finished(frames, info | {"model": info["model"] | dict(model)})


@cache
def standard():
    """Values form at layer 4 of 6, head 1.1 reads operands, and attention drops by 40%."""
    return simulated(36, formation_layer=4, cut_off=2, failed=1)


@cache
def mechanism():
    """The planted signals with their held-out results, and a second lens on the test problems."""
    lens, tested = planted().read("lens"), planted().read("problems", split=["test"])
    tuned = lens[lens["problem_id"].isin(tested["problem_id"])].assign(lens="tuned")
    tables = planted(changed={"lens": lambda rows: pd.concat([rows, tuned], ignore_index=True)})
    return tables.including(derived() | {"formation": formation_table(tables)})


@cache
def attributed():
    """A real run of the model that reads its own trace. Each limit leaves some problems out."""
    limits = {
        "prefills": 10,
        "graded": 4,
        "edge_knockout": 10,
        "barring": 5,
        "pointing": 5,
        "logit_attribution": 3,
        "knockout": 5,
        "patching": 5,
    }
    options = {"steps": 4, "n": 12, "look_back": 3, "prefills": "edit", "limits": limits}
    with TemporaryDirectory() as out, without_page():
        analyses = "necessity,graded,attribution,knockout,graph,patching,prediction"
        run = small_run(out, analyses=analyses, **options)
        return Tables({name: run.table(name) for name in run.tables}, run.info)


@cache
def cycled():
    """A real run of the model that stops early, with its execution cycle."""
    limits = {"stage_ranking": 3, "barring": 6, "pointing": 1}
    limits |= {work.name: 0 for work in stops.WORKS} | {"as_asked_ranking": 3, "as_asked_stops": 5}
    options = {"model": "quitter", "steps": 6, "n": 14, "tested_steps": 3, "limits": limits}
    with TemporaryDirectory() as out, without_page():
        run = small_run(out, analyses="cycle", **options)
        return Tables({name: run.table(name) for name in run.tables}, run.info)


@cache
def repaired():
    """The same run with reruns of ten problems, of which guidance gets the first seven right."""
    ids = cycled().read("problems")["problem_id"][:10]
    parts = [
        pd.DataFrame({"problem_id": ids, "condition": name, "correct": ids.index < right})
        for name, right in {"unguided": 0, "guided": 7}.items()
    ]
    runs = pd.concat(parts, ignore_index=True).assign(**dict.fromkeys(["under", *ERRORS], False))
    reruns = parts[1].assign(response="<i>guided</i> " + ids)
    return cycled().including({"repair_runs": runs, "reruns": reruns})


@cache
def summarize(tables):
    """A run that has its derived tables does not get them a second time."""
    if "rates" not in tables:
        return analyze(tables)[1]
    with patch("interp.analyses.summary.derive", return_value={}):
        return analyze(tables)[1]


def report(tables):
    return render_report(tables, summarize(tables))


def without(frames, **columns):
    """The tables with some columns all missing, and still of their declared types."""
    blanked = {name: frames[name].copy() for name in columns}
    for name, frame in blanked.items():
        for column in columns[name].split():
            frame[column] = frame[column].mask(frame.index >= 0)
    return frames | blanked


@cache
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
