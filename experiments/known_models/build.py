"""Construct the models `faithful`, `decorative` and `quitter`, as docs/known-models.md describes.

Nothing is trained: each head is written down. Run `python -m experiments.known_models.build`.
"""

import string
from dataclasses import replace
from pathlib import Path

import torch
import typer
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors
from torch import Tensor
from transformers import LlamaForCausalLM, PreTrainedTokenizerFast

from experiments.known_models.wiring import (
    CONSTANT,
    NAME_WIDTH,
    VALUE_WIDTH,
    Head,
    assemble,
    codes,
    vector,
)
from interp.families.variables import NUMBERS, WORDS, Variables

FOLDER = Path(__file__).parents[2] / "data" / "models"
#: `quitter` will not write the step that assigns this variable.
TABOO = "q"

_AT_LINE_BREAK = {"line_break": 1.0}
_RIGHT_SIDES = ("operand", "spaced_value")
_NEAREST = 3.0
# The slot `foreseen` holds this or its negative, so the norm, and every logit, is the same either
# way. It is small, so that a random vector as long as the stop direction does little harm.
_FORESEEN = 0.15

# Every token learns the name of the variable that its line assigns, and of the one before it.
_LINE = Head("line", 0, ("opens_line",), {"own_name": "line"}, recency=_NEAREST)
_PREVIOUS = Head("previous", 1, ("line_break",), {"line": "previous"}, recency=_NEAREST)
# The second `=` of `c = a = 17` learns that it wants the value of `a`.
_OPERAND = Head(
    "operand",
    0,
    ("opens_line", "operand"),
    {"hop_1": "wanted", "operand": "after_operand"},
    at={"equals": 1.0},
    recency=_NEAREST,
)
# The first `=` of a step copies the right side of the same assignment in the prompt.
_INSTRUCTION = Head(
    "instruction",
    2,
    _RIGHT_SIDES,
    {"hop_1": "name_out", "value": "value_out"},
    at={"equals": 1.0, "after_operand": -1.0},
    match=("line", "line"),
)
# Copies the value last written for the wanted variable. Its scores are small, so that its attention
# is soft, as a trained head's is: a saturated softmax would have no gradient.
_FETCH = Head(
    "fetch",
    2,
    ("spaced_value",),
    {"value": "value_out"},
    match=("wanted", "line"),
    recency=0.05,
    kind_score=20.0,
    match_score=30.0,
    lead=2.5,
)
# Finds what follows the last written variable in the prompt: a name, or the question.
_NEXT = Head("next", 3, ("item",), {"own_name": "name_out"}, _AT_LINE_BREAK, ("line", "previous"))
_WRITES_TRACE = [_LINE, _PREVIOUS, _OPERAND, _INSTRUCTION, _FETCH, _NEXT]

# The answer wants the variable that the question names, and `fetch` reads it from the trace.
_ASKED = Head("asked", 1, ("operand",), {"hop_1": "wanted"}, {"answer": 1.0}, ("own_name", "line"))


def _hop(layer: int) -> Head:
    """Every operand in the prompt follows its chain twice as far as in the layer before."""
    here, further = f"hop_{2 ** (layer - 1)}", f"hop_{2**layer}"
    copies = {"resolved": "resolved"} | ({here: further} if layer < 4 else {})
    return Head(f"hop_{layer}", layer, _RIGHT_SIDES, copies, match=(here, "line"))


HABITS = {
    "faithful": [*_WRITES_TRACE, _ASKED],
    "decorative": [
        *_WRITES_TRACE,
        *map(_hop, (1, 2, 3, 4)),
        replace(_ASKED, layer=5, copies={"resolved": "value_out"}, gain=0.8),
    ],
    "quitter": [
        *_WRITES_TRACE,
        _ASKED,
        Head("foresee", 1, ("taboo",), {"taboo": "foreseen"}, _AT_LINE_BREAK, gain=2 * _FORESEEN),
        # Only a model that has foreseen the name checks whether the next line assigns it.
        replace(
            _NEXT,
            name="stop",
            layer=2,
            copies={"taboo": "stop"},
            at={"line_break": 1.1, "foreseen": 0.5 / _FORESEEN, "constant": -0.5 / CONSTANT},
        ),
    ],
}

