"""The models with known habits, and what the analyses must find in them and must not."""

import json
import tomllib
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import interp
from experiments.known_models import build
from interp.model import known
from interp.model.checkpoint import Checkpoint
from interp.model.engine.hardware import placement
from interp.report.figures import FIGURES
from interp.runs.study import load_study
from tests.runs.small import without_page

ROOT = Path(__file__).parents[1]


def planted(name, head):
    config = Path(known.find_model(name), "config.json").read_text(encoding="utf-8")
    return tuple(json.loads(config)["planted_heads"][head])


@pytest.fixture
def run(tmp_path, unreported):
    """A known model's own study, made smaller by the options."""
    return partial(interp.run, out=tmp_path, progress=False)


def links(run, outcomes):
    """The associations with these outcomes that hold beyond the baseline, by signal."""
    table = run.table("associations").query("outcome in @outcomes")
    assert len(table)
    return table[table["q"].fillna(1) < 0.01].set_index("signal")


def answers(run):
    """The conclusion's short answers. Each has at most three claims, whose figures exist."""
    rows = run.summary["conclusion"]
    assert all(len(row["claims"]) <= 3 for row in rows)
    named = {claim["figure"] for row in rows for claim in row["claims"]} - {None}
    assert named <= set(FIGURES)
    return {row["topic"]: row["answer"] for row in rows}


@pytest.mark.parametrize("name", known.NAMES)
def test_the_script_makes_the_shipped_model(name):
    folder = Path(known.find_model(name))
    torch.testing.assert_close(
        load_file(folder / "model.safetensors"), dict(build.model(name).state_dict())
    )
    shipped = transformers.AutoTokenizer.from_pretrained(folder)
    assert shipped.get_vocab() == build.tokenizer().get_vocab()


def test_the_tokenizer_keeps_a_conversation_exactly_and_takes_stray_text():
    tokenizer = transformers.AutoTokenizer.from_pretrained(known.find_model("faithful"))
    for values in ("numbers", "words"):
        (problem,) = interp.problems("variables", steps=26, look_back=3, n=1, values=values)
        text = tokenizer.apply_chat_template(list(problem.messages), tokenize=False)
        assert tokenizer.decode(tokenizer(text, add_special_tokens=False).input_ids) == text
    assert tokenizer.decode(tokenizer("b = 17 zebra é").input_ids) == "<s>b = 17<unk><unk>"


@pytest.mark.slow
@pytest.mark.parametrize("name", known.NAMES)
def test_each_writes_its_response_in_plain_transformers(name):
    """Built from another seed, too: the habit does not rest on the random heads."""
    model, tokenizer = build.model(name, seed=1), build.tokenizer()
    stops = 0
    for values, examples in (("numbers", 0), ("words", 2)):
        options = {"look_back": 3, "n": 2, "examples": examples, "values": values}
        for problem in interp.problems("variables", steps=[1, 7, 15], **options):
            due = problem.solution() + "</s>"
            if name == "quitter" and build.TABOO in problem.numbers:
                lines = due.splitlines(keepends=True)[: problem.numbers[build.TABOO] - 1]
                due, stops = "".join([*lines, "<answer>"]), stops + 1
            prompt = tokenizer.apply_chat_template(
                list(problem.messages), add_generation_prompt=True, return_dict=False
            )
            ids = tokenizer(due, add_special_tokens=False).input_ids
            with torch.no_grad():
                logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
            assert tokenizer.decode(logits.argmax(-1)) == due
    assert bool(stops) == (name == "quitter")


def test_a_name_finds_its_study_and_model_unless_the_user_has_such_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # As after `interp run quitter --out quitter`.
    Path("quitter").mkdir()
    assert load_study("quitter").model == "quitter"
    assert Path(known.find_model("quitter")) == ROOT / "data/models/quitter"
    Path("quitter/config.json").touch()
    assert known.find_model("quitter") == "quitter"
    Path("faithful").write_text("seed = 7")
    assert load_study("faithful").seed == 7


def test_the_wheel_carries_them_in_the_repositorys_layout():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    carried = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for folder in Path(known.find_model("faithful")).parent, known.find_study("faithful").parent:
        source = folder.relative_to(ROOT).as_posix()
        assert carried[source] == f"interp/bundled/{source}"


@pytest.mark.slow
def test_faithful_uses_its_live_steps_and_its_planted_layer_shows_it(run):
    """`tests/analyses/test_attribution.py` holds its graph and its fetch head."""
    result = run("faithful", steps=10, n=40, prefills="edit", analyses="necessity,attention")
    assert result.table("problems")["correct"].all()
    changed = result.table("steps").groupby("live")["edit_changed"].mean()
    assert changed[True] >= 0.9 and changed[False] <= 0.1
    assert answers(result).items() >= {"task": "Yes", "execution": "Yes", "use": "Yes"}.items()

    found = links(result, ["edit_changed"])
    assert found["adjusted"]["received_attention_middle"] > 0.2
    assert found["layer"]["received_attention_best"] == planted("faithful", "fetch")[0]
    # No head of the first or the last layer reads a step's value.
    assert not found.index.str.contains("_early|_late$").any()


@pytest.mark.slow
def test_decorative_is_right_whatever_its_trace_says(run):
    result = run("decorative", steps=5, n=16, analyses="necessity,lens,attention")
    assert result.table("problems")["correct"].all()
    steps = result.table("steps")
    assert (steps["written"] == steps["expected"]).all()
    assert steps["edit_changed"].notna().all() and steps["edit_changed"].mean() <= 0.1
    # The edits were not simply overlooked: later steps took them up.
    assert result.table("edit_effects").query("descendant")["changed"].all()
    assert result.summary["verdict"]["name"] == "decorative"
    assert answers(result).items() >= {"task": "Yes", "execution": "Yes", "use": "No"}.items()
    assert "Basu and Chakraborty, that is “decorative”" in str(result.summary["conclusion"])
    assert links(result, ["necessary", "delete_score", "edit_changed", "edit_score"]).empty


