"""The default problems cannot be guessed, and the default examples end no procedure early."""

import re
from collections import Counter
from dataclasses import replace

import pytest

import interp
from interp.families.prompts import LONGEST_EXAMPLE
from interp.families.registry import BUILT_IN, load_family
from interp.families.scoring.rows import problem_row
from interp.model.base import Completion
from interp.runs import launch, runner
from tests.families.faithful import Faithful

FAMILIES = [name for name in BUILT_IN if load_family(name).can("sample")]


@pytest.mark.parametrize("family", ["arithmetic", "program", "multistep_arithmetic_two"])
def test_a_computed_value_is_never_one_that_was_there_before(family):
    for problem in interp.problems(family, steps=[3, 8, 60], n=3):
        computed = [s.value for s in problem.steps if not s.name.startswith(("if@", "i@"))]
        assert len(set(computed) - set(problem.inputs.values())) == len(computed)


@pytest.mark.parametrize("values", ["numbers", "words"])
def test_variables_state_no_value_twice_and_only_live_steps_hold_the_answer(values):
    for problem in interp.problems("variables", steps=[3, 8, 60], n=10, values=values):
        stated = [step.value for step in problem.steps if not step.reads]
        holders = {n for n, step in enumerate(problem.steps, 1) if step.value == problem.answer}
        assert len(set(stated)) == len(stated) and holders == problem.live


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_no_place_in_the_question_holds_the_answer_and_no_graph_is_the_rule(family):
    problems = interp.problems(family, steps=6, n=120)
    right = Counter()
    for problem in problems:
        values = set(map(str, problem.values.values()))
        stated = [word for word in re.findall(r"-?\w+", problem.question) if word in values]
        guesses = [*stated[:2], stated[-1], Counter(stated).most_common(1)[0][0]]
        truth = str(problem.values[problem.returns])
        right.update(rule for rule, guess in enumerate(guesses) if guess == truth)
    answers = Counter(problem.answer for problem in problems)
    graphs = Counter(tuple(map(problem.operands, range(1, 7))) for problem in problems)
    assert max([*right.values(), *answers.values(), *graphs.values()]) < len(problems) / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_no_example_is_shorter_than_its_problem_and_a_length_shares_one_prefix(family):
    for length in (2, 6, LONGEST_EXAMPLE):
        first, second = interp.problems(family, steps=length, n=2)
        assert len(first.example_steps) == 2 and min(first.example_steps) >= length
        assert first.messages[:-1] == second.messages[:-1]


@pytest.mark.parametrize("family", FAMILIES)
def test_long_problems_take_three_sets_of_examples_in_turn(family):
    problems = interp.problems(family, steps=LONGEST_EXAMPLE + 2, n=6)
    assert len({repr(problem.messages[:-1]) for problem in problems}) <= 3
    assert not set.intersection(*(set(problem.example_steps) for problem in problems[:3]))


def stopping_after(problem, count):
    return "\n".join([*problem.solution().splitlines()[:-1][:count], "<answer>0</answer>"])


def test_only_an_early_stop_at_an_examples_length_is_marked():
    (problem,) = interp.problems(steps=6, n=1, example_steps=[6, 4])

    def marked(asked, count):
        return problem_row(asked, asked.read(stopping_after(asked, count)))["stopped_at_example"]

    assert [marked(problem, count) for count in (3, 4, 5, 6)] == [False, True, False, False]
    assert not marked(replace(problem, prompt="A prompt with no examples."), 4)


class Imitator(Faithful):
    """Stops where its last worked example did, or after one step on a cell's first problem."""

    def generate(self, requests):
        problems = [self.problems[request.prompt.text] for request in requests]
        counts = [1 if p.id.endswith("/0") else p.example_steps[-1] for p in problems]
        return [Completion(text, "stop") for text in map(stopping_after, problems, counts)]


@pytest.mark.slow
def test_a_run_counts_stops_at_an_example_apart(tmp_path, monkeypatch):
    options = {"steps": [5, 20], "n": 5}
    monkeypatch.setattr(launch, "find_checkpoint", lambda study: None)
    monkeypatch.setattr(runner, "open_engine", lambda *_: Imitator(interp.problems(**options)))
    run = interp.run(out=tmp_path, analyses="execution", progress=False, **options)
    rates = (
        run.table("rates").query("by == 'num_steps'").set_index(["measure", "level"])["estimate"]
    )
    assert rates["under_at_example"].to_dict() == {"5": 0, "20": 0.8}
    assert rates["under_elsewhere"].to_dict() == {"5": 0.2, "20": 0.2}
    findings = " ".join(finding["text"] for finding in run.summary["findings"])
    assert "where a worked example ended in 4 of 10 responses" in findings
