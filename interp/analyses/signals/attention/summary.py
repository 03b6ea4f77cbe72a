"""The answer's attention drop with depth, the best operand head, and attention as signals."""

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from interp.analyses.circuits.edges import score_heads
from interp.analyses.framework.old_claims import Claim, brief
from interp.charts.sampling import sample_filter
from interp.stats.associations import Signal
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable, Unit
from interp.stats.layers import band_means, by_layer
from interp.stats.rates import Measure, Rates, observes
from interp.stats.responses import STEP, require, written_steps
from interp.stats.tables import Tables
from interp.stats.wording import PERCENT, could_show, direction, quoted

MASS = Unit("attention mass", 0, 1)
DROP = Unit("relative fall", high=1)
_RESPONSES = "responses whose answer follows steps"


def attention_drops(tables: Tables) -> pd.DataFrame:
    """Per problem, the relative fall of answer-to-steps attention from early to late layers."""
    drops = {}
    for name, mass in {
        "attention_drop": "mass",
        "attention_drop_shuffled": "shuffled_mass",
    }.items():
        totals = by_layer(tables, "answer_attention", mass, ["problem_id"], how="sum")
        if totals.shape[1] >= 2:
            means = band_means(totals.astype(float))
            drops[name] = 1 - means["late"] / means["early"].where(means["early"] > 0)
    return pd.DataFrame(drops, columns=["attention_drop", "attention_drop_shuffled"], dtype=float)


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


def by_head(tables: Tables, span: str) -> pd.DataFrame:
    """Each step's mass on `span`, with a column per layer and head, for a sample of problems."""
    where = {"query": ["step"], **sample_filter(tables)}
    return by_layer(tables, "head_attention", span, STEP, ["layer", "head"], "mean", **where)


@observes(
    operand_attention=Measure(
        "Best operand head",
        MASS,
        "A step's attention to its operands' steps, in the head that was best at it on dev.",
        "steps of test problems that read earlier steps",
        compared=True,
    )
)
def _best_head(tables: Tables) -> pd.DataFrame:
    require(tables, "head_attention")
    steps = written_steps(tables, "operands").dropna(subset="operands")
    steps = steps[steps["operands"].map(len) > 0]
    layer, head = _choose_head(tables, in_split(steps, "dev").set_index(STEP))
    columns = [*STEP, "operands"]
    mass = tables.read("head_attention", columns, query=["step"], layer=[layer], head=[head])
    mass = mass.rename(columns={"operands": "operand_attention"})
    return in_split(steps, "test")[STEP].merge(mass).assign(head=f"{layer}.{head}")


def _choose_head(tables: Tables, steps: pd.DataFrame) -> tuple[int, int]:
    """By `score_heads`, with two edges a step: to its mean operand and to its mean other step."""
    read = steps["operands"].map(len).astype(float)
    parts = {
        operand: by_head(tables, span).reindex(steps.index).div(count.where(count > 0), axis=0)
        for operand, span, count in (
            (True, "operands", read),
            (False, "other_steps", steps["place"] - 1 - read),
        )
    }
    masses = pd.concat(parts, names=["operand"]).dropna(axis=1, how="all").dropna()
    edges = masses.index.to_frame(index=False)
    if masses.empty or edges["operand"].nunique() < 2:
        raise NotEstimable("no dev step has both operands and other steps before it")
    return masses.columns[score_heads(edges.assign(pair=edges["step"]), masses.to_numpy()).index[0]]


RATES = (_drops, _best_head)


def attention_sentences(tables: Tables, rates: Rates) -> Iterator[str]:
    if drop := rates.get("attention_drop"):
        rose = drop.estimate < 0
        trend = direction(
            drop, "fell by", "rose by", f"showed no clear {'rise' if rose else 'fall'}, at"
        )
        text = (
            f"From the first third of the layers to the last, the answer's attention to the steps "
            f"{trend} {quoted(-drop if rose else drop, 'responses')}"
        )
        text += could_show(drop.low, drop.high, drop.n, PERCENT)
        shuffled, excess = rates.get("attention_drop_shuffled"), rates.get("attention_drop_excess")
        if shuffled and excess:
            shuffled, excess = (-shuffled, -excess) if rose else (shuffled, excess)
            side = direction(excess, "more than", "less than", "not clearly different from")
            text += f". That is {side} the {quoted(shuffled, 'responses')} with the steps shuffled"
            text += could_show(excess.low, excess.high, excess.n, PERCENT)
        yield f"{text}."
    for name, mass in rates.levels("operand_attention", "head").items():
        layer, head = name.split(".")
        yield (
            f"Head {head} of layer {layer}, chosen on other problems, put "
            f"{quoted(mass, 'steps')} of a step's attention on the steps that hold its operands."
        )


def head_claim(tables: Tables, rates: Rates) -> Iterator[Claim]:
    for name, mass in rates.levels("operand_attention", "head").items():
        layer, head = name.split(".")
        text = f"Head {head} of layer {layer} puts {brief(mass)} of its attention on the operands."
        if pd.notna(mass.low):
            yield Claim("inside", text, weight=1)


def _on_operands(tables: Tables) -> pd.DataFrame:
    mass = by_head(tables, "operands")
    return mass[(mass > 0).any(axis=1)]


def _layers(table: str, column: str, step: str = "step") -> Callable[[Tables], pd.DataFrame]:
    return lambda tables: by_layer(tables, table, column, ["problem_id", step])


_NECESSITY, _STOPPING = ("necessity",), ("stopping",)
SIGNALS = (
    Signal(
        "answer_attention",
        _layers("answer_attention", "mass"),
        _NECESSITY,
        "the answer's attention to the step",
    ),
    Signal(
        "received_attention",
        _layers("step_attention", "mass", "source"),
        _NECESSITY,
        "later steps' attention to the step",
    ),
    Signal(
        "instruction_attention",
        partial(by_head, span="instruction"),
        _NECESSITY + _STOPPING,
        "attention to the step's instruction",
    ),
    Signal(
        "operand_attention",
        _on_operands,
        _NECESSITY + _STOPPING,
        "attention to the step's operands",
    ),
    Signal(
        "next_instruction",
        _layers("boundary_attention", "next_instruction"),
        _STOPPING,
        "attention to the next instruction",
    ),
    Signal(
        "later_instructions",
        _layers("boundary_attention", "later_instructions"),
        _STOPPING,
        "attention to later instructions",
    ),
)
