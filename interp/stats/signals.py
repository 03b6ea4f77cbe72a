"""The internal signals that are tested against behavior.

A signal is a function from a run's tables to a frame indexed by problem and step, with one
column, or one per layer, or one per layer and head. It is empty if the run did not measure it.
To add one, write its function and list it in `SIGNALS`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from interp.stats.attention import by_head
from interp.stats.layers import by_layer
from interp.stats.outcomes import NECESSITY, STOPPING
from interp.stats.tables import Tables


@dataclass(frozen=True)
class Signal:
    """`outcomes` may include `STOPPING` only if nothing after the step's end enters the signal."""

    read: Callable[[Tables], pd.DataFrame]
    outcomes: tuple[str, ...]
    words: str

    @property
    def name(self) -> str:
        return self.read.__name__


def value_margin(tables: Tables) -> pd.DataFrame:
    return _over_decoy(tables, "lens")


def value_formation(tables: Tables) -> pd.DataFrame:
    if "formation" not in tables:
        return pd.DataFrame()
    rows = tables.read("formation", lens=["logit"], target=["written"]).dropna(subset="step")
    layers = rows.astype({"step": int}).set_index(["problem_id", "step"])[["layer_top1"]]
    # Only ranks are used, and a value that never forms ranks after all that do.
    return layers.astype(float).fillna(np.inf)


def answer_margin(tables: Tables) -> pd.DataFrame:
    return _over_decoy(tables, "answer_lens")


def answer_attention(tables: Tables) -> pd.DataFrame:
    return by_layer(tables, "answer_attention", "mass")


def received_attention(tables: Tables) -> pd.DataFrame:
    return by_layer(tables, "step_attention", "mass", rows=["problem_id", "source"])


def instruction_attention(tables: Tables) -> pd.DataFrame:
    return by_head(tables, "instruction")


def operand_attention(tables: Tables) -> pd.DataFrame:
    mass = by_head(tables, "operands")
    return mass[(mass > 0).any(axis=1)]


def next_instruction(tables: Tables) -> pd.DataFrame:
    return by_layer(tables, "boundary_attention", "next_instruction")


def later_instructions(tables: Tables) -> pd.DataFrame:
    return by_layer(tables, "boundary_attention", "later_instructions")


SIGNALS = [
    Signal(value_margin, NECESSITY + STOPPING, "the value's lead over a decoy in the lens"),
    Signal(value_formation, NECESSITY + STOPPING, "the value's formation layer"),
    # Its target is the final answer, which gives away where the model stopped.
    Signal(answer_margin, NECESSITY, "the answer's lead over a decoy after the step"),
    Signal(answer_attention, NECESSITY, "the answer's attention to the step"),
    Signal(received_attention, NECESSITY, "later steps' attention to the step"),
    Signal(instruction_attention, NECESSITY + STOPPING, "attention to the step's instruction"),
    Signal(operand_attention, NECESSITY + STOPPING, "attention to the step's operands"),
    Signal(next_instruction, STOPPING, "attention to the next instruction"),
    Signal(later_instructions, STOPPING, "attention to later instructions"),
]


def _over_decoy(tables: Tables, name: str) -> pd.DataFrame:
    written = by_layer(tables, name, "logprob", lens=["logit"], target=["written"])
    decoy = by_layer(tables, name, "logprob", lens=["logit"], target=["decoy"])
    return pd.DataFrame() if written.empty or decoy.empty else written - decoy
