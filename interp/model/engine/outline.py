"""Where a model's parts and TransformerLens's named activations lie in its plain module tree.

The bridge can say so for any model that it hooks, but takes seconds to import and start. So the
commonest outline, Llama's, is written out here, and a test holds it against the bridge's.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from jaxtyping import Float
from torch import Tensor, nn

from interp.errors import InterpError
from interp.model.taps import key_sites, layer_of, on_keys

#: For each kind of site, its module in a block of Llama, and whether it is that module's input.
_IN_LLAMA = {
    "hook_resid_pre": ("", True),
    "attn.hook_q": ("self_attn.q_proj", False),
    "attn.hook_k": ("self_attn.k_proj", False),
    "attn.hook_v": ("self_attn.v_proj", False),
    "attn.hook_rot_q": ("self_attn", False),
    "attn.hook_rot_k": ("self_attn", False),
    "attn.hook_attn_scores": ("self_attn", False),
    "attn.hook_pattern": ("self_attn", False),
    "attn.hook_z": ("self_attn.o_proj", True),
    "hook_attn_out": ("self_attn", False),
    "hook_resid_mid": ("post_attention_layernorm", True),
    "mlp.hook_post": ("mlp.down_proj", True),
    "hook_mlp_out": ("mlp", False),
    "hook_resid_post": ("", False),
}
KINDS = tuple(_IN_LLAMA)
PROJECTED = ("attn.hook_q", "attn.hook_k", "attn.hook_v")
ROTATED = ("attn.hook_rot_q", "attn.hook_rot_k")
_SCALED = {"hook_attn_out": "scaled_attn_submodule", "hook_mlp_out": "scaled_mlp_submodule"}
LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")


@dataclass(frozen=True)
class Site:
    """An activation that is a module's input or its output."""

    module: nn.Module
    is_input: bool
    #: What the block multiplies it by before using it, as Granite does with its outputs.
    scale: float = 1.0
    #: For queries, keys and values: a head's width, and which of the module's heads are theirs.
    heads: tuple[int, slice] | None = None


@dataclass(frozen=True)
class Outline:
    blocks: list[nn.Module]
    attention_layers: list[int]
    heads: int
    d_model: int
    sites: dict[str, Site]
    final_norm: nn.Module
    #: Any scale or soft cap that follows the output head.
    finish_logits: Callable[[Float[Tensor, "*pos d_vocab"]], Float[Tensor, "*pos d_vocab"]]
    #: The sites that the model lacks, or that failed the check on loading, each with the reason.
    lost_sites: dict[str, str] = field(default_factory=dict)

    def lose(self, sites: Iterable[str], reason: str) -> None:
        for site in sites:
            # Scores and patterns are the two sides of one softmax.
            for name in key_sites(layer_of(site)) if on_keys(site) else [site]:
                self.sites.pop(name, None)
                self.lost_sites.setdefault(name, reason)


def known_outline(model: Any) -> Outline | None:
    """None unless the model is one of transformers' own classes with Llama's modules."""
    kind, config = type(model), model.config
    homes = [f"transformers.models.{name}.modeling_{name}" for name in LIKE_LLAMA]
    if kind.__module__ not in homes or not kind.__name__.endswith("ForCausalLM"):
        return None
    blocks = list(model.model.layers)[: config.num_hidden_layers]
    try:
        sites = {
            f"blocks.{layer}.{name}": Site(
                block.get_submodule(path),
                is_input,
                heads=(block.self_attn.head_dim, slice(None)) if name in PROJECTED else None,
            )
            for layer, block in enumerate(blocks)
            for name, (path, is_input) in _IN_LLAMA.items()
        }
    except AttributeError:  # A user has put other modules in.
        return None
    return Outline(
        blocks=blocks,
        attention_layers=list(range(len(blocks))),
        heads=config.num_attention_heads,
        d_model=config.hidden_size,
        sites=sites,
        final_norm=model.model.norm,
        finish_logits=lambda logits: logits,
    )


