"""Every call follows the model as it is now, or refuses."""

from dataclasses import dataclass

import peft
import pytest
import torch
from torch import nn

import interp
from interp import InterpError, at
from interp.model import changes
from interp.model.engine import following
from tests import tiny

PROBLEM = interp.Problem("Add 12 and 30.", answer=42, response="12 + 30 = 42. The answer is 42.")
RESPONSE = at(part="response")


def load(source, **options):
    return interp.load(source, tokenizer=tiny.tiny_tokenizer(), **options)


def logits(model):
    return model.logits(model.trace(PROBLEM), RESPONSE)


@torch.no_grad()
def assert_follows(model, plain):
    trace = model.trace(PROBLEM)
    tokens = torch.tensor([trace.ids])
    expected = plain(input_ids=tokens, use_cache=False).logits[0, trace.positions(RESPONSE)]
    torch.testing.assert_close(logits(model), expected, atol=1e-3, rtol=1e-3)


def train(plain):
    tokens = torch.arange(5, 15)[None]
    optimizer = torch.optim.SGD(plain.requires_grad_().parameters(), lr=0.1)
    plain(tokens, labels=tokens).loss.backward()
    optimizer.step()


def swap_rows(plain):
    weight = plain.model.layers[0].mlp.up_proj.weight.data
    weight[[0, 1]] = weight[[1, 0]]


EDITS = {
    "one entry through data": lambda m: m.model.layers[0].mlp.up_proj.weight.data[3, 5].add_(4),
    "rows swapped": swap_rows,
    "an optimizer": train,
    "new data": lambda m: setattr(m.model.norm.weight, "data", torch.ones(32)),
    "a new parameter": lambda m: setattr(m.model.norm, "weight", nn.Parameter(torch.ones(32))),
    "a module without weights": lambda m: setattr(m.model.layers[0].mlp, "act_fn", nn.Tanh()),
    "a buffer that is not saved": lambda m: m.model.rotary_emb.inv_freq.mul_(0.1),
    "an option": lambda m: setattr(m.model.layers[0].self_attn, "scaling", 0.01),
}


@pytest.mark.parametrize("edit", EDITS)
def test_results_and_identity_follow_an_edit(edit):
    model = load(plain := tiny.tiny_model())
    before, identity = logits(model), model.identity
    EDITS[edit](plain)
    assert_follows(model, plain)
    assert not torch.allclose(logits(model), before, atol=1e-2)
    assert model.identity != identity and model.identity == load(plain).identity


@dataclass
class Control:
    vector: torch.Tensor


