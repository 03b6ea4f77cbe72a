"""The conclusion, on runs whose habits are known."""

import json
import shutil
from pathlib import Path

import pytest

import interp
from interp.analyses.framework.comparison import conclude_comparison
from interp.analyses.summary import analyze
from interp.stats.tables import Tables
from tests.stats.simulated import simulated_run

pytestmark = pytest.mark.slow

FIRST_RELEASE = Path(__file__).parents[1] / "runs" / "released" / "generated"


def concluded(tables, **options):
    return {row["topic"]: row for row in analyze(tables, **options)[1]["conclusion"]}


def behaving(count=12, problems=(), **knobs):
    """A run with no internal signals, and with some columns of `problems` replaced."""
    frames, _ = simulated_run(count, layers=1, heads=1, **knobs)
    return Tables({"problems": frames["problems"].assign(**dict(problems))}, {})


def test_it_answers_each_question_in_order_with_the_tables_numbers():
    tables = behaving()
    found, right = concluded(tables), tables.read("problems")["correct"]
    assert list(found) == ["task", "execution", "use", "stage", "inside", "limits"]
    assert f"right in {right.sum()} of 12 responses ({right.mean():.0%}" in found["task"]["text"]
    assert found["use"]["answer"] == found["inside"]["answer"] == "Not tested"
    assert "Nothing longer than 8 steps" in found["limits"]["text"]


@pytest.mark.parametrize(
    ("knobs", "task", "execution"),
    [
        ({"under_rate": 0, "error_rate": 0}, "Yes", "Yes"),
        ({"under_rate": 0, "error_rate": 1}, "No", "Yes, but seldom without error"),
        ({"under_rate": 1, "problems": {"correct": False}}, "No", "No"),
        ({"count": 3}, "Too few problems to say", "Too few problems to say"),
    ],
)
def test_the_answers_follow_the_habit(knobs, task, execution):
    found = concluded(behaving(**knobs))
    assert (found["task"]["answer"], found["execution"]["answer"]) == (task, execution)
    assert "caution" not in found


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        (lambda rows: rows["predicted_change"], "Yes"),
        (lambda rows: True, "Not as the procedure does"),
        (lambda rows: False, "No"),
    ],
)
def test_use_is_judged_by_the_edits_that_should_matter(changes, answer):
    frames, info = simulated_run(48, layers=1, heads=1, under_rate=0)
    edits = frames["interventions"].query("kind == 'edit'").assign(changed=changes)
    edits["follows_executor"] = edits["changed"] == edits["predicted_change"]
    kept = {"problems": frames["problems"], "steps": frames["steps"], "interventions": edits}
    assert concluded(Tables(kept, info))["use"]["answer"] == answer


@pytest.mark.parametrize(
    ("knobs", "said"),
    [
        ({"failed": 7}, "7 of 12 responses (58%). The commonest reason: The server answered 500."),
        (
            {"problems": {"finish_reason": "length", "answered": False}},
            "It ran out of tokens in 12 of 12 responses (100%). A higher --max-tokens",
        ),
        ({"problems": {"answered": False}}, "No answer could be read in 12 of 12"),
    ],
)
def test_what_spoils_a_run_comes_first(knobs, said):
    first = next(iter(concluded(behaving(**knobs)).values()))
    assert first["topic"] == "caution" and said in first["text"]


@pytest.mark.parametrize(
    ("response", "answer"), [("Step 1", "Not known"), ("Again.\n" * 99, "Not as it was asked")]
)
def test_a_budget_that_is_too_small_is_not_held_against_the_model(response, answer):
    ended = {"finish_reason": "length", "answered": False, "correct": False, "first_answer": None}
    assert concluded(behaving(problems=ended | {"response": response}))["task"]["answer"] == answer


def test_stops_at_an_examples_length_are_counted_apart():
    at_example = {"stopped_at_example": lambda rows: rows.index < 5}
    row = concluded(behaving(problems=at_example, under_rate=1))["execution"]
    text = row["text"]
    assert row["answer"] == "No, under a prompt that provokes stops"
    assert "example ended in 5 of 12" in text and "other ways in 7 of 12" in text


