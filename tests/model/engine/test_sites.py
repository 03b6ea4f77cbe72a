"""A site is what its name says, in any architecture, or it is lost with a reason."""

import copy
from dataclasses import replace

import pytest
import torch
import transformers
from torch.testing import assert_close

import interp
from interp import Hook, InterpError, Model, at, hide
from interp.analyses.circuits.attribution.direct import LOGIT_ATTRIBUTION
from interp.analyses.framework.work import Settings
from interp.errors import InterpWarning
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter
from interp.model.context import context_length
from tests import tiny

pytestmark = pytest.mark.slow

PROBLEM = replace(bounded_problems(2, 1, 1, seed=0)[0], prompter=Prompter(template="{question}"))
RESPONSE = at(part="response")
CLOSE = {"atol": 5e-4, "rtol": 5e-4}
OWN_ATTENTION = {
    "gptj": {"rotary_dim": 4},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": tiny.WINDOW},
    "gpt_oss": tiny.GPT_OSS,
    "llama4_text": {
        "head_dim": 8,
        "intermediate_size_mlp": 48,
        "num_local_experts": 2,
        "attention_chunk_size": tiny.WINDOW,
        "no_rope_layers": [1, 0],
    },
}


def loaded(plain, **options):
    model = Model(tiny.tiny_engine(plain, **options))
    return model, model.trace(PROBLEM, PROBLEM.solution())


def plain_output(plain, trace, **options):
    return plain(torch.tensor([trace.ids]), use_cache=False, **options)


def assert_patterns_and_logits_equal_plain(plain, model, trace):
    positions, output = (
        trace.positions(RESPONSE),
        plain_output(plain, trace, output_attentions=True),
    )
    assert_close(model.logits(trace, RESPONSE), output.logits[0, positions], **CLOSE)
    assert len(output.attentions) == model.layers
    for layer, pattern in enumerate(output.attentions):
        found = model.read(trace, f"blocks.{layer}.attn.hook_pattern", RESPONSE)
        assert_close(found, pattern[0, :, positions], **CLOSE)


@pytest.mark.parametrize("family", OWN_ATTENTION)
def test_knockout_is_the_models_own_mask_on_those_keys(family):
    plain = tiny.tiny_model(family, **OWN_ATTENTION[family])
    model, trace = loaded(plain)
    lacking = {"gptj": {"rot_q", "rot_k", "resid_mid"}, "gpt_neo": {"rot_q", "rot_k"}}
    assert {site.split("hook_")[1] for site in model.lost_sites} == lacking.get(family, set())
    assert_patterns_and_logits_equal_plain(plain, model, trace)

    end = len(trace.ids)
    keys, everywhere = [end - 4, end - 2], at(positions=range(end))
    mask = torch.ones(1, end, dtype=torch.long).index_fill(1, torch.tensor(keys), 0)
    expected = plain_output(plain, trace, attention_mask=mask).logits[0, -1:]
    heads = [(layer, head) for layer in range(model.layers) for head in range(model.heads)]
    found = model.logits(trace, at(positions=-1), hide(heads, at(positions=keys), everywhere))
    assert_close(found, expected, **CLOSE)
    assert (found - model.logits(trace, at(positions=-1))).abs().max() > 0.01

    # Keys that the model hides stay hidden, whatever a hook writes.
    sites = [f"blocks.{layer}.attn.hook_attn_scores" for layer in range(model.layers)]
    unmask = Hook(sites, lambda scores: scores.nan_to_num(neginf=50.0), everywhere)
    assert_close(model.logits(trace, RESPONSE, unmask), model.logits(trace, RESPONSE), **CLOSE)