class Steered(nn.Module):
    """It keeps its state as control-vector libraries do, in neither a parameter nor a buffer."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.control, self._gain = inner, Control(torch.zeros(32)), 1.0

    def forward(self, stream):
        return self._gain * self.inner(stream) + self.control.vector


@pytest.mark.parametrize(
    "edit",
    [
        lambda steered: steered.control.vector.add_(1),
        lambda steered: setattr(steered, "control", Control(torch.ones(32))),
        lambda steered: setattr(steered, "_gain", 3.0),
    ],
)
def test_the_state_of_a_users_module_is_followed(edit):
    block = (plain := tiny.tiny_model()).model.layers[0]
    block.input_layernorm = Steered(block.input_layernorm)
    model = load(plain)
    _, identity = logits(model), model.identity
    edit(block.input_layernorm)
    assert_follows(model, plain)
    assert model.identity != identity


def test_a_model_that_holds_an_activation_with_its_graph_loads():
    plain = tiny.tiny_model().requires_grad_()
    plain.model.layers[0].outputs = [2 * plain.model.norm.weight]
    assert_follows(load(plain), plain)


def test_a_model_in_float64_loads():
    plain = tiny.tiny_model()
    torch.testing.assert_close(
        logits(load(tiny.tiny_model().double())), logits(load(plain)), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("kind", ["longrope", "dynamic"])
def test_frequencies_that_vary_with_the_length_are_no_edit_and_no_leak(kind):
    rope = {"rope_type": kind, "rope_theta": 1e4, "factor": 4.0}
    if kind == "longrope":
        rope |= {"original_max_position_embeddings": 40}
        rope |= {"short_factor": [1.0] * 4, "long_factor": [5.0] * 4}
    by_layer = {"full_attention": rope, "sliding_attention": {"rope_type": "default"}}
    plain = tiny.tiny_model("gemma3_text", rope_parameters=by_layer, max_position_embeddings=160)
    trace = (model := load(plain)).trace(PROBLEM)
    expected, identity = plain(torch.tensor([trace.ids[:11]])).logits[0, -1], model.identity
    plain(torch.ones(1, 200, dtype=torch.long))
    early, _ = model.logits(trace, at(positions=[10, -1]))
    torch.testing.assert_close(early, expected, atol=1e-3, rtol=1e-3)
    assert model.identity == identity


def test_autocast_leaves_no_rounding_in_the_cache():
    model = load(plain := tiny.tiny_model())
    with torch.autocast("cpu", torch.bfloat16):
        logits(model)
    assert_follows(model, plain)


def test_an_unchanged_model_keeps_its_cache_and_identity():
    model = load(plain := tiny.tiny_model())
    _, identity = logits(model), model.identity
    model._engine.take_usage()
    plain.train().eval()(torch.arange(5, 9)[None], output_hidden_states=True)
    logits(model)
    assert not model._engine.take_usage().get("computed_tokens") and model.identity == identity


@pytest.mark.slow
def test_the_weights_are_read_only_where_a_result_could_be_stale(tmp_path, monkeypatch, unreported):
    def counted(tensors):
        reads.append(len(tensors))
        return changes.checksums(tensors)

    model, reads = load(tiny.tiny_model()), []
    monkeypatch.setattr(following, "checksums", counted)
    model.unembed(torch.ones(model.d_model)), model.readout(torch.ones(1, 32)), model.layers
    assert not reads
    model.score(model.generate([PROBLEM] * 3, max_tokens=2), RESPONSE)
    assert len(reads) == 2
    counts = []
    for analyses in (["execution"], ["execution", "lens", "graded"]):
        reads.clear()
        out = tmp_path / analyses[-1]
        interp.run(model=model, n=1, steps=2, max_tokens=2, analyses=analyses, out=out)
        counts.append(len(reads))
    assert counts[0] == counts[1]


def test_a_copy_in_another_dtype_follows_too():
    model = load(plain := tiny.tiny_model().bfloat16(), dtype="float32")
    logits(model)
    swap_rows(plain)
    torch.testing.assert_close(logits(model), logits(load(plain, dtype="float32")))


def test_torch_hooks_apply_while_they_are_there_and_as_they_are():
    class Steering:
        strength = 1.0

        def __call__(self, module, inputs, output):
            output[:, -1] += self.strength

    model, steering = load(plain := tiny.tiny_model()), Steering()
    before = logits(model)
    with plain.model.layers[0].mlp.register_forward_hook(steering):
        for steering.strength in (1.0, -2.0):
            trace, everywhere = model.trace(PROBLEM), at(positions=range(-12, 0))
            other = model.trace(PROBLEM, "It is 7, or else it is 8 or 9.")
            torch.testing.assert_close(
                model.logits([trace, other], everywhere)[0],
                plain(torch.tensor([trace.ids])).logits[0, -12:],
                atol=1e-3,
                rtol=1e-3,
            )
    torch.testing.assert_close(logits(model), before)


def test_a_torch_hook_that_fails_on_the_check_text_is_named():
    plain = tiny.tiny_model()
    plain.model.norm.register_forward_hook(lambda module, inputs, output: output[:, 500])
    with pytest.raises(InterpError, match=r"torch hook on model\.norm.*IndexError"):
        load(plain)


def test_a_hook_on_all_modules_does_not_outlast_itself_in_the_cache(tiny_folder):
    def double(module, inputs, output):
        return 2 * output if isinstance(module, nn.Embedding) else None

    model, plain = load(tiny_folder), tiny.tiny_model()
    assert_follows(model, plain)
    with nn.modules.module.register_module_forward_hook(double):
        assert_follows(model, plain)
    assert_follows(model, plain)


@pytest.mark.slow
def test_an_adapter_is_followed_when_it_is_trained_or_switched_off():
    config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
    model = load(tuned := peft.get_peft_model(tiny.tiny_model(), config).eval())
    logits(model)
    tuned.model.model.layers[0].self_attn.v_proj.lora_B["default"].weight.data.mul_(3)
    tokens = torch.arange(5, 15)[None]
    torch.testing.assert_close(model.bridge(tokens), tuned(tokens).logits, atol=1e-3, rtol=1e-3)
    assert_follows(model, tuned)
    identity = model.identity
    with tuned.disable_adapter():
        assert_follows(model, tiny.tiny_model())
        assert model.identity != identity
    assert model.identity == identity


@pytest.mark.slow
def test_an_edit_through_the_bridge_is_followed_until_it_is_undone(tiny_folder):
    model, plain = load(tiny_folder, dtype="float32"), tiny.tiny_model()
    _, identity = logits(model), model.identity
    weight = model.bridge.blocks[0].mlp.out.weight
    for own in (weight, plain.model.layers[0].mlp.down_proj.weight):
        own.data.neg_()
    assert_follows(model, plain)
    assert model.identity != identity
    weight.data.neg_()
    assert_follows(model, tiny.tiny_model())
    assert model.identity == identity


@pytest.mark.parametrize("family", ["llama", "gpt2", tiny.HYBRID])
@pytest.mark.slow
def test_the_bridge_can_be_used_but_a_hook_left_on_it_is_refused(family):
    model = load(plain := tiny.tiny_model(family))
    bridge = model.bridge
    bridge.run_with_cache("12 + 30")
    model.read(model.trace(PROBLEM), "blocks.0.hook_resid_post", RESPONSE)
    assert_follows(model, plain)
    bridge.add_hook("blocks.0.hook_resid_post", lambda stream, hook: 2 * stream)
    with pytest.raises(InterpError, match="reset_hooks"):
        logits(model)
    bridge.reset_hooks()
    assert_follows(model, plain)


@pytest.mark.slow
def test_the_bridges_split_matrices_follow_the_model():
    model = load(plain := tiny.tiny_model("gpt2"))
    tokens = torch.arange(5, 15)[None]
    model.bridge(tokens)
    plain.transformer.h[0].attn.c_attn.weight.data.mul_(0.5)
    torch.testing.assert_close(model.bridge(tokens), plain(tokens).logits, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_a_run_never_holds_two_models(tmp_path):
    model = load(plain := tiny.tiny_model())
    options = {"model": model, "steps": 2, "max_tokens": 2, "progress": False}
    interp.run(n=1, out=tmp_path / "grown", **options)
    swap_rows(plain)
    with pytest.raises(InterpError, match="weights differed"):
        interp.run(n=2, out=tmp_path / "grown", **options)

    def edit(model, traces):
        model.bridge.blocks[0].mlp.out.weight.data.mul_(2)
        return [{"problem_id": trace.problem.id} for trace in traces]

    with pytest.raises(InterpError, match="changed during the run"):
        interp.run(
            n=1, analyses=[interp.Analysis("surgery", edit)], out=tmp_path / "one", **options
        )
    assert not list((tmp_path / "one").rglob("*.parquet"))


def test_inference_mode_changes_no_result():
    def results(model):
        trace = model.trace(PROBLEM)
        return logits(model), model.attribute(trace, at(part="answer"), at(part="prompt")).effect

    expected = results(load(tiny.tiny_model()))
    with torch.inference_mode():
        inside = load(tiny.tiny_model())
        torch.testing.assert_close(results(inside), expected)
    inside.generate(PROBLEM, max_tokens=2)
    torch.testing.assert_close(results(inside), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_margins_of_a_matrix_show_small_edits(dtype):
    matrix = torch.randn(8, 6, generator=torch.Generator().manual_seed(0)).to(dtype)
    nudged = matrix.clone()
    nudged[2, 3] *= 1.01
    for edited in (nudged, -matrix, matrix.flip(0), matrix.flip(1)):
        assert not torch.equal(changes.margins(edited), changes.margins(matrix))
