"""Guidance points at the token that is due, knows no truth, and mends `quitter`."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

import interp
from experiments.examples.robots import Robots
from interp.analyses.circuits.edges import every_head
from interp.analyses.circuits.guidance import hooks
from interp.analyses.circuits.guidance.copying import (
    has_steps_left,
    next_of_instruction,
    next_of_value,
)
from interp.analyses.circuits.guidance.hooks import Guide
from interp.analyses.circuits.guidance.shapes import branches
from interp.analyses.decisions import decisions
from interp.families.program.family import Program
from interp.model.growth import Growth
from tests import tiny

FAMILIES = ["arithmetic", "variables", "boxes", "program"]


class Prose(interp.Family):
    """Its lines are the default `n2 = 7`, and its question names a step that is not asked for."""

    def sample(self, rng, steps):
        lines = [f"Add 1 to n{n - 1} to get n{n}." for n in range(1, steps + 1)]
        made = [
            interp.Step(f"n{n}", 5 + n, [f"n{n - 1}"], instruction=line)
            for n, line in enumerate(lines, 1)
        ]
        question = "\n".join(["n0 is 5.", *lines, "Of n1 and the rest, what is the last?"])
        return interp.Problem(question, made, inputs={"n0": 5})


class Labelled(Prose):
    def write(self, problem, step, values):
        return f"Step {step.name[1:]}: {step.instruction[:-1]}: {step.name} = {values[step.name]}"


@pytest.fixture(scope="module")
def model():
    return interp.load(tiny.tiny_model(), tokenizer=tiny.tiny_tokenizer())


def pointed(trace, function):
    """For each position that is guided, the positions that it is pointed at."""
    growth = Growth(trace, 0)
    asked = {q: function(growth.up_to(q)) for q in trace.positions(interp.at(part="response"))}
    return {q: keys if isinstance(keys, list) else [keys] for q, keys in asked.items() if keys}


@pytest.mark.parametrize("family", [*FAMILIES, Robots, Prose, Labelled])
def test_in_a_true_solution_every_fetch_and_copy_is_pointed_at_its_next_token(model, family):
    for problem in interp.problems(family, steps=7, n=2, seed=3, examples=1):
        trace = model.trace(problem, problem.solution())
        values, lines = pointed(trace, next_of_value), pointed(trace, next_of_instruction)
        for query, keys in (*values.items(), *lines.items()):
            following, *aims = (model.decode([trace.ids[at]]) for at in (query + 1, *keys))
            assert following.lstrip()[:1] in [aim.lstrip()[:1] for aim in aims] or following == " "
        for made in decisions(trace):
            if made.stage == "fetch" and made.written != "nothing":
                assert all(values[query][0] in made.keys for query in made.queries)
            elif made.stage == "instruction" and family != "program":
                assert all(lines[query][0] in made.keys for query in made.queries)
            elif made.stage == "result" and family != "boxes":
                assert not {*made.queries} & {*values, *lines}


@pytest.mark.parametrize("family", ["arithmetic", "variables", Robots])
def test_no_instruction_is_pointed_at_where_the_format_repeats_none(model, family):
    for options in [{"trace": False}, *[{"format": "values"}] * (family != Robots)]:
        (problem,) = interp.problems(family, steps=5, n=1, examples=0, **options)
        trace = model.trace(problem, problem.solution())
        assert not pointed(trace, next_of_instruction)
        assert bool(pointed(trace, next_of_value)) == problem.prompter.trace


def test_after_a_wrong_branch_it_follows_the_lines_that_the_model_ran(model):
    problem = Program().parse("a = 4\nif a > 5:\n    z = a + 3\n    a = z + 1\nprint(a + 1)")
    text = "if a > 5: 4 > 5 is True\nz = a + 3 = 4 + 3 = 7\na = z + 1 = 7 + 1 = 8\n"
    trace = model.trace(problem, text + "print(a + 1): 8 + 1 = 9\n")
    values = pointed(trace, next_of_value)
    for value in "78":
        written, restated = (
            trace.tokens.before(at) for at in map(trace.text.index, (f"{value}\n", f"{value} +"))
        )
        assert values[restated] == [written + 1]
    assert has_steps_left(model.trace(problem, text)) and not has_steps_left(trace)


def test_a_numbered_label_is_left_to_the_model(model):
    (problem,) = interp.problems(steps=3, n=1)
    trace = model.trace(problem, problem.solution())
    lines = [
        trace.text[: trace.tokens.ends[query]] for query in pointed(trace, next_of_instruction)
    ]
    assert lines and all("=" in text.rpartition("\n")[2] for text in lines)


def test_an_instruction_that_was_copied_without_a_value_is_not_pointed_at_again(model):
    (problem,) = interp.problems("variables", steps=6, n=1)
    lines = problem.solution().splitlines()
    copy = next(number for number, line in enumerate(lines) if line.count("=") == 2)
    before = "".join(f"{line}\n" for line in lines[:copy])
    bare = lines[copy].rpartition(" =")[0]
    assert next_of_instruction(model.trace(problem, before))
    assert not next_of_instruction(model.trace(problem, f"{before}{bare}\n\n"))
    assert next_of_instruction(model.trace(problem, f"{before}{bare}\n{lines[copy]}\n"))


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


def test_guided_text_is_the_same_with_drafts_off_and_in_a_batch(model):
    every = every_head(range(2), 4)
    guide = Guide(dict.fromkeys(("instruction", "fetch", "stop"), every), "next_line", bias=30.0)
    problems = interp.problems(steps=[2, 3], look_back=2, n=1, examples=0)
    options = {"prefill": "Step 1: S3 = S1 + S2 =", "max_tokens": 6}
    alone = [model.generate(p, guide.hooks(), draft=False, **options).text for p in problems]
    for draft in (True, alone):
        together = model.generate(problems, guide.hooks(), draft=draft, **options)
        assert [trace.text for trace in together] == alone
    assert [trace.text for trace in model.generate(problems, **options)] != alone


def test_random_heads_are_others_of_the_same_layers():
    guide = Guide({"instruction": [(1, 0), (2, 3)], "fetch": [(2, 3), (2, 4)]})
    control = guide.at_random(every_head(range(3), 8), random.Random(0)).heads
    for stage, heads in guide.heads.items():
        assert [layer for layer, _ in control[stage]] == [layer for layer, _ in heads]
        assert not {*control[stage]} & {(1, 0), (2, 3), (2, 4)}


def test_heads_with_almost_no_effect_are_guided_too(monkeypatch):
    """Only `repair` can say whether that gains anything."""
    heads = every_head(range(4), 4)
    ranked = pd.DataFrame(heads, columns=["layer", "head"])
    ranked = ranked.assign(stage="fetch", rank=range(1, 17), effect=1e-4, share=1 / 16)
    monkeypatch.setattr(hooks, "cycle_heads", SimpleNamespace(table=lambda tables: ranked))
    assert hooks.guide_from({"stage_effects": ranked}).heads == {"fetch": heads[:8]}
