"""One whole run on a real model, held against plain transformers."""

import pytest
import torch
import transformers

import interp
from tests import tiny

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.real
@torch.no_grad()
def test_a_real_run_equals_plain_transformers(tmp_path):
    options = {"steps": 3, "look_back": 1, "n": 2, "example_steps": 3, "max_tokens": 100}
    # Both responses are held against transformers, and what is measured on the first.
    options["limits"] = {"prefills": 1, "lens": 1, "attention": 1, "boundaries": 1, "ranking": 0}
    run = interp.run(
        model=MODEL, out=tmp_path, device="cpu", dtype="float32", tested_steps=2, **options
    )
    assert run.info["model"]["path"] == "packed" and len(run.info["revision"]) == 40
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, attn_implementation="eager"
    )

    def is_greedy(before, written):
        ids = tokenizer.encode(before, add_special_tokens=False)
        logits = model(torch.tensor([[*ids, *written]]), logits_to_keep=len(written) + 1).logits
        return logits[0, :-1].argmax(-1).tolist() == list(written)

    problems = run.table("problems")
    assert all(is_greedy(row.prompt, row.response_ids) for row in problems.itertuples())
    problem = problems.iloc[0]
    own = "problem_id == @problem.problem_id"
    for row in run.table("interventions").query(own).drop_duplicates("kind").itertuples():
        assert is_greedy(problem.prompt + row.prefill, tokenizer.encode(row.continuation)), row.kind

    encoded = tokenizer(problem.prompt + problem.response, return_offsets_mapping=True)
    ids, offsets = (
        encoded["input_ids"],
        torch.tensor(encoded["offset_mapping"]) - len(problem.prompt),
    )

    def span(start, end):
        return ((offsets[:, 0] < end) & (offsets[:, 1] > start)).nonzero()[:, 0]

    step = run.table("steps").query(own).iloc[1]
    value = span(step.value_start, step.value_end)
    states = model.model.norm(tiny.block_outputs(model, ids)[:, value - 1])
    lens = (
        model.lm_head(states).log_softmax(-1)[:, range(len(value)), torch.tensor(ids)[value]].sum(1)
    )
    stored = run.table("lens").query(f"{own} and step == 2 and target == 'written'")["logprob"]
    assert stored.tolist() == pytest.approx(lens.tolist(), abs=5e-3)

    query = span(problem.answer_start, problem.answer_end)[0] - 1
    mass = tiny.patterns(model, ids)[:, :, query, span(step.start, step.end)].sum(-1).mean(1)
    stored = run.table("answer_attention").query(f"{own} and step == 2")["mass"]
    assert stored.tolist() == pytest.approx(mass.tolist(), abs=1e-4)
    assert (tmp_path / "report.html").stat().st_size > 10**6