def bridged_outline(model: Any, bridge: Any) -> Outline:
    """The outline of `model`, according to a bridge over a copy of it."""
    if getattr(bridge, "ln_final", None) is None:
        raise InterpError(
            f"This {type(model).__name__} has no final norm, through which every lens reads the "
            "residual stream. Serve it, and use --server."
        )
    blocks = list(model.get_submodule(bridge.adapter.component_mapping["blocks"].name))
    attention_layers = [layer for layer, _ in bridge.blocks_with("attn")]
    sites = {
        f"blocks.{layer}.{kind}": _locate(kind, part, blocks[layer], bridge.cfg)
        for layer, part in enumerate(bridge.blocks)
        for kind in KINDS
        if "attn" not in kind or layer in attention_layers
    }
    return Outline(
        blocks=blocks[: len(bridge.blocks)],
        attention_layers=attention_layers,
        heads=bridge.cfg.n_heads,
        d_model=bridge.cfg.d_model,
        sites={name: site for name, site in sites.items() if isinstance(site, Site)},
        lost_sites={name: reason for name, reason in sites.items() if isinstance(reason, str)},
        final_norm=bridge.ln_final.original_component,
        finish_logits=bridge.adapter.apply_output_logits_transform,
    )


def eager_attention(module: nn.Module) -> Any:
    """The attention function that a module falls back on, or None if it takes no other."""
    return inspect.unwrap(type(module).forward).__globals__.get("eager_attention_forward")


def _locate(kind: str, part: Any, block: nn.Module, config: Any) -> Site | str:
    """A site, or the reason why the model lacks it."""
    unnamed = "TransformerLens names no module for it"
    if kind == "hook_resid_mid" and kind not in part.hook_aliases:
        return "its block has no stream between attention and MLP"
    if kind not in PROJECTED + ROTATED:
        return _follow(kind, part, block) or unnamed
    if not (attention := _follow("attn.hook_out", part, block)):
        return unnamed
    if kind in PROJECTED:
        return _projected(kind, part, block, attention.module, config) or unnamed
    if config.positional_embedding_type != "rotary":
        return "it has no rotary embedding, so attention uses hook_q and hook_k"
    # Latent attention has no projection for keys, and does not cache the keys that it uses.
    has_keys = _projected("attn.hook_k", part, block, attention.module, config)
    if has_keys and eager_attention(attention.module):
        return attention
    return "its own attention code rotates them out of reach"


def _projected(
    kind: str, part: Any, block: nn.Module, attention: nn.Module, config: Any
) -> Site | None:
    """Queries, keys or values. A matrix that makes all three has one of two usual layouts."""
    letter, heads = kind[-1], config.n_heads
    d_head = getattr(attention, "head_dim", config.d_head)
    if site := _follow(f"attn.{letter}.hook_out", part, block):
        # In Qwen3.5, each head's query is followed by its gate.
        gated = letter == "q" and getattr(config, "gated_q_proj", False)
        scale = getattr(attention, "key_multiplier", 1.0) if letter == "k" else 1.0
        return Site(
            site.module, False, scale, (d_head, slice(0, None, 2) if gated else slice(None))
        )
    if not (site := _follow("attn.qkv.hook_out", part, block)):
        return None
    index, shared = "qkv".index(letter), getattr(config, "n_key_value_heads", None) or heads
    if hasattr(attention, "query_key_value") and shared == heads:
        return Site(site.module, False, heads=(d_head, slice(index, None, 3)))
    bounds = (0, heads, heads + shared, None)
    return Site(site.module, False, heads=(d_head, slice(*bounds[index : index + 2])))


def _follow(kind: str, part: Any, module: nn.Module) -> Site | None:
    """Follow an alias such as `mlp.hook_post` to `mlp.out.hook_in`, and that to its module."""
    *path, point = kind.split(".")
    # Where a block scales an output, TransformerLens has the name of its module and no alias.
    if kind in _SCALED and (scaled := getattr(part, _SCALED[kind], None)):
        path, point = [scaled], "hook_out"
    try:
        while path or point in part.hook_aliases:
            if not path:
                *path, point = part.hook_aliases[point].split(".")
                continue
            part = part.submodules[path.pop(0)]
            module = module.get_submodule(part.name or "")
    except (KeyError, AttributeError):
        return None
    # A part with no name only groups others, as the MLP of OPT does.
    has_module = part.name and (point in ("hook_in", "hook_out") or on_keys(kind))
    return Site(module, point == "hook_in") if has_module else None
