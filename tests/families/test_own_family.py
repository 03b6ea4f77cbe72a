"""Problems as data, and a user's family from its file to a run."""

import json
import pickle
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
from typer.testing import CliRunner

import interp
from interp import InterpError, Problem, Step
from interp.cli import app
from interp.families import registry
from interp.runs.problems import study_problems, typed_problem
from interp.runs.study import load_study

SOURCE = (Path(__file__).parents[2] / "experiments/examples/robots.py").read_text()


@pytest.fixture
def robots(tmp_path):
    def saved(old="", new=""):
        assert old in SOURCE
        (tmp_path / "robots.py").write_text(SOURCE.replace(old, new))
        return f"{tmp_path / 'robots.py'}:Robots"

    return saved


def problems(**options):
    return study_problems(load_study(None, {"steps": 4, "n": 2} | options))


@pytest.mark.parametrize(
    "steps, options, message",
    [
        ([Step("a", 1, ["b"]), Step("b", 1, ["a"])], {}, "cycle: '.' reads '.' reads"),
        ([Step("a", 1, ["a"])], {}, "cycle"),
        ([Step("a", 1, ["b"]), Step("b", 1)], {}, "'b', which comes later"),
        ([Step("a", 1, ["z"])], {}, "'z', which is the name of no step"),
        ([Step("a", 1), Step("a", 2)], {}, "'a' is used twice"),
        ([Step("a", 1)], {"inputs": {"a": 1}}, "'a' is used twice"),
        ([Step("a", 1)], {"returns": "z"}, "`returns` is 'z'"),
        ([{"name": "a"}], {}, "list of interp.Step"),
        ([], {}, "needs an answer"),
    ],
)
def test_steps_that_are_no_graph_are_refused(steps, options, message):
    with pytest.raises(InterpError, match=message):
        Problem("q", steps, **options)


def test_a_problem_as_data_has_a_graph_and_no_executor():
    steps = [Step("a", "007", ["x"]), Step("b", "2.5"), Step("c", "red", ["a"]), Step("d", 1, "c")]
    problem = Problem("q", steps, returns="c", inputs={"x": "4"})
    assert problem.values == {"x": 4, "a": "007", "b": 2.5, "c": "red", "d": 1}
    assert (problem.answer, problem.live, problem.descendants(1)) == ("red", {1, 3}, {3, 4})
    assert not problem.executable and problem.drafter() is None
    assert "a, b, c, d" in problem.messages[0]["content"]
    with pytest.raises(InterpError, match="no executor"):
        problem.execute({1: 3})


def test_a_steps_instruction_is_the_clause_that_assigns_it():
    question = "Let a be 3.5; c = 9, b = a. What is b?"
    problem = Problem(question, [Step("a", 3.5), Step("b", 3.5, "a"), Step("d", 1)])
    spans = problem.instruction_spans(prompt := f"a = 1\n{question}")
    assert {n: prompt[slice(*span)] for n, span in spans.items()} == {1: "Let a be 3.5", 2: "b = a"}


def test_the_manual_shows_the_example_as_it_is():
    page = (Path(__file__).parents[2] / "docs/your-own-procedure.md").read_text(encoding="utf-8")
    assert SOURCE[SOURCE.index("import re") : SOURCE.index("\n\nif __name__")] in page


def test_settings_are_converted_and_unknown_ones_refused(robots):
    assert len(problems(family=robots(), settings=["robots=3"])[0].inputs) == 3
    for options, message in [
        ({"settings": ["robot=3"]}, "no setting 'robot'. It has: robots"),
        ({"settings": ["robots=many"]}, "robots = 'many'"),
        ({"look_back": 2}, "no setting 'look_back'"),
        ({"suite": "bounded"}, "only for arithmetic"),
        ({"format": "values"}, "the family Robots has none"),
    ]:
        with pytest.raises(InterpError, match=message):
            problems(family=robots(), **options)


def test_a_setting_cannot_hide_a_method(robots):
    with pytest.raises(InterpError, match="cannot be called 'budget'"):
        problems(family=robots("robots: int", "budget: int"))


def test_arithmetic_takes_its_options_as_settings_too():
    by_setting = problems(family="arithmetic", settings=["max_value=30", "look_back=2"])
    assert by_setting == problems(max_value=30, look_back=2)


def test_a_family_that_cannot_be_found_is_refused(robots, tmp_path):
    for name, message in [
        ("varaibles", "Choose from arithmetic"),
        ("nowhere.py:Robots", "Cannot import nowhere.py"),
        (robots().removesuffix(":Robots"), "Name the family's class"),
        (robots() + "s", "defines no 'Robotss'"),
        (robots().replace(":Robots", ":turned"), "not a subclass"),
    ]:
        with pytest.raises(InterpError, match=message):
            problems(family=name)
    with pytest.raises(InterpError, match="SyntaxError"):
        problems(family=robots("import re", "import"))


