"""The execution cycle: a trace's choices, each stage's heads, their tests, and first errors."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import interp
from interp.analyses.circuits.cycle import causes, trials
from interp.analyses.circuits.nodes import prompt_nodes
from interp.analyses.decisions import absent_stages, decisions
from interp.analyses.framework.work import Settings
from interp.model.known import find_model
from interp.report.explorer import explorer_sample
from tests import tiny
from tests.report.runs import cycled

CONFIG = Path(find_model("faithful"), "config.json")
PLANTED = {
    job: tuple(head) for job, head in json.loads(CONFIG.read_bytes())["planted_heads"].items()
}
ROBOTS = f"{Path(__file__).parents[2]}/experiments/examples/robots.py:Robots"
SUMS = "Step 1: S3 = S1 + S2\nStep 2: S4 = S3 - S1\nStep 3: S5 = S4 + S3\nx = 20, y = 31"
COPIES = "a = 17\nc = 42\nb = a\nd = b\nWhat is d?"
#: The second fetch follows from the first, and the instruction of the last step is wrong.
MISCOPIED = "a = 17\nc = 42\nb = a = 42\nd = c = 42\n<answer>42</answer>"


@pytest.fixture(scope="module")
def model():
    return interp.load("faithful", device="cpu", dtype="float32")


@pytest.fixture(scope="module")
def reader():
    return interp.Model(tiny.tiny_engine())


def parsed(family, question, **options):
    (sample,) = interp.problems(family, steps=2, n=1, examples=0, **options)
    return replace(sample.family.parse(question), prompter=sample.prompter)


def table(output, name):
    return pd.DataFrame([row for kind, rows in output if kind == name for row in rows])


def wrong(trace):
    return [(d.stage, d.step, d.written, d.due) for d in decisions(trace) if d.right is False]


@pytest.mark.parametrize("family", ["arithmetic", "variables", "boxes", "program", ROBOTS])
def test_a_true_solution_is_right_at_every_stage_and_reads_what_it_writes(reader, family):
    for problem in interp.problems(family, steps=6, n=3, examples=1):
        trace = reader.trace(problem, problem.solution())
        assert list(absent_stages(trace)) == ["result"] * (family == "variables")
        made = decisions(trace)
        assert all(d.right and d.written == d.due for d in made)
        assert [d.step for d in made if d.stage == "stop"] == list(range(len(problem.steps) + 1))
        for d in (d for d in made if d.stage in ("instruction", "fetch")):
            assert d.written in reader.decode([trace.ids[key] for key in d.keys])
            assert d.written in reader.decode([trace.ids[query + 1] for query in d.queries])


@pytest.mark.parametrize(
    ("first", "second", "errors"),
    [
        (
            "S1 + S2 = 21 + 30 = 51",
            "S3 - S1 = 51 - 20 = 31",
            [("fetch", 1, "21", "20"), ("fetch", 1, "30", "31")],
        ),
        (
            "S2 + S1 = 31 + 20 = 51",
            "S3 + S1 = 51 + 20 = 71",
            [("instruction", 2, "S3 + S1", "S3 - S1")],
        ),
        ("S1 + S2 = 20 + 31 = 50", "S3 - S1 = 50 - 20 = 30", [("result", 1, "50", "51")]),
        ("S2 + S1 = 31 + 21 = 52", "S3 - S1 = 52 - 20 = 32", [("fetch", 1, "21", "20")]),
        ("20 + 31 = 51", "50 - 20 = 30", [("fetch", 2, "50", "51")]),
    ],
)
def test_an_error_has_its_stage_and_is_not_inherited(reader, first, second, errors):
    text = f"Step 1: S3 = {first}\n**Step 2:** S4 = {second}\n<answer>1</answer>"
    trace = reader.trace(parsed("arithmetic", SUMS), text)
    assert wrong(trace) == [*errors, ("stop", 2, "<answer>", "Step")]


def test_a_copy_is_its_own_fetch_and_a_cut_off_text_does_not_stop(reader):
    problem = parsed("variables", COPIES, format="values")
    trace = reader.trace(problem, "a = 18\nc = 42\nb = 42\n", finish_reason="length")
    assert wrong(trace) == [("instruction", 1, "18", "17"), ("fetch", 3, "42", "18")]


def test_what_follows_a_wrong_branch_is_not_held_against_the_true_one(reader):
    problem = parsed("program", "a = 4\nif a > 5:\n    a = a + 3\nprint(a + 1)")
    text = "if a > 5: 4 > 5 is True\na = a + 3 = 4 + 3 = 7\nprint(a + 1): 7 + 1 = 8\n"
    assert wrong(reader.trace(problem, text)) == [("result", 1, "True", "False")]


def test_a_stage_that_a_format_lacks_has_a_reason(reader):
    problem = parsed("arithmetic", SUMS, format="values")
    absent = absent_stages(reader.trace(problem, problem.solution()))
    assert set(absent) == {"instruction", "fetch"} and "instruction" in absent["instruction"]


def test_pointing_acts_through_the_heads_that_it_is_given(model, monkeypatch):
    def pointed(head):
        rankings = {"fetch": [head, (0, 0)]}
        rows = table(trials.point(model, [trace], Settings(), rankings), "pointed_fetches")
        return rows.query("condition == 'top_heads'")[["right_before", "right_after"]].values

    trace = model.trace(parsed("variables", COPIES), MISCOPIED)
    assert pointed(PLANTED["fetch"]).tolist() == [[False, True], [True, True]]

    # The model would write 17 by itself, so only pointing it elsewhere shows the hook.
    first, second = (made for made in decisions(trace) if made.stage == "fetch")
    decoy = replace(first, keys=second.keys)
    monkeypatch.setattr(trials, "decisions", lambda trace: [decoy])
    assert pointed((2, 0))[0, 1] and not pointed(PLANTED["fetch"])[0, 1]


def test_a_wrong_choice_is_explained_by_what_the_heads_read(model):
    # Here the heads read what is due, since the errors are not the model's own.
    trace = model.trace(parsed("variables", COPIES), MISCOPIED)
    heads = {stage: [PLANTED[stage]] for stage in trials.CHOICES}
    rows = table(causes.measure(model, [trace], Settings(), heads), "decisions")
    assert rows.cause.dropna().tolist() == ["the due value", "the step's own line"]
    for made, row in zip(decisions(trace), rows.itertuples(), strict=True):
        if made.stage in heads:
            places = (interp.at(positions=group) for group in (made.queries, made.keys))
            plain = model.attention(trace, *places)[PLANTED[made.stage]]
            assert row.attention == pytest.approx(plain.item(), abs=1e-5)

    # The head that copies instructions looks elsewhere at a fetch.
    swapped = {"fetch": heads["instruction"]}
    rows = table(causes.measure(model, [trace], Settings(), swapped), "decisions")
    assert "the due value" not in set(rows.cause)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("S3", "an operand's name"),
        ("20 =", "another value"),
        ("51 -", "a copy of the due value"),
        ("Step 2", "an earlier step"),
    ],
)
def test_the_cause_is_the_part_of_the_text_that_gets_most_attention(reader, text, cause):
    steps = "Step 1: S3 = S1 + S2 = 20 + 31 = 51\nStep 2: S4 = S3 - S1 = 51 - 20 = 31\n"
    trace = reader.trace(parsed("arithmetic", SUMS), f"{steps}Step 3: S5 = S4 + S3 = 31 + 3 = 34")
    (made,) = (d for d in decisions(trace) if d.right is False)
    pattern = np.zeros((len(made.queries), len(trace.ids)))
    pattern[:, trace.tokens.before(trace.text.rindex(text) + 1) + 1] = 1
    parts = causes._parts(trace, made, prompt_nodes(trace))
    row = causes._looks(trace, made, parts, causes._masses(parts, pattern))
    assert (row["cause"], row["cause_attention"], row["attention"]) == (cause, 1, 0)


@pytest.fixture(scope="module")
def run():
    return cycled()


@pytest.mark.slow
class TestQuitter:
    def test_the_planted_heads_are_found_and_confirmed(self, run):
        config = json.loads(Path(find_model("quitter"), "config.json").read_bytes())
        planted, heads = config["planted_heads"], run.read("cycle_heads").set_index("stage")
        findings = run.read("findings").set_index("measure")
        for stage in trials.CHOICES:
            assert heads.loc[stage, ["layer", "head"]].iloc[0].tolist() == planted[stage]
            assert findings.estimate[f"{stage}_heads"] < 0.8 < findings.baseline[f"{stage}_heads"]
        assert findings.verdict["instruction_heads"] == "yes"
        # This head tells the fetch which name it wants, and never looks at a value.
        layer, head = planted["operand"]
        assert f"misses an essential head: {layer}.{head}" in findings.text["fetch_heads"]
        assert not run.read("pointing_effects").query("outcome == 'broken'").estimate.any()

    def test_every_early_stop_is_a_first_error_and_is_marked_in_the_text(self, run):
        errors = run.read("first_errors").set_index("problem_id")
        stopped = run.read("problems").query("execution == 'under'").set_index("problem_id")
        assert len(errors) and set(errors.stage) == {"stop"}
        assert errors.step.to_dict() == stopped.steps_executed.to_dict()
        shown = {p["problem_id"]: p for p in explorer_sample(run).problems}
        name = errors.index[0]
        panel = shown[name]["panels"][causes.PANEL.title][str(errors.step[name] + 1)]
        texts, _, orders = panel["columns"]
        texts = [texts["texts"][n] for n in texts["places"]] if isinstance(texts, dict) else texts
        marked = [text for text, order in zip(texts, orders, strict=True) if order is not None]
        assert "<answer>" in marked and any(text.strip().startswith("q =") for text in marked)