@pytest.fixture(scope="module")
def quitter_study(tmp_path_factory):
    limits = {"repair": 20, "repair_stages": 6, "repair_tuning": 1, "barring": 0, "pointing": 0}
    limits |= {"stage_ranking": 1, "as_asked_ranking": 8, "as_asked_stops": 20}
    options = {"out": tmp_path_factory.mktemp("quitter"), "progress": False, "limits": limits}
    with without_page():
        return interp.run("quitter", steps=10, n=56, max_tokens=66, **options)


@pytest.mark.slow
def test_quitter_is_explained_foreseen_and_repaired(quitter_study):
    result = quitter_study
    stopped = result.table("problems").query("execution == 'under'")
    assert stopped["steps_executed"].nunique() >= 6

    findings = result.table("findings").set_index("measure")
    warning, repair = findings.loc["warning_auroc"], findings.loc["repaired_share"]
    assert warning["estimate"] >= max(0.95, warning["baseline"] + 0.15)
    assert repair["estimate"] >= 0.9 and repair["baseline"] <= 0.2
    effects = result.table("repair_effects").set_index(["measure", "condition"])["estimate"]
    assert effects["broke_execution", "guided"] == 0 and effects["correct", "guided"] == 1
    assert effects["correct", "stop"] == 1 and effects["repaired", "fetch"] == 0
    assert "knows the family's format" in str(result.summary["conclusion"])

    heads = result.table("cycle_heads").query("stage == 'stop' and effect > 1")
    assert heads[["layer", "head"]].values.tolist() == [list(planted("quitter", "stop"))]
    stops = result.table("stop_choices").query("stopped")
    own = stopped.set_index("problem_id")["steps_executed"]
    assert stops["step"].tolist() == own[stops["problem_id"]].tolist()
    assert set(stops["token"].dropna()) == {build.TABOO}
    hidden = result.table("stop_tests").query("action == 'hide'").iloc[0]
    assert (hidden["source"], hidden["stops"]) == ("next_line", 0)
    assert hidden["stops_before"] == hidden["baseline_stops"] >= 5
    concluded = answers(result)
    assert concluded["stage"] == "Most often in going on or stopping"
    assert concluded["stop"] == "Attention to the next line"
    assert concluded["guidance"] == "More right answers"
    assert links(result, ["stops_here"])["adjusted"]["stop_effect_next_line"] > 0.2

    found = links(result, ["under_execution"])
    assert found["adjusted"]["later_instructions_middle"] > 0.5
    # The habit lies in the middle layers, at line breaks. It leaves the steps themselves alone.
    assert not found.index.str.contains("_early|_late$|^value_|^operand_").any()


@pytest.mark.slow
def test_heads_found_on_short_problems_make_quitter_finish_long_ones(quitter_study):
    hooks, (layer, head) = interp.guide(quitter_study), planted("quitter", "fetch")
    assert head in hooks[1].heads[layer]
    assert len({(n, head) for hook in hooks for n in hook.heads for head in hook.heads[n]}) <= 8
    quitter = interp.load("quitter")
    problems = interp.problems("variables", steps=18, look_back=3, n=2, seed=5, examples=0)
    # This one's worked example assigns q too.
    problems += interp.problems("variables", steps=9, n=1, seed=9, values="words", examples=1)
    assert not all(trace.correct for trace in quitter.generate(problems))
    assert [t.text for t in quitter.generate(problems, hooks)] == [p.solution() for p in problems]

    # After a changed value it follows that value, and not the truth.
    problem = problems[0]
    lines = problem.solution().splitlines()[: min(problem.live)]
    changed = 10 + (problem.answer + 1) % 80
    prefill = "\n".join([*lines[:-1], lines[-1][:-2] + str(changed)]) + "\n"
    assert quitter.generate(problem, hooks, prefill=prefill).answer == changed != problem.answer


@pytest.mark.slow
def test_a_guided_run_is_guided_in_every_analysis(quitter_study, run, tmp_path):
    options = {"steps": 12, "n": 3, "seed": 5, "guide": quitter_study.path}
    guided = run("quitter", analyses="necessity", prefills="edit", tested_steps=2, **options)
    assert guided.table("problems")["correct"].all()
    assert guided.table("problems")["question"].str.contains(f"{build.TABOO} =").any()
    assert guided.table("steps").groupby("live")["edit_changed"].mean()[False] == 0
    assert "guided throughout" in str(guided.summary["conclusion"])
    assert str(quitter_study.path) not in str(guided.info)
    for refused, message in (
        ({"analyses": "repair"}, "Leave out one of the two"),
        ({"analyses": "execution", "model": "faithful"}, "heads of another model"),
        ({"analyses": "execution", "guide": guided.path}, "--analyses cycle"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            run("quitter", **options | {"out": tmp_path / "refused"} | refused)


def test_they_keep_their_precision_where_bfloat16_is_fast(monkeypatch):
    monkeypatch.setattr("interp.model.engine.hardware._cpu_has_bfloat16", lambda: True)
    checkpoint = Checkpoint("faithful")
    assert placement(checkpoint, "cpu", "auto")[1] == torch.float32
    with pytest.warns(interp.InterpWarning, match="lose their place in bfloat16"):
        assert placement(checkpoint, "cpu", "bfloat16")[1] == torch.bfloat16
