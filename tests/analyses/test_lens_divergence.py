"""The lens compares a wrong value with the truth at the first token at which they differ."""

import numpy as np
import pandas as pd
import pytest
import tokenizers
import transformers
from tokenizers import decoders, models, pre_tokenizers

import interp
from interp.analyses.framework.work import Settings
from interp.analyses.signals.lens import measure as lens
from interp.analyses.signals.lens.figures import CHARTS, PANELS
from interp.stats.tables import Tables
from tests import tiny
from tests.scripted import collect


@pytest.fixture(scope="module")
def plain():
    return tiny.tiny_model(vocab_size=260)


@pytest.fixture(scope="module")
def model(plain):
    """Each byte is a token, and so are " -" and " =", as in real tokenizers."""
    names = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġ-", "Ġ="]
    vocabulary = {name: index for index, name in enumerate(names)}
    backend = tokenizers.Tokenizer(models.BPE(vocabulary, [("Ġ", "-"), ("Ġ", "=")]))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    return interp.load(plain, tokenizer=tokenizer)


def read(model, written, truth, chosen=("a", " =")):
    """A trace in which the model chose the pieces `chosen` before its value, and its tables."""
    problem = interp.Problem("What is a?", [interp.Step("a", truth)], prompt="Go\n")
    pieces = [*chosen, f" {written}\n<answer>{written}</answer>"]
    ids = [token for piece in pieces for token in model.encode(piece)]
    trace = model.trace(problem, "".join(pieces), ids)
    return trace, collect(lens.measure(model, [trace], Settings()))


@pytest.mark.parametrize("chosen", [("a", " ="), ("a", " ", "=")])
@pytest.mark.parametrize(
    ("written", "truth", "shared", "tokens", "charged"),
    [
        (-10, 11, "", (" -", " "), " 11"),
        (11, -10, "", (" ", " -"), " -10"),
        (129, 90, " ", ("1", "9"), "90"),
        (251, 261, " 2", ("5", "6"), "261"),
        (42, 4, " 4", ("2", "\n"), "4\n"),
        (4, 42, " 4", ("\n", "2"), "42"),
    ],
)
def test_both_are_read_where_they_diverge(
    plain, model, written, truth, shared, tokens, charged, chosen
):
    rows = read(model, written, truth, chosen)[1]["lens"]
    lead = [token for piece in ("Go\n", *chosen) for token in model.encode(piece)]
    logprobs = tiny.lens_logprobs(plain, lead + model.encode(shared))[:, -1]
    for target, token in zip(("written", "expected"), tokens, strict=True):
        curve, wanted = rows[rows["target"] == target], logprobs[:, model.encode(token)]
        assert set(curve["diverging_token"]) == {token}
        np.testing.assert_allclose(curve["diverging_logprob"], wanted[:, 0], atol=3e-4)
        assert curve["diverging_rank"].tolist() == (logprobs > wanted).sum(-1).tolist()

    ids = lead + model.encode(charged if charged[0] == " " else f" {charged}")
    count = len(model.encode(charged))
    summed = tiny.lens_logprobs(plain, ids)[:, range(-count - 1, -1), ids[-count:]].sum(1)
    np.testing.assert_allclose(rows[rows["target"] == "expected"]["logprob"], summed, atol=3e-4)


@pytest.mark.parametrize(
    ("written", "truth", "tokens"), [(42, 4, ["2", "</s>"]), (4, 42, ["</s>", "2"])]
)
def test_the_end_token_follows_a_value_that_ends_the_response(model, written, truth, tokens):
    trace = model.trace(interp.Problem("Why?", answer=truth), f"The answer is {written}")
    rows = collect(lens.measure(model, [trace], Settings()))["answer_lens"]
    assert rows["diverging_token"].dropna().unique().tolist() == tokens


def test_a_right_value_has_no_diverging_token(model):
    for rows in map(read(model, "1,200", 1200)[1].get, lens.TABLES):
        assert rows["diverging_token"].isna().all()
        assert set(rows[rows["target"] == "expected"]["text"]) == {"1,200"}


def test_figures_and_the_explorer_show_the_truth_at_that_token_alone(model):
    trace, frames = read(model, 129, 90)
    problems = pd.DataFrame({"problem_id": [trace.problem.id], "source_id": None, "error": None})
    tables = Tables(frames | {"problems": problems}, {})
    numbers = {chart.name: chart.numbers for chart in CHARTS}
    wanted = frames["lens"].query("target == 'expected'")["diverging_logprob"]

    shown = numbers["written_or_true"](tables)
    shown = shown[(shown["measure"] == "Step values") & (shown["target"] == "expected")]
    np.testing.assert_allclose(shown["estimate"], wanted[1:], atol=1e-5)
    assert set(numbers["lens_by_step"](tables)["target"]) == {"written", "decoy"}
    sums = numbers["value_formation"](tables).query("measure == 'Log-probability'")
    assert set(sums["target"]) == {"written", "decoy"}

    panels = {
        (panel.table, panel.title): panel.rows(tables, [trace.problem.id]) for panel in PANELS
    }
    lines = panels["lens", "Written against true"].groupby("series")["Log-probability"].agg(list)
    assert list(lines.index) == ["expected '9' (logit)", "written '1' (logit)"]
    np.testing.assert_allclose(lines.iloc[0], wanted[1:], atol=1e-5)
    assert not panels["lens", "Lens by layer"]["series"].str.startswith("expected").any()
    assert panels["answer_lens", "Lens by layer"]["step"].isna().all()
