"""The lens and a head's pattern against plain transformers, and how traces show in a notebook."""

import pytest
import torch
from bs4 import BeautifulSoup

import interp
from interp import Hook, InterpError, Model, Problem, Step, at
from interp.charts import tokens
from tests import tiny

TEXT = "x = <b>1</b> $1$\n\tx = 1"
STEPS = [Step("a", 3), Step("b", 3, reads=["a"]), Step("c", 9), Step("d", 9, reads=["c"])]


@pytest.fixture(scope="module")
def model():
    return Model(tiny.tiny_engine())


@pytest.fixture(scope="module")
def solved(model):
    (problem,) = interp.problems("arithmetic", steps=3, look_back=2, n=1)
    return model.trace(problem, problem.solution())


@pytest.mark.parametrize("hooked", [False, True])
def test_both_equal_plain_transformers(model, hooked):
    plain = tiny.tiny_model()
    trace, hooks = model.trace(TEXT), []
    if hooked:
        hooks = [
            Hook("blocks.0.hook_mlp_out", lambda x: x * 0, at(positions=range(len(trace.ids))))
        ]
    with plain.model.layers[0].mlp.register_forward_hook(lambda _, __, x: x * (not hooked)):
        best = tiny.lens_logprobs(plain, trace.ids).exp().max(-1)
        weights = tiny.patterns(plain, trace.ids)[1, 2]

    lens = model.lens(trace, hooks=hooks).data
    assert list(lens) == ["layer", "position", "token", "top", "probability"]
    assert lens["probability"].tolist() == pytest.approx(best.values.flatten().tolist(), abs=1e-4)
    assert lens["top"].tolist() == [model.decode([i]) for i in best.indices.flatten()]
    assert "".join(lens.query("layer == -1")["token"]) == "<s>" + TEXT

    pattern = model.pattern(trace, layer=1, head=2, hooks=hooks).data
    assert list(pattern) == ["query", "key", "query_token", "key_token", "weight"]
    square = pattern.pivot(index="query", columns="key", values="weight").fillna(0)
    torch.testing.assert_close(torch.tensor(square.to_numpy()).float(), weights)


def test_the_lens_holds_the_logits_of_a_few_positions_at_a_time(model, monkeypatch):
    whole, anatomy, sizes = model.lens(TEXT).data, model._engine.anatomy, []
    monkeypatch.setattr(anatomy, "rows_per_readout", 3)
    with anatomy._head.register_forward_hook(lambda _, __, logits: sizes.append(len(logits))):
        assert model.lens(TEXT).data["top"].equals(whole["top"])
    assert max(sizes) == 3


def test_tokens_are_distinct_and_never_markup(model):
    for result in model.lens(TEXT), model.pattern(TEXT, 0, 0):
        (grid,) = result.figure().data
        assert len(set(grid.x)) == len(model.trace(TEXT).ids)
        spelled = "".join(name.partition(" <span")[0] for name in grid.x)
        assert spelled == "&lt;s&gt;x␣=␣&lt;b&gt;1&lt;/b&gt;␣&#36;1&#36;↵⇥x␣=␣1"
        assert "<b>" not in result._repr_html_()
        assert "application/vnd.plotly.v1+json" in result._repr_mimebundle_()


@pytest.mark.slow
def test_a_procedure_has_its_steps_marked_and_loses_no_attention(model, solved, monkeypatch):
    lens, response = model.lens(solved), solved.positions(at(part="response"))
    assert lens.data["position"].unique().tolist() == response
    marks = [mark.text for mark in lens.figure().layout.annotations]
    assert marks == ["step 1", "step 2", "step 3", "answer"]
    monkeypatch.setattr(tokens, "LENS_POSITIONS", 40)
    assert f"first 40 of {len(response)}" in lens.figure().layout.yaxis.title.text

    (grid,) = model.pattern(solved, 1, 0, at(step=2)).figure().data
    assert len(grid.x) < 100 < len(solved.ids) and grid.x[-1] == "all others"
    assert torch.tensor(grid.z).nansum(-1).tolist() == pytest.approx([1] * len(grid.y), abs=1e-4)
    line = model.pattern(solved, 1, 0, at(step=2), keys=at(2, "instruction"))
    assert line.data["key"].unique().tolist() == solved.positions(at(2, "instruction"))
    assert [mark.text for mark in line.figure().layout.annotations] == ["instruction 2", "step 2"]


def test_refusals_list_what_exists(model, solved, monkeypatch):
    for layer, head, listed in [(2, 0, "layers are: 0, 1"), (0, "1", "heads are: 0, 1, 2, 3")]:
        with pytest.raises(InterpError, match=listed):
            model.pattern(TEXT, layer, head)
    with pytest.raises(InterpError, match="steps that it has: 1, 2, 3"):
        model.lens(solved, at(step=4))
    with pytest.raises(InterpError, match=r"of one interp\.Trace"):
        model.lens([solved])
    monkeypatch.setattr(model, "served", True)
    with pytest.raises(InterpError, match="served model gives text alone"):
        model.lens(TEXT)


def test_a_notebook_marks_steps_and_errors_and_keeps_text_as_text(model):
    problem = Problem("<i>a = 3; b = a; c = 9; d = c</i>", STEPS, id="<u>")
    text = "<script>x</script>\na = 4\nb = a = 4\nc = 9\nThe answer is 7"
    page = BeautifulSoup(model.trace(problem, text)._repr_html_(), "html.parser")
    assert [step.text[:5] for step in page("span")] == ["a = 4", "b = a", "c = 9"]
    assert len({step["style"] for step in page("span")}) == 3
    notes = [note.extract().text for note in page("i")]
    assert "error" in notes[0] and "is 3" in notes[1] and notes[2].endswith("no value: 4")
    assert page.text == f"Problem <u>: answer 7, should be 9\n{text}\n"
    assert problem.question in BeautifulSoup(problem._repr_html_(), "html.parser").text
    assert TEXT in BeautifulSoup(model.trace(TEXT)._repr_html_(), "html.parser").text