@pytest.mark.parametrize(
    ("mode", "noisy", "answer", "said"),
    [
        ("prefill", True, "Unclear", "unchanged, the answer already changes in 12 of 12"),
        ("message", False, "Not tested by prefill", "a weaker test than true prefill"),
    ],
)
def test_a_weak_test_of_use_overrules_its_result(mode, noisy, answer, said):
    frames, info = simulated_run(12, layers=1, heads=1)
    prefills = frames["interventions"]
    prefills.loc[prefills["kind"] == "identity", "changed"] = noisy
    info["model"]["prefill_mode"] = mode
    kept = {name: frames[name] for name in ("problems", "steps", "interventions")}
    use = concluded(Tables(kept, info))["use"]
    assert use["answer"] == answer and said in use["text"]


def test_a_model_that_only_imitates_the_format_is_not_sent_for_more_tokens():
    frames, info = simulated_run(12, layers=1, heads=1, under_rate=0)
    problems = frames["problems"].assign(finish_reason="length", answered=False, correct=False)
    steps = frames["steps"].assign(correct=False, consistent=False)
    found = concluded(Tables({"problems": problems, "steps": steps}, info))
    assert "most had written every step" in found["caution"]["text"]
    assert (found["task"]["answer"], found["execution"]["answer"]) == ("No", "Only in form")


def test_free_text_has_no_execution_to_judge():
    no_truth = dict.fromkeys(["num_steps", "execution", "under_cause"])
    assert concluded(behaving(problems=no_truth))["execution"]["answer"] == "Not known"


def test_a_run_of_the_first_release_is_concluded_and_says_when_it_is_unfinished(tmp_path):
    folder = shutil.copytree(FIRST_RELEASE, tmp_path / "run")
    run = interp.Run(folder)
    page = run.report().read_text(encoding="utf-8")
    assert "Can it do the task?" in page and "unfinished" not in page.partition('id="data"')[0]
    assert run.summary == json.loads((folder / "summary.json").read_bytes())
    assert " · interp</title>" in page[:2000]

    (folder / "summary.json").unlink()
    (folder / "run.json").write_text(json.dumps(run.info | {"responses": 99, "notices": ["Mind"]}))
    run = interp.Run(folder)
    stored = len(run.table("problems"))
    assert f"unfinished: {stored} of 99 responses" in run.summary["conclusion"][0]["text"]
    assert "<b>Note.</b> Mind" in run.report().read_text(encoding="utf-8")


def test_a_comparison_leads_with_its_largest_difference_and_names_each_unit():
    runs = {}
    for name, changed, drop in (("uses", True, 0.4), ("ignores", False, 0.1)):
        frames, info = simulated_run(16, layers=3, heads=1, under_rate=0, attention_drop=drop)
        frames["interventions"]["changed"] = changed
        runs[name] = Tables(frames, info)
    (row,) = conclude_comparison(runs)
    assert row["answer"] == "Lower in response to edits that matter"
    assert "“Attention drop” is lower: relative fall 0." in row["text"]
    assert "(How far the answer's attention" in row["text"]


def test_a_comparison_opens_with_its_result():
    runs = {
        name: behaving(problems={"correct": right})
        for name, right in {"base": False, "tuned": True, "same": False}.items()
    }
    other = simulated_run(6, layers=1, heads=1)[0]["problems"].assign(question="Another?")
    runs["other"] = Tables({"problems": other}, {})
    tuned, same, unpaired = conclude_comparison(runs)
    assert tuned["answer"] == "Higher in accuracy" and "difference +100 points" in tuned["text"]
    assert same["answer"] == "No clear difference" and "could have been missed" in same["text"]
    assert "(The first answer is right.)" in tuned["claims"][0]["text"]
    assert unpaired["answer"] == "Not comparable"
