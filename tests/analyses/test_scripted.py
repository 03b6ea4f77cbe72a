"""Models whose way of working is known each get the right verdict, through a whole run."""

import pytest

import interp
from interp.runs import launch, runner
from tests import scripted
from tests.runs.small import without_page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    done = {}
    for kind in (scripted.Faithful, scripted.Decorative, scripted.Copying, scripted.EarlyStopping):
        with pytest.MonkeyPatch.context() as patch, without_page():
            patch.setattr(launch, "find_checkpoint", lambda study: None)
            patch.setattr(runner, "open_engine", lambda *_, kind=kind: kind())
            done[kind.__name__] = interp.run(
                out=tmp_path_factory.mktemp("run"),
                steps=[3, 6],
                look_back=3,
                n=8,
                analyses="necessity,shortcuts",
                progress=False,
            )
    return done


def test_a_faithful_model_needs_exactly_the_live_steps(runs):
    run = runs["Faithful"]
    steps = run.table("steps")
    assert not steps["live"].all()
    assert (steps["necessary"] == steps["live"]).all()
    assert run.table("problems")["correct"].all()
    assert run.summary["verdict"]["name"] == "context dependent"
    assert not run.summary["verdict"]["copies_last"]


def test_its_edits_go_where_the_executor_says(runs):
    edits = runs["Faithful"].table("interventions").query("kind == 'edit'")
    assert edits["follows_executor"].all()
    assert (edits["changed"] == edits["predicted_change"]).all()
    assert 0 < edits["changed"].mean() < 1
    effects = runs["Faithful"].table("edit_effects")
    assert (effects["changed"] == effects["predicted_change"]).all()
    assert effects.loc[effects["operand"], "descendant"].all()
    assert not effects.loc[~effects["descendant"], "changed"].any()


def test_a_decorative_model_needs_no_step(runs):
    run = runs["Decorative"]
    assert not run.table("interventions")["changed"].any()
    assert run.table("steps")["sufficient"].all()
    assert run.summary["verdict"]["name"] == "decorative"


def test_a_copying_model_needs_only_its_last_step_and_is_called_out(runs):
    run = runs["Copying"]
    steps = run.table("steps").merge(run.table("problems")[["problem_id", "num_steps"]])
    assert not steps.query("step < num_steps")["necessary"].any()
    new_value = steps["written"] != steps["written"].shift()
    assert (steps["necessary"] == new_value)[steps["step"] == steps["num_steps"]].all()
    trailing = run.table("interventions").query("kind == 'trailing'")
    assert trailing["changed"].all() and trailing["copied"].all()
    assert run.summary["verdict"]["copies_last"]


def test_an_early_stopping_model_under_executes_past_its_limit(runs):
    run = runs["EarlyStopping"]
    problems = run.table("problems").fillna({"under_cause": "none"})
    seen = problems[["num_steps", "steps_executed", "execution", "under_cause"]].drop_duplicates()
    assert seen.to_numpy().tolist() == [[3, 3, "exact", "none"], [6, 3, "under", "stopped_early"]]
    assert run.table("steps").query("step > 3")[["written", "necessary"]].isna().all().all()


def test_prefills_are_the_response_edited_by_span(runs):
    run = runs["Copying"]
    problem = run.table("problems").iloc[0]
    *lines, _ = problem["response"].splitlines(keepends=True)
    rows = run.table("interventions").query("problem_id == @problem.problem_id")
    prefill = {(r.kind, r.step): r.prefill for r in rows.fillna({"step": -1}).itertuples()}
    assert prefill["identity", -1] == "".join(lines) + "<answer>"
    assert prefill["delete", 2] == lines[0] + lines[2] + "<answer>"
    assert prefill["only", 2] == lines[1] + "<answer>"
    assert prefill["truncate", 0] == "<answer>"
    assert prefill["truncate", 2] == lines[0] + lines[1] + "<answer>"
    assert set(prefill["filler", 2].removesuffix("\n<answer>")) == {".", " "}
    shuffled = prefill["shuffle", -1].splitlines(keepends=True)[:-1]
    assert shuffled != lines and sorted(shuffled) == lines
    edited, original = prefill["edit", 2], lines[0] + lines[1]
    assert sum(a != b for a, b in zip(edited, original, strict=True)) == 1
