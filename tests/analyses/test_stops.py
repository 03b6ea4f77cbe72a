"""The choice at a boundary, against plain calls of the model and against `quitter`'s habit."""

from types import SimpleNamespace

import pytest
import torch

import interp
from interp.analyses.circuits.cycle import causes, stops
from interp.analyses.decisions import decisions
from interp.analyses.framework.work import Settings
from interp.families.boxes.family import Boxes
from interp.stats.tables import Tables
from tests import tiny
from tests.scripted import collect

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return interp.Model(tiny.tiny_engine())


def measured(model, problems, prompt, choice=None):
    traces = [model.trace(problem, "") for problem in problems]
    return collect(stops.measure(prompt, model, traces, Settings(), choice))


def test_effects_and_interventions_equal_those_of_one_boundary_at_a_time(model):
    (problem,) = interp.problems("variables", steps=10, n=1, examples=0)
    choice, solved = (
        stops.StopChoice("later_line", [(1, 0)]),
        model.trace(problem, problem.solution()),
    )
    tables = measured(model, [problem], "as_asked", choice)
    choices = stops._choices(model, solved, "as_asked")
    edges = tables["stop_edges"].set_index(["step", "source"])
    for row in choices.iloc[[0, 4, 9]].itertuples():
        where, line = interp.at(row.step, "boundary"), interp.at(row.step + 1, "instruction")
        alone = model.attribute(solved, where, line, contrast=(row.rival, row.due))
        edge = edges.loc[row.step, "next_line"]
        assert edge["effect"] == pytest.approx(alone.effect.sum().item(), abs=1e-3)
        assert edge["attention"] == pytest.approx(alone.attention[1, 0].item(), abs=1e-5)
    query = "action == 'hide' and source == 'next_line' and head_set == 'top'"
    test = tables["stop_interventions"].query(query).iloc[0]
    step, row = int(test["step"]), choices.iloc[test["step"]]
    where = interp.at(step, "boundary")
    hook = interp.hide(choice.heads, interp.at(step + 1, "instruction"), where)
    (logits,) = model.logits(solved, where, [hook])
    expected = float(logits[row["rival"]] - logits[row["due"]])
    assert test["log_odds"] == pytest.approx(expected, abs=1e-3)


def test_each_way_to_leave_steps_out_is_told_from_going_on():
    quitter = interp.load("quitter")
    (problem,) = interp.problems("variables", steps=6, n=1, example_steps=[2])
    solved, names = quitter.trace(problem, problem.solution()), list(problem.numbers)
    # It goes on, skips a line, answers, repeats a line, ends its turn, and drops the last step.
    texts = [names[0], names[2], "<answer>", names[0], "</s>", "<answer>"]
    tokens = torch.tensor([quitter.encode(text, after="\n")[0] for text in texts])
    scripted = SimpleNamespace(
        logits=lambda *_: 5.0 * torch.eye(max(solved.ids) + 1)[tokens], end_ids=quitter.end_ids
    )
    rows = stops._choices(scripted, solved, "as_asked")
    assert rows["stopped"].tolist() == [False, True, True, False, True, True]
    assert rows["log_odds"].tolist() == [-5, 5, 5, 0, 5, 5]
    kinds = rows[rows["stopped"]][["skips", "example_length", "one_left"]]
    assert kinds.astype(int).values.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 1]]


def test_to_leave_half_of_a_swap_unsaid_is_no_stop(model):
    question = (
        "Box A holds the key. Box B holds the pen.\n1. Swap box A and box B.\n"
        "2. Replace the contents of box A with the hat.\nWhat is in box A?"
    )
    problem = Boxes().parse(question)
    solved = model.trace(problem, problem.solution())
    last = solved.ids[solved.positions(interp.at(2, "boundary"))[0] + 1]
    # Wherever it is, it goes on with the last step.
    logits = torch.eye(max(*solved.ids, *model.end_ids) + 1)[[last] * 3]
    scripted = SimpleNamespace(logits=lambda *_: logits, end_ids=model.end_ids)
    assert stops._choices(scripted, solved, "as_asked")["stopped"].tolist() == [True, False, False]


@pytest.mark.parametrize("family", ["arithmetic", "variables", "boxes", "program"])
def test_a_stop_is_provoked_by_one_short_example_or_by_none(model, family):
    (problem,) = interp.problems(family, steps=5, n=1, examples=1)
    short = stops._solved(model, problem, "short_example", Settings())
    (length,) = short.problem.example_steps
    assert length <= 3 and short.problem.question == problem.question
    sources = stops.stop_sources(short, length)
    assert model.decode([short.ids[p] for p in sources["example_answer"]]).startswith("<answer>")
    assert sources["next_line"] == short.positions(interp.at(length + 1, "instruction"))
    bare = stops._solved(model, problem, "no_example", Settings())
    assert not stops.stop_sources(bare, 0)["example_answer"]
    # A prompt that is the study's own is not measured again, as a provoked one.
    assert stops._solved(model, bare.problem, "no_example", Settings()) is None


def test_only_dev_problems_rank_the_heads(model):
    problems = interp.problems("variables", steps=3, n=2, examples=0)
    tables = measured(model, problems, "as_asked")

    def split(*names):
        rows = tables["stop_choices"][["problem_id"]].drop_duplicates().assign(split=names)
        return Tables(tables | {"problems": rows}, {})

    ranked = stops.stop_ranking(split("dev", "test"))
    first = tables["stop_head_effects"].query("problem_id == @problems[0].id")
    effects = first[first["source"] == ranked["source"][0]]["effect"]
    assert ranked["effect"].tolist() == pytest.approx(sorted(effects, reverse=True), abs=1e-6)
    assert stops.stop_choice(split("test", "test")) is None
    assert stops.stop_choice(split("dev", "test"), "no_example") is None


def test_the_monitors_tokens_end_at_the_first_wrong_one_and_see_nothing_of_it(model):
    (problem,) = interp.problems("arithmetic", steps=2, n=1, examples=0)
    right = model.trace(problem, problem.solution())
    fetch = next(made for made in decisions(right) if made.stage == "fetch")
    wrong = model.trace(problem, f"{right.text[: fetch.start]}0{right.text[fetch.start + 1 :]}")
    tokens = [
        collect(causes.measure(model, [trace], Settings(), {"fetch": [(1, 0)]}))["decision_tokens"]
        for trace in (right, wrong)
    ]
    assert not tokens[0]["wrong"].any() and tokens[1]["wrong"].sum() == 1
    assert len(tokens[1]) < len(tokens[0])
    index, columns = tokens[1]["wrong"].idxmax(), ["mass", "share", "confidence"]
    before, after = (rows.loc[index, columns].tolist() for rows in tokens)
    assert after == pytest.approx(before, abs=1e-5)
    query, keys = interp.at(positions=fetch.queries[index]), interp.at(positions=fetch.keys)
    assert after[0] == pytest.approx(model.attention(right, query, keys)[1, 0].item(), abs=1e-5)