@pytest.mark.parametrize("packed", [True, False])
def test_scores_are_on_the_scale_of_the_attention_sinks(packed):
    plain = tiny.tiny_model("gpt_oss", **tiny.GPT_OSS)
    model, trace = loaded(plain, packed=packed)
    sites = ["blocks.1.attn.hook_attn_scores", "blocks.1.attn.hook_pattern"]
    scores, pattern = model.read(trace, sites, RESPONSE).values()
    sinks = plain.model.layers[1].self_attn.sinks[:, None, None]
    assert_close(scores.exp() / (scores.exp().sum(-1, True) + sinks.exp()), pattern, **CLOSE)


@pytest.mark.parametrize("packed", [True, False])
def test_a_scaled_output_is_what_the_stream_gains(packed):
    plain = tiny.tiny_model("granite", residual_multiplier=0.22)
    model, trace = loaded(plain, packed=packed)
    sites = [f"blocks.1.hook_{name}" for name in ("resid_pre", "attn_out", "mlp_out", "resid_post")]
    before, attention, mlp, after = model.read(trace, sites, RESPONSE).values()
    assert_close(before + attention + mlp, after, **CLOSE)
    moved = model.read(trace, sites[3], RESPONSE, Hook(sites[2], lambda x: x + 1, RESPONSE))
    assert_close(moved, after + 1, **CLOSE)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_neither_rounding_nor_a_users_own_edits_lose_a_site(dtype):
    plain = tiny.tiny_model(num_hidden_layers=3)
    plain.model.layers[0].register_forward_hook(lambda block, args, output: output + 3)
    plain.model.layers[1].self_attn.v_proj.weight.zero_()
    plain.model.layers[1].mlp.down_proj.weight.zero_()
    assert Model(tiny.tiny_engine(plain, dtype=dtype)).lost_sites == {}


def test_a_block_with_a_third_branch_loses_its_outputs_and_nothing_else():
    sliding = {"sliding_window": tiny.WINDOW, "layer_types": tiny.GPT_OSS["layer_types"]}
    per_layer = {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 400}
    plain = tiny.tiny_model("gemma4_text", head_dim=8, global_head_dim=16, **sliding, **per_layer)
    model, trace = loaded(plain)
    assert_patterns_and_logits_equal_plain(plain, model, trace)
    lost = {f"blocks.{layer}.hook_{part}_out" for layer in (0, 1) for part in ("attn", "mlp")}
    assert set(model.lost_sites) == lost and not lost & set(model.sites)
    assert model._engine.describe()["lost_sites"] == model.lost_sites
    with pytest.raises(InterpError, match=r"hook_mlp_out cannot be .* is not its input plus"):
        model.score(trace, RESPONSE, Hook("blocks.0.hook_mlp_out", torch.zeros_like))
    with pytest.warns(InterpWarning, match=r"left out.* is not its input plus"):
        assert list(LOGIT_ATTRIBUTION.measure(model, [trace], Settings())) == []


def test_an_analysis_that_needs_a_lost_site_is_refused_before_any_response(tmp_path):
    class Fused(transformers.models.gptj.modeling_gptj.GPTJAttention):
        """It shows a pattern, but its output comes from a kernel that has its own."""

        def _attn(self, query, key, value, attention_mask=None):
            output = torch.nn.functional.scaled_dot_product_attention(
                query, key, value, attention_mask
            )
            return output, super()._attn(query, key, value, attention_mask)[1]

    plain = tiny.tiny_model("gptj", rotary_dim=4)
    plain.transformer.h[1].attn.__class__ = Fused
    model, trace = loaded(plain)
    lost = {site for site in model.lost_sites if not site.endswith(("rot_q", "rot_k", "mid"))}
    assert lost == {f"blocks.1.attn.hook_{n}" for n in ("attn_scores", "pattern")}
    for call in (model.attention, model.attribute):
        with pytest.raises(InterpError, match="changing it does not change the heads' output"):
            call(trace, RESPONSE, RESPONSE)
    with pytest.raises(InterpError, match=r"knockout needs .* does not change the heads' output"):
        interp.run(model=model, out=tmp_path, steps=3, n=2, analyses="knockout", progress=False)
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize(
    ("family", "packed", "order"),
    [
        ("llama", True, [0, 2]),
        ("llama", False, [1, 2]),
        ("gpt2", True, [2, 1]),
        ("llama", True, [0, 1, 1]),
    ],
)
def test_sites_follow_blocks_that_were_deleted_moved_or_copied(family, packed, order):
    plain = tiny.tiny_model(family, num_hidden_layers=3)
    name = "h" if family == "gpt2" else "layers"
    blocks = getattr(plain.base_model, name)
    kept = [copy.deepcopy(blocks[n]) if n in order[:i] else blocks[n] for i, n in enumerate(order)]
    setattr(plain.base_model, name, torch.nn.ModuleList(kept))
    model, trace = loaded(plain, packed=packed)
    assert (model.layers, model.untrained().layers) == (len(order), len(order))
    assert (model._engine.plain_reason is None) == packed
    assert_patterns_and_logits_equal_plain(plain, model, trace)
    written = model.generate(PROBLEM, max_tokens=4)
    ids = torch.tensor([written.ids])
    assert plain(ids, use_cache=False).logits[0, -5:-1].argmax(-1).equal(ids[0, -4:])