def test_an_entry_point_names_a_family(monkeypatch):
    point = EntryPoint("mine", "interp.families.variables:Variables", registry.ENTRY_POINTS)
    monkeypatch.setattr(
        registry, "entry_points", lambda group: EntryPoints([point]).select(group=group)
    )
    assert problems(family="mine") == problems(family="variables")


def test_a_study_file_finds_the_family_beside_it(robots, tmp_path):
    robots()
    (tmp_path / "s.toml").write_text('family = "robots.py:Robots"\n[settings]\nrobots = 4\n')
    assert len(study_problems(load_study(tmp_path / "s.toml"))[0].inputs) == 4


def test_a_changed_file_changes_the_problems_identity(robots):
    before, same = (problems(family=robots())[0] for _ in range(2))
    after = problems(family=robots(r"\.?", r"[.!]?"))[0]
    assert after.messages == before.messages
    assert before.fingerprint == same.fingerprint != after.fingerprint


def test_a_worker_needs_no_copy_of_the_file(robots, tmp_path, monkeypatch):
    problem = problems(family=robots(), settings={"robots": 3})[0]
    sent = pickle.dumps(problem)
    (tmp_path / "robots.py").unlink()
    monkeypatch.delitem(sys.modules, type(problem.family).__module__)
    copy = pickle.loads(sent)
    assert (copy.solution(), copy.fingerprint) == (problem.solution(), problem.fingerprint)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("given.get(step.name) or ", "", "ignores the value"),
        ("or turned(values[step.reads[0]], side)", "or 'north'", "`execute` gives turn"),
        ("{before} to {after}", "{after} to {before}", "`read` gives turn1"),
        ("from {before} to", "from {before} into", r"finds the steps \[\]"),
        ("rng.choice(list(TURNS))", "__import__('random').choice(list(TURNS))", "`rng` alone"),
        ("[robot, side]", "[{robot}, side]", "plain JSON"),
        ("before, after = values[step.reads[0]],", "before, after = 'up',", "restates 'up'"),
    ],
)
def test_check_family_finds_each_disagreement(robots, old, new, message):
    with pytest.raises(InterpError, match=message):
        interp.check_family(robots(old, new), steps=[6], n=5)


def test_check_family_says_what_an_analysis_would_miss(robots):
    assert len(interp.check_family(robots(), n=2).splitlines()) == 1
    assert "No step is ever dead" in interp.check_family(robots(), n=2, settings={"robots": 1})


def test_generated_problems_are_scored(robots, tmp_path):
    def command(*words):
        result = CliRunner().invoke(app, [*map(str, words), "--family", robots()])
        assert result.exception is None

    command("generate", "--steps", 4, "--n", 2, "--out", tmp_path)
    rows = [json.loads(line) for line in (tmp_path / "Robots.jsonl").read_text().splitlines()]
    right, short = (problem.solution() for problem in problems(family=robots()))
    rows[0]["response"], rows[1]["response"] = right, short.splitlines()[0]
    (tmp_path / "in.json").write_text(json.dumps(rows))
    command("score", tmp_path / "in.json", "--out", tmp_path / "out.jsonl")
    scored = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["correct"], row["execution"]) for row in scored] == [
        (True, "exact"),
        (False, "under"),
    ]
    assert scored[1]["values"] == {"turn1": rows[1]["steps"][0]["value"]}


def test_a_trace_is_of_a_typed_or_a_drawn_problem(robots):
    study = load_study(None, {"family": "variables", "steps": 4})
    assert typed_problem(study, "a = 3; b = a. What is b?").answer == 3
    assert len(typed_problem(study, None).steps) == 4
    with pytest.raises(InterpError, match="x and y are the inputs"):
        typed_problem(study, "a = 3. What is a?", 1, 2)
    with pytest.raises(InterpError, match="cannot read a problem"):
        typed_problem(load_study(None, {"family": robots()}), "Ada faces north.")


@pytest.mark.parametrize(
    "options", [{"n": 10**6}, {"n": 10**4, "samples": 1000}, {"n": 10**4, "steps": 9999}]
)
def test_a_study_past_the_limit_draws_nothing(robots, options):
    with pytest.raises(InterpError, match="at most"):
        problems(
            family=robots("inputs = dict(zip", "inputs = 1 / 0 or dict(zip"),
            **{"steps": [3, 4]} | options,
        )
