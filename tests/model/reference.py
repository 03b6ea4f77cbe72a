"""Hooks on plain transformers, written with no help from the engine or from TransformerLens."""

import sys
from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode


def child(module, *names):
    return next((getattr(module, name) for name in names if hasattr(module, name)), None)


def run(model, ids, edits=()):
    """The logits, under `(site, function, positions)` edits."""
    blocks = child(model.base_model, "layers", "h")
    with_attention = [n for n, b in enumerate(blocks) if child(b, "self_attn", "attn", "attention")]

    def edit(site, activation):
        for name, function, positions in edits:
            if name == site and site.endswith(("scores", "pattern")):
                activation[0, :, positions] = function(activation[0, :, positions])
            elif name == site and "_rot_" in site:
                own = activation[0].transpose(0, 1)
                own[positions] = function(own[positions])
            elif name == site:
                own = activation[0]
                if site.endswith(("hook_q", "hook_k", "hook_v")):
                    own = _heads(model.config, own, "qkv".index(site[-1]))
                if site.endswith("hook_z"):
                    own = own.unflatten(-1, (model.config.num_attention_heads, -1))
                own[positions] = function(own[positions])

    class Softmax(TorchFunctionMode):
        calls = count()

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is not torch.nn.functional.softmax or args[0].ndim != 4:
                return function(*args, **kwargs or {})
            layer = with_attention[next(self.calls)]
            edit(f"blocks.{layer}.attn.hook_attn_scores", args[0])
            pattern = function(*args, **kwargs).clone()
            edit(f"blocks.{layer}.attn.hook_pattern", pattern)
            return pattern

    code, layers = sys.modules[type(model).__module__], iter(with_attention)
    rotate = getattr(code, "apply_rotary_pos_emb", None)

    def rotated(*args, **kwargs):
        (query, key), layer = rotate(*args, **kwargs), next(layers)
        edit(f"blocks.{layer}.attn.hook_rot_q", query)
        edit(f"blocks.{layer}.attn.hook_rot_k", key)
        return query, key

    with ExitStack() as stack, Softmax():
        if any("_rot_" in site for site, _, _ in edits):
            stack.enter_context(patch.object(code, "apply_rotary_pos_emb", rotated))
        inner = ("scores", "pattern", "rot_q", "rot_k")
        for site in {site for site, _, _ in edits if not site.endswith(inner)}:
            _, layer, kind = site.split(".", 2)
            module, is_input = _module(blocks[int(layer)], kind)

            def hook(module, args, output=None, site=site):
                found = args if output is None else output
                edit(site, found[0] if isinstance(found, tuple) else found)

            register = (
                module.register_forward_pre_hook if is_input else module.register_forward_hook
            )
            stack.enter_context(register(hook))
        return model(torch.tensor([ids])).logits[0]


def read(model, ids, site, positions, edits=()):
    seen = []
    run(model, ids, [*edits, (site, lambda x: seen.append(x.clone()) or x, positions)])
    return seen[0]


def _heads(config, projected, index):
    """Queries, keys or values by head, from a projection that may make all three."""
    heads = config.num_attention_heads
    shared = getattr(config, "num_key_value_heads", heads)
    if config.model_type == "gpt_neox":
        return projected.unflatten(-1, (heads, 3, -1))[:, :, index]
    if config.model_type in ("gpt2", "phi3"):
        start, stop = (0, heads, heads + shared, None)[index : index + 2]
        return projected.unflatten(-1, (heads + 2 * shared, -1))[:, start:stop]
    return projected.unflatten(-1, (shared if index else heads, -1))


def _module(block, kind):
    attention, mlp = (
        child(block, "self_attn", "attn", "attention"),
        child(block, "mlp", "feed_forward"),
    )
    down = child(mlp, "down_proj", "c_proj", "dense_4h_to_h", "w2")
    # Gemma and OLMo normalize what a sublayer adds to the residual stream.
    after_mlp = child(block, "post_feedforward_layernorm")
    if kind == "hook_resid_mid":
        norm = child(block, "pre_feedforward_layernorm", "ln_2", "ffn_norm")
        return norm or (mlp if after_mlp else block.post_attention_layernorm), True
    if kind in ("attn.hook_q", "attn.hook_k", "attn.hook_v"):
        return child(attention, f"{kind[-1]}_proj", "c_attn", "qkv_proj", "query_key_value"), False
    return {
        "hook_resid_pre": (block, True),
        "hook_resid_post": (block, False),
        "attn.hook_z": (child(attention, "o_proj", "c_proj", "dense", "out_proj"), True),
        "hook_attn_out": (block.post_attention_layernorm if after_mlp else attention, False),
        "hook_mlp_out": (after_mlp or mlp, False),
        "mlp.hook_post": (down, True) if down else (mlp, False),
    }[kind]
