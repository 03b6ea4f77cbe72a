"""What one forward pass over a response says about each of its steps.

Every function gives frames indexed by `problem_id, step`. None reads a prefill's result.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from interp.analyses.edges import rank_heads, read_preferred_edges
from interp.stats.intervals import NotEstimable, parse_numbers
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_BANDS = 8
_SPANS = ["instruction", "operands", "other_steps", "own_step", "prompt", "sink"]


def position_features(steps: pd.DataFrame) -> pd.DataFrame:
    """The baseline: what is known of a written step without looking inside the model."""
    last = steps.groupby("problem_id")["step"].transform("max")
    return steps[["step", "num_steps", "look_back"]].assign(
        written=last,
        relative=steps["step"] / last,
        from_end=last - steps["step"],
        is_last=steps["step"] == last,
        span=steps["end"] - steps["start"],
    )


def text_features(tables: Tables, steps: pd.DataFrame) -> pd.DataFrame:
    """What else the text gives. A long answer has far to fall, and one seen before has not."""
    problems = tables.read("problems", ["problem_id", "first_answer", "x", "y"])
    texts = steps[[*STEP, "written"]].join(problems.set_index("problem_id"), on="problem_id")
    numbers = texts.drop(columns=STEP).apply(parse_numbers)
    same = numbers.eq(numbers["first_answer"], axis=0).astype(int)
    holds = same["written"].loc[steps.sort_values(STEP).index].groupby(steps["problem_id"])
    sizes = texts[["written", "first_answer"]].apply(lambda text: text.astype("string").str.len())
    features = [
        steps["live"],
        sizes,
        np.log1p(numbers[["written", "first_answer"]].abs()),
        same["written"],
        same["x"] + same["y"],
        holds.cumsum() - same["written"],
        holds.transform("sum") - holds.cumsum(),
    ]
    return pd.concat(features, axis=1, ignore_index=True).add_prefix("text_")


def signal_features(tables: Tables) -> pd.DataFrame:
    """The columns of every signal that the run measured."""
    readers = {
        "lens": _lens,
        "answer_lens": _answer_lens,
        "answer_attention": _answer_attention,
        "step_attention": _step_attention,
        "head_attention": _head_attention,
        "edge_attention": _operand_heads,
        "confidence": _confidence,
    }
    frames = [frame for name, read in readers.items() if name in tables for frame in read(tables)]
    if not frames:
        raise NotEstimable("the run has no lens, attention or confidence rows")
    return pd.concat(frames, axis=1, ignore_index=True).add_prefix("signal_")


def _band(tables: Tables, rows: pd.DataFrame, bands: int = _BANDS) -> pd.Series:
    return (rows["layer"] * bands // tables.info["model"]["layers"]).rename("band")


def _by_band(tables: Tables, rows: pd.DataFrame, value: str) -> pd.DataFrame:
    return rows.groupby([*STEP, _band(tables, rows)])[value].mean().unstack()


def _log(masses: pd.DataFrame) -> pd.DataFrame:
    return np.log(masses.astype(float) + 1e-6)


def _lens(tables: Tables) -> Iterator[pd.DataFrame]:
    columns = [*STEP, "layer", "logprob"]
    for target in ("written", "expected"):
        rows = tables.read("lens", columns, lens=["logit"], target=[target])
        yield _by_band(tables, rows, "logprob")
        yield rows.sort_values("layer").groupby(STEP)[["logprob"]].last()


def _answer_lens(tables: Tables) -> Iterator[pd.DataFrame]:
    """The lens before the final answer, for each of the response's steps alike."""
    steps = tables.read("steps", STEP)
    for target in ("written", "decoy"):
        rows = tables.read("answer_lens", step=[None], lens=["logit"], target=[target])
        bands = rows.groupby(["problem_id", _band(tables, rows)])["logprob"].mean().unstack()
        yield steps.join(bands, on="problem_id").set_index(STEP)


def _answer_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    masses = _log(_by_band(tables, tables.read("answer_attention"), "mass"))
    yield masses
    yield masses - masses.groupby("problem_id").transform("max")


def _step_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    """The attention that a step receives: from all later steps, and from the next."""
    rows = tables.read("step_attention").rename(columns={"step": "reader", "source": "step"})
    for readers in (rows, rows[rows["reader"] == rows["step"] + 1]):
        yield _log(_by_band(tables, readers, "mass"))


def _head_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    """Where a step looks, as a mean over the heads of each third of the layers."""
    batches = tables.batches("head_attention", [*STEP, "layer", *_SPANS], query=["step"])
    sums = [
        rows.assign(heads=1).groupby([*STEP, _band(tables, rows, 3)])[[*_SPANS, "heads"]].sum()
        for rows in batches
    ]
    if sums:
        totals = pd.concat(sums).groupby([*STEP, "band"]).sum()
        yield totals[_SPANS].div(totals["heads"], axis=0).unstack()


def _operand_heads(tables: Tables) -> Iterator[pd.DataFrame]:
    """The graph that the best operand heads draw: is a step read, and does it lead to the last?"""
    try:
        edges, masses = read_preferred_edges(tables)
    except NotEstimable:
        return
    edges["mass"] = masses[:, rank_heads(tables, edges, masses).index[:5]].mean(1)
    edges["share"] = (edges["mass"] / edges.groupby(STEP)["mass"].transform("max")).fillna(0)
    read = edges.groupby(["problem_id", "source"])[["mass", "share"]].agg(["max", "sum"])
    yield read.rename_axis(STEP)

    last = edges.groupby("problem_id")["step"].max()
    strongest_path = dict.fromkeys(last.items(), 1.0)
    for edge in edges.sort_values("step", ascending=False).itertuples():
        through = edge.share * strongest_path.get((edge.problem_id, edge.step), 0.0)
        source = (edge.problem_id, edge.source)
        strongest_path[source] = max(through, strongest_path.get(source, 0.0))
    yield pd.Series(strongest_path).rename_axis(STEP).to_frame()


def _confidence(tables: Tables) -> Iterator[pd.DataFrame]:
    yield tables.read("confidence").set_index(STEP)
