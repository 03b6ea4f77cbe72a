"""The conclusion, on runs whose habits are known."""

import json
import shutil
from pathlib import Path

import pytest

import interp
from interp.analyses.framework.comparison import conclude_comparison
from interp.analyses.summary import summarize
from tests.report.runs import attributed, finished, free_form, simulated, standard
from tests.stats.simulated import simulated_run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]

FIRST_RELEASE = Path(__file__).parents[1] / "runs" / "released" / "generated"


def concluded(tables, **options):
    return {row["topic"]: row for row in summarize(tables, **options)["conclusion"]}


def behaving(count=12, problems=(), **knobs):
    """A run with no internal signals, and with some columns of `problems` replaced."""
    frames, info = simulated_run(count, layers=1, heads=1, **knobs)
    return finished({"problems": frames["problems"].assign(**dict(problems))}, info)


def test_it_answers_each_question_in_order_with_the_tables_numbers():
    found = concluded(standard())
    assert list(found) == ["task", "execution", "use", "inside", "limits"]
    right = standard().read("problems", error=[None])["correct"]
    assert f"right in {right.mean():.0%} of {len(right)} responses" in found["task"]["text"]
    assert "Head 1 of layer 1" in found["inside"]["text"]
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
        (lambda rows: True, "Yes, but not as the procedure does"),
        (lambda rows: False, "No"),
    ],
)
def test_use_is_judged_by_the_edits_that_should_matter(changes, answer):
    frames, info = simulated_run(12, layers=1, heads=1, under_rate=0)
    edits = frames["interventions"].query("kind == 'edit'").assign(changed=changes)
    edits["follows_executor"] = edits["changed"] == edits["predicted_change"]
    kept = {"problems": frames["problems"], "steps": frames["steps"], "interventions": edits}
    assert concluded(finished(kept, info))["use"]["answer"] == answer


@pytest.mark.parametrize(
    ("knobs", "said"),
    [
        ({"failed": 7}, "7 of 12 responses failed, most often with: The server answered 500."),
        (
            {"problems": {"finish_reason": "length", "answered": False}},
            "All 12 responses ran out of tokens, and none had an answer. A higher --max-tokens",
        ),
        ({"problems": {"answered": False}}, "had no answer that could be read"),
    ],
)
def test_what_spoils_a_run_comes_first(knobs, said):
    first = next(iter(concluded(behaving(**knobs)).values()))
    assert first["topic"] == "caution" and said in first["text"]


@pytest.mark.parametrize(
    ("cause", "answer"), [("cut_off", "Not known"), ("looped", "Not as it was asked")]
)
def test_a_budget_that_is_too_small_is_not_held_against_the_model(cause, answer):
    ended = {"finish_reason": "length", "answered": False, "correct": False, "execution": "under"}
    assert concluded(behaving(problems=ended | {"under_cause": cause}))["task"]["answer"] == answer


def test_a_model_that_only_imitates_the_format_is_not_sent_for_more_tokens():
    frames, info = simulated_run(12, layers=1, heads=1, under_rate=0)
    problems = frames["problems"].assign(finish_reason="length", answered=False, correct=False)
    steps = frames["steps"].assign(correct=False, consistent=False)
    found = concluded(finished({"problems": problems, "steps": steps}, info))
    assert "most had written every step" in found["caution"]["text"]
    assert (found["task"]["answer"], found["execution"]["answer"]) == ("No", "Only in form")


def test_heads_that_do_not_hold_up_on_other_problems_are_not_named():
    ranking = attributed().read("fetch_heads").assign(test_share=-0.1)
    text = concluded(attributed().including({"fetch_heads": ranking}))["inside"]["text"]
    assert text.startswith("Its top 2 of 16 heads do only 0% of the fetching")


def test_the_heads_come_with_the_test_of_barring_them():
    tables = attributed()
    curve = tables.read("fetch_curve")
    barred = curve.query("chosen and test == 'removed' and head_set == 'top'").iloc[0]
    for gain_high, said in {
        -0.1: f"top 2 heads barred, {barred['estimate']:.0%} of {barred['n']} fetches",
        0.1: "does not clearly hurt more than barring random heads",
    }.items():
        found = concluded(tables.including({"fetch_curve": curve.assign(gain_high=gain_high)}))
        assert found["inside"]["text"].startswith("One of its 16 heads, head 1 of layer 2,")
        assert said in found["inside"]["text"]


def test_a_test_with_no_power_is_no_null_result():
    links = standard().read("associations").assign(q=0.5)
    weak, fair = (
        concluded(standard().including({"associations": links.assign(detectable=least)}))["limits"]
        for least in (0.95, 0.3)
    )
    assert "could not test for correlates of" in weak["text"] and "missed" not in weak["text"]
    assert "one under 0.30 could have been missed" in fair["text"]


def test_a_run_that_did_not_look_inside_says_so():
    assert concluded(behaving())["inside"]["answer"] == "Not measured"


def test_free_text_has_no_execution_to_judge():
    assert concluded(free_form())["execution"]["answer"] == "Not known"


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


def test_a_comparison_opens_with_its_result():
    runs = {
        name: behaving(problems={"correct": right})
        for name, right in {"base": False, "tuned": True, "same": False}.items()
    }
    other = simulated(6, layers=1, heads=1).read("problems").assign(question="Another?")
    runs["other"] = finished({"problems": other}, {})
    tuned, same, unpaired = conclude_comparison(runs)
    assert tuned["answer"] == "Higher in accuracy" and "accuracy by +100%" in tuned["text"]
    assert same["answer"] == "No clear difference" and "could be missed" in same["text"]
    assert unpaired["answer"] == "Not comparable"
