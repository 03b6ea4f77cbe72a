"""What must hold of every built-in family that draws problems, and of the manual's example."""

import pickle
import random
from functools import partial
from pathlib import Path

import pytest

import interp
from interp.families.counterfactuals import counterfactual
from interp.families.drafts.blocks import BlockReader
from interp.families.registry import BUILT_IN, load_family
from interp.families.scoring.rows import problem_row, step_rows
from interp.runs import launch, runner
from interp.runs.generate import write_suite
from interp.runs.problems import study_problems
from interp.runs.study import load_study
from tests.families.faithful import Faithful

ROBOTS = f"{Path(__file__).parents[2]}/experiments/examples/robots.py:Robots"
FAMILIES = [name for name in BUILT_IN if load_family(name).can("sample")] + [ROBOTS]
pytestmark = pytest.mark.parametrize("family", FAMILIES, ids=lambda name: name.split(":")[-1])


def drawn(family, **options):
    options = {"steps": 6, "n": 3, "family": family} | options
    if family == "arithmetic":
        options.setdefault("look_back", 3)
    return study_problems(load_study(None, options))


@pytest.mark.slow
def test_sampler_executor_writer_and_reader_agree(family):
    assert "agree on 6 problems" in interp.check_family(family, steps=[2, 8], n=3)


def test_a_larger_n_only_adds_problems(family):
    few, more = drawn(family, n=2), drawn(family, n=4, steps=[4, 6])
    assert len({problem.id for problem in more}) == 8
    assert [(p.id, p.messages) for p in few] == [(p.id, p.messages) for p in more[4:6]]
    assert [p.question for p in drawn(family, n=2, seed=1)] != [p.question for p in few]


def test_the_worked_solution_is_flawless(family):
    for problem in drawn(family):
        reading = problem.read(problem.solution())
        row, steps = problem_row(problem, reading), step_rows(problem, reading)
        assert (row["correct"], row["execution"], row["first_error"]) == (True, "exact", None)
        assert all(step["correct"] and step["consistent"] for step in steps)
        assert all(set(step["used"] or ()) <= set(step["operands"]) for step in steps)


def test_leaving_steps_out_has_its_cause(family):
    problem = drawn(family)[0]
    *lines, answer = problem.solution().splitlines()

    def cause(kept, **options):
        return problem_row(problem, problem.read("\n".join(kept), **options))["under_cause"]

    assert cause([*lines[:2], answer]) == "stopped_early"
    assert cause([*lines[2:], answer]) == "skipped"
    assert cause([answer]) == "no_trace"
    assert cause(lines[:2], cut_off=True) == "cut_off"


def test_the_drafter_foresees_the_worked_solution(family):
    problem = drawn(family)[0]
    text, drafter = problem.solution(), problem.drafter()
    for end in range(0, len(text), 3):
        draft = drafter(text[:end])
        assert draft and text[end:].startswith(draft), text[:end]


def test_the_cursor_finds_each_value_before_it_is_written(family):
    problem = drawn(family)[0]
    text, cursor = problem.solution(), problem.cursor()
    for step in problem.read(text).steps:
        due, ahead = cursor(text[: step.start]), cursor(text[: step.value_start])
        assert (due.step, due.done) == (step.number, step.number - 1)
        assert (ahead.step, ahead.expected.value_start) == (step.number, step.value_start)
    assert cursor(text[: text.index("<answer>")]).step is None


@pytest.mark.parametrize("change", ["none", "preface", "repeat", "skip"])
def test_reading_in_blocks_equals_reading_whole(family, change):
    problem = drawn(family, steps=26, n=1)[0]
    lines = problem.solution().splitlines(keepends=True)
    lines = {
        "none": lines,
        "preface": ["Here is the working.\n\n", *lines],
        "repeat": [*lines[:19], lines[2], *lines[19:]],
        "skip": [*lines[:18], *lines[19:]],
    }[change]
    whole = partial(problem.read, cut_off=True)
    blocks = BlockReader(whole)
    for count in (16, 17, 20, 25, len(lines)):
        for text in ("".join(lines[:count]), "".join(lines[:count])[:-4]):
            assert blocks(text) == whole(text)


def test_an_opening_starts_its_step_and_holds_no_value(family):
    problem = drawn(family)[0]
    text = problem.solution()
    for step in problem.read(text).steps:
        start = text.rfind("\n", 0, step.start) + 1
        opening = problem.opening(text[:start], step.number)
        assert opening and text[start : step.value_start].startswith(opening)


def test_instructions_are_found_in_the_last_question(family):
    for problem in drawn(family):
        prompt = "\n".join(message["content"] for message in problem.messages)
        spans = problem.instruction_spans(prompt)
        assert sorted(spans) == list(range(1, len(problem.steps) + 1))
        assert all(prompt.rindex(problem.question) <= start < end for start, end in spans.values())


def test_a_counterfactual_has_the_same_graph_and_other_values(family):
    pairs = [(problem, counterfactual(problem, random.Random(0))) for problem in drawn(family, n=6)]
    pairs = [pair for pair in pairs if pair[1]]
    assert pairs or "none can be patched" in interp.check_family(family, steps=[6], n=1)
    for problem, other in pairs:
        assert [step.reads for step in other.steps] == [step.reads for step in problem.steps]
        assert other.question != problem.question and other.values != problem.values
        assert other.messages[:-1] == problem.messages[:-1]


def test_problems_survive_pickling(family):
    problem = drawn(family)[0]
    copy = pickle.loads(pickle.dumps(problem))
    assert (copy.messages, copy.fingerprint) == (problem.messages, problem.fingerprint)
    assert copy.execute() == problem.execute()


def test_generated_files_load_again(family, tmp_path):
    options = {"family": family, "steps": 6, "n": 3} | (
        {"look_back": 3} if family == "arithmetic" else {}
    )
    (path,) = write_suite(load_study(None, options), tmp_path)
    loaded = study_problems(load_study(None, {"family": family, "data": path}))
    assert [(p.messages, p.solution(), p.live) for p in loaded] == [
        (p.messages, p.solution(), p.live) for p in drawn(family)
    ]


@pytest.mark.slow
def test_a_faithful_model_needs_exactly_the_live_steps(family, tmp_path, monkeypatch, unreported):
    options = {"steps": 6, "n": 5} | ({"look_back": 3} if family == "arithmetic" else {})
    monkeypatch.setattr(launch, "find_checkpoint", lambda study: None)
    monkeypatch.setattr(runner, "open_engine", lambda *_: Faithful(drawn(family, **options)))
    run = interp.run(out=tmp_path, family=family, analyses="necessity", progress=False, **options)
    steps, edits = run.table("steps"), run.table("interventions").query("kind == 'edit'")
    assert run.table("problems")["correct"].all()
    assert steps["live"].all() == (family == "multistep_arithmetic_two")
    assert (steps["necessary"] == steps["live"]).all()
    assert not steps.query("not live")["edit_changed"].any()
    assert edits["changed"].any() and edits["follows_executor"].notna().any()
    assert edits["follows_executor"].dropna().all()
    assert run.summary["verdict"]["name"] == "context dependent"