def test_one_module_as_two_blocks_is_refused():
    plain = tiny.tiny_model()
    plain.model.layers[1] = plain.model.layers[0]
    with pytest.raises(InterpError, match="serves as several blocks"):
        loaded(plain)


def test_a_model_with_no_final_norm_is_refused():
    plain = tiny.tiny_model("opt", ffn_dim=48, word_embed_proj_dim=16, do_layer_norm_before=False)
    with pytest.raises(InterpError, match="OPTForCausalLM has no final norm"):
        loaded(plain)


def test_with_longrope_each_position_is_as_it_was_when_the_model_wrote_there():
    prompt = loaded(tiny.tiny_model())[0].trace(PROBLEM, "").ids
    switch = len(prompt) + 3
    original = {"original_max_position_embeddings": switch}
    factors = {"short_factor": [1.0] * 4, "long_factor": [1.0, 2.0, 4.0, 8.0]}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors, **original}
    plain = tiny.tiny_model("llama", rope_parameters=rope)
    model, trace = loaded(plain)
    positions, site = [switch + 5, switch - 1, switch], "blocks.1.hook_resid_post"
    where = at(positions=positions)
    expected = torch.stack(
        [plain(torch.tensor([trace.ids[: p + 1]])).logits[0, -1] for p in positions]
    )
    assert_close(model.logits(trace, where), expected, **CLOSE)
    assert_close(model.unembed(model.read(trace, site, where)), expected, **CLOSE)
    assert model.generate(PROBLEM, max_tokens=8).response_ids == tiny.greedy(plain, prompt, 8)
    both, *each = (
        model.attribute(trace, at(positions=[group]), at(part="prompt")).effect
        for group in ([switch - 1, switch], [switch - 1], [switch])
    )
    assert_close(both, sum(each), **CLOSE)


def scaled(kind, **more):
    rope = {"rope_type": kind, "rope_theta": 1e4, "factor": 4.0, **more}
    return {"max_position_embeddings": 128, "rope_parameters": rope}


@pytest.mark.parametrize(
    ("family", "settings", "length"),
    [
        ("qwen2", scaled("yarn", original_max_position_embeddings=128), 512),
        ("qwen2", scaled("yarn", original_max_position_embeddings=32), 128),
        ("llama", scaled("linear"), 512),
        ("llama", scaled("dynamic"), 128),
        ("gemma3_text", {"max_position_embeddings": 128}, 128),
        ("mpt", {"max_seq_len": 128}, 128),
        ("gpt2", {"n_positions": 128}, 128),
        ("bloom", {}, None),
    ],
)
def test_the_context_under_any_name_or_scaling(family, settings, length):
    assert context_length(transformers.AutoConfig.for_model(family, **settings)) == length
