"""Turn a description of attention heads into the weights of a Llama.

The residual stream is divided into named slots. A head is described by where it acts, which tokens
it looks among, which two slots must agree, and what it copies. Every head that is not described,
and every MLP, gets seeded random weights that read and write the slot `noise`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, combinations, product

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

HEADS, HEAD_WIDTH = 4, 24
WIDTH = HEADS * HEAD_WIDTH
NAME_WIDTH, VALUE_WIDTH = 5, 9

_FLAGS = (
    # What kind of token this is.
    *("constant", "sink", "opens_line", "item", "operand", "spaced_value", "bare_value"),
    *("equals", "line_break", "answer", "closed", "taboo"),
    # What heads have found out.
    *("after_operand", "foreseen", "stop"),
)
_NAMES = ("own_name", "hop_1", "hop_2", "hop_4", "hop_8", "line", "previous", "wanted", "name_out")
_VALUES = ("value", "resolved", "value_out")
_WIDTHS = dict.fromkeys(_FLAGS, 1) | dict.fromkeys(_NAMES, NAME_WIDTH)
_WIDTHS |= dict.fromkeys(_VALUES, VALUE_WIDTH)
_WIDTHS["noise"] = WIDTH - sum(_WIDTHS.values())
SLOTS = {
    name: slice(end - width, end)
    for (name, width), end in zip(_WIDTHS.items(), accumulate(_WIDTHS.values()), strict=True)
}

#: The size of the slot `constant`. It dwarfs the others, so that RMSNorm only rescales.
CONSTANT = 64.0

# With this base, a head's dimensions i and i + 12 turn by 10^-i radians per token. One pair turns
# slowly enough to give a score that falls in a straight line with distance. The last ones as good
# as stand still, and hold everything that must not depend on distance.
_ROTARY_BASE = 1e12
_DISTANCE, _RADIANS = 4, 1e-4
_MATCH, _KIND, _SINK = slice(7, 7 + NAME_WIDTH), 22, 23
# Keys are this much larger, and queries this much smaller, so that both fit in float16.
_KEY_SCALE = 64.0

#: A weighted sum of slots that are one number wide.
Flags = Mapping[str, float]


@dataclass(frozen=True)
class Head:
    """Where `at` is 1, attend to the latest token of a kind in `among`, and copy its slots.

    With `match`, the key's second slot must hold the same name as the query's first. Elsewhere,
    and if no token qualifies, attention rests on the first token, which has nothing to copy.
    """

    name: str
    layer: int
    among: tuple[str, ...]
    #: From a slot of the key to a slot of the query.
    copies: Mapping[str, str]
    at: Flags = field(default_factory=lambda: {"constant": 1 / CONSTANT})
    match: tuple[str, str] | None = None
    gain: float = 1.0
    #: Attention scores: lost per token of distance, won by kind, and won by an equal name.
    recency: float = 0.2
    kind_score: float = 150.0
    match_score: float = 240.0
    #: How far the first token's score lies under that of a perfect key.
    lead: float = 100.0


def codes(count: int, width: int) -> Float[Tensor, "count width"]:
    """Unit vectors of which no two have a dot product above a half."""
    places = list(product(combinations(range(width), 2), product((1.0, -1.0), repeat=2)))
    vectors = torch.zeros(len(places), width)
    for vector, (pair, signs) in zip(vectors, places, strict=True):
        vector[list(pair)] = torch.tensor(signs) / math.sqrt(2)
    assert count <= len(vectors), f"{width} dimensions hold only {len(vectors)} codes."
    return vectors[:count]


def vector(slots: Mapping[str, float | Tensor]) -> Float[Tensor, " d_model"]:
    """A vector of the residual stream with these contents."""
    result = torch.zeros(WIDTH)
    for name, content in slots.items():
        result[SLOTS[name]] = content
    return result


@torch.no_grad()
def assemble(
    heads: list[Head],
    embedding: Float[Tensor, "d_vocab d_model"],
    unembedding: Float[Tensor, "d_vocab d_model"],
    seed: int,
    **config: int,
) -> LlamaForCausalLM:
    """The seed decides the random weights, and which head of its layer each described one is."""
    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(embedding),
            hidden_size=WIDTH,
            intermediate_size=8,
            num_hidden_layers=max(head.layer for head in heads) + 1,
            num_attention_heads=HEADS,
            max_position_embeddings=2048,
            rope_parameters={"rope_type": "default", "rope_theta": _ROTARY_BASE},
            tie_word_embeddings=False,
            **config,
        )
    )
    rng, noise = torch.Generator().manual_seed(seed), SLOTS["noise"]

    def randomize(weights: Tensor, size: float) -> None:
        weights.copy_(size * (2 * torch.rand(weights.shape, generator=rng) - 1))

    for name, parameter in model.named_parameters():
        parameter.fill_(CONSTANT / math.sqrt(WIDTH) if "norm" in name else 0)
    for table, weights, size in (
        (model.model.embed_tokens, embedding, 0.5),
        (model.lm_head, unembedding, 0.05),
    ):
        table.weight.copy_(weights)
        randomize(table.weight[:, noise], size)

    planted = {}
    for layer, block in enumerate(model.model.layers):
        randomize(block.mlp.gate_proj.weight[:, noise], 1.0)
        randomize(block.mlp.up_proj.weight[:, noise], 1.0)
        randomize(block.mlp.down_proj.weight[noise], 0.2)
        described = [head for head in heads if head.layer == layer]
        for index in torch.randperm(HEADS, generator=rng).tolist():
            query, key, value, output = matrices = _matrices(block.self_attn, index)
            if described:
                _plant(head := described.pop(), *matrices)
                planted[head.name] = [layer, index]
            else:
                for weights, size in ((query, 1.5), (key, 1.5), (value, 0.5), (output, 0.2)):
                    randomize(weights[:, noise], size)
        assert not described, f"Layer {layer} has only {HEADS} heads."
    model.config.planted_heads = planted
    return model.eval()


def _matrices(attention: nn.Module, index: int) -> list[Float[Tensor, "d_head d_model"]]:
    """Views of one head's query, key, value and output weights."""
    whole = [attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight]
    return [w.split(HEAD_WIDTH)[index] for w in (*whole, attention.o_proj.weight.T)]


def _plant(head: Head, query: Tensor, key: Tensor, value: Tensor, output: Tensor) -> None:
    one, kind = vector({"constant": 1 / CONSTANT}), vector(dict.fromkeys(head.among, 1.0))
    query[_DISTANCE + HEAD_WIDTH // 2], key[_DISTANCE] = head.recency / _RADIANS * one, kind
    query[_KIND], key[_KIND] = head.kind_score * one, kind
    perfect = head.kind_score
    if head.match:
        query[_MATCH, SLOTS[head.match[0]]] = head.match_score * torch.eye(NAME_WIDTH)
        key[_MATCH, SLOTS[head.match[1]]] = torch.eye(NAME_WIDTH)
        perfect += head.match_score
    # The first token is `lead` under a perfect key where `at` is 1, and as far over it where 0.
    query[_SINK] = (perfect + head.lead) * one - 2 * head.lead * vector(head.at)
    key[_SINK] = vector({"sink": 1.0})
    query *= math.sqrt(HEAD_WIDTH) / _KEY_SCALE
    key *= _KEY_SCALE

    used = 0
    for source, target in head.copies.items():
        rows = slice(used, used := used + _WIDTHS[source])
        value[rows, SLOTS[source]] = torch.eye(_WIDTHS[source])
        output[rows, SLOTS[target]] = head.gain * torch.eye(_WIDTHS[source])