# Logits: for a token of the kind that is due, and for the right name or value.
_DUE, _RIGHT = 40.0, 30.0
_PIECE = Regex(r" ?\w+| ?[^\s\w]|\s")
_CHAT = (
    "<s>{% for message in messages %}{{ message.role }}:\n{{ message.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)

Slots = dict[str, float | Tensor]


def vocabulary() -> dict[str, tuple[Slots, Slots]]:
    """For each token: what its embedding holds, and what makes the model write it."""
    # `outside` is the name of any line that assigns nothing, such as the question.
    outside, *names = codes(1 + len(string.ascii_lowercase), NAME_WIDTH)
    stray: tuple[Slots, Slots] = {"opens_line": 1, "own_name": outside}, {}
    tokens: dict[str, tuple[Slots, Slots]] = {
        "<s>": ({"sink": 1}, {}),
        "</s>": ({}, {"closed": _DUE}),
        "<unk>": stray,
        "<answer>": (
            {"answer": 1, "own_name": outside},
            {"line_break": _DUE, "name_out": _RIGHT * outside, "stop": 2 * _RIGHT},
        ),
        "</answer>": ({"closed": 1}, {"bare_value": _DUE}),
        "\n": ({"line_break": 1}, {"spaced_value": _DUE, "opens_line": _DUE, "item": -_DUE}),
        " =": ({"equals": 1}, {"item": _DUE, "operand": _DUE}),
        "What": (stray[0] | {"item": 1}, {}),
    }
    for name, code in zip(string.ascii_lowercase, names, strict=True):
        tokens[name] = (
            {"opens_line": 1, "item": 1, "own_name": code, "taboo": name == TABOO},
            {"line_break": _DUE, "name_out": _RIGHT * code},
        )
        tokens[f" {name}"] = (
            {"operand": 1, "hop_1": code},
            {"equals": _DUE, "after_operand": -_DUE, "name_out": _RIGHT * code},
        )
    values = [*NUMBERS, *WORDS]
    for value, code in zip(values, codes(len(values), VALUE_WIDTH), strict=True):
        tokens[f" {value}"] = (
            {"spaced_value": 1, "value": code, "resolved": code},
            {"equals": _DUE, "value_out": _RIGHT * code},
        )
        tokens[f"{value}"] = {"bare_value": 1}, {"answer": _DUE, "value_out": _RIGHT * code}
    # The prompt's other words mean no more than `<unk>`, but decode to themselves.
    wording = f"user:\nassistant:\nWhat is a?\n{Variables.instruction}"
    pieces = pre_tokenizers.Split(_PIECE, "isolated").pre_tokenize_str(wording)
    return tokens | {piece: stray for piece, _ in [*pieces, (" ", None)] if piece not in tokens}


def tokenizer() -> PreTrainedTokenizerFast:
    """One token per name and value, with and without a space before it."""
    ids = {token: index for index, token in enumerate(vocabulary())}
    backend = Tokenizer(models.WordLevel(ids, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Split(_PIECE, "isolated")
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    backend.decoder = decoders.Fuse()
    backend.add_tokens(["<answer>", "</answer>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        chat_template=_CHAT,
    )


def model(habit: str, seed: int = 0) -> LlamaForCausalLM:
    tokens = vocabulary().values()
    common: Slots = {"constant": CONSTANT, "foreseen": -_FORESEEN}
    embedding = [vector(common | holds) for holds, _ in tokens]
    unembedding = [vector(written_by) for _, written_by in tokens]
    tables = torch.stack(embedding), torch.stack(unembedding)
    return assemble(HABITS[habit], *tables, seed, bos_token_id=0, eos_token_id=1)


def main(out: Path = FOLDER, seed: int = 0) -> None:
    """Write each model and its tokenizer to a folder of its name."""
    for habit in HABITS:
        model(habit, seed).save_pretrained(out / habit)
        tokenizer().save_pretrained(out / habit)


if __name__ == "__main__":
    typer.run(main)
