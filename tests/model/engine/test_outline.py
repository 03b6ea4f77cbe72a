"""The outline that is written out, against the one that TransformerLens's bridge gives."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from interp import Hook, Model, at
from interp.errors import InterpError
from interp.model.engine.outline import LIKE_LLAMA, bridged_outline, known_outline
from tests import tiny


@pytest.mark.parametrize("family", LIKE_LLAMA)
def test_a_known_outline_is_the_bridges(family):
    anatomy = tiny.tiny_engine(tiny.tiny_model(family)).anatomy
    assert "bridge" not in vars(anatomy)
    ours, theirs = anatomy.outline, bridged_outline(anatomy.model, anatomy.bridge)
    assert ours == replace(theirs, final_norm=ours.final_norm, finish_logits=ours.finish_logits)
    assert list(ours.sites) == list(theirs.sites)
    values = 100 * torch.randn(3, ours.d_model)
    assert torch.equal(ours.final_norm(values), theirs.final_norm(values))
    assert torch.equal(ours.finish_logits(values), theirs.finish_logits(values))


def test_a_model_with_other_code_or_other_modules_has_no_known_outline():
    subclassed, edited = tiny.tiny_model(), tiny.tiny_model()
    subclassed.__class__ = type("LlamaForCausalLM", (type(subclassed),), {"__module__": "own"})
    edited.model.layers[1].mlp = torch.nn.Identity()
    assert [known_outline(model) for model in (subclassed, edited)] == [None, None]


def test_a_model_that_cannot_be_hooked_is_refused_on_loading():
    with pytest.raises(InterpError, match="TransformerLens cannot hook BioGptForCausalLM"):
        tiny.tiny_engine(tiny.tiny_model("biogpt"))


def test_a_bridge_that_starts_during_a_pass_has_none_of_its_hooks():
    plain = tiny.tiny_model()
    engine = tiny.tiny_engine(plain)
    model, trace = Model(engine), tiny.trace_of(engine, "S3 = 42")
    hook = Hook("blocks.0.hook_mlp_out", lambda x: x * model.bridge.cfg.n_layers, at(positions=-1))
    model.logits(trace, at(positions=-1), hook)
    ids = torch.tensor([trace.ids])
    assert_close(model.bridge(ids), plain(ids).logits, atol=5e-4, rtol=5e-4)
