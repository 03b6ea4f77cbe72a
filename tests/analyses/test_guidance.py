"""Guidance points at the token that is due, knows no truth, and mends `quitter`."""

import random
from dataclasses import replace

import pytest
import torch

import interp
from interp.analyses.circuits.edges import every_head
from interp.analyses.circuits.guidance.copying import next_of_instruction, next_of_value
from interp.analyses.circuits.guidance.hooks import Guide
from interp.analyses.circuits.guidance.shapes import branches
from interp.analyses.decisions import decisions
from interp.model.growth import Growth
from tests import tiny
from tests.test_known_models import planted

FAMILIES = ["arithmetic", "variables", "boxes", "program"]


@pytest.fixture(scope="module")
def model():
    return interp.load(tiny.tiny_model(), tokenizer=tiny.tiny_tokenizer())


def pointed(trace, function):
    """For each position that is guided, the positions that it is pointed at."""
    growth = Growth(trace, 0)
    asked = {q: function(growth.up_to(q)) for q in trace.positions(interp.at(part="response"))}
    return {q: keys if isinstance(keys, list) else [keys] for q, keys in asked.items() if keys}


@pytest.mark.parametrize("family", FAMILIES)
def test_in_a_true_solution_every_fetch_and_copy_is_pointed_at_its_next_token(model, family):
    for problem in interp.problems(family, steps=7, n=4, seed=3, examples=1):
        trace = model.trace(problem, problem.solution())
        values, lines = pointed(trace, next_of_value), pointed(trace, next_of_instruction)
        for query, keys in (*values.items(), *lines.items()):
            following, *aims = (model.decode([trace.ids[at]]) for at in (query + 1, *keys))
            assert following[0] in [aim[0] for aim in aims]
        for made in decisions(trace):
            if made.stage == "fetch" and made.written != "nothing":
                assert all(values[query][0] in made.keys for query in made.queries)
            elif made.stage == "instruction" and family != "program":
                assert all(lines[query][0] in made.keys for query in made.queries)
            elif made.stage == "result" and family != "boxes":
                assert not {*made.queries} & {*values, *lines}


def test_it_follows_the_name_and_the_value_that_the_model_wrote(model):
    (problem,) = interp.problems(steps=4, n=1)
    text = "Step 1: S3 = S1 + S2 = 1 + 2 = 777\nStep 2: S4 = S3 * S3 = 777 * 777 = 5\n"
    trace = model.trace(problem, text)
    source = trace.positions(interp.at(1, "value"))
    values = pointed(trace, next_of_value)
    for operand in (1, 2):
        queries = trace.positions(interp.at(2, "operands", operand=operand))
        assert [values[position - 1][0] for position in queries] == source


@pytest.mark.parametrize("family", ["variables", "program"])
def test_scrambling_the_truth_changes_nothing(model, family):
    (problem,) = interp.problems(family, steps=6, look_back=2, n=1)
    steps = [replace(step, value=-1, reads=()) for step in problem.steps]
    scrambled = replace(problem, steps=steps, answer=-1, id="scrambled")
    true, false = (model.trace(each, problem.solution()) for each in (problem, scrambled))
    for function in (next_of_instruction, next_of_value):
        assert pointed(true, function) == pointed(false, function) != {}


def test_only_a_program_lets_values_choose_its_next_line():
    families = {name: interp.problems(name, steps=3, n=1)[0].family for name in FAMILIES}
    assert [name for name, family in families.items() if branches(family)] == ["program"]


def test_pointing_multiplies_the_odds_of_a_key_and_leaves_other_heads_alone(model):
    trace, last = model.trace("one two three", " four"), interp.at(positions=-1)
    hook = interp.point([(0, 1)], interp.at(positions=2), last, bias=2.0)
    before, after = (model.read(trace, "blocks.0.attn.hook_pattern", last, h) for h in ([], [hook]))
    expected = before.clone()
    expected[1, :, 2] *= torch.e**2
    torch.testing.assert_close(after, expected / expected.sum(-1, keepdim=True))


def test_random_heads_are_others_of_the_same_layers():
    guide = Guide({"instruction": [(1, 0), (2, 3)], "fetch": [(2, 3), (2, 4)]})
    control = guide.at_random(every_head(range(3), 8), random.Random(0)).heads
    for stage, heads in guide.heads.items():
        assert [layer for layer, _ in control[stage]] == [layer for layer, _ in heads]
        assert not {*control[stage]} & {(1, 0), (2, 3), (2, 4)}


@pytest.mark.slow
def test_heads_found_on_short_problems_make_quitter_finish_long_ones(tmp_path):
    options = {"progress": False, "max_tokens": 130, "limits": {"repair": 8, "repair_stages": 8}}
    found = interp.run("quitter", steps=8, n=24, analyses="repair", out=tmp_path / "a", **options)
    effects = found.table("repair_effects").set_index(["measure", "condition"])["estimate"]
    assert effects["correct", "guided"] == effects["correct", "stop"] == 1
    assert effects["repaired", "random"] < 0.5 and effects["repaired", "fetch"] == 0
    assert effects["broke_answer", "guided"] == 0
    assert "knows the family's format" in str(found.summary["conclusion"])

    hooks = interp.guide(found)
    assert planted("quitter", "fetch")[1] in hooks[1].heads[planted("quitter", "fetch")[0]]
    assert len({(n, head) for hook in hooks for n in hook.heads for head in hook.heads[n]}) <= 8
    quitter = interp.load("quitter")
    problems = interp.problems("variables", steps=18, look_back=3, n=6, seed=5, examples=0)
    assert not all(trace.correct for trace in quitter.generate(problems))
    assert [t.text for t in quitter.generate(problems, hooks)] == [p.solution() for p in problems]

    # After a changed value it follows that value, and not the truth.
    problem = problems[0]
    first = min(problem.live)
    lines = problem.solution().splitlines()[:first]
    changed = 10 + (problem.answer + 1) % 80
    prefill = "\n".join([*lines[:-1], lines[-1][:-2] + str(changed)]) + "\n"
    assert quitter.generate(problem, hooks, prefill=prefill).answer == changed != problem.answer

    options |= {"steps": 18, "n": 6, "seed": 5, "guide": found.path, "out": tmp_path / "b"}
    guided = interp.run("quitter", analyses="necessity", prefills="edit", tested_steps=2, **options)
    assert guided.table("problems")["correct"].all()
    assert guided.table("steps").groupby("live")["edit_changed"].mean()[False] == 0
    assert "guided throughout" in str(guided.summary["conclusion"])
    assert str(tmp_path) not in str(guided.info)
    for refused, message in (
        ({"analyses": "repair"}, "Leave out one of the two"),
        ({"analyses": "execution", "model": "faithful"}, "heads of another model"),
        ({"analyses": "execution", "guide": guided.path}, "--analyses cycle"),
    ):
        with pytest.raises(interp.InterpError, match=message):
            interp.run("quitter", **options | {"out": tmp_path / "c"} | refused)
