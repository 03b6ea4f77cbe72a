"""The answer's attention drop with depth, the top head's attention, and attention as signals."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from interp.analyses.circuits.heads import head_names, ranked_heads
from interp.analyses.framework.claims import Claim
from interp.charts.sampling import sample_filter
from interp.stats.associations import Signal
from interp.stats.holdout import in_split
from interp.stats.intervals import FRACTION, NotEstimable, Unit
from interp.stats.layers import band_means, by_layer
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import STEP, require, written_steps
from interp.stats.tables import Tables

MASS = Unit("attention mass", 0, 1)
DROP = Unit("relative fall", high=1)
_RESPONSES = "responses whose answer follows steps"


def attention_drops(tables: Tables) -> pd.DataFrame:
    """Per problem, the relative fall of answer-to-steps attention from early to late layers."""
    drops, masses = {}, {"attention_drop": "mass", "attention_drop_shuffled": "shuffled_mass"}
    for name, mass in masses.items():
        totals = by_layer(tables, "answer_attention", mass, ["problem_id"], how="sum")
        if totals.shape[1] >= 2:
            means = band_means(totals.astype(float))
            drops[name] = 1 - means["late"] / means["early"].where(means["early"] > 0)
    return pd.DataFrame(drops, columns=list(masses), dtype=float)


@observes(
    attention_drop=Measure(
        "Attention drop",
        DROP,
        "How far the answer's attention to the steps falls from the early layers to the late.",
        _RESPONSES,
        compared=True,
    ),
    attention_drop_shuffled=Measure(
        "Attention drop, steps shuffled",
        DROP,
        "The attention drop with the steps in another order.",
        _RESPONSES,
    ),
    attention_drop_excess=Measure(
        "Attention drop beyond shuffled",
        Unit("difference of relative falls"),
        "The attention drop minus that with the steps shuffled.",
        _RESPONSES,
    ),
)
def _drops(tables: Tables) -> pd.DataFrame:
    rows = attention_drops(tables).reset_index(names="problem_id")
    excess = rows["attention_drop"] - rows["attention_drop_shuffled"]
    return rows.assign(attention_drop_excess=excess)


def by_head(tables: Tables, span: str, query: str = "step") -> pd.DataFrame:
    """Each step's mass on `span`, with a column per layer and head, for a sample of problems."""
    where = {"query": [query], **sample_filter(tables)}
    return by_layer(tables, "head_attention", span, STEP, ["layer", "head"], "mean", **where)


def reading_steps(tables: Tables) -> pd.DataFrame:
    """The steps of test problems that should read an earlier step."""
    steps = in_split(written_steps(tables, "operands"), "test", ["operands"])
    return steps.loc[steps["operands"].map(len) > 0, STEP]


@observes(
    operand_attention=Measure(
        "Top head's attention to operands",
        MASS,
        "A step's attention to its operands' steps, in the first of the heads that fetch.",
        "steps of test problems that read earlier steps",
        compared=True,
    )
)
def _top_head(tables: Tables) -> pd.DataFrame:
    require(tables, "head_attention")
    if not (ranked := ranked_heads(tables)):
        raise NotEstimable("the heads have no ranking")
    layer, head = ranked[0]
    columns = [*STEP, "operands"]
    mass = tables.read("head_attention", columns, query=["step"], layer=[layer], head=[head])
    mass = mass.rename(columns={"operands": "operand_attention"})
    return reading_steps(tables).merge(mass).assign(head=head_names(ranked[:1]))


RATES = (_drops, _top_head)


def claims(tables: Tables) -> Iterator[Claim]:
    if drop := Rates(tables).get("attention_drop"):
        statement = "the answer's attention to the steps falls from the early layers to the late"
        yield Claim("attention_drop", statement, drop, unit=FRACTION, cases="responses", control=0)


def _on_operands(tables: Tables) -> pd.DataFrame:
    mass = by_head(tables, "operands")
    return mass[(mass > 0).any(axis=1)]


def _received(tables: Tables) -> pd.DataFrame:
    return by_layer(tables, "step_attention", "mass", ["problem_id", "source"])


_BOTH = ("necessity", "stopping")
_AHEAD = {"next_instruction": "the next instruction", "later_instructions": "later instructions"}
_on_instruction = partial(by_head, span="instruction")
SIGNALS = (
    Signal("answer_attention", "answer_attention.mass", words="the answer's attention to the step"),
    Signal("received_attention", _received, words="later steps' attention to the step"),
    Signal("instruction_attention", _on_instruction, _BOTH, "attention to the step's instruction"),
    Signal("operand_attention", _on_operands, _BOTH, "attention to the step's operands"),
    *(
        Signal(name, f"boundary_attention.{name}", ("stopping",), f"attention to {what}")
        for name, what in _AHEAD.items()
    ),
)
