"""Where a model's parts and TransformerLens's named activations lie in its plain module tree.

The bridge can say so for any model that it hooks, but takes seconds to import and start. So the
commonest outline, Llama's, is written out here, and a test holds it against the bridge's.
"""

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
    "attn.hook_attn_scores": ("self_attn", False),
    "attn.hook_pattern": ("self_attn", False),
    "attn.hook_z": ("self_attn.o_proj", True),
    "hook_attn_out": ("self_attn", False),
    "mlp.hook_post": ("mlp.down_proj", True),
    "hook_mlp_out": ("mlp", False),
    "hook_resid_post": ("", False),
}
KINDS = tuple(_IN_LLAMA)
_SCALED = {"hook_attn_out": "scaled_attn_submodule", "hook_mlp_out": "scaled_mlp_submodule"}
LIKE_LLAMA = ("llama", "mistral", "qwen2", "qwen3")


@dataclass(frozen=True)
class Site:
    """An activation that is a module's input or its output."""

    module: nn.Module
    is_input: bool
    #: What the block multiplies it by before adding it to the residual stream, as Granite does.
    scale: float = 1.0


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
            f"blocks.{layer}.{name}": Site(block.get_submodule(path), is_input)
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
        f"blocks.{layer}.{kind}": _follow(kind, part, blocks[layer])
        for layer, part in enumerate(bridge.blocks)
        for kind in KINDS
        if "attn" not in kind or layer in attention_layers
    }
    return Outline(
        blocks=blocks[: len(bridge.blocks)],
        attention_layers=attention_layers,
        heads=bridge.cfg.n_heads,
        d_model=bridge.cfg.d_model,
        sites={name: site for name, site in sites.items() if site},
        lost_sites={
            name: "TransformerLens names no module for it" for name in sites if not sites[name]
        },
        final_norm=bridge.ln_final.original_component,
        finish_logits=bridge.adapter.apply_output_logits_transform,
    )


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
